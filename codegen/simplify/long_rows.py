"""Spreads the work on a few long rows over a GPU, where each row would have one block.

before: cumsum(x)
after:  cumsum(each chunk of x) + the total of all chunks before it
"""

from math import prod

from ..graph import ops
from ..graph.nodes import Graph, Node
from ..graph.primitive import Primitive
from ..graph.strided import Strided
from ..schedule.target import BLOCK_THREADS, Target

_CHUNK_OF_A_COLUMN = 64
_FEWEST_CHUNKS = 4


def spread_long_rows(graph: Graph, target: Target) -> Graph:
    def build(new: Graph, node: Node, operands: tuple[Node, ...]) -> Node:
        if node.op is ops.SCAN:
            return _scanned(new, node.params[0], operands[0], node.params[1], target)
        made = new.rebuild(node, operands)
        is_few = node.op is ops.REDUCE and 1 < node.size < target.parallel_rows
        # Then it is a kernel of its own, which the schedule can split.
        is_split = is_few and operands[0].size > 2 * target.chunk_elements * node.size
        return new.apply(ops.KEPT, made) if is_split else made

    return graph.rewritten(build)


def _scanned(graph: Graph, fold: Primitive, node: Node, axis: int, target: Target) -> Node:
    """Gives a long scan as a short head, and whole chunks that each start from the total of all before them."""
    before, length, after = prod(node.shape[:axis]), node.shape[axis], prod(node.shape[axis + 1 :])
    threads, chunk = (BLOCK_THREADS, target.chunk_elements // 4) if after == 1 else (after, _CHUNK_OF_A_COLUMN)
    if length < _FEWEST_CHUNKS * chunk or not 0 < before * threads < target.parallel_rows * BLOCK_THREADS // 2:
        return graph.scan(fold, node, axis)
    count = length // chunk - 1
    first = length - count * chunk

    def stretch(extents: tuple[int, ...], start: int, whole: int) -> Strided:
        steps = (chunk * after, after)[-len(extents) :]
        return Strided((before, *extents, after), (whole * after, *steps, 1), start * after)

    head, body = stretch((first,), 0, length), stretch((count, chunk), first, length)
    head_total = graph.reduce(fold, graph.view(node, head), [1])
    body_totals = graph.reduce(fold, graph.view(node, stretch((count - 1, chunk), first, length)), [2])
    totals = graph.empty((before, count, after), node.dtype)
    totals = graph.update(totals, stretch((1,), 0, count), graph.reshape(head_total, (before, 1, after)))
    totals = graph.update(totals, stretch((count - 1,), 1, count), body_totals)
    starts = graph.reshape(_scanned(graph, fold, totals, 1, target), (before, count, 1, after))
    rest = graph.apply(fold, graph.broadcast(starts, body.shape), graph.scan(fold, graph.view(node, body), 2))
    result = graph.update(graph.empty(node.shape, node.dtype), head, graph.scan(fold, graph.view(node, head), 1))
    return graph.update(result, body, rest)
