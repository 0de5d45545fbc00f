"""Takes a tile of slices through a chain of launches while it is in cache.

    before: t = f(x) for all rows; y = g(t) for all rows
    after:  for each strip of rows: t = f(x[strip]); y[strip] = g(t)

This is fusion between launches, and changes no code: each kernel is only given the range of a tile. With no halo, tiles
are strips, and a temporary that never leaves the chain shrinks to one strip for each thread; so attention stores no
score matrix. With a halo, as in stencils and time steps, a tile narrows by that much from launch to launch, which makes
the tiles independent. A second superstep then fills the wedges between these trapezoids.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate
from math import lcm
from operator import mul

from ..fuse.calls import Buffer
from ..graph.sizes import common_factor, heuristic, hint, is_same, larger, smaller
from ..loops.lowered import Lowered
from ..machine import Machine
from ..schedule.target import Target
from ..schedule.threads import Cut, bytes_moved, share_out, step_of
from ..schedule.topk import ranking_of
from .footprints import EMPTY_CHAIN, Chain, Sliced
from .shortlists import shortlisted
from .supersteps import Superstep, Tiled

_LONGEST_CHAIN = 48
# What a tile's share of the buffers may take of the L2 cache, in eighths.
_STRIP_EIGHTHS, _TRAPEZOID_EIGHTHS = 3, 6
_LEAST_MOVED = 16 << 10  # by a strip, so that its launches cost little
# A product packs its right operand anew for each strip, which takes this many rows to repay, and more to hide.
_FEWEST_PRODUCT_ROWS, _AMPLE_PRODUCT_ROWS = 48, 144
_TRANSPOSED_RUN = 256  # the bytes that a strip should read before it jumps to the next row of the source
# All that trapezoids write is alive at once, so more would raise the peak of memory.
_TALLEST_TRAPEZOID, _MOST_WRITTEN = 16, 4


def form_supersteps(launches: Sequence[Lowered], target: Target) -> list[Superstep]:
    uses = Counter(buffer for launch in launches for _, buffer in launch.accesses())
    cuts: dict[int, tuple[Cut, ...]] = {}
    supersteps: list[Superstep] = []
    refused: set[Hashable] = set()
    start = 0
    while start < len(launches):
        first, pair = launches[start], launches[start : start + 2]
        if tiled := shortlisted(pair, uses, target):
            start += 2
        elif (pattern := _pattern(pair)) not in refused and (tiled := _tiled(launches, start, uses, target.machine)):
            start += len(tiled[0].launches)
        else:
            refused.add(pattern)
            if id(first.schedule) not in cuts:
                cuts[id(first.schedule)] = share_out(first.kernel, first.schedule, target.machine.cores)
            tiled, start = [Superstep([Tiled(first, cuts[id(first.schedule)])])], start + 1
        supersteps += tiled
    return supersteps


def _pattern(pair: Sequence[Lowered]) -> Hashable:
    """Gives all that decides whether a chain can begin with these two launches. The steps of a loop repeat it."""
    numbers: dict[Buffer, int] = {}
    places = [launch.place(value) for launch in pair for value, _ in launch.accesses()]
    numbered = [(numbers.setdefault(buffer, len(numbers)), buffer.size, offset) for buffer, offset in places]
    return (*(id(launch.schedule) for launch in pair), *numbered)


def _tiled(launches: Sequence[Lowered], start: int, uses: Counter[Buffer], machine: Machine) -> list[Superstep] | None:
    """Tiles the longest chain from `start` on that gains from it. Of equally long ones, it takes the finest."""
    linked = _linked(launches[start : start + _LONGEST_CHAIN], machine)
    options = [_longest_paying(members, machine) for members in _slicings(linked)] if len(linked) > 1 else []
    best = max(filter(None, options), key=lambda found: _merit(found[0]), default=None)
    return best and (_in_trapezoids(*best) if best[0].halo else [_in_strips(*best, uses)])


def _merit(chain: Chain) -> tuple[int, bool, int]:
    return len(chain.members), not chain.halo, hint(chain.members[0].count)


@heuristic
def _linked(launches: Sequence[Lowered], machine: Machine) -> list[Lowered]:
    """Gives the first launches, each of which shares with one before it a buffer too large for the L2 cache."""
    linked: list[Lowered] = []
    touched: dict[Buffer, None] = {}
    for launch in launches:
        own = dict.fromkeys(buffer for _, buffer in launch.accesses())
        if not launch.may_chain or (linked and not any(b in touched and b.size >= machine.l2 for b in own)):
            break
        linked.append(launch)
        touched |= own
    return linked


def _longest_paying(members: Iterator[Sliced], machine: Machine) -> tuple[Chain, int] | None:
    """Gives the longest chain of the first members that pays, and the slices in each of its tiles."""
    best, chain = None, EMPTY_CHAIN
    for member in members:
        if not (longer := chain.extended(member)):
            break
        chain = longer
        if len(chain.members) > 1:
            is_even = all(is_same(m.count * m.steps, m.launch.kernel.size(m.axes)) for m in chain.members)
            is_strip = not chain.halo and is_even and all(is_same(m.count, member.count) for m in chain.members)
            if height := _strip_height(chain, machine) if is_strip else _trapezoid_height(chain, machine):
                best = (chain, height) if is_strip or chain.halo else best
            else:
                break
    return best


def _slicings(launches: Sequence[Lowered]) -> Iterator[Iterator[Sliced]]:
    """Yields ways to cut the launches: each into equally many slices, or along the rows of its buffers."""
    for count in dict.fromkeys(count for launch in launches for count in _counts(launch)):
        yield _in_equal_slices(launches, count)
    yield _in_rows(launches[:_TALLEST_TRAPEZOID])


@heuristic
def _sliced_axes(launch: Lowered) -> tuple[int, ...]:
    """Gives the axes to slice. A routine needs several whole rows; a product of few, its right operand's columns."""
    axes, product = launch.schedule.parallel, launch.schedule.product
    if product and len(axes) == 2 and launch.kernel.extents[product.row] < 2 * _FEWEST_PRODUCT_ROWS:
        return (product.column,)
    blocks = product or launch.schedule.transposition
    return axes[: axes.index(blocks.row) + 1] if blocks else axes


def _counts(launch: Lowered) -> list[int]:
    return list(accumulate((launch.kernel.extents[axis] for axis in _sliced_axes(launch)), mul))


def _in_equal_slices(launches: Sequence[Lowered], count: int) -> Iterator[Sliced]:
    for launch in launches:
        counts = _counts(launch)
        for length, (outer, own) in enumerate(zip([1, *counts], counts, strict=False), 1):
            if is_same(count % outer, 0) and is_same(own % count, 0):
                yield Sliced(launch, _sliced_axes(launch)[:length], own // count)
                break
        else:
            return


def _in_rows(launches: Sequence[Lowered]) -> Iterator[Sliced]:
    """Slices by rows: the longest step that any launch takes in a buffer, as some have merged rows and columns."""
    advances = [[(b, access.stride(x.schedule.parallel[0])) for access, b in x.accesses()] for x in launches]
    rows = dict(sorted((entry for own in advances for entry in own), key=lambda entry: hint(entry[1])))
    for launch, own in zip(launches, advances, strict=True):
        if launch.schedule.product or ranking_of(launch.kernel):
            return
        steps = max((rows[buffer] // advance for buffer, advance in own if advance > 0), key=hint, default=1)
        yield Sliced(launch, launch.schedule.parallel[:1], steps if hint(steps) > 1 else 1)


def _period(chain: Chain) -> int:
    """Gives the slices between steps of some kernel's outer axis. No strip crosses a multiple of that."""
    return common_factor(*(member.count // member.launch.kernel.size(member.axes[:-1]) for member in chain.members))


@heuristic
def _strip_height(chain: Chain, machine: Machine) -> int:
    """Gives the number of slices in a strip; 0 if strips would not pay."""
    count, slice_bytes = chain.members[0].count, chain.slice_bytes()
    if not slice_bytes:
        return 0
    each = 4  # strips for each thread
    wanted, fewest, multiple = machine.l2 * _STRIP_EIGHTHS // 8 // slice_bytes, 1, 1
    for launch, axes, steps in chain.members:
        kernel, product, step = launch.kernel, launch.schedule.product, step_of(launch.schedule, axes[-1])
        multiple = lcm(multiple, step // common_factor(step, steps))
        if product and axes[-1] == product.row:
            rows = larger(_FEWEST_PRODUCT_ROWS, smaller(kernel.extents[product.inner], kernel.extents[product.column]))
            wanted, fewest = larger(wanted, _AMPLE_PRODUCT_ROWS // steps), larger(fewest, -(-rows // steps))
            each = 2
        elif launch.schedule.transposition and axes[-1] == launch.schedule.transposition.row:
            wanted = larger(wanted, _TRANSPOSED_RUN // kernel.values[0].dtype.itemsize // steps)
    height = larger(fewest, smaller(wanted, count // (each * machine.cores)))
    height = smaller(-(-height // multiple) * multiple, _period(chain))
    moved = sum(bytes_moved(member.launch.kernel) for member in chain.members)
    return height if count > (2 * machine.cores - 1) * height and moved * height >= count * _LEAST_MOVED else 0


def _in_strips(chain: Chain, height: int, uses: Counter[Buffer]) -> Superstep:
    tiled, period = [], _period(chain)
    for launch, axes, steps in chain.members:
        extents = {axis: launch.kernel.extents[axis] for axis in launch.schedule.parallel}
        cuts = {axis: Cut(extent, 1 if axis in axes else extent, extent) for axis, extent in extents.items()}
        cuts[axes[-1]] = Cut(extents[axes[-1]], height * steps, period * steps)
        tiled.append(Tiled(launch, tuple(cuts.values()), axes))
    own = Counter(buffer for member in chain.members for _, buffer in member.launch.accesses())
    inside = {b: chain.private_region(b) for b in chain.regions if not b.home and own[b] == uses[b]}
    return Superstep(
        tiled, {buffer: (region.low, height * region.advance) for buffer, region in inside.items() if region}
    )


def _trapezoid_height(chain: Chain, machine: Machine) -> int:
    """Gives the number of slices in a trapezoid; 0 if trapezoids would not pay, or would narrow to nothing."""
    is_plain = all(len(m.axes) == 1 and not m.launch.schedule.product for m in chain.members)
    if not is_plain or len(chain.members) > _TALLEST_TRAPEZOID or len(chain.written()) > _MOST_WRITTEN:
        return 0
    rows = larger(*(member.count for member in chain.members))
    tiles = machine.cores * -(-rows * chain.slice_bytes() // (machine.cores * machine.l2 * _TRAPEZOID_EIGHTHS // 8))
    # Where rows are long, a tile that spills into the next cache is still better than none.
    lowest = 2 * len(chain.members) * chain.halo
    if rows // tiles < lowest and lowest * chain.slice_bytes() * machine.cores <= machine.own_l3 // 16:
        tiles = larger(rows // lowest // machine.cores, 1) * machine.cores
    return -(-rows // tiles) if tiles >= 2 and rows // tiles >= lowest else 0


def _in_trapezoids(chain: Chain, height: int) -> list[Superstep]:
    def tiled(member: Sliced, pieces: int, lead: int, trail: int) -> Tiled:
        launch, _, steps = member
        limit, *others = (launch.kernel.extents[axis] for axis in launch.schedule.parallel)
        whole = pieces * height * steps
        first = Cut(whole, height * steps, whole, lead * steps, trail * steps, limit)
        return Tiled(launch, (first, *(Cut(extent, extent, extent) for extent in others)))

    tiles = -(-larger(*(member.count for member in chain.members)) // height)
    insets = [(member, step * chain.halo) for step, member in enumerate(chain.members)]
    narrowing = [tiled(member, tiles, inset, -inset) for member, inset in insets]
    widening = [tiled(member, tiles + 1, -inset, inset - height) for member, inset in insets]
    return [Superstep(narrowing), Superstep(widening, is_sequel=True)]
