"""Gives the transforms of `np.fft` their meanings within a region. They call NumPy's own gufuncs."""

from __future__ import annotations

import operator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ...errors import Untraceable
from ...lib import ranges
from ...numpy_api.fourier import along_one_axis, steps_of
from ...numpy_api.native import run_inner_loop
from ...numpy_api.operands import as_array
from ...numpy_api.order import miniature
from ...runtime.internals import fft_loop
from ..meanings import Tracer
from ..scalars import is_run_time, kind_of, size_of
from .array_calls import array_of, axis_of, expect, laid_out_like, means_on_cpu, number_of, run

_LONGEST = 2**46


def _factor(tracer: Tracer, count: int, norm: str | None, is_forward: bool, kind: type) -> Any:
    """Gives what the result of so many points is multiplied by."""
    if norm != "ortho" and (norm == "forward") != is_forward:
        return 1
    points = tracer.region.trace.call(kind, (tracer.region.integer(count),), {})
    return np.reciprocal(np.sqrt(points) if norm == "ortho" else points)


def _transform(
    original: Any, tracer: Tracer, a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None
) -> Any:
    region, name = tracer.region, original.__name__
    array = array_of(tracer, a, "biuf" if name == "rfft" else "biufc")
    expect(out is None and (norm is None or (type(norm) is str and norm in ("backward", "ortho", "forward"))))
    expect(array.ndim and array.layout.size and array.dtype.char not in "egG")
    with suppress(Untraceable):
        if not is_run_time(n) and type(axis) is int:
            return region.in_rule(along_one_axis, original, region.trace, array, n, axis, norm)
    rows = np.moveaxis(array, axis := axis_of(axis, array.ndim), -1)
    length = rows.layout.shape[-1]
    count = (2 * length - 2 if name == "irfft" else length) if n is None else size_of(region, number_of(n, "iu"))
    region.assume_within(count, 1, _LONGEST)
    probe = original(miniature(array), 2, axis)
    factor = _factor(tracer, count, norm, name[0] != "i", probe.real.dtype.type)
    kinds = (array.dtype, int if type(factor) is int else factor.dtype, probe.dtype)
    outputs = count // 2 + 1 if name == "rfft" else count
    shape = (length if outputs is length else region.extent_of(outputs),)

    def by_loop(loop_name: str) -> Any:
        expect(gufunc := fft_loop(loop_name))
        operands = [rows, region.in_rule(as_array, region.trace, factor)]
        return region.in_rule(run_inner_loop, region, gufunc, operands, gufunc.resolve_dtypes(kinds), [shape])[0]

    if name == "rfft":
        is_odd = tracer.truth(tracer.operate(operator.and_, region.integer(count), 1))
        found = tracer.choose(is_odd, partial(by_loop, "rfft_n_odd"), partial(by_loop, "rfft_n_even"))
    else:
        found = by_loop(name)
    return laid_out_like(tracer, probe, found if axis == array.ndim - 1 else np.moveaxis(found, -1, axis))


def _over_axes(original: Any, tracer: Tracer, a: Any, s: Any = None, axes: Any = ..., norm: Any = None) -> Any:
    """Traces a transform over several axes as one along each, in NumPy's order. The last is the real one, if any is."""
    array = array_of(tracer, a, "biufc")
    for function, points, axis in steps_of(original, array.ndim, s, axes):
        array = _transform(function, tracer, array, points, axis, norm)
    return array


for _original in (np.fft.fft, np.fft.ifft, np.fft.rfft, np.fft.irfft):
    means_on_cpu(_original)(partial(_transform, _original))
    for _several in (getattr(np.fft, _original.__name__ + suffix) for suffix in "2n"):
        means_on_cpu(_several)(partial(_over_axes, _several))


@means_on_cpu(np.fft.fftfreq)
def _fftfreq(tracer: Tracer, n: Any, d: Any = 1.0) -> Any:
    expect(is_run_time(n) and np.dtype(kind_of(number_of(d))).itemsize == 8)
    return run(tracer, ranges.frequencies, number_of(n, "i"), number_of(d), False)


@means_on_cpu(np.fft.rfftfreq)
def _rfftfreq(tracer: Tracer, n: Any, d: Any = 1.0) -> Any:
    expect(is_run_time(n) and np.dtype(kind_of(number_of(d))).itemsize == 8)
    return run(tracer, ranges.frequencies, number_of(n, "i"), number_of(d), True)
