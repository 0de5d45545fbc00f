"""Transforms a compiled loop. Each transform gives another procedure, which runs as a stage and goes on the tape."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from functools import partial
from math import prod
from typing import Any

from ..codegen.flow.ir import Memory, reached, written_in
from ..codegen.graph import ops
from ..codegen.graph.nodes import Graph, Node
from ..codegen.graph.strided import Shape
from ..codegen.procedure.adjoint import adjoint
from ..codegen.procedure.batch import over_batch
from ..codegen.procedure.kernels import scalar_in
from ..codegen.procedure.normal import tidied
from ..codegen.procedure.records import Derived, Procedure
from ..codegen.procedure.tangent import tangent
from ..codegen.simplify.rules import simplify_node
from ..numpy_api.derivatives import change_through
from ..trace.memory import Storage
from ..trace.number import Number
from ..trace.procedures import Looped, arrays_used_by, run_procedure
from ..trace.region import Region
from ..trace.segment import Segment
from ..trace.tape import Tape
from ..trace.values import new_array
from .substitutes import substitute_for
from .sweep import Differentiated, Sweep, at_depth

Contents = dict[Memory, Node]


class _Scratch(Segment):
    """Lets the rules add nodes to the opened graph of a `Kernels` statement. It never runs."""

    def __init__(self, region: Region) -> None:
        super().__init__()
        self._region = region

    def param(self, number: Number | None, value: Any) -> Node:
        return scalar_in(self.graph, self._region.param(number, value))

    def fold(self, node: Node, on_read: object, may_pin_sizes: bool) -> None:
        return None


class _Rules:
    """Gives the passes on procedures the rules of all other graphs."""

    def __init__(self, sweep: Sweep, loop: Looped) -> None:
        self.trace, self.region, self.node_of = sweep.trace, loop.traced, loop.traced.node_of
        self._sweep_class = type(sweep)  # `Forward` or `Reverse`

    def chain(self, node: Node, number: int, change: Node) -> Node:
        graph = self.region.graph
        graph.origin, made = node.origin, {x: x for x in (change, node, *node.operands)}
        passed = change_through(graph, node, number, change)
        for new in reached([passed], made):
            made[new] = simplify_node(graph, new, tuple(made[x] for x in new.operands)) if new.operands else new
        return made[passed]

    @contextmanager
    def _sweep_of(self, graph: Graph, leaves: Iterable[Node], ends: list[Node]) -> Iterator[Any]:
        """Gives a sweep from these leaves to these ends. It has a tape of its own, which holds just this graph."""
        trace, outer, outer_tape = self.trace, self.trace.segment, self.trace.tape
        trace.begin(scratch := _Scratch(self.region))
        trace.tape = Tape(trace, substitute_for)
        try:
            with trace.tape.watching(watch := Differentiated(trace.tape)):
                watch.nodes.update(leaves)
                scratch.graph = trace.graph = graph
            yield self._sweep_class(watch, ends, ())
        finally:
            trace.segment, trace.graph, trace.tape = outer, outer.graph, outer_tape

    def tangents(self, graph: Graph, seeds: dict[Node, Node], ends: list[Node]) -> list[Node]:
        with self._sweep_of(graph, seeds, ends) as sweep:
            sweep.run(seeds)
            return list(map(sweep.of, ends))

    def gradients(self, graph: Graph, seeds: list[tuple[Node, Node]], leaves: list[Node]) -> dict[Node, Node]:
        with self._sweep_of(graph, leaves, [node for node, _ in seeds]) as sweep:
            for node, gradient in seeds:
                if node in sweep.gradients:
                    sweep.add(node, partial(sweep.value, gradient))
                else:  # no copy is made, so that the sweep updates it in place
                    sweep.gradients[node] = sweep.value(gradient)
            sweep.run()
            return {leaf: sweep.taken(leaf) for leaf in leaves if leaf in sweep.gradients}


def tangents_of(sweep: Sweep, loop: Looped, given: Contents) -> Contents:
    """Gives the tangents of what the loop writes, from those of what it is given."""
    return _run_derived(sweep, loop, tangent(loop.procedure, given, _Rules(sweep, loop)), given, loop.after)


def gradients_of(sweep: Sweep, loop: Looped, given: Contents) -> Contents:
    """Gives the gradients by what the loop is given, from those by what it writes."""
    moving = [memory for memory, node in loop.before.items() if node in sweep.watched]
    return _run_derived(sweep, loop, adjoint(loop.procedure, moving, given.keys(), _Rules(sweep, loop)), given, moving)


def _run_derived(sweep: Sweep, loop: Looped, derived: Derived, given: Contents, wanted: Iterable[Memory]) -> Contents:
    """Starts the shadows with what is given, or else with zeros, and gives what is left in the wanted ones."""
    graph, contents, (procedure, shadows) = sweep.trace.graph, dict(loop.before), derived
    for memory, node in loop.before.items():
        if shadow := shadows.get(memory):
            zeros = graph.broadcast(graph.const(0, shadow.dtype), sweep.batch + node.shape)
            contents[shadow] = given.get(memory, zeros)
    results = {memory: shadows[memory] for memory in wanted if memory in shadows}
    after = run(sweep, loop, procedure, contents, {*shadows.values()}, {*results.values()})
    return {memory: after[shadow] for memory, shadow in results.items()}


def run(
    sweep: Sweep, loop: Looped, procedure: Procedure, contents: Contents, batched: Set[Memory], results: Set[Memory]
) -> Contents:
    """Runs the procedure for the sweep's batch. The contents of the `batched` arrays have its axes already."""
    trace, batch, procedure = sweep.trace, sweep.batch, tidied(procedure, results)
    used, written = arrays_used_by(procedure), written_in(procedure.body) & procedure.arrays.keys()
    if batch:
        procedure = over_batch(procedure, {*batched, *written}, loop.traced.node_of(prod(batch)))

    def stored(memory: Memory) -> Storage:
        node = trace.graph.cast(sweep.tape.recalled(contents[memory]), memory.dtype)
        if memory not in written and node.op is ops.INPUT:
            return trace.segment.inputs[int(node.params[0])]
        shape: Shape = batch + node.shape if memory in written and memory not in batched else node.shape
        return new_array(trace, node, node.dtype, shape).storage

    storages = {memory: stored(memory) for memory in used}
    with at_depth(trace, 0):
        after = run_procedure(loop.traced, procedure, storages) if written or not results else {}
    return {memory: after.get(memory) or contents[memory] for memory in results}
