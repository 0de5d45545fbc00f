"""Takes `softmax(scores) @ values` a stretch of keys at a time, so that scores stay in cache however long the rows are.

    before: softmax(q @ k) @ v
    after:  for each stretch s: top, total, mean = merged with those of (q @ k[:, s]) and v[s]

Each step keeps the largest score so far, the sum of the exponentials below it, and the weighted mean of the values.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ..graph import ops
from ..graph.expressions import Expression, count_readers, expression_of
from ..graph.nodes import Graph, Node, viewed
from ..graph.primitive import Primitive
from ..graph.sizes import heuristic, is_below, is_same
from ..graph.strided import Strided
from ..machine import Machine

_STRIP_ROWS = 128
_FEWEST_STRETCHES, _MOST_STRETCHES = 8, 256
_MOST_OPERATIONS = 16


class _Scores(NamedTuple):
    expression: Expression
    product: Node  # one of its leaves


def attend_in_stretches(graph: Graph, machine: Machine) -> Graph:
    nodes = graph.live_nodes()
    if not (long := [node for node in nodes if node.op is ops.GEMM and _stretch(node, machine)]):
        return graph
    readers, new = count_readers(graph, nodes), dict[Node, Node]()
    found = {node: scores for node in long if (scores := _scores(node.operands[0], readers))}

    def build(into: Graph, node: Node, operands: tuple[Node, ...]) -> Node | None:
        return _in_stretches(into, found[node], operands[1], _stretch(node, machine), new) if node in found else None

    return graph.rewritten(build, made=new)


def _scores(weights: Node, readers: Counter[Node]) -> _Scores | None:
    """Gives what the weights are a softmax of, if that comes from one product and nothing else reads any of it."""
    softmax = _softmax(weights)
    # The exponentials and the scores have two readers each.
    if not softmax or sum(readers[step] for step in softmax) != len(softmax) + 2:
        return None
    expression = expression_of(softmax[-1], _MOST_OPERATIONS, lambda step: readers[step] == 1)
    products = [leaf for leaf in expression.leaves if leaf.op is ops.GEMM] if expression else []
    is_private = len(products) == 1 and (products[0] is softmax[-1] or readers[products[0]] == 1)
    return _Scores(expression, products[0]) if expression and is_private else None


@heuristic
def _stretch(product: Node, machine: Machine) -> int:
    """Gives the keys in one stretch; 0 unless the rows of the left operand are many, and too long for a strip."""
    *_, rows, keys = product.operands[0].shape
    stretch = max(machine.l2 // (_STRIP_ROWS * product.dtype.itemsize), 8)
    if not is_below(keys, _MOST_STRETCHES * stretch):  # their number is part of the plan
        return 0
    return stretch if _FEWEST_STRETCHES * stretch <= keys and rows >= _STRIP_ROWS else 0


def _softmax(weights: Node) -> list[Node] | None:
    """Gives the nodes of `e / e.sum()` with `e = exp(x - x.max())` along the last axis, and last `x`."""

    def against_fold(node: Node, op: Primitive, fold: Primitive) -> list[Node] | None:
        if node.op is not op:
            return None
        whole, spread = node.operands
        folded, view = viewed(spread)
        is_fold = folded.op is ops.REDUCE and (*folded.operands, *folded.params) == (
            whole,
            fold,
            (len(node.shape) - 1,),
        )
        each_row = Strided.dense((*folded.shape, 1)).broadcast_to(node.shape) if is_fold else None
        return [node, spread, folded, whole] if is_fold and is_same(view, each_row) else None

    outer = against_fold(weights, ops.DIVIDE, ops.ADD)
    inner = outer and outer[-1].op is ops.EXP and against_fold(outer[-1].operands[0], ops.SUBTRACT, ops.MAXIMUM)
    return [*outer, *inner] if outer and inner else None


def _cut(graph: Graph, node: Node, axis: int, start: int, stop: int) -> Node:
    if not node.shape:
        return node
    whole, shape = Strided.dense(node.shape), list(node.shape)
    shape[axis] = stop - start
    return graph.view(node, Strided(tuple(shape), whole.strides, start * whole.strides[axis]))


def _in_stretches(graph: Graph, source: _Scores, values: Node, stretch: int, new: dict[Node, Node]) -> Node:
    (queries, keys), dtype, apply = (new[x] for x in source.product.operands), values.dtype, graph.apply
    zero, one, last = graph.const(0, dtype), graph.const(1, dtype), len(values.shape) - 1

    def spread(row: Node, like: Node) -> Node:
        return graph.broadcast(graph.reshape(row, (*row.shape, 1)), like.shape)

    # A row that has seen only -inf has a finite top all the same, and a total of 0.
    top, total, mean = graph.const(np.finfo(dtype).min, dtype), zero, None
    count = int(values.shape[-2] // stretch)
    for number in range(count):
        edges = (
            number * stretch,
            values.shape[-2] if number + 1 == count else (number + 1) * stretch,
        )
        leaves = {leaf: _cut(graph, new[leaf], -1, *edges) for leaf in source.expression.leaves}
        leaves[source.product] = graph.gemm(queries, _cut(graph, keys, -1, *edges))
        origin, scores = graph.origin, source.expression.on(graph, leaves)
        graph.origin = origin
        higher = apply(ops.MAXIMUM, top, graph.reduce(ops.MAXIMUM, scores, [last]))
        terms = apply(ops.EXP, apply(ops.SUBTRACT, scores, spread(higher, scores)))
        earlier = apply(ops.MULTIPLY, total, apply(ops.EXP, apply(ops.SUBTRACT, top, higher)))
        top, total = higher, apply(ops.ADD, earlier, graph.reduce(ops.ADD, terms, [last]))
        # A row with no score at all comes out as 0 / 0, as it does in NumPy.
        divisor = total if number + 1 == count else apply(ops.MAXIMUM, total, one)
        kept = apply(ops.DIVIDE, earlier, divisor)
        part = graph.gemm(apply(ops.DIVIDE, terms, spread(divisor, terms)), _cut(graph, values, -2, *edges))
        mean = apply(ops.ADD, apply(ops.MULTIPLY, mean, spread(kept, part)), part) if mean else part
    assert mean
    return mean
