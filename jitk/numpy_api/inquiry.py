"""Questions about arrays whose answers are Python objects."""

from __future__ import annotations

import operator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import Untraceable
from ..trace.array import Array
from ..trace.number import pin_all
from .operands import is_array, plain
from .registry import rule

if TYPE_CHECKING:
    from ..trace.trace import Trace


def _hollow(value: Any, needs_shape: bool) -> Any:
    """Something of the same type, dtype and shape that holds no data."""
    if type(value) in (list, tuple):
        return type(value)(_hollow(item, True) for item in value)
    if not is_array(value):
        return plain(value)
    element = np.zeros((), value.dtype)
    return (
        element[()] if value.is_scalar else np.broadcast_to(element, value.shape if needs_shape else (1,) * value.ndim)
    )


@rule(
    "shape size ndim result_type promote_types can_cast iscomplexobj isrealobj isscalar iterable common_type",
    makes_arrays=True,
    takes_function=True,
)
def _describe(function: Any, trace: Trace, *args: Any, **kwargs: Any) -> Any:
    if function is np.size:
        return _size(*args, **kwargs)
    return function(
        *(_hollow(arg, function is np.shape) for arg in args), **{k: _hollow(v, True) for k, v in kwargs.items()}
    )


def _size(a: Any, axis: Any = None) -> Any:
    return np.size(_hollow(a, True), operator.index(axis) if is_array(axis) else pin_all(axis))


@rule("broadcast")
def _broadcast(trace: Trace, *operands: Any) -> Any:
    if trace.depth < 2:
        raise Untraceable("jitk does not compile it", "use np.broadcast_shapes or np.broadcast_arrays")
    return SimpleNamespace(shape=np.broadcast_shapes(*map(np.shape, operands)))  # all that NumPy's own code asks of it


@rule(".item .tolist .tobytes .is_integer .as_integer_ratio", is_atomic=False, takes_function=True)
def _to_python(function: Any, trace: Trace, array: Array, *args: Any, **kwargs: Any) -> Any:
    return function(trace.arrays.value_of(array), *args, **kwargs)


@rule("allclose", is_atomic=False)
def _allclose(trace: Trace, *args: Any, **kwargs: Any) -> bool:
    return bool(np.all(np.isclose(*args, **kwargs)))


@rule("array_equal", is_atomic=False)
def _array_equal(trace: Trace, a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    if np.shape(a1) != np.shape(a2):
        return False
    same = np.equal(a1, a2)
    return bool(np.all(same | (np.isnan(a1) & np.isnan(a2)) if equal_nan else same))
