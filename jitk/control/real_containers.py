"""Converts between Python's containers and the fields of the classes in `jitk.lib` that stand for them."""

from __future__ import annotations

import operator
import threading
from collections import Counter, OrderedDict, defaultdict, deque
from itertools import chain
from typing import Any

import numpy as np

from ..lib import dicts
from ..runtime import set_tables

_FEW_KEYS = 48  # for which Python is quicker than NumPy


def empty(model: Any) -> Any:
    return model.stands_for()


def fill(real: Any, *fields: Any) -> None:
    """Fills an empty container from the fields that its model has `shown`."""
    if isinstance(real, deque):
        rows, start, maxlen = fields
        deque.__init__(real, rows[start:], maxlen)
    elif isinstance(real, set):
        entries, slots, finger = fields
        keys = [key for code, key in entries if code != dicts.NO_HASH]
        real.update(keys)
        # The last two positions stand for `GONE` and `FREE`.
        positions = np.array([*(np.cumsum([code != dicts.NO_HASH for code, _ in entries]) - 1), -2, -1], np.int64)
        set_tables.rearrange(real, set_tables.Table(keys, positions[slots], finger))
    else:
        pairs = {key: value for code, key, value in fields[0] if code != dicts.NO_HASH}
        OrderedDict.update(real, pairs) if isinstance(real, OrderedDict) else dict.update(real, pairs)
        if isinstance(real, defaultdict):
            real.default_factory = fields[1]


def fields_of(real: Any) -> dict[str, Any]:
    """Gives the fields of the model for a container that is no list."""
    if isinstance(real, deque):
        return {"rows": list(real), "start": 0, "version": 0, "maxlen": real.maxlen}
    if isinstance(real, set):
        keys, slots, finger = set_tables.table_of(real)
        entries: list[Any] = list(zip(map(hash, keys), keys, strict=True))
        own = {"table": slots.tolist(), "taken": int((slots != dicts.FREE).sum()), "finger": finger}
    else:
        pairs = dict(real.items()) if isinstance(real, OrderedDict) else dict(real)
        entries = list(zip(codes := list(map(hash, pairs)), pairs, pairs.values(), strict=True))
        own = {"table": _table_for(codes), "taken": len(codes), "first": None}
        own |= {"default_factory": real.default_factory} if isinstance(real, defaultdict) else {}
    return {"entries": entries, "size": len(entries), "version": 0, **own}


def _table_for(codes: list[int]) -> list[int]:
    mask = (8 << (len(codes) // 4).bit_length()) - 1
    if len(codes) <= _FEW_KEYS:
        table = [dicts.FREE] * (mask + 1)
        for position, rest in enumerate(codes):
            slot = rest & mask
            while table[slot] != dicts.FREE:
                slot, rest = dicts.next_probe(slot, rest, mask)
            table[slot] = position
        return table
    # All keys probe at once, and one of those that want a slot gets it.
    whole, positions, rests = np.full(mask + 1, dicts.FREE), np.arange(len(codes)), np.array(codes)
    slots = rests & mask
    while len(positions):
        is_free = whole[slots] == dicts.FREE
        whole[slots[is_free]] = positions[is_free]
        is_left = whole[slots] != positions
        positions, (slots, rests) = positions[is_left], dicts.next_probe(slots[is_left], rests[is_left], mask)
    return whole.tolist()  # type: ignore[no-any-return]


def snapshot(real: Any) -> Any:
    return dict(real.items()) if isinstance(real, dict) else list(real)


def _is_alike(old: Any, new: Any) -> bool:
    """Says whether a value is as it was. Only numbers, text and tuples are made anew on their way through a region."""
    if old is new or type(old) is not type(new):
        return old is new
    if isinstance(old, tuple):
        return len(old) == len(new) and all(map(_is_alike, old, new))
    is_plain = isinstance(old, int | float | complex | np.generic | str | bytes | range)
    return is_plain and (repr(old) == repr(new) if not old or old != old else bool(old == new))


def update(real: Any, old: Any, new: Any) -> None:
    """Makes the changes from the snapshot `old` to `new` in a container, and keeps those of other threads."""
    if type(real) in (list, dict, defaultdict, Counter) and threading.active_count() == 1:
        _overwrite(real, new)  # no change can have come from elsewhere
    elif isinstance(real, list):
        for position, (before, after) in enumerate(zip(old, new, strict=False)):
            if not _is_alike(before, after) and position < len(real):
                real[position] = after
        real[min(len(old), len(new)) : len(old)] = new[len(old) :]
    elif isinstance(real, deque):
        added = list(real)[len(old) :]
        real.clear()
        real.extend(chain(new, added))
    elif isinstance(real, set):
        real -= set(old) - new
        real |= new.difference(old)
        set_tables.copy_order(real, new)
    else:
        _update_dictionary(real, old, new)


def _overwrite(real: Any, new: Any) -> None:
    if isinstance(real, list):
        real[:] = new
        return
    if (
        len(real) > len(new)
        or any(map(operator.ne, real, new))
        or any(map(operator.ne, map(type, real), map(type, new)))
    ):
        real.clear()
    dict.update(real, new)


def _update_dictionary(real: Any, old: dict[Any, Any], new: dict[Any, Any]) -> None:
    in_place, earlier = set(), iter(old)
    for key in new:  # a key that was removed and added again comes after those that kept their order
        if not any(own == key and type(own) is type(key) for own in earlier):
            break
        in_place.add(key)
    for key in old.keys() - in_place:
        real.pop(key, None)
    for key, value in new.items():
        if key not in in_place or not _is_alike(old[key], value):
            real[key] = value
