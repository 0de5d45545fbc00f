"""Defines a fused kernel: scalar values over numbered axes, with no loops yet.

Beside the element-wise primitives, a value is one of:

load     the element of `slot` at `terms`; an argument, if any, is added to the position
store    writes its first argument there, combined by `fold` if set; a second is added to the position;
         for a masked one, `literal` leads through the arms of `where`s to the element's old value
const    `literal`, or the number in `slot`
index    the number in `slot`, if any, plus `terms`
unaligned the integer that lies in memory from its first argument to its second, which are loads
choose   the argument whose number is `literal` plus `terms`
reduce   its argument folded over `axes`, once for each point of `terms`; where those come to its second argument
         or more, any value will do. An ordered one starts from its second argument, and keeps the order of `axes`.
scan     the running fold of its argument along `axes`
topk     the pairs that the ranking in `literal` picks from its argument along `axes`; a second renames positions

Addresses, and all but the commonest constants, are left to slots. So a step repeated in a loop is one kernel.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

from ..graph import ops
from ..graph.dtypes import DType
from ..graph.primitive import Primitive

Terms = tuple[tuple[int, int], ...]  # (axis, stride), by axis
Axes = frozenset[int]


class Value(NamedTuple):
    op: Primitive
    dtype: DType
    args: tuple[int, ...] = ()
    slot: int | None = None
    terms: Terms = ()
    literal: Any = None
    fold: Primitive | None = None
    axes: tuple[int, ...] = ()
    is_ordered: bool = False

    def stride(self, axis: int) -> int:
        return dict(self.terms).get(axis, 0) if self.terms else 0

    @property
    def folding(self) -> Primitive:
        assert self.fold
        return self.fold

    @property
    def cost(self) -> int:
        return (self.fold or self.op).cost

    @property
    def is_float_sum(self) -> bool:
        """Says whether it is a sum of floats whose order is the compiler's to choose."""
        return self.fold is ops.ADD and self.dtype.kind == "f" and not self.is_ordered


class Ragged(NamedTuple):
    """Says that `axis` runs over one chunk of `total` elements. `chunks` says which, and the last may be short."""

    axis: int
    chunks: int
    total: int


class Kernel(NamedTuple):
    values: tuple[Value, ...]  # arguments come before their users
    extents: tuple[int, ...]
    axes: tuple[int, ...]  # of the results; a reduction may range over some of them again
    unrolled: Axes = frozenset()
    in_order: bool = False  # stores may collide, so the last one must win
    ragged: Ragged | None = None
    is_stencil: bool = False  # it reads one array at several nearby places
    has_own_rows: bool = False  # it is `in_order`, but stores that differ along its first axis cannot collide

    @property
    def has_ordered_sum(self) -> bool:
        return any(value.is_ordered for value in self.values)

    def size(self, axes: Iterable[int]) -> int:
        return prod(self.extents[axis] for axis in axes)

    def points(self, axes: Axes) -> int:
        """Counts the points that the loops over these axes visit."""
        if self.ragged and {self.ragged.axis, self.ragged.chunks} <= axes:
            return self.ragged.total * self.size(axes - {self.ragged.axis, self.ragged.chunks})
        return self.size(axes)

    def reach(self, access: Value, fixed: Collection[int]) -> tuple[int, int]:
        """Gives the lowest and the highest position of a load or a store while the `fixed` axes are at 0."""
        spans = [(self.extents[axis] - 1) * stride for axis, stride in access.terms if axis not in fixed]
        return sum(span for span in spans if span < 0), sum(span for span in spans if span >= 0)

    def kept_by(self, store: Value) -> int | None:
        """Gives the position of the old value that a masked store keeps; None for any other store."""
        position = store.args[0]
        for arm in store.literal or ():
            if self.values[position].op is not ops.WHERE:
                return None
            position = self.values[position].args[arm]
        return None if store.literal is None else position

    def positions(self, op: Primitive) -> list[int]:
        return [position for position, value in enumerate(self.values) if value.op == op]

    def free_axes(self) -> Sequence[Axes]:
        """Gives for each value the axes along which it varies."""
        return _free_axes(_ByIdentity(self.values))

    def looped_axes(self) -> list[Axes]:
        """Gives for each value the axes whose loops must be open around it."""
        return [axes - self.unrolled for axes in self.free_axes()]

    def passes(self) -> list[int]:
        """Gives for each value the length of the longest chain of reductions that ends in it."""
        supersteps: list[int] = []
        for value in self.values:
            supersteps.append(max((supersteps[arg] for arg in value.args), default=0) + (value.op is ops.REDUCE))
        return supersteps

    def needed_by(self, roots: Iterable[int], stop: Callable[[int], bool] = lambda _: False) -> list[int]:
        """Gives the roots and all that they use, not looking past values that `stop`."""
        needed = set(roots)
        for position in range(max(needed, default=0), -1, -1):
            if position in needed and not stop(position):
                needed.update(self.values[position].args)
        return sorted(needed)

    def keeping(self, stores: Iterable[int]) -> Kernel:
        """Gives the kernel with only these stores, and the values that they need."""
        new = {old: position for position, old in enumerate(self.needed_by(stores))}
        kept = (self.values[old] for old in new)
        return self._replace(values=tuple(v._replace(args=tuple(new[arg] for arg in v.args)) for v in kept))

    def next_slot(self) -> int:
        return 1 + max(value.slot for value in self.values if value.slot is not None)


class _ByIdentity:
    """Keys values by identity. A schedule often asks for free axes, and a hash would cost as much as finding them."""

    def __init__(self, values: tuple[Value, ...]) -> None:
        self.values = values

    def __hash__(self) -> int:
        return id(self.values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and other.values is self.values


@lru_cache(maxsize=16)
def _free_axes(key: _ByIdentity) -> Sequence[Axes]:
    free: list[Axes] = []
    for value in key.values:
        if len(value.args) == 2 and not value.terms and not value.axes:  # the commonest kind
            free.append(free[value.args[0]] | free[value.args[1]])
            continue
        axes = frozenset([axis for axis, _ in value.terms]).union(*[free[arg] for arg in value.args])
        free.append(axes.difference(value.axes) if value.op.removes_axes else axes.union(value.axes))
    return free


def dense_terms(axes: Iterable[int], extents: tuple[int, ...]) -> Terms:
    """Gives the terms for C order over `axes`, the last being contiguous."""
    terms, step = [], 1
    for axis in reversed(tuple(axes)):
        terms.append((axis, step))
        step *= extents[axis]
    return tuple(sorted(terms))


def copy_kernel(dtype: DType, extents: tuple[int, ...], source: Terms, target: Terms, slots: tuple[int, int]) -> Kernel:
    values = (Value(ops.LOAD, dtype, (), slots[0], source), Value(ops.STORE, dtype, (0,), slots[1], target))
    return Kernel(values, extents, tuple(axis for axis, _ in target))
