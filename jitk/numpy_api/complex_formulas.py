"""Defines the ufuncs on complex operands, in terms of their parts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..codegen.graph import ops
from ..codegen.graph.dtypes import BOOL
from ..codegen.graph.primitive import Primitive
from .releases import reciprocal_of_zero
from .terms import Term

_LARGEST_MULTIPLIED_POWER = 99  # as in NumPy


class Pair(NamedTuple):
    re: Term
    im: Term

    def is_nan(self) -> Term:
        return self.re.is_nan() | self.im.is_nan()

    def is_inf(self) -> Term:
        return self.re.is_inf() | self.im.is_inf()

    def is_finite(self) -> Term:
        return self.re.is_finite() & self.im.is_finite()

    def is_zero(self) -> Term:
        return self.re.equals(0) & self.im.equals(0)

    def truth(self) -> Term:
        return self.re.to(BOOL) | self.im.to(BOOL)

    def constant(self, re: float, im: float = 0) -> Pair:
        return Pair(self.re.like(re), self.re.like(im))

    def scaled(self, factor: Any) -> Pair:
        return Pair(self.re * factor, self.im * factor)


def pick(mask: Term, chosen: Pair, other: Pair) -> Pair:
    return Pair(mask.pick(chosen.re, other.re), mask.pick(chosen.im, other.im))


def multiply(a: Pair, b: Pair) -> Pair:
    return Pair(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)


def as_fraction(a: Pair, b: Pair, is_top_real: bool = False) -> tuple[Pair, Term]:
    """Gives `a / b` as a complex number over a real one, by Smith's method, which keeps intermediates in range."""
    is_wide = abs(b.re) >= abs(b.im)
    major, minor = is_wide.pick(b.re, b.im), is_wide.pick(b.im, b.re)
    ratio = minor / major
    if is_top_real:
        wide, tall = Pair(a.re, -a.re * ratio), Pair(a.re * ratio, -a.re)
    else:
        wide, tall = Pair(a.re + a.im * ratio, a.im - a.re * ratio), Pair(a.re * ratio + a.im, a.im * ratio - a.re)
    return pick(is_wide, wide, tall), major + minor * ratio


def _divide(a: Pair, b: Pair) -> Pair:
    top, scale = as_fraction(a, b)
    # One division serves both cases, and raises no flag in the case that does not apply.
    return pick(b.is_zero(), a, top).scaled(1 / b.is_zero().pick(0, scale))


def _reciprocal(z: Pair) -> Pair:
    is_wide = abs(z.im) <= abs(z.re)
    major, minor = is_wide.pick(z.re, z.im), is_wide.pick(z.im, z.re)
    ratio = minor / major
    size = major + minor * ratio
    result = Pair(is_wide.pick(1, ratio) / size, -is_wide.pick(ratio, 1) / size)
    return Pair(z.is_zero().pick(reciprocal_of_zero().real, result.re), result.im)


def _exp(z: Pair) -> Pair:
    # A large modulus is applied in two halves, since a small sine or cosine may bring it back into range.
    is_large = z.re > math.log(np.finfo(z.re.dtype).max) - 1
    first = is_large.pick(z.re * 0.5, z.re).exp()
    result = Pair(z.im.cos(), z.im.sin()).scaled(first).scaled(is_large.pick(first, 1))
    at_infinity = Pair(first, (z.re < 0).pick(first.copysign(z.im), np.nan))
    result = pick(z.re.is_inf() & ~z.im.is_finite(), at_infinity, result)
    return Pair(result.re, (z.im.equals(0) & ~first.is_finite()).pick(z.im, result.im))


def _library(function: Primitive) -> Callable[..., Pair]:
    def call(*operands: Pair) -> Pair:
        first, *rest = (part for operand in operands for part in operand)
        return Pair(*(first.apply(part, *rest) for part in ops.COMPLEX_PARTS[function]))

    return call


def _power(base: Pair, exponent: Pair) -> Pair:
    """Gives a complex power. As in NumPy, a small whole exponent multiplies; if it is constant, the rest folds away."""
    n = exponent.re
    is_small = exponent.im.equals(0) & n.equals(n.rint()) & (abs(n) <= _LARGEST_MULTIPLIED_POWER)
    count, result, square = is_small.pick(abs(n), 0).to("i4"), base.constant(1), base
    for bit in range(_LARGEST_MULTIPLIED_POWER.bit_length()):
        result = pick((count & (1 << bit)).differs(0), multiply(result, square), result)
        square = multiply(square, square)
    result = pick(n < 0, _divide(base.constant(1), result), result)
    for whole, product in enumerate([base, multiply(base, base), multiply(base, multiply(base, base))], 1):
        result = pick(n.equals(whole), product, result)
    result = pick(is_small, result, _library(ops.POWER)(base, exponent))
    at_zero = pick(exponent.re > 0, base.constant(0), base.constant(np.nan, np.nan))
    return pick(exponent.is_zero(), base.constant(1), pick(base.is_zero(), at_zero, result))


def _before(a: Pair, b: Pair, op: str) -> Term:
    return ((a.re < b.re) & ~a.im.is_nan() & ~b.im.is_nan()) | (a.re.equals(b.re) & a.im.apply(op, b.im))


def _sign(z: Pair) -> Pair:
    size, zero = z.re.hypot(z.im), z.re.like(0)
    one = zero + 1
    on_an_axis = pick(z.re.is_inf(), Pair(one.copysign(z.re), zero), Pair(zero, one.copysign(z.im)))
    infinite = pick(z.re.is_inf() & z.im.is_inf(), z.constant(np.nan, np.nan), on_an_axis)
    return pick(size.is_inf(), infinite, pick(size.equals(0), z.constant(0), Pair(z.re / size, z.im / size)))


def _expm1(z: Pair) -> Pair:
    half = (z.im / 2).sin()
    return Pair(z.re.expm1() * z.im.cos() - 2 * half * half, z.re.exp() * z.im.sin())


FORMULAS: dict[str, Callable[..., Any]] = {
    **{function.name: _library(function) for function in ops.COMPLEX_PARTS},
    "add": lambda a, b: Pair(a.re + b.re, a.im + b.im),
    "subtract": lambda a, b: Pair(a.re - b.re, a.im - b.im),
    "multiply": multiply,
    "square": lambda z: multiply(z, z),
    "divide": _divide,
    "reciprocal": _reciprocal,
    "negative": lambda z: Pair(-z.re, -z.im),
    "positive": lambda z: z,
    "conjugate": lambda z: Pair(z.re, -z.im),
    "absolute": lambda z: z.re.hypot(z.im),
    "sign": _sign,
    "rint": lambda z: Pair(z.re.rint(), z.im.rint()),
    "exp": _exp,
    "exp2": lambda z: _exp(z.scaled(math.log(2))),
    "expm1": _expm1,
    "log2": lambda z: _library(ops.LOG)(z).scaled(math.log2(math.e)),
    "log10": lambda z: _library(ops.LOG)(z).scaled(math.log10(math.e)),
    "log1p": lambda z: Pair((z.re + 1).hypot(z.im).log(), z.im.arctan2(z.re + 1)),
    "power": _power,
    "float_power": _power,
    "equal": lambda a, b: a.re.equals(b.re) & a.im.equals(b.im),
    "not_equal": lambda a, b: a.re.differs(b.re) | a.im.differs(b.im),
    "less": lambda a, b: _before(a, b, "less"),
    "less_equal": lambda a, b: _before(a, b, "less_equal"),
    "greater": lambda a, b: _before(b, a, "less"),
    "greater_equal": lambda a, b: _before(b, a, "less_equal"),
    "maximum": lambda a, b: pick(a.is_nan() | _before(b, a, "less_equal"), a, b),
    "minimum": lambda a, b: pick(a.is_nan() | _before(a, b, "less_equal"), a, b),
    "fmax": lambda a, b: pick(b.is_nan() | _before(b, a, "less_equal"), a, b),
    "fmin": lambda a, b: pick(b.is_nan() | _before(a, b, "less_equal"), a, b),
    "isnan": Pair.is_nan,
    "isinf": Pair.is_inf,
    "isfinite": Pair.is_finite,
    "logical_and": lambda a, b: a.truth() & b.truth(),
    "logical_or": lambda a, b: a.truth() | b.truth(),
    "logical_xor": lambda a, b: a.truth() ^ b.truth(),
    "logical_not": lambda z: ~z.truth(),
}
