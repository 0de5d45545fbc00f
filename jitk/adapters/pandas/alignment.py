"""Applies a formula on arrays to tables, block by block, where their labels leave pandas nothing to align."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ...capture.invocation import Invocation
from ...numpy_api.operands import is_array
from ...trace.compound import Compound
from ...trace.number import is_scalar, pinned, plain
from ...trace.trace import Trace
from .. import library_calls
from ..objects import asked, require, structure_as, structure_if
from ..rules import Rules
from .tables import Run, Table, computed, is_numeric, placed, runs_of

rule = Rules((pd.DataFrame, pd.Series), overhead=40.0)

ROWS, COLUMNS = 0, 1
_AXES = {0: ROWS, "index": ROWS, "rows": ROWS, 1: COLUMNS, "columns": COLUMNS}
_MOST_RUNS = 24  # beyond this, one copy by pandas costs less than code for each


def is_value(result: Any) -> bool:
    """Says whether it is an object of pandas that refers to no table."""
    return isinstance(result, pd.Index | pd.api.extensions.ExtensionArray) or pd.api.types.is_scalar(result)


def by_library(trace: Trace, function: Callable[..., Any], *args: Any) -> Table:
    """Has each replay call a function that has no effect, and gives the table that it returns."""
    return structure_as(Table, library_calls.staged(trace, Invocation(function, args, {}), pd.DataFrame, is_value))


def axis_number(table: Table, axis: Any) -> int:
    axis = pinned(axis)
    require(type(axis) in (int, str) and axis in _AXES and (table.header or _AXES[axis] == ROWS))
    return _AXES[axis]


def numeric(value: Any) -> Table:
    """Gives the table behind a compound, all of whose columns must hold numbers, and must not be empty."""
    table = structure_as(Table, value)
    require(table.columns and all(run.block.is_traced for run in table.runs))
    if len(table.runs) > _MOST_RUNS:
        table = table.consolidated = table.consolidated or by_library(table.trace, pd.DataFrame.copy, value)
    require(len(table.runs) <= _MOST_RUNS and table.length > 0)
    return table


def is_number(value: Any) -> bool:
    if is_array(value):
        return bool(value.is_scalar and is_numeric(value.dtype))
    return is_scalar(value) and is_numeric(np.asarray(plain(value)).dtype)


def _common_name(first: Any, second: Any) -> Any:
    if first is None or second is None or type(first) is type(second) is str:
        return first if first is not None and second is not None and first == second else None
    return (pd.Series([0], name=first) + pd.Series([0], name=second)).name


def _name_among(trace: Trace, tables: list[Table]) -> Any:
    name = tables[0].name
    for other in tables[1:]:
        if name is not other.name:
            name = None if name is None or other.name is None else asked(trace, _common_name, name, other.name)
    return name


def _part_of(model: Table, operand: Any, axis: int | None) -> Callable[[slice], Any]:
    """Gives a function that gives the operand's values for some columns of the model, in a shape that broadcasts."""
    if is_number(operand):
        return lambda _: operand
    width = len(model.columns)
    if isinstance(operand, Table):
        if operand.header:
            require(model.header and model.header.is_same(operand.header) and model.index.is_same(operand.index))
            return lambda place: runs_of(operand.columns[place])[0].array
        require(axis is not None)
        along = model.header if model.header and axis == COLUMNS else model.index
        require(along.is_same(operand.index))
        array = operand.columns[0].array
    else:
        require(is_array(array := operand) and is_numeric(array.dtype))
        if model.header and array.ndim == 2:
            require(array.shape[0] == model.length and array.shape[1] == width)
            return lambda place: array.T[place] if place.stop - place.start > 1 else array[:, place.start]
        require(array.ndim == 1 and axis is not None)
    if not (model.header and axis == COLUMNS):
        require(array.shape[0] == model.length)
        return lambda _: array
    require(array.shape[0] == width)
    return lambda place: array[place, None] if place.stop - place.start > 1 else array[place]


def combined(
    trace: Trace, formula: Callable[..., Any], *given: Any, axis: int | None = COLUMNS, keeps_name: bool = True
) -> Compound:
    """Applies an element-wise formula. A `Series` or a vector goes along this axis of a frame, if there is one."""
    operands = [numeric(x) if structure_if(Table, x) else x for x in given]
    tables = [x for x in operands if isinstance(x, Table)]
    require(tables)
    model = next((table for table in tables if table.header), tables[0])
    require(model is tables[0] or not keeps_name)
    parts = [_part_of(model, operand, axis if model.header else ROWS) for operand in operands]
    frames = [table for table in tables if table.header] or [model]
    ends = sorted({0, *(place.stop for table in frames for _, place in placed(table.runs))})
    runs: list[Run] = []
    for start, stop in pairwise(ends):
        runs.append(computed(trace, formula(*(part(slice(start, stop)) for part in parts))))
    name = model.name if keeps_name or model.header else _name_among(trace, tables)
    return Compound(Table(trace, model.index, runs, model.header, name))
