"""Runs NumPy's and SciPy's own code for arrays that are on a GPU: on copies, whose changes then go to the GPU."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..numpy_api import find_rule
from ..runtime.cuda.device_arrays import DeviceArray, Home, describe, is_on_device
from ..trace.memory import Real, is_supported
from .provenance import package_of


class _Copy(NamedTuple):
    original: DeviceArray
    contents: Real
    before: bytes
    array: Real


def where_it_can_run(function: Any, home: Home | None) -> Any:
    """Wraps a function of NumPy's or SciPy's. Any other gets the device's own arrays, as it does without `@jit`."""
    if home and (package_of(function) in ("numpy", "scipy") or find_rule(function)):
        return partial(_on_host, home, function)
    return function


def _within(function: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is dict:
        return {key: _within(function, item) for key, item in value.items()}
    if type(value) is not list and not isinstance(value, tuple):
        return function(value)
    items = [_within(function, item) for item in value]
    if all(new is old for new, old in zip(items, value, strict=True)):
        return value
    if not isinstance(value, tuple):
        return items
    made = tuple.__new__(type(value), items)
    getattr(made, "__dict__", {}).update(getattr(value, "__dict__", {}))  # as SciPy's results have
    return made


def _on_host(home: Home, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    copies: dict[int, _Copy] = {}

    def fetched(value: Any) -> Any:
        if not is_on_device(value):
            return value
        if id(value) not in copies:
            contents = (original := describe(value)).downloaded()
            copies[id(value)] = _Copy(original, contents, contents.tobytes(), original.over(contents))
        return copies[id(value)].array

    def returned(value: Any) -> Any:
        if type(value) is not np.ndarray or not is_supported(value.dtype):
            return value
        for original, contents, _, array in copies.values():
            if value is array:
                return original.handle
            if np.may_share_memory(value, contents):
                offset = value.ctypes.data - contents.ctypes.data
                return original.viewed(value.shape, value.dtype, offset, value.strides).handle
        return home.placed(value)

    try:
        result = function(*_within(fetched, args), **_within(fetched, kwargs))
    finally:
        for original, contents, before, _ in copies.values():
            if contents.tobytes() != before:
                original.overwrite(contents)
    return _within(returned, result)
