"""Traces the functions of `scipy.special` that reduce over an axis. Its ufuncs are in `real_formulas`."""

from typing import Any

import numpy as np

from ..errors import Untraceable
from ..trace.trace import Trace
from .operands import as_array
from .registry import scipy_rule
from .smooth import moving_as, quietly, sloped


def _real(trace: Trace, x: Any) -> Any:
    array = as_array(trace, x)
    if array.dtype.char not in "fd" or not array.ndim or not array.size:
        raise Untraceable("jitk compiles it for float32 and float64 arrays that are not empty")
    return array


def _less_the_top(array: Any, top: Any, axis: Any, weights: Any = 1) -> Any:
    """Gives `array - top`, for a function that no shift changes.

    The slope by an element that outweighs the others would be a difference of nearly equal numbers. So the shift
    follows that element, if there is one, and is otherwise a constant.
    """
    shifted = array - top
    return _following_the_leader(shifted, array, axis, weights) if array.tracer.differentiates else shifted


@quietly
def _following_the_leader(shifted: Any, array: Any, axis: Any, weights: Any) -> Any:
    terms = _weighted(np.exp(shifted), weights)
    sizes = terms if type(weights) is int else abs(terms)
    leads = sizes > 0.75 * np.sum(sizes, axis, keepdims=True)
    leader = np.sum(np.where(leads, array, 0), axis, keepdims=True)
    return moving_as(shifted, np.where(leads, 0, array - leader))


def _weighted(terms: Any, weights: Any) -> Any:
    return terms if type(weights) is int else np.where(np.isinf(terms) & (weights == 0), 0, terms) * weights


@scipy_rule
def logsumexp(
    trace: Trace, a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    array = _real(trace, a)
    if b is None and not return_sign:
        value = _unweighted(array, axis, keepdims)
        return _with_shares(value, array, axis, 1) if trace.differentiates else value
    if not trace.differentiates:
        raise Untraceable("jitk compiles it without weights or a sign")
    array, weights = np.broadcast_arrays(array, as_array(trace, 1 if b is None else b, array.dtype))
    top = _top(array, axis, weights)
    total = np.sum(_weighted(np.exp(array - top), weights), axis, keepdims=keepdims)
    value = _with_shares(top.reshape(total.shape) + np.log(abs(total) if return_sign else total), array, axis, weights)
    return (value, np.sign(total)) if return_sign else value


def _top(array: Any, axis: Any, weights: Any) -> Any:
    top = np.max(array if type(weights) is int else np.where(weights == 0, -np.inf, array), axis, keepdims=True)
    return np.where(np.isfinite(top), top, 0)


@quietly
def _with_shares(value: Any, array: Any, axis: Any, weights: Any) -> Any:
    """Gives a `logsumexp` its slope by each element, which is that element's share of the sum."""
    terms = np.exp(_less_the_top(array, _top(array, axis, weights), axis, weights))
    total = np.sum(_weighted(terms, weights), axis, keepdims=True)
    shares = terms * (1 / np.where((total == 0) & (type(weights) is int), 1, total))  # a row of -inf has no shares
    changes = sloped(array, _weighted(shares, weights))
    changes = changes if type(weights) is int else changes + sloped(weights.astype(shares.dtype), shares)
    return moving_as(value, np.sum(changes, axis).reshape(value.shape))


def _unweighted(array: Any, axis: Any, keepdims: bool) -> Any:
    top = np.max(array, axis, keepdims=True)
    # The largest terms are counted apart, so that the others keep their digits where they are tiny.
    is_top = array == top
    shift = _top(array, axis, 1) if array.tracer.differentiates else top  # as for the slopes, which share the work
    rest = np.sum(np.where(is_top, 0, np.exp(array - shift)), axis, keepdims=keepdims)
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
    shifted = _less_the_top(array, _top(array, axis, 1), axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))
