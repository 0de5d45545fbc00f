"""Lists, dictionaries, sets and closure cells from outside are copied, with stand-ins for their items.

The copy is of the real type, so all of Python works on it. Changes on either side are found by comparison.
"""

from collections import OrderedDict, deque
from collections.abc import Callable
from types import CellType
from typing import Any

SHADOWED = (list, dict, OrderedDict, set, CellType)
MUTABLE = (*SHADOWED, deque)

Items = list[tuple[Any, Any]]


def items_of(container: Any) -> Items:
    if isinstance(container, dict):
        return list(container.items())
    if isinstance(container, set):
        return [(item, None) for item in container]
    if type(container) is not CellType:
        return list(enumerate(container))
    try:
        return [(0, container.cell_contents)]
    except ValueError:
        return []


def refill(container: Any, items: Items) -> None:
    if type(container) is CellType:
        if items:
            container.cell_contents = items[0][1]
        else:
            del container.cell_contents
    elif (
        isinstance(container, dict)
        and list(container) == [key for key, _ in items]
        and all(type(k) is str for k in container)
    ):
        container.update(items)  # a loop over it may be under way
    else:
        container.clear()
        if isinstance(container, dict | set):
            container.update(items if isinstance(container, dict) else [key for key, _ in items])
        else:
            container.extend(item for _, item in items)


def are_same(items: Items, others: Items) -> bool:
    return len(items) == len(others) and all(
        (key is other_key or key == other_key) and item is other
        for (key, item), (other_key, other) in zip(items, others, strict=True)
    )


class Shadow:
    def __init__(self, real: Any, source: str | None) -> None:
        self.real = real
        self.copy = type(real)()
        self.source = source
        self.real_items: Items = []  # both as they were when the two last agreed
        self.copy_items: Items = []

    def is_changed(self) -> bool:
        return not are_same(items_of(self.copy), self.copy_items)

    def pull(self, enter: Callable[[Any, Any], Any]) -> None:
        self.real_items = items_of(self.real)
        self.copy_items = [(key, enter(key, item)) for key, item in self.real_items]
        refill(self.copy, self.copy_items)
        self.copy_items = items_of(self.copy)

    def push(self, leave: Callable[[Any], Any]) -> None:
        self.copy_items = items_of(self.copy)
        refill(self.real, [(leave(key), leave(item)) for key, item in self.copy_items])
        self.real_items = items_of(self.real)
