"""Holds the rules on one-dimensional tables: convolution, search and interpolation."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..codegen.graph.sizes import rounded_up, smaller
from ..errors import Untraceable
from ..trace.array import Weak
from ..trace.trace import Trace
from .operands import as_array, option, result_type, take_unchecked
from .registry import rule

_FIRST_BLOCKS = 16


def _slide(signal: Any, taps: Any, mode: str) -> Any:
    """Gives dot products of `taps` with each stretch of a signal that is at least as long."""
    size = taps.size
    margins = {"valid": (0, 0), "same": (size // 2, size - size // 2 - 1), "full": (size - 1, size - 1)}
    before, after = option(margins, mode)
    inner = sliding_window_view(signal, size) @ taps

    def overhanging(stretch: Any, widths: tuple[int, int]) -> Any:
        # Products with the padding are left out, not taken as zero: a tap may be infinite.
        is_real = sliding_window_view(np.pad(np.ones(size - 1, bool), widths), size)
        return np.sum(sliding_window_view(np.pad(stretch, widths), size) * taps, 1, inner.dtype, where=is_real)

    head = [overhanging(signal[: size - 1], (before, 0))] if before else []
    tail = [overhanging(signal[1 - size :], (0, after))] if after else []
    return np.concatenate([*head, inner, *tail]) if head or tail else inner


def _vectors(trace: Trace, *operands: Any) -> list[Any]:
    arrays = [as_array(trace, operand) for operand in operands]
    if any(array.ndim != 1 or not array.size for array in arrays):
        raise Untraceable("jitk compiles it for one-dimensional arrays that are not empty")
    if region := trace.region:
        for array in arrays:
            region.assume_within(array.size, 1, 2**63)
    return [array.astype(result_type(*arrays), copy=False) for array in arrays]


@rule("convolve")
def _convolve(trace: Trace, a: Any, v: Any, mode: str = "full") -> Any:
    signal, taps = sorted(_vectors(trace, a, v), key=np.size, reverse=True)
    return _slide(signal, taps[::-1], mode)


@rule("correlate")
def _correlate(trace: Trace, a: Any, v: Any, mode: str = "valid") -> Any:
    first, second = _vectors(trace, a, v)
    if first.size >= second.size:
        return _slide(first, second.conj(), mode)
    return _slide(second.conj(), first, mode)[::-1].copy()


def _count_before(table: Any, is_before: Any) -> Any:
    """Gives how many leading entries of the table satisfy `is_before`, by a bisection without branches.

    Its first steps compare with evenly spaced entries instead, which all lanes share and which wait for nothing.
    """
    step = max(rounded_up(table.size) // (2 if table.tracer.region else _FIRST_BLOCKS), 1)
    last, count = table.size - step, np.zeros((), table.dtype if table.dtype.char in "fd" else np.int32)[()]
    for place in range(step, table.size if type(table.size) is int else rounded_up(table.size), step):
        count = count + is_before(table[smaller(place, last)])
    start = np.minimum(count.astype(np.int32) * np.int64(step), last)
    while step := step // 2:
        start = start + is_before(take_unchecked(table, start + step)) * np.int64(step)
    return start + is_before(take_unchecked(table, start))


@rule("searchsorted .searchsorted")
def _searchsorted(trace: Trace, a: Any, v: Any, side: str = "left", sorter: None = None) -> Any:
    (table,), keys = _vectors(trace, a), _keys(trace, v)
    dtype = result_type(table, keys)
    if sorter is not None or dtype.kind == "c":
        raise Untraceable("jitk compiles it for a real array that is sorted already", "sort the array first")
    table, keys = table.astype(dtype, copy=False), keys.astype(dtype, order="C", copy=False)
    is_right = option({"left": False, "right": True}, side)
    count = _count_before(table, lambda entry: entry <= keys if is_right else entry < keys)
    if dtype.kind != "f":
        return count
    # Each step waits for the last, so NaN, which comes after all numbers, is dealt with once.
    place_of_nan = np.int64(0) + table.size if is_right else _count_before(table, lambda entry: entry == entry)
    return np.maximum(count, (keys != keys) * place_of_nan)


def _keys(trace: Trace, value: Any) -> Any:
    """Gives what is looked up as an array. A Python number has its full precision here, whatever the table's is."""
    keys = as_array(trace, value)
    return keys.viewed(keys.layout) if type(keys) is Weak else keys


@rule("interp")
def _interp(trace: Trace, x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: None = None) -> Any:
    (knots,), (heights,) = _vectors(trace, xp), _vectors(trace, fp)
    if period is not None or np.ndim(left) or np.ndim(right) or knots.size < 2 or heights.size != knots.size:
        raise Untraceable("jitk compiles it for two or more points, without a period")
    at, knots, heights = (y.astype(float, "C", "safe") for y in (_keys(trace, x), knots, heights))
    piece = np.clip(_count_before(knots, lambda knot: knot <= at) - 1, 0, knots.size - 2)
    (x0, x1), (y0, y1) = ([take_unchecked(table, piece + n) for n in (0, 1)] for table in (knots, heights))
    slope = take_unchecked(np.diff(heights) / np.diff(knots), piece)
    # Where an infinite height makes one formula NaN, NumPy tries the others.
    value = slope * (at - x0) + y0
    value = np.where(np.isnan(value), slope * (at - x1) + y1, value)
    value = np.where(np.isnan(value) & (y0 == y1), y0, value)
    for knot, height in ((x0, y0), (knots[-1], heights[-1])):
        if trace.differentiates:  # the same number, with the slope of the piece
            height = height + np.where(np.isfinite(slope), slope, 0) * (at - knot)
        value = np.where(at == knot, height, value)
    value = np.where(at < knots[0], heights[0] if left is None else np.float64(left), value)
    value = np.where(at > knots[-1], heights[-1] if right is None else np.float64(right), value)
    value = np.where(np.isnan(at), at, value)
    return value if at.ndim else value[()]
