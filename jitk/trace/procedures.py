"""Runs a procedure as a stage, and puts it on the tape."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

from ..codegen.flow.ir import Load, Loop, Memory, Statement, Store, memories, reached, rewrite, walk, written_in
from ..codegen.flow.record import FIRST_FREE_WORD
from ..codegen.graph import ops
from ..codegen.graph.dtypes import INT64
from ..codegen.graph.nodes import Node, Origin
from ..codegen.graph.sizes import Size, bounds
from ..codegen.procedure.records import Procedure, moved_by
from ..codegen.simplify.rules import without_slopes
from .memory import Storage
from .region import Region
from .region_runs import run_region
from .stages import run_pending

_ON_SIZES: dict[Any, Any] = {ops.ADD: operator.add, ops.SUBTRACT: operator.sub, ops.MULTIPLY: operator.mul}
_MOST_TERMS = 12


class Looped(NamedTuple):
    """Records, as a step of a tape, each array's contents before a procedure, and after it if it writes them."""

    procedure: Procedure
    traced: Region  # which the procedure follows from
    before: dict[Memory, Node]
    after: dict[Memory, Node]
    origin: Origin | None

    @property
    def operands(self) -> list[Node]:
        return list(self.before.values())

    @property
    def results(self) -> list[Node]:
        return list(self.after.values())

    def moved_by(self, moving: set[Node]) -> Iterable[Node]:
        moved = moved_by((memory for memory, node in self.before.items() if node in moving), self.procedure.body)
        return (node for memory, node in self.after.items() if memory in moved)


class Sequel(Region):
    """Stands for a region that goes on in the graph of another, with its parameters."""

    def __init__(self, traced: Region) -> None:
        super().__init__(traced.trace)
        self.graph, self.labels = traced.graph, traced.labels
        self.params, self.failures = [*traced.params], traced.failures
        self._exact: dict[Node, int] = {}

    def take(self, procedure: Procedure, storages: dict[Memory, Storage]) -> None:
        self.body, self.inputs = procedure.body, list(storages.values())
        for slot, memory in enumerate(storages):
            memory.slot, memory.overlaps = slot, None
        self.outer = {storages[memory]: memory for memory in written_in(self.body) & storages.keys()}
        for loop in (statement for statement in walk(self.body) if isinstance(statement, Loop)):
            self._describe(loop)
        rewrite(self.body, self._with_size)

    def _describe(self, loop: Loop) -> None:
        if loop.counter and loop.start and loop.count:
            first = self._as_size(loop.start)
            last = first + (self._as_size(loop.count) - 1) * loop.step
            loop.span = (first, last) if loop.step > 0 else (last, first)
            low = bounds(loop.span[0])[0]
            loop.symbol = self._exact[loop.counter] = self.size_of(loop.counter, low, max(low, bounds(loop.span[1])[1]))

    def _with_size(self, statement: Statement) -> list[Statement]:
        if not isinstance(statement, Load | Store):
            return [statement]
        return [statement._replace(access=statement.access._replace(flat=self._as_size(statement.access.position)))]

    def _as_size(self, root: Node) -> int:
        """Gives the node as a size for the analysis of dependences, since the passes on procedures leave no sizes."""
        for node in reached([root], self._exact):
            if node.dtype != INT64:
                continue
            sizes, size = [self._exact.get(operand, 0) for operand in node.operands], None
            if node.op in _ON_SIZES:
                size = _ON_SIZES[node.op](*sizes)
            elif node.op is ops.NEGATIVE:
                size = -sizes[0]
            elif node.op is ops.MAXIMUM and node.operands[1].value == 0:
                size = sizes[0] if self.is_natural(sizes[0]) else self.size_of(node, 0)
            is_simple = size is not None and (type(size) is not Size or len(size.terms) <= _MOST_TERMS)
            self._exact[node] = size if is_simple and size is not None else self.size_of(node)
        return self._exact[root]


def arrays_used_by(procedure: Procedure) -> list[Memory]:
    used = {memory for statement in walk(procedure.body) for memory in memories(statement)}
    return [memory for memory in procedure.arrays if memory in used]


def run_procedure(traced: Region, procedure: Procedure, storages: dict[Memory, Storage]) -> dict[Memory, Node]:
    """Runs the procedure, and gives what it has left in the storages that it writes, which must be new."""
    from ..codegen.procedure.normal import tidied

    trace, origin = traced.trace, traced.trace.graph.origin
    assert trace.tape
    written = [memory for memory in storages if memory in written_in(procedure.body)]
    before = {memory: trace.segment.contents(storage) for memory, storage in storages.items()}
    run_pending(trace)
    with trace.recording_into(region := Sequel(traced)):
        region.take(tidied(procedure, set(written), without_slopes), storages)
    trace.graph.origin = origin
    run_region(trace, region, FIRST_FREE_WORD, [True, False], False)
    after = {memory: trace.tape.made_by_loop(storages[memory]) for memory in written}
    trace.tape.add(Looped(procedure, traced, before, after, origin))
    return after
