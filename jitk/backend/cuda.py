"""Turns a graph into a loaded program for a GPU. Only running it needs a GPU and NVIDIA's packages."""

from __future__ import annotations

import threading
from array import array
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ..codegen.c.source import KernelSource
from ..codegen.graph import ops
from ..codegen.graph.nodes import Graph
from ..codegen.graph.sizes import Binding, hint, mapped
from ..codegen.pipeline import Compilation
from ..codegen.plan.records import Plan
from ..codegen.schedule.target import CUDA, Target
from ..codegen.simplify.rules import simplify
from ..errors import Cause, Fault, Uncapturable, UnsupportedError
from ..runtime.cuda import nvrtc
from ..runtime.cuda.driver import Gpu, current_ordinal, gpu
from ..runtime.native.program import NO_PLAN, Runnable
from .host import Backend
from .stats import Stats
from .work import Work

if TYPE_CHECKING:
    from ..codegen.flow.ir import Traced
    from ..codegen.flow.region import CompiledRegion
    from ..runtime.cuda.program import CudaProgram

_MOST_SIZES = 1024


def _refusal(reason: str) -> Uncapturable:
    return Uncapturable(f"on a GPU, {reason}", "write it as independent iterations that fill an array")


class CudaBackend(Backend):
    def __init__(
        self, name: str, stats: Stats, fastmath: bool, ordinal: int | None = None, moves_arrays: bool = True
    ) -> None:
        super().__init__(name, stats, fastmath)
        self.target, self.ordinal, self.moves_arrays = CUDA, ordinal, moves_arrays

    def for_piece(self) -> Backend:
        made = CudaBackend(self.name, Stats(self.stats), self.fastmath, self.ordinal, self.moves_arrays)
        made.opaque, made.recording = self.opaque, self.recording
        return made

    def gpu(self) -> Gpu:
        return gpu(current_ordinal() if self.ordinal is None else self.ordinal)

    def planned_for(self) -> Target:
        return self.target

    def compile(self, graph: Graph) -> Compilation:
        for node in simplify(graph).live_nodes():
            if name := next((real.name for real, parts in ops.COMPLEX_PARTS.items() if node.op in parts), None):
                reason = f"jitk has no {name} of complex numbers on a GPU"
                raise UnsupportedError(str(Cause(reason, "write it with exp, abs and angle", node.origin)))
        return super().compile(graph.bound(hint))

    def check_region(self, traced: Traced) -> None:
        from ..codegen.flow.grid import refusal_of

        if reason := refusal_of(traced):
            raise _refusal(reason)

    def compile_region(self, traced: Traced) -> CompiledRegion:
        from ..codegen.flow.grid import compile_for_grid, has_overlaps

        if has_overlaps(traced):  # which is known only now that they have memory
            raise _refusal("the arrays of a loop cannot overlap")
        try:
            return compile_for_grid(self.name, self.target, traced)
        except Exception as error:
            raise Fault(error) from error

    def prepare(self, kernels: Sequence[KernelSource], on_progress: Callable[[int], Any]) -> None:
        self.stats.note_compiles(
            nvrtc.load(self.gpu(), [kernel for kernel in kernels if kernel.helpers], CUDA.flags)[1]
        )
        on_progress(len(kernels))

    def adopt(self, work: Work, planned: Work, plan: Plan) -> None:
        """Keeps no plan: one for a GPU serves one size, so only its kernels are worth keeping."""

    def program(self, work: Work, most_seconds: float) -> Runnable:
        def plan_at(binding: Binding) -> Plan:
            return self.compile(work.graph.bound(binding)).plan

        programs = self._remembered(work, lambda _: _Programs(self, work, plan_at))
        programs.at(tuple(symbol.hint for symbol in work.sizes.symbols))
        return programs

    def load_region(self, region: CompiledRegion, work: Work) -> Runnable:
        from ..codegen.flow.grid import with_threads

        def plan_at(binding: Binding) -> Plan:
            return region.plan._replace(launches=list(map(with_threads, mapped(binding, work.words))))

        programs = _Programs(self, work, plan_at)
        programs.at(tuple(symbol.hint for symbol in work.sizes.symbols))
        return programs


def on_gpu(backend: Backend, ordinal: int) -> Backend:
    """Gives the backend of the same function for arrays that are on this GPU."""
    if ordinal not in backend.for_gpus:
        made = CudaBackend(backend.name, backend.stats, backend.fastmath, ordinal, backend.moves_arrays)
        backend.for_gpus[ordinal] = made
    return backend.for_gpus[ordinal]


class _Programs:
    """Holds one graph's programs. Each size on each device gets its own plan, without a trace; kernels serve all."""

    table = None

    def __init__(self, backend: CudaBackend, work: Work, plan_at: Callable[[Binding], Plan]) -> None:
        self._backend, self._work, self._plan_at = backend, work, plan_at
        self._loaded = lru_cache(_MOST_SIZES)(self._load)
        self._last = threading.local()

    def at(self, sizes: tuple[int, ...]) -> CudaProgram:
        return self._loaded(self._backend.gpu(), sizes)

    def _load(self, device: Gpu, sizes: tuple[int, ...]) -> CudaProgram:
        from ..runtime.cuda.program import CudaProgram

        work, binding = self._work, Binding(sizes.__getitem__)
        program = CudaProgram(device, self._plan_at(binding), CUDA.flags, mapped(binding, work.inputs), work.constants)
        self._backend.note_plan(work.graph, program.compiler_runs)
        return program

    def has_plan(self, parameters: bytes) -> bool:
        with suppress(Fault):
            return self.at(tuple(array("q", parameters)[self._work.first_symbol :])) is not None
        return False

    def witness(self) -> int:
        return int(self._last.program.witness())

    def run(self, table: None, parameters: bytes, *arrays: Any) -> int:
        try:
            program = self._last.program = self.at(tuple(array("q", parameters)[self._work.first_symbol :]))
        except Fault:
            return NO_PLAN  # a new trace finds out why
        return program.run(None, parameters, *arrays)
