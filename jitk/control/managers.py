"""Tells from its code whether a context manager may swallow an error."""

import ast
import dis
import itertools
from functools import lru_cache
from types import CodeType, FunctionType, GeneratorType
from typing import Any

from ..runtime import internals


def manager_name(item: ast.withitem) -> str:
    """Gives the hidden variable in which hooked code keeps a context manager."""
    return f"<jitk manager {item.context_expr.lineno}:{item.context_expr.col_offset}>"


def keep_manager(item: ast.withitem, name: str) -> None:
    """Turns `with manager` into `with (name := manager)`."""
    holder = ast.copy_location(ast.Name(name, ast.Store()), item.context_expr)
    item.context_expr = ast.copy_location(ast.NamedExpr(holder, item.context_expr), item.context_expr)


def lets_errors_pass(manager: Any) -> bool:
    """Says whether a context manager is sure to swallow no error."""
    if isinstance(generator := getattr(manager, "gen", None), GeneratorType):  # from `contextmanager`
        return type(manager).__module__ == "contextlib" and not _may_swallow(generator.gi_code)
    leave = type(manager).__exit__
    if type(leave) is FunctionType:
        return _returns_only_falsehood(leave.__code__)
    return type(manager).__module__ in ("_thread", "_io")


@lru_cache(maxsize=256)
def _returns_only_falsehood(code: CodeType) -> bool:
    for before, step in itertools.pairwise(dis.get_instructions(code)):
        is_constant = before.opname == "LOAD_CONST" and step.opname == "RETURN_VALUE" and not step.is_jump_target
        returned = step.argval if step.opname == "RETURN_CONST" else before.argval if is_constant else True
        if step.opname.startswith("RETURN_") and returned:
            return False
    return True


@lru_cache(maxsize=256)
def _may_swallow(code: CodeType) -> bool:
    """Says whether the generator can go on after an error. A `finally` raises that again at once."""
    operations = internals.operations(code)
    return any(first == "POP_EXCEPT" and second != "RERAISE" for first, second in itertools.pairwise(operations))
