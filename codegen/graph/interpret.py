"""Runs a graph with NumPy. That checks the passes, folds constants, and runs what is too small to compile."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .nodes import Graph, Node
from .ops import COMPLEX_FUNCTIONS
from .strided import Strided

Array = NDArray[Any]


class CheckFailed(Exception):
    def __init__(self, number: int, witness: int) -> None:
        self.number = number
        self.witness = witness


def interpret(graph: Graph, inputs: Sequence[Array], params: Sequence[Any] = ()) -> list[Array]:
    """The results. Each input is the flat memory of its slot, and is updated in place."""
    nodes = graph.live_nodes()
    last_use = {operand: node for node in nodes for operand in node.operands} | dict.fromkeys(graph.results)
    values: dict[Node, Array] = {}
    for node in nodes:
        operands = [values[operand] for operand in node.operands]
        if node.op == "input":
            values[node] = inputs[node.params[0]].reshape(node.shape)
        elif node.op == "param":
            values[node] = np.asarray(params[node.params[0]], node.dtype)
        elif node.op == "check":
            if operands[0]:
                raise CheckFailed(node.params[0], int(operands[0].astype(np.int64)))
        else:
            if node.op in ("update", "commit") and last_use[node.operands[0]] is not node:
                values[node.operands[0]] = operands[0].copy()
            values[node] = evaluate(node, operands)
        for operand in node.operands:
            if last_use[operand] is node:
                values.pop(operand, None)
    return [values[node] for node in graph.results]


def evaluate(node: Node, operands: Sequence[Array]) -> Array:
    """The node's value, in C order. An update overwrites its first operand."""
    with np.errstate(all="ignore"):
        special = _SPECIAL.get(node.op)
        result = special(node, *operands) if special else getattr(np, node.op)(*operands)
        return np.asarray(result, node.dtype, order="C")


def _window(base: Array, view: Strided) -> Array:
    strides = [stride * base.itemsize for stride in view.strides]
    return np.ndarray(view.shape, base.dtype, base, view.offset * base.itemsize, strides)


def _positions(view: Strided, offsets: Array) -> Array:
    grid = np.indices(view.shape, sparse=True)
    steps = (stride * index for stride, index in zip(view.strides, grid, strict=True))
    return np.asarray(sum(steps, offsets + view.offset))


def _update(node: Node, base: Array, value: Array, offsets: Array | None = None) -> Array:
    view, combine = node.params
    if offsets is None:
        _window(base, view)[...] = value
    elif combine:
        getattr(np, combine).at(base.reshape(-1), _positions(view, offsets), value)
    else:
        base.reshape(-1)[_positions(view, offsets)] = value
    return base


def _power(node: Node, base: Array, exponent: Array) -> Any:
    # An exponent of full size keeps NumPy from taking 0.5 for a square root.
    return np.power(np.full((*node.shape, 2), base[..., None]), np.full((*node.shape, 2), exponent[..., None]))[..., 0]


def _topk(node: Node, x: Array) -> Array:
    (ranking,) = node.params
    positions = np.broadcast_to(np.arange(x.shape[-1]), x.shape)
    keys = x if ranking.smallest_first else -x if x.dtype.kind == "f" else ~x
    ties = -positions if ranking.later_ties_first else positions
    chosen = np.lexsort((ties, keys, np.isnan(x) != ranking.nan_first))[..., : ranking.k]
    chosen = chosen if ranking.is_sorted else np.sort(chosen)
    return np.stack([chosen, np.take_along_axis(x, chosen, -1).view(f"i{x.itemsize}")], -1)


def _complex_part(node: Node, *parts: Array) -> Any:
    part, _, name = node.op.partition("_")
    numbers = np.stack(np.broadcast_arrays(*parts), -1).astype(np.float64, order="C").view(np.complex128)
    return getattr(getattr(np, COMPLEX_FUNCTIONS[name])(*np.moveaxis(numbers, -1, 0)), part)


_SPECIAL: dict[str, Callable[..., Any]] = {
    **{f"{part}_{name}": _complex_part for name in COMPLEX_FUNCTIONS for part in ("real", "imag")},
    "const": lambda node: node.value,
    "empty": lambda node: np.zeros(node.shape, node.dtype),
    "iota": lambda node: np.arange(node.size),
    "fresh": lambda node, x: x.copy(),
    "commit": lambda node, x: x,
    "variable": lambda node, x: x.copy(),
    "cast": lambda node, x: x.astype(node.dtype),
    "bitcast": lambda node, x: x.view(node.dtype).copy(),
    "byteswap": lambda node, x: x.byteswap(),
    "erf": lambda node, x: np.vectorize(math.erf, otypes=[float])(x),
    "multiply_high": lambda node, a, b: a.astype(object) * b.astype(object) >> 8 * a.itemsize,
    "fma": lambda node, a, b, c: a * b + c,
    "power": _power,
    "view": lambda node, x: _window(x, node.params[0]).copy(),
    "gather": lambda node, x, offsets: x.ravel()[_positions(node.params[0], offsets)],
    "stack": lambda node, *xs: np.stack(xs, node.params[0]),
    "reduce": lambda node, x: getattr(np, node.params[0]).reduce(x, node.params[1], node.dtype),
    "scan": lambda node, x: getattr(np, node.params[0]).accumulate(x, node.params[1], node.dtype),
    "gemm": lambda node, a, b: a @ b,
    "topk": _topk,
    "update": _update,
}
