"""Notes where a traced call needs Python, so that the function can be split there into pieces that are replayed."""

from __future__ import annotations

from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import Cause
from ..runtime import internals

if TYPE_CHECKING:
    from .trace import Trace

Span = tuple[int, int, int, int]  # the first line and column, and the last


class Cut(NamedTuple):
    """What Python is to do in the outermost function."""

    code: CodeType | None = None
    span: Span | None = None
    is_in_helper: bool = False  # which the span calls
    uses_numpy: bool = False
    grown: frozenset[str] = frozenset()  # the names of containers from outside that get more items, or fewer


class _LeftLoop(NamedTuple):
    code: CodeType
    span: Span
    cause: Cause


class Splitter:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.skeleton: Any = None  # which is to take the calls that are like this one
        self.callbacks: dict[Cause, None] = {}
        self._loops: list[_LeftLoop] = []

    def cut(self, cause: Cause, cut: Cut) -> None:
        """Starts the call again in the skeleton, if it can. Otherwise the trace goes on."""
        trace, is_transformed = self.trace, self.trace.is_transformed or self.trace.tape
        if trace.script.is_replayable and trace.policy.split and trace.takes_stages and not is_transformed:
            self.skeleton = trace.policy.split(cut)
            if self.skeleton and trace.can_restart() and not trace.policy.is_dry:
                trace.restart()
            if self.skeleton:
                trace.script.obstacle = cause
        if self.skeleton:
            self.callbacks[cause] = None

    def cut_here(self, cause: Cause, uses_numpy: bool = False) -> None:
        if frames := list(self.trace.capture.user_frames()):
            self.cut(cause, Cut(frames[-1].f_code, internals.span_of(frames[-1]), len(frames) > 1, uses_numpy))

    def note_loop(self, code: CodeType, span: Span, cause: Cause) -> None:
        """One that could not be compiled, and that Python is about to go through."""
        self._loops.append(_LeftLoop(code, span, cause))

    def leave_loop(self) -> None:
        """Unrolling does not suit the loop that is running, if one is."""
        if not (self._loops and self.trace.script.is_replayable):
            return
        for depth, frame in enumerate(reversed(list(self.trace.capture.user_frames()))):
            for code, span, cause in reversed(self._loops):
                if frame.f_code is code and span[0] <= frame.f_lineno <= span[2]:
                    return self.cut_here(cause) if depth else self.cut(cause, Cut(code, span))
