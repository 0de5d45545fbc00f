"""Works out Python's own hashes, on which the order of a set and the collisions in a dictionary depend."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any, cast

import numpy as np

from ...codegen.graph import ops
from ...codegen.graph.dtypes import FLOAT64, INT64, UINT64
from ...codegen.graph.nodes import Node
from ...trace.region import Region
from ..composites import class_of, is_modelled, is_named_tuple, parts_of_tuple
from ..meanings import Tracer, means
from ..scalars import Exit, Variant, Wide, dtype_of, kind_of, nodes_of, range_of, refuse
from ..strings import as_text, is_text

_PRIME = 2**61 - 1  # a number's hash is its value modulo this
_XX_PRIMES = 11400714785074694791, 14029467366897019727, 2870177450012600261  # of xxHash, which mixes a tuple's items


def _unsigned(region: Region, node: Node) -> Node:
    return region.op(ops.BITCAST, node, dtype=UINT64)


def _not_minus_one(region: Region, code: Node, instead: int) -> Node:
    return region.op(ops.WHERE, region.op(ops.EQUAL, code, -1), region.node_of(instead), code)


def _signed(region: Region, magnitude: Node, is_negative: Node) -> Node:
    code = region.op(ops.BITCAST, magnitude, dtype=INT64)
    return region.op(ops.WHERE, is_negative, _not_minus_one(region, region.op(ops.NEGATIVE, code), -2), code)


def _reduced(region: Region, word: Node) -> Node:
    op = region.op
    folded = op(ops.ADD, op(ops.BITWISE_AND, word, _PRIME), op(ops.RIGHT_SHIFT, word, 61))
    return op(ops.WHERE, op(ops.LESS, folded, _PRIME), folded, op(ops.SUBTRACT, folded, _PRIME))


def _of_integer(tracer: Tracer, value: Any) -> Any:
    region = tracer.region
    if dtype_of(value.__class__) == UINT64 or (type(value) is Wide and value.is_unsigned):
        word = _unsigned(region, value.bits) if type(value) is Wide else nodes_of(region, value)[0]
        return _number(region, region.op(ops.BITCAST, _reduced(region, word), dtype=INT64))
    node = region.cast(nodes_of(region, value)[0], INT64)

    def general() -> Any:
        magnitude = _reduced(region, _unsigned(region, region.op(ops.ABSOLUTE, node)))
        return _number(region, _signed(region, magnitude, region.op(ops.LESS, node, 0)))

    low, high = range_of(region, value)
    is_own = region.op(ops.LESS, _unsigned(region, node), _PRIME)
    return tracer.usually(True if low >= 0 and high < _PRIME else is_own, lambda: _number(region, node), general)


def _of_float(region: Region, value: Any) -> Any:
    """Takes a float as its mantissa times a power of two, which modulo the prime is a rotation."""
    op, node = region.op, region.cast(nodes_of(region, value)[0], FLOAT64)
    region.require(op(ops.EQUAL, node, node))  # a NaN's hash is its identity
    bits = _unsigned(region, node)
    exponent, fraction = op(ops.BITWISE_AND, op(ops.RIGHT_SHIFT, bits, 52), 2047), op(ops.BITWISE_AND, bits, 2**52 - 1)
    mantissa = op(ops.WHERE, op(ops.EQUAL, exponent, 0), op(ops.ADD, fraction, fraction), op(ops.ADD, fraction, 2**52))
    turn = op(ops.REMAINDER, op(ops.ADD, exponent, -1075 % 61), 61)
    left = op(ops.BITWISE_AND, op(ops.LEFT_SHIFT, mantissa, turn), _PRIME)
    rotated = op(ops.BITWISE_OR, left, op(ops.RIGHT_SHIFT, mantissa, op(ops.SUBTRACT, 61, turn)))
    magnitude = op(ops.WHERE, op(ops.EQUAL, exponent, 2047), region.graph.const(sys.hash_info.inf, UINT64), rotated)
    return _number(region, _signed(region, magnitude, op(ops.LESS, node, 0)))


def _of_tuple(tracer: Tracer, items: Any) -> Any:
    region, op, (first, second, fifth) = tracer.region, tracer.region.op, _XX_PRIMES
    total = region.graph.const(fifth, UINT64)
    for item in items:
        lane = _unsigned(region, nodes_of(region, _hash(tracer, item))[0])
        total = op(ops.ADD, total, op(ops.MULTIPLY, lane, second))
        total = op(
            ops.MULTIPLY, op(ops.BITWISE_OR, op(ops.LEFT_SHIFT, total, 31), op(ops.RIGHT_SHIFT, total, 33)), first
        )
    code = op(ops.BITCAST, op(ops.ADD, total, len(items) ^ fifth ^ 3527539), dtype=INT64)
    return _number(region, _not_minus_one(region, code, 1546275796))


def _number(region: Region, code: Node) -> Any:
    return region.integer(region.size_of(code))


@means(hash)
def _hash(tracer: Tracer, value: Any, /) -> Any:
    region = tracer.region
    if type(value := tracer.collapsed(value)) is Variant:
        return tracer.for_each_option(partial(_hash, tracer), [value], False)
    if type(value) is tuple or (is_named_tuple(value) and cast(Any, class_of(value)).__hash__ is tuple.__hash__):
        return _of_tuple(tracer, parts_of_tuple(value))
    if (kind := kind_of(value)) and dtype_of(kind).kind != "c":
        return _of_float(region, value) if dtype_of(kind).kind == "f" else _of_integer(tracer, value)
    if class_of(value).__hash__ is None:
        raise Exit
    if is_text(value) and type(value) not in (str, bytes):
        value = as_text(region, value)
    if is_modelled(value) and hasattr(value.model, "hash_of"):
        return tracer.call(value.model.hash_of, [value], {})
    if kind or is_modelled(value):
        raise refuse(f"a {class_of(value).__name__} as a key")
    return region.scalar(region.param(None, np.int64(hash(value))), True)  # it differs from one process to the next
