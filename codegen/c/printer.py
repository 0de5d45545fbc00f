"""Prints one kernel as a function of C or of CUDA C. The two differ in the signature and in where ranges come from."""

import math
from collections.abc import Iterator

from ..loops.ir import Assign, Expr, Function, Let, Literal, Loop, Op, Statement
from ..schedule.target import BLOCK_THREADS, Target
from .select import Infix, Invocation, Prefix, Syntax, select


def print_signature(symbol: str, function: Function, target: Target) -> str:
    if target.name == "cpu":
        return f"void {symbol}(const word *arg, const i64 *range, char *scratch) {{"
    return cuda_signature(symbol, len(function.parameters), max(len(function.ranges), 1), function.team)


def cuda_signature(symbol: str, arguments: int, ranges: int, team: int = 1) -> str:
    """Told that one block on a multiprocessor will do, the compiler does not spill registers to fit more."""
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


def print_expression(expr: Expr) -> str:
    return _text(select(expr))


def _text(code: Syntax, is_operand: bool = False) -> str:
    match code:
        case Infix(symbol, operands, binds_tightly):
            text = f" {symbol} ".join(_text(operand, True) for operand in operands)
            return f"({text})" if is_operand and not binds_tightly else text
        case Prefix(symbol, operand):
            return symbol + _text(operand, True)
        case Invocation(function, arguments):
            return f"{function}({', '.join(map(_text, arguments))})"
        case Literal():
            return print_literal(code)
    return str(code)


def print_literal(literal: Literal) -> str:
    value, element = literal.value, literal.type.element
    if isinstance(value, int):
        # The most negative integer has no literal of its own.
        return f"{value + 1} - 1" if value == -(2**63) else f"{value}u" if value >= 2**63 else str(value)
    if math.isinf(value):
        return f"{'-' * (value < 0)}__builtin_inf()"
    return f"{value!r}{'f' * (element == 'f32')}"
