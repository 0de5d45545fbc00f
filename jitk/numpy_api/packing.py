"""Picks elements by a mask within a compiled loop, where the length of the result can be a run-time value.

count = 0
for k in 0..n:                  # no branch, since one would be mispredicted
    picked[count] = values[k]
    count = count + mask[k]
"""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import numpy as np

from ..codegen.flow.ir import Memory, Move, array_in
from ..codegen.graph import ops
from ..codegen.graph.dtypes import BOOL, INT64
from ..codegen.graph.nodes import Node
from ..codegen.graph.sizes import bounds
from ..errors import Untraceable
from ..trace.array import Array
from ..trace.region import Region
from ..trace.trace import Trace
from ..trace.values import new_array
from .operands import as_array, copy_of

_LONGEST = 2**46


def plain_region(trace: Trace) -> Region | None:
    """Gives the loop that is being traced if it is just to run on the CPU: not for a transform, a GPU or an export."""
    region = trace.region
    return region if region and region.can_start_kernels and not trace.tape else None


def _pack(region: Region, mask: Array, values: Array | None) -> list[Array]:
    """Gives a vector of the values where the mask is true; without values, one of the positions along each axis."""
    graph, shape = region.graph, mask.layout.shape
    mask = mask if mask.dtype == mask.storage.dtype == BOOL else copy_of(mask, BOOL)
    sources = [(array, region.memory_of(array.storage)) for array in (mask, values) if array is not None]
    dtypes = [INT64] * len(shape) if values is None else [values.dtype]
    targets: list[Memory] = [region.allocated(graph.empty((mask.layout.size,), dtype)).params[0] for dtype in dtypes]
    count, total = region.local(INT64, "count"), region.local(INT64, "count")
    region.block.append(Move([(count, region.node_of(0))], []))
    with ExitStack() as nest:
        point = [nest.enter_context(region.counting(extent)).symbol for extent in shape]
        loaded: list[Node] = []
        for array, memory in sources:
            flat = sum(index * stride for index, stride in zip(point, array.layout.strides, strict=True))
            loaded.append(region.load(region.access(memory, None, array.layout.offset + flat)))
        is_chosen, *items = loaded
        for target, item in zip(targets, items or map(region.node_of, point), strict=True):
            region.put(region.access(target, None, region.size_of(count, 0, _LONGEST)), item)
        region.block.append(Move([(count, region.op(ops.ADD, count, region.cast(is_chosen, INT64)))], []))
    region.block.append(Move([(total, count)], []))
    length = region.extent_of(region.size_of(total, 0, min(bounds(mask.layout.size)[1], _LONGEST)))
    return [new_array(region.trace, array_in(graph, own, (length,)), own.dtype, (length,)) for own in targets]


def positions_where(region: Region, mask: Array) -> tuple[Array, ...]:
    """Gives the positions of the true elements, with a vector for each axis."""
    if not mask.ndim:
        raise Untraceable("jitk compiles it for a mask with axes")
    return tuple(_pack(region, mask, None))


def picked(region: Region, values: Array, mask: Array, skipped: int) -> Any:
    """Gives `values[mask]`, with the mask after so many axes."""
    if values.ndim == mask.ndim > 0 and values.dtype == values.storage.dtype:
        return _pack(region, mask, values)[0]
    return values[(*[slice(None)] * skipped, *positions_where(region, mask))]


def nonzero(trace: Trace, a: Any) -> tuple[Any, ...]:
    """Traces `np.nonzero`. Outside a compiled loop, NumPy is to do that."""
    if not (region := plain_region(trace)):
        raise Untraceable("the length of its result depends on the data", "use np.where(condition, x, y) or a mask")
    return positions_where(region, as_array(trace, a))
