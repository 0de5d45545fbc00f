"""Compiles the graphs that a region starts as kernels, each as the work of a segment outside a loop would be."""

from __future__ import annotations

import math

import numpy as np

from ..backend.launcher import Launcher
from ..backend.watched import Watched
from ..codegen.flow.ir import Kernels, walk
from ..codegen.graph import ops
from ..codegen.graph.strided import dense_strides
from .memory import Storage, Window
from .region import Region
from .segment import Segment


def add_launchers(region: Region) -> list[Launcher]:
    """Gives each `Kernels` statement its launcher, and the sizes of its plan as its last parameters."""
    trace, launchers = region.trace, []
    runner, only_reports = trace.runner, trace.arrays.has_specs and not trace.policy.warmed
    for kernels in (statement for statement in walk(region.body) if isinstance(statement, Kernels)):
        work = (segment := _segment_of(kernels)).work(trace.sizes)
        symbols = [number.as_size for number, _ in segment.params[work.first_symbol :] if number is not None]
        kernels.params += [region.node_of(symbol) for symbol in symbols if symbol is not None]
        if trace.policy.is_dry:
            runner.report_plan(segment, work, is_worthwhile=True)
        address = 0
        if not only_reports and (program := runner.backend.program(work, math.inf)):
            turn = runner.marker.next_turn(region.has_effects)._replace(may_refuse=False)
            is_watched = work.marks and not trace.policy.is_dry
            watched = Watched(program, work, runner.backend, turn) if is_watched else None
            launchers.append(Launcher(program, work, watched, len(kernels.params)))
            address = launchers[-1].cell.ctypes.data
        kernels.launcher = region.param(None, np.int64(address))
    return launchers


def _segment_of(kernels: Kernels) -> Segment:
    segment = Segment()
    segment.graph, segment.marks = kernels.graph, kernels.marks
    segment.params = [(None, node.dtype.type()) for node in kernels.params]
    for node in (node for node in kernels.graph.nodes if node.op is ops.INPUT):
        strides = tuple(stride * node.dtype.itemsize for stride in dense_strides(node.shape))
        segment.inputs.append(Storage(node.shape, node.dtype, Window(node.shape, node.dtype, 0, strides)))
    segment.written = {segment.inputs[commit.params[0]]: commit.params[0] for commit in kernels.graph.effects}
    return segment
