"""What a trace must remember while a function is being differentiated.

A stop for Python ends a graph, and values pass to the next through memory. The tape keeps those links, so that the
graphs can be joined again. It also sees to it that no differentiated value slips out and comes back as a constant.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from ..codegen.graph import ops
from ..codegen.graph.dtypes import BOOL
from ..codegen.graph.nodes import Node
from ..errors import UnsupportedError
from .memory import Storage
from .segment import Segment

if TYPE_CHECKING:
    from .array import Array
    from .trace import Trace


def depends_smoothly(node: Node, active: set[Node]) -> bool:
    """Whether a change in an active operand moves the node. The bits of a float count, since they can come back."""
    keeps_change = node.dtype.kind == "f" or node.op is ops.BITCAST
    return node.dtype != BOOL and any(x in active and (keeps_change or x.dtype.kind != "f") for x in node.operands)


class Tape:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.failure: UnsupportedError | None = None  # it stands even if the function catches it
        self._past: list[Node] = []  # of the graphs that have run, in order
        self._links: dict[Node, Node] = {}  # from an input to the node that an earlier graph stored there
        self._values: dict[Node, Any] = {}  # of the other inputs and the parameters of those graphs
        self._active: set[Node] = set()
        self._stored: dict[Storage, Node] = {}  # the active node that each holds
        self._seen: list[Array] | None = None

    def _link(self, segment: Segment) -> None:
        for node in segment.graph.nodes:
            if node.op is ops.INPUT and (storage := segment.inputs[node.params[0]]) in self._stored:
                self._links[node] = self._stored[storage]
            if node.op is ops.VARIABLE or node in self._links or depends_smoothly(node, self._active):
                self._active.add(node)

    def record(self, segment: Segment) -> None:
        """Takes note of a closed segment that is about to run."""
        self._link(segment)
        self._past += segment.graph.nodes
        for node in segment.graph.nodes:
            if node.op is ops.PARAM:
                self._values[node] = segment.params[node.params[0]][1]
            elif node.op is ops.INPUT and node not in self._links:
                self._values[node] = segment.inputs[node.params[0]].flat().copy()
        for storage in [*segment.results, *segment.written]:
            self._stored.pop(storage, None)
            if storage.node and storage.node in self._active:
                self._stored[storage] = storage.node
                if storage.is_shared:
                    raise self.error("it writes to an array that overlaps another", "pass arrays that do not overlap")

    def joined(self, wanted: Iterable[Node]) -> list[Node]:
        """The nodes in the present graph, with all that earlier graphs did for them done again there."""
        wanted, segment = list(wanted), self.trace.segment
        if not self._past:
            return wanted
        self._link(segment)
        graph, present, nodes, needed = (
            segment.graph,
            set(segment.graph.nodes),
            self._past + segment.graph.nodes,
            {*wanted},
        )
        for node in reversed(nodes):
            if node in needed:
                needed.update([self._links[node]] if node in self._links else node.operands)
        new: dict[Node, Node] = {}
        for node in (node for node in nodes if node in needed):
            graph.origin, operands = node.origin, tuple(new[operand] for operand in node.operands)
            if node in self._links:
                new[node] = graph.reshape(new[self._links[node]], node.shape)
            elif node in present and operands == node.operands:
                new[node] = node
            elif node.op is ops.PARAM:
                new[node] = segment.param(None, self._values[node])
            elif node.op is ops.INPUT:
                table = self.trace.arrays.adopt(self._values[node], None, "saved")
                new[node] = graph.reshape(segment.contents(table.storage), node.shape)
            elif node.op is ops.COMMIT:
                new[node] = operands[0]
            elif node.op is ops.UPDATE:
                new[node] = graph.rebuild(node, (graph.fresh(operands[0]), *operands[1:]))
            else:
                new[node] = graph.rebuild(node, operands)
        return [new[node] for node in wanted]

    def error(self, reason: str, remedy: str) -> UnsupportedError:
        self.failure = UnsupportedError(str(self.trace.cause(f"jitk cannot differentiate this: {reason}", remedy)))
        return self.failure

    def note_escape(self, array: Array) -> None:
        """Python is about to get the real values of a stand-in."""
        if array.storage not in self._stored:
            return
        if self._seen is None:
            raise self.error(
                "Python takes a value that the gradient depends on",
                "keep it a NumPy value, and print it in an f-string",
            )
        self._seen.append(array)

    @contextmanager
    def looking(self) -> Iterator[list[Array]]:
        """Lets values out for a use that has no gradient, and lists those that were differentiated."""
        before, self._seen = self._seen, []
        try:
            yield self._seen
        finally:
            self._seen = before

    def judge(self, name: str, result: Any) -> None:
        """Foreign code was given differentiated values. That is harmless only if it shows them or counts them."""
        items = result if type(result) in (tuple, list) else [result]
        is_discrete = all(
            type(x) in (int, bool, str) or getattr(x, "dtype", np.dtype(float)).kind in "biu" for x in items
        )
        if not is_discrete and not name.startswith(("print", "logging.", "warnings.")):
            raise self.error(f"{name} is left to NumPy", "write that step with functions that jitk compiles")
