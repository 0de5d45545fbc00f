"""Holds a kernel in the making: its axes, and the nodes that it computes at each index."""

from __future__ import annotations

from itertools import product
from math import prod
from typing import NamedTuple

from ..graph import ops
from ..graph.nodes import TINY_EXTENT, Node, stack_maps
from ..graph.sizes import heuristic, is_same, larger
from ..graph.strided import Shape, Strided, is_equal
from ..machine import CACHE_LINE, Machine
from .kernel import Axes, Terms

_MOST_UNROLLED, _MANY_FILLS = 16, 4
_WIDEST_ELEMENT = 8
# Rows enough for the threads. It is no function of their number, because it decides the order of sums.
_PARALLEL_ROWS = 16
_LARGEST_UNSHARED = 1 << 18


class Index(NamedTuple):
    """Holds a flat position in a node, as a function of a group's axes."""

    terms: Terms = ()
    offset: int = 0


class Nest(NamedTuple):
    """Holds the loops around a use, and the one of them that walks through memory in the shortest steps."""

    axes: Axes
    innermost: int | None


class Member(NamedTuple):
    node: Node
    at: Index
    operands: tuple[tuple[Node, Index], ...]
    access: Index = Index()  # where a gather reads, which operand a stack picks, or a product's column


class Output(NamedTuple):
    node: Node
    at: Index  # where it is stored
    operands: tuple[tuple[Node, Index], ...]  # the value, and the offsets of a scatter


@heuristic
def is_tiny_reduction(node: Node) -> bool:
    extents = [node.operands[0].shape[axis] for axis in node.params[1]]
    return all(extent <= TINY_EXTENT for extent in extents) and prod(extents) <= _MOST_UNROLLED


def domain_of(root: Node) -> Shape:
    """Gives the shape that a kernel ranges over to produce `root`."""
    shape: Shape = root.params[0].shape if root.op is ops.UPDATE else root.shape[: len(root.shape) - root.op.own_axes]
    return shape


def _is_one_of_many_fills(root: Node) -> bool:
    """Says whether it ends a chain of updates of one shape. Their kernel has work enough without unrolling."""
    chain = [root]
    while len(chain) < _MANY_FILLS and chain[-1].op is ops.UPDATE:
        chain.append(chain[-1].operands[0])
    return all(node.op is ops.UPDATE and is_same(node.params[0].shape, root.params[0].shape) for node in chain)


def _first_factors(product: Node) -> list[Strided]:
    """Maps a position in a `gemm` to those of the first term of its sum in the two operands, and of its reach."""
    left, right, *reach = (Strided.dense(operand.shape).strides for operand in product.operands)
    strides = [(*left[:-1], 0), (*right[:-2], 0, 1), *((*own, 0) for own in reach)]
    return [Strided(product.shape, own) for own in strides]


class Group:
    def __init__(self, root: Node, step: int, machine: Machine) -> None:
        self.machine = machine
        self.root = root
        self.step = step  # counted from the end of the program
        self.extents = [extent for extent in domain_of(root) if extent != 1]
        self.axes = tuple(range(len(self.extents)))
        self.in_order = root.op is ops.UPDATE and len(root.operands) == 3
        self.is_sequential = self.in_order or root.op.is_sequential
        self.unrolled = frozenset() if self.is_sequential or root.op.is_routine else self._tiny_axes()
        looped = [axis for axis in self.axes if axis not in self.unrolled]
        self.nest = Nest(frozenset(looped), looped[-1] if looped else None)
        self.levels = {self.nest.axes}  # a chain: each is a prefix of the result's loops
        self.nests = {self.nest.axes}  # also those of reductions
        self.members: list[Member] = []  # users before their operands
        self.outputs: list[Output] = []
        self.reduced_axes: dict[tuple[Node, Index], tuple[int, ...]] = {}
        self.demanded: set[Node] = set()
        self.weight = 0
        self.folded = 0  # the elements of the largest reduction within the innermost level
        self.is_full = False
        self.has_product = False  # then all else in the kernel is its epilogue
        self._inner_axes: dict[Axes, list[tuple[int, ...]]] = {}

    @heuristic
    def _tiny_axes(self) -> Axes:
        tiny: list[int] = []
        for axis in reversed(self.axes[-1:] if _is_one_of_many_fills(self.root) else self.axes):
            if self.extents[axis] <= TINY_EXTENT and self.size([*tiny, axis]) <= _MOST_UNROLLED:
                tiny.append(axis)
        return frozenset(tiny)

    def size(self, axes: Axes | list[int]) -> int:
        return prod(self.extents[axis] for axis in axes)

    def looped(self, index: Index) -> Axes:
        return frozenset([axis for axis, _ in index.terms]) - self.unrolled

    def copies(self, index: Index) -> int:
        return int(self.size([axis for axis, _ in index.terms if axis in self.unrolled]))

    def index_of(self, view: Strided) -> Index:
        """Gives `view`, which has the group's own shape, as an index over the group's axes."""
        strides = [stride for extent, stride in zip(view.shape, view.strides, strict=True) if extent != 1]
        return Index(tuple((axis, stride) for axis, stride in enumerate(strides) if stride), view.offset)

    def strided(self, index: Index) -> Strided:
        extents = tuple([self.extents[axis] for axis, _ in index.terms])
        return Strided(extents, tuple([stride for _, stride in index.terms]), index.offset)

    def through(self, index: Index, view: Strided) -> Index | None:
        mapped = self.strided(index).through(view)
        if mapped is None:
            return None
        terms = zip(index.terms, mapped.strides, strict=True)
        return Index(tuple([(axis, stride) for (axis, _), stride in terms if stride]), mapped.offset)

    def can_hoist(self, axes: Axes, nest: Nest) -> bool:
        """Says whether a value that varies along `axes` can be computed just once for each of its points."""
        if axes == nest.axes:
            return True
        is_prefix = axes <= self.nest.axes and all(axes <= level or level <= axes for level in self.levels)
        if self.has_product or (axes not in self.nests and (self.is_sequential or not is_prefix)):
            return False
        is_new_level = axes <= self.nest.axes and axes not in self.levels
        return self._stays_in_cache(axes, nest) and not (is_new_level and self._starves_threads(axes, self.folded))

    def has_room_for(self, reduction: Node) -> bool:
        outermost = min(self.levels, key=len)
        if len(self.levels) == 1 or not self._starves_threads(outermost, reduction.operands[0].size):
            return True
        return reduction.size <= self.size(outermost)

    @heuristic
    def _starves_threads(self, level: Axes, folded: int) -> bool:
        """Says whether a level has too few rows for the threads, which share only a kernel's outermost level."""
        return self.size(level) < _PARALLEL_ROWS and folded > _LARGEST_UNSHARED

    @heuristic
    def _stays_in_cache(self, axes: Axes, nest: Nest) -> bool:
        """Says whether a row stays in cache while a reduction's consumers revisit it.

        A column takes a whole line for each of its elements.
        """
        row = self.size(nest.axes - axes)
        if nest.innermost in axes:
            return row * CACHE_LINE <= self.machine.l1
        return row * _WIDEST_ELEMENT <= self.machine.l2 // 4 or self.size(axes) >= _PARALLEL_ROWS

    def can_be_epilogue(self, product: Node, index: Index) -> bool:
        """Says whether the kernel is element-wise, with one axis for the product's rows and one for its columns."""
        if (
            self.is_sequential
            or self.reduced_axes
            or self.unrolled
            or len(self.levels) > 1
            or self.root.op is ops.CHECK
        ):
            return False
        own = self.strided(index)
        coordinates = (
            own.coordinates(product.shape) if own.covers(product.size) and own.shape == tuple(self.extents) else None
        )
        return coordinates is not None and all(sum(map(abs, each.strides)) == 1 for each in coordinates[-2:])

    def hoist(self, axes: Axes, nest: Nest) -> Nest:
        if axes == nest.axes:
            return nest
        if axes <= self.nest.axes:
            self.levels.add(axes)
            self.nests.add(axes)
        return Nest(axes, nest.innermost if nest.innermost in axes else max(axes, default=None))

    def expand(self, node: Node, index: Index) -> Member | None:
        """Finds where `node` at `index` reads its operands; None if that is not affine. It changes nothing."""
        if node.op.is_elementwise or node.op in (ops.IOTA, ops.SCAN, ops.CHECK):
            return Member(node, index, tuple([(x, index if x.shape else Index()) for x in node.operands]))
        source = node.operands[0]
        if node.op.own_axes:
            return Member(
                node,
                index,
                ((source, self.index_of(Strided.dense(source.shape).take_axes(range(len(source.shape) - 1)))),),
            )
        if node.op is ops.GEMM:
            firsts = [first for view in _first_factors(node) if (first := self.through(index, view))]
            column = self.through(index, Strided(node.shape, (0,) * (len(node.shape) - 1) + (1,)))
            is_affine = len(firsts) == len(node.operands)
            return (
                column and Member(node, index, tuple(zip(node.operands, firsts, strict=True)), column)
                if is_affine
                else None
            )
        if node.op is ops.STACK:
            which, where = (self.through(index, part) for part in stack_maps(node))
            return which and where and Member(node, index, tuple((x, where) for x in node.operands), which)
        if node.op.folds:
            kept = [axis for axis in range(len(source.shape)) if axis not in node.params[1]]
            mapped = self.through(index, Strided.dense(source.shape).take_axes(kept))
            return mapped and Member(node, index, ((source, mapped), *((x, index) for x in node.operands[1:])))
        mapped = self.through(index, node.params[0])
        if mapped and node.op is ops.GATHER:
            offsets = node.operands[1]
            return Member(node, index, ((offsets, index if offsets.shape else Index()),), mapped)
        return mapped and Member(node, index, ((source, mapped),))

    def admit(self, member: Member, nest: Nest) -> tuple[Member, Nest]:
        """Adds an expanded member. Returns it with its final operands, and the loops around those."""
        node = member.node
        if node.op in (ops.REDUCE, ops.ORDERED_SUM):
            member, nest = self._open_reduction(member, nest)
        elif node.op.is_routine:
            member, nest = self._open_row(member, nest)
        elif node.op is ops.GATHER:
            self.demanded.add(node.operands[0])
        self.members.append(member)
        self.demanded.update([operand for operand, _ in member.operands])
        if node.op is not ops.VIEW:
            self.weight += (1 + node.op.is_elementwise * node.op.cost // 8) * self.copies(member.at)
        return member, nest

    def _open_reduction(self, member: Member, nest: Nest) -> tuple[Member, Nest]:
        (source, start), *others = member.operands
        reduced = Strided.dense(source.shape).take_axes(a for a in member.node.params[1] if source.shape[a] != 1)
        if not others and is_tiny_reduction(member.node):
            steps = ([k * stride for k in range(n)] for n, stride in zip(reduced.shape, reduced.strides, strict=True))
            operands = tuple((source, start._replace(offset=start.offset + sum(step))) for step in product(*steps))
            return member._replace(operands=operands), nest
        outer = self.looped(member.at)
        if outer == self.nest.axes or not outer <= self.nest.axes:
            self.folded = larger(self.folded, source.size)
        # An ordered sum may not have lanes along its axes, so it shares them with nothing that could.
        inner = self._new_axes(reduced.shape) if others else self._axes_inside(outer, reduced.shape)
        self.reduced_axes[member.node, member.at] = inner
        terms = tuple(sorted([*start.terms, *zip(inner, reduced.strides, strict=True)]))
        innermost = min((abs(stride), axis) for axis, stride in terms if axis not in self.unrolled)[1]
        self.nests.add(outer.union(inner))
        operands = ((source, Index(terms, start.offset)), *others)
        return member._replace(operands=operands), Nest(outer.union(inner), innermost)

    def _open_row(self, member: Member, nest: Nest) -> tuple[Member, Nest]:
        """Adds the axis that a product sums over, or that a selection searches."""
        node, axis = member.node, len(self.extents)
        self.extents.append(node.operands[0].shape[-1])
        self.reduced_axes[node, member.at] = (axis,)
        self.has_product = node.op is ops.GEMM
        pairs = zip(member.operands, (1, node.shape[-1]), strict=False)
        operands = tuple((operand, at._replace(terms=(*at.terms, (axis, stride)))) for (operand, at), stride in pairs)
        return member._replace(operands=operands + member.operands[2:]), Nest(nest.axes | {axis}, axis)

    def _axes_inside(self, outer: Axes, shape: Shape) -> tuple[int, ...]:
        """Gives an inner loop's axes. Loops of one shape in one place share them, and so can share values too."""
        rest = tuple(sorted(self.nest.axes - outer))
        if outer <= self.nest.axes and is_equal(shape, tuple(self.extents[axis] for axis in rest)):
            return rest
        for axes in self._inner_axes.setdefault(outer, []):
            if is_equal(shape, tuple(self.extents[axis] for axis in axes)):
                return axes
        self._inner_axes[outer].append(self._new_axes(shape))
        return self._inner_axes[outer][-1]

    def _new_axes(self, shape: Shape) -> tuple[int, ...]:
        self.extents += shape
        return tuple(range(len(self.extents) - len(shape), len(self.extents)))
