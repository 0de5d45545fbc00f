"""The transforms of a compiled loop. Each is another procedure, which runs as a stage and goes on the tape."""

from __future__ import annotations

from collections.abc import Set
from math import prod

from ..codegen.flow.ir import Memory, written_in
from ..codegen.graph import ops
from ..codegen.graph.nodes import Node
from ..codegen.graph.strided import Shape
from ..codegen.procedure.adjoint import adjoint
from ..codegen.procedure.batch import over_batch
from ..codegen.procedure.normal import tidied
from ..codegen.procedure.records import Procedure, changes_of
from ..codegen.procedure.tangent import tangent
from ..numpy_api.operands import value_of
from ..trace.memory import Storage
from ..trace.procedures import Looped, Sequel, arrays_used_by, run_procedure
from ..trace.values import new_array, parts
from .sweep import Sweep, at_depth, passed_on

Contents = dict[Memory, Node]


class _Derivation(Sequel):
    def chain(self, node: Node, number: int, change: Node) -> Node:
        self.graph.origin = node.origin
        passed = passed_on(self.trace, node, number, self.stand_in(change), self.known)
        return self.element(parts(value_of(self.trace, passed, changes_of(passed.dtype), ()))[0])


def tangents_of(sweep: Sweep, loop: Looped, given: Contents) -> Contents:
    """Of what it writes, from those of what it is given."""
    with (region := _Derivation(loop.traced)).opened():
        procedure, shadows = tangent(loop.procedure, given, region.chain)
    results = {memory: shadows[memory] for memory in loop.after if memory in shadows}
    after = _run_with_shadows(sweep, loop, procedure, shadows, given, {*results.values()})
    return {memory: after[shadow] for memory, shadow in results.items()}


def gradients_of(sweep: Sweep, loop: Looped, given: Contents) -> Contents:
    """By what it is given, from those by what it writes."""
    moving = [memory for memory, node in loop.before.items() if node in sweep.watched]
    with (region := _Derivation(loop.traced)).opened():
        procedure, shadows = adjoint(loop.procedure, moving, given.keys(), region.chain)
    results = {memory: shadows[memory] for memory in moving if memory in shadows}
    after = _run_with_shadows(sweep, loop, procedure, shadows, given, {*results.values()})
    return {memory: after[shadow] for memory, shadow in results.items()}


def _run_with_shadows(
    sweep: Sweep,
    loop: Looped,
    procedure: Procedure,
    shadows: dict[Memory, Memory],
    given: Contents,
    results: Set[Memory],
) -> Contents:
    graph, contents = sweep.trace.graph, dict(loop.before)
    for memory, node in loop.before.items():
        if shadow := shadows.get(memory):
            zeros = graph.broadcast(graph.const(0, shadow.dtype), sweep.batch + node.shape)
            contents[shadow] = given.get(memory, zeros)
    return run(sweep, loop, procedure, contents, {*shadows.values()}, results)


def run(
    sweep: Sweep, loop: Looped, procedure: Procedure, contents: Contents, batched: Set[Memory], results: Set[Memory]
) -> Contents:
    """For the sweep's batch. The contents of the `batched` arrays have its axes already."""
    trace, batch, procedure = sweep.trace, sweep.batch, tidied(procedure, results)
    used, written = arrays_used_by(procedure), written_in(procedure.body) & procedure.arrays.keys()
    if batch:
        procedure = over_batch(procedure, {*batched, *written}, Sequel(loop.traced).node_of(prod(batch)))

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
