"""Holds the rules that give another window on the same memory."""

import operator
from functools import cache
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from ..codegen.graph import ops
from ..codegen.graph.sizes import at_hints, exceeds_one, is_changing, is_checked_equal, is_same, larger, smaller
from ..codegen.graph.strided import Shape, Strided, broadcast_shapes, dense_strides, is_equal
from ..errors import Untraceable
from ..runtime.internals import NO_VALUE
from ..trace.array import Array, Weak
from ..trace.memory import Real, component
from ..trace.number import as_size, is_scalar, pin_all, pinned, plain
from ..trace.trace import Trace
from . import releases
from .operands import (
    as_array,
    as_axis,
    as_extent,
    as_integers,
    as_shape,
    broadcast_shape,
    checked_dtype,
    copy_of,
    is_array,
)
from .order import copy_order
from .registry import rule
from .selection import is_selection


@cache
def _nothing() -> Real:
    return np.empty(1, [])


def _ghost(shape: Shape, strides: Shape | None = None) -> Real:
    """Gives an array whose elements have no size, on which NumPy can try a function."""
    return as_strided(_nothing(), at_hints(shape), strides or (0,) * len(shape))


def _viewable(trace: Trace, array: Any) -> Array:
    source = as_array(trace, array)
    return source if is_array(array) or type(array) is np.ndarray else copy_of(source)


def window_on(array: Array, layout: Strided) -> Array:
    """Gives a view. A loop stores the array first if no hint can tell how the view's extents relate to its own."""
    region = array.tracer.region
    if region and is_changing(array.layout.shape, layout.shape) and not _has_same_axes(array.layout, layout):
        region.memory_of(array.storage)
    return array.viewed(layout)


def _long_axes(layout: Strided) -> Strided:
    return layout.take_axes(axis for axis, extent in enumerate(layout.shape) if not is_same(extent, 1))


def _has_same_axes(first: Strided, second: Strided) -> bool:
    return is_same(_long_axes(first), _long_axes(second))


def _options(trace: Trace, args: tuple[Any, ...]) -> list[Any]:
    return [trace.arrays.value_of(arg) if is_array(arg) else arg for arg in args]


@rule(
    "transpose matrix_transpose linalg.matrix_transpose swapaxes moveaxis rollaxis squeeze flip fliplr flipud rot90",
    ".T .mT .transpose .swapaxes .squeeze",
    takes_function=True,
)
def _rearrange(function: Any, trace: Trace, array: Any, *args: Any, **kwargs: Any) -> Any:
    """Runs the function on a miniature whose strides are the numbers of its axes, and reads off where each went."""
    source = _viewable(trace, array)
    shape, strides, offset = source.layout
    is_long = (lambda extent: extent > 1) if function.__name__ == "squeeze" else exceeds_one
    ghost = _ghost(tuple(2 if is_long(extent) else int(extent) for extent in shape), tuple(range(1, len(shape) + 1)))
    view = function(ghost, *pin_all(_options(trace, args)), **pin_all(kwargs))
    if view is ghost or source.is_scalar:
        return source
    if isinstance(view, np.void):
        return copy_of(source, is_scalar=True)
    axes = [(abs(code) - 1, 1 if code > 0 else -1) for code in view.strides]
    offset += sum((shape[axis] - 1) * strides[axis] for axis, sign in axes if sign < 0 and view.size)
    return source.viewed(
        Strided(tuple(shape[a] for a, _ in axes), tuple(strides[a] * sign for a, sign in axes), offset)
    )


@rule("broadcast_to")
def _broadcast_to(trace: Trace, array: Any, shape: Any, subok: bool = False) -> Any:
    source, shape = _viewable(trace, array), as_shape(shape)
    _ghost(shape)
    return (copy_of(source) if source.is_scalar else source).viewed(
        source.layout.broadcast_to(shape), is_writeable=False
    )


@rule("broadcast_shapes", makes_arrays=True)
def _broadcast_shapes(trace: Trace, *args: Any) -> Shape:
    shapes = list(map(as_shape, args))
    np.broadcast_shapes(*map(at_hints, shapes))
    return broadcast_shapes(*shapes)


@rule("diagonal .diagonal")
def _diagonal(trace: Trace, a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    source, offset = _viewable(trace, a), operator.index(offset)
    np.diagonal(_ghost(source.shape), offset, *pin_all((axis1, axis2)))
    first, second = as_axis(axis1, source.ndim), as_axis(axis2, source.ndim)
    shape, strides, start = source.layout
    skipped = {first: max(-offset, 0), second: max(offset, 0)}
    length = as_extent(max(min(shape[axis] - count for axis, count in skipped.items()), 0))
    start += sum(strides[axis] * count for axis, count in skipped.items()) if length else 0
    rest = source.layout.take_axes(axis for axis in range(source.ndim) if axis not in skipped)
    layout = Strided((*rest.shape, length), (*rest.strides, strides[first] + strides[second]), start)
    return source.viewed(layout, is_writeable=False)


@rule("linalg.diagonal")
def _last_diagonal(trace: Trace, x: Any, /, *, offset: Any = 0) -> Any:
    return _diagonal(trace, x, offset, -2, -1)


@rule("split array_split hsplit vsplit dsplit", takes_function=True)
def _split(function: Any, trace: Trace, ary: Any, indices_or_sections: Any, axis: Any = NO_VALUE) -> Any:
    (where,), source = _options(trace, (indices_or_sections,)), _viewable(trace, ary)
    has_edges = not is_scalar(where) and np.ndim(where)
    given = [list(map(plain, where)) if has_edges else pinned(where), *[axis] * (axis is not NO_VALUE)]
    function(_ghost(source.shape), *given)
    usual = {"hsplit": int(source.ndim > 1), "dsplit": 2}.get(function.__name__, 0)
    axis = as_axis(usual if axis is NO_VALUE else axis, source.ndim)
    if has_edges:
        edges = [0, *where, None]
    else:
        count = int(where)
        length, extra = divmod(source.shape[axis], count)
        if function is not np.array_split and extra:
            raise ValueError("the parts would not be equal")
        edges = [part * length + min(part, extra) for part in range(count + 1)]
    return [source[(*[slice(None)] * axis, slice(*ends))] for ends in pairwise(edges)]


@rule("lib.stride_tricks.sliding_window_view")
def _windows(
    trace: Trace, x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Any:
    source, window = _viewable(trace, x), as_shape(window_shape)
    sliding_window_view(_ghost(source.shape), at_hints(window), axis)
    axes = range(source.ndim) if axis is None else [as_axis(each, source.ndim) for each in as_integers(axis)]
    shape, strides, offset = list(source.shape), *source.layout[1:]
    for along, length in zip(axes, window, strict=True):
        shape[along] -= length - 1
        if shape[along] < 1:
            raise ValueError("the window is too long")
    layout = Strided((*as_shape(shape), *window), (*strides, *(strides[along] for along in axes)), offset)
    return source.viewed(layout, is_writeable=bool(writeable))


@rule(as_strided)
def _as_strided(
    trace: Trace, x: Array, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True
) -> Array:
    unit = x.storage.dtype.itemsize
    steps = x.strides if strides is None else as_shape(strides)
    layout = Strided(
        x.shape if shape is None else as_shape(shape), tuple(step // unit for step in steps), x.layout.offset
    )
    low, high = layout.bounds()
    if any(step % unit for step in steps) or low < 0 or high * unit + x.itemsize > x.storage.bytes:
        raise Untraceable("the strides reach outside the array", "use sliding_window_view")
    return x.viewed(layout, is_writeable=writeable)


@rule("reshape")
def _reshape(
    trace: Trace, a: Any, shape: Any = None, order: Any = "C", *, newshape: Any = None, copy: bool | None = None
) -> Any:
    if shape is not None and newshape is not None:
        raise TypeError("`newshape` is an older name for `shape`")
    array, wanted = as_array(trace, a), list(as_shape(newshape if shape is None else shape))
    if wanted.count(-1) == 1:
        wanted[wanted.index(-1)] = _quotient(trace, array.size, -prod(wanted))
    if not is_checked_equal(prod(wanted), array.size) or any(extent < 0 for extent in wanted) or order == "K":
        raise ValueError("the shape does not fit")
    if order == "F" or (order == "A" and array.flags.fnc):
        return _reshape(trace, array.T, wanted[::-1], copy=copy).T
    if array.is_scalar and not wanted:
        return array
    layout = _reshaped(array.layout, tuple(wanted)) if array.size else Strided.dense(tuple(wanted))
    if array.size and array.numpy_layout is not array.layout and not array.numpy_layout.reshaped(tuple(wanted)):
        layout = None
    if layout and not copy and is_array(a) and not array.is_scalar:
        return window_on(array, layout)
    if copy is False:
        raise ValueError("a copy is needed")
    return _reshape(trace, copy_of(array), wanted)


def _quotient(trace: Trace, size: int, divisor: int) -> int:
    """Gives the extent that -1 stands for in a shape."""
    if not (trace.region and is_changing(size, divisor)) or is_same(divisor, 1):
        return as_extent(size // divisor)
    region = trace.region
    region.assume_within(divisor, 1, 2**62)
    quotient = region.op(ops.FLOOR_DIVIDE, region.node_of(size), region.node_of(divisor))
    return region.extent_of(region.size_of(quotient, 0, 2**62))


def _reshaped(layout: Strided, shape: Shape) -> Strided | None:
    """Gives the layout of a reshaped view, if there is one. The common cases hold for extents of 0 and 1 too."""
    if not is_changing(layout.shape, shape):
        return layout.reshaped(shape)
    if len((flat := layout.collapsed()).shape) <= 1:
        step = flat.strides[0] if flat.shape else 1
        return Strided(shape, tuple(step * stride for stride in dense_strides(shape)), layout.offset)
    if is_same((axes := _long_axes(layout)).shape, _long_axes(Strided.dense(shape)).shape):
        strides = iter(axes.strides)
        return Strided(shape, tuple(0 if is_same(extent, 1) else next(strides) for extent in shape), layout.offset)
    return None if len(_long_axes(Strided.dense(shape)).shape) == 1 else layout.reshaped(shape)


@rule(".reshape")
def _reshape_method(trace: Trace, a: Array, first: Any, *rest: Any, order: Any = "C", copy: bool | None = None) -> Any:
    return _reshape(trace, a, (first, *rest) if rest else first, order, copy=copy)


@rule("expand_dims")
def _expand_dims(trace: Trace, a: Any, axis: Any) -> Any:
    extents, places = iter(np.shape(a)), np.expand_dims(_ghost((2,) * np.ndim(a)), pin_all(axis)).shape
    return np.reshape(a, [next(extents) if place > 1 else 1 for place in places])


@rule("ravel .ravel .flatten", takes_function=True)
def _ravel(function: Any, trace: Trace, a: Any, order: Any = "C") -> Any:
    array = as_array(trace, a)
    if axes := copy_order(array, order or "C"):
        array = array.viewed(array.layout.take_axes(axes))
    is_view = function.__name__ == "ravel" and array.is_contiguous("C") and is_array(a)
    return _reshape(trace, array if is_view else copy_of(array), (array.size,))


@rule("broadcast_arrays")
def _broadcast_arrays(trace: Trace, *args: Any, subok: bool = False) -> tuple[Any, ...]:
    arrays = [arg if is_array(arg) and not arg.is_scalar else copy_of(as_array(trace, arg)) for arg in args]
    arrays = [as_array(trace, array) for array in arrays]
    shape = broadcast_shape(*arrays)
    fits = [is_equal(array.shape, shape) for array in arrays]
    may_stay = all(fits) or releases.broadcasting_keeps_arrays()
    return tuple(
        array if fit and may_stay else array.viewed(array.layout.broadcast_to(shape))
        for array, fit in zip(arrays, fits, strict=True)
    )


@rule("real .real imag .imag", takes_function=True)
def _part(function: Any, trace: Trace, value: Any) -> Any:
    if is_selection(value):
        values = function(value.full)
        return value if values is value.full else value.with_values(values, function)
    array, is_real = as_array(trace, value), function.__name__ == "real"
    if array.dtype.kind != "c":
        zeros: Any = array if is_real else np.zeros_like(array, order="A")
        return zeros if is_real else zeros[()] if array.is_scalar else zeros.viewed(zeros.layout, is_writeable=False)
    part = component(array.dtype)
    offset = array.layout.offset + (not is_real) * part.itemsize // array.storage.dtype.itemsize
    view = array.viewed(array.layout._replace(offset=offset), part if array.dtype.isnative else part.newbyteorder())
    if issubclass(type(array), Weak):
        return Weak.of(copy_of(view))
    return copy_of(view, is_scalar=True) if array.is_scalar else view


@rule(".view")
def _view(trace: Trace, array: Array, dtype: Any = NO_VALUE) -> Any:
    new = array.dtype if dtype is NO_VALUE or dtype is np.ndarray else checked_dtype(dtype)
    layout, unit = array.layout, array.storage.dtype.itemsize
    if component(new).itemsize < unit:
        raise Untraceable("it views elements as smaller ones", "use shifts and masks")
    if new.itemsize != array.itemsize:
        extent, left_over = divmod(layout.shape[-1] * array.itemsize, new.itemsize)
        if left_over or (layout.strides[-1] * unit != array.itemsize and layout.shape[-1] > 1):
            raise ValueError("the last axis does not fit")
        layout = Strided((*layout.shape[:-1], extent), (*layout.strides[:-1], new.itemsize // unit), layout.offset)
    view = array.viewed(layout, new)
    return copy_of(view, is_scalar=True) if array.is_scalar else view


def _bound(given: Any, default: int, extent: int, lowest: int) -> int:
    """Gives one end of a slice, from `lowest` to `extent + lowest`."""
    if given is None:
        return default
    position = as_size(given)
    most, least = (larger, smaller) if is_changing(position, extent) else (max, min)
    return most(position + extent, lowest) if position < 0 else least(position, extent + lowest)


def _sliced(entry: slice, extent: int) -> tuple[int, int, int]:
    """Gives the slice's first position, its length and its step."""
    if not (step := 1 if entry.step is None else operator.index(entry.step)):
        raise ValueError("slice step cannot be zero")
    first, last, lowest = (0, extent, 0) if step > 0 else (extent - 1, -1, -1)
    start, stop = _bound(entry.start, first, extent, lowest), _bound(entry.stop, last, extent, lowest)
    most = larger if is_changing(start, stop) else max
    return start, as_extent(most(-((start - stop) // step), 0)), step


def position_in(extent: int, index: int) -> int:
    position = index + extent if index < 0 else index
    if not 0 <= position < extent:
        raise IndexError("the index is out of range")
    return position


def basic_index(array: Array, key: list[Any]) -> Strided:
    """Gives the layout that slices, integers and None pick out. `key` has an entry for each axis."""
    shape, strides, offset = [], [], array.layout.offset
    axes = zip(array.layout.shape, array.layout.strides, strict=True)
    for entry in key:
        extent, stride = (1, 0) if entry is None else next(axes)
        if entry is None or type(entry) is slice:
            start, length, step = _sliced(entry or slice(None), extent)
            shape.append(length)
            strides.append(stride * step)
            offset += start * stride if length else 0
        else:
            offset += position_in(extent, as_size(entry)) * stride
    return Strided(tuple(shape), tuple(strides), offset)
