"""Lays temporaries out in one block of memory, where those that are never alive together overlap."""

from bisect import insort
from collections.abc import Mapping, Sequence
from itertools import pairwise

from ..fuse.calls import Buffer
from ..graph.sizes import Size, hint, larger

_ALIGNMENT = 64


def lay_out(
    uses: Sequence[Sequence[Buffer]], sizes: Mapping[Buffer, int] | None = None
) -> tuple[dict[Buffer, int], int]:
    """Gives the offset of each temporary and the size of the block, from the buffers that each launch touches."""
    uses = [[buffer for buffer in dict.fromkeys(buffers) if buffer.home is None] for buffers in uses]
    padded = {b: -(-(sizes[b] if sizes else b.size) // _ALIGNMENT) * _ALIGNMENT for buffers in uses for b in buffers}
    last_use = {buffer: step for step, buffers in enumerate(uses) for buffer in buffers}
    offsets = _first_fit(uses, last_use, {buffer: hint(size) for buffer, size in padded.items()})
    if any(type(size) is Size for size in padded.values()):
        offsets = _stacked(uses, last_use, padded, offsets)
    return offsets, larger(0, *dict.fromkeys(offset + padded[buffer] for buffer, offset in offsets.items()))


def _first_fit(uses: list[list[Buffer]], last_use: dict[Buffer, int], sizes: dict[Buffer, int]) -> dict[Buffer, int]:
    offsets: dict[Buffer, int] = {}
    holes: list[tuple[int, int]] = []  # (start, stop), in order
    top = 0
    for step, buffers in enumerate(uses):
        for buffer in (buffer for buffer in buffers if buffer not in offsets):
            size = sizes[buffer]
            hole = next((hole for hole in holes if hole[1] - hole[0] >= size or hole[1] == top), None)
            start, stop = hole or (top, top)
            if hole:
                holes.remove(hole)
            if start + size < stop:
                insort(holes, (start + size, stop))
            offsets[buffer], top = start, max(top, start + size)
        for buffer in (buffer for buffer in buffers if last_use[buffer] == step):
            start, stop = offsets[buffer], offsets[buffer] + sizes[buffer]
            for neighbour in [hole for hole in holes if hole[0] == stop or hole[1] == start]:
                holes.remove(neighbour)
                start, stop = min(start, neighbour[0]), max(stop, neighbour[1])
            insort(holes, (start, stop))
    return offsets


def _stacked(
    uses: list[list[Buffer]], last_use: dict[Buffer, int], sizes: dict[Buffer, int], at_hints: dict[Buffer, int]
) -> dict[Buffer, int]:
    """Gives offsets for any sizes: each buffer rests on those that are alive with it and below it at the hints."""
    places = {buffer: place for place, buffer in enumerate(sorted(at_hints, key=at_hints.__getitem__))}
    below: dict[Buffer, dict[Buffer, None]] = {buffer: {} for buffer in places}
    alive: list[Buffer] = []
    for step, buffers in enumerate(uses):
        alive = sorted({*(buffer for buffer in alive if last_use[buffer] >= step), *buffers}, key=places.__getitem__)
        for lower, upper in pairwise(alive):
            below[upper][lower] = None
    offsets: dict[Buffer, int] = {}
    for buffer, supports in below.items():
        offsets[buffer] = larger(0, *dict.fromkeys(offsets[lower] + sizes[lower] for lower in supports))
    return offsets
