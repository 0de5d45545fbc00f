"""Gives the formulas on arrays for xarray's operators, ufuncs, reductions and other arithmetic."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ...capture.invocation import Invocation
from ...numpy_api.checks import require_none
from ...numpy_api.operands import is_array
from ...replay.printer import ARITHMETIC, COMPARISONS
from ...trace.compound import Assembly, Compound, Structure
from ...trace.number import pin_all
from ...trace.trace import Trace
from .. import missing
from ..objects import require, structure_as
from ..rules import Rules, called
from .labelled import Labelled
from .miniatures import EXTENT, Formula, Goal, rehearsed
from .parts import DATA

rule = Rules((xr.DataArray, xr.Dataset), overhead=100.0)
_NOT_GIVEN = object()
_UNARY = (operator.neg, operator.pos, operator.abs, operator.invert)


def formula_for(*targets: Any) -> Callable[[Callable[..., Any]], Any]:
    """Files a rule that takes the call's own arguments, and gives a formula followed by its operands."""

    def file(choose: Callable[..., Any]) -> Any:
        def apply(function: Any, trace: Trace, /, *args: Any, **kwargs: Any) -> Compound:
            own = {name: value for name, value in kwargs.items() if name != "keep_attrs"}
            formula, *operands = called(choose, *args, **own)
            return rehearsed(trace, Invocation(function, args, kwargs), formula, *operands)

        for function in rule.functions(targets):
            rule.add(function, partial(apply, function))
        return choose

    return file


def _in_silence(function: Any, goal: Goal, *arrays: Any) -> Any:
    with np.errstate(all="ignore"):
        return function(*arrays)


def operated(function: Any, trace: Trace, *operands: Any) -> Compound:
    return rehearsed(trace, Invocation(function, operands, {}), partial(_in_silence, function), *operands)


@rule(np.ufunc)
def _by_ufunc(trace: Trace, ufunc: np.ufunc, *operands: Any) -> Compound:
    return rehearsed(trace, Invocation(ufunc, operands, {}), lambda _, *arrays: ufunc(*arrays), *operands)


def _as(dtype: Any, value: Any) -> Any:
    return value.astype(dtype, copy=False) if isinstance(value, np.ndarray | np.generic) else value


def _choice(goal: Goal, condition: Any, chosen: Any, other: Any) -> Any:
    return np.where(condition, _as(goal.dtype, chosen), _as(goal.dtype, other)).astype(goal.dtype, copy=False)


@formula_for(xr.where)
def _where(cond: Any, x: Any, y: Any) -> Any:
    return _choice, cond, x, y


@formula_for("where")
def _where_method(labelled: Any, cond: Any, other: Any = np.nan) -> Any:
    return _choice, cond, labelled, other


@formula_for("fillna")
def _fillna(labelled: Any, value: Any) -> Any:
    return lambda goal, x, filler: _choice(goal, missing.is_present(x), x, filler), labelled, value


@formula_for("clip", np.clip)
def _clip(labelled: Any, min: Any = None, max: Any = None) -> Any:
    return lambda _, *arrays: np.clip(*arrays), labelled, min, max


@formula_for("isnull")
def _isnull(labelled: Any) -> Any:
    return lambda _, x: missing.is_missing(x), labelled


@formula_for("notnull")
def _notnull(labelled: Any) -> Any:
    return lambda _, x: missing.is_present(x), labelled


@formula_for("round")
def _round(labelled: Any, decimals: Any = 0) -> Any:
    return partial(_in_silence, partial(np.round, decimals=pin_all(decimals))), labelled


@formula_for("astype")
def _astype(labelled: Any, dtype: Any) -> Any:
    def formula(goal: Goal, x: Any) -> Any:
        require(goal.dtype.kind in "biuf")
        return x.astype(goal.dtype)

    return formula, labelled


@formula_for("copy")
def _copy(labelled: Any, deep: Any = _NOT_GIVEN) -> Any:
    own = structure_as(Labelled, labelled)  # arrays of coordinates would have to be copied too
    require(all(own.variables[name].index or not own.variables[name].dims for name in own.coordinates))
    return lambda _, x: x.copy(order="K"), labelled


@formula_for(xr.full_like)
def _full_like(other: Any, fill_value: Any, dtype: Any = None) -> Any:
    require(type(fill_value) is not Compound)
    return lambda goal, x, value: np.full_like(x, value, goal.dtype), other, fill_value


formula_for(xr.zeros_like)(lambda other, dtype=None: _full_like(other, 0))
formula_for(xr.ones_like)(lambda other, dtype=None: _full_like(other, 1))


def _reduction(skipping: Any, plain_fold: Any, labelled: Any, dim: Any = None, *, skipna: Any = None) -> Any:
    fold = plain_fold if skipna is False else skipping
    return lambda goal, x: fold(x, goal.reduced), labelled


def _spread(skipping: Any, labelled: Any, dim: Any = None, *, skipna: Any = None, ddof: Any = 0) -> Any:
    require(skipna is not False and type(ddof) is int and ddof in (0, 1))

    def formula(goal: Goal, x: Any) -> Any:
        # NumPy warns if integers are too few.
        require(x.dtype.kind == "f" or not ddof or any(x.shape[axis] > 1 for axis in goal.reduced))
        return skipping(x, goal.reduced, ddof)

    return formula, labelled


def _scan(scan: Any, neutral: int, labelled: Any, dim: Any) -> Any:
    require(type(dim) is str)
    return lambda goal, x: scan(missing.filled(x, neutral), goal.dims.index(dim)), labelled


def _shift(function: Any, trace: Trace, labelled: Any, shifts: Any = None, **named: Any) -> Compound:
    moves = pin_all(shifts or named)
    require(type(moves) is dict and len(moves) == 1 and not (shifts and named))
    ((dim, steps),) = moves.items()
    own = structure_as(Labelled, labelled)
    require(dim in own.dims and type(steps) is int and 0 < abs(steps) < own.extent(dim))

    def formula(goal: Goal, x: Any) -> Any:
        require(goal.dtype.kind == "f")
        return missing.shifted(x.astype(goal.dtype), steps if is_array(x) else 1, goal.dims.index(dim), np.nan)

    return rehearsed(trace, Invocation(function, (labelled, {dim: 1}), {}), formula, labelled)


def _along_coordinate(calculus: Any, labelled: Any, coord: Any) -> Any:
    own = structure_as(Labelled, labelled)
    require(type(coord) is str and coord in own.coordinates and own.variables[coord].index)
    require(own.variables[coord].dims == (coord,) and own.extent(coord) >= EXTENT)
    positions = own.variables[coord].array

    def formula(goal: Goal, x: Any) -> Any:
        require(x.dtype == goal.dtype == positions.dtype == np.float64)  # a miniature's coordinates are integers
        return calculus(x, positions if is_array(x) else np.arange(EXTENT), axis=goal.dims.index(coord))

    return formula, labelled


class Weighting(Structure):
    """Stands for what `weighted` gives."""

    def __init__(self, trace: Trace, kind: type, labelled: Compound, weights: Compound) -> None:
        super().__init__(trace, kind)
        self.labelled, self.weights = labelled, weights
        self.watched = [structure_as(Labelled, x) for x in (labelled, weights)]
        for structure in self.watched:
            structure.watchers.add(self)

    def assemble(self) -> Assembly:
        return Assembly(self.watched[0].kind.weighted, self.labelled, self.weights)  # type: ignore[attr-defined]


_ONE = xr.DataArray([1.0])
_WEIGHTED = {xr.DataArray: type(_ONE.weighted(_ONE)), xr.Dataset: type(_ONE.to_dataset(name="a").weighted(_ONE))}


def _refusal_of_missing_weights(*_: Any) -> Exception:
    try:
        _ONE.weighted(_ONE * np.nan)
    except ValueError as error:
        return error.with_traceback(None)
    return ValueError("`weights` cannot contain missing values")


@rule("weighted")
def _weighted(trace: Trace, labelled: Any, weights: Any) -> Compound:
    own, given = structure_as(Labelled, labelled), structure_as(Labelled, weights)
    require(not given.is_dataset)
    if (array := given.variables[DATA].array).dtype.kind == "f":
        require_none(trace, np.isnan(array), _refusal_of_missing_weights)
    return Compound(Weighting(trace, _WEIGHTED[own.kind], labelled, weights))


def _weighted_sum(goal: Goal, x: Any, weights: Any) -> Any:
    return np.sum(missing.filled(x, 0) * weights, goal.reduced, keepdims=True)


def _sum_of_weights(goal: Goal, x: Any, weights: Any) -> Any:
    total = np.sum(missing.is_present(x) * weights, goal.reduced, keepdims=True)
    return np.where(total != 0, total, np.nan)


def _weighted_mean(goal: Goal, x: Any, weights: Any) -> Any:
    return _weighted_sum(goal, x, weights) / _sum_of_weights(goal, x, weights)


def _weighted_variance(goal: Goal, x: Any, weights: Any) -> Any:
    deviations = x - _weighted_mean(goal, x, weights)
    return _weighted_sum(goal, deviations * deviations, weights) / _sum_of_weights(goal, x, weights)


def _weighted_deviation(goal: Goal, x: Any, weights: Any) -> Any:
    return np.sqrt(_weighted_variance(goal, x, weights))


def _by_weights(method: Any, statistic: Formula, trace: Trace, owner: Any, dim: Any = None, **options: Any) -> Any:
    weighting = structure_as(Weighting, owner)
    require(options.keys() <= {"keep_attrs"})

    def formula(goal: Goal, x: Any, weights: Any) -> Any:
        # xarray adds in the operands' own dtype, where a narrow integer wraps.
        is_wide = [own.dtype.kind == "f" or own.dtype.itemsize == 8 for own in (x, weights)]
        require(is_wide[1] or (is_wide[0] and weights.dtype.kind == "b"))
        with np.errstate(all="ignore"):
            return np.squeeze(statistic(goal, x, weights), goal.reduced)

    def call(labelled: Any, weights: Any, dim: Any) -> Any:
        return method(labelled.weighted(weights), dim, **options)

    operands = weighting.labelled, weighting.weights
    return rehearsed(trace, Invocation(call, (*operands, dim), {}), formula, *operands, has_gaps=False)


def _add_rules() -> None:
    for function in (*(getattr(operator, f"__{name}__") for name in (*ARITHMETIC, *COMPARISONS)), *_UNARY):
        rule.add(function, partial(operated, function))
    folds: dict[str, Any] = {"sum": (missing.total, np.sum), "prod": (missing.product, np.prod)}
    folds |= {"mean": (missing.mean, np.mean), "min": (missing.least, np.min), "max": (missing.greatest, np.max)}
    folds |= {"count": (missing.count, missing.count), "any": (np.any, np.any), "all": (np.all, np.all)}
    for name, (skipping, plain_fold) in folds.items():
        formula_for(name)(partial(_reduction, skipping, plain_fold))
    formula_for("var")(partial(_spread, missing.variance))
    formula_for("std")(partial(_spread, missing.deviation))
    formula_for("cumsum")(partial(_scan, np.cumsum, 0))
    formula_for("cumprod")(partial(_scan, np.cumprod, 1))
    formula_for("differentiate")(partial(_along_coordinate, np.gradient))
    formula_for("integrate")(partial(_along_coordinate, np.trapezoid))
    for method in rule.functions(["shift"]):
        rule.add(method, partial(_shift, method))
    statistics = {"sum": _weighted_sum, "sum_of_weights": _sum_of_weights, "mean": _weighted_mean}
    for name, statistic in (statistics | {"var": _weighted_variance, "std": _weighted_deviation}).items():
        for kind in _WEIGHTED.values():
            rule.add(getattr(kind, name), partial(_by_weights, getattr(kind, name), statistic))


_add_rules()
