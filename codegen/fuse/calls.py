"""Turns each group into a kernel, and gives each stored node a buffer. Updates run in place wherever that is safe."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

from ..graph import ops
from ..graph.dtypes import BOOL, DType
from ..graph.names import UNNAMED, variables
from ..graph.nodes import Graph, Node, Origin
from ..graph.sizes import is_same
from ..graph.strided import Strided
from .group import Group, Index, Member, Output, domain_of
from .kernel import Kernel, Value, copy_kernel
from .partition import Task

_LITERALS = (0, 1, float("inf"), float("-inf"))
_SHIFTS = (ops.LEFT_SHIFT, ops.RIGHT_SHIFT)

Arms = tuple[int, ...] | None  # of a masked store: the argument of a `where` that is the old value, if it is in one


class Buffer:
    """Stands for a block of memory. `home` is ("input", slot), ("result", number), or None for a temporary."""

    def __init__(self, size: int, name: str = UNNAMED, home: tuple[str, int] | None = None) -> None:
        self.size = size  # in bytes
        self.name = name
        self.home = home


class Place(NamedTuple):
    buffer: Buffer
    offset: int = 0  # in bytes


class Param(NamedTuple):
    slot: int
    name: str

    def __str__(self) -> str:
        return self.name


class LibraryProduct(NamedTuple):
    """Describes a product for cuBLASLt. An axis is its extent and its strides in the left, right and result."""

    dtype: str
    rows: tuple[int, ...]
    columns: tuple[int, ...]
    terms: tuple[int, ...]
    batches: tuple[tuple[int, ...], ...]  # from the shortest
    activation: str  # "", "relu" or "gelu"
    may_round_inputs: bool  # to TF32
    slots: tuple[int | None, ...]  # of the left, the right, the result, and the bias if there is one


class KernelCall(NamedTuple):
    kernel: Kernel
    arguments: tuple[Any, ...]  # for each slot, a Place, a Param, a size or a NumPy scalar
    origins: tuple[Origin, ...]
    check: int | None = None  # the number of the check whose witness the last slot receives
    library: LibraryProduct | None = None


def build_calls(graph: Graph, steps: list[Task]) -> list[KernelCall]:
    memory = _Memory(graph)
    for step in steps:
        if isinstance(step, Group):
            memory.run(step)
        else:
            memory.commit(step)
    for number, node in enumerate(graph.results):
        buffer = memory.buffer(node)
        buffer.home = ("result", number)
        buffer.name = memory.names.get(node) or (f"out{number}" if len(graph.results) > 1 else "out")
    return memory.calls


class _Memory:
    def __init__(self, graph: Graph) -> None:
        self.names = variables(graph)
        # The inputs whose elements that a mask leaves out may be written by others.
        self._contended = {("input", x.params[0]) for x in graph.effects if x.op is ops.COMMIT and x.params[1]}
        self.calls: list[KernelCall] = []
        self._buffers: dict[Node, Buffer] = {}
        self._homes: dict[Buffer, Buffer] = {}  # for an input's buffer, and one that takes turns with it: the former
        self._regions: dict[Buffer, dict[Strided, None]] = {}  # of each input: those written while another held it
        self._with_gaps: set[Buffer] = set()
        # The buffer that holds a previous version, and the one region where it is known to differ, if any.
        self._spares: dict[Buffer, tuple[Buffer, Strided | None]] = {}

    def buffer(self, node: Node) -> Buffer:
        if node not in self._buffers:
            buffer = self._buffers[node] = Buffer(node.size * node.dtype.itemsize, self.names.get(node, UNNAMED))
            if node.op is ops.INPUT:
                buffer.home = ("input", node.params[0])
                self._homes[buffer], self._regions[buffer] = buffer, {}
                if not node.params[1]:
                    self._with_gaps.add(buffer)
        return self._buffers[node]

    def commit(self, node: Node) -> None:
        self._buffers[node] = self._bring_home(node, self.buffer(node.operands[0]))

    def _bring_home(self, node: Node, current: Buffer) -> Buffer:
        """Gives the input's own buffer, with what was written copied there. The rest may be another thread's."""
        home = self._homes.get(current, current)
        if current is not home:
            self.calls += [_copy(node, current, region, home, region) for region in self._regions[home]]
            self._regions[home] = {}
            self._spares.pop(home, None)
        return home

    def run(self, group: Group) -> None:
        builder = _KernelBuilder(group, self)
        for member in reversed(group.members):
            builder.compute(member)
        operands = [[builder.value(*operand) for operand in output.operands] for output in group.outputs]
        afterwards: list[KernelCall] = []
        # The group's own root goes last, since a check reads the last slot.
        for output, values in reversed(list(zip(group.outputs, operands, strict=True))):
            if output.node.op is ops.UPDATE:
                afterwards += self._update(builder, output, values)
            else:
                builder.store(output.node, self.buffer(output.node), output.at, values)
        self.calls += [builder.finish(), *afterwards]

    def _update(self, builder: _KernelBuilder, output: Output, values: list[int]) -> list[KernelCall]:
        """Adds an update's store to the kernel, and gives the calls that must follow that kernel to complete it."""
        group, node = builder.group, output.node
        region: Strided = node.params[0]
        base = self._buffers[node] = self.buffer(node.operands[0])
        home = self._homes.get(base)
        if home and base is not home and len(node.operands) > 2:
            self._buffers[node.operands[0]] = base = self._buffers[node] = self._bring_home(node, base)
        if home and base is not home:
            self._regions[home][region] = None
        spare, differs_in = self._spares.pop(base, (None, None))
        clashes = (
            read != output.at and not (read and group.strided(read).is_disjoint(region))
            for read in builder.reads.get(node.operands[0], ())
        )
        is_contended = base.home in self._contended
        arms = builder.arms_to_old_value(values[0], base, output.at) if is_contended and not group.in_order else None
        if not any(clashes):
            if spare:
                self._spares[base] = (spare, None)
            builder.store(node, base, output.at, values, arms)
            return []
        if 2 * region.size >= node.size and base not in self._with_gaps and not is_contended:
            # Two buffers take turns, so that a time step is one pass and no copy.
            other = self._buffers[node] = spare or Buffer(base.size, f"{base.name}_next")
            if differs_in != region:
                stale = [x for x in self._regions[other] if x != region] if other is home else region.gaps(node.size)
                self.calls += [_copy(node, base, part, other, part) for part in stale]
            if home:
                self._homes[other] = home
                self._regions[home] = {} if other is home else self._regions[home] | {region: None}
            self._spares[other] = (base, region)
            builder.store(node, other, output.at, values)
            return []
        staging, dense = Buffer(region.size * node.dtype.itemsize), Strided.dense(domain_of(node))
        builder.store(node, staging, group.index_of(dense), values)
        copy = _copy(node, staging, dense, base, region)
        if arms is None:
            return [copy]
        before = Buffer(staging.size)
        builder.store(node, before, group.index_of(dense), [builder.follow(values[0], arms)])
        return [_where_changed(copy, before)]


def _copy(node: Node, source: Buffer, read: Strided, target: Buffer, written: Strided) -> KernelCall:
    axes = [axis for axis, extent in enumerate(read.shape) if extent != 1]
    read, written, dtype = read.take_axes(axes), written.take_axes(axes), node.dtype
    kernel = copy_kernel(dtype, read.shape, tuple(enumerate(read.strides)), tuple(enumerate(written.strides)), (0, 1))
    places = Place(source, read.offset * dtype.itemsize), Place(target, written.offset * dtype.itemsize)
    return KernelCall(kernel, places, (node.origin,) if node.origin else ())


def _where_changed(copy: KernelCall, before: Buffer) -> KernelCall:
    """Makes the copy store only those elements of its source that differ from the same elements of `before`."""
    new, store = copy.kernel.values
    old, always = new._replace(slot=2), Value(ops.CONST, BOOL, literal=b"\1")
    chosen = Value(ops.WHERE, new.dtype, (2, 0, 1))
    kernel = copy.kernel._replace(values=(new, old, always, chosen, store._replace(args=(3,), literal=(2,))))
    return copy._replace(kernel=kernel, arguments=(*copy.arguments, Place(before)))


class _KernelBuilder:
    def __init__(self, group: Group, memory: _Memory) -> None:
        self.group = group
        self.memory = memory
        self.reads: dict[Node, list[Index | None]] = {}  # None: anywhere
        self._positions: dict[Value, int] = {}
        self._computed: dict[tuple[Node, Index], int] = {}
        self._arguments: list[Any] = []

    def _add(self, value: Value) -> int:
        return self._positions.setdefault(value, len(self._positions))

    def _slot(self, argument: Any) -> int:
        self._arguments.append(argument)
        return len(self._arguments) - 1

    def _place(self, buffer: Buffer, index: Index, dtype: DType) -> int:
        return self._slot(Place(buffer, index.offset * dtype.itemsize))

    def _load(self, node: Node, index: Index, offsets: tuple[int, ...] = ()) -> int:
        self.reads.setdefault(node, []).append(None if offsets else index)
        slot = self._place(self.memory.buffer(node), index, node.dtype)
        return self._add(Value(ops.LOAD, node.dtype, offsets, slot, index.terms))

    def value(self, node: Node, index: Index) -> int:
        if (node, index) not in self._computed:
            if node.op is ops.EMPTY:
                position = self._add(Value(ops.CONST, node.dtype, literal=bytes(node.dtype.itemsize)))
            elif node.op is ops.PARAM:
                param = Param(node.params[0], self.memory.names[node])
                position = self._add(Value(ops.CONST, node.dtype, slot=self._slot(param)))
            elif node.op is not ops.CONST:
                position = self._load(node, index)
            elif node.value in _LITERALS:
                position = self._add(Value(ops.CONST, node.dtype, literal=node.params[0]))
            else:
                position = self._add(Value(ops.CONST, node.dtype, slot=self._slot(node.value)))
            self._computed[node, index] = position
        return self._computed[node, index]

    def compute(self, member: Member) -> None:
        node, index, operands, access = member
        if node.op in _SHIFTS and (count := operands[1][0]).op is ops.CONST:  # a known count needs no clamp
            self._computed[operands[1]] = self._add(Value(ops.CONST, count.dtype, literal=count.params[0]))
        args, dtype = tuple([self.value(*operand) for operand in operands]), node.dtype
        if node.op.only_moves:
            position = args[0]
        elif node.op is ops.GATHER:
            position = self._load(node.operands[0], access, args)
        elif node.op is ops.IOTA:
            position = self._add(Value(ops.INDEX, dtype, slot=self._slot(index.offset), terms=index.terms))
        elif node.op is ops.STACK:
            position = self._add(Value(ops.CHOOSE, dtype, args, terms=access.terms, literal=int(access.offset)))
        elif node.op is ops.SCAN:
            fold, axis = node.params
            own = sum(extent != 1 for extent in node.shape[:axis])
            position = self._add(Value(ops.SCAN, dtype, args, terms=_flat(index), fold=fold, axes=(own,)))
        elif axes := self.group.reduced_axes.get((node, index)):
            value = Value(ops.REDUCE, dtype, args, terms=_flat(index), axes=axes)
            if node.op is ops.GEMM:
                value = value._replace(args=(self._add(Value(ops.MULTIPLY, dtype, args[:2])),), fold=ops.ADD)
                if args[2:] and access.offset == 0:
                    column = tuple(sorted((dict(value.terms) | dict(access.terms)).items()))
                    value = value._replace(args=value.args + args[2:], terms=column)
                position = self._add(value)
            elif node.op.is_routine:
                position = self._add(value._replace(op=node.op, literal=node.params[0]))
            else:
                position = self._add(value._replace(fold=node.params[0], is_ordered=node.op is ops.ORDERED_SUM))
        elif node.op is ops.REDUCE:
            position = self._unrolled_fold(node, args)
        else:
            position = self._add(Value(node.op, dtype, args))
        self._computed[node, index] = position

    def _unrolled_fold(self, node: Node, args: tuple[int, ...]) -> int:
        fold = node.params[0]
        if fold is ops.ADD and node.dtype.kind == "f":  # a sum of -0.0 is 0.0
            args = (self._add(Value(ops.CONST, node.dtype, literal=bytes(node.dtype.itemsize))), *args)
        return reduce(lambda total, arg: self._add(Value(fold, node.dtype, (total, arg))), args)

    def store(self, node: Node, buffer: Buffer, index: Index, values: list[int], arms: Arms = None) -> None:
        terms, combine = index.terms, node.params[1] if node.op is ops.UPDATE else None
        if self.group.in_order:
            terms = tuple((axis, dict(terms).get(axis, 0)) for axis in self.group.axes)
        slot = self._place(buffer, index, node.dtype)
        self._add(Value(ops.STORE, node.dtype, tuple(values), slot, terms, arms, combine))

    def follow(self, position: int, arms: tuple[int, ...]) -> int:
        return list(self._positions)[position].args[arms[0]] if arms else position

    def arms_to_old_value(self, root: int, buffer: Buffer, index: Index) -> Arms:
        """Finds the load of this very place that a masked write leaves in its value; None if there is none."""
        values = list(self._positions)
        place = Place(buffer, index.offset * values[root].dtype.itemsize), index.terms
        for arms in [(2,), (1,)] if values[root].op is ops.WHERE else [()]:
            old = values[self.follow(root, arms)]
            if old.op is ops.LOAD and not old.args and is_same((self._arguments[old.slot or 0], old.terms), place):
                return arms
        return None

    def finish(self) -> KernelCall:
        group, values = self.group, tuple(self._positions)
        reads = Counter((self._arguments[x.slot or 0].buffer, x.terms) for x in values if x.op is ops.LOAD)
        is_stencil = max(reads.values(), default=0) > 2
        kernel = Kernel(values, tuple(group.extents), group.axes, group.unrolled, group.in_order, None, is_stencil)
        kernel = kernel._replace(has_own_rows=group.in_order and _scatters_within_rows(group.root))
        check = group.root.params[0] if group.root.op is ops.CHECK else None
        return KernelCall(kernel, tuple(self._arguments), tuple(dict.fromkeys(self._origins())), check)

    def _origins(self) -> Iterator[Origin]:
        nodes = [member.node for member in reversed(self.group.members) if member.node.op is not ops.VIEW]
        return (node.origin for node in nodes + [output.node for output in self.group.outputs] if node.origin)


def _scatters_within_rows(update: Node) -> bool:
    """Says whether a scatter's first axis goes over all rows of a matrix, so that its offsets stay within a row."""
    view: Strided = update.params[0]
    if len(view.shape) != 2 or len(update.shape) != 2 or any(extent == 1 for extent in view.shape):
        return False
    return is_same((view.shape[0], *view.strides, view.offset), (*update.shape, 0, 0))


def _flat(index: Index) -> tuple[tuple[int, int], ...]:
    """Gives terms that name the axes of `index` and move nowhere."""
    return tuple((axis, 0) for axis, _ in index.terms)
