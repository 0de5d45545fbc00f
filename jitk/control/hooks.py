"""Compiles a function anew, with some statements under a test that offers them to the tracer first.

for i in range(n):              if (outcome := hook(0)) is None:
    total += x[i]       =>          for i in range(n): total += x[i]
                                elif "total" in outcome: total = outcome.pop("total")
"""

from __future__ import annotations

import ast
import copy
from functools import lru_cache, partial
from types import CodeType

from . import HOOK, ORIGINALS
from .liveness import LOOPS, assigned_in, block_of, read_in, statements_in
from .managers import keep_manager, manager_name
from .snippets import parsed
from .starts import foreseen, merged
from .syntax import Joined, Joining, Syntax, compiled_like, syntax_of

RETURNED = "<returned>"
SIMPLE = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Return, ast.Expr, ast.Assert)

# The statements that have branched on a run-time value, by their code and their number in it.
Branching = frozenset[tuple[CodeType, int]]
Joinings = frozenset[tuple[CodeType, Joining]]


def first_iterable(statement: ast.stmt) -> ast.expr | None:
    """Gives what a `for`, or the first comprehension in a simple statement, goes over."""
    inside = ast.walk(statement) if isinstance(statement, SIMPLE) else ()
    clauses = (x.generators[0] for x in inside if isinstance(x, ast.ListComp | ast.GeneratorExp))
    return statement.iter if isinstance(statement, ast.For) else next((clause.iter for clause in clauses), None)


@lru_cache(maxsize=1024)
def _hooked(code: CodeType, file: str, branching: Branching, joinings: Joinings) -> CodeType:
    is_comprehension = code.co_name.startswith("<") and code.co_name != "<lambda>"
    made = (
        _with_own_hooks(syntax, branching, joinings) if not is_comprehension and (syntax := syntax_of(code)) else code
    )
    inner = (hooked(constant, branching, joinings) for constant in code.co_consts if isinstance(constant, CodeType))
    constants = tuple(next(inner) if isinstance(constant, CodeType) else constant for constant in made.co_consts)
    if (made := made.replace(co_consts=constants, co_qualname=code.co_qualname)) == code:
        return code
    ORIGINALS[made] = code
    return made


def hooked(code: CodeType, branching: Branching, joinings: Joinings) -> CodeType:
    """Gives the code with hooks, in the functions that it defines too."""
    return _hooked(code, code.co_filename, branching, joinings)


def _with_own_hooks(syntax: Syntax, branching: Branching, joinings: Joinings) -> CodeType:
    wanted = [
        number
        for number, statement in enumerate(syntax.statements)
        if isinstance(statement, LOOPS) or first_iterable(statement) or (syntax.code, number) in branching
    ]
    joined = merged(syntax, {*foreseen(syntax), *(own for code, own in joinings if code == syntax.code)})
    if not (wanted or joined):
        return syntax.code
    tree = copy.deepcopy(syntax.tree)
    statements = statements_in(tree.body)
    tests = {statements[number]: _test(number, statements[number], syntax.variables) for number in wanted}
    for first, last in joined:
        block = block_of(statements[first], tree.body)
        span = slice(block.index(statements[first]), block.index(statements[last]) + 1)
        block[span] = [whole := Joined.of(block[span])]
        tests[whole] = _test((first, last), whole, syntax.variables)
    for outer in statements:
        for item in outer.items if isinstance(outer, ast.With) and tests.keys() & statements_in([outer]) else ():
            keep_manager(item, manager_name(item))
    return compiled_like(_Hooker(tests).visit(tree), syntax.imports, syntax.code)


def _test(number: int | Joining, statement: ast.stmt, variables: set[str]) -> ast.If:
    """Makes the test, whose `else` takes over the outcome if the hook has done the statement's work."""
    fill = partial(parsed, outcome="<jitk outcome>", hook=HOOK)
    test: ast.If = fill(f"if (outcome := hook({number})) is None: pass", statement.lineno)[0]
    test.orelse = fill(f"if {RETURNED!r} in outcome: return outcome.pop({RETURNED!r})", statement.lineno)
    for name in sorted(filter(str.isidentifier, (assigned_in([statement]) | read_in([statement])) & variables)):
        test.orelse += fill(f"if {name!r} in outcome: name = outcome.pop({name!r})", statement.lineno, name=name)
    return test


class _Hooker(ast.NodeTransformer):
    def __init__(self, tests: dict[ast.stmt, ast.If]) -> None:
        self.tests = tests

    def visit(self, node: ast.AST) -> ast.FunctionDef:
        made = node if isinstance(node, ast.expr) else self.generic_visit(node)
        if isinstance(made, ast.stmt) and made in self.tests:
            self.tests[made].body, made = [made], self.tests[made]
        return made  # type: ignore[return-value]
