"""Defines the slopes of real element-wise functions, accurate over the whole range.

Where differentiating a formula would cancel or overflow, `sloped` states its derivative instead.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..codegen.graph import ops
from ..codegen.graph.primitive import Primitive
from .gamma_slopes import digamma
from .terms import Term

Slope = Callable[..., Any]  # from the result and the operands; a Term or a number

_ROOT_PI = math.sqrt(math.pi)
SINC_SERIES = [(-1) ** k * math.pi ** (2 * k) / math.factorial(2 * k + 1) for k in range(14)]  # in powers of `x * x`


def _size(x: Term) -> Term:
    """Gives `abs(x)` with a slope of 1 at 0, so that an even function of it keeps all its derivatives there."""
    return abs(x).held().sloped(x, (x < 0).pick(x.like(-1), 1))


def gaussian(x: Term, factor: float) -> Term:
    """Gives `exp(-factor * x**2)` for a factor that is a power of 2, corrected for the rounding of the square."""
    size = _size(x).minimum(64)
    spread = size * (2.0 ** (np.finfo(x.dtype).nmant // 2 + 1) + 1)
    head, square = spread - (spread - size), size * size
    lost = (head * head - square + (size - head) * (size + head)).held()
    value = (square * -factor).exp() * (1 - factor * lost)
    return value.held().sloped(x, value.chain(-2 * factor * x))


def logistic(x: Term, power: Primitive = ops.EXP) -> Term:
    """Gives `1 / (1 + power(-x))`, down to the smallest subnormal."""
    decay, rate = (-_size(x)).apply(power), 1 if power is ops.EXP else math.log(2)
    larger = 1 / (1 + decay)
    smaller = decay * larger
    slope = rate * smaller * larger
    curvature = -rate * (x * (rate / 2)).tanh() * slope
    return (x < 0).pick(smaller, larger).held().sloped(x, slope.held().sloped(x, curvature))


def _share_of_sum(a: Term, b: Term, lead: Term, power: Primitive) -> Term:
    return (a.is_inf() & a.equals(b)).pick(0.5, logistic(lead, power))


def _one_minus_square(x: Term) -> Term:
    return ((1 - x) * (1 + x)).held().sloped(x, -2 * x)


def _of_arctan(x: Term) -> Term:
    is_huge = abs(x) > 2.0**40  # its square may overflow
    value = is_huge.pick(1 / x, 1) / is_huge.pick(x, 1 + x * x)
    return value.held().sloped(x, -2 * value * value.chain(x))


def _of_logit(p: Term) -> Term:
    value = 1 / (p * (1 - p))
    return value.held().sloped(p, (2 * p - 1) * value * value)


def _scaled(a: Term, b: Term) -> tuple[Term, Term, Term]:
    """Gives both numbers over the larger size, and that size, so that no square leaves the range."""
    info = np.finfo(a.dtype)
    size = abs(a).maximum(abs(b)).minimum(info.max).maximum(info.smallest_subnormal).held()
    p, q = (x.is_inf().pick(x.like(1).copysign(x), x / size) for x in (a, b))
    return p, q, size


def _of_hypot(y: Term, a: Term, b: Term) -> Term:
    """Gives the slope of `hypot` by `a`. `a / y` would not do, since `y` may overflow or be subnormal."""
    reach = np.finfo(a.dtype).maxexp
    up = (y < 2.0 ** (-reach * 3 // 8)).pick(y.like(2.0 ** (reach * 3 // 4)), 1)
    down = (y > 2.0 ** (reach * 3 // 8)).pick(y.like(2.0 ** (-reach * 5 // 8)), 1)
    square = (a * up * down) * (a * up * down) + (b * up * down) * (b * up * down)
    cosine = a * up * square.equals(0).pick(0, 1 / square.sqrt()) * down
    p, q, size = _scaled(a, b)
    length = y.equals(0).pick(np.inf, p * p + q * q).sqrt()
    turn = q / size / (length * length * length)
    return cosine.held().sloped(a, q * turn).sloped(b, -p * turn)


def _of_arctan2(a: Term, b: Term) -> Term:
    p, q, size = _scaled(a, b)
    square = p * p + q * q
    across, along = (x / square / size for x in (p, q))
    return along.held().sloped(a, -2 * across * along).sloped(b, (across - along) * (across + along))


def _lowered(y: Term, x: Term, n: Term, factor: Term) -> Term:
    """Gives `factor * x ** (n - 1)`. Below a half, `n - 1` may round, which a large or small base would magnify."""
    if (known := n.node.value) and float(known - 1) == float(known) - 1:
        return factor * x.power(known - 1)
    is_edge = x.equals(0) | x.is_inf()
    direct = (x.equals(0) & n.equals(0)).pick(1, x).power(n - 1)  # `x ** 0` is constant even at 0
    return ((n < 0.5) & ~is_edge).pick(factor * y / x, factor * direct)


def _by_exponent(y: Term, x: Term, n: Term) -> Term:
    logarithm = x.equals(0).pick(1, x).log()
    value = y.chain(logarithm)
    return value.held().sloped(x, _lowered(y, x, n, 1 + n * logarithm)).sloped(n, value * logarithm)


def of_sinc(x: Term) -> Term:
    """Gives the slope of `sinc`. The quotient cancels near 0, where the series takes over."""
    whole = x.rint()
    angle, sign = math.pi * (x - whole), (whole * 0.5).rint().equals(whole * 0.5).pick(x.like(1), -1)
    series, square = x.like(0), x * x
    for k in range(len(SINC_SERIES) - 1, 0, -1):
        series = series * square + 2 * k * SINC_SERIES[k]
    cosine = (math.pi * (0.5 - _size(x - whole))).sin().held().sloped(x, -math.pi * angle.sin())
    return (abs(x) < 0.7).pick(series * x, sign * (cosine - angle.sin() / math.pi / x) / x)


def _unless_undefined(x: Term, logarithm: Term) -> Term:
    """Gives the slope of `x * logarithm` by `x`. SciPy sets 0 times the logarithm of a negative number to 0."""
    return (x.equals(0) & logarithm.is_nan()).pick(0, logarithm)


def _quotient_or_zero(x: Term, y: Term) -> Term:
    return x / (x.equals(0) & y.equals(0)).pick(np.inf, y)


_OF_REMAINDER = (lambda y, a, b: 1, lambda y, a, b: ((y - a) / b).rint())

OF_PRIMITIVES: dict[Primitive, tuple[Slope, ...]] = {
    ops.SLOPED: (lambda y, value, x, slope: 1, lambda y, value, x, slope: slope),
    ops.MULTIPLY: (lambda y, a, b: b, lambda y, a, b: a),
    ops.CHAIN: (lambda y, a, b: b, lambda y, a, b: a),
    ops.FMA: (lambda y, a, b, c: b, lambda y, a, b, c: a, lambda y, a, b, c: 1),
    ops.DIVIDE: (lambda y, a, b: 1 / b, lambda y, a, b: -y / b),
    ops.REMAINDER: _OF_REMAINDER,
    ops.FMOD: _OF_REMAINDER,
    ops.POWER: (lambda y, x, n: _lowered(y, x, n, n), _by_exponent),
    ops.SQRT: (lambda y, x: 0.5 / y,),
    ops.CBRT: (lambda y, x: 1 / (3 * y * y),),
    ops.HYPOT: (_of_hypot, lambda y, a, b: _of_hypot(y, b, a)),
    ops.EXP: (lambda y, x: y,),
    ops.EXP2: (lambda y, x: y * math.log(2),),
    ops.EXPM1: (lambda y, x: x.exp(),),
    ops.LOG: (lambda y, x: 1 / x,),
    ops.LOG2: (lambda y, x: math.log2(math.e) / x,),
    ops.LOG10: (lambda y, x: math.log10(math.e) / x,),
    ops.LOG1P: (lambda y, x: 1 / (1 + x),),
    ops.SIN: (lambda y, x: x.cos(),),
    ops.COS: (lambda y, x: -x.sin(),),
    ops.TAN: (lambda y, x: 1 + y * y,),
    ops.SINH: (lambda y, x: x.cosh(),),
    ops.COSH: (lambda y, x: x.sinh(),),
    ops.TANH: (lambda y, x: x.sech_squared(),),
    ops.SECH_SQUARED: (lambda y, x: -2 * x.tanh() * y,),
    ops.ARCSIN: (lambda y, x: 1 / _one_minus_square(x).sqrt(),),
    ops.ARCCOS: (lambda y, x: -1 / _one_minus_square(x).sqrt(),),
    ops.ARCTAN: (lambda y, x: _of_arctan(x),),
    ops.ARCTAN2: (lambda y, a, b: _of_arctan2(a, b), lambda y, a, b: -_of_arctan2(b, a)),
    ops.ARCSINH: (lambda y, x: 1 / x.hypot(1),),
    ops.ARCCOSH: (lambda y, x: 1 / ((x - 1).sqrt() * (x + 1).sqrt()),),
    ops.ARCTANH: (lambda y, x: 1 / _one_minus_square(x),),
    ops.ERF: (lambda y, x: 2 / _ROOT_PI * gaussian(x, 1),),
    ops.ERFC: (lambda y, x: -2 / _ROOT_PI * gaussian(x, 1),),
    ops.NDTR: (lambda y, x: (1 / math.sqrt(math.tau)) * gaussian(x, 0.5),),
    ops.GAMMALN: (lambda y, x: digamma(x),),
    ops.LGAMMA: (lambda y, x: digamma(x),),
    ops.TGAMMA: (lambda y, x: y * digamma(x),),
    ops.COPYSIGN: (lambda y, a, b: a.equals(0).pick(0, a.like(1).copysign(a * b.like(1).copysign(b))), lambda *_: 0),
    ops.LDEXP: (lambda y, a, b: b.exp2(), lambda y, a, b: 0),
}

# These are not primitives, and the formulas for their values would differentiate badly. Their `y` is all the results.
OF_FORMULAS: dict[str, tuple[Slope, ...]] = {
    "log_expit": (lambda y, x: logistic(-x),),
    "logit": (lambda y, p: _of_logit(p),),
    "entr": (lambda y, x: (x < 0).pick(0, -1 - x.log()),),
    "xlogy": (lambda y, a, b: _unless_undefined(a, b.log()), lambda y, a, b: _quotient_or_zero(a, b)),
    "xlog1py": (lambda y, a, b: _unless_undefined(a, b.log1p()), lambda y, a, b: _quotient_or_zero(a, 1 + b)),
    "logaddexp": (
        lambda y, a, b: _share_of_sum(a, b, a - b, ops.EXP),
        lambda y, a, b: _share_of_sum(a, b, -(a - b), ops.EXP),
    ),
    "logaddexp2": (
        lambda y, a, b: _share_of_sum(a, b, a - b, ops.EXP2),
        lambda y, a, b: _share_of_sum(a, b, -(a - b), ops.EXP2),
    ),
    "modf": (lambda y, x: 1,),
    "frexp": (lambda y, x: x.like(1).ldexp(-y[1].to(x.dtype).held()),),
    "nextafter": (lambda y, x, toward: 1,),
    "spacing": (),
}
