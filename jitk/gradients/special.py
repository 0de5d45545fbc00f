"""Gives the slopes of the `scipy.special` functions that are called. Compiled ones are primitives, with their own."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..codegen.graph.dtypes import FLOAT64
from ..numpy_api.gamma_slopes import digamma, digamma_rise, trigamma
from ..numpy_api.operands import as_array
from ..numpy_api.slopes import gaussian
from ..numpy_api.smooth import by_terms
from . import series
from .rules import broadcasting, rule

Slope = Callable[..., Any] | None  # from `scipy.special`, the result and the arguments
_ROOT_PI = math.sqrt(math.pi)


def _recurrence(name: str, below: float, above: float) -> Slope:
    """Gives the slope of a Bessel function of any order, from its neighbours."""
    return lambda s, y, order, x: below * getattr(s, name)(order - 1, x) + above * getattr(s, name)(order + 1, x)


def _hazard(s: Any, y: Any, x: Any) -> Any:
    """Gives the normal density over its integral, even far to the left, where both underflow."""
    left = math.sqrt(2) / _ROOT_PI / s.erfcx(np.where(x < 0, x, -1) / -math.sqrt(2))
    right = by_terms(lambda x: gaussian(x, 0.5) / x.ndtr(), np.where(x < 0, 0, x)) / math.sqrt(math.tau)
    return np.where(x < 0, left, right)


def _of_inverse(s: Any, y: Any, p: Any, tail: Any, width: float, sign: int = 1) -> Any:
    """Gives an inverse error function's slope by `erfcx`, since `exp(y * y)` would magnify the rounding of `y`."""
    slope = sign * _ROOT_PI / 2 * width * s.erfcx(np.where(y < 0, -y, y) / width) / tail
    exact = by_terms(lambda slope, y, p: slope.held().sloped(p, 2 / width**2 * y * slope * slope), slope, y, p)
    return np.where(tail == 0, sign * np.inf, exact)


def _gamma_density(s: Any, y: Any, a: Any, x: Any) -> Any:
    return by_terms(series.gamma_density, a, x, s.gamma(a))


def _of_scaled_bessel(s: Any, y: Any, order: Any, x: Any) -> Any:
    by_neighbours = (s.ive(order - 1, x) + s.ive(order + 1, x)) / 2 - np.sign(x) * y
    return by_terms(series.of_scaled_bessel, y, as_array(y.tracer, order), x, by_neighbours)


def _rise(x: Any, gap: Any) -> Any:
    return by_terms(digamma_rise, x, gap)


def _of_rising_factorial(s: Any, y: Any, z: Any, m: Any) -> Any:
    """Gives the slope of `poch` by `z`. Near 0 the factor `z` is taken out, since the terms' poles would cancel."""
    is_near = (abs(z) < 0.25) & (abs(z) < abs(m) / 4) & (m < 170)
    near, end = np.where(is_near, z, 0), np.where(is_near, z + m, 1)
    rest = s.gamma(end) / s.gamma(near + 1) * (1 + near * (by_terms(digamma, end) - by_terms(digamma, near + 1)))
    return np.where(is_near, rest, y * _rise(z, m))


_SLOPES: dict[str, tuple[Slope, ...]] = {
    "log_ndtr": (_hazard,),
    "ndtri": (lambda s, y, p: _of_inverse(s, y, p, 2 * np.where(y < 0, p, 1 - p), math.sqrt(2), 2),),
    "erfinv": (lambda s, y, p: _of_inverse(s, y, p, np.where(y < 0, 1 + p, 1 - p), 1),),
    "erfcinv": (lambda s, y, p: _of_inverse(s, y, p, np.where(y < 0, 2 - p, p), 1, -1),),
    "erfcx": (lambda s, y, x: by_terms(series.of_erfcx, y, x),),
    "dawsn": (lambda s, y, x: by_terms(series.of_dawsn, x),),
    "gamma": (lambda s, y, x: y * by_terms(digamma, x),),
    "loggamma": (lambda s, y, x: by_terms(digamma, x),),
    "psi": (lambda s, y, x: by_terms(trigamma, x),),
    "polygamma": (None, lambda s, y, n, x: s.polygamma(n + 1, x)),
    "zeta": (None, lambda s, y, n, x: -n * s.zeta(n + 1, x)),
    "betaln": (lambda s, y, a, b: -_rise(a, b), lambda s, y, a, b: -_rise(b, a)),
    "beta": (lambda s, y, a, b: y * -_rise(a, b), lambda s, y, a, b: y * -_rise(b, a)),
    "poch": (_of_rising_factorial, lambda s, y, z, m: y * by_terms(digamma, z + m)),
    "gammainc": (None, _gamma_density),
    "gammaincc": (None, lambda s, y, a, x: -_gamma_density(s, y, a, x)),
    "log1p": (lambda s, y, x: 1 / (1 + x),),
    "expm1": (lambda s, y, x: np.exp(x),),
    "cosm1": (lambda s, y, x: -np.sin(x),),
    "i0": (lambda s, y, x: s.i1(x),),
    "i1": (lambda s, y, x: (s.i0(x) + s.iv(2, x)) / 2,),
    "i0e": (lambda s, y, x: _of_scaled_bessel(s, y, 0, x),),
    "i1e": (lambda s, y, x: _of_scaled_bessel(s, y, 1, x),),
    "j0": (lambda s, y, x: -s.j1(x),),
    "j1": (lambda s, y, x: (s.j0(x) - s.jv(2, x)) / 2,),
    "k0": (lambda s, y, x: -s.k1(x),),
    "k1": (lambda s, y, x: -s.k0(x) - y / x,),
    "y0": (lambda s, y, x: -s.y1(x),),
    "y1": (lambda s, y, x: s.y0(x) - y / x,),
    "iv": (None, _recurrence("iv", 0.5, 0.5)),
    "ive": (None, _of_scaled_bessel),
    "jv": (None, _recurrence("jv", 0.5, -0.5)),
    "kv": (None, _recurrence("kv", -0.5, -0.5)),
    "yv": (None, _recurrence("yv", 0.5, -0.5)),
}

# The argument of the gamma function by which each divides. At a pole, the slope's formula is 0 times infinity.
_DIVISORS: dict[str, Callable[..., Any]] = {"poch": lambda z, m: z, "beta": lambda a, b: a + b}


class _Traced:
    """Stands for `scipy.special` as traced code sees it, for those of its functions that are Python."""

    def __init__(self, trace: Any) -> None:
        self._trace = trace

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return lambda *args: self._trace.call(getattr(sys.modules["scipy.special"], name), args, {})


def _elementwise(name: str, d: Any, y: Any, *args: Any, **kwargs: Any) -> Any:
    """Gives the change in an element-wise special function, from its slopes. Like SciPy, it works in float64."""
    slopes, special = _SLOPES[name], _Traced(y.tracer)
    if kwargs or len(args) != len(slopes) or y.dtype.kind == "c":
        raise NotImplementedError("for these arguments")
    values = [as_array(y.tracer, x).astype(FLOAT64) for x in args]
    result = y if y.dtype == FLOAT64 else getattr(special, name)(*values)
    if name in _DIVISORS:
        divisor = _DIVISORS[name](*values)
        d.doubt((divisor <= 0) & (divisor == np.rint(divisor)), "where it divides by a pole of the gamma function")
    found = [
        (x, slope(special, result, *values)) for x, slope in zip(args, slopes, strict=True) if slope and d.moves(x)
    ]
    return sum(d(x) * slope for x, slope in found)


for _name in _SLOPES:
    rule("scipy.special", _name, broadcasting)(partial(_elementwise, _name))
