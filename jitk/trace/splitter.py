"""Notes where a traced call needs Python, so that the function can be split there into pieces that are replayed."""

from __future__ import annotations

from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import Cause, UnsupportedError
from ..runtime import internals

if TYPE_CHECKING:
    from .trace import Trace

Span = tuple[int, int, int, int]  # the first line and column, and the last


AFTER_EFFECT = "it goes on by values that are known only after a draw, or after a write to an array from outside"
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")
_BOTH_WAYS = "it branches on its arrays' values, and calls have gone different ways"
KEPT_IN_STEP = "it both updates arrays from outside and stores into an object, and Python keeps the two in step"


class Cut(NamedTuple):
    """Describes what Python is to do in the outermost function."""

    code: CodeType | None = None
    span: Span | None = None
    is_in_helper: bool = False  # which the span calls
    uses_numpy: bool = False
    is_draw: bool = False  # the span draws so many numbers that a quicker way to do it pays
    solver: Span | None = None  # a call within the span that is given functions of the user's
    only_helpers: bool = False  # Python does it all, but for its calls of the user's functions that have loops
    # With either of these, the statement around the span stays in a piece, and Python only goes between two.
    starts_piece: bool = False
    ends_piece: bool = False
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
        self._forbidden: list[_LeftLoop] = []
        self._effect: Cut | None = None  # the one that would leave the latest visible effect to Python

    def cut(self, cause: Cause, cut: Cut) -> None:
        """Starts the call again in the skeleton, if it can. Otherwise the trace goes on."""
        trace, is_first_cut = self.trace, False
        if not (cut.starts_piece or cut.ends_piece):
            self.check_for_forbidden()
        # Between two pieces that only pass variables on, arrays can stay on a GPU.
        can_split = trace.takes_stages or (trace.takes_loops and (cut.starts_piece or cut.ends_piece))
        if trace.script.is_replayable and trace.policy.split and can_split and not trace.tape:
            self.skeleton = trace.policy.split(cut)
            is_first_cut = bool(self.skeleton)
        if self.skeleton and not (cut.starts_piece or cut.ends_piece):
            self.callbacks[cause] = None
        if is_first_cut:
            if trace.policy.ends_at_split or (trace.can_restart() and not trace.policy.is_dry):
                trace.restart()
            trace.script.obstacle = cause

    def keep_helpers(self) -> bool:
        """Lets a function that Python is to run call its helpers' dispatchers, and says whether it has any."""
        trace = self.trace
        if trace.policy.split and trace.ledger.until_call is None and not (self.skeleton or trace.must_compile):
            self.skeleton = trace.policy.split(Cut(only_helpers=True))
        return bool(self.skeleton)

    def here(self) -> Cut | None:
        """Gives the cut that leaves to Python what the outermost function is evaluating."""
        if not (frames := list(self.trace.capture.user_frames())):
            return None
        return Cut(frames[-1].f_code, internals.span_of(frames[-1]), len(frames) > 1)

    def cut_here(self, cause: Cause, uses_numpy: bool = False, hands_over: bool = False) -> None:
        if cut := self.here():
            self.cut(cause, cut._replace(uses_numpy=uses_numpy, solver=self._own_call() if hands_over else None))

    def _own_call(self) -> Span | None:
        """Gives the place of the running call, if it is written in the outermost function or in its comprehensions."""
        frames = list(self.trace.capture.user_frames())
        is_own = all(frame.f_code.co_name in _COMPREHENSIONS for frame in frames[:-1])
        return internals.span_of(frames[0]) if is_own else None

    def is_in_comprehension(self) -> bool:
        """Says whether a comprehension is running as a function, as in Python 3.11. A skeleton would run it as is."""
        frames = list(self.trace.capture.user_frames())
        return len(frames) > 1 and frames[-2].f_code.co_name in _COMPREHENSIONS

    def is_in_recursion(self) -> bool:
        """Says whether the outermost function is running within itself."""
        codes = [frame.f_code for frame in self.trace.capture.user_frames()]
        return bool(codes) and codes[-1] in codes[:-1]

    def note_write(self) -> None:
        """Notes where the call writes to an array from outside. The write lands when the pending work is run."""
        self._effect = self.here()
        if self._loops and self.trace.capture.stores.has_changes():
            self.leave_loop()  # stores wait for the end of the call, and Ctrl-C would find them behind the arrays

    def split_after_writes(self) -> None:
        """Ends the piece between the pending writes to arrays from outside and what is about to need their results."""
        cause, here, write = self.trace.cause(AFTER_EFFECT), self.here(), self._effect
        cuts = [Cut(here.code, here.span, starts_piece=True)] if here else []
        cuts += [Cut(write.code, write.span, ends_piece=True)] if write else []
        cuts += [here] if here and not self.is_in_comprehension() else []
        for cut in cuts:
            if self.trace.script.is_replayable:
                self.cut(cause, cut)

    def note_effect(self, cut: Cut | None = None) -> None:
        """Notes that the call is about to do what others can see, so that it can neither miss nor begin again."""
        self.trace.has_effect, self._effect = True, cut or self._effect
        self.trace.script.commit()

    def refuse_late_checks(self) -> None:
        """Ends the replay if it could miss after an effect. Later calls leave that effect to Python, if they can."""
        trace = self.trace
        if trace.script.is_replayable and not trace.policy.is_export and trace.script.may_miss_after_commit():
            if self._effect:
                self.cut(trace.cause(AFTER_EFFECT), self._effect)
            trace.stop_replay(AFTER_EFFECT, "put the draws and the writes to arguments in the caller")

    def note_loop(self, code: CodeType, span: Span, cause: Cause) -> None:
        """Notes a loop that could not be compiled, and that Python is about to go through."""
        self._loops.append(_LeftLoop(code, span, cause))

    def forbid_python(self, code: CodeType, span: Span, cause: Cause) -> None:
        """Notes a loop that may be unrolled, but whose steps `strict=True` does not let Python take."""
        self._forbidden.append(_LeftLoop(code, span, cause))

    def check_for_forbidden(self) -> None:
        for frame in self.trace.capture.user_frames() if self._forbidden and self.trace.policy.is_strict else ():
            for code, span, cause in self._forbidden:
                if frame.f_code is code and span[0] <= frame.f_lineno <= span[2]:
                    raise UnsupportedError(str(cause))

    def leave_branch(self) -> None:
        """Leaves a branch on a run-time value to Python, if it is in a loop or calls have gone both ways at one."""
        self.leave_loop()
        if self.trace.policy.splits_branches and not self.is_in_comprehension():
            self.cut_here(self.trace.cause(_BOTH_WAYS))

    def leave_loop(self) -> None:
        """Leaves the running loop, if there is one, to Python in a skeleton, since unrolling does not suit it."""
        if not (self._loops and self.trace.script.is_replayable):
            return
        for depth, frame in enumerate(reversed(list(self.trace.capture.user_frames()))):
            for code, span, cause in reversed(self._loops):
                if frame.f_code is code and span[0] <= frame.f_lineno <= span[2]:
                    return self.cut_here(cause) if depth else self.cut(cause, Cut(code, span))
