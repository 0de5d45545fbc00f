"""Holds a call that traced code makes, and walks the tuples, lists and slices in its arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from ..trace.array import Array
from ..trace.boxed import Boxed
from ..trace.compound import Compound
from ..trace.records import Row
from .provenance import module_of, name_of, name_of_member
from .proxy import Proxy

LARGEST_CONSTANT = 1 << 20  # elements
_DEEPEST_LEAF, _DEEPEST_KIND = 8, 32


class Invocation(NamedTuple):
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def given(self) -> tuple[Any, ...]:
        return (*self.args, *self.kwargs.values())

    @property
    def name(self) -> str:
        """Names the callee for a message. A method or an operator of a library's object is named by its class."""
        function, name = self.function, getattr(self.function, "__name__", "")
        is_operator = module_of(function) == "_operator"
        owner = next((x.__class__ for x in self.args[: 1 + is_operator] if type(x) is Compound), None)
        if owner and function is getattr:
            return name_of_member("", owner, self.args[1])
        if owner and (is_operator or getattr(owner, name, None) is function):
            return name_of_member("", owner, f"__{name.rstrip('_')}__" if is_operator else name)
        return name_of(function)

    def leaves(self) -> Iterator[Any]:
        return leaves(self.given)

    def with_given(self, given: tuple[Any, ...]) -> Invocation:
        """Gives the same call with other values for its arguments."""
        count = len(self.args)
        return Invocation(self.function, given[:count], dict(zip(self.kwargs, given[count:], strict=True)))

    def mapped(self, function: Callable[[Any], Any]) -> Invocation:
        return self.with_given(mapped(function, self.given))

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)


def leaves(value: Any, depth: int = 0) -> Iterator[Any]:
    kind = type(value)
    if kind in (tuple, list, slice) and depth < _DEEPEST_LEAF:
        for item in (value.start, value.stop, value.step) if kind is slice else value:
            yield from leaves(item, depth + 1)
    else:
        yield value


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is slice:
        return slice(*mapped(function, (value.start, value.stop, value.step)))
    return type(value)([mapped(function, item) for item in value]) if type(value) in (tuple, list) else function(value)


def kinds_within(values: Iterable[Any], depth: int = 0) -> set[type]:
    """Gives the types of the leaves. A large real array counts as an `Array`, and a function as a `Proxy`.

    A structured array or a row counts both as an `Array` and as a `Row`.
    """
    kinds: set[type] = set()
    for value in values:
        kind = type(value)
        if kind in (tuple, list, dict, slice) and depth < _DEEPEST_KIND:
            inner = (
                (value.start, value.stop, value.step) if kind is slice else value.values() if kind is dict else value
            )
            kinds |= kinds_within(inner, depth + 1)
        elif kind is Row or (issubclass(kind, Array) and value.dtype.names):
            kinds |= {Array, Row}
        elif issubclass(kind, Array | Boxed) or (kind is np.ndarray and not depth and value.size > LARGEST_CONSTANT):
            kinds.add(Array)
        else:
            kinds.add(Proxy if issubclass(kind, Proxy) or kind is FunctionType else kind)
    return kinds
