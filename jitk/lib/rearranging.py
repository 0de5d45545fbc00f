"""Picks, repeats and moves the items of an array along an axis, by amounts that are known only at run time."""

from typing import Any

import numpy as np

from .ranges import positions


def repeat(array: Any, repeats: Any, axis: int) -> Any:
    """Gives `np.repeat`, for one count or for a vector with one for each item."""
    length = array.shape[axis]
    if repeats.ndim and len(repeats) != length and len(repeats) != 1:
        raise
    counts = np.empty(length, np.int64)
    for at in range(length):
        counts[at] = repeats[min(at, len(repeats) - 1)] if repeats.ndim else repeats[()]
    if (repeats < 0).any() or counts.min(initial=0) < 0 or counts.sum(dtype=np.float64) > 2**46:
        raise
    sources, filled = np.empty(int(counts.sum()), np.int64), 0
    for at in range(length):
        for _ in range(counts[at]):
            sources[filled] = at
            filled += 1
    return np.take(array, sources, axis)


def tile(vector: Any, count: Any) -> Any:
    out = np.empty((count, len(vector)), vector.dtype)
    out[...] = vector
    return out.reshape(-1)


def roll(array: Any, shift: Any, axis: int) -> Any:
    out, length = np.empty_like(array), array.shape[axis]
    cut = int(shift) % max(length, 1)
    source, target = np.moveaxis(array, axis, 0), np.moveaxis(out, axis, 0)
    target[cut:] = source[: length - cut]
    target[:cut] = source[length - cut :]
    return out


def _within(index: Any, length: int, last: int) -> int:
    if not -length <= index <= last:
        raise
    return int(index) + length if index < 0 else int(index)


def delete_one(array: Any, index: Any, axis: int) -> Any:
    length = array.shape[axis]
    gap, kept = _within(index, length, length - 1), positions(length - 1)
    return np.take(array, kept + (kept >= gap), axis)


def delete(array: Any, indices: Any, axis: int) -> Any:
    """Gives `np.delete` for a vector of positions, or for a mask."""
    length = array.shape[axis]
    if indices.dtype.kind == "b":
        if len(indices) != length:
            raise
        return np.compress(~indices, array, axis)
    is_kept = np.ones(length, np.bool_)
    for at in range(len(indices)):
        is_kept[_within(indices[at], length, length - 1)] = False
    return np.compress(is_kept, array, axis)


def insert(vector: Any, index: Any, values: Any) -> Any:
    """Gives `np.insert` of a vector of values at one position."""
    gap = _within(index, len(vector), len(vector))
    return np.concatenate((vector[:gap], values, vector[gap:]))


def array_equal(first: Any, second: Any) -> bool:
    return first.shape == second.shape and bool((first == second).all())
