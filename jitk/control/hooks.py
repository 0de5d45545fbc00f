"""Compiles a function anew, with some statements under a test that offers them to the tracer first."""

from __future__ import annotations

import ast
import copy
from functools import lru_cache
from types import CodeType

from ..runtime import internals
from . import HOOK, ORIGINALS
from .liveness import LOOPS, assigned_in
from .source import Syntax, compiled_like, statements_in, syntax_of

RETURNED = "<returned>"
_OUTCOME = "<jitk outcome>"
SIMPLE = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Return, ast.Expr, ast.Assert)

# The statements that have branched on a run-time value, by their code and their number in it.
Branching = frozenset[tuple[CodeType, int]]


def first_iterable(statement: ast.stmt) -> ast.expr | None:
    """What a `for`, or the first comprehension in a simple statement, goes over."""
    inside = ast.walk(statement) if isinstance(statement, SIMPLE) else ()
    clauses = (x.generators[0] for x in inside if isinstance(x, ast.ListComp | ast.GeneratorExp))
    return statement.iter if isinstance(statement, ast.For) else next((clause.iter for clause in clauses), None)


def manager_name(item: ast.withitem) -> str:
    """Gives the hidden variable in which hooked code keeps a context manager."""
    return f"<jitk manager {item.context_expr.lineno}:{item.context_expr.col_offset}>"


@lru_cache(maxsize=1024)
def _hooked(code: CodeType, file: str, branching: Branching) -> CodeType:
    is_comprehension = code.co_name.startswith("<") and code.co_name != "<lambda>"
    made = _with_own_hooks(syntax, branching) if not is_comprehension and (syntax := syntax_of(code)) else code
    inner = (hooked(constant, branching) for constant in code.co_consts if isinstance(constant, CodeType))
    constants = tuple(next(inner) if isinstance(constant, CodeType) else constant for constant in made.co_consts)
    if (made := made.replace(co_consts=constants, co_qualname=code.co_qualname)) == code:
        return code
    ORIGINALS[made] = code
    return made


def hooked(code: CodeType, branching: Branching) -> CodeType:
    """The functions that it defines are hooked too."""
    return _hooked(code, code.co_filename, branching)


def _with_own_hooks(syntax: Syntax, branching: Branching) -> CodeType:
    wanted = [
        number
        for number, statement in enumerate(syntax.statements)
        if isinstance(statement, LOOPS) or first_iterable(statement) or (syntax.code, number) in branching
    ]
    if not wanted:
        return syntax.code
    tree = copy.deepcopy(syntax.tree)
    statements = statements_in(tree.body)
    tests = {statements[number]: _test(number, statements[number], syntax.variables) for number in wanted}
    for outer in statements:
        for item in outer.items if isinstance(outer, ast.With) and tests.keys() & statements_in([outer]) else ():
            holder = ast.copy_location(ast.Name(manager_name(item), ast.Store()), item.context_expr)
            item.context_expr = ast.copy_location(ast.NamedExpr(holder, item.context_expr), item.context_expr)
    return compiled_like(_Hooker(tests).visit(tree), syntax.imports, syntax.code)


def _test(number: int, statement: ast.stmt, variables: set[str]) -> ast.If:
    """If the hook has done the statement's work, this takes over what came of it."""
    names = sorted(filter(str.isidentifier, assigned_in([statement], with_changed=True) & variables))
    lines = [f"if {RETURNED!r} in outcome: return outcome.pop({RETURNED!r})"]
    lines += [f"if {name!r} in outcome: {name} = outcome.pop({name!r})" for name in names]
    (test,) = internals.parse(f"if (outcome := hook({number})) is None: pass\nelse:\n " + "\n ".join(lines)).body
    assert isinstance(test, ast.If)
    for node in ast.walk(test):
        if isinstance(node, ast.Name) and not (isinstance(node.ctx, ast.Store) and node.lineno > 1):
            node.id = HOOK if node.id == "hook" else _OUTCOME
    for node in (node for node in ast.walk(test) if isinstance(node, ast.stmt | ast.expr)):
        node.lineno = node.end_lineno = statement.lineno
        node.col_offset = node.end_col_offset = -1
    return test


class _Hooker(ast.NodeTransformer):
    def __init__(self, tests: dict[ast.stmt, ast.If]) -> None:
        self.tests = tests

    def visit(self, node: ast.AST) -> ast.FunctionDef:
        made = node if isinstance(node, ast.expr) else self.generic_visit(node)
        if isinstance(made, ast.stmt) and made in self.tests:
            self.tests[made].body, made = [made], self.tests[made]
        return made  # type: ignore[return-value]
