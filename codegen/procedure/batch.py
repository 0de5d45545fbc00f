"""A procedure for each of a batch of arguments, in a loop that gets threads and lanes like any other."""

from __future__ import annotations

from collections.abc import Set

from ..flow.ir import Block, Load, Memory, Statement, Store, copied
from ..graph.nodes import Node
from .records import Procedure, Writer


def over_batch(procedure: Procedure, batched: Set[Memory], count: Node) -> Procedure:
    """The `batched` arrays, among which are all that it writes, get a first axis."""
    writer = Writer(procedure)

    def shifted(statement: Statement) -> Block:
        if not (isinstance(statement, Load | Store) and (access := statement.access).memory in batched):
            return [statement]
        assert loop.counter
        position = writer.add(writer.times(loop.counter, procedure.arrays[access.memory]), access.position)
        return [statement._replace(access=access._replace(position=position))]

    with writer.repeating(count) as loop:
        writer.block += copied(procedure.body, shifted)
    loop.is_independent = True
    arrays = {m: writer.times(size, count) if m in batched else size for m, size in procedure.arrays.items()}
    return procedure._replace(body=writer.block, arrays=arrays)
