"""Stands in for a `Series` or a `DataArray`. Element-wise work is compiled, and any other is a foreign call.

The library does each operation on the first element too. That gives the result's name, and shows if it differs from
NumPy in the dtype.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..numpy_api.operands import is_array
from ..replay.printer import ARITHMETIC, COMPARISONS
from ..replay.records import Computed, Constant, Source
from ..trace.array import Array, Weak
from ..trace.number import is_scalar, plain
from ..trace.trace import Trace
from .guardable import is_constant
from .labels import Labels
from .proxy import SPECIAL_METHODS

_LIBRARY_OVERHEAD = 25.0  # microseconds for each operation
_UNARY = {"neg": operator.neg, "abs": operator.abs, "invert": operator.invert}
# pandas has rules of its own for these: on a zero divisor, and on integers as booleans.
_NOT_ON_NUMBERS = (operator.and_, operator.or_, operator.xor, np.bitwise_and, np.bitwise_or, np.bitwise_xor)
_NEVER = (operator.floordiv, operator.mod, np.floor_divide, np.remainder)
_OPERATORS = (*_UNARY.values(), *(getattr(operator, f"__{name}__") for name in (*ARITHMETIC, *COMPARISONS)))


class Labelled:
    __slots__ = ("_labels", "_like", "_model", "_real", "_source", "_trace", "_values")

    def __init__(self, trace: Trace, labels: Labels, model: Any, source: Source, values: Array, like: Any) -> None:
        """Takes its labels from `model`, which a replay finds in `source`, and its name from `like`."""
        for name, value in zip(self.__slots__, (labels, like, model, None, source, trace, values), strict=True):
            object.__setattr__(self, name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._model)

    def __getattr__(self, name: str) -> Any:
        if _is_traced(self) and name in ("shape", "ndim", "size", "dtype"):
            return getattr(self._values, name)
        if _is_traced(self) and name == "values" and self._real is self._model:
            return self._values.viewed(self._values.layout) if hasattr(self._model, "iloc") else self._values
        return _call(self, getattr, self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        _call(self, setattr, self, name, value)

    def __len__(self) -> int:
        return len(self._values) if _is_traced(self) else len(real_of(self))

    def __array_ufunc__(self, ufunc: np.ufunc, how: str, *args: Any, **kwargs: Any) -> Any:
        return self._trace.call(ufunc if how == "__call__" else getattr(ufunc, how), args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._trace.call(function, args, kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        self._trace.give_up("code that jitk cannot see into asked for an array's memory")
        return np.array(real_of(self), dtype, copy=copy)


def _call(labelled: Labelled, function: Callable[..., Any], *args: Any) -> Any:
    return labelled._trace.call(function, args, {})


def _is_traced(labelled: Labelled) -> bool:
    """Says whether work on it is still compiled. That ends once foreign code could have changed the real object."""
    return labelled._trace.takes_stages and labelled._trace.script.is_replayable  # type: ignore[no-any-return]


def entered(trace: Trace, labels: Labels, value: Any, source: Source, name: str) -> Labelled | None:
    script = trace.script
    if not is_constant(traits := labels.traits(value)):
        return None
    script.require_type(source, type(value))
    script.require_equal(script.computed(labels.traits, source), traits)
    values = trace.capture.enter(labels.values(value), script.computed(labels.values, source), name)
    made = Labelled(trace, labels, value, source, values, labels.first_of(value))
    object.__setattr__(made, "_real", value)
    return made


def real_of(labelled: Labelled) -> Any:
    """Gives the real `Series` or `DataArray`. All pending work must have been run."""
    if labelled._real is None:
        values = labelled._trace.capture.leave(labelled._values)
        object.__setattr__(labelled, "_real", labelled._labels.rebuilt(labelled._model, values, labelled._like))
    return labelled._real


def expressed(labelled: Labelled, express: Callable[[Any], Source]) -> Source:
    if labelled._real is labelled._model:
        return labelled._source  # type: ignore[no-any-return]
    return Computed(labelled._labels.rebuilt, labelled._source, express(labelled._values), Constant(labelled._like))


def _miniature(operand: Any) -> Any:
    if type(operand) is Labelled:
        first = operand._labels.first_of(operand._model)
        return operand._labels.rebuilt(first, np.ones(first.shape, operand._values.dtype), operand._like)
    if not is_array(operand):
        return plain(operand)
    return operand.__class__(1) if operand.is_scalar else np.ones((1,) * operand.ndim, operand.dtype)


def _is_elementwise(function: Any, values: list[Any]) -> bool:
    is_known = function in _OPERATORS or (type(function) is np.ufunc and not function.signature and function.nout == 1)
    if function in _NOT_ON_NUMBERS:
        return all(is_array(x) and x.dtype.kind == "b" for x in values)
    return (is_known and function not in _NEVER and len(values) <= getattr(function, "nin", 2)) or function is np.where


def applied(trace: Trace, function: Any, args: tuple[Any, ...]) -> Any:
    """Traces an element-wise call. Gives None if the library itself must make it."""
    given = [x for x in args if type(x) is Labelled]
    values = [x._values if type(x) is Labelled else x for x in args]
    if not given or not all(map(_is_traced, given)) or not all(is_array(x) or is_scalar(x) for x in values):
        return None
    first, script = given[0], trace.script
    labels, shape = first._labels, first._values.layout.shape
    fits = all(x.layout.shape in ((), shape) and type(x) is not Weak for x in values if is_array(x))
    if not (fits and _is_elementwise(function, values)) or any(x._labels is not labels for x in given):
        return None
    for other in (x for x in given if x._source is not first._source):
        are_same = labels.are_same(first._model, other._model)
        script.require_same(script.computed(labels.are_same, first._source, other._source), are_same)
        if not are_same:
            return None
    try:
        with np.errstate(all="ignore"):
            like = function(*map(_miniature, args))
            bare = function(*map(_miniature, values))
    except Exception:
        return None
    if like.dtype != bare.dtype or type(like) is np.ndarray:
        return trace.call(function, tuple(values), {}) if like.dtype == bare.dtype and len(args) == 3 else None
    if not labels.are_identical(like, labels.rebuilt(labels.first_of(first._model), bare, like)):
        return None
    trace.ledger.numpy_overhead += _LIBRARY_OVERHEAD
    return Labelled(trace, labels, first._model, first._source, trace.call(function, tuple(values), {}), like)


def _install() -> None:
    for name in {*SPECIAL_METHODS} - {*vars(Labelled), "__call__", "__next__", "__fspath__", "__index__"}:
        setattr(Labelled, name, lambda self, *args, name=name: _call(self, _by_name, name, self, *args))
    for name in (*ARITHMETIC, *COMPARISONS):
        function = getattr(operator, f"__{name}__")
        setattr(Labelled, f"__{name}__", lambda self, other, f=function: _call(self, f, self, other))
        if name in ARITHMETIC:
            setattr(Labelled, f"__r{name}__", lambda self, other, f=function: _call(self, f, other, self))
    for name, function in _UNARY.items():
        setattr(Labelled, f"__{name}__", lambda self, f=function: _call(self, f, self))


def _by_name(name: str, owner: Any, *args: Any) -> Any:
    if (method := getattr(type(owner), name, None)) is None:
        raise TypeError(f"a {type(owner).__name__} has no {name}")
    return method(owner, *args)


_install()
