"""Prints loops in a compact form, for people."""

from collections.abc import Iterator

from .ir import INDEX, Assign, Expr, Function, Let, Literal, Loop, Op, Statement

_INFIX = {"add": " + ", "subtract": " - ", "multiply": "*", "remainder": " % "}


def format_loops(name: str, function: Function) -> str:
    parameters = ", ".join(f"{p.name}: {p.type}{'*' if p.access else ''}" for p in function.parameters)
    parallel = f"  # threads may share {', '.join(function.ranges)}" if function.ranges else ""
    return "\n".join([f"kernel {name}({parameters}):{parallel}", *_block(function.body, 1), ""])


def _block(statements: list[Statement], depth: int) -> Iterator[str]:
    indent = "  " * depth
    for statement in statements:
        match statement:
            case Let(name, type, value):
                yield f"{indent}{name}: {type} = {_expression(value)}"
            case Assign(name, value):
                yield f"{indent}{name} = {_expression(value)}"
            case Loop(variable, start, stop, step, body):
                yield f"{indent}for {variable} in {_expression(start)}..{_expression(stop)} by {step}:"
                yield from _block(body, depth + 1)
            case Op():
                yield indent + _expression(statement)


def _expression(expr: Expr, nested: bool = False) -> str:
    if isinstance(expr, Op) and expr.type == INDEX and expr.name in _INFIX:
        text = _INFIX[expr.name].join(_expression(arg, True) for arg in expr.args)
        return f"({text})" if nested and expr.name != "multiply" else text
    if isinstance(expr, Op):
        return f"{expr.name}({', '.join(map(_expression, expr.args))})"
    return str(expr.value if isinstance(expr, Literal) else expr)
