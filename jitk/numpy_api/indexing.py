"""Traces reading and writing through an index: slices, masks and integer arrays."""

import operator
from typing import Any, NamedTuple

import numpy as np

from ..codegen.graph import ops
from ..codegen.graph.dtypes import BOOL, INT64
from ..codegen.graph.primitive import Primitive
from ..codegen.graph.sizes import Size, is_checked_equal
from ..codegen.graph.strided import Strided
from ..errors import Untraceable
from ..trace.array import Array, Weak
from ..trace.number import as_size, is_scalar, pinned, plain
from ..trace.trace import Trace
from ..trace.values import new_array, parts, read, write
from .checks import as_element, checked_indices, require_fit
from .counting import folded_in_chunks
from .operands import (
    after_write,
    as_array,
    as_axis,
    assign,
    broadcast_shape,
    copy_of,
    deliver,
    fitted,
    is_array,
    isolate,
    option,
    result_type,
    value_of,
    writable,
)
from .order import copy_order, miniature, order_of
from .packing import mask_like, plain_region, positions_where
from .registry import family, rule
from .selection import Selection, at_full_size, is_selection
from .terms import primitive_of
from .views import basic_index, window_on

_ALL = slice(None)


class _Key(NamedTuple):
    entries: list[Any]  # with the ellipsis written out; a mask stands for all of its axes
    is_element: bool  # integers alone, one for each axis
    ellipsis: int | None  # where it stood


def _parse(trace: Trace, array: Array, key: Any, is_read: bool) -> _Key:
    entries = [_entry(trace, entry) for entry in (key if type(key) is tuple else (key,))]
    used = sum(e.ndim if is_array(e) and e.dtype == BOOL else e is not None and e is not ... for e in entries)
    dots = [position for position, entry in enumerate(entries) if entry is ...]
    if used > array.ndim or len(dots) > 1:
        raise IndexError("the index does not fit")
    is_element = not dots and used == array.ndim and all(map(_is_integer, entries))
    at = dots[0] if dots else len(entries)
    entries[at : at + 1] = [_ALL] * (array.ndim - used)
    if (
        is_read
        and not is_element
        and all(not is_array(entry) or (entry.is_scalar and _is_integer(entry)) for entry in entries)
    ):
        # The result is a view, and a view must know where it is.
        entries = [operator.index(entry) if is_array(entry) else entry for entry in entries]
    return _Key(entries, is_element, dots[0] if dots else None)


def _entry(trace: Trace, entry: Any) -> Any:
    if entry is None or entry is ... or type(entry) in (int, Size, slice):
        return entry
    if is_scalar(entry) and not isinstance(entry, bool | np.bool_):
        np.intp(operator.index(plain(entry)))  # it may be too large
        return as_size(entry)
    index = as_array(trace, entry, INT64 if type(entry) is list and not entry else None)
    index = copy_of(index, is_scalar=True) if type(index) is Weak else index  # a Python int has no methods of arrays
    if index.is_scalar and _is_integer(index) and (known := trace.arrays.known(index)) is not None:
        return int(np.intp(int(known)))
    if not index.ndim and index.dtype.kind == "u":
        require_fit(trace, index, INT64)  # an array of them would wrap around
    return index


def _is_position(entry: Any) -> bool:
    return type(entry) is int or type(entry) is Size


def _is_integer(entry: Any) -> bool:
    return _is_position(entry) or (is_array(entry) and not entry.ndim and entry.dtype.kind in "iu")


def _lone_mask(array: Array, entries: list[Any]) -> tuple[Array, Array, int] | None:
    """Gives a mask's view, the mask and its first axis, if its value is unknown and it is the index's only array."""
    arrays = [position for position, entry in enumerate(entries) if is_array(entry)]
    if len(arrays) != 1 or entries[arrays[0]].dtype != BOOL or not _are_adjacent(entries):
        return None
    at, mask = arrays[0], entries[arrays[0]]
    view = array.viewed(basic_index(array, [*entries[:at], *[_ALL] * mask.ndim, *entries[at + 1 :]]))
    first = sum(not _is_position(entry) for entry in entries[:at])
    _require_fitting(mask, view, first)
    return view, mask, first


def _require_fitting(mask: Array, array: Array, first_axis: int) -> None:
    if not all(map(is_checked_equal, mask.layout.shape, array.layout.shape[first_axis:])):
        raise IndexError("the mask does not fit")


def _are_adjacent(entries: list[Any]) -> bool:
    advanced = [position for position, entry in enumerate(entries) if _is_position(entry) or is_array(entry)]
    return advanced[-1] - advanced[0] + 1 == len(advanced)


def _without_masks(trace: Trace, array: Array, entries: list[Any]) -> list[Any]:
    expanded: list[Any] = []
    for entry in entries:
        if not is_array(entry) or entry.dtype != BOOL:
            expanded.append(entry)
            continue
        axis = sum(e is not None for e in expanded)
        if region := plain_region(trace):
            _require_fitting(entry, array, axis)
            expanded += positions_where(region, entry)
            continue
        known = trace.arrays.known(entry, may_pin_sizes=True)
        if known is None or not known.ndim:
            raise Untraceable("the length of its result depends on the data", "put the mask first, or use np.where")
        if known.shape != array.shape[axis : axis + known.ndim]:
            raise IndexError("the mask does not fit")
        expanded += map(trace.arrays.constant, known.nonzero())
    return expanded


def _locate(trace: Trace, array: Array, key: _Key, entries: list[Any]) -> tuple[Strided, Array]:
    """Gives the layout of an integer-array index with all its arrays at 0, and the offsets that they add."""
    axes = [entry for entry in entries if entry is not None]
    block = broadcast_shape(*axes)
    offsets: Any = np.int64(0)
    for axis, entry in enumerate(axes):
        if is_array(entry):
            offsets = offsets + checked_indices(trace, entry, array.shape[axis], axis) * array.layout.strides[axis]
    rest = basic_index(array, [slice(0, 1) if is_array(entry) else entry for entry in entries])
    kept = [entry for entry in entries if not _is_position(entry)]
    rest = rest.take_axes(axis for axis, entry in enumerate(kept) if not is_array(entry))
    advanced = [position for position, entry in enumerate(entries) if _is_position(entry) or is_array(entry)]
    # An ellipsis parts two arrays even if it stands for no axis.
    is_parted = not _are_adjacent(entries) or (
        key.ellipsis is not None and len(entries) == len(key.entries) and advanced[0] < key.ellipsis <= advanced[-1]
    )
    at = 0 if is_parted else advanced[0]
    shape = (*rest.shape[:at], *block, *rest.shape[at:])
    layout = Strided(shape, (*rest.strides[:at], *[0] * len(block), *rest.strides[at:]), rest.offset)
    return layout, offsets[(..., *[None] * (len(rest.shape) - at))]


def _gather(array: Array, key: _Key, is_c_order: bool = False) -> Array:
    trace = array.tracer
    entries = _without_masks(trace, array, key.entries)
    layout, offsets = _locate(trace, array, key, entries)
    order = None
    if not is_c_order and len(layout.shape) > 1 and layout.size:
        small = [_small_entry(entry) for entry in entries]
        probe = miniature(array)[tuple(small)]
        order = order_of(probe) if probe.ndim == len(layout.shape) else None
    at: Any = value_of(trace, offsets, INT64, layout.shape, order)
    value = read(array, layout.take_axes(order) if order else layout, at)
    return new_array(trace, value, array.dtype, layout.shape, order, is_scalar=key.is_element)


def _small_entry(entry: Any) -> Any:
    return miniature(entry) if is_array(entry) else 0 if _is_position(entry) else entry and _ALL


def _scatter(array: Array, key: _Key, source: Any, combine: Primitive | None = None, name: str = "") -> None:
    """Writes through an integer-array index. With a name, the conditions that combining meets are reported under it."""
    trace = writable(array).tracer
    layout, offsets = _locate(trace, array, key, _without_masks(trace, array, key.entries))
    source, offsets = isolate(array, fitted(trace, source, array, layout.shape), offsets)
    at: Any = value_of(trace, offsets, INT64, layout.shape)
    value = value_of(trace, source, array.dtype, layout.shape)
    before = parts(read(array, layout, at)) if name and layout.size else None
    write(array, value, layout, at, combine)
    if before:
        after = *parts(read(array, layout, at)), trace.segment.contents(array.storage)
        trace.runner.marker.mark(name, "scatter", (*before, *parts(value)), after)
    after_write(array)


@rule(operator.getitem)
def _getitem(trace: Trace, array: Any, index: Any) -> Any:
    if is_selection(array):
        return array.indexed(index)
    if not is_array(array):
        raise Untraceable("jitk does not compile it")
    key = _parse(trace, array, index, is_read=True)
    if not any(map(is_array, key.entries)):
        source = copy_of(array) if array.is_scalar else array
        view = window_on(source, basic_index(source, key.entries))
        return copy_of(view, is_scalar=True) if key.is_element else view
    if (masked := _lone_mask(array, key.entries)) and trace.arrays.known(masked[1]) is None:
        view, mask, first = masked
        return Selection(copy_of(view, order=copy_order(view, "K")), mask_like(mask), skipped=first).copied_from(view)
    return _gather(array, key)


@rule(operator.setitem)
def _setitem(trace: Trace, array: Any, index: Any, source: Any) -> None:
    key = _parse(trace, writable(array), index, is_read=False)
    if not any(map(is_array, key.entries)):
        if key.is_element and np.ndim(source):
            np.zeros(1, array.dtype)[0] = miniature(as_array(trace, source))  # NumPy may refuse, or warn
        assign(array.viewed(basic_index(array, key.entries)), as_element(trace, source, array.dtype))
    elif (masked := _lone_mask(array, key.entries)) and _is_same_for_all(source, *masked):
        view, mask, first = masked
        trailing = view.ndim - first - mask.ndim
        source = at_full_size(source, mask, first, first + trailing + 1)
        assign(view, source, mask[(..., *[None] * trailing)])
    elif masked and masked[1].ndim == array.ndim and np.ndim(source) > 1:
        raise TypeError("a mask over all axes takes a vector")
    else:
        is_by_integers = all(entry.dtype.kind in "iu" and not entry.ndim for entry in key.entries if is_array(entry))
        _scatter(array, key, as_element(trace, source, array.dtype) if is_by_integers else source)


def _is_same_for_all(source: Any, view: Array, mask: Array, first: int) -> bool:
    """Says whether assigning `source` through the mask needs no count of the selected elements."""
    if is_selection(source):
        return True
    trailing = view.ndim - first - mask.ndim
    return np.ndim(source) <= trailing or (not first and np.ndim(source) == trailing + 1 and np.shape(source)[0] == 1)


@family("at")
def _at(ufunc: np.ufunc, trace: Trace, array: Any, index: Any, operand: Any) -> None:
    source = as_array(trace, operand)
    dtype, op = array.dtype, primitive_of(ufunc, array.dtype)
    is_by_parts = dtype.kind != "c" or ufunc in (np.add, np.subtract)
    is_plain = dtype.isnative and dtype.char != "e" and array.storage.dtype.kind == dtype.kind.replace("c", "f")
    is_exact = result_type(array, source) == dtype or (
        dtype.kind in "iu" and source.dtype.kind in "iu" and op in (ops.ADD, ops.SUBTRACT, ops.MULTIPLY)
    )
    is_rounded_alike = dtype.kind == "f" and is_scalar(operand) and dtype.type(pinned(operand)) == np.float64(operand)
    if not (op and (op.start or op in (ops.SUBTRACT, ops.DIVIDE))) or not (
        is_by_parts and is_plain and (is_exact or is_rounded_alike)
    ):
        raise Untraceable(
            f"jitk has no {ufunc.__name__}.at from {source.dtype} into {dtype}", "give both the same dtype"
        )
    ufunc.resolve_dtypes((dtype, dtype, dtype))
    key = _parse(trace, array, index, is_read=False)
    # Only NumPy's quickest loop gives the ufunc's name in its warnings.
    name = ufunc.__name__ if array.ndim == 1 and source.ndim <= 1 and source.dtype == dtype else "at"
    if any(map(is_array, key.entries)) and not _lone_mask(array, key.entries):
        if dtype.kind in "fc":
            trace.runner.marker.require_no_trap()
        if array.ndim == len(key.entries) == 1 and folded_in_chunks(array, key.entries[0], source, op, name):
            return
        is_marked = dtype.kind == "f" and ufunc in (np.add, np.subtract, np.multiply)
        _scatter(array, key, source, op, name if is_marked and not (trace.region or trace.tape) else "")
    else:
        with trace.runner.marker.named("at" if array.ndim > 1 and dtype.kind == "f" else None):
            array[index] = ufunc(array[index], source)


@rule("take .take", is_rehearsed=True)
def _take(trace: Trace, a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
    array, index = as_array(trace, a), as_array(trace, indices)
    array = array.ravel() if axis is None else array
    axis = as_axis(0 if axis is None else axis, array.ndim)
    index = _in_mode(index.astype(INT64, casting="same_kind"), array.shape[axis], mode)
    if 0 in array.shape[:axis]:  # NumPy then looks at no index
        return deliver(
            np.empty_like(array, order="C", shape=array.shape[:axis] + index.shape + array.shape[axis + 1 :]), out
        )
    key = _Key([*[_ALL] * axis, index, *[_ALL] * (array.ndim - axis - 1)], array.ndim == 1 and not index.ndim, None)
    return deliver(_gather(array, key, is_c_order=True), out)


def _in_mode(indices: Any, extent: int, mode: str) -> Any:
    modes = {
        "raise": lambda: indices,
        "wrap": lambda: indices % extent,
        "clip": lambda: np.clip(indices, 0, extent - 1),
    }
    return option(modes, mode)()


@rule("repeat .repeat")
def _repeat(trace: Trace, a: Any, repeats: Any, axis: Any = None) -> Any:
    array: Any = as_array(trace, a)
    array = np.ravel(array) if axis is None else array
    axis = as_axis(0 if axis is None else axis, array.ndim)
    counts = np.asarray(trace.arrays.value_of(as_array(trace, repeats)))
    if counts.size != 1:
        return np.take(array, np.repeat(np.arange(array.shape[axis]), counts), axis)
    before, count, after = array.shape[: axis + 1], operator.index(counts.item()), array.shape[axis + 1 :]
    spread: Any = np.broadcast_to(array[(*[_ALL] * len(before), None)], (*before, count, *after))
    return copy_of(spread).reshape(*before[:-1], before[-1] * count, *after)


@rule("copyto")
def _copyto(trace: Trace, dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    source = src if is_scalar(src) else as_array(trace, src)
    np.copyto(np.empty(0, dst.dtype), np.empty(0, source.dtype) if is_array(source) else source.__class__(), casting)
    assign(dst, source, None if where is True else as_array(trace, where).astype(BOOL, casting="safe"))


@rule("putmask")
def _putmask(trace: Trace, a: Any, /, mask: Any, values: Any) -> None:
    if np.size(values) != 1 and np.shape(values) != a.shape:
        raise Untraceable("its values repeat", "pass one value, or one for each element")
    np.copyto(a, values, "safe" if is_array(values) else "unsafe", as_array(trace, mask).astype(BOOL).reshape(a.shape))


@rule(".fill")
def _fill(trace: Trace, array: Array, value: Any) -> None:
    if np.ndim(value):
        raise ValueError("fill takes a scalar")
    assign(array, as_element(trace, value, array.dtype))
