"""Applies each primitive to a batch of operands.

That is `vmap`'s rule for it, the tangent of a linear one, and what it becomes when a loop around it is raised.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple, Protocol

from . import ops
from .nodes import Graph, Node, is_blocked_product, viewed
from .sizes import is_same
from .strided import Shape, Strided, dense_strides


class HasGraph(Protocol):
    @property
    def graph(self) -> Graph: ...


class Operand(NamedTuple):
    node: Node
    is_batched: bool = True


def batched_view(view: Strided, batch: Shape, step: int) -> Strided:
    return Strided(batch + view.shape, tuple(step * own for own in dense_strides(batch)) + view.strides, view.offset)


class Batcher:
    def __init__(self, owner: HasGraph, batch: Shape) -> None:
        self.owner, self.batch = owner, batch
        self._versions: set[Node] = set()  # that it has made, and that nothing overwrites yet

    def spread(self, operand: Operand, shape: Shape) -> Node:
        """Gives the operand with the batch's axes and then this shape, which it has or is a single element for."""
        graph, (node, is_batched) = self.owner.graph, operand
        if is_batched and len(node.shape) < len(self.batch + shape):
            node = graph.reshape(node, self.batch + (1,) * len(shape))
        return graph.broadcast(node, self.batch + shape)

    def _or_single(self, operand: Operand, shape: Shape) -> Node:
        return self.spread(operand, shape) if operand.node.shape else operand.node

    def applied(self, node: Node, operands: Sequence[Operand]) -> Node:
        graph, op, batch, axes = self.owner.graph, node.op, self.batch, len(self.batch)
        if op in (ops.COMMIT, ops.VARIABLE, ops.FRESH, ops.KEPT):
            return operands[0].node
        if op.is_elementwise:
            return graph.apply(op, *(self._or_single(x, node.shape) for x in operands), dtype=node.dtype)
        source, step = operands[0].node, node.operands[0].size * operands[0].is_batched
        if op is ops.VIEW:
            return graph.view(source, batched_view(node.params[0], batch, step))
        if op is ops.GATHER:
            return graph.gather(
                source, batched_view(node.params[0], batch, step), self._or_single(operands[1], node.shape)
            )
        if op is ops.STACK:
            return graph.stack([self.spread(x, node.operands[0].shape) for x in operands], axes + node.params[0])
        if op is ops.REDUCE:
            fold, folded = node.params[0], [axes + axis for axis in node.params[1]]
            return (fold is ops.ADD and contracted(graph, source, folded)) or graph.reduce(fold, source, folded)
        if op is ops.ORDERED_SUM:
            terms, start = (self.spread(x, own.shape) for x, own in zip(operands, node.operands, strict=True))
            return graph.ordered_sum(terms, start, [axes + axis for axis in node.params[1]])
        if op is ops.SCAN:
            return graph.scan(node.params[0], source, axes + node.params[1])
        if op is ops.TOPK:
            return graph.topk(source, node.params[0])
        if op is ops.GEMM:
            return self._product(node, *operands)
        return self._updated(node, *operands)

    def _product(self, node: Node, left: Operand, right: Operand) -> Node:
        """Gives the matrix products of a batch. A right operand that all examples share is packed once."""
        graph, batch, (a, b) = self.owner.graph, self.batch, node.operands
        if batch and len(node.shape) == 2 and not right.is_batched:
            rows = graph.reshape(left.node, (prod(batch) * a.shape[0], a.shape[1]))
            return graph.reshape(graph.gemm(rows, right.node), batch + node.shape)
        return graph.gemm(self.spread(left, a.shape), self.spread(right, b.shape))

    def _updated(self, node: Node, base: Operand, value: Operand, offsets: Operand | None = None) -> Node:
        graph, (view, combine) = self.owner.graph, node.params
        version, place = self.spread(base, node.shape), batched_view(view, self.batch, node.size)
        if version in self._versions:
            self._versions.remove(version)
        else:
            version = graph.fresh(version)
        values = self.spread(value, view.shape)
        if offsets:
            made = graph.scatter(version, place, values, self._or_single(offsets, view.shape), combine)
        else:
            made = graph.update(version, place, values)
        self._versions.add(made)
        return made


def contracted(graph: Graph, terms: Node, folded: Sequence[int]) -> Node | None:
    """Gives a sum of products as a matrix product, where a batch has made a matrix of a vector."""
    if terms.op not in (ops.MULTIPLY, ops.CHAIN) or not all(factor.shape for factor in terms.operands):
        return None
    shape, ((a, a_view), (b, b_view)) = terms.shape, map(viewed, terms.operands)
    kept = [axis for axis in range(len(shape)) if axis not in folded]
    rows = [axis for axis in kept if is_same(b_view.strides[axis], 0)]
    columns = [axis for axis in kept if is_same(a_view.strides[axis], 0) and axis not in rows]
    shared = [axis for axis in kept if axis not in rows + columns]
    count, height, depth, width = (prod(shape[axis] for axis in axes) for axes in (shared, rows, folded, columns))
    if not is_blocked_product(terms.dtype, height, depth, width):
        return None
    left = graph.reshape(graph.view(a, a_view.take_axes([*shared, *rows, *folded])), (count, height, depth))
    right = graph.reshape(graph.view(b, b_view.take_axes([*shared, *folded, *columns])), (count, depth, width))
    if not shared:
        left, right = (graph.reshape(factor, factor.shape[1:]) for factor in (left, right))
    order = shared + rows + columns
    made = Strided(own := tuple(shape[axis] for axis in order), dense_strides(own))
    return graph.view(graph.gemm(left, right), made.take_axes(map(order.index, kept)))
