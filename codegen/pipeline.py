"""Runs the passes of a graph, in order."""

from typing import NamedTuple

from .algebra.regions import Algebra, Rewrite, rewrite_algebraically
from .fuse.borders import read_parts_in_place
from .fuse.calls import KernelCall, build_calls
from .fuse.lifetimes import write_early
from .fuse.overlays import merge_overlays
from .fuse.partition import partition
from .fuse.pieces import load_whole
from .fuse.sweeps import share_sweeps
from .fuse.versions import separate_results, snapshot_late_reads
from .fuse.witnesses import check_in_passing
from .fuse.zeros import clear_lazily
from .graph.nodes import Graph
from .loops.lowered import lower_calls
from .passes import run_pass, show
from .plan.launches import make_plan
from .plan.records import Plan
from .schedule import cpu
from .schedule.target import Target
from .simplify.attention import attend_in_stretches
from .simplify.columns import stack_columns
from .simplify.expand import expand
from .simplify.gathers import compute_only_what_is_gathered
from .simplify.layout import choose_layouts
from .simplify.long_rows import spread_long_rows
from .simplify.moments import take_moments_together
from .simplify.narrow import narrow_integers
from .simplify.product_forms import keep_factors, split_deep_products
from .simplify.reaches import skip_unread_columns
from .simplify.rules import simplify
from .tile.supersteps import Superstep, Tiled
from .tile.tiler import form_supersteps


class Compilation(NamedTuple):
    """Holds the outcome of every stage."""

    traced: Graph
    rewrites: list[Rewrite]
    simplified: Graph
    supersteps: list[Superstep]
    plan: Plan


def _for_cpu(calls: list[KernelCall], target: Target, fastmath: bool) -> list[Superstep]:
    calls = calls if target.is_standalone else clear_lazily(calls)  # the caller's pages may be shared, or a mapped file
    return form_supersteps(lower_calls(list(map(load_whole, calls)), target, cpu.schedule), target)


def _for_cuda(calls: list[KernelCall], target: Target, fastmath: bool) -> list[Superstep]:
    from .schedule import cuda
    from .schedule.cublas import with_library_product

    parts = [part for call in calls for whole in with_library_product(call, fastmath) for part in cuda.by_levels(whole)]
    return [
        Superstep([Tiled(launch, () if launch.function.library else cuda.share_out(launch.kernel, launch.schedule))])
        for launch in lower_calls(parts, target, cuda.schedule)
    ]


_SUPERSTEPS = {"cpu": _for_cpu, "cuda": _for_cuda}


def compile_graph(traced: Graph, name: str, target: Target, algebra: Algebra, fastmath: bool) -> Compilation:
    is_for_cpu = target.name == "cpu"
    show("tracing", traced)
    graph = run_pass(simplify, traced)
    graph, rewrites = run_pass(rewrite_algebraically, graph, algebra, fastmath)
    if rewrites:
        graph = run_pass(simplify, graph)
    if is_for_cpu:
        graph = run_pass(narrow_integers, graph)
    graph = simplified = run_pass(expand, graph, fastmath)

    graph = run_pass(choose_layouts, graph)
    graph = run_pass(compute_only_what_is_gathered, graph)
    graph = run_pass(stack_columns, graph)
    if is_for_cpu:
        graph = run_pass(take_moments_together, graph, target.machine)
        graph = run_pass(share_sweeps, graph, target.machine)
        graph = run_pass(attend_in_stretches, graph, target.machine)
        graph = run_pass(skip_unread_columns, graph)
        graph = run_pass(split_deep_products, graph)
        graph = run_pass(keep_factors, graph)
    else:
        graph = run_pass(spread_long_rows, graph, target)

    graph = run_pass(read_parts_in_place, graph)
    if is_for_cpu:
        graph = run_pass(merge_overlays, graph)
        graph = run_pass(check_in_passing, graph)
    graph = run_pass(write_early, graph)
    graph = run_pass(separate_results, graph)
    graph = run_pass(snapshot_late_reads, graph)

    calls = build_calls(graph, partition(graph, target.machine))
    supersteps = _SUPERSTEPS[target.name](calls, target, fastmath)
    return Compilation(traced, rewrites, simplified, supersteps, make_plan(supersteps, name, target))
