"""Asks for memory early, where the hardware cannot foresee what a kernel will read, or does not look far enough."""

from collections.abc import Iterator
from typing import NamedTuple

from ..fuse.kernel import Axes, Kernel, Value
from ..graph import ops

_BYTES_AHEAD, _STREAM_BYTES_AHEAD, _FOLD_BYTES_AHEAD = 512, 1024, 4096
_MOST_LOADS = 4


class Prefetch(NamedTuple):
    access: int  # a load or a store
    pass_number: int  # of the reductions in whose loop it happens; 0 for the loop over the results
    axis: int
    steps: int  # ahead along that axis


def prefetches(kernel: Kernel, vector: Axes, parallel: tuple[int, ...], tiled: Axes) -> tuple[Prefetch, ...]:
    has_streams = tiled <= vector  # the hardware does better by itself on several rows at once
    along_rows = list(_next_row(kernel, vector, parallel)) or (_streams(kernel, vector) if has_streams else [])
    return (*along_rows, *_next_columns(kernel, vector))


def _next_row(kernel: Kernel, vector: Axes, parallel: tuple[int, ...]) -> Iterator[Prefetch]:
    """Prefetches for a kernel that visits each row several times, and waits for memory only in the first and last.

    So its last reduction, which reads from cache, asks for the next row and for the place of this row's results.
    """
    result, passes = frozenset(kernel.axes) - kernel.unrolled, kernel.passes()
    last = max(kernel.positions(ops.REDUCE), key=passes.__getitem__, default=None)
    outer = [axis for axis in parallel if axis not in vector]
    if last is None or not outer or kernel.ragged:
        return
    row = frozenset(kernel.values[last].axes)
    domain = result | row
    if row == result.difference(parallel) or (passes[last] > 1 and result.isdisjoint(row)):
        for position, value in enumerate(kernel.values):
            if (
                _is_affine(value)
                and any(value.stride(axis) == 1 for axis in vector)
                and frozenset(dict(value.terms)) == domain
            ):
                yield Prefetch(position, passes[last], outer[-1], int(value.op is ops.LOAD))


def _next_columns(kernel: Kernel, vector: Axes) -> Iterator[Prefetch]:
    """Prefetches for a fold of columns, which reads from more rows at once than the hardware follows."""
    if not kernel.ragged or kernel.ragged.axis in vector:
        return
    for position in kernel.positions(ops.LOAD):
        load = kernel.values[position]
        for axis in vector if load.stride(kernel.ragged.axis) and not load.args else ():
            if load.stride(axis) == 1:
                yield Prefetch(position, 1, axis, _BYTES_AHEAD // load.dtype.itemsize)


def _streams(kernel: Kernel, vector: Axes) -> list[Prefetch]:
    """Prefetches for a single pass, whose work leaves too few loads in the core's window to hide the wait."""
    folded, pass_number = {axis for value in kernel.values for axis in value.axes}, max(kernel.passes())
    if kernel.is_stencil:  # most of its loads find their rows in cache, and it is short of slots for loads
        return []
    if kernel.in_order or len(vector) != 1 or pass_number > 1 or (folded and not (pass_number and vector <= folded)):
        return []
    (axis,) = vector
    domain = folded.union(kernel.axes)
    ahead = _FOLD_BYTES_AHEAD if pass_number else _STREAM_BYTES_AHEAD
    found = [
        Prefetch(position, pass_number, axis, ahead // value.dtype.itemsize)
        for position, value in enumerate(kernel.values)
        if _is_affine(value) and value.stride(axis) == 1 and set(dict(value.terms)) == domain
    ]
    return found if sum(kernel.values[own.access].op is ops.LOAD for own in found) <= _MOST_LOADS else []


def _is_affine(value: Value) -> bool:
    return value.op.is_access and len(value.args) == (value.op is ops.STORE)
