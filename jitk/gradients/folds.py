"""Defines the derivatives of the primitives that fold with anything but a sum.

Each is a linear function of the changes in its operands, written in NumPy. Both modes follow from tracing it.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from ..codegen.graph import ops
from ..codegen.graph.dtypes import INT64
from ..codegen.graph.nodes import Node
from ..codegen.graph.primitive import Primitive
from ..codegen.graph.sizes import rounded_up
from ..codegen.graph.strided import Strided
from ..numpy_api.creation import iota
from ..numpy_api.operands import value_of
from ..numpy_api.smooth import mean_of_ties
from ..trace.values import new_array, read, write

if TYPE_CHECKING:
    from ..trace.array import Array


def is_linear(node: Node) -> bool:
    fold = node.params[node.op is ops.UPDATE] if node.op in RULES else None
    return fold in (None, ops.ADD, ops.SUBTRACT)


def picked(array: Array, layout: Strided, offsets: Any) -> Any:
    at: Any = value_of(array.tracer, offsets, INT64, layout.shape)
    return new_array(array.tracer, read(array, layout, at), array.dtype, layout.shape)


def scattered(array: Any, layout: Strided, offsets: Any, values: Any, combine: Primitive | None) -> Any:
    at: Any = value_of(array.tracer, offsets, INT64, layout.shape)
    write(array, value_of(array.tracer, values, array.dtype, layout.shape), layout, at, combine)
    return array


def _reduce(node: Node, d: Callable[[Any], Any], y: Any, x: Any) -> Any:
    fold, axes = node.params
    if fold is ops.MULTIPLY:
        return (d(x) * product_of_the_others(x, axes)).sum(axes)
    return mean_of_ties(d(x), x, y, axes)


def _scan(node: Node, d: Callable[[Any], Any], y: Any, x: Any) -> Any:
    fold, axis = node.params
    if fold is ops.MULTIPLY:
        x, y, change = (np.moveaxis(array, axis, -1) for array in (x, y, d(x)))
        return np.moveaxis(_discounted_sums(change * _shifted(y, 1, 1), x), -1, axis)
    positions = iota(x.tracer, node.size).reshape(node.shape)  # each element stands until a later one replaces it
    holders = np.maximum.accumulate(np.where(x == y, positions, 0), axis)
    return picked(d(x), Strided(node.shape, (0,) * x.ndim), holders)


def _scatter(node: Node, d: Callable[[Any], Any], after: Any, before: Any, values: Any, at: Any) -> Any:
    view, combine = node.params
    if combine is ops.MULTIPLY:
        factors, others = _scattered_products(before, view, at, values)
        return scattered(
            (d(before) * factors).copy(), view, at, d(values) * (picked(before.copy(), view, at) * others), ops.ADD
        )
    if combine is ops.DIVIDE:
        shares = scattered(np.zeros_like(before), view, at, d(values) / values, ops.ADD)
        return d(before) * scattered(np.ones_like(before, order="C"), view, at, values, combine) - after * shares
    is_best = values == picked(after.copy(), view, at)
    ties = scattered((before == after).astype(after.dtype), view, at, is_best, ops.ADD)
    return scattered(np.where(before == after, d(before), 0), view, at, np.where(is_best, d(values), 0), ops.ADD) / ties


def _scattered_products(like: Any, view: Strided, at: Any, values: Any) -> tuple[Any, Any]:
    """Gives the product of the values that go to each place, and for each value that of the others that go with it.

    Zeros cannot be divided out. Their product is written in sums of their powers, from which one can be taken away.
    """

    def of_zeros(count: Any, total: Any, squares: Any) -> Any:
        return np.where(count == 0, 1, np.where(count == 1, total, np.where(count == 2, (total**2 - squares) / 2, 0)))

    is_zero = values == 0
    divisors, zeros = np.where(is_zero, 1, values), np.where(is_zero, values, 0)
    product = scattered(np.ones_like(like, order="C"), view, at, divisors, ops.MULTIPLY)
    powers = [is_zero.astype(values.dtype), zeros, zeros * zeros]
    sums = [scattered(np.zeros_like(like, order="C"), view, at, power, ops.ADD) for power in powers]
    others = of_zeros(*(picked(total, view, at) - own for total, own in zip(sums, powers, strict=True)))
    return product * of_zeros(*sums), picked(product, view, at) / divisors * others


RULES: dict[Primitive, Callable[..., Any]] = {ops.REDUCE: _reduce, ops.SCAN: _scan, ops.UPDATE: _scatter}


def _shifted(rows: Any, steps: int, fill: float) -> Any:
    """Gives the rows moved on by `steps` along the last axis, with `fill` at the start."""
    result = np.full_like(rows, fill)
    result[..., steps:] = rows[..., :-steps]
    return result


def product_of_the_others(x: Any, axes: tuple[int, ...]) -> Any:
    """Gives each element the product of the others along the axes, without a division, which a zero would spoil."""
    last = tuple(range(-len(axes), 0))
    moved = np.moveaxis(x, axes, last)
    rows = moved.reshape(*moved.shape[: x.ndim - len(axes)], prod(x.shape[axis] for axis in axes))
    others = _shifted(rows.cumprod(-1), 1, 1) * _shifted(rows[..., ::-1].cumprod(-1), 1, 1)[..., ::-1]
    return np.moveaxis(others.reshape(moved.shape), last, axes)


def _discounted_sums(terms: Any, factors: Any) -> Any:
    """Solves `sums[i] = terms[i] + factors[i] * sums[i - 1]`, doubling the reach in each round."""
    for distance in (1 << level for level in range(rounded_up(terms.shape[-1]).bit_length() - 1)):
        terms, factors = terms + factors * _shifted(terms, distance, 0), factors * _shifted(factors, distance, 0)
    return terms
