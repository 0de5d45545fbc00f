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
from .composites import Composite
from .forms import Place
from .lists import Listed
from .scalars import PYTHON_DTYPES, UNBOUND, WORD, Variant, Wide, kind_of, nodes_of, refuse

# From the record and the region's inputs.
Reader = Callable[[Real, Sequence[Real]], Any]


class Outputs:
    def __init__(self, region: Region) -> None:
        self.region = region
        self.words = FIRST_FREE_WORD
        self._given_up: set[Memory] = set()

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
        if type(value) in (tuple, list):
            readers, container = list(map(self.reader, value)), type(value)
            return lambda record, inputs: container([read(record, inputs) for read in readers])
        if type(value) is Composite:
            readers, make = list(map(self.reader, value.parts)), value.recipe.real
            return lambda record, inputs: make(*[read(record, inputs) for read in readers])
        if type(value) is Listed:
            return self._list(value)
        if is_array(value):
            return self._array(value)
        if value is not None and value is not UNBOUND and value is not TabError and type(value) is not str:
            raise refuse(f"passing on a {value.__class__.__name__} that was made")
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
        address, ndim, outer = self._emit(memory), array.ndim, [m for m in memory.roots() if m.slot is not None]
        candidates = [(self._emit(m), m.slot or 0) for m in sorted(outer, key=lambda m: m.slot or 0)]
        is_whole = self._emit(region.node_of(region.wholeness(array)))
        take, order = None, kept_order(array) or tuple(range(ndim))
        if inner := memory.roots().difference(outer):
            if inner & self._given_up:
                raise refuse("passing on two arrays that may share memory")
            self._given_up |= inner
            dense = Strided.dense(layout.take_axes(order).shape)
            is_dense = is_same(layout.take_axes(order), dense) and unit == dtype.itemsize
            whole = array if is_dense else region.in_rule(copy_of, array, None, order)
            count = dense.size * (dtype.itemsize // whole.storage.dtype.itemsize)
            take = self._handed_over(region.memory_of(whole.storage), count)

        if take and not candidates and order == tuple(range(ndim)) and not has_sizes(layout.shape):
            return lambda record, _, take=take, shape=layout.shape: take(record, shape, dtype)  # type: ignore[misc]

        def read(record: Real, inputs: Sequence[Real]) -> Real:
            offset, *numbers = record[first : first + 1 + 2 * ndim].tolist()
            shape, strides = tuple(numbers[:ndim]), tuple(unit * stride for stride in numbers[ndim:])
            copy = take and take(record, [shape[axis] for axis in order], dtype)
            if given := [inputs[slot] for word, slot in candidates if record[word] == record[address]]:
                window = Window(shape, dtype, unit * offset, strides, is_writeable)
                return array_within(given, window, bool(record[is_whole]))
            assert copy is not None
            return copy if order == tuple(range(ndim)) else copy.transpose(inverse(order))

        return read

    def _list(self, listed: Listed) -> Reader:
        if listed.columns and listed.columns[0] in self._given_up:
            raise refuse("passing one list on twice")
        self._given_up.update(listed.columns)
        length, place = listed.length(), Place(listed.form, "")
        takers = [self._handed_over(column, length) for column in listed.columns]
        count = self._emit(self.region.node_of(length))
        dtypes, items = [node.dtype for node in place.locals], self._items(place.value, place.locals)

        def read(record: Real, _: Sequence[Real]) -> list[Any]:
            return items([take(record, record.item(count), dtype) for take, dtype in zip(takers, dtypes, strict=True)])

        return read

    def _items(self, value: Any, slots: list[Node]) -> Callable[[list[Real]], list[Any]]:
        if type(value) is Variant:
            tag, options = slots.index(value.tag), [self._items(option, slots) for option in value.options]
            return lambda columns: [
                row[n] for n, *row in zip(columns[tag], *(own(columns) for own in options), strict=True)
            ]
        if type(value) is tuple:
            parts = [self._items(item, slots) for item in value]
            return lambda columns: list(zip(*(own(columns) for own in parts), strict=True))
        kind, at = value.__class__, [slots.index(node) for node in nodes_of(self.region, value)]
        if len(at) == 2:
            return lambda columns: [kind(complex(*pair)) for pair in zip(*(columns[n] for n in at), strict=True)]
        return lambda columns: columns[at[0]].tolist() if kind in PYTHON_DTYPES else list(columns[at[0]])


def bytes_spanned(array: Real | Window) -> int:
    spans = [(extent - 1) * abs(stride) for extent, stride in zip(array.shape, array.strides, strict=True)]
    return 0 if 0 in array.shape else sum(spans) + array.dtype.itemsize


def view_of(memory: Real, window: Window) -> Real:
    view: Real = window.over(memory, bytes_spanned(memory))
    return view


def array_within(inputs: list[Real], window: Window, is_whole: bool) -> Real:
    """Gives the array at a window on inputs that all begin at one address, as `a` and `a.T` do."""
    steps = [stride for stride, extent in zip(window.strides, window.shape, strict=True) if extent > 1]
    for array in inputs if is_whole else ():
        own_steps = [stride for stride, extent in zip(array.strides, array.shape, strict=True) if extent > 1]
        if (array.shape, array.dtype) == (window.shape, window.dtype) and (own_steps == steps or not array.size):
            return array
    return view_of(max(inputs, key=lambda x: (x.flags.writeable >= window.is_writeable, bytes_spanned(x))), window)
