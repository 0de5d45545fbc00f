"""The slopes of the functions of `scipy.special` that are called. Those that compile are primitives, with their own."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .rules import broadcasting, rule

Slope = Callable[..., Any] | None  # from `scipy.special`, the result and the arguments
_ROOT_PI = math.sqrt(math.pi)


def _recurrence(name: str, below: float, above: float) -> Slope:
    """Of a Bessel function of any order, from its neighbours."""
    return lambda s, y, order, x: below * getattr(s, name)(order - 1, x) + above * getattr(s, name)(order + 1, x)


def _hazard(s: Any, y: Any, x: Any) -> Any:
    """The normal density over its integral. Far to the left both underflow, and their logarithms cancel."""
    left = math.sqrt(2) / _ROOT_PI / s.erfcx(np.where(x < 0, x, -1) / -math.sqrt(2))
    return np.where(x < 0, left, np.exp(-0.5 * x * x - y) / math.sqrt(math.tau))


def _gamma_density(s: Any, y: Any, a: Any, x: Any) -> Any:
    return np.exp(s.xlogy(a - 1, x) - x - s.gammaln(a))


_SLOPES: dict[str, tuple[Slope, ...]] = {
    "log_ndtr": (_hazard,),
    "ndtri": (lambda s, y, p: math.sqrt(math.tau) * np.exp(0.5 * y * y),),
    "erfinv": (lambda s, y, p: _ROOT_PI / 2 * np.exp(y * y),),
    "erfcinv": (lambda s, y, p: -_ROOT_PI / 2 * np.exp(y * y),),
    "erfcx": (lambda s, y, x: 2 * x * y - 2 / _ROOT_PI,),
    "dawsn": (lambda s, y, x: 1 - 2 * x * y,),
    "gamma": (lambda s, y, x: y * s.psi(x),),
    "loggamma": (lambda s, y, x: s.psi(x),),
    "psi": (lambda s, y, x: s.zeta(2, x),),
    "polygamma": (None, lambda s, y, n, x: s.polygamma(n + 1, x)),
    "zeta": (None, lambda s, y, n, x: -n * s.zeta(n + 1, x)),
    "betaln": (lambda s, y, a, b: s.psi(a) - s.psi(a + b), lambda s, y, a, b: s.psi(b) - s.psi(a + b)),
    "beta": (lambda s, y, a, b: y * (s.psi(a) - s.psi(a + b)), lambda s, y, a, b: y * (s.psi(b) - s.psi(a + b))),
    "poch": (lambda s, y, z, m: y * (s.psi(z + m) - s.psi(z)), lambda s, y, z, m: y * s.psi(z + m)),
    "gammainc": (None, _gamma_density),
    "gammaincc": (None, lambda s, y, a, x: -_gamma_density(s, y, a, x)),
    "log1p": (lambda s, y, x: 1 / (1 + x),),
    "expm1": (lambda s, y, x: y + 1,),
    "cosm1": (lambda s, y, x: -np.sin(x),),
    "i0": (lambda s, y, x: s.i1(x),),
    "i1": (lambda s, y, x: (s.i0(x) + s.iv(2, x)) / 2,),
    "i0e": (lambda s, y, x: s.i1e(x) - np.sign(x) * y,),
    "i1e": (lambda s, y, x: (s.i0e(x) + s.ive(2, x)) / 2 - np.sign(x) * y,),
    "j0": (lambda s, y, x: -s.j1(x),),
    "j1": (lambda s, y, x: (s.j0(x) - s.jv(2, x)) / 2,),
    "k0": (lambda s, y, x: -s.k1(x),),
    "k1": (lambda s, y, x: -s.k0(x) - y / x,),
    "y0": (lambda s, y, x: -s.y1(x),),
    "y1": (lambda s, y, x: s.y0(x) - y / x,),
    "iv": (None, _recurrence("iv", 0.5, 0.5)),
    "ive": (None, lambda s, y, order, x: (s.ive(order - 1, x) + s.ive(order + 1, x)) / 2 - np.sign(x) * y),
    "jv": (None, _recurrence("jv", 0.5, -0.5)),
    "kv": (None, _recurrence("kv", -0.5, -0.5)),
    "yv": (None, _recurrence("yv", 0.5, -0.5)),
}


class _Traced:
    """`scipy.special` as traced code sees it, for those of its functions that are Python."""

    def __init__(self, trace: Any) -> None:
        self._trace = trace

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return lambda *args: self._trace.call(getattr(sys.modules["scipy.special"], name), args, {})


def _elementwise(slopes: tuple[Slope, ...], d: Any, y: Any, *args: Any, **kwargs: Any) -> Any:
    if kwargs or len(args) != len(slopes) or y.dtype.kind == "c":
        raise NotImplementedError("for these arguments")
    values = [np.asarray(x) if type(x) is list else x for x in args]
    found = [
        (x, slope(_Traced(y.tracer), y, *values)) for x, slope in zip(args, slopes, strict=True) if slope and d.moves(x)
    ]
    return sum(d(x) * slope for x, slope in found)


for _name, _slopes in _SLOPES.items():
    rule("scipy.special", _name, broadcasting)(partial(_elementwise, _slopes))
