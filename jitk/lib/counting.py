"""Finds the distinct elements of a vector, and counts elements into bins."""

from typing import Any

import numpy as np

from .searching import count_before
from .sorting import order_of, precedes, sorted_copy


def _is_first_of_its_kind(ranked: Any) -> Any:
    is_first = np.ones(len(ranked), np.bool_)
    for at in range(1, len(ranked)):
        is_first[at] = precedes(ranked[at - 1], ranked[at])
    return is_first


def unique(array: Any, with_index: bool, with_inverse: bool, with_counts: bool) -> Any:
    values = array.flatten()
    if with_index or with_inverse:
        order = order_of(values, with_index)
        ranked = values[order]
    else:
        ranked = sorted_copy(values, False)
    is_first = _is_first_of_its_kind(ranked)
    if not (with_index or with_inverse or with_counts):
        return ranked[is_first]
    starts = np.flatnonzero(is_first)
    found: tuple[Any, ...] = (ranked[starts],)
    if with_index:
        found = (*found, order[starts])
    if with_inverse:
        inverse, group = np.empty(len(values), np.int64), -1
        for at in range(len(values)):
            group += int(is_first[at])
            inverse[order[at]] = group
        found = (*found, inverse.reshape(array.shape))
    if with_counts:
        counts = np.empty(len(starts), np.int64)
        for at in range(len(starts)):
            counts[at] = (int(starts[at + 1]) if at + 1 < len(starts) else len(values)) - int(starts[at])
        found = (*found, counts)
    return found


def bincount(x: Any, weights: Any, minlength: Any) -> Any:
    bins = x.astype(np.int64)  # a copy, which no other thread can change after its check
    if bins.min(initial=0) < 0 or minlength < 0:
        raise
    if weights is not None and (len(weights) != len(bins) or len(bins) == 0):  # NumPy then gives integers
        raise
    highest = int(bins.max(initial=-1))
    if highest >= 2**46:
        raise
    counts = np.zeros(max(highest + 1, int(minlength)), np.int64 if weights is None else np.float64)
    for at in range(len(bins)):
        counts[bins[at]] += 1 if weights is None else weights[at]
    return counts


def equal_bins(values: Any, count: int, ends: Any) -> Any:
    """Gives the edges of `np.histogram(values, count, ends)`."""
    if ends is not None:
        first, last = float(ends[0]), float(ends[1])
    elif len(values) == 0:
        first, last = 0.0, 1.0
    else:
        first, last = float(values.min()), float(values.max())
    if first == last:
        first, last = first - 0.5, last + 0.5
    if count < 1 or not 0 < last - first < np.inf:
        raise
    edges = np.linspace(first, last, count + 1)
    if not (edges[:-1] < edges[1:]).all():
        raise
    return edges


def histogram(values: Any, edges: Any, are_equal: bool, weights: Any) -> Any:
    """Counts the values between each edge and the next. The last bin has both of its edges."""
    last = len(edges) - 1
    if last < 1 or (weights is not None and len(weights) != len(values)):
        raise
    if not are_equal and not (edges[:-1] <= edges[1:]).all():
        raise
    counts = np.zeros(last, np.int64 if weights is None else np.float64)
    low, high = edges[0], edges[last]
    scale = last / (high - low) if are_equal else 0
    if not np.isfinite(scale):
        raise
    for at in range(len(values)):
        value = values[at]
        if (low <= value) & (value <= high):
            place = min(int(np.int64((value - low) * scale)), last - 1) if are_equal else 0
            # The edges decide on a value that is within rounding of one.
            if not (are_equal and (edges[place] <= value) & (value < edges[place + 1])):
                place = min(max(count_before(edges, value, True) - 1, 0), last - 1)
            counts[place] += 1 if weights is None else weights[at]
    return counts
