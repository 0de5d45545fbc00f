"""Defines what a traced `Series` or `DataFrame` consists of: columns that lie in blocks, and labels for each axis.

Labels are objects of pandas that each replay finds anew, so another index needs no other trace. Columns hold values:
an assignment puts a new block in a column's place, and writes to none.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np
import pandas as pd

from ...codegen.graph.names import UNNAMED
from ...replay.records import Constant
from ...trace.compound import Assembly, Compound
from ...trace.stages import Found
from ...trace.trace import Trace
from ..objects import Changeable, asked, entered, fixed, found, holds, item_of, read, require
from . import storage

Later = Found | Assembly
_NUMBERS = "?bBhHiIlLqQfd"


def is_numeric(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.char in _NUMBERS and dtype.isnative


class Axis:
    """Holds the labels of the rows or of the columns."""

    def __init__(self, trace: Trace, labels: Later) -> None:
        self.trace, self.labels = trace, labels
        self.selection: tuple[Axis, Any, Any] | None = None  # another axis, a mask, and the positions that it selects

    def is_same(self, other: Axis) -> bool:
        """Says whether the labels are identical, so that pandas would not align them."""
        if self is other or self.labels is other.labels:
            return True
        return holds(self.trace, storage.are_same_labels, self.labels, other.labels)

    def pinned(self) -> Any:
        """Gives the labels, and guards that a replay has the same."""
        labels = found(self.trace, self.labels)
        if type(labels.source) is not Constant:
            known = fixed(self.trace, labels.value.view())  # the caller may rename the original
            require(holds(self.trace, storage.are_same_labels, labels, known))
            labels = self.labels = known
        return labels.value


class Block:
    """Holds one column, or several with one dtype as the rows of an array.

    One of numbers is traced. Any other, such as text, can only be passed on.
    """

    def __init__(self, trace: Trace, values: Any, sharers: Later | None = None, is_traced: bool = True) -> None:
        self.trace, self.values, self.is_traced = trace, values, is_traced
        self.sharers = sharers or Assembly(storage.new_sharers)
        self.is_computed = sharers is None  # by this call
        self.base: Block | None = None  # the block that it is a view of
        self.is_exposed = False  # the function may hold a view of it that would show a write in place
        self.selections: dict[tuple[Any, ...], Axis] = {}  # the rows that it has selected as a mask
        self.holders: WeakSet[Table] = WeakSet()
        self.name = UNNAMED
        self.real: Found | None = None  # pandas' own block, if it has one

    @classmethod
    def given(cls, trace: Trace, block: Found, name: str) -> Block:
        made = cls(trace, read(block, "values"), read(block, "refs"), is_traced=False)
        made.name, made.real = name, block
        made.is_traced = type(block.value.values) is np.ndarray and is_numeric(block.value.dtype)
        return made

    @property
    def array(self) -> Any:
        """Gives the stand-in of its numbers. A block of the caller's is entered, and guarded, only once it is used."""
        require(self.is_traced)
        return self._entered if self.real else self.values

    @cached_property
    def _entered(self) -> Any:
        return entered(self.trace, asked(self.trace, storage.numbers_of, self.real), self.name)

    def mapped(self, on_numbers: Callable[[Any], Any], on_others: Callable[..., Any], *args: Any) -> Block:
        """Gives a block with new memory, whose values come from these by one function or the other."""
        values = on_numbers(self.array) if self.is_traced else Assembly(on_others, self.values, *args)
        return Block(self.trace, values, is_traced=self.is_traced)

    def copy(self) -> Block:
        return self.mapped(lambda array: array.copy(), storage.copied)

    def viewed(self, values: Any) -> Block:
        """Gives a block on the same memory."""
        view = Block(self.trace, values, self.sharers, self.is_traced)
        view.base = self
        if not storage.copies_on_write():
            view.expose()
        return view

    def expose(self) -> None:
        self.is_exposed = True
        if self.base:
            self.base.expose()


class Run(NamedTuple):
    """Names some consecutive columns of a block."""

    block: Block
    start: int = 0
    stop: int = 1

    @property
    def width(self) -> int:
        return self.stop - self.start

    @property
    def array(self) -> Any:
        """Gives its numbers: a vector for one column, and otherwise a matrix with a row for each."""
        array = self.block.array
        if array.ndim == 1:
            return array
        return array[self.start] if self.width == 1 else array[self.start : self.stop]

    @property
    def values(self) -> Any:
        """Gives what a replay makes its block of pandas from."""
        return Assembly(storage.rows_of, self.block.values, self.start, self.stop)

    def columns(self) -> list[Run]:
        return [Run(self.block, row, row + 1) for row in range(self.start, self.stop)]

    def copy(self) -> Run:
        if self.block.is_traced:
            return computed(self.block.trace, self.array.copy())
        return Run(Block(self.block.trace, Assembly(storage.copied, self.values), is_traced=False), 0, self.width)

    def passed_on(self) -> Run:
        """Gives the run for another table: itself under copy-on-write, and otherwise a copy."""
        return self if storage.copies_on_write() else self.copy()


def computed(trace: Trace, array: Any) -> Run:
    require(is_numeric(array.dtype))
    return Run(Block(trace, array), 0, 1 if array.ndim == 1 else int(array.shape[0]))


def runs_of(columns: Sequence[Run]) -> list[Run]:
    runs: list[Run] = []
    for column in columns:
        if runs and runs[-1].block is column.block and runs[-1].stop == column.start:
            runs[-1] = runs[-1]._replace(stop=column.stop)
        else:
            runs.append(column)
    return runs


def placed(runs: Sequence[Run]) -> Iterator[tuple[Run, slice]]:
    """Yields each run with its place among the columns."""
    start = 0
    for run in runs:
        yield run, slice(start, start := start + run.width)


class Table(Changeable):
    """Is the structure of a `DataFrame`, or of a `Series`, which has one column and a name in place of a header."""

    def __init__(
        self,
        trace: Trace,
        index: Axis,
        runs: Sequence[Run],
        header: Axis | None = None,
        name: Any = None,
        given: Found | None = None,
    ) -> None:
        super().__init__(trace, pd.DataFrame if header else pd.Series, given)
        self.index, self.header, self.name = index, header, name
        self.is_column = False  # it was taken from a frame, and an assignment to it may be meant for that
        self.frame: Table | None = None  # which has it as a whole column
        self.is_suspect = False  # pandas 2 warns of an assignment to it
        self.consolidated: Table | None = None  # an equal table with fewer blocks
        self.set_columns(runs)

    def set_columns(self, runs: Sequence[Run]) -> None:
        self.columns, self.consolidated = [column for run in runs for column in run.columns()], None
        for run in runs:
            run.block.holders.add(self)

    @property
    def runs(self) -> list[Run]:
        return runs_of(self.columns)

    @property
    def length(self) -> Any:
        if block := next((column.block for column in self.columns if column.block.is_traced), None):
            return block.array.shape[-1]
        return entered(self.trace, asked(self.trace, len, self.index.labels), "length")

    def with_runs(self, runs: Sequence[Run], index: Axis | None = None) -> Compound:
        """Gives a table with the same labels and other values."""
        return Compound(Table(self.trace, index or self.index, runs, self.header, self.name))

    def assemble(self) -> Assembly:
        runs = self.runs
        for run in runs:
            run.block.is_exposed |= not storage.copies_on_write()  # the library may make a view of it
        frame = self.frame
        if frame and frame.is_outside and not (frame.is_changed or storage.copies_on_write()):
            return Assembly(operator.getitem, frame.given, self.name)  # pandas 2 ties such a column to its frame
        if not self.header:
            return Assembly(storage.series_of, self.index.labels, self.name, runs[0].values, runs[0].block.sharers)
        parts = [(run.values, run.block.sharers, fixed(self.trace, place)) for run, place in placed(runs)]
        return Assembly(storage.frame_of, self.index.labels, self.header.labels, *parts)

    def receiver(self, given: Found) -> Found:
        return given if storage.copies_on_write() else asked(self.trace, storage.SharingColumns, given)

    def become_own(self, arguments: list[Changeable]) -> None:
        super().become_own(arguments)
        # A length that no argument has depends on the data, so it is a symbol from the first call on.
        lengths = {len(found(self.trace, x.index.labels).value) for x in arguments if isinstance(x, Table)}
        if len(found(self.trace, self.index.labels).value) not in lengths:
            for block in (run.block for run in self.runs):
                if block.is_traced and block.real:
                    with self.trace.sizes.freeing(storage.numbers_of(block.real.value).ndim - 1):
                        block.array  # noqa: B018 - enters it

    def require_changeable(self) -> None:
        super().require_changeable()
        require(not self.is_suspect)


def taken_apart(trace: Trace, given: Found, name: str) -> Table | None:
    if not holds(trace, storage.is_plain, given):
        return None
    parts = asked(trace, storage.blocks_and_axes, given)
    blocks, index = item_of(parts, 0), Axis(trace, item_of(parts, given.value.ndim))
    if given.value.ndim == 1:
        runs = [Run(Block.given(trace, item_of(blocks, 0), name))]
        table = Table(trace, index, runs, name=read(given, "name"), given=given)
    else:
        arrangement = asked(trace, storage.arrangement, given)
        trace.script.require_equal(arrangement.source, arrangement.value)
        numbers, rows = np.frombuffer(arrangement.value, np.intp).reshape(2, given.value.shape[1]).tolist()
        own = [Block.given(trace, item_of(blocks, at), name) for at in range(len(blocks.value))]
        columns = [Run(own[number], row, row + 1) for number, row in zip(numbers, rows, strict=True)]
        table = Table(trace, index, columns, Axis(trace, item_of(parts, 1)), given=given)
    table.is_suspect = storage.IS_VERSION_2 and holds(trace, storage.warns_on_assignment, given)
    return table
