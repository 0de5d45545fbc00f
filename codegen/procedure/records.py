"""Defines a procedure, and what the passes write one with.

Its statements are those of a region, without pointers, draws or a record. All its results are left in its arrays. A
pass may assign a local again and again, and a value means what its locals hold where it is used; `normal.py` makes
that into statements that can be printed.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..flow.ir import (
    Access,
    Allocate,
    Block,
    Builder,
    If,
    Kernels,
    Load,
    Loop,
    Memory,
    Move,
    Statement,
    Store,
    memories,
    reached,
    uses,
    walk,
)
from ..graph import ops
from ..graph.dtypes import FLOAT32, INT64, DType
from ..graph.nodes import Graph, Node, passes_change
from ..graph.primitive import Primitive
from .kernels import Place, opened, relocated

MOST_IN_REGISTERS = 32  # elements of an array


class Rules(Protocol):
    """Supplies the derivative rules, which are those of all other graphs. The passes know only the statements'."""

    def chain(self, node: Node, number: int, change: Node) -> Node:
        """Takes a change through an element-wise scalar, between it and the operand with this number."""

    def tangents(self, graph: Graph, seeds: dict[Node, Node], ends: list[Node]) -> list[Node]:
        """Adds the tangents of the ends to a graph, given those of its leaves."""

    def gradients(self, graph: Graph, seeds: list[tuple[Node, Node]], leaves: list[Node]) -> dict[Node, Node]:
        """Adds the gradients by these leaves to a graph, given those by some of its nodes. It leaves out zeros."""

    def node_of(self, size: int) -> Node: ...


class Procedure(NamedTuple):
    graph: Graph  # all that follow from one region share it, and the labels
    labels: dict[Node, str]
    body: Block
    arrays: dict[Memory, Node]  # with their sizes


Derived = tuple[Procedure, dict[Memory, Memory]]  # with the shadows of its arrays


def changes_of(dtype: DType) -> DType:
    """Gives the dtype of a float's derivatives."""
    return np.promote_types(dtype, FLOAT32)


def is_given(size: Node) -> bool:
    """Says whether a size is known before the procedure starts."""
    return not any(node.op is ops.LOCAL for node in reached([size]))


def moved_by(given: Iterable[Memory], body: Block) -> set[Any]:
    """Gives the values and memories that a change in these may move."""
    moves, statements = defaultdict[Any, list[Any]](list), list(walk(body))
    nodes = reached([node for statement in statements for node in uses(statement)])
    for statement in statements:
        match statement:
            case Load(target, access):
                moves[access.memory].append(target)
            case Store(access, value):
                moves[value].append(access.memory)
            case Move(values, _):
                for target, value in values:
                    moves[value].append(target)
            case Kernels():
                graph, leaves, writes = opened(statement)
                nodes += graph.nodes
                for leaf in leaves:
                    moves[leaf.params[0]].append(leaf)
                for (memory, _), value in writes.items():
                    moves[value].append(memory)
    for node in nodes:
        for operand in node.operands:
            moves[operand] += [node] * passes_change(node, operand)
    found, pending = set[Any](), list[Any](given)
    while pending:
        if (thing := pending.pop()) not in found:
            found.add(thing)
            pending += moves[thing]
    return found


class Writer(Builder):
    def __init__(self, procedure: Procedure) -> None:
        self.graph, self.labels = procedure.graph, procedure.labels
        self.block: Block = []

    def node(self, value: Node | int) -> Node:
        return value if isinstance(value, Node) else self.graph.const(value, INT64)

    def zero(self, dtype: DType) -> Node:
        return self.graph.const(0, dtype)

    def op(self, op: Primitive, *operands: Node | int) -> Node:
        return self.graph.apply(op, *map(self.node, operands))

    def add(self, *terms: Node | int) -> Node:
        """Gives the sum of the terms. It leaves out zeros, so that a constant position in a small array stays one."""
        nodes = [self.node(term) for term in terms]
        return reduce(partial(self.op, ops.ADD), [node for node in nodes if node.value != 0] or nodes[:1])

    def times(self, a: Node | int, b: Node | int) -> Node:
        return self.op(ops.MULTIPLY, a, b)

    def change_of(self, local: Node) -> Node:
        return self.local(changes_of(local.dtype), f"d_{self.labels.get(local, 'v')}")

    def at(self, memory: Memory, position: Node | int, is_proven: bool = True) -> Access:
        return Access(memory, self.node(position), 0, is_proven)

    def load(self, access: Access) -> Node:
        self.block.append(Load(target := self.local(access.memory.dtype), access))
        return target

    def store(self, access: Access, value: Node) -> None:
        self.block.append(Store(access, self.graph.cast(value, access.memory.dtype)))

    def move(self, *pairs: tuple[Node, Node | int]) -> None:
        self.block.append(Move([(target, self.graph.cast(self.node(x), target.dtype)) for target, x in pairs], []))

    def allocate(self, memory: Memory, size: Node, keeps_contents: bool = False) -> None:
        self.block.append(Allocate(memory, size, keeps_contents))

    @contextmanager
    def when(self, condition: Node) -> Iterator[None]:
        with self.inside([]) as block:
            yield
        self.block.append(If(condition, block, []))

    @contextmanager
    def repeating(self, count: Node | None, like: Loop | None = None) -> Iterator[Loop]:
        """Opens a loop whose counter goes up from 0. Without a count, it is endless."""
        loop = replace(like or Loop([], None), body=[], counter=count and self.local(INT64, "k"), count=count, step=1)
        loop.start, loop.fold, loop.is_independent = count and self.node(0), None, False
        with self.inside(loop.body):
            yield loop
        self.block.append(loop)

    def positions(self, count: Node) -> Iterator[Node]:
        """Yields each of a few positions in turn; for more, a counter, so that the caller writes a loop's body."""
        if count.op is ops.CONST and count.value <= MOST_IN_REGISTERS:
            yield from map(self.node, range(count.value))
        else:
            with self.repeating(count) as loop:
                assert loop.counter
                yield loop.counter

    def moved_to(self, statement: Statement, homes: Mapping[Memory, Place]) -> Statement:
        """Gives the statement for memories that now lie within others."""

        def place(memory: Memory, position: Node) -> Place:
            return (homes[memory][0], self.add(homes[memory][1], position)) if memory in homes else (memory, position)

        if isinstance(statement, Load | Store):
            return statement._replace(access=self.at(*place(*statement.access[:2]), statement.access.is_proven))
        return relocated(statement, place) if isinstance(statement, Kernels) else statement

    def copy(self, target: Memory, start: Node | int, source: Memory, source_start: Node | int, count: Node) -> None:
        for at in self.positions(count):
            self.store(self.at(target, self.add(at, start)), self.load(self.at(source, self.add(at, source_start))))


class Derivation(Writer):
    """Writes a derivative of a procedure. Each memory that moves gets a *shadow*, which holds its derivative."""

    def __init__(self, procedure: Procedure, given: Iterable[Memory], rules: Rules) -> None:
        super().__init__(procedure)
        self.procedure, self.rules, self.moving = procedure, rules, moved_by(given, procedure.body)
        used = [*procedure.arrays, *(memory for statement in walk(procedure.body) for memory in memories(statement))]
        self.shadows = {
            m: Memory(f"d_{m.name}", changes_of(m.dtype), fixed_size=m.fixed_size) for m in used if self.moves(m)
        }

    def moves(self, thing: Node | Memory) -> bool:
        return thing in self.moving and thing.dtype.kind == "f"

    def derived(self, body: Block) -> Derived:
        arrays = self.procedure.arrays
        shadows = {memory: shadow for memory, shadow in self.shadows.items() if memory in arrays}
        return self.procedure._replace(body=body, arrays=arrays | {s: arrays[m] for m, s in shadows.items()}), shadows
