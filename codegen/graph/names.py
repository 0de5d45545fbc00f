"""Reads the user's names for values off the lines of source, for reports and for the generated C."""

import re

from . import ops
from .nodes import Graph, Node, Origin

UNNAMED = "tmp"
# One statement, and no keyword argument on a line of its own.
_ASSIGNMENT = re.compile(r"(\w+)(?:\[[^=]*\])?\s*[-+*/@]?=[^=;][^;]*(?<!,)")


def assigned_at(origin: Origin | None) -> str:
    """Gives the variable that a line assigns to, if it plainly does."""
    match = origin and _ASSIGNMENT.fullmatch(origin.text)
    return match[1] if origin and match and origin.text.count("(") >= origin.text.count(")") else ""


def variables(graph: Graph) -> dict[Node, str]:
    """Names the nodes. A line's variable is what a later line or the caller reads; its other nodes are parts."""
    nodes, escaping = graph.live_nodes(), set(graph.results)
    for node in reversed(nodes):
        is_passed_on = node in escaping and (node.op.only_moves or node.op is ops.STACK)
        escaping.update(x for x in node.operands if is_passed_on or x.origin != node.origin)
    assigned = {origin: assigned_at(origin) for origin in {node.origin for node in nodes}}
    names = {node: name if node in escaping else f"part of {name}" for node in nodes if (name := assigned[node.origin])}
    given = (node for node in nodes if node.op in (ops.INPUT, ops.PARAM))
    return names | {node: graph.names.get((node.op, node.params[0]), "in") for node in given}
