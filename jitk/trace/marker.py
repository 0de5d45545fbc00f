"""Notes which nodes stand for operations that can meet a floating-point condition, and where the user wrote them."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..backend.watched import Turn
from ..codegen.graph.marks import Mark
from ..codegen.graph.nodes import Node
from ..conditions import settings
from ..conditions.held import Held
from ..conditions.kinds import INVALID, possible_kinds
from ..conditions.settings import Modes, Place, Site
from ..errors import Untraceable
from ..replay.records import Computed, Constant, Test
from ..runtime.native.executor import executor
from ..scoped import temporarily

if TYPE_CHECKING:
    from .trace import Trace

OWN_NAMES = ""  # each step of the rule is an operation that NumPy makes too, under the same name
TRAPS = "a floating-point condition is set to raise, call, log or print"


@cache
def _quick_traps() -> Callable[[], Any]:
    """Gives a `settings.traps` that C answers by itself for as long as the settings stay harmless."""
    loaded = executor()
    return loaded.ask_if_changed([settings.traps, settings.HARMLESS]) if loaded else settings.traps


class MetAheadOfLoop(Exception):
    """Signals that arithmetic moved out of a loop met a condition. Only the loop knows whether it gets that far."""


def _heeding(function: Callable[..., Any], heed: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps the function so that `heed` takes its place for the arguments on which it meets a condition."""
    new_context = settings.RAISING.copy

    def call(*args: Any) -> Any:
        try:
            return new_context().run(function, *args)
        except FloatingPointError:
            pass
        return heed(*args)

    return call


def _in_silence(site: Site, held: Held, function: Callable[..., Any], *args: Any) -> Any:
    return settings.met_by(function, *args)[0]


def _at_once(site: Site, held: Held, function: Callable[..., Any], *args: Any) -> Any:
    with np.errstate(**site.modes._asdict()) if site.modes else nullcontext():
        return site.place.call(function, args, {})


def _held_back(site: Site, held: Held, function: Callable[..., Any], *args: Any) -> Any:
    result, met = settings.met_by(function, *args)
    trapped = settings.heeded(site.modes or settings.current_modes())[1]
    if any(kind & trapped for _, kind in met):
        return _at_once(site, held, function, *args)
    held.add((site._replace(name=name), kind) for name, kind in met)
    return result


def _ahead_of_loop(site: Site, held: Held, function: Callable[..., Any], *args: Any) -> Any:
    result, met = settings.met_by(function, *args)
    warned, trapped = settings.heeded(site.modes or settings.current_modes())
    if any(kind & (warned | trapped) for _, kind in met):
        raise MetAheadOfLoop
    return result


class Marker:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.name: str | None = OWN_NAMES  # what NumPy's warnings call the rule that is running; None if it gives none
        self.mask: Any = None  # of the selection whose elements are being computed at full size
        self._callers_state, self._callers_modes = settings.error_state(), settings.current_modes()
        self.held = Held()
        self.is_at_end = False  # the function has returned, and what is pending is the last of its work
        self.has_held_turns = False
        self._places: dict[tuple[int, int] | None, Place] = {}
        self._placed: dict[tuple[Any, ...], Callable[..., Any]] = {}
        self._guarded: set[Any] = set()

    @property
    def is_on(self) -> bool:
        runner = self.trace.runner
        return runner.is_on_cpu and not (runner.backend.fastmath or self.trace.policy.is_export)

    @property
    def may_leave_to_numpy(self) -> bool:
        return self.trace.can_restart() and not (self.trace.is_transformed or self.trace.policy.is_dry)

    def may_refuse(self, precedes_effects: bool) -> bool:
        """Says whether NumPy can still take the whole call if an operation of a segment would set off a trap."""
        trace = self.trace
        is_untouched = precedes_effects and not (trace.is_transformed or trace.capture.catches_everything)
        return is_untouched or self.may_leave_to_numpy

    def next_turn(self, is_final: bool = False) -> Turn:
        """Gives the turn of a program that is about to run. It `is_final` if the call cannot begin again after it."""
        script = self.trace.script
        is_final = is_final or self.is_at_end or script.is_committed or not script.is_replayable
        if not is_final:
            self._hold()
        return Turn(self.held, self.may_leave_to_numpy, is_final)

    def release(self) -> None:
        with self.as_for_caller():
            self.held.release()

    def named(self, name: str | None) -> AbstractContextManager[Any]:
        """Gives the operations within the block this name in warnings, unless an outer rule has named them."""
        return temporarily(self, "name", name if self.name == OWN_NAMES else self.name)

    def as_numpys(self) -> AbstractContextManager[Any]:
        """Lets the operations within the block warn under their own names, where a library has NumPy make them."""
        return temporarily(self, "name", OWN_NAMES)

    def masked(self, mask: Any) -> AbstractContextManager[Any]:
        return temporarily(self, "mask", mask)

    def as_for_caller(self) -> AbstractContextManager[Any]:
        """Restores the caller's error state, since work may run in an `np.errstate` block it was not written in."""
        return np.errstate(**self._callers_modes._asdict()) if self._has_own_state() else nullcontext()

    def _has_own_state(self) -> bool:
        return settings.error_state() is not self._callers_state

    def own_modes(self) -> Modes | None:
        """Gives the modes that the function has set. It may have left some to its caller, so those are guarded."""
        if not self._has_own_state():
            return None
        self._guard(settings.current_modes, self._callers_modes)
        return settings.current_modes()

    def trapped(self) -> int:
        """Gives the kinds of condition that trap here, with guards that keep it so in a replay."""
        with self.as_for_caller():
            self._guard(_quick_traps(), settings.traps())
        return settings.heeded(self.own_modes() or self._callers_modes)[1]

    def require_no_trap(self) -> None:
        """Raises Untraceable if a trap is set, so that NumPy does arithmetic whose steps have no nodes to mark."""
        if self.is_on and not self.trace.is_transformed and self.trapped():
            raise Untraceable(TRAPS, "test the results instead")

    def require_silent_scipy(self) -> None:
        """Leaves special functions to SciPy where `scipy.special.errstate` is set, since compiled ones ignore it."""
        if self.is_on and not self.trace.is_transformed:
            special = sys.modules["scipy.special"]
            self._guard(special.geterr, special.geterr())
            if settings.heeds_special_errors():
                raise Untraceable("scipy.special.errstate asks for errors to be reported", "test the results instead")

    def _is_silent(self) -> bool:
        return self.name is None or self.trace.runner.backend.fastmath

    def at_users_line(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Wraps arithmetic on NumPy's scalars, which a replay leaves to NumPy, to report as if from this line."""
        script, modes = self.trace.script, None if self._is_silent() else self.own_modes()
        site = self._site(None, modes)
        if self._is_silent() or (self.trace.region and self.trace.is_transformed):
            heed: Callable[..., Any] = _in_silence
        elif self.trace.region:
            heed = _ahead_of_loop
        elif script.is_committed or not script.is_replayable:
            heed = _at_once
        else:
            self._hold()
            heed = _held_back
        key = function, heed, site if heed in (_at_once, _held_back) else modes
        if key not in self._placed:
            self._placed[key] = _heeding(function, partial(heed, site, self.held, function))
        return self._placed[key]

    def on_constants(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Makes a pure call on constants. No replay repeats it, but each reports its conditions all the same."""
        result, met = settings.met_by(function, *args, **kwargs)
        if not met or self._is_silent() or self.trace.region or self._is_in_derivative():
            return result
        if self.trapped():
            self.trace.stop_replay(TRAPS, "test the results instead")
            self.trace.ledger.write_off(until_call=2 * self.trace.runner.backend.stats.calls)
            return function(*args, **kwargs)
        self._hold()
        findings = [(self._site(name, self.own_modes()), kind) for name, kind in met]
        self.held.add(findings)
        self.trace.script.harmless.add(self.trace.script.bound(Computed(self.held.add, Constant(findings))))
        return result

    def _is_in_derivative(self) -> bool:
        return self.trace.tape is not None and set(settings.current_modes()) == {"ignore"}

    def _hold(self) -> None:
        if not self.has_held_turns:
            self.has_held_turns = True
            self.trace.script.harmless.add(self.trace.script.bound(Computed(self.held.drop)))

    def _guard(self, function: Any, value: Any) -> None:
        if function not in self._guarded and not self.trace.script.is_trusting:
            self._guarded.add(function)
            self.trace.script.require(Test.EQUAL, Computed(function), value)

    def mark(
        self,
        name: str,
        formula: str,
        operands: Sequence[Node],
        results: Sequence[Node],
        mask: Node | None = None,
        is_complex: bool = False,
        kinds: int = 0,
    ) -> Mark | None:
        """Marks an operation. Raises Untraceable if a trap could go off where NumPy cannot take over the whole call."""
        trace, operands, results = self.trace, tuple(operands), tuple(results)
        kinds = kinds or possible_kinds(formula, operands, results, is_complex)
        if not (kinds and self.is_on) or any(0 in node.shape for node in (*operands, *results)):
            return None
        # A transformed loop is rewritten beyond the reach of its marks.
        if self._is_in_derivative() or (trace.tape and trace.region):
            return None
        modes = self.own_modes()
        if modes and not modes.kinds_with("warn", "raise", "call", "log", "print"):
            return None
        if not trace.is_transformed:
            own = set(enumerate(modes)) - set(enumerate(self._callers_modes)) if modes else ()
            sets_a_trap = any(mode not in ("ignore", "warn") for _, mode in own)
            if sets_a_trap or (not (trace.region or trace.can_restart()) and self.trapped()):
                raise Untraceable(TRAPS, "test the results instead")
        site = self._site(name if self.name == OWN_NAMES else self.name, modes)
        return self._add(Mark(formula, operands, results, mask, is_complex, kinds, site))

    def _add(self, mark: Mark) -> Mark:
        self.trace.segment.precedes_effects |= self.may_leave_to_numpy
        self.trace.segment.add_mark(mark)
        return mark

    def mark_statistic(self, text: str, has_enough: Node, results: Sequence[Node]) -> None:
        """Marks where NumPy warns with this text if a slice has too few values. Only a flag or trap makes jitk look."""
        trace, modes = self.trace, settings.STATISTICS_MODES
        if not self.is_on or 0 in has_enough.shape or self._is_in_derivative() or (trace.tape and trace.region):
            return
        if not (trace.is_transformed or trace.region or trace.can_restart()):
            self.trapped()
            if settings.heeded(modes)[1]:
                raise Untraceable(TRAPS, "test the results instead")
        name = text if self.name == OWN_NAMES and not trace.region else None
        site = self._site(name, modes)._replace(is_statistic=True)
        self._add(Mark("statistic", (has_enough,), (has_enough, *results), None, False, INVALID, site))

    def _site(self, name: str | None, modes: Modes | None) -> Site:
        trace = self.trace
        frame = next(trace.capture.user_frames(), None)
        line = next(iter(trace.region.stack()), None) if trace.region else frame and (frame.f_code, frame.f_lineno)
        if (key := line and (id(line[0]), line[1])) not in self._places:
            names = getattr(frame.f_globals, "real", frame.f_globals) if frame else {"__builtins__": vars(builtins)}
            self._places[key] = Place(line, names)
        return Site(name, self._places[key], modes, 0 if trace.region else len(trace.segment.failures))
