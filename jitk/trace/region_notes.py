"""Gives a compiled loop the means to report the floating-point conditions of its marked operations.

A loop finds out what met a condition by testing results as it goes. That costs about a quarter of its time, so floats
get such tests only once the function has raised a flag. The call then begins again. A loop whose effects prevent that
tests its divisions and math functions from the start.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ..backend.watched_loops import LoopFacts, WatchedLoop
from ..codegen.flow.ir import If, Loop, Note, reached, uses, walk
from ..codegen.graph import ops
from ..codegen.graph.dtypes import FLOAT64, INT64
from ..codegen.graph.marks import Mark
from ..codegen.graph.nodes import Node
from ..conditions.diagnosis import Finding, reliable_flags
from ..conditions.kinds import DIVIDE, DOUBT, FLAGGED, Tests, each_kind, possible_kinds
from ..conditions.settings import current_modes, heeded, traps
from ..replay.records import Attribute, Constant
from ..runtime.native.program import MOST_NOTES, Runnable

if TYPE_CHECKING:
    from .region import Region

_CHEAP = ("add", "subtract", "multiply", "square", "cast", "divide", "power")  # the last two only by a constant
_LARGEST_STEP = 16
_LEEWAY = 1e50  # for a parameter that is larger in later calls


def _is_small(node: Node) -> bool:
    if node.op is ops.WHERE:
        return all(map(_is_small, node.operands[1:]))
    return node.op is ops.CONST and abs(int(node.value)) <= _LARGEST_STEP


def _is_counting(mark: Mark) -> bool:
    """Says whether it steps a 64-bit count. That takes centuries to overflow, and tests slow a table's loop by half."""
    dtype = mark.operands[0].dtype
    return dtype == INT64 and mark.formula in ("add", "subtract") and any(map(_is_small, mark.operands))


def _moderate_values(nodes: list[Node], parameters: list[Any]) -> set[Node]:
    """Gives Python's floats that are sums and products of counters and of ordinary numbers, such as `i * dt`."""
    largest: dict[Node, float] = {}
    for node in nodes:
        if node.op is ops.CONST or node.op is ops.PARAM:
            value = node.value if node.op is ops.CONST else parameters[node.params[0]]
            largest[node] = abs(float(value)) * (1 if node.op is ops.CONST else _LEEWAY) + 1
        elif node.dtype.kind != "f":
            largest[node] = 2.0**64
        elif node.dtype == FLOAT64 and node.op in (ops.CAST, ops.ADD, ops.SUBTRACT, ops.MULTIPLY):
            largest[node] = math.prod(largest.get(operand, math.inf) + 1 for operand in node.operands)
    return {node for node, size in largest.items() if node.dtype == FLOAT64 and size < 1e300}


class RegionMarks:
    def __init__(self, region: Region) -> None:
        self.region = region
        region.trace.scaffolding.add(self)
        self.findings: list[Finding] = []  # by the number of the note
        self.untested: list[Mark] = []  # only the CPU's flags show what these meet
        self.tested: list[Mark] = []
        self.has_marks = False
        self._scalars: list[tuple[Mark, list[Node], Node | None]] = []
        self._of_arrays: dict[Node, Mark] = {}

    def add(self, mark: Mark) -> None:
        modes, self.has_marks = mark.site.modes or current_modes(), True
        if trapped := heeded(modes)[1]:
            warned = modes.kinds_with("warn")
            self._leave_to_python(mark, mark.kinds & (warned | trapped | DOUBT))
        elif mark.site.name and (mark.results[0].shape or mark.formula in ("fold", "product")):
            self._of_arrays.setdefault(mark.results[0], mark)
            self._file(mark, mark.results)
        elif mark.site.name:
            self._add_scalar(mark.moved(self.region.element), self.region.only_if)

    def _leave_to_python(self, mark: Mark, kinds: int) -> None:
        """Leaves to Python if the operation meets one of these kinds, so that NumPy itself raises, calls or logs."""
        region, tests = self.region, Tests(self.region.graph, mark)
        for test in map(tests.of, each_kind(kinds)):
            anywhere = region.graph.reduce(ops.BITWISE_OR, test, range(len(test.shape))) if test.shape else test
            region.require(region.op(ops.INVERT, region.element(region.kept_or_repeated(anywhere))))

    def add_element(self, array: Node, element_of: Callable[[Node], Node]) -> None:
        """Carries the mark of an array expression over to an element of it that has just been worked out."""
        if (mark := self._of_arrays.get(array)) and mark.formula not in ("fold", "product"):
            self._add_scalar(mark.moved(element_of), None)

    def step_of(self, fold: Node, step: Node) -> Node:
        """Returns the step, which is one addition, multiplication or rounding within a sum or a product."""
        if (mark := self._of_arrays.get(fold)) and step.operands and step.dtype.kind == "f":
            kinds = possible_kinds(step.op.name, step.operands, (step,), False)
            self._add_scalar(Mark(step.op.name, step.operands, (step,), None, False, kinds, mark.site), None)
        return step

    def _add_scalar(self, mark: Mark, only_if: Node | None) -> None:
        kinds = mark.kinds & FLAGGED
        results = [node for node in mark.results if node.operands and node not in mark.operands]
        if not (kinds and results) or _is_counting(mark):
            return
        self._scalars.append((mark._replace(kinds=kinds), results, only_if))
        self._file(mark._replace(kinds=kinds, mask=mark.mask or only_if), results)

    def _file(self, mark: Mark, results: Sequence[Node]) -> None:
        """Keeps the mark for the passes that move its operation into a graph."""
        for node in results:
            self.region.marks_on[node] += [mark] * (
                node not in mark.operands and mark not in self.region.marks_on[node]
            )

    def choose_tests(self) -> None:
        """Decides, once the whole loop is known, which results it tests and which it leaves to the CPU's flags."""
        trace = self.region.trace
        can_begin_again = trace.can_restart() and not (trace.is_transformed or self.region.has_effects)
        for mark, results, only_if in self._scalars:
            is_cheap = mark.formula in _CHEAP and not mark.kinds & DIVIDE
            raises_flags = mark.operands[0].dtype.kind == "f"
            if raises_flags and (is_cheap or can_begin_again) and not trace.runner.backend.tests_every_result:
                self.untested.append(mark)
            else:
                self._add_tests(mark, results, only_if)

    def _add_tests(self, mark: Mark, results: list[Node], only_if: Node | None) -> None:
        region, kinds = self.region, mark.kinds
        tests = Tests(region.graph, mark)
        is_sum = results[0].dtype.kind != "f" and mark.formula in ("add", "subtract")  # its suspicion is exact
        numbered = [
            (tests.suspicion(results[0]) if is_sum else tests.of(kind), self._number((mark.site, kind)))
            for kind in each_kind(kinds)
        ]
        if len(self.findings) <= MOST_NOTES:
            self.tested.append(mark)
            for node in results:
                region.notes.setdefault(node, Note(tests.suspicion(node), node.dtype.kind == "f", numbered, only_if))

    def watched(self, program: Runnable, ends_call: bool) -> Runnable:
        region, trace = self.region, self.region.trace
        marker = trace.runner.marker
        is_watched = (self.findings or self.untested) and not trace.policy.is_dry
        # A loop that may still refuse its call needs no guards, which would add a tenth to the time of a short one.
        may_refuse = is_watched and marker.may_leave_to_numpy and not region.has_effects and not traps()
        if self.has_marks and not may_refuse:
            marker.trapped()
        if not is_watched:
            return program
        backend, statements = trace.runner.backend, list(walk(region.body))
        if self.untested and not may_refuse:
            trace.script.require_same(Attribute(Constant(backend), "tests_every_result"), False)
        turn = marker.next_turn(ends_call or region.has_effects)._replace(may_refuse=bool(may_refuse))
        loops = [statement for statement in statements if isinstance(statement, Loop)]
        # Lanes go on computing where they are off the path, and may raise flags there.
        has_masks = any(loop.is_vectorised and any(isinstance(s, If) for s in walk(loop.body)) for loop in loops)
        nodes = reached([node for statement in statements for node in uses(statement)])
        moderate = _moderate_values(nodes, [value for _, value in region.params])
        nodes = [node for node in nodes if node not in moderate]
        reliable = 0 if has_masks else reliable_flags(nodes, [*self.tested, *self.untested]) & ~DIVIDE
        is_parallel = any(loop.is_threaded or loop.is_vectorised for loop in loops)
        return WatchedLoop(program, LoopFacts(self.findings, self.untested, reliable, is_parallel), backend, turn)

    def _number(self, finding: Finding) -> int:
        self.findings += [finding] * (finding not in self.findings)
        return self.findings.index(finding)
