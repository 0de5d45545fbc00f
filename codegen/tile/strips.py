"""Runs a chain of kernels a strip at a time, so that what one hands to the next is still in cache.

This is fusion between launches. It changes no code: each kernel is given the range of a strip, and a temporary that
never leaves the chain shrinks to one strip for each thread. So attention stores no score matrix.

A chain is cut into units, such as rows. It is legal if each unit keeps to its own slab of every buffer that the chain
both writes and shares.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import accumulate
from math import gcd, lcm, prod
from operator import mul
from typing import NamedTuple

from ..fuse.calls import Buffer
from ..fuse.kernel import Value
from ..graph import ops
from ..loops.calls import Lowered
from ..schedule.target import Target
from ..schedule.threads import Cut, bytes_moved, share_out, step_of
from .shortlists import shortlisted
from .supersteps import Superstep, Tiled
from .trapezoids import in_bands

# What a strip's share of the buffers may take of the L2 cache, and the least that is worth keeping out of memory.
_STRIP_BYTES = 384 << 10
_WORTH_STRIPS = 1 << 20
_LEAST_MOVED = 16 << 10  # by a strip, so that its launches cost little
_LONGEST_CHAIN = 48
# A product packs its right operand anew for each strip, which takes this many rows to repay, and more to hide.
_FEWEST_PRODUCT_ROWS, _AMPLE_PRODUCT_ROWS = 48, 144


class _Slab(NamedTuple):
    """The bytes that unit 0 touches, and how far on each next unit does the same."""

    low: int
    high: int
    advance: int


class _Chain(NamedTuple):
    """Launches under one choice of units."""

    units: int
    launches: tuple[Lowered, ...] = ()
    slabs: dict[Buffer, _Slab | None] = {}  # noqa: RUF012 - never changed; None for a buffer that is read all over
    written: frozenset[Buffer] = frozenset()

    def extended(self, launch: Lowered) -> _Chain | None:
        axes = _unit_axes(launch, self.units)
        if axes is None:
            return None
        slabs, written = dict(self.slabs), set(self.written)
        for value, buffer in launch.accesses():
            slab, known = _slab(launch, value, axes, self.units), slabs.get(buffer, ...)
            slabs[buffer] = slab if known is ... else _united(slab, known)
            written.update([buffer] * (value.op is ops.STORE))
        shared = {buffer for _, buffer in launch.accesses() if buffer in self.slabs}
        if any(slabs[buffer] is None for buffer in shared & written):
            return None
        return _Chain(self.units, (*self.launches, launch), slabs, frozenset(written))


def form_supersteps(launches: Sequence[Lowered], target: Target, threads: int) -> list[Superstep]:
    uses = Counter(buffer for launch in launches for _, buffer in launch.accesses())
    cuts: dict[int, tuple[Cut, ...]] = {}
    supersteps: list[Superstep] = []
    refused: set[Hashable] = set()
    start = 0
    while start < len(launches):
        first = launches[start]
        if start + 1 < len(launches) and (pair := shortlisted(first, launches[start + 1], uses, target, threads)):
            supersteps += pair
            start += 2
            continue
        pattern = _pattern(launches[start : start + 2])
        chain = None
        if pattern not in refused:
            strips, chain = _longest_superstep(launches, start, uses, threads), in_bands(launches, start, threads)
            if strips and (not chain or len(strips.launches) >= len(chain[0].launches)):
                chain = [strips]
        if chain is None:
            refused.add(pattern)
            if id(first.schedule) not in cuts:
                cuts[id(first.schedule)] = share_out(first.kernel, first.schedule, threads)
            chain = [Superstep([Tiled(first, cuts[id(first.schedule)])])]
        supersteps += chain
        start += len(chain[0].launches)
    return supersteps


def _pattern(pair: Sequence[Lowered]) -> Hashable:
    """All that decides whether a chain can begin with these two launches. The steps of a loop repeat it."""
    numbers: dict[Buffer, int] = {}
    places = [launch.place(value) for launch in pair for value, _ in launch.accesses()]
    numbered = [(numbers.setdefault(buffer, len(numbers)), buffer.size, offset) for buffer, offset in places]
    return (*(id(launch.schedule) for launch in pair), *numbered)


def _longest_superstep(
    launches: Sequence[Lowered], start: int, uses: Counter[Buffer], threads: int
) -> Superstep | None:
    chains: dict[int, _Chain | None] = {}
    best, touched = None, set[Buffer]()
    for end, launch in enumerate(launches[start : start + _LONGEST_CHAIN], start):
        buffers = {buffer for _, buffer in launch.accesses() if buffer.size >= _WORTH_STRIPS}
        if not (launch.may_chain and (buffers & touched if end > start else buffers)):
            break
        touched |= buffers
        chains = {units: chain and chain.extended(launch) for units, chain in chains.items()}
        for units in set(_counts(launch)) - set(chains):
            chain: _Chain | None = _Chain(units)
            for member in launches[start : end + 1]:
                chain = chain and chain.extended(member)
            chains[units] = chain
        sized = [(chain, grain) for chain in chains.values() if chain and (grain := _grain(chain, threads))]
        if not sized and end > start:
            break
        best = max(sized, key=lambda entry: entry[0].units) if end > start else None
    return best and _as_superstep(*best, uses)


def _counts(launch: Lowered) -> list[int]:
    axes, blocks = launch.schedule.parallel, launch.schedule.product or launch.schedule.transposition
    axes = axes[: axes.index(blocks.row) + 1] if blocks else axes  # a routine needs several whole rows
    return list(accumulate((launch.kernel.extents[axis] for axis in axes), mul))


def _unit_axes(launch: Lowered, units: int) -> tuple[int, ...] | None:
    """The leading parallel axes, of which the last is cut into whole units."""
    for length, (outer, count) in enumerate(zip([1, *_counts(launch)], _counts(launch), strict=False), 1):
        if units % outer == 0 and count % units == 0:
            return launch.schedule.parallel[:length]
    return None


def _slab(launch: Lowered, access: Value, axes: tuple[int, ...], units: int) -> _Slab | None:
    kernel, stride = launch.kernel, access.stride(axes[-1])
    is_in_step = all(access.stride(axis) == stride * kernel.size(axes[after:]) for after, axis in enumerate(axes, 1))
    if stride <= 0 or not is_in_step or len(access.args) > (access.op is ops.STORE):
        return None
    steps = kernel.size(axes) // units
    is_pairs = access.op is ops.STORE and kernel.values[access.args[0]].op.own_axes
    low, high = kernel.reach(access, axes)
    high = stride * steps if is_pairs else high + (steps - 1) * stride + 1
    offset, size = launch.place(access).offset, access.dtype.itemsize
    return _united(slab := _Slab(offset + low * size, offset + high * size, stride * steps * size), slab)


def _united(first: _Slab | None, second: _Slab | None) -> _Slab | None:
    if first is None or second is None or first.advance != second.advance:
        return None
    low, high = min(first.low, second.low), max(first.high, second.high)
    return _Slab(low, high, first.advance) if high - low <= first.advance else None


def _period(chain: _Chain) -> int:
    """No strip crosses a multiple of this many units, where some kernel's outer axis takes a step."""
    outer = (launch.kernel.size((_unit_axes(launch, chain.units) or ())[:-1]) for launch in chain.launches)
    return gcd(*(chain.units // count for count in outer))


def _grain(chain: _Chain, threads: int) -> int:
    """The units in a strip; 0 if strips would not pay."""
    unit_bytes = sum(slab.advance for slab in chain.slabs.values() if slab)
    wanted, fewest, multiple = _STRIP_BYTES // max(unit_bytes, 1), 1, 1
    for launch in chain.launches:
        axes, kernel, product = _unit_axes(launch, chain.units) or (), launch.kernel, launch.schedule.product
        steps, step = kernel.size(axes) // chain.units, step_of(launch.schedule, axes[-1])
        multiple = lcm(multiple, step // gcd(step, steps))
        if product and axes[-1] == product.row:
            rows = max(_FEWEST_PRODUCT_ROWS, min(kernel.extents[product.inner], kernel.extents[product.column]))
            wanted, fewest = max(wanted, _AMPLE_PRODUCT_ROWS // steps), max(fewest, -(-rows // steps))
    grain = max(fewest, min(wanted, chain.units // (4 * threads)))
    grain = min(grain + -grain % multiple, _period(chain))
    moved = sum(bytes_moved(launch.kernel) for launch in chain.launches)
    return (
        grain
        if unit_bytes and chain.units >= 2 * threads * grain and moved * grain >= chain.units * _LEAST_MOVED
        else 0
    )


def _as_superstep(chain: _Chain, grain: int, uses: Counter[Buffer]) -> Superstep:
    own = Counter(buffer for launch in chain.launches for _, buffer in launch.accesses())
    inside = {
        buffer: slab for buffer, slab in chain.slabs.items() if slab and not buffer.home and own[buffer] == uses[buffer]
    }
    tiled, period = [], _period(chain)
    for launch in chain.launches:
        axes, extents = _unit_axes(launch, chain.units) or (), launch.kernel.extents
        steps = prod(extents[axis] for axis in axes) // chain.units
        cuts = {
            axis: Cut(extents[axis], 1 if axis in axes else extents[axis], extents[axis])
            for axis in launch.schedule.parallel
        }
        cuts[axes[-1]] = Cut(extents[axes[-1]], grain * steps, period * steps)
        tiled.append(Tiled(launch, tuple(cuts.values()), axes))
    return Superstep(tiled, {buffer: (slab.low, grain * slab.advance) for buffer, slab in inside.items()})
