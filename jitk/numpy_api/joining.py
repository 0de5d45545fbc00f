"""Holds the rules that put arrays side by side."""

import itertools
from typing import Any

import numpy as np

from ..codegen.graph.nodes import TINY_EXTENT
from ..errors import Untraceable
from ..trace.number import as_size, pin_all, plain
from ..trace.trace import Trace
from ..trace.values import each_part, new_array
from . import releases
from .creation import empty
from .operands import (
    as_array,
    as_axis,
    as_integers,
    as_operand,
    assign,
    checked_dtype,
    deliver,
    is_required_shape,
    result_type,
    value_of,
    writable,
)
from .order import miniature, order_of
from .registry import rule


def _probe(function: Any, arrays: list[Any], axis: int, **options: Any) -> Any:
    """Gives a small result of the same dtype and order."""
    distinct = {id(small): small for small in map(miniature, arrays)}
    return function([*distinct.values()] * (1 + (len(arrays) > 1)), axis, **options)


def _flattened(trace: Trace, arrays: Any, dtype: Any) -> list[Any]:
    """Flattens the pieces of a join without an axis. Only there can one be a Python number, in the others' dtype."""
    operands = [as_operand(trace, array) for array in arrays]
    common = result_type(*operands)
    is_weak = [type(plain(operand)) in (int, float, complex) and dtype is None for operand in operands]
    return [np.ravel(as_array(trace, x, common if weak else None)) for x, weak in zip(operands, is_weak, strict=True)]


@rule("concatenate")
def _concatenate(
    trace: Trace, arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    if not hasattr(arrays, "__getitem__") or (out is not None and dtype is not None):
        raise TypeError("the arrays must be a sequence, and `out` has a dtype of its own")
    pieces: list[Any] = (
        _flattened(trace, arrays, dtype) if axis is None else [as_array(trace, array) for array in arrays]
    )
    dtype = dtype if out is None else writable(out).dtype  # each piece is cast straight to it
    axis = as_axis(0 if axis is None else axis, pieces[0].ndim)
    before, after = pieces[0].shape[:axis], pieces[0].shape[axis + 1 :]
    if not all(is_required_shape(piece, (*before, piece.shape[axis], *after)) for piece in pieces):
        raise ValueError("the shapes do not fit")
    probe = _probe(np.concatenate, pieces, axis, dtype=dtype, casting=casting)
    shape = (*before, sum(piece.shape[axis] for piece in pieces), *after)
    kind = checked_dtype(probe.dtype)
    order = order_of(probe)
    if 1 < len(pieces) <= TINY_EXTENT and all(piece.shape[axis] == 1 for piece in pieces) and order is None:
        graph = trace.graph
        values = [value_of(trace, piece[(*[slice(None)] * axis, 0, ...)], kind, before + after) for piece in pieces]
        joined = each_part(
            lambda *nodes: graph.stack([graph.broadcast(graph.settled(n), before + after) for n in nodes], axis),
            *values,
        )
        return deliver(new_array(trace, joined, kind, shape), out, casting)
    result, start = empty(trace, shape, kind, order), 0
    for piece in pieces:
        assign(result[(*[slice(None)] * axis, slice(start, start + piece.shape[axis]))], piece)
        start += piece.shape[axis]
    return deliver(result, out, casting)


@rule("append")
def _append(trace: Trace, arr: Any, values: Any, axis: Any = None) -> Any:
    pieces = [as_array(trace, arr), as_array(trace, values)]
    if axis is not None:
        return _concatenate(trace, pieces, axis)
    if_weak = result_type(as_operand(trace, arr), as_operand(trace, values))
    if releases.is_at_least("2.6.0") and result_type(*pieces) != if_weak:
        raise Untraceable("NumPy warns that the dtype of its result is to change", "use np.concatenate")
    return _concatenate(trace, [np.ravel(piece) for piece in pieces])


@rule("stack", is_rehearsed=True)
def _stack(
    trace: Trace, arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    if not hasattr(arrays, "__getitem__"):
        raise TypeError("the arrays must be a sequence")
    pieces = [as_array(trace, array) for array in arrays]
    axis = as_axis(axis, pieces[0].ndim + 1)
    return _concatenate(
        trace, [piece[(*[slice(None)] * axis, None)] for piece in pieces], axis, out, dtype=dtype, casting=casting
    )


@rule(np.r_.__getitem__, np.c_.__getitem__, takes_function=True)
def _in_a_row(function: Any, trace: Trace, key: Any) -> Any:
    items = key if type(key) is tuple else (key,)
    if any(type(item) is str for item in items):
        raise Untraceable("jitk compiles it without a directive string", "use np.concatenate")
    operands = [as_operand(trace, np.r_[pin_all(item)] if type(item) is slice else item) for item in items]
    dtype = result_type(*operands)
    pieces = [np.atleast_1d(as_array(trace, operand, dtype).astype(dtype, copy=False)) for operand in operands]
    if function.__self__ is np.r_:
        return np.concatenate(pieces)
    return np.concatenate([piece if piece.ndim > 1 else piece[:, None] for piece in pieces], -1)


@rule("roll")
def _roll(trace: Trace, a: Any, shift: Any, axis: Any = None) -> Any:
    array: Any = as_array(trace, a)
    if axis is None:
        return _roll(trace, array.ravel(), shift, 0).reshape(array.shape)
    if not as_integers(axis):
        raise ValueError("there is no axis to roll")
    totals = [0] * array.ndim
    shifts, axes = [as_size(steps) for steps in (shift if np.ndim(shift) else [shift])], as_integers(axis)
    for number, along in zip(*np.broadcast_arrays(range(len(shifts)), axes), strict=True):
        totals[as_axis(along, array.ndim)] += shifts[number]
    cuts = [
        (total if 0 <= total < extent else total % extent if extent else 0, extent)
        for total, extent in zip(totals, array.shape, strict=True)
    ]
    halves = [[(slice(cut, n), slice(n - cut)), (slice(cut), slice(n - cut, n))][: 1 + bool(cut)] for cut, n in cuts]
    result = np.empty_like(array)
    for blocks in itertools.product(*halves):
        assign(result[(*(target for target, _ in blocks), ...)], array[(*(source for _, source in blocks), ...)])
    return result
