"""Merges values where paths meet. A form is what a variable's values share, and a place has locals for the rest."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

from ..codegen.flow.ir import Memory, Move, array_in
from ..codegen.flow.values import HIGHEST, LOWEST
from ..codegen.graph import ops
from ..codegen.graph.dtypes import INT64, DType
from ..codegen.graph.nodes import Node
from ..codegen.graph.sizes import is_same
from ..codegen.graph.strided import Strided
from ..numpy_api.operands import is_array
from ..trace.array import Array
from ..trace.compound import Compound, structure_of
from ..trace.memory import Storage, Window, component
from ..trace.number import Number
from ..trace.region import Region
from .by_value import Shape
from .composites import Container, Recipe, apart, class_of
from .layouts import in_order_of_tags
from .scalars import (
    PYTHON_DTYPES,
    WORD,
    Variant,
    Wide,
    bits_of,
    dtype_of,
    kind_of,
    made_of,
    nodes_of,
    options_of,
    range_of,
    refuse,
)

# An int that only ever takes small steps from within this range would need years to leave 64 bits.
MODEST, _SMALL_STEP = 2**62, 2**16
MOST_OPTIONS = 6
_MOST_SHAPES = 3  # of the dictionaries or instances in one variable
_NOTHING, _MANY = object(), object()


def key_of(value: Any) -> Any:
    """Gives what two values share if they can be one option of a variable or a slot."""
    if kind := kind_of(value):
        return kind
    if split := apart(value):
        return split[0], len(split[1])
    if is_array(value):
        return Array, value.dtype, value.storage.dtype, value.ndim
    if isinstance(value, Container):
        return Container, value.model
    return object, value if type(value) in (str, bytes) else id(value)


def widened(old: tuple[int, int] | None, new: tuple[float, float]) -> tuple[int, int]:
    """Gives one of a few ranges of ints that covers both, so that a loop's ranges soon settle."""
    low = 0 if new[0] >= 0 else -MODEST if new[0] >= -MODEST - _SMALL_STEP else LOWEST
    high = MODEST if new[1] <= MODEST + _SMALL_STEP else WORD - 1 if HIGHEST < new[1] < WORD else HIGHEST
    return (min(old[0], low), max(old[1], high)) if old else (low, high)


def array_at(
    region: Region, name: str, dtype: DType, unit: DType, layout: Strided, is_writeable: bool
) -> tuple[Array, Memory]:
    """Gives an array that lies wherever a new pointer comes to point, and that pointer."""
    pointer = Memory(name, unit, is_pointer=True)
    storage = Storage((MODEST,), unit, Window((), dtype, 0, ()), name)
    storage.node = array_in(region.graph, pointer, storage.shape)
    region.add_local(storage, is_scalar=True)
    return Array(region.trace, storage, layout, dtype, is_writeable=is_writeable), pointer


def numbers_of(array: Array) -> tuple[int, ...]:
    return *array.layout.shape, *array.layout.strides, array.layout.offset


def is_visible(region: Region, value: Any, since: int) -> bool:
    """Says whether the value needs no local that was made at the time `since` or later."""
    if (split := apart(value)) or type(value) is list:
        return all(is_visible(region, item, since) for item in (split[1] if split else value))
    if type(value) is not list and region.heap.has_made(value) and not region.heap.fields.is_tracked(value):
        return is_visible(region, tuple(region.heap.fields.contents(value).values()), since)
    if type(value) is Variant:
        return region.newest_local(value.tag) < since and is_visible(region, value.options, since)
    if type(value) is Wide:
        return max(map(region.newest_local, (value.bits, value.fits))) < since
    if type(value) is Compound:
        return bool(structure_of(value).made_at < since)
    if not is_array(value):
        return getattr(value, "made_at", -1) < since if type(value).__module__.startswith(__package__) else True
    if value.is_scalar:
        return not region.is_own(value.storage) or region.newest_local(region.contents(value.storage)) < since
    numbers = *numbers_of(value), region.wholeness(value)
    return all(region.newest_local(region.node_of(number)) < since for number in numbers)


def _are_same(region: Region, a: Any, b: Any) -> bool:
    if a is b or key_of(a) != key_of(b) or type(a) is not type(b) or type(a) in (Number, Variant, Wide):
        return a is b
    if isinstance(a, Container):
        return a.cls.is_on_heap and b.cls.is_on_heap and a.address is b.address
    if (first := apart(a)) and (second := apart(b)):
        return all(_are_same(region, *pair) for pair in zip(first[1], second[1], strict=True))
    if is_array(a):
        return a.is_scalar and region.is_own(a.storage) and a.storage.node is b.storage.node
    return repr(a) == repr(b) if kind_of(a) else True


def _for_a_variable(region: Region, value: Any, name: Hashable) -> Any:
    """Gives one of several values of a variable. Lists from before the region that only take turns need no heap."""
    heap = region.heap
    value = heap.by_value.for_variable(value, name)
    is_given = heap.is_static(value) and (id(value) not in heap.own or not heap.is_available)
    return value if is_given or type(value) in (str, bytes) else heap.storable(value)


class Form:
    def __init__(self, region: Region, since: int, name: Hashable) -> None:
        self.region, self.since, self.name = region, since, name
        self.only: Any = _NOTHING  # the one value of all paths
        self.options: dict[Any, Any] = {}  # by key: a range, the forms of items, an `_ArrayForm`, or a constant

    def absorb(self, value: Any) -> bool:
        """Widens the form to cover this value too, and says whether it had to."""
        if self.only is _NOTHING and is_visible(self.region, value, self.since):
            self.only = value
            return True
        if self.only is not _NOTHING and self.only is not _MANY and _are_same(self.region, self.only, value):
            return False
        return self.generalise() | any([self._absorb_option(option) for option in options_of(value)])  # noqa: C419

    def generalise(self) -> bool:
        old, self.only = self.only, _MANY
        if old is not _NOTHING and old is not _MANY:
            self.absorb(old)
        return old is not _MANY

    def _absorb_option(self, value: Any) -> bool:
        region = self.region
        key = key_of(value := _for_a_variable(region, value, self.name))
        self._keep_to_few_shapes(key)
        is_new = key not in self.options
        if len(self.options) + is_new > MOST_OPTIONS:
            raise refuse("a variable that takes so many types")
        if key is int:
            old = self.options.get(key)
            self.options[key] = widened(old, range_of(region, value))
            return bool(self.options[key] != old)
        if isinstance(value, Container):
            if self.options.setdefault(key, value.cls).merge(value.cls):
                region.heap.learnt()
            return is_new
        if split := apart(value):
            items = self.options.setdefault(
                key, [Form(region, self.since, (self.name, at)) for at in range(len(split[1]))]
            )
            return any([form.absorb(item) for form, item in zip(items, split[1], strict=True)]) or is_new  # noqa: C419
        if is_array(value) and not value.is_scalar:
            return self.options.setdefault(key, _ArrayForm(region, value)).absorb(self, value) or is_new
        if not kind_of(value) and not is_visible(region, value, self.since):
            raise refuse(f"a {class_of(value).__name__} that is made anew and passes from one path to another")
        self.options.setdefault(key, value)
        return is_new

    def _keep_to_few_shapes(self, key: Any) -> None:
        """Sends the objects of a variable to the heap if they keep growing, as `items = items + [x]` does."""
        shapes = {own[0] for own in (key, *self.options) if type(own) is tuple and type(own[0]) is Shape}
        most = 1 if any(shape.kind is list for shape in shapes) else _MOST_SHAPES
        for shape in shapes if len(shapes) > most else ():
            self.region.heap.by_value.retreat(shape)

    def kinds(self) -> dict[Any, Any]:
        """Gives the types of its numbers, which another trace of the same loop is likely to have too."""
        return {key: self.options[key] if key is int else None for key in self.options if isinstance(key, type)}


class _ArrayForm:
    def __init__(self, region: Region, first: Array) -> None:
        self.first = first
        self.storage: Storage | None = first.storage
        self.numbers: list[int | None] = [*numbers_of(first), region.wholeness(first)]
        self.is_writeable = first.is_writeable

    def absorb(self, form: Form, array: Array) -> bool:
        region, old = form.region, (self.storage, self.numbers.copy())
        if array.is_writeable != self.is_writeable:
            raise refuse("a variable whose array is read-only on some paths")
        self.storage = self.storage if self.storage is array.storage else None
        for at, (known, number) in enumerate(
            zip(self.numbers, [*numbers_of(array), region.wholeness(array)], strict=True)
        ):
            if known is not None:
                is_given = not region.is_local(known) and not region.is_local(number)
                is_kept = known == number if is_given else is_same(known, number)
                self.numbers[at] = (
                    known if is_kept and region.newest_local(region.node_of(known)) < form.since else None
                )
        return self.storage is not old[0] or not is_same(tuple(self.numbers), tuple(old[1]))


class Place:
    """Holds a variable's locals. Numbers of one dtype share one; a Python number also fills floats it may become."""

    def __init__(self, form: Form, name: str) -> None:
        self.form, self.region, self.name = form, form.region, name
        self.locals: list[Node] = []
        self.is_fixed = form.only is not _MANY
        self._keys = in_order_of_tags(form.options)
        self._is_unsigned = form.options.get(int) == (0, WORD - 1)
        self._slots: dict[tuple[DType, int], Node] = {}
        self._parts: dict[Any, Any] = {}
        self._tag = self._local(INT64) if len(self._keys) > 1 and not self.is_fixed else None
        if self._tag:
            self.region.ranges[self._tag] = 0, len(self._keys) - 1
        options = [form.only] if self.is_fixed else [self._option(key, form.options[key]) for key in self._keys]
        self.value = Variant(self._tag, options) if self._tag else options[0]
        if not self.is_fixed:
            self.region.heap.by_value.note_holder(self.value, form.name)
        for kind in (int, float):
            for dtype, slot in self._converted(kind):
                self.region.casts[self._slots[dtype_of(kind), 0], dtype] = slot

    def _local(self, dtype: DType) -> Node:
        self.locals.append(self.region.local(dtype, self.name))
        return self.locals[-1]

    def _slots_of(self, kind: type) -> list[Node]:
        dtype = dtype_of(kind)
        keys = [(component(dtype), part) for part in range(1 + (dtype.kind == "c"))]
        return [self._slots.get(key) or self._slots.setdefault(key, self._local(key[0])) for key in keys]

    def _converted(self, kind: type) -> Iterator[tuple[DType, Node]]:
        kinds = [key for key in self._keys if isinstance(key, type)]
        if (
            not self.is_fixed
            and not self._is_unsigned
            and kind in kinds
            and sum(component(dtype_of(k)) == dtype_of(kind) for k in kinds) == 1
        ):
            yield from (
                (d, slot)
                for (d, part), slot in self._slots.items()
                if d.kind == "f" and d != dtype_of(kind) and not part
            )

    def _option(self, key: Any, facts: Any) -> Any:
        if isinstance(key, type):
            slots = self._slots_of(key)
            if key is int and self._is_unsigned:
                return Wide.unsigned(self.region, slots[0])
            if key is int and not any(
                k is not int and isinstance(k, type) and dtype_of(k) == INT64 for k in self._keys
            ):
                self.region.size_of(slots[0], *facts)
                self.region.ranges[slots[0]] = facts[0] * 3 // 2, facts[1] * 3 // 2  # with room for the small steps
            return made_of(self.region, key, slots)
        if isinstance(key[0], Recipe):
            self._parts[key] = [Place(form, self.name) for form in facts]
            self.locals += [node for place in self._parts[key] for node in place.locals]
            return key[0].traced(self.region, [place.value for place in self._parts[key]])
        if key[0] is Container:
            self._parts[key] = self._local(INT64)
            return self.region.heap.container_at(facts, self._parts[key])
        return self._array(key, facts) if key[0] is Array else facts

    def _array(self, key: Any, form: _ArrayForm) -> Array:
        region, first, ndim = self.region, form.first, form.first.ndim
        slots = {at: self._local(INT64) for at, number in enumerate(form.numbers) if number is None}
        *numbers, wholeness = [
            region.size_of(slots[at], 0 if at < ndim else -MODEST, MODEST) if n is None else n
            for at, n in enumerate(form.numbers)
        ]
        layout = Strided(tuple(map(region.extent_of, numbers[:ndim])), tuple(numbers[ndim:-1]), numbers[-1])
        storage, pointer, unit = form.storage, None, first.storage.dtype
        self._parts[key] = slots, pointer
        if storage and not slots and first.is_owner:  # on every path it is that very array
            return first
        if storage:
            array = Array(region.trace, storage, layout, first.dtype, is_writeable=form.is_writeable)
        else:
            array, pointer = array_at(region, self.name, first.dtype, unit, layout, form.is_writeable)
            array.storage.owner, self._parts[key] = first.storage.owner, (slots, pointer)
        region.note_wholeness(array, wholeness)
        return array

    def fill(self, value: Any, move: Move) -> None:
        """Adds to the move the assignments that put the value in this place."""
        if self.is_fixed or value is self.value:
            return
        region, filled = self.region, dict[Node, Node]()
        for number, option in enumerate(options_of(value)):
            own = Move([], move.pointers)
            self._fill_option(option, own)
            for slot, node in own.values:
                is_it = filled.get(slot) and region.op(ops.EQUAL, value.tag, number)
                filled[slot] = region.op(ops.WHERE, is_it, node, filled[slot]) if is_it else node
        if (
            self._tag
            and type(value) is Variant
            and list(map(key_of, value.options)) == self._keys[: len(value.options)]
        ):
            filled[self._tag] = value.tag
        move.values.extend(filled.items())

    def _fill_option(self, value: Any, move: Move) -> None:
        region = self.region
        key = key_of(value := _for_a_variable(region, value, self.form.name))
        if self._tag:
            move.values.append((self._tag, region.node_of(self._keys.index(key))))
        if isinstance(key, type):
            is_word = key is int and self._is_unsigned and range_of(region, value)[1] < WORD
            nodes = [bits_of(region, value)] if is_word else nodes_of(region, value)
            move.values.extend(zip(self._slots_of(key), nodes, strict=True))
            if key in PYTHON_DTYPES:
                move.values.extend((slot, region.cast(nodes[0], dtype)) for dtype, slot in self._converted(key))
        elif split := apart(value):
            for place, item in zip(self._parts[key], split[1], strict=True):
                place.fill(item, move)
        elif key[0] is Container:
            move.values.append((self._parts[key], value.address))
        elif key[0] is Array:
            slots, pointer = self._parts[key]
            numbers = *numbers_of(value), region.wholeness(value)
            move.values.extend((slot, region.node_of(numbers[at])) for at, slot in slots.items())
            if pointer:
                pointer.targets.add(memory := region.memory_of(value.storage))
                move.pointers.append((pointer, memory))


def selected(region: Region, condition: Node, chosen: Any, other: Any) -> Any:
    """Gives one of two numbers, chosen by the condition with no branch."""
    form = Form(region, len(region.graph.nodes), "")
    for value in (chosen, other):
        form.absorb(value)
    place, moves = Place(form, ""), [Move([], []), Move([], [])]
    if place.is_fixed:
        return place.value
    for value, move in zip((chosen, other), moves, strict=True):
        place.fill(value, move)
    first, second = (dict(move.values) for move in moves)
    nodes = {
        x: region.op(ops.WHERE, condition, first.get(x) or second[x], second.get(x) or first[x]) for x in first | second
    }
    options = []
    for option in options_of(place.value):
        if type(option) is Wide:
            options.append(Wide.unsigned(region, nodes[option.bits]))
            continue
        parts, kind = [nodes[part] for part in nodes_of(region, option)], option.__class__
        if kind is int and len(form.options) == 1:
            spans = [range_of(region, value) for value in (chosen, other)]
            region.size_of(parts[0], min(low for low, _ in spans), max(high for _, high in spans))
        options.append(made_of(region, kind, parts))
    for (source, dtype), slot in list(region.casts.items()):
        if source in nodes and nodes[source].op is ops.WHERE:
            region.casts[nodes[source], dtype] = nodes[slot]
    return Variant(nodes[place.value.tag], options) if type(place.value) is Variant else options[0]


def are_numbers(*values: Any) -> bool:
    return all(kind_of(option) for value in values for option in options_of(value))
