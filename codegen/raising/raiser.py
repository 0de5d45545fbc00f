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
from typing import Any, NamedTuple

from ..flow.dependence import linear_in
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
    Memory,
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
from ..graph.nodes import Graph, Node, viewed
from ..graph.sizes import Binding, Size, has_sizes, hint, is_same, larger, mapped, smaller
from ..graph.strided import Shape, Strided, dense_strides
from .buffers import Buffer, Place, Touch, Write, new_buffer, require_independence
from .lifted import (
    Axes,
    Axis,
    Lifted,
    Path,
    Refusal,
    ancestry,
    applied,
    axes_of,
    extents_of,
    merged,
    on_path,
    spread,
    truth_of,
)
from .magnitudes import WRAPPING, Magnitudes
from .totals import Totals

_MOST_STATEMENTS = 4000
_COSTLIEST_BRANCH = 120  # every iteration does the work of both arms
_WORTH_A_SAFE_OPERAND = 12  # the cost from which an operation is undefined somewhere
_TURNS_OF_AN_ARRAY = 10  # NumPy takes so much longer to start an operation than Python does
_FEWEST_REREADS = 16  # of each element, for a pass that bounds integers to pay
_ENDLESS = 2**62

Window = tuple[Memory, int]  # a memory, and the part of a position in it that is known only in the region
Value = Node | Lifted  # a node is a scalar that stays outside


class Options(NamedTuple):
    is_steady: Callable[[int], bool] = lambda _: False  # says whether later calls are likely to have this count too
    may_add_conditions: bool = False
    may_guess: bool = False  # that its checks hold, since the call can begin again if one does not
    is_differentiated: bool = False


def _is_about_numbers(condition: Node) -> bool:
    """Says whether the condition compares only floats, or a divisor with 0."""
    if condition.op.compares:
        is_divisor = condition.op is ops.NOT_EQUAL and condition.operands[1].value == 0
        return is_divisor or condition.operands[0].dtype.kind == "f"
    return condition.op is ops.CONST or bool(condition.operands and all(map(_is_about_numbers, condition.operands)))


def _is_wrapping(mark: Mark) -> bool:
    return mark.results[0].dtype.kind != "f" and viewed(mark.results[0])[0].op in WRAPPING


class Raiser:
    """One attempt. It learns the bounds of its windows as it goes, and the next attempt is given them."""

    def __init__(
        self,
        values: Values,
        options: Options,
        unrolled: Set[Loop],
        bounds: dict[Window, tuple[int, int]],
        is_at_hints: bool,
        defined: Set[Node],
    ) -> None:
        self.values, self.unrolled, self.bounds = values, unrolled, bounds
        self.is_at_hints = is_at_hints  # then it leaves no guards, and only shows whether raising would work
        self.has_met_symbols = self.has_axes = False
        self.graph = Graph()
        self.inputs: dict[Window, Buffer] = {}
        self.params: dict[Node, Node] = {}  # by the region's scalar
        self.conditions: list[Node] = []  # of the checks, which must all hold before the graph is run
        self.failed: Node | None = None  # whether one of the other checks has failed, which spoils all results
        self.touched: dict[Window, tuple[int, int]] = {}
        self.marks: list[Mark] = []
        self.ordered: list[Loop] = []  # those that sums run along
        self.passes = 0  # the innermost loops and the array statements, as written
        self.turns = 0  # how many operations Python would have run
        self.locals: dict[Node, Value] = {}
        self.places: dict[Memory, Memory | Buffer] = {}  # of the pointers that have moved, and of what was allocated
        self._options = options
        self._axes: Axes = ()
        self._path: Path = ()
        self._counters: dict[int, int] = {}  # of the unrolled loops, by their symbols
        self._totals = Totals(self.graph, takes_extremes=not options.is_differentiated)
        self._touches: list[Touch] = []
        self._used: list[Lifted] = []
        self._statements = 0
        self._defined = defined

    # Sizes

    def _substituted(self, size: Any) -> Any:
        """Gives sizes in terms of the open axes, and of the values that the region has before these statements."""
        values = self.values

        def of_symbol(number: int) -> int:
            symbol = values.sizes.symbols[number]
            if symbol not in values.nodes or any(symbol is axis.loop.symbol for axis in self._axes):
                return symbol
            if symbol in self._counters:
                return self._counters[symbol]
            if isinstance(found := self.value(values.nodes[symbol]), Lifted):
                raise self._refusal()
            return symbol if found is values.nodes[symbol] else values.size_of(found)

        return mapped(Binding(of_symbol), size) if values.is_local(size) else size

    def _known(self, size: Any) -> Any:
        """Gives sizes that must not change while the region runs."""
        if self.values.is_local(size):
            raise self._refusal()
        self.has_met_symbols |= has_sizes(size)
        return mapped(lambda own: own.hint, size) if self.is_at_hints else size

    def _place(self, at: Strided) -> tuple[Place, int]:
        """Also gives the part of the offset that is known only in the region."""
        offset, steps = self._substituted(at.offset), {}
        for axis in reversed(self._axes):
            if (parts := linear_in(offset, axis.loop.symbol)) is None:
                raise Refusal(axis.loop)
            slope, rest = parts
            steps[axis], offset = self._known(slope * axis.loop.step), rest + slope * axis.first
        shift = 0
        for monomial, factor in offset.terms.items() if type(offset) is Size else ():
            term = self.values.sizes.of_terms({monomial: factor})
            shift += term if self.values.is_local(term) else 0
        fixed = Strided(self._known(at.shape), self._known(self._substituted(at.strides)), self._known(offset - shift))
        return Place(fixed, {axis: steps[axis] for axis in self._axes}), shift

    def _refusal(self) -> Refusal:
        return Refusal(self._axes[-1].loop if self._axes else None)

    # Memory

    def _located(self, memory: Memory, at: Strided) -> tuple[Buffer, Place]:
        place, shift = self._place(at)
        if isinstance(found := self.places.get(memory, memory), Buffer):
            if not is_same(shift, 0):
                raise Refusal
            own = found.steps_for(self._axes)
            return found, place._replace(steps={axis: step + own[axis] for axis, step in place.steps.items()})
        buffer = self.inputs.get((found, shift)) or self._new_input(found, shift)
        if not buffer.is_window:
            return buffer, place
        low, high = place.along(self._axes).bounds()
        lowest, highest = self.touched.get((found, shift), (low, high))
        self.touched[found, shift] = smaller(low, lowest), larger(high, highest)
        return buffer, place._replace(at=place.at._replace(offset=place.at.offset - buffer.start))

    def _shape_of(self, memory: Memory) -> Shape | None:
        """Gives the shape of all that a memory or a pointer may be, if they have one that the call's sizes tell."""
        first, *others = [pointee.shape for pointee in memory.pointees()]
        return first if not self.values.is_local(first) and all(is_same(first, x) for x in others) else None

    def _new_input(self, memory: Memory, shift: int) -> Buffer:
        first = self._shape_of(memory)
        is_whole = first is not None and is_same(shift, 0)
        low, high = (0, 0) if is_whole else self.bounds.get((memory, shift), (-_ENDLESS, _ENDLESS))
        shape = self._known(first) if is_whole else (high - low + 1,)
        is_dense = is_whole and all(pointee.is_dense for pointee in memory.pointees())
        node = self.graph.add(ops.INPUT, (), (len(self.inputs), is_dense), memory.dtype, shape)
        self.graph.names[ops.INPUT, len(self.inputs)] = memory.name
        buffer = self.inputs[memory, shift] = Buffer(memory, node, node, (), not is_whole, low, node)
        return buffer

    def _read(self, memory: Memory, at: Strided) -> Lifted:
        buffer, place = self._located(memory, at)
        self._touches.append(touch := Touch(buffer, place, False))
        last, whole = self._last_write(buffer), place.along(place.axes)
        if last and is_same(last.place.along(last.place.axes), whole):
            stored = on_path(last.value, self._path) if last.place.is_like(place) else last.value
            node = spread(self.graph, stored, last.place.axes, last.place.at.shape)
            return Lifted(node, place.axes, touch=touch)
        buffer.reads.append(read := Lifted(self.graph.view(buffer.contents, whole), place.axes, touch=touch))
        return read

    def _last_write(self, buffer: Buffer) -> Write | None:
        """Gives it only within the nest that made it, since elsewhere it would be worked out twice."""
        is_near = buffer.last and self._axes and self._axes[0] in buffer.last.place.steps
        return buffer.last if is_near else None

    def _write(self, memory: Memory, at: Strided, value: Lifted, only: Lifted | None = None) -> None:
        graph, (buffer, place) = self.graph, self._located(memory, at)
        path, last = self._path + (((only, True),) if only else ()), self._last_write(buffer)
        last = last if last and last.place.is_like(place) else None
        if folded := tuple(axis for axis in self._axes if axis not in place.axes):
            value, path = self._total_in(buffer, place, folded, value, path), ()
        whole, mask = place.along(place.axes), None
        if path and (only or any(pointee.is_contended for pointee in memory.pointees())):
            mask, last = truth_of(graph, path), None
        elif path:
            value = merged(
                graph, value, last.value if last else Lifted(graph.view(buffer.contents, whole), place.axes), path
            )
        if any(axis not in place.axes for axis in axes_of([value, mask or value])):
            raise self._refusal()
        self._touches.append(touch := Touch(buffer, place, True, folded))
        self._used += [value, mask or value]
        if last and not buffer.reads:  # nothing has seen what this one replaces
            buffer.contents, buffer.version = last.before
        buffer.before_write(graph)
        value.node, before = graph.settled(value.node), (buffer.contents, buffer.version)
        nodes = [x and spread(graph, x, place.axes, place.at.shape) for x in (value, mask)]
        buffer.write(graph, whole, *nodes)  # type: ignore[arg-type]
        buffer.last = None if mask else Write(touch, value, before)

    def _total_in(self, buffer: Buffer, place: Place, folded: Axes, value: Lifted, path: Path) -> Lifted:
        """Gives what is left in a place to which all the iterations along some axes write."""

        def is_start(part: Lifted) -> bool:
            touch: Touch | None = part.touch
            is_inside = touch and touch.buffer is buffer and folded[-1] in touch.place.steps
            return bool(touch and is_inside and touch.place.is_like(place))

        total = self._totals.found_in(value, is_start)
        if total and path:
            total = self._totals.found_in(merged(self.graph, value, total.start, path), is_start)
        if not (total and total.fold):
            raise Refusal(folded[-1].loop)
        last = self._last_write(buffer)
        is_again = last and last.place.is_like(place) and last.touch.folded == folded
        if last and is_again and (both := self._totals.continued(last.value, total, folded)):
            self._touches.remove(last.touch)  # each iteration adds its terms in several statements
            self._used = [used for used in self._used if used is not last.value]
            return both
        return self._totals.folded(total, Lifted(self.graph.settled(total.start.node), place.axes), folded)

    def _scatter(self, statement: Assign, value: Lifted, offsets: Lifted) -> None:
        buffer, place = self._located(statement.array.params[0], statement.at)
        if self._axes or buffer.is_window:
            raise self._refusal()
        buffer.before_write(self.graph)
        self._used += [value, offsets]
        base = buffer.updatable(self.graph)
        buffer.contents = self.graph.scatter(base, place.at, value.node, offsets.node, statement.combine)
        buffer.version, buffer.last = buffer.contents, None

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
            for node in reached([wanted], known):  # type: ignore[arg-type]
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
        path = self._path + (((parts[mark.mask], True),) if mark.mask else ())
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
        """A branch often keeps an operation from a bad operand. Off its path it gets 1, and so raises no flag."""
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
        """`ends` are the scopes that end where this block does, so that a jump to one only skips the rest of it."""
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
                (self.unroll if statement in self.unrolled else self._as_axis)(statement)
            case _:
                raise Refusal

    def _check(self, condition: Node) -> None:
        """A check on the data is left to the end, if it only raises an error and does not keep a position in range."""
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
        failed = truth_of(self.graph, (*self._path, (self.lifted(found), False)))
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

    def _as_axis(self, loop: Loop) -> None:
        assert loop.counter and loop.start
        graph, extent = self.graph, self._count_of(loop)
        if extent < 2:
            raise Refusal(loop)
        axis, graph.origin = Axis(loop, extent, self._first_of(loop)), loop.origin
        steps = graph.apply(ops.MULTIPLY, graph.iota(extent, INT64), graph.const(loop.step, INT64))
        counter = applied(graph, ops.ADD, [Lifted(steps, (axis,)), self.lifted(self.value(loop.start))])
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
            self.locals[node] = self._after(axis, self.locals[node], head, before[node])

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
