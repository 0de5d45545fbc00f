"""Defines the forward sweep, which gives each node its tangent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..codegen.graph import ops
from ..codegen.graph.batching import Batcher, Operand
from ..codegen.graph.nodes import Node, viewed
from ..codegen.graph.strided import Shape
from ..codegen.procedure.records import changes_of
from ..numpy_api.operands import value_of
from ..trace.called import Called, Held
from ..trace.procedures import Looped
from ..trace.tape import Watch
from ..trace.values import new_array, parts, stand_in_for
from . import folds, linear, loops
from .sweep import Sweep, at_depth, passed_on


class Carrying(Sweep):
    """Gives nodes values from those of their operands, in one sweep."""

    def __init__(self, watch: Watch, outputs: Sequence[Node], batch: Shape) -> None:
        super().__init__(watch, outputs, batch)
        self.batcher, self.values = Batcher(self.trace, batch), dict[Node, Node]()
        self._kept: list[Any] = []

    def run(self, seeds: dict[Node, Node]) -> dict[Node, Node]:
        for node, value in seeds.items():
            self.give(node, value)
        for entry in self.entries:
            self.trace.graph.origin = entry.origin
            if isinstance(entry, Called):
                self.through_call(entry)
            elif isinstance(entry, Looped):
                self.through_loop(entry)
            elif isinstance(entry, Node) and any(x in self.values for x in self.tape.sources(entry)):
                if entry in self.tape.links:
                    self.give(
                        entry, self.trace.graph.reshape(self.of(self.tape.links[entry]), self.batch + entry.shape)
                    )
                elif entry.size:
                    self.through_node(entry)
        self._kept.clear()
        return self.values

    def give(self, node: Node, value: Node) -> None:
        self.values[node] = value
        if self.tape.was_stored(node) and (value := self.tape.recalled(value)):  # or each stage would work it out anew
            self._kept.append(new_array(self.trace, value, value.dtype, value.shape))

    def of(self, node: Node) -> Node:
        return self.tape.recalled(self.values[node])

    def through_node(self, node: Node) -> None:
        raise NotImplementedError

    def through_call(self, call: Called) -> None:
        raise NotImplementedError

    def through_loop(self, loop: Looped) -> None:
        raise NotImplementedError


class Forward(Carrying):
    """Carries tangents forward through the tape. A node that it gives no value has a tangent of zero."""

    def give(self, node: Node, value: Node) -> None:
        if viewed(value)[0].value != 0:
            super().give(node, value)

    def of(self, node: Node) -> Node:
        graph = self.trace.graph
        zeros = graph.const(0, changes_of(node.dtype))
        return super().of(node) if node in self.values else graph.broadcast(zeros, self.batch + node.shape)

    def through_node(self, node: Node) -> None:
        graph, tape = self.trace.graph, self.tape
        if node.op.routes or node.op.is_elementwise:
            self._elementwise(node)
        elif not folds.is_linear(node):
            self._through(linear.of_fold(self, node))
        elif node.op is ops.GEMM:
            terms = [
                self.batcher.applied(
                    node,
                    [
                        Operand(self.of(x)) if n == side else Operand(tape.recalled(x), False)
                        for n, x in enumerate(node.operands)
                    ],
                )
                for side, factor in enumerate(node.operands)
                if factor in self.values
            ]
            self.give(node, graph.apply(ops.ADD, *terms) if terms[1:] else terms[0])
        else:
            operands = [
                Operand(self.of(x)) if x.dtype == node.dtype else Operand(tape.recalled(x), False)
                for x in node.operands
            ]
            self.give(node, self.batcher.applied(node, operands))

    def _elementwise(self, node: Node) -> None:
        trace, total = self.trace, None
        for number, operand in enumerate(node.changing_operands):
            if operand in self.values:
                change = stand_in_for(trace, self.batcher.spread(Operand(self.of(operand)), node.shape))
                term = passed_on(trace, node, number, change, self.tape.recalled)
                total = term if total is None else total + term
        if total is None:
            return
        shape = self.batch + node.shape
        self.give(node, trace.graph.broadcast(parts(value_of(trace, total, changes_of(node.dtype), shape))[0], shape))

    def _through(self, function: linear.Linear) -> Forward:
        sweep = Forward(function.watch, function.ends, self.batch)
        found = sweep.run({variable: self.values[x] for x, variable in function.inputs if x in self.values})
        for result, change in function.outputs:
            if change in found:
                self.give(result, found[change])
        return sweep

    def through_call(self, call: Called) -> None:
        if not any(operand in self.values for operand in call.operands):
            return
        sweep = self._through(function := linear.of_call(self, call, self.needed.__contains__))
        if last := function.last:
            change = last.change.like(self.trace, map(sweep.of, last.change.nodes), self.batch)
            with at_depth(self.trace, 0):
                change = last.apply(change)
            for result, node in zip(call.results, Held(change.astype(call.made[0].dtype)).nodes, strict=True):
                self.give(result, node)

    def through_loop(self, loop: Looped) -> None:
        if given := {memory: self.values[node] for memory, node in loop.before.items() if node in self.values}:
            for memory, tangent in loops.tangents_of(self, loop, given).items():
                self.give(loop.after[memory], tangent)
