"""Puts what a region gives back into its record, and makes readers that turn that into Python's objects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..codegen.flow.ir import Emit, If, Memory
from ..codegen.flow.record import ENDING_WORD, FIRST_FREE_WORD
from ..codegen.graph import ops
from ..codegen.graph.dtypes import DType
from ..codegen.graph.nodes import Node
from ..codegen.graph.sizes import has_sizes, is_same
from ..codegen.graph.strided import Strided
from ..numpy_api.operands import copy_of, is_array
from ..numpy_api.order import inverse, kept_order
from ..runtime.native import buffers
from ..trace.array import Array
from ..trace.memory import Real, Window
from ..trace.region import Region
from .by_value import Shape
from .composites import Container, apart, class_of
from .containers import LocalList
from .functions import Closure
from .image import real_values
from .layouts import ITEM, Class
from .scalars import PYTHON_DTYPES, UNBOUND, WORD, Variant, Wide, kind_of, nodes_of, refuse
from .windows import array_within

# From the record and the region's inputs.
Reader = Callable[[Real, Sequence[Real]], Any]


class Outputs:
    def __init__(self, region: Region) -> None:
        self.region = region
        self.words, self.has_containers = FIRST_FREE_WORD, False
        self._given_up: set[Memory] = set()
        self._passed: dict[int, Any] = {}  # the region's instances and containers of Python's, by their ids

    def _emit(self, value: Node | Memory, hands_over: bool = False) -> int:
        self.region.block.append(Emit(word := self.reserve(), value, hands_over))
        return word

    def reserve(self, count: int = 1) -> int:
        """Gives the first of so many words of the record that nothing else uses."""
        self.words += count
        return self.words - count

    def end(self, ending: int) -> None:
        self.region.block.append(Emit(ENDING_WORD, self.region.node_of(ending)))

    def close(self) -> None:
        """Notes that the region is whole, which only the outputs of a transformed one act on."""

    def reader(self, value: Any) -> Reader:
        if type(value) is Variant:
            return self._variant(value)
        if type(value) is Wide and value.is_unsigned:
            word = self._emit(value.bits)
            return lambda record, _: record.item(word) % WORD
        if kind := kind_of(value):
            return self._scalar(kind, nodes_of(self.region, value))
        heap = self.region.heap
        if id(value) in self._passed or (type(value) in (list, dict) and not heap.has_made(value)):
            value = heap.storable(value)  # there it keeps its identity
        if heap.has_made(value):
            self._passed[id(value)], contents = value, heap.fields.contents(value)
            heap.by_value.note_leaving(value)
            readers, make = list(map(self.reader, contents.values())), Shape(value.__class__, tuple(contents)).real
            return lambda record, inputs: make(*[read(record, inputs) for read in readers])
        if (split := apart(value)) and type(value) is not Closure:
            readers, make = list(map(self.reader, split[1])), split[0].real
            return lambda record, inputs: make(*[read(record, inputs) for read in readers])
        if isinstance(value, Container):
            return self._list(value) if type(value) is LocalList else self._container(value)
        if is_array(value):
            return self._array(value)
        if value is not None and value is not UNBOUND and value is not TabError and type(value) is not str:
            raise refuse(f"passing on a {class_of(value).__name__} that was made")
        return lambda record, inputs: value

    def _variant(self, variant: Variant) -> Reader:
        region, readers, tag = self.region, [], self._emit(variant.tag)
        for number, option in enumerate(variant.options):
            with region.inside([]) as block:
                readers.append(self.reader(option))
            region.block.append(If(region.op(ops.EQUAL, variant.tag, number), block, []))
        return lambda record, inputs: readers[record[tag]](record, inputs)

    def _scalar(self, kind: type, nodes: list[Node]) -> Reader:
        dtype, words = nodes[0].dtype, [self._emit(node) for node in nodes]
        at = [8 * word // dtype.itemsize for word in words]
        if len(at) == 2:
            return lambda record, _: kind(complex(*record.view(dtype)[at]))
        if kind is int:
            return lambda record, _: record.item(at[0])
        if kind in PYTHON_DTYPES:
            return lambda record, _: record.view(dtype).item(at[0])
        return lambda record, _: record.view(dtype)[at[0]]

    def _handed_over(self, memory: Memory, count: int) -> Callable[[Real, Any, DType], Real]:
        self._emit(self.region.node_of(count))
        word = self._emit(memory, hands_over=True)
        return lambda record, shape, dtype: buffers.handed_over(record.item(word), shape, dtype)

    def _array(self, array: Array) -> Reader:
        region, dtype, is_writeable = self.region, array.dtype, array.is_writeable
        memory, layout, unit = region.memory_of(array.storage), array.layout, array.storage.dtype.itemsize
        first, *_ = [self._emit(region.node_of(n)) for n in (layout.offset, *layout.shape, *layout.strides)]
        address, ndim, outer = self._emit(memory), array.ndim, [m for m in memory.pointees() if m.slot is not None]
        candidates = [(self._emit(m), m.slot or 0) for m in sorted(outer, key=lambda m: m.slot or 0)]
        is_whole = self._emit(region.node_of(region.wholeness(array)))
        has_any_order = any(map(region.is_local, layout.strides))  # as a variable has that the loop transposes
        take, order = None, (not has_any_order and kept_order(array)) or tuple(range(ndim))
        inner = {root for root in memory.roots() if root.slot is None}
        if inner and (inner & self._given_up or region.heap.is_kept(memory)):
            return self._kept_array(array, address, first, is_whole)
        if inner:
            self._given_up |= inner
            dense = Strided.dense(layout.take_axes(order).shape)
            is_dense = is_same(layout.take_axes(order), dense) and unit == dtype.itemsize
            whole = array if is_dense else region.in_rule(copy_of, array, None, order)
            count = dense.size * (dtype.itemsize // whole.storage.dtype.itemsize)
            take = self._handed_over(region.memory_of(whole.storage), count)

        if take and not candidates and order == tuple(range(ndim)) and not (has_sizes(layout.shape) or has_any_order):
            return lambda record, _, take=take, shape=layout.shape: take(record, shape, dtype)  # type: ignore[misc]

        def read(record: Real, inputs: Sequence[Real]) -> Real:
            offset, *numbers = record[first : first + 1 + 2 * ndim].tolist()
            shape, strides = tuple(numbers[:ndim]), tuple(unit * stride for stride in numbers[ndim:])
            copy = take and take(record, [shape[axis] for axis in order], dtype)
            if given := [inputs[slot] for word, slot in candidates if record[word] == record[address]]:
                window = Window(shape, dtype, unit * offset, strides, is_writeable)
                return array_within(given, window, bool(record[is_whole]))
            assert copy is not None
            if has_any_order:
                return _in_order_of(strides, copy)
            return copy if order == tuple(range(ndim)) else copy.transpose(inverse(order))

        return read

    def _kept_array(self, array: Array, address: int, first: int, is_whole: int) -> Reader:
        """Reads an array that may share memory with another that is passed on, which it can do from the heap."""
        region, memory = self.region, self.region.memory_of(array.storage)
        if not region.heap.is_available:
            raise refuse("passing on two arrays that may share memory")
        if not region.heap.is_kept(memory) or not self._given_up.isdisjoint(memory.roots()):
            region.heap.keep_all_arrays()
        self._emit(region.address_of(memory, keeps=True))
        dtype, ndim, unit, is_writeable = array.dtype, array.ndim, array.storage.dtype.itemsize, array.is_writeable

        def read(record: Any, inputs: Sequence[Real]) -> Any:
            offset, *numbers = record[first : first + 1 + 2 * ndim].tolist()
            window = Window(
                tuple(numbers[:ndim]), dtype, unit * offset, tuple(unit * n for n in numbers[ndim:]), is_writeable
            )
            return record.image.knowing(inputs).array(record.item(address), window, bool(record[is_whole]))

        return read

    def _container(self, container: Container) -> Reader:
        cls, word = container.cls, self._emit(container.address)
        self._check_contents(container)
        return lambda record, inputs: record.image.knowing(inputs).container(cls, record.item(word))  # type: ignore[attr-defined]

    def _check_contents(self, container: Container) -> None:
        self.has_containers = True
        if not holds_only_data(self.region, container.cls):
            raise refuse("passing on a container that holds objects")

    def _list(self, listed: LocalList) -> Reader:
        self._check_contents(listed)
        if listed.length_memory in self._given_up:
            self.region.heap.move_to_heap(listed.cls)  # where two names can have one list
        self._given_up.add(listed.length_memory)
        length, layout = listed.length(), listed.row().fields[ITEM]
        takers = [(self._handed_over(column, length), column.dtype) for column in listed.columns]
        count = self._emit(self.region.node_of(length))

        def read(record: Real, _: Sequence[Real]) -> list[Any]:
            columns = [take(record, record.item(count), dtype) for take, dtype in takers]
            return real_values(layout, columns.__getitem__, record.item(count))

        return read


def _in_order_of(strides: tuple[int, ...], array: Real) -> Real:
    """Gives the array, or a copy, whose axes lie in memory in the order of these strides."""
    order = tuple(sorted(range(len(strides)), key=lambda axis: -abs(strides[axis])))
    turned = array.transpose(order)
    return array if turned.flags.c_contiguous else turned.copy().transpose(inverse(order))


def holds_only_data(region: Region, cls: Class) -> bool:
    """Says whether Python can be given the containers of this class."""
    slots = [slot for own in cls.reached() for slot in own.fields.values()]
    constants = (option for slot in slots for key, option in slot.leaves() if type(key) is tuple and key[0] is object)
    return all(slot.can_be_real for slot in slots) and all(_is_plain_constant(region, x) for x in constants)


def _is_plain_constant(region: Region, value: Any) -> bool:
    """Says whether Python can have the value as it is, since it is no stand-in and has none in it."""
    is_proxy = region.trace.capture.target_of(value)[0] is not value
    return value is None or value is UNBOUND or (not is_proxy and type(value) in (str, bytes, type))
