"""Builds what filters are made of: an array that goes on past its borders, and folds over its windows.

    extended([a, b, c], 2 before, 1 after, "reflect")   =>   [b, a, a, b, c, c]
    weighted_sum(that, [u, v, w, x])                    =>   [b*u + a*v + a*w + b*x, a*u + a*v + b*w + c*x, ...]

A window of a few elements is unrolled, so that it fuses like any arithmetic. A larger one is a fold over extra axes,
whose size is an argument of the kernel.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..codegen.graph.dtypes import FLOAT64, INT64, DType
from ..codegen.graph.sizes import is_changing, is_same
from ..codegen.graph.strided import Shape, Strided
from ..trace.values import new_array, parts, read
from .creation import empty, iota
from .operands import assign, value_of

MOST_UNROLLED = 9  # terms
_BLOCK = 8  # a long window's extreme is that of the extremes of such blocks

Margin = tuple[int, int]  # the elements before the first, and after the last


class Border(NamedTuple):
    """Says how an array goes on: `reflect`, `mirror`, `nearest`, `wrap`, or `constant` with this value."""

    mode: str
    value: Any = 0


def along(axis: int, entry: Any) -> tuple[Any, ...]:
    """Gives the index that has this entry for one axis."""
    return (*[slice(None)] * axis, entry, ...)


def only_at(axis: int, ndim: int, value: Any, others: Any) -> tuple[Any, ...]:
    return tuple(value if own == axis else others for own in range(ndim))


def _folded(positions: Any, extent: int, mode: str) -> Any:
    """Gives the positions within an axis whose elements are repeated at these, however far outside they lie."""
    if mode == "nearest" or is_same(extent, 1):
        return np.clip(positions, 0, extent - 1)
    if mode == "wrap":
        return positions % extent
    repeats_edge = mode == "reflect"
    period = 2 * (extent - 1 + repeats_edge)
    return np.minimum(positions % period, period - repeats_edge - positions % period)


def _gathered(array: Any, axis: int, margin: Margin, mode: str) -> Any:
    """Extends one axis by looking each element up, which serves for margins of any width."""
    trace, layout = array.tracer, array.layout
    extent = layout.shape[axis] + sum(margin)
    shape = (*layout.shape[:axis], extent, *layout.shape[axis + 1 :])
    steps = _folded(iota(trace, extent) - margin[0], layout.shape[axis], mode) * layout.strides[axis]
    offsets = value_of(trace, steps.reshape(only_at(axis, array.ndim, extent, 1)), INT64, shape)
    strides = tuple(0 if own == axis else stride for own, stride in enumerate(layout.strides))
    return new_array(trace, read(array, Strided(shape, strides, layout.offset), parts(offsets)[0]), array.dtype, shape)


def _fill_margins(line: Any, margin: Margin, border: Border) -> None:
    """Fills both ends of the first axis from the elements between them, which must outnumber those of each end."""
    (before, after), end = margin, line.shape[0] - margin[1]
    inner, skipped = line[before:end], int(border.mode == "mirror")
    if border.mode == "constant":
        head = tail = border.value
    elif border.mode == "nearest":
        head, tail = inner[:1], inner[-1:]
    elif border.mode == "wrap":
        head, tail = inner[inner.shape[0] - before :], inner[:after]
    else:
        head, tail = inner[skipped : skipped + before][::-1], inner[::-1][skipped : skipped + after]
    assign(line[:before], head)
    assign(line[end:], tail)


def extended(array: Any, margins: Sequence[Margin], border: Border, dtype: DType) -> Any:
    """Gives the array as `dtype`, with a margin at both ends of each axis."""
    margins = list(margins)
    for axis, margin in enumerate(margins if border.mode in ("reflect", "mirror", "wrap") else ()):
        if is_changing(margin) or any(width >= array.shape[axis] for width in margin):
            array, margins[axis] = _gathered(array, axis, margin, border.mode), (0, 0)
    wide = [axis for axis, margin in enumerate(margins) if not is_same(margin, (0, 0))]
    if not wide:
        return array.astype(dtype, copy=False)
    pairs = list(zip(array.shape, margins, strict=True))
    result: Any = empty(array.tracer, tuple(extent + sum(margin) for extent, margin in pairs), dtype)
    filled = [slice(before, before + extent) for extent, (before, _) in pairs]
    assign(result[tuple(filled)], array)
    for axis in reversed(wide):
        filled[axis] = slice(None)
        _fill_margins(np.moveaxis(result[tuple(filled)], axis, 0), margins[axis], border)
    return result


def windows(array: Any, sizes: Shape) -> Any:
    """Gives a view with twice the axes: first those of a window's position, and then those within a window."""
    layout = array.layout
    positions = tuple(extent - size + 1 for extent, size in zip(layout.shape, sizes, strict=True))
    return array.viewed(Strided(positions + sizes, layout.strides * 2, layout.offset), is_writeable=False)


def windows_along(array: Any, axis: int, size: int) -> Any:
    """Gives a view of the windows along one axis, with one more axis for their elements."""
    return windows(array, only_at(axis, array.ndim, size, 1))[(..., *only_at(axis, array.ndim, slice(None), 0))]


def as_doubles(array: Any) -> Any:
    return array.astype(FLOAT64, order="C")


def is_few(sizes: Shape, most: int = MOST_UNROLLED) -> bool:
    """Says whether a window is small enough to be unrolled, and has this size in every call."""
    return type(count := prod(sizes)) is int and count <= most


def added_in_order(start: Any, terms: Any, count: int) -> Any:
    """Adds the terms along the last `count` axes to `start`, one after the other."""
    trace, shape, sizes = terms.tracer, terms.shape[:-count], terms.shape[-count:]
    if is_few(sizes):
        return reduce(np.add, (terms[(..., *at)] for at in np.ndindex(sizes)), start)
    (first,), (others,) = parts(value_of(trace, start, FLOAT64, shape)), parts(read(terms))
    total = trace.graph.ordered_sum(others, first, range(len(shape), terms.ndim))
    return new_array(trace, total, FLOAT64, shape)


def extreme_along(array: Any, axis: int, size: int, extreme: np.ufunc) -> Any:
    """Gives the `np.minimum` or the `np.maximum` of each window along an axis."""
    if size <= 2 * _BLOCK:
        items = windows_along(array, axis, size)
        if is_few((size,)):
            return reduce(extreme, (items[..., at] for at in range(size)))
        return extreme.reduce(items.copy(), -1)
    blocks = windows_along(extreme_along(array, axis, _BLOCK, extreme), axis, size - _BLOCK + 1)
    return extreme(extreme.reduce(blocks[..., ::_BLOCK].copy(), -1), blocks[..., -1])
