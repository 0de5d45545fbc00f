"""Defines the reverse sweep, which gives each node its gradient. All that it knows itself is how to transpose."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from ..codegen.graph import ops
from ..codegen.graph.batching import batched_view
from ..codegen.graph.dtypes import INT64
from ..codegen.graph.nodes import Node
from ..codegen.graph.primitive import Primitive
from ..codegen.graph.strided import Shape, Strided
from ..codegen.procedure.records import changes_of
from ..numpy_api.creation import empty, iota
from ..numpy_api.operands import as_array, assign, value_of
from ..trace.array import Array
from ..trace.called import Called, Held
from ..trace.procedures import Looped
from ..trace.tape import Watch
from ..trace.values import new_array, parts, read
from . import folds, linear, loops
from .folds import picked, scattered
from .sweep import Sweep, at_depth, passed_on


class Reverse(Sweep):
    def __init__(self, watch: Watch, outputs: Iterable[Node], batch: Shape) -> None:
        super().__init__(watch, outputs, batch)
        self.gradients: dict[Node, Any] = {}

    def run(self) -> None:
        """Carries the gradients that have been added back to the watch's first nodes."""
        for entry in reversed(self.entries):
            self.trace.graph.origin = entry.origin
            if isinstance(entry, Called):
                self._call(entry)
            elif isinstance(entry, Looped):
                self._loop(entry)
            elif isinstance(entry, Node) and entry in self.gradients:
                if entry in self.tape.links:
                    self._link(entry, self.gradients.pop(entry))
                elif not folds.is_linear(entry):
                    self._through(linear.of_fold(self, entry))
                else:
                    _TRANSPOSES.get(entry.op, Reverse._elementwise)(self, entry, self.gradients.pop(entry))

    def of(self, node: Node) -> Array:
        if node not in self.gradients:
            self.gradients[node] = empty(self.trace, self.batch + node.shape, changes_of(node.dtype))
            assign(self.gradients[node], 0)
        gradient: Array = self.gradients[node]
        return gradient

    def add(self, node: Node, gradient: Callable[[], Any]) -> None:
        """Adds to a node's gradient. `gradient` may broadcast to the node's shape, or be summed if the node is 0-d."""
        if node not in self.watched or not node.size:
            return
        term: Any = as_array(self.trace, gradient())
        if not node.shape and term.ndim > len(self.batch):
            term = term.sum(tuple(range(len(self.batch), term.ndim)))
        if node in self.gradients:
            term = self.gradients[node] + term
        shape, dtype = self.batch + node.shape, changes_of(node.dtype)
        self.gradients[node] = new_array(self.trace, value_of(self.trace, term, dtype, shape), dtype, shape)

    def taken(self, node: Node) -> Node:
        (gradient,) = parts(read(self.of(node)))
        del self.gradients[node]
        return gradient

    def _batched(self, node: Node, view: Strided) -> Strided:
        return batched_view(view, self.batch, node.size)

    def _link(self, node: Node, g: Any) -> None:
        earlier = self.tape.links[node]
        self.add(earlier, lambda: g.reshape(self.batch + earlier.shape))

    def _elementwise(self, node: Node, g: Any) -> None:
        for number, operand in enumerate(node.changing_operands):
            self.add(operand, partial(passed_on, self.trace, node, number, g, self.tape.recalled))

    # Rules, calls and loops

    def _through(self, function: linear.Linear, seeds: Iterable[tuple[Node, Node]] = ()) -> None:
        sweep = Reverse(function.watch, function.ends, self.batch)
        for change, gradient in [*seeds, *((change, self.taken(result)) for result, change in function.outputs)]:
            sweep.add(change, partial(self.value, gradient))
        sweep.run()
        for operand, variable in function.inputs:
            if variable in sweep.gradients:
                self.add(operand, partial(sweep.gradients.pop, variable))

    def _call(self, call: Called) -> None:
        wanted = {node for held in call.made if not self.gradients.keys().isdisjoint(held.nodes) for node in held.nodes}
        if not wanted:
            return
        function = linear.of_call(self, call, wanted.__contains__)
        if not (last := function.last):
            return self._through(function)
        gradient = call.made[0].like(self.trace, list(map(self.taken, call.results)), self.batch)
        with at_depth(self.trace, 0):
            gradient = last.adjoint(gradient)
        nodes = Held(gradient).nodes
        del gradient
        return self._through(function, zip(last.change.nodes, nodes, strict=False))

    def _loop(self, loop: Looped) -> None:
        if given := {memory: self.taken(node) for memory, node in loop.after.items() if node in self.gradients}:
            for memory, gradient in loops.gradients_of(self, loop, given).items():
                self.add(loop.before[memory], partial(self.value, gradient))

    # Transposes

    def _view(self, node: Node, g: Any) -> None:
        source, layout = node.operands[0], self._batched(node.operands[0], node.params[0])
        if repeated := tuple(a for a, extent in enumerate(layout.shape) if extent > 1 and not layout.strides[a]):
            g, layout = g.sum(repeated), layout.take_axes(a for a in range(g.ndim) if a not in repeated)
        is_first, accumulator = source not in self.gradients, self.of(source)
        if layout.is_injective():
            place = accumulator.viewed(layout)
            assign(place, g if is_first else place + g)
        else:  # windows that overlap
            order = sorted(range(g.ndim), key=layout.shape.__getitem__)
            scattered(accumulator, layout.take_axes(order), 0, g.transpose(order), ops.ADD)

    def _gather(self, node: Node, g: Any) -> None:
        source, offsets = node.operands
        if source in self.watched:
            scattered(self.of(source), self._batched(source, node.params[0]), self.value(offsets), g, ops.ADD)

    def _stack(self, node: Node, g: Any) -> None:
        for operand, part in zip(node.operands, np.moveaxis(g, len(self.batch) + node.params[0], 0), strict=True):
            self.add(operand, lambda part=part: part)  # type: ignore[misc]

    def _gemm(self, node: Node, g: Any) -> None:
        left, right = node.operands
        self.add(left, lambda: g @ self.value(right).mT)
        self.add(right, lambda: self.value(left).mT @ g)

    def _sum(self, node: Node, g: Any) -> None:
        (source, *starts), (_, axes) = node.operands, node.params
        for start in starts:
            self.add(start, lambda: g)
        self.add(
            source, lambda: g.reshape(self.batch + tuple(1 if a in axes else n for a, n in enumerate(source.shape)))
        )

    def _running_sum(self, node: Node, g: Any) -> None:
        last = node.params[1] - len(node.shape)
        self.add(node.operands[0], lambda: np.flip(np.flip(g, last).cumsum(last), last))

    def _update(self, node: Node, g: Any) -> None:
        (base, value, *offsets), (view, combine) = node.operands, node.params
        layout = self._batched(node, view)
        if not offsets:
            self.add(value, lambda: g.viewed(layout))
            assign(g.viewed(layout), 0)
        elif combine:
            arriving = picked(g, layout, self.value(offsets[0]))
            self.add(value, lambda: arriving if combine is ops.ADD else -arriving)
        else:  # of several writes to one place, the last counts
            at, turns = self.value(offsets[0]), iota(self.trace, view.size).reshape(view.shape)
            last = scattered(empty(self.trace, node.shape, INT64), view, at, turns, None)
            self.add(value, lambda: np.where(picked(last, view, at) == turns, picked(g, layout, at), 0))
            scattered(g, layout, at, 0, None)
        if base in self.watched and base not in self.gradients:
            self.gradients[base] = g  # so that the steps of a loop go on updating one array in place
        else:
            self.add(base, lambda: g)


_TRANSPOSES: dict[Primitive, Callable[[Reverse, Node, Any], None]] = {
    ops.VIEW: Reverse._view,
    ops.GATHER: Reverse._gather,
    ops.STACK: Reverse._stack,
    ops.GEMM: Reverse._gemm,
    ops.REDUCE: Reverse._sum,
    ops.ORDERED_SUM: Reverse._sum,
    ops.SCAN: Reverse._running_sum,
    ops.UPDATE: Reverse._update,
}
