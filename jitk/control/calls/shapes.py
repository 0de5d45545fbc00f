"""Gives their meanings within a region to the functions whose results have lengths that the data decide."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ...codegen.graph.dtypes import FLOAT64, INT64
from ...codegen.graph.sizes import is_changing
from ...lib import ranges, rearranging
from ...numpy_api.creation import iota
from ...numpy_api.operands import is_array
from ...numpy_api.order import kept_order
from ...numpy_api.packing import nonzero, positions_where
from ...numpy_api.selection import Selection, is_selection
from .. import subscripts
from ..meanings import Tracer, means
from ..scalars import is_run_time, kind_of, size_of
from ..variants import collapsed
from .array_calls import array_of, expect, flag_of, flat_unless, means_on_cpu, number_of, run


def _takes_all_rows(key: Any) -> bool:
    """Says whether a selection can be indexed with this key before its length is known."""
    first, *rest = key if type(key) is tuple and key else (None,)
    bounds = [x for entry in rest for x in ((entry.start, entry.stop, entry.step) if type(entry) is slice else [entry])]
    is_whole = first is ... or (type(first) is slice and first.start is first.stop is first.step is None)
    return is_whole and bool(rest) and not any(map(is_run_time, bounds))


@means_on_cpu(operator.getitem)
def _get_item(tracer: Tracer, container: Any, key: Any) -> Any:
    expect(type(container) is Selection and subscripts.is_basic(key))
    expect(not (is_selection(container) and _takes_all_rows(key)))
    return subscripts.get_item(tracer.region, container, key)


@means_on_cpu(operator.setitem)
def _set_item(tracer: Tracer, container: Any, key: Any, value: Any) -> None:
    expect(type(container) is Selection)
    tracer.set_item(container.viewed(container.layout), key, value)


@means_on_cpu(np.nonzero, np.ndarray.nonzero)
def _nonzero(tracer: Tracer, a: Any) -> Any:
    return tracer.region.in_rule(nonzero, tracer.region.trace, array_of(tracer, a, "biufc"))


@means_on_cpu(np.flatnonzero)
def _flatnonzero(tracer: Tracer, a: Any) -> Any:
    return _nonzero(tracer, array_of(tracer, a, "biufc").ravel())[0]


@means_on_cpu(np.argwhere)
def _argwhere(tracer: Tracer, a: Any) -> Any:
    region = tracer.region
    return np.stack(region.in_rule(positions_where, region, array_of(tracer, a, "biufc"))).T


def _items_of(tracer: Tracer, value: Any) -> Any:
    """Gives an array whose items are only to be moved, and which so keeps its byte order."""
    expect(not is_array(value) or value.dtype.isnative)
    return array_of(tracer, value, "biufc")


@means_on_cpu(np.compress)
def _compress(tracer: Tracer, condition: Any, a: Any, axis: Any = None) -> Any:
    array, axis = flat_unless(axis, _items_of(tracer, a))
    return np.take(array, _flatnonzero(tracer, array_of(tracer, condition, ndim=1)), axis)


@means_on_cpu(np.ndarray.compress)
def _compress_method(tracer: Tracer, a: Any, condition: Any, axis: Any = None) -> Any:
    return _compress(tracer, condition, a, axis)


@means_on_cpu(np.repeat, np.ndarray.repeat)
def _repeat(tracer: Tracer, a: Any, repeats: Any, axis: Any = None) -> Any:
    expect(is_run_time(repeats) or not kind_of(repeats))
    counts = array_of(tracer, repeats, "biu")
    expect(counts.ndim <= 1 and np.can_cast(counts.dtype, INT64))
    array, axis = flat_unless(axis, _items_of(tracer, a))
    return run(tracer, rearranging.repeat, array, counts, axis)


@means_on_cpu(np.tile)
def _tile(tracer: Tracer, A: Any, reps: Any) -> Any:
    count, vector = number_of(reps, "iu"), _items_of(tracer, A)
    expect(vector.ndim == 1 and (is_run_time(count) or is_changing(vector.layout.shape)))
    return run(tracer, rearranging.tile, vector, count)


@means_on_cpu(np.roll)
def _roll(tracer: Tracer, a: Any, shift: Any, axis: Any = None) -> Any:
    shifts, axes = (given if type(given) in (tuple, list) else [given] for given in (shift, axis))
    steps, whole = [number_of(step, "i") for step in shifts], _items_of(tracer, a)
    expect(len(steps) == len(axes) > 0 and (axis is None or not any(one is None for one in axes)))
    expect(any(map(is_run_time, steps)) or is_changing(whole.layout.shape))
    rolled = whole
    for step, one in zip(steps, axes, strict=True):
        array, along = flat_unless(one, rolled)
        rolled = run(tracer, rearranging.roll, array, step, along)
    return rolled if whole.ndim == rolled.ndim else rolled.reshape(whole.shape)


@means_on_cpu(np.delete)
def _delete(tracer: Tracer, arr: Any, obj: Any, axis: Any = None) -> Any:
    array, axis = flat_unless(axis, _items_of(tracer, arr))
    expect(kept_order(array) is None)
    if kind_of(obj := collapsed(obj)):
        return run(tracer, rearranging.delete_one, array, number_of(obj, "i"), axis)
    expect(type(obj) is not slice and axis == 0)  # along another axis, NumPy's result is not in C order
    return run(tracer, rearranging.delete, array, array_of(tracer, obj, "bi", 1), axis)


@means_on_cpu(np.insert)
def _insert(tracer: Tracer, arr: Any, obj: Any, values: Any) -> Any:
    vector, index = _items_of(tracer, arr).ravel(), number_of(obj, "i")
    inserted = tracer.call(tracer.region.trace.capture.enter_fixed(np.array), [values, vector.dtype], {"ndmin": 1})
    return run(tracer, rearranging.insert, vector, index, array_of(tracer, inserted, "biufc", 1))


@means_on_cpu(np.array_equal)
def _array_equal(tracer: Tracer, a1: Any, a2: Any) -> Any:
    expect(is_array(a1) and is_array(a2) and a1.ndim == a2.ndim and is_changing(a1.layout.shape, a2.layout.shape))
    return run(tracer, rearranging.array_equal, a1, a2)


@means(ranges.positions)
def _positions(tracer: Tracer, count: Any) -> Any:
    region = tracer.region
    region.assume_within(size := size_of(region, count), 0, 2**46)
    return region.in_rule(iota, region.trace, region.extent_of(size))


def _as_python(tracer: Tracer, kind: type, value: Any) -> Any:
    """Gives a number as Python's `int` or `float`. NumPy would do a narrow float's arithmetic in that type."""
    dtype = np.dtype(kind_of(value := number_of(value)))
    expect(dtype == FLOAT64 or (dtype.kind in "iu" and np.can_cast(dtype, INT64)))
    return tracer.call(tracer.region.trace.capture.enter_fixed(kind), [value], {})


@means_on_cpu(np.arange)
def _arange(tracer: Tracer, first: Any, /, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    given = collapsed([0, first, step] if stop is None else [first, stop, step])
    expect(any(map(is_run_time, given)))
    kinds = [np.dtype(kind_of(number_of(x))) for x in given]
    if all(kind.kind in "iu" for kind in kinds):
        expect(dtype is None or np.dtype(dtype) in (INT64, FLOAT64, np.int32, np.float32))
        limit = 2**52 if dtype is None or np.dtype(dtype).itemsize == 8 else 2**23
        counted = run(tracer, ranges.integer_range, *[_as_python(tracer, int, x) for x in given], limit)
        return counted if dtype is None else counted.astype(dtype)
    expect(dtype is None or np.dtype(dtype) == FLOAT64)
    return run(tracer, ranges.float_range, *[_as_python(tracer, float, x) for x in given])


@means_on_cpu(np.linspace)
def _linspace(tracer: Tracer, start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    expect(any(map(is_run_time, (start, stop, num))))
    ends = [_as_python(tracer, float, end) for end in (start, stop)]
    return run(tracer, ranges.linspace, *ends, _as_python(tracer, int, number_of(num, "iu")), flag_of(endpoint))
