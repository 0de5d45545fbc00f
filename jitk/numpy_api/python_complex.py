"""Traces the operators of Python's own `complex`. They differ from NumPy's in rounding, in errors and at infinities."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..codegen.graph.dtypes import FLOAT64
from ..trace.array import Weak
from ..trace.trace import Trace
from ..trace.values import Complex, new_array, parts
from .checks import require_none
from .complex_formulas import Pair, as_fraction, multiply, pick
from .operands import as_array, value_of
from .terms import Term

OPERATORS = (operator.add, operator.sub, operator.mul, operator.truediv, operator.pow)
_COMPLEX = np.dtype(complex)
# From version 3.14 on, Python follows annex G of the C standard. A real operand is no longer made complex first,
# and a product or a quotient with an infinity in it is not just NaN.
_FOLLOWS_C = (complex(math.inf, 1) * 2.0).imag == 2


def operate(trace: Trace, function: Any, left: Any, right: Any) -> Weak:
    """Applies one of `OPERATORS` to two numbers, or stand-ins for them, of which at least one is complex."""
    if function is operator.pow:
        return _power(trace, left, right)
    if function is operator.truediv:
        require_none(trace, np.equal(as_array(trace, right), 0), _error_of(function, 1j, right.__class__(0)))
    a, b = (_operand(trace, value) for value in (left, right))
    if isinstance(a, Term):
        result = _real_with_complex(trace, function, a, b)
    elif isinstance(b, Term):
        is_scaled = function in (operator.mul, operator.truediv)
        result = Pair(function(a.re, b), function(a.im, b) if is_scaled else a.im)
    elif function is operator.mul:
        result = _recovered(trace, multiply(a, b), lambda: _infinite_product(a, b))
    elif function is operator.truediv:
        result = _recovered(trace, _quotient(a, b), lambda: _extreme_quotient(a, b))
    else:
        result = Pair(function(a.re, b.re), function(a.im, b.im))
    return Weak.of(new_array(trace, Complex(result.re.node, result.im.node), _COMPLEX, (), is_scalar=True))


def _operand(trace: Trace, value: Any) -> Any:
    """Gives a `Term` for a number that stays real, and otherwise a `Pair`."""
    stays_real = _FOLLOWS_C and not issubclass(value.__class__, complex)
    terms = [Term(trace.graph, node) for node in parts(value_of(trace, value, FLOAT64 if stays_real else _COMPLEX, ()))]
    return terms[0] if stays_real else Pair(*terms)


def _error_of(function: Any, *args: Any) -> Callable[..., Exception]:
    """Gives a failure that asks Python for this call's error, since each version words its errors in its own way."""

    def failure(*_: object) -> Exception:
        try:
            function(*args)
        except ArithmeticError as error:
            return error
        raise AssertionError("a check failed where Python does not")

    return failure


def _power(trace: Trace, left: Any, right: Any) -> Weak:
    base, exponent = as_array(trace, left, _COMPLEX)[()], as_array(trace, right, _COMPLEX)[()]
    has_pole = np.equal(base, 0) & (np.less(exponent.real, 0) | np.not_equal(exponent.imag, 0))
    require_none(trace, has_pole, _error_of(operator.pow, 0j, -1))
    with trace.runner.marker.named(None):  # Python gives no warnings
        result = np.power(base, right if type(right) is int else exponent)
    require_none(trace, np.isinf(result), _error_of(operator.pow, 1e200j, 2))
    return Weak.of(result)


def _real_with_complex(trace: Trace, function: Any, x: Term, z: Pair) -> Pair:
    if function is operator.truediv:
        quotient = _quotient(Pair(x, x.like(0)), z, is_top_real=True)
        return _recovered(trace, quotient, lambda: _extreme_quotient(Pair(x, x.like(0)), z, is_top_real=True))
    if function is operator.mul:
        return z.scaled(x)
    return Pair(x + z.re, z.im) if function is operator.add else Pair(x - z.re, -z.im)


def _quotient(a: Pair, b: Pair, is_top_real: bool = False) -> Pair:
    """Divides by Smith's method. Python divides by the scale, where NumPy multiplies by its reciprocal."""
    top, scale = as_fraction(a, b, is_top_real)
    return Pair(top.re / scale, top.im / scale)


def _recovered(trace: Trace, result: Pair, recovery: Callable[[], tuple[Term, Pair]]) -> Pair:
    """Mends a result whose parts are both NaN. `recovery` gives where another value applies, and that value."""
    if not _FOLLOWS_C:
        return result
    is_lost = result.re.is_nan() & result.im.is_nan()
    if trace.region:  # the mending would slow down every step, so a loop leaves this rare case to Python
        trace.region.require(trace.region.element((~is_lost).node))
        return result
    applies, value = recovery()
    return pick(is_lost & applies, value, result)


def _direction(z: Pair) -> Pair:
    """Gives an infinite number as one with parts of 1 and 0, and any other with 0 for NaN. The signs stay."""
    is_infinite = z.is_inf()
    return Pair(*((is_infinite | x.is_nan()).pick(x.is_inf().to(FLOAT64).copysign(x), x) for x in z))


def _infinite_product(a: Pair, b: Pair) -> tuple[Term, Pair]:
    has_overflowed = a.scaled(b.re).is_inf() | a.scaled(b.im).is_inf()
    return a.is_inf() | b.is_inf() | has_overflowed, multiply(_direction(a), _direction(b)).scaled(math.inf)


def _extreme_quotient(a: Pair, b: Pair, is_top_real: bool = False) -> tuple[Term, Pair]:
    """Gives where a quotient is infinite (infinity over finite) or zero (finite over infinity), and its value there."""
    top, bottom = _direction(a), _direction(b)
    conjugate = Pair(bottom.re, -bottom.im)
    is_zero, direction = a.is_finite() & b.is_inf(), multiply(top, conjugate)
    if is_top_real:
        return is_zero, conjugate.scaled(top.re).scaled(0)
    return is_zero | (a.is_inf() & b.is_finite()), pick(is_zero, direction.scaled(0), direction.scaled(math.inf))
