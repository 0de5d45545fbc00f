"""Lists the calls that mean something of their own within a region.

A meaning is given the tracer and the call's arguments. It returns the result, or `NotImplemented` before it has traced
anything, and the next meaning or the usual rule then gets the call. A method's first argument is its owner. Operators,
indexing and attributes go by their functions: `operator.add`, `operator.getitem`, `operator.contains`, `getattr`.

    @means(np.median)
    def _median(tracer: Tracer, values: Any) -> Any:
        return tracer.call(selection.median, [values], {}) if values.ndim == 1 else NotImplemented
"""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from types import FunctionType
from typing import Any, Protocol, TypeVar

from ..codegen.graph.nodes import Node
from ..trace.region import Region

Meaning = TypeVar("Meaning", bound=Callable[..., Any])

_by_id: defaultdict[int, list[Callable[..., Any]]] = defaultdict(list)
_by_test: list[tuple[Callable[[Any], bool], Callable[..., Any]]] = []


class Tracer(Protocol):
    """Declares what a meaning can ask for. `call` takes a function of `jitk.lib` too."""

    region: Region

    def call(self, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any: ...
    def operate(self, function: Any, *args: Any) -> Any: ...
    def truth(self, value: Any) -> Node | bool: ...
    def get_item(self, container: Any, key: Any) -> Any: ...
    def set_item(self, container: Any, key: Any, value: Any) -> None: ...
    def get_attribute(self, owner: Any, name: str) -> Any: ...
    def choose(self, condition: Node | bool, chosen: Callable[[], Any], other: Callable[[], Any]) -> Any: ...
    def usually(self, condition: Node | bool, usual: Callable[[], Any], rare: Callable[[], Any]) -> Any: ...
    def contains(self, container: Any, item: Any) -> Any: ...
    def checked(self, function: Any, *args: Any) -> Any: ...
    def collapsed(self, value: Any) -> Any: ...
    def made(self, container: Any) -> Any: ...
    def for_each_option(self, function: Callable[..., Any], args: Sequence[Any], is_pure: bool) -> Any: ...


def means(*targets: Any) -> Callable[[Meaning], Meaning]:
    """Makes a function the meaning of these callables, which must live as long as the process."""

    def register(meaning: Meaning) -> Meaning:
        for target in targets:
            _by_id[id(target)].append(meaning)
        return meaning

    return register


def means_any(test: Callable[[Any], bool]) -> Callable[[Meaning], Meaning]:
    """Makes a function the meaning of each callable that passes the test. It gets that after the tracer."""

    def register(meaning: Meaning) -> Meaning:
        _by_test.append((test, meaning))
        return meaning

    return register


def by_meaning(tracer: Tracer, target: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Traces the call by the first meaning that takes it, or gives `NotImplemented`."""
    calls = [(meaning, (tracer, *args)) for meaning in _by_id.get(id(target), ())]
    calls += [(meaning, (tracer, target, *args)) for test, meaning in _by_test if test(target)]
    for meaning, given in calls:
        if _fits(meaning, len(given), *kwargs) and (result := meaning(*given, **kwargs)) is not NotImplemented:
            return result
    return NotImplemented


@cache
def _fits(meaning: Callable[..., Any], count: int, *keywords: str) -> bool:
    try:
        inspect.signature(meaning).bind(*range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


def is_library(value: Any) -> bool:
    """Says whether it is a function, a class or a module of `jitk.lib`."""
    if type(value) is FunctionType or type(value) is type:
        return str(value.__module__).startswith("jitk.lib.")
    return type(value) is type(inspect) and value.__name__.startswith("jitk.lib.")
