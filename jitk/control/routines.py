"""Traces a function once, as a routine that is invoked, where inlining it would never end or would cost too much.

Its parameters and its result are slots, which widen to cover all its calls. So it needs no second trace for a call with
other numbers, but one for other functions or other kinds of array.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from ..codegen.flow.ir import Invoke, Routine
from ..codegen.graph import ops
from ..codegen.graph.dtypes import BOOL, INT64
from ..codegen.graph.nodes import Node
from ..numpy_api.operands import is_array
from ..runtime import internals
from ..scoped import temporarily
from ..trace.number import Number
from .composites import class_of
from .forms import key_of
from .frames import Frame
from .knowledge import Knowledge
from .layouts import Row, Slot
from .packing import absorb, packed, unpacked
from .paths import Paths
from .scalars import refuse

# Traces a function's body on its arguments, and calls the second at its start.
Run = Callable[[dict[str, Any], Callable[[], None]], Any]
_RESULT = "<result>"
_LARGEST_INLINED = 600  # statements, in all the copies of one function


def frames_left() -> int:
    """Gives how many calls deep plain Python could still go from the jitted function."""
    frame: Any = internals.frame_above()
    left = sys.getrecursionlimit() - 1
    while frame := frame.f_back:
        left -= type(frame.f_globals) is dict and not str(frame.f_globals.get("__name__", "jitk")).startswith("jitk")
    return left


def _too_deep(*_: object) -> Exception:
    return RecursionError("maximum recursion depth exceeded")


def _specialises(value: Any) -> Hashable:
    is_special = class_of(value) is FunctionType or (is_array(value) and not value.is_scalar) or callable(value)
    return key_of(value) if is_special else None


class Routines:
    def __init__(self, paths: Paths, knowledge: Knowledge) -> None:
        self.paths, self.region, self.knowledge = paths, paths.region, knowledge
        self._traced: dict[Hashable, Routine] = {}
        self._depth: Node | None = None  # how many more calls may follow that of the present routine
        self._inlined: dict[CodeType, tuple[int, int]] = {}  # the copies of each function, and their statements

    def note_inlined(self, code: CodeType, statements: int) -> bool:
        """Counts a copy of a function, and says whether it has now become a routine."""
        copies, total = self._inlined.get(code, (0, 0))
        self._inlined[code] = copies + 1, total + statements
        is_too_much = copies >= 3 and total > _LARGEST_INLINED and code not in self.knowledge.inlined
        if is_too_much and self.region.heap.is_available:
            self.knowledge.routines[code] = False
        return code in self.knowledge.routines

    def call(self, code: CodeType, cells: Hashable, arguments: dict[str, Any], run: Run) -> Any:
        region = self.region
        if not region.heap.is_available:
            raise refuse("recursion on a GPU, in an export or under a transform", "write it as a loop")
        region.settle()
        key = code, cells, *map(_specialises, arguments.values())
        slots = self.knowledge.signatures.setdefault(key, {name: Slot() for name in (*arguments, _RESULT)})
        for name, value in arguments.items():
            absorb(region, slots[name], value)
        row, nodes = Row({name: slots[name] for name in arguments}), dict[int, Node]()
        for name, value in arguments.items():
            nodes |= packed(region, row.fields[name], value)
        routine = self._traced.get(key) or self._trace(key, row, slots[_RESULT], run)
        given = [nodes.get(column) or region.graph.const(0, dtype) for column, dtype in enumerate(row.dtypes)]
        results = Row({_RESULT: slots[_RESULT]})
        targets = tuple(region.local(dtype, code.co_name) for dtype in results.dtypes)
        region.block.append(Invoke(routine, (self._depth_of_callee(), *given), targets, self.paths.exits.at_call()))
        region.note_change()
        region.heap.note_unknown_changes()
        return unpacked(region, results.fields[_RESULT], targets.__getitem__)

    def _depth_of_callee(self) -> Node:
        region, trace = self.region, self.region.trace
        frames = sum(frame.is_users for frame in self.paths.frames)
        if self._depth:
            return region.op(ops.SUBTRACT, self._depth, frames)
        left = Number(trace, frames_left(), trace.script.computed(frames_left))
        frames += len(list(trace.capture.user_frames())) - 1
        return region.op(ops.SUBTRACT, region.param(left, np.int64(left.concrete)), frames)

    def _trace(self, key: Any, row: Row, result: Slot, run: Run) -> Routine:
        region, paths = self.region, self.paths
        names = {column: name for name, own in row.fields.items() for column in own.all()}
        parameters = [region.local(dtype, names[column].strip("<>")) for column, dtype in enumerate(row.dtypes)]
        depth, name = region.local(INT64, "depth"), f"{re.sub(r'[^A-Za-z0-9]', '', key[0].co_name)}_{len(self._traced)}"
        routine = self._traced[key] = Routine(name, [depth, *parameters], region.local(BOOL, "has_stack_left"), [])
        region.body.append(routine)

        def at_start() -> None:
            region.require(region.op(ops.LESS_EQUAL, 0, depth), _too_deep)
            region.require(routine.has_stack_left)

        def body() -> None:
            given = {name: unpacked(region, own, parameters.__getitem__) for name, own in row.fields.items()}
            value = run(given, at_start)
            absorb(region, result, value)
            results = Row({_RESULT: result})
            nodes = packed(region, results.fields[_RESULT], value)
            routine.results = [nodes.get(at) or region.graph.const(0, dtype) for at, dtype in enumerate(results.dtypes)]

        callers: list[Frame] = list(paths.frames)
        with ExitStack() as alone:
            for owner, attribute, value in [
                (self, "_depth", depth),
                (region, "is_in_routine", True),
                (region, "loops", []),
                (region, "side_exit", None),
                (region, "only_if", None),
                (paths, "catchers", []),
                (paths.exits, "can_watch", False),
            ]:
                alone.enter_context(temporarily(owner, attribute, value))
            paths.frames[:] = [Frame.outside_of(next(x for x in reversed(callers) if not x.is_library), key)]
            try:
                paths.attempt(routine.body, body)
            finally:
                paths.frames[:] = callers
        return routine
