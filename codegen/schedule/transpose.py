"""Recognises a copy that transposes, which the library does a square of vectors at a time."""

from typing import NamedTuple

from ..fuse.kernel import Axes, Kernel, Value
from ..graph import ops
from ..graph.sizes import heuristic
from ..machine import CACHE_LINE

LARGEST_SQUARE = 16
_FEWEST_ELEMENTS, _ALIASED_BYTES = 1 << 12, 512


class Transposition(NamedTuple):
    row: int  # the axis along which the source is contiguous
    column: int  # and the one along which the target is


@heuristic
def crossing_axis(kernel: Kernel, load: Value, vector: Axes) -> int | None:
    """Gives the axis along which a load is contiguous, if transposing it to run along the vector axis would pay."""
    own = [axis for axis, _ in load.terms]
    long = [axis for axis in own if kernel.extents[axis] >= LARGEST_SQUARE and axis not in kernel.unrolled]
    if load.args or kernel.size(own) < _FEWEST_ELEMENTS or not vector.intersection(long):
        return None
    return next((axis for axis in long if load.stride(axis) == 1 and axis not in vector), None)


@heuristic
def needs_padding(kernel: Kernel, load: Value, vector: Axes) -> bool:
    """Says whether the load's transposed copy would have rows that all begin in the same few sets of a cache."""
    rows = [kernel.extents[axis] * load.dtype.itemsize + CACHE_LINE for axis in vector if load.stride(axis)]
    is_aliased = any(row > _ALIASED_BYTES and row % _ALIASED_BYTES < 2 * CACHE_LINE for row in rows)
    return is_aliased and crossing_axis(kernel, load, vector) is not None


@heuristic
def has_crossing_loads(kernel: Kernel, axes: tuple[int, ...]) -> bool:
    """Says whether one load runs along one of these axes, and another lies across it, as in `(a * a.T).sum()`."""
    loads = [kernel.values[position] for position in kernel.positions(ops.LOAD)]
    along = ((axis, load) for load in loads for axis in axes if load.stride(axis) == 1)
    return any(
        other.terms != load.terms
        and dict(other.terms).keys() == dict(load.terms).keys()
        and crossing_axis(kernel, other, frozenset({axis})) is not None
        for axis, load in along
        for other in loads
    )


def find_transposition(kernel: Kernel) -> Transposition | None:
    if [value.op for value in kernel.values] != [ops.LOAD, ops.STORE] or kernel.in_order or kernel.unrolled:
        return None
    load, store = kernel.values
    column = next((axis for axis, stride in store.terms if stride == 1), None)
    row = None if column is None else crossing_axis(kernel, load, frozenset({column}))
    return None if row is None or column is None else Transposition(row, column)
