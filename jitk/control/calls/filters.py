"""Gives `np.convolve` and `np.correlate` their meanings within a region, for vectors whose lengths change."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...codegen.graph.dtypes import FLOAT64
from ...codegen.graph.sizes import is_changing
from ...lib import filters
from ..meanings import Tracer
from .array_calls import array_of, expect, means_on_cpu, run


def _slide(tracer: Tracer, a: Any, v: Any, mode: Any, is_correlation: bool) -> Any:
    first, second = array_of(tracer, a, "iufc", 1), array_of(tracer, v, "iufc", 1)
    expect(is_changing(first.layout.shape, second.layout.shape))
    expect(type(mode) is str and mode in ("full", "same", "valid"))
    dtype = np.result_type(first.dtype, second.dtype)
    wide = np.result_type(dtype, FLOAT64) if dtype.kind in "fc" else dtype  # the sums are taken in order
    vectors = first, second[::-1].conj() if is_correlation else second
    given = [vector.astype(dtype, copy=False).astype(wide) for vector in vectors]
    result = run(tracer, filters.convolve, *given, mode, is_correlation)
    with tracer.region.trace.runner.marker.named(None):
        return result.astype(dtype, copy=False)


@means_on_cpu(np.convolve)
def _convolve(tracer: Tracer, a: Any, v: Any, mode: Any = "full") -> Any:
    return _slide(tracer, a, v, mode, is_correlation=False)


@means_on_cpu(np.correlate)
def _correlate(tracer: Tracer, a: Any, v: Any, mode: Any = "valid") -> Any:
    return _slide(tracer, a, v, mode, is_correlation=True)
