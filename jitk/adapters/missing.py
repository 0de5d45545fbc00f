"""Defines the formulas on arrays that pandas and xarray share, in which NaN stands for a missing value.

Unlike NumPy's `nanmean` and its kin, they give no warning for a slice that has no values.
"""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

Axes = tuple[int, ...]


def is_missing(x: Any) -> Any:
    return np.isnan(x) if x.dtype.kind == "f" else np.zeros_like(x, bool)


def is_present(x: Any) -> Any:
    return x == x if x.dtype.kind == "f" else np.ones_like(x, bool)


def filled(x: Any, value: Any) -> Any:
    return np.where(np.isnan(x), value, x) if x.dtype.kind == "f" else x


def count(x: Any, axes: Axes) -> Any:
    return np.sum(is_present(x), axes, np.int64)


def _divisor(x: Any, axes: Axes, dtype: Any, keepdims: bool = False) -> Any:
    """Counts the values as floats, in which the count fills the same lanes as the sum."""
    if x.dtype.kind != "f":
        return prod(x.shape[axis] for axis in axes)
    return np.sum(is_present(x), axes, np.float64, keepdims=keepdims).astype(dtype)


def _float_for(x: Any) -> Any:
    return x.dtype if x.dtype.kind == "f" else np.dtype(np.float64)


def total(x: Any, axes: Axes) -> Any:
    return np.sum(filled(x, 0), axes)


def product(x: Any, axes: Axes) -> Any:
    return np.prod(filled(x, 1), axes)


def mean(x: Any, axes: Axes) -> Any:
    summed = np.sum(filled(x, 0), axes, _float_for(x))
    with np.errstate(all="ignore"):
        return summed / _divisor(x, axes, summed.dtype)


def variance(x: Any, axes: Axes, ddof: Any, dtype: Any = None) -> Any:
    """Gives the variance, worked out in `dtype` if one is given. It is NaN where there are `ddof` values or fewer."""
    dtype = dtype or _float_for(x)
    summed = np.sum(filled(x, 0), axes, dtype, keepdims=True)
    counts = _divisor(x, axes, dtype, keepdims=True)
    with np.errstate(all="ignore"):
        centre = summed / np.where(counts > ddof, counts, np.nan).astype(dtype)  # so a lone infinity gives no warning
    deviations = np.where(is_present(x), x, centre) - centre
    squares, freedom = np.sum(deviations * deviations, axes), _divisor(x, axes, dtype) - ddof
    with np.errstate(all="ignore"):
        return _like(squares, np.where(freedom > 0, squares / freedom, np.nan).astype(_float_for(x)))


def deviation(x: Any, axes: Axes, ddof: Any, dtype: Any = None) -> Any:
    return np.sqrt(variance(x, axes, ddof, dtype))


def _extreme(x: Any, axes: Axes, fold: Any, worst: float) -> Any:
    extreme = fold(filled(x, worst), axes)
    return _like(extreme, np.where(np.any(x == x, axes), extreme, np.nan)) if x.dtype.kind == "f" else extreme


def least(x: Any, axes: Axes) -> Any:
    return _extreme(x, axes, np.min, np.inf)


def greatest(x: Any, axes: Axes) -> Any:
    return _extreme(x, axes, np.max, -np.inf)


def _like(reduced: Any, chosen: Any) -> Any:
    """Gives a scalar for a scalar, where `np.where` has made an array without axes."""
    return chosen if reduced.ndim else chosen[()]


def shifted(x: Any, steps: int, axis: int, fill: Any) -> Any:
    """Moves the values along an axis, which is longer than the move, and fills the gap."""
    before = (slice(None),) * axis
    kept = x[(*before, slice(-steps) if steps > 0 else slice(-steps, None))]
    gap = np.full_like(x[(*before, slice(abs(steps)))], fill)
    return np.concatenate([gap, kept] if steps > 0 else [kept, gap], axis)
