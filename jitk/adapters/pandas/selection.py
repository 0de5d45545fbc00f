"""Traces the reading of columns and rows: `[]`, `loc`, `iloc`, `dropna` and the like."""

from __future__ import annotations

import operator
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from ...capture.guardable import is_constant
from ...numpy_api.operands import is_array
from ...trace.compound import Assembly, Compound
from ...trace.number import is_scalar, pin_all, plain
from ...trace.trace import Trace
from .. import missing
from ..objects import Accessor, asked, entered, fixed, holds, require, structure_as, structure_if
from . import storage
from .alignment import numeric, rule
from .tables import Axis, Block, Run, Table, runs_of


def header_of(frame: Table) -> Any:
    """Gives the labels of a frame's columns, which are constants of the trace from here on."""
    require(frame.header)
    assert frame.header
    header = frame.header.pinned()
    require(type(header) in (pd.Index, pd.RangeIndex) and header.is_unique)
    return header


def as_label(key: Any) -> Any:
    require(type(plain(key)) in (str, int))
    return pin_all(key)


def position_of(frame: Table, key: Any) -> int | None:
    header, label = header_of(frame), as_label(key)
    return int(header.get_loc(label)) if label in header else None


def _positions_of(frame: Table, keys: Any) -> list[int]:
    positions = [position_of(frame, key) for key in (keys if type(keys) is list else [keys])]
    require(None not in positions)
    return [position for position in positions if position is not None]


def column_at(frame: Table, position: int) -> Compound:
    label, column = header_of(frame)[position], frame.columns[position]
    require(is_constant(label))
    if not column.block.real or column.block.real.value.shape[0] == 1:
        column.block.name = str(label)
    series = Table(frame.trace, frame.index, [column], name=label)
    series.is_column, series.frame = True, frame
    return Compound(series)


def _with_columns(frame: Table, positions: list[int], header: Any) -> Compound:
    runs = [run.passed_on() for run in runs_of([frame.columns[position] for position in positions])]
    return Compound(Table(frame.trace, frame.index, runs, Axis(frame.trace, fixed(frame.trace, header))))


def _require_no_warning_later(table: Table) -> None:
    """Leaves it to pandas 2 to take a part of a frame, since it keeps a note by which it warns of an assignment."""
    require(not table.header or storage.copies_on_write())


def _emptied(frame: Table) -> Any:
    """Gives a real frame with the same columns and no rows, on which pandas can work out a new header."""
    return pd.DataFrame(columns=header_of(frame), dtype=float)


def _columns(frame: Table, key: Any) -> Compound:
    if (labels := structure_if(Labels, key)) and labels.name == "columns":
        key = labels.axis.pinned().tolist()
    if type(key) is not list:
        return column_at(frame, *_positions_of(frame, key))
    _require_no_warning_later(frame)
    require(key)
    return _with_columns(frame, _positions_of(frame, key), _emptied(frame)[pin_all(key)].columns)


class Labels(Accessor):
    """Stands for a table's `index` or `columns`."""

    def __init__(self, table: Compound, name: str, axis: Axis) -> None:
        labels = asked(axis.trace, storage.view_of, axis.labels)
        axis.trace.script.require_type(labels.source, type(labels.value))
        super().__init__(table, name, type(labels.value))
        self.axis, self.given = axis, labels

    def whole(self) -> Any:
        """Gives the table's own object, through which it can be renamed, unless the table has another by now."""
        table = structure_as(Table, self.owner)
        self._assembly = self._assembly or self.assemble()
        return self._assembly if self.axis in (table.index, table.header) else self.given


def mask_of(table: Table, key: Any) -> Any:
    """Gives the array of booleans by which the key selects rows, or None if it is no such key."""
    if given := structure_if(Table, key):
        require(not given.header and table.index.is_same(given.index))
        key = given.columns[0].array
    if not (is_array(key) and key.ndim == 1 and key.dtype.kind == "b"):
        return None
    require(key.shape[0] == table.length and table.length > 0)
    return key


def _taken_labels(index: Any, positions: Any) -> Any:
    return index if len(positions) == len(index) else index.take(positions)


def _selected_axis(table: Table, mask: Any, labels_for: Any) -> Axis:
    require(table.trace.can_stop and not table.trace.tape)
    positions = table.trace.call(np.flatnonzero, (mask,), {})
    axis = Axis(table.trace, Assembly(labels_for, table.index.labels, positions, mask))
    axis.selection = table.index, mask, positions
    return axis


def _labels_by_positions(index: Any, positions: Any, mask: Any) -> Any:
    return _taken_labels(index, positions)


def _labels_by_mask(index: Any, positions: Any, mask: Any) -> Any:
    return index[mask]


def _rows_where(table: Table, key: Any, labels_for: Any = _labels_by_positions) -> Compound:
    _require_no_warning_later(table)
    mask, series = mask_of(table, key), structure_if(Table, key)
    require(mask is not None)
    # Selections by one Series share their labels, which then need not be compared.
    column = series.columns[0] if series and not series.columns[0].block.is_exposed else None
    known, name = column.block.selections if column else {}, (table.index, column and column.start, labels_for)
    axis = known[name] = known.get(name) or _selected_axis(table, mask.copy(), labels_for)
    assert axis.selection
    positions, runs = axis.selection[2], []
    for run in table.runs:
        if run.block.is_traced:
            block = Block(table.trace, np.take(run.array, positions, axis=-1, mode="clip"))
        else:
            block = Block(table.trace, Assembly(storage.taken, run.values, positions), is_traced=False)
        runs.append(Run(block, 0, run.width))
    return table.with_runs(runs, axis)


def is_integer(key: Any) -> bool:
    return (is_scalar(key) or is_array(key)) and isinstance(key, int | np.integer) and not isinstance(key, bool)


def _rows_within(table: Table, rows: slice) -> Compound:
    _require_no_warning_later(table)
    bounds = rows.start, rows.stop, rows.step
    require(all(x is None or (is_integer(x) and not is_array(x)) for x in bounds) and rows.step != 0)
    runs = []
    for run in table.runs:
        values = run.array[..., rows] if run.block.is_traced else Assembly(storage.sliced, run.values, rows)
        runs.append(Run(run.block.viewed(values), 0, run.width))
    part = table.with_runs(runs, Axis(table.trace, Assembly(operator.getitem, table.index.labels, rows)))
    structure_as(Table, part).is_column = True
    return part


def is_everything(key: Any) -> bool:
    return type(key) is slice and key.start is key.stop is key.step is None


def _has_float_labels(index: Any) -> bool:
    return bool(index.dtype.kind in "fO")


def _by_label(table: Table, key: Any) -> Any:
    rows, columns = key if type(key) is tuple and len(key) == 2 and table.header else (key, slice(None))
    require(not (is_everything(rows) and is_everything(columns)))
    chosen = Compound(table) if is_everything(columns) else _columns(table, columns)
    return chosen if is_everything(rows) else _rows_where(structure_as(Table, chosen), rows)


def _by_position(table: Table, key: Any) -> Any:
    if type(key) is tuple and len(key) == 2 and table.header:
        key, position = key
        require(type(plain(position)) is int and -len(table.columns) <= position < len(table.columns))
        column = column_at(table, pin_all(position))
        return column if is_everything(key) else _by_position(structure_as(Table, column), key)
    if type(key) is slice:
        return _rows_within(table, key)
    require(is_integer(key) and not table.header)
    if not is_array(key):  # pandas has its own message for a position that is out of range
        require(-table.length <= key < table.length)
    return table.columns[0].array[key]


@rule(operator.getitem)
def _getitem(trace: Trace, owner: Any, key: Any) -> Any:
    if accessor := structure_if(Accessor, owner):
        table = structure_as(Table, accessor.owner)
        require(accessor.name in ("loc", "iloc") or (accessor.name == "iat" and type(key) is not slice))
        return _by_label(table, key) if accessor.name == "loc" else _by_position(table, key)
    table = structure_as(Table, owner)
    if type(key) is slice:
        require(not (storage.IS_VERSION_2 and holds(trace, _has_float_labels, table.index.labels)))
        return _rows_within(table, key)
    if is_array(key) or structure_if(Table, key):
        return _rows_where(table, key, _labels_by_positions if table.header else _labels_by_mask)
    return _columns(table, key)


def _has_values(values: Any) -> Any:
    return np.atleast_2d(pd.notna(values)).all(axis=0)


@rule("dropna")
def _dropna(trace: Trace, table: Any, *, subset: Any = None) -> Any:
    own, masks = structure_as(Table, table), []
    _require_no_warning_later(own)
    require(own.columns and own.length > 0 and (subset is None or (own.header and subset)))
    for run in own.runs if subset is None else runs_of([own.columns[at] for at in _positions_of(own, subset)]):
        if run.block.is_traced:
            present = missing.is_present(run.array)
            masks.append(present.all(axis=0) if present.ndim == 2 else present)
        else:
            masks.append(entered(trace, asked(trace, _has_values, run.values), "present"))
    return _rows_where(own, reduce(operator.and_, masks), _labels_by_positions if own.header else _labels_by_mask)


@rule("drop")
def _drop(trace: Trace, table: Any, labels: Any = None, *, axis: Any = 0, columns: Any = None) -> Any:
    require((labels is None and columns is not None) or (columns is None and axis in (1, "columns")))
    frame, keys = structure_as(Table, table), columns if labels is None else labels
    dropped = _positions_of(frame, keys)
    kept = [position for position in range(len(frame.columns)) if position not in dropped]
    return _with_columns(frame, kept, _emptied(frame).drop(columns=pin_all(keys)).columns)


@rule("rename")
def _rename(trace: Trace, table: Any, name: Any = None, *, columns: Any = None) -> Any:
    own = structure_as(Table, table)
    if not own.header:
        require(type(name) is str and columns is None)
        return Compound(Table(trace, own.index, [own.columns[0].passed_on()], name=name))
    require(name is None and type(columns) is dict and all(type(x) is str for x in (*columns, *columns.values())))
    return _with_columns(own, list(range(len(own.columns))), _emptied(own).rename(columns=columns).columns)


@rule("copy")
def copy(trace: Trace, table: Any, deep: Any = True) -> Compound:
    own = structure_as(Table, table)
    require(deep is True or (deep is False and storage.copies_on_write()))
    if not deep:
        return own.with_runs(own.runs)
    is_one_block = all(run.block.is_traced for run in own.runs) and len({run.array.dtype for run in own.runs}) == 1
    if is_one_block and own.runs[1:] and not storage.copies_on_write():  # so `.values` of the copy can be written to
        matrix = np.concatenate([np.atleast_2d(run.array) for run in numeric(table).runs])
        return own.with_runs([Run(Block(trace, matrix), 0, len(own.columns))])
    return own.with_runs([run.copy() for run in own.runs])
