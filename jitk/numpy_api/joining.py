"""Arrays put side by side."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..codegen.graph.nodes import TINY_EXTENT
from ..trace.values import each_part, new_array, settled
from .creation import empty
from .operands import as_array, as_axis, assign, checked_dtype, deliver, value_of
from .order import miniature, order_of
from .registry import rule

if TYPE_CHECKING:
    from ..trace.session import Trace


def _probe(function: Any, arrays: list[Any], axis: int, **options: Any) -> Any:
    """A small result of the same dtype and order."""
    distinct = {id(small): small for small in map(miniature, arrays)}
    return function([*distinct.values()] * (1 + (len(arrays) > 1)), axis, **options)


@rule("concatenate")
def _concatenate(trace: Trace, arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    pieces: list[Any] = [as_array(trace, array) for array in arrays]
    pieces = [np.ravel(piece) for piece in pieces] if axis is None else pieces
    axis = as_axis(axis or 0, pieces[0].ndim)
    (before, after), *others = {(piece.shape[:axis], piece.shape[axis + 1 :]) for piece in pieces}
    if others:
        raise ValueError("the shapes do not fit")
    probe = _probe(np.concatenate, pieces, axis, dtype=dtype, casting=casting)
    shape, kind, order = (*before, sum(piece.shape[axis] for piece in pieces), *after), checked_dtype(probe.dtype), order_of(probe)
    if 1 < len(pieces) <= TINY_EXTENT and all(piece.shape[axis] == 1 for piece in pieces) and order is None:
        graph = trace.graph
        values = [value_of(trace, piece[(*[slice(None)] * axis, 0, ...)], kind, before + after) for piece in pieces]
        joined = each_part(lambda *nodes: graph.stack([graph.broadcast(settled(graph, n), before + after) for n in nodes], axis), *values)
        return deliver(new_array(trace, joined, kind, shape), out, casting)
    result, start = empty(trace, shape, kind, order), 0
    for piece in pieces:
        assign(result[(*[slice(None)] * axis, slice(start, start + piece.shape[axis]))], piece)
        start += piece.shape[axis]
    return deliver(result, out, casting)


@rule("stack")
def _stack(trace: Trace, arrays: Any, axis: Any = 0, out: Any = None, **options: Any) -> Any:
    if not hasattr(arrays, "__getitem__"):
        raise TypeError("the arrays must be a sequence")
    pieces = [as_array(trace, array) for array in arrays]
    axis = as_axis(axis, pieces[0].ndim + 1)
    return _concatenate(trace, [piece[(*[slice(None)] * axis, None)] for piece in pieces], axis, out, **options)
