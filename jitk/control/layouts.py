"""Describes the types of the values that a region stores, and lays them out as columns of numbers.

The tracer learns these types as it goes, and traces the region again until it learns no more. They outlive the trace,
since Python reads and writes the same layouts. So they hold no stand-in.

    [(0.0, 3), (x[i], j)]       a slot with one option: a pair of the slots {float, float64} and {int}
                                columns: a tag, a float64, an int64
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..codegen.graph.dtypes import INT64, DType
from ..trace.memory import component
from .composites import Recipe
from .scalars import PYTHON_DTYPES, dtype_of

TAG = np.dtype(np.int8)
ITEM = "item"  # the one field of a list's class
LENGTH_AT, CAPACITY_AT, ROWS_AT, LIST_BYTES = 0, 8, 16, 24  # of a list on the heap, as in heap.c

Span = tuple[int, int]


@dataclass(eq=False)
class ArrayKind:
    """Holds what the arrays in a slot share: each extent, each stride, the offset and the wholeness, or else None."""

    dtype: DType
    unit: DType
    is_writeable: bool
    numbers: list[int | None]
    is_outside: bool = False  # some came in with a container
    merged_into: ArrayKind | None = None

    def found(self) -> ArrayKind:
        return self.merged_into.found() if self.merged_into else self

    def widen(self, numbers: list[int | None]) -> bool:
        old, self.numbers = self.numbers, [a if a == b else None for a, b in zip(self.numbers, numbers, strict=True)]
        return old != self.numbers


@dataclass(eq=False)
class Slot:
    """Holds the types that a value at one place may have.

    Each option has a key, as `key_of` gives. That of a number has its range, that of a composite the slots of its
    parts, that of an array an `ArrayKind`, that of a container a `Class`, and that of a constant the constant.
    """

    options: dict[Any, Any] = field(default_factory=dict)

    def merge(self, other: Slot) -> None:
        for key, theirs in list(other.options.items()):
            ours = self.options.setdefault(key, theirs)
            if ours is theirs:
                continue
            if key is int:
                self.options[key] = min(ours[0], theirs[0]), max(ours[1], theirs[1])
            elif isinstance(ours, Class):
                ours.merge(theirs)
            elif isinstance(ours, ArrayKind) and (first := ours.found()) is not (second := theirs.found()):
                first.widen(second.numbers)
                first.is_outside, second.merged_into = first.is_outside or second.is_outside, first
            elif is_composite(key):
                for part, their_part in zip(ours, theirs, strict=True):
                    part.merge(their_part)

    def leaves(self) -> Iterator[tuple[Any, Any]]:
        """Yields the options that are no composites, with their keys."""
        for key, option in self.options.items():
            if is_composite(key):
                yield from (leaf for part in option for leaf in part.leaves())
            else:
                yield key, option

    @property
    def can_be_real(self) -> bool:
        composites = ((key[0], parts) for key, parts in self.options.items() if is_composite(key))
        return all(recipe.can_be_real and all(part.can_be_real for part in parts) for recipe, parts in composites)

    @property
    def holds_addresses(self) -> bool:
        return any(isinstance(option, Class | ArrayKind) for _, option in self.leaves())


@dataclass(eq=False)
class Class:
    """Stands for all the containers that may meet in a variable or a slot. They share one layout."""

    model: Any  # the class of `jitk.lib` that has their methods
    name: str
    fields: dict[str, Slot] = field(default_factory=dict)  # a list has one, for its items
    is_on_heap: bool = False  # otherwise it is one list, with memory of its own
    is_outside: bool = False  # some of them came in from Python
    is_written: bool = False
    merged_into: Class | None = None

    def found(self) -> Class:
        return self.merged_into.found() if self.merged_into else self

    def slot(self, name: str) -> Slot:
        return self.found().fields.setdefault(name, Slot())

    def merge(self, other: Class) -> bool:
        """Makes the two classes one, and says whether they were two."""
        if (ours := self.found()) is (theirs := other.found()):
            return False
        theirs.merged_into = ours
        ours.is_outside, ours.is_written = ours.is_outside or theirs.is_outside, ours.is_written or theirs.is_written
        for name, slot in theirs.fields.items():
            ours.slot(name).merge(slot)
        return True

    @property
    def holds_outsiders(self) -> bool:
        return any(own.is_outside for own in self.reached())

    def reached(self) -> list[Class]:
        """Gives itself, and the classes of all that its objects may hold."""
        found = [self.found()]
        for own in found:
            inner = (option for slot in own.fields.values() for _, option in slot.leaves() if isinstance(option, Class))
            found += [new for new in dict.fromkeys(option.found() for option in inner) if new not in found]
        return found


def is_composite(key: Any) -> bool:
    return type(key) is tuple and isinstance(key[0], Recipe)


def in_order_of_tags(keys: Any) -> list[Any]:
    """Puts Python's types first, so that a tag mostly passes from one place to the next as it is."""
    return sorted(keys, key=lambda key: isinstance(key, type) and key not in PYTHON_DTYPES)


class Columns:
    """Says which columns hold each option of a slot. Numbers of one dtype share theirs."""

    def __init__(self, slot: Slot, dtypes: list[DType]) -> None:
        """Adds the columns to `dtypes`."""
        self._dtypes, self._shared = dtypes, dict[tuple[DType, int], int]()
        self.tag = self._new(TAG) if len(slot.options) > 1 else None
        self.options = {key: slot.options[key] for key in in_order_of_tags(slot.options)}
        self.at: dict[Any, Any] = {key: self._of(key, option) for key, option in self.options.items()}

    def all(self) -> list[int]:
        inner = (x for own in self.at.values() for x in own)
        found = [column for x in inner for column in (x.all() if isinstance(x, Columns) else [x])]
        return found if self.tag is None else [self.tag, *found]

    def _new(self, dtype: DType) -> int:
        self._dtypes.append(dtype)
        return len(self._dtypes) - 1

    def _of(self, key: Any, option: Any) -> list[Any]:
        if isinstance(key, type):
            parts = [(component(dtype_of(key)), part) for part in range(1 + (dtype_of(key).kind == "c"))]
            self._shared |= {part: self._new(part[0]) for part in parts if part not in self._shared}
            return [self._shared[part] for part in parts]
        if is_composite(key):
            return [Columns(part, self._dtypes) for part in option]
        count = 1 + len(option.numbers) if isinstance(option, ArrayKind) else int(isinstance(option, Class))
        return [self._new(INT64) for _ in range(count)]


class Row:
    """Lays out some slots in memory, the widest columns first. It does not follow what is learnt later."""

    def __init__(self, slots: dict[str, Slot]) -> None:
        self.dtypes: list[DType] = []
        self.fields = {name: Columns(slot, self.dtypes) for name, slot in slots.items()}
        self.offsets, self.bytes = [0] * len(self.dtypes), 0
        for column in sorted(range(len(self.dtypes)), key=lambda column: -self.dtypes[column].itemsize):
            self.offsets[column], self.bytes = self.bytes, self.bytes + self.dtypes[column].itemsize
        self.bytes += -self.bytes % max((dtype.itemsize for dtype in self.dtypes), default=1)
