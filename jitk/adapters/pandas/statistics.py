"""Traces reductions, running sums and their kin, and the methods that look at earlier rows."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...numpy_api.checks import assume_none
from ...trace.compound import Compound
from ...trace.number import pinned, plain
from ...trace.trace import Trace
from .. import missing
from ..objects import require
from . import storage
from .alignment import ROWS, axis_number, combined, numeric, rule
from .cleaning import fitted
from .tables import Table, computed

Fold = Callable[[Any, missing.Axes], Any]

_FOLDS: dict[str, Fold] = {
    "sum": missing.total,
    "prod": missing.product,
    "mean": missing.mean,
    "min": missing.least,
    "max": missing.greatest,
}
# Each with the value that takes the place of a missing one.
_SCANS = {
    "cumsum": (np.cumsum, 0.0),
    "cumprod": (np.cumprod, 1.0),
    "cummax": (np.maximum.accumulate, -np.inf),
    "cummin": (np.minimum.accumulate, np.inf),
}
_NOT_GIVEN = object()


def common_dtype(table: Table) -> Any:
    """Gives the dtype of the table as one array. Booleans among numbers would make it one of objects."""
    dtypes = [run.array.dtype for run in table.runs]
    require(len({dtype.kind == "b" for dtype in dtypes}) == 1)
    return np.result_type(*dtypes)


def stacked(table: Table) -> Any:
    """Gives a matrix with a row for each column."""
    dtype, rows = common_dtype(table), [np.atleast_2d(run.array) for run in table.runs]
    return np.concatenate([row.astype(dtype, copy=False) for row in rows]) if rows[1:] else rows[0]


def _reduced(
    fold: Fold, trace: Trace, table: Any, axis: Any = 0, *, skipna: Any = True, numeric_only: Any = False
) -> Any:
    require(skipna is True and type(numeric_only) is bool)
    own = numeric(table)
    if axis_number(own, axis) != ROWS:
        return Compound(Table(trace, own.index, [computed(trace, fold(stacked(own), (0,)))]))
    if not own.header:
        array = own.columns[0].array
        if fold is missing.mean and array.dtype.kind == "f":  # pandas gives `np.nan` itself, which is no NumPy scalar
            assume_none(trace, missing.count(array, (0,)) == 0, "a value is present")
        return fold(array, (0,))
    results = [np.atleast_1d(fold(run.array, (run.array.ndim - 1,))) for run in own.runs]
    require(len({result.dtype.kind == "b" for result in results}) == 1)
    return Compound(Table(trace, own.header, [computed(trace, np.concatenate(results))]))


def _spread(formula: Any, trace: Trace, table: Any, axis: Any = 0, *, ddof: Any = 1, **options: Any) -> Any:
    require(type(plain(ddof)) is int and options.keys() <= {"skipna", "numeric_only"})
    return _reduced(partial(formula, ddof=ddof, dtype=np.float64), trace, table, axis, **options)


def _truth(fold: Any, trace: Trace, table: Any, axis: Any = 0) -> Any:
    require(all(run.array.dtype.kind == "b" for run in numeric(table).runs))
    return _reduced(fold, trace, table, axis)


@rule("count")
def _count(trace: Trace, table: Any, *, axis: Any = 0) -> Any:
    require(numeric(table).header or axis_number(numeric(table), axis) == ROWS)
    return _reduced(missing.count, trace, table, axis)


def _scanned(scan: Any, neutral: float, trace: Trace, table: Any) -> Any:
    def formula(array: Any) -> Any:
        scanned = scan(missing.filled(array, neutral), axis=array.ndim - 1)
        return np.where(np.isnan(array), np.nan, scanned) if array.dtype.kind == "f" else scanned

    return combined(trace, formula, table)


def _steps(table: Any, periods: Any) -> int:
    require(type(plain(periods)) is int and 0 < abs(steps := pinned(periods)) < numeric(table).length)
    return int(steps)


def _shifted(array: Any, steps: int, fill: Any = np.nan) -> Any:
    if array.dtype.kind in "iu" and isinstance(plain(fill), float) and fill != fill:
        array = array.astype(np.float64)
    return missing.shifted(array, steps, array.ndim - 1, fitted(array, fill))


@rule("shift")
def _shift(trace: Trace, table: Any, periods: Any = 1, *, fill_value: Any = np.nan) -> Any:
    return combined(trace, partial(_shifted, steps=_steps(table, periods), fill=fill_value), table)


@rule("diff")
def _diff(trace: Trace, table: Any, periods: Any = 1) -> Any:
    steps = _steps(table, periods)

    def formula(array: Any) -> Any:
        require(array.dtype.kind == "f" or array.dtype == np.int64)
        with np.errstate(all="ignore"):
            if array.dtype.kind == "f":
                return array - _shifted(array, steps)
            # Integers are subtracted before they become floats.
            return (array - _shifted(array, steps, 0)) + _shifted(np.zeros_like(array, np.float64), steps)

    return combined(trace, formula, table)


@rule("pct_change")
def _pct_change(trace: Trace, table: Any, periods: Any = 1, *, fill_method: Any = _NOT_GIVEN) -> Any:
    require(fill_method is None or (fill_method is _NOT_GIVEN and not storage.IS_VERSION_2))  # which fills gaps first
    steps = _steps(table, periods)

    def formula(array: Any) -> Any:
        with np.errstate(all="ignore"):
            return array / _shifted(array, steps) - 1

    return combined(trace, formula, table)


def _add_rules() -> None:
    for name, fold in _FOLDS.items():
        rule(name)(partial(_reduced, fold))
    for name, (scan, neutral) in _SCANS.items():
        rule(name)(partial(_scanned, scan, neutral))
    rule("var")(partial(_spread, missing.variance))
    rule("std")(partial(_spread, missing.deviation))
    rule("any")(partial(_truth, np.any))
    rule("all")(partial(_truth, np.all))


_add_rules()
