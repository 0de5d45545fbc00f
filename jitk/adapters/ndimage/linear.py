"""Traces the filters of `scipy.ndimage` that are weighted sums.

SciPy makes one pass for each axis, adds in double precision, and casts to the output's dtype after each pass. An
integer output is truncated, so that a last bit can change it by one. These rules therefore keep the order of each sum.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import ndimage

from ...codegen.graph.dtypes import FLOAT64
from ...errors import Untraceable
from ...numpy_api.creation import iota
from ...numpy_api.operands import as_array, as_axis, as_integer
from ...numpy_api.registry import library_rule
from ...numpy_api.stencils import (
    Border,
    Margin,
    added_in_order,
    along,
    as_doubles,
    extended,
    is_few,
    only_at,
    windows,
    windows_along,
)
from ...trace.trace import Trace
from ..tables import tabulated
from .settings import Output, axes_of, border_of, for_each, image_of, margin_of, placed, size_of

_EPSILON = float(np.finfo(FLOAT64).eps)  # weights that differ by no more count as equal
_SMALLEST_SIGMA = 1e-15
_MOST_KNOWN_TERMS = 27
_DIFFERENCE, _SECOND_DIFFERENCE = (-1, 0, 1), (1, -2, 1)
_SMOOTHING = {ndimage.sobel: (1, 2, 1), ndimage.prewitt: (1, 1, 1)}


def _lines(image: Any, axis: int, margin: Margin, border: Border) -> Any:
    return extended(image, only_at(axis, image.ndim, margin, (0, 0)), border, FLOAT64)


def _paired_sum(items: Any, half: Any, pair: Callable[[Any, Any], Any]) -> Any:
    """Weighs windows whose weights mirror each other, from the ends inwards. `half` goes up to the middle one."""
    radius = half.shape[0] - 1
    middle = as_doubles(items[..., radius]) * half[radius]
    if not radius:
        return middle
    pairs = pair(as_doubles(items[..., :radius]), as_doubles(items[..., ::-1][..., :radius]))
    return added_in_order(middle, pairs * half[:radius], 1)


def _plain_sum(items: Any, weights: Any) -> Any:
    last = as_doubles(items[..., -1]) * weights[-1]
    return added_in_order(last, as_doubles(items[..., :-1]) * weights[:-1], 1) if weights.size > 1 else last


def _correlated(image: Any, weights: Any, axis: int, margin: Margin, border: Border, output: Output) -> Any:
    """Makes one pass. SciPy adds in pairs if the weights are symmetric or antisymmetric."""
    items, size = windows_along(_lines(image, axis, margin, border), axis, weights.size), weights.size
    known = image.tracer.arrays.constant_value(weights)
    if (known is None and output.dtype.kind == "f") or size % 2 == 0:  # a float may round in any order
        return output.rounded(_plain_sum(items, weights))
    values, half = weights if known is None else known, weights[: size // 2 + 1]
    is_even, is_odd = (~np.any(abs(f(values, values[::-1]))[: size // 2] > _EPSILON) for f in (np.subtract, np.add))
    if known is None:
        sign = np.where(is_even, 1.0, -1.0)
        paired = _paired_sum(items, half, lambda left, right: left + sign * right)
        return output.rounded(np.where(is_even | is_odd, paired, _plain_sum(items, weights)))
    pair = np.add if is_even else np.subtract if is_odd else None
    return output.rounded(_paired_sum(items, half, pair) if pair else _plain_sum(items, weights))


def _with_three(image: Any, weights: Sequence[int], axis: int, border: Border, output: Output) -> Any:
    """Makes one pass with three weights that mirror each other, as constants of the kernel."""
    items = windows_along(_lines(image, axis, (1, 1), border), axis, 3)
    left, middle, right = (as_doubles(items[..., at]) for at in range(3))
    ends = left + right if weights[0] == weights[2] else left - right
    return output.rounded(middle * weights[1] + ends * weights[0])


def _weights_of(trace: Trace, given: Any) -> Any:
    weights = as_array(trace, given)
    if weights.dtype.kind == "c":
        raise Untraceable("jitk compiles it for real weights")
    return weights.astype(FLOAT64, copy=False)


@library_rule(ndimage.correlate1d, ndimage.convolve1d, takes_function=True)
def _correlate1d(
    function: Any,
    trace: Trace,
    input: Any,
    weights: Any,
    axis: Any = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    image = image_of(trace, input)
    result, axis, is_flipped = Output(image, output), as_axis(axis, image.ndim), function is ndimage.convolve1d
    window, margins = placed(_weights_of(trace, weights), image, axis, origin, is_flipped)
    line = window[only_at(axis, image.ndim, slice(None), 0)]
    return result.filled(_correlated(image, line, axis, margins[axis], border_of(mode, cval), result))


@library_rule(ndimage.correlate, ndimage.convolve, takes_function=True)
def _correlate(
    function: Any,
    trace: Trace,
    input: Any,
    weights: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    image = image_of(trace, input)
    result = Output(image, output)
    window, margins = placed(_weights_of(trace, weights), image, axes, origin, function is ndimage.convolve)
    items = windows(extended(image, margins, border_of(mode, cval), FLOAT64), window.shape)
    # SciPy leaves out the weights that are next to zero, so a NaN under one does not spread.
    known = trace.arrays.constant_value(window) if is_few(window.shape, _MOST_KNOWN_TERMS) else None
    if known is None:
        terms = np.where(abs(window) > _EPSILON, as_doubles(items) * window, 0)
        return result.filled(added_in_order(0.0, terms, image.ndim))
    used = [at for at in np.ndindex(known.shape) if abs(known[at]) > _EPSILON]
    products = (as_doubles(items[(..., *at)]) * float(known[at]) for at in used)
    return result.filled(reduce(np.add, products, np.zeros_like(image, FLOAT64, order="C")))


# Gaussians


def _half_gaussian(sigma: Any, order: int, truncate: Any, radius: Any) -> Any:
    """Gives SciPy's weights up to the middle one. They are its response to a single 1."""
    reach = int(truncate * float(sigma) + 0.5) if radius is None else radius
    impulse = np.zeros(reach + 1)
    impulse[0] = 1
    return ndimage.gaussian_filter1d(impulse, sigma, order=order, mode="constant", radius=reach)[::-1].copy()


def _gaussian(image: Any, axis: int, border: Border, output: Output, sigma: Any, order: Any, *reach: Any) -> Any:
    half = tabulated(image.tracer, _half_gaussian, sigma, order := as_integer(order), *reach)
    radius = half.shape[0] - 1
    items = windows_along(_lines(image, axis, (radius, radius), border), axis, 2 * radius + 1)
    return output.rounded(_paired_sum(items, half, np.subtract if order % 2 else np.add))


def _gaussians(
    image: Any,
    axes: Sequence[int],
    output: Output,
    sigma: Any,
    order: Any,
    mode: Any,
    cval: Any,
    truncate: Any = 4.0,
    radius: Any = None,
) -> Any:
    settings = (for_each(axes, setting) for setting in (sigma, order, mode, radius))
    for axis, own_sigma, own_order, own_mode, own_radius in zip(axes, *settings, strict=True):
        if own_sigma > _SMALLEST_SIGMA:
            border = border_of(own_mode, cval)
            image = _gaussian(image, axis, border, output, own_sigma, own_order, truncate, own_radius)
    return output.rounded(image)


@library_rule(ndimage.gaussian_filter1d)
def _gaussian_filter1d(
    trace: Trace,
    input: Any,
    sigma: Any,
    axis: Any = -1,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
) -> Any:
    image = image_of(trace, input)
    result, border = Output(image, output), border_of(mode, cval)
    return result.filled(_gaussian(image, as_axis(axis, image.ndim), border, result, sigma, order, truncate, radius))


@library_rule(ndimage.gaussian_filter)
def _gaussian_filter(
    trace: Trace,
    input: Any,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> Any:
    image = image_of(trace, input)
    result = Output(image, output)
    return result.filled(_gaussians(image, axes_of(axes, image), result, sigma, order, mode, cval, truncate, radius))


@library_rule(ndimage.gaussian_laplace, ndimage.gaussian_gradient_magnitude, takes_function=True)
def _gaussian_derivatives(
    function: Any,
    trace: Trace,
    input: Any,
    sigma: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    *,
    truncate: Any = 4.0,
    radius: Any = None,
) -> Any:
    image = image_of(trace, input)
    result, axes = Output(image, output, may_be_image=False), range(image.ndim)
    order = 2 if function is ndimage.gaussian_laplace else 1
    derivatives = [
        _gaussians(image, axes, result, sigma, only_at(axis, image.ndim, order, 0), own_mode, cval, truncate, radius)
        for axis, own_mode in enumerate(for_each(axes, mode))
    ]
    with trace.runner.marker.as_numpys():
        if function is ndimage.gaussian_laplace:
            return result.filled(reduce(np.add, derivatives))
        return result.filled(np.sqrt(reduce(np.add, (slope * slope for slope in derivatives))))


# Differences


@library_rule(*_SMOOTHING, takes_function=True)
def _edges(
    function: Any, trace: Trace, input: Any, axis: Any = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0
) -> Any:
    image = image_of(trace, input)
    result, axis = Output(image, output), as_axis(axis, image.ndim)
    borders = [border_of(own, cval) for own in for_each(range(image.ndim), mode)]
    image = _with_three(image, _DIFFERENCE, axis, borders[axis], result)
    for other in (other for other in range(image.ndim) if other != axis):
        image = _with_three(image, _SMOOTHING[function], other, borders[other], result)
    return result.filled(image)


@library_rule(ndimage.laplace)
def _laplace(
    trace: Trace, input: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, *, axes: Any = None
) -> Any:
    image = image_of(trace, input)
    result, own = Output(image, output, may_be_image=False), axes_of(axes, image)
    difference = partial(_with_three, image, _SECOND_DIFFERENCE, output=result)
    terms = [difference(axis, border_of(x, cval)) for axis, x in zip(own, for_each(own, mode), strict=True)]
    with trace.runner.marker.as_numpys():
        return result.filled(reduce(np.add, terms) if terms else image)


# Means


def _running_mean(image: Any, axis: int, size: int, origin: Any, border: Border, output: Output) -> Any:
    """Makes one pass with a running sum, as SciPy does. So a NaN spoils the rest of its line."""
    before, after = margin_of(size, origin)
    lines, count = _lines(image, axis, (before + size, after), border), image.shape[axis] + size - 1
    has_left = iota(image.tracer, count).reshape(only_at(axis, image.ndim, count, 1)) >= size
    changes = as_doubles(lines[along(axis, slice(size, None))]) - np.where(
        has_left, lines[along(axis, slice(count))], 0
    )
    return output.rounded(np.cumsum(changes, axis)[along(axis, slice(size - 1, None))] / size)


@library_rule(ndimage.uniform_filter1d)
def _uniform_filter1d(
    trace: Trace,
    input: Any,
    size: Any,
    axis: Any = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    image = image_of(trace, input)
    result, border = Output(image, output), border_of(mode, cval)
    return result.filled(_running_mean(image, as_axis(axis, image.ndim), size_of(size), origin, border, result))


@library_rule(ndimage.uniform_filter)
def _uniform_filter(
    trace: Trace,
    input: Any,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    image = image_of(trace, input)
    result, own = Output(image, output), axes_of(axes, image)
    for axis, length, shift, own_mode in zip(own, *(for_each(own, x) for x in (size, origin, mode)), strict=True):
        if length > 1:
            image = _running_mean(image, axis, size_of(length), shift, border_of(own_mode, cval), result)
    return result.filled(image)
