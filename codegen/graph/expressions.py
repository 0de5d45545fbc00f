"""Finds runs of element-wise work, which a pass can repeat on a part of their operands."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from .nodes import Graph, Node


class Expression(NamedTuple):
    work: list[Node]  # in order, so the root is last
    leaves: list[Node]  # what the work reads

    def on(self, graph: Graph, leaves: dict[Node, Node]) -> Node:
        """Repeats the same work on nodes of `graph`, and gives its root."""
        made = dict(leaves)
        for node in self.work:
            graph.origin = node.origin
            made[node] = graph.apply(node.op, *(made[operand] for operand in node.operands), dtype=node.dtype)
        return made[self.work[-1] if self.work else self.leaves[0]]


def expression_of(root: Node, most: int, is_inside: Callable[[Node], bool] = lambda _: True) -> Expression | None:
    """Gives the element-wise work on arrays that ends in `root`; None if that is over `most` operations."""
    work, leaves, pending = dict[Node, None](), dict[Node, None](), [root]
    for node in pending:
        if not (node.shape and node.op.is_elementwise and not node.op.is_unique and (node is root or is_inside(node))):
            leaves[node] = None
        elif node not in work:
            work[node] = None
            pending += node.operands
        if len(work) > most:
            return None
    return Expression(sorted(work, key=lambda node: node.time), list(leaves))


def count_readers(graph: Graph, nodes: list[Node]) -> Counter[Node]:
    """Counts the readers of each node. The caller is one reader of each result."""
    return Counter([*graph.results, *(operand for node in nodes for operand in set(node.operands))])
