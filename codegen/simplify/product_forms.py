"""Puts matrix products into the form that the blocked routine is fastest on.

before: a @ b, with long sums and a small result
after:  sum(chunks(a) @ chunks(b), axis 0) + rest(a) @ rest(b)
"""

from collections import Counter
from collections.abc import Iterator

from ..graph import ops
from ..graph.nodes import Graph, Node, viewed
from ..graph.sizes import heuristic, hint, is_below, is_same, larger, rounded_up
from ..graph.strided import Strided

_FEWEST_CHUNKS = 4
# A chunk has this many terms for each row or column of the result, so that the partial results are small beside it.
_TERMS_PER_ROW = 6
_NARROWEST, _WIDEST = 128, 1024
_FEW_ROWS = 32


@heuristic
def _chunk_of(node: Node, is_computed: bool) -> int:
    """Gives the number of terms in a chunk of the product's sums; 0 if the product is better left whole."""
    terms, (rows, columns) = node.operands[0].shape[1], node.shape
    if terms >= _FEWEST_CHUNKS * _TERMS_PER_ROW * _NARROWEST and larger(rows, columns) <= _WIDEST:
        chunk = _TERMS_PER_ROW * rounded_up(larger(rows, columns, _NARROWEST))
    else:
        chunk = _TERMS_PER_ROW * _FEW_ROWS if is_computed and rows <= _FEW_ROWS and columns > _WIDEST else 0
    return chunk


def _is_rowwise(operand: Node, axis: int) -> bool:
    """Says whether the operand is all of an array, in which the terms of the sum are the rows."""
    source, view = viewed(operand)
    return is_same((view.offset, view.strides[axis] * view.shape[axis]), (0, source.size)) and view.covers(source.size)


def _parts(graph: Graph, operand: Node, axis: int, count: int, chunk: int, is_computed: bool) -> Iterator[Node]:
    """Gives a batch of `count` chunks along the axis, and what is left."""
    (whole, view), cut = viewed(operand), count * chunk
    step, other = view.strides[axis], view.shape[1 - axis]
    for first, terms in ((0, cut), (cut, view.shape[axis] - cut)):
        source, start, length = whole, view.offset + first * step, terms if first else chunk
        if is_computed:
            # Each part is stored by itself, so that nothing but the batch reads the chunks.
            source, start = graph.apply(ops.COPY, graph.view(whole, Strided((terms, step), (step, 1), start))), 0
        shape = (other, length) if axis else (length, other)
        one, batch = Strided(shape, view.strides, start), Strided((count, *shape), (chunk * step, *view.strides), start)
        yield graph.view(source, one if first else batch)


def keep_factors(graph: Graph) -> Graph:
    """Stores the computed factors of an ordered sum of products, since the blocked routine reads only memory.

    before: ordered_sum(view(alpha * a) * view(b), beta * c)
    after:  ordered_sum(view(kept(alpha * a)) * view(b), kept(beta * c))
    """
    if not any(node.op is ops.ORDERED_SUM for node in graph.nodes):
        return graph

    def kept(new: Graph, node: Node) -> Node:
        source, view = viewed(node)
        return node if source.op.is_memory or source.value == 0 else new.view(new.apply(ops.KEPT, source), view)

    def build(new: Graph, node: Node, operands: tuple[Node, ...]) -> Node:
        factors = operands[0].operands if node.op is ops.ORDERED_SUM and operands[0].op is ops.MULTIPLY else ()
        if not factors or not all(x.op is ops.VIEW and 0 in map(hint, x.params[0].strides) for x in factors):
            return new.rebuild(node, operands)
        return new.rebuild(node, (new.apply(ops.MULTIPLY, *(kept(new, x) for x in factors)), kept(new, operands[1])))

    return graph.rewritten(build)


def split_deep_products(graph: Graph) -> Graph:
    """Makes a batch of a matrix product whose sums are long and whose result is small.

    Threads can then share it, and an operand that is computed is made one chunk at a time, in cache, as it is packed.
    The chunks depend on extents alone, so the bits of the result do not depend on the number of threads.
    """
    nodes = graph.live_nodes()
    if not any(node.op is ops.GEMM and len(node.shape) == 2 for node in nodes):
        return graph
    uses = [graph.results, *(node.operands for node in nodes if node.op is not ops.VIEW)]
    readers = Counter(source for own in uses for source in {viewed(operand)[0] for operand in own})

    def is_computed(product: Node, side: int) -> bool:
        source = viewed(product.operands[side])[0]
        return source.op.is_elementwise and readers[source] == 1 and _is_rowwise(product.operands[side], 1 - side)

    def build(new: Graph, node: Node, operands: tuple[Node, ...]) -> Node:
        is_plain = node.op is ops.GEMM and len(node.shape) == 2
        chunk = _chunk_of(node, is_computed(node, 1)) if is_plain else 0
        if not chunk or not is_below(_FEWEST_CHUNKS * chunk - operands[0].shape[1], 1):
            return new.rebuild(node, operands)
        # The last chunk takes the remainder too, so that it is never tiny.
        count, reach = operands[0].shape[1] // chunk - 1, operands[2:]
        sides = (_parts(new, operands[side], 1 - side, count, chunk, is_computed(node, side)) for side in (0, 1))
        pairs = zip(*sides, strict=True)
        batch = new.gemm(*next(pairs), *(new.broadcast(each, (count, *each.shape)) for each in reach))
        return new.apply(ops.ADD, new.reduce(ops.ADD, batch, [0]), new.gemm(*next(pairs), *reach))

    return graph.rewritten(build)
