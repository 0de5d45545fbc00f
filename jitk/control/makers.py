"""Passes values from the middle of a region to Python, at a side exit or at a call back.

The region puts numbers and addresses into its record. For each value there is a *maker*, which makes the real object
from those. A maker outlives the trace, so it holds no stand-in.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..codegen.flow.ir import Memory
from ..codegen.graph.nodes import Node
from ..codegen.graph.sizes import Size, symbols_in
from ..numpy_api.operands import is_array
from ..trace.array import Array
from ..trace.memory import Real, Window
from ..trace.region import Region
from .by_value import Original, Shape
from .composites import Container, Held, Method, apart, class_of, is_modelled
from .containers import LocalList
from .forms import numbers_of
from .image import real_values
from .layouts import ITEM
from .outputs import Outputs, holds_only_data
from .scalars import UNBOUND, Variant, Wide
from .sequences import Counted
from .windows import array_within, memory_at, view_of

PENDING = "an array that is not computed yet"


class Given(NamedTuple):
    """Holds all that the real objects are made from."""

    record: Real  # from the first word of these values on
    inputs: dict[int, list[Real]]  # by the address of their lowest byte
    copies: dict[int, Real]  # of the region's own memory, by its address
    outer: Sequence[Any]  # the objects that were there before the region
    made: dict[object, Any]
    image: Any  # of the heap, if there is one


Maker = Callable[[Given], Any]
_Stretches = Callable[[Real], Iterable[tuple[int, int]]]  # of memory, as addresses and bytes
Case = tuple[tuple[int, int], ...]  # the words of some tags, with their values


def copies_for(stretches: list[tuple[Case, _Stretches]], given: Given) -> dict[int, Real]:
    """Copies the region's own memory, but for that on the heap. Arrays that share memory get one copy between them."""
    sizes: dict[int, int] = {}
    for case, own in stretches:
        if all(given.record[word] == tag for word, tag in case):
            for address, size in own(given.record):
                sizes[address] = max(size, sizes.get(address, 0))
    unknown = (x for x in sizes if x not in given.inputs and not (given.image and given.image.holds(x)))
    return {address: memory_at(address, sizes[address], np.uint8).copy() for address in unknown}


def once(given: Given, key: object, make: Maker) -> Any:
    if key not in given.made:
        given.made[key] = make(given)
    return given.made[key]


class Makers(Outputs):
    def __init__(self, region: Region) -> None:
        super().__init__(region)
        self.values: list[Node | Memory] = []
        self.outer: list[Any] = []
        self.stretches: list[tuple[Case, _Stretches]] = []
        self.obstacle = ""
        self._case: Case = ()
        self._open: set[int] = set()  # the ids of the objects whose contents are being gone through
        self._makers: dict[tuple[int, Case], tuple[Any, Maker]] = {}

    def _emit(self, value: Node | Memory, hands_over: bool = False) -> int:
        self.values.append(value)
        return len(self.values) - 1

    def refuse(self, obstacle: str) -> Maker:
        self.obstacle = obstacle if self.obstacle in ("", PENDING) else self.obstacle
        return lambda given: None

    def maker(self, value: Any) -> Maker:
        """Gives a function that makes the real object. One object is made once, however many variables hold it."""
        if (id(value), self._case) not in self._makers:
            self._makers[id(value), self._case] = value, self._new_maker(value)
        make, key = self._makers[id(value), self._case][1], id(value)
        return lambda given: once(given, key, make)

    def _new_maker(self, value: Any) -> Maker:
        if value is UNBOUND or value is TabError or type(value) in (int, float, bool, str, type(None)):
            return lambda given: value
        if self.is_local(value):
            return self.of_local(value)
        position = len(self.outer)
        self.outer.append(value)
        return lambda given: given.outer[position]

    def of_local(self, value: Any) -> Maker:
        kind, target = type(value), self.region.trace.capture.target_of(value)[0]
        if kind is Variant:
            return self._option(value)
        if isinstance(value, Container):
            return self._listed(value) if isinstance(value, LocalList) else self._container(value)
        if kind is Counted and value.made_by and not (value.stamps and value.made_by[0] is reversed):
            function, args, kwargs = value.made_by
            return self.called(lambda args, named: function(*args, **dict(named)), args, (*kwargs.items(),))
        if kind is Held:
            number, is_gone = (
                value.number,
                self.region.is_in_routine and value.invocations != self.region.heap.resizes[None],
            )
            return self.refuse("an object of Python's") if is_gone else lambda given: given.image.held[number]
        if kind is Method:
            return self.called(getattr, *value)
        if kind is Wide and not value.is_unsigned:
            return self.called(*value.made_by) if value.made_by else self.refuse("an int beyond 64 bits")
        if kind in (Node, Size):
            return self.maker(self.region.truth(value) if kind is Node else self.region.integer(value))
        if is_array(value):
            return self._view(value) if not value.is_scalar else _of_record(self.reader(value))
        if kind is Original:
            return self.maker(value.value)
        if kind in (list, dict) or self.region.heap.has_made(value):
            return self._object(value)
        if (split := apart(value)) and split[0].can_be_real:
            return self.called(split[0].real, *split[1])
        if kind is not Counted and isinstance(target, tuple):
            return self.called(partial(_tuple_of, type(target)), *target)
        return self.refuse(f"a {class_of(value).__name__} that the loop has made")

    def is_local(self, value: Any) -> bool:
        """Says whether it is made of anything that exists only within the region."""
        region, kind = self.region, type(value)
        if kind in (Variant, Counted, Method, Wide, Node, Size) or is_modelled(value) or region.heap.has_made(value):
            return True
        if is_array(value):
            return region.is_own(value.storage) or not symbols_in(numbers_of(value)).isdisjoint(region.nodes)
        if kind is slice:
            return self.is_local((value.start, value.stop, value.step))
        target, source = region.trace.capture.target_of(value)
        is_sequence = kind is list or (issubclass(type(target), tuple) and not source)
        return region.is_fresh(value) or (is_sequence and any(map(self.is_local, target)))

    def called(self, function: Callable[..., Any], *args: Any) -> Maker:
        makers = list(map(self.maker, args))
        return lambda given: function(*[make(given) for make in makers])

    def _object(self, value: Any) -> Maker:
        """Makes a list, a dictionary or an instance, unless it turns out to stand for one from before the region."""
        heap = self.region.heap
        if id(value) in self._open:
            return self.refuse("an object that holds itself")
        self._open.add(id(value))
        contents = heap.fields.contents(value)
        make = self.called(Shape(value.__class__, tuple(contents)).real, *contents.values())
        self._open.remove(id(value))
        origin = self.maker(heap.by_value.origin_of(value))
        return lambda given: make(given) if origin(given) is None else origin(given)

    def _option(self, variant: Variant) -> Maker:
        tag, outer, makers = self._emit(variant.tag), self._case, []
        for number, option in enumerate(variant.options):
            self._case = (*outer, (tag, number))
            makers.append(self.maker(option))
        self._case = outer
        return lambda given: makers[given.record[tag]](given)

    def _view(self, array: Array) -> Maker:
        region, dtype, is_writeable = self.region, array.dtype, array.is_writeable
        if region.is_pending(array.storage):
            return self.refuse(PENDING)
        unit, ndim = array.storage.dtype.itemsize, array.ndim
        numbers = *numbers_of(array), region.wholeness(array)
        address = self._emit(region.memory_of(array.storage))
        *_, is_whole = [self._emit(region.node_of(number)) for number in numbers]

        def window(record: Real) -> Window:
            *axes, offset = record[address + 1 : is_whole].tolist()
            return Window(tuple(axes[:ndim]), dtype, unit * offset, tuple(unit * n for n in axes[ndim:]), is_writeable)

        def stretches(record: Real) -> Iterable[tuple[int, int]]:
            shape, _, offset, strides, _ = window(record)
            reach = sum((extent - 1) * max(stride, 0) for extent, stride in zip(shape, strides, strict=True))
            yield record.item(address), 0 if 0 in shape else offset + reach + dtype.itemsize

        def make(given: Given) -> Any:
            start, place, is_all = given.record.item(address), window(given.record), bool(given.record[is_whole])
            if start in given.inputs:
                return array_within(given.inputs[start], place, is_all)
            if start not in given.copies:
                return given.image.array(start, place, is_all)
            view = partial(view_of, given.copies[start], place)
            return once(given, (start, place), lambda _: view()) if is_all else view()

        self.stretches.append((self._case, stretches))
        return make

    def _container(self, container: Container) -> Any:
        cls, word = container.cls, self._emit(container.address)
        if not holds_only_data(self.region, cls):
            return self.refuse("a container of objects")
        return lambda given: given.image.container(cls, given.record.item(word))

    def _listed(self, listed: LocalList) -> Maker:
        if not holds_only_data(self.region, listed.cls):
            return self.refuse("a list of objects")
        layout, length = listed.row().fields[ITEM], self._emit(listed.length_memory)
        columns = [(self._emit(column), column.dtype) for column in listed.columns]

        def stretches(record: Real) -> Iterable[tuple[int, int]]:
            count = memory_at(record.item(length), 1, np.int64).item()
            return [(record.item(length), 8), *((record.item(word), count * dtype.itemsize) for word, dtype in columns)]

        def make(given: Given) -> list[Any]:
            count, *loaded = (
                given.copies[given.record.item(at)].view(dtype) for at, dtype in [(length, int), *columns]
            )
            return real_values(layout, loaded.__getitem__, count.item())

        self.stretches.append((self._case, stretches))
        return make


def _tuple_of(kind: type[tuple[Any, ...]], *items: Any) -> tuple[Any, ...]:
    return tuple.__new__(kind, items)


def _of_record(read: Callable[[Real, Sequence[Real]], Any]) -> Maker:
    return lambda given: read(given.record, ())
