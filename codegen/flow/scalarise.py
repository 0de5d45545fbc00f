"""Takes the statements on whole arrays apart into loops over their elements. Those on small arrays need no loop.

    before                                  after
    y[1:] = x[:-1] * a                      for k in 0..n-1:
    total = reduce(add, y)                      y[1 + k] = x[k] * a
                                            total = 0
                                            for k in 0..n:
                                                total = total + y[k]

A value that reads what its statement overwrites goes through a temporary array first.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import Protocol

from ..graph import ops
from ..graph.dtypes import FLOAT32, FLOAT64
from ..graph.nodes import Node
from ..graph.primitive import Primitive
from ..graph.sizes import hint, is_same, smaller
from ..graph.strided import Shape, Strided, dense_strides
from .ir import Assign, Block, Extract, If, Loop, Memory, Move, Store, blocks_of, memory_in, reached
from .values import Values

# An array of this many elements or fewer gets straight-line code, and so stays in registers.
_MOST_UNROLLED = 16
_GROUP = 4  # rows of a matrix product

Point = tuple[int, ...]
Memo = dict[tuple[Node, Point], Node]


class Listener(Protocol):
    """Learns which scalars stand for which operations on arrays, so that their conditions can still be reported."""

    def add_element(self, array: Node, element_of: Callable[[Node], Node]) -> None: ...
    def step_of(self, fold: Node, step: Node) -> Node: ...


def scalarise(values: Values, listener: Listener, groups_rows: bool = False) -> None:
    """Rewrites a region. With `groups_rows`, a matrix product works on several rows at once, which suits a CPU."""
    _Scalariser(values, listener, groups_rows).rewrite(values.body)


def _is_small(shape: Shape) -> bool:
    size = Strided.dense(shape).size
    return type(size) is int and size <= _MOST_UNROLLED


def _position(view: Strided, point: Point) -> int:
    return view.offset + sum(index * stride for index, stride in zip(point, view.strides, strict=True))


def _size_of(array: Node) -> int | None:
    return None if array.params[0].is_pointer else array.size


class _Scalariser:
    def __init__(self, values: Values, listener: Listener, groups_rows: bool) -> None:
        self.values, self.graph, self.listener, self.groups_rows = values, values.graph, listener, groups_rows

    def rewrite(self, block: Block) -> None:
        values, statements = self.values, list(block)
        block.clear()
        for statement in statements:
            with values.inside(block):
                values.side_exit = None
                if isinstance(statement, Assign):
                    self.graph.origin = statement.origin
                    self._assign(statement._replace(value=self._with_scans_stored(statement.value)))
                elif isinstance(statement, Extract):
                    self.graph.origin = statement.origin
                    found = self._element(self._with_scans_stored(statement.value), (), {})
                    block.append(Move([(statement.target, found)], []))
                else:
                    block.append(statement)
            counted = [statement] if isinstance(statement, Loop) and statement.counter else []
            values.loops += counted
            for inner in blocks_of(statement):
                self.rewrite(inner)
            del values.loops[len(values.loops) - len(counted) :]

    # Statements

    def _assign(self, statement: Assign) -> None:
        value, offsets, only = statement.value, statement.offsets, statement.only
        only = only and self._stored(self._with_scans_stored(only))
        if offsets:
            offsets = self._with_scans_stored(offsets)
            value, offsets = (self._stored(x) if x.shape else self._element(x, (), {}) for x in (value, offsets))
        elif not (statement.is_first or _is_small(statement.at.shape) or self._is_in_step(statement)):
            value = self._stored(value)
        self._fill(statement._replace(value=value, offsets=offsets, only=only))

    def _is_in_step(self, statement: Assign) -> bool:
        """Says whether each element of the value reads no other element of the target than the one that it replaces."""
        target: Memory = statement.array.params[0]
        reads: set[Node] = set()  # the nodes that depend on the target
        for node in reached([statement.value], self.values.scalars):
            if (memory := memory_in(node)) and memory.roots() & target.roots():
                reads.add(node)
                if memory is not target:
                    return False
            elif not reads.isdisjoint(node.operands):
                reads.add(node)
                is_moved = node.op is ops.VIEW and node.operands[0] is statement.array
                if not (node.op.is_elementwise or (is_moved and is_same(node.params[0], statement.at))):
                    return False
        is_read_whole = statement.array is statement.value or any(
            node.op.is_elementwise and statement.array in node.operands for node in reads
        )
        return not is_read_whole or is_same(Strided.dense(statement.array.shape), statement.at)

    def _stored(self, node: Node) -> Node:
        array = self.values.allocated(node)
        self._fill(Assign(array, Strided.dense(node.shape), node))
        return array

    def _fill(self, statement: Assign) -> None:
        values, (array, at, value, offsets, combine, only) = self.values, statement[:6]

        def store(point: Point, element: Node) -> None:
            flat = _position(at, point) + (values.size_of(self._element(offsets, point, {})) if offsets else 0)
            access = values.access(array.params[0], _size_of(array), flat)
            if type(at.offset) is int and not offsets and len(point) > 1:
                access = access._replace(layout=at, subscripts=point)
            combined = values.op(combine, values.load(access), element) if combine else element
            stores: Block = [Store(access, combined)]
            values.block += [If(self._element(only, point, {}), stores, [])] if only else stores

        product_node = value.operands[0] if value.op is ops.COPY else value
        if self.groups_rows and statement.is_first and product_node.op is ops.GEMM and len(at.shape) == 2:
            return self._multiply_by_groups(product_node, store)
        # The parts of a complex number share most of their work, so they are written out like a small array.
        has_parts = product_node.op is ops.STACK and product_node.params[0] == len(at.shape) - 1 and not offsets
        looped = 0 if _is_small(at.shape) else len(at.shape) - (has_parts and _is_small(at.shape[-1:]))
        outer = Strided(at.shape[:looped], tuple(map(hint, at.strides[:looped])))
        with self._over(outer.shape, range(looped) if offsets else outer.memory_order()) as start:
            memo: Memo = {}
            points = [(*start, *rest) for rest in product(*map(range, at.shape[looped:]))]
            for point, element in [(p, self._element(value, p, memo)) for p in points]:  # all is read first
                store(point, element)

    def _multiply_by_groups(self, node: Node, store: Callable[[Point, Node], None]) -> None:
        """Stores a product of two matrices. The sums of a group of rows share their loads, and overlap their additions.

        If the rows do not fill the last group, it repeats the last of them.
        """
        values, (left, right), (rows, columns), step_of = self.values, node.operands, node.shape, self.listener.step_of
        totals = [values.local(FLOAT64, "total") for _ in range(_GROUP)]
        with values.counting((rows + _GROUP - 1) // _GROUP) as group, values.counting(columns) as column:
            group.is_independent = column.is_independent = True
            members = [smaller(_GROUP * group.symbol + number, rows - 1) for number in range(_GROUP)]
            values.block.append(Move([(total, self.graph.const(0, FLOAT64)) for total in totals], []))
            with values.counting(left.shape[1]) as inner:
                shared, sums = self._element(right, (inner.symbol, column.symbol), {}), []
                for row, total in zip(members, totals, strict=True):
                    term = step_of(node, values.op(ops.MULTIPLY, self._element(left, (row, inner.symbol), {}), shared))
                    sums.append((total, step_of(node, values.op(ops.ADD, total, values.cast(term, FLOAT64)))))
                values.block.append(Move(sums, []))
            for row, total in zip(members, totals, strict=True):
                store((row, column.symbol), step_of(node, values.cast(total, node.dtype)))

    @contextmanager
    def _over(self, shape: Shape, order: Sequence[int]) -> Iterator[Point]:
        """Opens a loop for each of these axes, the outermost first, and gives the point that they are at."""
        if not order:
            yield (0,) * len(shape)
        elif is_same(shape[order[0]], 1):
            with self._over(shape, order[1:]) as point:
                yield point
        else:
            with self.values.counting(shape[order[0]]) as loop, self._over(shape, order[1:]) as point:
                yield (*point[: order[0]], loop.symbol, *point[order[0] + 1 :])

    def _with_scans_stored(self, root: Node) -> Node:
        made: dict[Node, Node] = {}
        for node in reached([root], self.values.scalars):
            if not made.keys().isdisjoint(node.operands):
                made[node] = self.graph.rebuild(node, tuple(made.get(x, x) for x in node.operands))
            if node.op is ops.SCAN:
                made[node] = self._scanned(made.get(node, node))
        return made.get(root, root)

    def _scanned(self, node: Node) -> Node:
        values, (source,), (fold, axis), shape = self.values, node.operands, node.params, node.shape
        array, total = values.allocated(node), values.local(node.dtype, "total")
        with self._over(shape, [a for a in range(len(shape)) if a != axis]) as outer:
            values.block.append(Move([(total, self.graph.const(0, node.dtype))], []))
            with values.counting(shape[axis]) as loop:
                point = (*outer[:axis], loop.symbol, *outer[axis + 1 :])
                item, is_first = self._element(source, point, {}), values.op(ops.EQUAL, values.node_of(loop.symbol), 0)
                value = values.op(ops.WHERE, is_first, item, self.listener.step_of(node, values.op(fold, total, item)))
                place = values.access(array.params[0], node.size, _position(Strided.dense(shape), point))
                values.block += [Store(place, value), Move([(total, value)], [])]
        return array

    # Elements

    def _element(self, node: Node, point: Point, memo: Memo) -> Node:
        """Gives the scalar at this point of an array. What that needs from memory is loaded now."""
        if node in self.values.scalars:
            return node
        point = point if node.shape else ()
        if (node, point) not in memo:
            memo[node, point] = self._new_element(node, point, memo)
            self.values.scalars.add(memo[node, point])
            self.listener.add_element(node, lambda other: self._element(other, point, memo))
        return memo[node, point]

    def _new_element(self, node: Node, point: Point, memo: Memo) -> Node:
        values, op = self.values, node.op
        if op is ops.MEMORY:
            return self._at(node, _position(Strided.dense(node.shape), point), memo)
        if op is ops.EMPTY:
            return self.graph.const(0, node.dtype)
        if op is ops.IOTA:
            return values.cast(values.node_of(point[0]), node.dtype)
        if not node.operands:
            return node
        if op is ops.VIEW:
            return self._viewed(node.operands[0], node.params[0], point, memo)
        if op is ops.GATHER:
            offset = values.size_of(self._element(node.operands[1], point, memo))
            return self._at(node.operands[0], _position(node.params[0], point) + offset, memo)
        if op is ops.STACK:
            (axis,) = node.params
            return self._picked(point[axis], list(node.operands), (*point[:axis], *point[axis + 1 :]), memo)
        if op is ops.REDUCE:
            return self._reduced(node, point, memo)
        if op is ops.ORDERED_SUM:
            return self._added_in_order(node, point, memo)
        if op is ops.GEMM:
            return self._multiplied(node, point, memo)
        operands = [self._element(operand, point, memo) for operand in node.operands]
        return operands[0] if op.only_moves else values.op(op, *operands, dtype=node.dtype)

    def _picked(self, which: int, options: list[Node], point: Point, memo: Memo) -> Node:
        if type(which) is int:
            return self._element(options[which], point, memo)
        values, chosen = self.values, self._element(options[0], point, memo)
        for number, option in enumerate(options[1:], 1):
            is_it = values.op(ops.EQUAL, values.node_of(which), number)
            chosen = values.op(ops.WHERE, is_it, self._element(option, point, memo), chosen)
        return chosen

    def _viewed(self, source: Node, view: Strided, point: Point, memo: Memo) -> Node:
        """Gives the element at a point of a view. A view that only moves and repeats axes needs no division."""
        if source.op is ops.MEMORY or not is_same(view.offset, 0):
            return self._at(source, _position(view, point), memo)
        own_axes = list(zip(dense_strides(source.shape), source.shape, strict=True))
        indices = [0] * len(source.shape)
        for index, extent, stride in zip(point, view.shape, view.strides, strict=True):
            if is_same(stride, 0) or is_same(index, 0):
                continue
            axes = [a for a, own in enumerate(own_axes) if is_same(own, (stride, extent)) and is_same(indices[a], 0)]
            if not axes:
                return self._at(source, _position(view, point), memo)
            indices[axes[0]] = index
        return self._element(source, tuple(indices), memo)

    def _at(self, source: Node, flat: int, memo: Memo) -> Node:
        """Gives the element at a flat position."""
        values, point = self.values, []
        if memory := memory_in(source):
            if (source, key := (flat, -1)) not in memo:
                memo[source, key] = values.load(values.access(memory, _size_of(source), flat))
            return memo[source, key]
        for stride in dense_strides(source.shape):
            if is_same(stride, 1) or type(flat) is type(stride) is int:
                point.append(flat // stride)
            else:
                point.append(values.size_of(values.op(ops.FLOOR_DIVIDE, *map(values.node_of, (flat, stride))), 0))
            flat -= point[-1] * stride
        return self._element(source, tuple(point), memo)

    def _reduced(self, node: Node, point: Point, memo: Memo) -> Node:
        (source,), (fold, axes) = node.operands, node.params

        def term(inner: Point, memo: Memo) -> Node:
            kept, folded = iter(point), iter(inner)
            whole = tuple(next(folded if axis in axes else kept) for axis in range(len(source.shape)))
            return self._element(source, whole, memo)

        return self._total(fold, node, tuple(source.shape[axis] for axis in axes), term, memo)

    def _added_in_order(self, node: Node, point: Point, memo: Memo) -> Node:
        values, (terms, start), axes = self.values, node.operands, node.params[1]
        total, kept = values.local(node.dtype, "total"), iter(point)
        values.block.append(Move([(total, self._element(start, point, memo))], []))
        with self._over(terms.shape, axes) as inner:
            whole = tuple(index if axis in axes else next(kept) for axis, index in enumerate(inner))
            step = self.listener.step_of(node, values.op(ops.ADD, total, self._element(terms, whole, {})))
            values.block.append(Move([(total, step)], []))
        return total

    def _multiplied(self, node: Node, point: Point, memo: Memo) -> Node:
        left, right = node.operands

        def term(inner: Point, memo: Memo) -> Node:
            first = self._element(left, (*point[:-1], *inner), memo)
            second = self._element(right, (*point[:-2], *inner, point[-1]), memo)
            return self.listener.step_of(node, self.values.op(ops.MULTIPLY, first, second))

        return self._total(ops.ADD, node, left.shape[-1:], term, memo)

    def _total(
        self, fold: Primitive, node: Node, shape: Shape, term: Callable[[Point, Memo], Node], memo: Memo
    ) -> Node:
        values, step_of = self.values, self.listener.step_of
        if _is_small(shape):
            total = self.graph.const(fold.identity(node.dtype), node.dtype)
            for inner in product(*map(range, shape)):
                total = step_of(node, values.op(fold, total, term(inner, memo)))
            return total
        # With no pairwise order, a float32 sum needs the wider total to be as accurate as NumPy's.
        dtype = FLOAT64 if node.dtype == FLOAT32 and fold is ops.ADD else node.dtype
        total = values.local(dtype, "total")
        values.block.append(Move([(total, self.graph.const(fold.identity(dtype), dtype))], []))
        with values.counting(shape[0]) as loop:

            def rest(inner: Point, memo: Memo) -> Node:
                return term((loop.symbol, *inner), memo)

            value = self._total(fold, node, shape[1:], rest, {}) if shape[1:] else rest((), {})
            values.block.append(Move([(total, step_of(node, values.op(fold, total, values.cast(value, dtype))))], []))
            loop.fold = total, fold
        return step_of(node, values.cast(total, node.dtype))
