"""Finds a function's syntax tree, proves that it is the one that its code was compiled from, and hooks its loops."""

from __future__ import annotations
import __future__

import ast
import copy
import inspect
import linecache
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

from ..runtime import internals
from . import LOOP_HOOK
from .liveness import LOOPS, Liveness, Loop, assigned_in

OUTCOME, RETURNED = "<jitk outcome>", "<returned>"
_FUTURE_FLAGS = __future__.annotations.compiler_flag
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Site(NamedTuple):
    """A loop, and the statements after it if it stands in the function's own block."""

    function: Syntax
    loop: Loop
    tail: list[ast.stmt] | None


class Syntax:
    def __init__(self, code: CodeType, tree: ast.FunctionDef | ast.Lambda, imports: list[ast.stmt]) -> None:
        self.code, self.tree, self._imports = code, tree, imports
        self.body = (
            tree.body if isinstance(tree, ast.FunctionDef) else [ast.copy_location(ast.Return(tree.body), tree.body)]
        )
        self.variables = {*code.co_varnames, *code.co_cellvars}
        self.liveness = Liveness(self.body, {*code.co_cellvars})
        self.loops: list[Loop] = [node for node in _own_nodes(self.body) if isinstance(node, LOOPS)]
        self._hooked: CodeType | None = None

    def site(self, number: int) -> Site:
        loop = self.loops[number]
        return Site(self, loop, self.body[self.body.index(loop) + 1 :] if loop in self.body else None)

    def hooked(self) -> CodeType:
        """The code with each loop under a test, which offers it to the tracer first."""
        if self._hooked is None:
            tree = copy.deepcopy(self.tree)
            assert isinstance(tree, ast.FunctionDef)
            numbers = {loop: n for n, loop in enumerate(x for x in _own_nodes(tree.body) if isinstance(x, LOOPS))}
            made = _compiled(_Hooker(numbers, self.variables).visit(tree), self._imports, self.code)
            self._hooked = made.replace(co_qualname=self.code.co_qualname)
            _HOOKED[self._hooked] = self
        return self._hooked


_HOOKED: dict[CodeType, Syntax] = {}


def _own_nodes(body: list[ast.stmt]) -> Iterator[ast.AST]:
    for statement in body:
        yield statement
        if not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            inner = (ast.stmt, ast.ExceptHandler, ast.match_case)
            yield from _own_nodes([child for child in ast.iter_child_nodes(statement) if isinstance(child, inner)])  # type: ignore[misc]


class _Hooker(ast.NodeTransformer):
    def __init__(self, numbers: dict[Loop, int], variables: set[str]) -> None:
        self.numbers, self.variables = numbers, variables

    def visit_For(self, loop: Loop) -> ast.stmt:
        if loop not in self.numbers:
            return loop
        names = sorted(assigned_in([loop], with_changed=True) & self.variables)
        lines = [f"if {RETURNED!r} in outcome: return outcome.pop({RETURNED!r})"]
        lines += [f"if {name!r} in outcome: {name} = outcome.pop({name!r})" for name in names]
        text = f"if (outcome := hook({self.numbers[loop]})) is None: pass\nelse:\n " + "\n ".join(lines)
        (test,) = ast.parse(text).body
        assert isinstance(test, ast.If)
        for node in ast.walk(test):
            is_target = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.lineno > 1
            if isinstance(node, ast.Name) and not is_target:
                node.id = LOOP_HOOK if node.id == "hook" else OUTCOME
        for node in (node for node in ast.walk(test) if isinstance(node, ast.stmt | ast.expr)):
            node.lineno = node.end_lineno = loop.lineno
            node.col_offset = node.end_col_offset = -1
        test.body = [self.generic_visit(loop)]  # type: ignore[list-item]
        return test

    visit_While = visit_For


@lru_cache(maxsize=1024)
def _syntax_of(code: CodeType, file: str, line: int) -> Syntax | None:
    if code.co_flags & _RESUMABLE or not (module := _parsed("".join(linecache.getlines(file)))):
        return None
    imports = [x for x in _own_nodes(module.body) if isinstance(x, ast.Import | ast.ImportFrom) and not _is_special(x)]
    for tree in ast.walk(module):
        if not isinstance(tree, ast.FunctionDef | ast.Lambda) or getattr(tree, "name", "<lambda>") != code.co_name:
            continue
        if min(node.lineno for node in [tree, *getattr(tree, "decorator_list", ())]) == line:
            # Python calls a method of an imported name in its own way; a notebook compiles each statement alone.
            for known in (imports, []):
                if _is_same_code(_compiled(tree, known, code), code):  # type: ignore[arg-type]
                    return Syntax(code, tree, known)  # type: ignore[arg-type]
    return None


def syntax_of(code: CodeType) -> Syntax | None:
    """None if there is no source text, or if it has changed since it was compiled."""
    return _HOOKED.get(code) or _syntax_of(code, code.co_filename, code.co_firstlineno)


def _is_special(statement: ast.Import | ast.ImportFrom) -> bool:
    return getattr(statement, "module", "") == "__future__" or statement.names[0].name == "*"


@lru_cache(maxsize=16)
def _parsed(text: str) -> ast.Module | None:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError):
        return None


def _compiled(tree: ast.FunctionDef | ast.Lambda, imports: list[ast.stmt], like: CodeType) -> CodeType:
    """Within a function that binds its free variables, so that it reads each name as `like` does."""
    module = ast.parse(f"def outer({', '.join(like.co_freevars)}): pass")
    outer: Any = module.body[0]
    outer.body = [tree if isinstance(tree, ast.FunctionDef) else ast.copy_location(ast.Expr(tree), tree)]
    if isinstance(tree, ast.FunctionDef) and tree.name not in like.co_freevars:
        outer.body.insert(0, ast.copy_location(ast.Global([tree.name]), tree))
    module.body[:0] = imports
    found = compile(module, like.co_filename, "exec", like.co_flags & _FUTURE_FLAGS, dont_inherit=True)
    for name in ("outer", like.co_name):
        found = [made for made in found.co_consts if isinstance(made, CodeType) and made.co_name == name][-1]
    return found


def _is_same_code(a: Any, b: Any) -> bool:
    if not (isinstance(a, CodeType) and isinstance(b, CodeType)):
        return type(a) is type(b) and (a == b if type(a) is frozenset else repr(a) == repr(b))
    facts = [(internals.instructions(x), x.co_names, x.co_varnames, x.co_freevars, len(x.co_consts)) for x in (a, b)]
    return facts[0] == facts[1] and all(map(_is_same_code, a.co_consts, b.co_consts))
