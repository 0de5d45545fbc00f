"""Runs a compiled loop, and reports the floating-point conditions that it has noted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from ..codegen.flow.record import must_begin_again
from ..codegen.graph.marks import Mark
from ..conditions import settings
from ..conditions.diagnosis import Finding, likeliest
from ..conditions.kinds import each_kind
from ..runtime.native.executor import Executor, executor
from ..runtime.native.program import NO_PLAN, Runnable
from .watched import Turn

if TYPE_CHECKING:
    from .host import Backend


class LoopFacts(NamedTuple):
    findings: Sequence[Finding]  # by the number of the note
    untested: Sequence[Mark]
    reliable: int  # the flags that only marked operations can raise
    is_parallel: bool


class WatchedLoop:
    def __init__(self, program: Runnable, facts: LoopFacts, backend: Backend, turn: Turn) -> None:
        self._program, self._facts, self._backend, self._turn = program, facts, backend, turn
        self.table, self.witness, self.has_plan = program.table, program.witness, program.has_plan
        self._executor = cast(Executor, executor())
        self.run: Callable[..., int] = self._executor.watch(
            [program.run, settings.HARMLESS, self._run_under_new_settings, self._after_flags, None]
        )

    def _run_under_new_settings(self, *given: Any) -> int:
        if settings.traps() and self._turn.may_refuse:
            return NO_PLAN  # it was traced under settings that trap nothing
        status = self._program.run(*given)
        flags = self._executor.taken_flags()
        return self._after_flags(status, flags, given) if flags else status

    def _after_flags(self, status: int, flags: int, given: tuple[Any, ...]) -> int:
        facts = self._facts
        notes = self._executor.taken_notes()
        found = [finding for finding, is_noted in zip(facts.findings, notes, strict=False) if is_noted]
        if status and (facts.is_parallel or must_begin_again(given[-1])):
            return status  # Python will give these warnings itself, or never comes to their iterations
        present = settings.current_modes()
        if any(flags & mark.kinds & settings.heeded(mark.site.modes or present)[0] for mark in facts.untested):
            self._backend.tests_every_result = True
            if self._turn.may_refuse:
                return NO_PLAN  # nobody has seen its work, and the next trace tests every result
            for kind in each_kind(flags & facts.reliable & ~sum({kind for _, kind in found})):
                found += likeliest(facts.untested, kind)
        self._turn.held.add(found)
        if self._turn.is_final or status:
            self._turn.held.release()
        return status
