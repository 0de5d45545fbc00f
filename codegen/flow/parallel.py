"""Chooses the loops whose iterations go to the pool and into vector lanes. Neither reorders a user's sum."""

from ..graph import ops
from ..graph.dtypes import INT64
from ..graph.nodes import Graph, Node, is_tiny
from ..graph.sizes import Size, hint, symbols_in
from .dependence import Dependences, Prover
from .ir import Allocate, Block, Check, If, Load, Loop, Memory, Move, Store, blocks_of, definitions, reached, uses, walk

# The choice of lanes decides which math routines run, so it goes by this count and not by a call's sizes.
_USUAL_COUNT = 32
_MASKING_COST = 1.4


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
                varies = is_private or any(map(self.varies, uses(statement)))
                self._steps[definitions(statement)[0]] = None if varies else self._zero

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


class Chooser:
    def __init__(self, graph: Graph, body: Block, values: dict[Size, Node], is_natural: Prover, lanes: int) -> None:
        self.graph, self.values, self.is_natural, self.lanes = graph, values, is_natural, lanes
        self.body, self.whole = body, list(walk(body))

    def choose(self, names: dict[Node, str]) -> None:
        for loop in (statement for statement in self.whole if isinstance(statement, Loop)):
            loop.obstacle = Dependences(loop, self.whole, self.values, self.is_natural).obstacle(names)
        for loop in self._best(self.body)[1]:
            loop.is_vectorised = True
        self._thread(self.body)
        for loop in (statement for statement in self.whole if isinstance(statement, Loop)):
            loop.remark = self._remark(loop)

    def _remark(self, loop: Loop) -> str:
        around = [other for other in self.whole if isinstance(other, Loop) and any(s is loop for s in walk(other.body))]
        nest = [*around, *(statement for statement in walk(loop.body) if isinstance(statement, Loop))]
        remarks = []
        if not loop.is_threaded:
            is_taken = any(other.is_threaded for other in around)
            remarks.append("a loop around it has the threads" if is_taken else "it is too short for threads")
        if not loop.is_vectorised:
            is_taken = any(other.is_vectorised for other in nest)
            remarks.append("another loop of the nest has the lanes" if is_taken else "vector lanes would not pay")
        return ", and ".join(remarks)

    def _thread(self, block: Block) -> None:
        """The outermost independent loops."""
        for statement in block:
            if (
                isinstance(statement, Loop)
                and not statement.obstacle
                and not statement.fold
                and self._is_long(statement)
            ):
                statement.is_threaded, statement.cost = True, self.work(statement.body)
            elif not (isinstance(statement, Loop) and statement.is_vectorised):
                for inner in blocks_of(statement):
                    self._thread(inner)

    def _is_long(self, loop: Loop) -> bool:
        count = loop.span[1] - loop.span[0] + 1
        return not self._is_given(count) or not is_tiny(count // abs(loop.step))

    def _is_given(self, size: int) -> bool:
        return symbols_in(size).isdisjoint(self.values)

    def work(self, block: Block) -> int:
        """In the units of a primitive's cost, as a size of the call."""
        total = sum(node.op.cost for node in reached([node for statement in block for node in uses(statement)]))
        for statement in block:
            count = 1
            if isinstance(statement, Loop):
                count = statement.span[1] - statement.span[0] + 1 if statement.counter else _USUAL_COUNT**2
                count = count if self._is_given(count) else max(hint(count), _USUAL_COUNT // 4)
            total += count * sum(map(self.work, blocks_of(statement)))
        return total

    def _count(self, loop: Loop) -> int:
        return _USUAL_COUNT if not loop.counter or self._is_long(loop) else 3

    def _best(self, block: Block) -> tuple[float, list[Loop]]:
        """The least that the block can cost, and the loops that then get the lanes."""
        cost: float = sum(node.op.cost for node in reached([n for s in block for n in uses(s)]) if node.operands)
        chosen: list[Loop] = []
        for statement in block:
            options = [self._best(inner) for inner in blocks_of(statement)]
            own, loops = 1 + sum(own for own, _ in options), [loop for _, loops in options for loop in loops]
            if isinstance(statement, Loop):
                if not statement.obstacle and self._is_long(statement):
                    in_lanes = self._in_lanes(statement.body, Variation(self.graph, statement)) / self.lanes
                    own, loops = (in_lanes, [statement]) if in_lanes < 0.8 * own else (own, loops)
                own = own * self._count(statement) + 2 * self.lanes * bool(statement.fold)
            cost, chosen = cost + own, chosen + loops
        return cost, chosen

    def _in_lanes(self, block: Block, variation: Variation) -> float:
        nodes = reached([node for statement in block for node in uses(statement)])
        cost: float = sum(node.op.cost * (4 if node.op.cost in range(10, 20) else 1) for node in nodes if node.operands)
        for statement in block:
            own = 1 + sum(self._in_lanes(inner, variation) for inner in blocks_of(statement))
            if isinstance(statement, Load | Store) and variation.varies(position := statement.access.position):
                is_whole = statement.access.is_proven and variation.is_contiguous(position)
                own *= 1 if is_whole else self.lanes * (1.5 if variation.step(position) else 3)
            elif isinstance(statement, Allocate) and variation.varies(statement.size):
                return float("inf")
            elif isinstance(statement, If | Loop | Check) and any(map(variation.varies, uses(statement))):
                own *= _MASKING_COST
            cost += own * (self._count(statement) if isinstance(statement, Loop) else 1)
        return cost
