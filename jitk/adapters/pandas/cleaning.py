"""Traces the methods that test, replace or convert each value, such as `where`, `fillna` and `astype`.

Where a column cannot hold the new values, the dtype that pandas gives depends on the data. Such a call is left to it.
"""

from __future__ import annotations

import operator
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from ...capture.guardable import is_constant
from ...errors import Untraceable
from ...numpy_api.checks import require_none
from ...numpy_api.operands import is_array
from ...trace.compound import Compound
from ...trace.number import is_scalar, pinned, plain
from ...trace.trace import Trace
from .. import missing
from ..objects import require, structure_if
from .alignment import COLUMNS, axis_number, combined, is_number, numeric, rule
from .operators import operated
from .tables import Table, computed, is_numeric


def _is_exact_as_float32(number: Any) -> bool:
    with np.errstate(over="ignore"):
        return bool(number != number or float(np.float32(number)) == float(number))


def fitted(array: Any, value: Any) -> Any:
    """Gives the value as it is to be put into the array, whose dtype must hold it whatever the data."""
    dtype = array.dtype
    if is_array(value):
        require(value.dtype == dtype or (dtype == np.float64 and value.dtype.kind in "iuf"))
        return value
    require(is_number(value) and isinstance(value, bool | np.bool_) == (dtype.kind == "b"))
    if dtype.kind in "iu":
        require(isinstance(value, int | np.integer) and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max)
    elif dtype == np.float32:
        require(array.tracer.numbers.derive(_is_exact_as_float32, value))
    return value


def chosen(condition: Any, value: Any, array: Any) -> Any:
    """Gives the array with the value in the places where the condition holds."""
    require(is_array(condition) and condition.dtype.kind == "b" and condition.ndim)
    return np.where(condition, fitted(array, value), array).astype(array.dtype, copy=False)


def _axis_or_none(table: Any, axis: Any) -> int | None:
    return None if axis is None else axis_number(numeric(table), axis)


def _replaced(is_inverse: bool, trace: Trace, table: Any, cond: Any, other: Any = np.nan, *, axis: Any = None) -> Any:
    def formula(array: Any, condition: Any, value: Any) -> Any:
        require(is_array(condition) and condition.dtype.kind == "b")
        return chosen(~condition if is_inverse else condition, value, array)

    if numeric(table).header:  # pandas reads a vector of conditions, or of values, in ways of its own
        given = structure_if(Table, cond)
        require(given.header if given else is_array(cond) and cond.ndim == 2)
        require(not is_array(other) or other.ndim != 1)
    return combined(trace, formula, table, cond, other, axis=_axis_or_none(table, axis))


rule("where")(partial(_replaced, True))
rule("mask")(partial(_replaced, False))


@rule("clip")
def clip(trace: Trace, table: Any, lower: Any = None, upper: Any = None, *, axis: Any = None) -> Any:
    if is_scalar(lower) and is_scalar(upper):
        lower, upper = (upper, lower) if upper < lower else (lower, upper)
    elif is_number(lower) and is_number(upper):
        are_swapped = upper < lower
        lower, upper = np.where(are_swapped, upper, lower)[()], np.where(are_swapped, lower, upper)[()]
    tests = [test for test, bound in ((operator.lt, lower), (operator.gt, upper)) if bound is not None]
    bounds = [bound for bound in (lower, upper) if bound is not None]
    require(bounds and all(is_number(bound) or type(bound) is Compound for bound in bounds))

    def formula(array: Any, *limits: Any) -> Any:
        require(array.dtype.kind != "b")
        result = array
        for test, limit in zip(tests, limits, strict=True):
            result = chosen(test(array, limit), limit, result)
        return result

    return combined(trace, formula, table, *bounds, axis=_axis_or_none(table, axis))


@rule("fillna")
def _fillna(trace: Trace, table: Any, value: Any) -> Any:
    def formula(array: Any, filler: Any) -> Any:
        return chosen(np.isnan(array), filler, array) if array.dtype.kind == "f" else array.copy()

    require(is_number(value) or type(value) is Compound)
    return combined(trace, formula, table, value, axis=COLUMNS)


@rule("replace")
def _replace(trace: Trace, table: Any, to_replace: Any, value: Any) -> Any:
    targets = to_replace if type(to_replace) is list else [to_replace]
    require(targets and all(is_scalar(x) and x.__class__ in (int, float) for x in (*targets, value)))

    def formula(array: Any) -> Any:
        require(array.dtype == np.float64)
        matches = [np.isnan(array) if target != target else array == target for target in targets]
        return chosen(reduce(operator.or_, matches), value, array)

    return combined(trace, formula, table)


@rule("isna isnull", pd.isna)
def _isna(trace: Trace, table: Any) -> Any:
    return combined(trace, missing.is_missing, table)


@rule("notna notnull", pd.notna)
def _notna(trace: Trace, table: Any) -> Any:
    return combined(trace, missing.is_present, table)


@rule("between")
def _between(trace: Trace, series: Any, left: Any, right: Any, inclusive: Any = "both") -> Any:
    require(type(inclusive) is str and inclusive in ("both", "neither", "left", "right"))
    require(all(is_number(x) or numeric(series).index.is_same(numeric(x).index) for x in (left, right)))
    above = operated(operator.ge if inclusive in ("both", "left") else operator.gt, trace, series, left)
    below = operated(operator.le if inclusive in ("both", "right") else operator.lt, trace, series, right)
    return operated(operator.and_, trace, above, below)


@rule("round", round)
def rounded(trace: Trace, table: Any, decimals: Any = 0) -> Any:
    require(type(plain(decimals)) is int and 0 <= (digits := pinned(decimals)) <= 15)
    return combined(trace, lambda array: np.round(array, digits) if array.dtype.kind == "f" else array.copy(), table)


def _refusal_of_nan(dtype: Any) -> Exception:
    try:
        pd.Series([np.nan]).astype(dtype)
    except ValueError as error:
        return error.with_traceback(None)
    raise Untraceable("pandas has a rule for NaN that jitk does not know")


@rule("astype")
def _astype(trace: Trace, table: Any, dtype: Any) -> Any:
    require(is_constant(dtype) and dtype is not None)
    try:
        target = pd.api.types.pandas_dtype(dtype)
    except TypeError:
        raise Untraceable("that is no dtype") from None
    own, runs = numeric(table), []
    require(is_numeric(target) and not (target.kind == "u" and any(run.array.dtype.kind == "f" for run in own.runs)))
    for run in own.runs:
        if target.kind == "i" and run.array.dtype.kind == "f":
            error = _refusal_of_nan(target)
            require_none(trace, ~np.isfinite(run.array), lambda *_, error=error: type(error)(*error.args))
        runs.append(run.passed_on() if run.array.dtype == target else computed(trace, run.array.astype(target)))
    return own.with_runs(runs)
