"""Prints one kernel as a function of C or of CUDA C. The two differ in the signature and in where ranges come from."""

import hashlib
import math
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from ..fuse.calls import Place
from ..graph.nodes import Origin
from ..loops.ir import INDEX, Assign, Expr, Function, Let, Literal, Loop, Op, Statement, Type
from ..plan import BLOCK_THREADS, KernelSource
from ..target import Target
from .library import definitions_for

_ARITHMETIC = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
_BITWISE = {"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"}
_COMPARISONS = {"less": "<", "less_equal": "<=", "equal": "==", "not_equal": "!="}
# Signed arithmetic is left out: it must wrap, which the library does through unsigned types.
_INFIX = {"f": _ARITHMETIC, "u": _ARITHMETIC | _BITWISE, "i": _BITWISE}
_INDEX_INFIX = _ARITHMETIC | {"remainder": "%"}
_PREFIX = {"invert": "~", "address_of": "&"}


def print_kernel(
    name: str, function: Function, arguments: Mapping[int, Any], origins: tuple[Origin, ...], target: Target
) -> KernelSource:
    body, identity, helpers = _printed(function, target)
    symbol = (
        f"{'cublasLt' if function.library else identifier(name)}_{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
    )
    header = [f"// {comment(f'line {origin.line}: {origin.text}')}" for origin in origins]
    if function.library:
        return KernelSource(symbol, "\n".join([*header, body]), helpers, identity)
    text = "\n".join([*header, _signature(symbol, function, target), _with_names(body, function, arguments)])
    return KernelSource(symbol, text, helpers, identity)


@lru_cache(maxsize=512)
def _printed(function: Function, target: Target) -> tuple[str, str, tuple[str, ...]]:
    if product := function.library:
        shapes = f"{product.rows[0]}x{product.terms[0]} by {product.terms[0]}x{product.columns[0]}"
        facts = [
            product.dtype,
            *(f"{batch[0]} times" for batch in product.batches),
            *(p.name for p in function.parameters[3:]),
        ]
        note = f"// cuBLASLt multiplies {shapes}: {', '.join(filter(None, [*facts, product.activation]))}"
        return note, note, ()
    body = "\n".join([*_preamble(function, target), *_block(function.body, 1), "}"])
    identity = f"{_signature('kernel', function, target)}\n{body}"
    return body, identity, definitions_for(identity, target)


def _signature(symbol: str, function: Function, target: Target) -> str:
    if target.name == "cpu":
        return f"void {symbol}(const word *arg, const i64 *range, char *scratch) {{"
    words, threads = len(function.parameters) + 3 * max(len(function.ranges), 1), max(function.team, BLOCK_THREADS)
    return f'extern "C" __global__ void __launch_bounds__({threads}) {symbol}(const words<{words}> arg) {{'


def identifier(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:32]
    return name if name[:1].isalpha() else f"x{name}"


def comment(text: str) -> str:
    """A backslash at the end, or the trigraph for one, would pull the next line into the comment."""
    return "".join(char if char.isprintable() else " " for char in text).replace("??/", "?? /").rstrip("\\ ")


def _with_names(body: str, function: Function, arguments: Mapping[int, Any]) -> str:
    """Names pointers after the user's arrays, and notes the constants of the first launch."""
    names, counts = {}, dict[str, int]()
    for number, parameter in enumerate(function.parameters):
        argument = None if parameter.slot is None else arguments[parameter.slot]
        if isinstance(argument, Place):
            # The suffix keeps the name apart from keywords, macros and everything that jitk defines.
            stem = identifier(argument.buffer.name)
            counts[stem] = counts.get(stem, -1) + 1
            names[parameter.name] = f"{stem}_{counts[stem]}"
        elif argument is not None:
            source = f"arg[{number}].{parameter.type};"
            body = body.replace(source, f"{source}  // {comment(str(argument))}")
    return re.sub(r"\bp\d+\b", lambda match: names[match[0]], body)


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
                yield f"{indent}{'' if is_mutable else 'const '}{type} {name} = {_expression(value)};"
            case Assign(name, value):
                yield f"{indent}{name} = {_expression(value)};"
            case Loop(i, start, stop, step, body):
                yield f"{indent}for (i64 {i} = {_expression(start)}; {i} < {_expression(stop)}; {i} += {step}) {{"
                yield from _block(body, depth + 1)
                yield f"{indent}}}"
            case Op():
                yield f"{indent}{_expression(statement)};"


def _expression(expr: Expr, nested: bool = False) -> str:
    if isinstance(expr, Literal):
        return _literal(expr)
    if not isinstance(expr, Op):
        return str(expr)
    name, type, args, source = expr
    if infix := (_INDEX_INFIX if type == INDEX else _INFIX[type.element[0]] | _COMPARISONS).get(name):
        text = f" {infix} ".join(_expression(arg, True) for arg in args)
        if name in _COMPARISONS:
            return f"({Type('i' + type.element[1:], type.lanes)})({text})"
        return f"({text})" if nested and not (type == INDEX and name == "multiply") else text
    if name in _PREFIX:
        return _PREFIX[name] + _expression(args[0], True)
    if source:
        return _cast(args[0], source, type) if name == "cast" else f"({type}){_expression(args[0], True)}"
    return f"{name}_{type}({', '.join(map(_expression, args))})"


def _cast(value: Expr, source: Type, type: Type) -> str:
    """Compilers vectorise conversions between integers, and between a float and a type at least as wide."""
    (kind, bits), (new_kind, new_bits) = ((t.element[0], int(t.element[1:])) for t in (source, type))
    if (kind == "f") != (new_kind == "f") and (new_bits if kind == "f" else bits) < 32:
        middle = Type("i32", type.lanes)
        return _cast(Op("cast", middle, (value,), source), middle, type)
    if "f" in (kind, new_kind):
        return f"__builtin_convertvector({_expression(value)}, {type})"
    if bits == new_bits:
        return f"({type}){_expression(value, True)}"
    how = "truncate" if new_bits < bits else "sign_extend" if kind == "i" else "zero_extend"
    return f"({type}){how}{new_bits}_i{bits}x{type.lanes}((i{bits}x{type.lanes}){_expression(value, True)})"


def _literal(literal: Literal) -> str:
    value, element = literal.value, literal.type.element
    if isinstance(value, int):
        # The most negative integer has no literal of its own.
        return f"{value + 1} - 1" if value == -(2**63) else f"{value}u" if value >= 2**63 else str(value)
    if math.isinf(value):
        return f"{'-' * (value < 0)}__builtin_inf()"
    return f"{value!r}{'f' * (element == 'f32')}"
