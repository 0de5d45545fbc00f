"""Runs a region's statements on symbols, with each loop's iterations side by side, and so builds one graph of them.

    before                                  after
    for i in 0..n:                          y = where(x > 0, x, 0.1 * x)
        if x[i] > 0:                        out = ordered_sum(view(a) * view(b), out)
            y[i] = x[i]
        else:
            y[i] = 0.1 * x[i]
        for k in 0..m:
            out[i] += a[i, k] * b[k]

A loop becomes an axis if its count is known at the start, its positions are affine, and its iterations are independent
or only add to totals. A loop that is not like that may be unrolled. Arithmetic that depends on no array and no axis
stays *outside*, as nodes of the region, and reaches the graph as parameters.
"""

from __future__ import annotations

from collections.abc import Callable, Set
from math import prod
from typing import NamedTuple

from ..flow.ir import (
    Allocate,
    Assign,
    Block,
    Check,
    Extract,
    If,
    Jump,
    Load,
    Loop,
    Move,
    Scope,
    Statement,
    Store,
    blocks_of,
    definitions,
    is_innermost,
    jumps_out,
    memory_in,
    reached,
    uses,
    walk,
)
from ..flow.values import Values
from ..graph import ops
from ..graph.batching import Batcher, Operand
from ..graph.dtypes import BOOL, INT64, UINT8
from ..graph.marks import Mark
from ..graph.nodes import Node, viewed
from ..graph.sizes import hint, is_same
from ..graph.strided import Strided, dense_strides
from .accesses import Accesses, Bounds, Value
from .buffers import new_buffer, require_independence
from .lifted import (
    Axis,
    Lifted,
    Refusal,
    ancestry,
    applied,
    axes_of,
    extents_of,
    merged,
    on_path,
    spread,
    truth_of,
    within_triangle,
)
from .magnitudes import WRAPPING, Magnitudes
from .triangles import holds_a_product, triangle_of

_MOST_STATEMENTS = 4000
_COSTLIEST_BRANCH = 120  # every iteration does the work of both arms
_WORTH_A_SAFE_OPERAND = 12  # the cost from which an operation is undefined somewhere
_TURNS_OF_AN_ARRAY = 10  # NumPy takes so much longer to start an operation than Python does
_FEWEST_REREADS = 16  # of each element, for a pass that bounds integers to pay


class Options(NamedTuple):
    is_steady: Callable[[int], bool] = lambda _: False  # says whether later calls are likely to have this count too
    may_add_conditions: bool = False
    may_guess: bool = False  # that its checks hold, since the call can begin again if one does not
    is_differentiated: bool = False
    fastmath: bool = False


def _is_about_numbers(condition: Node) -> bool:
    """Says whether the condition compares only floats, or a divisor with 0."""
    if condition.op.compares:
        is_divisor = condition.op is ops.NOT_EQUAL and condition.operands[1].value == 0
        return is_divisor or condition.operands[0].dtype.kind == "f"
    return condition.op is ops.CONST or bool(condition.operands and all(map(_is_about_numbers, condition.operands)))


def _is_wrapping(mark: Mark) -> bool:
    return mark.results[0].dtype.kind != "f" and viewed(mark.results[0])[0].op in WRAPPING


class Raiser(Accesses):
    """Makes one attempt. `defined` are the locals that some statement of the region sets."""

    def __init__(
        self, values: Values, options: Options, unrolled: Set[Loop], defined: Set[Node], bounds: Bounds, at_hints: bool
    ) -> None:
        super().__init__(values, bounds, at_hints, not options.is_differentiated, options.fastmath)
        self.has_axes = False
        self.params: dict[Node, Node] = {}  # by the region's scalar
        self.conditions: list[Node] = []  # of the checks, which must all hold before the graph is run
        self.failed: Node | None = None  # whether one of the other checks has failed, which spoils all results
        self.marks: list[Mark] = []
        self.ordered: list[Loop] = []  # those that sums run along
        self.passes = 0  # the innermost loops and the array statements, as written
        self.turns = 0  # how many operations Python would have run
        self.locals: dict[Node, Value] = {}
        self._options, self._unrolled, self._defined = options, unrolled, defined
        self._triangles: list[Axis] = []
        self._statements = 0

    # Values

    def lifted(self, value: Value) -> Lifted:
        graph = self.graph
        if isinstance(value, Lifted):
            return value
        if memory := memory_in(value):
            return self._read(memory, Strided.dense(value.shape))
        if value.op is ops.CONST:
            return Lifted(graph.rebuild(value, ()))
        if value.dtype == BOOL:  # a parameter is a number
            return Lifted(graph.cast(self.lifted(self.values.cast(value, UINT8)).node, BOOL))
        if value not in self.params:
            graph.names[ops.PARAM, len(self.params)] = self.values.name_of(value)
            self.params[value] = graph.add(ops.PARAM, (), (len(self.params),), value.dtype, ())
        return Lifted(self.params[value])

    def value(self, root: Node) -> Value:
        known: dict[Node, Value] = {}

        def of(wanted: Node) -> Value:
            for node in reached([wanted], known):
                known[node] = self._new_value(node, [known[operand] for operand in node.operands])
            return known[wanted]

        of(root)
        self.turns += prod(extents_of(self._axes)) * sum(_TURNS_OF_AN_ARRAY if node.shape else 1 for node in known)
        for node, found in [(node, x) for node, x in known.items() if node in self.values.marks_on]:
            for mark in map(self._usable, self.values.marks_on[node]) if isinstance(found, Lifted) else ():
                parts = {own: self.lifted(of(own)) for own in mark.nodes()}
                found.marks.append(self._lifted_mark(mark, parts))  # type: ignore[union-attr]
        return known[root]

    def _usable(self, mark: Mark) -> Mark:
        """Drops a mask that reads a variable's tag, if that is gone because all its types compute alike."""
        is_gone = mark.mask and any(x.op is ops.LOCAL and x not in self._defined for x in reached([mark.mask]))
        return mark._replace(mask=None) if is_gone else mark

    def _lifted_mark(self, mark: Mark, parts: dict[Node, Lifted]) -> Mark:
        result = mark.results[0]
        is_unbounded = result.dtype.kind == "u" and result.op in (ops.SUBTRACT, ops.NEGATIVE)
        if _is_wrapping(mark) and (is_unbounded or not self._options.may_guess):
            raise Refusal
        path = within_triangle(self._axes) + self._path + (((parts[mark.mask], True),) if mark.mask else ())
        masks = [truth_of(self.graph, path)] if path else []
        axes, shape = axes_of([*parts.values(), *masks]), parts[mark.results[0]].shape

        def whole(part: Lifted) -> Node:
            return spread(self.graph, part, axes, part.shape or (() if mark.formula == "fold" else shape))

        return mark.moved(lambda node: whole(parts[node]))._replace(mask=whole(masks[0]) if masks else None)

    def _new_value(self, node: Node, operands: list[Value]) -> Value:
        graph, op = self.graph, node.op
        graph.origin = node.origin or graph.origin
        if op is ops.LOCAL:
            found = self.locals.get(node, node)
            return on_path(found, self._path) if isinstance(found, Lifted) else found
        if op in (ops.EMPTY, ops.IOTA):
            shape = self._known(node.shape)
            return Lifted(graph.empty(shape, node.dtype) if op is ops.EMPTY else graph.iota(shape[0], node.dtype))
        if op in (ops.VIEW, ops.GATHER):
            return self._viewed(node, *operands)
        outside = [x for x in operands if isinstance(x, Node) and not memory_in(x)]
        if op.only_moves and outside:
            return outside[0]
        if op.is_given or (not node.shape and outside == operands and op is not ops.REDUCE):
            if all(new is old for new, old in zip(outside, node.operands, strict=True)):
                if not (self._path and node in self.values.marks_on):
                    return node
            elif node not in self.values.marks_on:
                return self.values.op(op, *outside, dtype=node.dtype)
        if op in ops.ONLY_IN_REGIONS:
            raise self._refusal()
        parts = list(map(self.lifted, operands))
        if op.is_elementwise:
            return applied(graph, op, self._made_safe(node, parts), node.dtype)
        axes, fixed = axes_of(parts), self._with_known_sizes(node)
        if op is ops.REDUCE:
            made = graph.reduce(node.params[0], parts[0].node, [len(axes) + axis for axis in node.params[1]])
        else:
            batched = [Operand(spread(graph, x, axes, x.shape) if x.axes else x.node, bool(x.axes)) for x in parts]
            made = Batcher(self, extents_of(axes)).applied(fixed, batched)
        return Lifted(made, axes, op, tuple(parts))

    def _with_known_sizes(self, node: Node, depth: int = 1) -> Node:
        operands = tuple(self._with_known_sizes(x, 0) for x in node.operands) if depth else ()
        return Node(node.op, operands, node.params, node.dtype, self._known(node.shape), node.origin, 0)

    def _made_safe(self, node: Node, parts: list[Lifted]) -> list[Lifted]:
        """Replaces an operand by 1 off the path, so that a bad one, which a branch often keeps away, raises no flag."""
        if self._path and node.op.cost >= _WORTH_A_SAFE_OPERAND:
            at = -1 if node.op in (ops.DIVIDE, ops.FLOOR_DIVIDE, ops.REMAINDER, ops.FMOD) else 0
            if parts[at].node.op is not ops.CONST:
                parts[at] = merged(self.graph, parts[at], Lifted(self.graph.const(1, parts[at].node.dtype)), self._path)
        return parts

    def _viewed(self, node: Node, source: Value, offsets: Value | None = None) -> Lifted:
        graph, view = self.graph, node.params[0]
        memory = memory_in(source) if isinstance(source, Node) else None
        if memory and offsets is None:
            return self._read(memory, view)
        if offsets is not None and within_triangle(self._axes):
            raise Refusal
        if memory:  # a gather may read any of it
            if (shape := self._shape_of(memory)) is None:
                raise Refusal
            source = self._read(memory, Strided.dense(shape))
        whole, (place, shift) = self.lifted(source), self._place(view)
        if not is_same(shift, 0):
            raise Refusal
        own = dict(zip(whole.axes, dense_strides(whole.node.shape), strict=False))
        place = place._replace(steps={axis: step + own.get(axis, 0) for axis, step in place.steps.items()})
        if offsets is None:
            return Lifted(graph.view(whole.node, place.along(place.axes)), place.axes, ops.VIEW, (whole,))
        picks = self.lifted(offsets)
        axes = tuple(axis for axis in self._axes if axis in place.axes or axis in picks.axes)
        at = spread(graph, picks, axes, place.at.shape) if picks.node.shape else picks.node
        return Lifted(graph.gather(whole.node, place.along(axes), at), axes, ops.GATHER, (whole, picks))

    # Statements

    def run(self, block: Block, ends: Set[Scope] = frozenset()) -> None:
        """Raises a block. `ends` are the scopes that end where it does, so a jump to one only skips the rest of it."""
        for position, statement in enumerate(block):
            self._statements += 1
            rest = block[position + 1 :]
            if self._statements > _MOST_STATEMENTS:
                raise Refusal
            if isinstance(statement, Jump):
                if statement.scope in ends:
                    return None
                raise Refusal
            if isinstance(statement, If) and jumps_out([statement]):
                return self._branch(statement.condition, statement.then + rest, statement.otherwise + rest, ends)
            if isinstance(statement, Scope):
                self.run(statement.body, {statement} if rest else {statement, *ends})
            else:
                self._statement(statement)
        return None

    def _statement(self, statement: Statement) -> None:
        is_pass = is_innermost(statement) if isinstance(statement, Loop) else isinstance(statement, Assign | Extract)
        self.passes += is_pass
        match statement:
            case Load(_, access) | Store(access, _) if access.memory.has_pieces and len(self._axes) < 2:
                raise Refusal  # a kernel would move each piece by itself, which only a nest makes up for
            case Load(target, access) if access.is_proven or not self._path:
                self.locals[target] = self._read(access.memory, Strided((), (), access.flat))
            case Store(access, value) if access.is_proven or not self._path:
                self._write(access.memory, Strided((), (), access.flat), self.lifted(self.value(value)))
            case Extract(target, value):
                self.locals[target] = self.value(value)
            case Assign(array, at, value, offsets, _, only):
                found = self.lifted(self.value(value))
                picks, mask = (self.lifted(self.value(x)) if x else None for x in (offsets, only))
                self.graph.origin = statement.origin
                if picks:
                    self._scatter(statement, found, picks)
                else:
                    self._write(array.params[0], at, found, mask)
            case Move():
                self._move(statement)
            case Allocate(memory, _, False) if memory.shape is not None:
                self.places[memory] = new_buffer(self.graph, memory, self._axes, self._known(memory.shape))
            case Check(is_optional=True) if self._axes:
                pass
            case Check(condition) if not statement.is_watch:
                self._check(condition)
            case If(condition, then, otherwise):
                self._branch(condition, then, otherwise, frozenset())
            case Loop(counter=Node()) if not self._path:
                (self.unroll if statement in self._unrolled else self._as_axis)(statement)
            case _:
                raise Refusal

    def _check(self, condition: Node) -> None:
        """Raises a check. One on the data is left to the end, if it only gives an error and guards no position."""
        found = self.value(condition)
        if isinstance(found, Node) and found.op is ops.CONST and found.value:
            return None
        if isinstance(found, Node) and not self._path:
            if found.op is ops.CONST:  # it always fails, and what follows it may be out of range
                raise Refusal
            if self._options.may_add_conditions:
                return self.conditions.append(found)
        if not (self._options.may_guess and _is_about_numbers(condition)):
            raise self._refusal()
        failed = truth_of(self.graph, (*within_triangle(self._axes), *self._path, (self.lifted(found), False)))
        self._used.append(failed)
        return self._fail_where(failed.node)

    def _fail_where(self, truth: Node) -> None:
        anywhere = self.graph.reduce(ops.BITWISE_OR, truth, range(len(truth.shape))) if truth.shape else truth
        self.failed = self.graph.apply(ops.BITWISE_OR, self.failed, anywhere) if self.failed else anywhere

    def _move(self, move: Move) -> None:
        if move.pointers and (self._axes or self._path):
            raise self._refusal()
        self.places |= {pointer: self.places.get(source, source) for pointer, source in move.pointers}
        for target, value in [(target, self.value(value)) for target, value in move.values]:
            old = self.locals.get(target, target)
            if self._path and value is not old:
                value = merged(self.graph, self.lifted(value), self.lifted(old), self._path)
            self.locals[target] = value

    def _branch(self, condition: Node, then: Block, otherwise: Block, ends: Set[Scope]) -> None:
        found = self.value(condition)
        if isinstance(found, Node) and found.op is ops.CONST:
            return self.run(then if found.value else otherwise, ends)
        inside = list(walk(then + otherwise))
        cost = sum(node.op.cost for node in reached([node for statement in inside for node in uses(statement)]))
        is_scalar = not any(isinstance(statement, Assign | Extract | Allocate) for statement in inside)
        only_moves = all(isinstance(statement, Move) or blocks_of(statement) for statement in inside)
        if not (is_scalar and cost <= _COSTLIEST_BRANCH and (self._axes or only_moves)):
            raise self._refusal()
        outer, test = self._path, self.lifted(found)
        for truth, block in ((True, then), (False, otherwise)):
            self._path = (*outer, (test, truth))
            self.run(block, ends)
        self._path = outer
        return None

    def _first_of(self, loop: Loop) -> int:
        return self._substituted(loop.span[loop.step < 0])  # type: ignore[no-any-return]

    def _count_of(self, loop: Loop) -> int:
        return self._known(-(-self._substituted(loop.extent) // abs(loop.step)))  # type: ignore[no-any-return]

    def unroll(self, loop: Loop, count: int | None = None) -> None:
        """Runs the loop's iterations one after the other; or just the first so many."""
        assert loop.counter and loop.start
        first, start = self._first_of(loop), self.value(loop.start)
        for turn in range(self._count_of(loop) if count is None else count):
            distance = self.values.node_of(turn * loop.step)
            self._counters[loop.symbol] = first + turn * loop.step
            if isinstance(start, Lifted):
                self.locals[loop.counter] = applied(self.graph, ops.ADD, [start, self.lifted(distance)])
            else:
                self.locals[loop.counter] = self.values.node_of(first + turn * loop.step)
            self.run(loop.body)
        self._counters.pop(loop.symbol, None)

    def _axis_of(self, loop: Loop) -> Axis:
        if not (found := triangle_of(self.values, loop, self._axes)):
            return Axis(loop, self._count_of(loop), self._first_of(loop))
        beside, span = found
        first, last = self._known(self._substituted(span))
        return Axis(loop, last - first + 1, first, beside)

    def _as_axis(self, loop: Loop) -> None:
        assert loop.counter and loop.start and loop.count
        graph, axis = self.graph, self._axis_of(loop)
        if axis.extent < 2:
            raise Refusal(loop)
        graph.origin, start = loop.origin, self.lifted(self.value(loop.start))
        steps = graph.apply(ops.MULTIPLY, graph.iota(axis.extent, INT64), graph.const(loop.step, INT64))
        first = self.lifted(self.values.node_of(axis.first)) if axis.beside else start
        counter = applied(graph, ops.ADD, [Lifted(steps, (axis,)), first])
        if axis.beside:
            stop = applied(graph, ops.ADD, [start, self.lifted(self.value(loop.count))])
            ends = [applied(graph, ops.LESS_EQUAL, [start, counter]), applied(graph, ops.LESS, [counter, stop])]
            axis.is_run = applied(graph, ops.BITWISE_AND, ends)
            self._triangles.append(axis)
        moved = [
            node for statement in walk(loop.body) if isinstance(statement, Move) for node in definitions(statement)
        ]
        before = {node: self.locals.get(node, node) for node in moved}
        heads = {node: Lifted(graph.empty((), node.dtype), carried_by=loop) for node in before}
        self.locals |= {loop.counter: counter, **heads}
        self._axes, self.has_axes = (*self._axes, axis), True
        self.run(loop.body)
        self._axes = self._axes[:-1]
        for node, head in heads.items():
            self.locals[node] = head if axis.beside else self._after(axis, self.locals[node], head, before[node])

    def _after(self, axis: Axis, value: Value, head: Lifted, before: Value) -> Value:
        """Gives what a local holds after the loop: its total, or else what the last iteration left."""
        if not isinstance(value, Lifted):
            return value
        if total := self._totals.found_in(value, lambda part: part is head):
            return self._totals.folded(total, self.lifted(before), (axis,)) if total.fold else before
        if axis not in value.axes:
            return value
        whole, at = Strided.dense(value.node.shape), value.axes.index(axis)
        last = whole.take_axes(n for n in range(len(whole.shape)) if n != at)
        node = self.graph.view(value.node, last._replace(offset=whole.strides[at] * (axis.extent - 1)))
        return Lifted(node, value.axes[:at] + value.axes[at + 1 :], parts=(value,))

    def finish(self, results: list[Lifted]) -> None:
        """Refuses unless all that reaches memory or these results is what the loops would have given."""
        used = list(ancestry([*self._used, *results]))
        for value in used:
            if value.carried_by:
                raise Refusal(value.carried_by)
        for axis in self._triangles:
            if axis.beside and not holds_a_product(axis, used):
                raise Refusal(axis.beside.loop)
        reads = {value.touch for value in used}
        require_independence([touch for touch in self._touches if touch.is_write or touch in reads])
        self.ordered = [loop for value in used for loop in self._totals.ordered_loops(value)]
        marks = {mark: None for value in used for mark in value.marks}
        self.marks = sorted((mark for mark in marks if not _is_wrapping(mark)), key=lambda mark: mark.results[0].time)
        magnitudes = Magnitudes(self.graph)
        for mark in filter(_is_wrapping, marks):
            self._fail_where(magnitudes.may_wrap(mark.results[0]))
        if _FEWEST_REREADS * sum(hint(node.size) for node in magnitudes.measured) > hint(self.turns):
            raise Refusal
