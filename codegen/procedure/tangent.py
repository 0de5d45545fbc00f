"""Forward mode: a procedure in which each value that moves has its tangent beside it."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from ..flow.ir import Allocate, Block, Load, Memory, Move, Statement, Store, copied, memories, reached, walk
from ..graph import ops
from ..graph.nodes import Node
from .records import Chain, Procedure, Writer, changes_of, moved_by, shadow_of


def tangent(procedure: Procedure, given: Iterable[Memory], chain: Chain) -> tuple[Procedure, dict[Memory, Memory]]:
    """Also gives the shadow of each array that moves, which holds the tangent of what the array holds."""
    writer = _Tangents(procedure, given, chain)
    shadows = {memory: writer.shadows[memory] for memory in procedure.arrays if memory in writer.shadows}
    arrays = procedure.arrays | {shadow: procedure.arrays[memory] for memory, shadow in shadows.items()}
    return procedure._replace(body=copied(procedure.body, writer.beside), arrays=arrays), shadows


class _Tangents(Writer):
    def __init__(self, procedure: Procedure, given: Iterable[Memory], chain: Chain) -> None:
        super().__init__(procedure)
        self.chain, self.moving = chain, moved_by(given, procedure.body)
        used = dict.fromkeys([*procedure.arrays, *(m for s in walk(procedure.body) for m in memories(s))])
        self.shadows = {m: shadow_of(m) for m in used if m in self.moving and m.dtype.kind == "f"}
        self._tangents: dict[Node, Node] = {}

    def _of(self, root: Node) -> Node:
        for node in reached([root], self._tangents):  # type: ignore[arg-type]
            if node not in self.moving or node.dtype.kind != "f":
                self._tangents[node] = self.zero(changes_of(node.dtype))
            elif node.op is ops.LOCAL:
                self._tangents[node] = self.change_of(node)
            else:
                cast = partial(self.graph.cast, dtype=changes_of(node.dtype))
                moving = [(n, self._tangents[x]) for n, x in enumerate(node.changing_operands) if x in self.moving]
                self._tangents[node] = self.add(*(cast(self.chain(node, n, cast(change))) for n, change in moving))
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
                moving = [(a, b) for a, b in values if a in self.moving and a.dtype.kind == "f"]
                return [Move([*values, *((self._of(a), self._of(b)) for a, b in moving)], [])]
        return [statement]
