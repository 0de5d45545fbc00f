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
from ..graph.marks import Mark
from ..graph.nodes import Graph
from ..graph.primitive import Primitive
from .lifted import Axes, Lifted, Refusal, applied, axes_of, extents_of, spread

_FEWEST_ORDERED_SUMS = 16  # side by side
_FOLDS = (ops.ADD, ops.MAXIMUM, ops.MINIMUM, ops.BITWISE_AND, ops.BITWISE_OR, ops.BITWISE_XOR)


class Total(NamedTuple):
    """Stands for `start`, folded with each element of `term` along the axes. With no fold, it is just `start`."""

    start: Lifted
    fold: Primitive | None = None
    term: Lifted | None = None
    axes: Axes = ()
    marks: tuple[Mark, ...] = ()


class Totals:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._made: dict[Lifted, Total] = {}

    def found_in(self, value: Lifted, is_start: Callable[[Lifted], bool]) -> Total | None:
        """Takes the value apart, if it is a start with at most one term, or one inner loop of them, on each path."""
        if is_start(value):
            return Total(value)
        if inner := self._made.get(value):
            found = self.found_in(inner.start, is_start)
            return inner._replace(start=found.start) if found and not found.fold else None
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

    def _either(self, condition: Lifted, first: Total, second: Total) -> Total | None:
        fold = first.fold or second.fold
        if not fold or first.axes or second.axes or {first.fold, second.fold} - {fold, None}:
            return None
        dtype = first.start.node.dtype
        nothing = Lifted(self.graph.const(-0.0 if fold is ops.ADD else fold.identity(dtype), dtype))
        term = applied(self.graph, ops.WHERE, [condition, first.term or nothing, second.term or nothing])
        return Total(first.start, fold, term, (), first.marks + second.marks)

    def folded(self, total: Total, start: Lifted, axes: Axes) -> Lifted:
        """Gives the total after all iterations along these axes, which lie outside its own."""
        graph, fold, term = self.graph, total.fold, total.term
        assert fold and term
        total, shape = total._replace(start=start, axes=axes + total.axes), max(start.shape, term.shape, key=len)
        kept = tuple(axis for axis in axes_of([start, term]) if axis not in total.axes)
        terms = spread(graph, term, kept + total.axes, shape)
        along, first = range(len(kept), len(kept + total.axes)), spread(graph, start, kept, shape)
        if fold is ops.ADD and terms.dtype.kind == "f":
            node = graph.ordered_sum(terms, first, along)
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
