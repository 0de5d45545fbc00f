"""The schedule policy for CUDA. A vector is spread over a team of threads: a warp, or a whole block.

That makes loads coalesce and turns a reduction across lanes into shuffles, so the CPU's loops serve as they are. Each
team takes one piece of the parallel axes.
"""

from math import prod

from ..fuse.kernel import Kernel
from .axes import collapse, levels
from .general import Schedule, Scheduled, complete
from .split import split_reductions
from .target import BLOCK_THREADS, Target
from .threads import Cut, step_of
from .topk import ranking_of
from .vectorise import Vectorisation, choices

_WARP, _TEAMS = 32, (32, BLOCK_THREADS, 1024)
# About as many threads as hide the latency of a large GPU's memory.
_BUSY_THREADS = 1 << 16
# In the units of a primitive's cost: finding its piece costs a team about a quarter of the first.
_SMALLEST_PIECE, _BLOCK_BARRIER = 64, 24
# A row that is visited again has left the first cache if each thread has more of it than this.
_CACHED_BYTES, _REREADING = 128, 2
_MOST_PIECES = 1 << 20
_MOST_PARTIAL_RESULTS = 4096
# Each warp of a scatter sees all the elements, so more of them soon stop helping.
_MOST_OWNERS, _ELEMENTS_PER_OWNER = 1024, 256


def schedule(kernel: Kernel, target: Target) -> Scheduled:
    kernel = collapse(kernel)
    scheduled = Scheduled([], {}, kernel.next_slot())

    def pack(part: Kernel, position: int, contiguous: frozenset[int]) -> Kernel:
        packer, part = scheduled.packed(part, position, contiguous)
        scheduled.kernels.append((packer, _in_teams(packer, *_best(packer, target), target)))
        return part

    if ranking_of(kernel):
        for part in scheduled.searches(kernel, pack):
            order, none = (*part.axes, *(axis for value in part.values for axis in value.axes)), frozenset[int]()
            own = Schedule(order, none, BLOCK_THREADS, (), none, part.axes, none, (), part.size(order), routine_lanes=1)
            scheduled.kernels.append((part, own._replace(team=BLOCK_THREADS)))
        return scheduled
    *parts, last = split_reductions(kernel, scheduled.temporaries, scheduled.first_slot)
    is_still_long = bool(parts) and any(last.size(value.axes) > _MOST_PARTIAL_RESULTS for value in last.values)
    for part in parts + (
        split_reductions(last, scheduled.temporaries, scheduled.first_slot) if is_still_long else [last]
    ):
        choice, team = _best(part, target)
        for position in choice.packed:
            part = pack(part, position, choice.axes)
        scheduled.kernels.append((part, _in_teams(part, choice, team, target)))
    return scheduled


def _best(kernel: Kernel, target: Target) -> tuple[Vectorisation, int]:
    """The vector axes and the size of a team. A thread takes 16 bytes at a time, or else one element."""
    options = []
    for team in (_WARP,) if kernel.in_order else _TEAMS:
        for choice in choices(kernel, target._replace(vector_bytes=team * target.vector_bytes)) * (not kernel.in_order):
            options += [(choice, team)] if choice.axes else []
        for choice in choices(kernel, target, lanes=team):
            options.append((choice, team) if choice.axes or kernel.in_order else (choice._replace(lanes=1), 1))

    def time(option: tuple[Vectorisation, int]) -> float:
        choice, team = option
        own = _in_teams(kernel, choice, team, target)
        teams = prod(_steps(kernel, own, axis) for axis in own.parallel)
        barriers = teams * _BLOCK_BARRIER * (team > _WARP) * sum(bool(choice.axes & {*v.axes}) for v in kernel.values)
        row = (
            kernel.size({axis for value in kernel.values for axis in value.axes}) * target.vector_bytes // choice.lanes
        )
        rereads = _REREADING if len(levels(kernel)) > 1 and row > _CACHED_BYTES else 1
        # Addresses and counts cost a thread about as much as one more lane.
        return (choice.cost * (choice.lanes // team + 1) + barriers) * rereads * team / min(teams * team, _BUSY_THREADS)

    return min(options, key=time)


def _in_teams(kernel: Kernel, choice: Vectorisation, team: int, target: Target) -> Schedule:
    """Rows are read again and not kept, since a team's row stays in the caches."""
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
    """A cut for each parallel axis; or, if there is none, one that only says how many teams there are."""
    if not schedule.parallel:
        per_block = BLOCK_THREADS // _WARP
        owners = min(kernel.size(kernel.axes) // _ELEMENTS_PER_OWNER + 1, _MOST_OWNERS)
        teams = owners + -owners % per_block if kernel.in_order else 1
        return (Cut(teams, 1, teams),)
    counts = [_steps(kernel, schedule, axis) for axis in schedule.parallel]
    worthwhile = min(
        _SMALLEST_PIECE * prod(counts) // max(schedule.cost, 1), prod(counts) * schedule.team // _BUSY_THREADS
    )
    cuts, together = [], max(worthwhile, -(-prod(counts) // _MOST_PIECES))
    for axis, count in zip(reversed(schedule.parallel), reversed(counts), strict=True):
        cuts.append(Cut(kernel.extents[axis], min(together, count) * step_of(schedule, axis), kernel.extents[axis]))
        together = -(-together // count)
    return tuple(reversed(cuts))
