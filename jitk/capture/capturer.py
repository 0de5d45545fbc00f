"""Puts the parts of this package together into the `Capture` that a trace works with.

membrane.py   replaces what comes into the call by stand-ins, and guards it
outside.py    replaces what goes out by real objects, and makes the stores
objects.py    traces what is done to a proxy
functions.py  runs a Python function on stand-ins
routing.py    gives any other call to a rule, to the replay or to Python
"""

import functools
from collections.abc import Callable
from types import MethodType
from typing import Any

import numpy as np

from ..codegen.graph.sizes import at_hints
from ..numpy_api.operands import is_array
from ..trace.compound import Compound
from ..trace.number import plain
from ..trace.trace import Trace
from .effects import Effect, effect_of
from .functions import Functions
from .guardable import is_constant
from .invocation import Invocation
from .members import Members
from .membrane import Membrane
from .objects import Objects
from .provenance import is_installed, is_traceable
from .quiet import without_warnings
from .routing import route
from .wrappers import Inlined, Intrinsic


def _made_up(array: Any) -> Any:
    """Gives small positive numbers in the likely shape of a stand-in. As a matrix, they are seldom singular."""
    numbers = np.random.default_rng(0).uniform(1, 4, at_hints(array.layout.shape)).astype(array.dtype)
    return array.__class__(numbers) if array.is_scalar else numbers


class Capturer(Membrane):
    def __init__(self, trace: Trace, root: Callable[..., Any]) -> None:
        super().__init__(trace, root)
        self._members = Members(self)
        self._functions = Functions(self, self._members)
        self.handlers = self._members, Objects(self, self._members, self._functions)

    def call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return route(self, Invocation(function, args, kwargs))

    def borrow(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._functions.borrowed(function)(*args, **kwargs)

    def enters(self, target: Any) -> bool:
        """Says whether calling the target's proxy runs code of the user's on the arguments as they are."""
        inner = target.__func__ if type(target) is MethodType else target
        return isinstance(inner, Inlined | functools.partial) or self._functions.can_enter(inner)

    def is_pure(self, target: Any) -> bool:
        return effect_of(target) is Effect.PURE

    def compiles_outside_regions(self, target: Any) -> bool:
        """Says whether a call of it could be a direct call, or be traced as a library's, if no region were running."""
        inner = target.__func__ if type(target) is MethodType else target
        is_new = is_traceable(inner) and inner.__code__ not in self.trace.runner.backend.opaque
        return self.is_pure(target) or (is_new and is_installed(inner))

    def rehearsed(self, target: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """Gives the result of a pure function on made-up arrays like these, or else `NotImplemented`."""
        call = Invocation(target, tuple(args), kwargs)
        if not (self.is_pure(target) and all(is_array(x) or is_constant(plain(x)) for x in call.leaves())):
            return NotImplemented
        try:
            _, given, named = call.mapped(lambda x: _made_up(x) if is_array(x) else plain(x))
            with np.errstate(all="ignore"):
                return without_warnings(target, *given, **named)
        except Exception:
            return NotImplemented

    def has_rules_for(self, value: Any) -> bool:
        """Says whether it is a transform or a compound, which compile outside a region."""
        return issubclass(type(value), Intrinsic | Compound)

    def note_branch(self) -> None:
        self._functions.note_branch()

    def close(self) -> None:
        super().close()
        self._members.close()
