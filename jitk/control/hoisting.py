"""Rewrites a function so that each thing that Python must do is a statement of its own, in the same order of events.

                                    t0 = x * 2
y = np.exp(echo(x * 2)) + 1   =>    t1 = echo(t0)       # kept for Python
                                    y = np.exp(t1) + 1
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator
from itertools import count
from typing import Any

from ..trace.splitter import Cut, Span
from .liveness import (
    LOOPS,
    SCOPES,
    Liveness,
    Names,
    assigned_in,
    blocks_of,
    jumps_out,
    lasting_scopes,
    nodes_in,
    read_in,
)
from .managers import keep_manager
from .snippets import parsed
from .syntax import Syntax, span_of

SEES_FRAME = {"locals", "vars", "dir", "eval", "exec", "breakpoint", "set_trace", "currentframe", "f_locals"}
_RESIZING = {"append", "extend", "insert", "add", "pop", "update", "setdefault", "clear", "remove", "discard"}
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# These bind or unbind names in ways of their own.
_BINDERS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom, ast.Delete, ast.Match)
# These evaluate each operand once, from left to right.
_PLAIN = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.Attribute, ast.Subscript, ast.Tuple, ast.List)

_WORK = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.AugAssign, ast.Subscript, *LOOPS)
# Goes in and out of a piece for a variable that has no value. Any code can name it, and no user's variable holds it.
UNBOUND_MARK = "TabError"
_Slot = tuple[Any, Any]  # a node's fields or a list, and a key


class Unsplittable(Exception):
    """Signals that the function cannot be split at this cut."""


def _last_name(node: ast.AST) -> str:
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        return str(node.slice.value)
    return getattr(node, "id", "") or getattr(node, "attr", "")


def sees_frame(nodes: list[ast.AST]) -> bool:
    return not SEES_FRAME.isdisjoint(map(_last_name, nodes))


def unused_names(nodes: list[ast.AST], syntax: Syntax) -> Iterator[str]:
    taken = {*map(_last_name, nodes), *syntax.variables}
    return (name for number in count() if (name := f"jitk{number}") not in taken)


def dispatch_callee(call: ast.Call, owner: str) -> None:
    """Has the skeleton, whose variable is `owner`, say what is to be called."""
    call.func = parsed(f"{owner}.dispatcher_of(callee)", call.func.lineno, callee=call.func)[0].value


def _resized_by(node: ast.AST) -> str:
    """Gives the name of the container, if the node is a statement that may add an item or remove one."""
    match node:
        case ast.Expr(ast.Call(ast.Attribute(owner, method))) if method in _RESIZING:
            return _last_name(owner)
        case ast.Assign([ast.Subscript(owner)]) | ast.AugAssign(owner, ast.Add(), ast.List()):
            return _last_name(owner)
    return ""


def is_path(node: ast.expr) -> bool:
    return is_path(node.value) if isinstance(node, ast.Attribute) else isinstance(node, ast.Name | ast.Constant)


def _is_for_python(node: ast.expr) -> bool:
    """Says whether it is text, or something else that a replay would not make."""
    left = node.left if isinstance(node, ast.BinOp) else getattr(getattr(node, "func", None), "value", None)
    is_text = isinstance(node, ast.JoinedStr) or (isinstance(left, ast.Constant) and type(left.value) is str)
    return is_text or isinstance(node, ast.GeneratorExp)


def _holding(inner: Span | None, nodes: list[Any]) -> list[Any]:
    """Gives the statements and expressions that a span lies in, the outermost first."""
    if not inner:
        return []
    spans = ((node, span_of(node)) for node in nodes if isinstance(node, ast.stmt | ast.expr))
    return [node for node, span in spans if span[:2] <= inner[:2] and inner[2:] <= span[2:]]


def _acts(statement: ast.stmt) -> bool:
    """Says whether the statement does more than pass variables into a piece or out of it."""
    stores = (x for x in ast.walk(statement) if isinstance(getattr(x, "ctx", None), ast.Store))
    if any(isinstance(node, ast.Name) and node.id == UNBOUND_MARK for node in ast.walk(statement)):
        return False
    return has_work(statement) or (not isinstance(statement, ast.Return) and any(stores))


def has_work(statement: ast.stmt) -> bool:
    return any(isinstance(node, _WORK) for node in ast.walk(statement))


class Hoisted:
    """Holds the rewritten function as `tree`. Its statements that are not `kept` may go into pieces."""

    def __init__(self, syntax: Syntax, cut: Cut) -> None:
        self.tree = copy.deepcopy(syntax.tree)
        self.variables = set(syntax.variables)
        self.temporaries: set[str] = set()
        self.managers: dict[ast.stmt, list[str]] = {}  # the variables that hold those of each `with`
        self.kept: set[ast.stmt] = set()
        self.as_written: dict[ast.stmt, ast.stmt] = {}  # a copy of each outermost loop that was taken apart
        self.first_in_piece: set[ast.stmt] = set()
        self.last_in_piece: set[ast.stmt] = set()
        nodes = nodes_in(self.tree.body)
        self._names = unused_names(nodes, syntax)
        self.owner = self.new_name()  # of the `Skeleton`
        self._captured = syntax.captured
        self._parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        self._marked: set[ast.AST] = set()
        self._tainted: set[ast.AST] = set()  # the marked nodes, and those around them
        self._helper_calls: set[ast.AST] = set()
        self._block: list[ast.stmt] = []
        self._check(nodes)
        self._rename_in_comprehensions(nodes)
        if cut.starts_piece or cut.ends_piece:
            self._mark_boundary(cut, nodes)
        else:
            self._mark_cut(cut, nodes)
        self._mark_what_pieces_cannot_hold(nodes, cut.grown)
        solver = _holding(cut.solver, nodes)
        self._after_error = Liveness(self.tree.body, ()).after_error
        self.tree.body = self._flattened(self.tree.body, frozenset(self._captured), False)
        if solver and isinstance(solver[-1], ast.Call):
            self._hand_over(solver[-1])

    def new_name(self) -> str:
        return next(self._names)

    def _check(self, nodes: list[ast.AST]) -> None:
        inner = nodes_in(node for node in nodes if isinstance(node, SCOPES))
        if sees_frame(nodes) or any(isinstance(x, ast.Nonlocal) for x in inner):
            raise Unsplittable

    def _rename_in_comprehensions(self, nodes: list[ast.AST]) -> None:
        """Renames the variables of comprehensions, so that none is taken for the function's own."""
        for node in reversed(nodes):
            if isinstance(node, _COMPREHENSIONS) and not any(isinstance(x, ast.Lambda) for x in ast.walk(node)):
                own = assigned_in(clause.target for clause in node.generators)
                names = {name: f"{name}_{self.new_name()}" for name in own}
                outside = set(ast.walk(node.generators[0].iter))
                for name in ast.walk(node):
                    if isinstance(name, ast.Name) and name not in outside:
                        name.id = names.get(name.id, name.id)

    # What Python must do

    def _around(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            yield (node := self._parents[node])

    def _mark(self, node: ast.AST) -> None:
        self._marked.add(node)
        self._tainted.update([node], self._around(node))
        while isinstance(parent := self._parents.get(node), ast.Attribute) and is_path(parent):
            node = parent  # no part of a callee's name is hoisted, so the call is Python's
        if isinstance(parent, ast.Call) and parent.func is node:
            self._mark(parent)

    def _mark_boundary(self, cut: Cut, nodes: list[Any]) -> None:
        """Puts the statement of the cut at an end of a piece's own block, unless it is there already."""
        if not (statements := [node for node in _holding(cut.span, nodes) if isinstance(node, ast.stmt)]):
            raise Unsplittable
        statement, body = statements[-1], self.tree.body
        if statement in body:
            before, after = body[: body.index(statement)], body[body.index(statement) + 1 :]
            if not (cut.starts_piece and any(map(_acts, before))) and not (cut.ends_piece and any(map(_acts, after))):
                raise Unsplittable
        self._tainted.update(self._around(statement))
        self.first_in_piece.update([statement] * cut.starts_piece)
        self.last_in_piece.update([statement] * cut.ends_piece)

    def _mark_cut(self, cut: Cut, nodes: list[Any]) -> None:
        found = [node for node in nodes if _resized_by(node) in cut.grown] + _holding(cut.span, nodes)[-1:]
        if not found:
            raise Unsplittable
        if isinstance(call := found[-1], ast.Call) and is_path(call.func):
            callee = ast.dump(call.func)
            if cut.is_in_helper or not (cut.uses_numpy or cut.solver):
                calls = (x for x in nodes if isinstance(x, ast.Call) and not self._in_loop(x))
                found += [x for x in calls if ast.dump(x.func) == callee]
            self._helper_calls.update(found if cut.is_in_helper or cut.is_draw else ())
        for node in found:
            self._mark(node.value if isinstance(node, ast.Expr) else node)

    def _in_loop(self, node: ast.AST) -> bool:
        """Says whether it is in a loop that may yet be compiled whole."""
        return any(isinstance(outer, LOOPS) and outer not in self._tainted for outer in self._around(node))

    def _mark_what_pieces_cannot_hold(self, nodes: list[ast.AST], grown: Names) -> None:
        lasting = set(lasting_scopes(self.tree.body))
        for node in nodes:
            is_closure = node in lasting and bool(read_in([node]) & self._captured)
            is_super = isinstance(node, ast.Name) and node.id == "super"
            if self._in_loop(node):
                is_local = isinstance(node, ast.Delete) and not assigned_in([node]) & self._captured
                if is_closure or is_super or (isinstance(node, _BINDERS) and not is_local):
                    raise Unsplittable
            elif is_closure or isinstance(node, (*_BINDERS, ast.Lambda, ast.Global, ast.Nonlocal)):
                self._mark(node)
            elif isinstance(node, ast.Attribute) and node.attr == "resize":
                self._mark(node)  # it counts the references to its array
            elif is_super:
                self._mark(next(x for x in self._around(node) if isinstance(x, ast.stmt)))
                self.kept.update(x for x in self._around(node) if isinstance(x, ast.stmt) and not blocks_of(x))
        # A list that grows with each step or each call would need a new trace for each.
        steps = (x for x in nodes if isinstance(x, ast.Expr) and any(isinstance(y, LOOPS) for y in self._around(x)))
        grown |= {_resized_by(statement) for statement in steps if not self._in_loop(statement)} - {"", "np"}
        for node in nodes:
            is_read = isinstance(getattr(node, "ctx", None), ast.Load)
            if is_read and _last_name(node) in grown and not self._in_loop(node):
                self._mark(self._parents[node])

    # Statements

    def _flattened(self, body: list[ast.stmt], exposed: Names, is_repeated: bool) -> list[ast.stmt]:
        """Rewrites a block. Closures, or whatever runs after an error, may read the `exposed` variables any time."""
        outer, self._block = self._block, []
        for statement in body:
            is_exposed, blocks = bool(assigned_in([statement]) & exposed), blocks_of(statement)
            # Each way through a branch would need its own replay, and the steps would take turns between them.
            is_opened = jumps_out(statement) or (is_repeated and isinstance(statement, ast.If))
            if statement in self._tainted or is_opened or (is_exposed and blocks):
                if isinstance(statement, LOOPS) and statement not in self._tainted:
                    raise Unsplittable
                declares = any(isinstance(node, ast.Global | ast.Nonlocal) for node in ast.walk(statement))
                if isinstance(statement, LOOPS) and not (is_repeated or declares):
                    self.as_written[statement] = copy.deepcopy(statement)
                self._take_apart(statement, exposed, is_repeated)
            else:
                self._block.append(statement)
            if is_exposed:
                self.last_in_piece.add(statement)
        flat, self._block = self._block, outer
        return flat

    def _take_apart(self, statement: Any, exposed: Names, is_repeated: bool) -> None:
        if isinstance(statement, ast.Try | ast.TryStar):
            exposed |= self._after_error[statement]
        for item in statement.items if isinstance(statement, ast.With) else ():
            # A piece that raises loses its variables, so none runs under a manager that may swallow the error.
            self.managers.setdefault(statement, []).append(name := self.new_name())
            keep_manager(item, name)
        if isinstance(statement, ast.While) and not statement.orelse and not is_path(statement.test):
            leave = ast.copy_location(ast.If(statement.test, [ast.Pass()], [ast.Break()]), statement.test)
            statement.test, statement.body = ast.Constant(True), [leave, *statement.body]
        for block in blocks_of(statement):
            block[:] = self._flattened(block, exposed, is_repeated or isinstance(statement, LOOPS))
        field = "test" if isinstance(statement, ast.If) else "value"
        value, is_free = getattr(statement, field, None), False
        if isinstance(statement, ast.If) and isinstance(statement.body[0], ast.Delete):
            value = None  # as at the head of a piece, whose test must see the mark of an unbound variable
        if value and statement not in self.kept and self._value_comes_first(statement):
            others = (child for child in ast.iter_child_nodes(statement) if child is not value)
            is_free = field == "value" and statement not in self._marked and self._tainted.isdisjoint(others)
            value = self._residual(value)
            is_free &= value not in self._marked
            setattr(statement, field, value if is_free or value in self._marked else self._hoisted(value))
        self._block.append(statement)
        if not is_free:
            self.kept.add(statement)

    def _value_comes_first(self, statement: Any) -> bool:
        head = statement.test if isinstance(statement, ast.If) else statement
        has_walrus = any(isinstance(node, ast.NamedExpr) for node in ast.walk(head))
        return not has_walrus and (not isinstance(statement, ast.AugAssign) or self._is_stable(statement.target))

    # Expressions

    def _is_stable(self, node: ast.expr) -> bool:
        is_variable = isinstance(node, ast.Name) and node.id in self.variables
        return is_variable or isinstance(node, ast.Constant)

    def _hoisted(self, node: ast.expr) -> ast.expr:
        if self._is_stable(node):
            return node
        self.variables.add(name := self.new_name())
        self.temporaries.add(name)
        self._block.append(statement := ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], node), node))
        if node in self._marked or _is_for_python(node):
            self.kept.add(statement)
        return ast.copy_location(ast.Name(name, ast.Load()), node)

    def _residual(self, node: ast.expr) -> ast.expr:
        """Hoists Python's parts out of the expression, and gives the rest. If that is marked, it is Python's too."""
        if node not in self._tainted:
            return node
        slots = list(self._operands(node))
        operands = [holder[key] for holder, key in slots]
        is_chain = isinstance(node, ast.Compare) and len(node.ops) > 1
        has_double_star = not all(keyword.arg for keyword in getattr(node, "keywords", ()))
        is_unpacked = has_double_star or any(isinstance(x, ast.Starred) for x in operands)
        if not isinstance(node, _PLAIN) or is_chain or is_unpacked:
            self._marked.add(node)
        else:
            is_marked = node in self._marked
            wanted = [x in self._tainted or (is_marked and not (is_path(x) or _is_for_python(x))) for x in operands]
            last = max((at for at, is_wanted in enumerate(wanted) if is_wanted), default=-1)
            for at, (holder, key) in enumerate(slots[: last + 1]):
                value = self._residual(holder[key])
                stays = at == last and (value in self._marked) == is_marked
                holder[key] = value if stays else self._hoisted(value)
        if node in self._helper_calls and isinstance(node, ast.Call):
            dispatch_callee(node, self.owner)
        return node

    def _hand_over(self, call: ast.Call) -> None:
        """Lets the skeleton replace each function among the call's arguments with a compiled one."""

        def handed(argument: ast.expr) -> Any:
            return parsed(f"{self.owner}.handed(argument)", argument.lineno, argument=argument)[0].value

        call.args = [x if isinstance(x, ast.Starred) else handed(x) for x in call.args]
        for keyword in call.keywords:
            keyword.value = handed(keyword.value) if keyword.arg else keyword.value

    def _operands(self, node: ast.AST) -> Iterator[_Slot]:
        """Yields the operands in the order of their evaluation. A callee's name stays where it is called."""
        for field, value in ast.iter_fields(node):
            holder: Any = value if isinstance(value, list) else vars(node)
            for key in range(len(value)) if isinstance(value, list) else [field]:
                child = holder[key]
                if field == "func" and is_path(child):
                    continue
                is_index = isinstance(child, ast.Slice) or (field == "slice" and isinstance(child, ast.Tuple))
                if is_index or isinstance(child, ast.keyword) or (field == "func" and isinstance(child, ast.Attribute)):
                    yield from self._operands(child)
                elif isinstance(child, ast.expr):
                    yield holder, key
