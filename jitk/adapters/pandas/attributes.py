"""Traces what a table tells about itself, the making of tables, and their conversion to arrays."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...capture.guardable import is_constant
from ...numpy_api.operands import is_array
from ...trace.compound import Assembly, Compound, Structure
from ...trace.trace import Trace
from ..conversions import add_conversions
from ..objects import Accessor, asked, entered, fixed, require, structure_as, structure_if
from . import storage
from .alignment import numeric, rule
from .assignment import as_column
from .cleaning import clip, rounded
from .selection import Labels, as_label, column_at, header_of, position_of
from .statistics import stacked
from .tables import Axis, Table, computed, is_numeric

_INDEXERS = {name: type(getattr(pd.Series([0]), name)) for name in ("loc", "iloc", "iat")}


def _array_of(table: Any) -> Any:
    own = numeric(table)
    return stacked(own).T if own.header else own.columns[0].array


@rule("to_numpy", np.asarray)
def _to_numpy(trace: Trace, table: Any, dtype: Any = None, *, copy: Any = False) -> Any:
    array, runs = _array_of(table), numeric(table).runs
    require(type(copy) is bool and is_constant(dtype) and (dtype is None or dtype in (float, "float64", np.float64)))
    if copy or (dtype is not None and array.dtype != np.float64):
        return array.astype(dtype or array.dtype)
    if len(structure_as(Table, table).runs) > 1:
        return array if runs[1:] else array.copy(order="K")
    runs[0].block.expose()
    return array.viewed(array.layout, is_writeable=not storage.copies_on_write())


def _shape(table: Table) -> tuple[Any, ...]:
    return (table.length, len(table.columns)) if table.header else (table.length,)


@rule(getattr)
def _attribute(trace: Trace, owner: Any, name: str) -> Any:
    table = structure_as(Table, owner)
    match name:
        case "loc" | "iloc" | "iat":
            return Compound(Accessor(owner, name, _INDEXERS[name]))
        case "values":
            return _to_numpy(trace, owner)
        case "shape":
            return _shape(table)
        case "ndim":
            return 2 if table.header else 1
        case "size":
            return table.length * len(table.columns)
        case "empty":
            return not table.columns or table.length == 0
        case "index":
            return Compound(Labels(owner, name, table.index))
        case "columns" if table.header:
            return Compound(Labels(owner, name, table.header))
        case "name" if not table.header:
            return entered(trace, table.name, "name")
        case "dtype" if not table.header:
            return table.columns[0].array.dtype
    require(table.header and not (name.startswith("_") or hasattr(pd.DataFrame, name)))
    position = position_of(table, name)
    require(position is not None)
    return column_at(table, position or 0)


def _column_labels(owner: Any) -> list[Any]:
    """Gives the labels that a frame or its `columns` go over."""
    labels = structure_if(Labels, owner)
    require(not labels or labels.name == "columns")
    names: list[Any] = (labels.axis.pinned() if labels else header_of(structure_as(Table, owner))).tolist()
    require(all(type(name) in (str, int) for name in names))
    return names


@rule(len)
def _length(trace: Trace, owner: Any) -> Any:
    if labels := structure_if(Labels, owner):
        return entered(trace, asked(trace, len, labels.axis.labels), "length")
    return structure_as(Table, owner).length


rule(iter)(lambda trace, owner: iter(_column_labels(owner)))
rule(operator.contains)(lambda trace, owner, key: as_label(key) in _column_labels(owner))
rule(pd.Index.tolist)(lambda trace, owner: _column_labels(owner))


def _index_for(trace: Trace, index: Any, values: list[Any]) -> tuple[Axis, Any]:
    """Gives the index of a new table with these values, and its length."""
    if labels := structure_if(Labels, index):
        axis = labels.axis
    elif index is not None:
        given = structure_as(Structure, index)
        require(issubclass(given.kind, pd.Index) and given.given)
        axis = Axis(trace, asked(trace, storage.view_of, given.given))
    elif tables := [table for value in values if (table := structure_if(Table, value))]:
        require(all(tables[0].index.is_same(table.index) for table in tables))
        return tables[0].index, tables[0].length
    else:
        vectors = [value for value in values if is_array(value) and value.ndim == 1]
        require(vectors)
        return Axis(trace, Assembly(pd.RangeIndex, vectors[0].shape[0])), vectors[0].shape[0]
    return axis, entered(trace, asked(trace, len, axis.labels), "length")


@rule(pd.Series)
def _new_series(trace: Trace, data: Any, index: Any = None, *, name: Any = None) -> Any:
    require(is_array(data) and data.ndim == 1 and is_numeric(data.dtype) and type(name) in (str, type(None)))
    axis, length = _index_for(trace, index, [data])
    require(data.shape[0] == length)
    if storage.copies_on_write():
        return Compound(Table(trace, axis, [computed(trace, data.copy())], name=name))
    (column := computed(trace, data)).block.expose()
    return Compound(Table(trace, axis, [column], name=name))


def _header_for(*labels: Any) -> Any:
    return pd.DataFrame({label: [0] for label in labels}).columns


@rule(pd.DataFrame)
def _new_frame(trace: Trace, data: Any = None, index: Any = None) -> Any:
    data = {} if data is None else data
    require(type(data) is dict and all(type(label) is str for label in data))
    require(all(is_array(value) or structure_if(Table, value) for value in data.values()))
    axis, length = _index_for(trace, index, list(data.values()))
    require(length > 0 and all(axis.is_same(x.index) for value in data.values() if (x := structure_if(Table, value))))
    columns = [as_column(trace, axis, length, value) for value in data.values()]
    copies = [column if column.block.is_computed else column.copy() for column in columns]
    return Compound(Table(trace, axis, copies, Axis(trace, fixed(trace, _header_for(*data)))))


def _by_method(name: str, options: dict[str, Any], trace: Trace, series: Any, /, **given: Any) -> Any:
    """Traces a function of NumPy's that calls the method of a `Series`."""
    require(not numeric(series).header and given.keys() <= options.keys())
    return getattr(series, name)(**options | given)


for _name in ("sum", "prod", "mean", "min", "max", "any", "all", "cumsum", "cumprod", "std", "var"):
    rule(getattr(np, _name))(partial(_by_method, _name, {"ddof": 0} if _name in ("std", "var") else {}))
rule(np.clip)(lambda trace, a, a_min, a_max: clip(trace, a, a_min, a_max))
rule(np.round)(lambda trace, a, decimals=0: rounded(trace, a, decimals))
add_conversions(rule, _array_of)
