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

from ..trace.compound import Compound
from ..trace.trace import Trace
from .effects import Effect, effect_of
from .functions import Functions
from .invocation import Invocation
from .labelled import Labelled
from .members import Members
from .membrane import Membrane
from .objects import Objects
from .routing import route
from .wrappers import Inlined, Intrinsic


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

    def is_pure(self, target: Any) -> bool:
        return effect_of(target) is Effect.PURE

    def has_rules_for(self, value: Any) -> bool:
        """Says whether it is a transform or a labelled array, which compile outside a region."""
        return issubclass(type(value), Intrinsic | Compound | Labelled)

    def note_branch(self) -> None:
        self._functions.note_branch()

    def close(self) -> None:
        super().close()
        self._members.close()
