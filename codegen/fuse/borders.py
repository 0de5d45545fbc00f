"""Reads `roll`, `pad` and `concatenate` where their parts lie, so that they need not be put together first.

    before: y = concatenate([a, b]) * 2
    after:  y[:len(a)] = a * 2; y[len(a):] = b * 2

Each is a chain of updates that fills an array box by box. Element-wise work on such arrays is cut into boxes too, in
each of which every operand comes from one part. That gives a large interior and thin borders, none with a branch.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise, product
from typing import NamedTuple

from ..graph import ops
from ..graph.expressions import Expression, expression_of
from ..graph.nodes import Graph, Node, viewed
from ..graph.sizes import heuristic, is_same
from ..graph.strided import Shape, Strided, dense_strides, laid_out
from .lifetimes import MOST_HELD_BYTES, last_uses

# Below this size the copies cost little more than launching the borders, and less than compiling them.
_SMALLEST_ARRAY = 1 << 12
_MOST_PARTS = 9
_DEEPEST = 2  # a roll of a roll
MOST_OPERATIONS = 500  # in all boxes together


class Span(NamedTuple):
    start: int
    stop: int


Ranges = tuple[Span, ...]  # of a box, by axis


class _Part(NamedTuple):
    ranges: Ranges  # by axis of the whole
    value: Node


def read_parts_in_place(graph: Graph) -> Graph:
    nodes = graph.live_nodes()
    if not any(node.op is ops.UPDATE and node.operands[0].op is ops.EMPTY and is_large(node) for node in nodes):
        return graph
    cutter = _Cutter(graph, nodes)
    return graph.rewritten(cutter.build, made=cutter.new)


@heuristic
def is_large(node: Node) -> bool:
    return node.size >= _SMALLEST_ARRAY


def _is_elementwise(node: Node) -> bool:
    return node.op.is_elementwise and not node.op.only_moves


def _uncopied(node: Node) -> Node:
    return node.operands[0] if node.op is ops.COPY else node


def _sources(node: Node, depth: int = _DEEPEST) -> set[Node]:
    """Gives what is read in place of an array and its parts."""
    whole = _uncopied(viewed(_uncopied(node))[0])
    parts = _parts(whole) if depth else []
    return {source for part in parts for source in _sources(part.value, depth - 1)} or {whole}


def box_of(shape: Shape, ranges: Ranges) -> Strided:
    strides = dense_strides(shape)
    return Strided(
        tuple(stop - start for start, stop in ranges),
        strides,
        sum(r.start * s for r, s in zip(ranges, strides, strict=True)),
    )


def ranges_of(view: Strided, shape: Shape) -> Ranges | None:
    """Gives the box that a view of an array goes through in order, if it is one."""
    maps = view.coordinates(shape) or ()
    ranges = tuple(Span(low, high + 1) for low, high in map(Strided.bounds, maps))
    return ranges if maps and box_of(shape, ranges).collapsed() == view.collapsed() else None


def cells_between(shape: Shape, seams: Iterable[tuple[int, int]]) -> list[Ranges]:
    """Cuts an array at these axes and positions. The tallest boxes go last, to form a chain with what reads them."""
    edges = [[0, extent] for extent in shape]
    for axis, position in seams:
        if 0 < position < shape[axis] and position not in edges[axis]:
            edges[axis].append(position)
    spans = ([Span(*pair) for pair in pairwise(sorted(own))] for own in edges)
    return sorted(product(*spans), key=lambda ranges: box_of(shape, ranges).shape)


def _parts(node: Node) -> list[_Part]:
    """Gives the parts, the last written first; none unless the node is a new array that is filled in a few boxes."""
    updates: list[Node] = []
    while node.op is ops.UPDATE and len(node.operands) == 2 and len(updates) < _MOST_PARTS:
        updates.append(node)
        node = node.operands[0]
    parts = []
    for update in updates if node.op is ops.EMPTY else ():
        if not (ranges := ranges_of(update.params[0], node.shape)):
            return []
        parts.append(_Part(ranges, update.operands[1]))
    return parts


def _seams(operand: Node, depth: int = _DEEPEST) -> Iterator[tuple[int, int]]:
    """Gives the axes and positions at which an operand passes from one part to another."""
    whole, view = viewed(operand)
    for part in _parts(whole):
        edges = [list(span) for span in part.ranges]
        inner = _uncopied(part.value)
        if depth > 1 and is_same(inner.shape, box_of(whole.shape, part.ranges).shape):
            for axis, position in _seams(inner, depth - 1):
                edges[axis] += [part.ranges[axis].start + position] if 0 < position < inner.shape[axis] else []
        for coordinate, own in zip(view.coordinates(whole.shape) or (), edges, strict=False):
            for axis, step in enumerate(coordinate.strides):
                for edge in own if step else ():
                    distance = edge - coordinate.offset
                    yield axis, -(-distance // step) if step > 0 else distance // step + 1


def _located(whole: Node, view: Strided) -> tuple[Node, Strided] | None:
    """Gives the same elements in the part that holds them all."""
    maps = view.coordinates(whole.shape)
    for part in _parts(whole) if maps else ():
        assert maps
        pairs = list(zip(map(Strided.bounds, maps), part.ranges, strict=True))
        if any(high < span.start or low >= span.stop for (low, high), span in pairs):
            continue
        if not all(span.start <= low and high < span.stop for (low, high), span in pairs):
            return None
        steps = dense_strides(box_of(whole.shape, part.ranges).shape)
        corner = sum(span.start * step for span, step in zip(part.ranges, steps, strict=True))
        inside = laid_out(view.shape, maps, steps, -corner)
        # The border of a padded array is copied from its own interior.
        source, read = viewed(_uncopied(part.value))
        if _parts(source) and (further := inside.through(read)):
            return _located(source, further) or (part.value, inside)
        return part.value, inside
    return None


class _Cutter:
    def __init__(self, graph: Graph, nodes: list[Node]) -> None:
        self.results = set(graph.results)
        self.users: defaultdict[Node, list[Node]] = defaultdict(list)
        self.new: dict[Node, Node] = {}
        self.last_use = last_uses(nodes)
        for node in nodes:
            for operand in node.operands:
                self.users[operand].append(node)

    def build(self, graph: Graph, node: Node, operands: tuple[Node, ...]) -> Node | None:
        is_candidate = _is_elementwise(node) and not self._is_inner(node) and is_large(node)
        return self._in_boxes(graph, node) if is_candidate else None

    def _is_inner(self, node: Node) -> bool:
        """Says whether only element-wise work reads the node."""
        return node not in self.results and all(map(_is_elementwise, self.users[node]))

    def _is_avoidable(self, whole: Node) -> bool:
        readers = (
            self._is_inner(user) if user.op in (ops.VIEW, ops.COPY) else _is_elementwise(user)
            for user in self.users[whole]
        )
        return whole not in self.results and bool(_parts(whole)) and all(readers)

    @heuristic
    def _holds_too_much(self, root: Node, leaves: list[Node]) -> bool:
        """Says whether moving all the work to the root's time keeps too much alive that NumPy would have freed."""
        held = {source for leaf in leaves for source in _sources(leaf, _DEEPEST * self._is_avoidable(viewed(leaf)[0]))}
        freed = (node for node in held if not node.op.is_given and self.last_use[node] < root.time)
        own = root.size * root.dtype.itemsize
        return (
            sum(node.size * node.dtype.itemsize for node in sorted(freed, key=lambda node: node.time))
            > own + MOST_HELD_BYTES
        )

    def _in_boxes(self, graph: Graph, root: Node) -> Node | None:
        found = expression_of(root, MOST_OPERATIONS // 2, self._is_inner)
        work, leaves = expression = found or Expression([], [])
        avoided = [leaf for leaf in leaves if leaf.shape and self._is_avoidable(viewed(leaf)[0])]
        is_stored_anyway = root in self.results or len(self.users[root]) > 1
        if len({viewed(leaf)[0] for leaf in avoided}) < (1 if is_stored_anyway else 2):
            return None
        if self._holds_too_much(root, leaves):
            return None
        cells = cells_between(root.shape, (seam for leaf in avoided for seam in _seams(leaf)))
        if len(cells) * len(work) > MOST_OPERATIONS:
            return None
        result = graph.empty(root.shape, root.dtype)
        for box in (box_of(root.shape, ranges) for ranges in cells):
            inside = {}
            for leaf in leaves:
                whole, view = viewed(leaf)
                part = leaf in avoided and (read := box.through(view)) and _located(whole, read)
                source, where = part or (leaf, box)
                inside[leaf] = graph.view(self.new[source], where) if leaf.shape else self.new[leaf]
            result = graph.update(result, box, graph.broadcast(expression.on(graph, inside), box.shape))
        return result
