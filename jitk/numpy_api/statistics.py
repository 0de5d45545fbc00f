"""Defines means, variances and the functions that pass over NaN, in terms of sums."""

from math import prod
from typing import Any

import numpy as np

from ..codegen.graph.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64
from ..errors import Untraceable
from ..runtime.internals import NO_VALUE
from ..trace.array import Weak
from ..trace.number import is_scalar
from ..trace.trace import Trace
from ..trace.values import parts
from .checks import require_none
from .operands import as_array, as_axes, is_array, result_type, value_of, writable
from .order import kept_order
from .reductions import over_selection, shaped
from .registry import rule
from .rehearsal import rehearse
from .releases import is_at_least
from .selection import is_selection
from .smooth import as_length
from .warning_names import name_of_squaring

_TAKE_CORRECTION = (np.var, np.std, np.nanvar, np.nanstd)


def _count(array: Any, axes: tuple[int, ...], mask: Any) -> Any:
    if mask is True:
        return prod(array.shape[axis] for axis in axes)
    return np.sum(np.broadcast_to(mask, array.shape), axes)


def _warning_unless(has_enough: Any, text: str, result: Any) -> Any:
    """Returns the result, whose slices with too few values raise a flag of the CPU, and so give this warning."""
    trace = result.tracer
    if trace.runner.marker.is_on and has_enough is not True:
        tests, values = (
            parts(value_of(trace, x, x.dtype, x.shape, kept_order(x))) for x in (as_array(trace, has_enough), result)
        )
        trace.runner.marker.mark_statistic(text, tests[0], values)
    return result


def _is_positive(count: Any, array: Any) -> Any:
    """Gives a plain boolean where the shapes settle it. In a loop, the division by such a count is left to trap."""
    if is_array(count):
        return count > 0 if array.tracer.region or array.size or not count.size else False
    return bool(array.tracer.region or count > 0)


def _nan_unless(has_enough: Any, values: Any) -> Any:
    """Gives NaN where data are too few. Such values are infinite or NaN, and an infinity less itself raises a flag."""
    trace = values.tracer
    if trace.tape or trace.region or not trace.runner.marker.is_on:
        return np.where(has_enough, values, np.nan)
    with trace.runner.marker.named(None):
        return np.where(has_enough, values, values - values)


def _per(total: Any, count: Any, skips_nan: bool, keeps_axes: bool) -> Any:
    """Gives the total over a count, in the total's dtype."""
    if total.dtype.kind in "biu":
        return (total / count).astype(total.dtype)
    # NumPy counts in an int64, so only a float64 total is divided as one scalar by another.
    name = "scalar divide" if not (total.ndim or keeps_axes) and total.dtype.char in "dD" else "divide"
    with total.tracer.runner.marker.named(None if skips_nan else name):  # the nan-functions divide in silence
        return total / (count if isinstance(count, int | float) else count.astype(total.real.dtype))


def _mean(array: Any, axes: tuple[int, ...], mask: Any, dtype: Any, skips_nan: bool, keeps_axes: bool) -> Any:
    """Gives the mean, and the count of its values."""
    kind = (
        np.dtype(dtype)
        if dtype is not None
        else FLOAT64
        if array.dtype.kind in "biu"
        else array.dtype.newbyteorder("=")
    )
    total = np.sum(array, axes, FLOAT32 if kind == FLOAT16 else kind, where=mask)
    mean = _per(total, count := _count(array, axes, mask), skips_nan, keeps_axes)
    return mean.astype(kind) if kind == FLOAT16 else mean, count


def _skips_nan(function: Any, array: Any) -> bool:
    return function.__name__.startswith("nan") and array.dtype.kind in "fc"


def _variance(
    array: Any, axes: tuple[int, ...], mask: Any, dtype: Any, ddof: Any, mean: Any, skips_nan: bool, keeps_axes: bool
) -> Any:
    """Gives the variance, the deviations, and the count that divides the sum of their squares."""
    if mean is NO_VALUE or (mean is None and not skips_nan):
        mean = shaped(_mean(array, axes, mask, dtype, skips_nan, array.ndim > 0)[0], array.shape, axes, True, None)
    marker = array.tracer.runner.marker
    with marker.masked(None if mask is True else mask):
        deviation = array - mean
    if array.dtype.kind in "biu":
        dtype = FLOAT64 if dtype is None else dtype
    elif skips_nan:
        with marker.named(None):
            deviation = deviation.astype(array.dtype, copy=False)  # NumPy subtracts in place
    with marker.masked(None if mask is True else mask), marker.named("multiply" if skips_nan else name_of_squaring()):
        squares = deviation.real**2 + deviation.imag**2 if deviation.dtype.kind == "c" else deviation * deviation
    count = _count(array, axes, mask) - ddof
    total = np.sum(squares, axes, dtype, where=mask)
    wide = total.astype(FLOAT32) if total.dtype == FLOAT16 else total
    divisor = max(count, 0) if mask is True else np.maximum(count, 0)
    variance = _per(wide, divisor, skips_nan, keeps_axes).astype(total.dtype)
    variance = _nan_unless(count > 0, variance) if skips_nan else variance
    text = "Degrees of freedom <= 0 for slice" + "." * skips_nan
    return _warning_unless(_is_positive(count, array), text, variance), deviation, count


def _summed_in(a: Any, dtype: Any, out: Any) -> Any:
    """Gives the dtype of a statistic's sum. NumPy sums into `out`, and divides there."""
    if out is None:
        return dtype
    if writable(out).dtype.kind not in "fc" or out.dtype == FLOAT16:
        raise Untraceable("jitk compiles it for an `out` of float32 or wider")
    return result_type(a, out) if dtype is None and is_array(a) and a.dtype.kind in "fc" else dtype


def _statistic(
    compute: Any, function: Any, trace: Trace, a: Any, axis: Any, out: Any, keepdims: Any, where: Any
) -> Any:
    def on(array: Any, axes: tuple[int, ...], mask: Any) -> Any:
        if _skips_nan(function, array):
            mask = ~np.isnan(array) & mask
        return compute(array, axes, mask)

    where = True if where is NO_VALUE else where
    if is_selection(a) and where is True:
        return over_selection(on, a, axis, keepdims, out)
    array = as_array(trace, a)
    axes = as_axes(axis, array.ndim)
    return shaped(on(array, axes, where if where is True else as_array(trace, where)), array.shape, axes, keepdims, out)


@rule("mean .mean nanmean", takes_function=True, is_rehearsed=True)
def _mean_rule(
    function: Any,
    trace: Trace,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Any:
    dtype = _summed_in(a, dtype, out)

    def compute(array: Any, axes: tuple[int, ...], mask: Any) -> Any:
        skips_nan, keeps_axes = _skips_nan(function, array), keepdims is True and array.ndim > 0
        mean, count = _mean(array, axes, mask, dtype, skips_nan, keeps_axes)
        text = "Mean of empty slice" if skips_nan or is_at_least("2.4.0") else "Mean of empty slice."
        return _warning_unless(_is_positive(count, array), text, mean)

    return _statistic(compute, function, trace, a, axis, out, keepdims, where)


@rule("var .var nanvar std .std nanstd", takes_function=True)
def _spread(
    function: Any,
    trace: Trace,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = NO_VALUE,
    correction: Any = NO_VALUE,
) -> Any:
    if correction is not NO_VALUE and (ddof != 0 or function not in _TAKE_CORRECTION):
        raise ValueError("`correction` is another name for `ddof`")
    lost = ddof if correction is NO_VALUE else correction
    if not is_scalar(lost) and not (is_array(lost) and not lost.ndim):
        raise TypeError("the degrees of freedom are a number")
    # The miniatures would have too few elements for the degrees of freedom, and the other options are those of a mean.
    as_mean = np.nanmean if function.__name__.startswith("nan") else np.mean
    rehearse(as_mean, (a, axis, dtype, out, keepdims), {"where": where})
    dtype = _summed_in(a, dtype, out)

    def compute(array: Any, axes: tuple[int, ...], mask: Any) -> Any:
        skips_nan, keeps_axes = _skips_nan(function, array), keepdims is True and array.ndim > 0
        variance, deviation, count = _variance(array, axes, mask, dtype, lost, mean, skips_nan, keeps_axes)
        if not function.__name__.endswith("std"):
            return variance
        root = np.sqrt(variance).astype(variance.dtype)
        if not (trace.differentiates and array.size and array.dtype.kind in "fc"):
            return root
        return as_length(root, deviation if mask is True else np.where(mask, deviation, 0), axes, count)

    return _statistic(compute, function, trace, a, axis, out, keepdims, where)


def _without_nan(trace: Trace, a: Any, replacement: float) -> Any:
    array = a if is_selection(a) else as_array(trace, a)
    return np.where(np.isnan(array), replacement, array) if array.dtype.kind in "fc" else array


@rule("nansum nanprod nancumsum nancumprod", takes_function=True, is_rehearsed=True)
def _nan_as_neutral(function: Any, trace: Trace, a: Any, *args: Any, **options: Any) -> Any:
    name = function.__name__.removeprefix("nan")
    return getattr(np, name)(_without_nan(trace, a, name.endswith("prod")), *args, **options)


@rule("nanmax nanmin", takes_function=True, is_rehearsed=True)
def _nan_extreme(function: Any, trace: Trace, a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    def compute(array: Any, axes: tuple[int, ...], mask: Any) -> Any:
        fold, worst = (np.max, -np.inf) if function is np.nanmax else (np.min, np.inf)
        if array.dtype.kind != "f":
            return (
                (np.fmax if function is np.nanmax else np.fmin).reduce(array, axes)
                if array.dtype.kind == "c"
                else fold(array, axes)
            )
        extreme = _nan_unless(has_any := np.any(mask, axes), fold(np.where(mask, array, worst), axes))
        return _warning_unless(has_any, "All-NaN slice encountered", extreme)

    return _statistic(compute, function, trace, as_array(trace, a), axis, out, keepdims, True)


@rule("nanargmax nanargmin", takes_function=True, is_rehearsed=True)
def _nan_position(
    function: Any, trace: Trace, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False
) -> Any:
    array, is_max = as_array(trace, a), function is np.nanargmax
    result = (np.argmax if is_max else np.argmin)(
        _without_nan(trace, array, -np.inf if is_max else np.inf), axis, keepdims=keepdims
    )
    require_none(trace, np.all(np.isnan(array), axis), lambda *_: ValueError("All-NaN slice encountered"))
    return shaped(result, (), (), False, out)


@rule("average")
def _average(
    trace: Trace, a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: Any = False
) -> Any:
    array: Any = as_array(trace, a)
    axes = as_axes(axis, array.ndim)
    if weights is None:
        average = np.mean(array, axes, keepdims=keepdims)
        scale = as_array(trace, array.size / average.size, average.dtype)[()]
    else:
        given: Any = as_array(trace, weights)
        dtype = result_type(array, given, *[np.float64(0)] * (array.dtype.kind in "biu"))
        if given.shape != array.shape:
            if axis is None or given.shape != tuple(array.shape[axis] for axis in axes):
                raise ValueError("the weights do not fit")
            given = given.transpose(np.argsort(axes)).reshape(
                [n if axis in axes else 1 for axis, n in enumerate(array.shape)]
            )
        scale = np.sum(given, axes, dtype, keepdims=keepdims)
        require_none(trace, scale == 0, lambda *_: ZeroDivisionError("Weights sum to zero, can't be normalized"))
        average = np.multiply(array, given, dtype=dtype).sum(axes, keepdims=keepdims) / scale
    if returned and scale.shape != average.shape:
        scale = np.broadcast_to(scale, average.shape).copy()
    return (average, scale) if returned else average


@rule("count_nonzero", is_atomic=False, is_rehearsed=True)
def _count_nonzero(trace: Trace, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    count = np.sum((a if is_selection(a) else as_array(trace, a)).astype(BOOL), axis, np.intp, keepdims=keepdims)
    if axis is None and not keepdims and isinstance(np.count_nonzero(0), int):  # as it is before NumPy 2.3
        return Weak.of(count) if trace.region else int(count)
    return count
