"""Draws from those distributions of a `Generator` for which it takes more than a call of `random_<name>` in C."""

from __future__ import annotations

import numpy as np

from .streams import Stream, native, native_count
from .streams import random as random

BINOMIAL_SETUP = 32  # words, which is more than the C function needs to keep what it has worked out for n and p


def uniform(stream: Stream, low: float, high: float) -> float:
    return native(stream, "random_uniform", low, high - low)


def scaled_normal(stream: Stream, standard: float, loc: float, scale: float) -> float:
    return loc + scale * standard


def binomial(stream: Stream, n: int, p: float) -> int:
    return native_count(stream, "random_binomial", p, n, np.zeros(BINOMIAL_SETUP))
