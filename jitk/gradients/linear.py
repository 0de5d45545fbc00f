"""Traces a derivative rule on changes that are all zero, which leaves its linear function on the tape for a sweep."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import trees
from ..capture.invocation import leaves, mapped
from ..codegen.graph import ops
from ..codegen.graph.dtypes import FLOAT32
from ..codegen.graph.nodes import Node
from ..codegen.graph.sizes import hint
from ..codegen.procedure.records import changes_of
from ..errors import Cause, UnsupportedError
from ..numpy_api.operands import as_array
from ..trace.called import Called, Held
from ..trace.values import stand_in_for
from . import fft, folds, linalg, special, statistics  # noqa: F401 - they file their rules
from .rules import Through, rule_for
from .sweep import Differentiated, Doubt, Sweep, at_depth

_MOVES = (ops.INPUT, ops.VARIABLE, ops.GATHER, ops.STACK)


class Linear(NamedTuple):
    watch: Differentiated
    inputs: list[tuple[Node, Node]]  # each operand, with the variable that stands for its change
    outputs: list[tuple[Node, Node]]  # each result, with the node of its change
    last: Through | None = None  # then `outputs` is empty, and this takes a `Held` to the one result

    @property
    def ends(self) -> Sequence[Node]:
        return self.last.change.nodes if self.last else [change for _, change in self.outputs]


class _Changes:
    def __init__(self, sweep: Sweep) -> None:
        self.sweep, self.trace, self.watch = sweep, sweep.trace, Differentiated(sweep.tape)
        self.inputs: list[tuple[Node, Node]] = []
        self.asked: set[Node] = set()

    def of_node(self, node: Node) -> Node:
        graph = self.trace.graph
        zero = graph.broadcast(graph.const(0, changes_of(node.dtype)), node.shape)
        self.asked.add(node)
        if node not in self.sweep.watched:
            return zero
        self.inputs.append((node, self.watch.variable(zero)))
        return self.inputs[-1][1]


def of_fold(sweep: Sweep, node: Node) -> Linear:
    changes, values = _Changes(sweep), [sweep.value(operand) for operand in node.operands]

    def d(value: Any) -> Any:
        operand = next(operand for operand, own in zip(node.operands, values, strict=True) if own is value)
        return stand_in_for(sweep.trace, changes.of_node(operand))

    with sweep.tape.watching(changes.watch):
        (change,) = Held(as_array(sweep.trace, folds.RULES[node.op](node, d, sweep.value(node), *values))).nodes
    return Linear(changes.watch, changes.inputs, [(node, change)])


def _refusal(call: Called, reason: str) -> UnsupportedError:
    remedy = "write that step with functions that jitk differentiates"
    return UnsupportedError(str(Cause(f"jitk cannot differentiate this: {reason}", remedy, call.origin)))


class _OfArguments(_Changes):
    """Gives the changes in a call's arguments. It is what the call's rule gets for `d`."""

    def __init__(self, sweep: Sweep, call: Called, wanted: Callable[[Node], bool]) -> None:
        super().__init__(sweep)
        self.call = call
        self.is_outermost = not sweep.tape.watches  # so nothing will transform what the rule does
        self.is_last_order = not sweep.tape.differentiates
        self.wanted = [type(x) is Held and any(map(wanted, x.nodes)) for x in trees.leaves(call.result).values()]
        self._given: list[tuple[Any, Any]] = []

    def _array(self, outline: Any, nodes: Callable[[Held], Any]) -> Any:
        return as_array(self.trace, mapped(lambda x: x.like(self.trace, nodes(x)) if type(x) is Held else x, outline))

    def argument(self, outline: Any) -> Any:
        is_traced = Held in map(type, leaves(outline))
        self._given.append((self._array(outline, lambda held: held.nodes) if is_traced else outline, outline))
        return self._given[-1][0]

    def _outline(self, value: Any) -> Any:
        return next(outline for own, outline in self._given if own is value)

    def moves(self, value: Any) -> bool:
        return any(type(x) is Held and not self.sweep.watched.isdisjoint(x.nodes) for x in leaves(self._outline(value)))

    def doubt(self, places: Any, where: str, is_fatal: bool = False) -> None:
        """Notes places where the rule gives NaN. The transform raises if that reaches its result, or if it is fatal."""
        refusal = _refusal(self.call, f"{self.call.name} has no derivative rule {where}")
        assert isinstance(self.sweep.watch, Differentiated)
        self.sweep.watch.doubts.append(Doubt(Held(as_array(self.trace, np.any(places))), is_fatal, str(refusal)))

    def is_used_whole(self, number: int) -> bool:
        """Says whether any work is done on all of that result, and not just on a slice or a selection of it."""
        whole = set(list(trees.leaves(self.call.result).values())[number].nodes)
        for entry in self.sweep.entries:
            if not isinstance(entry, Node):
                if not whole.isdisjoint(entry.operands):
                    return True
            elif source := next((x for x in self.sweep.tape.sources(entry) if x in whole), None):
                if entry.op not in _MOVES and not entry.op.only_moves:
                    return True
                if entry.op is not ops.GATHER and hint(entry.size) >= hint(source.size):
                    whole.add(entry)
        return False

    def __call__(self, value: Any) -> Any:
        def floats(x: Any) -> Any:
            is_float = type(x) is Held and x.dtype.kind in "fc"
            return x if is_float else np.zeros(x.shape if type(x) is Held else np.shape(x), FLOAT32)

        with at_depth(self.trace, 1):
            return self._array(mapped(floats, self._outline(value)), lambda held: map(self.of_node, held.nodes))


def of_call(sweep: Sweep, call: Called, wanted: Callable[[Node], bool]) -> Linear:
    """Traces a call's rule, and gives its linear function, whose outputs are the results that are `wanted`."""
    trace, d, outputs = sweep.trace, _OfArguments(sweep, call, wanted), list[tuple[Node, Node]]()
    if not (found := rule_for(call.function)):
        raise _refusal(call, f"{call.name} is left to NumPy, and has no derivative rule")
    with sweep.tape.watching(d.watch):
        args, kwargs = list(map(d.argument, call.args)), {name: d.argument(x) for name, x in call.kwargs.items()}
        result = trees.mapped(lambda x: x.array(trace) if type(x) is Held else x, call.result)
        try:
            with at_depth(trace, 0):
                change = found.derivative(d, result, *args, **kwargs)
        except NotImplementedError as error:
            raise _refusal(call, f"{call.name} has no derivative rule {error}") from None
        if not d.asked >= sweep.watched.intersection(call.operands):
            raise _refusal(call, f"{call.name} has no derivative rule for one of these arguments")
        if type(change) is Through:
            return Linear(d.watch, d.inputs, [], change._replace(change=Held(change.change)))
        for held, own in zip(trees.leaves(call.result).values(), trees.leaves(change).values(), strict=True):
            if type(held) is Held and own is not None and any(map(wanted, held.nodes)):
                whole = np.broadcast_to(as_array(trace, own), held.shape).astype(held.dtype)
                outputs += zip(held.nodes, Held(as_array(trace, whole)).nodes, strict=True)
    return Linear(d.watch, d.inputs, outputs)
