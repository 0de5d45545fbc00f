"""Tells whether the iterations of a loop are independent.

They are if no variable passes from one to the next, and no element that one writes is used by another. Positions are
polynomials in the counters, and any one of three tests shows that two accesses keep apart in a loop over `i`.

    out[i, j] = out[i, j - 1]           they have the same subscript `i` on some axis
    out[i * n + j] for j in range(n)    each iteration keeps to a stretch that is shorter than its step
    out[k, i] = out[k - 1, i + 1]       over the whole loop, one stays below the other
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import filterfalse
from typing import Any

from ..graph import polynomials
from ..graph.nodes import Node
from ..graph.sizes import Size, bounds, is_same, symbols_in
from .ir import (
    Access,
    Address,
    Allocate,
    Call,
    Check,
    Emit,
    Grow,
    Invoke,
    Load,
    Loop,
    Memory,
    Move,
    New,
    Statement,
    Store,
    Traced,
    definitions,
    has_kernels,
    jumps_out,
    memories,
    reached,
    uses,
    walk,
    written_by,
)
from .mentions import Mentions

# Whether a size is at least 0 in every call that the region may be run for. It may leave a guard to make that so.
Prover = Callable[[int], bool]
_MOST_PAIRS = 64


def linear_in(size: int, symbol: int) -> tuple[int, int] | None:
    """Gives the slope and the rest of `slope * symbol + rest`, or None if the size has another form."""
    if type(size) is not Size or type(symbol) is not Size:
        return 0, size
    slope, rest = map(size.sizes.of_terms, polynomials.divided(size.terms, symbol.terms))
    return None if symbol in symbols_in(slope) | symbols_in(rest) else (slope, rest)


def extremes(size: int, loops: Sequence[Loop], is_natural: Prover) -> tuple[int, int] | None:
    """Gives the lowest and the highest value of a size while these loops, the outermost first, run."""
    ends = [size, size]
    for loop in reversed(loops):
        for side, end in enumerate(ends):
            if (parts := linear_in(end, loop.symbol)) is None:
                return None
            slope, rest = parts
            if not (is_rising := is_natural(slope)) and not is_natural(-slope):
                return None
            ends[side] = slope * loop.span[side if is_rising else 1 - side] + rest
    return ends[0], ends[1]


def is_always_natural(size: int, loops: Sequence[Loop], is_natural: Prover) -> bool:
    """Says whether a size is at least 0 in every iteration of these loops."""
    if bounds(size)[0] >= 0:
        return True
    span = extremes(size, loops, is_natural)
    return span is not None and is_natural(span[0])


def pointer_moves(whole: Iterable[Statement]) -> list[dict[Memory, Memory]]:
    return [dict(statement.pointers) for statement in whole if isinstance(statement, Move) and statement.pointers]


def may_alias(first: Memory, second: Memory, moves: list[dict[Memory, Memory]]) -> bool:
    """Says whether two memories may meet. Pointers that start apart stay so, if each move keeps them apart."""
    seen, pending = {(first, second)}, [(first, second)]
    while pending:
        a, b = pending.pop()
        if a is not b and a.roots().isdisjoint(b.roots()):
            continue
        if a is b or a.is_loose or b.is_loose or not (a.is_pointer or b.is_pointer):
            return True
        pending += (new := {(move.get(a, a), move.get(b, b)) for move in moves} - seen)
        seen |= new
    return False


def _unshared_during(loop: Loop, whole: Mentions) -> set[Memory]:
    """Gives the memories that no pointer has been moved to since they were allocated, for as long as the loop runs.

    In `new = np.empty(n); loop; old = new`, the pointer `old` only ever holds an earlier `new` during the loop.
    """
    unshared, around = set[Memory](), {id(own) for own in (*whole.loops_around(loop), loop)}
    for statement in whole.statements:
        if isinstance(statement, Allocate) and not statement.keeps_contents:
            unshared.add(statement.memory)
        elif isinstance(statement, Move | Address) or id(statement) in around:
            # A move anywhere in a loop may come before its next iteration.
            unshared -= {memory for move in pointer_moves(walk([statement])) for memory in move.values()}
            unshared -= {own.memory for own in walk([statement]) if isinstance(own, Address)}
        if statement is loop:
            break
    return unshared


class Dependences:
    def __init__(self, loop: Loop, whole: Mentions, traced: Traced) -> None:
        self.loop, self.whole, self.values, self.names = loop, whole, traced.nodes, traced.labels
        self.inside = list(walk(loop.body))
        self.changing = {node for statement in self.inside for node in definitions(statement)}
        self.inner_loops = [statement for statement in self.inside if isinstance(statement, Loop)]
        self.is_natural = partial(is_always_natural, loops=whole.loops_around(loop), is_natural=traced.is_natural)

    @cached_property
    def _pointers(self) -> tuple[list[dict[Memory, Memory]], set[Memory]]:
        return pointer_moves(self.whole.statements), _unshared_during(self.loop, self.whole)

    @cached_property
    def _running(self) -> list[Statement]:
        """Gives the loop's statements, with those of the routines that it invokes."""
        routines = dict.fromkeys(s.routine for s in self.inside if isinstance(s, Invoke))
        return [*self.inside, *(statement for routine in routines for statement in routine.statements())]

    @cached_property
    def _private(self) -> set[Memory]:
        """Gives the memories that each iteration makes for itself. Of the heap's, no object may be made elsewhere."""
        own = {s.memory for s in self._running if isinstance(s, Allocate) and not s.keeps_contents}
        own |= {s.memory for s in self._running if isinstance(s, Allocate)} - self.whole.outside(self.loop.body)
        own |= {field for s in self._running if isinstance(s, New) for field in s.fields if not field.is_outside}
        if not any(isinstance(s, New | Invoke) for s in self.inside):
            return own
        running = set(map(id, self._running))
        others = [s for s in self.whole.statements if id(s) not in running]
        others += [s for other in others if isinstance(other, Invoke) for s in other.routine.statements()]
        return own - {memory for s in others if isinstance(s, New | Allocate) for memory in memories(s)}

    def is_private(self, memory: Memory) -> bool:
        return memory.pointees() <= self._private

    def obstacle(self) -> str:
        """Says why the iterations must run in order, and gives an empty text if they need not."""
        if self.loop.is_independent:
            return ""
        if has_kernels(self.loop.body):
            return "its steps start kernels"
        if self.loop.counter is None:
            return "its count is not known when it starts"
        if self.may_end_early():
            return "it may end early"
        if call := next((s for s in self._running if isinstance(s, Call) and not s.is_pure), None):
            return call.obstacle
        if carried := self.carried():
            name = self.names.get(min(carried, key=lambda node: node.time), "a value")
            return f"`{name}` passes from one iteration to the next"
        if changed := self.whole.outside(self.loop.body).intersection(self.reseated()):
            return f"`{min(memory.name for memory in self.reseated() if memory in changed)}` changes as the loop goes"
        if written := next(self.contested(), None):
            return f"one iteration may write an element of `{written.name}` that another uses"
        return ""

    def may_end_early(self) -> bool:
        return jumps_out(self.loop.body) or any(
            isinstance(s, Emit) or (isinstance(s, Check) and s.ends_loop) for s in self.inside
        )

    def carried(self) -> set[Node]:
        """Gives the variables that pass from one iteration to the next, or out of the loop."""
        carried, read = self.changing & self.whole.outside(self.loop.body), set[Node]()
        # A variable's slot for a type that it first takes in the loop is seen nowhere else, but moves with its tag.
        for statement in self.inside:
            read.update(reached(uses(statement), read))
            if isinstance(statement, Move) and not carried.isdisjoint(targets := definitions(statement)):
                carried |= read.intersection(targets)
        return carried - {*self.loop.totals, *(self.loop.fold or ())[:1]}

    def reseated(self) -> list[Memory]:
        """Gives the pointers that the loop moves, and the lists that it makes grow."""
        moved = [pointer for s in self.inside if isinstance(s, Move) for pointer, _ in s.pointers]
        return moved + [s.memory for s in self.inside if isinstance(s, Allocate) and s.keeps_contents]

    def contested(self) -> Iterator[Memory]:
        """Gives the memories in which one iteration may write an element that another uses."""
        accesses = [statement.access for statement in self.inside if isinstance(statement, Load | Store)]
        stores = [statement.access for statement in self.inside if isinstance(statement, Store)]
        # Where these read and write is not known.
        blind = [s for s in self.inside if isinstance(s, Call | Grow)] + self._running[len(self.inside) :]
        hidden = [memory for statement in blind for memory in memories(statement)]
        targets = [memory for statement in [*self.inside, *blind] for memory in written_by(statement)]
        for written in filterfalse(self.is_private, dict.fromkeys(targets)):
            group = [access for access in accesses if self.may_alias(access.memory, written)]
            is_hidden = written.is_heap or written.is_loose or any(self.may_alias(x, written) for x in hidden)
            if is_hidden or not self._keep_apart([store for store in stores if store.memory is written], group):
                yield written

    def may_alias(self, first: Memory, second: Memory) -> bool:
        if first is second or first.roots().isdisjoint(second.roots()):
            return first is second
        moves, unshared = self._pointers
        return unshared.isdisjoint((first, second)) and may_alias(first, second, moves)

    def _keep_apart(self, stores: list[Access], group: list[Access]) -> bool:
        if any(access.memory is not stores[0].memory for access in group):
            return False
        if self._differ_in_a_subscript(group) or self._keep_to_slices(group):
            return True
        tests = (self._differ_in_a_subscript, self._keep_to_slices, self._have_own_ranges)
        pairs = [[store, access] for store in stores for access in group]
        return len(pairs) <= _MOST_PAIRS and all(any(test(pair) for test in tests) for pair in pairs)

    def is_still(self, size: Any) -> bool:
        """Says whether a size, or each in a tuple of them, is the same in all iterations."""
        nodes = [self.values[symbol] for symbol in symbols_in(size) if symbol in self.values]
        return self.changing.isdisjoint(found := reached(nodes)) and self.loop.counter not in found

    def _differ_in_a_subscript(self, group: list[Access]) -> bool:
        first = group[0]
        for axis, subscript in enumerate(first.subscripts if _share_a_layout(group) else ()):
            slope, rest = linear_in(subscript, self.loop.symbol) or (0, 0)
            is_shared = all(is_same(access.subscripts[axis], subscript) for access in group)
            if is_shared and type(slope) is int and slope and self.is_still((rest, first.layout)):
                return True
        return False

    def _keep_to_slices(self, group: list[Access]) -> bool:
        """Says whether each iteration keeps to a stretch of memory that is shorter than the step to the next."""
        parts = [linear_in(access.flat, self.loop.symbol) or (0, 0) for access in group]
        slope = parts[0][0]
        spans = [extremes(rest, self.inner_loops, self.is_natural) for _, rest in parts]
        if not all(is_same(own, slope) for own, _ in parts) or not all(span and self.is_still(span) for span in spans):
            return False
        step = slope * abs(self.loop.step) * (1 if self.is_natural(slope) else -1)
        widths = dict.fromkeys(high - low for _, high in filter(None, spans) for low, _ in filter(None, spans))
        return self.is_still(slope) and all(self.is_natural(step - width - 1) for width in widths)

    def _have_own_ranges(self, pair: list[Access]) -> bool:
        """Says whether one access stays below the other over the whole loop: in memory, or along some axis."""
        first, second = pair
        has_axes = _share_a_layout(pair) and self.is_still(first.layout)
        along_axes = zip(first.subscripts, second.subscripts, strict=True) if has_axes else ()
        for sizes in [(first.flat, second.flat), *along_axes]:
            a, b = (extremes(size, [self.loop, *self.inner_loops], self.is_natural) for size in sizes)
            if a and b and self.is_still((a, b)) and any(map(self.is_natural, (a[0] - b[1] - 1, b[0] - a[1] - 1))):
                return True
        return False


def _share_a_layout(group: list[Access]) -> bool:
    return group[0].layout is not None and all(is_same(access.layout, group[0].layout) for access in group)
