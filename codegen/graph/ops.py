"""Holds the table of primitives: one row for each, with its types, cost, meaning and C.

A row has `routes` if its derivative only passes a change on. The others have slopes, in `jitk/numpy_api/slopes.py`.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from . import meanings
from .dtypes import DType
from .primitive import PRIMITIVES, Primitive

_each = partial(Primitive, is_elementwise=True)
_PASS = (lambda g, x: g,)


def _math(name: str, cost: int, arity: int = 1, **traits: Any) -> Primitive:
    return _each(name, arity, "f", cost, **traits)


def _bitwise(name: str, infix: str, start: int) -> Primitive:
    return _each(
        name, 2, "biu", infix=infix, infix_kinds="iu", commutes=True, start=lambda t: np.array(start).astype(t)
    )


def _comparison(name: str, infix: str, commutes: bool = False) -> Primitive:
    return _each(
        name, 2, "biuf" if commutes else "iuf", infix=infix, infix_kinds="iuf", commutes=commutes, compares=True
    )


def _lowest(dtype: DType) -> Any:
    return -np.inf if dtype.kind == "f" else np.iinfo(dtype).min


def _highest(dtype: DType) -> Any:
    return np.inf if dtype.kind == "f" else np.iinfo(dtype).max


def _share(g: Any, own: Any, other: Any) -> Any:
    """Gives one operand's share of the change in a maximum. A tie is split evenly."""
    return (own < other).pick(0, own.equals(other).pick(g * 0.5, g))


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
# (add, axes): the second operand, plus each element of the first along those axes in turn, as a loop would add them
ORDERED_SUM = Primitive(
    "ordered_sum", 2, "f", meaning=meanings.ordered_sum, is_sequential=True, folds=True, removes_axes=True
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
# (map, fold or None): the first operand with the second written at the map's positions, plus the third if any.
# With a fold and no third, the first is one unsigned cell, which takes the maximum of values that are nearly all 0.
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
UNALIGNED = Primitive("unaligned", 2, "u")

# Only within regions; flow/ir.py says what they mean.

# (identity): what a statement gives it
LOCAL = Primitive("local", 0, cost=0, is_given=True, is_unique=True)
# (memory): the elements that lie there when the statement runs
MEMORY = Primitive("memory", 0, is_given=True, is_memory=True)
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
    routes=(lambda g, m, a, b: g.like(0), lambda g, m, a, b: m.pick(g, 0), lambda g, m, a, b: m.pick(0, g)),
)

ADD = _each(
    "add", 2, "iuf", routes=(lambda g, a, b: g,) * 2, infix="+", infix_kinds="uf", commutes=True, start=lambda t: 0
)
SUBTRACT = _each("subtract", 2, "iuf", routes=(lambda g, a, b: g, lambda g, a, b: -g), infix="-", infix_kinds="uf")
MULTIPLY = _each("multiply", 2, "iuf", infix="*", infix_kinds="uf", commutes=True, start=lambda t: 1)
DIVIDE = _math("divide", 12, 2, infix="/", infix_kinds="uf")
# The product of the chain rule, in which 0 wins over infinity and NaN.
CHAIN = _math("chain", 3, 2, meaning=meanings.chain, commutes=True)
FMA = _math("fma", 1, 3, meaning=lambda node, a, b, c: a * b + c)
# These two have the value of their first operand, and go before code is made. What is `held` has no derivative.
# `sloped(value, x, slope)` adds `slope` times the change in `x` to the change in `value`.
HELD = _each("held", 1, "iuf", 0, meaning=COPY.meaning, is_step=True)
SLOPED = _math("sloped", 0, 3, meaning=meanings.sloped, changing_operands=2)
NEGATIVE = _each("negative", 1, "iuf", routes=(lambda g, x: -g,))
ABSOLUTE = _each("absolute", 1, "iuf", routes=(lambda g, x: x.equals(0).pick(0, (x < 0).pick(-g, g)),))
MAXIMUM = _each("maximum", 2, "iuf", 2, routes=(_share, lambda g, a, b: _share(g, b, a)), start=_lowest)
MINIMUM = _each("minimum", 2, "iuf", 2, routes=(lambda g, a, b: _share(g, b, a), _share), start=_highest)
FLOOR_DIVIDE = _each("floor_divide", 2, "iuf", 80, is_step=True)
REMAINDER = _each("remainder", 2, "iuf", 80, infix="%")
FMOD = _each("fmod", 2, "iuf", 80)
POWER = _each("power", 2, "iuf", 80, meanings.power)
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
FROM_C_LIBRARY = LGAMMA, TGAMMA = [Primitive(name, 1, "f", 200) for name in ("lgamma", "tgamma")]
# An index, with the extent added if it is negative.
WRAP_INDEX = Primitive("wrap_index", 2, "i", 2, lambda node, index, extent: np.where(index < 0, index + extent, index))
ONLY_IN_REGIONS = {*OVERFLOWS.values(), *FROM_C_LIBRARY, WRAP_INDEX}

SQRT = _math("sqrt", 12)
CBRT = _math("cbrt", 80)
HYPOT = _math("hypot", 35, 2)
EXP = _math("exp", 20)
EXP2 = _math("exp2", 20)
EXPM1 = _math("expm1", 20)
LOG = _math("log", 35)
LOG2 = _math("log2", 55)
LOG10 = _math("log10", 55)
LOG1P = _math("log1p", 35)
SIN = _math("sin", 20)
COS = _math("cos", 20)
TAN = _math("tan", 35)
SINH = _math("sinh", 35)
COSH = _math("cosh", 35)
TANH = _math("tanh", 35)
SECH_SQUARED = _math("sech_squared", 35, meaning=lambda node, x: (1 / np.cosh(x)) ** 2)
ARCSIN = _math("arcsin", 35)
ARCCOS = _math("arccos", 35)
ARCTAN = _math("arctan", 35)
ARCTAN2 = _math("arctan2", 55, 2)
ARCSINH = _math("arcsinh", 55)
ARCCOSH = _math("arccosh", 55)
ARCTANH = _math("arctanh", 55)
ERF = _math("erf", 55, meaning=meanings.each(math.erf))
ERFC = _math("erfc", 70, meaning=meanings.each(math.erfc))
NDTR = _math("ndtr", 70, meaning=meanings.each(meanings.ndtr))
GAMMALN = _math("gammaln", 120, meaning=meanings.each(meanings.gammaln))
COPYSIGN = _math("copysign", 1, 2)
LDEXP = _math("ldexp", 80, 2, meaning=lambda node, x, n: np.ldexp(x, np.clip(n, -9999, 9999).astype(np.int32)))


def _complex_parts(real: Primitive) -> list[Primitive]:
    name = "c" + real.name.replace("arc", "a").replace("power", "pow")
    return [
        _math(
            f"{part}_{name}",
            400,
            2 * real.ufunc.nin,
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
