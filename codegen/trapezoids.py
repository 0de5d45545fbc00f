"""Takes a band of rows through a chain of stencils, or through several time steps, while it is in cache.

A row of one launch depends on rows up to a halo away in the launches before it. So each band narrows by the halo from
launch to launch, which makes the bands independent. A second stage then fills the wedges between them.
"""

from collections.abc import Sequence
from typing import NamedTuple

from .fuse.calls import Buffer
from .kernel import Value
from .lowered import Lowered, Stage, Tiled
from .plan import Cut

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


def in_bands(launches: Sequence[Lowered], start: int, threads: int) -> list[Stage] | None:
    """Two stages to stand for the longest chain from `start` on that gains from them."""
    footprints: dict[Buffer, set[_Footprint]] = {}
    halo, best = 0, None
    for count, launch in enumerate(launches[start : start + _LONGEST_CHAIN], 1):
        large = {buffer for _, buffer in launch.accesses() if buffer.size >= _WORTH_BANDS}
        if not launch.may_chain or launch.schedule.product or not (large & set(footprints) if footprints else large):
            break
        own = [(buffer, _footprint(launch, access)) for access, buffer in launch.accesses()]
        distances = [_distance(new, old) for buffer, new in own for old in footprints.get(buffer, ())]
        for buffer, footprint in own:
            footprints.setdefault(buffer, set()).add(footprint)
        if None in distances or sum(any(f.is_written for f in seen) for seen in footprints.values()) > _MOST_WRITTEN:
            break
        halo = max([halo, *filter(None, distances)])
        rows = max(map(_rows, launches[start : start + count]))
        row_bytes = sum(max(f.advance for f in seen) for seen in footprints.values())
        bands = threads * -(-rows * row_bytes // (threads * _BAND_BYTES))
        if bands < 2 or rows // bands < 2 * count * halo:
            break
        best = (count, halo, bands, -(-rows // bands)) if halo else None
    return best and _stages(launches[start : start + best[0]], *best[1:])


def _rows(launch: Lowered) -> int:
    return launch.kernel.extents[launch.schedule.parallel[0]]


def _footprint(launch: Lowered, access: Value) -> _Footprint:
    kernel, row, size = launch.kernel, launch.schedule.parallel[0], access.dtype.itemsize
    is_written, offset = access.op == "store", launch.place(access).offset
    is_affine = len(access.args) == is_written and not kernel.positions("topk")
    low, high = kernel.reach(access, {row})
    return _Footprint(
        offset + low * size, offset + (high + 1) * size, is_affine * access.stride(row) * size, is_written
    )


def _distance(first: _Footprint, second: _Footprint) -> int | None:
    """The most rows by which two accesses can be apart and still conflict; None if there is no bound."""
    if not (first.is_written or second.is_written):
        return 0
    if first.advance != second.advance or first.advance <= 0:
        return None
    return (max(first.high - second.low, second.high - first.low) - 1) // first.advance


def _stages(chain: Sequence[Lowered], halo: int, bands: int, height: int) -> list[Stage]:
    def tiled(launch: Lowered, pieces: int, lead: int, trail: int) -> Tiled:
        rows, *others = (launch.kernel.extents[axis] for axis in launch.schedule.parallel)
        first = Cut(pieces * height, height, pieces * height, lead, trail, rows)
        return Tiled(launch, (first, *(Cut(extent, extent, extent) for extent in others)))

    narrowing = [tiled(launch, bands, step * halo, -step * halo) for step, launch in enumerate(chain)]
    widening = [tiled(launch, bands + 1, -step * halo, step * halo - height) for step, launch in enumerate(chain)]
    return [Stage(narrowing), Stage(widening, is_sequel=True)]
