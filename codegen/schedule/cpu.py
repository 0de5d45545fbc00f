"""The schedule policy for CPUs."""

from typing import NamedTuple

from ..kernel import Axes, Kernel, copy_kernel, dense_terms
from ..target import Target
from .axes import collapse, levels, loop_order
from .prefetch import Prefetch, prefetches
from .rows import kept_values
from .split import split_reductions
from .vectorise import Vectorisation, vectorise

# A loop body up to this cost is repeated, for independent accumulators and less overhead.
_LIGHT_BODY = 16
# Up to this cost, whole vectors get a loop of their own; beyond it, masking every step costs nothing that shows.
_MEDIUM_BODY = 64
# Heavy bodies are long chains of dependent instructions. Up to this cost in all, a few run side by side.
_LARGEST_INTERLEAVED = 700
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


class Scheduled(NamedTuple):
    kernels: list[tuple[Kernel, Schedule]]  # to run in turn
    temporaries: dict[int, int]  # bytes, by slot


def schedule(kernel: Kernel, target: Target) -> Scheduled:
    first_slot, scheduled = kernel.next_slot(), Scheduled([], {})
    for part in split_reductions(collapse(kernel), scheduled.temporaries, first_slot):
        choice = vectorise(part, target)
        for position in choice.packed:
            packer, part = _pack(part, position, choice.axes, first_slot + len(scheduled.temporaries))
            scheduled.temporaries[packer.next_slot() - 1] = packer.size(packer.axes) * packer.values[0].dtype.itemsize
            scheduled.kernels.append((packer, _complete(packer, vectorise(packer, target))))
        scheduled.kernels.append((part, _complete(part, choice)))
    return scheduled


def _pack(kernel: Kernel, position: int, vector: Axes, slot: int) -> tuple[Kernel, Kernel]:
    """A kernel that copies one operand so that it is contiguous along the vector axis, and one that reads the copy."""
    load = kernel.values[position]
    assert load.slot is not None
    terms = dense_terms(sorted(dict(load.terms), key=lambda axis: axis in vector), kernel.extents)
    values = (*kernel.values[:position], load._replace(slot=slot, terms=terms), *kernel.values[position + 1 :])
    return copy_kernel(load.dtype, kernel.extents, load.terms, terms, (load.slot, slot)), kernel._replace(values=values)


def _complete(kernel: Kernel, choice: Vectorisation) -> Schedule:
    order = loop_order(kernel, choice.axes)
    parallel = () if kernel.in_order else tuple(axis for axis in order if axis in levels(kernel)[0])
    tiles, overlapped = _tiles(kernel, choice.axes, parallel)
    return Schedule(order, choice.axes, choice.lanes, tuple(tiles.items()), overlapped, parallel, kept_values(kernel), prefetches(kernel, choice.axes, parallel), choice.cost)


def _tiles(kernel: Kernel, vector: Axes, parallel: tuple[int, ...]) -> tuple[dict[int, int], Axes]:
    free = kernel.free_axes()
    reduced = {axis for value in kernel.values for axis in value.axes}
    tiles, overlapped = {}, set()
    for axis in sorted(vector):
        varying = [(value, axes) for value, axes in zip(kernel.values, free, strict=True) if axis in axes]
        body = sum(value.cost * kernel.size(axes & kernel.unrolled) for value, axes in varying)
        accumulates = axis in reduced or any(value.op in ("reduce", "scan") for value, _ in varying)
        if accumulates and body <= _MEDIUM_BODY:
            tiles[axis] = 4 if body <= _LIGHT_BODY else 2
        elif body <= _LIGHT_BODY:
            tiles[axis] = 1
        elif axis not in reduced and (copies := min(_LARGEST_INTERLEAVED // body, 3)) > 1:
            tiles[axis] = copies
            overlapped.add(axis)
        if axis in parallel[1:] and axis not in reduced and accumulates and body <= _LIGHT_BODY:
            # A register tile: rows share the vectors that they load.
            row = parallel[-2]
            if any(value.op == "load" and axes & reduced and row not in axes for value, axes in varying):
                tiles[row], tiles[axis] = 4, 2
    if kernel.ragged:
        tiles.pop(kernel.ragged.chunks, None)
    return tiles, frozenset(overlapped)
