"""Works out which of a function's variables may still be read, at each place where paths meet."""

import ast
from collections.abc import Iterable
from typing import Any

Loop = ast.For | ast.While
LOOPS = (ast.For, ast.While)
Names = frozenset[str]
_CONSUMERS = ("sum", "min", "max", "any", "all", "list", "tuple", "set", "frozenset", "dict", "sorted")
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def nodes_in(nodes: Iterable[ast.AST]) -> list[Any]:
    return [inner for node in nodes for inner in ast.walk(node)]


def blocks_of(statement: ast.stmt) -> list[list[ast.stmt]]:
    """Gives the blocks directly within a statement, unless they belong to another function or a class."""
    parts = [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    found = (getattr(part, field, None) for part in parts for field in ("body", "orelse", "finalbody"))
    return [] if isinstance(statement, SCOPES) else [block for block in found if block]


def statements_in(body: list[ast.stmt]) -> list[ast.stmt]:
    """Gives the statements of a block at all depths, each before those within it."""
    return [x for own in body for x in [own, *(x for block in blocks_of(own) for x in statements_in(block))]]


def block_of(statement: ast.stmt, body: list[ast.stmt]) -> list[ast.stmt]:
    """Gives the block in which the statement stands: the body, or one within that."""
    return next(x for x in [body, *(x for outer in statements_in(body) for x in blocks_of(outer))] if statement in x)


def jumps_out(node: ast.AST) -> bool:
    """Says whether it holds a `break` or a `continue` of a loop around it."""
    inner = node.orelse if isinstance(node, LOOPS) else ast.iter_child_nodes(node)
    return isinstance(node, ast.Break | ast.Continue) or any(map(jumps_out, inner))


def read_in(nodes: Iterable[ast.AST]) -> Names:
    found = (x for x in nodes_in(nodes) if not isinstance(getattr(x, "ctx", None), ast.Store))
    names = (x.target if isinstance(x, ast.AugAssign) else x for x in found)
    return frozenset(name.id for name in names if isinstance(name, ast.Name))


def assigned_in(nodes: Iterable[ast.AST], with_changed: bool = False) -> Names:
    """Gives the variables that are assigned. `with_changed` adds those that are indexed, or have attributes used."""
    found = nodes_in(nodes)
    names = [x for x in found if isinstance(x, ast.Name) and not isinstance(x.ctx, ast.Load)]
    owners = [x.value for x in found if with_changed and isinstance(x, ast.Attribute | ast.Subscript)]
    defined = [x.name for x in found if isinstance(x, ast.FunctionDef)]
    return frozenset([*defined, *(x.id for x in [*names, *owners] if isinstance(x, ast.Name))])


def lasting_scopes(body: list[ast.stmt]) -> list[ast.AST]:
    """Gives the functions, classes and generators that the body makes and does not use up at once."""
    nodes = nodes_in(body)
    calls = [x for x in nodes if isinstance(x, ast.Call) and getattr(x.func, "id", "") in _CONSUMERS]
    used_up = {argument for call in calls for argument in call.args[:1] if isinstance(argument, ast.GeneratorExp)}
    keys = {x.value for call in calls if call.func.id != "dict" for x in call.keywords if x.arg == "key"}  # type: ignore[attr-defined]
    return [x for x in nodes if isinstance(x, (*SCOPES, ast.GeneratorExp)) and x not in used_up and x not in keys]


def read_later(body: list[ast.stmt]) -> Names:
    """Gives the names in the scopes that may outlast the statement that makes them."""
    kept = lasting_scopes(body)
    return read_in(kept) | assigned_in(kept)


def bound_by(target: ast.expr) -> Names:
    if isinstance(target, ast.Tuple | ast.List):
        return frozenset().union(*map(bound_by, target.elts))
    return frozenset([target.id] if isinstance(target, ast.Name) else ())


class Liveness:
    def __init__(self, body: list[ast.stmt], captured: Iterable[str]) -> None:
        self.after: dict[ast.AST, Names] = {}
        self.before: dict[ast.AST, Names] = {}
        self.at_head: dict[ast.AST, Names] = {}  # of a loop
        self.after_error: dict[ast.Try | ast.TryStar | ast.With, Names] = {}  # that is raised within one of these
        self.captured = self._always = frozenset(captured)
        self._block(body, frozenset(), frozenset(), frozenset())

    def _block(self, body: list[ast.stmt], live: Names, at_break: Names, at_continue: Names) -> Names:
        for statement in reversed(body):
            self.after[statement] = live = live | self._always
            self.before[statement] = live = self._before(statement, live, at_break, at_continue)
        return live

    def _before(self, statement: ast.stmt, live: Names, at_break: Names, at_continue: Names) -> Names:
        match statement:
            case ast.Assign(targets=targets):
                return live.difference(*map(bound_by, targets)) | read_in([statement])
            case ast.Return() | ast.Raise():
                return read_in([statement])
            case ast.Break() | ast.Continue():
                return at_break if isinstance(statement, ast.Break) else at_continue
            case ast.If(test, body, orelse):
                return read_in([test]).union(*(self._block(arm, live, at_break, at_continue) for arm in (body, orelse)))
            case ast.For() | ast.While():
                return self._before_loop(statement, live, self._block(statement.orelse, live, at_break, at_continue))
            case ast.Try() | ast.TryStar():
                final = self._block(statement.finalbody, frozenset(), at_break, at_continue)
                handled = (self._block(handler.body, live, at_break, at_continue) for handler in statement.handlers)
                kinds = read_in(handler.type for handler in statement.handlers if handler.type)
                self.after_error[statement] = final.union(kinds, *handled)
            case ast.With():
                self.after_error[statement] = live
        # A `try` or a `with` may go from anywhere in it to anywhere else.
        outer, self._always = self._always, self._always | live | at_break | at_continue | read_in([statement])
        for block in blocks_of(statement):
            self._block(block, live, at_break, at_continue)
        self._always = outer
        may_jump = hasattr(statement, "body") or hasattr(statement, "cases")
        return live | read_in([statement]) | (at_break | at_continue if may_jump else frozenset())

    def _before_loop(self, loop: Loop, after: Names, at_end: Names) -> Names:
        head = at_end | self._always | read_in([loop.test] if isinstance(loop, ast.While) else [loop.target])
        for _ in range(2):  # the second pass sees what the first found to be live at the head
            inside = self._block(loop.body, head, after, head)
            head |= inside - bound_by(loop.target) if isinstance(loop, ast.For) else inside
        self.at_head[loop] = head
        return head | read_in([loop.iter] if isinstance(loop, ast.For) else [])
