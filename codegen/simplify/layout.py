"""Chooses the order in which the axes of temporaries lie in memory. A node that is turned is shown through a view.

Element-wise work and sums follow their operands. A loop over columns is raised to the form on the left, whose
temporaries would be stored transposed, and in which other passes would not find the rows and columns.

    before: reduce(exp(transpose(x)), axis 1)           after: reduce(exp(x), axis 0)

An array with a short last axis that is written one column at a time, as the populations of a lattice are, gets that
axis first. Each column is then contiguous.

    before: f[:, :, i] = roll(f[:, :, i])               after: f[i] = roll(f[i])
"""

from collections import Counter

from ..graph import ops
from ..graph.dtypes import INT64
from ..graph.nodes import TINY_EXTENT, Graph, Node, viewed
from ..graph.sizes import hint, is_same
from ..graph.strided import Shape, Strided

_MOST_PLANES = 32

Order = tuple[int, ...]


def _order_of(operands: tuple[Node, ...]) -> Order | None:
    """Gives the order of axes in memory that all operands without repeats share, unless that is the usual one."""
    orders = set()
    for operand in (operand for operand in operands if operand.shape):
        view = viewed(operand)[1]
        if 0 not in (strides := tuple(map(hint, view.strides))):
            orders.add(view._replace(strides=strides).memory_order())
    order = orders.pop() if len(orders) == 1 else None
    return order if order and list(order) != sorted(order) else None


def _is_in_one_column(view: Strided, width: int) -> bool:
    return all(is_same(stride % width, 0) for stride in view.strides)


def _planar_shapes(graph: Graph) -> set[Shape]:
    """Gives the shapes of the temporaries of which more than half of the columns are written one by one."""
    roots: dict[Node, Node] = {}
    columns = Counter[Node]()
    for node in (node for node in graph.nodes if node.op is ops.UPDATE and len(node.shape) > 1):
        root, width = roots.get(node.operands[0], node.operands[0]), node.shape[-1]
        roots[node] = root
        if root.op is ops.FRESH and type(width) is int and TINY_EXTENT < width <= _MOST_PLANES:
            is_whole = is_same(node.params[0].size * width, node.size)
            columns[root] += is_whole and len(node.operands) == 2 and _is_in_one_column(node.params[0], width)
    return {root.shape for root, count in columns.items() if 2 * count > root.shape[-1]}


def choose_layouts(graph: Graph) -> Graph:
    planar = _planar_shapes(graph)
    if not planar and not any(node.op is ops.VIEW and _order_of((node,)) for node in graph.nodes):
        return graph
    return graph.rewritten(_Turner(planar).build)


class _Turner:
    def __init__(self, planar: set[Shape]) -> None:
        self.planar = planar
        self.shown: dict[Node, Node] = {}  # the planar nodes, by the views that show them

    def build(self, graph: Graph, node: Node, operands: tuple[Node, ...]) -> Node:
        op = node.op
        if op is ops.VIEW:
            return graph.view(operands[0], node.params[0])
        if op in (ops.UPDATE, ops.GATHER) and operands[0] in self.shown:
            return self._in_planes(graph, node, operands)
        if op.is_elementwise and node.shape in self.planar:
            return self._showing(graph, self._turned(graph, node, operands, _last_first(node.shape)))
        is_movable = op is ops.REDUCE or (op.is_elementwise and not op.only_moves)
        if not (is_movable and (order := _order_of(operands))):
            return graph.rebuild(node, operands)
        kept = [axis for axis in order if op is not ops.REDUCE or axis not in node.params[1]]
        return graph.transpose(self._turned(graph, node, operands, order), list(map(kept.index, sorted(kept))))

    def _turned(self, graph: Graph, node: Node, operands: tuple[Node, ...], order: Order) -> Node:
        turned = [graph.transpose(operand, order) if operand.shape else operand for operand in operands]
        if node.op is ops.REDUCE:
            return graph.reduce(node.params[0], turned[0], list(map(order.index, node.params[1])))
        params = (len(graph.nodes),) if node.op.is_unique else node.params
        return graph.add(node.op, tuple(turned), params, node.dtype, tuple(node.shape[axis] for axis in order))

    def _showing(self, graph: Graph, planes: Node) -> Node:
        view = graph.transpose(planes, [*range(1, len(planes.shape)), 0])
        self.shown[view] = planes
        return view

    def _in_planes(self, graph: Graph, node: Node, operands: tuple[Node, ...]) -> Node:
        """Moves an update or a gather to the planar node; where that is not affine, to a copy in the usual order."""
        (shown, other, *_), view = operands, node.params[0]
        planes, width = self.shown[shown], shown.shape[-1]
        at = view.through(viewed(shown)[1]) if viewed(shown)[0] is planes else None
        if at and node.op is ops.UPDATE and len(operands) == 2:
            return self._showing(graph, graph.update(planes, at, other))
        if at and node.op is ops.GATHER and is_same(view.offset % width, 0) and _is_in_one_column(view, width):
            offsets, spread = viewed(other)
            rows, columns = (
                graph.apply(op, graph.cast(offsets, INT64), graph.const(width, INT64))
                for op in (ops.FLOOR_DIVIDE, ops.REMAINDER)
            )
            moved = graph.apply(ops.ADD, rows, graph.apply(ops.MULTIPLY, columns, graph.number(planes.size // width)))
            return graph.gather(planes, at, graph.view(moved, spread))
        return graph.rebuild(node, (graph.fresh(shown), *operands[1:]))


def _last_first(shape: Shape) -> Order:
    return (len(shape) - 1, *range(len(shape) - 1))
