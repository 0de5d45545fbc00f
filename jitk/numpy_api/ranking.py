"""Applies the TopK primitive to stand-ins, for any axis and real dtype."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ..codegen.graph import ops
from ..codegen.graph.dtypes import FLOAT32, INT32, INT64
from ..codegen.graph.nodes import Ranking
from ..trace.values import new_array, read

_TOP_BIT = np.uint64(1 << 63)


def checked_ranking(array: Any, k: Any, axis: Any, mode: str, is_sorted: Any) -> tuple[int, Ranking]:
    """Checks the arguments of `top_k`, and gives the axis and the ranking that they ask for."""
    if not array.ndim:
        raise ValueError("top_k needs an array with an axis, and this one is 0-d")
    if array.dtype.kind not in "biuf":
        raise ValueError(f"top_k needs real numbers, not an array of {array.dtype}")
    if mode not in ("largest", "smallest"):
        raise ValueError(f"mode must be 'largest' or 'smallest', not {mode!r}")
    for name, number in (("k", k), ("axis", axis)):
        if not hasattr(number.__class__, "__index__") or isinstance(number, bool):
            raise ValueError(f"{name} must be an integer, not {number!r}")
    k, axis = operator.index(k), np.lib.array_utils.normalize_axis_index(operator.index(axis), array.ndim)
    if not 0 <= k <= array.shape[axis]:
        raise ValueError(f"k={k} is out of range: it must be from 0 to {array.shape[axis]}, the length of axis {axis}")
    return axis, Ranking(k, mode == "smallest", is_sorted=bool(is_sorted))


def ranked(array: Any, axis: int, ranking: Ranking) -> tuple[Any, Any]:
    """Gives the values and the positions of the elements that come first, as views in no particular memory order."""
    trace, dtype = array.tracer, array.dtype
    rows: Any = np.moveaxis(array, axis, -1)
    shape = (*rows.shape[:-1], ranking.k)
    if 0 in shape:
        values, positions = np.empty_like(rows, shape=shape), np.empty_like(rows, INT64, shape=shape)
    else:
        # The routine knows four dtypes. Each of the others has one that holds it, and orders it alike.
        is_unsigned = (dtype.kind, dtype.itemsize) == ("u", 8)
        native = np.promote_types(dtype, FLOAT32 if dtype.kind == "f" else INT32)
        keys = (rows ^ _TOP_BIT).view(INT64) if is_unsigned else rows.astype(native, copy=False)
        source: Any = read(keys)
        is_negated = (
            source.op is ops.NEGATIVE and dtype.kind == "f"
        )  # as in argsort(-x), which then needs no pass for it
        if is_negated:
            source, ranking = source.operands[0], ranking._replace(smallest_first=not ranking.smallest_first)
        pairs: Any = new_array(trace, trace.graph.topk(source, ranking), INT64, (*shape, 2))
        values, positions = pairs[..., 1].astype(f"i{keys.itemsize}").view(keys.dtype), pairs[..., 0]
        values = (values.view(np.uint64) ^ _TOP_BIT if is_unsigned else -values if is_negated else values).astype(dtype)
        if trace.differentiates:  # a gather can be differentiated, and bits cannot
            values = np.take_along_axis(rows, positions, -1)
    return np.moveaxis(values, -1, axis), np.moveaxis(positions, -1, axis)
