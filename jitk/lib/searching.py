"""Looks numbers up in sorted tables of any length."""

from typing import Any

import numpy as np

from .sorting import sort_in_place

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


def position_in(table: Any, key: Any, is_right: bool) -> int:
    """Gives `np.searchsorted(table, key)`."""
    if key.dtype.kind == "f" and np.isnan(key):
        return len(table) if is_right else count_before(table, np.float64(np.inf), True)
    return count_before(table, key, is_right)


def searchsorted(table: Any, keys: Any, is_right: bool) -> Any:
    """Gives the positions of the keys, whose dtype can hold the entries of the table."""
    if keys.ndim == 0:
        return np.int64(position_in(table, keys[()], is_right))
    flat = keys.ravel()
    out = np.empty(len(flat), np.int64)
    for at in range(len(flat)):
        out[at] = position_in(table, flat[at], is_right)
    return out.reshape(keys.shape)


def digitize(x: Any, bins: Any, is_right: bool) -> Any:
    edges = bins.astype(np.float64)
    if (edges[:-1] <= edges[1:]).all():
        return np.searchsorted(bins, x, "left" if is_right else "right")
    if not (edges[:-1] >= edges[1:]).all():
        raise
    return len(bins) - np.searchsorted(bins[::-1], x, "left" if is_right else "right")


def _interpolated(x: Any, knots: Any, heights: Any, left: Any, right: Any) -> Any:
    last = len(knots) - 1
    if np.isnan(x):
        return x if last else np.float64(heights[0])
    if x < knots[0]:
        return left
    if x > knots[last]:
        return right
    piece = max(count_before(knots, x, True) - 1, 0)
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
        return _interpolated(x[()], knots, heights, below, above)
    flat = x.ravel()
    out = np.empty(len(flat))
    for at in range(len(flat)):
        out[at] = _interpolated(flat[at], knots, heights, below, above)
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
        for at in range(len(flat)):
            found[at] = table[min(count_before(table, flat[at], False), len(table) - 1)] == flat[at]
    return (~found if is_inverted else found).reshape(elements.shape)
