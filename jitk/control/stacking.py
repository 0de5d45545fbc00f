"""Traces a comprehension that NumPy makes one array of as the loop that fills that array, with no list in between.

np.array([f(p) for p in points])    =>      for position, p in enumerate(points):
                                                rows[position] = f(p)
"""

from __future__ import annotations

import ast
from typing import Any

import numpy as np

from ..codegen.flow.ir import AGES
from ..codegen.graph.sizes import is_same
from ..numpy_api.creation import empty
from ..numpy_api.operands import as_array, is_array
from ..numpy_api.order import kept_order
from ..trace.array import Array
from ..trace.region import Region
from .scalars import kind_of
from .subscripts import set_item

# These give the array itself, and the reductions make it first.
JOINERS: tuple[Any, ...] = (np.array, np.asarray, np.stack, np.vstack)
REDUCTIONS: tuple[Any, ...] = (np.sum, np.prod, np.mean, np.var, np.std, np.min, np.max, np.argmin, np.argmax)


def nested_comprehensions(expression: ast.expr) -> list[ast.ListComp]:
    """Gives the comprehension and those that are its items, as far as each has one item for each step of one loop."""
    if not isinstance(expression, ast.ListComp) or expression.generators[1:] or expression.generators[0].ifs:
        return []
    return [expression, *nested_comprehensions(expression.elt)]


def _is_regular(item: Any) -> bool:
    if type(item) in (tuple, list):
        return all(map(_is_regular, item))
    return bool(kind_of(item)) or is_array(item)


class Rows:
    """Stands for the list. Its array is allocated before the loop, once an item has shown its dtype and shape."""

    def __init__(self, region: Region, count: int, function: Any) -> None:
        region.settle()  # so that all the arrays from before the loop are older than this
        self.region, self.count, self.function = region, count, function
        self.made_at, self._before_loop, self._changes = len(region.graph.nodes), region.block, len(region.changes)
        self._array: Array | None = None
        self._is_regular, self._age = True, next(AGES)

    def put(self, position: Any, item: Any) -> None:
        region = self.region
        row = region.in_rule(as_array, region.trace, item) if _is_regular(item) else None
        if row is None or not self._suits(row):
            self._is_regular = False
            return
        if self._array is None:
            with region.inside(self._before_loop):
                shape = (region.extent_of(self.count), *row.layout.shape)
                self._array = region.in_rule(empty, region.trace, shape, row.dtype)
                region.memory_of(self._array.storage)
        set_item(region, self._array, position, item if kind_of(item) else row)

    def _suits(self, row: Array) -> bool:
        old, shape = self._array, row.layout.shape
        is_like_old = old is None or (old.dtype == row.dtype and is_same(old.layout.shape[1:], shape))
        if self.region.is_local(shape) or not (is_like_old and row.dtype.isnative):
            return False
        if self.function is np.stack:  # which would keep another order of the axes
            return kept_order(row) in (None, tuple(range(row.ndim)))
        return row.ndim == 1 or self.function is not np.vstack

    def array(self) -> Array | None:
        """Gives the filled array; None if the items differ, or the loop writes to what an item might be a view of."""
        region, array = self.region, self._array
        if array is None or not self._is_regular or any(age < self._age for age in region.changes[self._changes :]):
            return None
        if array.ndim > 1 or array.dtype != np.float64 or self.function is np.stack:  # `np.array([])` is flat
            region.assume_within(self.count, 1, 2**62)
        return array
