"""Hands a region's variables to Python at a side exit, and makes real objects of them again.

The region puts numbers and addresses into its record. While its memory is still there, `copy_memory` takes the arrays
and lists that it has made. `finish` then builds each frame's variables, and lets Python go on with them.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from ..codegen.flow.ir import Memory
from ..codegen.graph.nodes import Node
from ..codegen.graph.sizes import Size, symbols_in
from ..numpy_api.operands import is_array
from ..runtime import internals
from ..trace.array import Array
from ..trace.memory import Real, Window
from ..trace.region import Region
from .composites import Composite, is_modelled
from .forms import Place, numbers_of
from .frames import Frame
from .lists import Listed
from .liveness import read_in, statements_in
from .operations import Method
from .outputs import Outputs, array_within, view_of
from .resuming import Position, resumed
from .scalars import UNBOUND, Variant, Wide
from .sequences import Counted, Remaining

PENDING = "an array that is not computed yet"


class Given(NamedTuple):
    """Holds all that the real objects are made from."""

    record: Real  # from the exit's first word on
    inputs: dict[int, list[Real]]  # by the address of their lowest byte
    copies: dict[int, Real]  # of the region's own memory, by its address
    outer: Sequence[Any]  # the objects that were there before the region
    made: dict[object, Any]


Maker = Callable[[Given], Any]
_Stretches = Callable[[Real], Iterable[tuple[int, int]]]  # of memory, as addresses and bytes
_Case = tuple[tuple[int, int], ...]  # the words of some tags, with their values


class _FrameMaker(NamedTuple):
    position: Position
    names: dict[str, Any]
    variables: dict[str, Maker]
    known: list[Maker]
    cells: Maker | None


class Resumption:
    """Keeps the part of a handover that outlives the trace. It holds no stand-in."""

    def __init__(self) -> None:
        self.first_word = 0
        self.frames: list[_FrameMaker] = []
        self.stretches: list[tuple[_Case, _Stretches]] = []

    def copy_memory(self, record: Real, inputs: Sequence[Real]) -> Given:
        """Copies the region's own memory before it is freed. Arrays that share memory get one copy between them."""
        record, starts = record[self.first_word :], dict[int, list[Real]]()
        for array in inputs:
            starts.setdefault(np.lib.array_utils.byte_bounds(array)[0], []).append(array)
        sizes: dict[int, int] = {}
        for case, stretches in self.stretches:
            if all(record[word] == tag for word, tag in case):
                for address, size in stretches(record):
                    sizes[address] = max(size, sizes.get(address, 0))
        copies = {
            address: _copied_from(address, np.empty(size, np.uint8))
            for address, size in sizes.items()
            if address not in starts
        }
        return Given(record, starts, copies, (), {})

    def finish(self, given: Given, outer: Sequence[Any], with_tail: bool) -> tuple[bool, Any]:
        """Lets Python go on. Gives whether the function returned, and its result or else the variables after that."""
        given = given._replace(outer=outer)
        inner: Callable[[], Any] | None = None
        for frame in reversed(self.frames):
            variables = {name: value for name, make in frame.variables.items() if (value := make(given)) is not UNBOUND}
            known, cells = [make(given) for make in frame.known], frame.cells and frame.cells(given)
            is_whole = with_tail or frame is not self.frames[0]
            inner = resumed(frame.position, is_whole, frame.names, cells, variables, known, inner)
        assert inner
        return (True, inner()) if with_tail else inner()


class Handover(Outputs):
    def __init__(self, region: Region, frames: list[Frame], own_lists: dict[int, Any]) -> None:
        super().__init__(region)
        self.values: list[Node | Memory] = []
        self.outer: list[Any] = []
        self.obstacle = ""
        self.resumption = Resumption()
        self._own_lists = own_lists
        self._case: _Case = ()
        self._makers: dict[tuple[int, _Case], tuple[Any, Maker]] = {}
        self.resumption.frames = [self._frame(frame, frame is frames[-1]) for frame in frames]
        self._makers.clear()

    def _emit(self, value: Node | Memory, hands_over: bool = False) -> int:
        self.values.append(value)
        return len(self.values) - 1

    def _refuse(self, obstacle: str) -> Maker:
        self.obstacle = obstacle if self.obstacle in ("", PENDING) else self.obstacle
        return lambda given: None

    def _frame(self, frame: Frame, is_innermost: bool) -> _FrameMaker:
        if frame.body is None or not frame.is_repeatable or not (is_innermost or frame.calling):
            self._refuse("the middle of that call")
        assert frame.statement
        variables = {name: value for name, value in frame.variables.items() if name in frame.own}
        if frame.cells is None:
            variables = {x: frame.free[x] for x in read_in(frame.body or ()) - frame.own if x in frame.free} | variables
        if "__class__" in frame.code.co_freevars and frame.code.co_varnames[0] not in variables:
            self._refuse("a method that calls `super`")
        calling = None if is_innermost else frame.calling
        passed = set(ast.walk(calling)) if calling else set()  # the next frame has these
        known = {node: self._maker(value) for node, value in frame.known if node not in passed}
        for loop, rest in frame.remaining.items():
            if frame.statement in statements_in(loop.body):
                known[loop.iter] = self._remaining(rest, is_begun=True)
        position = Position(frame.code, tuple(frame.body or ()), frame.statement, frame.is_finished, (*known,), calling)
        makers = {name: self._maker(value) for name, value in variables.items()}
        cells = None if frame.cells is None else self._maker(frame.cells)
        return _FrameMaker(position, getattr(frame.globals, "real", {}), makers, [*known.values()], cells)

    def _maker(self, value: Any) -> Maker:
        """Gives a function that makes the real object. One object is made once, however many variables hold it."""
        if (id(value), self._case) not in self._makers:
            make, key = self._new_maker(value), id(value)
            self._makers[key, self._case] = value, lambda given: _once(given, key, make)
        return self._makers[id(value), self._case][1]

    def _new_maker(self, value: Any) -> Maker:
        kind, target = type(value), self.region.trace.capture.target_of(value)[0]
        if value is UNBOUND or value is TabError or kind in (int, float, bool, str, type(None)):
            return lambda given: value
        if not self._is_local(value):
            position = len(self.outer)
            self.outer.append(value)
            return lambda given: given.outer[position]
        if kind is Variant:
            return self._option(value)
        if kind is Composite:
            return self._called(value.recipe.real, *value.parts)
        if kind is Listed:
            return self._listed(value)
        if kind is Remaining:
            return self._remaining(value, is_begun=False)
        if kind is Counted and value.made_by and not (value.lists and value.made_by[0] is reversed):
            function, args, kwargs = value.made_by
            return self._called(lambda args, named: function(*args, **dict(named)), args, (*kwargs.items(),))
        if kind is Method:
            return self._called(getattr, *value)
        if kind is slice:
            return self._called(slice, value.start, value.stop, value.step)
        if kind is Wide and not value.is_unsigned:
            return self._called(*value.made_by) if value.made_by else self._refuse("an int beyond 64 bits")
        if kind in (Node, Size):
            return self._maker(self.region.truth(value) if kind is Node else self.region.integer(value))
        if is_array(value):
            return self._view(value) if not value.is_scalar else _of_record(self.reader(value))
        if kind is list:
            return self._called(lambda *items: list(items), *value)
        if kind is not Counted and isinstance(target, tuple):
            return self._called(partial(_tuple_of, type(target)), *target)
        return self._refuse(f"a {kind.__name__} that the loop has made")

    def _is_local(self, value: Any) -> bool:
        """Says whether it is made of anything that exists only within the region."""
        region, kind = self.region, type(value)
        if kind in (Variant, Listed, Remaining, Counted, Method, Wide, Node, Size) or id(value) in self._own_lists:
            return True
        if is_modelled(value):
            return True
        if is_array(value):
            return region.is_own(value.storage) or not symbols_in(numbers_of(value)).isdisjoint(region.nodes)
        if kind is slice:
            return self._is_local((value.start, value.stop, value.step))
        target, source = region.trace.capture.target_of(value)
        is_sequence = kind is list or (issubclass(type(target), tuple) and not source)
        return region.is_fresh(value) or (is_sequence and any(map(self._is_local, target)))

    def _called(self, function: Callable[..., Any], *args: Any) -> Maker:
        makers = list(map(self._maker, args))
        return lambda given: function(*[make(given) for make in makers])

    def _option(self, variant: Variant) -> Maker:
        tag, outer, makers = self._emit(variant.tag), self._case, []
        for number, option in enumerate(variant.options):
            self._case = (*outer, (tag, number))
            makers.append(self._maker(option))
        self._case = outer
        return lambda given: makers[given.record[tag]](given)

    def _remaining(self, rest: Remaining, is_begun: bool) -> Maker:
        def items(iterable: Any, counter: int, start: int, step: int) -> Iterable[Any]:
            first = (counter - start) // step + is_begun
            left = iterable[first:] if type(iterable) in (range, np.ndarray) else islice(iterable, first, None)
            return chain([None] * is_begun, left)

        return self._called(items, *rest)

    def _view(self, array: Array) -> Maker:
        region, dtype, is_writeable = self.region, array.dtype, array.is_writeable
        if region.is_pending(array.storage):
            return self._refuse(PENDING)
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

        def make(given: Given) -> Real:
            start, place = given.record.item(address), window(given.record)
            if start in given.inputs:
                return array_within(given.inputs[start], place, bool(given.record[is_whole]))
            if not given.record[is_whole]:
                return view_of(given.copies[start], place)
            whole: Real = _once(given, (start, place), lambda _: view_of(given.copies[start], place))
            return whole

        self.resumption.stretches.append((self._case, stretches))
        return make

    def _listed(self, listed: Listed) -> Maker:
        place, length = Place(listed.form, ""), self._emit(listed.length_memory)
        columns = [(self._emit(column), column.dtype) for column in listed.columns]
        items = self._items(place.value, place.locals)

        def stretches(record: Real) -> Iterable[tuple[int, int]]:
            count = _copied_from(record.item(length), np.empty((), np.int64)).item()
            return [(record.item(word), count * dtype.itemsize) for word, dtype in columns]

        self.resumption.stretches.append((self._case, stretches))
        return lambda given: items([given.copies[given.record.item(word)].view(dtype) for word, dtype in columns])


def _copied_from(address: int, array: Real) -> Real:
    internals.ffi.memmove(array, internals.ffi.cast("char *", address), array.nbytes)
    return array


def _tuple_of(kind: type[tuple[Any, ...]], *items: Any) -> tuple[Any, ...]:
    return tuple.__new__(kind, items)


def _once(given: Given, key: object, make: Maker) -> Any:
    if key not in given.made:
        given.made[key] = make(given)
    return given.made[key]


def _of_record(read: Callable[[Real, Sequence[Real]], Any]) -> Maker:
    return lambda given: read(given.record, ())
