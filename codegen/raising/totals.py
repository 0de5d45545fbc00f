"""Recognises a value that each iteration adds a term to, and gives it as a fold along the loop's axis.

    before                                  after
    for k in 0..n:                          total = ordered_sum(where(x > 0, x, -0.0), total)
        if x[k] > 0:
            total = total + x[k]

A sum of floats keeps its order, so it pays only where other axes can have the lanes and the threads. Under
`fastmath` it is then an ordinary reduction.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import zip_longest
from math import prod
from typing import NamedTuple

from ..flow.ir import Loop
from ..graph import ops
from ..graph.dtypes import BOOL, INT64
from ..graph.marks import Mark
from ..graph.nodes import Graph, Node, viewed
from ..graph.primitive import Primitive
from ..graph.sizes import hint, is_same
from ..graph.strided import Shape, Strided, dense_strides
from .lifted import Axes, Lifted, Refusal, ancestry, applied, axes_of, extents_of, spread

_FEWEST_ORDERED_SUMS = 16  # side by side
_MOST_TERMS = 32  # in one iteration
_FOLDS = (ops.ADD, ops.MAXIMUM, ops.MINIMUM, ops.BITWISE_AND, ops.BITWISE_OR, ops.BITWISE_XOR)


class Total(NamedTuple):
    """Stands for `start`, folded with the terms of each iteration along the axes. With no fold, it is just `start`."""

    start: Lifted
    fold: Primitive | None = None
    terms: tuple[Lifted, ...] = ()
    axes: Axes = ()
    marks: tuple[Mark, ...] = ()
    takes_first: bool = False  # of equal extremes, and passes over NaN

    @property
    def kind(self) -> tuple[Primitive | None, bool]:
        return self.fold, self.takes_first


class Totals:
    def __init__(self, graph: Graph, takes_extremes: bool, fastmath: bool) -> None:
        self.graph, self.fastmath = graph, fastmath
        self.takes_extremes = takes_extremes  # a derivative would share a tie, where Python's `max` takes the first
        self._made: dict[Lifted, Total] = {}

    def found_in(self, value: Lifted, is_start: Callable[[Lifted], bool]) -> Total | None:
        """Takes the value apart, if it is a start with a few terms, or one inner loop of them, on each path."""
        found: dict[Lifted, Total | None] = {}
        for part in sorted(ancestry([value]), key=lambda part: part.age):
            found[part] = Total(part) if is_start(part) else self._extended(part, found, is_start)
        return found[value]

    def _extended(
        self, value: Lifted, found: dict[Lifted, Total | None], is_start: Callable[[Lifted], bool]
    ) -> Total | None:
        """Gives the total that a value is, from those that its parts are."""
        if inner := self._made.get(value):
            before = found[inner.start]
            return inner._replace(start=before.start) if before and not before.fold else None
        if value.op is ops.WHERE:
            condition, first, second = value.parts[0], found[value.parts[1]], found[value.parts[2]]
            return self._extreme(value, is_start) or (first and second and self._either(condition, first, second))
        is_difference, fold = value.op is ops.SUBTRACT, ops.ADD if value.op is ops.SUBTRACT else value.op
        for rest, term in (value.parts, value.parts[::-1])[: 2 - is_difference] if fold in _FOLDS else ():
            before = found[rest]
            if before and not before.axes and before.kind in ((None, False), (fold, False)):
                terms = (*before.terms, applied(self.graph, ops.NEGATIVE, [term]) if is_difference else term)
                total = Total(before.start, fold, terms, (), (*before.marks, *value.marks))
                return total if len(terms) <= _MOST_TERMS else None
        return None

    def _extreme(self, value: Lifted, is_start: Callable[[Lifted], bool]) -> Total | None:
        """Recognises `term if term > start else start`, as Python's `max` has it, and the same for `min`."""
        test, term, start = value.parts
        if not (self.takes_extremes and test.op is ops.LESS and is_start(start)):
            return None
        for (low, high), fold in ((test.parts, ops.MAXIMUM), (test.parts[::-1], ops.MINIMUM)):
            if is_start(low) and (high.node, high.axes) == (term.node, term.axes):
                return Total(start, fold, (term,), takes_first=True)
        return None

    def _either(self, condition: Lifted, first: Total, second: Total) -> Total | None:
        fold = first.fold or second.fold
        if not fold or first.axes or second.axes or (first.fold and second.fold and first.kind != second.kind):
            return None
        dtype = first.start.node.dtype
        nothing = Lifted(self.graph.const(-0.0 if fold is ops.ADD else fold.identity(dtype), dtype))
        pairs = zip_longest(first.terms, second.terms, fillvalue=nothing)
        terms = tuple(applied(self.graph, ops.WHERE, [condition, *pair]) for pair in pairs)
        return Total(first.start, fold, terms, (), first.marks + second.marks, first.takes_first or second.takes_first)

    def folded(self, total: Total, start: Lifted, axes: Axes) -> Lifted:
        """Gives the total after all iterations along these axes, which lie outside its own."""
        graph, fold, shape = self.graph, total.fold, max((x.shape for x in (start, *total.terms)), key=len)
        assert fold
        total, own = total._replace(start=start, axes=axes + total.axes), axes_of(total.terms)
        every = tuple(sorted({*start.axes, *own, *total.axes}, key=lambda axis: axis.age))
        kept, along = tuple(x for x in every if x not in total.axes), list(map(every.index, total.axes))
        terms, first = spread(graph, total.terms[0], every, shape), spread(graph, start, kept, shape)
        if total.terms[1:]:
            each = [spread(graph, term, own, shape) for term in total.terms]
            stacked = Lifted(_side_by_side(graph, each, extents_of(own) + shape), own)
            terms, along = spread(graph, stacked, every, stacked.shape), [*along, len(every) + len(shape)]
        if fold is ops.ADD and terms.dtype.kind == "f" and self._keeps_order(terms, first):
            node = graph.ordered_sum(terms, first, along)
        elif total.takes_first and terms.dtype.kind == "f":
            best = _first_extreme(graph, fold, terms, along)
            is_better = graph.apply(ops.LESS, *((first, best) if fold is ops.MAXIMUM else (best, first)))
            node = graph.apply(ops.WHERE, is_better, best, first)
        else:
            node = graph.apply(fold, first, graph.reduce(fold, terms, along))
        made = Lifted(node, kept, parts=(start, *total.terms))
        for mark in total.marks[:1]:
            made.marks.append(mark._replace(formula="fold", operands=(terms, first), results=(node,), mask=None))
        self._made[made] = total
        return made

    def _keeps_order(self, terms: Node, start: Node) -> bool:
        """Says whether a sum stays an ordered one. A lone sum is then left to its region, which compiles sooner."""
        return not self.fastmath or _is_of_matrices(terms) or start.size < _FEWEST_ORDERED_SUMS

    def continued(self, earlier: Lifted, total: Total, axes: Axes) -> Lifted | None:
        """Gives a folded total with more terms in each of its iterations, or None if the two are not alike."""
        made = self._made.get(earlier)
        if not made or made.axes != axes or total.axes or made.kind != total.kind:
            return None
        both = total._replace(terms=made.terms + total.terms, marks=made.marks + total.marks)
        return self.folded(both, made.start, axes)

    def ordered_loops(self, value: Lifted) -> list[Loop]:
        """Gives those along which the value is an ordered sum. It refuses one that has too few others beside it."""
        if value.node.op is not ops.ORDERED_SUM or value not in self._made:
            return []
        loops = [axis.loop for axis in self._made[value].axes]
        if prod(extents_of(value.axes) + value.shape) < _FEWEST_ORDERED_SUMS:
            raise Refusal(loops[0])
        return loops


def _is_of_matrices(terms: Node) -> bool:
    """Says whether the terms are those of a matrix product, in which each factor is used many times."""
    return terms.op is ops.MULTIPLY and all(0 in map(hint, viewed(x)[1].strides) for x in terms.operands)


def _side_by_side(graph: Graph, nodes: list[Node], shape: Shape) -> Node:
    """Stacks nodes along a new last axis. The terms of a loop that was unrolled become one operation again."""
    first, whole = nodes[0], (*shape, len(nodes))
    if first.op.is_elementwise and first.shape and not first.op.only_moves and len(set(nodes)) > 1:
        kinds = {(node.op, node.dtype, node.operands[0].dtype) for node in nodes}
        if len(kinds) == 1:
            columns = zip(*(node.operands for node in nodes), strict=True)
            return graph.apply(first.op, *(_side_by_side(graph, [*x], shape) for x in columns), dtype=first.dtype)
    nodes = [graph.broadcast(node, shape) for node in nodes]
    (source, view), step = viewed(nodes[0]), viewed(nodes[1])[1].offset - viewed(nodes[0])[1].offset
    spaced = [(source, view._replace(offset=view.offset + number * step)) for number in range(len(nodes))]
    if all(x is source and is_same(own, at) for (x, own), (_, at) in zip(map(viewed, nodes), spaced, strict=True)):
        return graph.view(source, Strided(whole, (*view.strides, step), view.offset))
    return graph.stack(nodes, len(shape))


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
