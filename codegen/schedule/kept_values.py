"""Finds values that several loops over one row would each compute, and that are cheaper to keep in scratch memory."""

from ..fuse.kernel import Axes, Kernel
from ..graph import ops
from ..graph.dtypes import BOOL
from ..graph.nodes import is_tiny

_WORTH_KEEPING = 12


def kept_values(kernel: Kernel, vector: Axes) -> frozenset[int]:
    if not kernel.positions(ops.REDUCE):
        return frozenset()
    looped, passes = kernel.looped_axes(), kernel.passes()
    result, last_stage = frozenset(kernel.axes) - kernel.unrolled, len(kernel.values)
    reductions = [position for position in kernel.positions(ops.REDUCE) if len(kernel.values[position].axes) == 1]
    kept = set()
    for outer, (axis,) in {(looped[position], kernel.values[position].axes) for position in reductions}:
        nest = outer | {axis}
        loops: list[set[int]] = [set() for _ in kernel.values]  # by pass: those that need each value
        costs: list[int] = []
        for position, value in enumerate(kernel.values):
            is_lane_by_lane = value.op is ops.LOAD and not all(is_tiny(abs(value.stride(along))) for along in vector)
            own = _WORTH_KEEPING if value.op is ops.REDUCE or is_lane_by_lane else value.cost
            costs.append(min(_WORTH_KEEPING, own + sum(costs[arg] for arg in value.args)) * (axis in looped[position]))
        for position, value in reversed(list(enumerate(kernel.values))):
            needed_in = loops[position]
            if value.op is ops.REDUCE and (looped[position], value.axes) == (outer, (axis,)):
                needed_in = {passes[position]}
            elif value.op is ops.STORE and looped[position] == nest == result:
                needed_in = {last_stage}
            elif (
                len(needed_in) > 1
                and looped[position] <= nest
                and value.dtype != BOOL
                and costs[position] == _WORTH_KEEPING
            ):
                kept.add(position)
                needed_in = {min(needed_in)}
            for arg in value.args:
                if axis in looped[arg]:
                    loops[arg] |= needed_in
    return frozenset(kept)
