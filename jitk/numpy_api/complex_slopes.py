"""Defines the slopes of analytic functions, which give those of their parts by the Cauchy-Riemann equations."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ..codegen.graph import ops
from ..codegen.graph.primitive import Primitive
from .complex_formulas import FORMULAS, Pair, multiply, pick
from .terms import Term

Slope = Callable[..., Pair]  # from the result and the operands

_sqrt, _exp, _reciprocal, _divide = (FORMULAS[name] for name in ("sqrt", "exp", "reciprocal", "divide"))


def held(z: Pair) -> Pair:
    return Pair(z.re.held(), z.im.held())


def sloped(value: Pair, z: Pair, slope: Pair) -> Pair:
    return Pair(
        value.re.sloped(z.re, slope.re).sloped(z.im, -slope.im), value.im.sloped(z.re, slope.im).sloped(z.im, slope.re)
    )


def _times_i(z: Pair) -> Pair:
    return Pair(-z.im, z.re)


def _plus(z: Pair, number: int) -> Pair:
    """Adds a real number to `z`. It keeps the sign of an imaginary zero, which tells the side of a branch cut."""
    return Pair(z.re + number, z.im)


def _of_arcsin(z: Pair) -> Pair:
    value = _reciprocal(multiply(_sqrt(_plus(z.scaled(-1), 1)), _sqrt(_plus(z, 1))))
    return sloped(held(value), z, multiply(multiply(multiply(z, value), value), value))


def _of_arccosh(z: Pair) -> Pair:
    value = _reciprocal(multiply(_sqrt(_plus(z, -1)), _sqrt(_plus(z, 1))))
    return sloped(held(value), z, multiply(multiply(multiply(z, value), value), value).scaled(-1))


def _of_arctanh(z: Pair) -> Pair:
    value = _divide(_reciprocal(_plus(z.scaled(-1), 1)), _plus(z, 1))
    return sloped(held(value), z, multiply(multiply(z, value), value).scaled(2))


def _of_tanh(z: Pair) -> Pair:
    is_far = abs(z.re) > 20  # where `cosh` is one exponential, and may overflow
    secant = _reciprocal(FORMULAS["cosh"](pick(is_far, z.constant(0), z)))
    value = pick(is_far, _exp(z.scaled((z.re < 0).pick(z.re.like(2), -2))).scaled(4), multiply(secant, secant))
    return sloped(held(value), z, multiply(FORMULAS["tanh"](z), value).scaled(-2))


def _by_base(y: Pair, z: Pair, n: Pair, is_last: bool = False) -> Pair:
    """Gives the slope of `z ** n` by its base. `z ** 0` is constant even at 0."""
    base, lower = pick(z.is_zero() & n.is_zero(), z.constant(1), z), _plus(n, -1)
    power = FORMULAS["power"](base, lower)
    if not is_last:
        by_base, by_exponent = _by_base(power, base, lower, True), _by_exponent(power, base, lower)
        power = sloped(sloped(held(power), base, by_base), lower, by_exponent)
    return multiply(n, power)


def _by_exponent(y: Pair, z: Pair, n: Pair) -> Pair:
    return multiply(y, FORMULAS["log"](pick(z.is_zero(), z.constant(1), z)))


_ANALYTIC: dict[Primitive, tuple[Slope, ...]] = {
    ops.SQRT: (lambda y, z: _reciprocal(y).scaled(0.5),),
    ops.EXP: (lambda y, z: y,),
    ops.LOG: (lambda y, z: _reciprocal(z),),
    ops.POWER: (lambda y, z, n: _divide(multiply(n, y), z), _by_exponent),
    ops.SIN: (lambda y, z: FORMULAS["cos"](z),),
    ops.COS: (lambda y, z: FORMULAS["sin"](z).scaled(-1),),
    ops.TAN: (lambda y, z: _of_tanh(_times_i(z)),),
    ops.SINH: (lambda y, z: FORMULAS["cosh"](z),),
    ops.COSH: (lambda y, z: FORMULAS["sinh"](z),),
    ops.TANH: (lambda y, z: _of_tanh(z),),
    ops.ARCSIN: (lambda y, z: _of_arcsin(z),),
    ops.ARCCOS: (lambda y, z: _of_arcsin(z).scaled(-1),),
    ops.ARCTAN: (lambda y, z: _of_arctanh(_times_i(z)),),
    ops.ARCSINH: (lambda y, z: _of_arcsin(_times_i(z)),),
    ops.ARCCOSH: (lambda y, z: _of_arccosh(z),),
    ops.ARCTANH: (lambda y, z: _of_arctanh(z),),
}


def _of_part(function: Primitive, part: int, number: int, y: Term, *parts: Term) -> Term:
    """Gives the slope of one part of the result, by the part of an operand that has this number."""
    operands = [Pair(re, im) for re, im in zip(parts[::2], parts[1::2], strict=True)]
    result = Pair(*(parts[0].apply(op, *parts[1:]) for op in ops.COMPLEX_PARTS[function]))
    slope = _ANALYTIC[function][number // 2](result, *operands)
    return (_times_i(slope) if number % 2 else slope)[part]


OF_PRIMITIVES = {
    op: tuple(partial(_of_part, function, part, number) for number in range(2 * len(slopes)))
    for function, slopes in _ANALYTIC.items()
    for part, op in enumerate(ops.COMPLEX_PARTS[function])
}

# The formulas for the values of these would differentiate badly.
OF_FORMULAS: dict[str, tuple[Slope, ...]] = {
    "expm1": (lambda y, z: _exp(z),),
    "power": (_by_base, _by_exponent),
    "float_power": (_by_base, _by_exponent),
}
