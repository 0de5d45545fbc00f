"""Holds deques, each as a list with some unused rows before its first item."""

from __future__ import annotations

import collections
import operator
from typing import Any

from .lists import List
from .machine import same, shorten

IS_BRIEF = True


class Deque:
    stands_for = collections.deque
    shown = ("rows", "start", "maxlen")

    def __init__(self, maxlen: Any = None) -> None:
        if maxlen is not None and operator.index(maxlen) < 0:
            raise ValueError("maxlen must be non-negative")
        self.rows: Any = []
        self.start = self.version = 0
        self.maxlen = None if maxlen is None else operator.index(maxlen)

    def _position(self, index: Any) -> int:
        position, length = operator.index(index), len(self)
        if not -length <= position < length:
            raise IndexError("deque index out of range")
        return self.start + (position + length if position < 0 else position)

    def _move(self, start: int, filler: Any) -> None:
        """Moves the items so that they begin at this row."""
        rows, old, length = self.rows, self.start, len(self)
        for _ in range(start - old):
            rows.append(filler)
        for number in range(length):
            position = length - 1 - number if start > old else number
            rows[start + position] = rows[old + position]
        shorten(rows, start + length)
        self.start = start

    def in_order(self) -> Any:
        return self.rows, self.start

    def item_at(state: Any, position: int) -> Any:
        return state[0][state[1] + position]

    def first_item(self) -> Any:
        if not len(self):
            raise
        return self.rows[self.start]

    def __len__(self) -> int:
        return len(self.rows) - self.start

    def __getitem__(self, index: Any) -> Any:
        return self.rows[self._position(index)]

    def __setitem__(self, index: Any, item: Any) -> None:
        self.rows[self._position(index)] = item

    def __contains__(self, item: Any) -> bool:
        return any(same(self.rows[position], item) for position in range(self.start, len(self.rows)))

    def append(self, item: Any, /) -> None:
        self.rows.append(item)
        self.version += 1
        if self.maxlen is not None and len(self) > self.maxlen:
            self._drop_first()

    def appendleft(self, item: Any, /) -> None:
        if not self.start:
            self._move(len(self) // 2 + 4, item)
        self.rows[self.start - 1] = item
        self.start, self.version = self.start - 1, self.version + 1
        if self.maxlen is not None and len(self) > self.maxlen:
            shorten(self.rows, len(self.rows) - 1)

    def _drop_first(self) -> Any:
        item = self.rows[self.start]
        self.start, self.version = self.start + 1, self.version + 1
        if self.start > len(self) + 64:
            self._move(0, item)
        return item

    def pop(self) -> Any:
        if not len(self):
            raise IndexError("pop from an empty deque")
        self.version += 1
        item = self.rows[len(self.rows) - 1]
        shorten(self.rows, len(self.rows) - 1)
        return item

    def popleft(self) -> Any:
        if not len(self):
            raise IndexError("pop from an empty deque")
        return self._drop_first()

    def _fill(self, items: Any) -> Any:
        for item in items:
            self.append(item)
        return self

    def extend(self, items: Any, /) -> None:
        self._fill(list(items))

    def extendleft(self, items: Any, /) -> None:
        for item in list(items):
            self.appendleft(item)

    def rotate(self, steps: Any = 1, /) -> None:
        length = len(self)
        if length > 1:
            forward = operator.index(steps) % length
            if forward <= length // 2:
                for _ in range(forward):
                    item = self.rows[len(self.rows) - 1]
                    shorten(self.rows, len(self.rows) - 1)
                    self.appendleft(item)
            else:
                for _ in range(length - forward):
                    self.rows.append(self._drop_first())

    def count(self, item: Any, /) -> int:
        return sum(1 for position in range(self.start, len(self.rows)) if same(self.rows[position], item))

    def remove(self, item: Any, /) -> None:
        List.__delitem__(self.rows, List.index(self.rows, item, self.start))
        self.version += 1

    def clear(self) -> None:
        shorten(self.rows, 0)
        self.start, self.version = 0, self.version + 1

    def copy(self) -> Any:
        return Deque(self.maxlen)._fill([self.rows[position] for position in range(self.start, len(self.rows))])


def deque_of(iterable: Any = (), maxlen: Any = None) -> Any:
    return Deque(maxlen)._fill(iterable)
