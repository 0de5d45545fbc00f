"""Finds the variables that a loop only adds terms to, and whose terms may therefore be taken in any order.

    for i in range(n):              each lane, and each thread, starts a count of its own at 0,
        if x[i] > 0:                and these are added to `count` after the loop
            count += 1

Counts, extremes and truths of integers are exact in any order. A total may pass through branches and inner loops, but
nothing else may look at it, since that would see only one part of it.
"""

from ..graph import ops
from ..graph.dtypes import BOOL
from ..graph.nodes import Node
from ..graph.primitive import Primitive
from .ir import Loop, Move, Traced, operands_of, reached, walk

_FOLDS = (ops.ADD, ops.MULTIPLY, ops.MAXIMUM, ops.MINIMUM, ops.BITWISE_AND, ops.BITWISE_OR, ops.BITWISE_XOR)


def totals_of(traced: Traced, loop: Loop, carried: set[Node], fastmath: bool) -> dict[Node, Primitive]:
    """Gives the fold of each carried variable that is a total. One of floats must be an array's, or have fastmath."""
    totals = {}
    for variable in sorted(carried, key=lambda node: node.time):
        is_arrays = loop.fold is not None and variable is loop.fold[0]
        if variable.dtype.kind == "f" and not (is_arrays or fastmath):
            continue
        versions = _Versions(traced, loop, variable, heeds_notes=not is_arrays)
        folds = versions.folds() if versions.all & carried == {variable} else set()
        if len(folds) == 1 and (fold := folds.pop()):
            totals[variable] = fold
    return totals


class _Versions:
    """Collects all the values in a loop that are computed from one variable."""

    def __init__(self, traced: Traced, loop: Loop, variable: Node, heeds_notes: bool) -> None:
        self.traced, self.variable, self.heeds_notes = traced, variable, heeds_notes
        inside = list(walk(loop.body))
        self.moves = [pair for statement in inside if isinstance(statement, Move) for pair in statement.values]
        self.read = [node for statement in inside if not isinstance(statement, Move) for node in operands_of(statement)]
        self.all, count = {variable}, 0
        nodes = reached([*self.read, *(value for _, value in self.moves)])
        while count < (count := len(self.all)):
            for node in nodes:
                self.all.update([node] if not self.all.isdisjoint(node.operands) else ())
            self.all.update([target for target, value in self.moves if value in self.all])

    def folds(self) -> set[Primitive | None]:
        """Gives the folds that make one version from another. None among them stands for anything else."""
        found: set[Primitive | None] = set() if self.all.isdisjoint(self.read) else {None}
        pending, seen = [value for target, value in self.moves if target in self.all], set[Node]()
        while pending:
            if (node := pending.pop()) in seen or (node.op is ops.LOCAL and node in self.all):
                continue
            seen.add(node)
            if node.op is ops.WHERE and node.operands[0] not in self.all:
                pending += node.operands[1:]
            else:
                found.add(self._fold_of(node))
                pending += [x for x in node.operands[node.op is ops.WHERE :] if x in self.all]
        return found

    def _fold_of(self, node: Node) -> Primitive | None:
        """Gives the fold that takes an earlier version to this value."""
        if node.op is ops.CONST:  # `found = True`, or the tag of a variable's last type: no term changes it further
            is_truth = node.dtype == BOOL
            low, high = (False, True) if is_truth else self.traced.ranges.get(self.variable, (None, None))
            upward, downward = (ops.BITWISE_OR, ops.BITWISE_AND) if is_truth else (ops.MAXIMUM, ops.MINIMUM)
            return upward if node.value == high else downward if node.value == low else None
        earlier = [x for x in node.operands[node.op is ops.WHERE :] if x in self.all]
        if len(earlier) != 1 or (self.heeds_notes and node in self.traced.notes):
            return None  # a part of a sum may overflow where the whole does not
        if node.op is ops.WHERE:
            test, chosen, other = node.operands
            is_extreme = test.op in (ops.LESS, ops.LESS_EQUAL) and set(test.operands) == {chosen, other}
            return None if not is_extreme else ops.MINIMUM if chosen is test.operands[0] else ops.MAXIMUM
        if node.op is ops.INVERT or (node.op is ops.SUBTRACT and earlier[0] is node.operands[0]):
            return ops.BITWISE_XOR if node.op is ops.INVERT else ops.ADD
        return node.op if node.op in _FOLDS else None
