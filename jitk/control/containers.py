"""Traces the memory of a container that changes at run time. Its methods are in `jitk.lib`, on top of this."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ..codegen.flow.ir import AGES, Access, Allocate, Grow, Load, Memory, New, Store
from ..codegen.graph import ops
from ..codegen.graph.dtypes import INT64
from ..codegen.graph.nodes import Node
from ..trace.region import Region
from .composites import Container, Items
from .layouts import CAPACITY_AT, ITEM, LENGTH_AT, LIST_BYTES, ROWS_AT, Class, Row
from .packing import absorb, packed, unpacked
from .scalars import refuse, size_of

_LONGEST = 2**46


class Listed(Container):
    """Stands for a list whose length changes."""

    def length(self) -> int:
        raise NotImplementedError

    def resize(self, length: int, may_grow: bool) -> None:
        raise NotImplementedError

    def _store(self, row: Row, nodes: dict[int, Node], position: int) -> None:
        raise NotImplementedError

    def _loader(self, row: Row, position: int) -> Callable[[int], Node]:
        raise NotImplementedError

    def row(self) -> Row:
        return Row({ITEM: self.cls.slot(ITEM)})

    def put(self, position: int, item: Any) -> None:
        self._store(*self._packed(item), position)

    def append(self, item: Any) -> None:
        row, nodes = self._packed(item)  # first, since Python may have to take over for an int that is too large
        self.resize((length := self.length()) + 1, may_grow=True)
        self._store(row, nodes, length)

    def _packed(self, item: Any) -> tuple[Row, dict[int, Node]]:
        absorb(self.region, self.cls.slot(ITEM), item)
        if not self.cls.slot(ITEM).can_be_real:
            raise refuse("a container of functions that share variables")
        if self.cls.slot(ITEM).holds_addresses:
            self.region.heap.move_to_heap(self.cls)
        return (row := self.row()), packed(self.region, row.fields[ITEM], item)

    def at(self, position: int) -> Any:
        return unpacked(self.region, (row := self.row()).fields[ITEM], self._loader(row, position))

    def stamp(self) -> int:
        return self.length()

    def items(self) -> Items:
        return Items(length := self.length(), self.at, ((self, length),))


class LocalList(Listed):
    """Stands for a list that only one variable holds at a time. It has memory of its own for each column."""

    def __init__(self, region: Region, cls: Class, name: str, fixed_size: int | None = None) -> None:
        super().__init__(region, cls)
        self.name, self._fixed_size = name, fixed_size
        self.columns = [Memory(name, dtype, fixed_size=fixed_size) for dtype in self.row().dtypes]
        self.length_memory = Memory(f"{name}_length", INT64, fixed_size=1)
        self._length = Access(self.length_memory, region.node_of(0), 0, True)
        region.block.append(Allocate(self.length_memory, region.node_of(1)))
        self.resize(0, may_grow=True)

    @property
    def address(self) -> Node:  # type: ignore[override]
        self.region.heap.move_to_heap(self.cls)
        return self.region.node_of(0)  # it will be traced again

    def length(self) -> int:
        return self.region.size_of(self.region.load(self._length), 0, _LONGEST)

    def resize(self, length: int, may_grow: bool) -> None:
        region = self.region
        region.block += [Allocate(x, region.node_of(length), keeps_contents=True) for x in self.columns if may_grow]
        region.put(self._length, region.node_of(length))
        region.heap.note_resize(self.cls)

    def _column(self, row: Row, column: int) -> Memory:
        """Gives the memory of a column. One that was learnt since the list was made gets a dummy."""
        is_current = row.dtypes == [memory.dtype for memory in self.columns]
        return self.columns[column] if is_current else Memory(self.name, row.dtypes[column])

    def _store(self, row: Row, nodes: dict[int, Node], position: int) -> None:
        for column, node in nodes.items():
            self.region.put(self.region.access(self._column(row, column), None, position), node)

    def _loader(self, row: Row, position: int) -> Callable[[int], Node]:
        return lambda column: self.region.load(self.region.access(self._column(row, column), None, position))


class _OnHeap(Container):
    """Holds what lists and instances on the heap share."""

    def __init__(self, region: Region, cls: Class, address: Node) -> None:
        super().__init__(region, cls)
        self.address, self.age = address, -1  # as for memory; it is not known unless this path has made the object
        self.made_at = region.newest_local(address)
        region.references.add(address)

    def _access(self, part: str | int, dtype: Any, base: Node, offset: int) -> Access:
        region = self.region
        address = region.op(ops.ADD, base, region.node_of(offset))
        return Access(region.heap.memory_of(self.cls, part, dtype), address, region.size_of(address))

    def _load(self, access: Access, label: str = "") -> Node:
        self.region.block.append(Load(target := self.region.local(access.memory.dtype, label), access))
        self.region.scalars.add(target)
        return target

    def _write(self, access: Access, node: Node) -> None:
        self.region.block.append(Store(access, node))
        self.region.note_change(self.age)
        self.region.heap.note_write(self.cls)

    def _columns(self, row: Row) -> list[Memory]:
        return [self.region.heap.memory_of(self.cls, *column) for column in enumerate(row.dtypes)]


def _new_object(region: Region, name: str) -> Node:
    if not region.heap.is_available:
        raise refuse("dictionaries, sets or nested lists on a GPU, in an export or under a transform", "use arrays")
    return region.local(INT64, name)


class HeapList(_OnHeap, Listed):
    @classmethod
    def new(cls, region: Region, own: Class, name: str) -> HeapList:
        made = cls(region, own, _new_object(region, name))
        made.age, header = next(AGES), [made._word(at) for at in (LENGTH_AT, CAPACITY_AT, ROWS_AT)]
        region.block.append(New(made.address, LIST_BYTES, (*(x.memory for x in header), *made._columns(made.row()))))
        region.block += [Store(access, region.node_of(0)) for access in header]
        return made

    def _word(self, offset: int) -> Access:
        name = {LENGTH_AT: "length", CAPACITY_AT: "capacity", ROWS_AT: "rows"}[offset]
        return self._access(name, INT64, self.address, offset)

    def length(self) -> int:
        return self.region.size_of(self._load(self._word(LENGTH_AT), "length"), 0, _LONGEST)

    def resize(self, length: int, may_grow: bool) -> None:
        region, row = self.region, self.row()
        if may_grow and row.bytes:
            moved = tuple(self._word(offset).memory for offset in (CAPACITY_AT, ROWS_AT))
            is_scanned = self.cls.slot(ITEM).holds_addresses
            region.block.append(Grow(self.address, region.node_of(length), row.bytes, is_scanned, moved))
        self._write(self._word(LENGTH_AT), region.node_of(length))
        region.heap.note_resize(self.cls)

    def _element(self, row: Row, position: int) -> Callable[[int], Access]:
        region, rows = self.region, self._load(self._word(ROWS_AT), "rows")
        start = region.op(ops.ADD, rows, region.op(ops.MULTIPLY, region.node_of(position), row.bytes))
        return lambda column: self._access(column, row.dtypes[column], start, row.offsets[column])

    def _store(self, row: Row, nodes: dict[int, Node], position: int) -> None:
        element = self._element(row, position)
        for column, node in nodes.items():
            self._write(element(column), node)

    def _loader(self, row: Row, position: int) -> Callable[[int], Node]:
        element = self._element(row, position)
        return lambda column: self._load(element(column))


class Instance(_OnHeap):
    """Stands for an object of one of the classes of `jitk.lib`, such as that which stands for a dictionary."""

    @classmethod
    def new(cls, region: Region, own: Class, name: str) -> Instance:
        made = cls(region, own, _new_object(region, name))
        made.age, row = next(AGES), Row(own.fields)
        region.block.append(New(made.address, row.bytes, tuple(made._columns(row))))
        return made

    def _field(self, row: Row, column: int) -> Access:
        return self._access(column, row.dtypes[column], self.address, row.offsets[column])

    def get(self, name: str) -> Any:
        self.cls.slot(name)
        row = Row(self.cls.fields)
        value = unpacked(self.region, row.fields[name], lambda column: self._load(self._field(row, column), name))
        if isinstance(value, _OnHeap):
            value.age = self.age  # nothing but its owner holds it
        return value

    def set(self, name: str, value: Any) -> None:
        absorb(self.region, self.cls.slot(name), value)
        row = Row(self.cls.fields)
        for column, node in packed(self.region, row.fields[name], value).items():
            self._write(self._field(row, column), node)
        if name == "version":
            self.region.heap.note_resize(self.cls)

    def stamp(self) -> int:
        return size_of(self.region, self.get("version"))

    def items(self) -> Items:
        return self.items_by(self.model.item_at)

    def items_by(self, item_at: Callable[..., Any]) -> Items:
        """Gives what a loop goes over, if this function of `jitk.lib` gives each item."""
        region, heap = self.region, self.region.heap
        state, count = heap.call(self.model.in_order, self), size_of(region, heap.call(self.model.__len__, self))
        item = partial(heap.call, item_at, state)
        return Items(count, lambda position: item(region.integer(position)), ((self, self.stamp()),))
