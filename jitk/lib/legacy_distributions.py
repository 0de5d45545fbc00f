"""Draws from the distributions of a `RandomState`. NumPy has frozen their streams, and does not export their C.

Each function has the name and the parameters of the method. The order of its arithmetic is part of the stream.
"""

from __future__ import annotations

import math

import numpy as np

from .distributions import BINOMIAL_SETUP
from .streams import Stream, from_libm, native_count
from .streams import random as random


def uniform(stream: Stream, low: float, high: float) -> float:
    return low + (high - low) * random(stream)


def standard_normal(stream: Stream) -> float:
    """Makes two numbers at a time by Marsaglia's polar method, and keeps one for the next draw."""
    if stream.has_spare[0]:
        spare = float(stream.spare[0])
        stream.has_spare[0], stream.spare[0] = 0, 0.0
        return spare
    while True:
        x, y = 2.0 * random(stream) - 1.0, 2.0 * random(stream) - 1.0
        square = x * x + y * y
        if 0.0 < square < 1.0:
            factor = math.sqrt(-2.0 * from_libm("log", square) / square)
            stream.has_spare[0], stream.spare[0] = 1, factor * x
            return factor * y


def normal(stream: Stream, loc: float, scale: float) -> float:
    return loc + scale * standard_normal(stream)


def lognormal(stream: Stream, mean: float, sigma: float) -> float:
    return from_libm("exp", normal(stream, mean, sigma))


def standard_cauchy(stream: Stream) -> float:
    return standard_normal(stream) / standard_normal(stream)


def standard_exponential(stream: Stream) -> float:
    return -from_libm("log", 1.0 - random(stream))


def exponential(stream: Stream, scale: float) -> float:
    return scale * standard_exponential(stream)


def pareto(stream: Stream, a: float) -> float:
    return from_libm("exp", standard_exponential(stream) / a) - 1.0


def weibull(stream: Stream, a: float) -> float:
    return from_libm("pow", standard_exponential(stream), 1.0 / a)


def power(stream: Stream, a: float) -> float:
    return from_libm("pow", 1.0 - from_libm("exp", -standard_exponential(stream)), 1.0 / a)


def rayleigh(stream: Stream, scale: float) -> float:
    return scale * math.sqrt(-2.0 * from_libm("log1p", -random(stream)))


def standard_gamma(stream: Stream, shape: float) -> float:
    if shape > 1.0:
        return _gamma_with_a_peak(stream, shape)
    if shape == 1.0:
        return standard_exponential(stream)
    while True:
        chance, limit = random(stream), standard_exponential(stream)
        if chance > 1.0 - shape:
            tail = -from_libm("log", (1.0 - chance) / shape)
            chance, limit = 1.0 - shape + shape * tail, limit + tail
        if (candidate := from_libm("pow", chance, 1.0 / shape)) <= limit:
            return candidate


def _gamma_with_a_peak(stream: Stream, shape: float) -> float:
    """Draws by the method of Marsaglia and Tsang."""
    mean = shape - 1.0 / 3.0
    spread = 1.0 / math.sqrt(9.0 * mean)
    while True:
        x = standard_normal(stream)
        root = 1.0 + spread * x
        if root > 0.0:
            cube, chance = root * root * root, random(stream)
            if chance < 1.0 - 0.0331 * (x * x) * (x * x):
                return mean * cube
            if from_libm("log", chance) < 0.5 * x * x + mean * (1.0 - cube + from_libm("log", cube)):
                return mean * cube


def gamma(stream: Stream, shape: float, scale: float) -> float:
    return scale * standard_gamma(stream, shape)


def chisquare(stream: Stream, df: float) -> float:
    return 2.0 * standard_gamma(stream, df / 2.0)


def f(stream: Stream, dfnum: float, dfden: float) -> float:
    return (chisquare(stream, dfnum) * dfden) / (chisquare(stream, dfden) * dfnum)


def standard_t(stream: Stream, df: float) -> float:
    return math.sqrt(df / 2.0) * standard_normal(stream) / math.sqrt(standard_gamma(stream, df / 2.0))


def beta(stream: Stream, a: float, b: float) -> float:
    if a > 1.0 or b > 1.0:
        first = standard_gamma(stream, a)
        return first / (first + standard_gamma(stream, b))
    while True:  # Johnk's method
        u, v = random(stream), random(stream)
        x, y = from_libm("pow", u, 1.0 / a), from_libm("pow", v, 1.0 / b)
        if x + y == 0.0:
            return _share_by_logarithms(from_libm("log", u) / a, from_libm("log", v) / b)
        if x + y <= 1.0:
            return x / (x + y)


def _share_by_logarithms(own: float, other: float) -> float:
    larger = max(own, other)
    total = from_libm("exp", own - larger) + from_libm("exp", other - larger)
    return from_libm("exp", own - larger - from_libm("log", total))


def wald(stream: Stream, mean: float, scale: float) -> float:
    x = standard_normal(stream)
    y = mean * x * x
    root = mean + mean / (2.0 * scale) * (y - math.sqrt(4.0 * scale * y + y * y))
    return root if random(stream) <= mean / (mean + root) else mean * mean / root


def negative_binomial(stream: Stream, n: float, p: float) -> int:
    return native_count(stream, "random_poisson", gamma(stream, n, (1.0 - p) / p))


def geometric(stream: Stream, p: float) -> int:
    if p >= 1.0 / 3.0:
        return native_count(stream, "random_geometric_search", p)
    return math.ceil(from_libm("log1p", -random(stream)) / from_libm("log", 1.0 - p))


def binomial(stream: Stream, n: int, p: float) -> int:
    rare = p if p <= 0.5 else 1.0 - p
    if rare * n <= 30.0:
        count = _binomial_by_inversion(stream, n, rare)
    else:
        count = native_count(stream, "random_binomial_btpe", n, rare, np.zeros(BINOMIAL_SETUP))
    return count if p <= 0.5 else n - count


def _binomial_by_inversion(stream: Stream, n: int, p: float) -> int:
    q = 1.0 - p
    chance_of_none = from_libm("exp", n * from_libm("log", q))
    most = min(n, int(n * p + 10.0 * math.sqrt(n * p * q + 1.0)))
    while True:
        count, chance, rest = 0, chance_of_none, random(stream)
        while rest > chance and count <= most:
            count += 1
            rest -= chance
            chance = (n - count + 1) * p * chance / (count * q)
        if count <= most:
            return count
