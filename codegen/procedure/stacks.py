"""Where reverse mode keeps what its backward sweep needs: one stack for floats, and one for all else."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..flow.ir import Access, Memory
from ..graph import ops
from ..graph.dtypes import FLOAT64, INT64, DType
from ..graph.nodes import Node
from .records import Writer


class Stacks:
    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self._floats, self._others = Memory("saved", FLOAT64), Memory("path", INT64)
        self._tops = {stack: writer.local(INT64, f"{stack.name}_top") for stack in (self._floats, self._others)}
        self.tops = list(self._tops.values())
        writer.move(*((top, 0) for top in self.tops))

    def _for(self, dtype: DType) -> Memory:
        return self._floats if dtype.kind == "f" else self._others

    def _shares(self, frame: Sequence[Node]) -> Iterator[tuple[Memory, Node, list[Node]]]:
        for stack, top in self._tops.items():
            if own := [node for node in frame if self._for(node.dtype) is stack]:
                yield stack, top, own

    def _slots(self, frame: Sequence[Node], count: Node | int, turn: Node | int) -> Iterator[tuple[Node, Access]]:
        """Of one of `count` frames above the tops. Their values lie side by side, as vector lanes want them."""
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

    def push_array(self, memory: Memory, size: Node) -> None:
        writer, top = self.writer, self._tops[stack := self._for(memory.dtype)]
        writer.allocate(stack, writer.add(top, size), keeps_contents=True)
        writer.copy(stack, top, memory, 0, size)
        writer.move((top, writer.add(top, size)))

    def pop_array(self, memory: Memory, size: Node) -> None:
        writer, top = self.writer, self._tops[stack := self._for(memory.dtype)]
        writer.move((top, writer.op(ops.SUBTRACT, top, size)))
        writer.copy(memory, 0, stack, top, size)
