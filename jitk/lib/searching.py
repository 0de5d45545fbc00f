"""Looks numbers up in sorted tables of any length."""

from typing import Any

import numpy as np

from .sorting import sort_in_place

_BATCH = 256  # keys
_MOST_COMPARED = 32  # entries of a table that is not worth sorting


def count_before(table: Any, key: Any, is_right: bool) -> int:
    """Gives `np.searchsorted(table, key)` for a key that is not NaN, by a bisection whose only branch is its loop."""
    start, count = 0, len(table)
    while count > 0:
        half = (count + 1) // 2
        entry = table[start + half - 1].astype(key.dtype)
        start += half * int(entry <= key if is_right else entry < key)
        count //= 2
    return start


def _counts_before(table: Any, keys: Any, is_right: bool) -> Any:
    """Does what `count_before` does for a vector. A batch of keys takes each step together, so their loads overlap."""
    out = np.zeros(len(keys), np.int64)
    for first in range(0, len(keys), _BATCH):
        count, stop = len(table), min(first + _BATCH, len(keys))
        while count > 0:
            half, at = (count + 1) // 2, first
            while at < stop:  # a `for` would get lanes, which gather more slowly
                start = int(out[at])
                entry = table[start + half - 1].astype(keys.dtype)
                out[at] = start + (half & -int(entry <= keys[at] if is_right else entry < keys[at]))
                at += 1
            count //= 2
    return out


def _position_of_nan(table: Any, is_right: bool) -> int:
    return len(table) if is_right else count_before(table, np.float64(np.inf), True)


def searchsorted(table: Any, keys: Any, is_right: bool) -> Any:
    """Gives the positions of the keys, whose dtype can hold the entries of the table."""
    if keys.ndim == 0:
        is_nan = keys.dtype.kind == "f" and np.isnan(keys[()])
        return np.int64(_position_of_nan(table, is_right) if is_nan else count_before(table, keys[()], is_right))
    flat = keys.ravel()
    out = _counts_before(table, flat, is_right)
    if keys.dtype.kind == "f" and np.isnan(flat).any():
        out[np.isnan(flat)] = _position_of_nan(table, is_right)
    return out.reshape(keys.shape)


def digitize(x: Any, bins: Any, is_right: bool) -> Any:
    edges = bins.astype(np.float64)
    if (edges[:-1] <= edges[1:]).all():
        return np.searchsorted(bins, x, "left" if is_right else "right")
    if not (edges[:-1] >= edges[1:]).all():
        raise
    return len(bins) - np.searchsorted(bins[::-1], x, "left" if is_right else "right")


def _interpolated(x: Any, piece: int, knots: Any, heights: Any, left: Any, right: Any) -> Any:
    last = len(knots) - 1
    if np.isnan(x):
        return x if last else np.float64(heights[0])
    if x < knots[0]:
        return left
    if x > knots[last]:
        return right
    if piece == last or knots[piece] == x:
        return heights[piece]
    slope = (heights[piece + 1] - heights[piece]) / (knots[piece + 1] - knots[piece])
    value = slope * (x - knots[piece]) + heights[piece]
    if np.isnan(value):  # where a height is infinite, NumPy tries the other end
        value = slope * (x - knots[piece + 1]) + heights[piece + 1]
    return heights[piece] if np.isnan(value) and heights[piece] == heights[piece + 1] else value


def interp(x: Any, knots: Any, heights: Any, left: Any, right: Any) -> Any:
    """Gives `np.interp` of arrays of float64."""
    if len(knots) == 0 or len(knots) != len(heights):
        raise
    below = heights[0] if left is None else np.float64(left)
    above = heights[len(knots) - 1] if right is None else np.float64(right)
    if x.ndim == 0:
        return _interpolated(x[()], max(count_before(knots, x[()], True) - 1, 0), knots, heights, below, above)
    flat = x.ravel()
    out, counts = np.empty(len(flat)), _counts_before(knots, flat, True)
    for at in range(len(flat)):
        out[at] = _interpolated(flat[at], max(int(counts[at]) - 1, 0), knots, heights, below, above)
    return out.reshape(x.shape)


def isin(elements: Any, tests: Any, is_inverted: bool) -> Any:
    """Says which of the elements are among the tests. Both are of one dtype."""
    flat, table = elements.ravel(), tests.flatten()
    found = np.zeros(len(flat), np.bool_)
    if min(len(table), len(flat)) <= _MOST_COMPARED:
        for at in range(len(flat)):
            found[at] = (table == flat[at]).any()
    else:
        sort_in_place(table)
        counts = _counts_before(table, flat, False)
        for at in range(len(flat)):
            found[at] = table[min(int(counts[at]), len(table) - 1)] == flat[at]
    return (~found if is_inverted else found).reshape(elements.shape)
