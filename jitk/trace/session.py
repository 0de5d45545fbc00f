"""One traced call. It records operations, runs what is pending when a value is needed, and hands the rest to NumPy."""

from __future__ import annotations

import linecache
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import CodeType, FrameType
from typing import Any
from weakref import WeakSet, WeakValueDictionary

import numpy as np

from ..backend.host import Backend
from ..capture.membrane import Membrane
from ..capture.namespace import Namespace
from ..capture.script import Script
from ..codegen.graph.nodes import Node, Origin
from ..codegen.graph.strided import dense_strides
from ..errors import Cause, UnsupportedError, Untraceable, ValuePending
from ..runtime.build import cache as disk
from ..runtime.build.notices import warn_once
from ..runtime.build.toolchain import CompilerError, requested_words
from ..runtime.cuda.arrays import DeviceArray, Home, may_overlap
from ..runtime.native.program import Runnable
from ..spec import Spec
from . import costs
from .array import Array
from .dispatch import NEEDS_VALUE, dispatch
from .events import Compiled, Event
from .memory import Real, Storage, storage_like
from .number import Numbers
from .segment import Failure, Segment
from .tape import Tape

_LARGEST_PINNED = 256


class Abandoned(BaseException):
    """Ends a dry run that could go on only by letting NumPy write to the user's arrays."""


class Trace:
    def __init__(self, function: Callable[..., Any], backend: Backend, is_strict: bool, is_dry: bool = False) -> None:
        self.backend = backend
        self.is_strict = is_strict
        self.is_dry = is_dry  # for a report: the caller's arrays are not written
        self.is_recording = True  # otherwise stand-ins act as their arrays
        self.is_finished = False
        self.has_specs = self.has_gradients = self.has_stores = False
        self.home: Home | None = None  # of the arrays that are on a GPU, and so of the results
        self.tape: Tape | None = None  # while a function is being differentiated
        self.script = Script()
        self.numbers = Numbers(self)
        self.membrane = Membrane(self, function)
        self.segment = Segment()
        self.graph = self.segment.graph
        self.events: list[Event] = []
        self.gave_up: Cause | None = None
        self.used_numpy = False
        self.depth = 0  # of rules within rules
        self.flushes = 0
        self.operations = self.scalar_operations = 0
        self.balance = -costs.TRACED_CALL  # the time won over NumPy, were this call traced every time
        self.raised: BaseException | None = None  # by compiled code; no rule may take it for its own failure
        self.largest: tuple[int, str | None] = (0, None)  # the size and source of the largest array seen
        self._stand_ins: WeakValueDictionary[int, Array] = WeakValueDictionary()  # by the id of their real arrays
        self._outside: WeakSet[Storage] = WeakSet()
        self._constants: dict[Any, Array] = {}
        self._plans_before = backend.plans_made

    @property
    def must_compile(self) -> bool:
        """Whether plain NumPy is no way out, however little there is to gain."""
        return self.is_strict or self.has_gradients or self.backend.target.name != "cpu"

    def call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Every NumPy function, operator and method on a stand-in comes through here."""
        return dispatch(self, function, args, kwargs)

    def locate(self) -> Origin | None:
        """The line of the user's code that is running."""
        frame: FrameType | None = sys._getframe(1)
        while frame and not (type(frame.f_globals) is Namespace and frame.f_globals.is_users):
            frame = frame.f_back
        if frame and not self.depth:
            self.graph.origin = origin_of(frame.f_code, frame.f_lineno)
        return self.graph.origin

    def cause(self, reason: str, remedy: str = "") -> Cause:
        return Cause(reason, remedy, self.locate())

    def stop_replay(self, reason: str, remedy: str = "") -> None:
        if self.script.is_replayable:
            self.script.obstacle = self.cause(reason, remedy)

    def count_operation(self, result: Any) -> None:
        self.balance -= costs.TRACED_OPERATION
        self.operations += 1
        self.scalar_operations += type(result) is Array and not result.layout.shape
        if self.must_compile:
            if not self.operations % costs.MOST_OPERATIONS:
                self.flush("its trace is too long to keep in one piece")
        elif self.scalar_operations > costs.MOST_SCALAR_OPERATIONS:
            self.give_up(
                f"it makes over {costs.MOST_SCALAR_OPERATIONS:,} operations on single elements", "work on whole arrays"
            )
        elif self.operations > costs.MOST_OPERATIONS:
            self.give_up(
                f"it makes over {costs.MOST_OPERATIONS:,} operations", "jit the body of the loop, not the loop"
            )

    # Arrays that come and go

    def adopt(self, array: Real | DeviceArray | Spec, source: str | None, name: str) -> Array:
        """The stand-in for an array from outside."""
        handle = array.handle if isinstance(array, DeviceArray) else array
        if (known := self._stand_ins.get(id(handle))) is not None:
            return known
        if isinstance(array, Spec):
            if not all(type(extent) is int for extent in array.shape):
                raise TypeError(f"only `warmup` takes sizes that vary, as in {array}")
            self.has_specs = True
            strides = tuple(stride * array.dtype.itemsize for stride in dense_strides(array.shape))
            storage, layout = storage_like(array.shape, array.dtype, strides, 0, name)
        else:
            if isinstance(array, DeviceArray):
                address = array.address
                self._move_to(array.home, name)
            else:
                address = 0 if array.flags.aligned else array.__array_interface__["data"][0]
            storage, layout = storage_like(array.shape, array.dtype, array.strides, address, name)
            storage.memory = array
            for other in self._outside:
                if other.is_shared is False and may_overlap(array, other.memory):
                    other.is_shared = True
                    self.flush("two of its arrays overlap, and one is written")
            self._outside.add(storage)
        storage.source = source
        self.largest = max(self.largest, (layout.size, source), key=lambda entry: entry[0]) if source else self.largest
        is_writeable = isinstance(array, Spec) or array.flags.writeable
        stand_in = Array(self, storage, layout, array.dtype, is_owner=True, is_writeable=is_writeable)
        if not isinstance(array, Spec):
            self._stand_ins[id(handle)] = stand_in
        return stand_in

    def _move_to(self, home: Home, name: str) -> None:
        if self.home not in (None, home):
            raise ValueError(f"the arrays are on mixed devices: {name} is with {home}, and another with {self.home}")
        if self.home is None:
            self.home, self.backend = home, self.backend.on_gpu(home.ordinal)
            self._plans_before = self.backend.plans_made

    def _check_devices(self, segment: Segment) -> None:
        for storage in segment.inputs if self.home and not self.backend.moves_arrays else ():
            if (
                storage.source
                and storage.shape
                and not (storage.is_on_device or storage.is_private or storage.is_constant)
            ):
                remedy = 'move it there, or use jit(device="cuda")'
                self.raised = ValueError(
                    f"the arrays are on mixed devices: {storage.name} is not with {self.home}; {remedy}"
                )
                raise self.raised

    def constant(self, array: Real) -> Array:
        """A stand-in for the present contents of an array that nothing guards. It must not be written."""
        key = (array.shape, array.strides, array.dtype, array.tobytes()) if array.size <= 1024 else object()
        if key not in self._constants:
            memory = array.copy(order="K")
            storage, layout = storage_like(memory.shape, memory.dtype, memory.strides, 0, "table")
            storage.memory, storage.source, storage.is_constant = memory, self.script.constant(memory), True
            self._constants[key] = Array(self, storage, layout, memory.dtype, is_writeable=False)
        return self._constants[key] if isinstance(key, tuple) else self._constants.pop(key)

    def is_shared(self, storage: Storage) -> bool:
        """Whether a write to this storage may show in another."""
        if storage.is_shared is None and storage.memory is not None:
            others = (other.memory for other in self._outside if other is not storage)
            storage.is_shared = any(may_overlap(storage.memory, other) for other in others)
        return bool(storage.is_shared)

    def real(self, array: Array) -> Any:
        """The array or NumPy scalar that a stand-in stands for. Nothing may be pending."""
        if self.tape:
            self.tape.note_escape(array)
        if array.actual is None:
            storage = array.storage
            memory = self._memory(storage)
            if array.is_owner and memory.shape == array.shape and memory.dtype == array.dtype:
                array.actual = memory
            else:
                array.actual = storage.window(array.layout, array.dtype, array.is_writeable).over(memory, storage.bytes)
            if storage.is_on_device:
                array.actual = array.actual.handle
            if not array.is_scalar and not self.is_finished:
                self._stand_ins[id(array.actual)] = array
        return array.actual if array.storage.is_on_device else array.actual[()] if array.is_scalar else array.actual

    def looking(self) -> AbstractContextManager[list[Array]]:
        """For a use of real values that passes on no gradient."""
        return self.tape.looking() if self.tape else nullcontext([])

    def _memory(self, storage: Storage) -> Any:
        if storage.memory is None:
            reason = "this needs the values of an array, and a Spec has none"
            raise UnsupportedError(str(self.cause(reason, "pass a real array")))
        if self.is_dry and not storage.is_private and not storage.is_constant:
            storage.memory = storage.owner.over(storage.flat().copy(), storage.bytes)
            storage.is_private, storage.is_shared = True, False
            self._outside.discard(storage)
        return storage.memory

    def known(self, array: Array, may_read: bool = False) -> Real | None:
        """The array's value, if it depends on no array from outside but those that it `may_read`."""
        storage = array.storage
        if storage.is_constant:
            return self.real(array)  # type: ignore[no-any-return]
        node = self.segment.contents(storage) if may_read and storage.dtype.kind != "f" else storage.node
        if node is None or (flat := self.segment.fold(node, self._pin if may_read else None)) is None:
            return None
        value: Real = storage.window(array.layout, array.dtype).over(flat, storage.bytes)
        return value

    def _pin(self, storage: Storage) -> None:
        """A small table that is no argument seldom changes, so a replay may depend on its contents."""
        assert storage.memory is not None
        if storage.source and storage.size <= _LARGEST_PINNED and not self.script.is_argument(storage.source):
            self.script.miss_if(f"{storage.source}.tobytes() != {self.script.constant(storage.memory.tobytes())}")
        else:
            self.stop_replay(*NEEDS_VALUE)

    def value_of(self, array: Array, may_fold: bool = True) -> Any:
        """A real array or scalar, for Python to look at."""
        if self.is_recording:
            if may_fold and (known := self.known(array, may_read=True)) is not None:
                return known[()] if array.is_scalar else known
            if array.storage.memory is not None and array.storage not in self.segment.written:
                self.stop_replay(*NEEDS_VALUE)
            elif self.depth:
                raise ValuePending("what it does depends on the values in an array")
            else:
                self.flush(*NEEDS_VALUE)
        value, storage = self.real(array), array.storage
        if storage.is_on_device:
            value = storage.memory.viewed(*storage.window(array.layout, array.dtype)[:4])
            copy = np.ndarray(
                value.shape, value.dtype, value.downloaded(), value.address - value.bounds()[0], value.strides
            )
            return copy[()] if array.is_scalar else copy
        return value

    def element(self, array: Array, position: int) -> Any:
        """An item of an iteration. Those of a range such as `np.arange(n)` are real, so that they can steer."""
        known = self.known(array) if self.is_recording and array.ndim == 1 else None
        return array[position] if known is None else known[position]

    # Running what is pending

    def check(self, witness: Callable[[], Node], failure: Failure) -> None:
        """Raises `failure` unless the witness is zero: at once if the function could notice a delay."""
        if self.membrane.has_changes() or self.membrane.may_catch:
            self.flush("an operation that may raise follows a store, or stands near a `try`")
            self.membrane.synchronise()
        self.segment.check(witness(), failure)
        if self.membrane.may_catch:
            self.flush("an operation that may raise stands near a `try`")

    def give_up(self, reason: str, remedy: str = "") -> None:
        """NumPy finishes the call."""
        if not self.is_recording:
            return
        if self.depth:
            raise Untraceable(reason, remedy)
        if self.tape:
            raise self.tape.error(reason, remedy)
        cause = self.cause(reason, remedy)
        if self.is_strict:
            raise UnsupportedError(str(cause))
        self.gave_up, self.used_numpy = cause, True
        if self.is_dry:
            raise Abandoned
        self.flush(reason, remedy)
        self.is_recording = False

    def flush(self, reason: str, remedy: str = "") -> None:
        """Runs all that is pending, so that every stand-in has real memory."""
        self.stop_replay(reason, remedy)
        self.run_segment(self.segment.live_locals())
        self.flushes += 1
        if (
            self.balance < -costs.LARGEST_LOSS
            and self.flushes > 8
            and not (self.must_compile or self.depth or self.gave_up)
        ):
            self.give_up("it stops for Python too often to gain from compiling arrays this small", remedy)

    def run_segment(self, results: list[Storage], must_run: bool = True) -> Runnable | None:
        segment = self.segment
        segment.close(results)
        self.segment = Segment()
        self.segment.graph.origin, self.graph = self.graph.origin, self.segment.graph
        if segment.is_empty() and not self.tape:
            segment.release()
            return None
        saving = costs.saving(segment.graph)
        is_worthwhile = (
            self.is_strict
            or self.backend.target.name != "cpu"
            or self.script.is_replayable
            or (saving > costs.FLUSH and not self.gave_up)
        )
        self.balance += saving * is_worthwhile - costs.FLUSH
        if self.is_dry:
            self.events.append(Compiled(self.backend.compile(segment.graph), is_worthwhile, segment))
            if not must_run:
                return None
        self._check_devices(segment)
        for storage in segment.inputs:
            self._memory(storage)
        if self.tape:
            self.tape.record(segment)
        program = self._program(segment) if is_worthwhile and not segment.is_empty() else None
        self.used_numpy |= program is None
        try:
            segment.run(program, self.home)
        except Exception as error:
            self.raised = error
            self.stop_replay("it raised an exception")
            self.membrane.discard_changes()
            raise
        for storage in results:
            self._outside.add(storage)
        return program

    def _program(self, segment: Segment) -> Runnable | None:
        plans = self.backend.plans_made
        try:
            program = self.backend.program(segment.graph, segment.input_table())
        except CompilerError as error:
            if self.is_strict:
                self.raised = UnsupportedError(str(error))
                raise self.raised from error
            warn_once((disk.folder(), *requested_words()), f"jitk runs functions as plain NumPy, because {error}")
            self.stop_replay(str(error))
            self.balance = -np.inf
            return None
        # The first few plans are made once; more suggest that each step needs its own.
        self.balance -= costs.PLAN * (self.backend.plans_made > max(plans, self._plans_before + 16))
        return program


def origin_of(code: CodeType, line: int) -> Origin:
    return Origin(code.co_filename, line, linecache.getline(code.co_filename, line).strip())
