"""Describes arrays by their shapes and dtypes alone, and sizes that vary."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


class Buckets:
    """Stands for a size from `min` to `max`, for `warmup`. One object that is used twice is one size.

    Iterating gives the buckets: doubling from `min` up to `step`, then the multiples of `step`, and `max`.
    """

    __slots__ = ("max", "min", "step")

    def __init__(self, min: int, step: int, max: int) -> None:
        self.min, self.step, self.max = map(operator.index, (min, step, max))
        if not (1 <= self.min <= self.max and self.step >= 1):
            raise ValueError(f"Buckets needs 1 <= min <= max and a positive step, but it is {self!r}")

    def __iter__(self) -> Iterator[int]:
        size = self.min
        while size < self.max:
            yield size
            size = min(2 * size, self.step) if size < self.step else size + self.step - size % self.step
        yield self.max

    def __repr__(self) -> str:
        return f"Buckets({self.min}, {self.step}, {self.max})"


class Spec:
    """Stands for a C-ordered array in `source`, `explain` and `warmup`. In the last, an extent may be Buckets."""

    __slots__ = ("dtype", "shape")

    def __init__(
        self, shape: SupportsIndex | Buckets | Iterable[SupportsIndex | Buckets], dtype: DTypeLike = "float64"
    ) -> None:
        extents = shape if isinstance(shape, Iterable) and not isinstance(shape, Buckets) else (shape,)
        self.shape: tuple[Any, ...] = tuple(n if isinstance(n, Buckets) else operator.index(n) for n in extents)
        self.dtype = np.dtype(dtype)
        if any(isinstance(extent, int) and extent < 0 for extent in self.shape):
            raise ValueError(f"a shape has no negative extents, but this one is {self.shape}")

    def __repr__(self) -> str:
        return f"Spec({self.shape}, {self.dtype.name!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spec) and (self.shape, self.dtype) == (other.shape, other.dtype)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))
