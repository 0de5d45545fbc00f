"""Lists where a mask is true, once for all the arrays that it selects from. Each selection is then a gather."""

from __future__ import annotations

from typing import Any
from weakref import ref

import numpy as np

from ..codegen.graph.dtypes import BOOL, INT64
from ..codegen.graph.sizes import bounds, hint, is_same
from ..codegen.graph.strided import Strided
from ..errors import Untraceable
from ..trace.array import Array
from ..trace.memory import Storage
from ..trace.region import Region
from ..trace.trace import Trace
from ..trace.values import new_array
from .c_calls import add_call, first_address, likely_size, own_functions
from .operands import as_array, copy_of, is_array, take_unchecked
from .registry import left_to_numpy, rule

SMALLEST_GATHERED = 1 << 15  # below this, NumPy has selected before a second program has started
_LONGEST = 2**46
_SIZED_BY_DATA = "the length of its result depends on the data", "use np.where(condition, x, y) or a mask"
_list_positions = left_to_numpy(lambda mask: np.flatnonzero(mask), "flatnonzero", 0)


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


def _flat_positions(region: Region, mask: Array) -> Array:
    is_dense = is_same(mask.layout.strides, Strided.dense(mask.layout.shape).strides)
    return _true_positions(
        region, mask if is_dense and mask.dtype == mask.storage.dtype == BOOL else copy_of(mask, BOOL)
    )


def _along_axes(flat: Any, mask: Array) -> tuple[Array, ...]:
    """Turns flat positions in the mask into a vector for each of its axes."""
    found = []
    with mask.tracer.runner.marker.named(None):
        for extent in reversed(mask.layout.shape[1:]):
            found.append(flat - (flat := flat // extent) * extent)
    return (flat, *reversed(found))


def positions_where(region: Region, mask: Array) -> tuple[Array, ...]:
    """Gives the positions of the true elements, with a vector for each axis."""
    if not mask.ndim:
        raise Untraceable("jitk compiles it for a mask with axes")
    return _along_axes(_flat_positions(region, mask), mask)


class Mask:
    """Holds a copy of a mask, which nothing writes to. `mask_like` gives equal masks the same one."""

    def __init__(self, source: Array) -> None:
        self.array, self.is_listed = copy_of(source), False
        self.block = source.tracer.region and source.tracer.region.block  # positions are known only on this path
        self._source, self._layout = ref(source.storage), source.layout

    def positions(self) -> Array:
        """Gives the flat positions of the true elements."""
        trace = self.array.tracer
        if self.is_listed:
            return self._positions
        if trace.region:
            self._positions: Array = trace.region.in_rule(_flat_positions, trace.region, self.array)
        else:
            found = trace.call(_list_positions, (self.array,), {})
            self._positions = found if is_array(found) else trace.arrays.adopt(found, None, "positions")
            if source := self._source():
                source.derived[Mask, self._layout] = self
        self.is_listed = True
        return self._positions

    def pick(self, values: Any, skipped: int) -> Any:
        """Gives `values[mask]`, with the mask after so many axes."""
        if not self.array.ndim:
            raise Untraceable("jitk compiles it for a mask with axes")
        positions = self.positions()
        with values.tracer.within_rule():
            if values.ndim == self.array.ndim:
                return take_unchecked(values.ravel() if values.ndim > 1 else values, positions)
            return values[(*[slice(None)] * skipped, *_along_axes(positions, self.array))]


def _is_as_made(trace: Trace, storage: Storage) -> bool:
    """Says whether nothing has written to it: no operation, no other view, and no code that the trace cannot see."""
    is_watched = trace.takes_stages and trace.script.is_replayable and not trace.ledger.calls_back
    return is_watched and storage.is_private and not (storage.is_written or trace.arrays.is_shared(storage))


def _known_like(array: Array) -> Mask | None:
    """Gives the mask with these very elements, if a selection has one."""
    trace, storage = array.tracer, array.storage
    if (listed := storage.derived.get((Mask, array.layout))) and _is_as_made(trace, storage):
        return listed  # type: ignore[no-any-return]
    copy = copy_of(array)
    mask: Mask | None = trace.segment.selectors.get(node := trace.segment.contents(copy.storage))
    # In a loop, a copy that has been stored is one whose source may have changed.
    is_current = mask and mask.array.storage.node is node and mask.block is (trace.region and trace.region.block)
    return mask if mask and is_current and is_same(mask.array.layout, copy.layout) else None


def mask_like(array: Array) -> Mask:
    if not (mask := _known_like(array)):
        segment, mask = array.tracer.segment, Mask(array)
        segment.selectors[segment.contents(mask.array.storage)] = mask
    return mask


@rule("flatnonzero", is_atomic=False)
def _flatnonzero(trace: Trace, a: Any) -> Array:
    is_mask = type(a) is Array and a.dtype == BOOL and trace.can_stop_for_values
    if not (is_mask and hint(a.layout.size) >= SMALLEST_GATHERED and (mask := _known_like(a))):
        raise Untraceable(*_SIZED_BY_DATA)
    return copy_of(mask.positions())


def nonzero(trace: Trace, a: Any) -> tuple[Any, ...]:
    """Traces `np.nonzero`. Outside a compiled loop, NumPy is to do that."""
    if not (region := plain_region(trace)):
        raise Untraceable(*_SIZED_BY_DATA)
    return positions_where(region, as_array(trace, a))
