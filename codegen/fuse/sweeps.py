"""Lets the sums along the rows and along the columns of one large matrix share a pass over memory.

    before: t = f(a @ x); a.T @ t
    after:  t = f(a @ x); sum(kept(each band of t @ its band of a), axis 0)

The two kernels then have the same bands of rows, and the tiler takes each band through both while it is in cache.
"""

from typing import NamedTuple

from ..graph import ops
from ..graph.nodes import Graph, Node, viewed
from ..graph.sizes import heuristic, is_same
from ..graph.strided import Strided
from ..machine import Machine

_LARGE_MATRIX = 1 << 16  # elements
_FEWEST_ROWS, _MOST_ROWS = 16, 64  # in a band; the sums of lower ones would be much to store


class Sweep(NamedTuple):
    matrix: Node
    is_along_rows: bool  # it folds together what lies side by side in memory


@heuristic
def sweep_of(node: Node) -> Sweep | None:
    """Describes a reduction that reads all of a large array."""
    if node.op is not ops.REDUCE or not node.shape or (terms := node.operands[0]).size < _LARGE_MATRIX:
        return None
    for source, view in map(viewed, terms.operands if terms.op.is_elementwise else [terms]):
        if is_same(source.size, terms.size):
            folded = (view.strides[axis] for axis in node.params[1] if not is_same(view.shape[axis], 1))
            return Sweep(source, any(is_same(stride, 1) for stride in folded))
    return None


def share_sweeps(graph: Graph, machine: Machine) -> Graph:
    sweeps = {node: own for node in graph.live_nodes() if (own := sweep_of(node)) and own.matrix.op.is_memory}
    first_rows = {own.matrix: node.time for node, own in reversed(sweeps.items()) if own.is_along_rows}
    later = (node for node, own in sweeps.items() if first_rows.get(own.matrix, node.time) < node.time)
    if not (columns := {node for node in later if not sweeps[node].is_along_rows and _band_of(node, machine)}):
        return graph

    def build(into: Graph, node: Node, operands: tuple[Node, ...]) -> Node | None:
        if node not in columns:
            return None
        (fold, _), band, whole = node.params, _band_of(node, machine), _as_matrix(node)
        (height, width), (down, across), _ = whole
        bands = into.view(operands[0], Strided((height // band, band, width), (band * down, down, across)))
        return into.reshape(into.reduce(fold, into.apply(ops.KEPT, into.reduce(fold, bands, [1])), [0]), node.shape)

    return graph.rewritten(build)


def _as_matrix(node: Node) -> Strided:
    """Gives a reduction's terms with the folded axes first, and without axes of one element."""
    terms = Strided.dense(node.operands[0].shape)
    axes = [axis for axis, extent in enumerate(terms.shape) if not is_same(extent, 1)]
    return terms.take_axes(sorted(axes, key=lambda axis: axis not in node.params[1]))


def _band_of(node: Node, machine: Machine) -> int:
    """Gives the rows in a band, which must divide them all; 0 if none does, or if the matrix fits in cache."""
    shape, itemsize = _as_matrix(node).shape, node.dtype.itemsize
    if len(shape) != 2 or any(type(extent) is not int for extent in shape) or shape[1] != node.size:
        return 0
    if 2 * shape[0] * shape[1] * itemsize <= machine.own_l3:
        return 0
    bands = [rows for rows in range(_FEWEST_ROWS, _MOST_ROWS + 1) if shape[0] % rows == 0]
    return min(bands, key=lambda rows: abs(rows * shape[1] * itemsize - machine.l2 // 4), default=0)
