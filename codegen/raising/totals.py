"""Recognises a value that each iteration adds a term to, and gives it as a fold along the loop's axis.

    before                                  after
    for k in 0..n:                          total = ordered_sum(where(x > 0, x, -0.0), total)
        if x[k] > 0:
            total = total + x[k]

A sum of floats keeps its order, so it pays only where other axes can have the lanes and the threads.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import NamedTuple

from ..flow.ir import Loop
from ..graph import ops
from ..graph.dtypes import BOOL, INT64
from ..graph.marks import Mark
from ..graph.nodes import Graph, Node
from ..graph.primitive import Primitive
from ..graph.strided import Strided, dense_strides
from .lifted import Axes, Lifted, Refusal, applied, extents_of, spread

_FEWEST_ORDERED_SUMS = 16  # side by side
_FOLDS = (ops.ADD, ops.MAXIMUM, ops.MINIMUM, ops.BITWISE_AND, ops.BITWISE_OR, ops.BITWISE_XOR)


class Total(NamedTuple):
    """Stands for `start`, folded with each element of `term` along the axes. With no fold, it is just `start`."""

    start: Lifted
    fold: Primitive | None = None
    term: Lifted | None = None
    axes: Axes = ()
    marks: tuple[Mark, ...] = ()
    takes_first: bool = False  # of equal extremes, and passes over NaN

    @property
    def kind(self) -> tuple[Primitive | None, bool]:
        return self.fold, self.takes_first


class Totals:
    def __init__(self, graph: Graph, takes_extremes: bool) -> None:
        self.graph = graph
        self.takes_extremes = takes_extremes  # a derivative would share a tie, where Python's `max` takes the first
        self._made: dict[Lifted, Total] = {}

    def found_in(self, value: Lifted, is_start: Callable[[Lifted], bool]) -> Total | None:
        """Takes the value apart, if it is a start with at most one term, or one inner loop of them, on each path."""
        if is_start(value):
            return Total(value)
        if inner := self._made.get(value):
            found = self.found_in(inner.start, is_start)
            return inner._replace(start=found.start) if found and not found.fold else None
        if value.op is ops.WHERE and (extreme := self._extreme(value, is_start)):
            return extreme
        if value.op is ops.WHERE:
            first, second = (self.found_in(arm, is_start) for arm in value.parts[1:])
            return first and second and self._either(value.parts[0], first, second)
        if value.op is ops.SUBTRACT and is_start(value.parts[0]):
            negated = applied(self.graph, ops.NEGATIVE, value.parts[1:])
            return Total(value.parts[0], ops.ADD, negated, (), (*value.marks,))
        for start, term in (value.parts, value.parts[::-1]) if value.op in _FOLDS else ():
            if is_start(start):
                return Total(start, value.op, term, (), (*value.marks,))
        return None

    def _extreme(self, value: Lifted, is_start: Callable[[Lifted], bool]) -> Total | None:
        """Recognises `term if term > start else start`, as Python's `max` has it, and the same for `min`."""
        test, term, start = value.parts
        if not (self.takes_extremes and test.op is ops.LESS and is_start(start)):
            return None
        for (low, high), fold in ((test.parts, ops.MAXIMUM), (test.parts[::-1], ops.MINIMUM)):
            if is_start(low) and (high.node, high.axes) == (term.node, term.axes):
                return Total(start, fold, term, takes_first=True)
        return None

    def _either(self, condition: Lifted, first: Total, second: Total) -> Total | None:
        fold = first.fold or second.fold
        if not fold or first.axes or second.axes or (first.fold and second.fold and first.kind != second.kind):
            return None
        dtype = first.start.node.dtype
        nothing = Lifted(self.graph.const(-0.0 if fold is ops.ADD else fold.identity(dtype), dtype))
        term = applied(self.graph, ops.WHERE, [condition, first.term or nothing, second.term or nothing])
        return Total(first.start, fold, term, (), first.marks + second.marks, first.takes_first or second.takes_first)

    def folded(self, total: Total, start: Lifted, axes: Axes) -> Lifted:
        """Gives the total after all iterations along these axes, which lie outside its own."""
        graph, fold, term = self.graph, total.fold, total.term
        assert fold and term
        total, shape = total._replace(start=start, axes=axes + total.axes), max(start.shape, term.shape, key=len)
        every = tuple(sorted({*start.axes, *term.axes, *total.axes}, key=lambda axis: axis.age))
        kept, along = tuple(x for x in every if x not in total.axes), list(map(every.index, total.axes))
        terms, first = spread(graph, term, every, shape), spread(graph, start, kept, shape)
        if fold is ops.ADD and terms.dtype.kind == "f":
            node = graph.ordered_sum(terms, first, along)
        elif total.takes_first and terms.dtype.kind == "f":
            best = _first_extreme(graph, fold, terms, along)
            is_better = graph.apply(ops.LESS, *((first, best) if fold is ops.MAXIMUM else (best, first)))
            node = graph.apply(ops.WHERE, is_better, best, first)
        else:
            node = graph.apply(fold, first, graph.reduce(fold, terms, along))
        made = Lifted(node, kept, parts=(start, term))
        for mark in total.marks[:1]:
            made.marks.append(mark._replace(formula="fold", operands=(terms, first), results=(node,), mask=None))
        self._made[made] = total
        return made

    def ordered_loops(self, value: Lifted) -> list[Loop]:
        """Gives those along which the value is an ordered sum. It refuses one that has too few others beside it."""
        if value.node.op is not ops.ORDERED_SUM or value not in self._made:
            return []
        loops = [axis.loop for axis in self._made[value].axes]
        if prod(extents_of(value.axes) + value.shape) < _FEWEST_ORDERED_SUMS:
            raise Refusal(loops[0])
        return loops


def _first_extreme(graph: Graph, fold: Primitive, terms: Node, along: list[int]) -> Node:
    """Gives the extreme of the terms that are no NaN. If that is 0, it has the sign of the first 0."""
    dtype, folded = terms.dtype, tuple(terms.shape[axis] for axis in along)
    worst, zero = graph.const(fold.identity(dtype), dtype), graph.const(0, dtype)
    best = graph.reduce(fold, graph.apply(ops.WHERE, graph.apply(ops.EQUAL, terms, terms), terms, worst), along)
    if terms.op is ops.ABSOLUTE:
        return best
    # Twice the position, plus 1 for a negative sign.
    by_axis = dict(zip(along, dense_strides(folded), strict=True))
    steps = [2 * by_axis.get(axis, 0) for axis in range(len(terms.shape))]
    turns = graph.view(graph.iota(2 * prod(folded), INT64), Strided(terms.shape, tuple(steps)))
    is_negative = graph.apply(ops.LESS, graph.apply(ops.COPYSIGN, graph.const(1, dtype), terms), zero)
    keys, never = graph.apply(ops.ADD, turns, graph.cast(is_negative, INT64)), graph.const(2**62, INT64)
    first = graph.reduce(ops.MINIMUM, graph.apply(ops.WHERE, graph.apply(ops.EQUAL, terms, zero), keys, never), along)
    was_negative = graph.cast(graph.apply(ops.BITWISE_AND, first, graph.const(1, INT64)), BOOL)
    signed = graph.apply(ops.WHERE, was_negative, graph.const(-0.0, dtype), zero)
    return graph.apply(ops.WHERE, graph.apply(ops.EQUAL, best, zero), signed, best)
