"""Traces Python ints beyond 63 bits as hashes and random generators use them: masked, or else below 2**64."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ..codegen.flow.values import HIGHEST, LOWEST
from ..codegen.graph import ops
from ..codegen.graph.dtypes import BOOL, FLOAT64, INT64, UINT64
from ..codegen.graph.nodes import Node
from ..codegen.graph.primitive import Primitive
from ..trace.region import Region
from .scalars import WORD, Wide, bits_of, made_of, range_of, size_of

RING = {operator.add: ops.ADD, operator.sub: ops.SUBTRACT, operator.mul: ops.MULTIPLY}
BITWISE = {operator.and_: ops.BITWISE_AND, operator.or_: ops.BITWISE_OR, operator.xor: ops.BITWISE_XOR}
COMPARISONS = {operator.lt: ops.LESS, operator.le: ops.LESS_EQUAL, operator.eq: ops.EQUAL, operator.ne: ops.NOT_EQUAL}
_UNSIGNED = {operator.rshift: ops.RIGHT_SHIFT, operator.floordiv: ops.FLOOR_DIVIDE, operator.mod: ops.REMAINDER}


def is_wide(value: Any) -> bool:
    return type(value) is Wide or (type(value) is int and not LOWEST <= value <= HIGHEST)


def is_unsigned(region: Region, value: Any) -> bool:
    low, high = range_of(region, value)
    return low >= 0 and high < WORD


def as_word(region: Region, value: Any) -> Any:
    """Gives a wide int as the `uint64` that NumPy would make of it, and any other value as it is."""
    if type(value) is not Wide or not value.is_unsigned:
        return value
    return made_of(region, np.uint64, [region.cast(value.bits, UINT64)])


def _fits(region: Region, value: Any) -> Node:
    return value.fits if type(value) is Wide else region.graph.const(not is_wide(value), BOOL)


def _natural(region: Region, node: Node, high: float) -> Any:
    bits = region.cast(node, INT64)
    return Wide.unsigned(region, bits, high) if high > HIGHEST else region.integer(region.size_of(bits, 0, high, True))


def _beyond(
    region: Region, node: Node, made_by: tuple[Any, ...], overflows: Node | None, low: float, high: float
) -> Any:
    if low >= 0 and high < WORD:
        return _natural(region, node, high)
    fits = region.op(ops.BITWISE_AND, *(_fits(region, arg) for arg in made_by[1:]))
    fits = region.op(ops.BITWISE_AND, fits, region.op(ops.INVERT, overflows)) if overflows else fits
    wide = Wide(region, node, fits, (max(low, -WORD * WORD), min(high, WORD * WORD)))
    wide.made_by = made_by
    return wide


def overflowing(region: Region, function: Any, a: Any, b: Any) -> Any:
    """Traces a sum, difference or product that may not fit in 64 bits."""
    x, y, op = bits_of(region, a), bits_of(region, b), RING[function]
    ends = [function(int(p), int(q)) for p in range_of(region, a) for q in range_of(region, b)]
    is_clipped = any(abs(end) >= WORD * WORD for arg in (a, b) for end in range_of(region, arg))
    low, high = min(ends), max(ends)
    if is_clipped:
        is_natural = function is not operator.sub and min(range_of(region, arg)[0] for arg in (a, b)) >= 0
        low, high = 0 if is_natural else -WORD * WORD, WORD * WORD
    return _beyond(region, region.op(op, x, y), (function, a, b), _overflows(region, op, x, y), low, high)


def _overflows(region: Region, op: Primitive, x: Node, y: Node) -> Node:
    """Gives the test for an overflow. That of a multiple is two comparisons, which vectors have too."""
    for factor, other in ((x, y), (y, x)):
        if op is ops.MULTIPLY and factor.op is ops.CONST and (times := int(factor.value)) > 0:
            ends = region.op(ops.LESS, other, -(-LOWEST // times)), region.op(ops.LESS, HIGHEST // times, other)
            return region.op(ops.BITWISE_OR, *ends)
    return region.op(ops.OVERFLOWS[op], x, y)


def power_of_two(region: Region, b: Any) -> Any:
    region.assume_within(count := size_of(region, b), 0, 63)
    factor = region.op(ops.LEFT_SHIFT, 1, region.node_of(count))
    return 1 << count if type(count) is int else _natural(region, factor, 2 ** int(min(range_of(region, b)[1], 63)))


def highest_of_bitwise(function: Any, highs: list[float]) -> float | None:
    """Bounds `&`, `|` or `^`, given the highs of the operands that are never negative. Gives None if it may be."""
    if function is operator.and_:
        return min(highs, default=None)
    return 2 ** int(max(highs)).bit_length() - 1 if len(highs) == 2 else None


def operate(region: Region, function: Any, a: Any, b: Any) -> Any:
    """Traces an operator on a wide int. Gives None if the result needs more than the lowest 64 bits."""
    if function in RING:
        return overflowing(region, function, a, b)
    is_power_of_two = type(b) is int and b > 0 and b.bit_count() == 1
    if function is operator.mod and is_power_of_two and b <= WORD:
        return operate(region, operator.and_, a, b - 1)
    highs = [range_of(region, arg)[1] for arg in (a, b) if is_unsigned(region, arg)]
    x, y = bits_of(region, a), bits_of(region, b)
    if function in BITWISE:
        node = region.op(BITWISE[function], x, y)
        if (top := highest_of_bitwise(function, highs)) is not None:
            return _natural(region, node, top)
        return _beyond(region, node, (function, a, b), None, -WORD * WORD, WORD * WORD)
    if function is operator.truediv and is_unsigned(region, a) and is_power_of_two and b < 2**999:
        return made_of(region, float, [region.op(ops.DIVIDE, region.cast(region.cast(x, UINT64), FLOAT64), float(b))])
    if not is_unsigned(region, a) or function not in COMPARISONS | _UNSIGNED:
        return None
    if not is_unsigned(region, b) or (function in _UNSIGNED and function is not operator.rshift):
        least = int(function in (operator.floordiv, operator.mod))
        if function in COMPARISONS or is_wide(b):
            return None
        region.assume_within(size_of(region, b), least, HIGHEST)
    node = region.op((COMPARISONS | _UNSIGNED)[function], region.cast(x, UINT64), region.cast(y, UINT64))
    if function in COMPARISONS:
        return region.truth(node)
    (_, high), (lowest, most) = range_of(region, a), range_of(region, b)
    divisor = int(max(lowest, function is operator.floordiv))
    high = most - 1 if function is operator.mod else function(int(high), divisor)
    return _natural(region, node, max(high, 0))
