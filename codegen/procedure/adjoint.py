"""Writes reverse mode: a procedure that runs forward, keeping what it will need, and then goes backward.

    for i in 0..n:                  for i in 0..n: push(x); x = sin(x)
        x = sin(x)                  for i in reversed(0..n): x = pop(); d_x = d_x * cos(x)

Each block in a loop has a *frame*: those of its locals that its backward code reads and cannot load again. When the
frames of a loop's iterations outgrow its checkpoints so far, they make way for another checkpoint, from which the
backward sweep makes them anew. The stretches grow evenly, so memory goes with the square root of any count.

`Kernels` put arrays on the same stacks as the frames, so those count towards a checkpoint too.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, field
from typing import cast

from ..flow.ir import (
    Allocate,
    Block,
    Check,
    If,
    Jump,
    Kernels,
    Load,
    Memory,
    Move,
    Scope,
    Statement,
    Store,
    blocks_of,
    definitions,
    memories,
    reached,
    uses,
    walk,
    written_by,
)
from ..flow.tidy import live_values
from ..graph import ops
from ..graph.dtypes import BOOL, INT64
from ..graph.nodes import Node
from .kernels import Place, array_at, closed, opened, worth_saving
from .normal import Repeat, loaded_by, normal_form
from .records import Derivation, Derived, Procedure, Rules, changes_of, is_given
from .stacks import Stacks

SHORTEST_STRETCH = 1 << 17  # numbers on the stacks
_STATES_IN_FIRST_STRETCH = 4  # so that a checkpoint saves more than it takes


def adjoint(procedure: Procedure, given: Iterable[Memory], results: Set[Memory], rules: Rules) -> Derived:
    """Gives the adjoint. A shadow takes the gradient by its array's last contents, and ends with that by its first."""
    writer = _Adjoint(procedure._replace(body=normal_form(procedure, results)), given, rules)
    return writer.derived(writer.whole())


@dataclass
class _Plan:
    """Says how a loop is run backward, with the locals that this takes."""

    turn: Node  # the number of an iteration
    turns: Node  # how many there were
    stretch: Node  # the turn of the last checkpoint; 0 before the first
    frame: list[Node] = field(default_factory=list)
    is_reserved: bool = False  # there is room for all its frames before it starts, which leaves it its lanes
    state: list[Memory] | None = None  # what a checkpoint holds, if it has any


class _Gradients:
    """Holds the gradients of a block's values, as far as known. A value that the block does not define is *free*."""

    def __init__(self, writer: _Adjoint, own: Set[Node]) -> None:
        self.writer, self.own = writer, own
        self.free: dict[Node, Node] = {}
        self._terms: dict[Node, Node] = {}
        self._latest: list[tuple[int, Node]] = []
        self._is_own: dict[Node, bool] = {}

    def add(self, root: Node, term: Node) -> None:
        if root not in self.writer.moving:
            return
        for node in reached([root], self._is_own):
            self._is_own[node] = node in self.own or any(self._is_own[operand] for operand in node.operands)
        terms, term = (
            self._terms if self._is_own[root] else self.free,
            self.writer.graph.cast(term, changes_of(root.dtype)),
        )
        if root not in terms and terms is self._terms and root.operands:
            heapq.heappush(self._latest, (-root.time, root))
        terms[root] = self.writer.add(terms[root], term) if root in terms else term

    def pass_on(self, since: int = -1) -> None:
        """Passes the gradients of the values that were made after this time on to their operands."""
        while self._latest and -self._latest[0][0] > since:
            _, node = heapq.heappop(self._latest)
            gradient = self._terms.pop(node)
            for number, operand in enumerate(node.changing_operands):
                if operand in self.writer.moving:
                    self.add(operand, self.writer.rules.chain(node, number, gradient))

    def take(self, local: Node) -> Node:
        """Removes a local's gradient and gives it. All that uses the local must have been added."""
        self.pass_on(local.time)
        return self._terms.pop(local, None) or self.writer.zero(changes_of(local.dtype))


class _Adjoint(Derivation):
    def __init__(self, procedure: Procedure, given: Iterable[Memory], rules: Rules) -> None:
        super().__init__(procedure, given, rules)
        self.arrays, self.body, self.statements = procedure.arrays, procedure.body, list(walk(procedure.body))
        self.live, made = live_values(self.body), [s for s in self.statements if isinstance(s, Allocate)]
        self.moving &= self.live
        self.sizes = self.arrays | {s.memory: s.size for s in made}
        changing = dict.fromkeys(s.memory for s in made if s.size is not self.sizes[s.memory] or not is_given(s.size))
        self.sizes |= {memory: self.local(INT64, f"{memory.name}_size") for memory in changing}
        self.largest = {memory: self.local(INT64, f"{memory.name}_most") for memory in changing}
        self.move(*((local, 0) for memory in changing for local in (self.sizes[memory], self.largest[memory])))
        self.stacks = Stacks(self)
        self.plans: dict[Repeat, _Plan] = {}
        self.frames: dict[int, list[Node]] = {}  # of the arms of branches, by their ids
        self.saves: dict[Kernels, tuple[dict[Place, Node], list[Node]]] = {}  # their own writes, and what they save
        self._loops: list[Repeat] = []  # that are open
        self._overwritten: set[Memory] = set()  # in the outermost of those, or later
        self._is_first_run = False

    def whole(self) -> Block:
        with self.inside([]) as backward:
            for memory, shadow in self.shadows.items():
                if memory not in self.arrays:
                    self.allocate(shadow, size := self.largest.get(memory, self.sizes[memory]))
                    for at in self.positions(size):
                        self.store(self.at(shadow, at), self.zero(shadow.dtype))
            self.block += self._backward(self.body, [], [], lambda _: None)[0]
        # A checkpoint may come before the path that allocates one of the arrays that it holds.
        held = dict.fromkeys(memory for plan in self.plans.values() for memory in plan.state or ())
        for memory in (memory for memory in held if memory not in self.arrays):
            self.allocate(memory, self.sizes[memory])
        self._is_first_run = True
        self.move(*((top, 0) for top in self.stacks.tops))
        self._forward(self.body)
        return self.block + backward

    # Backward

    def _defined(self, statement: Statement) -> list[Node]:
        match statement:
            case Load(target, _):
                return [target]
            case If(_, then, _):
                return definitions(then[-1])
            case Repeat(head=head, carried=carried):
                turns = head.count if head.count and not statement.stop else self.local(INT64, "turns")
                plan = self.plans[statement] = _Plan(self.local(INT64, "turn"), turns, self.local(INT64, "stretch"))
                return [*(entry.last for entry in carried), plan.stretch, *[turns] * (turns is not head.count)]
        return []

    def _backward(
        self, body: Block, heads: list[Node], seeds: list[tuple[Node, Node]], finish: Callable[[_Gradients], None]
    ) -> tuple[Block, list[Node]]:
        """Gives a block's backward code and the frame that it needs. It starts with `heads` and its free values."""
        own = [*heads, *(local for statement in body for local in self._defined(statement))]
        gradients = _Gradients(self, set(own))
        with self.inside([]) as code:
            for value, gradient in seeds:
                gradients.add(value, gradient)
            for statement in reversed(body):
                self._reverse(statement, gradients)
            gradients.pass_on()
            finish(gradients)
        if not self._loops:  # its locals still have their values
            return code, []
        needed = set(reached([node for statement in walk(code) for node in uses(statement)]))
        for load in (s for s in reversed(body) if isinstance(s, Load) and s.access.memory not in self._overwritten):
            if load.target in needed:
                needed.update(reached([load.access.position]))
                needed.remove(load.target)
                code.insert(0, load)
        return code, [local for local in own if local in needed]

    def _reverse(self, statement: Statement, gradients: _Gradients) -> None:
        match statement:
            case Load(target, access) if target in self.moving and (shadow := self.shadows.get(access.memory)):
                if (gradient := gradients.take(target)).op is not ops.CONST:
                    place = access._replace(memory=shadow)
                    self.store(place, self.add(self.load(place), gradient))
            case Store(access, value) if shadow := self.shadows.get(access.memory):
                gradients.add(value, self.load(place := access._replace(memory=shadow)))
                self.store(place, self.zero(shadow.dtype))
            case Kernels() if not self.shadows.keys().isdisjoint(statement.written):
                self._reverse_kernels(statement, gradients)
            case If():
                self._reverse_branch(statement, gradients)
            case Repeat():
                self._reverse_loop(statement, gradients)

    def _note_overwritten(self, start: Statement) -> None:
        if not self._loops:
            later = self.statements[next(at for at, other in enumerate(self.statements) if other is start) :]
            self._overwritten = {m for s in later if isinstance(s, Store | Kernels) for m in written_by(s)}

    def _reverse_kernels(self, kernels: Kernels, gradients: _Gradients) -> None:
        """Takes the gradients out of the shadows of what they write, and adds to the shadows of what they read."""
        (graph, leaves, writes), shadows = opened(kernels), self.shadows
        arrays = {leaf: (shadows[leaf.params[0]], leaf.params[1]) for leaf in leaves if leaf.params[0] in shadows}
        numbers = [leaf for leaf in leaves if leaf.op is ops.LOCAL and self.moves(leaf.params[0])]
        written = {(shadows[memory], start): x for (memory, start), x in writes.items() if memory in shadows}
        only_read = {place: leaf for leaf, place in arrays.items() if place not in written}
        seeds = [(x, array_at(graph, place, x.shape)) for place, x in (only_read | written).items()]
        found = self.rules.gradients(graph, seeds, [*arrays, *numbers])

        cells = {x: (Memory("change", found[x].dtype, fixed_size=1), self.node(0)) for x in numbers if x in found}
        ends = {place: graph.broadcast(graph.const(0, place[0].dtype), x.shape) for place, x in written.items()}
        ends |= {place: found[leaf] for leaf, place in (arrays | cells).items() if leaf in found}
        self._note_overwritten(kernels)
        lost = {leaf for leaf in leaves if leaf.params[0] in self._overwritten}
        if saved := worth_saving(list(ends.values()), {seed for _, seed in seeds}, lost):
            self.saves[kernels] = writes, saved[::-1]
        places = [(node, self.stacks.pop_array(node.dtype, self.rules.node_of(node.size))) for node in saved]

        self.block += [Allocate(cell, self.node(1)) for cell, _ in cells.values()]
        # Two arrays that are read from one memory may overlap, so their shadows are added to in turn.
        last_starts = dict(only_read.keys())
        for memory, start in (place for place in only_read if place not in last_starts.items()):
            self.block.append(closed({(memory, start): ends.pop((memory, start))}, kernels, places))
        self.block.append(closed(ends, kernels, places))
        for leaf, cell in cells.items():
            gradients.add(leaf.params[0], self.load(self.at(*cell)))

    def _added_up(self, totals: dict[Node, Node], inner: _Gradients) -> list[tuple[Node, Node]]:
        """Gives the moves that add the gradients of an inner block's free values to their totals."""
        totals |= {value: self.change_of(value) for value in inner.free if value not in totals}
        return [(totals[value], self.add(totals[value], term)) for value, term in inner.free.items()]

    def _reverse_branch(self, branch: If, gradients: _Gradients) -> None:
        merged = {local: gradients.take(local) for local in definitions(branch.then[-1]) if self.moves(local)}
        merged = {local: gradient for local, gradient in merged.items() if gradient.op is not ops.CONST}
        totals, arms = dict[Node, Node](), (Block(), Block())
        for arm, reversed_arm in zip(branch[1:], arms, strict=True):
            seeds = [(value, merged[local]) for local, value in cast(Move, arm[-1]).values if local in merged]
            code, frame = self._backward(arm, [], seeds, lambda inner: self.move(*self._added_up(totals, inner)))
            self.frames[id(arm)] = frame
            with self.inside(reversed_arm):
                self.stacks.pop(frame)
                self.block += code
        self.move(*((total, 0) for total in totals.values()))
        self.block.append(If(branch.condition, *arms))
        for value, total in totals.items():
            gradients.add(value, total)

    def _reverse_loop(self, loop: Repeat, gradients: _Gradients) -> None:
        head, plan, totals = loop.head, self.plans[loop], dict[Node, Node]()
        carried = {entry: self.change_of(entry.local) for entry in loop.carried if self.moves(entry.local)}
        self.move(*[(local, gradients.take(entry.last)) for entry, local in carried.items()])
        self._note_overwritten(loop)

        def finish(inner: _Gradients) -> None:
            passed = [(local, inner.take(entry.local)) for entry, local in carried.items()]
            self.move(*passed, *self._added_up(totals, inner))

        self._loops.append(loop)
        heads = [*(entry.local for entry in loop.carried), *filter(None, [head.counter])]
        step, frame = self._backward(loop.steps, heads, [(x.next, local) for x, local in carried.items()], finish)
        self._loops.pop()
        plan.frame = [local for local in frame if local is not head.counter]
        self._plan(loop, plan, is_recurrence=bool(carried))
        self.move(*((total, 0) for total in totals.values()))
        if plan.state is None:
            self._go_back(loop, step, self.node(0), plan.turns, [*totals.values()])
        else:
            self._go_back_in_stretches(loop, step)
        for value, total in [*totals.items(), *((entry.first, local) for entry, local in carried.items())]:
            gradients.add(value, total)

    def _pushes(self, statement: Statement) -> bool:
        if isinstance(statement, Repeat | Kernels):
            return bool(self.plans[statement].frame) if isinstance(statement, Repeat) else statement in self.saves
        return any(self.frames.get(id(arm)) for arm in blocks_of(statement))

    def _plan(self, loop: Repeat, plan: _Plan, is_recurrence: bool) -> None:
        inside = list(walk(loop.steps))
        has_inner_frames = any(map(self._pushes, inside))
        is_long = loop.head.is_users and (is_recurrence or not self._loops)
        plan.is_reserved = plan.turns is loop.head.count and not (has_inner_frames or is_long)
        if plan.is_reserved or not (plan.frame or has_inner_frames) or not (loop.head.is_users or not self._loops):
            return
        own = set(map(id, inside))
        outside = [s for s in self.statements if id(s) not in own]
        lasting = {m for s in outside for m in memories(s)} | {*self.arrays}
        read = dict.fromkeys(memory for statement in inside for memory in loaded_by(statement))
        plan.state = [memory for memory in read if memory in lasting and memory in self._overwritten]

    def _count_to(self, loop: Repeat, turn: Node) -> None:
        if (head := loop.head).counter and head.start:
            self.move((head.counter, self.add(head.start, self.times(turn, head.step))))

    def _go_back(self, loop: Repeat, step: Block, begin: Node, end: Node, totals: Sequence[Node] = ()) -> None:
        plan = self.plans[loop]
        if plan.is_reserved:
            self.stacks.shift(plan.frame, end, -1)
        with self.repeating(self.op(ops.SUBTRACT, end, begin), loop.head) as back:
            assert back.counter
            self._count_to(loop, turn := self.op(ops.SUBTRACT, self.add(end, -1), back.counter))
            if plan.is_reserved:
                self.stacks.read(plan.frame, end, turn)
            else:
                self.stacks.pop(plan.frame)
            self.block += step
        back.fold = (totals[0], ops.ADD) if len(totals) == 1 else None

    def _go_back_in_stretches(self, loop: Repeat, step: Block) -> None:
        plan, done = self.plans[loop], Scope("done", [])
        begin, end, earlier = (self.local(INT64, name) for name in ("begin", "end", "earlier"))
        self.move((begin, plan.stretch), (end, plan.turns), (earlier, 0))
        with self.inside(done.body), self.repeating(None):
            with self.when(self.op(ops.LESS, 0, begin)):
                self._restore(loop, earlier)
                with self.repeating(self.op(ops.SUBTRACT, end, begin), loop.head) as again:
                    assert again.counter
                    self._iterate(loop, self.add(begin, again.counter))
            self._go_back(loop, step, begin, end)
            self.block.append(If(self.op(ops.EQUAL, begin, 0), [Jump(done)], []))
            self.move((end, begin), (begin, earlier))
        self.block.append(done)

    # Checkpoints

    def _numbers_of(self, loop: Repeat) -> list[Node]:
        sizes = [self.sizes[memory] for memory in self.plans[loop].state or () if memory in self.largest]
        return [*(entry.local for entry in loop.carried if entry.local in self.live), *sizes]

    def _restore(self, loop: Repeat, stretch: Node) -> None:
        self.stacks.pop([stretch, *self._numbers_of(loop)])
        for memory in reversed(self.plans[loop].state or ()):
            self.copy(memory, 0, *self.stacks.pop_array(memory.dtype, self.sizes[memory]), self.sizes[memory])

    def _checkpoint_if_due(self, loop: Repeat, bottoms: list[Node], marks: list[Node]) -> None:
        """Writes a checkpoint for when one is due. The first stretch's frames stay, so a short loop never pays."""
        plan, tops, numbers = self.plans[loop], self.stacks.tops, self._numbers_of(loop)
        top, mark, bottom = (self.add(*heights) for heights in (tops, marks, bottoms))
        size = self.add(len(numbers), *(self.sizes[memory] for memory in plan.state or ()))
        due = self.add(self.op(ops.SUBTRACT, mark, bottom), self.times(size, _STATES_IN_FIRST_STRETCH))
        with self.when(
            self.op(ops.LESS, self.op(ops.MAXIMUM, due, SHORTEST_STRETCH), self.op(ops.SUBTRACT, top, mark))
        ):
            self._drop_frames(plan, marks)
            for memory in plan.state or ():
                self.copy(*self.stacks.push_array(memory.dtype, self.sizes[memory]), memory, 0, self.sizes[memory])
            self.stacks.push([plan.stretch, *numbers])
            self.move((plan.stretch, plan.turn), *zip(marks, tops, strict=True))

    def _drop_frames(self, plan: _Plan, marks: list[Node]) -> None:
        with self.when(self.op(ops.LESS, 0, plan.stretch)):
            self.move(*zip(self.stacks.tops, marks, strict=True))

    # Forward

    def _forward(self, body: Block) -> None:
        for statement in body:
            match statement:
                case If(condition, _, _):
                    self.block.append(branch := If(condition, [], []))
                    for arm, block in zip(statement[1:], branch[1:], strict=True):
                        with self.inside(block):
                            self._forward(arm[:-1])
                            self.stacks.push(self.frames[id(arm)])
                            self.move(*cast(Move, arm[-1]).values)
                case Repeat():
                    self._forward_loop(statement)
                case Kernels() if statement in self.saves:
                    writes, saved = self.saves[statement]
                    kept = {self.stacks.push_array(x.dtype, self.rules.node_of(x.size)): x for x in saved}
                    self.block.append(closed(writes | kept, statement))
                case Allocate(memory, size, _) if largest := self.largest.get(memory):
                    self.block.append(statement)
                    self.move((self.sizes[memory], size))
                    if self._is_first_run:
                        self.move((largest, self.op(ops.MAXIMUM, largest, size)))
                    elif memory in self.shadows:  # lanes may round differently this time, and take another path
                        self.block.append(Check(self.op(ops.LESS_EQUAL, size, largest)))
                case _:
                    self.block.append(statement)

    def _forward_loop(self, loop: Repeat) -> None:
        head, plan, after, tops = loop.head, self.plans[loop], Scope("after", []), self.stacks.tops
        bottoms, marks, turns = (
            [self.local(INT64) for _ in tops],
            [self.local(INT64) for _ in tops],
            self.local(INT64, "turns"),
        )
        self.move(*((entry.local, entry.first) for entry in loop.carried), (turns, 0), (plan.stretch, 0))
        self.move(*zip(bottoms + marks, tops * 2, strict=True))
        if plan.is_reserved:
            self.stacks.make_room(plan.frame, plan.turns)
        with self.inside(after.body), self.repeating(head.count, head) as made:
            self.move((plan.turn, made.counter or turns))
            if plan.state is not None:
                self._checkpoint_if_due(loop, bottoms, marks)
            is_last = self._iterate(loop, plan.turn)
            self.move((turns, self.add(plan.turn, 1)))
            self.block += [If(is_last, [Jump(after)], [])] * bool(loop.stop)
        made.fold = head.fold if head.fold and head.fold[0] not in plan.frame else None
        self.block.append(after)
        if plan.is_reserved:
            self.stacks.shift(plan.frame, plan.turns, 1)
        self._drop_frames(plan, marks)
        self.move(*((entry.last, entry.local) for entry in loop.carried))
        self.move(*[(plan.turns, turns)] * (plan.turns is not head.count))

    def _iterate(self, loop: Repeat, turn: Node) -> Node:
        """Writes one forward iteration, and gives the local that says whether it was the last."""
        plan, is_last = self.plans[loop], self.local(BOOL, "is_last")
        self._count_to(loop, turn)
        self._forward(loop.steps)
        if plan.is_reserved:
            self.stacks.write(plan.frame, plan.turns, turn)
        else:
            self.stacks.push(plan.frame)
        self.move(*((entry.local, entry.next) for entry in loop.carried), (is_last, loop.stop or 0))
        return is_last
