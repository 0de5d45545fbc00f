"""Gives the large work of a region to the kernel compiler. The region starts those kernels without any Python.

before                                  after
for t in 0..steps:                      while steps - done >= 16:
    v = u + laplacian(u)                    v = kernels(u)      # sixteen steps, tiled as a whole
    u = v                                   u, done = v, done + 16
                                        for t in done..steps:
                                            v = kernels(u)
                                            u = v
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce
from itertools import takewhile

from ..flow.dependence import Dependences
from ..flow.ir import (
    Access,
    Allocate,
    Assign,
    Block,
    Call,
    Check,
    Extract,
    If,
    Jump,
    Kernels,
    Load,
    Loop,
    Memory,
    Move,
    Scope,
    Statement,
    blocks_of,
    definitions,
    has_kernels,
    memory_in,
    reached,
    walk,
    written_in,
)
from ..flow.mentions import Mentions
from ..flow.values import Values
from ..graph import ops
from ..graph.dtypes import INT64
from ..graph.nodes import Node
from ..graph.sizes import bounds, hint
from .attempts import LARGE_WORK, Obstacle, Raised, RaisedLoop, described, raise_block, work_of
from .buffers import Buffer
from .lifted import Lifted
from .raiser import Options

_BATCHES = (16, 4)  # steps
_WORK_TO_JOIN = 1024  # elements, for a statement whose neighbour starts kernels anyway
_FEWEST_SHARED = 8  # iterations
_ELEMENTS_PER_TURN = 64  # NumPy does so many in the time that Python takes for one operation


def outline_kernels(values: Values, options: Options) -> list[RaisedLoop]:
    """Turns large work into `Kernels`. With `may_guess`, Python begins anew if a check within them has failed."""
    outliner = _Outliner(values, options)
    values.body[:] = outliner.outlined(values.body)
    return outliner.loops


class _Outliner:
    def __init__(self, values: Values, options: Options) -> None:
        self.values, self.options, self.whole = values, options, Mentions(values.body)
        self.loops: list[RaisedLoop] = []

    def _is_large(self, statement: Statement) -> bool:
        """Says whether a statement's work is large enough for kernels.

        Only an array statement leaves a guard, since it is many times slower if it is wrongly taken for small.
        """
        if isinstance(statement, Loop) and self._is_better_shared(statement):
            return False
        if isinstance(statement, Assign | Extract):
            return work_of(self.values, statement) >= LARGE_WORK
        inner = [self._is_large(own) for block in blocks_of(statement) for own in block]
        return any(inner) or hint(work_of(self.values, statement)) >= LARGE_WORK

    def _is_better_shared(self, loop: Loop) -> bool:
        """Says whether a loop should keep its large work, so that its iterations can go to the threads.

        That is so if they look independent, and call C that has only one thread, such as a sort.
        """
        inside = list(walk(loop.body))
        calls = [statement for statement in inside if isinstance(statement, Call)]
        if not (calls and all(call.is_pure for call in calls) and loop.counter and hint(loop.extent) >= _FEWEST_SHARED):
            return False
        arrays = [x for s in inside if isinstance(s, Assign | Extract) for x in reached([s.value], self.values.scalars)]
        dependences = Dependences(loop, self.whole, self.values)
        if any(node.op.is_routine for node in arrays) or dependences.may_end_early() or dependences.carried():
            return False
        read = [*map(memory_in, arrays), *(s.access.memory for s in inside if isinstance(s, Load))]
        written = {root for x in written_in(loop.body) if not dependences.is_private(x) for root in x.roots()}
        is_reseated = not self.whole.outside(loop.body).isdisjoint(dependences.reseated())
        return not is_reseated and all(written.isdisjoint(memory.roots()) for memory in filter(None, read))

    def outlined(self, block: Block) -> Block:
        """Gives the block with each longest run of statements that can be raised, and that is worth it, as one."""
        if not (large := [at for at, statement in enumerate(block) if self._is_large(statement)]):
            return block
        for start, stop in dict.fromkeys(self._span(block, large, least) for least in (_WORK_TO_JOIN, LARGE_WORK)):
            before, run, after = block[:start], block[start:stop], block[stop:]
            if isinstance(raised := raise_block(self.values, run, self._outliving(run), self.options), Raised):
                self.loops += raised.loops
                return [*before, *self._started(raised), *after]
        assert isinstance(raised, Obstacle)
        if len(large) == 1:
            return [*before, *run[:-1], *self._within(run[-1]), *after]
        at = large[len(large) // 2] - start if raised.position is None else raised.position
        first = at - isinstance(run[at - 1], Allocate) * bool(at)
        parts = [run[:first], run[first : at + 1], run[at + 1 :]]
        return [*before, *(statement for part in parts for statement in self.outlined(part)), *after]

    def _span(self, block: Block, large: list[int], least: int) -> tuple[int, int]:
        """Gives the bounds of the large statements, with the array statements next to them that have so much work."""

        def joins(statement: Statement) -> bool:
            is_array_work = isinstance(statement, Assign | Extract) and hint(work_of(self.values, statement)) >= least
            return is_array_work or isinstance(statement, Allocate)

        start = large[0] - len(list(takewhile(joins, reversed(block[: large[0]]))))
        stop = large[-1] + 1 + len(list(takewhile(joins, block[large[-1] + 1 :])))
        while isinstance(block[stop - 1], Allocate):
            stop -= 1
        return start, stop

    def _within(self, statement: Statement) -> Block:
        batches = self._batches(statement) if isinstance(statement, Loop) else []
        remark = f"its steps run in order, {'many' if batches else 'one'} at a time, as kernels"
        position, loops = len(self.loops), [described(statement, remark)] if isinstance(statement, Loop) else []
        for inner in blocks_of(statement):
            inner[:] = self.outlined(inner)
        self.loops[position:position] = loops * has_kernels([*batches, statement])
        return [*batches, statement]

    def _outliving(self, block: Block) -> list[Node | Memory]:
        """Gives the locals and the memories that the block sets, and that other statements know too."""
        inside, known = list(walk(block)), self.whole.outside(block)
        things: list[Node | Memory] = [node for statement in inside for node in definitions(statement)]
        things += [statement.memory for statement in inside if isinstance(statement, Allocate)]
        things += [pointer for statement in inside if isinstance(statement, Move) for pointer, _ in statement.pointers]
        return [thing for thing in dict.fromkeys(things) if thing in known]

    def _batches(self, loop: Loop) -> Block:
        """Gives what takes most of a loop's steps, many at a time, and makes the loop begin where that has ended."""
        values, statements = self.values, Block()
        # The derivative of a batch is only a fifth faster, and doubles the time to compile.
        if self.options.is_differentiated or not (loop.start and loop.count and any(map(self._is_large, loop.body))):
            return []
        done, wanted = values.local(INT64, "done"), self._outliving(loop.body)
        first = loop.span[loop.step < 0] + loop.step * values.size_of(done, 0, bounds(loop.extent)[1])
        rest, left = (
            replace(loop, start=values.node_of(first), span=(first, first)),
            values.op(ops.SUBTRACT, loop.count, done),
        )
        for steps in (steps for steps in _BATCHES if steps <= bounds(loop.extent)[1]):
            raised = raise_block(values, [rest], wanted, self.options._replace(may_add_conditions=True), steps)
            if isinstance(raised, Obstacle) or not _can_be_tiled(raised):
                break
            tests = [values.op(ops.LESS_EQUAL, steps, left), *raised.conditions]
            goes_on, scope = reduce(lambda a, b: values.op(ops.BITWISE_AND, a, b), tests), Scope("batches", [])
            body = [If(goes_on, [], [Jump(scope)]), *self._started(raised)]
            body.append(Move([(done, values.op(ops.ADD, done, steps))], []))
            scope.body.append(Loop(body, loop.origin))
            statements.append(scope)
        if statements:
            loop.start, loop.count = rest.start, left
        return statements and [Move([(done, values.node_of(0))], []), *statements]

    def _started(self, raised: Raised) -> Block:
        """Gives the statements that run the graph, and that then set the locals and the pointers."""
        values, graph, move, zero = self.values, raised.graph, Move([], []), self.values.node_of(0)
        homes: dict[Buffer, Memory] = {
            x: thing
            for thing, x in raised.found.items()
            if isinstance(x, Buffer) and isinstance(thing, Memory) and not thing.is_pointer
        }
        results: dict[Memory, Node] = {memory: buffer.contents for buffer, memory in homes.items()}
        loads: Block = []

        def loaded(node: Node, name: str) -> Node:
            results[cell := Memory(name, node.dtype, fixed_size=1, shape=())] = node
            loads.append(Load(local := values.local(node.dtype), Access(cell, zero, 0, is_proven=True)))
            return local

        if raised.failed:
            loads.append(Check(values.op(ops.INVERT, loaded(raised.failed, "failed"))))
        for thing, found in raised.found.items():
            if isinstance(thing, Node) and isinstance(found, Lifted):
                move.values.append((thing, loaded(found.node, values.name_of(thing))))
            elif isinstance(thing, Node) and isinstance(found, Node):
                move.values.append((thing, found))
            elif isinstance(thing, Memory) and thing.is_pointer:
                if isinstance(found, Buffer) and found not in homes:
                    homes[found] = replace(found.memory) if found.memory in results else found.memory
                    results[homes[found]] = found.contents
                target = homes[found] if isinstance(found, Buffer) else found
                assert isinstance(target, Memory)
                thing.targets.add(target)
                move.pointers.append((thing, target))
        graph.results, written = list(results.values()), list(results)
        # All updates come before the first commit, so that one kernel can make them.
        changed = [(slot, x, x.updatable(graph)) for slot, x in enumerate(raised.inputs.values()) if x.is_written]
        for slot, buffer, version in changed:
            graph.add(ops.COMMIT, (version,), (slot, bool(buffer.masked)), version.dtype, version.shape)
            written.append(buffer.memory)
        arrays = [(memory, values.node_of(shift + x.start)) for (memory, shift), x in raised.inputs.items()]
        arrays += [(memory, zero) for memory in results]
        work = raised.turns + sum(node.size * node.op.cost for node in graph.live_nodes()) // _ELEMENTS_PER_TURN
        # A formula must keep its value, so those that are worked out before the move read copies of what it assigns.
        read = set(reached([*raised.params, *(node for _, node in [*arrays, *move.values])]))
        copies = {local: values.local(local.dtype, values.name_of(local)) for local, _ in move.values if local in read}
        copying, before = Move([(copy, local) for local, copy in copies.items()], []), partial(values.replaced, copies)
        move.values[:] = [(local, before(value)) for local, value in move.values]
        arrays = [(memory, before(start)) for memory, start in arrays]
        kernels = Kernels(graph, list(map(before, raised.params)), arrays, written, raised.marks, work)
        return [*(Allocate(x, values.node_of(x.size)) for x in results), copying, kernels, *loads, move]


def _can_be_tiled(raised: Raised) -> bool:
    """Says whether a tile can go through all steps, so that they gain from a batch. A product or a total stops it."""
    return not any(
        node.op.is_routine or (node.op.folds and hint(node.operands[0].size) > 64 * hint(node.size))
        for node in raised.graph.nodes
    )
