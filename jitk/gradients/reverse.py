"""The reverse sweep. Its rules are NumPy on stand-ins, so they fuse like the user's code and can be differentiated.

The gradient of a node has the node's shape, after a batch of axes with one entry for each row of a Jacobian.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from ..codegen.graph import ops
from ..codegen.graph.dtypes import FLOAT32, INT64
from ..codegen.graph.nodes import Node
from ..codegen.graph.primitive import Primitive
from ..codegen.graph.sizes import rounded_up
from ..codegen.graph.strided import Shape, Strided
from ..errors import Cause, UnsupportedError
from ..numpy_api.creation import empty, iota
from ..numpy_api.operands import as_array, assign, value_of
from ..trace.array import Array
from ..trace.tape import depends_smoothly
from ..trace.values import new_array, read, stand_in_for, write

if TYPE_CHECKING:
    from ..trace.trace import Trace


class Sweep:
    def __init__(self, trace: Trace, variables: list[Node], batch: Shape) -> None:
        self.trace, self.batch, self.variables = trace, batch, variables
        # Joining graphs makes a variable anew each time, so it is known by its parameters.
        self.ends = {variable.params: variable for variable in variables}
        self.nodes, self.active = list(trace.graph.nodes), set[Node]()
        for node in self.nodes:
            if self._is_end(node) or (not node.op.is_step and depends_smoothly(node, self.active)):
                self.active.add(node)
        self.gradients: dict[Node, Any] = {}

    def run(self, output: Node, seed: Any) -> list[Any]:
        """The gradient of each variable."""
        self.add(output, lambda: seed)
        for node in reversed(self.nodes):
            if node in self.gradients and not self._is_end(node):
                self.trace.graph.origin = node.origin
                with np.errstate(all="ignore"):  # of arithmetic on constants
                    _STRUCTURAL.get(node.op, Sweep._elementwise)(self, node, self.gradients.pop(node))
        for twin in [node for node in self.gradients if node is not self.ends[node.params]]:
            self.add(self.ends[twin.params], partial(self.gradients.pop, twin))
        return [self._accumulator(variable) for variable in self.variables]

    def _is_end(self, node: Node) -> bool:
        return node.op is ops.VARIABLE and node.params in self.ends

    def value(self, node: Node) -> Any:
        return stand_in_for(self.trace, node)

    def _accumulator(self, node: Node) -> Array:
        if node not in self.gradients:
            self.gradients[node] = empty(self.trace, self.batch + node.shape, np.promote_types(node.dtype, FLOAT32))
            assign(self.gradients[node], 0)
        accumulator: Array = self.gradients[node]
        return accumulator

    def add(self, node: Node, gradient: Callable[[], Any]) -> None:
        """`gradient` may broadcast to the node's shape. If the node is 0-d, it may have been broadcast from it."""
        if node not in self.active or not node.size:
            return
        term: Any = as_array(self.trace, gradient())
        if not node.shape and term.ndim > len(self.batch):
            term = term.sum(tuple(range(len(self.batch), term.ndim)))
        if node in self.gradients:
            term = self.gradients[node] + term
        shape, dtype = self.batch + node.shape, np.promote_types(node.dtype, FLOAT32)
        self.gradients[node] = new_array(self.trace, value_of(self.trace, term, dtype, shape), dtype, shape)

    def _batched(self, node: Node, view: Strided) -> Strided:
        return Strided(self.batch + view.shape, (node.size,) * len(self.batch) + view.strides, view.offset)

    def _picked(self, array: Array, layout: Strided, offsets: Any) -> Any:
        at: Any = value_of(self.trace, offsets, INT64, layout.shape)
        return new_array(self.trace, read(array, layout, at), array.dtype, layout.shape)

    def _scatter(self, array: Array, layout: Strided, offsets: Any, values: Any, combine: Primitive | None) -> Any:
        at: Any = value_of(self.trace, offsets, INT64, layout.shape)
        write(array, value_of(self.trace, values, array.dtype, layout.shape), layout, at, combine)
        return array

    def _elementwise(self, node: Node, g: Any) -> None:
        # A constant is given as a number, so that the rules can see it.
        operands = [x.value.item() if x.op is ops.CONST and node.op.slopes else self.value(x) for x in node.operands]

        def gradient(number: int) -> Any:
            if node.op.routes:
                return node.op.routes[number](g, *operands)
            if not node.op.slopes:
                reason = "jitk cannot differentiate this: it makes a float from the bits of another"
                raise UnsupportedError(str(Cause(reason, "use arithmetic instead", node.origin)))
            return _chained(g, node.op.slopes[number](self.value(node), *operands))

        for number, operand in enumerate(node.operands):
            self.add(operand, partial(gradient, number))

    def _view(self, node: Node, g: Any) -> None:
        source, layout = node.operands[0], self._batched(node.operands[0], node.params[0])
        if repeated := tuple(a for a, extent in enumerate(layout.shape) if extent > 1 and not layout.strides[a]):
            g, layout = g.sum(repeated), layout.take_axes(a for a in range(g.ndim) if a not in repeated)
        is_first, accumulator = source not in self.gradients, self._accumulator(source)
        if layout.is_injective():
            place = accumulator.viewed(layout)
            assign(place, g if is_first else place + g)
        else:  # windows that overlap
            order = sorted(range(g.ndim), key=layout.shape.__getitem__)
            self._scatter(accumulator, layout.take_axes(order), 0, g.transpose(order), ops.ADD)

    def _gather(self, node: Node, g: Any) -> None:
        source, offsets = node.operands
        if source in self.active:
            layout = self._batched(source, node.params[0])
            self._scatter(self._accumulator(source), layout, self.value(offsets), g, ops.ADD)

    def _stack(self, node: Node, g: Any) -> None:
        for operand, part in zip(node.operands, np.moveaxis(g, len(self.batch) + node.params[0], 0), strict=True):
            self.add(operand, lambda part=part: part)  # type: ignore[misc]

    def _gemm(self, node: Node, g: Any) -> None:
        left, right = node.operands
        self.add(left, lambda: g @ self.value(right).mT)
        self.add(right, lambda: self.value(left).mT @ g)

    def _reduce(self, node: Node, g: Any) -> None:
        (source,), (fold, axes) = node.operands, node.params
        x, kept = self.value(source), tuple(1 if axis in axes else n for axis, n in enumerate(source.shape))
        g = g.reshape(self.batch + kept)
        if fold is ops.MULTIPLY:
            g = _chained(g, _product_of_the_others(x, axes))
        elif fold is not ops.ADD:
            is_best = (x == self.value(node).reshape(kept)) | (x != x)
            g = np.where(is_best, g / is_best.sum(axes, g.dtype, keepdims=True), 0)
        self.add(source, lambda: g)

    def _scan(self, node: Node, g: Any) -> None:
        (source,), (fold, axis) = node.operands, node.params
        last = axis - len(node.shape)
        if fold is ops.ADD:
            self.add(source, lambda: np.flip(np.flip(g, last).cumsum(last), last))
        elif fold is ops.MULTIPLY:
            x, y, g = (np.moveaxis(array, last, -1) for array in (self.value(source), self.value(node), g))
            self.add(source, lambda: np.moveaxis(_shifted(y, 1, 1) * _discounted_sums(g, _shifted(x, -1, 0)), -1, last))
        else:  # each element stands until a later one replaces it
            dense = Strided.dense(node.shape)
            positions = iota(self.trace, node.size).reshape(node.shape)
            holders = np.maximum.accumulate(np.where(self.value(source) == self.value(node), positions, 0), axis)
            layout = self._batched(source, dense._replace(strides=(0,) * len(node.shape)))
            self._scatter(self._accumulator(source), layout, holders, g, ops.ADD)

    def _update(self, node: Node, g: Any) -> None:
        (base, value, *offsets), layout = node.operands, self._batched(node, node.params[0])
        if offsets:
            g = self._scattered(node, g, layout)
        else:
            self.add(value, lambda: g.viewed(layout))
            assign(g.viewed(layout), 0)
        if base in self.active and base not in self.gradients:
            self.gradients[base] = g  # so that the steps of a loop go on updating one array in place
        else:
            self.add(base, lambda: g)

    def _scattered(self, node: Node, g: Any, layout: Strided) -> Any:
        """Passes the gradient on to the values of a scatter, and gives that of the array before it."""
        (view, combine), (before, values, at) = node.params, map(self.value, node.operands)
        arriving, after = self._picked(g, layout, at), self.value(node)
        if combine in (ops.ADD, ops.SUBTRACT):
            own = arriving if combine is ops.ADD else -arriving
        elif combine in (ops.MULTIPLY, ops.DIVIDE):
            own = arriving * self._picked(after, view, at) / (values if combine is ops.MULTIPLY else -values)
            g = g * self._scatter(np.ones_like(before), view, at, values, combine)
        elif combine:
            is_best = values == self._picked(after, view, at)
            ties = self._scatter((before == after).astype(g.dtype), view, at, is_best, ops.ADD)
            own, g = (
                np.where(is_best, arriving / self._picked(ties, view, at), 0),
                np.where(before == after, g / ties, 0),
            )
        else:  # of several writes to one place, the last counts
            turns = iota(self.trace, view.size).reshape(view.shape)
            last = self._scatter(empty(self.trace, node.shape, INT64), view, at, turns, None)
            own, g = np.where(self._picked(last, view, at) == turns, arriving, 0), self._scatter(g, layout, at, 0, None)
        self.add(node.operands[1], lambda: own)
        return g


_STRUCTURAL: dict[Primitive, Callable[[Sweep, Node, Any], None]] = {
    ops.VIEW: Sweep._view,
    ops.GATHER: Sweep._gather,
    ops.STACK: Sweep._stack,
    ops.GEMM: Sweep._gemm,
    ops.REDUCE: Sweep._reduce,
    ops.SCAN: Sweep._scan,
    ops.UPDATE: Sweep._update,
}


def _shifted(rows: Any, steps: int, fill: float) -> Any:
    """Moved along the last axis."""
    result = np.full_like(rows, fill)
    if steps > 0:
        result[..., steps:] = rows[..., :-steps]
    else:
        result[..., :steps] = rows[..., -steps:]
    return result


def _product_of_the_others(x: Any, axes: tuple[int, ...]) -> Any:
    """Without a division, which a zero would spoil."""
    last = tuple(range(-len(axes), 0))
    moved = np.moveaxis(x, axes, last)
    rows = moved.reshape(*moved.shape[: x.ndim - len(axes)], prod(x.shape[axis] for axis in axes))
    others = _shifted(rows.cumprod(-1), 1, 1) * _shifted(rows[..., ::-1].cumprod(-1), 1, 1)[..., ::-1]
    return np.moveaxis(others.reshape(moved.shape), last, axes)


def _discounted_sums(terms: Any, factors: Any) -> Any:
    """Solves `sums[i] = terms[i] + factors[i] * sums[i + 1]`, doubling the reach in each round."""
    for distance in (1 << level for level in range(rounded_up(terms.shape[-1]).bit_length() - 1)):
        terms, factors = terms + factors * _shifted(terms, -distance, 0), factors * _shifted(factors, -distance, 0)
    return terms


def _chained(g: Any, slope: Any) -> Any:
    """Where nothing depends on a value, as outside a mask, even an infinite or undefined slope gives 0.

    So does a slope of 0 against an infinite gradient, as in the norm of a zero vector.
    """
    product = g * slope
    if type(slope) in (int, float) and math.isfinite(slope) and slope:
        return product
    return np.where((product != product) & ((g == 0) | (np.isinf(g) & (slope == 0))), 0, product)
