"""Defines index maps. Every node is indexed by its flat C-order position, and a view is affine in those."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import inf, prod
from typing import NamedTuple

from .sizes import (
    Size,
    common_factor,
    exceeds_one,
    hint,
    is_changing,
    is_checked_equal,
    is_same,
    is_surely_equal,
    split,
)

Shape = tuple[int, ...]


@lru_cache(maxsize=1024)
def dense_strides(shape: Shape) -> Shape:
    strides, step = [], 1
    for extent in reversed(shape):
        strides.append(step)
        step *= extent or 1
    return tuple(reversed(strides))


def broadcast_shapes(*shapes: Shape) -> Shape:
    ndim = max(map(len, shapes), default=0)
    result = [1] * ndim
    for shape in shapes:
        for axis, extent in enumerate(shape, ndim - len(shape)):
            if result[axis] == 1:
                result[axis] = extent
            elif extent != 1 and not is_checked_equal(extent, result[axis]):
                raise ValueError(f"the shapes {shapes} do not broadcast")
    return tuple(result)


def is_equal(first: Shape, second: Shape) -> bool:
    """Compares shapes, lengths first. Python's `==` goes item by item, which would guard unrelated sizes."""
    return len(first) == len(second) and first == second


class Strided(NamedTuple):
    """Maps an index `i` within `shape` to the position `offset + strides . i`."""

    shape: Shape
    strides: Shape
    offset: int = 0

    @staticmethod
    def dense(shape: Shape) -> Strided:
        return Strided(shape, dense_strides(shape))

    @property
    def size(self) -> int:
        return prod(self.shape)

    def bounds(self) -> tuple[int, int]:
        """Gives the lowest and the highest position reached."""
        low = high = self.offset
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                low += (extent - 1) * stride
            else:
                high += (extent - 1) * stride
        return low, high

    def take_axes(self, axes: Iterable[int]) -> Strided:
        axes = tuple(axes)
        return Strided(tuple(self.shape[a] for a in axes), tuple(self.strides[a] for a in axes), self.offset)

    def memory_order(self) -> tuple[int, ...]:
        """Gives the axes from the longest step to the shortest."""
        steps = [abs(hint(stride) if is_changing(stride) else stride) for stride in self.strides]
        return tuple(sorted(range(len(self.shape)), key=lambda axis: -steps[axis]))

    def inverse(self) -> Strided:
        """Gives the flat index that the map takes to each position of some memory, which it must cover."""
        dense = dense_strides(self.shape)
        signed = tuple(-step if stride < 0 else step for step, stride in zip(dense, self.strides, strict=True))
        view = Strided(self.shape, signed)
        return view._replace(offset=-view.bounds()[0]).take_axes(self.memory_order())

    def broadcast_to(self, shape: Shape) -> Strided:
        added = len(shape) - len(self.shape)
        pairs = zip(self.shape, shape[added:], strict=True)
        if added < 0 or not all(old == 1 or is_checked_equal(old, new) for old, new in pairs):
            raise ValueError(f"shape {self.shape} does not broadcast to {shape}")
        kept = tuple(0 if extent == 1 else stride for extent, stride in zip(self.shape, self.strides, strict=True))
        return Strided(shape, (0,) * added + kept, self.offset)

    def collapsed(self) -> Strided:
        """Gives the same positions in the same order, over as few axes as possible."""
        return _collapse(self)

    def ascending(self) -> Strided:
        """Gives the same set of positions, visited from the lowest up."""
        forward = Strided(self.shape, tuple(map(abs, self.strides)), self.bounds()[0])
        return forward.take_axes(forward.memory_order()).collapsed()

    def is_dense(self) -> bool:
        """Says whether the positions are consecutive, in C order."""
        step = 1
        for extent, stride in zip(reversed(self.shape), reversed(self.strides), strict=True):
            if extent != 1 and stride != step:
                return False
            step *= extent
        return True

    def covers(self, size: int) -> bool:
        """Says whether each position below `size` is reached exactly once."""
        return self.size == size and self.bounds()[0] == 0 and self.ascending().is_dense()

    def is_injective(self) -> bool:
        """Says whether it is sure that no position is reached twice."""
        reach = 0
        shape, strides, _ = self.ascending()
        for extent, stride in zip(reversed(shape), reversed(strides), strict=True):
            if type(room := stride - reach) is Size and is_changing(room) and hint(stride) > 0:
                room.sizes.require(room, 1, inf)  # a check, since the hint of an extent that changes may not fit
            elif stride <= reach:
                return False
            reach += (extent - 1) * stride
        return True

    def is_disjoint(self, other: Strided) -> bool:
        """Says whether it is sure that no position is reached by both."""
        (low, high), (other_low, other_high) = self.bounds(), other.bounds()
        if high < other_low or other_high < low:
            return True
        steps = [abs(stride) for view in (self, other) for stride in view.collapsed().strides if stride]
        periods = dict.fromkeys([*steps, common_factor(*steps)] if steps else [])
        return any(_apart_within(period, self, other) for period in periods) or _is_out_of_step(self, other)

    def coordinates(self, shape: Shape) -> list[Strided] | None:
        """Reads the positions as flat indices into `shape`: one affine map for each of its axes, if such exist."""
        origin = _unravel(self.offset, shape)
        steps = [
            _unravel(self.offset + stride, shape) if exceeds_one(extent) else origin
            for extent, stride in zip(self.shape, self.strides, strict=True)
        ]
        maps = [Strided(self.shape, tuple(step[a] - start for step in steps), start) for a, start in enumerate(origin)]
        for coordinate, extent in zip(maps, shape, strict=True):
            low, high = coordinate.bounds()
            if low < 0 or high >= extent:
                return None
        return maps

    def through(self, view: Strided) -> Strided | None:
        """Follows these positions in `view` on to the view's source, if the result is still affine."""
        return _compose(self, view)

    def reshaped(self, shape: Shape) -> Strided | None:
        return Strided.dense(shape).through(self)

    def gaps(self, size: int) -> list[Strided]:
        """Gives the positions below `size` that this injective map leaves out."""
        shape, strides, low = self.ascending()
        gaps, reach = [], 1
        for axis in reversed(range(len(shape))):
            between = (*shape[:axis], shape[axis] - 1, strides[axis] - reach)
            gaps.append(Strided(between, (*strides[: axis + 1], 1), low + reach))
            reach += (shape[axis] - 1) * strides[axis]
        gaps += [Strided((low,), (1,)), Strided((size - low - reach,), (1,), low + reach)]
        return [gap for gap in gaps if gap.size]


def _unravel(position: int, shape: Shape) -> Sequence[int]:
    index = []
    for stride in dense_strides(shape):
        coordinate, position = split(position, stride)
        index.append(coordinate)
    return index


def _is_out_of_step(first: Strided, second: Strided) -> bool:
    """Says whether one map is the other moved by a distance that no whole steps along its axes make up."""
    (shape, strides, _), distance = first.ascending(), second.offset - first.offset
    if not all(type(x) is int for x in (*shape[1:], *strides, distance)) or not is_same(first[:2], second[:2]):
        return False
    distances = {distance}
    for axis, stride in enumerate(strides):
        reach = sum((extent - 1) * step for extent, step in zip(shape[axis + 1 :], strides[axis + 1 :], strict=True))
        if reach >= stride:
            return False
        distances = {left for own in distances for left in (own % stride, own % stride - stride) if abs(left) <= reach}
    return not distances


def _apart_within(period: int, first: Strided, second: Strided) -> bool:
    """Says whether two maps keep to different columns when positions are laid out in rows of `period`."""
    (low, high), (other_low, other_high) = (
        view.take_axes(a for a, stride in enumerate(view.strides) if stride % period).bounds()
        for view in (first, second)
    )
    distance = (other_low - low) % period
    return high - low < distance and distance + other_high - other_low < period


@lru_cache(maxsize=4096)
def _collapse(view: Strided) -> Strided:
    shape: list[int] = []
    strides: list[int] = []
    for extent, stride in zip(view.shape, view.strides, strict=True):
        if extent == 1:
            continue
        if shape and is_surely_equal(strides[-1], extent * stride):
            shape[-1] *= extent
            strides[-1] = stride
        else:
            shape.append(extent)
            strides.append(stride)
    return Strided(tuple(shape), tuple(strides), view.offset)


@lru_cache(maxsize=4096)
def _compose(outer: Strided, view: Strided) -> Strided | None:
    view = view.collapsed()
    coordinates = outer.coordinates(view.shape)
    return None if coordinates is None else laid_out(outer.shape, coordinates, view.strides, view.offset)


def laid_out(shape: Shape, coordinates: Sequence[Strided], strides: Shape, offset: int) -> Strided:
    """Gives the map from an index within `shape` to `offset + strides . coordinates`."""
    pairs = list(zip(coordinates, strides, strict=True))
    steps = tuple(sum(c.strides[axis] * stride for c, stride in pairs) for axis in range(len(shape)))
    return Strided(shape, steps, offset + sum(c.offset * stride for c, stride in pairs))
