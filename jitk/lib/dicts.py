"""Holds dictionaries: a list of entries in the order of their keys' arrival, and a table of positions in that list.

The hashes and the order of probes are Python's, so keys collide here just where they do there.
"""

from __future__ import annotations

import collections
from typing import Any

from . import merging
from .machine import add, lengthen, same, shorten
from .merging import ABSENT

IS_BRIEF = True
FREE, GONE = -1, -2  # in the table
NO_HASH = -1  # in an entry that has been removed; Python never gives this hash


def next_probe(slot: Any, rest: Any, mask: Any) -> tuple[Any, Any]:
    """Gives the slot to try next, and the bits of the hash that have not yet had a say."""
    rest = (rest >> 5) & (2**59 - 1)
    return (5 * slot + rest + 1) & mask, rest


def _second(pair: Any) -> Any:
    return pair[1]


def free_all(table: Any, length: int) -> None:
    """Gives a table this many slots, all of them free."""
    shorten(table, 0)
    lengthen(table, length)
    for slot in range(length):
        table[slot] = FREE


class Dict:
    stands_for: type = dict
    shown = ("entries",)  # the fields that Python needs to make the real thing

    def __init__(self) -> None:
        self.entries: Any = []  # each with a hash, a key and a value
        self.table: list[int] = []
        free_all(self.table, 8)
        self.size = self.version = self.taken = 0  # `taken` counts the slots that are not free
        self.first: Any = None  # no entry before this one is left; it is None for as long as none has been removed

    def _find(self, key: Any, code: int) -> tuple[int, int]:
        """Gives the key's slot in the table, and the position of its entry or else `FREE`."""
        table, entries = self.table, self.entries
        mask = len(table) - 1
        slot, rest = code & mask, code
        while True:
            position = table[slot]
            if position == FREE or (position >= 0 and entries[position][0] == code and same(entries[position][1], key)):
                return slot, position
            slot, rest = next_probe(slot, rest, mask)

    def _rebuild(self) -> None:
        """Drops the entries that were removed, and makes a table with room for as many again as are left."""
        entries, count, length = self.entries, 0, 8
        if self.first is not None:
            for position in range(len(entries)):
                if entries[position][0] != NO_HASH:
                    entries[count] = entries[position]
                    count += 1
            shorten(entries, count)
            self.first = 0
        while length < 3 * self.size:
            length *= 2
        table, self.taken = self.table, self.size
        free_all(table, length)
        for position in range(len(entries)):
            slot, rest = entries[position][0] & (length - 1), entries[position][0]
            while table[slot] != FREE:
                slot, rest = next_probe(slot, rest, length - 1)
            table[slot] = position

    def _insert(self, slot: int, code: int, key: Any, value: Any) -> None:
        self.entries.append((code, key, value))
        self.table[slot] = len(self.entries) - 1
        self.size, self.version, self.taken = self.size + 1, self.version + 1, self.taken + 1
        if 2 * self.taken > len(self.table):
            self._rebuild()

    def _remove(self, slot: int, position: int) -> Any:
        _, key, value = self.entries[position]
        self.entries[position], self.table[slot] = (NO_HASH, key, value), GONE
        self.size, self.version, self.first = self.size - 1, self.version + 1, self.first or 0
        return value

    def _end(self, is_last: bool) -> Any:
        """Gives the first key or the last, of which there must be one."""
        entries = self.entries
        if self.first is None:
            return entries[len(entries) - 1 if is_last else 0][1]
        if is_last:
            while entries[len(entries) - 1][0] == NO_HASH:  # the table no longer refers to these
                shorten(entries, len(entries) - 1)
            return entries[len(entries) - 1][1]
        position = self.first or 0
        while entries[position][0] == NO_HASH:
            position += 1
        self.first = position
        return entries[position][1]

    def in_order(self) -> Any:
        if self.first is not None and len(self.entries) != self.size:
            self._rebuild()
        return self.entries

    def item_at(entries: Any, position: int) -> Any:
        return entries[position][1]

    def value_at(entries: Any, position: int) -> Any:
        return entries[position][2]

    def pair_at(entries: Any, position: int) -> Any:
        return entries[position][1], entries[position][2]

    def first_item(self) -> Any:
        if not self.size:
            raise
        return self._end(False)

    def __len__(self) -> int:
        return self.size

    def __contains__(self, key: Any) -> bool:
        return self._find(key, hash(key))[1] != FREE

    def __getitem__(self, key: Any) -> Any:
        position = self._find(key, hash(key))[1]
        return self._missing(key) if position == FREE else self.entries[position][2]

    def _missing(self, key: Any) -> Any:
        raise KeyError(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        code = hash(key)
        slot, position = self._find(key, code)
        if position == FREE:
            self._insert(slot, code, key, value)
        else:
            self.entries[position] = code, self.entries[position][1], value

    def __delitem__(self, key: Any) -> None:
        self.pop(key)

    def __eq__(self, other: Any) -> bool:
        if not isinstance(other, dict) or len(other) != self.size:
            return False
        return all(key in other and same(other[key], value) for key, value in self.items())

    def __or__(self, other: Any) -> Any:
        if not isinstance(other, dict):
            raise
        made = self.copy()
        made.update(other)
        return made

    def __ior__(self, other: Any) -> Any:
        self.update(other)
        return self

    def items(self) -> Any:
        entries = self.in_order()
        return [(entries[position][1], entries[position][2]) for position in range(self.size)]

    def get(self, key: Any, default: Any = None, /) -> Any:
        position = self._find(key, hash(key))[1]
        return default if position == FREE else self.entries[position][2]

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        code = hash(key)
        slot, position = self._find(key, code)
        if position != FREE:
            return self.entries[position][2]
        self._insert(slot, code, key, default)
        return default

    def pop(self, key: Any, default: Any = ABSENT, /) -> Any:
        slot, position = self._find(key, hash(key))
        if position != FREE:
            return self._remove(slot, position)
        if default is ABSENT:
            raise KeyError(key)
        return default

    def popitem(self) -> Any:
        if not self.size:
            raise KeyError(self)
        key = self._end(True)
        return key, self.pop(key)

    def clear(self) -> None:
        shorten(self.entries, 0)
        self.size, self.version = 0, self.version + 1
        self._rebuild()

    def _fill(self, pairs: Any) -> Any:
        for key, value in pairs.items() if isinstance(pairs, dict) else pairs:
            self[key] = value
        return self

    def update(self, other: Any = (), /) -> None:
        self._fill(list(other.items() if isinstance(other, dict) else other))

    def _empty(self) -> Any:
        return Dict()

    def copy(self) -> Any:
        return self._empty()._fill(self.items())


class DefaultDict(Dict):
    stands_for = collections.defaultdict
    shown = ("entries", "default_factory")  # type: ignore[assignment]

    def __init__(self, factory: Any = None) -> None:
        Dict.__init__(self)
        self.default_factory = factory

    def _empty(self) -> Any:
        return DefaultDict(self.default_factory)

    def _missing(self, key: Any) -> Any:
        factory = self.default_factory
        if factory is None:
            raise KeyError(key)
        self[key] = value = factory()
        return value


class Counter(Dict):
    stands_for = collections.Counter
    __eq__ = __or__ = __ior__ = None  # type: ignore[assignment]

    def _empty(self) -> Any:
        return Counter()

    def _missing(self, key: Any) -> Any:
        return 0

    def __delitem__(self, key: Any) -> None:
        self.pop(key, None)

    def _count(self, items: Any) -> Any:
        if isinstance(items, dict):
            is_empty = not self.size
            for key, count in list(items.items()):
                self[key] = count if is_empty else add(count, self.get(key, 0))
        else:
            for key in items:
                self[key] = add(self.get(key, 0), 1)
        return self

    def update(self, other: Any = (), /) -> None:
        self._count(other if isinstance(other, dict) else list(other))

    def total(self) -> Any:
        total = 0
        for _, count in self.items():
            if isinstance(count, float):  # `sum` rounds these in its own way
                raise
            total = add(total, count)
        return total

    def most_common(self, n: Any = None) -> Any:
        pairs = merging.sorted_list(self.items(), key=_second, reverse=True)
        return pairs if n is None else pairs[: max(n, 0)]


class OrderedDict(Dict):
    stands_for = collections.OrderedDict
    __eq__ = None  # type: ignore[assignment]

    def _empty(self) -> Any:
        return OrderedDict()

    def popitem(self, last: Any = True) -> Any:
        if not self.size:
            raise KeyError(self)
        key = self._end(bool(last))
        return key, self.pop(key)

    def move_to_end(self, key: Any) -> None:
        slot, position = self._find(key, hash(key))
        if position == FREE:
            raise KeyError(key)
        own = self.entries[position][1]
        self[own] = self._remove(slot, position)


def dict_of(pairs: Any = (), /) -> Any:
    return Dict()._fill(pairs)


def from_keys(keys: Any, value: Any = None, /) -> Any:
    made = Dict()
    for key in keys:
        made[key] = value
    return made


def default_dict_of(factory: Any = None, pairs: Any = (), /) -> Any:
    return DefaultDict(factory)._fill(pairs)


def counter_of(items: Any = (), /) -> Any:
    return Counter()._count(items)


def ordered_dict_of(pairs: Any = (), /) -> Any:
    return OrderedDict()._fill(pairs)
