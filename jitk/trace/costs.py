"""Models costs, to decide whether tracing and compiling pay. Times are rough microseconds on a server core.

A replayed call always pays. Any other runs its Python on stand-ins each time, and must win that back.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ..codegen.graph import ops
from ..codegen.graph.nodes import Graph
from ..codegen.graph.sizes import hint

if TYPE_CHECKING:
    from ..codegen.flow.region import CompiledRegion
    from ..replay.records import Source

TRACED_CALL = 700.0
TRACED_OPERATION = 50.0
TRACED_LOOKUP = 8.0
FLUSH = 200.0
PLAN = 3000.0
REGION = 3000.0
COMPILE = 30_000.0
_PLANNED_OPERATION = 150.0

# What NumPy spends on starting an operation.
ON_ELEMENT, UFUNC, OTHER_FUNCTION = 0.1, 0.45, 1.5

# A replay may lose this much to NumPy. That of a piece must win what calling it costs.
BEARABLE_LOSS = 2.0
PIECE_CALL = 1.5
# Looking for a replay other than the last one costs this much, and a hit that wins 20 times as much hides that.
SEARCH = 2.0
WORTH_A_SEARCH = 20 * SEARCH
WORTH_A_GUARD = 0.5  # the same, for each one that is tested in vain
SKELETON_TURN = 0.05  # for each piece of a loop, whether it is on or off
HELPER_LOOKUP = 0.3
METERED_REGION = 2.5  # to start one, count its turns and read its results
REGION_START = 1.0
PYTHON_OPERATION = 0.02
PYTHON_TURN = 0.1  # of a loop with containers
LIBRARY_TURN = 0.03  # the same where most turns hash, probe or sort, which Python does in C
# To copy containers to or from a heap: for each column of a class, each container, and each item.
COPIED_COLUMN, COPIED_CONTAINER, COPIED_ITEM = 15.0, 1.5, 0.1
FEW_ELEMENTS = 128  # on fewer, an operation takes no less time

# A call that has fallen this far behind NumPy finishes without jitk.
LARGEST_LOSS = 20_000.0
# So does one with this many operations on single elements, or in all.
MOST_SCALAR_OPERATIONS = 5_000
MOST_OPERATIONS = 200_000
# A trace of n stops takes time as n * n, and must save in proportion.
_FREE_STOPS, _SAVING_PER_STOP_SQUARED = 32, 1 / 64
_FREE_HELPER_CALLS, _HELPER_CALLS_PER_OPERATION = 500, 4

_LAUNCH = 0.9  # of a program, with the allocation of its results
_DIRECT_CALL = 0.25
_GUARDED_ITEM = 0.08  # of a container
_PYTHON_PER_COST = 0.03
_DIRECT_PER_ELEMENT = 0.002
_NUMPY_PER_NODE = 0.5
_NUMPY_PER_ELEMENT = 0.001
_NUMPY_PER_COST = 0.0001
_SHARE_SAVED = 0.5
_SAVED_PER_PRODUCT = 0.000_002  # little, since NumPy has a BLAS


def saving(graph: Graph) -> float:
    """Gives the time that running the graph compiled saves over running it with NumPy."""
    total = 0.0
    for node in graph.live_nodes():
        op = node.op
        if op is ops.GEMM:
            total += hint(node.size) * hint(node.operands[0].shape[-1]) * _SAVED_PER_PRODUCT
        elif op.cost and (op.is_elementwise or op.folds or op.is_routine or op is ops.GATHER):
            size = hint(node.operands[0].size if op.removes_axes else node.size)
            total += size * (_NUMPY_PER_ELEMENT + _NUMPY_PER_COST * op.cost)
    copied = sum(hint(node.size) for node in graph.results if node.op.only_moves)
    return _SHARE_SAVED * total - copied * _NUMPY_PER_ELEMENT


def region_saving(region: CompiledRegion) -> float:
    """Gives the time that Python would spend on the region. That is a guess where its counts depend on the data."""
    return _PYTHON_PER_COST * region.work


def seconds_saved_by_replay(graph: Graph) -> float:
    return 1e-6 * (_NUMPY_PER_NODE * (1 + len(graph.nodes)) + max(saving(graph), 0))


class Copying:
    """Adds up what one run of a region spends on copying containers, and on making its heap."""

    cost = 5.0

    def add(self, columns: int, containers: int, items: int) -> None:
        self.cost += COPIED_COLUMN * (columns + 1) + COPIED_CONTAINER * containers + COPIED_ITEM * items * columns


class Ledger:
    """Holds what one traced call has cost and saved so far."""

    def __init__(self) -> None:
        self.balance = -TRACED_CALL  # the time won over NumPy, were this call traced every time
        self.saved = 0.0  # by compiled code
        self.numpy_overhead = 0.0  # what NumPy would have spent on starting its operations
        self.flushes = self.launches = self.direct_calls = self.operations = self.scalar_operations = 0
        self.helper_calls = self.guarded_items = 0
        self.calls_back = False  # a region calls Python
        self.regions: list[tuple[CompiledRegion, Source]] = []  # each with where a replay has its record
        self.heaps: list[tuple[Copying, float, Source]] = []  # of those that have one, with what each has saved
        self.until_call: int | None = None  # after which a choice of plain NumPy is made anew

    def write_off(self, until_call: int | None = None) -> None:
        self.balance, self.until_call = -math.inf, until_call

    def add_operation(self, is_on_one_element: bool) -> None:
        self.balance -= TRACED_OPERATION
        self.operations += 1
        self.scalar_operations += is_on_one_element

    def add_region(self, region: CompiledRegion, record: Source) -> None:
        self.regions.append((region, record))
        self.balance += region_saving(region)
        self.saved += region_saving(region)

    def add_heap(self, copying: Copying, turns: int) -> None:
        """Prices the last region by the turns that it has made, since its containers decide how many those are."""
        region, record = self.regions.pop()
        saved = turns * (LIBRARY_TURN if region.has_library_turns else PYTHON_TURN)
        saved = saved if region.counts_all_turns else max(saved, region_saving(region))
        self.balance, self.saved = (own + saved - region_saving(region) for own in (self.balance, self.saved))
        self.heaps.append((copying, saved / max(turns, 1), record))

    def add_raised_loop(self, operations: int) -> None:
        self.balance += _PYTHON_PER_COST * hint(operations)
        self.saved += _PYTHON_PER_COST * hint(operations)

    def replay_gain(self, pending: Graph | None = None) -> float:
        """Gives the time that a replay's work wins over NumPy, less that of starting it."""
        overhead = self._replay_overhead() + _LAUNCH * bool(pending and (pending.results or pending.effects))
        return self.numpy_overhead + max(self.saved + (saving(pending) if pending else 0), 0) - overhead

    def replay_time(self, largest_array: int) -> float:
        """Gives the time that a replay takes, and so wastes at most if it misses."""
        in_libraries = self.direct_calls * (OTHER_FUNCTION + _DIRECT_PER_ELEMENT * largest_array)
        return PIECE_CALL + self._replay_overhead() + in_libraries + max(self.saved, 0)

    def _replay_overhead(self) -> float:
        starts = _LAUNCH * self.launches + _DIRECT_CALL * self.direct_calls
        starts += REGION_START * len(self.regions)
        return starts + _GUARDED_ITEM * self.guarded_items + sum(copying.cost for copying, _, _ in self.heaps)

    def split_gain(self) -> float:
        """Gives what replays would win if the function were split wherever this call has stopped."""
        return self.replay_gain() - PIECE_CALL * min(self.launches, self.flushes + 1)

    def planning_cost(self) -> float:
        return TRACED_CALL + PLAN + (TRACED_OPERATION + _PLANNED_OPERATION) * self.operations

    def numpy_time(self) -> float:
        return _NUMPY_PER_NODE * (1 + 2 * self.operations) + max(self.saved, 0) / _SHARE_SAVED

    def excess(self) -> tuple[str, str] | None:
        """Gives a reason and a remedy if the call has too many operations to go on tracing."""
        if self.scalar_operations > MOST_SCALAR_OPERATIONS:
            return f"it makes over {MOST_SCALAR_OPERATIONS:,} operations on single elements", "work on whole arrays"
        if self.operations > MOST_OPERATIONS:
            return f"it makes over {MOST_OPERATIONS:,} operations", "jit the body of the loop, not the loop"
        return None

    def futility(self) -> str | None:
        """Gives the reason, if any, why a trace that has got this far will not pay, although it could be replayed."""
        stops = self.launches + self.direct_calls + len(self.regions) + len(self.heaps)
        if stops > _FREE_STOPS and self.replay_gain() < _SAVING_PER_STOP_SQUARED * stops**2:
            return "it stops for values, or for NumPy's own code, too often to gain from compiling the work between"
        if self.helper_calls > max(_FREE_HELPER_CALLS, _HELPER_CALLS_PER_OPERATION * self.operations):
            return "it makes many calls of Python functions, and few operations on arrays"
        return None

    @property
    def is_far_behind(self) -> bool:
        return self.balance < -LARGEST_LOSS and self.flushes > 8
