"""The passes, in order."""

from typing import NamedTuple

from .fuse.calls import build_calls
from .fuse.partition import partition
from .fuse.versions import separate_results, snapshot_late_reads
from .graph.nodes import Graph
from .launches import Lowered, lower_calls, make_plan
from .plan import Plan
from .simplify.rules import simplify
from .target import Target


class Compilation(NamedTuple):
    """The outcome of every stage."""

    traced: Graph
    simplified: Graph
    lowered: list[Lowered]
    plan: Plan


def compile_graph(traced: Graph, name: str, target: Target) -> Compilation:
    simplified = simplify(traced)
    graph = snapshot_late_reads(separate_results(simplified))
    calls = build_calls(graph, partition(graph))
    lowered = lower_calls(calls, target)
    return Compilation(traced, simplified, lowered, make_plan(lowered, name, target))
