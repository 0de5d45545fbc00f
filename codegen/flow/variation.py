"""Works out how values and paths differ between the vector lanes of one loop."""

from ..graph import ops
from ..graph.dtypes import INT64
from ..graph.nodes import Graph, Node
from .ir import (
    Allocate,
    Block,
    Check,
    If,
    Jump,
    Load,
    Loop,
    Move,
    Scope,
    Statement,
    Store,
    blocks_of,
    definitions,
    operands_of,
    reached,
    walk,
)


def _is_count(total: Node, moves: list[tuple[Node, Node]]) -> bool:
    """Says whether the one change to a total is `total + (1 if test else 0)`."""
    values = [value for target, value in moves if target is total]
    if len(values) != 1 or values[0].op is not ops.ADD or values[0].operands[0] is not total:
        return False
    term = values[0].operands[1]
    return total.dtype == INT64 and term.op is ops.WHERE and [x.value for x in term.operands[1:]] == [1, 0]


class Variation:
    """Tells of each value whether it is the same in all lanes, has a step, or no rule. A lane is one iteration."""

    def __init__(self, graph: Graph, loop: Loop) -> None:
        assert loop.counter
        self.graph, self._zero = graph, graph.const(0, INT64)
        inside = list(walk(loop.body))
        self.private = {s.memory for s in inside if isinstance(s, Allocate)}  # each lane has its own of these
        varying = {x for s in inside if isinstance(s, Move) for x in definitions(s) if x in loop.totals}
        # A variable that is moved alike in all lanes stays a scalar.
        while True:
            self._follow(loop, inside, varying)
            found = {
                target
                for move in inside
                if isinstance(move, Move)
                for target, value in move.values
                if self.is_masked(move) or self.varies(value)
            }
            if found <= varying:
                break
            varying |= found
        moves = [pair for statement in inside if isinstance(statement, Move) for pair in statement.values]
        # Counts of the lanes in which a test holds. They are taken from its mask, which may be narrower than they are.
        self.counted = {x: new.operands[1].operands[0] for x, new in moves if x in loop.totals and _is_count(x, moves)}
        self.width = max(map(self._width, inside), default=8)  # of a lane, in bytes
        self.counted = self.counted if self.width < 8 else {}

    def _follow(self, loop: Loop, inside: Block, varying: set[Node]) -> None:
        """Works out the steps of the loads and counters, and the masked statements, if just these variables vary."""
        assert loop.counter
        self._steps: dict[Node, Node | None] = {loop.counter: self.graph.const(loop.step, INT64)}
        self._steps |= dict.fromkeys(varying)
        for statement in inside:
            if isinstance(statement, Load):
                varies = statement.access.memory in self.private or self.varies(statement.access.position)
                self._steps[statement.target] = None if varies else self._zero
            elif isinstance(statement, Loop) and statement.counter and statement.start and statement.count:
                self._steps[statement.counter] = None if self.varies(statement.count) else self.step(statement.start)
        self._masked: set[int] = set()
        self._find_masked(loop.body)

    def varies(self, node: Node) -> bool:
        return self.step(node) is not self._zero

    def step(self, root: Node) -> Node | None:
        """Gives the difference from one lane to the next, or None if there is no rule."""
        for node in reached([root], self._steps):
            self._steps[node] = self._derived(node, [self._steps[operand] for operand in node.operands])
        return self._steps[root]

    def is_masked(self, statement: Statement) -> bool:
        """Says whether some lanes may come to the statement while others do not."""
        return id(statement) in self._masked

    def step_in_memory(self, statement: Load | Store) -> Node | None:
        """Gives the step between the lanes' elements, if there is one and the element of every lane exists."""
        is_safe = statement.access.is_proven or not self.is_masked(statement)
        return self.step(statement.access.position) if is_safe else None

    def _derived(self, node: Node, steps: list[Node | None]) -> Node | None:
        if all(step is self._zero for step in steps):
            return self._zero
        known = [step for step in steps if step]
        if len(known) < len(steps) or node.dtype != INT64:
            return None
        if node.op is ops.MULTIPLY and self._zero in known:
            known = [x if step is self._zero else step for x, step in zip(node.operands, known, strict=True)]
        elif node.op not in (ops.ADD, ops.SUBTRACT, ops.NEGATIVE):
            return None
        if all(operand.op is ops.CONST for operand in known):
            return self.graph.const(node.op.ufunc(*(operand.value for operand in known)), INT64)
        return self.graph.apply(node.op, *known)

    def _find_masked(self, block: Block) -> None:
        for position, statement in enumerate(block):
            inside = list(walk([statement]))[1:]
            is_ragged = isinstance(statement, Loop) and statement.count and self.varies(statement.count)
            if is_ragged or (isinstance(statement, If) and self.varies(statement.condition)):
                self._masked.update(map(id, inside))
            else:
                for inner in blocks_of(statement):
                    self._find_masked(inner)
            scopes = {s for s in (statement, *inside) if isinstance(s, Scope)}
            if any(isinstance(s, Jump) and self.is_masked(s) and s.scope not in scopes for s in inside):
                # The lanes that have left also miss the later iterations of a loop.
                self._masked.update(map(id, walk(block[position + (not isinstance(statement, Loop)) :])))
                return

    def _width(self, statement: Statement) -> int:
        """Gives the size of the widest value that the statement needs in lanes. A gather needs its positions."""
        if isinstance(statement, Load | Store) and self.step_in_memory(statement):
            values = [statement.value if isinstance(statement, Store) else statement.target]
        elif isinstance(statement, Move):
            values = [self.counted.get(x, value) for x, value in statement.values if self.varies(x)]
        elif isinstance(statement, If | Check | Scope | Jump):
            values = operands_of(statement)
        else:
            return 8
        operands = [operand for node in reached(values) if self.varies(node) for operand in node.operands]
        return max((node.dtype.itemsize for node in values + operands), default=1)
