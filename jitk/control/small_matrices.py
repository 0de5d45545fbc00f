"""Traces `inv`, `solve` and `det` of one matrix up to 4x4, within a region."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..codegen.graph.nodes import TINY_EXTENT
from ..numpy_api.matrices import Rows, determinant, solved
from ..numpy_api.operands import is_array
from ..numpy_api.terms import Term
from ..trace.region import Region
from ..trace.values import new_array, parts, read
from .scalars import refuse


def _rows(region: Region, array: Any, dtype: Any, height: int) -> Rows:
    columns = array.layout.shape[1] if array.ndim == 2 else 1
    if array.layout.shape[0] != height or region.is_local(columns) or columns > 2 * TINY_EXTENT:
        raise refuse("linear algebra on these shapes")
    (node,) = parts(read(array))
    starts = range(0, height * columns, columns)
    return [[Term(region.graph, region.element(node, at + j)).to(dtype) for j in range(columns)] for at in starts]


def linear_algebra(region: Region, function: Any, *arrays: Any) -> Any:
    are_real = all(is_array(x) and x.dtype.kind in "iuf" for x in arrays)
    fits = are_real and len(arrays) == 1 + (function is np.linalg.solve) and arrays[-1].ndim in (1, 2)
    if not fits or arrays[0].ndim != 2 or any(map(region.is_local, arrays[0].layout.shape)):
        raise refuse("linear algebra on anything but one real matrix")
    size, other = arrays[0].layout.shape
    if size != other or not 1 <= size <= TINY_EXTENT or any(x.dtype.char == "e" for x in arrays):
        raise refuse(f"linear algebra beyond square matrices of up to {TINY_EXTENT}x{TINY_EXTENT}")
    size, dtype = int(size), np.dtype("f4" if all(x.dtype.char == "f" for x in arrays) else "f8")
    rows = _rows(region, arrays[0], "f8", size)  # NumPy too works in float64

    def is_checked(is_sure: Term) -> bool:
        region.require(region.element(is_sure.node))
        return True

    if function is np.linalg.det:
        value = determinant(rows, dtype, region.trace.differentiates, is_checked)
        return region.scalar(region.element(value.to(dtype).node), False)
    solution, is_sure, _ = solved(rows, _rows(region, arrays[1], "f8", size) if function is np.linalg.solve else None)
    is_checked(is_sure)
    graph, shape = region.graph, (size, len(solution[0]))[: arrays[-1].ndim]
    node = graph.stack([graph.stack([region.element(x.to(dtype).node) for x in row], 0) for row in solution], 0)
    return new_array(region.trace, graph.reshape(node, shape), dtype, shape)
