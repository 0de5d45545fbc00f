"""Answers questions about arrays whose answers are Python objects."""

from math import prod
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..codegen.graph.sizes import is_checked_equal
from ..codegen.graph.strided import Shape, broadcast_shapes, is_equal
from ..errors import Untraceable
from ..trace.array import Array, Weak
from ..trace.number import plain
from ..trace.trace import Trace
from .operands import as_axes, is_array, leaves
from .registry import rule


def _hollow(value: Any) -> Any:
    """Gives something of the same type, dtype and number of axes that holds no data."""
    if type(value) in (list, tuple):
        return type(value)(map(_hollow, value))
    if not is_array(value):
        return plain(value)
    return np.zeros((), value.dtype)[()] if value.is_scalar else np.zeros((1,) * value.ndim, value.dtype)


@rule(
    "result_type promote_types can_cast iscomplexobj isrealobj isscalar iterable common_type",
    makes_arrays=True,
    takes_function=True,
)
def _describe(function: Any, trace: Trace, *args: Any, **kwargs: Any) -> Any:
    return function(*map(_hollow, args), **{name: _hollow(value) for name, value in kwargs.items()})


@rule("shape", makes_arrays=True)
def _shape(trace: Trace, a: Any) -> Shape:
    if type(a) not in (list, tuple) or not any(map(is_array, leaves(a))):
        return tuple(a.shape) if is_array(a) else np.shape(_hollow(a))
    first, *others = (_shape(trace, item) for item in a)
    if not all(is_equal(first, other) for other in others):
        raise ValueError("the items differ in shape")
    return len(a), *first


@rule("ndim", makes_arrays=True)
def _ndim(trace: Trace, a: Any) -> int:
    return a.ndim if is_array(a) else len(_shape(trace, a))


@rule("size", makes_arrays=True)
def _size(trace: Trace, a: Any, axis: Any = None) -> int:
    shape = _shape(trace, a)
    np.size(np.zeros((1,) * len(shape)), axis)  # releases differ in what they take
    return prod(shape[along] for along in as_axes(axis, len(shape)))


@rule("broadcast")
def _broadcast(trace: Trace, *operands: Any) -> Any:
    if trace.depth < 2:
        raise Untraceable("jitk does not compile it", "use np.broadcast_shapes or np.broadcast_arrays")
    return SimpleNamespace(shape=broadcast_shapes(*map(np.shape, operands)))  # all that NumPy's own code asks of it


@rule(".item .tolist .tobytes .is_integer .as_integer_ratio", is_atomic=False, takes_function=True)
def _to_python(function: Any, trace: Trace, array: Array, *args: Any, **kwargs: Any) -> Any:
    if function.__name__ == "item" and array.is_scalar and array.dtype.kind in "iuf" and not (args or kwargs):
        return trace.number_from(array, float if array.dtype.kind == "f" else int)
    if function.__name__ in ("item", "tolist") and trace.takes_regions and trace.arrays.known(array) is None:
        raise Untraceable("it makes Python's own numbers")
    return function(trace.arrays.value_of(array), *args, **kwargs)


def _as_bool(trace: Trace, truth: Any) -> Any:
    """Gives the truth as Python's own `bool`, which within a compiled loop can be a run-time value."""
    return Weak.of(truth) if trace.region else bool(truth)


@rule("allclose", is_atomic=False)
def _allclose(trace: Trace, *args: Any, **kwargs: Any) -> Any:
    return _as_bool(trace, np.all(np.isclose(*args, **kwargs)))


@rule("array_equal", is_atomic=False)
def _array_equal(trace: Trace, a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    with trace.within_rule():
        shapes = np.shape(a1), np.shape(a2)
    if len(shapes[0]) != len(shapes[1]) or not all(map(is_checked_equal, *shapes)):
        return False
    same = np.equal(a1, a2)
    return _as_bool(trace, np.all(same | (np.isnan(a1) & np.isnan(a2)) if equal_nan else same))
