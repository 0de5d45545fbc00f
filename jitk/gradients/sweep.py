"""Holds what the sweeps over a tape have in common. They add nodes to the trace, which fuse like the user's own."""

import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ..codegen.graph.dtypes import UINT64
from ..codegen.graph.nodes import Node, passes_change
from ..codegen.graph.strided import Shape
from ..errors import Uncapturable, UnsupportedError
from ..numpy_api.derivatives import change_through
from ..scoped import temporarily
from ..trace.called import Held
from ..trace.tape import Step, Tape, Watch
from ..trace.trace import Trace
from ..trace.values import new_array, parts, read, stand_in_for
from .substitutes import substitute_for


class Doubt(NamedTuple):
    """Stands for a case that a rule cannot do."""

    is_met: Held
    is_fatal: bool  # even if the derivative comes out finite
    text: str  # of the error


class Differentiated(Watch):
    is_smooth = True

    def __init__(self, tape: Tape) -> None:
        super().__init__(tape)
        self.doubts: list[Doubt] = []

    def vouch_for(self, derivatives: Iterable[Any]) -> None:
        """Raises, when the program gets here, if a doubt has spoiled one of the derivatives."""
        trace = self.tape.trace
        if self.doubts:
            is_spoiled = reduce(operator.or_, (np.any(~np.isfinite(x)) for x in derivatives), False)
            for is_met, is_fatal, text in self.doubts:
                witness = (is_met.array(trace) & (is_fatal or is_spoiled)).astype(UINT64)
                # No handler is meant for this error, so unlike NumPy's it need not stop the trace near a `try`.
                trace.segment.check(parts(read(witness))[0], trace.located(partial(_refused, text)))

    def variable(self, node: Node) -> Node:
        self.nodes.add(marked := self.tape.marked(node))
        return marked

    def spreads(self, node: Node, operand: Node) -> bool:
        return passes_change(node, operand)

    def note_step(self, step: Step) -> None:
        self.nodes.update(step.moved_by(self.nodes))

    def note_escape(self, is_looking: bool) -> None:
        if not is_looking:
            raise self.tape.error(
                "Python takes a value that the gradient depends on",
                "keep it a NumPy value, and print it in an f-string",
            )


def _refused(text: str, *_: Any) -> Exception:
    return UnsupportedError(text)


class Sweep:
    """Goes over a tape. Its values have the shapes of the nodes that they are for, after the axes of the batch."""

    def __init__(self, watch: Watch, outputs: Iterable[Node], batch: Shape) -> None:
        self.watch, self.tape, self.trace, self.batch = watch, watch.tape, watch.tape.trace, batch
        self.watched, (self.entries, self.needed) = watch.nodes, watch.tape.between(watch, outputs)

    def value(self, node: Node) -> Any:
        """Gives a stand-in for the node's value, which must not outlive the present graph."""
        return stand_in_for(self.trace, self.tape.recalled(node))


def taped(trace: Trace) -> AbstractContextManager[Tape]:
    if trace.region:
        raise Uncapturable("jitk does not compile a derivative or `vmap` within a loop", "jit the loop's body")
    return temporarily(trace, "tape", trace.tape or Tape(trace, substitute_for))


@contextmanager
def at_depth(trace: Trace, depth: int) -> Iterator[None]:
    """Sets the trace's depth for a block. A sweep is a rule, at depth 1, unless it calls what may need a stage."""
    outer, trace.depth, origin = trace.depth, depth, trace.graph.origin
    try:
        with np.errstate(all="ignore"):  # of arithmetic on constants
            yield
    finally:
        trace.depth, trace.graph.origin = outer, origin


def passed_on(trace: Trace, node: Node, number: int, change: Any, recalled: Callable[[Node], Node]) -> Any:
    """Passes a change between an element-wise node and one operand, which is the same in either direction.

    Where nothing depends on a value, as outside a mask, even an infinite or undefined slope gives 0.
    """
    graph, shape = trace.graph, change.layout.shape
    passed = change_through(graph, node, number, parts(read(change))[0], recalled)
    return new_array(trace, graph.broadcast(passed, shape), passed.dtype, shape)
