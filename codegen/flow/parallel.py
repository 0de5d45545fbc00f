"""Chooses the loops whose iterations go to the pool's threads and into vector lanes. Only fastmath reorders a sum.

for t in range(steps):              in order, since a step reads what the last one wrote
    for i in range(1000):           threaded: it is the outermost independent loop, and worth sharing
        for j in range(1000):       vectorised: its lanes load neighbours, where those of `i` would gather
            u[t + 1, i, j] = ...
"""

import math
from collections.abc import Set
from dataclasses import replace

from ..graph.nodes import is_tiny
from ..graph.sizes import Size, hint, symbols_in
from .costs import WORTH_SHARING, cost_in_lanes, cost_of, suits_lanes
from .dependence import Dependences, is_always_natural
from .exits import has_checks, is_effect
from .fission import MOST_BUFFERS, Fission
from .ir import (
    Block,
    Loop,
    Routine,
    Statement,
    Traced,
    blocks_of,
    has_kernels,
    is_innermost,
    is_opaque,
    memories,
    walk,
)
from .mentions import Mentions
from .notes import copy_note
from .speculation import obstacle_to_speculation
from .totals import totals_of
from .variation import Variation
from .versions import usual_body

# The choice of lanes decides which math routines run, so it goes by this count and not by a call's sizes.
_QUICKER_IN_C = 10
_USUAL_COUNT = 32
_WORTH_THREADS, _LONGEST_SPLIT = 100, 300  # the cost of an iteration, and a count of statements


def _is_users_loop(statement: Statement) -> bool:
    return isinstance(statement, Loop) and statement.is_users


class Chooser:
    """Marks each loop of a region with its obstacle, or with its threads and lanes."""

    def __init__(self, traced: Traced, lanes: int, fastmath: bool = False) -> None:
        self.traced, self.graph, self.lanes, self.fastmath = traced, traced.graph, lanes, fastmath
        self.body, self.whole = traced.body, Mentions(traced.body)
        self._choices: dict[Loop, tuple[float, bool]] = {}

    def choose(self) -> None:
        for loop in (statement for statement in self.whole.statements if isinstance(statement, Loop)):
            dependences = Dependences(loop, self.whole, self.traced)
            if loop.counter and not dependences.may_end_early():
                carried = dependences.carried() | {*(loop.fold or ())[:1]}
                loop.totals, loop.fold = totals_of(self.traced, loop, carried, self.fastmath), None
            loop.obstacle = dependences.obstacle()
        for loop in [x for x in self.whole.statements if isinstance(x, Loop) and x.exit and not x.obstacle][::-1]:
            loop.obstacle = obstacle_to_speculation(self.graph, Dependences(loop, self.whole, self.traced))
        self._split(self.body)
        self.whole = Mentions(self.body)
        self._choices.clear()  # loops that were split have other bodies now
        self._vectorise(self.body)
        self._thread(self.body, [])
        for loop in (statement for statement in self.whole.statements if isinstance(statement, Loop)):
            loop.remark = self._remark(loop)

    def _split(self, block: Block) -> None:
        """Splits the outermost loops that gain by it, unless a loop around them is independent as it stands."""
        statements, block[:] = list(block), []
        for statement in statements:
            parts = isinstance(statement, Loop) and self._parts(statement)
            block += parts or [statement]
            if not parts and not (isinstance(statement, Loop) and self._is_free(statement)):
                for inner in blocks_of(statement):
                    self._split(inner)

    def _is_free(self, loop: Loop) -> bool:
        return not loop.obstacle and self._is_long(loop)

    def _parts(self, loop: Loop) -> Block | None:
        """Gives the statements of the split loop, or None if it cannot be split or would gain nothing."""
        if not (loop.obstacle and loop.counter and abs(loop.step) == 1 and self._is_long(loop)):
            return None
        dependences = Dependences(loop, self.whole, self.traced)
        is_plain = not any(is_opaque(s) or any(m.is_heap for m in memories(s)) for s in dependences.inside)
        if dependences.may_end_early() or not is_plain or len(dependences.inside) > _LONGEST_SPLIT:
            return None
        if loop.exit and has_checks(loop.body):
            return None  # Python could not go on from two loops that have got to different iterations
        fission = Fission(self.graph, dependences)
        if any(map(is_effect, walk(fission.free.body))):
            return None  # Ctrl-C would find some of an iteration's writes made, and others not
        if len(fission.buffers) > MOST_BUFFERS or not self._pays(fission):
            return None
        notes = self.traced.notes
        for copies in fission.copies:
            noted = {new: notes[old] for old, new in copies.items() if new.operands and old in notes}
            notes.update({new: copy_note(self.graph, note, copies.get) for new, note in noted.items()})
        return fission.statements

    def _pays(self, fission: Fission) -> bool:
        loops = fission.loop, fission.free, fission.bound
        whole, free, bound = (self._least_cost(loop) / _USUAL_COUNT for loop in loops)
        return bound + free / (2 if free > _WORTH_THREADS else 1) < 0.7 * whole - 4

    def _remark(self, loop: Loop) -> str:
        """Says for `explain` why an independent loop lacks threads or lanes."""
        around = self.whole.loops_around(loop)
        nest = [*around, *(statement for statement in walk(loop.body) if isinstance(statement, Loop))]
        remarks = [f"a part of it runs in order, since {loop.held_back_by}"] * bool(loop.held_back_by)
        if not loop.is_threaded:
            is_taken = any(other.is_threaded for other in around)
            remarks.append("a loop around it has the threads" if is_taken else "it is too short for threads")
        if not loop.is_vectorised:
            is_taken = any(other.is_vectorised for other in nest)
            remarks.append("another loop of the nest has the lanes" if is_taken else "vector lanes would not pay")
        return ", and ".join(remarks)

    def _thread(self, block: Block, around: list[Loop]) -> None:
        """Gives threads to the outermost independent loops, unless they are sure to be too short."""
        for statement in block:
            if isinstance(statement, Loop) and self._may_share(statement):
                work = self.work(statement.body, {loop.symbol for loop in around})
                cost = work // (self.lanes if statement.is_vectorised else 1) + 1
                is_light_part = statement.held_back_by and hint(cost) <= _WORTH_THREADS // 4
                if not is_light_part and not self._is_brief(statement.extent * cost, around):
                    statement.is_threaded, statement.cost = True, self.traced.node_of(cost)
            elif not (isinstance(statement, Routine) or (isinstance(statement, Loop) and statement.is_vectorised)):
                for inner in blocks_of(statement):
                    self._thread(inner, [*around, statement] if isinstance(statement, Loop) else around)

    def _may_share(self, loop: Loop) -> bool:
        return self._is_free(loop) and (self.fastmath or not loop.rounds_by_order)

    def _is_brief(self, cost: int, around: list[Loop]) -> bool:
        """Says whether a loop is never worth sharing. A very brief inner one gets a guard, which saves it a call."""
        if type(cost) is int or not around:
            return type(cost) is int and cost < WORTH_SHARING
        is_very_brief = hint(cost) < WORTH_SHARING // 100
        return is_very_brief and is_always_natural(WORTH_SHARING - cost, around, self.traced.is_natural)

    def _is_long(self, loop: Loop) -> bool:
        if loop.is_independent or has_kernels(loop.body):
            return True
        return not self._is_given(loop.extent) or not is_tiny(loop.extent // abs(loop.step))

    def _is_given(self, size: int, counters: Set[int] = frozenset()) -> bool:
        return (symbols_in(size) - counters).isdisjoint(self.traced.nodes)

    def work(self, block: Block, counters: Set[int] = frozenset()) -> int:
        """Gives the cost of a block in scalar code, as a size of the call and of these counters."""

        total: int = cost_of(block, lambda loop: self._likely_count(loop, counters) * self.work(loop.body, counters))
        return total

    def interpreted_work(self, block: Block) -> int:
        """Gives the part of a block's cost that Python would interpret. The rest it would leave to C of its own."""

        def of_loop(loop: Loop) -> int:
            work = hint(self._likely_count(loop, frozenset())) * self.interpreted_work(loop.body)
            return work if loop.is_users or any(map(_is_users_loop, walk(loop.body))) else work // _QUICKER_IN_C

        return hint(cost_of(block, of_loop, with_calls=False))

    def _likely_count(self, loop: Loop, counters: Set[int]) -> int:
        count = loop.extent if loop.counter else _USUAL_COUNT**2
        return count if self._is_given(count, counters) else max(hint(count), _USUAL_COUNT)

    def _count(self, loop: Loop) -> int:
        return _USUAL_COUNT if not loop.counter or self._is_long(loop) else 3 if type(loop.symbol) is Size else 1

    def _vectorise(self, block: Block) -> None:
        for statement in block:
            if isinstance(statement, Loop) and self._choice(statement)[1]:
                statement.is_vectorised = True
            else:
                for inner in blocks_of(statement):
                    self._vectorise(inner)

    def _least_cost(self, loop: Loop) -> float:
        return self._choice(loop)[0] * self._count(loop) + 2 * self.lanes * len(loop.totals)

    def _choice(self, loop: Loop) -> tuple[float, bool]:
        """Gives the least that an iteration can cost, and whether the loop itself must have the lanes for that."""
        if loop not in self._choices:
            body = usual_body(self.traced, loop) if self._is_free(loop) else loop.body
            in_order = 0 if has_kernels(body) else cost_of(body if is_innermost(loop) else loop.body, self._least_cost)
            in_lanes = self._in_lanes(replace(loop, body=body)) if self._is_free(loop) else in_order
            self._choices[loop] = (in_lanes, True) if in_lanes < 0.8 * in_order else (in_order, False)
        return self._choices[loop]

    def _in_lanes(self, loop: Loop) -> float:
        if not all(map(suits_lanes, walk(loop.body))):
            return math.inf
        variation = Variation(self.graph, loop)
        lanes = self.lanes * 8 // variation.width
        return cost_in_lanes(loop.body, variation, lanes, self._count) / lanes
