"""Bounds the integers of a raised loop. NumPy warns when a scalar wraps around, and a kernel raises no flag for that.

    c[i, j] += a[i, k] * b[k, j]        fits if  max(abs(c)) + count * max(abs(a)) * max(abs(b))  does

A bound takes one pass over the arrays that a value is made from, so it suits a loop that reads them many times.
"""

from math import prod

import numpy as np

from ..graph import ops
from ..graph.dtypes import FLOAT64
from ..graph.nodes import Graph, Node

WRAPPING = (ops.ADD, ops.SUBTRACT, ops.MULTIPLY, ops.NEGATIVE, ops.ABSOLUTE)
_COMBINED = {ops.ADD: ops.ADD, ops.SUBTRACT: ops.ADD, ops.MULTIPLY: ops.MULTIPLY}
_KEPT = (ops.VIEW, ops.COPY, ops.CAST, ops.NEGATIVE, ops.ABSOLUTE)
_DEEPEST = 40
_ROOM = 1 - 2**-30  # for the rounding of a bound


class Magnitudes:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.measured: set[Node] = set()  # the arrays that the bounds take a pass over

    def may_wrap(self, node: Node) -> Node:
        """Gives a boolean that is false only if none of the node's elements, or of its partial sums, wraps around."""
        graph = self.graph
        return graph.apply(
            ops.LESS, graph.const(np.iinfo(node.dtype).max * _ROOM, FLOAT64), self._bound(node, _DEEPEST)
        )

    def _bound(self, node: Node, depth: int) -> Node:
        graph, op = self.graph, node.op
        if node.dtype.kind == "u" and op in (ops.SUBTRACT, ops.NEGATIVE):
            return self._measured(node)
        if op in _COMBINED and depth:
            return graph.apply(_COMBINED[op], *(self._bound(operand, depth // 2) for operand in node.operands))
        if op is ops.REDUCE and node.params[0] is ops.ADD:
            count = graph.number(prod(node.operands[0].shape[axis] for axis in node.params[1]))
            return graph.apply(ops.MULTIPLY, graph.cast(count, FLOAT64), self._bound(node.operands[0], depth))
        if op is ops.WHERE and depth:
            return graph.apply(ops.MAXIMUM, *(self._bound(arm, depth // 2) for arm in node.operands[1:]))
        source = node.operands[0] if op in _KEPT else None
        if source and source.dtype.kind in "iu" and np.can_cast(source.dtype, node.dtype):
            return self._bound(source, depth)
        return self._measured(node)

    def _measured(self, node: Node) -> Node:
        self.measured.add(node)
        sizes = self.graph.apply(ops.ABSOLUTE, self.graph.cast(node, FLOAT64))
        return self.graph.reduce(ops.MAXIMUM, sizes, range(len(node.shape))) if node.shape else sizes
