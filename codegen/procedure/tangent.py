"""Writes forward mode: a procedure in which each value that moves has its tangent beside it.

before: y[i] = sin(x[i])
after:  d_y[i] = d_x[i] * cos(x[i]); y[i] = sin(x[i])
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from ..flow.ir import Allocate, Block, Kernels, Load, Memory, Move, Statement, Store, copied, reached
from ..graph import ops
from ..graph.nodes import Node
from .kernels import array_at, closed, opened, scalar_in
from .records import Derivation, Derived, Procedure, Rules, changes_of


def tangent(procedure: Procedure, given: Iterable[Memory], rules: Rules) -> Derived:
    """Gives the forward sweep, in which each shadow holds the tangent of what its array holds."""
    writer = _Tangents(procedure, given, rules)
    return writer.derived(copied(procedure.body, writer.beside))


class _Tangents(Derivation):
    def __init__(self, procedure: Procedure, given: Iterable[Memory], rules: Rules) -> None:
        super().__init__(procedure, given, rules)
        self._tangents: dict[Node, Node] = {}

    def _of(self, root: Node) -> Node:
        for node in reached([root], self._tangents):
            if not self.moves(node):
                self._tangents[node] = self.zero(changes_of(node.dtype))
            elif node.op is ops.LOCAL:
                self._tangents[node] = self.change_of(node)
            else:
                cast = partial(self.graph.cast, dtype=changes_of(node.dtype))
                moving = [(n, self._tangents[x]) for n, x in enumerate(node.changing_operands) if x in self.moving]
                self._tangents[node] = self.add(*(cast(self.rules.chain(node, n, cast(x))) for n, x in moving))
        return self._tangents[root]

    def beside(self, statement: Statement) -> Block:
        match statement:
            case Load(target, access) if shadow := self.shadows.get(access.memory):
                return [Load(self._of(target), access._replace(memory=shadow)), statement]
            case Store(access, value) if shadow := self.shadows.get(access.memory):
                return [Store(access._replace(memory=shadow), self._of(value)), statement]
            case Allocate(memory, _, _) if shadow := self.shadows.get(memory):
                return [statement._replace(memory=shadow), statement]
            case Move(values, _):
                return [Move([*values, *((self._of(a), self._of(b)) for a, b in values if self.moves(a))], [])]
            case Kernels() if not self.shadows.keys().isdisjoint(statement.written):
                return [self._with_tangents(statement)]
        return [statement]

    def _with_tangents(self, kernels: Kernels) -> Kernels:
        (graph, leaves, writes), seeds = opened(kernels), {}
        for leaf in leaves:
            if shadow := self.shadows.get(source := leaf.params[0]):
                seeds[leaf] = array_at(graph, (shadow, leaf.params[1]), leaf.shape)
            elif self.moves(source):
                seeds[leaf] = scalar_in(graph, self._of(source))
        ends = {(self.shadows[memory], start): x for (memory, start), x in writes.items() if memory in self.shadows}
        tangents = self.rules.tangents(graph, seeds, list(ends.values()))
        return closed(writes | dict(zip(ends, tangents, strict=True)), kernels)
