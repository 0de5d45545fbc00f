"""Puts a procedure into its normal form: each local gets one value, only a loop's end jumps, small arrays are locals.

    before                                  after
    for i in 0..n:                          x0 = x
        if x > 9: jump done                 for i in 0..n:
        x = x * 2                               if x0 > 9: x1 = x0
                                                else: x1 = x0 * 2
                                                x0, is_last = x1, x0 > 9
                                                if is_last: jump after
                                            x2 = x0

Moves are left only where paths meet: one ends each arm of an `If`, and the others belong to a `Repeat`. The form is
found by running the statements on symbols, with a flag for each scope that says whether it has been left.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Set
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

from ..flow.ir import (
    Access,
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
    definitions,
    memories,
    reached,
    walk,
)
from ..flow.mentions import Mentions
from ..flow.tidy import remove_dead_code
from ..graph import ops
from ..graph.dtypes import BOOL, DType
from ..graph.nodes import Graph, Node
from ..simplify.power import expand_power
from ..simplify.rules import simplify_node
from .kernels import closed, opened, read_by, relocated
from .records import MOST_IN_REGISTERS, Procedure, Writer


class Carried(NamedTuple):
    local: Node  # what an iteration starts with
    first: Node
    next: Node
    last: Node  # a local, for after the loop


@dataclass(eq=False)
class Repeat(Scope):
    """Holds one loop and the moves for what it carries, as a scope. The fields name their parts."""

    head: Loop
    steps: Block  # the loop's body, without its last move and jump
    carried: list[Carried]
    stop: Node | None  # whether an iteration is the last, whatever the count


Rewrite = Callable[[Graph, Node], Node]
# What holds a value: a local, an element of a small array, or the flag of a scope.
Variable: TypeAlias = Node | tuple[Memory, int] | Scope


def loaded_by(statement: Statement) -> list[Memory]:
    if isinstance(statement, Kernels):
        return read_by(statement)
    return [statement.access.memory] if isinstance(statement, Load) else []


def normal_form(procedure: Procedure, results: Set[Memory], rewrite: Rewrite | None = None) -> Block:
    """Gives the body in normal form. What it leaves in arrays other than the `results` is unspecified.

    `rewrite` may replace each value, after its operands.
    """
    remove_dead_code(procedure.body)
    return _Normaliser(procedure, results, rewrite).whole()


def tidied(procedure: Procedure, results: Set[Memory], rewrite: Rewrite | None = None) -> Procedure:
    remove_dead_code(body := normal_form(procedure, results, rewrite))
    return procedure._replace(body=body)


def _left_by(block: Block) -> list[Scope]:
    own = {statement for statement in walk(block) if isinstance(statement, Scope)}
    return list(dict.fromkeys(s.scope for s in walk(block) if isinstance(s, Jump) and s.scope not in own))


def _ends_the_path(block: Block) -> bool:
    last = block[-1] if block else None
    return isinstance(last, Jump) or (isinstance(last, Check) and last.condition.value == 0)


def _dtype_of(variable: Variable) -> DType:
    return BOOL if isinstance(variable, Scope) else variable.dtype if isinstance(variable, Node) else variable[0].dtype


class _Normaliser(Writer):
    def __init__(self, procedure: Procedure, results: Set[Memory], rewrite: Rewrite | None) -> None:
        super().__init__(procedure)
        self.rewrite = rewrite
        self.procedure, self.results, self.statements = procedure, results, list(walk(procedure.body))
        self.values: dict[Variable, Node] = {}
        self.true, self.false = self.graph.const(True, BOOL), self.graph.const(False, BOOL)
        self._mentions = Mentions(procedure.body, with_definitions=False)
        self._needed = {memory for statement in self.statements for memory in loaded_by(statement)} | results
        self._in_registers = self._small_arrays()
        self._known: dict[Node, Node] = {}
        self._users = defaultdict[Node, list[Node]](list)

    def _small_arrays(self) -> dict[Memory, dict[int, None]]:
        """Gives the arrays that can be locals, with the positions that are used, which are all constants."""
        sizes = {memory: size.value for memory, size in self.procedure.arrays.items()}
        sizes |= {s.memory: s.memory.fixed_size for s in self.statements if isinstance(s, Allocate)}
        sizes |= {memory: None for s in self.statements if isinstance(s, Kernels) for memory in memories(s)}
        found = {m: dict[int, None]() for m, size in sizes.items() if size and size <= MOST_IN_REGISTERS}
        for memory, position, *_ in (s.access for s in self.statements if isinstance(s, Load | Store)):
            if memory in found and position.op is ops.CONST and 0 <= position.value < sizes[memory]:
                found[memory][int(position.value)] = None
            else:
                found.pop(memory, None)
        return found

    def whole(self) -> Block:
        body: Block = []
        cells = [(memory, at) for memory in self.procedure.arrays for at in self._in_registers.get(memory, ())]
        for memory, at in cells:
            self.values[memory, at] = self.local(memory.dtype, memory.name)
            body.append(Load(self.values[memory, at], self.at(memory, at)))
        given = dict(self.values)
        self._run(self.procedure.body, body)
        changed = [cell for cell in cells if cell[0] in self.results and self.values[cell] is not given[cell]]
        return body + [Store(self.at(*cell), self.values[cell]) for cell in changed]

    # Values

    def _held(self, variable: Variable) -> Node:
        return self.values.get(variable) or self.zero(_dtype_of(variable))

    def _value(self, root: Node) -> Node:
        for node in reached([root], self._known):
            if not node.operands:
                self._known[node] = self._held(node) if node.op is ops.LOCAL else node
                continue
            self.graph.origin, operands = node.origin, tuple(self._known[operand] for operand in node.operands)
            expanded = node.op is ops.POWER and expand_power(self.graph, operands[0], operands[1], False)
            new = expanded or simplify_node(self.graph, node, operands)
            new = self._known[node] = self.rewrite(self.graph, new) if self.rewrite else new
            if node in self.labels:
                self.labels.setdefault(new, self.labels[node])
            for operand in node.operands:
                self._users[operand].append(node)
        return self._known[root]

    def _assign(self, variable: Variable, value: Node | None) -> None:
        if value:
            self.values[variable] = value
        else:
            self.values.pop(variable, None)
        stale = [variable] if isinstance(variable, Node) else []
        while stale:
            if self._known.pop(node := stale.pop(), None):
                stale += self._users.pop(node, ())

    def _local_for(self, variable: Variable) -> Node:
        label = variable[0].name if isinstance(variable, tuple) else self.labels.get(variable, "")  # type: ignore[arg-type]
        return self.local(_dtype_of(variable), "has_left" if isinstance(variable, Scope) else label)

    def _cell(self, access: Access) -> tuple[Memory, int] | None:
        return (access.memory, int(access.position.value)) if access.memory in self._in_registers else None

    def _access(self, access: Access) -> Access:
        return self.at(access.memory, self._value(access.position), access.is_proven)

    def _has_left(self, scopes: list[Scope]) -> Node:
        flags = [flag for scope in scopes if (flag := self._held(scope)) is not self.false]
        if self.true in flags or not flags:
            return self.true if flags else self.false
        return reduce(lambda a, b: self.op(ops.BITWISE_OR, a, b), flags)

    # Statements

    def _run(self, block: Block, body: Block) -> None:
        for at, statement in enumerate(block):
            if isinstance(statement, If) and any(map(_ends_the_path, statement[1:])):
                then, otherwise = (arm if _ends_the_path(arm) else arm + block[at + 1 :] for arm in statement[1:])
                return self._branch(self._value(statement.condition), then, otherwise, body)
            self._statement(statement, body)
            if left := _left_by([statement]):
                return self._branch(self._has_left(left), [], block[at + 1 :], body)
        return None

    def _statement(self, statement: Statement, body: Block) -> None:
        match statement:
            case Load(target, access) if cell := self._cell(access):
                self._assign(target, self._held(cell))
            case Load(target, access):
                body.append(load := Load(self._local_for(target), self._access(access)))
                self._assign(target, load.target)
            case Store(access, value) if cell := self._cell(access):
                self._assign(cell, self._value(value))
            case Store(access, value) if access.memory in self._needed:
                body.append(Store(self._access(access), self._value(value)))
            case Kernels() if not self._needed.isdisjoint(statement.written):
                if not self._needed.issuperset(statement.written):
                    writes = opened(statement).writes
                    statement = closed({at: x for at, x in writes.items() if at[0] in self._needed}, statement)
                body.append(kernels := relocated(statement, lambda memory, start: (memory, self._value(start))))
                kernels.params = list(map(self._value, kernels.params))
            case Allocate(memory, _, _) if memory in self._in_registers:
                for at in self._in_registers[memory]:
                    self._assign((memory, at), None)
            case Allocate(memory, size, keeps_contents) if memory in self._needed:
                body.append(Allocate(memory, self._value(size), keeps_contents))
            case Move(values, _):
                for target, value in [(target, self._value(value)) for target, value in values]:
                    self._assign(target, value)
            case Check(condition, failure, witness, origin) if self._value(condition) is not self.true:
                body.append(Check(self._value(condition), failure, witness and self._value(witness), origin))
            case If(condition, then, otherwise):
                self._branch(self._value(condition), then, otherwise, body)
            case Scope():
                self._run(statement.body, body)
                self._assign(statement, None)
            case Jump(scope):
                self._assign(scope, self.true)
            case Loop():
                self._repeat(statement, body)

    def _branch(self, condition: Node, then: Block, otherwise: Block, body: Block) -> None:
        if condition.op is ops.CONST or not (then or otherwise):
            return self._run(then if condition.value else otherwise, body)
        before, ends, branch = dict(self.values), [], If(condition, [], [])
        for block, arm in zip((then, otherwise), branch[1:], strict=True):
            self._run(block, arm)
            ends.append(end := dict(self.values))
            for variable in [x for x in before | end if before.get(x) is not end.get(x)]:
                self._assign(variable, before.get(variable))
        moves = Move([], []), Move([], [])
        for variable in ends[0] | ends[1]:
            a, b = (end.get(variable) or self.zero(_dtype_of(variable)) for end in ends)
            if a is b or (a is self.true and b is self.false):
                merged = a if a is b else condition
            elif a is self.false and b is self.true:
                merged = self.op(ops.INVERT, condition)
            else:
                moves[0].values.append((merged := self._local_for(variable), a))
                moves[1].values.append((merged, b))
            if merged is not before.get(variable):
                self._assign(variable, merged)
        return body.append(If(condition, [*branch.then, moves[0]], [*branch.otherwise, moves[1]]))

    def _assigned(self, statement: Statement) -> list[Variable]:
        cell = isinstance(statement, Store) and self._cell(statement.access)
        return [cell] if cell else [*definitions(statement)]

    def _repeat(self, loop: Loop, body: Block) -> None:
        inside, exits = list(walk(loop.body)), _left_by(loop.body)
        seen: set[Any] = {*self.values, *self._mentions.outside(loop.body)}
        kept: dict[Variable, Node] = {}
        # The slot for a type that a variable first takes in the loop is seen nowhere else, but moves with its tag.
        for group in map(self._assigned, inside):
            if any(x in seen or (isinstance(x, tuple) and x[0] in seen) for x in group):
                kept |= {variable: self._held(variable) for variable in group}
        head = replace(loop, body=[], counter=loop.counter and self._local_for(loop.counter))
        head.start, head.count = (node and self._value(node) for node in (loop.start, loop.count))
        heads = {variable: self._local_for(variable) for variable in [*kept, *exits]}
        for variable in kept:
            self._assign(variable, heads[variable])
        if loop.counter:
            self._assign(loop.counter, head.counter)
        head.fold = (heads[loop.fold[0]], loop.fold[1]) if loop.fold and loop.fold[0] in heads else None
        self._run(loop.body, steps := Block())
        carried = [Carried(x, kept.get(v, self.false), self._held(v), self._local_for(v)) for v, x in heads.items()]
        stop, again = self._has_left(exits), Move([(x.local, x.next) for x in carried], [])
        after = Scope("after", [Move([(x.local, x.first) for x in carried], []), head])
        head.body = [*steps, again]
        if stop is not self.false:
            again.values.append((is_last := self.local(BOOL, "is_last"), stop))
            head.body.append(If(is_last, [Jump(after)], []))
        whole: Block = [after, Move([(x.last, x.local) for x in carried], [])]
        body.append(Repeat("loop", whole, head, steps, carried, None if stop is self.false else stop))
        for variable in (variable for statement in [loop, *inside] for variable in self._assigned(statement)):
            self._assign(variable, None)
        for variable, entry in zip(heads, carried, strict=True):
            self._assign(variable, entry.last)
