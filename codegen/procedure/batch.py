"""Runs a procedure for each of a batch of arguments, in a loop that gets threads and lanes unless it starts kernels.

before: y[i] = f(x[i])
after:  for k in 0..count: y[k * n + i] = f(x[k * n + i])
"""

from __future__ import annotations

from collections.abc import Set

from ..flow.ir import Memory, copied, has_kernels
from ..graph.nodes import Node
from .records import Procedure, Writer


def over_batch(procedure: Procedure, batched: Set[Memory], count: Node) -> Procedure:
    """Gives the procedure for a batch. The `batched` arrays, among which are all that it writes, get a first axis."""
    writer = Writer(procedure)

    with writer.repeating(count) as loop:
        assert loop.counter
        homes = {m: (m, writer.times(loop.counter, size)) for m, size in procedure.arrays.items() if m in batched}
        writer.block += copied(procedure.body, lambda statement: [writer.moved_to(statement, homes)])
    loop.is_independent = not has_kernels(loop.body)
    arrays = {m: writer.times(size, count) if m in batched else size for m, size in procedure.arrays.items()}
    return procedure._replace(body=writer.block, arrays=arrays)
