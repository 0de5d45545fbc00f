"""Keeps one graph's plans. Each serves a range of sizes; a call outside them all gets a new one, without a trace."""

from __future__ import annotations

import math
from array import array
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from ..codegen.graph.nodes import Graph
from ..codegen.graph.sizes import Binding
from ..errors import Fault, TooCostly
from ..runtime.build.loader import Code, build_facts, load_cached
from ..runtime.build.toolchain import CompilerError
from ..runtime.native.executor import load_with_executor
from ..runtime.native.program import END_OF_TABLE, NO_PLAN, Program, Runnable, Variant, variant_of
from . import stored
from .ration import Ration
from .recording import Recording
from .stats import Stats
from .work import Work

if TYPE_CHECKING:
    from ..codegen.pipeline import Compilation
    from ..codegen.plan.records import Plan
    from ..codegen.schedule.target import Target

_MOST_PLANS = 600
# A longer compile waits until the calls so far would have repaid it.
FREE_COMPILE_SECONDS = 10.0


class Planner(Protocol):
    """Makes plans for one function, and keeps count of what they cost."""

    target: Target
    fastmath: bool
    stats: Stats
    ration: Ration
    recording: Recording | None

    def planned_for(self) -> Target: ...
    def compile(self, graph: Graph) -> Compilation: ...
    def check_cost(self, plan: Plan, most_seconds: float) -> None: ...
    def note_plan(self, graph: Graph, compiler_runs: int) -> None: ...


class Plans:
    def __init__(self, backend: Planner, work: Work, identity: str) -> None:
        self._backend, self._work, self._flags = backend, work, backend.target.flags
        facts = repr((backend.planned_for(), backend.fastmath))
        self._key = stored.plans_key(identity, facts, *build_facts(self._flags))
        self._loaded: dict[bytes, Variant] = {}  # by their linked words
        self._codes: dict[int, Code] = {}
        self._made = 0
        self._is_needed = False  # NumPy is no way out, as under `strict=True`
        self.table = END_OF_TABLE
        for variant in stored.read_plans(self._key) if not backend.recording else ():
            if (codes := load_cached(variant.kernels)) is not None:
                self._add(variant, codes)

    def witness(self) -> int:
        return int(self._executor.witness())

    def ready_for(self, values: Sequence[int], most_seconds: float) -> Runnable:
        self._is_needed |= most_seconds == math.inf
        parameters = array("q", [0] * self._work.first_symbol + list(values)).tobytes()
        if not self._loaded or not self._executor.has_plan(self.table, parameters):
            self._plan(values, most_seconds)
        return (
            self
            if values
            else Program(self.table, self._executor.run, self._executor.witness, list(self._codes.values()))
        )

    def has_plan(self, parameters: bytes) -> bool:
        return bool(self._executor.has_plan(self.table, parameters)) or self._plan_in_replay(parameters)

    def run(self, table: bytes, parameters: bytes, *arrays: Any) -> int:
        """Runs a plan. Gives NO_PLAN if none is worth making yet, or can be made; a new trace then finds out why."""
        status: int = self._executor.run(self.table, parameters, *arrays)
        if status == NO_PLAN and self._plan_in_replay(parameters):
            status = self._executor.run(self.table, parameters, *arrays)
        return status

    def _plan_in_replay(self, parameters: bytes) -> bool:
        """Makes a plan for new sizes, and says whether it did."""
        values, ration = self._work.symbols_in(parameters), self._backend.ration
        if self._made >= _MOST_PLANS:
            return False
        is_rationed = ration.is_spent and not self._is_needed
        if is_rationed and not ration.grants((self, *values), Binding(values.__getitem__)(self._elements)):
            return False
        compiles = self._backend.stats.compiles
        try:
            self._plan(values, FREE_COMPILE_SECONDS)
        except (Fault, CompilerError, TooCostly):
            return False
        ration.compiles += self._backend.stats.compiles > compiles
        return True

    @cached_property
    def _elements(self) -> int:
        """Gives how many elements the graph's operations go over, as a function of its sizes."""
        return sum(node.size for node in self._work.graph.live_nodes() if node.op.cost)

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
