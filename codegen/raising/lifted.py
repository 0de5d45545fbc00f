"""Represents a value of a loop's body, for all of the loop's iterations at once.

Each loop that is raised becomes an *axis*. A *lifted* value has the axes that it varies along, and then its own shape.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from ..flow.ir import Loop
from ..graph import ops
from ..graph.marks import Mark
from ..graph.nodes import Graph, Node
from ..graph.primitive import Primitive
from ..graph.strided import Shape, Strided, dense_strides


class Refusal(Exception):
    """Signals that the statements cannot be raised; or that they might be, if the loop it names were unrolled."""

    def __init__(self, loop: Loop | None = None) -> None:
        self.loop = loop


@dataclass(eq=False)
class Axis:
    loop: Loop
    extent: int
    first: int  # the value of the counter at the start, as a size
    # A loop over a triangle goes over the whole rectangle. These are its outer axis, and where it really runs.
    beside: Axis | None = None
    is_run: Lifted | None = None
    age: int = field(default_factory=count().__next__)


Axes = tuple[Axis, ...]  # the outermost first


@dataclass(eq=False)
class Lifted:
    node: Node
    axes: Axes = ()
    op: Primitive | None = None
    parts: tuple[Lifted, ...] = ()  # what it is computed from
    marks: list[Mark] = field(default_factory=list)
    touch: Any = None  # if it was read from memory: where and when
    carried_by: Loop | None = None  # it stands for what the previous iteration left in a local, which is not known
    age: int = field(default_factory=count().__next__)

    @property
    def shape(self) -> Shape:
        return self.node.shape[len(self.axes) :]


# The branches that lead to a statement: each condition, and the truth that it has there.
Path = tuple[tuple[Lifted, bool], ...]


def within_triangle(axes: Axes) -> Path:
    return tuple((axis.is_run, True) for axis in axes if axis.is_run)


def extents_of(axes: Axes) -> Shape:
    return tuple(axis.extent for axis in axes)


def axes_of(values: Iterable[Lifted]) -> Axes:
    return tuple(sorted({axis for value in values for axis in value.axes}, key=lambda axis: axis.age))


def ancestry(roots: Iterable[Lifted]) -> Iterator[Lifted]:
    """Gives the values and all that they are computed from, each once."""
    pending = list(dict.fromkeys(roots))
    seen = set(pending)
    for value in pending:
        yield value
        pending += (new := [part for part in dict.fromkeys(value.parts) if part not in seen])
        seen.update(new)


def spread(graph: Graph, value: Lifted, axes: Axes, shape: Shape) -> Node:
    """Gives the value along all these axes, with this shape of its own, which it has or is a single element for."""
    strides = dense_strides(value.node.shape)
    along, own = dict(zip(value.axes, strides, strict=False)), strides[len(value.axes) :] or (0,) * len(shape)
    return graph.view(value.node, Strided(extents_of(axes) + shape, (*(along.get(axis, 0) for axis in axes), *own)))


def applied(graph: Graph, op: Primitive, parts: Sequence[Lifted], dtype: Any = None) -> Lifted:
    """Gives an element-wise operation on lifted values."""
    axes, shape = axes_of(parts), max((part.shape for part in parts), key=len)
    operands = [spread(graph, part, axes, shape) if part.node.shape else part.node for part in parts]
    return Lifted(graph.apply(op, *operands, dtype=dtype), axes, op, tuple(parts))


def _arms(value: Lifted, condition: Lifted) -> tuple[Lifted, ...]:
    """Gives the value where the condition holds, and where it does not."""
    return value.parts[1:] if value.op is ops.WHERE and value.parts[0] is condition else (value, value)


def on_path(value: Lifted, path: Path) -> Lifted:
    """Leaves out the choices that the path has made already."""
    for condition, truth in path:
        value = _arms(value, condition)[not truth]
    return value


def merged(graph: Graph, new: Lifted, old: Lifted, path: Path) -> Lifted:
    """Gives the value that is `new` on the path, and `old` everywhere else."""
    if not path:
        return new
    (condition, truth), arms = path[0], list(_arms(old, path[0][0]))
    arms[not truth] = merged(graph, new, arms[not truth], path[1:])
    return applied(graph, ops.WHERE, [condition, *arms])


def truth_of(graph: Graph, path: Path) -> Lifted:
    """Gives the boolean that holds on the path, which must have a branch."""
    first, *others = (test if truth else applied(graph, ops.INVERT, [test]) for test, truth in path)
    for other in others:
        first = applied(graph, ops.BITWISE_AND, [first, other])
    return first
