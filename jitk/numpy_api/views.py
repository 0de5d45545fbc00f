"""Functions that give another window on the same memory."""

from __future__ import annotations

import operator
from functools import cache
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..codegen.graph.strided import Strided
from ..errors import Untraceable
from ..runtime.internals import NO_VALUE
from ..trace.array import Array, Weak
from ..trace.memory import Real, component
from ..trace.number import pin_all
from .operands import as_array, as_shape, broadcast_shape, checked_dtype, copy_of, is_array
from .order import copy_order
from .registry import rule
from .selection import is_selection

if TYPE_CHECKING:
    from ..trace.trace import Trace


@cache
def _nothing() -> Real:
    return np.empty(1, [])


def _address(array: Real) -> int:
    return int(array.__array_interface__["data"][0])


@rule(
    "transpose matrix_transpose linalg.matrix_transpose swapaxes moveaxis rollaxis squeeze flip fliplr flipud rot90",
    "broadcast_to diagonal linalg.diagonal split array_split hsplit vsplit dsplit",
    "lib.stride_tricks.sliding_window_view .T .mT .transpose .swapaxes .squeeze .diagonal",
    takes_function=True,
)
def _as_numpy_would(function: Any, trace: Trace, array: Any, *args: Any, **kwargs: Any) -> Any:
    """Runs the function on an array with the same strides and elements of no size, and reads off the view."""
    source = as_array(trace, array)
    if not is_array(array) and type(array) is not np.ndarray:
        source = copy_of(source)
    ghost = as_strided(_nothing(), source.shape, source.layout.strides)

    def stand_in(view: Any) -> Any:
        if view is ghost or (source.is_scalar and not view.shape and function is not np.broadcast_to):
            return source
        if isinstance(view, np.void):
            return copy_of(source, is_scalar=True)
        offset = source.layout.offset + (_address(view) - _address(ghost) if view.size else 0)
        owner = copy_of(source) if source.is_scalar else source
        return owner.viewed(Strided(view.shape, view.strides, offset), is_writeable=view.flags.writeable)

    known = [trace.arrays.value_of(arg) if is_array(arg) else arg for arg in args]
    found = function(ghost, *pin_all(known), **pin_all(kwargs))
    return type(found)(map(stand_in, found)) if isinstance(found, list | tuple) else stand_in(found)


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
    array, wanted = as_array(trace, a), list(as_shape(newshape if shape is None else shape))
    if wanted.count(-1) == 1:
        wanted[wanted.index(-1)] = array.size // -prod(wanted)
    if prod(wanted) != array.size or min(wanted, default=0) < 0 or order == "K":
        raise ValueError("the shape does not fit")
    if order == "F" or (order == "A" and array.flags.fnc):
        return _reshape(trace, array.T, wanted[::-1], copy=copy).T
    if array.is_scalar and not wanted:
        return array
    layout = array.layout.reshaped(tuple(wanted)) if array.size else Strided.dense(tuple(wanted))
    if layout and not copy and is_array(a) and not array.is_scalar:
        return array.viewed(layout)
    if copy is False:
        raise ValueError("a copy is needed")
    return _reshape(trace, copy_of(array), wanted)


@rule(".reshape")
def _reshape_method(trace: Trace, a: Array, first: Any, *rest: Any, order: Any = "C", copy: bool | None = None) -> Any:
    return _reshape(trace, a, (first, *rest) if rest else first, order, copy=copy)


@rule("expand_dims")
def _expand_dims(trace: Trace, a: Any, axis: Any) -> Any:
    return np.reshape(a, np.expand_dims(as_strided(_nothing(), np.shape(a), (0,) * np.ndim(a)), pin_all(axis)).shape)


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
    return tuple(array if array.shape == shape else array.viewed(array.layout.broadcast_to(shape)) for array in arrays)


@rule("real .real imag .imag", takes_function=True)
def _part(function: Any, trace: Trace, value: Any) -> Any:
    if is_selection(value):
        return value.with_values(function(value.full), function)
    array, is_real = as_array(trace, value), function.__name__ == "real"
    if array.dtype.kind != "c":
        zeros: Any = array if is_real else np.zeros_like(array, order="A")
        return zeros if is_real else zeros[()] if array.is_scalar else zeros.viewed(zeros.layout, is_writeable=False)
    part = component(array.dtype)
    offset = array.layout.offset + (not is_real) * part.itemsize // array.storage.dtype.itemsize
    view = array.viewed(array.layout._replace(offset=offset), part if array.dtype.isnative else part.newbyteorder())
    if type(array) is Weak:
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


def basic_index(array: Array, key: list[Any]) -> Strided:
    """The layout that slices, integers and None pick out. `key` has an entry for each axis."""
    shape, strides, offset = [], [], array.layout.offset
    axes = zip(array.layout.shape, array.layout.strides, strict=True)
    for entry in key:
        extent, stride = (1, 0) if entry is None else next(axes)
        if entry is None or type(entry) is slice:
            start, stop, step = (entry or slice(None)).indices(extent)
            shape.append(len(range(start, stop, step)))
            strides.append(stride * step)
            offset += start * stride if shape[-1] else 0
        else:
            offset += range(extent)[operator.index(entry)] * stride
    return Strided(tuple(shape), tuple(strides), offset)
