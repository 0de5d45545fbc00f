"""Holds the rules that pick or place elements by a mask, and those that count them into bins."""

import operator
from typing import Any

import numpy as np

from ..codegen.graph.dtypes import BOOL, FLOAT64, INT64
from ..errors import Untraceable
from ..trace.guesses import guessed
from ..trace.number import pin_all
from ..trace.trace import Trace
from .operands import as_array, assign, is_array, take_unchecked, writable
from .registry import rule
from .selection import is_selection

_MOST_BINS = 1 << 16


@rule("extract")
def _extract(trace: Trace, condition: Any, arr: Any) -> Any:
    mask, values = np.ravel(as_array(trace, condition)), np.ravel(as_array(trace, arr))
    if mask.shape != values.shape:
        raise Untraceable("jitk compiles it for a condition with as many elements as the array")
    return values[mask.astype(BOOL)]


@rule("place")
def _place(trace: Trace, arr: Any, mask: Any, vals: Any) -> None:
    target, chosen = writable(arr), as_array(trace, mask).astype(BOOL)
    if is_array(vals) and not np.can_cast(vals.dtype, target.dtype):
        raise TypeError("the values do not fit")
    if is_selection(vals) and vals.ndim == 1 and vals.full.size == target.size and vals.has_mask(chosen.ravel(), 0):
        return assign(target, vals.full.reshape(target.shape), chosen.reshape(target.shape))
    values: Any = np.ravel(as_array(trace, vals, target.dtype))
    if not values.size or chosen.size != target.size or not target.size:
        raise Untraceable("jitk compiles it for arrays that are not empty")
    if values.size != 1 and not (values.size == target.size and guessed(trace, np.all(chosen))):
        values = take_unchecked(values, np.maximum(np.cumsum(chosen) - 1, 0) % values.size)
    return assign(target, values[0] if values.size == 1 else values.reshape(target.shape), chosen.reshape(target.shape))


@rule("histogram")
def _histogram(trace: Trace, a: Any, bins: Any = 10, range: Any = None) -> Any:
    """Counts elements into equal bins. As in NumPy, the edges decide on an element that is within rounding of one."""
    is_selected = is_selection(a) and a.ndim == 1
    values: Any = np.ravel(a.full if is_selected else as_array(trace, a))
    if values.dtype != FLOAT64 or range is None or is_array(bins) or any(map(is_array, [range, *range])):
        raise Untraceable("jitk compiles it for float64, a number of bins and a range")
    if (count := operator.index(bins)) > _MOST_BINS:
        raise Untraceable(f"jitk compiles it for up to {_MOST_BINS} bins")
    known = np.histogram_bin_edges(np.zeros(1), count, pin_all(range))
    edges, first, last = as_array(trace, known), float(known[0]), float(known[-1])
    is_inside = (values >= first) & (values <= last) & (np.ravel(a.selector) if is_selected else True)
    places = np.minimum((np.where(is_inside, values, first) - first) / (last - first) * count, count - 1).astype(
        np.int32
    )
    places = places.astype(INT64) - (is_inside & (values < take_unchecked(edges, places.astype(INT64))))
    places += (values >= take_unchecked(edges, places + 1)) & (places != count - 1)
    counts = np.zeros_like(places, shape=count + 1)
    np.add.at(counts, np.where(is_inside, places, count).astype(np.uint16 if count < 2**16 else INT64), 1)
    return counts[:count].copy(), edges.copy()
