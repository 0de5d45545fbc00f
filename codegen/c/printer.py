"""Prints one kernel as a function of C or of CUDA C. The two differ in the signature and in where ranges come from."""

import math
from collections.abc import Iterator

from ..graph import ops
from ..loops.ir import ADDRESS_OF, INDEX, Assign, Expr, Function, Let, Literal, Loop, Op, Statement, Type
from ..schedule.target import BLOCK_THREADS, Target


def print_signature(symbol: str, function: Function, target: Target) -> str:
    if target.name == "cpu":
        return f"void {symbol}(const word *arg, const i64 *range, char *scratch) {{"
    return cuda_signature(symbol, len(function.parameters), max(len(function.ranges), 1), function.team)


def cuda_signature(symbol: str, arguments: int, ranges: int, team: int = 1) -> str:
    """Gives a kernel's head. It asks for just one block per multiprocessor, so no registers spill to fit more."""
    bounds, words = f"__launch_bounds__({max(team, BLOCK_THREADS)}, 1)", arguments + 3 * ranges
    return f'extern "C" __global__ void {bounds} {symbol}(const words<{words}> arg) {{'


def print_body(function: Function, target: Target) -> str:
    return "\n".join([*_preamble(function, target), *_block(function.body, 1), "}"])


def _preamble(function: Function, target: Target) -> Iterator[str]:
    if target.name == "cuda":
        count = max(len(function.ranges), 1)
        yield f"  i64 range[{2 * count}];  // for a team of {function.team}"
        yield f"  if (!find_piece<{count}>(range, arg)) return;"
    for number, (name, type, _, _, access) in enumerate(function.parameters):
        if access:
            cast = f"({type} *)" if target.name == "cuda" else ""
            yield f"  {'const ' * (access == 'read')}{type} *{name} = {cast}arg[{number}].pointer;"
        else:
            yield f"  const {type} {name} = arg[{number}].{type};"
    for number, variable in enumerate(function.ranges):
        yield f"  const i64 {variable}_begin = range[{2 * number}], {variable}_end = range[{2 * number + 1}];"
    for number, (name, type) in enumerate(function.rows):
        yield f"  {type} *{name} = ({type} *)(scratch + {number} * row_bytes);"


def _block(statements: list[Statement], depth: int) -> Iterator[str]:
    indent = "  " * depth
    for statement in statements:
        match statement:
            case Let(name, type, value, is_mutable):
                yield f"{indent}{'' if is_mutable else 'const '}{type} {name} = {print_expression(value)};"
            case Assign(name, value):
                yield f"{indent}{name} = {print_expression(value)};"
            case Loop(i, start, stop, step, body, is_volatile):
                counter = f"{'volatile ' * is_volatile}i64 {i} = {print_expression(start)}"
                yield f"{indent}for ({counter}; {i} < {print_expression(stop)}; {i} += {step}) {{"
                yield from _block(body, depth + 1)
                yield f"{indent}}}"
            case Op():
                yield f"{indent}{print_expression(statement)};"


def print_expression(expr: Expr, is_operand: bool = False) -> str:
    """Gives the operator, cast or template for an operation, in brackets if it needs them as an operand."""
    if not isinstance(expr, Op):
        return print_literal(expr) if isinstance(expr, Literal) else str(expr)
    name, type, args, source = expr
    op = ops.ELEMENTWISE.get(name)
    if source:
        return _conversion(args[0], source, type) if op is ops.CAST else _as(type, args[0])
    if name == ADDRESS_OF:
        return f"&{args[0]}"
    if not op or not op.infix or not (type == INDEX or type.element[0] in op.infix_kinds):
        return f"{name}_{type}({', '.join(map(print_expression, args))})"
    if op.arity == 1:
        return op.infix + print_expression(args[0], True)
    text = f" {op.infix} ".join(print_expression(arg, True) for arg in args)
    if op.compares:
        return _as(Type(f"i{type.element[1:]}", type.lanes), f"({text})")
    return f"({text})" if is_operand and not (type == INDEX and op is ops.MULTIPLY) else text


def print_literal(literal: Literal) -> str:
    value, element = literal.value, literal.type.element
    if isinstance(value, int):
        # The most negative integer has no literal of its own.
        return f"{value + 1} - 1" if value == -(2**63) else f"{value}u" if value >= 2**63 else str(value)
    if math.isinf(value):
        return f"{'-' * (value < 0)}__builtin_inf()"
    return f"{value!r}{'f' * (element == 'f32')}"


def _as(type: Type, value: Expr) -> str:
    return f"({type}){print_expression(value, True)}"


def _conversion(value: Expr, source: Type, type: Type) -> str:
    """Gives a cast's C, in steps that compilers vectorise: between integers, or a float and a type no narrower."""
    (kind, bits), (new_kind, new_bits) = ((t.element[0], int(t.element[1:])) for t in (source, type))
    if (kind == "f") != (new_kind == "f") and (new_bits if kind == "f" else bits) < 32:
        middle = Type("i32", type.lanes)
        return _conversion(_conversion(value, source, middle), middle, type)
    if {source.element, type.element} == {"f64", "i64"} and type.lanes > 1:
        return f"convert_{type}({print_expression(value)})"
    if "f" in (kind, new_kind):
        return f"__builtin_convertvector({print_expression(value)}, {type})"
    if bits == new_bits:
        return _as(type, value)
    how = "truncate" if new_bits < bits else "sign_extend" if kind == "i" else "zero_extend"
    signed = Type(f"i{bits}", type.lanes)
    return _as(type, f"{how}{new_bits}_{signed}({_as(signed, value)})")
