"""Works out which bytes each slice of a launch touches, and how far apart two slices may be and still conflict."""

from __future__ import annotations

from typing import NamedTuple

from ..fuse.calls import Buffer
from ..fuse.kernel import Value
from ..graph import ops
from ..graph.nodes import is_tiny
from ..graph.sizes import larger
from ..loops.lowered import Lowered


class Region(NamedTuple):
    """Holds the bytes that slice 0 touches, and how far on each next slice does so. An advance of 0 is anywhere."""

    low: int
    high: int
    advance: int
    is_written: bool

    def distance(self, other: Region) -> int | None:
        """Gives how many slices apart the two may be and still conflict; None if there is no bound."""
        if not (self.is_written or other.is_written):
            return 0
        if not self.advance or self.advance != other.advance:
            return None
        distance = (larger(self.high - other.low, other.high - self.low) - 1) // self.advance
        return int(distance) if is_tiny(distance) else distance


class Sliced(NamedTuple):
    """Holds a launch whose leading parallel axes are numbered through, and cut into slices."""

    launch: Lowered
    axes: tuple[int, ...]
    steps: int  # of the last of those axes in one slice

    @property
    def count(self) -> int:  # type: ignore[override]
        return -(-self.launch.kernel.size(self.axes) // self.steps)

    def region(self, access: Value) -> Region:
        kernel, axes, stride = self.launch.kernel, self.axes, access.stride(self.axes[-1])
        is_written, has_offsets = access.op is ops.STORE, len(access.args) > (access.op is ops.STORE)
        is_in_step = all(access.stride(axis) == stride * kernel.size(axes[n:]) for n, axis in enumerate(axes, 1))
        if has_offsets or stride <= 0 or not is_in_step:
            return Region(0, 0, 0, is_written)
        low, high = kernel.reach(access, axes)
        has_own_axes = is_written and kernel.values[access.args[0]].op.own_axes
        high = stride * self.steps if has_own_axes else high + (self.steps - 1) * stride + 1
        offset, size = self.launch.place(access).offset, access.dtype.itemsize
        return Region(offset + low * size, offset + high * size, stride * self.steps * size, is_written)


class Chain(NamedTuple):
    """Holds launches in a row. A slice of one depends on no slice of those before it that is over `halo` away."""

    members: tuple[Sliced, ...]
    regions: dict[Buffer, dict[Region, None]]
    halo: int = 0

    def extended(self, member: Sliced) -> Chain | None:
        regions, halo = dict(self.regions), self.halo
        for access, buffer in member.launch.accesses():
            region = member.region(access)
            for distance in map(region.distance, self.regions.get(buffer, ())):
                if distance is None:
                    return None
                halo = larger(halo, distance)
            regions[buffer] = regions.get(buffer, {}) | {region: None}
        return Chain((*self.members, member), regions, halo)

    def written(self) -> list[Buffer]:
        return [buffer for buffer, own in self.regions.items() if any(region.is_written for region in own)]

    def slice_bytes(self) -> int:
        return sum(max(region.advance for region in own) for own in self.regions.values())

    def private_region(self, buffer: Buffer) -> Region | None:
        """Gives all that slice 0 touches of the buffer, if no other slice touches any of it."""
        lows, highs, advances, _ = zip(*self.regions[buffer], strict=True)
        is_private = all(advance and advance == advances[0] for advance in advances)
        return (
            Region(min(lows), max(highs), advances[0], True)
            if is_private and max(highs) - min(lows) <= advances[0]
            else None
        )


EMPTY_CHAIN = Chain((), {})
