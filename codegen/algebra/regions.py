"""Finds the expressions that algebra may rewrite, and puts the cheaper forms in their place.

    before: a * b + a * c
    after:  a * (b + c)

Integer polynomials are exact even under wrap-around, and so is logic. Floats are taken only under `fastmath`.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..graph import ops
from ..graph.dtypes import DType
from ..graph.names import variables
from ..graph.nodes import Graph, Node, Origin
from .formula import Formula, Operation

_RING = frozenset({ops.ADD, ops.SUBTRACT, ops.MULTIPLY, ops.NEGATIVE, ops.POWER})
_OPERATIONS = {
    "b": frozenset({ops.BITWISE_AND, ops.BITWISE_OR, ops.BITWISE_XOR, ops.INVERT}),
    "i": _RING,
    "u": _RING,
    "f": _RING
    | {ops.DIVIDE, ops.SQRT, ops.ABSOLUTE, ops.EXP, ops.LOG, ops.SIN, ops.COS, ops.TAN, ops.SINH, ops.COSH, ops.TANH},
}
# These bound SymPy's work by size, so that the outcome does not depend on the machine's speed.
_MOST_OPERATIONS = 24
_LARGEST_FORMULA = 80
_LARGEST_TOTAL = 160

# Gives a cheaper formula, or None.
Algebra = Callable[[Formula], Formula | None]


class Rewrite(NamedTuple):
    origin: Origin | None
    before: Formula
    after: Formula
    names: tuple[str, ...]  # of the leaves


def rewrite_algebraically(graph: Graph, algebra: Algebra, fastmath: bool) -> tuple[Graph, list[Rewrite]]:
    answers: dict[Formula, Formula | None] = {}
    cheaper: dict[Node, tuple[Formula, list[Node]]] = {}
    rewrites, names, budget = dict[Formula, Rewrite](), dict[Node, str](), _LARGEST_TOTAL
    for root, members in _regions(graph, fastmath):
        formula, leaves = _as_formula(members)
        if formula not in answers:
            size = formula.written_size()
            is_wanted = size <= min(_LARGEST_FORMULA, budget) and _is_promising(formula)
            answers[formula], budget = algebra(formula) if is_wanted else None, budget - size * is_wanted
        if answer := answers[formula]:
            cheaper[root] = answer, leaves
            names = names or variables(graph)
            rewrites.setdefault(formula, Rewrite(root.origin, formula, answer, _names(names, leaves)))
    new: dict[Node, Node] = {}

    def build(into: Graph, node: Node, operands: tuple[Node, ...]) -> Node:
        if node in cheaper:
            answer, leaves = cheaper[node]
            made = answer.fold(
                [new[leaf] for leaf in leaves],
                lambda text: into.const(number(text, node.dtype), node.dtype),
                into.apply,
            )
            new[node] = into.broadcast(made, node.shape)
        else:
            new[node] = into.rebuild(node, operands)
        return new[node]

    return graph.rewritten(build) if cheaper else graph, list(rewrites.values())


def number(text: str, dtype: DType) -> Any:
    if dtype.kind in "iu":
        return np.array(int(text) % (1 << 8 * dtype.itemsize), f"u{dtype.itemsize}").view(dtype)[()]
    return dtype.type(text == "True" if dtype.kind == "b" else text)


def _is_algebraic(node: Node, fastmath: bool) -> bool:
    if node.op not in _OPERATIONS[node.dtype.kind]:
        return False
    if node.dtype.kind == "f":
        return fastmath and all(np.isfinite(x.value) for x in node.operands if x.op is ops.CONST)
    return node.op is not ops.POWER or (node.operands[1].op is ops.CONST and 0 <= node.operands[1].value <= 16)


def _regions(graph: Graph, fastmath: bool) -> list[tuple[Node, list[Node]]]:
    """Gives the roots of the expressions in program order, each with the nodes that serve it alone."""
    readers: defaultdict[Node, set[Node | None]] = defaultdict(set, {node: {None} for node in graph.results})
    regions: dict[Node, list[Node]] = {}
    for node in reversed(graph.live_nodes()):
        root = None
        if _is_algebraic(node, fastmath):
            root, *others = readers[node]
            if others or root is None or len(regions[root]) >= _MOST_OPERATIONS:
                root = node
            regions.setdefault(root, []).append(node)
        for operand in node.operands:
            readers[operand].add(root)
    return [(root, members[::-1]) for root, members in reversed(regions.items()) if len(members) > 1]


def _as_formula(members: list[Node]) -> tuple[Formula, list[Node]]:
    steps: dict[Node, Operation] = {}
    leaves: list[Node] = []
    for node in members:
        for operand in (operand for operand in node.operands if operand not in steps):
            if operand.op is ops.CONST:
                steps[operand] = "const", str(operand.value)
            else:
                steps[operand] = "array" if operand.shape else "scalar", len(leaves)
                leaves.append(operand)
        steps[node] = (node.op.name, *map(list(steps).index, node.operands))
    return Formula(members[-1].dtype.name, tuple(steps.values())), leaves


def _is_promising(formula: Formula) -> bool:
    """Says whether a formula may repay importing SymPy, which costs more than a compile.

    Exact algebra has little to find unless a value occurs twice.
    """
    uses = Counter(
        arg for op, *args in formula.steps if ops.ELEMENTWISE.get(op) in _RING | _OPERATIONS["b"] for arg in set(args)
    )
    repeats = any(count > 1 and formula.steps[position][0] != "const" for position, count in uses.items())
    return repeats or formula.dtype.startswith("float")


def _names(names: dict[Node, str], leaves: list[Node]) -> tuple[str, ...]:
    given = [names.get(leaf, "") for leaf in leaves]
    return tuple(name if name.isidentifier() and given.count(name) == 1 else f"t{n}" for n, name in enumerate(given))
