"""Holds the methods of a list. The tracer itself does `len`, an item at an integer, `append` and `shorten`."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

from . import merging
from .machine import same, shorten

IS_BRIEF = True  # no loop here takes long, and Ctrl-C waits for its end


def walk(items: Any) -> Iterator[Any]:
    """Goes over a list that may get longer or shorter meanwhile."""
    position = 0
    while position < len(items):
        position += 1
        yield items[position - 1]


def append_each(items: Any, array: Any) -> None:
    for at in range(len(array)):
        items.append(array[at].item())


def repeated(items: Any, count: Any) -> Any:
    made = []
    for _ in range(count):
        for item in items:
            made.append(item)
    return made


def _clipped(index: Any, length: int, lowest: int) -> int:
    position = operator.index(index)
    return max(position + length, lowest) if position < 0 else min(position, length + lowest)


def _span(items: Any, key: slice) -> tuple[int, int, int]:
    step, length = 1 if key.step is None else operator.index(key.step), len(items)
    if not 0 < abs(step) < 2**32:
        raise
    lowest = 0 if step > 0 else -1
    start = (0 if step > 0 else length - 1) if key.start is None else _clipped(key.start, length, lowest)
    stop = (length if step > 0 else -1) if key.stop is None else _clipped(key.stop, length, lowest)
    return start, stop, step


def _close_gap(items: Any, start: int, stop: int) -> None:
    length = len(items)
    for position in range(stop, length):
        items[position - (stop - start)] = items[position]
    shorten(items, length - (stop - start))


def _first_difference(ours: Any, theirs: Any) -> int:
    shorter = min(len(ours), len(theirs))
    for position in range(shorter):
        if not same(ours[position], theirs[position]):
            return position
    return shorter


def _ordered(test: Any, ours: Any, theirs: Any) -> Any:
    if not isinstance(theirs, list):
        raise
    position = _first_difference(ours, theirs)
    if position < len(ours) and position < len(theirs):
        return test(ours[position], theirs[position])
    return test(len(ours), len(theirs))


class List:
    """Holds functions whose first argument is a list."""

    stands_for = list

    def __getitem__(self: Any, key: slice) -> Any:
        start, stop, step = _span(self, key)
        return [self[position] for position in range(start, stop, step)]

    def __setitem__(self: Any, key: slice, values: Any) -> None:
        start, stop, step = _span(self, key)
        new = list(values)
        if step != 1 or len(new) == stop - start:
            if len(new) != len(range(start, stop, step)):
                raise
            for number in range(len(new)):
                self[start + number * step] = new[number]
            return
        for position in range(max(start, stop), len(self)):
            new.append(self[position])
        shorten(self, start)
        for item in new:
            self.append(item)

    def __delitem__(self: Any, key: Any) -> None:
        if not isinstance(key, slice):
            position = operator.index(key)
            if not -len(self) <= position < len(self):
                raise IndexError("list assignment index out of range")
            position += len(self) if position < 0 else 0
            _close_gap(self, position, position + 1)
            return
        start, stop, step = _span(self, key)
        if step != 1:
            raise
        _close_gap(self, start, max(start, stop))

    def __contains__(self: Any, item: Any) -> bool:
        return any(same(own, item) for own in self)

    def __eq__(self: Any, other: Any) -> bool:
        return isinstance(other, list) and len(self) == len(other) and _first_difference(self, other) == len(self)

    def __lt__(self: Any, other: Any) -> Any:
        return _ordered(operator.lt, self, other)

    def __le__(self: Any, other: Any) -> Any:
        return _ordered(operator.le, self, other)

    def __gt__(self: Any, other: Any) -> Any:
        return _ordered(operator.gt, self, other)

    def __ge__(self: Any, other: Any) -> Any:
        return _ordered(operator.ge, self, other)

    def __add__(self: Any, other: Any) -> Any:
        if not isinstance(other, list):
            raise
        made = list(self)
        for item in other:
            made.append(item)
        return made

    def __iadd__(self: Any, other: Any) -> Any:
        List.extend(self, other)
        return self

    def __mul__(self: Any, count: Any) -> Any:
        return repeated(self, count)

    def append(self: Any, item: Any, /) -> None:
        self.append(item)

    def extend(self: Any, items: Any, /) -> None:
        new = items if isinstance(items, list) else list(items)
        for position in range(len(new)):
            self.append(new[position])

    def insert(self: Any, index: Any, item: Any, /) -> None:
        place = _clipped(index, len(self), 0)
        self.append(item)
        for position in range(len(self) - 1, place, -1):
            self[position] = self[position - 1]
        self[place] = item

    def pop(self: Any, index: Any = None, /) -> Any:
        length = len(self)
        if not length:
            raise IndexError("pop from empty list")
        if index is None:
            item = self[length - 1]
            shorten(self, length - 1)
            return item
        position = operator.index(index)
        if not -length <= position < length:
            raise IndexError("pop index out of range")
        position += length if position < 0 else 0
        item = self[position]
        _close_gap(self, position, position + 1)
        return item

    def index(self: Any, item: Any, start: Any = 0, stop: Any = 2**62, /) -> int:
        for position in range(_clipped(start, len(self), 0), _clipped(stop, len(self), 0)):
            if same(self[position], item):
                return position
        raise ValueError(item)

    def count(self: Any, item: Any, /) -> int:
        return sum(1 for own in self if same(own, item))

    def remove(self: Any, item: Any, /) -> None:
        position = List.index(self, item)
        _close_gap(self, position, position + 1)

    def clear(self: Any) -> None:
        shorten(self, 0)

    def copy(self: Any) -> Any:
        return list(self)

    def reverse(self: Any) -> None:
        last = len(self) - 1
        for position in range(len(self) // 2):
            self[position], self[last - position] = self[last - position], self[position]

    def sort(self: Any, *, key: Any = None, reverse: Any = False) -> None:
        ordered = merging.sorted_list(self, key=key, reverse=reverse)
        if len(ordered) != len(self):
            raise
        for position in range(len(ordered)):
            self[position] = ordered[position]
