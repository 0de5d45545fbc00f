"""Traces an installed library's Python like the user's own, on trial.

If anything in it prevents a replay, the whole call is traced anew, and that function is then a foreign call.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache, partial
from types import CodeType
from typing import Any

from ..errors import UnsupportedError
from ..numpy_api import find_rule
from ..replay.records import Computed
from ..runtime import internals
from ..trace.number import is_stand_in
from ..trace.trace import Trace
from .effects import Effect, effect_of
from .entries import entry_for_function
from .guardable import is_constant
from .invocation import Invocation
from .provenance import is_installed, is_traceable
from .proxy import is_proxy, pinned_object, state_of
from .shadows import Shadow

# For one call of a library. A function that needs more is not worth the wait.
_MOST_OPERATIONS = 1500
_MOST_CALLS = 3000
_MOST_TRIALS = 24  # that failed, for one jitted function
_CACHED = type(cache(len))
_INSPECTORS = (inspect.signature, inspect.getfullargspec)


class Libraries:
    def __init__(self, trace: Trace, shadows: dict[int, Shadow]) -> None:
        self.trace, self._shadows = trace, shadows
        self.entry: CodeType | None = None  # of the outermost function of a library that is running
        self.doubted: CodeType | None = None
        self._operations_before = self._calls = 0

    def may_enter(self, function: Any) -> bool:
        """Says whether to try tracing it. Within a library, that goes for NumPy's and the standard library's too."""
        trace, opaque = self.trace, self.trace.runner.backend.opaque
        if not (trace.takes_regions and is_traceable(function)) or find_rule(function) or function in _INSPECTORS:
            return False
        if entry_for_function(function):
            return False
        is_new = function.__code__ not in opaque and len(opaque) < _MOST_TRIALS
        may_begin = is_new and is_installed(function) and trace.can_restart()
        return effect_of(function) is Effect.UNKNOWN and (self.entry is not None or may_begin)

    def may_instantiate(self, kind: type) -> bool:
        is_unknown = effect_of(kind) is Effect.UNKNOWN and not entry_for_function(kind)
        return self.entry is not None and internals.is_python_class(kind) and is_unknown

    def is_settled(self, call: Invocation) -> bool:
        """Says whether making the call again has no effect, as with a cached function."""
        is_cache = type(call.function) is _CACHED and call.function.cache_parameters()["maxsize"] != 0
        is_known = is_cache or any(call.function is inspector for inspector in _INSPECTORS)
        return is_known and self.entry is not None and self.trace.is_recording and is_key(call.given)

    def settled(self, given: Invocation) -> Any:
        script, (function, args, kwargs) = self.trace.script, given.mapped(pinned_object)
        call = partial(function, *args, **kwargs)
        if type(function) is _CACHED:
            return self.trace.capture.enter(call(), script.bound(Computed(call)), "cached")
        for part in ("__code__", "__defaults__", "__kwdefaults__"):
            if hasattr(inspected := inspect.unwrap(call.args[0]), part):
                script.require_same(script.attribute(script.constant(inspected), part), getattr(inspected, part))
        return self.trace.capture.enter_fixed(call())

    def call(self, code: CodeType, run: Callable[[], Any]) -> Any:
        if self.entry:
            self._calls += 1
            self.check_size()
            return run()
        self.entry, self._operations_before, self._calls = code, self.trace.ledger.operations, 0
        resized = self._resized()
        try:
            result = run()
            if self._resized() != resized:
                self.leave()
            return result
        except Exception as error:
            self._doubt(error)
            raise
        finally:
            self.entry = None

    def _resized(self) -> set[int]:
        return {key for key, shadow in self._shadows.items() if shadow.has_other_keys()}

    def check_size(self) -> None:
        if self._calls > _MOST_CALLS or self.trace.ledger.operations - self._operations_before > _MOST_OPERATIONS:
            self.leave()

    def _doubt(self, error: Exception) -> None:
        """Lets the plain function take the call, which shows whether the library or a stand-in caused the error."""
        trace = self.trace
        if trace.can_restart() and not (trace.policy.is_dry or trace.restarting or isinstance(error, UnsupportedError)):
            self.doubted, trace.gave_up = self.entry, trace.cause("a library raised an exception")
            trace.script.obstacle = trace.gave_up
            trace.ledger.write_off(until_call=trace.runner.backend.stats.calls)
            trace.restart()
        self.leave()

    def leave(self) -> None:
        """Gives up on the function, unless the call has had an effect by now."""
        if self.entry and not self.trace.restarting:
            self.trace.runner.backend.opaque.add(self.entry)
            if self.trace.can_restart():
                self.trace.restart()


def is_key(value: Any) -> bool:
    """Says whether a replay can be guarded to have this very value."""
    if type(value) is tuple:
        return all(map(is_key, value))
    return not state_of(value).is_local if is_proxy(value) else is_stand_in(value) or is_constant(value)
