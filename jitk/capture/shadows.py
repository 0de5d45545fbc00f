"""Copies a list, dictionary, set or closure cell from outside into a shadow, whose items are stand-ins.

The copy is of the real type, so all of Python works on it. Changes on either side are found by comparison.
"""

from collections import OrderedDict, deque
from collections.abc import Callable
from itertools import takewhile
from types import CellType
from typing import Any

from ..replay.records import Attribute, Constant, Item, Source
from ..runtime import set_tables

MUTABLE = (list, dict, OrderedDict, set, CellType, deque)

Items = list[tuple[Any, Any]]


def items_of(container: Any) -> Items:
    """Gives the keys or positions with their items. It copies in one step first, since other threads may be writing."""
    if isinstance(container, dict):
        return list(dict(container).items())
    if isinstance(container, set):
        return [(item, None) for item in list(container)]
    if type(container) is not CellType:
        return list(enumerate(list(container)))
    try:
        return [(0, container.cell_contents)]
    except ValueError:
        return []


def refill(container: Any, items: Items) -> None:
    keys = [key for key, _ in items]
    if type(container) is CellType:
        if items:
            container.cell_contents = items[0][1]
        elif items_of(container):
            del container.cell_contents
    elif isinstance(container, dict) and all(type(k) is str for k in container) and [*container] == keys:
        container.update(items)  # a loop over it may be under way
    elif isinstance(container, set):
        set_tables.replace_keys(container, keys)
    else:
        container.clear()
        if isinstance(container, dict):
            container.update(items)
        else:
            container.extend(item for _, item in items)


def are_same(items: Items, others: Items) -> bool:
    return len(items) == len(others) and all(
        (key is other_key or key == other_key) and item is other
        for (key, item), (other_key, other) in zip(items, others, strict=True)
    )


class Shadow:
    def __init__(self, real: Any, source: Source | None, name: str) -> None:
        self.name = name
        self.real = real
        self.copy = type(real)()
        self.source = source
        self.real_items: Items = []  # both as they were when the two last agreed
        self.copy_items: Items = []

    def place(self, key: Any) -> Item | Attribute:
        """Gives where a replay finds this item of the real container."""
        assert self.source
        return (
            Attribute(self.source, "cell_contents") if type(self.real) is CellType else Item(self.source, Constant(key))
        )

    def is_changed(self) -> bool:
        return not are_same(items_of(self.copy), self.copy_items)

    def has_other_keys(self) -> bool:
        return [key for key, _ in items_of(self.copy)] != [key for key, _ in self.copy_items]

    def pull(self, enter: Callable[[Any, Any], Any], on_keys: Callable[[list[Any]], object] = len) -> None:
        """Fills the copy from the real container."""
        self.real_items = items_of(self.real)
        on_keys([key for key, _ in self.real_items])
        refill(self.copy, [(key, enter(key, item)) for key, item in self.real_items])
        if type(self.real) is set:
            set_tables.copy_order(self.copy, self.real)
        self.copy_items = items_of(self.copy)

    def push(self, leave: Callable[[Any], Any]) -> None:
        """Repeats on the real container just what was done to the copy, since other threads may be changing it too."""
        old, new = self.copy_items, items_of(self.copy)
        if type(self.real) is list:
            _push_list(self.real, old, new, leave)
        elif type(self.real) is set:
            before, after = {key for key, _ in old}, {key for key, _ in new}
            self.real.difference_update(map(leave, before - after))
            self.real.update(map(leave, after - before))
            set_tables.copy_order(self.real, self.copy)
        elif type(self.real) is CellType:
            refill(self.real, [(key, leave(item)) for key, item in new])
        else:
            _push_dict(self.real, old, new, leave)
        # What others have added then shows as a difference.
        self.copy_items, self.real_items = new, items_of(self.real)[: len(new)]


def _push_list(real: list[Any], old: Items, new: Items, leave: Callable[[Any], Any]) -> None:
    if len(old) > min(len(new), len(real)):
        real[: len(old)] = [leave(item) for _, item in new]
        return
    for (position, item), (_, before) in zip(new, old, strict=False):
        if item is not before:
            real[position] = leave(item)
    real.extend([leave(item) for _, item in new[len(old) :]])


def _push_dict(real: dict[Any, Any], old: Items, new: Items, leave: Callable[[Any], Any]) -> None:
    before, remaining = dict(old), iter([key for key, _ in old])
    # The keys that have kept their order stay where they are. The others were removed, or put at the end.
    in_place = set(takewhile(lambda key: key in remaining, (key for key, _ in new)))
    for key in before.keys() - in_place:
        real.pop(leave(key), None)
    for key, item in new:
        if key not in in_place or item is not before[key]:
            real[leave(key)] = leave(item)
