"""Turns arguments into stand-ins and values, and assigns one stand-in to another."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..codegen.graph.dtypes import INT64, DType
from ..codegen.graph.sizes import exceeds_one, is_changing, is_checked_equal, is_same
from ..codegen.graph.strided import Shape, Strided, broadcast_shapes
from ..errors import Untraceable
from ..replay.records import Constant, Display, Source
from ..trace.array import Array, Weak
from ..trace.marker import OWN_NAMES
from ..trace.memory import is_supported
from ..trace.number import Number, as_size, is_scalar, is_stand_in, pin_all, plain
from ..trace.trace import Trace
from ..trace.values import Value, convert, each_part, new_array, parts, read, scalar, write
from .order import kept_order

# A list with more run-time numbers than this is a table, which NumPy makes in each replay.
_MOST_LISTED_NUMBERS = 32


def is_array(value: Any) -> bool:
    return issubclass(type(value), Array)


def checked_dtype(dtype: Any) -> DType:
    found: DType = np.dtype(dtype)
    if not is_supported(found):
        raise Untraceable(f"jitk has no arrays of {found}", "use a boolean, integer, float or complex dtype")
    return found


def _typed(operand: Any) -> Any:
    return operand.__class__() if issubclass(type(operand), Weak) else plain(operand)


def promotion_key(operand: Any) -> Any:
    """Gives a dtype, or the type of a Python number, which is weak."""
    value = _typed(operand)
    return (
        type(value) if type(value) in (int, float, complex) else np.dtype(bool) if type(value) is bool else value.dtype
    )


def result_type(*operands: Any) -> DType:
    return np.result_type(*(x.dtype if is_array(x) else x for x in map(_typed, operands)))


def leaves(value: Any) -> Iterator[Any]:
    if type(value) in (list, tuple):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def as_operand(trace: Trace, value: Any) -> Any:
    """Gives a stand-in, unless it is a single number."""
    return value if is_scalar(value) else as_array(trace, value)


def as_array(trace: Trace, value: Any, dtype: Any = None) -> Array:
    """Gives `np.asarray(value)`, which may be read-only. `dtype` only guides the reading of numbers and lists."""
    if is_array(value):
        if value.tracer is trace:
            return value  # type: ignore[no-any-return]
        trace.stop_replay("it uses a stand-in that escaped from another call")
        value = value.tracer.arrays.value_of(value)
    if is_scalar(value):
        found = checked_dtype(np.asarray(plain(value)).dtype if dtype is None else dtype)
        return new_array(trace, scalar(trace, value, found), found, ())
    items = list(leaves(value))
    if not all(is_array(item) or is_scalar(item) or type(item) in (np.ndarray, range) for item in items):
        strange = next(item for item in items if not (is_array(item) or is_scalar(item)))
        remedy = "make it a plain array of float64, complex128 or a narrower dtype"
        raise Untraceable(f"an operand is a {strange.__class__.__name__}", remedy)
    numbers = sum(map(is_stand_in, items))
    if any(map(is_array, items)) or 0 < numbers <= _MOST_LISTED_NUMBERS:
        common = (
            np.result_type(*(x.dtype if is_array(x) else np.asarray(plain(x)).dtype for x in items))
            if dtype is None
            else dtype
        )
        stacked: Any = np.stack([as_array(trace, item, common) for item in value], dtype=common, casting="unsafe")
        return stacked if stacked.is_contiguous("C") else stacked.copy("C")  # type: ignore[no-any-return]
    if numbers and trace.takes_stages:
        checked_dtype((table := np.array(_plain_lists(value), dtype)).dtype)
        source = trace.script.fresh(np.array, _listed_source(trace, value), Constant(dtype))
        return trace.capture.enter(table, source, "table")  # type: ignore[no-any-return]
    table = value if type(value) is np.ndarray else np.array(pin_all(value), dtype)
    checked_dtype(table.dtype)
    return trace.arrays.constant(table)


def _listed_source(trace: Trace, value: Any) -> Source:
    """Gives where a replay finds a number, or nested lists of them."""
    if type(value) in (list, tuple):
        return Display(list, *(_listed_source(trace, item) for item in value))
    return value.source if type(value) is Number else Constant(pin_all(value))


def _plain_lists(value: Any) -> Any:
    return list(map(_plain_lists, value)) if type(value) in (list, tuple) else plain(value)


def option(choices: dict[str, Any], name: Any) -> Any:
    if type(name) is not str or name not in choices:
        raise ValueError(f"jitk knows only {', '.join(choices)}")
    return choices[name]


def as_integer(value: Any) -> int:
    if isinstance(value, bool | np.bool_):
        raise TypeError("some functions take a boolean for a number, and others do not")
    return operator.index(value)


def as_extent(value: Any) -> int:
    if is_array(value) and value.tracer.region:
        return value.tracer.region.extent_from(value)  # type: ignore[no-any-return]
    size = as_size(value) if is_stand_in(value) else as_integer(value)
    return size if exceeds_one(size) else int(size)


def as_integers(values: Any) -> tuple[int, ...]:
    return tuple(map(int, as_shape(values)))


def as_shape(shape: Any) -> Shape:
    return tuple(map(as_extent, shape)) if not is_scalar(shape) and np.iterable(shape) else (as_extent(shape),)


def as_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(ndim))
    if isinstance(axis, bool | list):
        raise TypeError("an axis is an integer or a tuple of them")
    return np.lib.array_utils.normalize_axis_tuple(as_integers(axis), ndim)


def as_axis(axis: Any, ndim: int) -> int:
    return as_axes(axis if type(axis) is np.bool_ else operator.index(axis), ndim)[0]


def broadcast_shape(*operands: Any) -> Shape:
    shapes = dict.fromkeys([x.layout.shape for x in operands if is_array(x) and x.layout.shape])
    return next(iter(shapes), ()) if len(shapes) < 2 else broadcast_shapes(*shapes)


def is_required_shape(array: Array, shape: Shape) -> bool:
    """Says whether the array has this shape. Extents that change in a loop are checked when it runs."""
    return array.ndim == len(shape) and all(map(is_checked_equal, array.shape, shape))


def value_of(trace: Trace, operand: Any, dtype: DType, shape: Shape, order: Sequence[int] | None = None) -> Value:
    """Gives an operand as `dtype`, broadcast to `shape` unless it is 0-d, with its axes in `order`."""
    if not is_array(operand):
        return scalar(trace, operand, dtype)
    if trace.region and issubclass(type(operand), Weak) and operand.dtype.kind == "i" and dtype.kind in "iu":
        trace.region.fit(operand, dtype)
    layout = operand.layout
    if layout.shape and (order or not is_same(layout.shape, shape)):
        layout = layout.broadcast_to(shape)
        layout = layout.take_axes(order) if order else layout
    value = read(operand, layout)
    if operand.dtype is dtype:
        return value
    converted = convert(trace.graph, value, dtype)
    if operand.dtype.kind == "f" and dtype.kind != "b" and not np.can_cast(operand.dtype, dtype):
        marker = trace.runner.marker
        with marker.named(OWN_NAMES if marker.mask is None else None):
            marker.mark("cast", "cast", parts(value), parts(converted)[:1])
    return converted


def copy_of(
    array: Array, dtype: DType | None = None, order: Sequence[int] | None = None, is_scalar: bool = False
) -> Array:
    dtype = array.dtype if dtype is None else dtype
    trace, shape = array.tracer, array.layout.shape
    return new_array(trace, value_of(trace, array, dtype, shape, order), dtype, shape, order, is_scalar)


def take_unchecked(table: Array, indices: Any) -> Any:
    """Gives `table[indices]` for a vector, and int64 indices that cannot be negative or out of range."""
    trace, (stride,) = table.tracer, table.layout.strides
    offsets = as_array(trace, indices * stride)
    at: Any = value_of(trace, offsets, INT64, offsets.shape)
    value = read(table, Strided(offsets.shape, (0,) * offsets.ndim, table.layout.offset), at)
    return new_array(trace, value, table.dtype, offsets.shape, is_scalar=not offsets.shape)


def writable(target: Any) -> Array:
    if not is_array(target) or target.is_scalar or not target.is_writeable:
        raise ValueError("the destination cannot be written")
    if (region := target.tracer.region) and target.ndim == 1 and is_changing(target.layout.strides):
        region.require(region.op("not_equal", region.node_of(target.layout.strides[0]), 0))  # of either sign
    elif target.size and not target.layout.is_injective():
        raise Untraceable("it writes to an array whose elements overlap each other", "write to a copy")
    return target  # type: ignore[no-any-return]


def fitted(trace: Trace, source: Any, target: Array, shape: Shape) -> Any:
    """Gives what is assigned to `shape` elements of `target`, less the leading axes of length 1 that NumPy forgives."""
    if is_scalar(source):
        if target.dtype.kind in "iu" and plain(source) != plain(source):
            raise ValueError("NaN is no integer")
        return source
    array = as_array(trace, source, target.dtype)
    while array.ndim > len(shape) and array.shape[0] == 1:
        array = array.viewed(array.layout.take_axes(range(1, array.ndim)))
    array.layout.broadcast_to(shape)
    return array


def assign(target: Any, source: Any, mask: Array | None = None) -> None:
    """Traces `target[...] = source`, where `mask` is true."""
    target = writable(target)
    trace, shape = target.tracer, target.layout.shape
    source = fitted(trace, source, target, shape)
    itself = target.storage, target.layout, target.dtype
    if is_array(source) and (not target.size or is_same((source.storage, source.layout, source.dtype), itself)):
        return
    if mask is not None:
        mask.layout.broadcast_to(shape)
    source, mask = isolate(target, source, mask)
    order = kept_order(target)
    with trace.runner.marker.masked(mask):
        value = value_of(trace, source, target.dtype, shape, order)
    layout = target.layout.take_axes(order) if order else target.layout
    chosen: Any = None if mask is None else value_of(trace, mask, mask.dtype, shape, order)
    if chosen is not None and not trace.arrays.is_contended(target.storage):
        value = each_part(lambda new, old: trace.graph.apply("where", chosen, new, old), value, read(target, layout))
        chosen = None
    write(target, value, layout, only=chosen)
    after_write(target)


def isolate(target: Array, *operands: Any) -> list[Any]:
    """Works the operands out first if other arrays overlap `target`, so that the write has its program to itself."""
    if target.tracer.region or not target.tracer.arrays.is_shared(target.storage):
        return list(operands)
    copies = [copy_of(operand) if is_array(operand) else operand for operand in operands]
    after_write(target)
    return copies


def after_write(target: Array) -> None:
    if target.storage.is_shared and not target.tracer.region:
        target.tracer.flush("two of its arrays overlap, and one is written", "pass arrays that do not overlap")


def single(out: Any) -> Any:
    """Gives the `out` of a ufunc, which may come in a tuple."""
    (target,) = out if type(out) is tuple else (out,)
    return target


def deliver(result: Any, out: Any, casting: Any = "unsafe") -> Any:
    """Honours an `out` argument."""
    if out is None:
        return result
    if not is_required_shape(writable(out), result.shape) or not np.can_cast(result.dtype, out.dtype, casting):
        raise ValueError("the result does not fit `out`")
    assign(out, result)
    return out
