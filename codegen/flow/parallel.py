"""Chooses the loops whose iterations go to the pool and into vector lanes. Neither reorders a user's sum."""

from collections.abc import Set

from ..graph import ops
from ..graph.dtypes import INT64
from ..graph.nodes import Graph, Node, is_tiny
from ..graph.sizes import Size, hint, symbols_in
from .dependence import Dependences
from .exits import has_checks, is_effect
from .fission import MOST_BUFFERS, Fission
from .ir import (
    Allocate,
    Block,
    Check,
    If,
    Jump,
    Kernels,
    Load,
    Loop,
    Memory,
    Move,
    Scope,
    Statement,
    Store,
    Traced,
    blocks_of,
    definitions,
    has_kernels,
    loops_around,
    operands_of,
    reached,
    walk,
)
from .notes import copied_notes
from .speculation import obstacle_to_speculation

# The choice of lanes decides which math routines run, so it goes by this count and not by a call's sizes.
_USUAL_COUNT = 32
_MASKING_COST = 1.4
_RAGGED_COST = 2.5  # lanes wait for the longest of their inner loops
_WORTH_THREADS, _LONGEST_SPLIT = 100, 300  # the cost of an iteration, and a count of statements


class Variation:
    """How values differ between the lanes of one loop."""

    def __init__(self, graph: Graph, loop: Loop) -> None:
        assert loop.counter
        self.graph = graph
        inside = list(walk(loop.body))
        self.private: set[Memory] = {s.memory for s in inside if isinstance(s, Allocate)}
        # From one lane to the next; None if there is no rule.
        self._steps: dict[Node, Node | None] = {loop.counter: graph.const(loop.step, INT64)}
        self._zero = graph.const(0, INT64)
        self._steps |= {node: None for s in inside if isinstance(s, Move) for node in definitions(s)}
        for statement in inside:
            if isinstance(statement, Load | Loop) and definitions(statement):
                is_private = isinstance(statement, Load) and statement.access.memory in self.private
                varies = is_private or any(map(self.varies, operands_of(statement)))
                self._steps[definitions(statement)[0]] = None if varies else self._zero
        self.width = max(map(self._width, inside), default=8)  # of a lane, in bytes

    def _width(self, statement: Statement) -> int:
        """The widest value that it needs in lanes. A position is one, unless it goes by steps."""
        if isinstance(statement, Load | Store) and statement.access.is_proven and self.step(statement.access.position):
            values = [statement.value if isinstance(statement, Store) else statement.target]
        elif isinstance(statement, Move | If | Check | Scope | Jump):
            values = operands_of(statement)
        else:
            return 8
        operands = [operand for node in reached(values) if self.varies(node) for operand in node.operands]
        return max((node.dtype.itemsize for node in values + operands), default=1)

    def varies(self, node: Node) -> bool:
        return self.step(node) is not self._zero

    def step(self, root: Node) -> Node | None:
        for node in reached([root], self._steps):  # type: ignore[arg-type]
            self._steps[node] = self._derived(node, [self._steps[operand] for operand in node.operands])
        return self._steps[root]

    def _derived(self, node: Node, steps: list[Node | None]) -> Node | None:
        if all(step is self._zero for step in steps):
            return self._zero
        known = [step for step in steps if step]
        if len(known) < len(steps) or node.dtype != INT64:
            return None
        if node.op is ops.MULTIPLY and self._zero in known:
            known = [
                operand if step is self._zero else step for operand, step in zip(node.operands, known, strict=True)
            ]
        elif node.op not in (ops.ADD, ops.SUBTRACT, ops.NEGATIVE):
            return None
        if all(operand.op is ops.CONST for operand in known):
            return self.graph.const(node.op.ufunc(*(operand.value for operand in known)), INT64)
        return self.graph.apply(node.op, *known)

    def is_contiguous(self, position: Node) -> bool:
        return self.step(position) is self.graph.const(1, INT64)


def _reads_running_total(body: Block, total: Node) -> bool:
    """Other than to update it, as the derivative of a maximum does. Each lane would have only its own part of it."""
    read: list[Node] = []
    for statement in walk(body):
        if isinstance(statement, Move):
            read += [value for target, value in statement.values if target is not total]
        else:
            read += operands_of(statement)
    return total in reached(read)


class Chooser:
    def __init__(self, traced: Traced, lanes: int) -> None:
        self.traced, self.graph, self.lanes = traced, traced.graph, lanes
        self.body, self.whole = traced.body, list(walk(traced.body))

    def choose(self) -> None:
        for loop in (statement for statement in self.whole if isinstance(statement, Loop)):
            loop.fold = loop.fold if loop.fold and not _reads_running_total(loop.body, loop.fold[0]) else None
            loop.obstacle = Dependences(loop, self.whole, self.traced).obstacle()
        for loop in [x for x in self.whole if isinstance(x, Loop) and x.exit and not x.obstacle][::-1]:
            loop.obstacle = obstacle_to_speculation(self.graph, Dependences(loop, self.whole, self.traced))
        self._split(self.body)
        self.whole = list(walk(self.body))
        for loop in self._best(self.body)[1]:
            loop.is_vectorised = True
        self._thread(self.body, set())
        for loop in (statement for statement in self.whole if isinstance(statement, Loop)):
            loop.remark = self._remark(loop)

    def _split(self, block: Block) -> None:
        """The outermost loops that gain by it, unless one around them is independent as it stands."""
        statements, block[:] = list(block), []
        for statement in statements:
            parts = isinstance(statement, Loop) and self._parts(statement)
            block += parts or [statement]
            if not parts and not (isinstance(statement, Loop) and self._is_free(statement)):
                for inner in blocks_of(statement):
                    self._split(inner)

    def _is_free(self, loop: Loop) -> bool:
        return not loop.obstacle and self._is_long(loop)

    def _parts(self, loop: Loop) -> Block | None:
        if not (loop.obstacle and loop.counter and abs(loop.step) == 1 and self._is_long(loop)):
            return None
        dependences = Dependences(loop, self.whole, self.traced)
        if dependences.may_end_early() or has_kernels(loop.body) or len(dependences.inside) > _LONGEST_SPLIT:
            return None
        if loop.exit and has_checks(loop.body):
            return None  # Python could not go on from two loops that have got to different iterations
        fission = Fission(self.graph, dependences)
        if any(map(is_effect, walk(fission.free.body))):
            return None  # Ctrl-C would find some of an iteration's writes made, and others not
        if len(fission.buffers) > MOST_BUFFERS or not self._pays(fission):
            return None
        for copies in fission.copies:
            self.traced.notes.update(copied_notes(self.graph, self.traced.notes, copies))
        return fission.statements

    def _pays(self, fission: Fission) -> bool:
        loops = fission.loop, fission.free, fission.bound
        whole, free, bound = (self._best([loop])[0] / _USUAL_COUNT for loop in loops)
        return bound + free / (2 if free > _WORTH_THREADS else 1) < 0.7 * whole - 4

    def _remark(self, loop: Loop) -> str:
        around = loops_around(loop, self.whole)
        nest = [*around, *(statement for statement in walk(loop.body) if isinstance(statement, Loop))]
        remarks = [f"a part of it runs in order, since {loop.held_back_by}"] * bool(loop.held_back_by)
        if not loop.is_threaded:
            is_taken = any(other.is_threaded for other in around)
            remarks.append("a loop around it has the threads" if is_taken else "it is too short for threads")
        if not loop.is_vectorised:
            is_taken = any(other.is_vectorised for other in nest)
            remarks.append("another loop of the nest has the lanes" if is_taken else "vector lanes would not pay")
        return ", and ".join(remarks)

    def _thread(self, block: Block, counters: set[int]) -> None:
        """The outermost independent loops. `counters` are those of the loops around the block."""
        for statement in block:
            if isinstance(statement, Loop) and self._is_free(statement) and not statement.fold:
                cost = self.work(statement.body, counters) // (self.lanes if statement.is_vectorised else 1) + 1
                if not statement.held_back_by or hint(cost) > _WORTH_THREADS // 4:
                    statement.is_threaded, statement.cost = True, self.traced.node_of(cost)
            elif not (isinstance(statement, Loop) and statement.is_vectorised):
                for inner in blocks_of(statement):
                    self._thread(inner, counters | {statement.symbol} if isinstance(statement, Loop) else counters)

    def _is_long(self, loop: Loop) -> bool:
        return (
            loop.is_independent
            or has_kernels(loop.body)
            or not self._is_given(loop.extent)
            or not is_tiny(loop.extent // abs(loop.step))
        )

    def _is_given(self, size: int, counters: Set[int] = frozenset()) -> bool:
        return (symbols_in(size) - counters).isdisjoint(self.traced.nodes)

    def work(self, block: Block, counters: Set[int] = frozenset()) -> int:
        """In the units of a primitive's cost, as a size of the call and of these counters."""
        total = sum(node.op.cost for node in reached([node for statement in block for node in operands_of(statement)]))
        for statement in block:
            count, total = 1, total + (statement.work if isinstance(statement, Kernels) else 0)
            if isinstance(statement, Loop):
                count = statement.extent if statement.counter else _USUAL_COUNT**2
                count = count if self._is_given(count, counters) else max(hint(count), _USUAL_COUNT)
            total += 1 + count * sum(self.work(inner, counters) for inner in blocks_of(statement))
        return total

    def _count(self, loop: Loop) -> int:
        return _USUAL_COUNT if not loop.counter or self._is_long(loop) else 3 if type(loop.symbol) is Size else 1

    def _best(self, block: Block) -> tuple[float, list[Loop]]:
        """The least that the block can cost, and the loops that then get the lanes."""
        cost: float = sum(node.op.cost for node in reached([n for s in block for n in operands_of(s)]) if node.operands)
        chosen: list[Loop] = []
        for statement in block:
            options = [self._best(inner) for inner in blocks_of(statement)]
            own, loops = 1 + sum(own for own, _ in options), [loop for _, loops in options for loop in loops]
            if isinstance(statement, Loop):
                if self._is_free(statement):
                    variation = Variation(self.graph, statement)
                    in_lanes = self._in_lanes(statement.body, variation) / self.lanes * variation.width / 8
                    own, loops = (in_lanes, [statement]) if in_lanes < 0.8 * own else (own, loops)
                own = own * self._count(statement) + 2 * self.lanes * bool(statement.fold)
            cost, chosen = cost + own, chosen + loops
        return cost, chosen

    def _in_lanes(self, block: Block, variation: Variation) -> float:
        nodes = reached([node for statement in block for node in operands_of(statement)])
        cost: float = sum(node.op.cost * (4 if node.op.cost in range(10, 20) else 1) for node in nodes if node.operands)
        for statement in block:
            own = 1 + sum(self._in_lanes(inner, variation) for inner in blocks_of(statement))
            if isinstance(statement, Load | Store) and variation.varies(position := statement.access.position):
                is_whole = statement.access.is_proven and variation.is_contiguous(position)
                own *= 1 if is_whole else self.lanes * 8 / variation.width * (1.5 if variation.step(position) else 3)
            elif isinstance(statement, Allocate) and variation.varies(statement.size):
                return float("inf")
            elif isinstance(statement, If | Loop | Check) and any(map(variation.varies, operands_of(statement))):
                own *= _RAGGED_COST if isinstance(statement, Loop) else _MASKING_COST
            cost += own * (self._count(statement) if isinstance(statement, Loop) else 1)
        return cost
