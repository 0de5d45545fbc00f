"""Finds a function's syntax tree, and proves that it is the one that its code was compiled from."""

from __future__ import annotations
import __future__

import ast
import copy
import inspect
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from ..runtime import internals
from . import unhooked
from .liveness import Liveness, read_later, statements_in
from .texts import texts_for

_FUTURE_FLAGS = __future__.annotations.compiler_flag
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_STARRED = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_MOST_CANDIDATES = 8  # definitions of one name that are compiled, to see if they give the code
_NAME_FIELDS: dict[type, str] = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg", ast.ExceptHandler: "name"}

_Definition = ast.FunctionDef | ast.Lambda


class Site(NamedTuple):
    """Holds a statement that may become a region, and its tail if it is in the function's own block."""

    function: Syntax
    statement: ast.stmt
    tail: list[ast.stmt] | None
    is_call: bool = False  # it stands for a call that is a loop, and Python cannot run it


class Syntax:
    def __init__(self, code: CodeType, tree: _Definition, imports: list[ast.stmt]) -> None:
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
        """Gives the number of the innermost statement on this line."""
        around = [n for n, x in enumerate(self.statements) if x.lineno <= line <= (x.end_lineno or 0)]
        return min(around, key=lambda n: line - self.statements[n].lineno, default=None)


_OUTLINED: WeakValueDictionary[tuple[CodeType, str], Syntax] = WeakValueDictionary()


def _as_definition(tree: _Definition) -> ast.FunctionDef:
    if isinstance(tree, ast.FunctionDef):
        return tree
    made: Any = ast.copy_location(internals.parse("def f(): pass").body[0], tree)
    made.name, made.args, made.body = "<lambda>", tree.args, [ast.copy_location(ast.Return(tree.body), tree.body)]
    return made  # type: ignore[no-any-return]


def span_of(node: ast.stmt | ast.expr) -> tuple[int, int, int, int]:
    return node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0


@lru_cache(maxsize=1024)
def _syntax_of(code: CodeType, file: str, line: int) -> Syntax | None:
    if code.co_flags & _RESUMABLE:
        return None
    for module in filter(None, map(_parsed, texts_for(code))):
        # An edit above the function moves it, and leaves it the same.
        candidates = sorted(module.definitions.get(code.co_name, ()), key=lambda x: abs(_first_line(x[0]) - line))
        for written, class_name in candidates[:_MOST_CANDIDATES]:
            tree = _as_compiled(written, class_name, line)
            # Python calls a method of an imported name in its own way; a notebook compiles each statement alone.
            for imports in (module.imports, []):
                with suppress(SyntaxError, ValueError):  # it is another function, which needs other surroundings
                    if _is_same_code(compiled_like(tree, imports, code), code):
                        return Syntax(code, tree, imports)
    return None


def _first_line(tree: _Definition) -> int:
    return min(node.lineno for node in [tree, *getattr(tree, "decorator_list", ())])


def _as_compiled(written: _Definition, class_name: str, line: int) -> _Definition:
    """Gives the definition as Python's compiler saw it: at this line, with its class's private names mangled."""
    prefix = "_" + class_name.lstrip("_")
    if prefix == "_" and _first_line(written) == line:
        return written
    tree = ast.increment_lineno(copy.deepcopy(written), line - _first_line(written))

    def mangled(name: str) -> str:
        return prefix + name if name and name.startswith("__") and not name.endswith("__") else name

    for node in ast.walk(tree) if prefix != "_" else ():
        if isinstance(node, ast.Global | ast.Nonlocal):
            node.names = list(map(mangled, node.names))
        elif field := _NAME_FIELDS.get(type(node)):
            setattr(node, field, mangled(getattr(node, field)))
    return tree


def syntax_of(code: CodeType) -> Syntax | None:
    """Gives the code's syntax, or None if the text that it was compiled from is nowhere to be found."""
    key = unhooked(code), code.co_filename
    return _OUTLINED.get(key) or _syntax_of(*key, code.co_firstlineno)


def compiled_with_syntax(tree: ast.FunctionDef, within: Syntax, suffix: str = "") -> CodeType:
    """Compiles a function that was cut out of another, and keeps its syntax for as long as that one is known."""
    code = compiled_like(tree, within.imports, within.code).replace(co_qualname=within.code.co_qualname + suffix)
    within.outlined.add(_OUTLINED.setdefault((code, code.co_filename), Syntax(code, tree, within.imports)))
    return code


def _is_special(statement: ast.Import | ast.ImportFrom) -> bool:
    return getattr(statement, "module", "") == "__future__" or statement.names[0].name == "*"


class _Module(NamedTuple):
    imports: list[ast.stmt]
    definitions: dict[str, list[tuple[_Definition, str]]]  # by name, each with the name of the class around it


@lru_cache(maxsize=16)
def _parsed(text: str) -> _Module | None:
    try:
        tree = internals.parse(text)
    except (SyntaxError, ValueError):
        return None
    imports = [x for x in statements_in(tree.body) if isinstance(x, ast.Import | ast.ImportFrom) and not _is_special(x)]
    module = _Module([*imports], {})
    waiting: list[tuple[ast.AST, str]] = [(tree, "")]
    for node, class_name in waiting:
        if isinstance(node, _Definition):
            module.definitions.setdefault(getattr(node, "name", "<lambda>"), []).append((node, class_name))
        inner_name = node.name if isinstance(node, ast.ClassDef) else class_name
        waiting += [(child, inner_name) for child in ast.iter_child_nodes(node)]
    return module


def compiled_like(
    tree: _Definition, imports: list[ast.stmt], like: CodeType, more_free: Sequence[str] = ()
) -> CodeType:
    """Compiles the tree within a function that binds its free variables, so that it reads each name as `like` does."""
    if getattr(tree, "type_params", None):
        tree = copy.copy(tree)
        vars(tree)["type_params"] = []  # those that the body reads are among its free variables
    module = internals.parse(f"def outer({', '.join([*like.co_freevars, *more_free])}): pass")
    outer: Any = module.body[0]
    outer.body = [tree if isinstance(tree, ast.FunctionDef) else ast.copy_location(ast.Expr(tree), tree)]
    if isinstance(tree, ast.FunctionDef) and tree.name not in like.co_freevars:
        outer.body.insert(0, ast.copy_location(ast.Global([tree.name]), tree))
    module.body[:0] = imports
    if internals.has_pytests_asserts(like):
        internals.rewrite_asserts_as_pytest(module := copy.deepcopy(module))
    found = internals.compile_module(module, like.co_filename, like.co_flags & _FUTURE_FLAGS)
    for name in ("outer", like.co_name):
        found = [made for made in found.co_consts if isinstance(made, CodeType) and made.co_name == name][-1]
    return found


def _is_same_code(a: Any, b: Any) -> bool:
    if not (isinstance(a, CodeType) and isinstance(b, CodeType)):
        return type(a) is type(b) and (a == b if type(a) is frozenset else repr(a) == repr(b))
    return _facts(a) == _facts(b) and all(map(_is_same_code, a.co_consts, b.co_consts))


def _facts(code: CodeType) -> tuple[Any, ...]:
    parameters = code.co_posonlyargcount, code.co_argcount, code.co_kwonlyargcount, code.co_flags & _STARRED
    names = code.co_names, code.co_varnames, code.co_freevars
    return internals.instructions(code), parameters, names, len(code.co_consts)
