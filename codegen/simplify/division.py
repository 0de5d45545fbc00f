"""Turns integer division by a constant into a product with its scaled reciprocal (Granlund and Montgomery, 1994).

before: x // 10, for a uint32
after:  multiply_high(x, 0xCCCCCCCD) >> 3
"""

import numpy as np

from ..graph import ops
from ..graph.nodes import Graph, Node


def expand_floor_divide(graph: Graph, x: Node, divisor: Node) -> Node | None:
    if x.dtype.kind == "f" or divisor.op is not ops.CONST or divisor.value < 3:
        return None
    dtype = np.dtype(f"{x.dtype.kind}{max(x.dtype.itemsize, 2)}")  # no CPU multiplies vectors of bytes
    quotient = _unsigned if dtype.kind == "u" else _signed
    return graph.cast(quotient(graph, graph.cast(x, dtype), int(divisor.value)), x.dtype)


def expand_remainder(graph: Graph, x: Node, divisor: Node) -> Node | None:
    quotient = expand_floor_divide(graph, x, divisor)
    return quotient and graph.apply("subtract", x, graph.apply("multiply", quotient, divisor))


def _with(graph: Graph, op: str, x: Node, constant: int) -> Node:
    return graph.apply(op, x, graph.const(constant, x.dtype))


def _unsigned(graph: Graph, x: Node, divisor: int) -> Node:
    bits, shift = 8 * x.dtype.itemsize, (divisor - 1).bit_length()
    factor = -(-(1 << bits + shift - 1) // divisor)
    if factor * divisor - (1 << bits + shift - 1) <= 1 << shift - 1:
        return _with(graph, "right_shift", _with(graph, "multiply_high", x, factor), shift - 1)
    # The factor needs one bit more than the type. That bit stands for `x` itself, which is added without a carry.
    high = _with(graph, "multiply_high", x, (1 << bits + shift) // divisor + 1 - (1 << bits))
    halved = graph.apply("add", high, _with(graph, "right_shift", graph.apply("subtract", x, high), 1))
    return _with(graph, "right_shift", halved, shift - 1)


def _signed(graph: Graph, x: Node, divisor: int) -> Node:
    """Divides a signed x. If it is negative, `x // d` is `~(~x // d)`: the top bit is clear, and the factor fits."""
    bits, shift = 8 * x.dtype.itemsize, (divisor - 1).bit_length() - 1
    sign = _with(graph, "right_shift", x, bits - 1)
    size = graph.cast(graph.apply("bitwise_xor", x, sign), np.dtype(f"u{x.dtype.itemsize}"))
    high = _with(graph, "multiply_high", size, (1 << bits + shift) // divisor + 1)
    return graph.apply("bitwise_xor", graph.cast(_with(graph, "right_shift", high, shift), x.dtype), sign)
