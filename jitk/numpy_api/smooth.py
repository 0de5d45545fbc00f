"""Gives the results of rules other derivatives than their formulas would have, and leaves their values alone."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..codegen.procedure.records import changes_of
from ..trace.values import new_array, parts
from .kinks import past_kinks
from .operands import broadcast_shape, is_array, result_type, value_of
from .order import kept_order
from .slopes import SINC_SERIES, of_sinc
from .terms import Term

# Work that only a derivative needs reports no floating-point conditions.
quietly = np.errstate(all="ignore")


def by_terms(formula: Callable[..., Term], first: Any, *others: Any) -> Any:
    """Applies an element-wise formula to real stand-ins. The result has the dtype of the first."""
    trace, arrays = first.tracer, (first, *others)
    dtype, shape, order = changes_of(result_type(*arrays)), broadcast_shape(*arrays), kept_order(*arrays)
    terms = [Term(trace.graph, parts(value_of(trace, x, dtype, shape, order))[0]) for x in arrays]
    result = formula(*terms)
    if trace.tape and trace.tape.order > 1 and not trace.region:
        result = past_kinks(result, terms)
    return new_array(trace, result.to(first.dtype).node, first.dtype, shape, order, first.is_scalar and not shape)


def moving_as(value: Any, model: Any) -> Any:
    """Gives the values of the first, with the derivatives of the second."""
    return by_terms(lambda value, model: value.held().sloped(model, 1), value, model)


def sloped(x: Any, slope: Any) -> Any:
    """Gives zeros, which change by `slope` times the change in `x`."""
    return by_terms(lambda x, slope: x.like(0).sloped(x, slope), x, slope)


@quietly
def as_length(value: Any, vectors: Any, axes: tuple[int, ...], count: Any = 1) -> Any:
    """Gives `value`, which is `sqrt(sum(vectors**2) / count)`, its slope even where the squares leave the range."""
    if vectors.dtype.kind == "c":
        vectors, axes = np.stack([vectors.real, vectors.imag]), (0, *(axis + 1 for axis in axes))
    vectors = vectors.astype(changes_of(vectors.dtype), copy=False)
    info, size = np.finfo(vectors.dtype), value.reshape([1 if a in axes else n for a, n in enumerate(vectors.shape)])
    one, boost = vectors.dtype.type(1), vectors.dtype.type(2.0 ** (info.maxexp * 3 // 4))
    scaled = vectors * np.where(size == np.inf, 1 / boost, np.where(size < info.tiny**0.375, boost, one))
    square = np.sum(scaled * scaled, axes, keepdims=True)
    count = count.reshape(size.shape).astype(square.dtype) if is_array(count) and count.ndim else count
    direction = scaled * np.where(square == 0, 0, 1 / np.sqrt(np.where(square == 0, 1, square) * count))
    return moving_as(value, np.sum(sloped(vectors, direction), axes).reshape(value.shape))


def mean_of_ties(change: Any, x: Any, extreme: Any, axes: tuple[int, ...]) -> Any:
    """Gives the change in the largest or smallest `x`, from that in all of them."""
    is_best = (x == np.expand_dims(extreme, axes)) | (x != x)
    return np.where(is_best, change, 0).sum(axes) / is_best.sum(axes, change.dtype)


@quietly
def as_extreme(value: Any, x: Any, axes: tuple[int, ...]) -> Any:
    """Gives an extreme a slope that ties share evenly. A loop compares pairs, which would split three unevenly."""
    return moving_as(value, mean_of_ties(x.astype(changes_of(x.dtype), copy=False), x, value, axes))


@quietly
def with_slope_of_sinc(value: Any, x: Any) -> Any:
    if value.dtype.kind != "c":
        return by_terms(lambda value, x: value.held().sloped(x, of_sinc(x)), value, x)
    near = np.where(abs(x) < 0.7, x, 0)
    return np.where(abs(x) < 0.7, np.polyval(SINC_SERIES[::-1], near * near).astype(value.dtype), value)[()]
