"""Instruction selection: which operator, cast or template each operation of the loop IR becomes in C."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from ..graph import ops
from ..loops.ir import ADDRESS_OF, INDEX, Expr, Literal, Op, Type


class Infix(NamedTuple):
    symbol: str
    operands: tuple[Syntax, ...]
    binds_tightly: bool = False


class Prefix(NamedTuple):
    symbol: str
    operand: Syntax


class Invocation(NamedTuple):
    function: str
    arguments: tuple[Syntax, ...]


Syntax: TypeAlias = str | int | Literal | Infix | Prefix | Invocation


def select(expr: Expr) -> Syntax:
    if not isinstance(expr, Op):
        return expr
    name, type, args, source = expr
    op, operands = ops.ELEMENTWISE.get(name), tuple(map(select, args))
    if source:
        return _conversion(operands[0], source, type) if op is ops.CAST else _as(type, operands[0])
    if name == ADDRESS_OF:
        return Prefix("&", operands[0])
    if not op or not op.infix or not (type == INDEX or type.element[0] in op.infix_kinds):
        return Invocation(f"{name}_{type}", operands)
    if op.arity == 1:
        return Prefix(op.infix, operands[0])
    code = Infix(op.infix, operands, type == INDEX and op is ops.MULTIPLY)
    return _as(Type(f"i{type.element[1:]}", type.lanes), code) if op.compares else code


def _as(type: Type, value: Syntax) -> Syntax:
    return Prefix(f"({type})", value)


def _conversion(value: Syntax, source: Type, type: Type) -> Syntax:
    """Compilers vectorise conversions between integers, and between a float and a type at least as wide."""
    (kind, bits), (new_kind, new_bits) = ((t.element[0], int(t.element[1:])) for t in (source, type))
    if (kind == "f") != (new_kind == "f") and (new_bits if kind == "f" else bits) < 32:
        middle = Type("i32", type.lanes)
        return _conversion(_conversion(value, source, middle), middle, type)
    if "f" in (kind, new_kind):
        return Invocation("__builtin_convertvector", (value, str(type)))
    if bits == new_bits:
        return _as(type, value)
    how = "truncate" if new_bits < bits else "sign_extend" if kind == "i" else "zero_extend"
    signed = Type(f"i{bits}", type.lanes)
    return _as(type, Invocation(f"{how}{new_bits}_{signed}", (_as(signed, value),)))
