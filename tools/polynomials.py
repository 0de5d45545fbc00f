"""Fits the polynomials of the vector math library: `python tools/polynomials.py > codegen/c/include/polynomials.txt`.

Each is a weighted least-squares fit on Chebyshev points, which is close to minimax, of the lowest degree whose error
is a small part of an ULP in the function that it serves.
"""

import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np

Function = Callable[[Any], Any]
_POINTS = 200


class Fit(NamedTuple):
    function: Function
    weight: Function  # turns an error of the polynomial into a relative error of the result
    low: float
    high: float
    tolerance: float  # in units of the type's machine epsilon


def _odd(function: Function, limit: float, tolerance: float) -> Fit:
    """f(r) = r + r^3 P(r^2) for |r| <= limit."""
    return Fit(
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        0,
        limit**2,
        tolerance,
    )


def _logarithm(tolerance: float) -> Fit:
    """2 atanh(s) = 2s + s^3 (2/3 + s^2 P(s^2))."""
    return Fit(
        lambda z: ((2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z - mp.mpf(2) / 3) / z,
        lambda z: z * z / 2,
        0,
        0.1716**2,
        tolerance,
    )


def _scaled_erfc(t: Any) -> Any:
    """(1 + 2x) exp(x^2) erfc(x), which stays near 1, at t = (x - 4) / (x + 4)."""
    x = 4 * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def _stirling(x: Any) -> Any:
    """What Stirling's formula leaves of log(gamma(x))."""
    return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2


def fits(bits: int) -> dict[str, Fit]:
    erf_limit = 4 if bits == 32 else 6
    return {
        "exp": Fit(lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / abs(mp.expm1(r)), -0.3467, 0.3467, 0.25),
        "log": _logarithm(0.1),
        "log_precise": _logarithm(0.001 if bits == 32 else 0.0002),
        "sin": _odd(mp.sin, 1.59, 0.1),
        "tan": _odd(mp.tan, 0.795, 0.25),
        "arcsin": _odd(mp.asin, 0.5, 0.1),
        "arctan": _odd(mp.atan, 1, 0.2),
        "erf_near": Fit(lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, lambda z: 1, 0, 1, 0.2),
        "erf_far": Fit(
            lambda t: mp.erfc(t + 1) * mp.exp((t + 1) ** 2), lambda t: mp.exp(-((t + 1) ** 2)), 0, erf_limit - 1, 0.2
        ),
        "erfc": Fit(
            lambda t: _scaled_erfc(t) - 1, lambda t: 1 / _scaled_erfc(t), -1, 0.46 if bits == 32 else 0.75, 0.2
        ),
        "gammaln_one": Fit(lambda f: mp.loggamma(1 + f) / f, lambda f: f / mp.loggamma(1 + f), -0.5, 0.5, 0.15),
        "gammaln_two": Fit(lambda f: mp.loggamma(2 + f) / f, lambda f: f / mp.loggamma(2 + f), -0.5, 0.5, 0.15),
        "stirling": Fit(lambda z: _stirling(1 / mp.sqrt(z)) / mp.sqrt(z), lambda z: mp.sqrt(z) / 8, 0, 1 / 56, 0.05),
    }


def coefficients(fit: Fit, bits: int) -> list[float]:
    kind = np.float32 if bits == 32 else np.float64
    middle, radius = mp.mpf(fit.low + fit.high) / 2, mp.mpf(fit.high - fit.low) / 2
    points = [middle + radius * mp.cos(mp.pi * (k + 0.5) / _POINTS) for k in range(_POINTS)]
    weights = [fit.weight(x) for x in points]
    targets = mp.matrix([w * fit.function(x) for w, x in zip(weights, points, strict=True)])
    for terms in range(1, 40):
        basis = mp.matrix([[w * x**k for k in range(terms)] for w, x in zip(weights, points, strict=True)])
        solution = mp.lu_solve(basis.T * basis, basis.T * targets)
        if mp.norm(basis * solution - targets, mp.inf) < fit.tolerance * float(np.finfo(kind).eps):
            return [float(kind(float(c))) for c in solution]
    raise ArithmeticError("no polynomial of a usable degree is accurate enough")


def main() -> None:
    mp.mp.dps = 120
    print("# Written by tools/polynomials.py. Each row is a name and its coefficients, from the constant term up.")
    for bits in (32, 64):
        for name, fit in fits(bits).items():
            row = " ".join([f"{name}_polynomial_f{bits}xN", *map(repr, coefficients(fit, bits))])
            print(textwrap.fill(row, 120, subsequent_indent="    ", break_on_hyphens=False))


if __name__ == "__main__":
    main()
