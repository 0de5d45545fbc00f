"""Branches, jumps and loops: the paths through a region, and the variables that each has."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple

from ..codegen.flow.ir import Block, If, Jump, Loop, Move, Scope
from ..codegen.graph.dtypes import BOOL
from ..codegen.graph.nodes import Node, Origin
from ..trace.region_arrays import Region
from .forms import Form, Place, are_numbers, selected
from .liveness import Liveness
from .operations import EXITS
from .scalars import UNBOUND, refuse
from .sequences import Counted

VALUE = "<value>"  # among the variables of a path: that of the expression or the call that it is in
_MOST_PASSES = 12

Variables = dict[str, Any]


class Unreachable(BaseException):
    """The path has jumped, or has ended."""


class Edge(NamedTuple):
    block: Block  # what is added to it runs at the end of the path
    variables: Variables


@dataclass
class Target:
    scope: Scope
    live: Iterable[str]
    edges: list[Edge] = field(default_factory=list)
    is_jumped_to: bool = False


@dataclass
class Frame:
    code: CodeType
    liveness: Liveness
    own: set[str]  # the names that are variables of it
    variables: Variables
    free: Mapping[str, Any]
    globals: Any
    returns: Target = field(default_factory=lambda: Target(Scope("done", []), [VALUE]))
    loops: list[tuple[Target, Target]] = field(default_factory=list)  # where `break` and `continue` go
    line: int = 0


class Paths:
    def __init__(self, region: Region, frame: Frame, kinds: dict[tuple[ast.AST, str], dict[Any, Any]]) -> None:
        self.region, self.frames = region, [frame]
        self.forks = 0  # how often paths have parted so far
        self._kinds = kinds  # that each loop's variables had when it was last traced

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    def now(self) -> int:
        return len(self.region.graph.nodes)

    def edge(self, live: Iterable[str]) -> Edge:
        self.frame.variables = variables = {name: x for name, x in self.frame.variables.items() if name in live}
        self.region.settle()
        self.region.block.append(end := Scope("end", []))
        return Edge(end.body, dict(variables))

    def jump(self, target: Target) -> Unreachable:
        target.edges.append(self.edge(target.live))
        target.is_jumped_to = True
        self.region.block.append(Jump(target.scope))
        return Unreachable()

    def attempt(self, block: Block, run: Callable[[], object]) -> bool:
        """Says whether the path goes on after it."""
        with self.region.inside(block):
            frames, depth = len(self.frames), self.region.trace.depth
            try:
                run()
                return True
            except Unreachable:
                return False
            except EXITS as error:
                self.region.note_exit(error)
                self.region.require(self.region.graph.const(False, BOOL))
                self.frames[frames:], self.region.trace.depth, self.frame.variables = [], depth, {}
                return False

    def meet(self, edges: list[Edge], since: int) -> Variables:
        if not edges:
            raise Unreachable
        variables, moves = {}, [Move([], []) for _ in edges]
        for name in dict.fromkeys(name for edge in edges for name in edge.variables):
            values, form = [edge.variables.get(name, UNBOUND) for edge in edges], Form(self.region, since)
            for value in values:
                form.absorb(value)
            place = Place(form, name.strip("<>"))
            for edge, move, value in zip(edges, moves, values, strict=True):
                with self.region.inside(edge.block):
                    place.fill(value, move)
            variables[name] = place.value
        for edge, move in zip(edges, moves, strict=True):
            edge.block.append(move)
        return variables

    def within(self, target: Target, run: Callable[[], object]) -> None:
        """Runs a scope, and goes on from the end of it."""
        since = self.now()
        goes_on = self.attempt(target.scope.body, run)
        self.region.block.append(target.scope)
        if target.is_jumped_to and goes_on:
            with self.region.inside(target.scope.body):
                target.edges.append(self.edge(target.live))
        if target.is_jumped_to or not goes_on:
            self.frame.variables = self.meet(target.edges, since)

    def fork(
        self, condition: Node, arms: tuple[Callable[[], object], Callable[[], object]], live: Iterable[str]
    ) -> None:
        region, frame = self.region, self.frame
        region.settle()
        region.has_scalar_logic, self.forks = True, self.forks + 1
        before, since, blocks, ends = frame.variables, self.now(), (Block(), Block()), []
        for block, arm in zip(blocks, arms, strict=True):
            frame.variables = dict(before)
            if self.attempt(block, arm):
                with region.inside(block):
                    ends.append((block, self.edge(live)))
        self.forks += 1
        if len(ends) == 1:  # the rest of the path needs no braces, and keeps its values
            region.block += [
                If(condition, *(Block() if x is ends[0][0] else x for x in blocks)),
                Scope("rest", ends[0][0]),
            ]
            frame.variables = ends[0][1].variables
        elif (
            len(ends) == 2
            and all(len(block) == 1 for block in blocks)
            and (chosen := self._selected(condition, [e for _, e in ends])) is not None
        ):
            frame.variables = chosen
        else:
            region.block.append(If(condition, *blocks))
            frame.variables = self.meet([edge for _, edge in ends], since)

    def _selected(self, condition: Node, edges: list[Edge]) -> Variables | None:
        """Arms that only compute numbers need no branch, unless that is much work."""
        first, second = (edge.variables for edge in edges)
        changed = [name for name in first if first[name] is not second.get(name)]
        if first.keys() != second.keys() or not all(are_numbers(first[name], second[name]) for name in changed):
            return None
        if any(node.op.cost > 2 for node in self.region.graph.nodes[condition.time + 1 :]):
            return None
        return first | {name: selected(self.region, condition, first[name], second[name]) for name in changed}

    def choose(self, condition: Node | bool, chosen: Callable[[], Any], other: Callable[[], Any]) -> Any:
        if not isinstance(condition, Node):
            return chosen() if condition else other()
        frame = self.frame

        def arm(compute: Callable[[], Any]) -> Callable[[], None]:
            return lambda: (lambda value: frame.variables.update({VALUE: value}))(compute())

        self.fork(condition, (arm(chosen), arm(other)), {*frame.own, *frame.variables, VALUE})
        return frame.variables.pop(VALUE)

    def repeat(
        self,
        statement: ast.AST,
        assigned: Iterable[str],
        sequence: Counted | None,
        step: Callable[[Any, Target], object],
        after: Callable[[], object],
    ) -> None:
        """Traces `step` until the forms of the variables that it carries stay as they are."""
        region, frame = self.region, self.frame
        region.settle()
        region.loop_count += 1
        head, entry, since = frame.liveness.at_head[statement], frame.variables, self.now()
        forms = {
            name: self._first_form(statement, name, entry.get(name, UNBOUND), since)
            for name in sorted(assigned)
            if name in head
        }
        outer = [frame.returns, *(target for pair in frame.loops for target in pair)]
        counts, origin = [len(target.edges) for target in outer], region.graph.origin
        for _ in range(_MOST_PASSES):
            places = {name: Place(form, name.strip("<>")) for name, form in forms.items()}
            inside = {name: x for name, x in entry.items() if name not in assigned} | {
                n: p.value for n, p in places.items()
            }
            leave, again, visible = (
                Target(Scope("after", []), frame.liveness.after[statement]),
                Target(Scope("next", []), forms),
                self.now(),
            )
            with region.inside(leave.scope.body):
                self._fill(places, Edge(region.block, entry))
                self._iterate(sequence, dict(inside), step, leave, again, _name_of_counter(statement), origin)
            widened = [forms[name].absorb(edge.variables.get(name, UNBOUND)) for edge in again.edges for name in forms]
            if not any(widened):
                break
            for target, count in zip(outer, counts, strict=True):
                del target.edges[count:]
        else:
            raise refuse("variables whose types keep changing")
        self._kinds |= {(statement, name): form.kinds() for name, form in forms.items()}
        for edge in again.edges:
            self._fill(places, edge)
        frame.variables = inside
        if goes_on := sequence is not None and self.attempt(leave.scope.body, after):
            with region.inside(leave.scope.body):
                leave.edges += [self.edge(leave.live)] * leave.is_jumped_to
        region.block.append(leave.scope)
        if leave.is_jumped_to or not goes_on:
            frame.variables = self.meet(leave.edges, visible)

    def _first_form(self, statement: ast.AST, name: str, value: Any, since: int) -> Form:
        form = Form(self.region, since)
        form.absorb(value)
        if are_numbers(value):
            form.generalise()
            known = self._kinds.get((statement, name), {})
            if known and next(iter(known)) in form.options:  # a helper's loop may be called with other types
                form.options = known | {k: x for k, x in form.options.items() if k not in known}
                form.absorb(value)
        return form

    def _fill(self, places: dict[str, Place], edge: Edge) -> None:
        move = Move([], [])
        with self.region.inside(edge.block):
            for name, place in places.items():
                place.fill(edge.variables.get(name, UNBOUND), move)
        edge.block.append(move)

    def _iterate(
        self,
        sequence: Counted | None,
        variables: Variables,
        step: Callable[[Any, Target], object],
        leave: Target,
        again: Target,
        name: str,
        origin: Origin | None,
    ) -> None:
        region, frame = self.region, self.frame
        frame.variables, self.forks = variables, self.forks + 1
        with self._opened(sequence, name) as loop:
            loop.is_users, loop.origin = True, origin

            def body() -> None:
                for listed, length in sequence.lists if sequence else ():
                    region.assume_within(listed.length() - length, 0, 0)
                item = sequence and (region.integer(loop.symbol) if sequence.span else sequence.item(loop.symbol))
                frame.loops.append((leave, again))
                try:
                    step(item, leave)
                finally:
                    frame.loops.pop()
                again.edges.append(self.edge(again.live))

            self.attempt(again.scope.body, body)
            region.block.append(again.scope)
        for listed, length in sequence.lists if sequence else ():
            region.assume_within(listed.length() - length, 0, 0)
        self.forks += 1

    @contextmanager
    def _opened(self, sequence: Counted | None, name: str) -> Iterator[Loop]:
        region = self.region
        if sequence is None:
            with region.inside((loop := Loop([], region.graph.origin)).body):
                yield loop
            region.block.append(loop)
        else:
            start, stop, step = sequence.span or (0, sequence.count, 1)
            with region.counting(sequence.count, name if sequence.span else "at", start, step, stop) as loop:
                yield loop


def _name_of_counter(statement: ast.AST) -> str:
    return getattr(getattr(statement, "target", None), "id", "at")
