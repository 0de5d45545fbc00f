"""Gives Python's own numbers their meaning in a region: an int never wraps, and a float and `math` raise."""

from __future__ import annotations

import cmath
import math
import operator
import struct
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..codegen.flow.values import HIGHEST, LOWEST
from ..codegen.graph import ops
from ..codegen.graph.dtypes import BOOL, FLOAT64, INT64, UINT64
from ..codegen.graph.nodes import Node
from ..codegen.graph.sizes import Size, bounds
from ..numpy_api import python_complex
from ..numpy_api.operands import is_array
from ..trace.region import Region
from ..trace.segment import Failure
from . import words
from .scalars import PYTHON_DTYPES, Exit, Wide, dtype_of, kind_of, made_of, nodes_of, range_of, refuse, size_of
from .words import BITWISE, COMPARISONS, RING

_EXACT_IN_FLOAT = 2**53
_MOST_TERMS = 8
_DIVISIONS = {operator.truediv: ops.DIVIDE, operator.floordiv: ops.FLOOR_DIVIDE, operator.mod: ops.REMAINDER}
MIRRORED = {operator.gt: operator.lt, operator.ge: operator.le}
OPERATORS = {*RING, *BITWISE, *_DIVISIONS, *COMPARISONS, *MIRRORED, operator.pow, operator.lshift, operator.rshift}
OPERATORS |= {operator.neg, operator.pos, operator.invert, operator.abs}  # type: ignore[arg-type]


def raising(function: Callable[..., Any], *args: Any) -> Failure:
    """Gives the failure that raises Python's error for these arguments, where `float` stands for the witness."""

    def failure(witness: int, _: object) -> Exception:
        try:
            function(*(struct.unpack("d", struct.pack("q", witness))[0] if x is float else x for x in args))
        except Exception as error:
            return error
        raise AssertionError("a check failed where Python does not")

    return failure


def as_float(region: Region, value: Any, must_be_exact: bool = False) -> Node:
    if dtype_of(value.__class__).kind == "c":
        raise Exit
    if type(value) is Wide and value.is_unsigned and not must_be_exact:
        return region.cast(region.cast(value.bits, UINT64), FLOAT64)
    if value.__class__ is int and not is_array(value) and not must_be_exact:
        return nodes_of(region, region.trace.numbers.derive(float, value))[0]
    if must_be_exact and value.__class__ is int:
        region.assume_within(size_of(region, value), -_EXACT_IN_FLOAT, _EXACT_IN_FLOAT)
    return region.cast(nodes_of(region, value)[0], FLOAT64)


def operate(region: Region, function: Any, *args: Any) -> Any:
    """Traces an operator on Python's numbers."""
    if function in MIRRORED:
        return operate(region, MIRRORED[function], *reversed(args))
    kinds = {arg.__class__ for arg in args}
    if complex in kinds:
        return _on_complex(region, function, args)
    if float in kinds:
        return _on_floats(region, function, args)
    if kinds == {bool} and function in BITWISE:
        return region.truth(region.op(BITWISE[function], *(nodes_of(region, arg)[0] for arg in args)))
    return _on_ints(region, function, args)


def _on_complex(region: Region, function: Any, args: tuple[Any, ...]) -> Any:
    kind = type(function(*(arg.__class__(1) for arg in args)))  # or Python's own TypeError
    if function in python_complex.OPERATORS:
        # An int may be too wide for a rule, but a literal exponent is best left whole.
        operands = [
            arg if arg.__class__ is complex or type(arg) is int else made_of(region, float, [as_float(region, arg)])
            for arg in args
        ]
        result = nodes_of(region, python_complex.operate(region.trace, function, *operands))
    else:
        result = nodes_of(region, function(*(made_of(region, np.complex128, _complex_parts(region, x)) for x in args)))
    if function in (operator.pow, operator.abs):
        _require_finite(region, result, [])
    return made_of(region, kind, result)


def _complex_parts(region: Region, value: Any) -> list[Node]:
    if dtype_of(value.__class__).kind == "c":
        return [region.cast(part, FLOAT64) for part in nodes_of(region, value)]
    return [as_float(region, value), region.graph.const(0, FLOAT64)]


def _is_finite(region: Region, node: Node) -> Node:
    return region.op(ops.LESS, region.op(ops.ABSOLUTE, node), math.inf)


def _require_finite(region: Region, results: list[Node], given: list[Node]) -> None:
    """Leaves to Python a result that is not finite though the arguments are, since it raises or turns complex."""
    for result in results:
        holds = _is_finite(region, result)
        for node in given:
            holds = region.op(ops.BITWISE_OR, holds, region.op(ops.INVERT, _is_finite(region, node)))
        region.require(holds)


def _on_floats(region: Region, function: Any, args: tuple[Any, ...]) -> Any:
    function(*(arg.__class__(1) for arg in args))
    if function in COMPARISONS and region.is_trusting and int in (arg.__class__ for arg in args):
        return region.truth(_compared_exactly(region, function, *args))
    nodes = [as_float(region, arg, must_be_exact=function in COMPARISONS) for arg in args]
    if function in COMPARISONS:
        return region.truth(region.op(COMPARISONS[function], *nodes))
    if function in _DIVISIONS:
        failure = raising(function, args[0].__class__(1), args[1].__class__(0))
        region.require(region.op(ops.NOT_EQUAL, nodes[1], 0), failure)
    unary = {operator.neg: ops.NEGATIVE, operator.abs: ops.ABSOLUTE, operator.pow: ops.POWER}
    result = nodes[0] if function is operator.pos else region.op((RING | _DIVISIONS | unary)[function], *nodes)
    if function is operator.pow:
        _require_finite(region, [result], nodes)
    elif region.ufunc_name and (function in RING or function is operator.truediv):
        region.trace.runner.marker.mark(region.ufunc_name, (RING | _DIVISIONS)[function].name, nodes, [result])
    return made_of(region, float, [result])


def _compared_exactly(region: Region, function: Any, *args: Any) -> Node:
    """Compares an int with a float, with no check. Where the int rounds to the float, they are compared as ints."""
    op, floats = region.op, [as_float(region, arg) for arg in args]
    is_tie = op(ops.BITWISE_AND, op(ops.EQUAL, *floats), op(ops.LESS, op(ops.ABSOLUTE, floats[0]), 2.0**63))
    whole = region.cast(op(ops.WHERE, is_tie, floats[0], region.graph.const(0, FLOAT64)), INT64)
    ints = [nodes_of(region, arg)[0] if arg.__class__ is int else whole for arg in args]
    return op(ops.WHERE, is_tie, op(COMPARISONS[function], *ints), op(COMPARISONS[function], *floats))


def _bounded(region: Region, node: Node, low: float, high: float) -> Any:
    return region.integer(region.size_of(node, low, high))


def _on_ints(region: Region, function: Any, args: tuple[Any, ...]) -> Any:
    if function is operator.lshift:
        return _on_ints(region, operator.mul, (args[0], words.power_of_two(region, args[1])))
    if function in (operator.neg, operator.invert):
        return _on_ints(region, operator.sub, (-(function is operator.invert), args[0]))
    is_wide = len(args) == 2 and any(map(words.is_wide, args))
    if is_wide and (found := words.operate(region, function, *args)) is not None:
        return found
    sizes = [size_of(region, arg) for arg in args]
    if len(args) == 1:
        if function is operator.abs and bounds(sizes[0])[0] < 0:
            region.assume_within(sizes[0], -HIGHEST, HIGHEST)
            magnitude = region.op(ops.ABSOLUTE, region.node_of(sizes[0]))
            return _bounded(region, magnitude, 0, max(map(abs, bounds(sizes[0]))))
        return region.integer(sizes[0])
    (a, b), (x, y), ((a_low, a_high), (b_low, b_high)) = sizes, map(region.node_of, sizes), map(bounds, sizes)
    if function in COMPARISONS:
        return region.truth(region.op(COMPARISONS[function], x, y))
    if function in RING:
        exact = function(a, b)
        low, high = bounds(exact)
        if (low < LOWEST or high > HIGHEST) and region.is_trusting:
            return _bounded(region, region.op(RING[function], x, y), max(low, -(2**62)), min(high, 2**62))
        if low < LOWEST or high > HIGHEST:
            return words.overflowing(region, function, *args)
        if type(exact) is not Size or (len(exact.terms) <= _MOST_TERMS and max(map(len, exact.terms)) <= 3):
            return region.integer(exact)
        return _bounded(region, region.op(RING[function], x, y), low, high)
    if function in BITWISE:
        highs = [high for low, high in ((a_low, a_high), (b_low, b_high)) if low >= 0]
        top, node = words.highest_of_bitwise(function, highs), region.op(BITWISE[function], x, y)
        return _bounded(region, node, LOWEST, HIGHEST) if top is None else _bounded(region, node, 0, top)
    if function in _DIVISIONS:
        return _divided(region, function, args, a, b)
    region.assume_within(b, 0, HIGHEST)
    if function is operator.rshift:
        high = max(int(a_high) >> max(int(b_low), 0), 0)
        return _bounded(region, region.op(ops.RIGHT_SHIFT, x, y), min(a_low, 0), high)
    return _raised(region, args[0], b)


def _divided(region: Region, function: Any, args: tuple[Any, ...], a: int, b: int) -> Any:
    x, y, is_positive = region.node_of(a), region.node_of(b), region.is_always_natural(b - 1)
    if not is_positive:
        region.require(region.op(ops.NOT_EQUAL, y, 0), raising(function, 1, 0))
    if function is operator.truediv:
        floats = [as_float(region, region.integer(n), must_be_exact=True) for n in (a, b)]
        return made_of(region, float, [region.op(ops.DIVIDE, *floats)])
    node, (low, high), reach = region.op(_DIVISIONS[function], x, y), bounds(a), max(map(abs, bounds(b)))
    if function is operator.mod:
        return _bounded(region, node, 0 if is_positive else -reach, reach - 1)
    if not is_positive:
        region.assume_within(a, -HIGHEST, HIGHEST)
        return _bounded(region, node, -max(-low, high), max(-low, high))
    least = max(int(bounds(b)[0]), 1)
    return _bounded(region, node, min(int(low) // least, 0), max(int(high) // least, 0))


def _raised(region: Region, base: Any, exponent: int) -> Any:
    if type(exponent) is int and 0 <= exponent <= 8:
        power: Any = 1
        for _ in range(exponent):
            power = _on_ints(region, operator.mul, (power, base))
        return power
    x, n = region.node_of(size_of(region, base)), region.node_of(exponent)
    roughly = region.op(ops.POWER, region.cast(x, FLOAT64), region.cast(n, FLOAT64))
    region.require(region.op(ops.LESS, region.op(ops.ABSOLUTE, roughly), 2.0**63 * 0.999))
    return _bounded(region, region.op(ops.POWER, x, n), 0 if range_of(region, base)[0] >= 0 else LOWEST, HIGHEST)


def truth_of(region: Region, value: Any) -> Node:
    parts = [value.bits] if type(value) is Wide and value.is_unsigned else nodes_of(region, value)
    first, *rest = (region.cast(part, BOOL) for part in parts)
    return region.op(ops.BITWISE_OR, first, *rest) if rest else first


def to_int(region: Region, value: Any, rounding: str = "trunc") -> Any:
    if type(value) is Wide:
        return value
    if is_array(value) and value.dtype == UINT64:
        return Wide.unsigned(region, region.cast(nodes_of(region, value)[0], INT64))
    if dtype_of(value.__class__).kind in "biu":
        return region.integer(size_of(region, value))
    whole = region.op(rounding, node := as_float(region, value))
    region.require(region.op(ops.LESS, region.op(ops.ABSOLUTE, node), 2.0**62))
    return _bounded(region, region.cast(node if rounding == "trunc" else whole, INT64), -(2**62), 2**62)


def _to_complex(region: Region, real: Any, imag: Any = None) -> Any:
    parts = _complex_parts(region, real) if imag is None else [as_float(region, x) for x in (real, imag)]
    return made_of(region, complex, parts)


def _by_ufunc(function: Any, ufunc: Any, region: Region, *args: Any) -> Any:
    """Traces a function of `math`, which raises where it gives NaN for numbers, or infinity for finite ones."""
    given = [as_float(region, arg) for arg in args]
    if isinstance(ufunc, str):
        found = region.op(ufunc, *given)
    else:
        found = nodes_of(region, ufunc(*(region.scalar(x, False) for x in given)))[0]
    if found.dtype == BOOL:
        return region.truth(found)
    if len(given) == 1 and function.__name__ not in _NEVER_RAISE:
        (x,) = given
        holds = region.op(ops.BITWISE_OR, _is_finite(region, found), region.op(ops.NOT_EQUAL, x, x))
        if function is math.sqrt:
            holds = region.op(ops.INVERT, region.op(ops.LESS, x, 0))
        elif function.__name__ not in ("sin", "cos", "tan", "asin", "acos", "atanh"):
            is_special = region.op(ops.INVERT, _is_finite(region, x))
            is_at_infinity = region.op(ops.BITWISE_AND, is_special, region.op(ops.EQUAL, found, found))
            holds = region.op(ops.BITWISE_OR, holds, is_at_infinity)
        region.require(holds, raising(function, float), region.op(ops.BITCAST, x, dtype=UINT64))
    elif function in (math.pow, math.fmod):
        _require_finite(region, [found], [] if function is math.fmod else given)
    return made_of(region, float, [found])


def _log(region: Region, value: Any, base: Any = None) -> Any:
    log = partial(_by_ufunc, math.log, "log", region)
    return log(value) if base is None else operate(region, operator.truediv, log(value), log(base))


def _by_complex_ufunc(ufunc: Any, region: Region, value: Any) -> Any:
    """Traces a function of `cmath`. Python takes over unless the result is finite."""
    found = nodes_of(region, ufunc(made_of(region, np.complex128, _complex_parts(region, value))))
    if found[0].dtype == BOOL:
        return region.truth(found[0])
    _require_finite(region, found, [])
    return made_of(region, complex if len(found) == 2 else float, found)


def _polar(region: Region, value: Any) -> Any:
    return _by_complex_ufunc(np.abs, region, value), _by_complex_ufunc(np.angle, region, value)


def _rect(region: Region, radius: Any, angle: Any) -> Any:
    length, turn = as_float(region, radius), as_float(region, angle)
    parts = [region.op(ops.MULTIPLY, length, region.op(name, turn)) for name in ("cos", "sin")]
    _require_finite(region, parts, [])
    return made_of(region, complex, parts)


def _round(region: Region, value: Any, digits: Any = None) -> Any:
    if digits is not None and value.__class__ in PYTHON_DTYPES:
        raise refuse("rounding a Python number to some digits", "use np.round")
    return to_int(region, value, "rint") if digits is None else np.round(value, digits)


def _gcd(region: Region, a: Any, b: Any) -> Any:
    sizes = [size_of(region, value) for value in (a, b)]
    for size in sizes:
        region.assume_within(size, -HIGHEST, HIGHEST)
    return _bounded(region, region.op(ops.GCD, *map(region.node_of, sizes)), 0, HIGHEST)


def _isqrt(region: Region, value: Any) -> Any:
    region.assume_within(size := size_of(region, value), 0, 2**52)
    root = region.op(ops.SQRT, region.cast(region.node_of(size), FLOAT64))
    return _bounded(region, region.cast(root, INT64), 0, 2**26)


def _on_integers(build: Callable[..., Any], region: Region, *args: Any) -> Any:
    if any(dtype_of(arg.__class__).kind not in "biu" for arg in args):
        raise Exit
    return build(region, *args)


_NEVER_RAISE = ("atan", "tanh", "asinh", "erf", "erfc", "fabs", "cbrt", "degrees", "radians")
_SAME_NAMES = "sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh erf erfc lgamma hypot copysign fmod"
_UFUNCS: dict[str, Any] = {name: name for name in _SAME_NAMES.split()}
_UFUNCS |= {"fabs": "absolute", "pow": "power", "gamma": "tgamma"}
_UFUNCS |= {f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")}
_UFUNCS |= {name: getattr(np, name) for name in ("isnan", "isinf", "isfinite", "degrees", "radians")}
_COMPLEX_NAMES = "sqrt exp log sin cos tan sinh cosh tanh isnan isinf isfinite"
_BINARY_NAMES = ("hypot", "copysign", "fmod", "pow", "atan2")

# What traces each function of numbers, with the counts of arguments that it takes.
FUNCTIONS: dict[Any, tuple[Callable[..., Any], tuple[int, ...]]] = {
    **{
        getattr(math, name): (partial(_by_ufunc, getattr(math, name), ufunc), (2 if name in _BINARY_NAMES else 1,))
        for name, ufunc in _UFUNCS.items()
    },
    **{getattr(cmath, x): (partial(_by_complex_ufunc, getattr(np, x)), (1,)) for x in _COMPLEX_NAMES.split()},
    **{getattr(math, name): (partial(to_int, rounding=name), (1,)) for name in ("floor", "ceil", "trunc")},
    cmath.phase: (partial(_by_complex_ufunc, np.angle), (1,)),
    cmath.polar: (_polar, (1,)),
    cmath.rect: (_rect, (2,)),
    math.log: (_log, (1, 2)),
    math.gcd: (partial(_on_integers, _gcd), (2,)),
    math.isqrt: (partial(_on_integers, _isqrt), (1,)),
    operator.index: (partial(_on_integers, to_int), (1,)),
    int: (to_int, (1,)),
    round: (_round, (1, 2)),
    complex: (_to_complex, (1, 2)),
    float: (lambda region, x: made_of(region, float, [as_float(region, x)]), (1,)),
    bool: (lambda region, x: region.truth(truth_of(region, x)), (1,)),
}


def is_python(value: Any) -> bool:
    return kind_of(value) in PYTHON_DTYPES
