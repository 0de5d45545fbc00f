"""Simplifies exactly. Interning merges common sub-expressions and rewriting drops dead code; this does the rest.

    before: x * 1 + -y              after: x - y
    before: x / 4.0                 after: x * 0.25

Every rule holds bit for bit in IEEE arithmetic, signed zeros, infinities and NaN included. That is why `x + 0.0`,
`x * 0.0` and `x - x` stay as they are for floats.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..graph import ops
from ..graph.interpret import evaluate
from ..graph.nodes import Graph, Node, viewed
from ..graph.primitive import Primitive
from ..graph.sizes import is_same
from ..graph.strided import Strided

# A rule takes the graph and a node's operands, and gives a simpler node or something false.
Rule = Callable[..., Any]

_MARKS = (ops.HELD, ops.SLOPED)  # only derivatives need them


def _is(node: Node, value: Any) -> bool:
    """Says whether `node` is that constant; 0.0 and -0.0 differ."""
    return node.op is ops.CONST and node.params[0] == node.dtype.type(value).tobytes()


def _exact(node: Node) -> bool:
    return node.dtype.kind != "f"


def _all_bits(node: Node) -> bool:
    return _is(node, ops.BITWISE_AND.identity(node.dtype))


def _is_truth(node: Node) -> bool:
    """Says whether a node is a boolean that was made a number."""
    return node.op is ops.WHERE and _is(node.operands[1], 1) and _is(node.operands[2], 0)


def _has_exact_reciprocal(node: Node) -> bool:
    if node.op is not ops.CONST:
        return False
    fraction, exponent = math.frexp(abs(node.value))
    return fraction == 0.5 and abs(exponent) < np.finfo(node.dtype).maxexp - 2


def _log2(node: Node) -> int:
    """Gives the exponent of an integer constant that is a power of two above 1; otherwise 0."""
    value = int(node.value) if node.op is ops.CONST and _exact(node) else 0
    return value.bit_length() - 1 if value > 1 and value.bit_count() == 1 else 0


RULES: dict[Primitive, list[Rule]] = {
    ops.ADD: [
        lambda g, x, y: _is(y, -0.0) and x,
        lambda g, x, y: y.op is ops.NEGATIVE and g.apply("subtract", x, *y.operands),
    ],
    ops.SUBTRACT: [
        lambda g, x, y: _is(y, 0) and x,
        lambda g, x, y: _exact(x) and x is y and g.const(0, x.dtype),
        lambda g, x, y: y.op is ops.NEGATIVE and g.apply("add", x, *y.operands),
    ],
    ops.MULTIPLY: [
        lambda g, x, y: _is(y, 1) and x,
        lambda g, x, y: _exact(x) and _is(y, 0) and y,
        lambda g, x, y: x.dtype.kind != "u" and _is(y, -1) and g.apply("negative", x),
        lambda g, x, y: x is y and x.op in (ops.NEGATIVE, ops.ABSOLUTE) and g.apply("multiply", *x.operands * 2),
    ],
    # The sign of a derivative that is zero means nothing.
    ops.CHAIN: [
        lambda g, x, y: y.value == 0 and y,
        lambda g, x, y: _is(y, 1) and x,
        lambda g, x, y: y.op is ops.CONST and math.isfinite(y.value) and g.apply("multiply", x, y),
    ],
    ops.DIVIDE: [
        lambda g, x, y: _is(y, 1) and x,
        # A mean keeps its division, which costs little, so that one kernel serves every count.
        lambda g, x, y: (
            x.op is not ops.REDUCE
            and _has_exact_reciprocal(y)
            and g.apply("multiply", x, g.const(1 / y.value, y.dtype))
        ),
    ],
    ops.FLOOR_DIVIDE: [
        lambda g, x, y: _exact(x) and _is(y, 1) and x,
        lambda g, x, y: _log2(y) and g.apply("right_shift", x, g.const(_log2(y), y.dtype)),
    ],
    ops.REMAINDER: [
        lambda g, x, y: _log2(y) and g.apply("bitwise_and", x, g.const(y.value - 1, y.dtype)),
    ],
    ops.NEGATIVE: [lambda g, x: x.op is ops.NEGATIVE and x.operands[0]],
    ops.INVERT: [lambda g, x: x.op is ops.INVERT and x.operands[0]],
    ops.ABSOLUTE: [
        lambda g, x: x.dtype.kind == "u" and x,
        lambda g, x: x.op in (ops.NEGATIVE, ops.ABSOLUTE) and g.apply("absolute", *x.operands),
    ],
    ops.MAXIMUM: [lambda g, x, y: x is y and x],
    ops.MINIMUM: [lambda g, x, y: x is y and x],
    ops.BITWISE_AND: [
        lambda g, x, y: (x is y or _all_bits(y)) and x,
        lambda g, x, y: _is(y, 0) and y,
    ],
    ops.BITWISE_OR: [
        lambda g, x, y: (x is y or _is(y, 0)) and x,
        lambda g, x, y: _all_bits(y) and y,
    ],
    ops.NOT_EQUAL: [
        lambda g, x, y: _is_truth(x) and _is_truth(y) and g.apply("bitwise_xor", x.operands[0], y.operands[0])
    ],
    ops.BITWISE_XOR: [lambda g, x, y: _is(y, 0) and x],
    ops.WHERE: [
        lambda g, mask, x, y: x is y and x,
        lambda g, mask, x, y: mask.op is ops.CONST and (x if mask.value else y),
        lambda g, mask, x, y: mask.op is ops.INVERT and g.apply("where", *mask.operands, y, x),
    ],
}


def simplify(graph: Graph) -> Graph:
    def build(new: Graph, node: Node, operands: tuple[Node, ...]) -> Node:
        return new.broadcast(operands[0], node.shape) if node.op in _MARKS else simplify_node(new, node, operands)

    return graph.rewritten(build)


def without_slopes(graph: Graph, node: Node) -> Node:
    """Gives a scalar without the `held` or `sloped` around it, which only speaks of its derivative."""
    return node.operands[0] if node.op in _MARKS else node


def simplify_node(graph: Graph, node: Node, operands: tuple[Node, ...]) -> Node:
    if node.size == 0:
        return graph.empty(node.shape, node.dtype)
    if node.op is ops.VARIABLE:
        return operands[0]
    if node.op is ops.VIEW:
        return graph.view(operands[0], node.params[0])
    if node.op is ops.STACK and (view := _side_by_side(node, operands)):
        return graph.view(operands[0].operands[0], view)
    if not node.op.is_elementwise or node.op.is_unique:
        return graph.rebuild(node, operands)
    operands = tuple([_as_scalar(operand) for operand in operands])
    if all(operand.op is ops.CONST for operand in operands):
        scalar = graph.apply(node.op, *operands, dtype=node.dtype)
        simpler = graph.const(evaluate(scalar, [np.asarray(operand.value) for operand in operands]), node.dtype)
    else:
        simpler = _first_match(graph, node.op, operands) or graph.apply(node.op, *operands, dtype=node.dtype)
    return graph.broadcast(simpler, node.shape)


def _side_by_side(stack: Node, parts: tuple[Node, ...]) -> Strided | None:
    """Gives the one view that holds a stack's parts, if they are neighbours in an array, as a complex number's are."""
    (source, first), (axis,) = viewed(parts[0]), stack.params
    for number, part in enumerate(parts):
        if part.op is not ops.VIEW or part.operands[0] is not source:
            return None
        if not is_same(part.params[0], first._replace(offset=first.offset + number)):
            return None
    return Strided(stack.shape, (*first.strides[:axis], 1, *first.strides[axis:]), first.offset)


def _as_scalar(node: Node) -> Node:
    """Gives a broadcast scalar as the scalar itself, where rules can see it."""
    return node.operands[0] if node.op is ops.VIEW and not node.operands[0].shape else node


def _first_match(graph: Graph, op: Primitive, operands: tuple[Node, ...]) -> Node | None:
    for rule in RULES.get(op, ()):
        simpler = rule(graph, *operands) or (op.commutes and rule(graph, *reversed(operands)))
        if isinstance(simpler, Node):
            return simpler
    return None
