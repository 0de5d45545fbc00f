"""Defines the stand-in for a library's object that is made of arrays and static data, such as a `DataFrame`.

The stand-in only passes on what is done to it: every operator, method and attribute becomes a call of `Trace.call`,
which reaches the library's entry in `capture/entries.py`. The arrays and the static data are in its `Structure`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cache
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ..replay.printer import ARITHMETIC, COMPARISONS
from ..replay.records import Source
from .stages import Found
from .unmodelled import BoundMethod

if TYPE_CHECKING:
    from .trace import Trace

_UNMADE = object()
_PROTOCOLS: dict[str, Callable[..., Any]] = {"len": len, "iter": iter, "reversed": reversed, "round": round}
_PROTOCOLS |= {x.__name__: x for x in (bool, int, float, complex, str, repr, format, hash, setattr, delattr)}
_PROTOCOLS |= {x: getattr(operator, x) for x in ("neg", "pos", "abs", "invert", "contains", "getitem")}
_PROTOCOLS |= {"setitem": operator.setitem, "delitem": operator.delitem}


class Assembly:
    """Describes an object that is made by `function(*parts)`, at most once, and only if something needs it.

    A part is a stand-in, a constant, a `Found`, another assembly, or a tuple of these.
    """

    __slots__ = ("function", "parts", "source", "value")

    def __init__(self, function: Callable[..., Any], *parts: Any) -> None:
        self.function, self.parts = function, parts
        self.value: Any = _UNMADE
        self.source: Source | None = None  # once a stage of the replay has made it

    def made(self, real_of: Callable[[Any], Any]) -> Any:
        if self.value is _UNMADE:
            self.value = self.function(*map(real_of, self.parts))
        return self.value


class Structure:
    """Holds what a compound consists of. Each entry has a subclass with the arrays and the static data of its class."""

    def __init__(self, trace: Trace, kind: type, given: Found | None = None) -> None:
        """Takes the object's class, and the object itself if it comes from outside."""
        self.trace, self.kind, self.given = trace, kind, given
        self.made_at = len(trace.graph.nodes) if trace.region and not given else -1  # within a loop that is traced
        self.library_class = kind  # whose entry traces the calls on it
        self._assembly: Assembly | None = None

    @property
    def is_traced(self) -> bool:
        """Says whether rules may still work on it. That ends once foreign code could have changed the real object."""
        return self.trace.is_recording and self.trace.script.is_replayable

    def assemble(self) -> Assembly:
        """Gives the assembly that puts the real object together from its arrays."""
        raise NotImplementedError

    def whole(self) -> Found | Assembly:
        """Gives the real object or its assembly, which is the same each time."""
        if self.given:
            return self.given
        self._assembly = self._assembly or self.assemble()
        return self._assembly


class Compound:
    __slots__ = ("_structure",)

    def __init__(self, structure: Structure) -> None:
        object.__setattr__(self, "_structure", structure)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return cast(type, structure_of(self).kind)

    def __getattr__(self, name: str) -> Any:
        trace, kind = structure_of(self).trace, structure_of(self).kind
        found = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)
        if type(found) is not FunctionType:
            return trace.call(getattr, (self, name), {})
        trace.script.require_same(trace.script.attribute(trace.script.constant(kind), name), found)
        return BoundMethod(
            trace, self, name, MethodType, lambda *args, **named: trace.call(found, (self, *args), named)
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return structure_of(self).trace.call(operator.call, (self, *args), kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, how: str, *args: Any, **kwargs: Any) -> Any:
        return structure_of(self).trace.call(ufunc if how == "__call__" else getattr(ufunc, how), args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return structure_of(self).trace.call(function, args, kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        trace = structure_of(self).trace
        trace.give_up("code that jitk cannot see into asked for an array's memory")
        return np.array(trace.capture.leave(self), dtype, copy=copy)


def structure_of(compound: Compound) -> Any:
    return object.__getattribute__(compound, "_structure")


@cache
def _by_name(name: str) -> Callable[..., Any]:
    def call(owner: Any, *args: Any) -> Any:
        if (method := getattr(type(owner), name, None)) is None:
            raise TypeError(f"a {type(owner).__name__} has no {name}")
        return method(owner, *args)

    call.__name__ = name
    return call


def _passed_on(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    def method(self: Compound, /, *others: Any) -> Any:
        return structure_of(self).trace.call(function, (*others, self) if is_reflected else (self, *others), {})

    return method


def _install() -> None:
    for name in (*ARITHMETIC, *COMPARISONS, "matmul", "divmod"):
        function = getattr(operator, f"__{name}__", divmod)
        setattr(Compound, f"__{name}__", _passed_on(function))
        if name not in COMPARISONS:
            setattr(Compound, f"__r{name}__", _passed_on(function, is_reflected=True))
        if name in ARITHMETIC or name == "matmul":
            setattr(Compound, f"__i{name}__", _passed_on(getattr(operator, f"__i{name}__")))
    for name, function in _PROTOCOLS.items():
        setattr(Compound, f"__{name}__", _passed_on(function))
    for name in ("__enter__", "__exit__", "__copy__", "__deepcopy__", "__reduce_ex__"):
        setattr(Compound, name, _passed_on(_by_name(name)))


_install()
