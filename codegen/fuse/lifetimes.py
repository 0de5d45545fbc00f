"""Keeps temporaries from living much longer than they would under NumPy, whose order the graph has.

    before: p = a + 1; q = b + 1; a[:] = p; b[:] = q
    after:  p = a + 1; a[:] = p; q = b + 1; b[:] = q

That is `write_early`, for a graph with many outputs.
"""

from collections import Counter
from collections.abc import Container

from ..graph import ops
from ..graph.nodes import Graph, Node, is_excerpt
from ..graph.sizes import heuristic

# Fusing puts work off, and so holds on to what that work reads. This much may wait at any one kernel.
MOST_HELD_BYTES = 32 << 20
# A program with more outputs than this is walking through a list of arrays, and each is better done by itself.
_FEW_OUTPUTS = 16


def has_many_outputs(graph: Graph) -> bool:
    return len(graph.results) + len(graph.effects) > _FEW_OUTPUTS


def last_uses(nodes: list[Node], copies: Container[Node] = ()) -> dict[Node, int]:
    """Gives the time when NumPy would free each value. A view keeps its base alive, unless it is in `copies`."""
    last: dict[Node, int] = {}
    for node in reversed(nodes):
        until = last.get(node, node.time) if node.op is ops.VIEW and node not in copies else node.time
        for operand in node.operands:
            last[operand] = max(last.get(operand, 0), until)
    return last


def write_early(graph: Graph) -> Graph:
    """Moves writes to whole arguments from the end, where the tracer puts them, to the old contents' last read."""
    if not has_many_outputs(graph):
        return graph
    nodes, last_check = graph.live_nodes(), -1
    readers = [node for node in nodes if not node.op.overwrites]
    last_read, places = last_uses(readers), dict[Node, tuple[int, int]]()
    for node in nodes:
        places[node] = node.time, node.time
        if node.op is ops.UPDATE and node.operands[0].op is ops.INPUT:
            ready = max(places[operand][0] for operand in node.operands)
            places[node] = min(node.time, max(ready, last_check, last_read.get(node.operands[0], 0))), node.time
        last_check = node.time if node.op is ops.CHECK else last_check
    return graph.rewritten(Graph.rebuild, sorted(nodes, key=places.__getitem__))


class Holdings:
    """Counts what waits at each step of a partition, which is made from the last step to the first."""

    def __init__(self, nodes: list[Node]) -> None:
        self._excerpts = set(filter(is_excerpt, nodes))
        self._last_use = last_uses(nodes, self._excerpts)
        self._times: list[int] = []
        self._held: list[int] = []
        self._first_open = 0
        # These are computed straight from the inputs, so putting them off holds nothing.
        self._light: set[Node] = set()
        self._borrowed: set[Node] = set()  # versions of the caller's memory
        readers = Counter(operand for node in nodes for operand in set(node.operands))
        for node in nodes:
            if node.op is ops.INPUT or (node.op.overwrites and node.operands[0] in self._borrowed):
                self._borrowed.add(node)
            if node.op.is_given or not any(x.shape for x in (node, *node.operands)):
                self._light.add(node)
            elif node.op.is_elementwise or node.op in (ops.VIEW, ops.IOTA):
                shared = (x for x in node.operands if readers[x] > 1 and x.shape and x.op.is_elementwise)
                if self._light.issuperset(node.operands) and not any(shared):
                    self._light.add(node)

    def add_step(self, root: Node) -> None:
        self._times.append(root.time)
        self._held.append(0)

    @heuristic
    def add_stored(self, node: Node, last_step: int) -> None:
        if node in self._borrowed:
            return
        for step in range(max(last_step, self._first_open), len(self._times)):
            if self._times[step] <= self._last_use.get(node, self._times[0]):
                break
            self._held[step] += node.size * node.dtype.itemsize
            if self._held[step] > MOST_HELD_BYTES:
                self._first_open = step + 1

    def may_put_off(self, node: Node, step: int) -> bool:
        is_alias = node.op is ops.VIEW and node not in self._excerpts
        return step >= self._first_open or node in self._light or is_alias
