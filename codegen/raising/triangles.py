"""Finds the loops over a triangle that are worth raising as the whole rectangle, under a mask.

    for a in 0..m:                                  sums = ordered_sum(view(x) * view(x), 0)
        for b in a..m:                              c = where(a <= b, sums, c)
            c[a, b] = c[b, a] = x[:, a] @ x[:, b]   c.T = where(a <= b, sums, c.T)

That doubles the work, so it pays only for a matrix product, whose blocked routine is many times as fast as a loop.
"""

from collections.abc import Iterable

from ..flow.dependence import extremes
from ..flow.ir import Assign, Extract, Loop, walk
from ..flow.values import Values
from ..graph import ops
from ..graph.nodes import Node, viewed
from ..graph.sizes import hint, is_same
from .lifted import Axes, Axis, Lifted, within_triangle

_FEWEST_TERMS = _FEWEST_COLUMNS = 32


def triangle_of(values: Values, loop: Loop, axes: Axes) -> tuple[Axis, tuple[int, int]] | None:
    """Gives the axis whose counter is one end of the loop, and the span of all that the loop ever goes over."""
    has_sum = any(isinstance(statement, Loop | Assign | Extract) for statement in walk(loop.body))
    if not (axes and has_sum and loop.step == axes[-1].loop.step == 1) or within_triangle(axes):
        return None
    (low, high), outer = loop.span, axes[-1].loop
    if not any(is_same(gap, 0) or is_same(gap, 1) for gap in (low - outer.symbol, outer.symbol - high)):
        return None
    lows, highs = (extremes(end, [outer], values.is_natural) for end in loop.span)
    is_wide = lows and highs and hint(highs[1] - lows[0]) >= _FEWEST_COLUMNS
    return (axes[-1], (lows[0], highs[1])) if lows and highs and is_wide else None


def holds_a_product(axis: Axis, used: Iterable[Lifted]) -> bool:
    """Says whether one of the values is a matrix product over the triangle."""
    nodes = (viewed(value.node)[0] for value in used if axis in value.axes and axis.beside in value.axes)
    return any(hint(_terms_of_product(node)) >= _FEWEST_TERMS for node in nodes)


def _terms_of_product(node: Node) -> int:
    if node.op is ops.GEMM:
        return node.operands[0].shape[-1]
    terms = node.operands[0] if node.op.folds and node.params[0] is ops.ADD else node
    is_product = terms.op is ops.MULTIPLY and all(factor.op is ops.VIEW for factor in terms.operands)
    return hint(terms.size) // max(hint(node.size), 1) if is_product else 0
