"""Turns each group into a kernel, and gives each stored node a buffer. Updates run in place wherever that is safe."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

from ..graph.nodes import Graph, Node, Origin
from ..graph.ops import DType
from ..graph.strided import Strided
from ..kernel import Kernel, Value, copy_kernel
from ..plan import LibraryProduct
from .group import Group, Index, Member, Output, domain_of
from .partition import Step

_LITERALS = (0, 1, float("inf"), float("-inf"))


class Buffer:
    """`home` is ("input", slot), ("result", number), or None for a temporary."""

    def __init__(self, size: int, name: str = "tmp", home: tuple[str, int] | None = None) -> None:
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


class Call(NamedTuple):
    kernel: Kernel
    arguments: tuple[Any, ...]  # for each slot, a Place, a Param or a NumPy scalar
    origins: tuple[Origin, ...]
    check: int | None = None  # the number of the check whose witness the last slot receives
    library: LibraryProduct | None = None


def build_calls(graph: Graph, steps: list[Step]) -> list[Call]:
    memory = _Memory(graph)
    for step in steps:
        if isinstance(step, Group):
            memory.run(step)
        else:
            memory.commit(step)
    for number, node in enumerate(graph.results):
        buffer = memory.buffer(node)
        buffer.home, buffer.name = ("result", number), f"out{number}" if len(graph.results) > 1 else "out"
    return memory.calls


class _Memory:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.calls: list[Call] = []
        self._buffers: dict[Node, Buffer] = {}
        self._inputs: dict[int, Buffer] = {}
        self._with_gaps: set[Buffer] = set()
        # The buffer that holds a previous version, and the one region where it is known to differ, if any.
        self._spares: dict[Buffer, tuple[Buffer, Strided | None]] = {}

    def buffer(self, node: Node) -> Buffer:
        if node not in self._buffers:
            buffer = self._buffers[node] = Buffer(node.size * node.dtype.itemsize)
            if node.op == "input":
                buffer.home = ("input", node.params[0])
                buffer.name = self.graph.names.get(buffer.home, "in")
                self._inputs[node.params[0]] = buffer
                if not node.params[1]:
                    self._with_gaps.add(buffer)
        return self._buffers[node]

    def commit(self, node: Node) -> None:
        current, home = self.buffer(node.operands[0]), self._inputs[node.params[0]]
        if current is not home:
            whole = Strided.dense((node.size,))
            self.calls.append(_copy(node, current, whole, home, whole))
            self._spares.pop(home, None)
        self._buffers[node] = home

    def run(self, group: Group) -> None:
        builder = _KernelBuilder(group, self)
        for member in reversed(group.members):
            builder.compute(member)
        operands = [[builder.value(*operand) for operand in output.operands] for output in group.outputs]
        afterwards: list[Call] = []
        # The group's own root goes last, since a check reads the last slot.
        for output, values in reversed(list(zip(group.outputs, operands, strict=True))):
            if output.node.op == "update":
                buffer, index = self._destination(group, output, builder.reads, afterwards)
            else:
                buffer, index = self.buffer(output.node), output.at
            builder.store(output.node, buffer, index, values)
        self.calls += [builder.finish(), *afterwards]

    def _destination(
        self, group: Group, output: Output, reads: dict[Node, list[Index | None]], afterwards: list[Call]
    ) -> tuple[Buffer, Index]:
        node = output.node
        region: Strided = node.params[0]
        base = self._buffers[node] = self.buffer(node.operands[0])
        spare, differs_in = self._spares.pop(base, (None, None))
        clashes = (
            read != output.at and not (read and group.strided(read).is_disjoint(region))
            for read in reads.get(node.operands[0], ())
        )
        if not any(clashes):
            if spare:
                self._spares[base] = (spare, None)
            return base, output.at
        if 2 * region.size >= node.size and base not in self._with_gaps:
            # Two buffers take turns, so that a time step is one pass and no copy.
            other = self._buffers[node] = spare or Buffer(base.size, f"{base.name}_next")
            if differs_in != region:
                self.calls += [_copy(node, base, gap, other, gap) for gap in region.gaps(node.size)]
            self._spares[other] = (base, region)
            return other, output.at
        staging, dense = Buffer(region.size * node.dtype.itemsize), Strided.dense(domain_of(node))
        afterwards.append(_copy(node, staging, dense, base, region))
        return staging, group.index_of(dense)


def _copy(node: Node, source: Buffer, read: Strided, target: Buffer, written: Strided) -> Call:
    axes = [axis for axis, extent in enumerate(read.shape) if extent != 1]
    read, written, dtype = read.take_axes(axes), written.take_axes(axes), node.dtype
    kernel = copy_kernel(dtype, read.shape, tuple(enumerate(read.strides)), tuple(enumerate(written.strides)), (0, 1))
    places = Place(source, read.offset * dtype.itemsize), Place(target, written.offset * dtype.itemsize)
    return Call(kernel, places, (node.origin,) if node.origin else ())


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
        return self._add(Value("load", node.dtype, offsets, slot, index.terms))

    def value(self, node: Node, index: Index) -> int:
        if (node, index) not in self._computed:
            if node.op == "empty":
                position = self._add(Value("const", node.dtype, literal=bytes(node.dtype.itemsize)))
            elif node.op == "param":
                param = Param(node.params[0], self.memory.graph.names.get(("param", node.params[0]), "given"))
                position = self._add(Value("const", node.dtype, slot=self._slot(param)))
            elif node.op != "const":
                position = self._load(node, index)
            elif node.value in _LITERALS:
                position = self._add(Value("const", node.dtype, literal=node.params[0]))
            else:
                position = self._add(Value("const", node.dtype, slot=self._slot(node.value)))
            self._computed[node, index] = position
        return self._computed[node, index]

    def compute(self, member: Member) -> None:
        node, index, operands, access = member
        args, dtype = tuple([self.value(*operand) for operand in operands]), node.dtype
        if node.op in ("view", "copy", "fresh", "check"):
            position = args[0]
        elif node.op == "gather":
            position = self._load(node.operands[0], access, args)
        elif node.op == "iota":
            position = self._add(Value("index", dtype, slot=self._slot(dtype.type(index.offset)), terms=index.terms))
        elif node.op == "stack":
            position = self._add(Value("choose", dtype, args, terms=access.terms, literal=access.offset))
        elif node.op == "scan":
            fold, axis = node.params
            own = sum(extent != 1 for extent in node.shape[:axis])
            position = self._add(Value("scan", dtype, args, terms=_flat(index), fold=fold, axes=(own,)))
        elif axes := self.group.reduced_axes.get((node, index)):
            value = Value("reduce", dtype, args, terms=_flat(index), axes=axes)
            if node.op == "gemm":
                position = self._add(value._replace(args=(self._add(Value("multiply", dtype, args)),), fold="add"))
            elif node.op == "topk":
                position = self._add(value._replace(op="topk", literal=node.params[0]))
            else:
                position = self._add(value._replace(fold=node.params[0]))
        elif node.op == "reduce":
            position = self._unrolled_fold(node, args)
        else:
            position = self._add(Value(node.op, dtype, args))
        self._computed[node, index] = position

    def _unrolled_fold(self, node: Node, args: tuple[int, ...]) -> int:
        fold = node.params[0]
        if fold == "add" and node.dtype.kind == "f":  # a sum of -0.0 is 0.0
            args = (self._add(Value("const", node.dtype, literal=bytes(node.dtype.itemsize))), *args)
        return reduce(lambda total, arg: self._add(Value(fold, node.dtype, (total, arg))), args)

    def store(self, node: Node, buffer: Buffer, index: Index, values: list[int]) -> None:
        terms, combine = index.terms, node.params[1] if node.op == "update" else ""
        if self.group.in_order:
            terms = tuple((axis, dict(terms).get(axis, 0)) for axis in self.group.axes)
        self._add(
            Value("store", node.dtype, tuple(values), self._place(buffer, index, node.dtype), terms, fold=combine)
        )

    def finish(self) -> Call:
        group = self.group
        kernel = Kernel(tuple(self._positions), tuple(group.extents), group.axes, group.unrolled, group.in_order)
        check = group.root.params[0] if group.root.op == "check" else None
        return Call(kernel, tuple(self._arguments), tuple(dict.fromkeys(self._origins())), check)

    def _origins(self) -> Iterator[Origin]:
        nodes = [member.node for member in reversed(self.group.members) if member.node.op != "view"]
        return (node.origin for node in nodes + [output.node for output in self.group.outputs] if node.origin)


def _flat(index: Index) -> tuple[tuple[int, int], ...]:
    """Terms that name the axes of `index` and move nowhere."""
    return tuple((axis, 0) for axis, _ in index.terms)
