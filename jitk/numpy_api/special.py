"""The functions of `scipy.special` that reduce over an axis. Its ufuncs are in `real_formulas`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import Untraceable
from .operands import as_array
from .registry import scipy_rule
from .smooth import held, moving_as, sloped

if TYPE_CHECKING:
    from ..trace.trace import Trace


def _real(trace: Trace, x: Any) -> Any:
    array = as_array(trace, x)
    if array.dtype.char not in "fd" or not array.ndim or not array.size:
        raise Untraceable("jitk compiles it for float32 and float64 arrays that are not empty")
    return array


def _less_the_top(array: Any, top: Any, axis: Any, weights: Any = 1) -> Any:
    """`array - top`, for a function that no shift changes.

    The slope by an element that outweighs the others would be a difference of nearly equal numbers. So the shift
    follows that element, if there is one, and is otherwise a constant.
    """
    if not array.tracer.differentiates:
        return array - top
    shifted = array - top
    terms = _weighted(np.exp(shifted), weights)
    sizes = terms if type(weights) is int else abs(terms)
    leads = sizes > 0.75 * np.sum(sizes, axis, keepdims=True)
    leader = np.sum(np.where(leads, array, 0), axis, keepdims=True)
    return moving_as(shifted, np.where(leads, 0, array - leader))


def _weighted(terms: Any, weights: Any) -> Any:
    return terms if type(weights) is int else np.where(np.isinf(terms) & (weights == 0), 0, terms) * weights


def _finite(top: Any) -> Any:
    return np.where(np.isfinite(top), top, 0)


@scipy_rule
def logsumexp(
    trace: Trace, a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    array = _real(trace, a)
    if b is None and not return_sign:
        value = _unweighted(array, axis, keepdims)
        if not trace.differentiates:
            return value
        shares = softmax(trace, array, axis)
        return moving_as(value, np.sum(sloped(array, shares), axis, keepdims=keepdims))
    if not trace.differentiates:
        raise Untraceable("jitk compiles it without weights or a sign")
    array, weights = np.broadcast_arrays(array, as_array(trace, 1 if b is None else b, array.dtype))
    top = _finite(np.max(np.where(weights == 0, -np.inf, array), axis, keepdims=True))
    total = np.sum(_weighted(np.exp(array - held(top)), weights), axis, keepdims=keepdims)
    value = top.reshape(total.shape) + np.log(abs(total) if return_sign else total)
    terms = np.exp(_less_the_top(array, top, axis, weights))
    shares = terms / np.sum(_weighted(terms, weights), axis, keepdims=True)
    changes = sloped(array.astype(shares.dtype), _weighted(shares, weights)) + sloped(
        weights.astype(shares.dtype), shares
    )
    value = moving_as(value, np.sum(changes, axis, keepdims=keepdims))
    return (value, np.sign(total)) if return_sign else value


def _unweighted(array: Any, axis: Any, keepdims: bool) -> Any:
    top = np.max(array, axis, keepdims=True)
    # The largest terms are counted apart, so that the others keep their digits where they are tiny.
    is_top = array == top
    rest = np.sum(np.where(is_top, 0, np.exp(array - top)), axis, keepdims=keepdims)
    ties = np.sum(is_top, axis, array.dtype, keepdims=keepdims)
    return top.reshape(rest.shape) + np.log1p(rest + (ties - 1))


@scipy_rule
def softmax(trace: Trace, x: Any, axis: Any = None) -> Any:
    array = _real(trace, x)
    shares = np.exp(_less_the_top(array, np.max(array, axis, keepdims=True), axis))
    return shares / np.sum(shares, axis, keepdims=True)


@scipy_rule
def log_softmax(trace: Trace, x: Any, axis: Any = None) -> Any:
    array = _real(trace, x)
    shifted = _less_the_top(array, _finite(np.max(array, axis, keepdims=True)), axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))
