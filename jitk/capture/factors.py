"""Lets the direct calls of `solve`, `inv` and `slogdet` on one matrix, or on its transpose, share a factorisation.

A call finds the last one's factors by the matrix's contents. So it needs no proof that nothing has written to it.
"""

from __future__ import annotations

from collections import Counter
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..runtime.lapack import Factors, can_factorise, factorised

_FEWEST_ROWS = 100
_SlogdetResult = type(np.linalg.slogdet(np.eye(1)))


class _Kept(NamedTuple):
    matrix: Any  # a copy
    factors: Factors


def _is_float_matrix(matrix: Any, *sides: Any) -> bool:
    if not all(type(x) is np.ndarray and x.dtype == np.float64 and x.size for x in (matrix, *sides)):
        return False
    return matrix.ndim == 2 and matrix.shape[0] == matrix.shape[1] and all(x.ndim in (1, 2) for x in sides)


def _is_equal(a: Any, b: Any) -> bool:
    return np.array_equal(a[0], b[0]) and np.array_equal(a, b)


class SharedFactors:
    """Serves the calls of one trace, and of its replays."""

    def __init__(self) -> None:
        self._calls = Counter[int]()  # by the rows that the matrix had in the trace
        self._kept: dict[int, _Kept] = {}

    def sharing(self, function: Any, args: tuple[Any, ...]) -> Any:
        """Gives what a replay calls in place of a function of linear algebra, or None if it needs no factors."""
        if function.__name__ not in ("solve", "inv", "slogdet") or not (args and _is_float_matrix(*args)):
            return None
        if (rows := len(args[0])) < _FEWEST_ROWS or not can_factorise():
            return None
        self._calls[rows] += 1
        return partial(self._call, function, rows, self._calls[rows])

    def _call(self, function: Any, rows: int, number: int, matrix: Any, *sides: Any) -> Any:
        if self._calls[rows] == 1:
            return function(matrix, *sides)
        fits = _is_float_matrix(matrix, *sides) and all(len(x) == len(matrix) for x in sides)
        # The `solve` of derivatives has a quicker way with a triangle.
        is_triangle = (
            fits and function is not getattr(np.linalg, function.__name__) and 0 in (matrix[0, -1], matrix[-1, 0])
        )
        found = self._factors_of(matrix, rows, number < self._calls[rows]) if fits and not is_triangle else None
        if not found:
            return function(matrix, *sides)
        factors, is_transposed = found
        if function.__name__ == "slogdet":
            return _SlogdetResult(*factors.sign_and_logarithm())
        return factors.solution(sides[0], is_transposed) if sides else factors.inverse(is_transposed)

    def _factors_of(self, matrix: Any, rows: int, has_more: bool) -> tuple[Factors, bool] | None:
        """Gives factors, and whether they are the transpose's; None if there are none and no later call needs any."""
        kept = self._kept.get(rows) if has_more else self._kept.pop(rows, None)
        for is_transposed in (False, True) if kept else ():
            if kept and _is_equal(kept.matrix, matrix.T if is_transposed else matrix):
                return kept.factors, is_transposed
        if not (has_more and (factors := factorised(matrix))):
            return None
        self._kept[rows] = _Kept(matrix.copy("K"), factors)
        return factors, False
