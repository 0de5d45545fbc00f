"""Splits a function into a skeleton, which Python runs, and the pieces between Python's statements, as functions.

y = x * 2                 if piece0.is_on: (y,) = piece0(x)
print(y)         =>       else: y = x * 2
                          print(y)
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import NamedTuple

from ..trace.splitter import Cut
from ..tracebacks import PIECE_SUFFIX
from .hoisting import UNBOUND_MARK, Hoisted, Unsplittable, dispatch_callee, has_work, sees_frame, unused_names
from .liveness import LOOPS, Liveness, Names, assigned_in, blocks_of, bound_by, nodes_in, read_in
from .snippets import parsed
from .syntax import Syntax, compiled_like, compiled_with_syntax


class Split(NamedTuple):
    """Holds the code of a split function. The skeleton has a free variable for each piece, gate and its owner."""

    skeleton: CodeType
    pieces: dict[str, CodeType]
    gates: dict[str, tuple[int, list[str]]]  # each chooses how one loop runs, and has its line and its pieces
    owner: str


def split(syntax: Syntax, cut: Cut) -> Split | None:
    try:
        return _Outliner(syntax, Hoisted(syntax, cut)).result()
    except Unsplittable:
        return None


def with_helpers(syntax: Syntax, names: set[str]) -> Split | None:
    """Gives a skeleton with no pieces, which differs from the function only in calling these through dispatchers."""
    tree = copy.deepcopy(syntax.tree)
    nodes = nodes_in(tree.body)
    owner = next(unused_names(nodes, syntax))
    calls = [x for x in nodes if isinstance(x, ast.Call) and getattr(x.func, "id", "") in names]
    if not calls or sees_frame(nodes):
        return None
    for call in calls:
        dispatch_callee(call, owner)
    code = compiled_like(ast.fix_missing_locations(tree), syntax.imports, syntax.code, [owner])
    return Split(code.replace(co_qualname=syntax.code.co_qualname), {}, {}, owner)


def _listed(names: Iterable[str]) -> str:
    return f"({''.join(f'{name}, ' for name in names)})"


def _or_unbound(name: str, holder: str) -> list[str]:
    return [f"try: {holder} = {name}", f"except NameError: {holder} = {UNBOUND_MARK}"]


def _surely_bound(statement: ast.stmt) -> Names:
    match statement:
        case ast.Assign(targets):
            return Names().union(*map(bound_by, targets))
        case ast.AugAssign(target) | ast.AnnAssign(target, _, ast.expr()):
            return bound_by(target)
        case ast.If(_, body, orelse):
            return Names().union(*map(_surely_bound, body)) & Names().union(*map(_surely_bound, orelse))
    return Names()


class _Outliner:
    def __init__(self, syntax: Syntax, hoisted: Hoisted) -> None:
        self.syntax, self.hoisted, self.tree = syntax, hoisted, hoisted.tree
        self.liveness = Liveness(self.tree.body, syntax.captured)
        self.pieces: dict[str, CodeType] = {}
        self.gates: dict[str, tuple[int, list[str]]] = {}
        self._conditions: list[str] = []  # for a piece to run, besides being on
        nodes = list(ast.walk(self.tree))
        self.declarations = [x for x in syntax.statements if isinstance(x, ast.Global | ast.Nonlocal)]
        self.unbindable = assigned_in(x for x in nodes if isinstance(x, ast.Delete)).union(
            x.name for x in nodes if isinstance(x, ast.ExceptHandler) and x.name
        )

    def result(self) -> Split:
        arguments = Names(node.arg for node in ast.walk(self.tree.args) if isinstance(node, ast.arg))
        self.tree.body = self._block(self.tree.body, arguments & self.hoisted.variables)
        syntax, free = self.syntax, [*self.pieces, *self.gates, self.hoisted.owner]
        code = compiled_like(ast.fix_missing_locations(self.tree), syntax.imports, syntax.code, free)
        return Split(code.replace(co_qualname=syntax.code.co_qualname), self.pieces, self.gates, self.hoisted.owner)

    def _runs(self, body: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
        run: list[ast.stmt] = []
        for statement in body:
            if statement in self.hoisted.first_in_piece:
                yield from filter(None, [run])
                run = []
            if statement in self.hoisted.kept:
                yield from filter(None, [run, [statement]])
                run = []
            elif statement in self.hoisted.last_in_piece:
                yield [*run, statement]
                run = []
            else:
                run.append(statement)
        yield from filter(None, [run])

    def _block(self, body: list[ast.stmt], bound: Names) -> list[ast.stmt]:
        made: list[ast.stmt] = []
        for run in self._runs(body):
            used_up = sorted(read_in(run) & self.hoisted.temporaries) if not blocks_of(run[0]) else []
            is_kept, after = run[0] in self.hoisted.kept, bound.union(*map(_surely_bound, run))
            pieces_before = len(self.pieces)
            for block in blocks_of(run[0]) if is_kept else ():
                self._inner_block(run[0], block, bound)
            if run[0] in self.hoisted.as_written:
                made += self._gated(run[0], list(self.pieces)[pieces_before:])
            elif is_kept or not any(map(has_work, run)):
                made += run
            else:
                is_last = body is self.tree.body and run[-1] is body[-1]
                made += self._outlined(run, bound - self.unbindable, after - self.unbindable, is_last)
            made += parsed(f"{' = '.join(used_up)} = None" if used_up else "", run[-1].lineno)
            bound = after
        return made

    def _gated(self, loop: ast.stmt, pieces: list[str]) -> list[ast.stmt]:
        """Puts the loop beside its copy as written, under a gate that counts its turns and chooses between the two."""
        self.gates[gate := self.hoisted.new_name()] = loop.lineno, pieces
        for inner in [node for node in ast.walk(loop) if isinstance(node, LOOPS) and node in self.hoisted.kept]:
            inner.body[:0] = parsed(f"{gate}.turns += 1", inner.lineno)
        text = f"if {gate}.lets_in(): in_pieces\nelse: as_written"
        return parsed(text, loop.lineno, in_pieces=[loop], as_written=[self.hoisted.as_written[loop]])

    def _inner_block(self, statement: ast.stmt, block: list[ast.stmt], bound: Names) -> None:
        if isinstance(statement, ast.For) and block is statement.body:
            bound |= bound_by(statement.target)
        managers, outer = self.hoisted.managers.get(statement, []), self._conditions
        self._conditions = [*outer, *managers]
        tests = "\n".join(f"{name} = {self.hoisted.owner}.lets_errors_pass({name})" for name in managers)
        block[:] = [*parsed(tests, statement.lineno), *self._block(block, bound)]
        self._conditions = outer

    def _outlined(self, run: list[ast.stmt], before: Names, after: Names, is_last: bool) -> list[ast.stmt]:
        """Makes a piece of the run, and gives its call. `before` and `after` are the variables sure to have a value."""
        hoisted, name = self.hoisted, self.hoisted.new_name()
        always_returns = is_last or isinstance(run[-1], ast.Return)
        assigned = assigned_in(run) & hoisted.variables
        needed = self.syntax.captured if always_returns else self.liveness.after[run[-1]]
        outputs, body = sorted(assigned & needed), copy.deepcopy(run)
        if assigned_in(x for x in nodes_in(run) if isinstance(x, ast.Delete)) & {*outputs}:
            raise Unsplittable
        inputs = sorted((read_in(run) | assigned) & self.liveness.before[run[0]] & hoisted.variables)
        inputs = [x for x in inputs if x in read_in(run) or x not in Names().union(*map(_surely_bound, run))]
        holders = {x: hoisted.new_name() for x in [*inputs, *outputs]}
        given = [x if x in before else holders[x] for x in inputs]
        found = [x if x in after else holders[x] for x in outputs]
        call = [line for x in inputs if x not in before for line in _or_unbound(x, holders[x])]
        first = [f"if {x} is {UNBOUND_MARK}: del {x}" for x in inputs if x not in before]
        last = [line for x in outputs if x not in after for line in _or_unbound(x, holders[x])]
        returns = [x for x in nodes_in(body) if isinstance(x, ast.Return)]
        if always_returns and not outputs:
            call.append(f"return {name}{_listed(given)}")
        elif returns:
            if assigned & self.syntax.captured:
                raise Unsplittable
            for leaving in returns:
                leaving.value = ast.Tuple([ast.Constant(True), leaving.value or ast.Constant(None)], ast.Load())
            last.append(f"return False, {_listed(found)}")
            outcome = hoisted.new_name()
            call += [f"{outcome} = {name}{_listed(given)}", f"if {outcome}[0]: return {outcome}[1]"]
            call += [f"{_listed(found)} = {outcome}[1]", f"del {outcome}"]
        else:
            last.append(f"return {_listed(found)}")
            call.append(f"{_listed(found)} = {name}{_listed(given)}")
        call += [f"if {holders[x]} is not {UNBOUND_MARK}: {x} = {holders[x]}" for x in outputs if x not in after]
        call += [f"del {holder}" for holder in holders.values() if holder in (*given, *found)]
        line, test = run[0].lineno, " and ".join([f"{name}.is_on", *self._conditions])
        body = [*parsed("\n".join(first), line), *body, *parsed("\n".join(last), run[-1].lineno)]
        self.pieces[name] = self._compiled(inputs, body)
        return parsed(f"if {test}: call\nelse: run", line, call=parsed("\n".join(call), line), run=run)

    def _compiled(self, inputs: list[str], body: list[ast.stmt]) -> CodeType:
        (tree,) = parsed(f"def piece({', '.join(inputs)}): pass", self.tree.lineno)
        tree.name, tree.end_lineno = self.syntax.code.co_name, self.tree.end_lineno
        tree.body = [*copy.deepcopy(self.declarations), *body]
        return compiled_with_syntax(ast.fix_missing_locations(tree), self.syntax, PIECE_SUFFIX)
