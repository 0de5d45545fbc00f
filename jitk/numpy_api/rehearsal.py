"""Lets NumPy try a call on miniatures of its arrays, so that a rule takes no options that NumPy would refuse."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..codegen.graph.dtypes import DType
from ..codegen.graph.strided import Shape
from ..runtime.internals import NO_VALUE
from ..trace.array import Weak
from ..trace.number import plain
from .operands import is_array
from .order import from_outline, outline_of
from .selection import is_selection

_OPTIONS = (bool, int, float, complex, str, type, np.generic, np.dtype, type(None), type(...), type(NO_VALUE))


class _Small(NamedTuple):
    outline: tuple[Shape, Shape]
    dtype: DType
    is_scalar: bool


class _NoMiniature(Exception):
    pass


def rehearse(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    with suppress(_NoMiniature):
        _rehearse(function, _shrunk(tuple(args)), tuple(kwargs), _shrunk(tuple(kwargs.values())))


def _shrunk(value: Any) -> tuple[type, Any]:
    """Gives a key for the value. It holds the type, since True equals 1."""
    if type(value) is tuple or (type(value) is list and all(map(is_array, value))):
        return type(value), tuple(map(_shrunk, value))
    if issubclass(type(value), Weak):
        return value.__class__, value.__class__(1)
    if is_array(value) and not is_selection(value):
        return _Small, _Small(outline_of(value.layout), value.dtype, value.is_scalar)
    if is_array(value) or not issubclass(type(plain(value)), _OPTIONS):
        raise _NoMiniature
    return type(plain(value)), plain(value)


def _made(key: tuple[type, Any]) -> Any:
    kind, value = key
    if kind is not _Small:
        return kind(map(_made, value)) if kind in (tuple, list) else value
    array = from_outline(value.outline, value.dtype).copy(order="K")
    array[...] = array.dtype.kind not in "iu"  # a mask selects something, and an index is in range
    return array[()] if value.is_scalar else array


@lru_cache(maxsize=4096)
def _rehearse(function: Any, args: tuple[type, Any], names: tuple[str, ...], values: tuple[type, Any]) -> None:
    given = _made(args)
    if function.__name__ in ("mean", "nanmean") and any(type(x) is np.ndarray and not x.size for x in given):
        return  # NumPy would warn of an empty slice, from a line of ours
    with np.errstate(all="ignore"):
        function(*given, **dict(zip(names, _made(values), strict=True)))
