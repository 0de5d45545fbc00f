"""Finds medians and quantiles of vectors, with NumPy's own arithmetic on the neighbouring elements."""

from typing import Any

import numpy as np

from .sorting import put_in_place, sort_in_place


def _numbers_in(values: Any, skips_nan: bool) -> Any:
    """Gives a copy to work on."""
    return values[~np.isnan(values)] if skips_nan and values.dtype.kind == "f" else values.copy()


def _has_nan(values: Any, skips_nan: bool) -> Any:
    return not skips_nan and values.dtype.kind == "f" and np.isnan(values).any()


def median(values: Any, skips_nan: bool, kind: type) -> Any:
    """Gives the median, as a scalar of this type. Python warns of a vector with no numbers."""
    work = _numbers_in(values, skips_nan)
    if len(work) == 0:
        raise
    if _has_nan(work, skips_nan):
        return kind(np.nan)
    half = len(work) // 2
    put_in_place(work, half)
    if len(work) % 2:
        return np.array([work[half]]).mean()
    return np.array([work[:half].max(), work[half]]).mean()


def _place_among(count: int, fraction: Any) -> tuple[int, Any]:
    """Gives the rank at or below a quantile, and how far that is on the way to the next."""
    if count == 0 or not 0 <= fraction <= 1:
        raise
    place = (count - 1) * fraction
    return int(place), place - int(place)


def _between(low: Any, high: Any, weight: Any) -> Any:
    gap = high - low
    if not np.isfinite(gap) or gap < 0:  # NumPy warns
        raise
    return low + gap * weight if weight < 0.5 else high - gap * (1 - weight)


def quantile(values: Any, fraction: Any, skips_nan: bool, kind: type) -> Any:
    """Gives one quantile by linear interpolation, as a scalar of this type."""
    work = _numbers_in(values, skips_nan)
    rank, weight = _place_among(len(work), fraction)
    if _has_nan(work, skips_nan):
        return kind(np.nan)
    put_in_place(work, rank)
    following = work[min(rank + 1, len(work) - 1) :].min()
    return kind(_between(work[rank], following, weight))


def quantiles(values: Any, fractions: Any, skips_nan: bool, kind: type) -> Any:
    work = _numbers_in(values, skips_nan)
    sort_in_place(work)
    out: Any = np.empty(len(fractions), kind)
    at, last = 0, len(work) - 1
    while at < len(out):  # a `for` over a few would be written out for each
        rank, weight = _place_among(len(work), fractions[at])
        out[at] = kind(np.nan if np.isnan(work[last]) else _between(work[rank], work[min(rank + 1, last)], weight))
        at += 1
    return out
