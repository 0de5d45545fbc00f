"""Takes a change through an element-wise node, and gives the results of formulas their slopes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..codegen.graph import ops
from ..codegen.graph.nodes import Graph, Node
from ..codegen.graph.primitive import Primitive
from ..codegen.procedure.records import changes_of
from ..errors import Cause, UnsupportedError
from . import complex_slopes, slopes
from .complex_formulas import Pair
from .terms import Term

SLOPES: dict[Primitive, tuple[Callable[..., Any], ...]] = {**slopes.OF_PRIMITIVES, **complex_slopes.OF_PRIMITIVES}


def change_through(
    graph: Graph, node: Node, number: int, change: Node, recalled: Callable[[Node], Node] = lambda node: node
) -> Node:
    """Passes a change from one operand to the node, or back. The change may have the axes of a batch first."""

    def spread(value: Node) -> Term:
        return Term(graph, graph.broadcast(value, change.shape) if value.shape and change.shape else value)

    operands, given = list(map(recalled, node.operands)), Term(graph, change)
    if node.op.routes:
        passed: Term = node.op.routes[number](given, *map(spread, operands))
        return passed.node
    if node.op not in SLOPES:
        reason = "jitk cannot differentiate this: it makes a float from the bits of another"
        raise UnsupportedError(str(Cause(reason, "use arithmetic instead", node.origin)))
    result, dtype = Term(graph, recalled(node)), changes_of(node.dtype)
    slope = result.like(SLOPES[node.op][number](result, *(Term(graph, x) for x in operands)))
    passed = given.to(dtype).chain(spread(slope.to(dtype).node))
    if node.op is ops.SQRT:  # the root of a sum of squares has a kink at 0, where no curvature counts either
        is_kink = spread(result.node).equals(0) & given.equals(0)
        passed = passed.held().sloped(is_kink.pick(0, passed), 1)
    return passed.node


def with_own_slopes(name: str, results: Any, operands: Sequence[Any]) -> Any:
    """Gives a ufunc formula's results. If it would differentiate badly, the first gets its slopes from a table."""
    if type(operands[0]) is Pair and name in complex_slopes.OF_FORMULAS:
        value = complex_slopes.held(results)
        for operand, of_pairs in zip(operands, complex_slopes.OF_FORMULAS[name], strict=True):
            value = complex_slopes.sloped(value, operand, of_pairs(results, *operands))
        return value
    if type(operands[0]) is Pair and name == "absolute" and results.node.op is not ops.HYPOT:
        return results.held().sloped(operands[0].re.hypot(operands[0].im), 1)
    if name == "expit":  # in this form, it shares its exponential with its slope
        return slopes.logistic(*operands)
    if name not in slopes.OF_FORMULAS:
        return results
    first, *others = (result.held() for result in (results if type(results) is tuple else [results]))
    for operand, slope in zip(operands, slopes.OF_FORMULAS[name], strict=False):
        first = first.sloped(operand, slope(results, *operands))
    return (first, *others) if others else first
