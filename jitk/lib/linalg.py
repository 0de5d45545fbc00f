"""Solves and factorises matrices of float64. LAPACK's set-up would take longer than the work on a small one.

A large matrix goes to LAPACK, and so does one on which the order of operations might decide an error or an overflow.
"""

from typing import Any

import numpy as np

LARGEST = 16
_EPSILON = 2.0**-52
_SMALLEST_PIVOT = 1e-7  # relative to the largest entry
_SAFE_SIZE = 1e15  # within it and its reciprocal, no product of pivots leaves the range


def solve_by_lapack(matrix: Any, sides: Any) -> Any:
    return np.linalg.solve(matrix, sides)


def det_by_lapack(matrix: Any) -> Any:
    return np.linalg.det(matrix)


def cholesky_by_lapack(matrix: Any) -> Any:
    return np.linalg.cholesky(matrix)


def _eliminate(work: Any) -> Any:
    """Makes the leading square upper triangular, with partial pivoting. Gives its determinant, or 0 if in doubt."""
    size, width = work.shape
    determinant, smallest, largest = np.float64(1), np.float64(np.inf), np.float64(0)
    k = 0
    while k < size:
        best, i = k, k + 1
        while i < size:
            best = i if abs(work[i, k]) > abs(work[best, k]) else best
            i += 1
        pivot = work[best, k]
        determinant *= pivot if best == k else -pivot
        smallest = min(smallest, abs(pivot))
        j = k
        while j < width:
            work[k, j], work[best, j] = work[best, j], work[k, j]
            largest = max(largest, abs(work[k, j])) if j < size else largest
            j += 1
        i = k + 1
        while i < size:
            factor, j = work[i, k] / pivot, k + 1
            while j < width:
                work[i, j] -= factor * work[k, j]
                j += 1
            i += 1
        k += 1
    is_sure = smallest > _SMALLEST_PIVOT * largest and smallest > 1 / _SAFE_SIZE and largest < _SAFE_SIZE
    return determinant if is_sure and np.isfinite(determinant) else np.float64(0)


def _substitute(work: Any, out: Any) -> Any:
    """Solves an upper triangle for the columns after it. Gives the sum of the solution, to test that it is finite."""
    size, count = out.shape
    total, k = np.float64(0), size - 1
    while k >= 0:
        reciprocal, j = 1 / work[k, k], 0
        while j < count:
            rest, i = work[k, size + j], size - 1
            while i > k:
                rest -= work[k, i] * out[i, j]
                i -= 1
            out[k, j] = rest * reciprocal
            total += out[k, j]
            j += 1
        k -= 1
    return total


def solve(matrix: Any, sides: Any) -> Any:
    """Gives `np.linalg.solve` of two matrices whose shapes fit."""
    size, count = sides.shape
    out, is_done = np.empty((size, count)), False
    if size <= LARGEST and count <= LARGEST:
        work = np.empty((size, size + count))
        work[:, :size] = matrix
        work[:, size:] = sides
        is_done = _eliminate(work) != 0 and bool(np.isfinite(_substitute(work, out)))
    if not is_done:
        out[...] = solve_by_lapack(matrix, sides)
    return out


def inv(matrix: Any) -> Any:
    return solve(matrix, np.eye(len(matrix)))


def det(matrix: Any) -> Any:
    determinant = _eliminate(matrix.astype(np.float64, "C")) if len(matrix) <= LARGEST else np.float64(0)
    return determinant if determinant != 0 else det_by_lapack(matrix)


def cholesky(matrix: Any) -> Any:
    size = len(matrix)
    lower, is_sure = np.zeros((size, size)), size <= LARGEST
    i = 0
    while is_sure and i < size:
        j = 0
        while j <= i:
            rest, k = np.float64(matrix[i, j]), 0
            while k < j:
                rest -= lower[i, k] * lower[j, k]
                k += 1
            if j < i:
                lower[i, j] = rest / lower[j, j]
            else:
                is_sure = bool(max(_SMALLEST_PIVOT * matrix[i, i], 1 / _SAFE_SIZE) < rest < _SAFE_SIZE)
                lower[i, i] = np.sqrt(abs(rest))
            j += 1
        i += 1
    if not is_sure:
        lower[...] = cholesky_by_lapack(matrix)
    return lower


def pinv(matrix: Any, cutoff: Any) -> Any:
    left, singular, right = np.linalg.svd(matrix.conj(), full_matrices=False)
    is_large = singular > cutoff * singular.max()
    reciprocals = np.where(is_large, 1 / np.where(is_large, singular, 1), 0)
    return right.T @ (reciprocals[:, None] * left.T)


def residuals_to_give(matrix: Any, residuals: Any, rank: Any) -> Any:
    """Gives those that `np.linalg.lstsq` returns: none, unless the matrix is tall and of full rank."""
    rows, columns = matrix.shape
    return residuals[: len(residuals) if rank == columns and rows > columns else 0].copy()


def polyfit(x: Any, y: Any, degree: int) -> Any:
    """Gives `np.polyfit` of vectors of float64. Python warns of a fit that is poorly conditioned."""
    powers = np.vander(x, degree + 1)
    scale = np.sqrt((powers * powers).sum(axis=0))
    if not (np.isfinite(scale).all() and (scale > 0).all()):
        raise
    coefficients, _, rank, _ = np.linalg.lstsq(powers / scale, y, len(x) * _EPSILON)
    if rank != degree + 1:
        raise
    return coefficients / scale
