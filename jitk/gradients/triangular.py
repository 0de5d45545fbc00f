"""Defines functions of NumPy's own arrays that the rules of linear algebra call.

Each halves its matrix until LAPACK's general routines waste little, so that most of its work is in products.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..numpy_api.registry import left_to_numpy
from ..runtime.native.buffers import pooled_if_large

F = TypeVar("F", bound=Callable[..., Any])

LARGEST_BLOCK = 48


def _direct(function: F) -> F:
    return left_to_numpy(function, function.__name__)


def dagger(a: Any) -> Any:
    """Gives the conjugate transpose."""
    return a.mT.conj()


def _halves(a: Any) -> tuple[slice, slice]:
    return slice(a.shape[-1] // 2), slice(a.shape[-1] // 2, None)


@_direct
def lower_inverse(lower: Any) -> Any:
    """Gives the inverse, laid out by columns, so that a product with its transpose skips the zeros."""
    inverse = pooled_if_large(lower.nbytes, np.empty, lower.shape, lower.dtype).mT
    _invert_into(inverse, lower)
    return inverse


def _invert_into(inverse: Any, lower: Any) -> None:
    if lower.shape[-1] <= LARGEST_BLOCK:
        inverse[...] = np.linalg.inv(np.tril(lower).mT).mT  # an upper triangle needs no pivoting
        return
    top, bottom = _halves(lower)
    for half in (top, bottom):
        _invert_into(inverse[..., half, half], lower[..., half, half])
    first = np.matmul(inverse[..., top, top].mT, lower[..., bottom, top].mT)
    np.matmul(np.negative(first, first), inverse[..., bottom, bottom].mT, inverse[..., bottom, top].mT)
    inverse[..., top, bottom] = 0


@_direct
def lower_solution(lower: Any, sides: Any, is_adjoint: bool) -> Any:
    """Solves with a lower triangle, or with its conjugate transpose."""
    if lower.shape[-1] <= LARGEST_BLOCK:
        matrix = dagger(np.tril(lower)) if is_adjoint else np.tril(lower)
        is_wide = sides.shape[-1] > 2 * LARGEST_BLOCK  # LAPACK is slow on those
        return np.linalg.inv(matrix) @ sides if is_wide else np.linalg.solve(matrix, sides)
    top, bottom = _halves(lower)
    first, second = (bottom, top) if is_adjoint else (top, bottom)
    known = lower_solution(lower[..., first, first], sides[..., first, :], is_adjoint)
    coupling = lower[..., bottom, top]
    rest = sides[..., second, :] - (dagger(coupling) if is_adjoint else coupling) @ known
    found = lower_solution(lower[..., second, second], rest, is_adjoint)
    return np.concatenate([found, known] if is_adjoint else [known, found], -2)


def _is_lower(a: Any) -> bool:
    if a.shape[-1] <= LARGEST_BLOCK:
        return not np.triu(a, 1).any()
    top, bottom = _halves(a)
    return not (a[0, -1] or a[top, bottom].any()) and _is_lower(a[top, top]) and _is_lower(a[bottom, bottom])


@_direct
def solve(a: Any, b: Any) -> Any:
    """Solves as NumPy does, but does not factorise a triangle, for which NumPy's users have no other function."""
    is_large = a.ndim == 2 and b.ndim in (1, 2) and len(b) == len(a) == a.shape[1] > LARGEST_BLOCK
    if is_large and a.dtype == b.dtype == np.float64 and ((is_lower := _is_lower(a)) or _is_lower(a.T)):
        columns = lower_solution(a if is_lower else a.T, b.reshape(len(b), -1), not is_lower)
        return columns.reshape(b.shape).copy()
    return np.linalg.solve(a, b)


@_direct
def cholesky_gradient(lower: Any, gradient: Any) -> Any:
    """Gives the gradient by the lower triangle of a real matrix, from the gradient by its factor."""
    found = pooled_if_large(gradient.nbytes, np.empty, gradient.shape, gradient.dtype)
    found[...] = gradient
    _undo_cholesky(lower, found)
    return found


def _undo_cholesky(lower: Any, gradient: Any) -> None:
    if (size := lower.shape[-1]) <= LARGEST_BLOCK:
        inverse, halved = lower_inverse(lower), np.tri(size) - np.eye(size) / 2
        whole = inverse.mT @ (lower.mT @ np.tril(gradient) * halved) @ inverse
        gradient[...] = (whole + whole.mT) * halved
        return
    top, bottom = _halves(lower)
    _undo_cholesky(lower[..., bottom, bottom], last := gradient[..., bottom, bottom])
    rest = gradient[..., bottom, top] - (last + last.mT) @ lower[..., bottom, top]
    across = lower_solution(lower[..., top, top], rest.mT, True)
    gradient[..., top, top] -= across @ lower[..., bottom, top]
    gradient[..., bottom, top], gradient[..., top, bottom] = across.mT, 0
    _undo_cholesky(lower[..., top, top], gradient[..., top, top])


@_direct
def adjugate(a: Any) -> Any:
    """Gives the adjugate, which even a singular matrix has."""
    with np.errstate(over="ignore"):
        size = abs(determinant := np.linalg.det(a))
    if np.all((np.finfo(a.dtype).tiny <= size) & (size < np.inf)) or not np.isfinite(a).all():
        return determinant[..., None, None] * np.linalg.inv(a)
    u, s, vh = np.linalg.svd(a)
    others = np.where(np.eye(s.shape[-1], dtype=bool), 1, s[..., None, :]).prod(-1)
    return np.linalg.det(u @ vh)[..., None, None] * (dagger(vh) * others[..., None, :] @ dagger(u))
