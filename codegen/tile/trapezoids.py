"""Takes a band of rows through a chain of stencils, or through several time steps, while it is in cache.

A row of one launch depends on rows up to a halo away in the launches before it. So each band narrows by the halo from
launch to launch, which makes the bands independent. A second superstep then fills the wedges between them.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from ..fuse.calls import Buffer
from ..fuse.kernel import Value
from ..graph import ops
from ..loops.calls import Lowered
from ..schedule.threads import Cut
from ..schedule.topk import ranking_of
from .supersteps import Superstep, Tiled

_BAND_BYTES = 768 << 10
_WORTH_BANDS = 1 << 20  # the bytes of a buffer
_LONGEST_CHAIN = 16
# All that a chain writes is alive at once, so a longer one would raise the peak of memory.
_MOST_WRITTEN = 4


class _Footprint(NamedTuple):
    """The bytes that row 0 touches, and how far on each next row does the same."""

    low: int
    high: int
    advance: int
    is_written: bool


class _Link(NamedTuple):
    launch: Lowered
    steps: int  # of its first parallel axis in one row; more than 1 if its rows and columns were merged

    @property
    def axis(self) -> int:
        return self.launch.schedule.parallel[0]

    @property
    def rows(self) -> int:
        return -(-self.launch.kernel.extents[self.axis] // self.steps)

    def footprint(self, access: Value) -> _Footprint:
        kernel, size, stride = self.launch.kernel, access.dtype.itemsize, access.stride(self.axis)
        is_written, offset = access.op is ops.STORE, self.launch.place(access).offset
        has_offsets = len(access.args) > is_written
        advance = 0 if has_offsets or ranking_of(kernel) else self.steps * stride * size
        low, high = kernel.reach(access, {self.axis})
        high += (self.steps - 1) * stride + 1
        return _Footprint(offset + low * size, offset + high * size, advance, is_written)


def in_bands(launches: Sequence[Lowered], start: int, threads: int) -> list[Superstep] | None:
    """Two supersteps to stand for the longest chain from `start` on that gains from them."""
    chain = _links(list(takewhile(_may_chain, launches[start : start + _LONGEST_CHAIN])))
    footprints: dict[Buffer, set[_Footprint]] = {}
    halo, best = 0, None
    for count, link in enumerate(chain, 1):
        own = [(buffer, link.footprint(access)) for access, buffer in link.launch.accesses()]
        if footprints and not any(buffer in footprints and buffer.size >= _WORTH_BANDS for buffer, _ in own):
            break
        distances = [_distance(new, old) for buffer, new in own for old in footprints.get(buffer, ())]
        for buffer, footprint in own:
            footprints.setdefault(buffer, set()).add(footprint)
        if None in distances or sum(any(f.is_written for f in seen) for seen in footprints.values()) > _MOST_WRITTEN:
            break
        halo, rows = max([halo, *filter(None, distances)]), max(member.rows for member in chain[:count])
        row_bytes = sum(max(f.advance for f in seen) for seen in footprints.values())
        bands = threads * -(-rows * row_bytes // (threads * _BAND_BYTES))
        if bands < 2 or rows // bands < 2 * count * halo:
            break
        best = (chain[:count], halo, bands, -(-rows // bands)) if halo else None
    return best and _stages(*best)


def _may_chain(launch: Lowered) -> bool:
    is_large = any(buffer.size >= _WORTH_BANDS for _, buffer in launch.accesses())
    return is_large and launch.may_chain and not launch.schedule.product


def _links(launches: Sequence[Lowered]) -> list[_Link]:
    """A buffer's row is the longest step that any of the launches takes in it."""
    advances = [
        [(buffer, access.stride(launch.schedule.parallel[0])) for access, buffer in launch.accesses()]
        for launch in launches
    ]
    rows = dict(sorted((entry for own in advances for entry in own), key=lambda entry: entry[1]))
    return [
        _Link(launch, max((rows[buffer] // advance for buffer, advance in own if advance > 0), default=1))
        for launch, own in zip(launches, advances, strict=True)
    ]


def _distance(first: _Footprint, second: _Footprint) -> int | None:
    """The most rows by which two accesses can be apart and still conflict; None if there is no bound."""
    if not (first.is_written or second.is_written):
        return 0
    if first.advance != second.advance or first.advance <= 0:
        return None
    return (max(first.high - second.low, second.high - first.low) - 1) // first.advance


def _stages(chain: Sequence[_Link], halo: int, bands: int, height: int) -> list[Superstep]:
    def tiled(link: _Link, pieces: int, lead: int, trail: int) -> Tiled:
        limit, *others = (link.launch.kernel.extents[axis] for axis in link.launch.schedule.parallel)
        grain = height * link.steps
        first = Cut(pieces * grain, grain, pieces * grain, lead * link.steps, trail * link.steps, limit)
        return Tiled(link.launch, (first, *(Cut(extent, extent, extent) for extent in others)))

    narrowing = [tiled(link, bands, step * halo, -step * halo) for step, link in enumerate(chain)]
    widening = [tiled(link, bands + 1, -step * halo, step * halo - height) for step, link in enumerate(chain)]
    return [Superstep(narrowing), Superstep(widening, is_sequel=True)]
