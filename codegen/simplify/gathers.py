"""Lets a gather of a few elements compute just those, and not the whole array that it picks them from.

before: exp(x)[picks]
after:  exp(x[picks])
"""

from ..graph import ops
from ..graph.dtypes import INT64
from ..graph.expressions import Expression, count_readers, expression_of
from ..graph.nodes import Graph, Node, viewed
from ..graph.sizes import heuristic
from ..graph.strided import Strided

# For each gathered element, in elements that are written and read in order.
_GATHERING_COST, _DIVIDING_COST = 8, 32
_MOST_OPERATIONS = 32


def compute_only_what_is_gathered(graph: Graph) -> Graph:
    nodes = graph.live_nodes()
    if not any(node.op is ops.GATHER and viewed(node.operands[0])[0].op.is_elementwise for node in nodes):
        return graph
    readers, new = count_readers(graph, nodes), dict[Node, Node]()

    def build(into: Graph, node: Node, operands: tuple[Node, ...]) -> Node | None:
        whole = viewed(node.operands[0])[0] if node.op is ops.GATHER else None
        source = whole and readers[whole] == readers[node.operands[0]] == 1 and expression_of(whole, _MOST_OPERATIONS)
        if source and source.work and _pays(node, source):
            where = _in_source(into, node.operands[0], node.params[0], operands[1])
            picked = {leaf: _gathered(into, new[leaf], *where) for leaf in source.leaves}
            return into.broadcast(source.on(into, picked), node.shape)
        return None

    return graph.rewritten(build, made=new)


@heuristic
def _pays(gather: Node, whole: Expression) -> bool:
    """Says whether gathering the leaves pays. Each must be stored; one large one may take the source's place."""
    size, views = whole.work[-1].size, [viewed(leaf) for leaf in whole.leaves if leaf.shape]
    stored = sum(source.size for source, _ in views if not source.op.is_memory)
    cost = sum(_GATHERING_COST + _DIVIDING_COST * (len(view.collapsed().shape) - 1) for _, view in views)
    return stored < 2 * size and gather.size * cost <= size


def _gathered(graph: Graph, leaf: Node, view: Strided, offsets: Node) -> Node:
    source = viewed(leaf)[0]
    return graph.gather(source, *_in_source(graph, leaf, view, offsets)) if source.shape else source


def _in_source(graph: Graph, leaf: Node, view: Strided, offsets: Node) -> tuple[Strided, Node]:
    """Gives the same elements, as a map and offsets into what the leaf is a view of."""
    source, inner = viewed(leaf)
    if source is leaf:
        return view, offsets
    # Each flat position is taken apart into an index of the view, from the last axis on.
    left = graph.apply(ops.ADD, graph.view(graph.iota(leaf.size, INT64), view), graph.cast(offsets, INT64))
    (extents, strides, start), position = inner.collapsed(), graph.const(0, INT64)
    for axis in reversed(range(len(extents))):
        index, extent = left, graph.number(extents[axis])
        if axis:
            left = graph.apply(ops.FLOOR_DIVIDE, index, extent)
            index = graph.apply(ops.SUBTRACT, index, graph.apply(ops.MULTIPLY, left, extent))
        if stride := strides[axis]:
            step = graph.apply(ops.MULTIPLY, index, graph.number(abs(stride)))
            position = graph.apply(ops.ADD if stride > 0 else ops.SUBTRACT, position, step)
    return Strided(view.shape, (0,) * len(view.shape), start), position
