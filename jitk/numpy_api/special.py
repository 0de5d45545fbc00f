"""The functions of `scipy.special` that reduce over an axis. Its ufuncs are in `real_formulas`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import Untraceable
from .operands import as_array
from .registry import scipy_rule

if TYPE_CHECKING:
    from ..trace.trace import Trace


def _real(trace: Trace, x: Any) -> Any:
    array = as_array(trace, x)
    if array.dtype.char not in "fd" or not array.ndim or not array.size:
        raise Untraceable("jitk compiles it for float32 and float64 arrays that are not empty")
    return array


@scipy_rule
def logsumexp(trace: Trace, a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    array = _real(trace, a)
    if trace.differentiates:  # counting ties has no second derivative
        array, weights = (array, 1) if b is None else np.broadcast_arrays(array, as_array(trace, b))
        top = np.max(np.where(weights == 0, -np.inf, array), axis, keepdims=True)
        top = np.floor(np.where(np.isfinite(top), top, 0))  # any shift will do, and this one has no derivative
        terms = np.exp(array - top)
        total = np.sum(np.where(np.isinf(terms) & (weights == 0), 0, terms) * weights, axis, keepdims=keepdims)
        return top.reshape(total.shape) + np.log(total)
    if b is not None:
        raise Untraceable("jitk compiles it without weights")
    top = np.max(array, axis, keepdims=True)
    # The largest terms are counted apart, so that the others keep their digits where they are tiny.
    is_top = array == top
    rest = np.sum(np.where(is_top, 0, np.exp(array - top)), axis, keepdims=keepdims)
    ties = np.sum(is_top, axis, array.dtype, keepdims=keepdims)
    return top.reshape(rest.shape) + np.log1p(rest + (ties - 1))


@scipy_rule
def softmax(trace: Trace, x: Any, axis: Any = None) -> Any:
    array = _real(trace, x)
    shares = np.exp(array - np.max(array, axis, keepdims=True))
    return shares / np.sum(shares, axis, keepdims=True)


@scipy_rule
def log_softmax(trace: Trace, x: Any, axis: Any = None) -> Any:
    array = _real(trace, x)
    top = np.max(array, axis, keepdims=True)
    shifted = array - np.where(np.isfinite(top), top, 0)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))
