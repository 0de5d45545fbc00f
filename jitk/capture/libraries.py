"""An installed library's Python is traced like the user's own, on trial.

If anything in it prevents a replay, the whole call is traced anew, and that function is then a foreign call.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache, partial
from types import CodeType
from typing import TYPE_CHECKING, Any

from ..errors import UnsupportedError
from ..numpy_api import find_rule
from ..replay.records import Computed
from ..runtime import internals
from ..trace.number import is_stand_in
from ..trace.trace import Retrace
from .direct import mapped
from .effects import Effect, effect_of
from .guardable import is_constant
from .provenance import is_installed, is_traceable
from .proxy import is_proxy, state_of

if TYPE_CHECKING:
    from .membrane import Membrane

# For one call of a library. A function that needs more is not worth the wait.
_MOST_OPERATIONS = 1500
_MOST_CALLS = 3000
_MOST_TRIALS = 24  # that failed, for one jitted function
_CACHED = type(cache(len))
_INSPECTORS = (inspect.signature, inspect.getfullargspec)


class Libraries:
    def __init__(self, membrane: Membrane) -> None:
        self.membrane, self.trace = membrane, membrane.trace
        self.entry: CodeType | None = None  # of the outermost function of a library that is running
        self.doubted: CodeType | None = None
        self._operations_before = self._calls = 0

    def may_enter(self, function: Any) -> bool:
        """Within a library, the Python of NumPy and of the standard library is on trial too."""
        trace, opaque = self.trace, self.trace.runner.backend.opaque
        if not (trace.takes_regions and is_traceable(function)) or find_rule(function) or function in _INSPECTORS:
            return False
        is_new = function.__code__ not in opaque and len(opaque) < _MOST_TRIALS
        may_begin = is_new and is_installed(function) and trace.can_restart()
        return effect_of(function) is Effect.UNKNOWN and (self.entry is not None or may_begin)

    def may_instantiate(self, kind: type) -> bool:
        return self.entry is not None and internals.is_python_class(kind) and effect_of(kind) is Effect.UNKNOWN

    def is_settled(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Whether calling it again, with these arguments, has no effect."""
        is_cache = type(function) is _CACHED and function.cache_parameters()["maxsize"] != 0
        is_known = is_cache or any(function is inspector for inspector in _INSPECTORS)
        return (
            is_known
            and self.entry is not None
            and self.trace.is_recording
            and all(map(is_key, (*args, *kwargs.values())))
        )

    def settled(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        script = self.trace.script
        call = partial(
            function,
            *mapped(self.membrane.pinned, args),
            **{name: self.membrane.pinned(x) for name, x in kwargs.items()},
        )
        if type(function) is _CACHED:
            return self.membrane.enter(call(), script.bound(Computed(call)), "cached")
        for part in ("__code__", "__defaults__", "__kwdefaults__"):
            if hasattr(inspected := inspect.unwrap(call.args[0]), part):
                script.require_same(script.attribute(script.constant(inspected), part), getattr(inspected, part))
        return self.membrane.enter_fixed(call())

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
        return {key for key, shadow in self.membrane.shadows.items() if shadow.has_other_keys()}

    def check_size(self) -> None:
        if self._calls > _MOST_CALLS or self.trace.ledger.operations - self._operations_before > _MOST_OPERATIONS:
            self.leave()

    def _doubt(self, error: Exception) -> None:
        """The error may be the library's answer, or come from a stand-in. The plain function will show which."""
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
                self.trace.restart(Retrace)


def is_key(value: Any) -> bool:
    """Whether a replay can be guarded to have the very same."""
    if type(value) is tuple:
        return all(map(is_key, value))
    return not state_of(value).is_local if is_proxy(value) else is_stand_in(value) or is_constant(value)
