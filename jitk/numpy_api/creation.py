"""Holds the rules that make new arrays: filled, counted, copied and converted."""

import math
import operator
from typing import Any

import numpy as np

from ..codegen.graph.dtypes import INT32, INT64, DType
from ..codegen.graph.sizes import is_below
from ..codegen.graph.strided import Shape
from ..errors import Untraceable
from ..trace.array import Array, is_memory_mapped, method
from ..trace.memory import component
from ..trace.number import as_size, is_scalar, is_stand_in, pin_all, plain
from ..trace.trace import Trace
from ..trace.values import Complex, new_array
from .checks import as_element
from .operands import (
    as_array,
    as_axis,
    as_extent,
    as_shape,
    assign,
    checked_dtype,
    copy_of,
    is_array,
    leaves,
    result_type,
)
from .order import Order, copy_order, named_order
from .registry import family, rule
from .selection import elementwise, is_selection
from .views import position_in


def empty(trace: Trace, shape: Shape, dtype: DType, order: Order = None) -> Array:
    if any(extent < 0 for extent in shape) or math.prod(shape) * dtype.itemsize >= 2**62:
        raise ValueError("no array has this shape")
    node = trace.graph.empty(tuple(shape[axis] for axis in order) if order else shape, component(dtype))
    return new_array(trace, Complex(node, node) if dtype.kind == "c" else node, dtype, shape, order)


def iota(trace: Trace, extent: int, dtype: DType = INT64) -> Any:
    return new_array(trace, trace.graph.iota(extent, dtype), dtype, (extent,))


def _filled(array: Array, fill: Any) -> Array:
    assign(array, np.nan if fill is None and array.dtype.kind == "f" else fill)
    return array


def _initialised(array: Array, name: str) -> Array:
    return array if name.startswith("empty") else _filled(array, int(name.startswith("ones")))


@rule("zeros ones empty", makes_arrays=True, takes_function=True, ignores="device like")
def _blank(function: Any, trace: Trace, shape: Any, dtype: Any = None, order: Any = "C") -> Array:
    shape = as_shape(shape)
    return _initialised(empty(trace, shape, checked_dtype(dtype), named_order(order, len(shape))), function.__name__)


@rule(np.ndarray, makes_arrays=True)
def _constructed(trace: Trace, shape: Any, dtype: Any = None, *, order: Any = None) -> Array:
    return _blank(np.empty, trace, shape, dtype, order or "C")


@rule(method("__array_wrap__"))
def _wrapped(trace: Trace, model: Array, array: Any, context: Any = None, return_scalar: bool | None = None) -> Any:
    if not is_array(array) or array.is_scalar or not array.ndim:
        raise Untraceable("jitk compiles it for arrays with axes")
    return array


@rule("full", makes_arrays=True, ignores="device like")
def _full(trace: Trace, shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Array:
    dtype = as_array(trace, fill_value).dtype if dtype is None else dtype
    return _filled(_blank(np.empty, trace, shape, dtype, order), fill_value)


@rule("zeros_like ones_like empty_like", makes_arrays=True, takes_function=True, ignores="device")
def _blank_like(
    function: Any, trace: Trace, a: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None
) -> Any:
    if is_selection(a) and shape is None:
        return elementwise(lambda values: function(values, dtype), a)
    model = as_array(trace, a)
    shape = model.shape if shape is None else as_shape(shape)
    axes = (
        copy_order(model, order)
        if len(shape) == model.ndim
        else named_order("C" if order == "K" else order, len(shape))
    )
    array = empty(trace, shape, checked_dtype(model.dtype if dtype is None else dtype), axes)
    return _initialised(array, function.__name__)


@rule("full_like", makes_arrays=True, ignores="device")
def _full_like(
    trace: Trace, a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None
) -> Array:
    return _filled(_blank_like(np.empty_like, trace, a, dtype, order, subok, shape), fill_value)


@rule("array", makes_arrays=True, ignores="like")
def _array(
    trace: Trace,
    object: Any,
    dtype: Any = None,
    *,
    copy: Any = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: Any = 0,
) -> Any:
    if trace.depth > 1 and not any(is_array(leaf) or is_stand_in(leaf) for leaf in leaves(object)):
        return np.array(object, dtype, copy=copy, order=order, ndmin=ndmin)  # NumPy's own code is to look into it
    if is_selection(object) and ndmin <= 1:
        return object if not copy and dtype in (None, object.dtype) else object.astype(dtype or object.dtype)
    if dtype is not None and type(object) in (list, tuple):
        object = as_element(trace, object, np.dtype(dtype))
    array, ndmin = as_array(trace, object, dtype), operator.index(ndmin)
    wanted = array.dtype if dtype is None else checked_dtype(dtype)
    is_fit = wanted == array.dtype and (order not in ("C", "F") or array.is_contiguous(order))
    if copy or not is_fit or array is not object or array.is_scalar:
        if copy is False:
            raise ValueError("a copy is needed")
        array = copy_of(array, wanted, copy_order(array, order))
    elif not subok and trace.depth == 1 and is_memory_mapped(array):
        raise Untraceable("it makes a plain view of a memory map")  # jitk's views of one are all maps
    return array[(None,) * (ndmin - array.ndim)] if ndmin > array.ndim else array


@rule("asarray asanyarray", makes_arrays=True, takes_function=True, ignores="device like")
def _asarray(function: Any, trace: Trace, a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    return _array(trace, a, dtype, copy=copy, order=order, subok=function is np.asanyarray)


@rule("ascontiguousarray asfortranarray", makes_arrays=True, takes_function=True, ignores="like")
def _contiguous(function: Any, trace: Trace, a: Any, dtype: Any = None) -> Any:
    return _array(trace, a, dtype, copy=None, order="F" if function is np.asfortranarray else "C", ndmin=1)


@rule("copy")
def _copy(trace: Trace, a: Any, order: Any = "K", subok: bool = False) -> Any:
    return _array(trace, a, order=order)


@rule(".copy")
def _copy_method(trace: Trace, a: Array, order: Any = "C") -> Any:
    return a if a.is_scalar else _array(trace, a, order=order or "C")


@rule("astype .astype")
def _astype(
    trace: Trace, a: Array, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> Any:
    if not np.can_cast(a.dtype, dtype, casting):
        raise TypeError("the cast is not allowed")
    if is_selection(a):
        return a if not copy and a.dtype == dtype else elementwise(lambda values: values.astype(dtype), a)
    if a.is_scalar:
        return copy_of(a, checked_dtype(dtype), is_scalar=True)
    return _array(trace, a, np.dtype(dtype), copy=copy or None, order=order, subok=subok)


@family("scalar type")
def _scalar_type(kind: type, trace: Trace, value: Any) -> Any:
    array = _array(trace, value, kind, copy=None)
    return array if array.ndim else array[()]


def _counted(trace: Trace, given: list[Any], dtype: Any) -> Any:
    """Gives a range of Python ints that are exact in its dtype, so that it needs no values. None for any other."""
    start = as_size(given[0])
    stop = as_size(given[1])
    step = operator.index(given[2])
    dtype = checked_dtype(INT64 if dtype is None else dtype)
    limit = {"i8": 2**52, "f8": 2**52, "i4": 2**30, "f4": 2**23}.get(dtype.str[1:], 0) * dtype.isnative
    if not all(-limit < end < limit for end in (start, stop, step)):
        return None
    count = as_extent(max(-((start - stop) // step), 0))
    return (iota(trace, count, INT32 if dtype.itemsize < 8 else INT64) * step + start).astype(dtype, copy=False)


@rule("arange", makes_arrays=True, ignores="device like")
def _arange(trace: Trace, start: Any = 0, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    step = 1 if step is None else step
    given = [trace.arrays.value_of(x) if is_array(x) else x for x in (start, stop, step)]
    if all(x.__class__ is int for x in given) and (counted := _counted(trace, given, dtype)) is not None:
        return counted
    start, stop, step = pin_all(given)
    dtype = checked_dtype(
        np.result_type(np.intp, *(np.asarray(x).dtype for x in (start, stop, step))) if dtype is None else dtype
    )
    count = max(math.ceil((stop - start) / step), 0)
    if count <= 2 or dtype.kind not in "iuf" or dtype.char == "e" or not dtype.isnative:
        return copy_of(trace.arrays.constant(np.arange(start, stop, step, dtype=dtype)))
    # As NumPy does it: the first two elements are converted, and their difference is the step.
    first, second = np.array([start, start + step], dtype)
    with np.errstate(all="ignore"):
        counted = iota(trace, count, INT32 if count < 2**31 and dtype.itemsize < 8 else INT64).astype(dtype)
        values = first + counted * (second - first)
    if (
        dtype.kind == "f"
        and (first + (second - first)).tobytes() + (first + 0).tobytes() != second.tobytes() + first.tobytes()
    ):
        return np.where(counted == 0, first, np.where(counted == 1, second, values))
    return values


@rule("linspace", makes_arrays=True, ignores="device")
def _linspace(
    trace: Trace,
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    count, ends = as_extent(num), [x if is_scalar(x) else as_array(trace, x) for x in (start, stop)]
    kind, intervals = result_type(*ends, 0.0), count - bool(endpoint)
    first, last = (as_array(trace, end, kind).astype(kind) for end in ends)
    delta = np.subtract(last, first)
    position = iota(trace, position_in(count + 1, -1)).reshape(-1, *[1] * delta.ndim)
    steps, step = position.astype(kind), delta / intervals if intervals > 0 else np.nan
    # A step that underflows to zero is applied in two parts.
    values = (
        np.where(np.any(step == 0), steps / intervals * delta, steps * step)
        if intervals > 0 and not _is_clear(ends, intervals)
        else steps * (step if intervals > 0 else delta)
    )
    values = values + first
    if endpoint and count > 1:
        values = np.where(position == count - 1, last, values)
    values = np.moveaxis(values, 0, as_axis(axis, values.ndim)) if axis != 0 else values
    if dtype is not None:
        values = (np.floor(values) if np.issubdtype(dtype, np.integer) else values).astype(dtype, copy=False)
    return (values, step) if retstep else values


def _is_clear(ends: list[Any], intervals: int) -> bool:
    """Says whether the step between two numbers is sure not to underflow in any dtype that they may have."""
    return all(type(plain(end)) in (int, float) for end in ends) and abs(ends[1] - ends[0]) / intervals > 1e-300


@rule("eye", makes_arrays=True, ignores="device like")
def _eye(trace: Trace, N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: Any = "C") -> Any:
    rows, columns = as_shape((N, N if M is None else M))
    named_order(order, 2)
    if rows < 0 or columns < 0:
        raise ValueError("no array has this shape")
    return (iota(trace, rows)[:, None] + operator.index(k) == iota(trace, columns)).astype(
        np.dtype(dtype), order=order or "C"
    )


@rule("tri", makes_arrays=True, ignores="like")
def _tri(trace: Trace, N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    rows, columns = (max(extent, 0) for extent in as_shape((N, N if M is None else M)))
    # The narrow comparison takes twice the lanes.
    index = INT32 if is_below(columns, 1 << 31) else INT64
    last = np.clip(iota(trace, rows) + as_size(k), -1, columns).astype(index)
    return (last[:, None] >= iota(trace, columns, index)).astype(np.dtype(dtype))


@rule("diag")
def _diag(trace: Trace, v: Any, k: Any = 0) -> Any:
    array, k = as_array(trace, v), operator.index(k)
    if array.ndim == 2:
        return np.diagonal(array, k)
    (length,) = array.shape
    result = _blank(np.zeros, trace, (length + abs(k),) * 2, array.dtype)
    assign(result.viewed(result.diagonal(k).layout), array)
    return result


@rule("fill_diagonal")
def _fill_diagonal(trace: Trace, a: Array, val: Any, wrap: bool = False) -> None:
    if a.ndim != 2 or wrap or np.size(val) not in (1, min(a.shape)):
        raise Untraceable("jitk compiles it for a matrix, with one value or one for each element")
    assign(a.viewed(a.diagonal().layout), val if is_scalar(val) else np.ravel(as_array(trace, val)))
