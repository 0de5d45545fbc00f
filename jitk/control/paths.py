"""Traces the paths through a region's branches, jumps and loops, and the variables that each path has."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from math import prod
from typing import Any

from ..codegen.flow.ir import Block, If, Jump, Loop, Move, Scope
from ..codegen.graph.dtypes import BOOL
from ..codegen.graph.nodes import Node, Origin
from ..codegen.graph.sizes import bounds
from ..scoped import temporarily
from ..trace.region import Region
from .exit_points import SideExits
from .fields import Field, Fields, State
from .forms import Form, Place, are_numbers, selected
from .frames import VALUE, Catcher, Edge, Frame, Target, Unreachable, Variables
from .knowledge import Knowledge
from .scalars import EXITS, UNBOUND, Variant, kind_of, refuse
from .sequences import Counted, Remaining

_MOST_PASSES = 12


class Paths:
    def __init__(self, region: Region, frame: Frame, knowledge: Knowledge) -> None:
        self.region, self.frames = region, [frame]
        self.forks = 0  # how often paths have parted so far
        self.fields = Fields(region)
        self.exits = SideExits(region, self.frames)
        self.knowledge = knowledge
        self.catchers: list[Catcher] = []  # of the open `try` statements, the first to be asked last

    def site(self) -> tuple[Hashable, ...]:
        """Names the present point of the program, with the calls that have led to it."""
        return tuple((frame.statement, frame.expression) for frame in self.frames)

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    def now(self) -> int:
        return len(self.region.graph.nodes)

    def edge(self, live: Iterable[str]) -> Edge:
        self.frame.variables = variables = {name: x for name, x in self.frame.variables.items() if name in live}
        self.region.settle()
        self.region.block.append(end := Scope("end", []))
        return Edge(end.body, dict(variables), self.region.side_exit, self.fields.now())

    def jump(self, target: Target) -> Unreachable:
        target.edges.append(self.edge(target.live))
        target.is_jumped_to = True
        self.region.block.append(Jump(target.scope))
        return Unreachable()

    def attempt(self, block: Block, run: Callable[[], object]) -> bool:
        """Traces into the block, and says whether the path goes on. An error makes the path one for Python."""
        with self.region.inside(block):
            frames, depth = len(self.frames), self.region.trace.depth
            try:
                run()
                return True
            except Unreachable:
                return False
            except EXITS:
                self.region.require(self.region.graph.const(False, BOOL))
                self.frames[frames:], self.region.trace.depth, self.frame.variables = [], depth, {}
                return False

    @contextmanager
    def _at_the_end_of(self, edge: Edge) -> Iterator[None]:
        with temporarily(self.region, "side_exit", edge.side_exit), self.region.inside(edge.block):
            yield

    def meet(self, edges: list[Edge], since: int) -> Variables:
        """Gives the variables where these paths join. Each path moves its values into shared places."""
        if not edges:
            raise Unreachable
        merged, moves, states = {}, [Move([], []) for _ in edges], [edge.state for edge in edges]
        names: list[Any] = [*dict.fromkeys(name for edge in edges for name in edge.variables)]
        for name in [*names, *self.fields.shared_by(states)]:
            values, form = [self._value_at(edge, name) for edge in edges], Form(self.region, since, name)
            for value in values:
                form.absorb(value)
            place = Place(form, _label_of(name))
            for edge, move, value in zip(edges, moves, values, strict=True):
                with self._at_the_end_of(edge):
                    place.fill(value, move)
            merged[name] = place.value
        for edge, move in zip(edges, moves, strict=True):
            edge.block.append(move)
        return self._resume(merged, State(frozenset.intersection(*(state.made for state in states))))

    def _value_at(self, edge: Edge, name: Any) -> Any:
        return self.fields.value_in(edge.state, name) if type(name) is Field else edge.variables.get(name, UNBOUND)

    def _resume(self, values: dict[Any, Any], state: State) -> Variables:
        """Puts the fields among the values into their objects, on top of the state, and gives the variables."""
        fields = {name: value for name, value in values.items() if type(name) is Field}
        self.fields.restore(State(state.made, state.values | fields))
        return {name: value for name, value in values.items() if name not in fields}

    def within(self, target: Target, run: Callable[[], object]) -> None:
        """Runs a scope, and goes on from the end of it."""
        since, parting = self.now(), self.exits.parting()
        goes_on = self.attempt(target.scope.body, run)
        self.region.block.append(target.scope)
        if target.is_jumped_to and goes_on:
            with self.region.inside(target.scope.body):
                target.edges.append(self.edge(target.live))
        if target.is_jumped_to or not goes_on:
            self.frame.variables = self.meet(target.edges, since)
            self.exits.rejoin(parting)

    def fork(
        self, condition: Node, arms: tuple[Callable[[], object], Callable[[], object]], live: Iterable[str]
    ) -> None:
        region, frame = self.region, self.frame
        region.settle()
        self.forks += 1
        before, since, blocks, ends = frame.variables, self.now(), (Block(), Block()), []
        parting, known, state = self.exits.parting(), frame.known, self.fields.now()
        for block, arm in zip(blocks, arms, strict=True):
            self.fields.restore(state)
            frame.variables, frame.known, region.side_exit = dict(before), list(known), parting.side_exit
            if self.attempt(block, arm):
                with region.inside(block):
                    ends.append((block, self.edge(live)))
        self.forks, frame.known = self.forks + 1, known
        self.exits.rejoin(parting)
        edges, is_idle = [edge for _, edge in ends], all(len(block) == 1 for block in blocks)
        if len(ends) == 1:  # the rest of the path needs no braces, and keeps its values
            rest = ends[0][0]
            region.block += [If(condition, *(Block() if x is rest else x for x in blocks)), Scope("rest", rest)]
            frame.variables, region.side_exit = self._resume(edges[0].variables, edges[0].state), edges[0].side_exit
        elif len(ends) == 2 and is_idle and (chosen := self._selected(condition, edges)) is not None:
            frame.variables = self._resume(chosen, edges[0].state)
        else:
            region.block.append(If(condition, *blocks))
            frame.variables = self.meet(edges, since)

    def _selected(self, condition: Node, edges: list[Edge]) -> dict[Any, Any] | None:
        """Selects between the variables of two arms, if those only compute numbers cheaply and need no branch."""
        fields = list(self.fields.shared_by([edge.state for edge in edges]))
        first, second = ({name: self._value_at(edge, name) for name in (*edge.variables, *fields)} for edge in edges)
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

    def usually(self, condition: Node | bool, usual: Callable[[], Any], rare: Callable[[], Any]) -> Any:
        """Chooses by a branch, so that the usual value never waits for the rare one."""

        def seldom() -> Any:
            self.region.block.append(Move([], []))
            return rare()

        return self.choose(condition, usual, seldom)

    def repeat(
        self,
        statement: ast.stmt,
        assigned: Iterable[str],
        iterable: Any,
        sequence: Counted | None,
        step: Callable[[Any, Target], object],
        after: Callable[[], object],
    ) -> None:
        """Traces `step` until the forms of the variables that it carries stay as they are."""
        region, frame = self.region, self.frame
        region.settle()
        head, entry, since = frame.liveness.at_head[statement], frame.variables, self.now()
        carried = sorted(head.intersection(assigned))
        forms: dict[Any, Form] = {x: self._first_form(statement, x, entry.get(x, UNBOUND), since) for x in carried}
        outer = [target for own in self.frames for target in own.targets()]
        outer += [catcher.target for catcher in self.catchers if catcher.target]
        counts, origin = [len(target.edges) for target in outer], region.graph.origin
        parting = self.exits.parting()
        start = Edge([], entry, parting.side_exit, self.fields.now())
        for _ in range(_MOST_PASSES):
            region.side_exit = parting.side_exit
            places = {name: Place(form, _label_of(name)) for name, form in forms.items()}
            inside = {name: value for name, value in entry.items() if name not in assigned}
            inside |= {name: place.value for name, place in places.items()}
            leave = Target(Scope("after", []), frame.liveness.after[statement])
            again, visible = Target(Scope("next", []), forms), self.now()
            with region.inside(leave.scope.body):
                self._fill(places, start._replace(block=region.block))
                variables = self._resume(inside, start.state)
                self._iterate(statement, iterable, sequence, variables, step, (leave, again), origin)
            new = [x for edge in again.edges for x in self._assigned_fields(start, edge) if x not in forms]
            forms |= {field: self._first_form(statement, field, self._value_at(start, field), since) for field in new}
            widened = [forms[name].absorb(self._value_at(edge, name)) for edge in again.edges for name in forms]
            if not (new or any(widened)):
                break
            for target, count in zip(outer, counts, strict=True):
                del target.edges[count:]
        else:
            raise refuse("variables whose types keep changing")
        self.knowledge.kinds |= {(self._place_of(statement), name): forms[name].kinds() for name in carried}
        for edge in again.edges:
            self._fill(places, edge)
        if sequence and bounds(sequence.count)[0] > 0:
            inside |= {x: _after_one_turn(inside[x], [self._value_at(edge, x) for edge in again.edges]) for x in places}
        frame.variables = self._resume(inside, start.state)
        self.exits.close_loop(parting)
        if goes_on := sequence is not None and self.attempt(leave.scope.body, after):
            with region.inside(leave.scope.body):
                leave.edges += [self.edge(leave.live)] * leave.is_jumped_to
        region.block.append(leave.scope)
        if leave.is_jumped_to or not goes_on:
            frame.variables = self.meet(leave.edges, visible)
            self.exits.rejoin(parting)

    def _assigned_fields(self, start: Edge, end: Edge) -> list[Field]:
        shared = self.fields.shared_by([start.state, end.state])
        return [field for field in shared if self._value_at(start, field) is not self._value_at(end, field)]

    def _place_of(self, loop: ast.AST) -> Hashable:
        """Names a loop. One of the library's has other types for each of its callers."""
        return (loop, self.site()[:-1]) if self.frame.is_library else loop

    def _first_form(self, statement: ast.AST, name: Any, value: Any, since: int) -> Form:
        form = Form(self.region, since, name)
        form.absorb(value)
        if are_numbers(value):
            form.generalise()
            known = self.knowledge.kinds.get((self._place_of(statement), name), {})
            if known and next(iter(known)) in form.options:  # a helper's loop may be called with other types
                form.options = known | {k: x for k, x in form.options.items() if k not in known}
                form.absorb(value)
        return form

    def _fill(self, places: dict[Any, Place], edge: Edge) -> None:
        move = Move([], [])
        with self._at_the_end_of(edge):
            for name, place in places.items():
                place.fill(self._value_at(edge, name), move)
        edge.block.append(move)

    def at_item(self, loop: ast.stmt, remaining: Remaining | None, is_forced: bool = False) -> None:
        """Notes that the loop is about to take its next item, or to test whether it goes on."""
        self.frame.begin(loop)
        if isinstance(loop, ast.For) and remaining:
            self.frame.remaining[loop] = remaining
            self.frame.known.append((loop.iter, remaining))
        self.exits.mark(is_forced)

    def _iterate(
        self,
        statement: ast.stmt,
        iterable: Any,
        sequence: Counted | None,
        variables: Variables,
        step: Callable[[Any, Target], object],
        targets: tuple[Target, Target],
        origin: Origin | None,
    ) -> None:
        region, frame, (leave, again) = self.region, self.frame, targets
        frame.variables, self.forks, state = dict(variables), self.forks + 1, self.fields.now()
        with ExitStack() as nest:
            next_item = self._open(nest, statement, iterable, sequence, origin)

            def body() -> None:
                for container, stamp in sequence.stamps if sequence else ():
                    region.assume_within(container.stamp() - stamp, 0, 0)
                item = next_item()
                frame.loops.append((leave, again))
                try:
                    step(item, leave)
                finally:
                    frame.loops.pop()
                again.edges.append(self.edge(again.live))

            self.attempt(again.scope.body, body)
            region.block.append(again.scope)
        if sequence:
            frame.variables = self._resume(variables, state)
            self.at_item(statement, Remaining(iterable if sequence.stamps else (), sequence.count), is_forced=True)
            for container, stamp in sequence.stamps:
                region.assume_within(container.stamp() - stamp, 0, 0)
        self.forks += 1

    def _open(
        self, nest: ExitStack, statement: ast.stmt, iterable: Any, sequence: Counted | None, origin: Origin | None
    ) -> Callable[[], Any]:
        """Opens the loop, or one for each factor of a product. Gives what traces an iteration's item."""
        region = self.region

        def begin(loop: Loop, remaining: Remaining | None) -> None:
            frame = self.frame
            loop.is_users, loop.origin = not frame.is_library or bool(frame.at_yield), origin
            loop.is_atomic = frame.is_library and not frame.at_yield and "IS_BRIEF" in frame.globals
            self.at_item(statement, remaining, is_forced=True)

        if sequence is None:
            region.block.append(loop := Loop([], origin))
            nest.enter_context(region.inside(loop.body))
            begin(loop, None)
            return lambda: None
        if sequence.span:
            (start, stop, step), name = sequence.span, getattr(getattr(statement, "target", None), "id", "at")
            loop = nest.enter_context(region.counting(sequence.count, name, start, step, stop))
            begin(loop, Remaining(iterable, loop.symbol, start, step))
            return partial(region.integer, loop.symbol)
        levels, position, items = sequence.factors or (sequence,), 0, []
        for depth, level in enumerate(levels, 1):
            loop = nest.enter_context(region.counting(level.count, "at", stop=level.count))
            position += loop.symbol * prod(inner.count for inner in levels[depth:])
            begin(loop, Remaining(iterable, position))
            items.append(partial(level.item, loop.symbol))
        return (lambda: tuple(item() for item in items)) if sequence.factors else items[0]


def _label_of(name: str | Field) -> str:
    return name.label if isinstance(name, Field) else name.strip("<>")


def _after_one_turn(value: Any, ends: list[Any]) -> Any:
    """Gives a variable after a loop that is sure to run. It has just one type if each iteration leaves it that one."""
    kinds = set(map(kind_of, ends))
    if type(value) is not Variant or len(kinds) != 1 or None in kinds:
        return value
    return next(option for option in value.options if kind_of(option) in kinds)
