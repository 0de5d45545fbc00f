"""Traces the indexing of elements and slices at positions that are known only at run time."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from ..codegen.flow.ir import Access
from ..codegen.graph import ops
from ..codegen.graph.dtypes import INT64, UINT64
from ..codegen.graph.sizes import bounds, larger, smaller
from ..codegen.graph.strided import Strided
from ..numpy_api.checks import as_element
from ..numpy_api.operands import assign, copy_of, is_array, value_of
from ..numpy_api.selection import worked_out
from ..numpy_api.views import window_on
from ..trace.array import Array
from ..trace.number import is_scalar
from ..trace.region import Region
from ..trace.values import in_pieces, is_in_pieces, parts
from .numbers import to_int
from .rows import row_of
from .scalars import Exit, is_integer, is_run_time, kind_of, made_of, refuse, size_of
from .words import as_word

_LONGEST_STEP = 2**46  # no array is longer


def _wrapped(region: Region, index: int, extent: int) -> int:
    return region.size_of(region.op(ops.WRAP_INDEX, region.node_of(index), region.node_of(extent)))


def position_of(region: Region, index: Any, extent: int, describe: Callable[[int, int], str]) -> tuple[int, bool]:
    """Gives the index as a position within `range(extent)`, and whether it is so with no check."""
    given = position = size_of(region, index)
    if region.is_trusting:
        return position, False
    is_natural = region.is_always_natural(given)
    if not is_natural and region.is_always_natural(-1 - given):
        position = given + extent
        is_natural = region.is_always_natural(position)
    elif not is_natural:
        position = _wrapped(region, given, extent)
        if region.is_always_natural(given + extent) and region.is_always_natural(extent - 1 - given):
            return position, False
    if is_natural and region.is_always_natural(extent - 1 - position):
        return position, True
    within = region.op(ops.LESS, *(region.op(ops.BITCAST, region.node_of(n), dtype=UINT64) for n in (position, extent)))
    is_changing = region.is_local(extent)

    def failure(witness: int, value_of: Callable[[int], int]) -> Exception:
        return IndexError(describe(witness, 0 if is_changing else value_of(extent)))

    needs_extent = is_changing and describe(0, 1) != describe(0, 2)
    region.require(within, None if needs_extent else failure, region.node_of(given))
    return position, False


def on_axis(region: Region, index: Any, extent: int, axis: int) -> tuple[int, bool]:
    return position_of(
        region, index, extent, lambda at, n: f"index {at} is out of bounds for axis {axis} with size {n}"
    )


def _bound(region: Region, given: Any, default: int, extent: int, lowest: int) -> int:
    if given is None:
        return default
    if not is_integer(given):
        raise Exit
    position = size_of(region, given)
    if region.is_always_natural(-1 - position):
        position += extent
    elif not region.is_always_natural(position):
        position = _wrapped(region, position, extent)
    if not region.is_always_natural(position - lowest):
        position = larger(position, lowest)
    return position if region.is_always_natural(extent + lowest - position) else smaller(position, extent + lowest)


def _sliced_by_changing_step(region: Region, entry: slice, extent: int) -> tuple[int, int, int]:
    """Does what `sliced` does for a step that is known only at run time, and so may have either sign."""
    if not is_integer(entry.step):
        raise Exit
    step = size_of(region, entry.step)
    by, is_rising = region.node_of(step), region.is_always_natural(step)
    region.require(region.op(ops.NOT_EQUAL, by, 0))
    region.assume_within(step, -_LONGEST_STEP, _LONGEST_STEP)
    start, stop = _ends(region, entry, extent, True)
    if not is_rising:
        is_falling = region.op(ops.LESS, by, 0)
        pairs = zip(_ends(region, entry, extent, False), (start, stop), strict=True)
        ends = (region.op(ops.WHERE, is_falling, *map(region.node_of, pair)) for pair in pairs)
        start, stop = (region.size_of(end, -1, bounds(extent)[1]) for end in ends)
    steps = region.op(ops.NEGATIVE, region.op(ops.FLOOR_DIVIDE, region.node_of(start - stop), by))
    return start, region.extent_of(region.size_of(region.op(ops.MAXIMUM, steps, 0), 0, bounds(extent)[1])), step


def _ends(region: Region, entry: slice, extent: int, is_rising: bool) -> tuple[int, int]:
    first, last, lowest = (0, extent, 0) if is_rising else (extent - 1, -1, -1)
    return _bound(region, entry.start, first, extent, lowest), _bound(region, entry.stop, last, extent, lowest)


def sliced(region: Region, entry: slice, extent: int) -> tuple[int, int, int]:
    """Gives the slice's first position, its length and its step."""
    if is_run_time(entry.step):
        return _sliced_by_changing_step(region, entry, extent)
    if not (step := 1 if entry.step is None else operator.index(entry.step)):
        raise Exit
    start, stop = _ends(region, entry, extent, step > 0)
    distance = (stop - start) * (1 if step > 0 else -1)
    length = -(-(distance if region.is_always_natural(distance) else larger(distance, 0)) // abs(step))
    is_open = entry.start is None or entry.stop is None
    likely = None if is_open else -((size_of(region, entry.start) - size_of(region, entry.stop)) // step)
    return start, region.extent_of(length, likely), step


def is_basic(key: Any) -> bool:
    return all(
        x is None or x is ... or type(x) is slice or is_integer(x) for x in (key if type(key) is tuple else (key,))
    )


def _entries(array: Array, key: Any) -> tuple[list[Any], bool]:
    """Gives the key with an entry for each axis, and whether those pick one element."""
    entries = list(key) if type(key) is tuple else [key]
    dots = [at for at, entry in enumerate(entries) if entry is ...]
    spare = array.ndim - sum(entry is not None and entry is not ... for entry in entries)
    if spare < 0 or len(dots) > 1:
        raise Exit
    is_element, at = not spare and all(map(is_integer, entries)), dots[0] if dots else len(entries)
    return [*entries[:at], *[slice(None)] * spare, *entries[at + 1 :]], is_element


def _view(region: Region, array: Array, entries: list[Any]) -> Array:
    shape, strides, offset = [], [], array.layout.offset
    axes = enumerate(zip(array.layout.shape, array.layout.strides, strict=True))
    for entry in entries:
        axis, (extent, stride) = (0, (1, 0)) if entry is None else next(axes)
        if entry is None or type(entry) is slice:
            start, length, step = sliced(region, entry or slice(None), extent)
            shape.append(length)
            strides.append(stride * step)
            offset += start * stride
        else:
            offset += on_axis(region, entry, extent, axis)[0] * stride
    return window_on(array, Strided(tuple(shape), tuple(strides), offset))


def _access(region: Region, array: Array, entries: list[Any]) -> Access:
    layout = array.layout
    found = [
        on_axis(region, entry, extent, axis)
        for axis, (entry, extent) in enumerate(zip(entries, layout.shape, strict=True))
    ]
    subscripts = tuple(position for position, _ in found)
    flat = layout.offset + sum(position * stride for position, stride in zip(subscripts, layout.strides, strict=True))
    memory, is_still = region.memory_of(array.storage), not any(map(region.is_local, (*layout.strides, layout.offset)))
    access = region.access(memory, None if is_still or memory.is_pointer else array.storage.size, flat)
    if not is_still or array.dtype != array.storage.dtype:
        return access
    is_proven = all(is_sure for _, is_sure in found)
    return access._replace(is_proven=is_proven, layout=layout if array.is_writeable else None, subscripts=subscripts)


def get_item(region: Region, array: Array, key: Any) -> Any:
    entries, is_element = _entries(array, key)
    if not is_element:
        return _view(region, array, entries)
    region.has_read_elements |= any(map(is_run_time, key if type(key) is tuple else [key])) and not region.is_trusting
    if array.dtype.names:
        return row_of(region, _view(region, array, entries))
    if is_in_pieces(array):
        region.memory_of(array.storage).has_pieces = True
    if array.dtype != array.storage.dtype or region.is_pending(array.storage):
        return copy_of(_view(region, array, entries), is_scalar=True)
    return region.scalar(region.load(_access(region, array, entries)), False)


def set_item(region: Region, array: Array, key: Any, value: Any) -> None:
    entries, is_element = _entries(array, key)
    if not array.is_writeable or (is_element and not kind_of(value)):
        raise refuse("this assignment to an element") if array.is_writeable else Exit()
    trace, dtype = region.trace, array.dtype
    if not is_element or dtype.kind == "c":
        view = _view(region, array, entries)
        return region.in_rule(assign, view, _as_stored(region, worked_out(value), array))
    if not any(map(region.is_local, array.layout.shape)) and array.size and not array.layout.is_injective():
        raise refuse("a write to an array whose elements overlap")
    access = _access(region, array, entries)
    (node,) = parts(region.in_rule(value_of, trace, _as_stored(region, value, array), dtype, ()))
    first, *others = map(region.element, in_pieces(region.graph, node, dtype, array.storage.dtype))
    region.before_write(array.storage).has_pieces |= bool(others)
    region.put(access, first)
    for count, piece in enumerate(others, 1):
        flat = access.flat + count
        region.put(access._replace(position=region.node_of(flat), flat=flat), piece)
    return None


def as_item(region: Region, array: Array, number: Any) -> Any:
    """Gives the NumPy scalar that an element of the array would be after the number is stored in it."""
    stored = region.in_rule(value_of, region.trace, _as_stored(region, number, array), array.dtype, ())
    return made_of(region, array.dtype.type, list(map(region.element, parts(stored))))


def _as_stored(region: Region, value: Any, array: Array) -> Any:
    value = as_word(region, value) if array.dtype == UINT64 else value
    if array.dtype.kind in "iu" and kind_of(value) is float:
        value = to_int(region, value) if is_array(value) else region.trace.numbers.derive(int, value)
    if kind_of(value) is int or is_scalar(value):
        return value if kind_of(value) is int else region.in_rule(as_element, region.trace, value, array.dtype)
    if array.dtype.kind == "i" and is_integer(value) and value.dtype not in (UINT64, array.dtype):
        size = size_of(region, value)
        return value if array.dtype == INT64 else region.integer(size)
    return region.in_rule(as_element, region.trace, value, array.dtype)
