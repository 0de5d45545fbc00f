"""Defines a schedule as plain data, and the decisions that all targets share."""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

from ..fuse.kernel import Axes, Kernel, Value, dense_terms
from ..graph import ops
from ..graph.sizes import heuristic
from ..machine import CACHE_LINE
from .axes import levels, loop_order
from .gemm import Product
from .prefetch import Prefetch
from .target import Target
from .topk import in_two_rounds, ranking_of
from .transpose import Transposition
from .vectorise import Vectorisation

# A loop body up to this cost is repeated, for independent accumulators and less overhead.
_LIGHT_BODY = 16
# Up to this cost, whole vectors get a loop of their own; beyond it, masking every step costs nothing that shows.
_MEDIUM_BODY = 64
# Heavy bodies are long chains of dependent instructions. Up to this cost in all, a few run side by side.
_LARGEST_INTERLEAVED = 700
# A sum of this many terms may run in one accumulator without losing more than NumPy's pairwise sum does.
_PLAIN_SUM_TERMS = 64
_LARGEST_SIMPLE, _QUICK = 100, 3
_MANY_STORES = 6


class Schedule(NamedTuple):
    order: tuple[int, ...]  # of all loops, outermost first
    vector: Axes  # no nest of loops has two of these
    lanes: int
    # Steps per iteration of an axis's main loop; a second loop does the rest. An axis not listed has only that one.
    tiles: tuple[tuple[int, int], ...]
    # Axes whose tiles need no second loop: a step past the end repeats the tile's first.
    overlapped: Axes
    parallel: tuple[int, ...]  # any of these may be shared out among threads
    kept: frozenset[int]  # the values that stay in scratch memory from one loop over a row to the next
    prefetches: tuple[Prefetch, ...]
    cost: int
    product: Product | None = None
    routine_lanes: int = 0  # of the library's routine for a product, a TopK or a transposition
    transposition: Transposition | None = None
    streamed: frozenset[int] = frozenset()  # the stores that write whole vectors in order, and so may bypass the caches
    scalars: frozenset[int] = frozenset()  # the values that are worked out in one lane
    banded: int | None = None  # the axis whose folds go in bands, as `bands.py` shows
    team: int = 1  # the threads that hold a vector between them
    # One of the library's that is the whole kernel. It gets the pointers, the range and the other extents.
    routine: str = ""

    @staticmethod
    def around_routine(
        order: tuple[int, ...],
        parallel: tuple[int, ...],
        cost: int,
        tiles: tuple[tuple[int, int], ...] = (),
        team: int = 1,
    ) -> "Schedule":
        """Gives a schedule of plain loops, within which a routine has the vectors."""
        none = frozenset[int]()
        return Schedule(order, none, team, tiles, none, parallel, none, (), cost, team=team)


class Scheduled(NamedTuple):
    kernels: list[tuple[Kernel, Schedule]]  # to run in turn
    temporaries: dict[int, int]  # bytes, by slot
    first_slot: int

    def temporary(self, size: int) -> int:
        self.temporaries[slot := self.first_slot + len(self.temporaries)] = size
        return slot

    def packed(
        self, kernel: Kernel, position: int, contiguous: Axes, last_but_one: int = -1, is_padded: bool = False
    ) -> tuple[Kernel, Kernel]:
        """Gives a kernel that stores one value contiguously along an axis, and one that loads it from there.

        A padded row is an odd number of cache lines, so that the rows of a column do not compete for the same sets.
        """
        value, is_searched = kernel.values[position], bool(ranking_of(kernel))
        axes = kernel.free_axes()[position] | (contiguous if is_searched or last_but_one >= 0 else frozenset())
        order, room = sorted(axes, key=lambda axis: (axis in contiguous, axis == last_but_one, axis)), [*kernel.extents]
        if is_padded:
            line = CACHE_LINE // value.dtype.itemsize
            room[order[-1]] = -(-room[order[-1]] // (2 * line)) * 2 * line + line
        terms = dense_terms(order, tuple(room))
        slot = self.temporary(prod(room[axis] for axis in axes) * value.dtype.itemsize)
        store = Value(ops.STORE, value.dtype, (position,), slot, terms)
        packer = Kernel((*kernel.values, store), kernel.extents, tuple(sorted(axes))).keeping([len(kernel.values)])
        values = (
            *kernel.values[:position],
            Value(ops.LOAD, value.dtype, (), slot, terms),
            *kernel.values[position + 1 :],
        )
        return packer, kernel._replace(values=values).keeping(kernel.positions(ops.STORE))

    def searches(
        self,
        kernel: Kernel,
        pack: Callable[[Kernel, int, Axes], Kernel],
        stretch_for: Callable[[Kernel, Value], int | None],
    ) -> list[Kernel]:
        """Gives a TopK kernel as one or two rounds over contiguous rows."""
        topk = ranking_of(kernel)
        assert topk
        row = kernel.values[topk.args[0]]
        if row.op is not ops.LOAD or row.args or row.stride(*topk.axes) != 1:
            kernel = pack(kernel, topk.args[0], frozenset(topk.axes))
        if not (stretch := stretch_for(kernel, topk)):
            return [kernel]
        slots = self.temporary(0), self.temporary(0)
        first, second, sizes = in_two_rounds(kernel, stretch, slots)
        self.temporaries.update(zip(slots, sizes, strict=True))
        return [first, second]


def complete(kernel: Kernel, choice: Vectorisation, target: Target) -> Schedule:
    order = loop_order(kernel, choice.axes)
    parallel = tuple(axis for axis in order if axis in levels(kernel)[0])
    if kernel.in_order:
        parallel = kernel.axes[:1] if kernel.has_own_rows and target.name == "cpu" else ()
    if kernel.ragged and kernel.has_ordered_sum:  # its bands of rows come in turn
        parallel = tuple(axis for axis in parallel if axis != kernel.ragged.chunks)
    is_sequential = kernel.in_order or any(choice.axes & {*kernel.values[p].axes} for p in kernel.positions(ops.SCAN))
    tiles, overlapped = ({}, frozenset[int]()) if is_sequential else _tiles(kernel, choice, parallel, target)
    return Schedule(
        order, choice.axes, choice.lanes, tuple(tiles.items()), overlapped, parallel, frozenset(), (), choice.cost
    )


def has_many_stores(kernel: Kernel) -> bool:
    """Says whether it has so many results that its work overlaps by itself, and a test at each access would show."""
    return len(kernel.positions(ops.STORE)) >= _MANY_STORES


@heuristic
def is_long_sum(kernel: Kernel, value: Value) -> bool:
    return value.op is ops.REDUCE and value.is_float_sum and kernel.size(value.axes) > _PLAIN_SUM_TERMS


def _longest_chain(kernel: Kernel) -> int:
    lengths: list[int] = []
    for value in kernel.values:
        lengths.append(1 + max((lengths[arg] for arg in value.args), default=0))
    return max(lengths)


@heuristic
def _tiles(
    kernel: Kernel, choice: Vectorisation, parallel: tuple[int, ...], target: Target
) -> tuple[dict[int, int], Axes]:
    free, vector, lanes = kernel.free_axes(), choice.axes, choice.lanes
    reduced = {axis for value in kernel.values for axis in value.axes}
    tiles, overlapped = {}, set()
    for axis in sorted(vector):
        varying = [(value, axes) for value, axes in zip(kernel.values, free, strict=True) if axis in axes]
        costs = [lanes * 2 if v.op is ops.LOAD and v.args and axis in free[v.args[0]] else v.cost for v, _ in varying]
        body = sum(
            cost * int(kernel.size(axes & kernel.unrolled)) for cost, (_, axes) in zip(costs, varying, strict=True)
        )
        accumulates = axis in reduced or any(value.op.folds for value, _ in varying)
        if accumulates and body <= _MEDIUM_BODY:
            tiles[axis] = 4 if body <= _LIGHT_BODY * (2 if axis in reduced else 1) else 2
            if axis not in reduced and lanes < kernel.extents[axis] < tiles[axis] * lanes:
                # Too short for one whole tile: all its vectors still advance together.
                tiles[axis] = int(-(-kernel.extents[axis] // lanes))
                overlapped.add(axis)
        elif body <= _LIGHT_BODY or (target.name == "cpu" and has_many_stores(kernel)):
            tiles[axis] = 1
        elif target.name == "cpu" and body <= _LARGEST_SIMPLE and max(costs) <= _QUICK:
            # Masks would show beside such quick work. The core overlaps it by itself, unless it is one long chain.
            tiles[axis] = 2 if 3 * _longest_chain(kernel) > 2 * len(costs) else 1
        elif target.interleaves and axis not in reduced and (copies := min(_LARGEST_INTERLEAVED // body, 3)) > 1:
            tiles[axis] = copies
            overlapped.add(axis)
        summed = sum(value.cost * kernel.size(axes & kernel.unrolled) for value, axes in varying if axes & reduced)
        is_light = summed <= _LIGHT_BODY and body <= _MEDIUM_BODY
        if axis in parallel[1:] and axis not in reduced and accumulates and is_light and axis not in overlapped:
            # A register tile: rows share the vectors that they load.
            row = parallel[-2]
            if any(value.op is ops.LOAD and axes & reduced and row not in axes for value, axes in varying):
                tiles[row], tiles[axis] = 4, 2
        elif axis in reduced and axis not in kernel.axes and parallel and is_light and max(kernel.passes()) == 1:
            # So they do in a product with a vector.
            row = parallel[-1]
            if row not in vector and any(v.op is ops.LOAD and row not in axes for v, axes in varying):
                tiles[row], tiles[axis] = 4, 2
    if kernel.ragged:
        tiles.pop(kernel.ragged.chunks, None)
    return tiles, frozenset(overlapped)
