"""Leaves to Python, on the real object, whatever a stand-in does not model."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .trace import Trace


def start_again(trace: Trace, reason: str, remedy: str = "", is_rare: bool = False) -> None:
    """Lets the plain function take the call from its start, so that it meets no stand-in at all. This returns if the
    call has had an effect by now, or must be compiled. After a cause that `is_rare`, later calls are traced again."""
    is_at_top = trace.is_recording and not (trace.region or trace.depth or trace.tape or trace.capture.is_in_library)
    if is_at_top and trace.can_restart() and not (trace.must_compile or trace.policy.is_dry or trace.restarting):
        trace.leave_to_python(trace.cause(reason, remedy), trace.runner.backend.stats.calls if is_rare else None)


def stop_tracing(trace: Trace, reason: str, remedy: str = "") -> None:
    """Lets Python do the whole call if it still can, and otherwise the rest of it."""
    start_again(trace, reason, remedy)
    trace.give_up(reason, remedy)


def real_for(trace: Trace, stand_in: Any, name: str) -> Any:
    """Stops tracing and gives the real object, for a use of this attribute that only it can serve."""
    stop_tracing(trace, f"it uses `.{name}` of a {stand_in.__class__.__name__}", "do that outside the function")
    return trace.capture.leave(stand_in)


class Part:
    """Stands for an object that is read from another stand-in, such as a bound method or an array's flags."""

    __slots__ = ("_find", "_kind", "_owner", "_trace")

    def __init__(self, trace: Trace, owner: Any, find: Callable[[Any], Any], kind: type) -> None:
        """Takes a function `find` that gives the real object, which is a `kind`, from the real owner."""
        self._trace, self._owner, self._find, self._kind = trace, owner, find, kind

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._kind

    def __getattr__(self, name: str) -> Any:
        return self._trace.capture.enter(getattr(real_for(self._trace, self, name), name), None)

    def __eq__(self, other: object) -> bool:
        is_alike = other.__class__ is self._kind
        return is_alike and bool(real_for(self._trace, self, "__eq__") == self._trace.capture.leave(other))

    def __hash__(self) -> int:
        return hash(real_for(self._trace, self, "__hash__"))

    def __repr__(self) -> str:
        return repr(real_for(self._trace, self, "__repr__"))

    def __str__(self) -> str:
        return str(real_for(self._trace, self, "__str__"))


class BoundMethod(Part):
    __slots__ = ("_run",)

    def __init__(
        self, trace: Trace, owner: Any, find: str | Callable[[Any], Any], kind: type, run: Callable[..., Any]
    ) -> None:
        """Takes a function `run` that traces a call from its arguments. `find` may be just the method's name."""
        super().__init__(trace, owner, operator.attrgetter(find) if isinstance(find, str) else find, kind)
        self._run = run

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._run(*args, **kwargs)
