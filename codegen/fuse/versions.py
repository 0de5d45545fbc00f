"""Keeps earlier versions of an array readable for as long as needed, since an update overwrites its base in place.

before: b = update(a, v); c = a + b
after:  old = fresh(a); b = update(a, v); c = old + b
"""

from ..graph import ops
from ..graph.nodes import Graph, Node


def overwriters(nodes: list[Node]) -> dict[Node, Node]:
    """Gives for each version the node that takes over its memory."""
    return {node.operands[0]: node for node in nodes if node.op.overwrites}


def separate_results(graph: Graph) -> Graph:
    """Gives each result memory of its own."""
    graph = graph.rewritten(Graph.rebuild)
    taken = set(overwriters(graph.nodes))
    for number, node in enumerate(graph.results):
        if node in taken or node.op in (ops.INPUT, ops.PARAM, ops.CONST, ops.COMMIT):
            graph.results[number] = graph.fresh(node)
        taken.add(node)
    return graph


def snapshot_late_reads(graph: Graph) -> Graph:
    """Copies each version that is still read after it is overwritten."""
    nodes = graph.live_nodes()
    overwriter = overwriters(nodes)

    def is_late(reader: Node, version: Node) -> bool:
        return version in overwriter and overwriter[version].time < reader.time

    read_late = {overwriter[version] for node in nodes for version in node.operands if is_late(node, version)}
    if not read_late:
        return graph
    snapshots: dict[Node, Node] = {}

    def build(new: Graph, node: Node, operands: tuple[Node, ...]) -> Node:
        if node in read_late:
            snapshots[node.operands[0]] = new.fresh(operands[0])
        pairs = zip(node.operands, operands, strict=True)
        return new.rebuild(node, tuple(snapshots[old] if is_late(node, old) else operand for old, operand in pairs))

    return graph.rewritten(build)


def deadlines(nodes: list[Node]) -> dict[Node, Node]:
    """Gives for each node the first overwrite of memory that it reads. It cannot be computed after that."""
    overwriter = overwriters(nodes)
    deadline: dict[Node, Node] = {}
    for node in nodes:
        if node.op.is_memory:
            continue
        candidates = (overwriter.get(operand) or deadline.get(operand) for operand in node.operands)
        if ahead := [candidate for candidate in candidates if candidate and candidate.time > node.time]:
            deadline[node] = min(ahead, key=lambda candidate: candidate.time)
    return deadline
