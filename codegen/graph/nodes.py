"""Defines immutable, interned nodes and the graph that holds them in program order. `ops` lists their kinds."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from . import ops
from .dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT64, DType
from .primitive import Primitive, primitive
from .sizes import Size, heuristic, hint, is_changing, is_same, mapped
from .strided import Shape, Strided, is_equal

# An axis this short is unrolled, and its extent is a constant of the kernel.
TINY_EXTENT = 4
_LARGE_BYTES = 1 << 20
_RECENT = 8  # nodes


class Origin(NamedTuple):
    """Stands for a line of the user's code."""

    file: str
    line: int
    text: str = ""


class Ranking(NamedTuple):
    """Says which k elements of a row come first."""

    k: int
    smallest_first: bool
    nan_first: bool = False
    later_ties_first: bool = False
    is_sorted: bool = True  # otherwise they keep the order that they have in the row


@heuristic
def is_tiny(extent: int) -> bool:
    return extent <= TINY_EXTENT


@heuristic
def is_blocked_product(dtype: DType, rows: int, terms: int, columns: int) -> bool:
    """Says whether a product is worth packing. Others are sums of products, which fuse with their neighbours."""
    return (
        dtype in (FLOAT32, FLOAT64) and not any(map(is_tiny, (rows, terms, columns))) and rows * terms * columns >= 2048
    )


class Node:
    __slots__ = ("dtype", "op", "operands", "origin", "params", "shape", "size", "time")

    def __init__(
        self,
        op: Primitive,
        operands: tuple[Node, ...],
        params: tuple[Any, ...],
        dtype: DType,
        shape: Shape,
        origin: Origin | None,
        time: int,
    ) -> None:
        self.op = op
        self.operands = operands
        self.params = params
        self.dtype = dtype
        self.shape = shape
        self.size = prod(shape)
        self.origin = origin
        self.time = time

    @property
    def value(self) -> Any:
        """Gives the NumPy scalar of a `const` node; None for any other."""
        return np.frombuffer(self.params[0], self.dtype)[0] if self.op is ops.CONST else None

    @property
    def changing_operands(self) -> tuple[Node, ...]:
        """Gives the operands that a derivative goes through."""
        return self.operands[: self.op.changing_operands]


Rewriter = Callable[["Graph", Node, tuple[Node, ...]], Node | None]


class Graph:
    """Builds nodes. `results` are returned in new arrays; `effects` are the commits and checks."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.results: list[Node] = []
        self.effects: list[Node] = []
        self.names: dict[tuple[Primitive, int], str] = {}  # of inputs and params, by op and slot
        self.origin: Origin | None = None  # given to new nodes
        self._interned: dict[Hashable, Node] = {}

    def add(
        self, op: Primitive, operands: tuple[Node, ...], params: tuple[Any, ...], dtype: DType, shape: Shape
    ) -> Node:
        if op.commutes and operands[0].time > operands[1].time:
            key = (op, (operands[1].time, operands[0].time), params, dtype, shape)
        else:
            key = (op, tuple([operand.time for operand in operands]), params, dtype, shape)  # type: ignore[assignment]
        node = self._interned.get(key)
        if node is None:
            node = self._interned[key] = Node(op, operands, params, dtype, shape, self.origin, len(self.nodes))
            self.nodes.append(node)
            if op.is_effect:
                self.effects.append(node)
        return node

    def structure(self) -> str:
        """Gives a text that two graphs share exactly when they compute the same thing in the same way."""
        lines = [
            f"{n.time} {n.op.name} {[x.time for x in n.operands]} {n.params} {n.dtype.char} {n.shape}"
            for n in self.live_nodes()
        ]
        return "\n".join([*lines, str([node.time for node in self.results])])

    def bound(self, binding: Callable[[Size], int]) -> Graph:
        """Gives the graph with other sizes, or with numbers for them."""

        def build(graph: Graph, node: Node, operands: tuple[Node, ...]) -> Node:
            return graph.add(node.op, operands, mapped(binding, node.params), node.dtype, mapped(binding, node.shape))

        return self.rewritten(build)

    def const(self, value: Any, dtype: DType) -> Node:
        return self.add(ops.CONST, (), (dtype.type(value).tobytes(),), dtype, ())

    def empty(self, shape: Shape, dtype: DType) -> Node:
        return self.add(ops.EMPTY, (), (len(self.nodes),), dtype, shape)

    def iota(self, extent: int, dtype: DType) -> Node:
        return self.add(ops.IOTA, (), (), dtype, (extent,))

    def number(self, size: int) -> Node:
        """Gives a size as a value. A constant would pin it, where a place in a count does not."""
        return (
            self.view(self.iota(size + 1, INT64), Strided((), (), size))
            if type(size) is Size
            else self.const(size, INT64)
        )

    def fresh(self, node: Node) -> Node:
        return self.add(ops.FRESH, (node,), (len(self.nodes),), node.dtype, node.shape)

    def apply(self, op: Primitive | str, *operands: Node, dtype: DType | None = None) -> Node:
        op = primitive(op)
        if dtype is None:
            dtype = BOOL if op.compares else operands[op is ops.WHERE].dtype
        shape: Shape = ()
        for operand in operands:
            shape = shape or operand.shape
        return self.add(op, operands, (), dtype, shape)

    def cast(self, node: Node, dtype: DType) -> Node:
        if node.dtype == dtype:
            return node
        if FLOAT16 in (node.dtype, dtype) and node.dtype not in (FLOAT32, FLOAT64) and dtype != FLOAT32:
            return self.cast(self.cast(node, FLOAT32), dtype)
        if dtype == BOOL:
            return self.apply("not_equal", node, self.const(0, node.dtype))
        if node.dtype == BOOL:
            return self.apply("where", node, self.const(1, dtype), self.const(0, dtype))
        if node.dtype.kind == "f" and dtype.kind == "u" and dtype.itemsize >= 4:
            # A negative number wraps around in NumPy on x86, where the direct conversion would saturate.
            wrapped = self.cast(self.cast(node, INT64), dtype)
            if dtype.itemsize == 4:
                return wrapped
            is_negative = self.apply("less", node, self.const(0, node.dtype))
            return self.apply("where", is_negative, wrapped, self.apply("cast", node, dtype=dtype))
        return self.apply("cast", node, dtype=dtype)

    def view(self, node: Node, view: Strided) -> Node:
        if view.size == 0:
            return self.empty(view.shape, node.dtype)
        # An old excerpt keeps its place in time, or all of its base would have to wait for this use.
        while not (is_excerpt(node) and len(self.nodes) - node.time > _RECENT) and (inner := _look_through(node, view)):
            node, view = inner
        if node.op is ops.MEMORY and is_changing(view, node.shape):  # a comparison would add a check
            if is_same(view, Strided.dense(node.shape)):
                return node
        elif view.is_dense() and is_equal(view.shape, node.shape) and view.offset == 0:
            return node
        if 1 in view.shape:
            view = view.broadcast_to(view.shape)  # the stride of a single element says nothing
        return self.add(ops.VIEW, (node,), (view,), node.dtype, view.shape)

    def broadcast(self, node: Node, shape: Shape) -> Node:
        return node if is_equal(node.shape, shape) else self.view(node, Strided.dense(node.shape).broadcast_to(shape))

    def reshape(self, node: Node, shape: Shape) -> Node:
        return node if is_equal(node.shape, shape) else self.view(node, Strided.dense(shape))

    def transpose(self, node: Node, axes: Sequence[int]) -> Node:
        return self.view(node, Strided.dense(node.shape).take_axes(axes))

    def stack(self, nodes: Sequence[Node], axis: int) -> Node:
        shape = nodes[0].shape
        return self.add(ops.STACK, tuple(nodes), (axis,), nodes[0].dtype, (*shape[:axis], len(nodes), *shape[axis:]))

    def reduce(self, op: Primitive, node: Node, axes: Sequence[int]) -> Node:
        shape = tuple(extent for axis, extent in enumerate(node.shape) if axis not in axes)
        return self.add(ops.REDUCE, (node,), (op, tuple(sorted(axes))), node.dtype, shape)

    def ordered_sum(self, terms: Node, start: Node, axes: Sequence[int]) -> Node:
        shape = tuple(extent for axis, extent in enumerate(terms.shape) if axis not in axes)
        operands = (terms, self.broadcast(start, shape))
        return self.add(ops.ORDERED_SUM, operands, (ops.ADD, tuple(sorted(axes))), terms.dtype, shape)

    def scan(self, op: Primitive, node: Node, axis: int) -> Node:
        return self.add(ops.SCAN, (node,), (op, axis), node.dtype, node.shape)

    def gemm(self, left: Node, right: Node, *reach: Node) -> Node:
        return self.add(ops.GEMM, (left, right, *reach), (), left.dtype, (*left.shape[:-1], right.shape[-1]))

    def topk(self, node: Node, ranking: Ranking) -> Node:
        return self.add(ops.TOPK, (node,), (ranking,), INT64, (*node.shape[:-1], ranking.k, 2))

    def gather(self, node: Node, view: Strided, offsets: Node) -> Node:
        source = self.fresh(node) if node.op is ops.PARAM else node
        return self.add(ops.GATHER, (source, offsets), (view,), node.dtype, view.shape)

    def update(self, base: Node, view: Strided, value: Node) -> Node:
        return self.add(ops.UPDATE, (base, value), (view, None), base.dtype, base.shape)

    def scatter(self, base: Node, view: Strided, value: Node, offsets: Node, combine: Primitive | None) -> Node:
        operands = (base, self.apply("copy", value), self.apply("copy", offsets))
        return self.add(ops.UPDATE, operands, (view, combine), base.dtype, base.shape)

    def settled(self, node: Node) -> Node:
        """Gives the node's present value, which later writes to the memory under it must not change."""
        source = node
        while source.op is ops.VIEW:
            source = source.operands[0]
        return self.apply("copy", node) if source.op.is_memory and source.op not in (ops.PARAM, ops.EMPTY) else node

    def live_nodes(self) -> list[Node]:
        """Gives what the results and effects need, in program order."""
        return self.needed_by([*self.results, *self.effects])

    def needed_by(self, roots: Iterable[Node]) -> list[Node]:
        needed = set(roots)
        for node in reversed(self.nodes):
            if node in needed:
                needed.update(node.operands)
        return [node for node in self.nodes if node in needed]

    def rewritten(self, build: Rewriter, order: Sequence[Node] = (), made: dict[Node, Node] | None = None) -> Graph:
        """Gives a new graph in which `build(graph, node, new operands)` stands for each live node.

        A node for which that gives None stays as it is. `made` is filled in with what stands for each node so far.
        """
        graph, new = Graph(), {} if made is None else made
        graph.names = self.names
        for node in order or self.live_nodes():
            graph.origin, operands = node.origin, tuple([new[operand] for operand in node.operands])
            new[node] = build(graph, node, operands) or graph.rebuild(node, operands)
        graph.results = [new[node] for node in self.results]
        return graph

    def rebuild(self, node: Node, operands: tuple[Node, ...]) -> Node:
        """Makes a node like one of another graph, on operands of this one."""
        params = (len(self.nodes),) if node.op.is_unique else node.params
        return self.add(node.op, operands, params, node.dtype, node.shape)


def stack_maps(node: Node) -> tuple[Strided, Strided]:
    """Gives two maps from a position in a `stack`: to the operand that holds it, and to its place there."""
    (axis,) = node.params
    inner = Strided.dense(node.operands[0].shape).strides
    which = tuple(int(a == axis) for a in range(len(node.shape)))
    return Strided(node.shape, which), Strided(node.shape, (*inner[:axis], 0, *inner[axis:]))


def viewed(node: Node) -> tuple[Node, Strided]:
    """Gives what the node is a view of, and which view; it may be all of itself."""
    return (node.operands[0], node.params[0]) if node.op is ops.VIEW else (node, Strided.dense(node.shape))


def is_excerpt(node: Node) -> bool:
    """Says whether it is a view of a small part of a large temporary, where NumPy may have a copy."""
    if node.op is not ops.VIEW or (base := node.operands[0]).op.is_given:
        return False
    return hint(base.size) > max(2 * hint(node.size), _LARGE_BYTES // base.dtype.itemsize)


def passes_change(node: Node, operand: Node) -> bool:
    """Says whether a small change in the operand moves the node. A float's bits count, since they can come back."""
    keeps_change = node.dtype.kind == "f" or node.op is ops.BITCAST or operand.dtype.kind != "f"
    return keeps_change and node.dtype != BOOL and not node.op.is_step and operand in node.changing_operands


def _look_through(node: Node, view: Strided) -> tuple[Node, Strided] | None:
    """Gives the same view as one of an operand of `node`, where the node only moves elements."""
    if node.op is ops.VIEW and (composed := view.through(node.params[0])):
        return node.operands[0], composed
    if node.op is ops.STACK:
        which, where = (view.through(part) for part in stack_maps(node))
        if which and where and not any(which.strides):
            return node.operands[which.offset], where
    return None
