"""Tells a matrix product how far into each row anyone looks, so that it can leave out the rest.

    before: where(mask, a @ b, c)
    after:  where(mask, gemm(a, b, reach), c), where a row's reach ends at its last true element of the mask

That halves the scores under a causal mask, and the product of a matrix with its own transpose.
"""

from collections import Counter

from ..graph import ops
from ..graph.dtypes import INT32
from ..graph.expressions import count_readers
from ..graph.nodes import Graph, Node, viewed
from ..graph.sizes import heuristic, is_below, is_same
from ..graph.strided import Strided

_NARROWEST_MIRRORED, _NARROWEST_MASKED = 32, 128
# The multiply-adds that repay the mirroring of an element, and a look at an element of a mask.
_MIRRORING_COST, _SEARCHING_COST = 128, 32
_LONGEST_EPILOGUE = 8
_WIDEST = 1 << 31  # a reach has 32 bits, for twice the lanes


def skip_unread_columns(graph: Graph) -> Graph:
    nodes = graph.live_nodes()
    if not any(node.op is ops.GEMM for node in nodes):
        return graph
    readers = count_readers(graph, nodes)
    new: dict[Node, Node] = {}

    def build(into: Graph, node: Node, operands: tuple[Node, ...]) -> Node | None:
        for arm in (1, 2) if node.op is ops.WHERE and node.operands[0].shape else ():
            path = _path_to_product(node.operands[arm], readers, _LONGEST_EPILOGUE)
            if (
                path
                and node.operands[1] is not node.operands[2]
                and _repays_a_search(path[0], node.operands[0])
                and is_below(node.shape[-1], _WIDEST)
            ):
                # The product moves down to here, since the mask may be made after it.
                into.origin = path[0].origin
                reach = _reach(into, operands[0], is_inverted=arm == 2)
                if new[path[0]].op is ops.GEMM and new[path[0]].operands[2:]:  # under two masks
                    reach = into.apply(ops.MINIMUM, reach, new[path[0]].operands[2])
                new[path[0]] = into.gemm(*(new[operand] for operand in path[0].operands), reach)
                for step in [*path[1:], node]:
                    into.origin = step.origin
                    new[step] = into.rebuild(step, tuple(new[operand] for operand in step.operands))
                return new[node]
        return _mirrored(into, *operands) if _is_symmetric(node) else None

    return graph.rewritten(build, made=new)


def _path_to_product(node: Node, readers: Counter[Node], most: int) -> list[Node]:
    """Gives a product and the element-wise steps from it to `node`, if nothing else reads any of them."""
    if readers[node] > 1 or not most or not node.shape:
        return []
    if node.op is ops.GEMM:
        return [node]
    paths = (_path_to_product(operand, readers, most - 1) for operand in node.operands if node.op.is_elementwise)
    return next(([*path, node] for path in paths if path), [])


def _unrepeated(view: Strided) -> Strided:
    """Gives the view without the repeats along its leading axes."""
    extents = (extent if stride else 1 for extent, stride in zip(view.shape[:-1], view.strides, strict=False))
    return view._replace(shape=(*extents, view.shape[-1]))


@heuristic
def _repays_a_search(product: Node, mask: Node) -> bool:
    view = _unrepeated(viewed(mask)[1])
    return (
        product.shape[-1] >= _NARROWEST_MASKED
        and view.strides[-1] != 0
        and product.size * product.operands[0].shape[-1] >= _SEARCHING_COST * view.size
    )


def _numbered(graph: Graph, shape: tuple[int, ...], axis: int) -> Node:
    """Gives each element's place along an axis, counted from 1."""
    strides = [0] * len(shape)
    strides[axis] = 1
    places = graph.apply(ops.ADD, graph.iota(shape[axis], INT32), graph.const(1, INT32))
    return graph.view(places, Strided(shape, tuple(strides)))


def _reach(graph: Graph, mask: Node, is_inverted: bool) -> Node:
    source, view = viewed(mask)
    own = graph.view(source, _unrepeated(view))
    arms = _numbered(graph, own.shape, -1), graph.const(0, INT32)
    needed = graph.apply(ops.WHERE, own, *(arms[::-1] if is_inverted else arms))
    return graph.broadcast(graph.reduce(ops.MAXIMUM, needed, [len(own.shape) - 1]), mask.shape[:-1])


def _swapped(view: Strided) -> Strided:
    last = len(view.shape) - 1
    return view.take_axes([*range(last - 1), last, last - 1])


@heuristic
def _repays_mirroring(product: Node) -> bool:
    return product.shape[-1] >= _NARROWEST_MIRRORED and product.operands[0].shape[-1] >= _MIRRORING_COST


def _is_symmetric(node: Node) -> bool:
    if node.op is not ops.GEMM:
        return False
    (left, rows), (right, columns) = map(viewed, node.operands)
    return (
        left is right
        and is_same(_swapped(rows), columns)
        and _repays_mirroring(node)
        and is_below(node.shape[-1], _WIDEST)
    )


def _mirrored(graph: Graph, left: Node, right: Node) -> Node:
    shape = (*left.shape[:-1], right.shape[-1])
    lower = graph.gemm(left, right, _numbered(graph, shape[:-1], -1))
    is_lower = graph.apply(ops.LESS_EQUAL, _numbered(graph, shape, -1), _numbered(graph, shape, -2))
    return graph.apply(ops.WHERE, is_lower, lower, graph.view(lower, _swapped(Strided.dense(shape))))
