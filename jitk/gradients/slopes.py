"""The derivatives of the element-wise primitives, in NumPy."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

Rules = dict[str, tuple[Callable[..., Any], ...]]  # one for each operand

# Constant between their jumps.
STEPS = frozenset({"floor", "ceil", "trunc", "rint", "floor_divide"})


def _share(g: Any, own: Any, other: Any) -> Any:
    """Of a maximum; a tie is split evenly."""
    return np.where(own < other, 0, np.where(own == other, g * 0.5, g))


# These only route the gradient `g`, given the operands.
ROUTES: Rules = {
    **dict.fromkeys(["copy", "fresh", "variable", "commit", "cast", "byteswap"], (lambda g, x: g,)),
    "add": (lambda g, a, b: g,) * 2,
    "subtract": (lambda g, a, b: g, lambda g, a, b: -g),
    "negative": (lambda g, x: -g,),
    "absolute": (lambda g, x: np.where(x == 0, 0, np.where(x < 0, -g, g)),),
    "where": (lambda g, m, a, b: 0, lambda g, m, a, b: np.where(m, g, 0), lambda g, m, a, b: np.where(m, 0, g)),
    "maximum": (_share, lambda g, a, b: _share(g, b, a)),
    "minimum": (lambda g, a, b: _share(g, b, a), _share),
}


def _by_base(y: Any, x: Any, n: Any) -> Any:
    """`x ** 0` is constant even at 0, where `x ** -1` is infinite."""
    if type(n) is float:
        return n * x ** (n - 1) if n else 0
    return n * np.where((x == 0) & (n == 0), 1, x) ** (n - 1)


# These give the derivative itself, from the result `y` and the operands. The analytic ones hold for complex numbers.
SLOPES: Rules = {
    "multiply": (lambda y, a, b: b, lambda y, a, b: a),
    "divide": (lambda y, a, b: np.divide(1, b), lambda y, a, b: -y / b),
    "sqrt": (lambda y, x: 0.5 / y,),
    "cbrt": (lambda y, x: 1 / (3 * y * y),),
    "power": (_by_base, lambda y, x, n: y * np.log(np.where(x == 0, 1, x))),
    "hypot": (lambda y, a, b: a / np.where(y == 0, 1, y), lambda y, a, b: b / np.where(y == 0, 1, y)),
    "exp": (lambda y, x: y,),
    "exp2": (lambda y, x: y * math.log(2),),
    "expm1": (lambda y, x: np.exp(x),),
    "log": (lambda y, x: 1 / x,),
    "log2": (lambda y, x: math.log2(math.e) / x,),
    "log10": (lambda y, x: math.log10(math.e) / x,),
    "log1p": (lambda y, x: 1 / (1 + x),),
    "sin": (lambda y, x: np.cos(x),),
    "cos": (lambda y, x: -np.sin(x),),
    "tan": (lambda y, x: 1 + y * y,),
    "sinh": (lambda y, x: np.cosh(x),),
    "cosh": (lambda y, x: np.sinh(x),),
    "tanh": (lambda y, x: (1 - y) * (1 + y),),
    "arcsin": (lambda y, x: 1 / np.sqrt((1 - x) * (1 + x)),),
    "arccos": (lambda y, x: -1 / np.sqrt((1 - x) * (1 + x)),),
    "arctan": (lambda y, x: 1 / (1 + x * x),),
    "arctan2": (lambda y, a, b: b / (a * a + b * b), lambda y, a, b: -a / (a * a + b * b)),
    "arcsinh": (lambda y, x: 1 / np.cosh(y),),
    "arccosh": (lambda y, x: 1 / (np.sqrt(x - 1) * np.sqrt(x + 1)),),
    "arctanh": (lambda y, x: 1 / ((1 - x) * (1 + x)),),
    "erf": (lambda y, x: 2 / math.sqrt(math.pi) * np.exp(-x * x),),
    "copysign": (lambda y, a, b: np.sign(a) * np.sign(y), lambda y, a, b: 0),
    "ldexp": (lambda y, a, b: np.exp2(b), lambda y, a, b: 0),
    **dict.fromkeys(["remainder", "fmod"], (lambda y, a, b: 1, lambda y, a, b: np.rint((y - a) / b))),
}


def complex_slope(part: str, name: str, number: int, *parts: Any) -> Any:
    """Of one part of an analytic function, by one part of an operand, from the Cauchy-Riemann equations."""
    operands = [re + 1j * im for re, im in zip(parts[::2], parts[1::2], strict=True)]
    slope = SLOPES[name][number // 2](getattr(np, name)(*operands), *operands)
    return getattr(slope * 1j if number % 2 else slope, part)


def chained(g: Any, slope: Any) -> Any:
    """Where nothing depends on a value, as outside a mask, even an infinite or undefined slope gives 0.

    So does a slope of 0 against an infinite gradient, as in the norm of a zero vector.
    """
    product = g * slope
    if type(slope) in (int, float) and math.isfinite(slope) and slope:
        return product
    return np.where((product != product) & ((g == 0) | (np.isinf(g) & (slope == 0))), 0, product)
