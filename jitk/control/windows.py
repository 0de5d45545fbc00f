"""Makes real arrays over the memory that a region has worked on."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..runtime import internals
from ..trace.memory import Real, Window


def memory_at(address: int, count: int, dtype: Any) -> Real:
    """Gives a view of so many elements at an address. It keeps nothing alive."""
    size = count * np.dtype(dtype).itemsize
    return np.frombuffer(internals.ffi.buffer(internals.ffi.cast("char *", address), size) if size else b"", dtype)


def by_address(arrays: Any) -> dict[int, list[Real]]:
    """Groups arrays by the address of their lowest byte."""
    starts: dict[int, list[Real]] = {}
    for array in arrays:
        starts.setdefault(np.lib.array_utils.byte_bounds(array)[0], []).append(array)
    return starts


def bytes_spanned(array: Real | Window) -> int:
    spans = [(extent - 1) * abs(stride) for extent, stride in zip(array.shape, array.strides, strict=True)]
    return 0 if 0 in array.shape else sum(spans) + array.dtype.itemsize


def view_of(memory: Real, window: Window) -> Real:
    view: Real = window.over(memory, bytes_spanned(memory))
    return view


def array_within(inputs: list[Real], window: Window, is_whole: bool) -> Real:
    """Gives the array at a window on inputs that all begin at one address, as `a` and `a.T` do."""
    steps = [stride for stride, extent in zip(window.strides, window.shape, strict=True) if extent > 1]
    for array in inputs if is_whole else ():
        own_steps = [stride for stride, extent in zip(array.strides, array.shape, strict=True) if extent > 1]
        if (array.shape, array.dtype) == (window.shape, window.dtype) and (own_steps == steps or not array.size):
            return array
    return view_of(max(inputs, key=lambda x: (x.flags.writeable >= window.is_writeable, bytes_spanned(x))), window)
