"""Defines the derivatives of the logarithm of the gamma function.

Each moves its argument up by the recurrence, to where the asymptotic series holds.
"""

import math

import numpy as np

from .terms import Term

_STEPS = 10
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)  # the 2nd, the 4th, ...
_ROOT, _ROOT_TAIL = 1.4616321449683622, 9.549995429965697e-17  # where the digamma function is 0


def _angle(x: Term) -> Term:
    return math.pi * (x - x.rint())


def trigamma(x: Term) -> Term:
    z = (x < 0).pick(1 - x, x)
    inverse, series = 1 / (z + _STEPS), x.like(0)
    for number in reversed(_BERNOULLI):
        series = (series + number) * inverse * inverse
    total = inverse * (1 + (0.5 * inverse + series))
    for k in reversed(range(_STEPS)):
        total = total + (1 / (z + k)) * (1 / (z + k))
    cosecant = math.pi / _angle(x).sin()
    return (x < 0).pick(cosecant * cosecant - total, total)


def _rise(low: Term, high: Term, gap: Term) -> Term:
    """Gives `digamma(high) - digamma(low)` for positive numbers. Each term has the factor `gap`, so none cancels."""
    near, far = 1 / (low + _STEPS), 1 / (high + _STEPS)
    series, secant = low.like(0), low.like(0)  # the series at `near`, and its divided difference from there to `far`
    for k, number in reversed(list(enumerate(_BERNOULLI, 1))):
        series = series + number / (2 * k)
        series, secant = series * near * near, secant * far * far + series
    total = (gap * near).log1p() + gap * far * near * (0.5 + (near + far) * secant)
    for k in reversed(range(_STEPS)):
        total = total + gap / (high + k) / (low + k)
    return total


def digamma(x: Term) -> Term:
    z, head = (x < 0).pick(1 - x, x), float(x.dtype.type(_ROOT))
    value = _rise(x.like(_ROOT), z, z - head - (_ROOT - head + _ROOT_TAIL))
    value = (x < 0).pick(value - math.pi / _angle(x).tan(), x.equals(np.inf).pick(x, value))
    return value.held().sloped(x, trigamma(x))


def digamma_rise(x: Term, gap: Term) -> Term:
    """Gives `digamma(x + gap) - digamma(x)`, which keeps its digits however small the gap is."""
    end = x + gap
    low, high = (gap < 0).pick(end, x), (gap < 0).pick(x, end)
    rise = _rise(low, high, (gap < 0).pick(-gap, gap))
    value = (low > 0).pick((gap < 0).pick(-rise, rise), digamma(end) - digamma(x))
    by_both = (low > 0).pick(_trigamma_rise(x, end, gap), trigamma(end) - trigamma(x))
    return value.held().sloped(x, by_both).sloped(gap, trigamma(end))


def _trigamma_rise(x: Term, end: Term, gap: Term) -> Term:
    near, far = 1 / (x + _STEPS), 1 / (end + _STEPS)
    series, secant = x.like(0), x.like(0)
    for number in [*(term for even in reversed(_BERNOULLI) for term in (0, even)), 0.5, 1]:
        series = series + number
        series, secant = series * near, secant * far + series

    def fall(k: int) -> Term:
        """Gives `1 / (x + k) - 1 / (end + k)`."""
        return gap / (x.maximum(end) + k) / (x.minimum(end) + k)

    total = fall(_STEPS) * secant
    for k in reversed(range(_STEPS)):
        total = total + fall(k) * (1 / (x + k) + 1 / (end + k))
    return -total
