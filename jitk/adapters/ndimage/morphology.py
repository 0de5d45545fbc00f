"""Traces the filters of `scipy.ndimage` that pick one element of each window: its least, its largest or its median.

What SciPy picks beside a NaN depends on the order in which it has met the elements. So compiled code checks that there
is none, and otherwise leaves the call to SciPy.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from ...codegen.graph.dtypes import BOOL, FLOAT64, DType
from ...errors import Untraceable
from ...numpy_api.checks import assume_none
from ...numpy_api.networks import element_of_rank
from ...numpy_api.operands import as_array, as_axis, as_integer, is_array, is_required_shape
from ...numpy_api.registry import library_rule
from ...numpy_api.stencils import Border, Margin, extended, extreme_along, is_few, only_at, windows
from ...trace.number import pinned
from ...trace.trace import Trace
from .settings import Output, axes_of, border_of, for_each, image_of, margin_of, placed, size_of

_MOST_KNOWN_ITEMS = 49  # of a footprint that is unrolled
_MOST_RANKED = 27
_MOST_ITERATIONS = 16
_EXACT_IN_DOUBLES = 2**53


class _Pass(NamedTuple):
    extreme: np.ufunc
    is_flipped: bool = False


_ERODE, _DILATE, _MAXIMUM = _Pass(np.minimum), _Pass(np.maximum, is_flipped=True), _Pass(np.maximum)
_OPEN, _CLOSE = (_ERODE, _DILATE), (_DILATE, _ERODE)
_FILTERS = {ndimage.minimum_filter: _ERODE, ndimage.maximum_filter: _MAXIMUM}
_FILTERS_1D = {ndimage.minimum_filter1d: _ERODE, ndimage.maximum_filter1d: _MAXIMUM}
_GREY = {ndimage.grey_erosion: (_ERODE,), ndimage.grey_dilation: (_DILATE,)}
_GREY |= {ndimage.grey_opening: _OPEN, ndimage.grey_closing: _CLOSE}
_DIFFERENCES = (ndimage.white_tophat, ndimage.black_tophat, ndimage.morphological_gradient)
_BINARY_STEPS = {ndimage.binary_erosion: _ERODE, ndimage.binary_dilation: _DILATE}
_BINARY_PAIRS = {ndimage.binary_opening: _OPEN, ndimage.binary_closing: _CLOSE}


def _comparable(trace: Trace, given: Any) -> Any:
    """Gives the image, with a check that comparing its elements as doubles puts them in order."""
    image = image_of(trace, given)
    if image.dtype.kind == "f":
        assume_none(trace, image != image, "the image has no NaN")
    elif image.dtype.itemsize == FLOAT64.itemsize:
        assume_none(trace, (image > _EXACT_IN_DOUBLES) | (image < -_EXACT_IN_DOUBLES), "doubles hold its integers")
    return image


def _exact_border(image: Any, mode: Any, cval: Any) -> Border:
    """Gives the border, whose constant must be a value of the image's dtype."""
    border = border_of(mode, cval)
    if border.mode != "constant":
        return border
    if is_array(cval) and cval.dtype == image.dtype:
        return Border("constant", _comparable(image.tracer, cval.reshape(1))[0])
    if is_array(cval):
        raise Untraceable("jitk compiles it for a `cval` of the image's dtype")
    if image.dtype.kind != "f":
        with np.errstate(all="ignore"):
            value = np.float64(cval := pinned(cval)).astype(image.dtype)
        is_exact = value == cval and abs(cval) <= _EXACT_IN_DOUBLES
    else:
        value, is_exact = cval, cval >= -np.inf  # all but NaN, since rounding keeps the order
    if not is_exact:
        raise Untraceable("jitk compiles it for a `cval` that the image's dtype can hold")
    return Border("constant", value)


def _same_dtype(image: Any, output: Any) -> Output:
    if (result := Output(image, output, "biuf")).dtype != image.dtype:
        raise Untraceable("jitk compiles it for an output of the image's dtype")
    return result


def _identity(step: _Pass, dtype: DType) -> Any:
    is_least = step.extreme is np.minimum
    if dtype.kind in "bf":
        return is_least if dtype == BOOL else np.inf if is_least else -np.inf
    return np.iinfo(dtype).max if is_least else np.iinfo(dtype).min


def _along(image: Any, axis: int, margin: Margin, border: Border, step: _Pass) -> Any:
    lines = extended(image, only_at(axis, image.ndim, margin, (0, 0)), border, image.dtype)
    return extreme_along(lines, axis, sum(margin) + 1, step.extreme)


def _under(image: Any, footprint: Any, margins: Sequence[Margin], border: Border, step: _Pass) -> Any:
    """Gives the extreme of the elements under the footprint, at each place."""
    known, padded = image.tracer.arrays.constant_value(footprint), extended(image, margins, border, image.dtype)
    if known is not None and known.all():
        for axis, size in enumerate(known.shape):
            padded = extreme_along(padded, axis, size, step.extreme)
        return padded
    items = windows(padded, footprint.shape)
    if known is not None and 0 < known.sum() <= _MOST_KNOWN_ITEMS:
        return reduce(step.extreme, (items[(..., *at)] for at in np.argwhere(known).tolist()))
    chosen = np.where(footprint, items.copy(), _identity(step, image.dtype))
    if is_few(footprint.shape):
        return reduce(step.extreme, (chosen[(..., *at)] for at in np.ndindex(footprint.shape)))
    return step.extreme.reduce(chosen, tuple(range(image.ndim, 2 * image.ndim)))


def _grey(
    image: Any, steps: Sequence[_Pass], size: Any, footprint: Any, mode: Any, cval: Any, origin: Any, axes: Any
) -> Any:
    """Makes the passes in turn, over a box of this size or under the footprint."""
    trace, own = image.tracer, axes_of(axes, image)
    if (size is None) == (footprint is None):
        raise ValueError("either a size or a footprint is needed")
    if footprint is not None:
        footprint = as_array(trace, footprint).astype(BOOL, copy=False)
        assume_none(trace, ~np.any(footprint), "the footprint is not empty")
    for step in steps:
        if footprint is not None:
            window, margins = placed(footprint, image, axes, origin, step.is_flipped)
            image = _under(image, window, margins, _exact_border(image, mode, cval), step)
            continue
        for axis, length, shift, own_mode in zip(own, *(for_each(own, x) for x in (size, origin, mode)), strict=True):
            if (length := size_of(length)) > 1:
                margin = margin_of(length, shift, step.is_flipped)
                image = _along(image, axis, margin, _exact_border(image, own_mode, cval), step)
    return image


@library_rule(*_FILTERS_1D, takes_function=True)
def _extreme_filter1d(
    function: Any,
    trace: Trace,
    input: Any,
    size: Any,
    axis: Any = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    image = _comparable(trace, input)
    result, margin, border = (
        _same_dtype(image, output),
        margin_of(size_of(size), origin),
        _exact_border(image, mode, cval),
    )
    return result.filled(_along(image, as_axis(axis, image.ndim), margin, border, _FILTERS_1D[function]))


@library_rule(*_FILTERS, takes_function=True)
def _extreme_filter(
    function: Any,
    trace: Trace,
    input: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    image = _comparable(trace, input)
    result = _same_dtype(image, output)
    return result.filled(_grey(image, [_FILTERS[function]], size, footprint, mode, cval, origin, axes))


@library_rule(*_GREY, *_DIFFERENCES, takes_function=True)
def _grey_morphology(
    function: Any,
    trace: Trace,
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    if structure is not None or (output is input and function in _DIFFERENCES):
        raise Untraceable("jitk compiles it for a flat structure, and an output of its own")
    image = _comparable(trace, input)
    result = _same_dtype(image, output)

    def after(*steps: _Pass) -> Any:
        return _grey(image, steps, size, footprint, mode, cval, origin, axes)

    if function in _GREY:
        return result.filled(after(*_GREY[function]))
    subtract: np.ufunc
    if function is ndimage.morphological_gradient:
        subtract, upper, lower = np.subtract, after(_DILATE), after(_ERODE)
    else:
        subtract = np.bitwise_xor if image.dtype == BOOL else np.subtract
        upper, lower = (image, after(*_OPEN)) if function is ndimage.white_tophat else (after(*_CLOSE), image)
    with trace.runner.marker.as_numpys():
        return result.filled(subtract(upper, lower))


@library_rule(ndimage.median_filter)
def _median_filter(
    trace: Trace,
    input: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    image = image_of(trace, input)
    if (size is None) == (footprint is None):
        raise ValueError("either a size or a footprint is needed")
    sizes = tuple(map(as_integer, for_each(axes_of(axes, image), size))) if footprint is None else ()
    given = np.ones(sizes, BOOL) if footprint is None and is_few(sizes, _MOST_RANKED) else footprint
    known = None if given is None else trace.arrays.constant_value(as_array(trace, given))
    if known is None or not 0 < np.count_nonzero(known) <= _MOST_RANKED:
        raise Untraceable(f"jitk compiles it for a constant window of up to {_MOST_RANKED} elements")
    result, (window, margins) = _same_dtype(image, output), placed(known, image, axes, origin, is_flipped=False)
    if any(width >= extent for extent, margin in zip(image.shape, margins, strict=True) for width in margin):
        raise Untraceable("jitk compiles it for an image that is larger than the window")
    padded = extended(_comparable(trace, image), margins, _exact_border(image, mode, cval), image.dtype)
    items = [windows(padded, window.shape)[(..., *at)] for at in np.argwhere(window).tolist()]
    return result.filled(element_of_rank(items, len(items) // 2))


def _binary(
    trace: Trace,
    steps: Sequence[_Pass],
    input: Any,
    structure: Any,
    iterations: Any,
    mask: Any,
    output: Any,
    border_value: Any,
    origin: Any,
    axes: Any,
) -> Any:
    image, count = image_of(trace, input), as_integer(iterations)
    if not 1 <= count <= _MOST_ITERATIONS:
        raise Untraceable(f"jitk compiles it for a constant count of up to {_MOST_ITERATIONS} iterations")
    result = Output(image, output if is_array(output) else BOOL, "b")
    may_change = None if mask is None else image_of(trace, mask)
    if may_change is not None and not (may_change.dtype == BOOL and is_required_shape(may_change, image.shape)):
        raise Untraceable("jitk compiles it for a mask of booleans, of the image's shape")
    if mask is output is not None:
        raise Untraceable("jitk compiles it for an output of its own")
    cross = ndimage.generate_binary_structure(len(axes_of(axes, image)), 1)
    footprint = as_array(trace, cross if structure is None else structure).astype(BOOL, copy=False)
    image, border = image.astype(BOOL, copy=False), Border("constant", bool(as_integer(border_value + 0)))
    for step in (step for step in steps for _ in range(count)):
        changed = _under(image, *placed(footprint, image, axes, origin, step.is_flipped), border, step)
        image = changed if may_change is None else np.where(may_change, changed, image)
    return result.filled(image)


@library_rule(*_BINARY_STEPS, takes_function=True)
def _erosion_or_dilation(
    function: Any,
    trace: Trace,
    input: Any,
    structure: Any = None,
    iterations: Any = 1,
    mask: Any = None,
    output: Any = None,
    border_value: Any = 0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    steps = [_BINARY_STEPS[function]]
    return _binary(trace, steps, input, structure, iterations, mask, output, border_value, origin, axes)


@library_rule(*_BINARY_PAIRS, takes_function=True)
def _opening_or_closing(
    function: Any,
    trace: Trace,
    input: Any,
    structure: Any = None,
    iterations: Any = 1,
    output: Any = None,
    origin: Any = 0,
    mask: Any = None,
    border_value: Any = 0,
    *,
    axes: Any = None,
) -> Any:
    steps = _BINARY_PAIRS[function]
    return _binary(trace, steps, input, structure, iterations, mask, output, border_value, origin, axes)
