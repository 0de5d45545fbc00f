"""The schedule policy for CPUs."""

from typing import NamedTuple

from ..kernel import Axes, Kernel, Value, dense_terms
from ..target import Target
from .axes import collapse, levels, loop_order
from .prefetch import Prefetch, prefetches
from .products import Product, find_product
from .rows import kept_values
from .selection import in_two_rounds, ranking_of, stretch_for
from .split import split_reductions
from .transpose import LARGEST_SQUARE, Transposition, find_transposition
from .vectorise import TRANSPOSING_COST, Vectorisation, vectorise, vectorise_along

# A loop body up to this cost is repeated, for independent accumulators and less overhead.
_LIGHT_BODY = 16
# Up to this cost, whole vectors get a loop of their own; beyond it, masking every step costs nothing that shows.
_MEDIUM_BODY = 64
# Heavy bodies are long chains of dependent instructions. Up to this cost in all, a few run side by side.
_LARGEST_INTERLEAVED = 700
# What the TopK routine spends on a vector of its input, and on an element of its result.
_RANKING_COST, _RANKED_COST = 8, 150
# A sum of this many terms may run in one accumulator without losing more than NumPy's pairwise sum does.
PLAIN_SUM_TERMS = 64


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


class Scheduled(NamedTuple):
    kernels: list[tuple[Kernel, Schedule]]  # to run in turn
    temporaries: dict[int, int]  # bytes, by slot


def schedule(kernel: Kernel, target: Target) -> Scheduled:
    first_slot, scheduled, kernel = kernel.next_slot(), Scheduled([], {}), collapse(kernel)

    def packed(part: Kernel, position: int, contiguous: Axes) -> Kernel:
        slot = first_slot + len(scheduled.temporaries)
        packer, part = _pack(part, position, contiguous, slot)
        scheduled.temporaries[slot] = packer.size(packer.axes) * packer.values[-1].dtype.itemsize
        scheduled.kernels.append(
            (packer, _transposing(packer, target) or _complete(packer, vectorise(packer, target), target))
        )
        return part

    if product := find_product(kernel):
        scheduled.kernels.append((kernel, _for_product(kernel, product, target)))
    elif transposing := _transposing(kernel, target):
        scheduled.kernels.append((kernel, transposing))
    elif topk := ranking_of(kernel):
        row = kernel.values[topk.args[0]]
        if row.op != "load" or row.args or row.stride(*topk.axes) != 1:
            kernel = packed(kernel, topk.args[0], frozenset(topk.axes))
        parts = [kernel]
        if stretch := stretch_for(kernel, topk):
            slots = first_slot + len(scheduled.temporaries), first_slot + len(scheduled.temporaries) + 1
            parts[0], second, sizes = in_two_rounds(kernel, stretch, slots)
            parts.append(second)
            scheduled.temporaries.update(zip(slots, sizes, strict=True))
        scheduled.kernels.extend((part, _for_topk(part, target)) for part in parts)
    else:
        for part in split_reductions(kernel, scheduled.temporaries, first_slot):
            choice = vectorise(part, target)
            for position in choice.packed:
                part = packed(part, position, choice.axes)
            scheduled.kernels.append((part, _complete(part, choice, target)))
    return scheduled


def _pack(kernel: Kernel, position: int, contiguous: Axes, slot: int) -> tuple[Kernel, Kernel]:
    """A kernel that stores one value so that it is contiguous along an axis, and one that loads it from there."""
    value = kernel.values[position]
    axes = kernel.free_axes()[position] | (contiguous if kernel.positions("topk") else frozenset())
    terms = dense_terms(sorted(axes, key=lambda axis: (axis in contiguous, axis)), kernel.extents)
    store = Value("store", value.dtype, (position,), slot, terms)
    packer = Kernel((*kernel.values, store), kernel.extents, tuple(sorted(axes))).keeping([len(kernel.values)])
    values = (*kernel.values[:position], Value("load", value.dtype, (), slot, terms), *kernel.values[position + 1 :])
    return packer, kernel._replace(values=values).keeping(kernel.positions("store"))


def _for_product(kernel: Kernel, product: Product, target: Target) -> Schedule:
    own = (product.row, product.column)
    parallel = (*(axis for axis in kernel.axes if axis not in {*own, *kernel.unrolled}), *own)
    values = list(kernel.values)
    values[product.position] = values[product.position]._replace(op="load", args=(), fold="", axes=())
    epilogue = kernel._replace(values=tuple(values)).keeping(kernel.positions("store"))
    choice = vectorise_along(epilogue, frozenset({product.column}), target)
    lanes = target.vector_bytes // kernel.values[product.position].dtype.itemsize
    cost = choice.cost + kernel.size((*parallel, product.inner)) // lanes
    return _complete(epilogue, choice, target)._replace(
        order=(*parallel, product.inner),
        parallel=parallel,
        cost=cost,
        product=product,
        routine_lanes=lanes,
        streamed=frozenset(),
    )


def _for_topk(kernel: Kernel, target: Target) -> Schedule:
    topk = kernel.values[kernel.positions("topk")[0]]
    lanes = target.vector_bytes // kernel.values[topk.args[0]].dtype.itemsize
    cost = kernel.size(kernel.axes) * (kernel.size(topk.axes) * _RANKING_COST // lanes + topk.literal.k * _RANKED_COST)
    return Schedule(
        (*kernel.axes, *topk.axes), frozenset(), 1, (), frozenset(), kernel.axes, frozenset(), (), cost, None, lanes
    )


def _transposing(kernel: Kernel, target: Target) -> Schedule | None:
    if (found := find_transposition(kernel)) is None:
        return None
    store, lanes = kernel.values[-1], min(target.vector_bytes // kernel.values[-1].dtype.itemsize, LARGEST_SQUARE)
    order = tuple(sorted(kernel.axes, key=lambda axis: -abs(store.stride(axis))))
    tiles, cost = ((found.row, 2 * lanes), (found.column, lanes)), kernel.size(order) * TRANSPOSING_COST // lanes
    return Schedule(order, frozenset(), 1, tiles, frozenset(), order, frozenset(), (), cost, None, lanes, found)


def _complete(kernel: Kernel, choice: Vectorisation, target: Target) -> Schedule:
    order = loop_order(kernel, choice.axes)
    parallel = () if kernel.in_order else tuple(axis for axis in order if axis in levels(kernel)[0])
    tiles, overlapped = ({}, frozenset[int]()) if kernel.in_order else _tiles(kernel, choice, parallel, target)
    return Schedule(
        order,
        choice.axes,
        choice.lanes,
        tuple(tiles.items()),
        overlapped,
        parallel,
        kept_values(kernel),
        prefetches(kernel, choice.axes, parallel),
        choice.cost,
        streamed=_streamed(kernel, choice, order, target),
    )


def _streamed(kernel: Kernel, choice: Vectorisation, order: tuple[int, ...], target: Target) -> frozenset[int]:
    innermost = [axis for axis in order if axis in kernel.axes][-1:]
    if not target.overrides or kernel.ragged or kernel.in_order or not choice.axes.intersection(innermost):
        return frozenset()
    stores = {position: kernel.values[position] for position in kernel.positions("store")}
    return frozenset(
        position
        for position, store in stores.items()
        if store.stride(*innermost) == 1 and store.dtype.itemsize * choice.lanes == target.vector_bytes
    )


def _tiles(
    kernel: Kernel, choice: Vectorisation, parallel: tuple[int, ...], target: Target
) -> tuple[dict[int, int], Axes]:
    free, vector, lanes = kernel.free_axes(), choice.axes, choice.lanes
    reduced = {axis for value in kernel.values for axis in value.axes}
    tiles, overlapped = {}, set()
    for axis in sorted(vector):
        varying = [(value, axes) for value, axes in zip(kernel.values, free, strict=True) if axis in axes]
        body = sum(value.cost * kernel.size(axes & kernel.unrolled) for value, axes in varying)
        accumulates = axis in reduced or any(value.op in ("reduce", "scan") for value, _ in varying)
        if accumulates and body <= _MEDIUM_BODY:
            tiles[axis] = 4 if body <= _LIGHT_BODY else 2
            if axis not in reduced and lanes < kernel.extents[axis] < tiles[axis] * lanes:
                # Too short for one whole tile: all its vectors still advance together.
                tiles[axis] = -(-kernel.extents[axis] // lanes)
                overlapped.add(axis)
        elif body <= _LIGHT_BODY:
            tiles[axis] = 1
        elif target.interleaves and axis not in reduced and (copies := min(_LARGEST_INTERLEAVED // body, 3)) > 1:
            tiles[axis] = copies
            overlapped.add(axis)
        if (
            axis in parallel[1:]
            and axis not in reduced
            and accumulates
            and body <= _LIGHT_BODY
            and axis not in overlapped
        ):
            # A register tile: rows share the vectors that they load.
            row = parallel[-2]
            if any(value.op == "load" and axes & reduced and row not in axes for value, axes in varying):
                tiles[row], tiles[axis] = 4, 2
    if kernel.ragged:
        tiles.pop(kernel.ragged.chunks, None)
    return tiles, frozenset(overlapped)
