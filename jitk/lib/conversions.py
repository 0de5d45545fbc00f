"""Makes arrays of nested lists and of lists of arrays, as NumPy does, and lists of arrays' elements."""

from __future__ import annotations

from typing import Any

import numpy as np


def _shape_of(items: Any) -> Any:
    if isinstance(items, np.ndarray):
        return items.shape
    if not isinstance(items, list | tuple):
        return ()
    if not len(items):  # the rest of the shape is unknown
        raise
    return (len(items), *_shape_of(items[0]))


def _fill(array: Any, items: Any, deciding: Any) -> bool:
    """Copies the items, and says whether one of them has one of the `deciding` types."""
    if isinstance(items, np.ndarray):
        if items.shape != array.shape:
            raise
        array[...] = items
        return False
    if len(items) != len(array):
        raise
    is_decided = False
    for position, item in enumerate(items):
        if array.ndim > 1:
            is_decided |= _fill(array[position], item, deciding)
        else:
            array[position] = item
            is_decided |= deciding is not None and isinstance(item, deciding)
    return is_decided


def array_of(items: Any, dtype: Any, deciding: Any, may_be_empty: bool) -> Any:
    array = np.empty((len(items),) if may_be_empty else _shape_of(items), dtype)
    if not _fill(array, items, deciding) and deciding is not None and len(items):
        raise
    return array


def stacked(arrays: Any, dtype: Any) -> Any:
    _require_c_order(arrays)
    return array_of(arrays, dtype, None, False)


def _require_c_order(arrays: Any) -> None:
    """Leaves the case to NumPy if that would give the result another order of the axes."""
    if not len(arrays) or arrays[0].ndim < 1:
        raise
    for axis in range(arrays[0].ndim - 1):
        if abs(arrays[0].strides[axis]) < abs(arrays[0].strides[axis + 1]):
            raise


def concatenated(arrays: Any, dtype: Any) -> Any:
    _require_c_order(arrays)
    joined, start = np.empty((sum(len(array) for array in arrays), *arrays[0].shape[1:]), dtype), 0
    for array in arrays:
        _fill(joined[start : start + len(array)], array, None)
        start += len(array)
    return joined


def list_of(array: Any) -> Any:
    return [item.item() if array.ndim == 1 else list_of(item) for item in array]
