"""Finds the *interior* of a counted loop: the iterations in which every index is regular.

    for i in range(n):                              for i in range(n):
        out[i] = u[wrap(i - 1)] + u[(i + 1) % n]        if 1 <= i <= n - 2:
                                                            out[i] = u[i - 1] + u[i + 1]
                                                        else:
                                                            out[i] = u[wrap(i - 1)] + u[(i + 1) % n]

The ends of the interior are worked out at run time. It is empty if a check that does not change would fail.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

from ..graph import ops, polynomials
from ..graph.dtypes import BOOL, INT32, INT64, DType
from ..graph.nodes import Node
from ..graph.polynomials import Interval, Polynomial
from ..graph.sizes import Size
from .facts import ONE, PICKING, Simplifier, changed_in, claims_for_picking, is_index_check, minus
from .ir import (
    Block,
    Check,
    If,
    Load,
    Loop,
    Statement,
    Store,
    Traced,
    definitions,
    jumps_out,
    new_local,
    reached,
    rewrite,
    walk,
)

_MODEST = 2**44  # sums of a few such numbers do not wrap around
_WIDEST_BORDER = 32


class Interior(Simplifier):
    """Simplifies the body of a counted loop by assuming the usual outcome of each comparison with its counter."""

    learns_from_tests = False  # so whatever it finds holds in all lanes, whichever path they take

    def __init__(self, traced: Traced, loop: Loop, outer: Simplifier | None = None) -> None:
        super().__init__(traced, [loop], outer)
        assert loop.counter
        self.counter, inside = loop.counter, list(walk(loop.body))
        self._term = (loop.counter.time,)  # the counter's, in a polynomial
        self.before: Block = []  # the loads of elements that stay the same
        self._changing = {node for statement in (loop, *inside) for node in definitions(statement)}
        self._ends: dict[Node, list[Polynomial]] = {}  # the lowest and the highest value of each inner counter
        self._modest: dict[Node, None] = {}
        self._assumed: list[Polynomial] = []  # each is natural, with the counter as its only changing variable
        self._required: dict[Node, None] = {}  # conditions that do not depend on the iteration
        self._span = [self.linear(traced.node_of(end)) for end in loop.span]
        self._hoist_loads(loop, inside)
        self._everywhere = self.path
        self.body = self.body_of(loop)
        self.is_worthwhile = bool(self._assumed)
        if self.is_worthwhile:  # what was assumed late may decide an earlier branch
            self.body = self.body_of(loop)
            self._mark_proven()

    def _hoist_loads(self, loop: Loop, inside: Block) -> None:
        """Loads once what the loop does not change, unless that may be a flag by which another thread stops it."""
        if jumps_out(loop.body) or any(isinstance(s, Check) and s.condition.op is ops.CONST for s in inside):
            return
        changed = changed_in(inside)
        for load in (s for s in inside if isinstance(s, Load) and s.access.is_proven):
            if changed.isdisjoint(load.access.memory.roots()) and self._is_still(load.access.position):
                super().statement(Load(target := new_local(self.graph, load.target.dtype), load.access), self.before)
                self.path.values[load.target] = self.path.values[target]
                self.traced.labels[target] = self.traced.labels.get(load.target, "v")

    def _is_still(self, root: Node) -> bool:
        """Says whether a value can be worked out before the loop, without a warning that the loop might not give."""
        return not any(
            node in self._changing
            or (node.operands and (node in self.traced.notes or node.operands[-1].dtype.kind == "f"))
            for node in reached([root])
        )

    def range_of(self, node: Node) -> Interval:
        low, high = super().range_of(node)
        if node in self._ends:
            return self.interval(self._ends[node][0])[0], self.interval(self._ends[node][1])[1]
        is_limited = max(-low, high) > _MODEST and (node is self.counter or self._is_still(node))
        return (max(low, -_MODEST), min(high, _MODEST)) if is_limited else (low, high)

    def is_within(self, polynomial: Polynomial, low: float, high: float) -> bool:
        if holds := super().is_within(polynomial, low, high):
            self._rely_on(polynomial)
        return holds

    def fits(self, polynomial: Polynomial, dtype: DType) -> bool:
        """Says whether a number fits its dtype. An index in 32 bits is taken to."""
        if super().fits(polynomial, dtype):
            return True
        return dtype == INT32 and self._arrange([minus(polynomial, {(): -(2**31)}), minus({(): 2**31 - 1}, polynomial)])

    def _rely_on(self, polynomial: Polynomial) -> None:
        """Notes the variables whose ranges `range_of` has narrowed, so that they are tested before the loop."""
        for node in (self.graph.nodes[term[0]] for term in polynomial if term):
            for end in self._ends.get(node, ()):
                self._rely_on(end)
            if node is not self.counter and node not in self._ends and self.range_of(node) != super().range_of(node):
                self._modest[node] = None

    def _in_all_inner_iterations(self, claim: Polynomial) -> Polynomial | None:
        """Gives the least that the claim can be in an iteration, if that is a linear function of the counter."""
        for counter, (low, high) in reversed(self._ends.items()):
            slope = claim.get((counter.time,), 0)
            claim = polynomials.plus(minus(claim, {(counter.time,): slope}), low if slope > 0 else high, slope)
        others = (self.graph.nodes[term[0]] for term in claim if term and term != self._term)
        return claim if all(map(self._is_still, others)) else None

    def _arrange(self, claims: list[Polynomial]) -> bool:
        """Narrows the interior so that these polynomials are natural in it, if it can."""
        found = [self._in_all_inner_iterations(claim) for claim in claims]
        if not any(least and self._term in least for least in found) or None in found:
            return False
        if any(self.proves(minus({}, claim, ONE)) for claim in claims):
            return False
        for least in (least for least in found if least and least not in self._assumed):
            self._assumed.append(least)
            self._rely_on(least)
        for path in (self.path, self._everywhere):
            path.natural += [claim for claim in claims if claim not in path.natural]
        return True

    def _is_at_border(self, claim: Polynomial) -> bool:
        """Says whether a claim fails only in a few iterations at one end of the loop."""
        slope = claim.get(self._term, 0)
        at_end = polynomials.plus(minus(claim, {self._term: slope}), self._span[slope < 0], slope)
        return bool(slope) and self.interval(at_end)[0] >= -_WIDEST_BORDER

    def decided(self, test: Node) -> Node:
        if (test := super().decided(test)).op is not ops.CONST:
            for outcome, way in ((truth, x) for truth in (True, False) for x in self.ways(test, truth)):
                is_usual = is_index_check(test) or (len(way) == 1 and self._is_at_border(way[0]))
                if is_usual and self._arrange(way):
                    return self.graph.const(outcome, BOOL)
        return test

    def picked(self, op: object, operands: tuple[Node, ...]) -> Node | None:
        """Prefers the operand that goes with the counter, which is the index itself where it is wrapped or clipped."""
        if (known := super().picked(op, operands)) or op not in (ops.WHERE, *PICKING):
            return known
        first, second = operands[-2:]
        a, b = self.linear(first), self.linear(second)
        if (is_first := self._term in a) == (self._term in b):
            return None
        if op is ops.WHERE:
            ways = self.ways(operands[0], is_first)
            claims = ways[0] if len(ways) == 1 and len(ways[0]) == 1 else None
        else:
            claims = claims_for_picking(op, a, b, is_first)
        # A remainder by a small number would leave next to nothing of the loop.
        is_short_period = op is ops.REMAINDER and self.interval(minus(b, self._span[1]))[0] < -_WIDEST_BORDER
        return (first if is_first else second) if claims and not is_short_period and self._arrange(claims) else None

    def statement(self, statement: Statement, out: Block) -> bool:
        if isinstance(statement, Load) and self.path.values.get(statement.target) not in (None, statement.target):
            out.append(statement)  # it was hoisted, and stays only if a side exit needs it
            return True
        if isinstance(statement, Check) and not statement.is_watch:
            condition = self.value(statement.condition)
            if condition.op is not ops.CONST and self._is_still(condition):
                self._required[condition] = None
                return True
        return super().statement(statement, out)

    def loop(self, loop: Loop) -> Block:
        if loop.counter and loop.start and loop.count and type(loop.symbol) is Size:  # a pass may borrow a counter
            first, steps = self.linear(loop.start), minus(self.linear(loop.count), ONE)
            ends = [first, polynomials.plus(first, steps, loop.step)]
            self._ends[loop.counter] = ends if loop.step > 0 else ends[::-1]
        return super().loop(loop)

    def _mark_proven(self) -> None:
        """Marks each index that follows from the counters as in range on every path, if no check is left."""
        irregular = self._changing - {self.counter, *self._ends}

        def marked(statement: Statement) -> Block:
            if isinstance(statement, Load | Store) and irregular.isdisjoint(reached([statement.access.position])):
                return [statement._replace(access=statement.access._replace(is_proven=True))]
            return [statement]

        if not any(isinstance(s, Check) for s in walk(self.body)):
            rewrite(self.body, marked)

    def beside(self, general: Loop) -> Block:
        """Gives the loop with both versions, and what must come before it."""
        (low, high), op = self._bounds(), self.traced.op
        is_inside = op(ops.BITWISE_AND, op(ops.LESS_EQUAL, low, self.counter), op(ops.LESS_EQUAL, self.counter, high))
        branch = If(is_inside, self.body, general.body)
        return [*self.before, replace(general, body=[branch], has_versions=True, interior=(low, high))]

    def _bounds(self) -> tuple[Node, Node]:
        """Gives the lowest and the highest value of the counter in the interior."""
        op, term = self.traced.op, self._term
        lows, highs = ([self.graph.const(end, INT64)] for end in self.range_of(self.counter))
        conditions = list(self._required)
        for claim in self._assumed:
            slope, rest = claim.get(term, 0), self.node_of({t: c for t, c in claim.items() if t != term})
            quotient = op(ops.FLOOR_DIVIDE, rest, abs(slope) or 1)
            conditions += [op(ops.LESS_EQUAL, 0, rest)] * (slope == 0)
            lows += [op(ops.NEGATIVE, quotient)] * (slope > 0)
            highs += [quotient] * (slope < 0)
        for node in self._modest:
            conditions += [op(ops.LESS_EQUAL, -_MODEST, node), op(ops.LESS_EQUAL, node, _MODEST)]
        low, high = reduce(partial(op, ops.MAXIMUM), lows), reduce(partial(op, ops.MINIMUM), highs)
        holds = reduce(partial(op, ops.BITWISE_AND), conditions, op(ops.LESS_EQUAL, low, high))
        return op(ops.WHERE, holds, low, 1), op(ops.WHERE, holds, high, 0)
