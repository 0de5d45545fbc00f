"""Holds the rules that count elements into bins, or add up their weights there."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ..codegen.graph import ops
from ..codegen.graph.dtypes import FLOAT64, INT64, UINT64, DType
from ..codegen.graph.nodes import viewed
from ..codegen.graph.primitive import Primitive
from ..codegen.graph.sizes import hint, larger
from ..codegen.graph.strided import Strided
from ..errors import Untraceable
from ..trace.guesses import guessed
from ..trace.number import as_size, pin_all
from ..trace.trace import Trace
from ..trace.values import parts, read, write
from .checks import checked_indices
from .operands import as_array, as_extent, assign, is_array, value_of
from .registry import rule
from .selection import at_full_size, is_selection

_MOST_BINS = 1 << 22
_CHUNK, _ELEMENTS_PER_BIN = 1 << 15, 4  # in a chunk, at least
_WORTH_A_STOP = 1 << 14  # elements
_FINEST_STEP = 1 << 12  # in units in the last place of the edges; in finer bins, a first guess may be two off


def _folded(trace: Trace, places: Any, terms: Any, bins: int, dtype: DType, fold: Primitive = ops.ADD) -> Any:
    """Folds a vector of terms, or one for all, into so many bins. The places must be within range.

    Each chunk of a long vector gets bins of its own, so that threads share the work. The chunks go by sizes alone.
    """
    size = places.layout.size

    def in_rows(first: int, shape: tuple[int, int]) -> Any:
        totals: Any = np.full_like(places, fold.identity(dtype), dtype, shape=(shape[0], bins))
        part = slice(first, first + shape[0] * shape[1])
        values = value_of(trace, terms[part].reshape(shape) if np.ndim(terms) else terms, dtype, shape)
        offsets: Any = value_of(trace, places[part].reshape(shape), INT64, shape)
        write(totals, values, Strided(shape, (bins, 0)), offsets, fold)
        return fold.ufunc.reduce(totals, 0, dtype)

    if (chunks := _chunks_for(trace, size, bins)) < 2:
        return in_rows(0, (1, size))
    length = (size - 2) // chunks  # so that a few are always left over, and other sizes need no other trace
    return fold.ufunc(in_rows(0, (chunks, length)), in_rows(chunks * length, (1, size - chunks * length)))


def _chunks_for(trace: Trace, size: int, bins: int) -> int:
    is_shared = trace.runner.is_on_cpu and not (trace.region or trace.tape) and size >= 2 * _CHUNK
    return size // larger(_CHUNK, _ELEMENTS_PER_BIN * bins) if is_shared else 1


def _totals(trace: Trace, places: Any, weights: Any, bins: int) -> Any:
    """Adds the weights, or else ones, into so many bins."""
    return _folded(trace, places, 1 if weights is None else weights, bins, INT64 if weights is None else FLOAT64)


def folded_in_chunks(vector: Any, index: Any, source: Any, fold: Primitive, name: str) -> bool:
    """Does `ufunc.at` as `bincount` is done, if the vector is the call's own and far shorter than the index."""
    trace, dtype, bins = vector.tracer, vector.dtype, vector.layout.size
    if not (vector.storage.is_private and index.dtype.kind in "iu" and _chunks_for(trace, index.layout.size, bins) > 1):
        return False
    # Totals start from 0.0, which would replace a -0.0 that nothing is added to.
    is_order_free = fold.start if dtype.kind in "iu" else fold is ops.ADD and dtype.kind == "f" and _is_zeros(vector)
    if not is_order_free or source.shape not in ((), index.shape):
        return False
    places, terms = np.ravel(checked_indices(trace, index, bins, 0)), source.astype(dtype)
    with trace.runner.marker.named(None):
        totals = _folded(trace, places, np.ravel(terms) if terms.ndim else terms, bins, dtype, fold)
        assign(vector, fold.ufunc(vector, totals))
    if dtype.kind == "f":
        trace.runner.marker.mark(name, "scatter", parts(read(terms)), parts(read(totals)))
    return True


def _is_zeros(array: Any) -> bool:
    node = viewed(parts(read(array))[0])[0]
    return node.op is ops.CONST and not any(node.params[0])


def _weights_for(trace: Trace, weights: Any, values: Any) -> Any:
    """Gives the weights as a vector, at full size if the values are a selection."""
    if weights is None:
        return None
    if is_selection(values):
        weights, values = at_full_size(weights, values.selector, 0, 1), values.full
    if (array := as_array(trace, weights)).shape != values.shape:
        raise ValueError("the weights have another shape")
    return np.ravel(array.astype(FLOAT64, casting="safe", copy=False))


@rule("bincount", is_atomic=False)
def _bincount(trace: Trace, x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    with trace.within_rule():
        is_selected, bins = is_selection(x) and x.ndim == 1, as_size(minlength)
        indices = np.ravel(x.full) if is_selected else as_array(trace, x)
        if indices.ndim != 1 or not indices.size or indices.dtype.kind not in "iu" or indices.dtype == UINT64:
            raise Untraceable("jitk compiles it for a vector of integers that is not empty")
        terms = _weights_for(trace, weights, x if is_selected else indices)
    if is_selected:
        # Without any weight, NumPy's result is of integers.
        fits = np.all((_unsigned(indices) < bins) | ~np.ravel(x.selector)) & np.any(x.selector)
        if not (_may_stop(trace, indices) and 0 < bins < _MOST_BINS and guessed(trace, fits)):
            raise Untraceable("the length of its result depends on the data", "give it a `minlength`")
    elif indices.dtype.kind != "u" or np.iinfo(indices.dtype).max >= bins:
        bins = _length_for(trace, indices, bins)
    with trace.within_rule():
        # Another thread could change the indices meanwhile; that must not reach outside the bins.
        places = np.minimum(_unsigned(indices), bins - 1).view(INT64)
        if is_selected:  # the last bin is for the rest
            return _totals(trace, np.where(np.ravel(x.selector), places, bins), terms, bins + 1)[:bins].copy()
        return _totals(trace, places, terms, bins)


def _unsigned(indices: Any) -> Any:
    return indices.astype(INT64).view(UINT64)


def _may_stop(trace: Trace, indices: Any) -> bool:
    return trace.can_stop_for_values and hint(indices.layout.size) >= _WORTH_A_STOP


def _length_for(trace: Trace, indices: Any, least: int) -> int:
    """Gives the number of bins. The program stops for that, unless it is the least or the same as before."""
    if not (_may_stop(trace, indices) and least >= 0):
        raise Untraceable("the length of its result depends on the data", "use np.add.at on an array of zeros")
    largest, known = _unsigned(indices).max(), indices.storage.derived
    if 0 < least < _MOST_BINS and guessed(trace, largest < least):
        return least
    if (highest := known.get(np.bincount)) is None or not guessed(trace, largest == highest):
        highest = known[np.bincount] = trace.number_from(largest, int)
    if highest >= _MOST_BINS:  # or one is negative, which NumPy is to report
        raise Untraceable(f"jitk compiles it for up to {_MOST_BINS} bins")
    return larger(as_extent(highest + 1), least)


def _equal_bins(bins: Any, ends: Any) -> Any:
    """Gives the edges, after checking that each is the first plus a multiple of one step, as `linspace` makes them."""
    if ends is None or is_array(bins) or any(map(is_array, [ends, *ends])) or operator.index(bins) > _MOST_BINS:
        raise Untraceable("jitk compiles it for a number of bins and a range")
    edges = np.histogram_bin_edges(np.zeros(1), operator.index(bins), pin_all(ends))
    step = (edges[-1] - edges[0]) / (len(edges) - 1)
    is_regular = np.array_equal(edges[:-1], np.arange(len(edges) - 1) * step + edges[0])
    if not (is_regular and edges.dtype == FLOAT64 and step > _FINEST_STEP * np.spacing(abs(edges).max()) > 1e-300):
        raise Untraceable("its bins are too narrow for their distance from zero")
    return edges


def _bin_of(values: Any, edges: Any) -> tuple[Any, Any]:
    """Gives each value's bin as a float, and whether it is in any. As in NumPy, the edges decide on a close call."""
    first, last, count = float(edges[0]), float(edges[-1]), len(edges) - 1
    step, is_inside = (last - first) / count, (values >= first) & (values <= last)
    inside = np.where(is_inside, values, first)
    nearest = np.rint((inside - first) * (1 / step))  # of the edges
    return np.minimum(nearest - (inside < nearest * step + first), count - 1), is_inside


def _counted(trace: Trace, coordinates: list[Any], edges: list[Any], is_counted: Any, weights: Any) -> Any:
    if any(values.dtype != FLOAT64 or not values.size for values in coordinates):
        raise Untraceable("jitk compiles it for float64")
    shape, place = [len(own) - 1 for own in edges], 0.0
    if (bins := int(np.prod(shape))) > _MOST_BINS:
        raise Untraceable(f"jitk compiles it for up to {_MOST_BINS} bins")
    for values, own, count in zip(coordinates, edges, shape, strict=True):
        index, is_inside = _bin_of(np.ravel(values), own)
        place, is_counted = place * count + index, is_counted & is_inside
    places = np.where(is_counted, place, bins).astype(np.int32)  # the last bin is for the rest
    return _totals(trace, places, weights, bins + 1)[:bins].reshape(shape).copy()


@rule("histogram")
def _histogram(
    trace: Trace, a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    is_selected = is_selection(a) and a.ndim == 1
    values, edges = a.full if is_selected else as_array(trace, a), _equal_bins(bins, range)
    if weights is not None and (weights if is_array(weights) else as_array(trace, weights)).dtype != FLOAT64:
        raise Untraceable("jitk compiles it for weights of float64")
    if trace.tape and (weights is not None or density):
        raise Untraceable("jitk does not compile it under a transform")
    is_counted = np.ravel(a.selector) if is_selected else True
    counts = _counted(trace, [values], [edges], is_counted, _weights_for(trace, weights, a if is_selected else values))
    with trace.runner.marker.as_numpys():
        counts = counts / np.diff(edges) / counts.sum() if density else counts
    return counts, as_array(trace, edges).copy()


@rule("histogram2d")
def _histogram2d(
    trace: Trace, x: Any, y: Any, bins: Any = 10, range: Any = None, density: None = None, weights: Any = None
) -> Any:
    coordinates, counts = (
        [as_array(trace, x), as_array(trace, y)],
        bins if type(bins) in (tuple, list) else (bins, bins),
    )
    is_plain = coordinates[0].ndim == 1 and coordinates[0].shape == coordinates[1].shape
    if not is_plain or density or range is None or trace.tape or len(counts) != 2:
        raise Untraceable("jitk compiles it for two vectors, numbers of bins and ranges")
    edges = [_equal_bins(count, ends) for count, ends in zip(counts, range, strict=True)]
    totals = _counted(trace, coordinates, edges, True, _weights_for(trace, weights, coordinates[0]))
    return totals.astype(FLOAT64), *(as_array(trace, own).copy() for own in edges)
