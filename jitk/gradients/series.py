"""Gives slopes of special functions whose textbook formulas cancel, from series and continued fractions that do not.

All work in float64.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache, reduce
from itertools import accumulate
from operator import mul
from typing import Any

import numpy as np

from ..numpy_api.terms import Term

_ROOT_PI = math.sqrt(math.pi)
_CENTRE, _ERFCX_AT_CENTRE = 3.0, 0.17900115118138996


def _polynomial(coefficients: Sequence[float], x: Term) -> Term:
    """Evaluates the polynomial at `x`. The constant is the first coefficient."""
    return reduce(lambda total, coefficient: total * x + coefficient, reversed(coefficients), x.like(0))


def _erfcx_ratios(x: Any, depth: int) -> list[Any]:
    """Gives each derivative of `erfcx` over the one before it, for positive `x`, by Laplace's continued fraction."""
    ratios = accumulate(range(depth, 0, -1), lambda later, n: -2 * n / (2 * x - later), initial=0.0)
    return list(ratios)[::-1]


@cache
def _erfcx_series(order: int) -> list[float]:
    """Gives the series of that derivative of `erfcx` around the centre. Left of it, all terms have one sign."""
    derivatives = list(accumulate(_erfcx_ratios(_CENTRE, 400)[:64], mul, initial=_ERFCX_AT_CENTRE))
    return [derivative / math.factorial(k) for k, derivative in enumerate(derivatives[order:])]


def of_erfcx(y: Term, x: Term) -> Term:
    first, second, *_ = _erfcx_ratios(x, 44)
    near = [_polynomial(_erfcx_series(order), x - _CENTRE) for order in (1, 2)]
    left = 2 * x * y - 2 / _ROOT_PI
    slope = (x < 0).pick(left, (x < _CENTRE).pick(near[0], y * first))
    curvature = (x < 0).pick(2 * (x * left + y), (x < _CENTRE).pick(near[1], y * first * second))
    return slope.held().sloped(x, curvature)


def of_dawsn(x: Term) -> Term:
    """Gives the slope of `dawsn`: a power series times `exp(-x * x)` up to 7, and the asymptotic series beyond."""
    is_near, inverse = abs(x) < 7, 1 / x
    square = is_near.pick(x * x, 0)
    near_slope = [1 / (math.factorial(k) * (1 - 2 * k)) for k in range(120)]
    near_curvature = [4 / (math.factorial(k) * (4 * k * k - 1)) for k in range(120)]
    far_slope = list(accumulate((k + 0.5 for k in range(1, 32)), mul, initial=-0.5))
    far_curvature = [-2 * (k + 1) * coefficient for k, coefficient in enumerate(far_slope)]
    slope, curvature = (
        is_near.pick(
            _polynomial(near, square) * (-square).exp(), _polynomial(far, inverse * inverse) * inverse * inverse
        )
        for near, far in ((near_slope, far_slope), (near_curvature, far_curvature))
    )
    return slope.held().sloped(x, curvature * is_near.pick(x, inverse))


def of_scaled_bessel(y: Term, order: Term, x: Term, by_neighbours: Term) -> Term:
    """Gives the slope of `ive`. Away from 0 its neighbours nearly cancel, so it uses Perron's continued fraction."""
    is_near = abs(x) < order.equals(order.rint()).pick(x.like(1), (order < 0).pick(x.like(25), 1))
    size, order, rest = is_near.pick(1, abs(x)), abs(order), x.like(0)
    for k in range(52, 1, -1):
        rest = (2 * order + (2 * k + 1)) / ((2 * order + (k + 2) - rest) / size + 2)
    rest = (order + 1.5) - 0.5 * rest
    excess = 0.5 + (order + 1.5) * (rest / (rest + size))
    rate = (order * ((order + excess) / size) - excess) / (size + order + excess)
    return is_near.pick(by_neighbours, y * (x < 0).pick(-rate, rate))


def gamma_density(a: Term, x: Term, gamma: Term) -> Term:
    """Gives the gamma density. For a large `a` its factors' logarithms nearly cancel, so it uses Stirling's formula."""
    decay = (-0.5 * x).exp()
    power = ((a < 0.5) & (x > 0)).pick(x.power(a) / x, x.power(a - 1))
    n = a.maximum(30) - 1
    ratio = (x - n) / (x + n)
    odd_powers = ratio * ratio * _polynomial([2 / (2 * k + 3) for k in range(24)], ratio * ratio)
    deviance = (abs(ratio) < 0.45).pick(ratio * (x - n - n * odd_powers), x - n - n * (x / n).log())
    stirling = _polynomial([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188], 1 / (n * n)) / n
    large = (x < np.inf).pick((-deviance - stirling).exp() / (math.tau * n).sqrt(), 0)
    is_in_range = (a < 30) | ((a < 170) & (x < 60))
    return is_in_range.pick((power / gamma).chain(decay).chain(decay), large.held().sloped(x, large.chain((n - x) / x)))
