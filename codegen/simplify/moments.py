"""Takes a mean and a variance in one pass over an array that is too large for the caches.

    before: m = sum(x) / n; sum((x - m) ** 2)
    after:  one pass takes the moments of each chunk; both sums are then made from those

Each chunk is visited twice while it is in cache, for its own mean `c` and for its deviations from that. Then

    sum((x - m) ** 2) = sum((x - c) ** 2) + (c - m) * (2 * sum(x - c) + n * (c - m))

for any `m`. No large terms cancel, so it is as accurate as two passes (Chan, Golub and LeVeque, 1983).
"""

from math import prod
from typing import NamedTuple

import numpy as np

from ..graph import ops
from ..graph.dtypes import FLOAT32, FLOAT64
from ..graph.nodes import Graph, Node, viewed
from ..graph.sizes import heuristic, is_below, rounded_up
from ..graph.strided import Strided
from ..machine import CACHE_LINE, Machine

_FEWEST_ROWS = 32


class _Chunks(NamedTuple):
    """Holds the moments of some chunks. Each array has a row for each chunk."""

    length: Node
    means: Node
    residues: Node  # the sums of the deviations, which rounding alone keeps from 0
    squares: Node
    sums: Node  # last, since the kernel of the mean reads it and so cannot take in the others


def take_moments_together(graph: Graph, machine: Machine) -> Graph:
    nodes = graph.live_nodes()
    sums = {(node.operands[0], node.params): node for node in nodes if node.op is ops.REDUCE}
    first_passes: dict[Node, tuple[Node, Node]] = {}  # by sum of squares: the plain sum, and the centre
    for node in sums.values():
        x, centre = _deviation(node) or (node, node)
        if (total := sums.get((x, node.params))) and total.time < centre.time and _chunk_rows(total, machine):
            first_passes[node] = total, centre
    if not first_passes:
        return graph
    totals, new, chunks = {total for total, _ in first_passes.values()}, dict[Node, Node](), dict[Node, list[_Chunks]]()

    def build(into: Graph, node: Node, operands: tuple[Node, ...]) -> Node | None:
        if node in totals:
            chunks[node] = _in_chunks(into, operands[0], node.size, _chunk_rows(node, machine))
            return _added(into, [part.sums for part in chunks[node]], node)
        if node in first_passes:
            total, centre = first_passes[node]
            row = into.view(new[centre], Strided.dense((node.size,))) if centre.shape else new[centre]
            return _added(into, [_about(into, part, row) for part in chunks[total]], node)
        return None

    return graph.rewritten(build, made=new)


def _deviation(node: Node) -> tuple[Node, Node] | None:
    """Gives the `x` and the `m` of `sum((x - m) ** 2)` over leading axes, along which `m` does not vary."""
    (square,), (fold, axes) = node.operands, node.params
    if fold is not ops.ADD or node.dtype not in (FLOAT32, FLOAT64) or axes != tuple(range(len(axes))):
        return None
    if square.op is not ops.MULTIPLY or len(set(square.operands)) > 1 or square.operands[0].op is not ops.SUBTRACT:
        return None
    x, centre = square.operands[0].operands
    is_constant = not centre.shape or (centre.op is ops.VIEW and not any(centre.params[0].strides[: len(axes)]))
    return (x, centre) if is_constant and x.shape else None


@heuristic
def _rows_in_cache(total: Node, machine: Machine) -> int:
    """Gives the rows that fit in cache; 0 if all do. A column takes a line of L1 for each of its elements."""
    (x,), columns = total.operands, total.size
    if 2 * x.size * x.dtype.itemsize <= machine.own_l3:
        return 0
    if columns == 1:
        return machine.l1 // (2 * x.dtype.itemsize)
    return min(max(machine.l1 // 2 // rounded_up(columns), _FEWEST_ROWS), machine.l1 // (2 * CACHE_LINE))


def _chunk_rows(total: Node, machine: Machine) -> int:
    """Gives the rows of one chunk; 0 if two passes cost no more, or the chunks would have to be copied."""
    (x,), leading, rows = total.operands, len(total.params[1]), _rows_in_cache(total, machine)
    if not rows or (leading > 1 and not (viewed(x)[0].op.is_memory and viewed(x)[1].is_dense())):
        return 0
    return rows if is_below(2 * max(rows, machine.l1 // CACHE_LINE) - prod(x.shape[:leading]), 0) else 0


def _in_chunks(graph: Graph, x: Node, columns: int, rows: int) -> list[_Chunks]:
    """Takes the moments of each chunk of rows. The last chunk takes the remainder too."""
    count = x.size // columns // rows - 1
    parts = []
    for number, length, first in ((count, rows, 0), (1, x.size // columns - count * rows, count * rows)):
        part = graph.view(x, Strided((number, length, columns), (rows * columns, columns, 1), first * columns))
        sums, size = graph.reduce(ops.ADD, part, [1]), graph.cast(graph.number(length), x.dtype)
        means = graph.apply(ops.DIVIDE, sums, size)
        deviations = graph.apply(ops.SUBTRACT, part, graph.view(means, Strided(part.shape, (columns, 0, 1))))
        terms = deviations, graph.apply(ops.MULTIPLY, deviations, deviations)
        moments = [means, *(graph.reduce(ops.ADD, term, [1]) for term in terms), sums]
        parts.append(_Chunks(size, *(graph.apply(ops.KEPT, moment) for moment in moments)))
    return parts


def _about(graph: Graph, chunks: _Chunks, centre: Node) -> Node:
    """Gives each chunk's sum of squares about the centre. Rounding must not take it below 0, nor an overflow to NaN."""
    apply, dtype = graph.apply, centre.dtype
    shift = apply(ops.SUBTRACT, chunks.means, graph.broadcast(centre, chunks.means.shape))
    pull = apply(ops.ADD, apply(ops.ADD, chunks.residues, chunks.residues), apply(ops.MULTIPLY, chunks.length, shift))
    moved = apply(ops.MAXIMUM, apply(ops.MULTIPLY, shift, pull), graph.const(np.finfo(dtype).min, dtype))
    return apply(ops.MAXIMUM, apply(ops.ADD, chunks.squares, moved), graph.const(0, dtype))


def _added(graph: Graph, parts: list[Node], like: Node) -> Node:
    whole, last = parts
    return graph.reshape(
        graph.apply(ops.ADD, graph.reduce(ops.ADD, whole, [0]), graph.reshape(last, last.shape[1:])), like.shape
    )
