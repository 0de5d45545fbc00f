"""Makes a batch of a matrix product whose result is too small to share among threads, but whose sums are long.

The chunks depend on extents alone, so the bits of the result do not depend on the number of threads.
"""

from ..graph import ops
from ..graph.nodes import Graph, Node
from ..graph.sizes import heuristic, larger
from ..graph.strided import Strided

_CHUNK = 768  # terms; two blocks of the routine
_FEWEST_CHUNKS = 4
_WIDEST = 96


@heuristic
def _is_deep(node: Node) -> bool:
    is_plain = node.op is ops.GEMM and len(node.shape) == 2
    return is_plain and node.operands[0].shape[1] >= _FEWEST_CHUNKS * _CHUNK and larger(*node.shape) <= _WIDEST


def _in_chunks(graph: Graph, left: Node, right: Node) -> Node:
    """The last chunk takes the remainder too, so that it is never tiny."""
    (rows, terms), columns = left.shape, right.shape[1]
    if terms < _FEWEST_CHUNKS * _CHUNK:  # an export keeps this guard, and not the heuristic's
        return graph.gemm(left, right)
    count = terms // _CHUNK - 1
    cut = count * _CHUNK
    lefts = graph.view(left, Strided((count, rows, _CHUNK), (_CHUNK, terms, 1)))
    rights = graph.view(right, Strided((count, _CHUNK, columns), (_CHUNK * columns, columns, 1)))
    last_left = graph.view(left, Strided((rows, terms - cut), (terms, 1), cut))
    last_right = graph.view(right, Strided((terms - cut, columns), (columns, 1), cut * columns))
    return graph.apply(
        ops.ADD, graph.reduce(ops.ADD, graph.gemm(lefts, rights), [0]), graph.gemm(last_left, last_right)
    )


def split_deep_products(graph: Graph) -> Graph:
    if not (deep := set(filter(_is_deep, graph.live_nodes()))):
        return graph
    return graph.rewritten(
        lambda new, node, operands: _in_chunks(new, *operands) if node in deep else new.rebuild(node, operands)
    )
