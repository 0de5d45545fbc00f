"""Finds a function's syntax tree, and proves that it is the one that its code was compiled from."""

from __future__ import annotations
import __future__

import ast
import inspect
import linecache
from collections.abc import Iterator, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from ..runtime import internals
from . import unhooked
from .liveness import Liveness, read_later

_FUTURE_FLAGS = __future__.annotations.compiler_flag
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Site(NamedTuple):
    """A statement that may become a region, and those after it if it stands in the function's own block."""

    function: Syntax
    statement: ast.stmt
    tail: list[ast.stmt] | None


class Syntax:
    def __init__(self, code: CodeType, tree: ast.FunctionDef | ast.Lambda, imports: list[ast.stmt]) -> None:
        self.code, self.tree, self.imports = code, _as_definition(tree), imports
        self.body = self.tree.body
        self.variables = {*code.co_varnames, *code.co_cellvars}
        self.captured = read_later(self.body) & {*code.co_cellvars}  # by functions and generators that it makes
        self.liveness = Liveness(self.body, self.captured)
        self.statements = statements_in(self.body)
        self.outlined: set[Syntax] = set()

    def site(self, number: int) -> Site:
        statement = self.statements[number]
        return Site(self, statement, self.body[self.body.index(statement) + 1 :] if statement in self.body else None)

    def number_at(self, line: int) -> int | None:
        """That of the innermost statement on this line."""
        around = [n for n, x in enumerate(self.statements) if x.lineno <= line <= (x.end_lineno or 0)]
        return min(around, key=lambda n: line - self.statements[n].lineno, default=None)


_OUTLINED: WeakValueDictionary[tuple[CodeType, str], Syntax] = WeakValueDictionary()


def _as_definition(tree: ast.FunctionDef | ast.Lambda) -> ast.FunctionDef:
    if isinstance(tree, ast.FunctionDef):
        return tree
    made: Any = ast.copy_location(internals.parse("def f(): pass").body[0], tree)
    made.name, made.args, made.body = "<lambda>", tree.args, [ast.copy_location(ast.Return(tree.body), tree.body)]
    return made  # type: ignore[no-any-return]


def span_of(node: ast.stmt | ast.expr) -> tuple[int, int, int, int]:
    return node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0


def statements_in(body: list[ast.stmt]) -> list[ast.stmt]:
    """The outer ones first."""
    return [node for node in _own_nodes(body) if isinstance(node, ast.stmt)]


def _own_nodes(body: list[ast.stmt]) -> Iterator[ast.AST]:
    for statement in body:
        yield statement
        if not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            inner = (ast.stmt, ast.ExceptHandler, ast.match_case)
            yield from _own_nodes([child for child in ast.iter_child_nodes(statement) if isinstance(child, inner)])  # type: ignore[misc]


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
                if _is_same_code(compiled_like(tree, known, code), code):  # type: ignore[arg-type]
                    return Syntax(code, tree, known)  # type: ignore[arg-type]
    return None


def syntax_of(code: CodeType) -> Syntax | None:
    """None if there is no source text, or if it has changed since it was compiled."""
    key = unhooked(code), code.co_filename
    return _OUTLINED.get(key) or _syntax_of(*key, code.co_firstlineno)


def compiled_with_syntax(tree: ast.FunctionDef, within: Syntax, suffix: str = "") -> CodeType:
    """A function that was cut out of another. Its own loops can be compiled for as long as that one is known."""
    code = compiled_like(tree, within.imports, within.code).replace(co_qualname=within.code.co_qualname + suffix)
    within.outlined.add(_OUTLINED.setdefault((code, code.co_filename), Syntax(code, tree, within.imports)))
    return code


def _is_special(statement: ast.Import | ast.ImportFrom) -> bool:
    return getattr(statement, "module", "") == "__future__" or statement.names[0].name == "*"


@lru_cache(maxsize=16)
def _parsed(text: str) -> ast.Module | None:
    try:
        return internals.parse(text)
    except (SyntaxError, ValueError):
        return None


def compiled_like(
    tree: ast.FunctionDef | ast.Lambda, imports: list[ast.stmt], like: CodeType, more_free: Sequence[str] = ()
) -> CodeType:
    """Within a function that binds its free variables, so that it reads each name as `like` does."""
    module = internals.parse(f"def outer({', '.join([*like.co_freevars, *more_free])}): pass")
    outer: Any = module.body[0]
    outer.body = [tree if isinstance(tree, ast.FunctionDef) else ast.copy_location(ast.Expr(tree), tree)]
    if isinstance(tree, ast.FunctionDef) and tree.name not in like.co_freevars:
        outer.body.insert(0, ast.copy_location(ast.Global([tree.name]), tree))
    module.body[:0] = imports
    found: CodeType = compile(module, like.co_filename, "exec", like.co_flags & _FUTURE_FLAGS, dont_inherit=True)
    for name in ("outer", like.co_name):
        found = [made for made in found.co_consts if isinstance(made, CodeType) and made.co_name == name][-1]
    return found


def _is_same_code(a: Any, b: Any) -> bool:
    if not (isinstance(a, CodeType) and isinstance(b, CodeType)):
        return type(a) is type(b) and (a == b if type(a) is frozenset else repr(a) == repr(b))
    facts = [(internals.instructions(x), x.co_names, x.co_varnames, x.co_freevars, len(x.co_consts)) for x in (a, b)]
    return facts[0] == facts[1] and all(map(_is_same_code, a.co_consts, b.co_consts))
