"""Tracks the memory of statements that are being raised: its versions, and which iterations touch what.

Raising runs each statement for all iterations before the next. That is right unless a later statement, in an earlier
iteration, touches an element that an earlier statement touches in a later one, and one of the two writes it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations_with_replacement
from math import prod
from typing import NamedTuple

from ..flow.ir import Memory
from ..graph import ops
from ..graph.nodes import Graph, Node
from ..graph.sizes import is_same, larger, smaller
from ..graph.strided import Shape, Strided
from .lifted import Axes, Axis, Lifted, Refusal, extents_of


class Place(NamedTuple):
    """Holds some positions in each iteration: those of the first, and how far they move along each open axis."""

    at: Strided
    steps: dict[Axis, int]

    @property
    def axes(self) -> Axes:
        """Gives the axes along which it moves."""
        return tuple(axis for axis, step in self.steps.items() if not is_same(step, 0))

    def along(self, axes: Axes) -> Strided:
        """Gives the positions in all iterations along these axes."""
        steps = tuple(self.steps[axis] for axis in axes)
        return Strided(extents_of(axes) + self.at.shape, steps + self.at.strides, self.at.offset)

    def is_like(self, other: Place) -> bool:
        return self.axes == other.axes and is_same(self.along(self.axes), other.along(other.axes))


@dataclass(eq=False)
class Touch:
    """Stands for one read or write, in all iterations."""

    buffer: Buffer
    place: Place
    is_write: bool
    folded: Axes = ()  # along these it writes one total, and not once in each iteration


class Write(NamedTuple):
    touch: Touch
    value: Lifted
    before: tuple[Node, Node | None]  # the buffer's contents and version

    @property
    def place(self) -> Place:
        return self.touch.place


@dataclass(eq=False)
class Buffer:
    memory: Memory
    contents: Node
    version: Node | None  # the last in the chain of in-place updates
    axes: Axes = ()  # those that were open when it was allocated; each iteration has its own part
    is_window: bool = False  # it is only the stretch of its memory that is touched
    start: int = 0  # of a window, in its memory
    given: Node | None = None  # the input, if the memory was there before
    masked: set[Node] = field(default_factory=set)  # the updates that leave alone what others may write
    last: Write | None = None
    reads: list[Lifted] = field(default_factory=list)  # of the present version

    @property
    def is_written(self) -> bool:
        return self.contents is not self.given

    def steps_for(self, axes: Iterable[Axis]) -> dict[Axis, int]:
        """Gives the distance between the parts of two iterations, along each axis."""
        strides = dict(zip(self.axes, Strided.dense(self.contents.shape).strides, strict=False))
        return {axis: strides.get(axis, 0) for axis in axes}

    def updatable(self, graph: Graph) -> Node:
        """Gives the contents as a version that an update may overwrite."""
        node = self.contents
        if node is self.version:
            return node
        if self.given and self.version:
            return graph.update(self.version, Strided.dense(node.shape), node)
        return graph.empty(node.shape, node.dtype) if node.op is ops.EMPTY else graph.fresh(node)

    def before_write(self, graph: Graph) -> None:
        """Pins the time of each read so far, whose uses may come after the write."""
        for read in self.reads:
            read.node = graph.settled(read.node)
        self.reads = []

    def write(self, graph: Graph, at: Strided, node: Node, only: Node | None) -> None:
        if not (only or self.is_window) and at.covers(self.contents.size):
            self.contents = graph.reshape(graph.view(node, at.inverse()), self.contents.shape)
            return
        base, order = self.updatable(graph), at.memory_order()
        at, node = at.take_axes(order), graph.transpose(node, order)
        if only:  # fuse/calls.py makes a masked store of just this form
            node = graph.apply(ops.WHERE, graph.transpose(only, order), node, graph.view(base, at))
        self.contents = self.version = graph.update(base, at, node)
        self.masked.update([self.version] if only else [])


def new_buffer(graph: Graph, memory: Memory, axes: Axes, shape: Shape) -> Buffer:
    node = graph.empty(extents_of(axes) + shape, memory.dtype)
    return Buffer(memory, node, node, axes)


def require_independence(touches: list[Touch]) -> None:
    """Refuses, naming the loop, unless its iterations can be interleaved. The touches are in the order written."""
    nests: defaultdict[tuple[Buffer, Axis], list[Touch]] = defaultdict(list)
    for touch in (touch for touch in touches if touch.place.steps):
        nests[touch.buffer, next(iter(touch.place.steps))].append(touch)
    for nest in nests.values():
        for first, second in combinations_with_replacement(nest, 2):
            if (first.is_write or second.is_write) and (axis := _crossed_along(first, second)):
                raise Refusal(axis.loop)


def _crossed_along(first: Touch, second: Touch) -> Axis | None:
    """Finds an axis along which the second may touch, in an earlier iteration, what the first does in a later one."""
    ours, theirs = tuple(first.place.steps), tuple(second.place.steps)
    for depth, (axis, other) in enumerate(zip(ours, theirs, strict=False)):
        if axis is not other:
            return None
        step = first.place.steps[axis]
        if not is_same(step, second.place.steps[axis]):
            are_apart = _are_apart(first.place.along(ours[depth:]), second.place.along(theirs[depth:]))
            return None if are_apart or _are_mirrored(first.place, second.place, depth) else axis
        shape, strides, offset = first.place.along(ours[depth:])
        later = Strided((shape[0] - 1, *shape[1:]), strides, offset + step)
        is_one_total = first is second and axis in first.folded
        if not is_one_total and not _are_apart(later, second.place.along(theirs[depth + 1 :])):
            return axis
    return None


def _are_mirrored(first: Place, second: Place, depth: int) -> bool:
    """Says whether they are `c[a, b]` and `c[b, a]` over a triangle, which meet only within one iteration."""
    shared = [axis for axis in list(first.steps)[depth:] if axis in second.steps]
    if len(shared) != 2 or shared[1].beside is not shared[0] or first.at.shape or second.at.shape:
        return False
    if any(axis.age > shared[1].age for axis in first.axes + second.axes):
        return False
    outer, inner = shared
    down, across, lag = first.steps[outer], first.steps[inner], outer.first - inner.first
    side = larger(outer.first + outer.extent, inner.first + inner.extent) - smaller(outer.first, inner.first)
    expected = across, down, first.at.offset + lag * (across - down)
    is_swapped = is_same((second.steps[outer], second.steps[inner], second.at.offset), expected)
    return is_swapped and down > 0 and across > 0 and (down >= side * across or across >= side * down)


def _are_apart(first: Strided, second: Strided) -> bool:
    return is_same(prod(first.shape + second.shape), 0) or first.is_disjoint(second)
