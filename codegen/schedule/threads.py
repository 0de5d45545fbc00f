"""Decides whether a launch is worth threads. This changes no code, so one kernel serves every size."""

from ..kernel import Kernel
from .cpu import Schedule

# In the units of `COST`, a few to the nanosecond: waking a thread takes tens of microseconds.
_WORTH_THREADS = 100_000
_SMALLEST_PIECE = 20_000
_MOST_PIECES = 256
_BYTES_PER_UNIT = 8


def share_out(kernel: Kernel, schedule: Schedule) -> tuple[int, int]:
    """Which parallel axis to cut, and the length of a piece; 0 for no threads."""
    work = schedule.cost + bytes_moved(kernel) // _BYTES_PER_UNIT
    if work < _WORTH_THREADS or not schedule.parallel:
        return 0, 0
    tiles = dict(schedule.tiles)
    steps = [tiles.get(axis, 1) * (schedule.lanes if axis in schedule.vector else 1) for axis in schedule.parallel]
    counts = [-(-kernel.extents[axis] // step) for axis, step in zip(schedule.parallel, steps, strict=True)]
    pieces = min(work // _SMALLEST_PIECE, _MOST_PIECES)
    which = max(range(len(counts)), key=lambda number: min(counts[number], pieces, 32))
    return which, steps[which] * -(-counts[which] // pieces)


def bytes_moved(kernel: Kernel) -> int:
    """What the loads and stores touch, each counted on its own."""
    free = kernel.free_axes()
    total = 0
    for value, axes in zip(kernel.values, free, strict=True):
        if value.op in ("load", "store"):
            total += kernel.size(axes if value.op == "load" else dict(value.terms)) * value.dtype.itemsize
    return total
