"""Differentiates linear algebra. A factorisation follows NumPy's function, which may read only one triangle."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ..numpy_api.creation import iota
from ..numpy_api.operands import as_array
from .folds import product_of_the_others
from .rules import Through, broadcasting, on_stacks, own_rule, rule
from .triangular import LARGEST_BLOCK, adjugate, cholesky_gradient, dagger, lower_inverse, lower_solution, solve

_rule = partial(rule, "numpy.linalg", batched=on_stacks)


def _trace_of(a: Any, b: Any) -> Any:
    """Gives the trace of `a @ b`."""
    return (a.mT * b).sum((-2, -1))


def _below(a: Any) -> Any:
    """Gives how far each element lies below the diagonal."""
    rows, columns = (iota(a.tracer, extent) for extent in a.layout.shape[-2:])
    return rows[:, None] - columns


def _hermitian(a: Any, is_lower: bool) -> Any:
    """Gives the matrix that one triangle stands for."""
    below = _below(a) if is_lower else -_below(a)
    return np.where(below > 0, a, np.where(below < 0, dagger(a), a.real))


def _call(function: Any, *args: Any) -> Any:
    return args[0].tracer.call(function, args, {})


# Systems of equations


def _for_columns(solver: Any, a: Any, is_vector: bool, sides: Any, *options: Any) -> Any:
    """Solves for the right sides. With one matrix, a batch of them becomes more columns, so it is factorised once."""
    sides = sides[..., None] if is_vector else sides
    if a.ndim == 2 and sides.ndim > 2:
        moved = np.moveaxis(sides, -2, 0)
        found = np.moveaxis(_call(solver, a, moved.reshape(moved.shape[0], -1), *options).reshape(moved.shape), 0, -2)
    else:
        found = _call(solver, a, sides, *options)
    return found[..., 0] if is_vector else found


def solved_lower(lower: Any, sides: Any, is_adjoint: bool) -> Any:
    return _for_columns(lower_solution, lower, sides.ndim == 1, sides, is_adjoint)


def solver_for(a: Any) -> Any:
    return solve if a.ndim == 2 and a.shape[-1] > LARGEST_BLOCK else np.linalg.solve


def _batched_solve(function: Any, a: Any, b: Any) -> Any:
    is_vector = b.ndim == 2
    if a.shape[:-2] == (1,):
        return _for_columns(solver_for(a[0]), a[0], is_vector, b)
    found = broadcasting(np.linalg.solve, a, b[..., None] if is_vector else b)
    return found[..., 0] if is_vector else found


@rule("numpy.linalg", "solve", _batched_solve)
@own_rule(solve, _batched_solve)
def _solve(d: Any, x: Any, a: Any, b: Any) -> Through:
    matrix, change, side = as_array(x.tracer, a), d(a), d(b)
    is_vector = side.ndim == 1
    rest = side - ((change @ x[..., None])[..., 0] if is_vector else change @ x)
    return Through(rest, *(partial(_for_columns, solver_for(m), m, is_vector) for m in (matrix, dagger(matrix))))


def _batched_substitution(function: Any, lower: Any, sides: Any, is_adjoint: bool) -> Any:
    lower, sides = broadcasting(lambda *aligned: aligned, lower, sides)
    return solved_lower(lower[0] if lower.shape[:-2] == (1,) else lower, sides, is_adjoint)


@own_rule(lower_solution, _batched_substitution)
def _of_substituted(d: Any, x: Any, lower: Any, sides: Any, is_adjoint: bool) -> Through:
    change = np.where(_below(lower) >= 0, d(lower), 0)
    rest = d(sides) - (dagger(change) if is_adjoint else change) @ x
    return Through(rest, *(partial(solved_lower, lower, is_adjoint=flag) for flag in (is_adjoint, not is_adjoint)))


@_rule("inv")
def _inv(d: Any, y: Any, a: Any) -> Any:
    return -(y @ d(a) @ y)


@own_rule(lower_inverse, on_stacks)
def _lower_inverse(d: Any, y: Any, lower: Any) -> Any:
    return -(y @ np.where(_below(y) >= 0, d(lower), 0) @ y)


@own_rule(adjugate, on_stacks)
def _adjugate(d: Any, y: Any, a: Any) -> Any:
    if not d.is_last_order:  # singular vectors may have no derivative where the inverse has one
        inverse, change = np.linalg.inv(a), d(a)
        return y * _trace_of(inverse, change)[..., None, None] - inverse @ change @ y
    u, s, vh = np.linalg.svd(a)
    phase, is_diagonal = np.linalg.det(u @ vh), _below(a) == 0
    minors = np.where(is_diagonal, 0, product_of_the_others(np.where(is_diagonal, 1, s[..., None, :]), (a.ndim - 1,)))
    inner = dagger(u) @ d(a) @ dagger(vh)
    on_diagonal = (minors * np.diagonal(inner, 0, -2, -1)[..., None, :]).sum(-1, keepdims=True)
    return phase[..., None, None] * (dagger(vh) @ np.where(is_diagonal, on_diagonal, -minors * inner) @ dagger(u))


@_rule("det")
def _det(d: Any, y: Any, a: Any) -> Any:
    return _trace_of(_call(adjugate, a), d(a))


@_rule("slogdet")
def _slogdet(d: Any, y: Any, a: Any) -> Any:
    change = _trace_of(np.linalg.inv(a), d(a))
    return (1j * change.imag * y[0] if a.dtype.kind == "c" else None), change.real


def _of_pseudoinverse(p: Any, a: Any, change: Any, b: Any = None) -> Any:
    """Gives the change in `pinv(a) @ b` for a fixed `b` and rank (Golub and Pereyra, 1973)."""
    x = p if b is None else p @ b
    unexplained = dagger(change) - dagger(change) @ a @ p if b is None else dagger(change) @ (b - a @ x)
    free = dagger(change) @ (dagger(p) @ x)
    return p @ (dagger(p) @ unexplained - change @ x - a @ free) + free


@_rule("pinv")
def _pinv(d: Any, p: Any, a: Any, rcond: Any = None, hermitian: bool = False, **_: Any) -> Any:
    if hermitian:
        return _of_pseudoinverse(p, _hermitian(a, True), _hermitian(d(a), True))
    return _of_pseudoinverse(p, a, d(a))


@rule("numpy.linalg", "lstsq")
def _lstsq(d: Any, y: Any, a: Any, b: Any, rcond: Any = None) -> Any:
    matrix, sides, (x, residuals, *_) = as_array(y[0].tracer, a), as_array(y[0].tracer, b), y
    u, _, vh = np.linalg.svd(matrix, full_matrices=False)
    cutoff = (
        np.finfo(x.dtype).eps * max(matrix.shape) if rcond is None else rcond if rcond >= 0 else np.finfo(x.dtype).eps
    )
    p, column = np.linalg.pinv(matrix, cutoff), (..., *[None] * (2 - x.ndim))
    change, moved, sides = d(a), d(b)[column], sides[column]
    of_x = p @ moved + _of_pseudoinverse(p, matrix, change, sides)
    of_residuals = 2 * ((sides - matrix @ x[column]).conj() * (moved - change @ x[column])).real.sum(0)
    return of_x.reshape(x.shape), of_residuals if residuals.size else None, None, _of_singular_values(u, vh, change)


# Factorisations


def _of_cholesky(lower: Any, inverse: Any, change: Any) -> Any:
    inner, below = inverse @ _hermitian(change, True) @ dagger(inverse), _below(lower)
    return lower @ np.where(below >= 0, np.where(below > 0, 1, inner.real.dtype.type(0.5)) * inner, 0)


@_rule("cholesky")
def _cholesky(d: Any, y: Any, a: Any, /, *, upper: bool = False) -> Any:
    turned = dagger if upper else lambda x: x
    lower = turned(y)
    if d.is_outermost and y.dtype.kind == "f" and y.shape[-1] > LARGEST_BLOCK:
        return Through(
            d(a),
            lambda change: turned(_of_cholesky(lower, _call(lower_inverse, lower), turned(change))),
            lambda gradient: turned(_call(cholesky_gradient, lower, turned(gradient))),
        )
    return turned(_of_cholesky(lower, _call(lower_inverse, lower), turned(d(a))))


def _over_gaps(d: Any, values: Any, uses_all_vectors: bool) -> tuple[Any, Any]:
    """Gives `1 / (values[j] - values[i])` with 0 on the diagonal, and a 1 for each value; NaN for equal values.

    Their vectors have no derivative, though a function of the matrix may have one, which would need the limit.
    """
    gaps = values[..., None, :] - values[..., None]
    is_diagonal, noise = _below(gaps) == 0, _rounding_of(values)[..., None]
    is_tie = (abs(gaps) <= noise) & ~is_diagonal
    d.doubt(is_tie, "for the vectors of equal values")
    if uses_all_vectors:  # exact zeros, as in the logarithm of the identity, would hide the NaNs
        d.doubt(is_tie & (gaps == 0), "for the vectors of equal values", is_fatal=True)
    factors = np.where(is_diagonal, 0, np.where(is_tie, np.nan, 1 / np.where(is_diagonal | is_tie, 1, gaps)))
    return factors, np.where(is_tie.any(-1), np.nan, values.dtype.type(1))


def _rounding_of(values: Any) -> Any:
    return np.max(abs(values), -1, keepdims=True, initial=0) * (16 * np.finfo(values.dtype).eps)


def _of_eigenvalues(vectors: Any, change: Any) -> Any:
    return (vectors.conj() * (change @ vectors)).real.sum(-2)


@_rule("eigh")
def _eigh(d: Any, y: Any, a: Any, UPLO: str = "L") -> Any:
    (values, vectors), change = y, _hermitian(d(a), UPLO.upper() == "L")
    if not d.wanted[1]:
        return _of_eigenvalues(vectors, change), None
    factors, ones = _over_gaps(d, values, d.is_used_whole(1))
    return _of_eigenvalues(vectors, change) * ones, vectors @ (factors * (dagger(vectors) @ (change @ vectors)))


@_rule("eigvalsh")
def _eigvalsh(d: Any, y: Any, a: Any, UPLO: Any = "L") -> Any:
    return _of_eigenvalues(np.linalg.eigh(a, UPLO)[1], _hermitian(d(a), UPLO.upper() == "L"))


def _of_singular_values(u: Any, vh: Any, change: Any) -> Any:
    return (u.conj() * (change @ dagger(vh))).real.sum(-2)


def _completed(whole: Any, change: Any) -> Any:
    """Gives the change of all columns of a unitary matrix, if the last turn as little as they can with the first."""
    if (count := change.shape[-1]) == whole.shape[-1]:
        return change
    return np.concatenate([change, -(whole[..., :count] @ (dagger(change) @ whole[..., count:]))], -1)


@_rule("svd")
def _svd(d: Any, y: Any, a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    whole_u, s, whole_vh = y if compute_uv else np.linalg.svd(a, False, True, hermitian)
    u, v = whole_u[..., : s.shape[-1]], dagger(whole_vh)[..., : s.shape[-1]]
    change = _hermitian(d(a), True) if hermitian else d(a)
    if not compute_uv:
        return _of_singular_values(u, dagger(v), change)
    if not (d.wanted[0] or d.wanted[2]):
        return None, _of_singular_values(u, dagger(v), change), None
    is_null = s <= _rounding_of(s)
    d.doubt(is_null, "for the vectors of a singular value of 0")
    inner, across, down = dagger(u) @ change @ v, s[..., None, :], s[..., None]
    (gaps, ones) = _over_gaps(d, s, d.is_used_whole(0) or d.is_used_whole(2))
    divisors = np.where(is_null, np.nan, s)[..., None, :]
    factors = gaps / np.where(_below(gaps) == 0, 1, across + down)
    phases = np.where(_below(inner) == 0, (inner - dagger(inner)) / (2 * divisors), 0) if a.dtype.kind == "c" else 0
    of_u = u @ (factors * (inner * across + dagger(inner * across)) + phases)
    of_v = v @ (factors * (down * inner + dagger(down * inner)))
    if u.shape[-2] > v.shape[-2]:
        of_u = of_u + (change @ v - u @ inner) / divisors
    elif u.shape[-2] < v.shape[-2]:
        of_v = of_v + (dagger(change) @ u - v @ dagger(inner)) / divisors
    return (
        _completed(whole_u, of_u),
        _of_singular_values(u, dagger(v), change) * ones,
        dagger(_completed(dagger(whole_vh), of_v)),
    )


@_rule("svdvals")
def _svdvals(d: Any, y: Any, x: Any, /) -> Any:
    return _svd(d, y, x, compute_uv=False)


@_rule("qr")
def _qr(d: Any, y: Any, a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise NotImplementedError(f"for mode={mode!r}")
    (whole_q, whole_r), count = np.linalg.qr(a) if mode == "r" else y, min(a.shape[-2:])
    q, r = whole_q[..., :count], whole_r[..., :count, :]
    inverse, change = _call(lower_inverse, r[..., :count].mT).mT, d(a)
    moved = change[..., :count] @ inverse
    inner = dagger(q) @ moved
    turn = np.where(_below(inner) > 0, inner, np.where(_below(inner) < 0, -dagger(inner), (inner - dagger(inner)) / 2))
    of_r = np.where(_below(r) > 0, 0, dagger(q) @ change - turn @ r)
    if mode == "r":
        return of_r
    padding = np.zeros_like(whole_r[..., count:, :])
    return _completed(whole_q, moved + q @ (turn - inner)), np.concatenate([of_r, padding], -2)


@rule("numpy.linalg", "norm")
def _norm(d: Any, y: Any, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """Gives the change in a norm made of singular values. The norms that need no factorisation are compiled."""
    if ord not in (2, -2, "nuc") or (x.ndim != 2 if axis is None else np.size(axis) != 2):
        raise NotImplementedError("for these arguments")
    axes = (0, 1) if axis is None else axis
    u, _, vh = np.linalg.svd(np.moveaxis(x, axes, (-2, -1)), full_matrices=False)
    changes = _of_singular_values(u, vh, np.moveaxis(d(x), axes, (-2, -1)))
    return (changes.sum(-1) if ord == "nuc" else changes[..., 0 if ord == 2 else -1]).reshape(y.shape)


@rule("numpy.linalg", "matrix_norm")
def _matrix_norm(d: Any, y: Any, x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return _norm(d, y, x, ord, (-2, -1))
