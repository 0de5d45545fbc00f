"""Lays temporaries out in one block of memory, where those that are never alive together overlap."""

from bisect import insort
from collections.abc import Mapping, Sequence

from ..fuse.calls import Buffer

_ALIGNMENT = 64


def lay_out(
    uses: Sequence[Sequence[Buffer]], sizes: Mapping[Buffer, int] | None = None
) -> tuple[dict[Buffer, int], int]:
    """The offset of each temporary, and the size of the block, given the buffers that each launch touches."""

    def padded(buffer: Buffer) -> int:
        size = sizes[buffer] if sizes else buffer.size
        return size + -size % _ALIGNMENT

    last_use = {buffer: step for step, buffers in enumerate(uses) for buffer in buffers}
    offsets: dict[Buffer, int] = {}
    holes: list[tuple[int, int]] = []  # (start, stop), in order
    top = 0
    for step, buffers in enumerate(uses):
        temporaries = [buffer for buffer in dict.fromkeys(buffers) if buffer.home is None]
        for buffer in temporaries:
            if buffer in offsets:
                continue
            size = padded(buffer)
            hole = next((hole for hole in holes if hole[1] - hole[0] >= size or hole[1] == top), None)
            start, stop = hole or (top, top)
            if hole:
                holes.remove(hole)
            if start + size < stop:
                insort(holes, (start + size, stop))
            offsets[buffer], top = start, max(top, start + size)
        for buffer in temporaries:
            if last_use[buffer] == step:
                start, stop = offsets[buffer], offsets[buffer] + padded(buffer)
                for neighbour in [hole for hole in holes if hole[0] == stop or hole[1] == start]:
                    holes.remove(neighbour)
                    start, stop = min(start, neighbour[0]), max(stop, neighbour[1])
                insort(holes, (start, stop))
    return offsets, top
