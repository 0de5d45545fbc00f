"""Traces an operation on a value whose type depends on the path, once for each of its types."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from ..codegen.graph import ops
from ..codegen.graph.nodes import Node
from ..numpy_api.operands import is_array
from ..trace.array import Array, Weak
from ..trace.region import Region
from .forms import selected
from .scalars import EXITS, Exit, Variant, is_run_time, options_of


class Statements(Protocol):
    """Traces what takes a branch, a loop or a frame of its own."""

    region: Region
    forks: int

    def choose(self, condition: Node | bool, chosen: Callable[[], Any], other: Callable[[], Any]) -> Any: ...
    def usually(self, condition: Node | bool, usual: Callable[[], Any], rare: Callable[[], Any]) -> Any: ...
    def call(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any: ...
    def gather(self, function: Any, items: Any, start: list[Any]) -> Any: ...
    def by_formula(self, function: Any, *args: Any) -> Any: ...
    def made(self, container: Any) -> Any: ...
    def instantiate(self, model: Any, args: list[Any]) -> Any: ...
    def may_assign_field(self, owner: Any) -> bool: ...
    def calling(self, expression: Any, call: Callable[..., Any], *args: Any) -> Any: ...
    def may_change_now(self, container: Any) -> bool: ...


def collapsed(value: Any) -> Any:
    """Merges `float` with `float64` and `int` with `int64` in a variant, for a use that cannot tell them apart."""
    if type(value) in (tuple, list):
        items = list(map(collapsed, value))
        return value if all(map(operator.is_, items, value)) else type(value)(items)
    if type(value) is slice:
        return slice(*collapsed((value.start, value.stop, value.step)))
    if type(value) is not Variant or not all(type(option) in (Array, Weak) for option in value.options):
        return value
    is_one = all(map(is_run_time, value.options)) and len({option.storage.node for option in value.options}) == 1
    return min(value.options, key=lambda option: type(option) is Weak) if is_one else value


def collapsed_among(args: list[Any]) -> list[Any]:
    """Collapses the arguments, except where a Python number would take on the dtype of another argument."""
    merged = collapsed(args)
    dtypes = [x.dtype for arg in merged for x in options_of(arg) if issubclass(x.__class__, np.ndarray | np.generic)]
    return [
        new if type(old) is not Variant or not is_array(new) or _always_wins(new.dtype, dtypes) else old
        for old, new in zip(args, merged, strict=True)
    ]


def _always_wins(dtype: Any, others: list[Any]) -> bool:
    return all(np.result_type(other, dtype) == np.result_type(other, dtype.type().item()) for other in others)


class Variants:
    def __init__(self, interpreter: Statements) -> None:
        self.interpreter, self.region, self.trace = interpreter, interpreter.region, interpreter.region.trace
        self.heap = self.region.heap

    def collapsed(self, value: Any) -> Any:
        return collapsed(value)

    def choose(self, condition: Node | bool, chosen: Callable[[], Any], other: Callable[[], Any]) -> Any:
        return self.interpreter.choose(condition, chosen, other)

    def usually(self, condition: Node | bool, usual: Callable[[], Any], rare: Callable[[], Any]) -> Any:
        return self.interpreter.usually(condition, usual, rare)

    def switch(self, number: Node, cases: range, on: Callable[[int], Any]) -> Any:
        if len(cases) == 1:
            return on(cases[0])
        is_first = self.region.op(ops.EQUAL, number, cases[0])
        return self.choose(is_first, lambda: on(cases[0]), lambda: self.switch(number, cases[1:], on))

    def for_each_option(self, function: Callable[..., Any], args: Sequence[Any], is_pure: bool) -> Any:
        """Applies the function to each option of a variant. A pure one needs no branch: its results are selected."""
        at = next(at for at, arg in enumerate(args) if type(arg) is Variant)
        region, (tag, options) = self.region, args[at]

        def on(number: int) -> Any:
            return function(*(options[number] if arg is args[at] else arg for arg in args))

        if not is_pure:
            return self.switch(tag, range(len(options)), on)
        outer, results = region.only_if, []
        for number in range(len(options)):
            is_it = region.op(ops.EQUAL, tag, number)
            region.only_if = region.op(ops.BITWISE_AND, outer, is_it) if outer else is_it
            try:
                results.append((is_it, on(number)))
            except EXITS:
                region.require(region.graph.const(False, is_it.dtype))
            finally:
                region.only_if = outer
        if not results:
            raise Exit
        found = results.pop()[1]
        for is_it, result in reversed(results):
            found = selected(region, is_it, result, found)
        return found
