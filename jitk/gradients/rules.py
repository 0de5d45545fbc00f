"""Holds the table of the functions that are called, and that can be differentiated.

A rule takes `d`, the call's result and its arguments. It gives the change in the result, as a linear function of `d(x)`
for the arguments `x`, in NumPy. Both modes follow from tracing that. It makes its own calls before it uses `d`.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


class Through(NamedTuple):
    """Stands for a rule's last step, where that is a call itself. Both functions take any batch of axes first."""

    change: Any
    apply: Callable[[Any], Any]
    adjoint: Callable[[Any], Any]


class Rule(NamedTuple):
    derivative: Callable[..., Any]
    # The call for a batch, from the function and its arguments, in which each array has the batch's axis or one of 1.
    batched: Callable[..., Any] | None


def on_stacks(function: Any, *args: Any, **kwargs: Any) -> Any:
    """Calls the function as it is, which is the batched form of one that takes any axes before its own."""
    return function(*args, **kwargs)


def broadcasting(function: Any, *args: Any, **kwargs: Any) -> Any:
    """Calls a function whose arguments broadcast against each other on a batch, with the batch's axis lined up."""
    ndim = max(getattr(x, "ndim", 0) for x in args)
    return function(
        *(x[(slice(None), *[None] * (ndim - x.ndim))] if getattr(x, "ndim", 0) else x for x in args), **kwargs
    )


_BY_NAME: dict[str, dict[str, Rule]] = {}
_OWN: dict[Any, Rule] = {}


def rule(module: str, names: str, batched: Callable[..., Any] | None = None) -> Callable[[F], F]:
    """Files a derivative rule under these names in a module. It goes by name, so SciPy need not be imported."""

    def register(derivative: F) -> F:
        for name in names.split():
            _BY_NAME.setdefault(name, {})[module] = Rule(derivative, batched)
        return derivative

    return register


def own_rule(function: Any, batched: Callable[..., Any] | None = None) -> Callable[[F], F]:
    def register(derivative: F) -> F:
        _OWN[function] = Rule(derivative, batched)
        return derivative

    return register


def rule_for(function: Any) -> Rule | None:
    name = getattr(function, "__name__", "")
    found = (
        x for module, x in _BY_NAME.get(name, {}).items() if getattr(sys.modules.get(module), name, None) is function
    )
    return next(found, None) or next((x for own, x in _OWN.items() if own is function), None)
