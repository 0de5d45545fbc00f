"""Gives the functions of `np.linalg` their meanings within a region. They call the gufuncs that NumPy has for LAPACK.

The rules write out real matrices up to 4x4, and `jitk.lib.linalg` takes small ones. Python takes over where NumPy would
raise `LinAlgError`, which its gufuncs signal as an invalid operation.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...codegen.graph.dtypes import FLOAT32, FLOAT64
from ...codegen.graph.nodes import TINY_EXTENT
from ...codegen.graph.sizes import bounds, hint, is_changing, is_checked_equal, smaller
from ...codegen.graph.strided import Shape
from ...conditions.kinds import FLAGGED, INVALID
from ...lib import linalg
from ...numpy_api.c_calls import likely_size
from ...numpy_api.native import run_inner_loop
from ...numpy_api.operands import as_array, is_array
from ...numpy_api.order import kept_order
from ...runtime.inner_loops import lapack_takes_threads
from ...runtime.internals import linalg_loop
from ..composites import Recipe
from ..meanings import Tracer, means
from ..scalars import is_run_time
from .array_calls import array_of, expect, flag_of, laid_out_like, means_on_cpu, number_of, run

_THREADED_BY_LAPACK = 10_000  # elements
_ANY_SIZE = 2**62


def _matrices(tracer: Tracer, value: Any, is_square: bool = False) -> Any:
    """Gives a matrix, or a stack of them in C order."""
    array = array_of(tracer, value, "biufc")
    expect(array.ndim > 1 and array.dtype.char not in "egG" and array.layout.size)
    expect(array.ndim < 4 or kept_order(array[..., 0, 0]) is None)
    expect(not is_square or is_checked_equal(*array.layout.shape[-2:]))
    return array


def _probe(array: Any) -> Any:
    """Gives a matrix of this dtype for NumPy to show the types of its results on."""
    return np.ones((1, 1), array.dtype)


def _lapack(
    tracer: Tracer, names: str, operands: Sequence[Any], results: Sequence[Shape], heeded: int = INVALID
) -> list[Any]:
    """Runs the gufunc that has one of the names, in double precision as NumPy does. See `run_inner_loop`.

    NumPy 2.0 has one name for tall matrices, which ends in `_n`, and one for wide ones. Both run the same loop.
    """
    region, is_complex = tracer.region, any(x.dtype.kind == "c" for x in operands)
    expect(gufunc := linalg_loop(*names.split()))
    types = next(types for types in gufunc.types if types[0] == "dD"[is_complex])
    dtypes = [np.dtype(code) for code in types.replace("->", "")]
    obstacle = "" if lapack_takes_threads() else "this NumPy's LAPACK cannot run on several threads"
    if likely_size(operands[0].layout.shape[-2:]) >= _THREADED_BY_LAPACK:
        obstacle = "LAPACK has threads of its own for so large a matrix"
    sizes = (_ANY_SIZE if is_changing(x.layout.shape) else hint(x.layout.size) for x in operands)
    region.largest_for_lapack = max(region.largest_for_lapack, *sizes)
    overwrites = gufunc.__name__.startswith("qr_r_raw")
    return region.in_rule(run_inner_loop, region, gufunc, operands, dtypes, results, heeded, obstacle, overwrites)


def _typed_like(tracer: Tracer, probe: Any, results: Sequence[Any]) -> Any:
    """Gives the results as NumPy gives those of a probe: with their dtypes, and as one array or a kind of tuple."""
    if not isinstance(probe, tuple):
        return laid_out_like(tracer, probe, results[0])
    typed = [laid_out_like(tracer, *pair) for pair in zip(probe, results, strict=True)]
    return Recipe(type(probe)).traced(tracer.region, typed)


def _suits_the_rule(square: Any, *others: Any) -> bool:
    shapes = tuple(x.layout.shape for x in (square, *others))
    is_real = all(x.dtype.kind != "c" for x in (square, *others))
    is_narrow = all(hint(x.layout.shape[-1]) <= 2 * TINY_EXTENT for x in others)
    return is_real and is_narrow and not is_changing(*(s[-2:] for s in shapes)) and square.shape[-1] <= TINY_EXTENT


def _may_be_small(*arrays: Any) -> bool:
    """Says whether these are single real matrices, and may be small enough for `jitk.lib`."""
    extents = [extent for x in arrays for extent in x.layout.shape]
    is_small = all(bounds(n)[0] <= linalg.LARGEST if is_changing(n) else n <= linalg.LARGEST for n in extents)
    return all(x.ndim == 2 and x.dtype.kind != "c" and x.dtype != FLOAT32 for x in arrays) and is_small


@means(linalg.solve_by_lapack)
def _solve_by_lapack(tracer: Tracer, matrix: Any, sides: Any) -> Any:
    return _lapack(tracer, "solve", [matrix, sides], [sides.layout.shape[-2:]])[0]


@means(linalg.det_by_lapack)
def _det_by_lapack(tracer: Tracer, matrix: Any) -> Any:
    return _lapack(tracer, "det", [matrix], [()], FLAGGED)[0][()]


@means(linalg.cholesky_by_lapack)
def _cholesky_by_lapack(tracer: Tracer, matrix: Any) -> Any:
    return _lapack(tracer, "cholesky_lo", [matrix], [matrix.layout.shape[-2:]])[0]


def _solution(tracer: Tracer, matrix: Any, sides: Any) -> Any:
    expect(is_checked_equal(matrix.layout.shape[-1], sides.layout.shape[-2]))
    if _may_be_small(matrix, sides):
        return run(tracer, linalg.solve, matrix, sides)
    return _solve_by_lapack(tracer, matrix, sides)


@means_on_cpu(np.linalg.solve)
def _solve(tracer: Tracer, a: Any, b: Any) -> Any:
    matrix, given = _matrices(tracer, a, True), array_of(tracer, b, "biufc")
    sides = _matrices(tracer, given[:, None] if given.ndim == 1 else given)
    expect(not _suits_the_rule(matrix, sides))
    found = _solution(tracer, matrix, sides)
    probe = np.linalg.solve(_probe(matrix), _probe(sides))
    return _typed_like(tracer, probe, [found[..., 0] if given.ndim == 1 else found])


@means_on_cpu(np.linalg.inv)
def _inv(tracer: Tracer, a: Any) -> Any:
    expect(not _suits_the_rule(matrix := _matrices(tracer, a, True)))
    if _may_be_small(matrix):
        found = run(tracer, linalg.inv, matrix)
    else:
        found = _lapack(tracer, "inv", [matrix], [matrix.layout.shape[-2:]])[0]
    return _typed_like(tracer, np.linalg.inv(_probe(matrix)), [found])


@means_on_cpu(np.linalg.det)
def _det(tracer: Tracer, a: Any) -> Any:
    expect(not _suits_the_rule(matrix := _matrices(tracer, a, True)))
    found = run(tracer, linalg.det, matrix) if _may_be_small(matrix) else _det_by_lapack(tracer, matrix)
    return _typed_like(tracer, np.linalg.det(_probe(matrix)), [found])


@means_on_cpu(np.linalg.slogdet)
def _slogdet(tracer: Tracer, a: Any) -> Any:
    matrix = _matrices(tracer, a, True)
    found = _lapack(tracer, "slogdet", [matrix], [(), ()], FLAGGED)
    return _typed_like(tracer, np.linalg.slogdet(_probe(matrix)), found)


@means_on_cpu(np.linalg.cholesky)
def _cholesky(tracer: Tracer, a: Any, /, *, upper: Any = False) -> Any:
    matrix = _matrices(tracer, a, True)
    if flag_of(upper):
        found = _lapack(tracer, "cholesky_up", [matrix], [matrix.layout.shape[-2:]])[0]
    else:
        expect(not _suits_the_rule(matrix))
        found = run(tracer, linalg.cholesky, matrix) if _may_be_small(matrix) else _cholesky_by_lapack(tracer, matrix)
    return _typed_like(tracer, np.linalg.cholesky(_probe(matrix)), [found])


def _triangle(name: Any) -> str:
    expect(type(name) is str and name.upper() in ("L", "U"))
    return "lo" if name.upper() == "L" else "up"


@means_on_cpu(np.linalg.eigh)
def _eigh(tracer: Tracer, a: Any, UPLO: Any = "L") -> Any:
    matrix = _matrices(tracer, a, True)
    shape = matrix.layout.shape[-2:]
    found = _lapack(tracer, f"eigh_{_triangle(UPLO)}", [matrix], [shape[1:], shape])
    return _typed_like(tracer, np.linalg.eigh(_probe(matrix)), found)


@means_on_cpu(np.linalg.eigvalsh)
def _eigvalsh(tracer: Tracer, a: Any, UPLO: Any = "L") -> Any:
    matrix = _matrices(tracer, a, True)
    found = _lapack(tracer, f"eigvalsh_{_triangle(UPLO)}", [matrix], [matrix.layout.shape[-1:]])
    return _typed_like(tracer, np.linalg.eigvalsh(_probe(matrix)), found)


def _eigen(original: Any, tracer: Tracer, a: Any) -> Any:
    """Traces `eig` or `eigvals`. Some releases of NumPy give real arrays if all eigenvalues of a real matrix are."""
    region, matrix = tracer.region, _matrices(tracer, a, True)
    region.require(region.parts_of(np.isfinite(matrix).all())[0])
    shape = matrix.layout.shape[-2:]
    found = _lapack(tracer, original.__name__, [matrix], [shape[1:], *[shape] * (original is np.linalg.eig)])
    probe = original(_probe(matrix))
    first = probe[0] if isinstance(probe, tuple) else probe
    if first.dtype.kind == "c":
        return _typed_like(tracer, probe, found)
    wider = np.result_type(first.dtype, 1j)
    chosen = tracer.choose(
        tracer.truth((found[0].imag == 0).all()),
        lambda: tuple(x.real.astype(first.dtype) for x in found),
        lambda: tuple(x.astype(wider) for x in found),
    )
    parts = [tracer.get_item(chosen, number) for number in range(len(found))]
    return Recipe(type(probe)).traced(tracer.region, parts) if isinstance(probe, tuple) else parts[0]


@means_on_cpu(np.linalg.eig)
def _eig(tracer: Tracer, a: Any) -> Any:
    return _eigen(np.linalg.eig, tracer, a)


@means_on_cpu(np.linalg.eigvals)
def _eigvals(tracer: Tracer, a: Any) -> Any:
    return _eigen(np.linalg.eigvals, tracer, a)


def _extents(tracer: Tracer, matrix: Any) -> tuple[int, int, int]:
    """Gives the numbers of rows and of columns, and the smaller of those."""
    rows, columns = matrix.layout.shape[-2:]
    least = smaller(rows, columns) if is_changing(rows, columns) else min(rows, columns)
    return rows, columns, least if least is rows or least is columns else tracer.region.extent_of(least)


@means_on_cpu(np.linalg.svd)
def _svd(tracer: Tracer, a: Any, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = False) -> Any:
    expect(not flag_of(hermitian))
    rows, columns, least = _extents(tracer, matrix := _matrices(tracer, a))
    if not flag_of(compute_uv):
        found = _lapack(tracer, "svd svd_n", [matrix], [(least,)])
    elif flag_of(full_matrices):
        found = _lapack(tracer, "svd_f svd_n_f", [matrix], [(rows, rows), (least,), (columns, columns)])
    else:
        found = _lapack(tracer, "svd_s svd_n_s", [matrix], [(rows, least), (least,), (least, columns)])
    probe = np.linalg.svd(_probe(matrix))
    return _typed_like(tracer, probe if compute_uv else probe.S, found)


@means_on_cpu(np.linalg.qr)
def _qr(tracer: Tracer, a: Any, mode: Any = "reduced") -> Any:
    expect(type(mode) is str and mode in ("reduced", "complete", "r"))
    rows, columns, least = _extents(tracer, matrix := _matrices(tracer, a))
    is_complete = mode == "complete" and rows > columns
    width = rows if is_complete else least
    reflectors, factors = _lapack(tracer, "qr_r_raw qr_r_raw_n", [matrix], [(least,)])
    found = [np.triu(tracer.get_item(reflectors, (..., slice(tracer.region.integer(width)), slice(None))))]
    if mode != "r":
        name = "qr_complete" if is_complete else "qr_reduced"
        found[:0] = _lapack(tracer, name, [reflectors, factors], [(rows, width)])
    # The triangle keeps the memory order of the argument.
    sample = np.ones((2, 2), matrix.dtype, "F" if kept_order(matrix) else "C")
    expect(matrix.ndim == 2 or not kept_order(matrix))
    return _typed_like(tracer, np.linalg.qr(sample, mode), found)


@means_on_cpu(np.linalg.lstsq)
def _lstsq(tracer: Tracer, a: Any, b: Any, rcond: Any = None) -> Any:
    region, matrix, given = tracer.region, _matrices(tracer, a), array_of(tracer, b, "biufc")
    sides = _matrices(tracer, given[:, None] if given.ndim == 1 else given)
    expect(matrix.ndim == sides.ndim == 2)
    (rows, columns, least), count = _extents(tracer, matrix), sides.layout.shape[1]
    longest = region.integer(rows + columns - least)
    cutoff = tracer.operate(operator.mul, longest, float(np.finfo(FLOAT64).eps)) if rcond is None else number_of(rcond)
    operands = [matrix, sides, region.in_rule(as_array, region.trace, cutoff)]
    found = _lapack(tracer, "lstsq lstsq_n", operands, [(columns, count), (count,), (), (least,)])
    found[0] = found[0][:, 0] if given.ndim == 1 else found[0]
    found[1] = run(tracer, linalg.residuals_to_give, matrix, found[1], found[2][()])
    return _typed_like(tracer, np.linalg.lstsq(_probe(matrix), _probe(sides), None), found)


@means_on_cpu(np.linalg.pinv)
def _pinv(tracer: Tracer, a: Any, rcond: Any = None) -> Any:
    expect((matrix := _matrices(tracer, a)).ndim == 2)
    return run(tracer, linalg.pinv, matrix, np.float64(1e-15 if rcond is None else number_of(rcond)))


@means_on_cpu(np.polyfit)
def _polyfit(tracer: Tracer, x: Any, y: Any, deg: Any) -> Any:
    places, heights = (array_of(tracer, vector, "iuf", 1) + 0.0 for vector in (x, y))
    expect(not is_run_time(number_of(deg, "iu")) and deg >= 0 and places.dtype == heights.dtype == FLOAT64)
    return run(tracer, linalg.polyfit, places, heights, int(deg))


@means_on_cpu(operator.matmul, np.matmul, np.dot, np.ndarray.dot)
def _product(tracer: Tracer, a: Any, b: Any, /) -> Any:
    """Gives the BLAS a product of matrices whose extents change, since jitk's own is planned for its sizes."""
    expect(is_array(a) and is_array(b) and a.ndim == b.ndim == 2)
    expect(a.dtype == b.dtype and a.dtype.char in "fdFD" and a.dtype.isnative)
    region, left, right = tracer.region, array_of(tracer, a, "fc"), array_of(tracer, b, "fc")
    extents = (*left.layout.shape, right.layout.shape[1])
    expect(is_changing(extents) and all(is_changing(n) or n > TINY_EXTENT for n in extents) and lapack_takes_threads())
    return region.in_rule(run_inner_loop, region, np.matmul, [left, right], [a.dtype] * 3, [extents[::2]])[0]
