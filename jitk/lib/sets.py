"""Holds sets. A program can see the order of a set's items, so each takes the very slot that it has in CPython's table.

That takes the same probes and the same growth, and the same choice of which set an operator goes over. `agrees`
tries this against the running Python.
"""

from __future__ import annotations

from functools import cache
from typing import Any

from .dicts import FREE, GONE, NO_HASH, free_all, next_probe
from .machine import lengthen, same, shorten

IS_BRIEF = True
_NEIGHBOURS = 9  # slots after each probe that are tried too


def _length_above(least: int) -> int:
    length = 8
    while length <= least:
        length *= 2
    return length


class Set:
    stands_for = set
    shown = ("entries", "table", "finger")

    def __init__(self) -> None:
        self.entries: Any = []  # each with a hash and a key
        self.table: list[int] = []
        free_all(self.table, 8)
        self.size = self.version = self.taken = 0  # `taken` counts the slots that are not free
        self.finger = 0  # the slot from which `pop` looks

    def _find(self, key: Any, code: int) -> tuple[int, int]:
        """Gives the key's slot and the position of its entry; or else the slot that it would take, and `FREE`."""
        table, entries = self.table, self.entries
        mask = len(table) - 1
        start, rest, vacated = code & mask, code, -1
        slot = start
        while True:
            position = table[slot]
            if position == FREE:
                return slot if vacated < 0 else vacated, FREE
            if position == GONE:
                vacated = slot
            elif entries[position][0] == code and same(entries[position][1], key):
                return slot, position
            slot += 1
            if start + _NEIGHBOURS > mask or slot > start + _NEIGHBOURS:
                start, rest = next_probe(start, rest, mask)
                slot = start

    def _place(self, code: int, position: int) -> None:
        """Gives a slot to an entry that is known to be new, in a table from which none has been removed."""
        table = self.table
        mask = len(table) - 1
        start, rest = code & mask, code
        slot = start
        while table[slot] != FREE:
            slot += 1
            if start + _NEIGHBOURS > mask or slot > start + _NEIGHBOURS:
                start, rest = next_probe(start, rest, mask)
                slot = start
        table[slot] = position

    def _resize(self, least: int) -> None:
        positions = self._positions()
        free_all(self.table, _length_above(least))
        for position in positions:
            self._place(self.entries[position][0], position)
        self.taken = self.size

    def _positions(self) -> Any:
        """Lists the positions of its entries in the order of their slots. A branch for each would be mispredicted."""
        positions: list[int] = []
        lengthen(positions, self.size + 1)
        count = 0
        for position in self.table:
            positions[count] = position
            count += position >= 0
        shorten(positions, self.size)
        return positions

    def _drop_removed_entries(self) -> None:
        entries, table = self.in_order(), self.table
        shorten(self.entries, 0)
        for slot in range(len(table)):
            if table[slot] >= 0:
                table[slot] = len(self.entries)
                self.entries.append(entries[len(self.entries)])

    def _add(self, key: Any, code: int) -> None:
        slot, position = self._find(key, code)
        if position != FREE:
            return
        self.entries.append((code, key))
        is_free = self.table[slot] == FREE
        self.table[slot] = len(self.entries) - 1
        self.size, self.version, self.taken = self.size + 1, self.version + 1, self.taken + is_free
        if is_free and 5 * self.taken >= 3 * (len(self.table) - 1):
            self._resize(self.size * (2 if self.size > 50_000 else 4))

    def _remove(self, slot: int) -> None:
        position = self.table[slot]
        self.entries[position], self.table[slot] = (NO_HASH, self.entries[position][1]), GONE
        self.size, self.version = self.size - 1, self.version + 1
        if len(self.entries) > 2 * len(self.table):
            self._drop_removed_entries()

    def _discard(self, key: Any, code: int) -> bool:
        slot, position = self._find(key, code)
        if position != FREE:
            self._remove(slot)
        return position != FREE

    def _has(self, entry: Any) -> bool:
        return self._find(entry[1], entry[0])[1] != FREE

    def _make_room(self, count: int) -> None:
        if 5 * (self.taken + count) >= 3 * (len(self.table) - 1):
            self._resize(2 * (self.size + count))

    def _merge(self, other: Any) -> None:
        if other is self or not other.size:
            return
        self._make_room(other.size)
        if self.taken:
            for code, key in other.in_order():
                self._add(key, code)
        else:
            self._copy_from(other)

    def _copy_from(self, other: Any) -> None:
        """Fills a table that has room, and of which no slot is taken."""
        if len(self.table) == len(other.table) and other.taken == other.size:
            for slot in range(len(self.table)):
                if other.table[slot] >= 0:
                    self.table[slot] = len(self.entries)
                    self.entries.append(other.entries[other.table[slot]])
        else:
            for position in other._positions():
                entry = other.entries[position]
                self._place(entry[0], len(self.entries))
                self.entries.append(entry)
        self.size, self.taken, self.version = other.size, other.size, self.version + 1

    def _fill(self, items: Any) -> Any:
        if _is_set(items):
            self._merge(items)
            return self
        if type(items) is dict:
            self._make_room(len(items))
        for key in items:
            self._add(key, hash(key))
        return self

    def _take_over(self, other: Any) -> Any:
        self.entries, self.table, self.size, self.taken = other.entries, other.table, other.size, other.taken
        self.version += 1
        return self

    def in_order(self) -> Any:
        entries = self.entries
        return [entries[position] for position in self._positions()]

    def item_at(entries: Any, position: int) -> Any:
        return entries[position][1]

    def first_item(self) -> Any:
        for position in self.table:
            if position >= 0:
                return self.entries[position][1]
        raise

    def __len__(self) -> int:
        return self.size

    def __contains__(self, key: Any) -> bool:
        return self._find(key, hash(key))[1] != FREE

    def add(self, key: Any, /) -> None:
        self._add(key, hash(key))

    def discard(self, key: Any, /) -> None:
        self._discard(key, hash(key))

    def remove(self, key: Any, /) -> None:
        if not self._discard(key, hash(key)):
            raise KeyError(key)

    def pop(self) -> Any:
        if not self.size:
            raise KeyError("pop from an empty set")
        mask = len(self.table) - 1
        slot = self.finger & mask
        while self.table[slot] < 0:
            slot = (slot + 1) & mask
        key, self.finger = self.entries[self.table[slot]][1], slot + 1
        self._remove(slot)
        return key

    def clear(self) -> None:
        shorten(self.entries, 0)
        free_all(self.table, 8)
        self.size, self.taken, self.version = 0, 0, self.version + 1

    def copy(self) -> Any:
        made = Set()
        if 5 * self.size >= 3 * (len(made.table) - 1):
            free_all(made.table, _length_above(2 * self.size))
        made._copy_from(self)
        return made

    def update(self, items: Any, /) -> None:
        self._fill(items if isinstance(items, set | Set | dict) else list(items))

    def union(self, items: Any, /) -> Any:
        return self.copy()._fill(items)

    def intersection(self, items: Any, /) -> Any:
        made = Set()
        if not _is_set(items):
            return made._fill([key for key in items if key in self])
        if items is self:
            return self.copy()
        larger, smaller = (items, self) if items.size > self.size else (self, items)
        for position in smaller._positions():
            if larger._has(entry := smaller.entries[position]):
                made._add(entry[1], entry[0])
        return made

    def difference(self, items: Any, /) -> Any:
        if not (_is_set(items) or type(items) is dict) or self.size >> 2 > len(items):
            made = self.copy()
            made.difference_update(items)
            return made
        made = Set()
        for code, key in self.in_order():
            if key not in items:
                made._add(key, code)
        return made

    def difference_update(self, items: Any, /) -> None:
        if not _is_set(items):
            entries = [(hash(key), key) for key in items]
        elif items is self:
            self.clear()
            return
        else:
            entries = (self.intersection(items) if items.size >> 3 > self.size else items).in_order()
        for code, key in entries:
            self._discard(key, code)
        if self.taken - self.size > (len(self.table) - 1) // 4:
            self._resize(self.size * (2 if self.size > 50_000 else 4))

    def issubset(self, items: Any, /) -> bool:
        other = items if _is_set(items) else set_of(items)
        return self.size <= other.size and all(other._has(entry) for entry in self.entries if entry[0] != NO_HASH)

    def issuperset(self, items: Any, /) -> bool:
        return all(key in self for key in items)

    def isdisjoint(self, items: Any, /) -> bool:
        return not any(key in self for key in items)

    def __eq__(self, other: Any) -> bool:
        return _is_set(other) and self.size == other.size and self.issubset(other)

    def __le__(self, other: Any) -> bool:
        return self.issubset(_a_set(other))

    def __lt__(self, other: Any) -> bool:
        return self.size < _a_set(other).size and self.issubset(other)

    def __ge__(self, other: Any) -> Any:
        return _a_set(other).issubset(self)

    def __gt__(self, other: Any) -> Any:
        return self.size > _a_set(other).size and other.issubset(self)

    def __or__(self, other: Any) -> Any:
        return self.copy() if other is self else self.union(_a_set(other))

    def __and__(self, other: Any) -> Any:
        return self.intersection(_a_set(other))

    def __sub__(self, other: Any) -> Any:
        return self.difference(_a_set(other))

    def __ior__(self, other: Any) -> Any:
        return self._fill(_a_set(other))

    def __iand__(self, other: Any) -> Any:
        return self._take_over(self.intersection(_a_set(other)))

    def __isub__(self, other: Any) -> Any:
        self.difference_update(_a_set(other))
        return self


def _is_set(value: Any) -> bool:
    return isinstance(value, set | Set)


def _a_set(other: Any) -> Any:
    if not _is_set(other):
        raise
    return other


def set_of(items: Any = (), /) -> Any:
    return Set()._fill(items)


@cache
def agrees() -> bool:
    """Says whether these sets have the order of this Python's own, through additions, removals and operators."""
    ours: Any = [Set(), Set()]
    theirs, state = [set[int](), set[int]()], 1
    for step in range(400):
        state = state * 48271 % 2147483647
        key = state % 61 * 8
        for own in (ours[state >> 9 & 1], theirs[state >> 9 & 1]):
            own.add(key) if state % 5 < 3 else own.discard(key) if state % 5 == 3 or not own else own.pop()
        if step % 40 == 39:
            made: Any = [[a, b, a | b, a & b, a - b, b - a] for a, b in (ours, theirs)]
            if [[key for _, key in own.in_order()] for own in made[0]] != list(map(list, made[1])):
                return False
    return True
