"""The passes, in order."""

from typing import NamedTuple

from .fuse.calls import Call, build_calls
from .fuse.partition import partition
from .fuse.pieces import read_pieces_in_place
from .fuse.versions import separate_results, snapshot_late_reads
from .graph.nodes import Graph
from .launches import make_plan
from .lowered import Stage, Tiled, lower_calls
from .plan import Plan
from .schedule import cpu
from .simplify.expand import expand
from .simplify.rules import simplify
from .strips import form_stages
from .symbolic.regions import Algebra, Rewrite, rewrite_algebraically
from .target import Target


class Compilation(NamedTuple):
    """The outcome of every stage."""

    traced: Graph
    rewrites: list[Rewrite]
    simplified: Graph
    stages: list[Stage]
    plan: Plan


def _for_cpu(calls: list[Call], target: Target, threads: int, fastmath: bool) -> list[Stage]:
    return form_stages(lower_calls(calls, target, cpu.schedule), target, threads)


def _for_cuda(calls: list[Call], target: Target, threads: int, fastmath: bool) -> list[Stage]:
    from .blas import with_library_product
    from .schedule import cuda

    parts = [part for call in calls for part in with_library_product(call, fastmath)]
    return [
        Stage([Tiled(launch, () if launch.function.library else cuda.share_out(launch.kernel, launch.schedule))])
        for launch in lower_calls(parts, target, cuda.schedule)
    ]


_STAGES = {"cpu": _for_cpu, "cuda": _for_cuda}


def compile_graph(
    traced: Graph, name: str, target: Target, threads: int, algebra: Algebra, fastmath: bool
) -> Compilation:
    simplified, rewrites = rewrite_algebraically(simplify(traced), algebra, fastmath)
    simplified = expand(simplify(simplified) if rewrites else simplified, fastmath)
    graph = snapshot_late_reads(separate_results(read_pieces_in_place(simplified)))
    calls = build_calls(graph, partition(graph))
    stages = _STAGES[target.name](calls, target, threads, fastmath)
    return Compilation(traced, rewrites, simplified, stages, make_plan(stages, name, target))
