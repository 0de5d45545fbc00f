"""Makes real objects of what a region has left on its heap, and frees that heap once Python is done with it.

It works a column at a time, on all the objects of a class that one step reaches. A container is made empty when it is
first met and filled later, so that shared and circular ones come out as such.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from itertools import accumulate, pairwise
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from ..codegen.flow.record import HEAP_WORD
from ..lib.lists import List
from ..runtime.native.executor import Executor, executor
from ..trace.costs import Copying
from ..trace.memory import Real, Window
from . import real_containers
from .layouts import ITEM, LENGTH_AT, ROWS_AT, ArrayKind, Class, Columns, Row, is_composite
from .scalars import PYTHON_DTYPES
from .windows import array_within, by_address, memory_at, view_of

Loader = Callable[[int], Real]  # gives a column
_SIZE_AT = -16  # of a kept array, as in heap.h


def gathered(addresses: Real, dtype: Any) -> Real:
    """Gives the element at each of these addresses."""
    if not len(addresses):
        return np.empty(0, dtype)
    lowest, size = int(addresses.min()), np.dtype(dtype).itemsize
    span = int(addresses.max()) - lowest
    everywhere: Real = np.ndarray((span + 1,), dtype, memory_at(lowest, span + size, np.uint8), strides=(1,))
    return everywhere[addresses - lowest]  # type: ignore[no-any-return]


class _Ownership:
    """Frees the heap of a run once nothing needs it."""

    def __init__(self, words: Real) -> None:
        self.words, self.executor = words, cast(Executor, executor())

    def __del__(self) -> None:
        self.executor.drop_heap(self.words.item(HEAP_WORD))


class Image:
    def __init__(self, ownership: _Ownership) -> None:
        self._ownership, self._words, self._executor = ownership, ownership.words, ownership.executor
        self.copying = Copying()
        self.held: dict[int, Any] = {}  # the last result of each call back
        self.objects: dict[int, Any] = {}  # by address
        self.arrays: dict[int, list[Real]] = {}  # those that Python has, by the address of their lowest byte
        self.cells: dict[object, Any] = {}  # of the variables that inner functions assign
        self._has_inputs = False
        self._copies: dict[Any, Real] = {}
        self._waiting: list[tuple[Class, Real, list[Any]]] = []

    def glimpse(self) -> Image:
        """Gives an image for one look at a heap that will go on changing."""
        made = Image(self._ownership)
        made.arrays, made.held, made.copying = self.arrays, self.held, self.copying
        return made

    def lent(self, address: int) -> Real:
        """Gives the bytes of a kept array, without a copy. They keep the heap alive."""
        size = memory_at(address + _SIZE_AT, 1, np.int64).item()
        interface = {"data": (address, False), "shape": (size,), "typestr": "|u1", "version": 3}
        return np.asarray(SimpleNamespace(__array_interface__=interface, ownership=self._ownership))

    def pinned(self, size: int) -> int:
        """Gives the address of new memory on the heap, which is never collected."""
        if not (address := self._executor.pinned(self._words[HEAP_WORD:].ctypes.data, size)):
            raise MemoryError("unable to allocate the containers of a compiled loop")
        return int(address)

    def holds(self, address: int) -> bool:
        return address in self.arrays or self.is_on_heap(address)

    def is_on_heap(self, address: int) -> bool:
        return bool(self._executor.is_in_heap(self._words.item(HEAP_WORD), address))

    def knowing(self, inputs: Any) -> Image:
        """Notes the region's inputs, to which its containers may refer."""
        for address, arrays in () if self._has_inputs else by_address(inputs).items():
            self.arrays.setdefault(address, []).extend(arrays)
        self._has_inputs = True
        return self

    def array(self, address: int, window: Window, is_whole: bool) -> Real:
        """Gives the array at a window on an input or on a kept array. Those on one share their memory."""
        if address in self.arrays:
            return array_within(self.arrays[address], window, is_whole)
        if address not in self._copies:
            contents = memory_at(address, memory_at(address + _SIZE_AT, 1, np.int64).item(), np.uint8)
            if is_whole and window.is_c_order() and window.is_writeable:
                self._copies[address, window] = contents.view(window.dtype).reshape(window.shape).copy()
            self._copies[address] = (
                self._copies[address, window] if (address, window) in self._copies else contents.copy()
            )
        if not is_whole or (address, window) not in self._copies:
            self._copies[address, window, is_whole] = view = view_of(self._copies[address], window)
            return self._copies.setdefault((address, window), view) if is_whole else view
        return self._copies[address, window]

    def container(self, cls: Class, address: int) -> Any:
        return self.finished(self._containers(cls, np.array([address])))[0]

    def refilled(self, cls: Class, addresses: Real) -> list[Any]:
        """Gives new containers with what these, which came from Python, hold now."""
        made = [real_containers.empty(cls.model) for _ in addresses]
        self._waiting.append((cls, addresses, made))
        return self.finished(made)

    def finished(self, values: list[Any]) -> list[Any]:
        """Fills all the containers that are still empty, and returns the values."""
        instances: list[tuple[Any, ...]] = []
        while self._waiting:
            cls, addresses, made = self._waiting.pop()
            if cls.model is List:
                self._fill_lists(Row(cls.fields), addresses, made)
                continue
            row = Row(cls.fields)
            load = _loader(row, addresses)
            self.copying.add(len(cls.model.shown), len(made), 0)
            fields = [self.values(row.fields[name], load, len(made)) for name in cls.model.shown]
            instances += zip(made, *fields, strict=True)
        for instance in instances:  # only now are the lists in their fields filled
            real_containers.fill(*instance)
        return values

    def _fill_lists(self, row: Row, addresses: Real, made: list[Any]) -> None:
        lengths, starts = (gathered(addresses + offset, np.int64) for offset in (LENGTH_AT, ROWS_AT))
        ends = [0, *accumulate(lengths.tolist())]
        self.copying.add(len(row.dtypes), len(made), ends[-1])
        if ends[-1]:
            rows = np.repeat(starts - np.array(ends[:-1]) * row.bytes, lengths) + np.arange(ends[-1]) * row.bytes
            items = self.values(row.fields[ITEM], _loader(row, rows), ends[-1])
            for own, (start, stop) in zip(made, pairwise(ends), strict=True):
                own += items[start:stop]

    def _containers(self, cls: Class, addresses: Real) -> list[Any]:
        objects, listed = self.objects, addresses.tolist()
        if new := [address for address in dict.fromkeys(listed) if address not in objects]:
            made = [real_containers.empty(cls.model) for _ in new]
            objects.update(zip(new, made, strict=True))
            self._waiting.append((cls.found(), np.array(new), made))
        return [objects[address] for address in listed]

    def values(self, columns: Columns, load: Loader, count: int) -> list[Any]:
        return real_values(columns, load, count, self)

    def references(self, option: Class | ArrayKind, columns: list[Real]) -> list[Any]:
        if isinstance(option, Class):
            return self._containers(option, columns[0])
        self.copying.add(0, 5 * len(columns[0]), 0)  # an array takes longer than a list
        ndim, unit, arrays = len(option.numbers) // 2 - 1, option.unit.itemsize, []
        for address, *axes, offset, is_whole in zip(*(column.tolist() for column in columns), strict=True):
            strides = tuple(unit * stride for stride in axes[ndim:])
            window = Window(tuple(axes[:ndim]), option.dtype, unit * offset, strides, option.is_writeable)
            arrays.append(self.array(address, window, bool(is_whole)))
        return arrays


def _loader(row: Row, addresses: Real) -> Loader:
    return cache(lambda column: gathered(addresses + row.offsets[column], row.dtypes[column]))


def _codes(dtype: Any, address: int, length: int, stride: int, offset: int) -> Real:
    """Gives the codes of a text. Unlike another array, it need not be traced back to its owner."""
    first = offset + min(stride * (length - 1), 0)
    span = memory_at(address + first * dtype.itemsize, length and abs(stride) * (length - 1) + 1, dtype)
    return span if stride == 1 or length < 2 else span[::stride]


def real_values(columns: Columns, load: Loader, count: int, image: Image | None = None) -> list[Any]:
    """Gives the values in these columns. Those that refer to a heap need its image."""
    if columns.tag is None or not count:
        return _of_option(columns, next(iter(columns.options)), load, count, image) if count else []
    tags, options = load(columns.tag), []
    for number, key in enumerate(columns.options):
        if (is_it := tags == number).all():
            return _of_option(columns, key, load, count, image)
        own = int(is_it.sum())
        options.append(iter(_of_option(columns, key, lambda at: load(at)[is_it], own, image) if own else ()))
    return [next(options[tag]) for tag in tags.tolist()]


def _of_option(columns: Columns, key: Any, load: Loader, count: int, image: Image | None) -> list[Any]:
    at, option = columns.at[key], columns.options[key]
    if is_composite(key) and key[0].kind in (str, bytes) and image:
        ((place, kind),) = zip(at[0].at.values(), at[0].options.values(), strict=True)
        image.copying.add(0, count, 0)
        return [
            key[0].real(_codes(kind.dtype, *own)) for own in zip(*(load(x).tolist() for x in place[:-1]), strict=True)
        ]
    if is_composite(key):
        parts = [real_values(part, load, count, image) for part in at]
        if not parts:
            return [key[0].real() for _ in range(count)]
        return list(zip(*parts, strict=True) if key[0].kind is tuple else map(key[0].real, *parts))
    if isinstance(key, type) and len(at) == 2:
        return [key(complex(*pair)) for pair in zip(*map(load, at), strict=True)]
    if isinstance(key, type):
        return load(at[0]).tolist() if key in PYTHON_DTYPES else list(load(at[0]))
    if isinstance(option, Class | ArrayKind):
        assert image
        return image.references(option, list(map(load, at)))
    return [option] * count


class Record(np.ndarray[Any, Any]):
    """Holds the record of a region that has a heap, which lives as long as this does."""

    image: Image


def record_with_heap(words: int) -> Record:
    record = (plain := np.zeros(words, np.int64)).view(Record)
    record.image = Image(_Ownership(plain))
    return record
