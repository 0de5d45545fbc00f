"""Defines the stand-ins for numbers that come from outside the function.

Arithmetic among them stays in Python, and is repeated on each replay. Any use that needs the value itself pins it.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..codegen.graph.sizes import Size, hint
from ..replay.printer import ARITHMETIC, COMPARISONS
from ..replay.records import Source
from .arrays import NEEDS_VALUE
from .marker import MetAheadOfLoop
from .memory import is_supported
from .unmodelled import stop_tracing

if TYPE_CHECKING:
    from .trace import Trace

# Beyond this many results, a loop is doing scalar arithmetic, and its inputs are pinned instead.
_MOST_DERIVED = 4096
_TYPED_BY_OPERANDS = [getattr(operator, f"__{name}__") for name in ARITHMETIC if name != "pow"]
_TESTS = [bool, *(getattr(operator, name) for name in COMPARISONS)]
_NEVER_WARN = [*_TESTS, float, int, complex, getattr, operator.index]
# Methods of NumPy's scalars. On the real scalar they would give an array that the trace cannot see.
_MAKE_ARRAYS = {"ravel", "flatten", "reshape", "repeat", "take", "compress", "choose"}
_MAKE_ARRAYS |= {"cumsum", "cumprod", "argsort", "clip", "searchsorted"}
ON_SIZES: dict[Any, Any] = {np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul}
ON_SIZES |= {f: f for f in (*ON_SIZES.values(), operator.floordiv, operator.mod, operator.neg)}


def is_number(value: Any) -> bool:
    """Says whether this is a real number object that may become a run-time parameter. Booleans steer, so may not."""
    kind = type(value)
    return kind in (float, int, complex) or (issubclass(kind, np.number) and is_supported(value.dtype))


def is_named_nan(value: Any) -> bool:
    """Says whether it is one of the two NaNs that programs use as markers, and find again with `is` or `in`."""
    return value is np.nan or value is math.nan


def is_scalar(value: Any) -> bool:
    return type(value) in (Number, Size, bool, np.bool_) or is_number(value)


class Number:
    # Duck typing must find no `value` or `name` here, since a number has none.
    __slots__ = ("as_size", "concrete", "follows_sizes", "label", "made_by", "source", "tracer")

    def __init__(self, trace: Trace, value: Any, source: Source, name: str = "") -> None:
        self.tracer = trace
        self.concrete = value
        self.source = source
        self.label = name
        self.made_by: tuple[Any, ...] = ()  # a function and its arguments
        self.follows_sizes = False  # it is derived from one that is a symbol
        self.as_size: int | None = None

    def is_a_size(self, depth: int = 8) -> bool:
        """Says whether it is made of sizes and constants alone, so that it can be compared as a size."""
        if type(self.concrete) is not int or not self.follows_sizes or not depth:
            return False
        function, *operands = self.made_by or (operator.add,)
        return function in ON_SIZES and all(
            type(x) is int or (type(x) is Number and x.is_a_size(depth - 1)) for x in operands
        )

    def pinned(self) -> Any:
        if (
            self.follows_sizes
            and isinstance(self.concrete, float | np.floating)
            and self.tracer.script.is_late(self.source)
        ):
            self.tracer.needs_python(*NEEDS_VALUE)  # the next call would hardly find the same
        if self.follows_sizes and self.tracer.script.is_late(self.source):
            self.tracer.note_pinned_value(self.source)
        if self.tracer.policy.is_piece and not self.tracer.depth and self.tracer.sizes.keeps_changing(self):
            self.tracer.needs_python("it needs the value of a number that keeps changing")
        self.tracer.sizes.has_other_guards |= self.follows_sizes
        self.tracer.script.require_equal(self.source, self.concrete)
        return self.concrete

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.concrete)

    def __getattr__(self, name: str) -> Any:
        if name in ("real", "imag"):
            return self.tracer.numbers.derive(getattr, self, name)
        if name in _MAKE_ARRAYS and isinstance(self.concrete, np.generic) and self.tracer.is_recording:
            return getattr(self.tracer.call(np.array, (self,), {})[()], name)
        is_static = name in ("dtype", "shape", "ndim", "size", "itemsize") or not hasattr(self.concrete, name)
        return getattr(self.concrete if is_static else self.pinned(), name)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        # An operator of a NumPy scalar has made an array of it on the way here.
        args = (
            tuple(x[()] if type(x) is np.ndarray and not x.ndim else x for x in args[: ufunc.nin]) + args[ufunc.nin :]
        )
        return self.tracer.call(ufunc if method == "__call__" else getattr(ufunc, method), args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.tracer.call(function, args, kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.pinned(), dtype)

    def __bool__(self) -> bool:
        return bool(self.tracer.numbers.derive(bool, self))

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(self.concrete, np.generic):
            raise TypeError(f"'{type(self.concrete).__name__}' object is not subscriptable")
        return self if type(key) is tuple and not key else self.tracer.call(np.array, (self,), {})[key]

    __iter__ = None  # or `__getitem__` would make it a sequence

    def __round__(self, *digits: Any) -> Any:
        return self.tracer.numbers.derive(round, self, *digits)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return operator.getitem, ((self.pinned(),), 0)


class Numbers:
    """Derives numbers from numbers."""

    def __init__(self, trace: Trace) -> None:
        self.tracer = trace
        self._derived: dict[Source, Number] = {}

    def derive(self, function: Callable[..., Any], *args: Any) -> Any:
        """Traces a call of the function on numbers, or on tuples and lists of them."""
        trace = self.tracer
        given = [item for arg in args for item in (arg if type(arg) in (tuple, list) else [arg])]
        if trace.sizes.symbols and any(type(item) is Size for item in given):
            return self.derive(function, *_each(lambda x: trace.sizes.as_number(x) if type(x) is Size else x, args))
        if function is type(args[0].concrete if type(args[0]) is Number else None):
            return args[0]
        numbers = [item for item in given if type(item) is Number]
        is_numpys = type(function) is np.ufunc or any(isinstance(plain(item), np.number) for item in given)
        may_warn = is_numpys and function not in _NEVER_WARN and trace.is_recording
        called = trace.runner.marker.at_users_line(function) if may_warn and numbers else function
        try:
            return self._derive(function, called, args, numbers)
        except MetAheadOfLoop:  # the loop itself is to do this operation
            return trace.call(function, tuple(_each(partial(self._in_graph, type(function) is np.ufunc), args)), {})

    def _in_graph(self, is_for_ufunc: bool, value: Any) -> Any:
        is_numpys = isinstance(plain(value), np.number) or (is_for_ufunc and type(value) is Number)
        return self.tracer.call(np.array, (value,), {})[()] if is_numpys else value

    def _derive(self, function: Any, called: Any, args: tuple[Any, ...], numbers: list[Number]) -> Any:
        trace, script = self.tracer, self.tracer.script
        if not (numbers and trace.is_recording and script.is_replayable) or len(self._derived) > _MOST_DERIVED:
            return called(*pin_all(args))
        if function in _TESTS and all(type(x) is int or (type(x) is Number and x.is_a_size()) for x in args):
            return function(*map(as_size, args))
        try:
            value = called(*_each(plain, args))
        except MetAheadOfLoop:
            raise
        except Exception:
            pin_all(args)  # the function may catch it, and go another way
            raise
        source = script.computed(called, *map(self._source, args))
        if type(value) in (bool, np.bool_):
            trace.sizes.has_other_guards |= any(number.follows_sizes for number in numbers)
            script.require_equal(source, value)
            if script.is_late(source) and not trace.region:
                trace.note_decision()
        elif not is_number(value):
            pin_all(args)
        elif source in self._derived:
            return self._derived[source]
        else:
            if function not in _TYPED_BY_OPERANDS:
                script.require_type(source, type(value))
            made = self._derived[source] = Number(
                trace, value, source, f"from {numbers[0].label.removeprefix('from ')}"
            )
            made.made_by, made.follows_sizes = (function, *args), any(number.follows_sizes for number in numbers)
            return made
        return value

    def _source(self, arg: Any) -> Source:
        if type(arg) in (tuple, list):
            return self.tracer.script.display(type(arg), *map(self._source, arg))
        return arg.source if type(arg) is Number else self.tracer.script.constant(arg)


def _each(function: Callable[[Any], Any], args: tuple[Any, ...]) -> list[Any]:
    return [type(arg)(map(function, arg)) if type(arg) in (tuple, list) else function(arg) for arg in args]


def is_stand_in(value: Any) -> bool:
    """Says whether it is a number that may differ in a replay."""
    return type(value) is Number or type(value) is Size


def plain(value: Any) -> Any:
    """Gives a number's value, to choose a dtype by. This pins nothing."""
    return value.concrete if type(value) is Number else hint(value)


def pinned(value: Any) -> Any:
    return value.pinned() if type(value) is Number else int(value) if type(value) is Size else value


def as_size(value: Any) -> int:
    """Does what `operator.index` does, without pinning what may be a symbol."""
    if type(value) is Number and value.tracer.is_recording:
        return value.tracer.sizes.of_number(value)
    return value if type(value) is Size else operator.index(value)


def pin_all(value: Any) -> Any:
    """Gives a copy of nested arguments in which each number is pinned and real."""
    if type(value) in (tuple, list):
        return type(value)(map(pin_all, value))
    if type(value) is dict:
        return {key: pin_all(item) for key, item in value.items()}
    return slice(*pin_all((value.start, value.stop, value.step))) if type(value) is slice else pinned(value)


def _guard_same_nan(number: Number, other: Any) -> None:
    """Guards whether two NaNs are one object, which `in` and `index` find. They ask a stand-in only for equality."""
    has_nan = any(type(x) is float and x != x for x in (number.concrete, plain(other)))
    if has_nan and number.tracer.capture.enter_fixed(operator.is_)(number, other):
        stop_tracing(number.tracer, "it compares a NaN with itself", "use np.isnan")


def _binary(function: Callable[[Any, Any], Any], is_reflected: bool) -> Callable[..., Any]:
    def method(self: Number, other: Any, *modulus: Any) -> Any:
        args = (other, self) if is_reflected else (self, other)
        if function is divmod and self.__class__ is other.__class__ is int:
            return args[0] // args[1], args[0] % args[1]
        if function is operator.eq and self is not other:
            _guard_same_nan(self, other)
        if is_scalar(other):
            return self.tracer.numbers.derive(pow if modulus else function, *args, *modulus)
        if isinstance(other, np.generic) or getattr(type(other), "__array_ufunc__", None):
            return self.tracer.call(function, args, {})
        return function(*map(pinned, args))

    return method


def _install() -> None:
    for name in [*ARITHMETIC, *COMPARISONS, "divmod"]:
        function = getattr(operator, f"__{name}__", divmod)
        setattr(Number, f"__{name}__", _binary(function, False))
        if name not in COMPARISONS:
            setattr(Number, f"__r{name}__", _binary(function, True))
    derived: list[Any] = [operator.neg, operator.pos, abs, operator.invert, math.floor, math.ceil, math.trunc]
    for function in derived:
        setattr(Number, f"__{function.__name__}__", lambda self, f=function: self.tracer.numbers.derive(f, self))
    pinning: list[Any] = [float, int, complex, operator.index, hash, str, repr, bytes, format]
    for function in pinning:
        setattr(Number, f"__{function.__name__}__", lambda self, *args, f=function: f(self.pinned(), *args))


_install()
