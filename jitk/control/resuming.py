"""Compiles a function that goes on from the middle of another, after a side exit.

Python has no `goto`, so a flag skips all that comes before the point. A part of an expression that has been worked out
already takes that value, once.

    for i in range(n):                      for <item> in <known>.pop(0) if 0 in <known> else range(n):
        a[i] += 1                    =>         if not <skipping>:
        total += f(i)  # from here                  i = <item>
                                                    a[i] += 1
                                                <skipping> = False
                                                total += f(i)
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import takewhile
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

from .liveness import blocks_of, statements_in
from .snippets import parsed
from .syntax import compiled_like, syntax_of

_CALL = -1  # among the known values: what finishes the call that is under way
_OURS = ("known", "variables", "skipping", "item", "old", "locals", "Ended", "Skip")


class Position(NamedTuple):
    """Names the point in one frame from which Python is to go on."""

    code: CodeType
    body: tuple[ast.stmt, ...]  # of the function; or in a region's own frame, its statement and those after it
    statement: ast.stmt
    is_finished: bool  # with that statement
    known: tuple[ast.AST, ...]  # the expressions that have a value, and a `+=` that has read its target
    calling: ast.expr | None


class _Ended(NamedTuple):
    variables: dict[str, Any]


class _Skip(BaseException):
    pass


def resumed(
    position: Position,
    is_whole: bool,
    names: dict[str, Any],
    cells: dict[str, CellType],
    variables: dict[str, Any],
    known: list[Any],
    inner: Callable[[], Any] | None,
) -> Callable[[], Any]:
    """Gives a function that runs the rest of the frame, and returns its result.

    Unless it `is_whole`, that only finishes the first statement of the body. It then says whether that returned, with
    the result or with the variables.
    """
    code = _compiled(position, is_whole, frozenset(variables).difference(cells), frozenset(cells))
    closure = tuple(cells.get(name) or CellType() for name in code.co_freevars)
    first = variables.get(next(iter(position.code.co_varnames), ""))
    values = dict(enumerate(known)) | ({_CALL: inner} if inner else {})
    run = partial(FunctionType(code, names, None, None, closure), first, values, variables, locals, _Ended, _Skip)
    if is_whole:
        return run
    return lambda: (False, result.variables) if type(result := run()) is _Ended else (True, result)


def _parsed(text: str, place: Any, **parts: Any) -> list[Any]:
    return parsed(text, place.lineno, _OURS, **parts)


@lru_cache(maxsize=256)
def _compiled(position: Position, is_whole: bool, variables: frozenset[str], cells: frozenset[str]) -> CodeType:
    copies: dict[int, Any] = {}
    body = [ast.fix_missing_locations(copy.deepcopy(x, copies)) for x in position.body[: None if is_whole else 1]]
    statement, syntax = copies[id(position.statement)], syntax_of(position.code, may_yield=True)
    known = {copies[id(node)]: number for number, node in enumerate(position.known)}
    body = _skipping_to(statement, position.is_finished, body)
    recaller = _Recaller(known, position.calling and copies[id(position.calling)], body)
    body = [recaller.visit(own) for own in body]

    (tree,) = _parsed("def resumed(first, known, variables, locals, Ended, Skip): skipping = True", statement)
    for argument in tree.args.args[1:]:
        argument.arg = f"<{argument.arg}>"
    code, tree.name = position.code, position.code.co_name
    tree.args.args[0].arg = code.co_varnames[0] if "__class__" in code.co_freevars else "<first>"  # for `super()`
    declarations = [x for x in (syntax.statements if syntax else ()) if isinstance(x, ast.Global | ast.Nonlocal)]
    shared = sorted(cells.difference(code.co_freevars))
    tree.body[:0] = [*copy.deepcopy(declarations), *[ast.Nonlocal(shared)] * bool(shared)]
    # A variable that has no value here must not be taken for a global.
    for name in sorted((variables | {*code.co_varnames, *code.co_cellvars}) - cells):
        tree.body += _parsed(f"if {name!r} in variables: name = variables.pop({name!r})", statement, name=name)
    tree.body += [*body, *_parsed("return Ended(locals())", statement)[: not is_whole]]
    tree.lineno, tree.end_lineno = code.co_firstlineno, max(code.co_firstlineno, tree.end_lineno)
    tree.col_offset = tree.end_col_offset = -1
    return compiled_like(ast.fix_missing_locations(tree), [], code, shared).replace(co_qualname=code.co_qualname)


def _skipping_to(goal: ast.stmt, is_finished: bool, block: list[ast.stmt], first: Sequence[ast.stmt] = ()) -> list[Any]:
    """Gives the block with all that comes before the goal under the flag. `first` goes before the rest of that."""
    at = next(at for at, statement in enumerate(block) if goal in statements_in([statement]))
    statement: Any = block[at]
    if statement is goal:
        done, rest = [*first, *block[: at + is_finished]], block[at + is_finished :]
        return [*_parsed("if not skipping: done\nskipping = False", goal, done=done), *rest]
    if isinstance(statement, ast.Try):
        _skip_within_try(goal, is_finished, statement)
        return [*_parsed("if not skipping: done", statement, done=[*first, *block[:at]]), *block[at:]]
    is_in_body = goal in statements_in(statement.body)
    binding = []
    if isinstance(statement, ast.For) and is_in_body:
        binding = _parsed("target = item", statement, target=statement.target)
        statement.target = ast.copy_location(ast.Name("<item>", ast.Store()), statement.target)
    elif isinstance(statement, ast.For):
        statement.iter = _parsed("() if skipping else old", statement, old=statement.iter)[0].value
    else:
        text = "skipping or old" if is_in_body else "not skipping and old"
        statement.test = _parsed(text, statement, old=statement.test)[0].value
    arm = statement.body if is_in_body else statement.orelse
    arm[:] = _skipping_to(goal, is_finished, arm, binding)
    return [*_parsed("if not skipping: done", statement, done=[*first, *block[:at]]), *block[at:]]


def _skip_within_try(goal: ast.stmt, is_finished: bool, statement: ast.Try) -> None:
    """Leads to a goal in any block of a `try`. One in a handler is reached by raising an error that only it catches."""
    block = next(own for own in blocks_of(statement) if goal in statements_in(own))
    handler = next((x for x in statement.handlers if x.body is block), None)
    if handler:
        ours = ast.copy_location(ast.ExceptHandler(_parsed("Skip", statement)[0].value, None, []), handler)
        ours.body, handler.body = _skipping_to(goal, is_finished, block), copy.deepcopy(block)
        statement.handlers.insert(0, ours)
        statement.body[:0] = _parsed("if skipping: raise Skip", statement)
        return
    for earlier in takewhile(lambda own: own is not block, filter(None, (statement.body, statement.orelse))):
        earlier[:] = _parsed("if not skipping: done", statement, done=list(earlier))
    block[:] = _skipping_to(goal, is_finished, block)


class _Recaller(ast.NodeTransformer):
    """Makes each expression that has a value take it, the first time that Python comes to it."""

    def __init__(self, known: dict[ast.AST, int], calling: ast.expr | None, body: list[ast.stmt]) -> None:
        self.known, self.calling, self.declarations = known, calling, statements_in(body)

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Global | ast.Nonlocal) and node in self.declarations:
            return ast.copy_location(ast.Pass(), node)  # they go first
        made: Any = self.generic_visit(node)
        if node is self.calling:
            return _parsed(f"known.pop({_CALL})() if {_CALL} in known else made", node, made=made)[0].value
        if (number := self.known.get(node)) is None:
            return made
        if isinstance(made, ast.expr):
            return _parsed(f"known.pop({number}) if {number} in known else made", node, made=made)[0].value
        update = ast.copy_location(ast.AugAssign(ast.Name("<old>", ast.Store()), made.op, made.value), node)
        text = f"if {number} in known:\n old = known.pop({number})\n update\n target = old\nelse: made"
        return _parsed(text, node, update=[update], target=made.target, made=[made])[0]
