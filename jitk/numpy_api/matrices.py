"""Linear algebra on matrices up to 4x4, written out, so that a stack of them fills the vector lanes.

Like NumPy, it works in float64. LAPACK's rounding decides whether a matrix that is nearly singular raises an error,
so a call with one is left to LAPACK.
"""

from __future__ import annotations

import operator
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from ..codegen.graph.dtypes import BOOL, FLOAT32, FLOAT64, DType
from ..codegen.graph.nodes import TINY_EXTENT
from ..codegen.graph.strided import Shape, broadcast_shapes
from ..errors import Untraceable
from ..trace.guesses import guessed
from ..trace.values import new_array, parts
from .checks import require_none
from .operands import as_array, value_of
from .order import kept_order
from .registry import rule
from .terms import Term

if TYPE_CHECKING:
    from ..trace.trace import Trace

Rows = list[list[Term]]

_SMALLEST_PIVOT = 1e-11  # relative to the largest entry


def eliminated(rows: Rows) -> tuple[Rows, Term]:
    """In upper triangular form, by partial pivoting as in LAPACK, with the sign of the permutation."""
    sign = rows[0][0].like(1)
    for k in range(len(rows)):
        for i in range(k + 1, len(rows)):
            is_larger = abs(rows[i][k]) > abs(rows[k][k])
            pairs = list(zip(rows[k], rows[i], strict=True))
            rows[k], rows[i] = [is_larger.pick(b, a) for a, b in pairs], [is_larger.pick(a, b) for a, b in pairs]
            sign = is_larger.pick(-sign, sign)
        for i in range(k + 1, len(rows)):
            factor = rows[k][k].equals(0).pick(0, rows[i][k] / rows[k][k])
            rows[i] = [b - factor * a for a, b in zip(rows[k], rows[i], strict=True)]
    return rows, sign


def determinant(rows: Rows) -> Term:
    rows, sign = eliminated(rows)
    return reduce(operator.mul, (row[k] for k, row in enumerate(rows)), sign)


def solved(rows: Rows, sides: Rows | None) -> tuple[Rows, list[Term]]:
    """The solution, or without `sides` the inverse, and the pivots."""
    size = len(rows)
    sides = sides or [[rows[0][0].like(i == j) for j in range(size)] for i in range(size)]
    rows, _ = eliminated([row + side for row, side in zip(rows, sides, strict=True)])
    solution: Rows = [[] for _ in rows]
    for k in reversed(range(size)):
        for j, total in enumerate(rows[k][size:]):
            for i in range(k + 1, size):
                total = total - rows[k][i] * solution[i][j]
            solution[k].append(total / rows[k][k])
    return solution, [row[k] for k, row in enumerate(rows)]


class _Stack:
    """Square matrices, with any others that go with them."""

    def __init__(self, trace: Trace, *given: Any) -> None:
        self.trace, self.arrays = trace, [as_array(trace, x) for x in given]
        square = self.arrays[0]
        is_small = all(
            x.ndim > 1 and 1 <= x.shape[-1] <= TINY_EXTENT and x.shape[-2] == square.shape[-1] for x in self.arrays
        )
        if not is_small or any(x.dtype.kind == "c" or x.dtype.char == "e" or not x.size for x in self.arrays):
            raise Untraceable(f"jitk compiles it for real matrices of up to {TINY_EXTENT}x{TINY_EXTENT}")
        if kept_order(*(x[..., 0, 0] for x in self.arrays)):
            raise Untraceable("jitk compiles it for stacks in C order")
        self.shape: Shape = broadcast_shapes(*(x.shape[:-2] for x in self.arrays))
        self.dtype = FLOAT32 if all(x.dtype.char == "f" for x in self.arrays) else FLOAT64
        self.rows = [self._rows(x) for x in self.arrays]

    def _rows(self, array: Any) -> Rows:
        height, width = map(int, array.shape[-2:])
        values = [
            [value_of(self.trace, array[..., i, j], FLOAT64, self.shape) for j in range(width)] for i in range(height)
        ]
        return [[Term(self.trace.graph, parts(value)[0]) for value in row] for row in values]

    def each(self, term: Term, dtype: DType) -> Any:
        node = self.trace.graph.broadcast(term.to(dtype).node, self.shape)
        return new_array(self.trace, node, dtype, self.shape, is_scalar=not self.shape)

    def matrices(self, rows: Rows) -> Any:
        graph, shape = self.trace.graph, (*self.shape, len(rows), len(rows[0]))
        nodes = [[graph.broadcast(term.to(self.dtype).node, self.shape) for term in row] for row in rows]
        stacked = graph.stack([graph.stack(row, len(self.shape)) for row in nodes], len(self.shape))
        return new_array(self.trace, stacked, self.dtype, shape)

    def require_regular(self, pivots: list[Term], message: str) -> None:
        smallest = reduce(lambda a, b: a.minimum(b), pivots)
        if self.trace.takes_stages:
            largest = reduce(lambda a, b: a.maximum(b), (abs(term) for row in self.rows[0] for term in row))
            is_doubtful = np.any(self.each(~(smallest > largest * _SMALLEST_PIVOT), BOOL))
            if guessed(self.trace, is_doubtful, usual=False) is not False:
                raise Untraceable("a matrix may be singular")
        else:
            require_none(self.trace, self.each(smallest <= 0, BOOL), lambda *_: np.linalg.LinAlgError(message))


@rule("linalg.det")
def _det(trace: Trace, a: Any) -> Any:
    if trace.differentiates:
        raise Untraceable("elimination has the wrong derivative at a singular matrix")
    stack = _Stack(trace, a)
    return stack.each(determinant(stack.rows[0]) + 0.0, stack.dtype)


@rule("linalg.inv")
def _inv(trace: Trace, a: Any) -> Any:
    return _solution(_Stack(trace, a))


@rule("linalg.solve")
def _solve(trace: Trace, a: Any, b: Any) -> Any:
    sides: Any = as_array(trace, b)
    if sides.ndim != 1:
        return _solution(_Stack(trace, a, sides))
    return _solution(_Stack(trace, a, sides[:, None]))[..., 0].copy()


def _solution(stack: _Stack) -> Any:
    solution, pivots = solved(stack.rows[0], stack.rows[1] if stack.rows[1:] else None)
    stack.require_regular(list(map(abs, pivots)), "Singular matrix")
    return stack.matrices(solution)


@rule("linalg.cholesky")
def _cholesky(trace: Trace, a: Any, /) -> Any:
    stack = _Stack(trace, a)
    (given,), squares = stack.rows, []
    lower = [[given[0][0].like(0) for _ in given] for _ in given]
    for j in range(len(given)):
        for i in range(j, len(given)):
            rest = reduce(operator.sub, (lower[i][k] * lower[j][k] for k in range(j)), given[i][j])
            squares += [rest] * (i == j)
            lower[i][j] = rest.sqrt() if i == j else rest / lower[j][j]
    stack.require_regular([square.is_nan().pick(0, square) for square in squares], "Matrix is not positive definite")
    return stack.matrices(lower)
