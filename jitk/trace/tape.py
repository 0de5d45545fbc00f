"""Keeps what a trace must remember while a function is being transformed.

A stage or a stop for Python ends a graph, and values pass to the next through memory. The tape keeps those links, and
the calls and loops between the graphs, so that all of it is one history. Any value in it can be recalled later.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, Protocol
from weakref import WeakKeyDictionary, WeakValueDictionary

from ..codegen.graph import ops
from ..codegen.graph.nodes import Node, Origin
from ..errors import Cause, UnsupportedError
from ..scoped import temporarily
from .memory import Storage
from .segment import Failure, Segment
from .twins import Twins
from .values import new_array

if TYPE_CHECKING:
    from .array import Array
    from .trace import Trace


class Step(Protocol):
    """Stands for what gives values other than by nodes: a call or a loop."""

    @property
    def operands(self) -> Sequence[Node]: ...
    @property
    def results(self) -> Sequence[Node]: ...
    @property
    def origin(self) -> Origin | None: ...
    def moved_by(self, moving: set[Node]) -> Iterable[Node]: ...


class Watch:
    """Follows what depends on the arguments of one transform, while its function runs."""

    is_smooth = False  # it takes derivatives

    def __init__(self, tape: Tape) -> None:
        tape.catch_up()
        self.tape, self.nodes, self.start = tape, set[Node](), len(tape.history)

    def spreads(self, node: Node, operand: Node) -> bool:
        return True

    def note_step(self, step: Step) -> None:
        self.nodes.update(step.results)

    def note_escape(self, is_looking: bool) -> None:
        """Notes that Python gets the real values of one of its nodes; perhaps only to look at them."""

    def note_effect(self, name: str) -> None:
        """Notes a call that is not pure."""

    def note_write(self, storage: Storage) -> None:
        pass


class Tape:
    def __init__(self, trace: Trace, substitute_for: Callable[[Trace, Any], Callable[..., Any] | None]) -> None:
        self.trace, self.substitute_for = trace, substitute_for
        self.failure: UnsupportedError | None = None  # it stands even if the function catches it
        self.history: list[Node | Step] = []
        self.watches: list[Watch] = []
        self.links: dict[Node, Node] = {}  # to the earlier node whose value an input, or a recalled node, has
        self.failures: dict[Node, Failure] = {}  # of the checks
        self.is_lending = False  # to a call that it records
        self.twins = Twins(trace)
        self._seen: list[Storage] | None = None
        self._params: dict[Node, Any] = {}
        self._stored = WeakKeyDictionary[Storage, Node]()  # what each holds
        self._results = WeakValueDictionary[Node, Storage]()  # and the other way, for as long as that is sure
        self._places: dict[Node, Storage] = {}  # of the inputs
        self._unprotected: dict[Storage, list[Node]] = {}  # those places that are not the tape's own
        self._copies: set[Storage] = set()
        self._begin(trace.segment)

    def _begin(self, segment: Segment) -> None:
        self._segment, self._count = segment, 0
        self._inputs: dict[Storage, Node] = {}
        self._recalled: dict[Node, Node] = {}

    @property
    def differentiates(self) -> bool:
        return any(watch.is_smooth for watch in self.watches)

    @property
    def order(self) -> int:
        """Gives how many derivatives will be taken of what is traced now."""
        return sum(watch.is_smooth for watch in self.watches)

    @property
    def maps(self) -> bool:
        return not all(watch.is_smooth for watch in self.watches)

    # Recording

    @contextmanager
    def watching(self, watch: Watch) -> Iterator[None]:
        self.watches.append(watch)
        try:
            yield
            self.catch_up()
        finally:
            self.watches.remove(watch)

    def marked(self, node: Node) -> Node:
        """Gives a new node with the same value."""
        graph = self.trace.graph
        return graph.add(ops.VARIABLE, (node,), (len(graph.nodes),), node.dtype, node.shape)

    def sources(self, node: Node) -> tuple[Node, ...]:
        return (self.links[node],) if node in self.links else node.operands

    def catch_up(self) -> None:
        if self._segment is not (segment := self.trace.segment):
            self._begin(segment)
        new, self._count = segment.graph.nodes[self._count :], len(segment.graph.nodes)
        self.history += new
        for node in new:
            if node.op is ops.INPUT:
                self._note_input(node, segment.inputs[node.params[0]])
            elif node.op is ops.PARAM:
                self._params[node] = segment.params[node.params[0]]
            elif node.op is ops.CHECK:
                self.failures[node] = segment.failures[node.params[0]]
            for watch in self.watches:
                if any(x in watch.nodes and (node in self.links or watch.spreads(node, x)) for x in self.sources(node)):
                    watch.nodes.add(node)

    def _note_input(self, node: Node, storage: Storage) -> None:
        self._inputs[storage], self._places[node] = node, storage
        if storage in self._stored:
            self.links[node] = self._stored[storage]
        if not storage.is_constant and storage not in self._copies:
            self._unprotected.setdefault(storage, []).append(node)

    def protect(self, stops_for_python: bool) -> None:
        """Copies the inputs that the pending work, or Python after it, may overwrite. Call it before that work runs."""
        self.catch_up()
        at_risk = [x for x in self._unprotected if stops_for_python or x in self._segment.written]
        contents = [self._input_of(storage) for storage in at_risk]
        self.catch_up()
        for storage, node in zip(at_risk, contents, strict=True):
            self._copies.add(copy := new_array(self.trace, node, node.dtype, node.shape).storage)
            self._places |= dict.fromkeys(self._unprotected.pop(storage), copy)

    def record(self, segment: Segment) -> None:
        """Takes note of the closed segment, which is about to run."""
        self.catch_up()
        for storage in [*segment.results, *segment.written]:
            self.forget(storage)
            if node := storage.node:
                self._stored[storage], self._results[node] = node, storage
            if storage.is_shared and any(node in watch.nodes for watch in self.watches if watch.is_smooth):
                raise self.error("it writes to an array that overlaps another", "pass arrays that do not overlap")

    def forget(self, storage: Storage) -> None:
        """Notes that the storage no longer holds what a graph put there."""
        if node := self._stored.pop(storage, None):
            self._results.pop(node, None)

    def forget_results(self) -> None:
        self._results.clear()

    def made_by_loop(self, storage: Storage) -> Node:
        self.forget(storage)
        node = self.trace.segment.contents(storage)
        self.catch_up()
        self._stored[storage] = node
        return node

    def add(self, step: Step) -> None:
        self.catch_up()
        self.history.append(step)
        for watch in self.watches:
            if not watch.nodes.isdisjoint(step.operands):
                watch.note_step(step)

    def is_watched(self, array: Array) -> bool:
        self.catch_up()
        node = array.storage.node or self._stored.get(array.storage)
        return any(node in watch.nodes for watch in self.watches)

    # Reading

    def between(self, watch: Watch, outputs: Iterable[Node]) -> tuple[list[Node | Step], set[Node]]:
        """Gives what leads from the watch's first nodes to these, in order, and the nodes on the way."""
        needed, found = {*outputs} & watch.nodes, []
        for entry in reversed(self.history[watch.start :]):
            results = [entry] if isinstance(entry, Node) else entry.results
            operands = self.sources(entry) if isinstance(entry, Node) else entry.operands
            if not needed.isdisjoint(results) and (watched := watch.nodes.intersection(operands)):
                found.append(entry)
                needed |= watched
        return found[::-1], needed

    def _input_of(self, storage: Storage) -> Node:
        return self._inputs.get(storage) or self.trace.segment.contents(storage)

    def _is_present(self, node: Node) -> bool:
        nodes = self.trace.graph.nodes
        return node.time < len(nodes) and nodes[node.time] is node

    def was_stored(self, node: Node) -> bool:
        return node in self._results

    def recalled(self, root: Node) -> Node:
        """Gives the node in the present graph. What no array holds any more is worked out again."""
        if self._is_present(root):
            return root
        self.catch_up()
        graph, origin, pending = self.trace.graph, self.trace.graph.origin, [root]
        while pending:
            if (node := pending[-1]) in self._recalled:
                pending.pop()
            elif storage := self._places.get(node) or self._results.get(node):
                self._recalled[node] = graph.reshape(self._input_of(storage), node.shape)
            elif missing := [operand for operand in node.operands if operand not in self._recalled]:
                pending += missing
            else:
                graph.origin = node.origin
                self._recalled[node] = self._rebuilt(node, [self._recalled[operand] for operand in node.operands])
        graph.origin = origin
        if not any(root in watch.nodes for watch in self.watches):
            return self._recalled[root]
        self.links[marked := self.marked(self._recalled[root])] = root
        return marked

    def _rebuilt(self, node: Node, operands: list[Node]) -> Node:
        graph = self.trace.graph
        if node.op is ops.PARAM:
            return self.trace.segment.param(*self._params[node])
        if node.op in (ops.COMMIT, ops.VARIABLE):
            return operands[0]
        if node.op is ops.UPDATE and operands[0].op not in (ops.UPDATE, ops.FRESH, ops.EMPTY):
            operands[0] = graph.fresh(operands[0])
        return graph.rebuild(node, tuple(operands))

    # What the rest of the trace tells it

    def error(self, reason: str, remedy: str, cause: Cause | None = None) -> UnsupportedError:
        cause = cause or self.trace.cause("")
        self.failure = UnsupportedError(
            str(cause._replace(reason=f"jitk cannot differentiate this: {reason}", remedy=remedy))
        )
        return self.failure

    def note_escape(self, storage: Storage) -> None:
        """Notes that Python is about to get the storage's real values."""
        for watch in self.watches if not self.is_lending else ():
            if self._stored.get(storage) in watch.nodes:
                watch.note_escape(is_looking=self._seen is not None)
                if watch.is_smooth and self._seen is not None:
                    self._seen.append(storage)

    def note_effect(self, name: str) -> None:
        for watch in self.watches if not self.is_lending else ():
            watch.note_effect(name)

    def note_write(self, storage: Storage) -> None:
        self.twins.note_write(storage)
        for watch in self.watches:
            watch.note_write(storage)

    def looking(self) -> AbstractContextManager[list[Storage]]:
        """Lets values out for a use that has no gradient, and lists those that were differentiated."""
        return temporarily(self, "_seen", [])
