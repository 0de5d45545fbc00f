"""Traces assignments to columns and to the rows that a mask selects, and `assign`."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...numpy_api.operands import is_array
from ...trace.compound import Assembly, Compound
from ...trace.number import is_scalar, plain
from ...trace.trace import Trace
from ..objects import Accessor, fixed, holds, require, structure_as, structure_if
from ..rules import users_own_errors
from . import storage
from .alignment import by_library, is_number, rule
from .cleaning import chosen, fitted
from .operators import OPERATORS, operated
from .selection import as_label, copy, header_of, mask_of, position_of
from .tables import Axis, Run, Table, computed, is_numeric

_MOST_BLOCKS = 100  # with more, pandas warns that a frame is fragmented


def _column_for(index: Any, value: Any) -> Any:
    frame = pd.DataFrame(index=index)
    frame[0] = value
    return frame[0]


def as_column(trace: Trace, index: Axis, length: Any, value: Any) -> Run:
    """Gives the column that a frame with this index makes of the value."""
    if (series := structure_if(Table, value)) and not series.header and index.is_same(series.index):
        return series.columns[0].passed_on()
    if is_array(value) and value.ndim == 1 and is_numeric(value.dtype):
        require(value.shape[0] == length)
        return computed(trace, value.copy())
    if is_number(value):
        dtype = value.dtype if is_array(value) else np.asarray(plain(value)).dtype
        require(not (is_scalar(value) and isinstance(value, int)) or abs(value) < 2**63)
        return computed(trace, trace.call(np.full, (length, value, dtype), {}))
    require(not (series and series.header))
    return by_library(trace, _column_for, index.labels, value).columns[0]


def _put(frame: Table, label: Any, column: Run) -> None:
    trace, columns, position = frame.trace, list(frame.columns), position_of(frame, label)
    if position is None:
        emptied = pd.DataFrame(columns=header_of(frame), dtype=float)
        emptied[label] = 0.0
        frame.header = Axis(trace, fixed(trace, emptied.columns))
        columns.append(column)
    else:
        columns[position] = column
    frame.set_columns(columns)
    frame.store(label, Assembly(storage.series_of, frame.index.labels, label, column.values, column.block.sharers))


def _changeable_frame(frame: Table, key: Any) -> Any:
    """Gives the label of the column that is to be set, once it is sure that it can be."""
    frame.require_changeable()
    position_of(frame, key)
    require(len(frame.runs) < _MOST_BLOCKS and frame.length > 0)
    return as_label(key)


def _require_unseen(table: Table, column: Run) -> None:
    """Leaves a write in place to pandas if anything but the table could show it."""
    table.require_changeable()
    block = column.block
    require(not block.is_exposed and (block.is_computed or not table.is_outside))
    require(storage.copies_on_write() or (block.is_computed and set(block.holders) == {table}))


def _is_unique(index: Any) -> bool:
    return bool(index.is_unique)


def _overwritten(table: Table, array: Any, key: Any, value: Any) -> Run:
    """Gives the array with the value in the rows that the key selects."""
    trace, mask, series = table.trace, mask_of(table, key), structure_if(Table, value)
    require(mask is not None)
    if not series:
        require(is_number(value))
        return computed(trace, chosen(mask, value, array))
    require(not series.header and holds(trace, _is_unique, table.index.labels))
    selection, given = series.index.selection, structure_if(Table, key)
    if selection and given and series.index in given.columns[0].block.selections.values():
        require(selection[0] is table.index and len(given.columns[0].block.selections) == 1)
        result = array.copy()
        result[selection[2]] = fitted(array, series.columns[0].array)
        return computed(trace, result)
    require(table.index.is_same(series.index))
    return computed(trace, chosen(mask, series.columns[0].array, array))


def _set_rows(table: Table, key: Any, value: Any) -> None:
    if not table.header:
        require(not (table.is_column or table.is_outside))
        _require_unseen(table, table.columns[0])
        table.set_columns([_overwritten(table, table.columns[0].array, key, value)])
        table.is_changed = True
        return
    require(type(key) is tuple and len(key) == 2)
    label = _changeable_frame(table, key[1])
    if (position := position_of(table, label)) is None:
        require(is_scalar(value) and value.__class__ in (int, float))
        array = table.trace.call(np.full, (table.length, np.nan), {})
    else:
        _require_unseen(table, table.columns[position])
        array = table.columns[position].array
    _put(table, label, _overwritten(table, array, key[0], value))


@rule(operator.setitem)
def _setitem(trace: Trace, owner: Any, key: Any, value: Any) -> None:
    if accessor := structure_if(Accessor, owner):
        require(accessor.name == "loc")
        return _set_rows(structure_as(Table, accessor.owner), key, value)
    table = structure_as(Table, owner)
    if not table.header:
        require(not structure_if(Table, value))
        return _set_rows(table, key, value)
    label = _changeable_frame(table, key)
    return _put(table, label, as_column(trace, table.index, table.length, value))


@rule("assign")
def _assign(trace: Trace, table: Any, /, **columns: Any) -> Compound:
    frame = copy(trace, table, deep=not storage.copies_on_write())
    with users_own_errors(trace):
        for name, value in columns.items():  # each is a call of its own, which pandas may make
            is_function = type(value) is not Compound and callable(value)
            frame[name] = value(frame) if is_function else value
    return frame


@rule("pipe")
def _pipe(trace: Trace, table: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    require(type(function) is not tuple)
    given = copy(trace, table, deep=False) if storage.copies_on_write() else table
    with users_own_errors(trace):
        return function(given, *args, **kwargs)


def _in_place(function: Any, trace: Trace, table: Any, other: Any) -> Any:
    own = structure_as(Table, table)
    own.require_changeable()
    require(not own.is_outside)
    if not storage.copies_on_write():  # pandas 2 then writes to the memory of a Series
        _require_unseen(own, own.columns[0])
        require(not own.header)
    result = structure_as(Table, operated(function, trace, table, other))
    require(result.kind is own.kind)
    own.set_columns(result.runs)
    own.is_changed = True
    return table


@rule(setattr)
def _setattr(trace: Trace, table: Any, name: str, value: Any) -> None:
    series = structure_as(Table, table)
    series.require_changeable()
    require(name == "name" and type(value) is str and not (series.header or series.is_outside))
    require(storage.copies_on_write() or not series.is_column)  # pandas 2 gives the same object for a column again
    series.name, series.is_changed = value, True


for _name, _function in OPERATORS.items():
    rule.add(getattr(operator, f"__i{_name}__"), partial(_in_place, _function))
