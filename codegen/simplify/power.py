"""Turns powers with a constant exponent into multiplies, a square root and a reciprocal.

    before: x ** 3                  after: x * x * x
    before: x ** -2                 after: (1 / x) * (1 / x)

A float exponent is listed only if the rounding errors of its chain add up to 4 ULP at most, and no intermediate
overflows or loses bits to underflow while the true result does not.
"""

from collections.abc import Callable

import numpy as np

from ..graph import ops
from ..graph.nodes import Graph, Node

_LARGEST_INTEGER_EXPONENT = 64


def expand_power(graph: Graph, base: Node, exponent: Node, fastmath: bool) -> Node | None:
    if exponent.op is not ops.CONST:
        return None
    value = exponent.value.item()
    if base.dtype.kind != "f":
        return _repeated(graph, base, value) if 0 <= value <= _LARGEST_INTEGER_EXPONENT else None
    if fastmath and abs(value) <= _LARGEST_INTEGER_EXPONENT and (2 * value).is_integer():
        factors = [_repeated(graph, base, int(abs(value)))] * (abs(value) != 0.5) + [graph.apply("sqrt", base)] * bool(
            value % 1
        )
        product = graph.apply("multiply", *factors) if len(factors) == 2 else factors[0]
        return _reciprocal(graph, product) if value < 0 else product
    expansion = FLOAT_EXPANSIONS.get(value)
    return expansion(graph, base) if expansion else None


def _repeated(graph: Graph, base: Node, count: int) -> Node:
    result = base if count else graph.const(1, base.dtype)
    for bit in bin(count)[3:]:
        result = graph.apply("multiply", result, result)
        if bit == "1":
            result = graph.apply("multiply", result, base)
    return result


def _reciprocal(graph: Graph, x: Node) -> Node:
    return graph.apply("divide", graph.const(1, x.dtype), x)


def _as_pow_sees_it(graph: Graph, x: Node) -> Node:
    """Turns -0.0 into 0.0 and -inf into inf, as pow does under a fractional exponent, and sqrt does not."""
    is_minus_infinity = graph.apply("equal", x, graph.const(-np.inf, x.dtype))
    unsigned_zero = graph.apply("add", x, graph.const(0, x.dtype))
    return graph.apply("where", is_minus_infinity, graph.const(np.inf, x.dtype), unsigned_zero)


def _root(graph: Graph, x: Node) -> Node:
    return graph.apply("sqrt", _as_pow_sees_it(graph, x))


def _minus_three_halves(graph: Graph, x: Node) -> Node:
    # x * sqrt(x) leaves the normal range while its reciprocal is still finite and not zero, so it is scaled inwards.
    x, margin = _as_pow_sees_it(graph, x), 2.0 ** (np.finfo(x.dtype).nmant + 4)
    one, down, up = (graph.const(value, x.dtype) for value in (1, 1 / margin, margin))
    scale = graph.apply("where", graph.apply("less", one, x), down, up)
    scaled = graph.apply("multiply", x, scale)
    return graph.apply("divide", scale, graph.apply("multiply", scaled, graph.apply("sqrt", x)))


FLOAT_EXPANSIONS: dict[float, Callable[[Graph, Node], Node]] = {
    0: lambda g, x: g.const(1, x.dtype),
    1: lambda g, x: x,
    2: lambda g, x: _repeated(g, x, 2),
    3: lambda g, x: _repeated(g, x, 3),
    4: lambda g, x: _repeated(g, x, 4),
    5: lambda g, x: _repeated(g, x, 5),
    -1: _reciprocal,
    -2: lambda g, x: _repeated(g, _reciprocal(g, x), 2),
    -3: lambda g, x: g.apply("divide", _repeated(g, _reciprocal(g, x), 2), x),
    0.5: _root,
    1.5: lambda g, x: g.apply("multiply", _as_pow_sees_it(g, x), _root(g, x)),
    2.5: lambda g, x: g.apply("multiply", _repeated(g, x, 2), _root(g, x)),
    0.25: lambda g, x: g.apply("sqrt", _root(g, x)),
    -0.5: lambda g, x: _reciprocal(g, _root(g, x)),
    -1.5: _minus_three_halves,
}
