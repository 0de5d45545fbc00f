"""Replaces costly operations by cheaper ones. It comes after the algebra, which reads the costly ones better.

before: x ** 3                  after: x * x * x
before: a * b + c               after: fma(a, b, c), under `fastmath` only
"""

from collections import Counter

import numpy as np

from ..graph import ops
from ..graph.nodes import Graph, Node
from .division import expand_floor_divide, expand_remainder
from .power import expand_power

_EXPANSIONS = {ops.FLOOR_DIVIDE: expand_floor_divide, ops.REMAINDER: expand_remainder}


def expand(graph: Graph, fastmath: bool) -> Graph:
    def build(new: Graph, node: Node, operands: tuple[Node, ...]) -> Node:
        made = None
        if node.op is ops.POWER:
            made = expand_power(new, operands[0], operands[1], fastmath)
        elif node.op in _EXPANSIONS:
            made = _EXPANSIONS[node.op](new, *operands)
        elif node.op is ops.DIVIDE and fastmath:
            made = _by_reciprocal(new, *operands)
        return new.broadcast(made, node.shape) if made else new.rebuild(node, operands)

    if fastmath:
        return _contract(graph.rewritten(build))
    return graph.rewritten(build) if any(node.op in (ops.POWER, *_EXPANSIONS) for node in graph.nodes) else graph


def _by_reciprocal(graph: Graph, x: Node, divisor: Node) -> Node | None:
    source = divisor.operands[0] if divisor.op is ops.VIEW else divisor
    if source.op is ops.CONST:
        is_normal = np.finfo(source.dtype).tiny <= abs(source.value) <= 1 / np.finfo(source.dtype).tiny
        return graph.apply("multiply", x, graph.const(1 / source.value, x.dtype)) if is_normal else None
    if source.size >= max(x.size, divisor.size) or x.op is ops.CONST:
        return None
    reciprocal = graph.apply("divide", graph.const(1, x.dtype), source)
    return graph.apply("multiply", x, reciprocal if source is divisor else graph.view(reciprocal, divisor.params[0]))


def _contract(graph: Graph) -> Graph:
    """Fuses products with one use into FMAs. No others: `x * s - max(x * s)` must see the same product twice."""
    uses = Counter([*graph.results, *(operand for node in graph.live_nodes() for operand in node.operands)])

    def build(new: Graph, node: Node, operands: tuple[Node, ...]) -> Node:
        for side in (0, 1) if node.op in (ops.ADD, ops.SUBTRACT) and node.dtype.kind == "f" else ():
            if (
                node.operands[side].op is ops.MULTIPLY
                and uses[node.operands[side]] == 1
                and operands[side].shape == node.shape
            ):
                terms = [*operands[side].operands, operands[1 - side]]
                if node.op is ops.SUBTRACT:
                    terms[0 if side else 2] = new.apply("negative", terms[0 if side else 2])
                return new.apply("fma", *terms)
        return new.rebuild(node, operands)

    return graph.rewritten(build)
