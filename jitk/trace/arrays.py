"""Keeps the real arrays of a traced call: those that stand-ins are made for, and those that are made for stand-ins."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from ..codegen.graph.sizes import at_hints, has_sizes, hint, mapped
from ..codegen.graph.strided import Strided, dense_strides
from ..errors import Uncapturable, UnsupportedError, ValuePending
from ..replay.records import Source, Test, is_argument
from ..runtime.cuda.device_arrays import DeviceArray, describe, is_on_device
from ..spec import Spec
from .array import Array, Weak
from .memory import Lost, Real, Storage, component, storage_like
from .overlaps import Overlaps
from .records import Recarray

if TYPE_CHECKING:
    from .trace import Trace

NEEDS_VALUE = "it needs the value of an array in Python", "use np.where, or move that step out of the function"
_DEPENDS_ON_VALUES = "what it does depends on the values in an array"
_LARGEST_PINNED = 256


def _as_seen(array: Array, values: Real) -> Any:
    return values.item() if type(array) is Weak else values[()] if array.is_scalar else values


def _is_contended(array: Any) -> bool:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return not array.flags.owndata or threading.active_count() > 1


def _misalignment(array: Real) -> int:
    return int(array.__array_interface__["data"][0] % component(array.dtype).itemsize)


class Arrays:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.has_specs = False
        self.largest: tuple[int, Source | None] = (0, None)  # the size and source of the largest array seen
        self.overlaps = Overlaps()
        self._stand_ins: WeakValueDictionary[int, Array] = WeakValueDictionary()  # by the id of their real arrays
        self._constants: dict[Any, Array] = {}

    def close(self) -> None:
        self._constants.clear()

    def adopt(self, array: Real | DeviceArray | Spec, source: Source | None, name: str) -> Array:
        """Gives the stand-in for an array from outside."""
        array = describe(array) if is_on_device(array) else array
        handle = array.handle if isinstance(array, DeviceArray) else array
        if (known := self._stand_ins.get(id(handle))) is not None:
            return known
        if isinstance(array, Spec):
            self.has_specs, shape = True, self.trace.sizes.shape_of(array, source, name)
            strides = tuple(stride * array.dtype.itemsize for stride in dense_strides(shape))
            storage, layout = storage_like(shape, array.dtype, strides, 0, name)
        else:
            if isinstance(array, DeviceArray):
                address = array.address % component(array.dtype).itemsize
                self.trace.runner.move_to(array.home, name)
            elif array.dtype.names:
                address = _misalignment(array)
                self._require_same_records(array, source)
            else:
                address = 0 if array.flags.aligned else array.__array_interface__["data"][0]
            shape, strides = array.shape, array.strides
            if not address:
                shape, strides = self.trace.sizes.layout_of(array, source, name)
            storage, layout = storage_like(shape, array.dtype, strides, address, name)
            storage.memory = array
            for other in self.overlaps.others(storage) if self.overlaps.is_in_use else ():
                if other.is_shared is False:
                    other.is_shared = True
                    self.trace.flush("two of its arrays overlap, and one is written", "pass arrays that do not overlap")
            self.overlaps.add(storage)
        storage.source = source
        self.largest = (
            max(self.largest, (hint(layout.size), source), key=lambda entry: entry[0]) if source else self.largest
        )
        is_writeable = isinstance(array, Spec) or array.flags.writeable
        kind = Recarray if type(array) is np.recarray else Array
        stand_in = kind(self.trace, storage, layout, array.dtype, is_owner=True, is_writeable=is_writeable)
        if not isinstance(array, Spec):
            self._stand_ins[id(handle)] = stand_in
        return stand_in

    def _require_same_records(self, array: Real, source: Source | None) -> None:
        """Guards what equal structured dtypes may differ in. The names of one can even be changed in place."""
        script, dtype = self.trace.script, array.dtype
        script.require(Test.EQUAL, script.attribute(script.attribute(source, "dtype"), "names"), dtype.names)
        script.require_same(script.attribute(script.attribute(source, "dtype"), "type"), dtype.type)
        if component(dtype).itemsize > dtype.alignment:
            script.require(Test.EQUAL, source and script.computed(_misalignment, source), _misalignment(array))

    def constant(self, array: Real) -> Array:
        """Gives a stand-in for the present contents of an array that nothing guards. It must not be written."""
        key = (array.shape, array.strides, array.dtype, array.tobytes()) if array.size <= 1024 else object()
        if key not in self._constants:
            memory = array.copy(order="K")
            storage, layout = storage_like(memory.shape, memory.dtype, memory.strides, 0, "table")
            storage.memory, storage.source, storage.is_constant = memory, self.trace.script.constant(memory), True
            self._constants[key] = Array(self.trace, storage, layout, memory.dtype, is_writeable=False)
        return self._constants[key] if isinstance(key, tuple) else self._constants.pop(key)

    def is_shared(self, storage: Storage) -> bool:
        """Says whether a write to this storage may show in another."""
        if storage.is_shared is None and storage.memory is not None:
            storage.is_shared = bool(self.overlaps.others(storage))
        return bool(storage.is_shared)

    def is_contended(self, storage: Storage) -> bool:
        """Says whether another thread or process may be writing to it. If not, a replay is guarded to find it so.

        Only then may a masked write store whole vectors, which is several times as fast on some CPUs.
        """
        if storage.is_private or not self.trace.runner.is_on_cpu or not isinstance(storage.memory, np.ndarray):
            return False
        if _is_contended(storage.memory):
            return True
        self.trace.script.require_same(
            storage.source and self.trace.script.computed(_is_contended, storage.source), False
        )
        return False

    def real(self, array: Array) -> Any:
        """Gives the array or NumPy scalar that a stand-in stands for. Nothing may be pending."""
        if self.trace.tape:
            self.trace.tape.note_escape(array.storage)
        if array.actual is None:
            storage = array.storage
            memory = self.memory_of(storage)
            if array.is_owner and memory.shape == at_hints(array.layout.shape) and memory.dtype == array.dtype:
                array.actual = memory
            else:
                array.actual = storage.laid_over(memory, array.layout, array.dtype, array.is_writeable)
            if storage.is_on_device:
                array.actual = array.actual.handle
            if not array.is_scalar and not self.trace.is_finished:
                self._stand_ins[id(array.actual)] = array
        return array.actual if array.storage.is_on_device else _as_seen(array, array.actual)

    def follow(self, array: Array) -> None:
        """Updates the stand-in after Python has changed the real array's shape, strides or dtype."""
        if type(real := self.real(array)) in (np.ndarray, np.memmap):
            array.dtype, array.is_owner, name = real.dtype, True, array.storage.name
            array.storage, array.layout = storage_like(real.shape, real.dtype, real.strides, 0, name)
            array.storage.memory = real

    def lacks_values(self) -> UnsupportedError:
        reason = "this needs the values of an array, and a Spec has none"
        return UnsupportedError(str(self.trace.cause(reason, "pass a real array")))

    def whole_of(self, storage: Storage) -> Array:
        """Gives the stand-in for the array that is a storage's memory."""
        if (known := self._stand_ins.get(id(storage.memory))) is not None:
            return known
        shape, dtype, offset, strides, _ = storage.owner
        unit, is_writeable = storage.dtype.itemsize, storage.memory.flags.writeable
        layout = Strided(shape, tuple(stride // unit for stride in strides), offset // unit)
        kind = Recarray if type(storage.memory) is np.recarray else Array
        return kind(self.trace, storage, layout, dtype, is_owner=True, is_writeable=is_writeable)

    def memory_of(self, storage: Storage) -> Any:
        if storage.memory is None and not self.has_specs:
            raise Lost
        if storage.memory is None:
            raise self.lacks_values()
        if self.trace.policy.is_dry and not storage.is_private and not storage.is_constant:
            copy = at_hints(storage.owner).over(storage.flat().copy(), hint(storage.bytes))
            storage.memory = copy.view(np.recarray) if type(storage.memory) is np.recarray else copy
            storage.is_private, storage.is_shared = True, False
        return storage.memory

    def known(self, array: Array, may_read: bool = False, may_pin_sizes: bool = False) -> Real | None:
        """Gives the array's value, if it depends on no array from outside but those that it `may_read`."""
        storage, may_pin_sizes = array.storage, may_pin_sizes or may_read
        if not may_pin_sizes and has_sizes(array.layout):
            return None
        if storage.is_constant:
            mapped(int, array.layout)
            return self.real(array)  # type: ignore[no-any-return]
        node = (
            self.trace.segment.contents(storage)
            if may_read and not self.trace.region and storage.dtype.kind != "f"
            else storage.node
        )
        if (
            node is None
            or (flat := self.trace.segment.fold(node, self._pin if may_read else None, may_pin_sizes)) is None
        ):
            return None
        value: Real = storage.laid_over(flat, mapped(int, array.layout), array.dtype)
        return value

    def constant_value(self, array: Array) -> Real | None:
        """Does what `known` does without pinning a number, for a rule that can do without the value."""
        node = array.storage.node
        return None if node and self.trace.segment.has_parameter(node) else self.known(array)

    def _pin(self, storage: Storage) -> None:
        """Guards the contents of a small table that is no argument, as it seldom changes. Any other needs Python."""
        assert storage.memory is not None
        if self.trace.tape:
            self.trace.tape.note_escape(storage)
        is_table = not (storage.is_private or storage.is_written) and hint(storage.size) <= _LARGEST_PINNED
        if storage.source and is_table and not is_argument(storage.source):
            script = self.trace.script
            script.require_equal(script.computed(np.ndarray.tobytes, storage.source), storage.memory.tobytes())
        else:
            self._look_now()

    def _look_now(self) -> None:
        """Notes that Python is about to read real memory. A rule is stopped instead, as it may have another way."""
        trace = self.trace
        if trace.depth and trace.script.is_replayable and trace.takes_stages:
            raise ValuePending(_DEPENDS_ON_VALUES)
        trace.needs_python(*NEEDS_VALUE)

    def value_of(self, array: Array, may_fold: bool = True) -> Any:
        """Gives a real array or scalar for Python to look at."""
        if self.trace.region and not (may_fold and self.known(array) is not None):
            raise Uncapturable(
                "Python needs the value of an array, for text, a key or a shape", "keep to numbers there"
            )
        if self.trace.is_recording:
            if may_fold and (known := self.known(array, may_read=True)) is not None:
                return _as_seen(array, known)
            if array.storage.memory is not None and array.storage not in self.trace.segment.written:
                self._look_now()
            elif self.trace.depth:
                raise ValuePending(_DEPENDS_ON_VALUES)
            else:
                self.trace.needs_python(*NEEDS_VALUE)
                self.trace.flush(*NEEDS_VALUE)
        value, storage = self.real(array), array.storage
        if storage.is_on_device:
            view = storage.laid_over(storage.memory, array.layout, array.dtype)
            return _as_seen(array, view.over(view.downloaded()))
        return value

    def element(self, array: Array, position: int) -> Any:
        """Gives an item of an iteration. Those of a range such as `np.arange(n)` are real, so that they can steer."""
        known = self.known(array, may_pin_sizes=True) if self.trace.is_recording and array.ndim == 1 else None
        return array[position] if known is None else known[position]
