"""Gives medians, percentiles and quantiles their meanings within a region."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from ...lib import quantiles
from ...numpy_api.order import miniature
from ..meanings import Tracer
from ..scalars import kind_of
from ..variants import collapsed
from .array_calls import array_of, axis_of, expect, flag_of, means_on_cpu, new_like, number_of, run, run_along
from .sorting import sortable


def _reduced(
    tracer: Tracer,
    original: Callable[..., Any],
    function: Callable[..., Any],
    array: Any,
    axis: Any,
    keepdims: Any,
    *args: Any,
    leading: tuple[int, ...] = (),
    warns_as: str | None = None,
) -> Any:
    """Runs a statistic of vectors over one axis or all. Its own axes, if it has any, lead in the result."""
    expect(array.layout.size)
    axes = range(array.ndim) if axis is None else [axis_of(axis, array.ndim)]
    probe, keeps_axes = original(miniature(array), axis=None if axis is None else axes[0]), flag_of(keepdims)
    if len(axes) == array.ndim:
        result = run(tracer, function, array.ravel(), *args, probe.dtype.type, warns_as=warns_as)
    else:
        tracer.region.assume_within(array.layout.shape[axes[0]], 1, 2**63)  # NumPy warns even if there are no rows
        others = [extent for at, extent in enumerate(array.layout.shape) if at not in axes]
        result = new_like(tracer, probe, (*leading, *others))
        out = np.moveaxis(result, 0, -1) if leading else result
        run_along(tracer, function, array, axes[0], out, *args, probe.dtype.type, warns_as=warns_as)
    return result[(..., *(None if at in axes else slice(None) for at in range(array.ndim)))] if keeps_axes else result


def _median(original: Any, tracer: Tracer, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    array, skips_nan = sortable(tracer, a), original is np.nanmedian
    return _reduced(tracer, original, quantiles.median, array, axis, keepdims, skips_nan, warns_as="reduce")


@cache
def _rounds_alike(original: Any, dtype: np.dtype[Any], kind: type, hundred: int) -> bool:
    """Says whether this NumPy works out a quantile as `jitk.lib` does. Its releases differ on narrow floats."""
    values, wanted = (np.arange(101) ** 1.5 % 97).astype(dtype), [kind(hundred * n / 17) for n in range(17)]
    found = [original(values, q) for q in wanted]
    ours = [quantiles.quantile(values, q / hundred, False, type(found[0])) for q in wanted]
    return ours == found


def _quantile(
    original: Any, tracer: Tracer, a: Any, q: Any, axis: Any = None, *, method: Any = "linear", keepdims: Any = False
) -> Any:
    array, skips_nan = sortable(tracer, a, "iuf"), original in (np.nanquantile, np.nanpercentile)
    hundred = 100 if original in (np.percentile, np.nanpercentile) else 1
    kinds = "iuf" if hundred > 1 else "f"  # a quantile of an integer 0 or 1 keeps the array's dtype
    expect(type(method) is str and method == "linear")
    # A Python float and a NumPy one differ only where they meet narrower floats.
    if kind := kind_of(q := collapsed(q) if array.dtype.kind != "f" or array.itemsize == 8 else q):
        expect(np.dtype(kind).itemsize == 8 and _rounds_alike(original, array.dtype, kind, hundred))
        fraction, sample = tracer.operate(operator.truediv, number_of(q, kinds), hundred), partial(original, q=kind(0))
        return _reduced(tracer, sample, quantiles.quantile, array, axis, keepdims, fraction, skips_nan)
    wanted = array_of(tracer, q, kinds, 1)
    expect(wanted.itemsize == 8 and _rounds_alike(original, array.dtype, wanted.dtype.type, hundred))
    sample, args = partial(original, q=miniature(wanted)), (wanted / hundred, skips_nan)
    return _reduced(tracer, sample, quantiles.quantiles, array, axis, keepdims, *args, leading=wanted.layout.shape)


for _original in (np.median, np.nanmedian):
    means_on_cpu(_original)(partial(_median, _original))
for _interpolating in (np.percentile, np.nanpercentile, np.quantile, np.nanquantile):
    means_on_cpu(_interpolating)(partial(_quantile, _interpolating))
