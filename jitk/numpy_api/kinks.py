"""Restores second derivatives where a length is 0, as in `exp(-norm(x) ** 2)` or `cos(abs(x))` at the origin.

A length `r` has a kink there, and its slope counts as 0. So the chain rule loses the term `f''(0) * r**2 / 2` of a
function that is smooth. But `r**2` has no kink, and each step after `r` can be given its share of that term.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..codegen.graph import ops
from ..codegen.graph.nodes import Graph, Node
from ..codegen.simplify.rules import simplify_node
from .complex_formulas import Pair
from .derivatives import SLOPES, change_through
from .terms import Term

_FARTHEST = 16  # steps after a length


def past_kinks(results: Any, operands: Iterable[Any]) -> Any:
    """Gives the Terms or Pairs that one step makes of these operands, with its share of the lost term."""
    if isinstance(results, tuple):
        parts = [past_kinks(part, operands) for part in results]
        return Pair(*parts) if type(results) is Pair else tuple(parts)
    nodes = [term.node for operand in operands for term in (operand if type(operand) is Pair else [operand])]
    return Term(results.graph, _with_lost_terms(results.graph, results.node, nodes))


def has_lengths(graph: Graph) -> bool:
    return any(node.op in (ops.SQRT, ops.ABSOLUTE, ops.HYPOT) and node.dtype.kind == "f" for node in graph.nodes)


def node_past_kinks(graph: Graph, node: Node) -> Node:
    return _with_lost_terms(graph, node, list(node.operands)) if node.op in SLOPES else node


def _with_lost_terms(graph: Graph, step: Node, operands: list[Node]) -> Node:
    result, before = Term(graph, step), _elementwise_history(operands)
    for length in before if step.dtype.kind == "f" and step not in operands else ():
        if (square := _square_of(graph, length)) is None:
            continue
        rates = _changes(graph, before, {length: graph.const(1, length.dtype)})
        seeds = {x: _at_zero(graph, rates[x], length) for x in operands if x in rates}
        if all(seed.value == 0 for seed in seeds.values()) or not (slope := _change_in(graph, step, seeds)):
            continue
        if (curvature := _change_in(graph, slope, seeds)) and (found := _at_zero(graph, curvature, length)).value != 0:
            share = Term(graph, length).equals(0).pick(Term(graph, found).to(step.dtype) * 0.5, 0)
            result = result.sloped(square.to(step.dtype), share)
    return result.node


def _square_of(graph: Graph, node: Node) -> Term | None:
    """Gives the square of the node if that is a length that may be 0, and otherwise None."""
    operands = [Term(graph, operand) for operand in node.operands]
    if node.dtype.kind != "f":
        return None
    if node.op is ops.SQRT:
        is_shifted = node.operands[0].op is ops.ADD and any(x.value for x in node.operands[0].operands)
        return None if is_shifted else operands[0]
    if node.op is ops.ABSOLUTE:
        return _squared(operands[0])
    if node.op is ops.HYPOT:
        return _squared(operands[0]) + _squared(operands[1])
    if node.op is ops.VIEW and (whole := _square_of(graph, node.operands[0])):
        return Term(graph, graph.view(whole.node, node.params[0]))
    is_norm = node.op is ops.SLOPED and node.operands[0].op is ops.HELD
    if is_norm and (square := _square_of(graph, node.operands[0].operands[0])):
        # One that has only underflowed to 0 has a direction, along which nothing is lost.
        return square - Term(graph, node) * Term(graph, node)
    return None


def _squared(term: Term) -> Term:
    """Gives the square of a term, which may be a length itself."""
    node = term.node
    while node.op is ops.SLOPED and node.operands[0].op is not ops.HELD:
        node = node.operands[0]
    return _square_of(term.graph, node) or term * term


def _elementwise_history(roots: list[Node], stops: Iterable[Node] = ()) -> list[Node]:
    """Gives the roots and the values that last changed them, operands first."""
    found, latest, ends = set(roots), set(roots), set(stops)
    for _ in range(_FARTHEST):
        steps = (node for node in latest - ends if node.op.is_elementwise and not node.op.is_step)
        latest = {x for node in steps for x in node.changing_operands if x.dtype.kind == "f"} - found
        found |= latest
    return sorted(found, key=lambda node: node.time)


def _changes(graph: Graph, nodes: list[Node], seeds: dict[Node, Node]) -> dict[Node, Node]:
    changes = dict(seeds)
    for node in nodes:
        if node not in seeds and node.op.is_elementwise and (node.op.routes or node.op in SLOPES):
            moving = [(number, changes[x]) for number, x in enumerate(node.changing_operands) if x in changes]
            terms = [Term(graph, change_through(graph, node, *pair)).to(node.dtype) for pair in moving]
            if terms:
                changes[node] = sum(terms[1:], terms[0]).node
    return changes


def _change_in(graph: Graph, root: Node, seeds: dict[Node, Node]) -> Node | None:
    return _changes(graph, _elementwise_history([root], seeds), seeds).get(root)


def _at_zero(graph: Graph, root: Node, length: Node) -> Node:
    """Gives the root's value where the length is 0, which is often a constant."""
    new = {length: graph.const(0, length.dtype)}

    def rebuilt(node: Node, depth: int) -> Node:
        if node not in new and node.op.is_elementwise and not node.op.is_unique and node.time > length.time and depth:
            operands = tuple(rebuilt(operand, depth - 1) for operand in node.operands)
            op = ops.CHAIN if node.op is ops.MULTIPLY and node.dtype.kind == "f" else node.op
            new[node] = simplify_node(graph, graph.apply(op, *operands, dtype=node.dtype), operands)
        return new.get(node, node)

    return rebuilt(root, 4 * _FARTHEST)
