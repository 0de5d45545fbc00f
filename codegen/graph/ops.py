"""The table of primitives: one row for each, with its types, cost, meaning, derivative and C."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from . import meanings
from .dtypes import DType
from .primitive import PRIMITIVES, Derivatives, Primitive

_each = partial(Primitive, is_elementwise=True)
_PASS = (lambda g, x: g,)


def _math(name: str, cost: int, *slopes: Callable[..., Any], **traits: Any) -> Primitive:
    return _each(name, len(slopes), "f", cost, slopes=slopes, **traits)


def _bitwise(name: str, infix: str, start: int) -> Primitive:
    return _each(
        name, 2, "biu", infix=infix, infix_kinds="iu", commutes=True, start=lambda t: np.array(start).astype(t)
    )


def _comparison(name: str, infix: str, commutes: bool = False) -> Primitive:
    return _each(name, 2, "iuf", infix=infix, infix_kinds="iuf", commutes=commutes, compares=True)


def _lowest(dtype: DType) -> Any:
    return -np.inf if dtype.kind == "f" else np.iinfo(dtype).min


def _highest(dtype: DType) -> Any:
    return np.inf if dtype.kind == "f" else np.iinfo(dtype).max


def _share(g: Any, own: Any, other: Any) -> Any:
    """Of a maximum; a tie is split evenly."""
    return np.where(own < other, 0, np.where(own == other, g * 0.5, g))


def _by_base(y: Any, x: Any, n: Any) -> Any:
    """`x ** 0` is constant even at 0, where `x ** -1` is infinite."""
    if type(n) is float:
        return n * x ** (n - 1) if n else 0
    return n * np.where((x == 0) & (n == 0), 1, x) ** (n - 1)


def _digamma(x: Any) -> Any:
    """Reflected to a positive number, and moved up to where the asymptotic series holds."""
    z = np.where(x < 0.5, 1 - x, x)
    steps, z = sum(1 / (z + k) for k in range(10)), z + 10
    series, w = 0.0, 1 / (z * z)
    for term in (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12):
        series = (series + term) * w
    reflection = np.where(x < 0.5, math.pi / np.tan(math.pi * np.where(x < 0.5, x - np.rint(x), 0.25)), 0)
    return np.log(z) - 0.5 / z - series - steps - reflection


_OF_REMAINDER = (lambda y, a, b: 1, lambda y, a, b: np.rint((y - a) / b))

# Leaves. Each comment gives the node's parameters.

# (slot, dense): memory that the caller owns; unless dense, it has gaps that are not ours to write
INPUT = Primitive("input", 0, is_given=True, is_memory=True)
# (slot): a number given at run time
PARAM = Primitive("param", 0, is_given=True, is_memory=True)
# (bytes): a number known now
CONST = Primitive("const", 0, meaning=lambda node: node.value)
# Unspecified values
EMPTY = Primitive(
    "empty", 0, meaning=lambda node: np.zeros(node.shape, node.dtype), is_given=True, is_memory=True, is_unique=True
)
# Each element's flat position
IOTA = Primitive("iota", 0, "iu", meaning=lambda node: np.arange(node.size))

# Structure. The derivatives of these move whole arrays, and are in gradients/.

# (map): the operand's elements at the map's positions
VIEW = Primitive("view", 1, cost=0, meaning=meanings.view, only_moves=True)
# (map): the same, with the second operand added to the positions
GATHER = Primitive("gather", 2, meaning=meanings.gather)
# (axis): a few operands side by side along a new axis
STACK = Primitive("stack", None, meaning=lambda node, *xs: np.stack(xs, node.params[0]))
# (fold, axes): the operand folded over those axes
REDUCE = Primitive(
    "reduce",
    1,
    meaning=lambda node, x: node.params[0].ufunc.reduce(x, node.params[1], node.dtype),
    folds=True,
    removes_axes=True,
)
# (fold, axis): the running fold along that axis
SCAN = Primitive(
    "scan",
    1,
    meaning=lambda node, x: node.params[0].ufunc.accumulate(x, node.params[1], node.dtype),
    folds=True,
    is_sequential=True,
)
# The matrix product of two operands with equal leading axes. A third is each row's reach: the columns from there on
# have unspecified values.
GEMM = Primitive("gemm", None, "f", meaning=lambda node, a, b, *reach: a @ b, is_routine=True)
# (ranking): for each row along the last axis, k pairs: a position, and the bits of the element there
TOPK = Primitive("topk", 1, "if", 8, meanings.topk, is_routine=True, is_sequential=True, removes_axes=True, own_axes=2)
# (map, fold or None): the first operand with the second written at the map's positions, plus the third if any
UPDATE = Primitive("update", None, meaning=meanings.update, is_memory=True, overwrites=True)
# (slot): makes the operand, a version of that input, visible to the caller
COMMIT = Primitive(
    "commit",
    1,
    meaning=lambda node, x: x,
    routes=_PASS,
    is_memory=True,
    is_effect=True,
    overwrites=True,
)
# (number): stops the program if the operand is not zero
CHECK = Primitive("check", 1, "u", only_moves=True, is_effect=True)
# (identity): its operand, as something that a transform can tell apart; the simplifier removes it
VARIABLE = Primitive("variable", 1, meaning=lambda node, x: x.copy(), routes=_PASS)

# Only within kernels; fuse/kernel.py says what they mean.

LOAD = Primitive("load", None, is_access=True)
STORE = Primitive("store", None, is_access=True)
INDEX = Primitive("index", 0, "iu")
CHOOSE = Primitive("choose", None)

# Only within regions; flow/ir.py says what they mean.

# (identity): what a statement gives it
LOCAL = Primitive("local", 0, cost=0, is_given=True, is_unique=True)
# (size): a size of the call
SIZE = Primitive("size", 0, "i", 0, is_given=True)

# Element-wise. A `copy` pins the time of a read, a `fresh` one has memory of its own, and one that is `kept` is
# stored at its own time, not when something reads it.

COPY = _each("copy", 1, cost=0, meaning=lambda node, x: x.copy(), routes=_PASS, only_moves=True)
FRESH = _each("fresh", 1, cost=0, meaning=COPY.meaning, routes=_PASS, only_moves=True, is_unique=True)
KEPT = _each("kept", 1, cost=0, meaning=COPY.meaning, routes=_PASS, only_moves=True, is_unique=True)
CAST = _each("cast", 1, "iuf", meaning=lambda node, x: x.astype(node.dtype), routes=_PASS)
BITCAST = _each("bitcast", 1, "iuf", 0, lambda node, x: x.view(node.dtype).copy())
BYTESWAP = _each("byteswap", 1, "iuf", 12, lambda node, x: x.byteswap(), routes=_PASS)
WHERE = _each(
    "where",
    3,
    cost=2,
    meaning=lambda node, m, a, b: np.where(m, a, b),
    routes=(lambda g, m, a, b: 0, lambda g, m, a, b: np.where(m, g, 0), lambda g, m, a, b: np.where(m, 0, g)),
)

ADD = _each(
    "add", 2, "iuf", routes=(lambda g, a, b: g,) * 2, infix="+", infix_kinds="uf", commutes=True, start=lambda t: 0
)
SUBTRACT = _each("subtract", 2, "iuf", routes=(lambda g, a, b: g, lambda g, a, b: -g), infix="-", infix_kinds="uf")
MULTIPLY = _each(
    "multiply",
    2,
    "iuf",
    slopes=(lambda y, a, b: b, lambda y, a, b: a),
    infix="*",
    infix_kinds="uf",
    commutes=True,
    start=lambda t: 1,
)
DIVIDE = _math("divide", 12, lambda y, a, b: np.divide(1, b), lambda y, a, b: -y / b, infix="/", infix_kinds="uf")
# The product of the chain rule, in which 0 wins over infinity and NaN.
CHAIN = _math("chain", 3, lambda y, a, b: b, lambda y, a, b: a, meaning=meanings.chain, commutes=True)
FMA = _math(
    "fma", 1, lambda y, a, b, c: b, lambda y, a, b, c: a, lambda y, a, b, c: 1, meaning=lambda node, a, b, c: a * b + c
)
NEGATIVE = _each("negative", 1, "iuf", routes=(lambda g, x: -g,))
ABSOLUTE = _each("absolute", 1, "if", routes=(lambda g, x: np.where(x == 0, 0, np.where(x < 0, -g, g)),))
MAXIMUM = _each("maximum", 2, "iuf", 2, routes=(_share, lambda g, a, b: _share(g, b, a)), start=_lowest)
MINIMUM = _each("minimum", 2, "iuf", 2, routes=(lambda g, a, b: _share(g, b, a), _share), start=_highest)
FLOOR_DIVIDE = _each("floor_divide", 2, "iuf", 80, is_step=True)
REMAINDER = _each("remainder", 2, "iuf", 80, slopes=_OF_REMAINDER, infix="%")
FMOD = _each("fmod", 2, "iuf", 80, slopes=_OF_REMAINDER)
POWER = _each("power", 2, "iuf", 80, meanings.power, (_by_base, lambda y, x, n: y * np.log(np.where(x == 0, 1, x))))
FLOOR, CEIL, TRUNC, RINT = (_each(name, 1, "f", 2, is_step=True) for name in ("floor", "ceil", "trunc", "rint"))

LESS = _comparison("less", "<")
LESS_EQUAL = _comparison("less_equal", "<=")
EQUAL = _comparison("equal", "==", commutes=True)
NOT_EQUAL = _comparison("not_equal", "!=", commutes=True)

BITWISE_AND = _bitwise("bitwise_and", "&", -1)
BITWISE_OR = _bitwise("bitwise_or", "|", 0)
BITWISE_XOR = _bitwise("bitwise_xor", "^", 0)
INVERT = _each("invert", 1, "biu", infix="~", infix_kinds="iu")
LEFT_SHIFT = _each("left_shift", 2, "iu", 3)
RIGHT_SHIFT = _each("right_shift", 2, "iu", 3)
MULTIPLY_HIGH = _each(
    "multiply_high", 2, "u", 3, lambda node, a, b: a.astype(object) * b.astype(object) >> 8 * a.itemsize
)
BITWISE_COUNT = _each("bitwise_count", 1, "u", 12)
GCD = _each("gcd", 2, "iu", 80)

# Whether the result of Python's ints would not fit.
OVERFLOWS = {op: Primitive(f"{op.name}_overflows", 2, "i", 3, compares=True) for op in (ADD, SUBTRACT, MULTIPLY)}
# Functions of Python's `math` that the C library works out, one lane at a time.
FROM_C_LIBRARY = [
    Primitive("lgamma", 1, "f", 200, slopes=(lambda y, x: _digamma(x),)),
    Primitive("tgamma", 1, "f", 200, slopes=(lambda y, x: y * _digamma(x),)),
]
ONLY_IN_REGIONS = {*OVERFLOWS.values(), *FROM_C_LIBRARY}

# The analytic slopes hold for complex numbers too.
SQRT = _math("sqrt", 12, lambda y, x: 0.5 / y)
CBRT = _math("cbrt", 80, lambda y, x: 1 / (3 * y * y))
HYPOT = _math("hypot", 35, lambda y, a, b: a / np.where(y == 0, 1, y), lambda y, a, b: b / np.where(y == 0, 1, y))
EXP = _math("exp", 20, lambda y, x: y)
EXP2 = _math("exp2", 20, lambda y, x: y * math.log(2))
EXPM1 = _math("expm1", 20, lambda y, x: np.exp(x))
LOG = _math("log", 35, lambda y, x: 1 / x)
LOG2 = _math("log2", 55, lambda y, x: math.log2(math.e) / x)
LOG10 = _math("log10", 55, lambda y, x: math.log10(math.e) / x)
LOG1P = _math("log1p", 35, lambda y, x: 1 / (1 + x))
SIN = _math("sin", 20, lambda y, x: np.cos(x))
COS = _math("cos", 20, lambda y, x: -np.sin(x))
TAN = _math("tan", 35, lambda y, x: 1 + y * y)
SINH = _math("sinh", 35, lambda y, x: np.cosh(x))
COSH = _math("cosh", 35, lambda y, x: np.sinh(x))
TANH = _math("tanh", 35, lambda y, x: (1 - y) * (1 + y))
ARCSIN = _math("arcsin", 35, lambda y, x: 1 / np.sqrt((1 - x) * (1 + x)))
ARCCOS = _math("arccos", 35, lambda y, x: -1 / np.sqrt((1 - x) * (1 + x)))
ARCTAN = _math("arctan", 35, lambda y, x: 1 / (1 + x * x))
ARCTAN2 = _math("arctan2", 55, lambda y, a, b: b / (a * a + b * b), lambda y, a, b: -a / (a * a + b * b))
ARCSINH = _math("arcsinh", 55, lambda y, x: 1 / np.cosh(y))
ARCCOSH = _math("arccosh", 55, lambda y, x: 1 / (np.sqrt(x - 1) * np.sqrt(x + 1)))
ARCTANH = _math("arctanh", 55, lambda y, x: 1 / ((1 - x) * (1 + x)))
ERF = _math("erf", 55, lambda y, x: 2 / math.sqrt(math.pi) * np.exp(-x * x), meaning=meanings.each(math.erf))
ERFC = _math("erfc", 70, lambda y, x: -2 / math.sqrt(math.pi) * np.exp(-x * x), meaning=meanings.each(math.erfc))
NDTR = _math("ndtr", 70, lambda y, x: np.exp(-0.5 * x * x) / math.sqrt(math.tau), meaning=meanings.each(meanings.ndtr))
GAMMALN = _math("gammaln", 120, lambda y, x: _digamma(x), meaning=meanings.each(meanings.gammaln))
COPYSIGN = _math("copysign", 1, lambda y, a, b: np.sign(a) * np.sign(y), lambda y, a, b: 0)
LDEXP = _math("ldexp", 80, lambda y, a, b: np.exp2(b), lambda y, a, b: 0)


def _complex_slopes(real: Primitive, part: str) -> Derivatives:
    """Of one part of an analytic function, by each part of each operand, from the Cauchy-Riemann equations."""

    def slope(number: int, y: Any, *parts: Any) -> Any:
        operands = [re + 1j * im for re, im in zip(parts[::2], parts[1::2], strict=True)]
        whole = real.slopes[number // 2](real.ufunc(*operands), *operands)
        return getattr(whole * 1j if number % 2 else whole, part)

    return tuple(partial(slope, number) for number in range(2 * len(real.slopes)))


def _complex_parts(real: Primitive) -> list[Primitive]:
    name = "c" + real.name.replace("arc", "a").replace("power", "pow")
    return [
        _math(
            f"{part}_{name}",
            400,
            *_complex_slopes(real, part),
            meaning=partial(meanings.complex_part, real.ufunc, part),
        )
        for part in ("real", "imag")
    ]


# The C library's complex functions: for each, its real and its imaginary part, from the parts of its arguments.
COMPLEX_PARTS = {
    real: _complex_parts(real)
    for real in (
        SQRT,
        EXP,
        LOG,
        POWER,
        SIN,
        COS,
        TAN,
        SINH,
        COSH,
        TANH,
        ARCSIN,
        ARCCOS,
        ARCTAN,
        ARCSINH,
        ARCCOSH,
        ARCTANH,
    )
}

ELEMENTWISE = {name: op for name, op in PRIMITIVES.items() if op.is_elementwise}
