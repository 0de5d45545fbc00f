"""Restates functions that cannot be traced, or not as well. The substitutes take calls on transformed values."""

import math
import sys
from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from ..numpy_api.operands import as_array
from ..trace.trace import Trace
from .linalg import solved_lower, solver_for
from .triangular import dagger

_OF_FROZEN = "pdf logpdf pmf logpmf cdf logcdf sf logsf ppf isf mean var std median entropy".split()  # noqa: SIM905


def _cholesky(trace: Trace, a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return np.linalg.cholesky(as_array(trace, a), upper=not lower)


def _cho_factor(trace: Trace, a: Any, lower: bool = False, *_: Any, **__: Any) -> Any:
    return _cholesky(trace, a, lower), lower


def _solve_triangular(
    trace: Trace, a: Any, b: Any, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False, *_: Any, **__: Any
) -> Any:
    matrix: Any = as_array(trace, a)
    if unit_diagonal:
        matrix = np.where(np.eye(matrix.shape[-1], dtype=bool), 1, matrix)
    matrix = matrix.conj() if trans in (1, "T") else matrix
    return solved_lower(matrix if lower else dagger(matrix), as_array(trace, b), (trans in (0, "N")) != bool(lower))


def _cho_solve(trace: Trace, c_and_lower: Any, b: Any, *_: Any, **__: Any) -> Any:
    factor = as_array(trace, c_and_lower[0])
    lower = factor if c_and_lower[1] else dagger(factor)
    return solved_lower(lower, solved_lower(lower, as_array(trace, b), False), True)


def _solve(trace: Trace, a: Any, b: Any) -> Any:
    return trace.call(solver_for(matrix := as_array(trace, a)), (matrix, as_array(trace, b)), {})


def _as_numpys(function: Any, count: int, trace: Trace, *args: Any, check_finite: bool = True, **options: Any) -> Any:
    if options or len(args) != count:
        raise trace.tape.error(f"scipy.linalg.{function.__name__} has no rule for these options", "leave them out")  # type: ignore[union-attr]
    return function(*(as_array(trace, x) for x in args))


def _normal_logpdf(trace: Trace, x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Any:
    points, matrix = (as_array(trace, given) + 0.0 for given in (x, cov))
    size = (matrix.shape or (1,))[0] if mean is None else as_array(trace, mean).size
    matrix = matrix if matrix.ndim == 2 else matrix * np.eye(size)
    points = points[..., None] if size == 1 and points.ndim < 2 else points
    offsets = points if mean is None else points - as_array(trace, mean)
    lower = np.linalg.cholesky(matrix)
    squares = (solved_lower(lower, offsets.reshape(-1, size).T, False) ** 2).sum(0).reshape(offsets.shape[:-1])
    return np.squeeze(-0.5 * (squares + size * math.log(math.tau)) - np.log(np.diagonal(lower)).sum())[()]


class _Frozen:
    """Stands for a frozen distribution. Making SciPy's own takes a new class, which no replay could repeat."""

    def __init__(self, trace: Trace, distribution: Any, *args: Any, **kwargs: Any) -> None:
        self._trace, self._distribution, self.args, self.kwds = trace, distribution, args, kwargs

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in _OF_FROZEN:
            raise AttributeError(f"jitk has no `{name}` for a distribution whose parameters are being transformed")
        return lambda *x: getattr(self._distribution, name)(*x, *self.args, **self.kwds)


_OF_LINALG: dict[str, Callable[..., Any]] = {
    **{f.__name__[1:]: f for f in (_cholesky, _cho_factor, _cho_solve, _solve_triangular)},
    **{
        f.__name__: partial(_as_numpys, f, 1 + (f is np.linalg.solve))
        for f in (np.linalg.solve, np.linalg.inv, np.linalg.det)
    },
}
_OF_NORMAL: dict[str, Callable[..., Any]] = {"logpdf": _normal_logpdf}
_OF_NORMAL["pdf"] = lambda *args, **kwargs: np.exp(_normal_logpdf(*args, **kwargs))


def substitute_for(trace: Trace, callee: Any) -> Callable[..., Any] | None:
    target, stats = trace.capture.target_of(callee)[0], sys.modules.get("scipy.stats")
    if stats and (target is stats.multivariate_normal or isinstance(target, stats.rv_continuous | stats.rv_discrete)):
        return partial(_Frozen, trace, callee)
    if target is np.linalg.solve and trace.differentiates:
        return partial(_solve, trace)
    if not isinstance(target, FunctionType | MethodType):
        return None
    if stats and getattr(target, "__self__", None) is stats.multivariate_normal:
        found = _OF_NORMAL.get(target.__name__)
    else:
        is_scipys = getattr(sys.modules.get("scipy.linalg"), target.__name__, None) is target
        found = _OF_LINALG.get(target.__name__) if is_scipys else None
    return found and partial(found, trace)
