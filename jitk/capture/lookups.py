"""Guards each global and builtin that traced code reads, and stands in for those that would see a stand-in."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable
from importlib.util import resolve_name
from typing import Any

from ..control import HOOK
from ..replay.records import Test
from ..runtime import internals
from ..trace.unmodelled import stop_tracing
from .callees import as_callee
from .effects import Effect, effect_of
from .inspection import Inspection
from .members import Members
from .namespace import Author, Namespace

_BUILTINS = vars(builtins)
_ABSENT = object()


class _Builtins(dict[str, Any]):
    """Gives the builtins and the real globals, since a debugger's `eval` passes over the namespace."""

    real: dict[str, Any]

    def __missing__(self, name: str) -> Any:
        return self.real[name]


class GuardedGlobals(Namespace):
    def __init__(self, members: Members, real: dict[str, Any], author: Author, hook: Callable[[int], Any]) -> None:
        own_builtins = _Builtins(_BUILTINS, __import__=self._import)
        own_builtins.real = real
        super().__init__(members.trace, real, author, own_builtins)
        self.membrane, self._members, self._hook = members.membrane, members, hook

    def __getitem__(self, name: str) -> Any:
        if name in self:
            return super().__getitem__(name)
        if name == HOOK:
            return self._hook
        value = self.real[name] if name in self.real else _BUILTINS.get(name, _ABSENT)
        seen = self.seen.get(key := (name, self.trace.phase))
        if seen is None or seen[0] is not value:
            seen = self.seen[key] = value, self._enter(name, value)
        return as_callee(self.trace, seen[1], 1)

    def _enter(self, name: str, value: Any) -> Any:
        script = self.trace.script
        is_guarded = self.author is not Author.NUMPY and not self.trace.is_finished
        if is_guarded and name not in self.real:
            script.require(Test.LACKS_KEY, script.constant(self.real), name)
        table = script.constant(self.real if name in self.real else _BUILTINS) if is_guarded else None
        if value is _ABSENT:
            script.require(Test.LACKS_KEY, table, name)
            raise KeyError(name)
        if value is super and not self.trace.is_finished:
            script.require_same(script.item(table, name), value)
            return self._members.super
        if effect_of(value) is Effect.READS_FRAME:
            return self._with_frame(value)
        return self.membrane.enter(value, script.item(table, name), name)

    def _with_frame(self, function: Any) -> Any:
        """Wraps a builtin that looks at the calling frame, such as `locals`."""
        trace, inspection = self.trace, Inspection(self.membrane)

        def inspect(*args: Any, **kwargs: Any) -> Any:
            frame = internals.frame_above(1)
            if function is vars and len(args) == 1 and inspection.has(args[0], "__dict__"):
                return inspection.get(args[0], "__dict__")
            stop_tracing(trace, f"it calls {function.__name__}()", "name the variables directly")
            if function in (eval, exec) and len(args) == 1:
                args = (*args, self.real, frame.f_locals)
            if args:
                return trace.call(function, args, kwargs)
            return self.real if function is globals else sorted(frame.f_locals) if function is dir else frame.f_locals

        return inspect

    def _import(self, name: str, _globals: Any = None, _locals: Any = None, names: Any = (), level: int = 0) -> Any:
        """Imports a module. The first import is a foreign call, since a restart would not repeat the module's code."""
        trace, script = self.trace, self.trace.script
        whole = resolve_name("." * level + name, self.real.get("__package__")) if level else name
        if whole not in sys.modules and self.author is Author.USER:
            return trace.call(lambda: __import__(name, self.real, None, names, level), (), {})
        module = __import__(name, self.real, None, names, level)
        if self.author is not Author.NUMPY and not trace.is_finished:
            script.require_same(script.item(script.constant(sys.modules), whole), sys.modules[whole])
        return self.membrane.enter_fixed(module)
