"""Splits a search in two rounds, so that it can be tiled with a product whose rows are too long for a strip.

    before: topk(a @ b)
    after:  lists[s] = topk(a @ b[:, s]) for each block s; topk(lists)

Each block of columns is shortlisted as soon as it is worked out, and is never stored. A second round ranks the lists.
"""

from collections import Counter
from collections.abc import Sequence

from ..fuse.calls import Buffer, Place
from ..fuse.kernel import Kernel, Value
from ..graph import ops
from ..loops.lowered import Lowered
from ..loops.reuse import lowered
from ..schedule.cpu import schedule
from ..schedule.gemm import TILE_COLUMNS, TILE_ROWS, even_share
from ..schedule.target import Target
from ..schedule.threads import Cut, share_out
from ..schedule.topk import in_two_rounds, ranking_of
from .footprints import Region, Sliced
from .supersteps import Superstep, Tiled

_FEWEST_ROWS = 96
_COLUMNS_PER_RESULT = 96


def shortlisted(pair: Sequence[Lowered], uses: Counter[Buffer], target: Target) -> list[Superstep] | None:
    """Gives what stands for two launches, if the first is a product that only the second, a TopK, reads."""
    producer, search = pair[0], pair[-1]
    product, topk = producer.schedule.product, ranking_of(search.kernel)
    if (
        not product
        or not topk
        or len(producer.schedule.parallel) != 2
        or len(search.kernel.axes) != 1
        or len(search.kernel.values) != 3
    ):
        return None
    rows, columns = (producer.kernel.extents[axis] for axis in producer.schedule.parallel)
    load, stores = search.kernel.values[0], [producer.kernel.values[p] for p in producer.kernel.positions(ops.STORE)]
    scores = search.place(load)
    writer, reader = Sliced(producer, (product.row,), 1), Sliced(search, search.kernel.axes, 1)
    row_bytes = columns * load.dtype.itemsize
    row = Region(scores.offset, scores.offset + row_bytes, row_bytes, True)
    is_same_matrix = [(producer.place(store), writer.region(store)) for store in stores] == [(scores, row)] and (
        reader.count,
        reader.region(load),
    ) == (rows, row._replace(is_written=False))
    width = _COLUMNS_PER_RESULT * max(topk.literal.k, 10)
    width += -width % TILE_COLUMNS
    if not is_same_matrix or scores.buffer.home or uses[scores.buffer] != 2 or columns < 4 * width:
        return None
    height = even_share(rows, max(target.machine.l2 // 2 // (width * load.dtype.itemsize), _FEWEST_ROWS), TILE_ROWS)
    slots = search.kernel.next_slot(), search.kernel.next_slot() + 1
    first, second, sizes = in_two_rounds(search.kernel, width, slots)
    search = search._replace(
        arguments=search.arguments | {slot: Place(Buffer(size)) for slot, size in zip(slots, sizes, strict=True)}
    )
    block = _rebuilt(producer, _with_row_stride(producer.kernel, stores[0], product.row, width), target)
    shortlist = _rebuilt(search, _with_row_stride(first, first.values[0], first.axes[0], width), target)
    final, blocks = _rebuilt(search, second, target), first.extents[first.axes[1]]
    tiled = [
        Tiled(block, (Cut(rows, height, rows), Cut(columns, width, columns)), block.schedule.parallel),
        Tiled(shortlist, (Cut(rows, height, rows), Cut(blocks, 1, blocks)), shortlist.schedule.parallel),
    ]
    tiles = {scores.buffer: (scores.offset, height * width * load.dtype.itemsize)}
    return [
        Superstep(tiled, tiles),
        Superstep([Tiled(final, share_out(final.kernel, final.schedule, target.machine.cores))]),
    ]


def _with_row_stride(kernel: Kernel, access: Value, row: int, stride: int) -> Kernel:
    moved = access._replace(terms=tuple((axis, stride if axis == row else old) for axis, old in access.terms))
    return kernel._replace(values=tuple(moved if value is access else value for value in kernel.values))


def _rebuilt(launch: Lowered, kernel: Kernel, target: Target) -> Lowered:
    (part,) = schedule(kernel, target).kernels
    return launch._replace(kernel=part[0], schedule=part[1], function=lowered(*part))
