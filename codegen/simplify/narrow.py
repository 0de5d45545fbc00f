"""Does integer work in 32 bits where that must give the same, since a kernel's widest value sets its lanes."""

from math import prod

import numpy as np

from ..graph import ops
from ..graph.dtypes import INT32, INT64, UINT64
from ..graph.nodes import Graph, Node
from ..graph.sizes import is_below

_LIMIT = 1 << 31
_DEEPEST = 8
# The low bits of their results depend only on the low bits of their operands.
_KEEP_LOW_BITS = (ops.CAST, ops.VIEW, ops.COPY, ops.WHERE, ops.ADD, ops.SUBTRACT, ops.MULTIPLY, ops.BITWISE_XOR)


def narrow_integers(graph: Graph) -> Graph:
    if not any(node.dtype in (INT64, UINT64) and node.shape for node in graph.nodes):
        return graph

    def build(new: Graph, node: Node, operands: tuple[Node, ...]) -> Node | None:
        made = None
        if node.op is ops.GATHER:
            offsets = operands[1].shape and _wrapped(new, operands[1])
            made = new.rebuild(node, (operands[0], offsets)) if offsets and is_below(operands[0].size, _LIMIT) else None
        elif node.dtype not in (INT64, UINT64):
            pass
        elif node.op is ops.REDUCE and node.params[0] is ops.ADD and (most := _largest(operands[0])) < _LIMIT:
            terms = is_below(most * prod(operands[0].shape[axis] for axis in node.params[1]), _LIMIT) and _wrapped(
                new, operands[0]
            )
            made = new.cast(new.reduce(ops.ADD, terms, node.params[1]), node.dtype) if terms else None
        elif node.op in (ops.FLOOR_DIVIDE, ops.REMAINDER) and max(map(_largest, operands)) < _LIMIT:
            narrow = (_wrapped(new, operand) or new.cast(operand, INT32) for operand in operands)
            made = new.cast(new.apply(node.op, *narrow), node.dtype)
        elif node.op is ops.BITWISE_AND and _largest(node) < _LIMIT:
            # As in a hash: only the low bits of a product are kept.
            product, mask = sorted(operands, key=lambda operand: operand.op is not ops.MULTIPLY)
            if product.op is ops.MULTIPLY:
                *factors, mask = (_wrapped(new, x) or new.cast(x, INT32) for x in (*product.operands, mask))
                made = new.cast(new.apply(node.op, new.apply(ops.MULTIPLY, *factors), mask), node.dtype)
        return made

    return graph.rewritten(build)


def _largest(node: Node, depth: int = _DEEPEST) -> int:
    """Gives a bound on an integer that is never negative; the limit if there is none."""
    if node.op is ops.CONST:
        return int(node.value) if node.value >= 0 else _LIMIT
    if node.dtype.kind == "u" and node.dtype.itemsize < 4:
        return int(np.iinfo(node.dtype).max)
    if not depth or node.dtype.kind not in "iu" or (node.op is ops.CAST and node.dtype.itemsize < 4):
        return _LIMIT
    if node.op is ops.CAST or node.op in (ops.VIEW, ops.COPY):
        return _largest(node.operands[0], depth - 1)
    if node.op is ops.WHERE:
        return max(_largest(arm, depth - 1) for arm in node.operands[1:])
    return min(_largest(x, depth - 1) for x in node.operands) if node.op is ops.BITWISE_AND else _LIMIT


def _wrapped(graph: Graph, node: Node, depth: int = _DEEPEST) -> Node | None:
    """Gives the low 32 bits of an integer, if they can be had with no wider array on the way."""
    if node.op is ops.CONST:
        return graph.const(np.asarray(node.value).astype(INT32), INT32)
    if node.dtype.kind not in "iu" or not depth:
        return None
    if node.dtype.itemsize <= 4 or not node.shape:
        return graph.cast(node, INT32)
    is_short_shift = node.op is ops.RIGHT_SHIFT and max(map(_largest, node.operands)) < _LIMIT
    if node.op not in _KEEP_LOW_BITS and not is_short_shift:
        return None
    masks = node.operands[: node.op is ops.WHERE]
    parts = [part for x in node.operands[len(masks) :] if (part := _wrapped(graph, x, depth - 1))]
    if len(masks) + len(parts) < len(node.operands):
        return None
    if node.op is ops.VIEW:
        return graph.view(parts[0], node.params[0])
    return parts[0] if node.op in (ops.CAST, ops.COPY) else graph.apply(node.op, *masks, *parts)
