"""Holds the rules for `scipy.signal`: its linear filters along one axis, and the functions that design them.

A recursive filter is a loop over the samples, with the channels on threads and in vector lanes. It gives SciPy's bits,
which matters since one of high order magnifies each rounding error. A filter without feedback is a stencil.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy import signal

from ..codegen.graph.dtypes import DType
from ..codegen.graph.sizes import is_same
from ..errors import Untraceable
from ..lib import recurrences
from ..numpy_api.checks import assume_none
from ..numpy_api.creation import empty
from ..numpy_api.operands import as_array, as_axis, is_required_shape, option
from ..numpy_api.registry import library_rule
from ..numpy_api.stencils import Border, extended, only_at, windows_along
from ..trace.number import as_size
from ..trace.trace import Trace
from .loops import run_in_parts
from .tables import tabulated

_DESIGNS = """bessel butter cheby1 cheby2 ellip firwin firwin2 get_window iirfilter iirnotch iirpeak lfilter_zi
    savgol_coeffs sosfilt_zi tf2sos""".split()  # noqa: SIM905
_FEWEST_ROWS, _MOST_ROWS = 4, 8  # of a part, which are the lanes of a vector or two
_PADS: dict[str, Callable[[Any, Any], Any]] = {
    "odd": lambda end, inner: 2 * end - inner,
    "even": lambda end, inner: inner,
    "constant": lambda end, inner: np.broadcast_to(end, inner.shape),
}


@library_rule(*(getattr(signal, name) for name in _DESIGNS), takes_function=True, is_atomic=False, makes_arrays=True)
def _design(function: Any, trace: Trace, /, *args: Any, **kwargs: Any) -> Any:
    return tabulated(trace, function, *args, **kwargs)


class _Filter(NamedTuple):
    step: Callable[..., Any]  # of `jitk.lib.recurrences`
    coefficients: Any
    order: int  # the numbers in its state


def _signals(trace: Trace, x: Any, axis: Any) -> tuple[Any, int]:
    """Gives the array with its samples along the last axis, and the axis that they came from."""
    array: Any = as_array(trace, x)
    if not (array.ndim and array.size):
        raise Untraceable("jitk compiles it for arrays that are not empty")
    for extent in array.shape if trace.region else ():
        trace.region.assume_within(extent, 1, 2**62)  # type: ignore[union-attr]
    axis = as_axis(axis, array.ndim)
    return np.moveaxis(array, axis, -1), axis


def _common_dtype(*arrays: Any) -> DType:
    dtype = np.result_type(*(array.dtype for array in arrays if array is not None))
    if dtype.char not in "fd" or not all(array is None or array.dtype.isnative for array in arrays):
        raise Untraceable("jitk compiles it for float32 and float64")
    return dtype


def _run(trace: Trace, own: _Filter, signals: Any, first: Any, is_across: bool = False) -> tuple[Any, Any]:
    """Gives the filtered signals and their last states. If it `is_across`, a sample's channels lie side by side."""
    dtype, (*channels, length) = own.coefficients.dtype, signals.layout.shape
    with trace.within_rule():
        count, states = prod(channels), (*channels, own.order)
        first = np.broadcast_to(as_array(trace, first).astype(dtype, copy=False), states).reshape(count, own.order)
        out: Any = empty(trace, (count, length), dtype, (1, 0) if is_across else None)
        last: Any = empty(trace, (count, own.order), dtype)
        arrays = own.coefficients, signals.reshape(count, length), first, out, last
    rows = 1 if is_same(count, 1) else _FEWEST_ROWS if count < 4 * _MOST_ROWS else _MOST_ROWS
    run_in_parts(trace, recurrences.filter_rows, (count + rows - 1) // rows, rows, own.step, *arrays)
    with trace.within_rule():
        return out.reshape(*channels, length), last.reshape(states)


def _there_and_back(trace: Trace, own: _Filter, signals: Any, steady: Any, is_across: bool = False) -> Any:
    """Filters forwards and then backwards, each time from the state that a constant signal would have led to."""
    for _ in range(2):
        signals = _run(trace, own, signals, steady * signals[..., :1], is_across)[0][..., ::-1]
    return signals


def _padded(signals: Any, padtype: Any, padlen: Any, usual: Any) -> tuple[Any, slice]:
    """Gives the signals with a pad at both ends, and where they lie within that."""
    with signals.tracer.within_rule():
        length, width = signals.shape[-1], 0 if padtype is None else as_size(usual if padlen is None else padlen)
        if not 0 <= width < length:
            raise ValueError("the signal is too short for its pad")
        pad = option(_PADS, "odd" if padtype is None else padtype)
        if not width:
            return signals, slice(None)
        head = pad(signals[..., :1], signals[..., width:0:-1])
        tail = pad(signals[..., -1:], signals[..., length - 1 - width : -1][..., ::-1])
        return np.concatenate([head, signals, tail], -1), slice(width, width + length)


def _in_c_order(array: Any) -> Any:
    return array if array.is_contiguous("C") else array.copy("C")


# Second-order sections


def _sections(trace: Trace, sos: Any, dtype_with: Callable[[Any], DType]) -> _Filter:
    with trace.within_rule():
        sections = as_array(trace, sos)
        if sections.ndim != 2 or sections.shape[1] != 6 or not sections.size:
            raise ValueError("each section has six coefficients")
        assume_none(trace, sections[:, 3] != 1, "each section is normalised")
        count = int(sections.shape[0])
        return _Filter(recurrences.through_sections, sections.astype(dtype_with(sections)).reshape(count, 6), 2 * count)


@library_rule(signal.sosfilt, is_atomic=False)
def _sosfilt(trace: Trace, sos: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    with trace.within_rule():
        signals, axis = _signals(trace, x, axis)
        given: Any = None if zi is None else as_array(trace, zi)
        own = _sections(trace, sos, lambda sections: _common_dtype(sections, signals, given))
        channels, pairs, first = signals.shape[:-1], (own.order // 2, 2), 0.0
        if given is not None:
            given = np.moveaxis(given, (0, axis + 1), (-2, -1))
            if not is_required_shape(given, (*channels, *pairs)):
                raise ValueError("the states do not fit")
            first = given.reshape(*channels, own.order)
    out, last = _run(trace, own, signals, first)
    with trace.within_rule():
        out = np.moveaxis(out, -1, axis)
        return out if zi is None else (out, np.moveaxis(last.reshape(*channels, *pairs), (-2, -1), (0, axis + 1)))


def _start_of_sections(sos: Any) -> tuple[Any, int]:
    """Gives the steady state, and the usual length of a pad: three times the taps, less the missing ones."""
    missing = min(np.count_nonzero(sos[:, column] == 0) for column in (2, 5))
    return signal.sosfilt_zi(sos).ravel(), 3 * (2 * len(sos) + 1 - int(missing))


@library_rule(signal.sosfiltfilt, is_atomic=False)
def _sosfiltfilt(trace: Trace, sos: Any, x: Any, axis: Any = -1, padtype: Any = "odd", padlen: Any = None) -> Any:
    with trace.within_rule():
        (signals, axis), sos = _signals(trace, x, axis), as_array(trace, sos)
    steady, usual = tabulated(trace, _start_of_sections, sos)
    own = _sections(trace, sos, lambda sections: _common_dtype(sections, signals, steady))
    padded, kept = _padded(signals, padtype, padlen, usual)
    filtered = _there_and_back(trace, own, padded, steady)
    with trace.within_rule():
        return np.moveaxis(filtered[..., kept], -1, axis)


# Polynomials


def _vectors(trace: Trace, *polynomials: Any) -> list[Any]:
    vectors = [np.atleast_1d(as_array(trace, polynomial)) for polynomial in polynomials]
    if any(vector.ndim != 1 or not vector.size for vector in vectors):
        raise ValueError("coefficients come as vectors that are not empty")
    return vectors


def _polynomials(trace: Trace, b: Any, a: Any, dtype: DType) -> _Filter:
    assume_none(trace, a[0] == 0, "the denominator does not start with 0")
    length = max(int(b.size), int(a.size))
    both = np.stack([np.pad(vector.astype(dtype), (0, length - int(vector.size))) for vector in (b, a)])
    return _Filter(recurrences.through_polynomials, both / both[1, 0], length - 1)


def _without_feedback(trace: Trace, taps: Any, signals: Any, first: Any) -> tuple[Any, Any]:
    """Convolves, and gives as the last states what the convolution has beyond the signals' ends."""
    assume_none(trace, ~np.isfinite(taps), "the coefficients are finite")  # or they would spread over the zeros
    reach, axis, length = taps.size - 1, signals.ndim - 1, signals.shape[-1]
    margins = only_at(axis, signals.ndim, (reach, 0 if first is None else reach), (0, 0))
    padded = extended(signals, margins, Border("constant"), taps.dtype)
    out = np.sum(windows_along(padded, axis, taps.size).copy() * taps[::-1], -1)
    if first is not None:
        out[..., :reach] += first
    return out[..., :length], out[..., length:]


@library_rule(signal.lfilter, is_atomic=False)
def _lfilter(trace: Trace, b: Any, a: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    with trace.within_rule():
        (signals, axis), (b, a) = _signals(trace, x, axis), _vectors(trace, b, a)
        given: Any = None if zi is None else as_array(trace, zi)
        first = None if given is None else np.moveaxis(given, axis, -1)
        dtype = _common_dtype(b, a, signals, first)
        if first is not None and not is_required_shape(first, (*signals.shape[:-1], max(b.size, a.size) - 1)):
            raise Untraceable("jitk compiles it for states of the full shape")
        if a.size == 1:
            results = _without_feedback(trace, b.astype(dtype) / a.astype(dtype), signals, first)
            out, last = (np.moveaxis(result, -1, axis) for result in results)
            return out if zi is None else (out, last)
        own = _polynomials(trace, b, a, dtype)
    results = _run(trace, own, signals, 0.0 if first is None else first, is_across=axis == 0)
    with trace.within_rule():
        out, last = (_in_c_order(np.moveaxis(result, -1, axis)) for result in results)
        return out if zi is None else (out, last)


@library_rule(signal.filtfilt, is_atomic=False)
def _filtfilt(trace: Trace, b: Any, a: Any, x: Any, axis: Any = -1, padtype: Any = "odd", padlen: Any = None) -> Any:
    with trace.within_rule():
        (signals, axis), (b, a) = _signals(trace, x, axis), _vectors(trace, b, a)
        if a.size == 1:
            raise Untraceable("jitk compiles it for a filter with feedback")
    steady = tabulated(trace, signal.lfilter_zi, b, a)
    with trace.within_rule():
        own = _polynomials(trace, b, a, _common_dtype(b, a, signals, steady))
    padded, kept = _padded(signals, padtype, padlen, 3 * (own.order + 1))
    filtered = _there_and_back(trace, own, padded, steady, is_across=axis == 0)
    with trace.within_rule():
        out = np.moveaxis(filtered[..., kept], -1, axis)
        return out if axis in (0, out.ndim - 1) else out.copy("C")
