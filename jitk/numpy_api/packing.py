"""Picks elements by a mask within a compiled loop, where the length of the result can be a run-time value."""

from __future__ import annotations

from typing import Any

from ..codegen.graph.dtypes import BOOL, INT64
from ..codegen.graph.sizes import bounds, is_same
from ..codegen.graph.strided import Strided
from ..errors import Untraceable
from ..trace.array import Array
from ..trace.region import Region
from ..trace.trace import Trace
from ..trace.values import new_array
from .c_calls import add_call, first_address, likely_size, own_functions
from .operands import as_array, copy_of, take_unchecked

_LONGEST = 2**46


def plain_region(trace: Trace) -> Region | None:
    """Gives the loop that is being traced if it is just to run on the CPU: not for a transform, a GPU or an export."""
    region = trace.region
    return region if region and region.is_plain else None


def _true_positions(region: Region, mask: Array) -> Array:
    """Gives the flat positions of the true elements of a dense mask."""
    size, function = mask.layout.size, own_functions().true_positions
    room = new_array(region.trace, region.graph.empty((size,), INT64), INT64, (size,))
    arguments = first_address(region, mask), region.node_of(size), first_address(region, room)
    count = add_call(region, function, arguments, [region.memory_of(mask.storage)], [room], likely_size([size]))
    length = region.extent_of(region.size_of(count, 0, min(bounds(size)[1], _LONGEST)))
    positions = room.viewed(Strided.dense((length,)))
    positions.is_owner = True
    return positions


def positions_where(region: Region, mask: Array) -> tuple[Array, ...]:
    """Gives the positions of the true elements, with a vector for each axis."""
    if not mask.ndim:
        raise Untraceable("jitk compiles it for a mask with axes")
    shape = mask.layout.shape
    is_dense = is_same(mask.layout.strides, Strided.dense(shape).strides) and mask.dtype == mask.storage.dtype == BOOL
    rest: Any = _true_positions(region, mask if is_dense else copy_of(mask, BOOL))
    found = []
    with region.trace.runner.marker.named(None):
        for extent in reversed(shape[1:]):
            found.append(rest - (rest := rest // extent) * extent)
    return (rest, *reversed(found))


def picked(region: Region, values: Any, mask: Any, skipped: int) -> Any:
    """Gives `values[mask]`, with the mask after so many axes."""
    if values.ndim == mask.ndim > 0:
        return take_unchecked(values.ravel() if values.ndim > 1 else values, *positions_where(region, mask.ravel()))
    return values[(*[slice(None)] * skipped, *positions_where(region, mask))]


def nonzero(trace: Trace, a: Any) -> tuple[Any, ...]:
    """Traces `np.nonzero`. Outside a compiled loop, NumPy is to do that."""
    if not (region := plain_region(trace)):
        raise Untraceable("the length of its result depends on the data", "use np.where(condition, x, y) or a mask")
    return positions_where(region, as_array(trace, a))
