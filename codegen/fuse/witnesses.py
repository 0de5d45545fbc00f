"""Lets a check of each element share the pass that uses those elements, as a gather uses its indices.

    before: check(max(outside(i))); y = x[clamped(i)]
    after:  y = x[clamped(i)], and each outside(i) that is not zero goes into one cell; check(cell)

No access rests on a check for its safety, so a check may wait until just before the next effect.
"""

from math import prod
from typing import NamedTuple

import numpy as np

from ..graph import ops
from ..graph.dtypes import UINT64, DType
from ..graph.nodes import Graph, Node, is_tiny
from ..graph.sizes import heuristic, hint, is_same
from ..graph.strided import Shape, Strided, dense_strides

_FEWEST_WITNESSES = 1 << 14


class _Witnesses(NamedTuple):
    node: Node
    shape: Shape  # of the gather, which may have a few channels for each


def check_in_passing(graph: Graph) -> Graph:
    nodes = graph.live_nodes()
    gathered = [node.shape for node in nodes if node.op is ops.GATHER]
    witnesses = {node: found for node in graph.effects if (found := _witnesses_of(node, gathered))}
    if not witnesses:
        return graph
    new, made, waiting = Graph(), dict[Node, Node](), list[tuple[Node, Node]]()
    new.names = graph.names
    cells = {check: new.fresh(new.const(0, _unsigned(found.node))) for check, found in witnesses.items()}

    def add_checks() -> None:
        for check, cell in waiting:
            new.origin = check.origin
            new.rebuild(check, (new.cast(new.apply(ops.BITCAST, cell, dtype=witnesses[check].node.dtype), UINT64),))
        waiting.clear()

    seen = {node for node in nodes if node.op is ops.INPUT}  # the versions of the caller's memory
    for node in nodes:
        if node.op.overwrites and node.operands[0] in seen:
            seen.add(node)
        if node not in witnesses and (node.op.is_effect or (node.op.overwrites and node in seen)):
            add_checks()
        new.origin = node.origin
        if found := witnesses.get(node):
            strides = (*dense_strides(found.node.shape), *[0] * (len(found.shape) - len(found.node.shape)))
            spread = new.view(made[found.node], Strided(found.shape, strides))
            bits = new.apply(ops.BITCAST, spread, dtype=cells[node].dtype)
            everywhere = Strided(found.shape, (0,) * len(found.shape))
            waiting.append((node, new.add(ops.UPDATE, (cells[node], bits), (everywhere, ops.MAXIMUM), bits.dtype, ())))
        else:
            made[node] = new.rebuild(node, tuple(made[operand] for operand in node.operands))
    add_checks()
    new.results = [made[node] for node in graph.results]
    return new


def _unsigned(node: Node) -> DType:
    return np.dtype(f"u{node.dtype.itemsize}")


@heuristic
def _witnesses_of(effect: Node, gathered: list[Shape]) -> _Witnesses | None:
    """Gives the integers of which a check takes the largest, if they are many and have the shape of a gather."""
    largest = effect.operands[0]
    if effect.op is not ops.CHECK or largest.op is not ops.REDUCE or largest.params[0] is not ops.MAXIMUM:
        return None
    found = largest.operands[0]
    while found.op is ops.CAST and found.dtype.itemsize == 8:
        found = found.operands[0]
    if found.dtype.kind not in "iu" or found.op is not ops.WHERE or hint(found.size) < _FEWEST_WITNESSES:
        return None
    rank = len(found.shape)
    fitting = (x for x in gathered if is_same(x[:rank], found.shape) and is_tiny(prod(x[rank:])))
    return next((_Witnesses(found, shape) for shape in fitting), None)
