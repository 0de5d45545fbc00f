"""Defines the derivatives of medians and of weighted counts."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..numpy_api.operands import as_array, as_axes
from ..numpy_api.quantiles import median_by_halves
from .rules import own_rule, rule


@rule("numpy", "median nanmedian")
@own_rule(median_by_halves)
def _median(d: Any, y: Any, a: Any, axis: Any = None, *options: Any, keepdims: bool = False, **others: Any) -> Any:
    """Gives the change in a median. It comes from the middle elements, and is split evenly among their ties."""
    if any(options[:2]) or any(others.values()):
        raise NotImplementedError("for these arguments")
    axes, change = as_axes(axis, a.ndim), d(a)
    middle = y.reshape([1 if at in axes else extent for at, extent in enumerate(a.shape)])
    below = np.max(np.where(a <= middle, a, -np.inf), axes, keepdims=True)
    above = np.min(np.where(a >= middle, a, np.inf), axes, keepdims=True)
    shares = sum((a == end) / (2 * np.sum(a == end, axes, a.dtype, keepdims=True)) for end in (below, above))
    return np.sum(change * shares, axes).reshape(y.shape)


@rule("numpy", "bincount")
def _bincount(d: Any, y: Any, x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    change = np.zeros_like(y)
    np.add.at(change, as_array(y.tracer, x), d(weights).astype(y.dtype))
    return change
