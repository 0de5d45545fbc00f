"""Lets the passes treat a `Kernels` statement as a pure graph, which the sweeps for all other graphs can transform.

The leaves of an opened graph name what they stand for: a `memory` node has a place for its parameters, and a `local`
has a scalar of the procedure. A pass adds nodes, says which of them go to which places, and closes the graph again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Set
from dataclasses import replace
from typing import NamedTuple

from ..flow.ir import Kernels, Memory, reached
from ..graph import ops
from ..graph.nodes import Graph, Node
from ..graph.sizes import hint
from ..graph.strided import Shape, Strided

Place = tuple[Memory, Node]  # with the position where an array starts
_NEED_A_COPY = ((ops.UPDATE, ops.INPUT), (ops.GATHER, ops.PARAM))  # of their first operand


class Opened(NamedTuple):
    graph: Graph
    leaves: list[Node]
    writes: dict[Place, Node]


def array_at(graph: Graph, place: Place, shape: Shape) -> Node:
    return graph.add(ops.MEMORY, (), place, place[0].dtype, shape)


def scalar_in(graph: Graph, value: Node) -> Node:
    return graph.add(ops.LOCAL, (), (value,), value.dtype, ())


def opened(kernels: Kernels) -> Opened:
    graph, old, made = Graph(), kernels.graph, dict[Node, Node]()
    for node in (node for node in old.live_nodes() if node.op is not ops.COMMIT):
        graph.origin = node.origin
        if node.op is ops.INPUT:
            made[node] = array_at(graph, kernels.arrays[node.params[0]], node.shape)
        elif node.op is ops.PARAM:
            made[node] = scalar_in(graph, kernels.params[node.params[0]])
        else:
            made[node] = graph.rebuild(node, tuple(made[operand] for operand in node.operands))
    writes = {kernels.arrays[commit.params[0]]: made[commit.operands[0]] for commit in old.effects}
    writes |= zip(reversed(kernels.arrays), (made[result] for result in reversed(old.results)), strict=False)
    return Opened(graph, [node for node in graph.nodes if node.op in (ops.MEMORY, ops.LOCAL)], writes)


def closed(writes: dict[Place, Node], like: Kernels, saved: Iterable[tuple[Node, Place]] = ()) -> Kernels:
    """Gives the statement that makes these writes. It reads the `saved` nodes from their places."""
    graph, params, inputs, slots = Graph(), list[Node](), list[Place](), dict[Place, Node]()

    def new_input(node: Node, place: Place) -> Node:
        graph.names[ops.INPUT, len(inputs)] = place[0].name
        slots[place] = graph.add(ops.INPUT, (), (len(inputs), True), node.dtype, node.shape)
        inputs.append(place)
        return slots[place]

    writes = {place: node for place, node in writes.items() if node.op is not ops.MEMORY or node.params != place}
    made = {node: new_input(node, place) for node, place in saved}
    in_place = {first: place for place, node in writes.items() if (first := _first_update(node, place))}
    for node in reached(list(writes.values()), made):
        graph.origin, operands = node.origin, [made[operand] for operand in node.operands]
        if node.op is ops.MEMORY:
            made[node] = new_input(node, node.params)
        elif node.op is ops.LOCAL:
            made[node] = graph.add(ops.PARAM, (), (len(params),), node.dtype, ())
            params += node.params
        else:
            if node in in_place:
                operands[0] = slots[in_place[node]]
            elif operands and (node.op, operands[0].op) in _NEED_A_COPY:
                operands[0] = graph.fresh(operands[0])
            made[node] = graph.rebuild(node, tuple(operands))
    for place in (place for place in writes if place in slots):
        given, version = slots[place], made[writes[place]]
        if place not in in_place.values():
            version = graph.update(given, Strided.dense(given.shape), version)
        graph.add(ops.COMMIT, (version,), (given.params[0], False), given.dtype, given.shape)
    results = [place for place in writes if place not in slots]
    graph.results = [made[writes[place]] for place in results]
    return Kernels(graph, params, inputs + results, [memory for memory, _ in writes], [], like.work)


def _first_update(version: Node, place: Place) -> Node | None:
    """Gives the start of a chain of updates that ends in this version, if that starts from the array at the place."""
    first = None
    while version.op is ops.UPDATE:
        first, version = version, version.operands[0]
    base = version.operands[0] if version.op is ops.FRESH else version
    return first if base.op is ops.MEMORY and base.params == place else None


def relocated(kernels: Kernels, new_place: Callable[[Memory, Node], Place]) -> Kernels:
    arrays = [new_place(*place) for place in kernels.arrays]
    written = [new for (old, _), (new, _) in zip(kernels.arrays, arrays, strict=True) if old in kernels.written]
    return replace(kernels, arrays=arrays, written=written)


def read_by(kernels: Kernels) -> list[Memory]:
    """Gives the memories whose contents matter to it, which leaves out those that it only overwrites parts of."""
    roots = list(kernels.graph.results)
    for version in (commit.operands[0] for commit in kernels.graph.effects):
        while version.op is ops.UPDATE:
            roots += version.operands if version.params[1] else version.operands[1:]
            version = version.operands[0]
    return [kernels.arrays[node.params[0]][0] for node in reached(roots) if node.op is ops.INPUT]


def worth_saving(ends: list[Node], later: Set[Node], lost: Set[Node]) -> list[Node]:
    """Chooses what the forward sweep saves for these nodes: products, totals, and what is read of the `lost` leaves.

    All else is worked out again, as is whatever depends on the `later` leaves.
    """
    nodes, later, lost = reached(ends), {*later}, {*lost}
    for node in nodes:
        for found in (later, lost):
            found.update([node] * (not found.isdisjoint(node.operands)))
    needed, saved = {*ends}, []
    for node in (node for node in reversed(nodes) if node in needed):
        is_part = node.op in (ops.VIEW, ops.GATHER) and 2 * hint(node.size) < hint(node.operands[0].size)
        is_read = node in lost and (is_part or node.op is ops.MEMORY)
        if node not in later and (is_read or node.op.is_routine or node.op.folds):
            saved.append(node)
        else:
            needed.update(node.operands)
    return saved
