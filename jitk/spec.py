"""An array described by its shape and dtype alone."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, SupportsIndex

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


class Spec:
    """Stands for a C-ordered array in `source` and `explain`."""

    __slots__ = ("dtype", "shape")

    def __init__(self, shape: SupportsIndex | Iterable[SupportsIndex], dtype: DTypeLike = "float64") -> None:
        self.shape = tuple(map(operator.index, shape if isinstance(shape, Iterable) else (shape,)))
        self.dtype = np.dtype(dtype)
        if any(extent < 0 for extent in self.shape):
            raise ValueError(f"a shape has no negative extents, but this one is {self.shape}")

    def __repr__(self) -> str:
        return f"Spec({self.shape}, {self.dtype.name!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spec) and (self.shape, self.dtype) == (other.shape, other.dtype)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))
