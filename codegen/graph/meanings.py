"""Computes the primitives that no one NumPy function does. Each takes the node, and then its operands' values."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from .primitive import Primitive
from .strided import Shape, Strided

Array = np.ndarray[Any, Any]


class Node(Protocol):
    op: Primitive
    params: tuple[Any, ...]
    shape: Shape
    dtype: np.dtype[Any]


def _window(base: Array, view: Strided) -> Array:
    strides = [stride * base.itemsize for stride in view.strides]
    return np.ndarray(view.shape, base.dtype, base, view.offset * base.itemsize, strides)


def _positions(view: Strided, offsets: Array) -> Array:
    grid = np.indices(view.shape, sparse=True)
    steps = (stride * index for stride, index in zip(view.strides, grid, strict=True))
    return np.asarray(sum(steps, offsets + view.offset))


def update(node: Node, base: Array, value: Array, offsets: Array | None = None) -> Array:
    view, combine = node.params
    if offsets is None and combine:
        base[...] = max(base, value.max())
    elif offsets is None:
        _window(base, view)[...] = value
    elif combine:
        combine.ufunc.at(base.reshape(-1), _positions(view, offsets), value)
    else:
        base.reshape(-1)[_positions(view, offsets)] = value
    return base


def ordered_sum(node: Node, terms: Array, start: Array) -> Any:
    axes = node.params[1]
    rows = np.moveaxis(terms, axes, range(-len(axes), 0)).reshape(*node.shape, -1)
    return np.concatenate([start[..., None], rows], -1).cumsum(-1, node.dtype)[..., -1]


def power(node: Node, base: Array, exponent: Array) -> Any:
    # An exponent of full size keeps NumPy from taking 0.5 for a square root.
    return np.power(np.full((*node.shape, 2), base[..., None]), np.full((*node.shape, 2), exponent[..., None]))[..., 0]


def chain(node: Node, a: Array, b: Array) -> Any:
    return np.where((a == 0) | (b == 0), 0, a * b)


def sloped(node: Node, value: Array, x: Array, slope: Array) -> Array:
    return np.broadcast_to(value, node.shape).copy()


def topk(node: Node, x: Array) -> Array:
    (ranking,) = node.params
    positions = np.broadcast_to(np.arange(x.shape[-1]), x.shape)
    keys = x if ranking.smallest_first else -x if x.dtype.kind == "f" else ~x
    ties = -positions if ranking.later_ties_first else positions
    chosen = np.lexsort((ties, keys, np.isnan(x) != ranking.nan_first))[..., : ranking.k]
    chosen = chosen if ranking.is_sorted else np.sort(chosen)
    return np.stack([chosen, np.take_along_axis(x, chosen, -1).view(f"i{x.itemsize}")], -1)


def view(node: Node, x: Array) -> Array:
    return _window(x, node.params[0]).copy()


def gather(node: Node, x: Array, offsets: Array) -> Any:
    return x.ravel()[_positions(node.params[0], offsets)]


def complex_part(function: np.ufunc, part: str, node: Node, *parts: Array) -> Any:
    numbers = np.stack(np.broadcast_arrays(*parts), -1).astype(np.float64, order="C").view(np.complex128)
    return getattr(function(*np.moveaxis(numbers, -1, 0)), part)


def each(function: Callable[[float], float]) -> Callable[[Node, Array], Any]:
    """Gives a meaning that maps `function`, or SciPy's far faster one of the node's name if that is imported."""

    def meaning(node: Node, x: Array) -> Any:
        return getattr(sys.modules.get("scipy.special"), node.op.name, np.vectorize(function, otypes=[float]))(x)

    return meaning


def ndtr(x: float) -> float:
    return math.erfc(-x / math.sqrt(2)) / 2


def gammaln(x: float) -> float:
    try:
        return x if math.isinf(x) else math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf
