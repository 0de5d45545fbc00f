"""Writes out linear algebra on matrices up to 4x4, so that a stack of them fills the vector lanes.

Like NumPy, it works in float64. LAPACK's rounding decides whether a matrix that is nearly singular raises an error, and
where a result overflows, so such a call is left to LAPACK.
"""

import operator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..codegen.graph.dtypes import BOOL, FLOAT32, FLOAT64, DType
from ..codegen.graph.nodes import TINY_EXTENT
from ..codegen.graph.strided import Shape, broadcast_shapes
from ..errors import Untraceable
from ..trace.guesses import guessed
from ..trace.trace import Trace
from ..trace.values import new_array, parts, read
from .checks import require_none
from .operands import as_array, value_of
from .order import kept_order
from .registry import rule
from .terms import Term

Rows = list[list[Term]]

_MOST_GROWTH = 1e12  # of a rounding error, relative to a pivot; near 1e16 it could turn the pivot into 0
_SAFE_SIZE = 1e290  # within it and its reciprocal, the order of operations decides no overflow


def eliminated(rows: Rows) -> tuple[Rows, Term]:
    """Gives the upper triangle, by partial pivoting as in LAPACK, with the sign of the permutation."""
    sign = rows[0][0].like(1)
    for k in range(len(rows)):
        for i in range(k + 1, len(rows)):
            is_larger = abs(rows[i][k]) > abs(rows[k][k])
            pairs = list(zip(rows[k], rows[i], strict=True))
            rows[k], rows[i] = [is_larger.pick(b, a) for a, b in pairs], [is_larger.pick(a, b) for a, b in pairs]
            sign = is_larger.pick(-sign, sign)
        for i in range(k + 1, len(rows)):
            factor = rows[i][k] / rows[k][k].equals(0).pick(1, rows[k][k])
            rows[i][k + 1 :] = [b - factor * a for a, b in zip(rows[k][k + 1 :], rows[i][k + 1 :], strict=True)]
    return rows, sign


def _determinant(stack: "_Stack") -> Term:
    rows = stack.rows[0]
    upper, sign = eliminated([list(row) for row in rows])
    pivots, limit = [row[k] for k, row in enumerate(upper)], _SAFE_SIZE ** (1 / len(rows))
    value = reduce(operator.mul, pivots, sign) + 0.0
    is_moderate = [(abs(pivot) < limit) & ((abs(pivot) > 1 / limit) | pivot.equals(0)) for pivot in pivots]
    if not stack.is_checked(reduce(operator.and_, is_moderate, abs(value) < np.finfo(stack.dtype).max)):
        is_singular = reduce(operator.or_, (pivot.equals(0) for pivot in pivots))
        value = is_singular.pick(0, sign * _product_within_range(pivots))
    # Elimination has the wrong derivatives at a singular matrix.
    return value.held().sloped(_expansion(rows), 1) if stack.trace.differentiates else value


def _product_within_range(factors: list[Term]) -> Term:
    """Multiplies the factors in an order that leads back towards 1, so it leaves the range only if the result does."""
    total, *rest = factors
    while len(rest) > 1:
        is_large, chosen, others = abs(total) > 1, rest[0], list[Term]()
        for other in rest[1:]:
            keeps = is_large ^ (abs(chosen) > abs(other))
            chosen, others = keeps.pick(chosen, other), [*others, keeps.pick(other, chosen)]
        total, rest = total * chosen, others
    return total * rest[0] if rest else total


def _expansion(rows: Rows) -> Term:
    """Gives the determinant as a polynomial, by cofactors."""
    if len(rows) == 1:
        return rows[0][0]
    minors = (_expansion([row[:j] + row[j + 1 :] for row in rows[1:]]) for j in range(len(rows)))
    terms = [entry * minor for entry, minor in zip(rows[0], minors, strict=True)]
    return reduce(operator.add, (-term if j % 2 else term for j, term in enumerate(terms)))


def _is_safe(upper: Rows, most_growth: float) -> Term:
    """Says whether no other order of operations could find a pivot of 0, or one that is out of range."""
    growths: list[Term] = []
    tests = []
    for k, row in enumerate(upper):
        size = abs(row[k])
        inherited = [growth * abs(above[k]) for growth, above in zip(growths, upper, strict=False)]
        growths.append(1 + reduce(operator.add, inherited) / size if k else size.like(1))
        tests += [size > 1 / _SAFE_SIZE, size < _SAFE_SIZE, growths[k] < most_growth]
    return reduce(operator.and_, tests)


class Outcome(NamedTuple):
    rows: Rows
    is_sure: Term  # that LAPACK finds the same
    fails: Term  # by this arithmetic


def _solved(rows: Rows, sides: Rows | None) -> Outcome:
    """Solves the system, or inverts the matrix if there are no `sides`."""
    size = len(rows)
    sides = sides or [[rows[0][0].like(i == j) for j in range(size)] for i in range(size)]
    rows, _ = eliminated([row + side for row, side in zip(rows, sides, strict=True)])
    solution: Rows = [[] for _ in rows]
    for k in reversed(range(size)):
        for j, total in enumerate(rows[k][size:]):
            for i in range(k + 1, size):
                total = total - rows[k][i] * solution[i][j]
            solution[k].append(total / rows[k][k])
    is_finite = reduce(operator.and_, (x.is_finite() for x in solution[0]))  # all other rows go into the first
    is_singular = reduce(operator.or_, (row[k].equals(0) for k, row in enumerate(rows)))
    return Outcome(solution, _is_safe(rows, _MOST_GROWTH) & is_finite, is_singular)


def _factorised(given: Rows) -> Outcome:
    lower, squares = [[given[0][0].like(0) for _ in given] for _ in given], []
    for j in range(len(given)):
        for i in range(j, len(given)):
            rest = reduce(operator.sub, (lower[i][k] * lower[j][k] for k in range(j)), given[i][j])
            squares += [rest] * (i == j)
            lower[i][j] = rest.sqrt() if i == j else rest / lower[j][j]
    is_sure = _is_safe([list(column) for column in zip(*lower, strict=True)], _MOST_GROWTH**0.5)
    is_normal = reduce(operator.and_, (square > 1 / _SAFE_SIZE for square in squares))
    return Outcome(lower, is_sure & is_normal, reduce(operator.or_, (~(square > 0) for square in squares)))


class _Stack:
    """Holds square matrices, with any others that go with them."""

    def __init__(self, trace: Trace, *given: Any) -> None:
        self.trace, self.arrays = trace, [as_array(trace, x) for x in given]
        square = self.arrays[0]
        widest = 2 * TINY_EXTENT if trace.region else TINY_EXTENT  # a loop has no LAPACK to leave more columns to
        is_small = all(x.ndim > 1 and x.shape[-1] <= widest and x.shape[-2] == square.shape[-1] for x in self.arrays)
        is_real = all(x.dtype.kind != "c" and x.dtype.char != "e" and x.size for x in self.arrays)
        if not (is_small and is_real and square.shape[-1] <= TINY_EXTENT):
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

    def is_checked(self, is_sure: Term) -> bool:
        """Leaves the call to LAPACK unless this holds for every matrix. False if that cannot be arranged."""
        is_doubtful: Any = np.any(self.each(~is_sure, BOOL))
        if region := self.trace.region:
            region.require(region.element(parts(read(~is_doubtful))[0]))
            return True
        if found := guessed(self.trace, is_doubtful, usual=False):
            raise Untraceable("a matrix may be singular, or have entries at the ends of the range")
        return found is not None

    def checked(self, outcome: Outcome, message: str) -> Any:
        if not self.is_checked(outcome.is_sure):
            if self.trace.takes_stages:
                raise Untraceable("a matrix may be singular")
            require_none(self.trace, self.each(outcome.fails, BOOL), lambda *_: np.linalg.LinAlgError(message))
        return self.matrices(outcome.rows)


@rule("linalg.det")
def _det(trace: Trace, a: Any) -> Any:
    stack = _Stack(trace, a)
    return stack.each(_determinant(stack), stack.dtype)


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
    return stack.checked(_solved(stack.rows[0], stack.rows[1] if stack.rows[1:] else None), "Singular matrix")


@rule("linalg.cholesky")
def _cholesky(trace: Trace, a: Any, /) -> Any:
    stack = _Stack(trace, a)
    return stack.checked(_factorised(stack.rows[0]), "Matrix is not positive definite")
