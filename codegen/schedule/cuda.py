"""Schedules kernels for CUDA. A vector is spread over a team of threads: a warp, or a whole block.

That makes loads coalesce and turns a reduction across lanes into shuffles, so the CPU's loops serve as they are. Each
team takes one piece of the parallel axes.
"""

from math import prod

from ..fuse.calls import Buffer, KernelCall
from ..fuse.kernel import Kernel, Value
from ..graph import ops
from .axes import collapse, levels
from .general import Schedule, Scheduled, complete
from .scatter import in_three_rounds
from .split import split_reductions
from .target import BLOCK_THREADS, BUSY_BLOCKS, WARP, Target
from .threads import Cut, step_of
from .topk import ranking_of
from .transpose import find_transposition
from .vectorise import TRANSPOSING_COST, Vectorisation, choices

_TEAMS = (WARP, BLOCK_THREADS, 1024)
# About as many threads as hide the latency of a large GPU's memory.
_BUSY_THREADS = 1 << 16
# In the units of a primitive's cost: finding its piece costs a team about a quarter of the first.
_SMALLEST_PIECE, _BLOCK_BARRIER = 64, 24
# A row that is visited again has left the first cache if each thread has more of it than this.
_CACHED_BYTES, _REREADING = 128, 2
_MOST_PIECES = 1 << 20
_MOST_PARTIAL_RESULTS = 4096
_SHORTEST_STRETCH = 1024


def by_levels(call: KernelCall) -> list[KernelCall]:
    """Stores per-row values in a first kernel if rows are few, since they would keep a whole row in one team."""
    kernel = call.kernel
    rows, looped, stores = levels(kernel)[0], kernel.looped_axes(), kernel.positions(ops.STORE)
    is_plain = not (call.library or kernel.in_order or any(value.axes for value in kernel.values))
    if not is_plain or kernel.size(rows) >= BUSY_BLOCKS or kernel.size(kernel.axes) < _BUSY_THREADS:
        return [call]

    def buffers(positions: list[int]) -> set[Buffer]:
        return {call.arguments[kernel.values[position].slot or 0].buffer for position in positions}

    outer, inner = ([store for store in stores if (looped[store] == rows) == wanted] for wanted in (True, False))
    if not (outer and inner) or buffers(outer) & buffers(kernel.positions(ops.LOAD) + inner):
        return [call]
    first = kernel.keeping(outer)._replace(axes=tuple(axis for axis in kernel.axes if axis in rows | kernel.unrolled))
    return [call._replace(kernel=first, check=None), *by_levels(call._replace(kernel=kernel.keeping(inner)))]


def schedule(kernel: Kernel, target: Target) -> Scheduled:
    kernel = collapse(kernel)
    scheduled = Scheduled([], {}, kernel.next_slot())

    def add(part: Kernel) -> None:
        if transposing := _transposing(part):
            return scheduled.kernels.append((part, transposing))
        choice, team = _best(part, target)
        for position in choice.packed:
            part = pack(part, position, choice.axes)
        return scheduled.kernels.append((part, _in_teams(part, choice, team, target)))

    def pack(part: Kernel, position: int, contiguous: frozenset[int]) -> Kernel:
        packer, part = scheduled.packed(part, position, contiguous)
        scheduled.kernels.append((packer, _transposing(packer) or _in_teams(packer, *_best(packer, target), target)))
        return part

    def split(part: Kernel) -> list[Kernel]:
        return split_reductions(part, target, scheduled.temporaries, scheduled.first_slot)

    if ranking_of(kernel):
        for part in scheduled.searches(kernel, pack, _stretch_for):
            order = (*part.axes, *(axis for value in part.values for axis in value.axes))
            own = Schedule.around_routine(order, part.axes, part.size(order), team=BLOCK_THREADS)
            scheduled.kernels.append((part, own._replace(routine_lanes=1)))
    elif kernel.in_order:
        listing, routines = in_three_rounds(kernel, scheduled)
        add(listing)
        scheduled.kernels.extend(routines)
    else:
        *parts, last = split(kernel)
        is_still_long = bool(parts) and any(last.size(value.axes) > _MOST_PARTIAL_RESULTS for value in last.values)
        for part in parts + (split(last) if is_still_long else [last]):
            add(part)
    return scheduled


def _stretch_for(kernel: Kernel, topk: Value) -> int | None:
    """Gives the length of the stretches of a row that blocks shortlist, if rows are too few to fill the device."""
    rows, length = kernel.size(kernel.axes), kernel.size(topk.axes)
    stretch = max(rows * length // (2 * BUSY_BLOCKS), _SHORTEST_STRETCH, 8 * topk.literal.k)
    return stretch if length > 2 * stretch and len(topk.args) == 1 and not kernel.ragged else None


def _transposing(kernel: Kernel) -> Schedule | None:
    """Schedules a transposition. A block takes a square through shared memory, so reads and writes both coalesce."""
    if (found := find_transposition(kernel)) is None:
        return None
    order = tuple(sorted(kernel.axes, key=lambda axis: -abs(kernel.values[-1].stride(axis))))
    tiles, cost = ((found.row, WARP), (found.column, WARP)), kernel.size(order) * TRANSPOSING_COST // BLOCK_THREADS
    own = Schedule.around_routine(order, order, cost, tiles, BLOCK_THREADS)
    return own._replace(routine_lanes=1, transposition=found)


def _best(kernel: Kernel, target: Target) -> tuple[Vectorisation, int]:
    """Chooses the vector axes and the size of a team. A thread takes 16 bytes at a time, or else one element."""
    options = []
    for team in _TEAMS:
        for choice in choices(kernel, target._replace(vector_bytes=team * target.vector_bytes)):
            options += [(choice, team)] if choice.axes else []
        for choice in choices(kernel, target, lanes=team):
            options.append((choice, team) if choice.axes else (choice._replace(lanes=1), 1))

    def time(option: tuple[Vectorisation, int]) -> float:
        choice, team = option
        own = _in_teams(kernel, choice, team, target)
        teams = prod(_steps(kernel, own, axis) for axis in own.parallel)
        barriers = teams * _BLOCK_BARRIER * (team > WARP) * sum(bool(choice.axes & {*v.axes}) for v in kernel.values)
        row = (
            kernel.size({axis for value in kernel.values for axis in value.axes}) * target.vector_bytes // choice.lanes
        )
        rereads = _REREADING if len(levels(kernel)) > 1 and row > _CACHED_BYTES else 1
        # Addresses and counts cost a thread about as much as one more lane.
        return (choice.cost * (choice.lanes // team + 1) + barriers) * rereads * team / min(teams * team, _BUSY_THREADS)

    return min(options, key=time)


def _in_teams(kernel: Kernel, choice: Vectorisation, team: int, target: Target) -> Schedule:
    """Completes a schedule for teams. Rows are read again and not kept, since a team's row stays in the caches."""
    own = complete(kernel, choice, target)
    # A tile hides latency only where there are too few threads to do so. Elsewhere it just slows the compiler.
    is_busy = prod(_steps(kernel, own, axis) for axis in own.parallel) * team >= _BUSY_THREADS
    shares_loads = any(axis not in own.vector for axis, _ in own.tiles)
    return (
        own._replace(team=team)
        if shares_loads or not is_busy
        else own._replace(team=team, tiles=(), overlapped=frozenset())
    )


def _steps(kernel: Kernel, schedule: Schedule, axis: int) -> int:
    return -(-kernel.extents[axis] // step_of(schedule, axis))


def share_out(kernel: Kernel, schedule: Schedule) -> tuple[Cut, ...]:
    """Gives a cut for each parallel axis; or, if there is none, one for the only team."""
    if not schedule.parallel:
        return (Cut(1, 1, 1),)
    if schedule.routine:
        return (Cut(kernel.extents[0], step_of(schedule, 0), kernel.extents[0]),)
    counts = [_steps(kernel, schedule, axis) for axis in schedule.parallel]
    worthwhile = min(
        _SMALLEST_PIECE * prod(counts) // max(schedule.cost, 1), prod(counts) * schedule.team // _BUSY_THREADS
    )
    cuts, together = [], max(worthwhile, -(-prod(counts) // _MOST_PIECES))
    for axis, count in zip(reversed(schedule.parallel), reversed(counts), strict=True):
        cuts.append(Cut(kernel.extents[axis], min(together, count) * step_of(schedule, axis), kernel.extents[axis]))
        together = -(-together // count)
    return tuple(reversed(cuts))
