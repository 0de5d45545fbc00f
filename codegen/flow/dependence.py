"""Tells whether the iterations of a loop are independent."""

from collections.abc import Callable, Sequence

from ..graph import polynomials
from ..graph.nodes import Node
from ..graph.sizes import Size, is_same, symbols_in
from .ir import (
    Access,
    Allocate,
    Call,
    Emit,
    Jump,
    Load,
    Loop,
    Memory,
    Move,
    Scope,
    Statement,
    Store,
    definitions,
    reached,
    uses,
    walk,
)

# Whether a size is at least 0 in every call that the region may be run for. It may leave a guard to make that so.
Prover = Callable[[int], bool]


def linear_in(size: int, symbol: int) -> tuple[int, int] | None:
    """The size as `slope * symbol + rest`."""
    if type(size) is not Size or type(symbol) is not Size:
        return 0, size
    slope, rest = map(size.sizes.of_terms, polynomials.divided(size.terms, symbol.terms))
    return None if symbol in symbols_in(slope) | symbols_in(rest) else (slope, rest)


def extremes(size: int, loops: Sequence[Loop], is_natural: Prover) -> tuple[int, int] | None:
    """Its lowest and highest value while these loops, the outermost first, run."""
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


class Dependences:
    def __init__(self, loop: Loop, whole: list[Statement], values: dict[Size, Node], is_natural: Prover) -> None:
        self.loop, self.values, self.is_natural = loop, values, is_natural
        self.inside = list(walk(loop.body))
        own = set(map(id, self.inside))
        self.outside = [statement for statement in whole if id(statement) not in own]
        self.changing = {node for statement in self.inside for node in definitions(statement)}
        self.inner_loops = [statement for statement in self.inside if isinstance(statement, Loop)]

    def obstacle(self, names: dict[Node, str]) -> str:
        """Why the iterations must run in order; nothing if they need not."""
        if self.loop.counter is None:
            return "its count is not known when it starts"
        scopes = {statement for statement in self.inside if isinstance(statement, Scope)}
        if any(isinstance(s, Emit) or (isinstance(s, Jump) and s.scope not in scopes) for s in self.inside):
            return "it may end early"
        if any(isinstance(statement, Call) for statement in self.inside):
            return "it draws random numbers"
        elsewhere = {node for s in self.outside for node in definitions(s) + reached(uses(s))}
        if carried := (self.changing & elsewhere) - set(self.loop.fold[:1] if self.loop.fold else ()):
            name = names.get(min(carried, key=lambda node: node.time), "a value")
            return f"`{name}` passes from one iteration to the next"
        return self._conflict_in_memory()

    def _conflict_in_memory(self) -> str:
        moved = {pointer for s in self.inside if isinstance(s, Move) for pointer, _ in s.pointers}
        allocations = [statement for statement in self.inside if isinstance(statement, Allocate)]
        private = {statement.memory for statement in allocations if not statement.keeps_contents}
        if changed := [*moved, *(s.memory for s in allocations if s.keeps_contents)]:
            return f"`{min(memory.name for memory in changed)}` changes as the loop goes"
        accesses = [statement.access for statement in self.inside if isinstance(statement, Load | Store)]
        for written in dict.fromkeys(s.access.memory for s in self.inside if isinstance(s, Store)):
            group = [access for access in accesses if self._may_alias(access.memory, written)]
            if written not in private and not self._keep_apart(written, group):
                return f"one iteration may write an element of `{written.name}` that another uses"
        return ""

    @staticmethod
    def _may_alias(first: Memory, second: Memory) -> bool:
        return first is second or bool(first.roots() & second.roots())

    def _keep_apart(self, written: Memory, group: list[Access]) -> bool:
        is_one_array = all(access.memory is written for access in group)
        return is_one_array and (self._differ_in_a_subscript(group) or self._keep_to_slices(group))

    def _is_still(self, size: int) -> bool:
        nodes = [self.values[symbol] for symbol in symbols_in(size) if symbol in self.values]
        return self.changing.isdisjoint(found := reached(nodes)) and self.loop.counter not in found

    def _differ_in_a_subscript(self, group: list[Access]) -> bool:
        first = group[0]
        if first.layout is None or not all(is_same(access.layout, first.layout) for access in group):
            return False
        for axis, subscript in enumerate(first.subscripts):
            slope, rest = linear_in(subscript, self.loop.symbol) or (0, 0)
            is_shared = all(is_same(access.subscripts[axis], subscript) for access in group)
            if is_shared and type(slope) is int and slope and self._is_still((rest, first.layout)):  # type: ignore[arg-type]
                return True
        return False

    def _keep_to_slices(self, group: list[Access]) -> bool:
        """Whether each iteration keeps to a stretch of memory that is shorter than the step to the next."""
        parts = [linear_in(access.flat, self.loop.symbol) or (0, 0) for access in group]
        slope = parts[0][0]
        spans = [extremes(rest, self.inner_loops, self.is_natural) for _, rest in parts]
        if not all(is_same(own, slope) for own, _ in parts) or not all(span and self._is_still(span) for span in spans):  # type: ignore[arg-type]
            return False
        step = slope * abs(self.loop.step) * (1 if self.is_natural(slope) else -1)
        widths = dict.fromkeys(high - low for _, high in filter(None, spans) for low, _ in filter(None, spans))
        return self._is_still(slope) and all(self.is_natural(step - width - 1) for width in widths)
