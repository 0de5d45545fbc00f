"""Turns a value into the columns of its slot and back, while a region is traced."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..codegen.flow.ir import Point
from ..codegen.flow.values import HIGHEST, LOWEST
from ..codegen.graph import ops
from ..codegen.graph.dtypes import INT64
from ..codegen.graph.nodes import Node
from ..codegen.graph.strided import Strided
from ..numpy_api.operands import is_array
from ..trace.region import Region
from .composites import Container, Method, apart, class_of, is_modelled
from .forms import MODEST, MOST_OPTIONS, array_at, is_visible, key_of, numbers_of, widened
from .layouts import TAG, ArrayKind, Class, Columns, Slot, is_composite
from .scalars import Exit, Variant, made_of, nodes_of, options_of, range_of, refuse
from .sequences import Counted


def absorb(region: Region, slot: Slot, value: Any) -> None:
    """Widens the slot to cover the value too. If it had to, the region will be traced again."""
    for option in options_of(value):
        if _absorb(region, slot, region.heap.storable(region.heap.by_value.for_slot(option, True))):
            region.heap.learnt()


def _absorb(region: Region, slot: Slot, value: Any) -> bool:
    key = key_of(value)
    is_new, old = key not in slot.options, slot.options.get(key)
    if len(slot.options) + is_new > MOST_OPTIONS:
        raise refuse("a container or an argument whose values have so many types")
    if key is int:
        low, high = widened(old, range_of(region, value))
        slot.options[key] = (LOWEST, HIGHEST) if high > HIGHEST else (low, high)
        return bool(slot.options[key] != old)
    if split := apart(value):
        for part, item in zip(slot.options.setdefault(key, [Slot() for _ in split[1]]), split[1], strict=True):
            absorb(region, part, item)
    elif isinstance(value, Container):
        return slot.options.setdefault(key, value.cls).merge(value.cls) or is_new
    elif is_array(value) and not value.is_scalar:
        numbers = [n if type(n) is int else None for n in (*numbers_of(value), region.wholeness(value))]
        kind = slot.options.setdefault(key, ArrayKind(value.dtype, value.storage.dtype, value.is_writeable, numbers))
        if kind.is_writeable != value.is_writeable:
            raise refuse("arrays in one place of which only some are read-only")
        return kind.found().widen(numbers) or is_new
    elif isinstance(key, type):
        slot.options[key] = None
    elif is_visible(region, value, 0) and not is_modelled(value) and type(value) not in (Counted, Method):
        slot.options[key] = value
    else:
        raise refuse(f"keeping this {class_of(value).__name__}")
    return is_new


def packed(region: Region, columns: Columns, value: Any) -> dict[int, Node]:
    """Gives the node of each column that the value needs. The slot must have absorbed it."""
    options = [region.heap.storable(region.heap.by_value.for_slot(option, False)) for option in options_of(value)]
    filled: dict[int, Node] = {}
    for number, option in enumerate(options):
        for column, node in _packed(region, columns, option).items():
            is_it = filled.get(column) and region.op(ops.EQUAL, value.tag, number)
            filled[column] = region.op(ops.WHERE, is_it, node, filled[column]) if is_it else node
    has_same_tags = list(map(key_of, options)) == list(columns.options)[: len(options)]
    if columns.tag is not None and type(value) is Variant and has_same_tags:
        filled[columns.tag] = region.cast(value.tag, TAG)
    return filled


def _packed(region: Region, columns: Columns, value: Any) -> dict[int, Node]:
    key = key_of(value)
    at, option = columns.at[key], columns.options[key]
    filled = {} if columns.tag is None else {columns.tag: region.graph.const(list(columns.at).index(key), TAG)}
    nodes: list[Node] = []
    if split := apart(value):
        for part, item in zip(at, split[1], strict=True):
            filled |= packed(region, part, item)
        return filled
    if isinstance(key, type):
        nodes = nodes_of(region, value)
    elif isinstance(value, Container):
        nodes = [value.address]
    elif isinstance(option, ArrayKind):
        region.heap.pool_of(option).targets.add(memory := region.memory_of(value.storage))
        region.heap.kept.add(memory)
        numbers = *numbers_of(value), region.wholeness(value)
        nodes = [region.address_of(memory, keeps=True), *map(region.node_of, numbers)]
    return filled | dict(zip(at, nodes, strict=True))


def unpacked(region: Region, columns: Columns, load: Callable[[int], Node]) -> Any:
    """Gives the value whose columns `load` gives."""
    if not columns.options:  # nothing has been seen to get there
        raise Exit
    nodes: dict[int, Node] = {}

    def once(column: int) -> Node:
        return nodes.get(column) or nodes.setdefault(column, load(column))

    options = [_unpacked(region, columns, key, once) for key in columns.options]
    if columns.tag is None:
        return options[0]
    region.ranges[once(columns.tag)] = 0, len(options) - 1
    return Variant(region.cast(once(columns.tag), INT64), options)


def _unpacked(region: Region, columns: Columns, key: Any, load: Callable[[int], Node]) -> Any:
    at, option = columns.at[key], columns.options[key]
    if is_composite(key):
        return key[0].traced(region, [unpacked(region, part, load) for part in at])
    if key is int and not any(other is not int and own == at for other, own in columns.at.items()):
        region.size_of(load(at[0]), *option)
    if isinstance(key, type):
        return made_of(region, key, list(map(load, at)))
    if isinstance(option, Class):
        return region.heap.container_at(option, load(at[0]))
    if not isinstance(option, ArrayKind):
        return option
    kind, ndim = option.found(), len(option.numbers) // 2 - 1
    *numbers, wholeness = [
        region.size_of(load(column), 0 if number < ndim else -MODEST, MODEST) if known is None else known
        for number, (column, known) in enumerate(zip(at[1:], kind.numbers, strict=True))
    ]
    layout = Strided(tuple(map(region.extent_of, numbers[:ndim])), tuple(numbers[ndim:-1]), numbers[-1])
    array, pointer = array_at(region, "item", kind.dtype, kind.unit, layout, kind.is_writeable)
    pointer.is_loose, pointer.targets = True, {region.heap.pool_of(kind)}
    region.block.append(Point(pointer, load(at[0])))
    region.note_wholeness(array, wholeness)
    return array
