"""From a graph to a loaded program, for a GPU. Only running it needs a GPU and NVIDIA's packages."""

from collections.abc import Callable, Sequence
from typing import Any

from ..codegen.c.source import KernelSource
from ..codegen.graph import ops
from ..codegen.graph.nodes import Graph
from ..codegen.pipeline import Compilation
from ..codegen.plan.records import Plan
from ..codegen.schedule.target import CUDA, Target
from ..codegen.simplify.rules import simplify
from ..errors import Cause, UnsupportedError
from ..runtime.cuda import nvrtc
from ..runtime.cuda.driver import Gpu, current_ordinal, gpu
from ..runtime.native.program import Runnable
from .host import Backend, Stats
from .work import Work


class CudaBackend(Backend):
    def __init__(
        self, name: str, stats: Stats, fastmath: bool, ordinal: int | None = None, moves_arrays: bool = True
    ) -> None:
        super().__init__(name, stats, fastmath)
        self.target, self.ordinal, self.moves_arrays = CUDA, ordinal, moves_arrays

    def _gpu(self) -> Gpu:
        self.ordinal = current_ordinal() if self.ordinal is None else self.ordinal
        return gpu(self.ordinal)

    def planned_for(self) -> Target:
        return self.target

    def compile(self, graph: Graph) -> Compilation:
        for node in simplify(graph).live_nodes():
            if name := next((real.name for real, parts in ops.COMPLEX_PARTS.items() if node.op in parts), None):
                reason = f"jitk has no {name} of complex numbers on a GPU"
                raise UnsupportedError(str(Cause(reason, "write it with exp, abs and angle", node.origin)))
        return super().compile(graph)

    def prepare(self, kernels: Sequence[KernelSource], on_progress: Callable[[int], Any]) -> None:
        self.stats.note_compiles(
            nvrtc.load(self._gpu(), [kernel for kernel in kernels if kernel.helpers], CUDA.flags)[1]
        )
        on_progress(len(kernels))

    def adopt(self, work: Work, planned: Work, plan: Plan) -> None:
        """A plan for a GPU serves one size, so only its kernels are worth keeping."""

    def program(self, work: Work, most_seconds: float) -> Runnable:
        from ..runtime.cuda.program import CudaProgram

        def load(identity: str) -> Runnable:
            program = CudaProgram(self._gpu(), self.compile(work.graph).plan, CUDA.flags, work.inputs)
            self.note_plan(work.graph, program.compiler_runs)
            return program

        return self._remembered(work, load)
