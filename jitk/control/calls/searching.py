"""Gives their meanings within a region to the functions that look elements up in tables, or count them into bins."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ...codegen.graph.dtypes import FLOAT64
from ...codegen.graph.sizes import hint, is_changing
from ...codegen.raising.attempts import LARGE_WORK
from ...lib import counting, searching
from ...numpy_api.operands import is_array
from ..meanings import Tracer
from ..scalars import is_run_time, kind_of
from ..variants import collapsed
from .array_calls import array_of, expect, flag_of, means_on_cpu, number_of, run
from .sorting import sortable

_FEW_KEYS = 16


def _in_common_dtype(*arrays: Any) -> list[Any]:
    dtype = np.result_type(*(array.dtype for array in arrays))
    return [array.astype(dtype, copy=False) for array in arrays]


def _suits_the_rule(table: Any, keys: Any) -> bool:
    """Says whether the rule can write out the steps of a bisection, and there are few keys or enough for a kernel."""
    is_middling = is_changing(keys.layout.shape) or _FEW_KEYS < hint(keys.layout.size) < LARGE_WORK
    return not is_changing(table.layout.shape) and table.layout.size > 1 and not is_middling


@means_on_cpu(np.searchsorted, np.ndarray.searchsorted)
def _searchsorted(tracer: Tracer, a: Any, v: Any, side: Any = "left") -> Any:
    table, keys = array_of(tracer, a, ndim=1), array_of(tracer, v)
    expect(not _suits_the_rule(table, keys) and type(side) is str and side in ("left", "right"))
    # The table's entries are converted as they are read.
    keys = keys.astype(np.result_type(table.dtype, keys.dtype), copy=False)
    return run(tracer, searching.searchsorted, table, keys, side == "right")


@means_on_cpu(np.digitize)
def _digitize(tracer: Tracer, x: Any, bins: Any, right: Any = False) -> Any:
    return run(tracer, searching.digitize, array_of(tracer, x), array_of(tracer, bins, ndim=1), flag_of(right))


@means_on_cpu(np.interp)
def _interp(tracer: Tracer, x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    keys, knots, heights = array_of(tracer, x), array_of(tracer, xp, ndim=1), array_of(tracer, fp, ndim=1)
    expect(not (_suits_the_rule(knots, keys) and _suits_the_rule(heights, keys)))
    ends = [None if end is None else number_of(end) for end in (left, right)]
    arrays = [array.astype(FLOAT64, copy=False) for array in (keys, knots, heights)]
    return run(tracer, searching.interp, *arrays, *ends)


@means_on_cpu(np.isin)
def _isin(tracer: Tracer, element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False) -> Any:
    given = array_of(tracer, element), sortable(tracer, test_elements)
    elements, tests = _in_common_dtype(*given)
    # Between int64 and uint64, NumPy's methods differ in whether they compare exactly.
    expect(not flag_of(assume_unique) and (elements.dtype.kind != "f" or any(x.dtype.kind == "f" for x in given)))
    return run(tracer, searching.isin, elements, sortable(tracer, tests), flag_of(invert))


@means_on_cpu(operator.contains)
def _contains(tracer: Tracer, container: Any, item: Any) -> Any:
    expect(is_array(container) and not container.is_scalar and (is_array(item := collapsed(item)) or kind_of(item)))
    return tracer.region.truth(*tracer.region.parts_of((container == item).any()))


@means_on_cpu(np.unique)
def _unique(
    tracer: Tracer, ar: Any, return_index: Any = False, return_inverse: Any = False, return_counts: Any = False
) -> Any:
    expect(not is_array(ar) or ar.dtype.isnative)
    flags = map(flag_of, (return_index, return_inverse, return_counts))
    return run(tracer, counting.unique, sortable(tracer, ar), *flags)


@means_on_cpu(np.bincount)
def _bincount(tracer: Tracer, x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    bins, least = array_of(tracer, x, "biu", 1), number_of(minlength, "iu")
    expect(is_array(x) or bins.layout.size)  # NumPy has its own ways with an empty list
    has_fixed_length = bins.dtype.kind == "u" and not is_run_time(least) and np.iinfo(bins.dtype).max < least
    expect(np.can_cast(bins.dtype, np.int64) and not has_fixed_length)
    terms = None if weights is None else array_of(tracer, weights, ndim=1)
    return run(tracer, counting.bincount, bins, terms, least)


@means_on_cpu(np.histogram)
def _histogram(
    tracer: Tracer, a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    values, are_equal = array_of(tracer, a, "iuf"), bool(kind_of(bins := collapsed(bins)))
    terms = None if weights is None else array_of(tracer, weights, "f", 1)
    expect(terms is None or (terms.dtype == FLOAT64 and values.ndim == 1 and are_equal))
    is_density, values = density is not None and flag_of(density), values.ravel()
    if are_equal:
        expect(range is None or (type(range) in (tuple, list) and len(range) == 2))
        ends = range and tuple(number_of(end) for end in range)
        expect(all(np.dtype(kind_of(end)).itemsize == 8 for end in ends or ()))
        is_fixed = ends and not any(map(is_run_time, (bins, *ends))) and terms is None and not is_density
        expect(values.dtype.kind != "f" or (values.dtype == FLOAT64 and not is_fixed))  # the rule takes that
        edges = run(tracer, counting.equal_bins, values, number_of(bins, "i"), ends)
        compared = edges
    else:
        expect(type(bins) is not str and range is None)
        edges = bins if is_array(bins) else array_of(tracer, bins)
        compared = array_of(tracer, edges, "iuf", 1)
    values, compared = _in_common_dtype(values, compared)
    counts = run(tracer, counting.histogram, values, compared, are_equal, terms)
    return (counts / np.diff(edges).astype(FLOAT64) / counts.sum() if is_density else counts), edges
