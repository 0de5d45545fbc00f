"""The plans of one graph. Each serves a range of sizes, and a call outside them all gets a new one, without a trace."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ..errors import Fault, TooCostly
from ..runtime.build.loader import Code, build_facts, load_cached
from ..runtime.build.toolchain import CompilerError
from ..runtime.native.executor import load_with_executor
from ..runtime.native.program import END_OF_TABLE, NO_PLAN, Program, Runnable, Variant, variant_of
from . import stored
from .work import Work

if TYPE_CHECKING:
    from ..codegen.plan.records import Plan
    from .host import Backend

_MOST_PLANS = 600
# A longer compile waits until the calls so far would have repaid it.
FREE_COMPILE_SECONDS = 10.0


class Plans:
    def __init__(self, backend: Backend, work: Work, identity: str) -> None:
        self._backend, self._work, self._flags = backend, work, backend.target.flags
        facts = repr((backend.planned_for(), backend.fastmath))
        self._key = stored.plans_key(identity, facts, *build_facts(self._flags))
        self._loaded: dict[bytes, Variant] = {}  # by their linked words
        self._codes: dict[int, Code] = {}
        self._made = 0
        self.table = END_OF_TABLE
        for variant in stored.read_plans(self._key) if not backend.recording else ():
            if (codes := load_cached(variant.kernels)) is not None:
                self._add(variant, codes)

    def witness(self) -> int:
        return int(self._executor.witness())

    def ready_for(self, values: Sequence[int], most_seconds: float) -> Runnable:
        parameters = array("q", [0] * self._work.first_symbol + list(values)).tobytes()
        if not self._loaded or not self._executor.has_plan(self.table, parameters):
            self._plan(values, most_seconds)
        return (
            self
            if values
            else Program(self.table, self._executor.run, self._executor.witness, list(self._codes.values()))
        )

    def has_plan(self, parameters: bytes) -> bool:
        sizes = array("q", parameters)[self._work.first_symbol :].tolist()
        with suppress(Fault, CompilerError, TooCostly):
            return self._made < _MOST_PLANS and self.ready_for(sizes, FREE_COMPILE_SECONDS) is self
        return False

    def run(self, table: bytes, parameters: bytes, *arrays: Any) -> int:
        """If no plan can be made, it gives NO_PLAN, and a new trace finds out why."""
        status: int = self._executor.run(self.table, parameters, *arrays)
        if status == NO_PLAN and self._made < _MOST_PLANS:
            with suppress(Fault, CompilerError, TooCostly):
                self._plan(array("q", parameters)[self._work.first_symbol :].tolist(), FREE_COMPILE_SECONDS)
                status = self._executor.run(self.table, parameters, *arrays)
        return status

    def _plan(self, values: Sequence[int], most_seconds: float) -> None:
        work = self._work.at(values)
        plan = (compilation := self._backend.compile(work.graph)).plan
        if self._backend.recording:
            self._backend.recording.compilations.append(compilation)
        self._backend.check_cost(plan, most_seconds)
        self.adopt(work, plan)
        self._made += 1

    def adopt(self, work: Work, plan: Plan) -> None:
        codes, _, compiler_runs = load_with_executor(plan.kernels, self._flags)[0]
        guards, results = work.sizes.guards.values(), len(work.graph.results)
        self._add(variant_of(plan, self._flags, work.inputs, results, guards, work.first_symbol), codes)
        self._backend.note_plan(work.graph, compiler_runs)
        if not self._backend.recording:
            stored.write_plans(self._key, list(self._loaded.values()))

    def _add(self, variant: Variant, codes: list[Code]) -> None:
        self._executor = load_with_executor([], self._flags)[1]
        # Another thread may be running a plan that is dropped, so its code stays loaded.
        self._codes |= {code.address: code for code in codes}
        self._loaded = dict([*list(self._loaded.items())[-_MOST_PLANS:], (variant.linked(codes), variant)])
        self.table = b"".join([*self._loaded, END_OF_TABLE])
