"""Works out a new array that is updated in overlapping boxes in one pass, where each update would take its own.

before: y = 4 * u; y[1:] -= u[:-1]; y[:-1] -= u[1:]
after:  y[:1] = 4 * u[:1] - u[1:2]; y[-1:] = 4 * u[-1:] - u[-2:-1]; y[1:-1] = 4 * u[1:-1] - u[:-2] - u[2:]
"""

from typing import NamedTuple

from ..graph import ops
from ..graph.expressions import Expression, count_readers, expression_of
from ..graph.nodes import Graph, Node, viewed
from ..graph.sizes import hint, is_same
from .borders import MOST_OPERATIONS, Ranges, Span, box_of, cells_between, is_large, ranges_of

_FEWEST_UPDATES, _MOST_CELLS = 2, 27


class _Overlay(NamedTuple):
    ranges: Ranges
    value: Expression
    old: Node | None  # the leaf that reads what the update replaces


def merge_overlays(graph: Graph) -> Graph:
    nodes = graph.live_nodes()
    readers, made = count_readers(graph, nodes), dict[Node, Node]()
    chains: dict[Node, tuple[Node, list[_Overlay]]] = {}  # by the last version: the first, and the updates
    for node in nodes:
        if node.op is ops.FRESH and is_large(node):
            chains[node] = node, []
        elif node.op is ops.UPDATE and (base := node.operands[0]) in chains and len(node.operands) == 2:
            (start, overlays), ranges = chains[base], ranges_of(node.params[0], node.shape)
            value = expression_of(node.operands[1], MOST_OPERATIONS, lambda x: readers[x] == 1)
            if not (ranges and value):
                continue
            is_old = (x for x in value.leaves if x.op is ops.VIEW and x.operands[0] is base and readers[x] == 1)
            old = next((x for x in is_old if is_same(x.params[0], node.params[0])), None)
            # A leaf that is made later than the array would have to wait for the last update.
            others = (viewed(x)[0] for x in value.leaves if x is not old)
            is_at_hand = all(x.op.is_given or not x.shape or x.time <= start.time for x in others)
            if is_at_hand and readers[base] == 1 + bool(old):
                chains[node] = start, [*overlays, _Overlay(ranges, value, old)]
                del chains[base]
    merged = {node: chain for node, chain in chains.items() if _is_worth_merging(node, chain[1])}
    if not merged:
        return graph
    return graph.rewritten(
        lambda new, node, _: _in_cells(new, made, *merged[node]) if node in merged else None, made=made
    )


def _is_worth_merging(array: Node, overlays: list[_Overlay]) -> bool:
    large = [x for x in overlays if 2 * hint(box_of(array.shape, x.ranges).size) > hint(array.size)]
    if len(large) < _FEWEST_UPDATES:
        return False
    cells = len(_cells(array, overlays))
    return cells <= _MOST_CELLS and cells * sum(len(x.value.work) for x in overlays) <= MOST_OPERATIONS


def _cells(array: Node, overlays: list[_Overlay]) -> list[Ranges]:
    seams = ((axis, edge) for overlay in overlays for axis, span in enumerate(overlay.ranges) for edge in span)
    return cells_between(array.shape, seams)


def _in_cells(graph: Graph, made: dict[Node, Node], start: Node, overlays: list[_Overlay]) -> Node:
    result = graph.empty(start.shape, start.dtype)
    for cell in _cells(start, overlays):
        box = box_of(start.shape, cell)
        found = graph.view(made[start.operands[0]], box)
        for ranges, value, old in overlays:
            pairs = list(zip(cell, ranges, strict=True))
            if all(span.start <= own.start and own.stop <= span.stop for own, span in pairs):
                within = tuple(Span(own.start - span.start, own.stop - span.start) for own, span in pairs)
                part = box_of(box_of(start.shape, ranges).shape, within)
                leaves = {x: graph.view(made[x], part) if x.shape else made[x] for x in value.leaves}
                found = graph.broadcast(value.on(graph, leaves | ({old: found} if old else {})), box.shape)
        result = graph.update(result, box, found)
    return result
