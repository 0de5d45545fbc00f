"""Splits a loop whose iterations depend on each other in only a part of their work, such as a sum of costly terms.

    for i in range(n):                  for block in blocks_of(range(n)):
        total += exp(x[i])                  for i in block: terms[i] = exp(x[i])
                                            for i in block: total += terms[i]

For a block of iterations at a time, a first loop does the independent work and leaves its results in buffers. A second
does the rest, in the order written. Neither raises, since the other has gone too far or not far enough: Python does.
"""

from __future__ import annotations

from dataclasses import replace

from ..graph import ops
from ..graph.dtypes import INT64
from ..graph.nodes import Graph, Node
from .dependence import Dependences
from .ir import (
    Access,
    Allocate,
    Block,
    Call,
    Check,
    If,
    Jump,
    Load,
    Loop,
    Memory,
    Move,
    Scope,
    Statement,
    Store,
    copied,
    definitions,
    memories,
    new_local,
    operands_of,
    reached,
    walk,
)

_BLOCK, _CHEAP = 2048, 6
MOST_BUFFERS = 4  # they lie on the stack


class Fission:
    """Builds the two loops, and leaves the old one as it is. That needs a step of 1 or -1, and no early exit."""

    def __init__(self, graph: Graph, dependences: Dependences) -> None:
        self.graph, self.dependences, self.loop = graph, dependences, (loop := dependences.loop)
        assert loop.counter and loop.start and loop.count
        self.buffers: list[Memory] = []
        self.copies: list[dict[Node, Node]] = []  # the second loop's values, by those that they stand for
        # What depends on earlier iterations.
        self._nodes, self._memories = dependences.carried(), {*dependences.reseated(), *dependences.contested()}
        self._statements: set[int] = set()
        self._spread()
        self._scopes: dict[Scope, tuple[Scope, Scope]] = {}
        number, size = new_local(graph, INT64), graph.const(_BLOCK, INT64)
        done = graph.apply(ops.MULTIPLY, number, size)
        start = graph.apply(ops.ADD if loop.step > 0 else ops.SUBTRACT, loop.start, done)
        count = graph.apply(ops.MINIMUM, graph.apply(ops.SUBTRACT, loop.count, done), size)
        self._position = graph.apply(ops.SUBTRACT, *(loop.counter, start)[:: loop.step])
        free, bound = self._parted(loop.body)
        self.free = replace(loop, body=free, start=start, count=count, obstacle="", held_back_by=loop.obstacle)
        self.bound = replace(loop, body=bound, start=start, count=count, is_users=False)
        rounded = graph.apply(ops.ADD, loop.count, graph.const(_BLOCK - 1, INT64))
        blocks = graph.apply(ops.FLOOR_DIVIDE, rounded, size)
        whole = Loop([self.free, self.bound], None, number, graph.const(0, INT64), blocks, obstacle=loop.obstacle)
        self.statements: Block = [*(Allocate(buffer, size) for buffer in self.buffers), whole]

    def _spread(self) -> None:
        """Finds all the values, memories and statements that depend on earlier iterations."""
        inside, known = self.dependences.inside, None
        written = {s.access.memory for s in inside if isinstance(s, Store)}
        while known != (known := (len(self._nodes), len(self._memories), len(self._statements))):
            for statement in (s for s in inside if id(s) not in self._statements):
                if isinstance(statement, Move):
                    self._nodes.update(target for target, value in statement.values if self._depends(value))
                elif self._must_wait(statement):
                    for inner in walk([statement]):
                        self._statements.add(id(inner))
                        self._nodes.update(definitions(inner))
                        self._memories.update(m for m in memories(inner) if self._meets(m, written))

    def _depends(self, node: Node) -> bool:
        return not self._nodes.isdisjoint(reached([node]))

    def _meets(self, memory: Memory, others: set[Memory]) -> bool:
        return any(self.dependences.may_alias(memory, other) for other in others)

    def _must_wait(self, statement: Statement) -> bool:
        if isinstance(statement, Scope):
            return any(
                isinstance(s, Jump) and s.scope is statement and id(s) in self._statements for s in walk(statement.body)
            )
        if isinstance(statement, Loop) and self._is_needed(statement):
            return True
        if isinstance(statement, Check) and statement.is_optional:
            return False  # both loops do without it
        touches = any(self._meets(memory, self._memories) for memory in memories(statement))
        return touches or isinstance(statement, Call) or any(map(self._depends, operands_of(statement)))

    def _waits(self, statement: Statement) -> bool:
        is_moved = isinstance(statement, Move) and (
            statement.pointers or self._nodes.intersection(definitions(statement))
        )
        return bool(is_moved) or id(statement) in self._statements

    def _is_needed(self, statement: Statement) -> bool:
        """Says whether the second loop needs the statement: for some work in it, or because it may skip some."""
        inside = list(walk([statement]))
        skipped = [inner for s in inside if isinstance(s, Jump) for inner in walk(s.scope.body)]
        return any(map(self._waits, inside + skipped))

    def _parted(self, block: Block) -> tuple[Block, Block]:
        """Gives what the first loop does of a block, and what the second does."""
        free: Block = []
        bound: Block = []
        for statement in block:
            passing = _Passing(self, free, bound)
            if id(statement) in self._statements:
                bound.extend(passing.copied(statement))
            elif not self._is_needed(statement):
                free += _Passing(self).copied(statement)
            elif isinstance(statement, Move):
                late = [(target, passing.value(x)) for target, x in statement.values if target in self._nodes]
                bound.append(Move(late, list(statement.pointers)))
                free.append(Move([pair for pair in statement.values if pair[0] not in self._nodes], []))
            elif isinstance(statement, If):
                condition, arms = passing.value(statement.condition), [*map(self._parted, statement[1:])]
                free.append(If(statement.condition, arms[0][0], arms[1][0]))
                bound.append(If(condition, arms[0][1], arms[1][1]))
            elif isinstance(statement, Scope):
                twins = self._scopes[statement] = Scope(statement.name, []), Scope(statement.name, [])
                twins[0].body, twins[1].body = self._parted(statement.body)
                free.append(twins[0])
                bound.append(twins[1])
            elif isinstance(statement, Jump):
                free.append(Jump(self._scopes[statement.scope][0]))
                bound.append(Jump(self._scopes[statement.scope][1]))
        return free, bound

    def needs_buffer(self, node: Node) -> bool:
        """Says whether a value passes through a buffer. What is cheap to get from the counter is worked out again."""
        found = reached([node])
        is_costly = self.loop.counter in found and sum(x.op.cost for x in found if x.operands) > _CHEAP
        return self._nodes.isdisjoint(found) and (is_costly or not self.dependences.changing.isdisjoint(found))

    def new_buffer(self, node: Node) -> Access:
        self.buffers.append(Memory("terms", node.dtype, fixed_size=_BLOCK))
        return Access(self.buffers[-1], self._position, self.loop.step * self.loop.symbol, is_proven=True)


class _Passing:
    """Copies statements. Given both loops' blocks, the copies take what the first works out from buffers."""

    def __init__(self, fission: Fission, *blocks: Block) -> None:
        self.fission, self.blocks = fission, blocks
        self._values: dict[Node, Node] = {}
        fission.copies.append(self._values)

    def value(self, node: Node) -> Node:
        fission, graph = self.fission, self.fission.graph
        if not self.blocks or node in self._values:
            return self._values.get(node, node)
        if fission.needs_buffer(node):
            access, found = fission.new_buffer(node), new_local(graph, node.dtype)
            self.blocks[0].append(Store(access, node))
            self.blocks[1].append(Load(found, access))
        else:
            found = graph.add(node.op, tuple(map(self.value, node.operands)), node.params, node.dtype, ())
        return self._values.setdefault(node, found)

    def copied(self, statement: Statement) -> Block:
        def without_failure(own: Statement) -> Block:
            return [Check(own.condition, is_optional=own.is_optional) if isinstance(own, Check) else own]

        return copied([statement], without_failure, self.value)
