"""Cuts a launch into pieces, if it is worth threads. This changes no code, so one kernel serves every size."""

from math import prod
from typing import NamedTuple

from ..fuse.kernel import Kernel
from ..graph import ops
from ..graph.sizes import heuristic, hint, larger, smaller
from .gemm import TILE_COLUMNS, TILE_ROWS, even_share
from .general import Schedule

# In the units of a primitive's cost, a few to the nanosecond: waking a thread takes tens of microseconds.
_WORTH_THREADS = 60_000
_WORTH_INTERRUPTING = 10**9  # Ctrl-C is seen between pieces
_SMALLEST_PIECE = 20_000
_MOST_PIECES = 256
_BYTES_PER_UNIT = 8
# Each piece of a product packs its own operands, so pieces are few. Their fewest tiles across and down are the first
# pair that leaves no thread short of work.
_PRODUCT_PIECES_PER_THREAD = 4
_THINNEST_PIECES = (2, 8), (1, 4)


class Cut(NamedTuple):
    """Cuts one of a kernel's ranges, in pieces of `grain` that start anew at each multiple of `period`."""

    extent: int
    grain: int
    period: int
    # These are added to each piece's start and stop, which are then held between 0 and `limit`, if that is set.
    lead: int = 0
    trail: int = 0
    limit: int = 0

    @property
    def pieces(self) -> int:
        return self.extent // self.period * -(-self.period // self.grain)


@heuristic
def share_out(kernel: Kernel, schedule: Schedule, threads: int) -> tuple[Cut, ...]:
    """Gives a cut for each parallel axis."""
    grains = {axis: kernel.extents[axis] for axis in schedule.parallel}
    work = work_of(kernel, schedule)
    if grains and work >= (_WORTH_THREADS if threads > 1 else _WORTH_INTERRUPTING):
        pieces = smaller(larger(work // _SMALLEST_PIECE, 1), _MOST_PIECES + 4 * work // _WORTH_INTERRUPTING)
        if kernel.ragged and kernel.has_ordered_sum:  # narrow pieces would go down the columns again
            pieces = smaller(pieces, threads + 4 * work // _WORTH_INTERRUPTING)
        grains |= (_product_grains if schedule.product else _grains)(kernel, schedule, pieces, threads)
    return tuple(Cut(kernel.extents[axis], grain, kernel.extents[axis]) for axis, grain in grains.items())


def work_of(kernel: Kernel, schedule: Schedule) -> int:
    return schedule.cost + bytes_moved(kernel) // _BYTES_PER_UNIT


def step_of(schedule: Schedule, axis: int) -> int:
    """Gives how far one iteration of the axis's main loop goes."""
    if schedule.product and axis == schedule.product.row:
        return TILE_ROWS
    if schedule.product and axis == schedule.product.column:
        return schedule.product.tile_vectors * schedule.routine_lanes
    return dict(schedule.tiles).get(axis, 1) * (schedule.lanes if axis in schedule.vector else 1)


def _grains(kernel: Kernel, schedule: Schedule, pieces: int, threads: int) -> dict[int, int]:
    """Parts the outermost axis that is long enough, or else the longest; and more if a thread would be left out."""
    counts = {axis: -(-kernel.extents[axis] // step_of(schedule, axis)) for axis in schedule.parallel}
    grains, made = dict[int, int](), 1
    while counts and (not grains or hint(made) < min(hint(pieces), 2 * threads)):
        axis = max(counts, key=lambda axis: smaller(counts[axis], pieces, 16 * threads))
        if kernel.ragged and kernel.ragged.chunks in counts:  # narrow pieces would each go down all the rows
            axis = kernel.ragged.chunks
        count = counts.pop(axis)
        steps = -(-count // -(-pieces // made))
        grains[axis], made = step_of(schedule, axis) * steps, made * -(-count // steps)
    return grains


def _product_grains(kernel: Kernel, schedule: Schedule, pieces: int, threads: int) -> dict[int, int]:
    """Parts a product: batches first, then columns, and rows only if there are still too few pieces."""
    assert schedule.product
    *batches, row, column = schedule.parallel
    each = _PRODUCT_PIECES_PER_THREAD * (1 if schedule.product.reach is None else 4)  # a triangle's are uneven
    for fewest_columns, fewest_rows in _THINNEST_PIECES:
        grains, wanted = {}, smaller(pieces, larger(each * threads, schedule.cost // _WORTH_INTERRUPTING))
        steps = [(column, TILE_COLUMNS, fewest_columns), (row, TILE_ROWS, fewest_rows)]
        for axis, step, fewest in [(batch, 1, 1) for batch in batches] + steps:
            extent = kernel.extents[axis]
            most = larger(-(-extent // (pieces if axis in batches and wanted > 1 else wanted)), step * fewest)
            grains[axis] = even_share(
                extent, smaller(most, schedule.product.block_columns) if axis == column else most, step
            )
            wanted = -(-wanted // -(-extent // grains[axis]))
        made = prod(-(-hint(kernel.extents[axis]) // hint(grain)) for axis, grain in grains.items())
        if made >= min(hint(pieces), 2 * threads):
            break
    return grains


def bytes_moved(kernel: Kernel) -> int:
    """Counts the bytes that the loads and stores touch, each on its own."""
    free = kernel.free_axes()
    total = 0
    for value, axes in zip(kernel.values, free, strict=True):
        if value.op.is_access:
            total += kernel.size(axes if value.op is ops.LOAD else dict(value.terms)) * value.dtype.itemsize
    return total
