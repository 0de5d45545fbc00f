"""Keeps what the backward sweep of reverse mode needs, on stacks with one dtype each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..flow.ir import Access, Memory
from ..graph import ops
from ..graph.dtypes import FLOAT64, INT64, DType
from ..graph.nodes import Node
from .kernels import Place
from .records import Writer


class Stacks:
    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self._stacks: dict[DType, Place] = {}  # each with its top

    @property
    def tops(self) -> list[Node]:
        return [top for _, top in self._stacks.values()]

    def _for(self, dtype: DType) -> Place:
        if dtype not in self._stacks:
            name = "saved" if dtype.kind == "f" else "path"
            self._stacks[dtype] = Memory(name, dtype), self.writer.local(INT64, f"{name}_top")
        return self._stacks[dtype]

    def _shares(self, frame: Sequence[Node]) -> Iterator[tuple[Memory, Node, list[Node]]]:
        """Parts a frame between just two stacks: one for its floats, and one for all else."""
        for dtype in (FLOAT64, INT64):
            if own := [node for node in frame if (node.dtype.kind == "f") == (dtype.kind == "f")]:
                yield *self._for(dtype), own

    def _slots(self, frame: Sequence[Node], count: Node | int, turn: Node | int) -> Iterator[tuple[Node, Access]]:
        """Gives the slots of one of `count` frames above the tops. Their values lie side by side, for vector lanes."""
        writer = self.writer
        for stack, top, own in self._shares(frame):
            for slot, node in enumerate(own):
                yield node, writer.at(stack, writer.add(top, writer.times(count, slot), turn))

    def make_room(self, frame: Sequence[Node], count: Node | int) -> None:
        for stack, top, own in self._shares(frame):
            self.writer.allocate(stack, self.writer.add(top, self.writer.times(count, len(own))), keeps_contents=True)

    def shift(self, frame: Sequence[Node], count: Node | int, sign: int) -> None:
        writer = self.writer
        writer.move(
            *((top, writer.add(top, writer.times(count, sign * len(own)))) for _, top, own in self._shares(frame))
        )

    def write(self, frame: Sequence[Node], count: Node | int, turn: Node | int) -> None:
        for node, access in self._slots(frame, count, turn):
            self.writer.store(access, node)

    def read(self, frame: Sequence[Node], count: Node | int, turn: Node | int) -> None:
        self.writer.move(*[(node, self.writer.load(access)) for node, access in self._slots(frame, count, turn)])

    def push(self, frame: Sequence[Node]) -> None:
        self.make_room(frame, 1)
        self.write(frame, 1, 0)
        self.shift(frame, 1, 1)

    def pop(self, frame: Sequence[Node]) -> None:
        self.shift(frame, 1, -1)
        self.read(frame, 1, 0)

    def push_array(self, dtype: DType, size: Node) -> Place:
        """Gives the place where the caller is to put the array."""
        writer, (stack, top), start = self.writer, self._for(dtype), self.writer.local(INT64)
        writer.allocate(stack, writer.add(top, size), keeps_contents=True)
        writer.move((start, top), (top, writer.add(top, size)))
        return stack, start

    def pop_array(self, dtype: DType, size: Node) -> Place:
        """Gives the place where the array lies until the next push."""
        writer, (stack, top), start = self.writer, self._for(dtype), self.writer.local(INT64)
        writer.move(*((local, writer.op(ops.SUBTRACT, top, size)) for local in (start, top)))
        return stack, start
