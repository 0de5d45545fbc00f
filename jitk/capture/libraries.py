"""An installed library's Python is traced like the user's own, on trial.

If anything in it prevents a replay, or raises, the whole call is traced anew, and that function is then a foreign call.
"""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType
from typing import TYPE_CHECKING, Any

from ..numpy_api import find_rule
from ..trace.trace import Retrace
from .effects import Effect, effect_of
from .provenance import is_installed

if TYPE_CHECKING:
    from .membrane import Membrane

# For one call of a library. A function that needs more is not worth the wait.
_MOST_OPERATIONS = 1500
_MOST_CALLS = 3000
_MOST_TRIALS = 24  # that failed, for one jitted function


class Libraries:
    def __init__(self, membrane: Membrane) -> None:
        self.membrane, self.trace = membrane, membrane.trace
        self.entry: CodeType | None = None  # of the outermost function of a library that is running
        self._operations_before = self._calls = 0

    def may_enter(self, function: Any) -> bool:
        trace, opaque = self.trace, self.trace.runner.backend.opaque
        if not is_installed(function) or find_rule(function) or effect_of(function) is not Effect.UNKNOWN:
            return False
        is_new = function.__code__ not in opaque and len(opaque) < _MOST_TRIALS
        return trace.takes_regions and (self.entry is not None or (is_new and trace.can_restart()))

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
        except Exception:
            self.leave()
            raise
        finally:
            self.entry = None

    def _resized(self) -> set[int]:
        return {key for key, shadow in self.membrane.shadows.items() if shadow.has_other_keys()}

    def check_size(self) -> None:
        if self._calls > _MOST_CALLS or self.trace.ledger.operations - self._operations_before > _MOST_OPERATIONS:
            self.leave()

    def leave(self) -> None:
        """Gives up on the function, unless the call has had an effect by now."""
        if self.entry and not self.trace.restarting:
            self.trace.runner.backend.opaque.add(self.entry)
            if self.trace.can_restart():
                self.trace.restart(Retrace)
