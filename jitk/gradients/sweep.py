"""What the sweeps over a tape have in common. They add nodes to the trace, which fuse like the user's own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from ..codegen.graph import ops
from ..codegen.graph.nodes import Node, passes_change
from ..codegen.graph.strided import Shape
from ..codegen.procedure.records import changes_of
from ..errors import Cause, Uncapturable, UnsupportedError
from ..numpy_api.derivatives import SLOPES, change_through
from ..numpy_api.operands import as_array, as_operand, broadcast_shape, result_type, value_of
from ..trace.tape import Step, Tape, Watch
from ..trace.values import new_array, parts, read, stand_in_for
from .substitutes import substitute_for

if TYPE_CHECKING:
    from ..trace.trace import Trace


class Differentiated(Watch):
    is_smooth = True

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


class Sweep:
    """Its values have the shapes of the nodes that they are for, after the axes of the batch."""

    def __init__(self, watch: Watch, outputs: Iterable[Node], batch: Shape) -> None:
        self.tape, self.trace, self.batch = watch.tape, watch.tape.trace, batch
        self.watched, (self.entries, self.needed) = watch.nodes, watch.tape.between(watch, outputs)

    def value(self, node: Node) -> Any:
        """It must not outlive the present graph."""
        return stand_in_for(self.trace, self.tape.recalled(node))


@contextmanager
def taped(trace: Trace) -> Iterator[Tape]:
    if trace.region:
        raise Uncapturable("jitk does not compile a derivative or `vmap` within a loop", "jit the loop's body")
    outer, trace.tape = trace.tape, trace.tape or Tape(trace, substitute_for)
    try:
        yield trace.tape
    finally:
        trace.tape = outer


@contextmanager
def at_depth(trace: Trace, depth: int) -> Iterator[None]:
    """A sweep is a rule, at depth 1, except where it calls what may need a stage."""
    outer, trace.depth, origin = trace.depth, depth, trace.graph.origin
    try:
        with np.errstate(all="ignore"):  # of arithmetic on constants
            yield
    finally:
        trace.depth, trace.graph.origin = outer, origin


def chained(trace: Trace, change: Any, slope: Any) -> Any:
    """Where nothing depends on a value, as outside a mask, even an infinite or undefined slope gives 0.

    So does a slope of 0 against an infinite gradient, as in the norm of a zero vector.
    """
    factors = as_array(trace, change), as_operand(trace, slope)
    dtype, shape = changes_of(result_type(*factors)), broadcast_shape(*factors)
    nodes = (parts(value_of(trace, factor, dtype, shape))[0] for factor in factors)
    return new_array(trace, trace.graph.apply(ops.CHAIN, *nodes), dtype, shape)


def passed_on(trace: Trace, node: Node, number: int, change: Any, recalled: Callable[[Node], Node]) -> Any:
    """A change between an element-wise node and one operand. The derivative is diagonal, so either way is the same."""
    if not node.op.routes and node.op not in SLOPES:
        reason = "jitk cannot differentiate this: it makes a float from the bits of another"
        raise UnsupportedError(str(Cause(reason, "use arithmetic instead", node.origin)))
    graph, shape = trace.graph, change.layout.shape
    passed = change_through(graph, node, number, parts(read(change))[0], recalled)
    return new_array(trace, graph.broadcast(passed, shape), passed.dtype, shape)
