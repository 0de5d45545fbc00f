"""Copies containers from outside to a region's heap before it runs, and makes its changes in them afterwards."""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate, chain
from typing import Any

import numpy as np

from ..codegen.flow.record import FIRST_ERROR, STATUS_WORD
from ..codegen.flow.values import HIGHEST, LOWEST
from ..lib import machine, sets
from ..lib.lists import List
from ..lib.models import MODELS
from ..runtime import set_tables
from ..runtime.native.program import NO_PLAN
from ..trace.array import Array
from ..trace.memory import Real, component, is_supported
from . import real_containers
from .composites import Container, real_apart
from .forms import MOST_OPTIONS
from .image import Image
from .layouts import ITEM, LIST_BYTES, ArrayKind, Class, Columns, Row, Slot, is_composite
from .scalars import PYTHON_DTYPES, dtype_of
from .windows import memory_at

_DEEPEST = 32  # containers within containers
_CONSTANTS: tuple[Any, ...] = (None, int, float, list, dict, set)  # the types are what a `defaultdict` may call


class Mismatch(Exception):
    """Says that a real value has a type that the region was not traced for, or cannot have. Its text names that."""


def sets_can_cross() -> bool:
    return set_tables.is_known() and sets.agrees()


def key_of_real(value: Any) -> Any:
    """Gives the key of the option for a real value, as `key_of` does for a stand-in."""
    kind = type(value)
    if kind in PYTHON_DTYPES or (issubclass(kind, np.generic) and is_supported(value.dtype)):
        return kind
    if kind in MODELS and (kind is not set or sets_can_cross()):
        return Container, MODELS[kind]
    if kind is np.ndarray and is_supported(value.dtype) and value.dtype.isnative and value.flags.aligned:
        return Array, value.dtype, component(value.dtype), value.ndim
    if split := real_apart(value):
        return split[0], len(split[1])
    if any(value is constant for constant in _CONSTANTS):
        return object, id(value)
    raise Mismatch(f"a {kind.__name__}")


def _grouped(values: list[Any]) -> dict[Any, tuple[Any, list[Any]]]:
    """Gives for each key the positions of its values, and those values."""
    kinds = set(map(type, values))
    is_uniform = len(kinds) == 1 and not kinds & {np.ndarray, type}
    if is_uniform and (kinds != {tuple} or len(set(map(len, values))) == 1):
        return {key_of_real(values[0]): (slice(None), values)}
    groups: dict[Any, tuple[Any, list[Any]]] = {}
    for position, value in enumerate(values):
        positions, own = groups.setdefault(key_of_real(value), ([], []))
        positions.append(position)
        own.append(value)
    return groups


def _parts_of(values: list[Any]) -> list[list[Any]]:
    rows = values if isinstance(values[0], tuple) else [split[1] for split in map(real_apart, values) if split]
    return list(map(list, zip(*rows, strict=True)))


def numbers_of_real(array: Real) -> list[int]:
    """Gives the address of the array's lowest byte, and then the numbers that an `ArrayKind` has."""
    unit, lowest = component(array.dtype).itemsize, np.lib.array_utils.byte_bounds(array)[0]
    strides = [stride // unit if extent > 1 else 1 for extent, stride in zip(array.shape, array.strides, strict=True)]
    return [lowest, *array.shape, *strides, (array.__array_interface__["data"][0] - lowest) // unit, 1]


def _contents(model: Any, containers: list[Any]) -> dict[str, list[Any]]:
    """Gives the values of each field in all these containers."""
    if model is List:
        return {ITEM: list(chain.from_iterable(containers))}
    fields = list(map(real_containers.fields_of, containers))
    return {name: [own[name] for own in fields] for name in fields[0]}


def learn_from(slot: Slot, values: list[Any], classes: dict[int, tuple[Any, Class]], depth: int = 0) -> None:
    """Widens the slot to cover these real values. `classes` has, by id, the containers that have been met."""
    for key, (_, own) in _grouped(values).items():
        if type(key) is tuple and key[0] is Container:
            _learn_class(slot.options.setdefault(key, Class(key[1], "items", is_on_heap=True)), own, classes, depth)
        elif is_composite(key) and key[0].kind in (str, bytes):
            codes = machine.codes_of(own[0][:0])
            part = slot.options.setdefault(key, [Slot()])[0]
            kind = ArrayKind(codes.dtype, codes.dtype, False, [None, 1, None, 0], is_outside=True)
            part.merge(Slot({key_of_real(codes): kind}))
        elif is_composite(key):
            parts = slot.options.setdefault(key, [Slot() for _ in range(key[1])])
            for part, items in zip(parts, _parts_of(own), strict=True):
                learn_from(part, items, classes, depth)
        elif type(key) is tuple and key[0] is Array:
            for array in own:  # only that an array is dense along an axis is likely to hold for the next call too
                *axes, offset, _ = numbers_of_real(array)[1:]
                numbers = [*[None] * key[3], *(1 if n == 1 else None for n in axes[key[3] :]), offset and None, 1]
                kind = slot.options.setdefault(key, ArrayKind(key[1], key[2], array.flags.writeable, numbers)).found()
                kind.widen(numbers)
                kind.is_outside = True
        else:
            slot.options[key] = (LOWEST, HIGHEST) if key is int else None if isinstance(key, type) else own[0]
    if len(slot.options) > MOST_OPTIONS:
        raise Mismatch("values of so many types")


def _learn_class(cls: Class, containers: list[Any], classes: dict[int, tuple[Any, Class]], depth: int) -> None:
    new = list({id(own): own for own in containers if id(own) not in classes}.values())
    classes.update({id(own): (own, cls) for own in new})
    for known in {classes[id(own)][1] for own in containers}:
        cls.merge(known)
    cls.found().is_outside = True
    if new and depth > _DEEPEST:
        raise Mismatch("containers that are nested so deeply")
    for name, values in _contents(cls.model, new).items() if new else ():
        learn_from(cls.slot(name), values, classes, depth + 1)


class Importer:
    """Copies real values to one run's heap."""

    def __init__(self, image: Image) -> None:
        self.image = image
        self.placed: dict[int, tuple[int, Class]] = {}  # by id, each container's address
        self.batches: list[tuple[Class, Real, list[Any]]] = []
        self._filled = 0

    def addresses_of(self, cls: Class, containers: list[Any]) -> list[int]:
        cls, placed = cls.found(), self.placed
        if new := list({id(own): own for own in containers if id(own) not in placed}.values()):
            size = LIST_BYTES if cls.model is List else Row(cls.fields).bytes
            addresses = self.image.pinned(size * len(new)) + size * np.arange(len(new))
            placed.update(zip(map(id, new), ((address, cls) for address in addresses.tolist()), strict=True))
            self.image.objects.update(zip(addresses.tolist(), new, strict=True))
            self.batches.append((cls, addresses, new))
            self.image.copying.add(0, len(new), 0)
        found = [placed[id(own)] for own in containers]
        if len(new) < len(containers) and any(own is not cls for _, own in found):
            raise Mismatch("one container in two places")
        return [address for address, _ in found]

    def finish(self) -> None:
        """Fills all the containers that have been given an address."""
        while self._filled < len(self.batches):
            (cls, addresses, containers), self._filled = self.batches[self._filled], self._filled + 1
            row, start = Row(cls.fields), int(addresses[0])
            if cls.model is not List:
                self.write(row, start, len(containers), _contents(cls.model, containers))
                continue
            copies = list(map(list, containers))  # another thread may be changing them
            *firsts, count = accumulate(lengths := list(map(len, copies)), initial=0)
            rows = self.image.pinned(count * row.bytes)
            headers = np.array([lengths, lengths, firsts]).T * [1, 1, row.bytes] + [0, 0, rows]
            memory_at(start, headers.size, np.int64)[:] = headers.ravel()
            self.write(row, rows, count, _contents(List, copies))

    def write(self, row: Row, start: int, count: int, fields: dict[str, list[Any]]) -> None:
        """Writes so many rows at an address."""
        self.image.copying.add(len(row.dtypes), 0, count)
        memory, places = memory_at(start, count * row.bytes, np.uint8), zip(row.dtypes, row.offsets, strict=True)
        columns: list[Real] = [np.ndarray((count,), dtype, memory, at, (row.bytes,)) for dtype, at in places if count]
        for name, values in fields.items() if count else ():
            self._write(row.fields[name], values, columns, np.arange(count))

    def _write(self, layout: Columns, values: list[Any], columns: list[Real], rows: Real) -> None:
        for key, (positions, own) in _grouped(values).items():
            if key not in layout.options:
                raise Mismatch(f"a {type(own[0]).__name__}")
            if layout.tag is not None:
                columns[layout.tag][rows[positions]] = list(layout.options).index(key)
            if is_composite(key) and key[0].kind in (str, bytes):
                (at,) = layout.at[key][0].at.values()
                for column, numbers in zip(at, self._joined(own), strict=True):
                    columns[column][rows[positions]] = numbers
                continue
            if is_composite(key):
                for part, items in zip(layout.at[key], _parts_of(own), strict=True):
                    self._write(part, items, columns, rows[positions])
                continue
            for at, numbers in zip(layout.at[key], self._numbers(key, layout.options[key], own), strict=True):
                columns[at][rows[positions]] = numbers

    def _joined(self, texts: list[Any]) -> list[Any]:
        """Gives the columns of texts, as views of one array that has the codes of them all."""
        codes, lengths = machine.codes_of(texts[0][:0].join(texts)), np.array(list(map(len, texts)))
        self.image.arrays.setdefault(address := numbers_of_real(codes)[0], []).append(codes)
        return [address, lengths, 1, np.cumsum(lengths) - lengths, 0]

    def _numbers(self, key: Any, option: Any, values: list[Any]) -> Any:
        """Gives the columns of values that are no composites."""
        if isinstance(key, type):
            if key is int and not option[0] <= min(values) <= max(values) <= option[1]:
                raise Mismatch("an int beyond 64 bits")
            numbers = np.array(values, dtype_of(key))
            return [numbers.real, numbers.imag] if numbers.dtype.kind == "c" else [numbers]
        if isinstance(option, Class):
            return [self.addresses_of(option, values)]
        if not isinstance(option, ArrayKind):
            return []
        self.image.copying.add(0, 5 * len(values), 0)  # an array takes longer than a list
        table, kind = np.array(list(map(numbers_of_real, values))).T, option.found()
        for address, array in zip(table[0].tolist(), values, strict=True):
            self.image.arrays.setdefault(address, []).append(array)
        has_numbers = all(n is None or (own == n).all() for n, own in zip(kind.numbers, table[1:], strict=True))
        if not has_numbers or any(array.flags.writeable != kind.is_writeable for array in values):
            raise Mismatch("an array of another layout")
        return table


class Crossing:
    """Runs a region between copying its containers in and making its changes in them."""

    def __init__(self, roots: list[tuple[Class, int]], arrays: int) -> None:
        """Takes the class of each container, with the number of the parameter for its address."""
        self._roots, self._arrays = roots, arrays

    def run(self, run: Callable[..., Any], containers: tuple[Any, ...], others: tuple[Any, ...], *args: Any) -> Any:
        """Takes in `others` the containers that the trace has read by itself, and so must not be reached."""
        record, at = args[-1], len(args) - self._arrays - 1
        importer, parameters = Importer(record.image), np.frombuffer(args[at], np.int64).copy()
        try:
            for (cls, number), container in zip(self._roots, containers, strict=True):
                (parameters[number],) = importer.addresses_of(cls, [container])
            importer.finish()
        except Mismatch:
            return NO_PLAN
        inner = {x.found() for cls, _, _ in importer.batches for x in _lists_of(cls)}
        for address in (x for cls, addresses, _ in importer.batches if cls in inner for x in addresses.tolist()):
            del record.image.objects[address]  # Python has no such list, and must read it anew
        changing = [batch for batch in importer.batches if _may_change(batch[0]) and batch[0] not in inner]
        if changing and any(id(other) in importer.placed for other in others):
            return NO_PLAN
        snapshots = [list(map(real_containers.snapshot, reals)) for _, _, reals in changing]
        is_kept = True  # also after Ctrl-C
        try:
            status = run(*args[:at], parameters.tobytes(), *args[at + 1 :])
            is_kept = not status or type(status) is not int or record[STATUS_WORD] >= FIRST_ERROR
            return status
        finally:
            image = record.image.knowing(args[at + 1 : -1])
            for (cls, addresses, reals), olds in zip(changing, snapshots, strict=True) if is_kept else ():
                for real, old, new in zip(reals, olds, image.refilled(cls, addresses), strict=True):
                    real_containers.update(real, old, new)


def _lists_of(cls: Class) -> list[Class]:
    """Gives the classes of the lists that a dictionary, a set or a deque is made of."""
    fields = [] if cls.model is List else cls.fields.values()
    return [option for slot in fields for _, option in slot.leaves() if isinstance(option, Class)]


def _may_change(cls: Class) -> bool:
    return any(own.found().is_written for own in (cls, *_lists_of(cls)))
