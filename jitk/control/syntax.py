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
from .liveness import Liveness, block_of, nodes_in, read_later, statements_in
from .snippets import parsed
from .texts import texts_for

_FUTURE_FLAGS = __future__.annotations.compiler_flag
_ASYNCHRONOUS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_STARRED = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_MOST_CANDIDATES = 8  # definitions of one name that are compiled, to see if they give the code
_NAME_FIELDS: dict[type, str] = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg", ast.ExceptHandler: "name"}

_Definition = ast.FunctionDef | ast.Lambda


Joining = tuple[int, int]  # the numbers of the first and the last of some statements of one block


class Joined(ast.If):
    """Makes one statement of several, as `if True:` would."""

    @classmethod
    def of(cls, parts: list[ast.stmt]) -> Joined:
        made = ast.copy_location(cls(ast.copy_location(ast.Constant(True), parts[0]), parts, []), parts[0])
        made.end_lineno, made.end_col_offset = parts[-1].end_lineno, parts[-1].end_col_offset
        return made


class Site(NamedTuple):
    """Holds a statement that may become a region, and its tail if it is in the function's own block."""

    function: Syntax
    statement: ast.stmt
    tail: list[ast.stmt] | None
    is_call: bool = False  # it stands for a call that is a loop, and Python cannot run it

    @property
    def parts(self) -> list[ast.stmt]:
        """Gives the function's own statements that it stands for."""
        return self.statement.body if isinstance(self.statement, Joined) else [self.statement]


class _Delegation(ast.NodeTransformer):
    """Spells `yield from` as a loop, which is the same for a generator that is sent nothing."""

    def visit_Expr(self, node: ast.Expr) -> Any:
        if not isinstance(node.value, ast.YieldFrom):
            return node
        return parsed("for item in items: yield item", node.lineno, ["item"], items=node.value.value)[0]

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        return node


class Syntax:
    def __init__(self, code: CodeType, tree: _Definition, imports: list[ast.stmt]) -> None:
        self.code, self.tree, self.imports = code, _as_definition(tree), imports
        self.is_generator = bool(code.co_flags & inspect.CO_GENERATOR)
        self.body = (
            [_Delegation().visit(copy.deepcopy(x)) for x in self.tree.body] if self.is_generator else self.tree.body
        )
        self.variables = {*code.co_varnames, *code.co_cellvars, *["<item>"] * self.is_generator}
        self.captured = read_later(self.body) & {*code.co_cellvars}  # by functions and generators that it makes
        declared = (name for node in nodes_in(self.body) if isinstance(node, ast.Nonlocal) for name in node.names)
        self.rebound = frozenset(declared) & {*code.co_cellvars}  # by the functions that it makes
        self.liveness = Liveness(self.body, self.captured)
        self.statements = statements_in(self.body)
        self.outlined: set[Syntax] = set()
        self._joined: dict[Joining, Joined] = {}

    def block_of(self, statement: ast.stmt) -> list[ast.stmt]:
        return block_of(statement, self.body)

    def site(self, key: int | Joining) -> Site:
        first, last = (self.statements[number] for number in ((key, key) if isinstance(key, int) else key))
        tail = self.body[self.body.index(last) + 1 :] if last in self.body else None
        if isinstance(key, int):
            return Site(self, first, tail)
        block = self.block_of(first)
        joined = self._joined.setdefault(key, Joined.of(block[block.index(first) : block.index(last) + 1]))
        self.liveness.before[joined], self.liveness.after[joined] = (
            self.liveness.before[first],
            self.liveness.after[last],
        )
        return Site(self, joined, tail)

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
    if code.co_flags & _ASYNCHRONOUS:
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


def syntax_of(code: CodeType, may_yield: bool = False) -> Syntax | None:
    """Gives the code's syntax, or None if the text that it was compiled from is nowhere to be found."""
    if code.co_flags & inspect.CO_GENERATOR and not may_yield:
        return None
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
