"""Traces an expression that a region cannot compile as a call back into Python.

Its operands go through the record, as at a side exit, and so does its result. The type of that is a guess until a call
has shown it. A result of another type, or an error, makes the region leave by the side, with the outcome in hand.
"""

from __future__ import annotations

import ast
import ctypes
import logging
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..backend.host import MOST_LESSONS
from ..codegen.flow.ir import Access, Call, Check, Emit, Load, Memory
from ..codegen.graph import ops
from ..codegen.graph.dtypes import INT64
from ..codegen.graph.nodes import Node
from ..numpy_api.operands import copy_of, is_array
from ..replay.records import Attribute, Constant
from ..runtime import internals
from ..trace.region import Region
from .answering import HELD, Answer, Scalar, View, is_plain
from .composites import Container, Held, Method, apart, class_of
from .frames import Unreachable
from .hoisting import SEES_FRAME
from .importing import learn_from
from .layouts import Columns, Slot
from .makers import Maker, Makers
from .outputs import Outputs
from .packing import unpacked
from .paths import Paths
from .scalars import Variant, Wide, kind_of, nodes_of, refuse

_SEES_FRAME = {*SEES_FRAME, "globals", internals.frame_above.__name__, "super", "exc_info"}
# Their functions get at nothing but their arguments.
_SELF_CONTAINED = ("numba", "math", "cmath", "time", "_cffi_backend")


def has_held(value: Any) -> bool:
    inner = value.options if type(value) is Variant else value if type(value) in (tuple, list, Method) else ()
    return type(value) is Held or any(map(has_held, inner))


def joined(*pieces: Any) -> str:
    """Does the work of an f-string. A piece is a text, or a value with its conversion and the pieces of its format."""
    convert = {-1: lambda value: value, ord("s"): str, ord("r"): repr, ord("a"): ascii}
    return "".join(x if type(x) is str else format(convert[x[1]](x[0]), joined(*x[2])) for x in pieces)


_FORMATTERS: tuple[Any, ...] = (joined, str, repr, format, ascii)
_OURS: tuple[Any, ...] = (joined, getattr, *vars(operator).values())  # these stand for syntax


class _Operands(Makers):
    def __init__(self, region: Region, only_reads: bool) -> None:
        super().__init__(region)
        self.only_reads, self.has_objects = only_reads, False
        self.arrays: dict[Memory, bool] = {}  # each with whether it can be written

    def is_local(self, value: Any) -> bool:
        capture = self.region.trace.capture
        target, source = capture.target_of(value)
        is_changeable = type(target) in (list, dict, set) or (target is not value and not isinstance(target, tuple))
        if is_changeable and not (self.only_reads or source or capture.real_of_copy(value) is not None):
            self.refuse("an object that the call has made")  # a replay would give the callee a copy
        if is_array(value) and not value.is_scalar:
            memory = self.region.memory_of(value.storage)
            self.arrays[memory] = self.arrays.get(memory, False) or (value.is_writeable and not self.only_reads)
        return super().is_local(value)

    def of_local(self, value: Any) -> Maker:
        self.has_objects = True
        if isinstance(value, Container) and not (self.only_reads and not value.cls.holds_outsiders):
            return self.refuse("a container that the loop changes")
        return super().of_local(value)

    def operand(self, value: Any) -> Scalar | View | Maker:
        """Passes a number, or a view of an array from outside, in a way that Python can read quickly."""
        if not is_array(value) or type(value) is Wide or not self.is_local(value):
            return self.maker(value)
        if (kind := kind_of(value)) and value.dtype.kind != "c":
            return Scalar(kind, self._emit(nodes_of(self.region, value)[0]))
        return self.maker(value) if kind or self.region.is_own(value.storage) else View(self._view(value))


class Callbacks:
    def __init__(self, paths: Paths) -> None:
        self.paths, self.region = paths, paths.region
        self.outputs: Outputs | None = None
        self.answers: list[Answer] = []
        self.outer: list[tuple[Any, ...]] = []  # what each needs from before the region
        self.has_guessed = False

    @property
    def is_possible(self) -> bool:
        """Says whether the present expression may be left to Python. Outside a loop, the trace does that itself."""
        paths, backend = self.paths, self.region.trace.runner.backend
        is_repeated = self.region.is_in_routine or any(frame.loops for frame in paths.frames)
        is_free = all(_SEES_FRAME.isdisjoint(frame.code.co_names) for frame in paths.frames)
        return (
            bool(self.outputs)
            and is_repeated
            and is_free
            and not paths.frame.is_library
            and backend.lessons < MOST_LESSONS
        )

    def trace(self, expression: ast.expr, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        region, frame, exits = self.region, self.paths.frame, self.paths.exits
        assert self.outputs
        region.settle()
        target = region.trace.capture.target_of(function.owner if type(function) is Method else function)[0]
        is_text = any(target is x for x in _FORMATTERS) or (type(target) is str and function.name == "format")
        is_text |= isinstance(expression, ast.BinOp) and type(args[0]) is str
        only_reads = is_text or class_of(target) in (str, bytes) or _writes_message(target)
        is_meddler = not (only_reads or _is_self_contained(target))
        operands = _Operands(region, only_reads)
        callee = (lambda given: function) if any(function is x for x in _OURS) else operands.maker(function)
        readers = [callee, *(operands.operand(x) for x in (*args, *kwargs.values()))]
        calling, frame.calling = frame.calling, expression
        exit, frame.calling = exits.at_call(), calling
        if obstacle := operands.obstacle or exit.obstacle or (is_meddler and not exits.can_watch and "this place"):
            raise refuse(f"a call of Python with {obstacle}")
        region.may_meddle |= is_meddler

        self._rehearse(expression, target, args, kwargs)
        slot = self._slot_for(expression, is_text)
        dtypes: list[Any] = []
        columns, first = Columns(slot, dtypes), self.outputs.reserve(len(operands.values) + len(dtypes) + 2)
        answer = Answer(first, len(operands.values), readers, tuple(kwargs), operands.stretches, len(self.answers))
        answer.expect(columns, dtypes, region.trace.runner.backend, self._place_of(expression))
        answer.place, answer.is_meddler = (
            (frame.code, expression.lineno, getattr(frame.globals, "real", {})),
            is_meddler,
        )
        answer.has_objects = operands.has_objects
        self.answers.append(answer)
        self.outer.append(tuple(operands.outer))

        load = self._call(answer, operands, dtypes)
        has_come = region.op(ops.EQUAL, load(len(dtypes)), 0)
        has_come = has_come if slot.options else region.graph.const(False, has_come.dtype)
        region.block.append(Check(has_come, origin=region.graph.origin, exit=exit))
        if not slot.options:  # the first run is to show what comes
            raise Unreachable
        return self._own(unpacked(region, columns, load), answer.number)

    def _call(self, answer: Answer, operands: _Operands, dtypes: list[Any]) -> Callable[[int], Node]:
        """Writes the operands and the call. Gives what loads a column of the result, or after those the status."""
        region = self.region
        # On the heap, the callee can have an array without a copy.
        addresses = {memory: region.address_of(memory, keeps=True) for memory in operands.arrays}
        values = [addresses.get(value, value) if isinstance(value, Memory) else value for value in operands.values]
        # Unless the C has its address, it takes an array for one that the callee cannot reach.
        region.block += [Emit(self.outputs.reserve(), address) for address in addresses.values() if self.outputs]
        region.block += [Emit(word, value) for word, value in enumerate(values, answer.first_word)]
        words = [Memory("answer", dtype, is_heap=True) for dtype in (*dtypes, INT64)]
        written = [*words, *(memory for memory, is_written in operands.arrays.items() if is_written)]
        written += [region.foreign_memory()] if answer.is_meddler else []
        reads, record = (
            (*operands.arrays, *(x for x in operands.values if isinstance(x, Memory))),
            region.local(INT64, "answer"),
        )
        call = Call(record, region.node_of(answer.callable_word), (), False, True, reads, tuple(written))
        region.block.append(call._replace(obstacle="it calls Python", is_back=True))
        region.note_change()

        def load(column: int) -> Node:
            address = region.op(ops.ADD, record, 8 * (answer.first_result + column))
            target = region.local(words[column].dtype)
            region.block.append(Load(target, Access(words[column], address, region.size_of(address))))
            region.scalars.add(target)
            return target

        return load

    def _place_of(self, expression: ast.expr) -> Any:
        return self.paths.frame.code, expression.lineno, expression.col_offset, expression.end_col_offset

    def _rehearse(self, expression: ast.expr, target: Any, args: list[Any], kwargs: dict[str, Any]) -> None:
        """Learns what a pure function gives from a call on made-up values, which saves a trace."""
        trace, place = self.region.trace, self._place_of(expression)
        results = trace.runner.backend.results
        if place not in results and is_plain(result := trace.capture.rehearsed(target, args, kwargs)):
            learn_from(results.setdefault(place, Slot()), [result], {})

    def _slot_for(self, expression: ast.expr, is_text: bool) -> Slot:
        """Gives the types that the result is expected to have."""
        backend, statement = self.region.trace.runner.backend, self.paths.frame.statement
        assert statement
        user = next((x for x in ast.walk(statement) if expression in ast.iter_child_nodes(x)), None)
        self.region.trace.script.require_equal(Attribute(Constant(backend), "lessons"), backend.lessons)
        if isinstance(user, ast.Expr) or is_text:
            return Slot({HELD: HELD})
        is_object = isinstance(user, ast.Attribute | ast.FormattedValue) or getattr(user, "func", None) is expression
        if known := backend.results.get(self._place_of(expression)):
            return known  # type: ignore[no-any-return]
        self.has_guessed |= not is_object
        return Slot({HELD: HELD} if is_object else dict.fromkeys([float, np.float64] * self.paths.knowledge.guesses))

    def _own(self, value: Any, number: int) -> Any:
        """Copies the arrays in a result, since Python keeps them only until its next call."""
        if type(value) is Variant:
            if any((is_array(x) and not x.is_scalar) or apart(x) for x in value.options):
                return self._own_option(value, number)
            return Variant(value.tag, [self._own(option, number) for option in value.options])
        if split := value is not HELD and apart(value):
            return split[0].traced(self.region, [self._own(part, number) for part in split[1]])
        if is_array(value) and not value.is_scalar:
            self.region.memory_of((value := self.region.in_rule(copy_of, value)).storage)
        return Held(self.region, number) if value is HELD else value

    def _own_option(self, variant: Variant, number: int, first: int = 0) -> Any:
        is_it = first == len(variant.options) - 1 or self.region.op(ops.EQUAL, variant.tag, first)
        rest = lambda: self._own_option(variant, number, first + 1)  # noqa: E731
        return self.paths.choose(is_it, lambda: self._own(variant.options[first], number), rest)

    def close(self, has_read_state: bool) -> None:
        """Checks that the finished region can bear its callees."""
        region = self.region
        if region.may_meddle and (region.containers or region.generators):
            raise refuse("a call of Python beside a random generator or a container from outside")
        region.trace.ledger.calls_back |= bool(self.answers)
        self.paths.exits.has_watched |= region.may_meddle and has_read_state


def _writes_message(target: Any) -> bool:
    is_logging = isinstance(getattr(target, "__self__", None), logging.Logger)
    return target is print or is_logging or getattr(target, "__module__", None) == "logging"


def _is_self_contained(target: Any) -> bool:
    modules = (type(target).__module__, getattr(target, "__module__", None) if type(target) is type(len) else "")
    # One that wraps a Python function holds on to that, and any other to its library at most.
    held = (target._objects or {}).values() if isinstance(target, ctypes._CFuncPtr) else [None]  # type: ignore[attr-defined]
    is_foreign = all(isinstance(x, ctypes.CDLL) for x in held) and not getattr(target, "errcheck", None)
    return is_foreign or type(target) is np.ufunc or any(str(x).split(".")[0] in _SELF_CONTAINED for x in modules)
