"""A procedure for each of a batch of arguments, in a loop that gets threads and lanes like any other."""

from __future__ import annotations

from collections.abc import Set

from ..flow.ir import Block, Kernels, Load, Memory, Statement, Store, copied, has_kernels
from ..graph.nodes import Node
from .kernels import Place, relocated
from .records import Procedure, Writer


def over_batch(procedure: Procedure, batched: Set[Memory], count: Node) -> Procedure:
    """The `batched` arrays, among which are all that it writes, get a first axis."""
    writer = Writer(procedure)

    def place(memory: Memory, position: Node) -> Place:
        assert loop.counter
        if memory in batched:
            return memory, writer.add(writer.times(loop.counter, procedure.arrays[memory]), position)
        return memory, position

    def shifted(statement: Statement) -> Block:
        if isinstance(statement, Load | Store):
            return [statement._replace(access=writer.at(*place(*statement.access[:2]), statement.access.is_proven))]
        return [relocated(statement, place) if isinstance(statement, Kernels) else statement]

    with writer.repeating(count) as loop:
        writer.block += copied(procedure.body, shifted)
    loop.is_independent = not has_kernels(loop.body)
    arrays = {m: writer.times(size, count) if m in batched else size for m, size in procedure.arrays.items()}
    return procedure._replace(body=writer.block, arrays=arrays)
