"""Runs a program so that its floating-point conditions are reported as NumPy would report them.

A clean call only reads the CPU's flags afterwards. If one is up, a second program works out which operations met
what. Where the caller's settings trap, that program runs first, and NumPy gets the call if it finds anything.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from ..codegen.graph import ops
from ..codegen.graph.marks import Mark
from ..codegen.graph.sizes import Binding, at_hints, hint
from ..conditions import settings
from ..conditions.diagnosis import (
    Diagnosis,
    Finding,
    computed_from,
    diagnosis,
    is_met_by_constants,
    likeliest,
    reliable_flags,
)
from ..conditions.held import Held, distinct
from ..conditions.kinds import DIVIDE, DOUBT, FLAGGED, INVALID, OVERFLOW, each_kind
from ..errors import Fault
from ..runtime import internals
from ..runtime.build.toolchain import CompilerError
from ..runtime.native.executor import Executor, executor
from ..runtime.native.program import FIRST_CHECK, NO_PLAN, Runnable
from .work import Work

if TYPE_CHECKING:
    from .host import Backend

_NEEDS_CARE = 4  # unless this item of the hooks is None, bindings.c sends every run to `_run_with_care`
_WORK_OF_A_NODE, _WORK_OF_A_COMPILE = 10_000, 10**9  # in elements that NumPy goes over
_LARGEST_KEPT_BYTES = 64 << 20
_MOST_KEPT_PER_ELEMENT = 4  # of the largest operation, so that a write to one row copies no whole array


class Examiner:
    """Finds the conditions that the marked operations of a graph meet on given inputs. It writes to none of them."""

    def __init__(self, work: Work, marks: Sequence[Mark], backend: Backend | None) -> None:
        self.marks, self._work, self._backend = marks, work, backend
        self._diagnoses: dict[int, Diagnosis] = {}
        self._programs: dict[int, Runnable | None] = {}
        self._work_done = 0  # by NumPy
        self.kinds = 0
        for mark in marks:
            self.kinds |= mark.kinds

    def findings(self, kinds: int, parameters: bytes, arrays: Sequence[Any]) -> set[Finding]:
        if not (kinds := kinds & self.kinds):
            return set()
        if kinds not in self._diagnoses:
            self._diagnoses[kinds] = diagnosis(self._work.graph, [x for x in self.marks if x.kinds & kinds], kinds)
        made, backend = self._diagnoses[kinds], self._backend
        # After a warm-up nobody expects the C compiler to run, so it waits until NumPy has taken about as long.
        if backend and kinds not in self._programs and (not backend.is_warm or self._work_done > _WORK_OF_A_COMPILE):
            self._programs[kinds] = self._compiled(backend, made, parameters)
        program = self._programs.get(kinds)
        inputs, words = arrays[: len(self._work.inputs)], [np.empty((), np.uint64) for _ in made.findings]
        if program and not program.run(program.table, parameters, *inputs, *words):
            return made.read(words)
        value_of = Binding(self._work.symbols_in(parameters).__getitem__)
        self._work_done += sum(value_of(node.size) + _WORK_OF_A_NODE for node in made.graph.nodes)
        return made.read(self._work.interpreted(made.graph, parameters, inputs))

    def one_word_program(self, kinds: int) -> Runnable | None:
        """Gives the compiled diagnosis, if there is one by now and all its findings fit in one word."""
        program = self._programs.get(kinds := kinds & self.kinds)
        return program if program and len(self._diagnoses[kinds].findings) == 1 else None

    def findings_in(self, kinds: int, word: int) -> set[Finding]:
        return self._diagnoses[kinds & self.kinds].read([word])

    def _compiled(self, backend: Backend, made: Diagnosis, parameters: bytes) -> Runnable | None:
        work = self._work
        inputs = tuple(entry._replace(is_written=False) for entry in work.inputs)
        reading = work._replace(graph=made.graph, inputs=inputs).at(work.symbols_in(parameters))
        with suppress(Fault, CompilerError):
            return backend.program(reading, math.inf)
        return None


class Turn(NamedTuple):
    """Says where in its call a program runs."""

    held: Held
    may_refuse: bool  # nothing before it keeps NumPy from making the whole call
    is_final: bool  # the call cannot begin again after it, so its warnings need not wait


class Examined:
    """Wraps a program to examine its marked operations before each run. With no backend, NumPy does that work."""

    def __init__(self, program: Runnable, work: Work, backend: Backend | None, turn: Turn) -> None:
        self._program, self._work, self._backend, self._turn = program, work, backend, turn
        self.table, self.witness, self.has_plan = program.table, program.witness, program.has_plan

    @property
    def run(self) -> Callable[..., int]:
        return self._run_after_looking

    @cached_property
    def _all(self) -> Examiner:
        """Gives an examiner of all the marks, since a trap must see operations whose results nothing uses, too."""
        return Examiner(self._work, self._work.marks, self._backend)

    @cached_property
    def _live(self) -> Examiner:
        live = set(self._work.graph.live_nodes())
        marks = [x for x in self._work.marks if x.site.name and not live.isdisjoint(x.results)]
        return Examiner(self._work, [mark._replace(kinds=mark.kinds & FLAGGED) for mark in marks], self._backend)

    @cached_property
    def _own_modes(self) -> set[settings.Modes]:
        return {modes for mark in self._work.marks if (modes := mark.site.modes)}

    def _heeded(self) -> tuple[int, int]:
        warned, trapped = settings.heeded(settings.current_modes())
        for modes in self._own_modes:
            more_warned, more_trapped = settings.heeded(modes)
            warned, trapped = warned | more_warned, trapped | more_trapped
        return warned, trapped

    def _run_after_looking(self, table: Any, parameters: bytes, *arrays: Any) -> int:
        warned, trapped = self._heeded()
        if trapped:
            found = self._all.findings(FLAGGED | DOUBT | trapped, parameters, arrays)
            if self._turn.may_refuse and any(kind & (trapped | DOUBT) for _, kind in found):
                return NO_PLAN
        else:
            found = self._live.findings(warned and FLAGGED, parameters, arrays)
        return self._reported(found, self._program.run(table, parameters, *arrays))

    def _reported(self, found: set[Finding], status: int) -> int:
        if found and _has_run(status):
            last = status - FIRST_CHECK if status else math.inf
            self._turn.held.add((site, kind) for site, kind in self._in_order(found) if site.checks_before <= last)
            if self._turn.is_final:
                self._turn.held.release()
        return status

    def _in_order(self, found: set[Finding]) -> list[Finding]:
        """Gives the findings that are to be reported, in the order of the program."""
        ordered = sorted(found, key=lambda finding: (self._order.get(finding[0], 0), finding[1]))
        return [(site, kind) for site, kind in ordered if kind & FLAGGED and site.name]

    @cached_property
    def _order(self) -> dict[Any, int]:
        return {site: order for order, site in enumerate(dict.fromkeys(mark.site for mark in self._work.marks))}


class _Routine(NamedTuple):
    """Holds what a call needs if it raises the same flags as an earlier one, under the same settings."""

    error_state: object
    filters: object
    program: Runnable
    reports: dict[int, list[Callable[[], Any]]]  # for each word that the program has found


class Watched(Examined):
    """Wraps a compiled program, which needs examining only if it raises a flag or the settings trap."""

    def __init__(self, program: Runnable, work: Work, backend: Backend, turn: Turn) -> None:
        super().__init__(program, work, backend, turn)
        self._is_first_run = True
        self._routines: dict[int, _Routine] = {}  # by the flags
        self._hooks: list[Any] = [program.run, settings.HARMLESS, self._run_with_care, self.after_flags, True]
        self._executor = cast(Executor, executor())

    @cached_property
    def run(self) -> Callable[..., int]:
        return cast(Callable[..., int], self._executor.watch(self._hooks))

    @property
    def needs_care(self) -> bool:
        """Says whether its operations are examined before each run."""
        return self._hooks[_NEEDS_CARE] is not None

    @cached_property
    def _lost_slots(self) -> list[int]:
        """Gives the inputs that the program overwrites, and that a diagnosis needs as they were."""
        graph = self._work.graph
        written = {node.params[0] for node in graph.effects if node.op is ops.COMMIT}
        read = graph.needed_by(node for mark in self._live.marks for node in mark.nodes()) if written else ()
        return [node.params[0] for node in read if node.op is ops.INPUT and node.params[0] in written]

    def _run_with_care(self, table: Any, parameters: bytes, *arrays: Any) -> int:
        settings.traps()  # so that the next run knows these settings, if they are harmless
        (warned, trapped), is_first_run, self._is_first_run = self._heeded(), self._is_first_run, False
        if is_first_run:
            self._hooks[_NEEDS_CARE] = is_met_by_constants(self._work.graph, self._work.marks) or None
        if trapped or not warned or self._hooks[_NEEDS_CARE]:
            return self._run_after_looking(table, parameters, *arrays)
        kept = self._with_copies(arrays) if is_first_run else None
        status = self._program.run(table, parameters, *arrays)
        if not (flags := self._executor.taken_flags()):
            return status
        if kept and _has_run(status):
            self._hooks[_NEEDS_CARE] = True
            return self._reported(self._live.findings(_behind(flags), parameters, kept), status)
        return self.after_flags(status, flags, (table, parameters, *arrays))

    def _with_copies(self, arrays: Sequence[Any]) -> list[Any] | None:
        """Gives the arrays, with copies for those that will be lost; None if there are none, or they are too large."""
        entries = {slot: at_hints(self._work.inputs[slot]) for slot in self._lost_slots}
        size = sum(entry.bytes for entry in entries.values())
        largest = max((hint(node.size) for mark in self._live.marks for node in mark.operands), default=0)
        elements = max((entry.bytes // entry.alignment for entry in entries.values()), default=0)
        if not entries or size > _LARGEST_KEPT_BYTES or elements > _MOST_KEPT_PER_ELEMENT * largest + 4096:
            return None
        kept = list(arrays)
        for slot, entry in entries.items():
            kept[slot] = internals.bytes_of(arrays[slot], entry.first_byte, entry.bytes).copy()[-entry.first_byte :]
        return kept

    def after_flags(self, status: int, flags: int, given: tuple[Any, ...]) -> int:
        if not status and (routine := self._routines.get(flags)) and self._follows(routine, flags, given):
            return status
        _, parameters, *arrays = given
        if not (_has_run(status) and _behind(flags) & self._live.kinds & self._heeded()[0]):
            return status
        if not self._lost_slots:
            found = self._live.findings(_behind(flags), parameters, arrays)
            if self._turn.is_final and (program := self._live.one_word_program(_behind(flags))):
                self._routines[flags] = _Routine(settings.error_state(), settings.HARMLESS[-1], program, {})
            return self._reported(found, status)
        self._hooks[_NEEDS_CARE] = True
        return self._reported(self._findings_after_loss(flags, parameters, arrays), status)

    def _follows(self, routine: _Routine, flags: int, given: tuple[Any, ...]) -> bool:
        """Warns in a few steps, for a small call that keeps meeting a condition. Says whether it could."""
        state, filters, program, reports = routine
        is_same = state is internals.ERROR_STATE.get() and filters is settings.HARMLESS[-1]
        if not is_same or self._turn.held.by_thread:
            return False
        if program.run(program.table, *given[1 : 2 + len(self._work.inputs)], word := np.empty((), np.uint64)):
            return False
        if (found := word.item()) not in reports:
            findings = distinct(self._in_order(self._live.findings_in(_behind(flags), found)))
            reports[found] = [settings.reporter(*finding) for finding in findings.values()]
        for report in reports[found]:
            report()
        return True

    def _findings_after_loss(self, flags: int, parameters: bytes, arrays: Sequence[Any]) -> set[Finding]:
        """Gives the findings once inputs are lost, some from flags alone. It runs once, as later runs look first."""
        graph, marks = self._work.graph, self._live.marks
        lost = computed_from(graph, self._lost_slots)
        intact = Examiner(self._work, [mark for mark in marks if lost.isdisjoint(mark.nodes())], None)
        found = intact.findings(FLAGGED, parameters, arrays)
        for kind in each_kind(flags & reliable_flags(graph.live_nodes(), marks) & ~sum({kind for _, kind in found})):
            found.update(likeliest([mark for mark in marks if not lost.isdisjoint(mark.nodes())], kind))
        return found


def _has_run(status: int) -> bool:
    return not status or status >= FIRST_CHECK


def _behind(flags: int) -> int:
    """Gives the kinds that may have raised these flags. A rewritten power may divide where NumPy's overflows."""
    return FLAGGED if flags & (DIVIDE | OVERFLOW) else INVALID
