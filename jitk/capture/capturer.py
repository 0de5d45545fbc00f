"""Puts the parts of this package together into the `Capture` that a trace works with.

membrane.py   replaces what comes into the call by stand-ins, and guards it
outside.py    replaces what goes out by real objects, and makes the stores
objects.py    traces what is done to a proxy
functions.py  runs a Python function on stand-ins
routing.py    gives any other call to a rule, to the replay or to Python
"""

import functools
from collections.abc import Callable, Iterable
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from ..codegen.graph.sizes import at_hints
from ..numpy_api.operands import is_array
from ..trace.compound import Compound
from ..trace.number import plain
from ..trace.trace import Trace
from ..trace.unmodelled import BoundMethod
from .effects import Effect, effect_of, is_solver
from .functions import Functions
from .guardable import is_constant
from .invocation import Invocation
from .members import Members, class_attribute, is_python
from .membrane import Membrane
from .objects import Objects
from .provenance import is_installed, is_traceable
from .proxy import is_proxy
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

    def within_region(self, step: Any, function: Any) -> Any:
        return self._functions.loops.within_region(step, function)

    def enters(self, target: Any) -> bool:
        """Says whether calling the target's proxy runs code of the user's on the arguments as they are."""
        inner = target.__func__ if type(target) is MethodType else target
        return isinstance(inner, Inlined | functools.partial) or self._functions.can_enter(inner)

    def blank(self, kind: Any) -> list[Any]:
        """Gives, in a list, a new instance whose `__init__` has not run, if the class is a plain one of the user's."""
        is_plain = (
            type(kind).__call__ is type.__call__ and kind.__new__ is object.__new__ and not hasattr(kind, "__del__")
        )
        return [self.adopt(object.__new__(kind))] if is_plain and self.users.has_class(kind) else []

    def member_of(self, kind: type, name: str) -> Any:
        return self._members.member(kind, name)

    def setter_of(self, owner: Any, name: str) -> Any:
        """Gives the Python function that an assignment to the attribute calls, if that is a property with one."""
        kind: Any = type(self.target_of(owner)[0])
        found = class_attribute(kind, name)
        if (
            is_proxy(owner)
            and kind.__setattr__ is object.__setattr__
            and type(found) is property
            and is_python(found.fset)
        ):
            return self._members.read(self._members.member(kind, name), "fset")
        if is_proxy(owner):
            self._members.require_lookup(kind, name)
        return None

    def is_pure(self, target: Any) -> bool:
        return effect_of(target) is Effect.PURE

    def hands_over(self, target: Any, given: Iterable[Any], has_unknown: bool = False) -> bool:
        """Says whether the call gives a solver a function of the user's, or an unknown object that may be one."""
        return is_solver(target) and (has_unknown or any(map(self._is_users_function, given)))

    def _is_users_function(self, value: Any) -> bool:
        target: Any = value._run if type(value) is BoundMethod else self.target_of(value)[0]
        if type(target) in (functools.partial, MethodType):
            return self._is_users_function(target.__func__ if type(target) is MethodType else target.func)
        return type(target) is FunctionType and (self.is_traced(target) or self.users.has_function(target))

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
