"""Gives sorts and partitions their meanings within a region."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...codegen.graph.sizes import hint
from ...lib import sorting
from ...numpy_api import native
from ...numpy_api.operands import is_array
from ...numpy_api.order import miniature
from ...runtime.inner_loops import sort_function
from ..meanings import Tracer, means
from ..scalars import kind_of
from .array_calls import (
    array_of,
    expect,
    flag_of,
    flat_unless,
    means_on_cpu,
    new_like,
    number_of,
    run,
    run_along,
)
from .sorted_ends import put_off

_LONGEST_SORTED_WHOLE = 128


@means(sorting.sort_in_place)
def _sort_in_place(tracer: Tracer, work: Any, is_stable: bool = False) -> None:
    native.sort(tracer.region, work, is_stable)


@means(sorting.order_by_numpy)
def _order_by_numpy(tracer: Tracer, work: Any, is_stable: bool = False) -> Any:
    return native.argsort(tracer.region, work, is_stable)


def sortable(tracer: Tracer, value: Any, kinds: str = "biuf") -> Any:
    """Gives the value as an array that this NumPy lets compiled code sort."""
    array = array_of(tracer, value, kinds)
    variants = [(a, b) for a in (False, True) for b in (False, True)]
    expect(array.ndim and all(sort_function(array.dtype, *variant) for variant in variants))
    return array


def _is_stable(kind: Any, stable: Any) -> bool:
    expect(kind is None or type(kind) is str)
    stable = None if stable is None else flag_of(stable)
    np.sort([0], kind=kind, stable=stable)  # NumPy checks them
    return bool(stable or (kind and kind[0] in "smSM"))


def _rearranged(tracer: Tracer, original: Any, function: Callable[..., Any], array: Any, axis: int, *args: Any) -> Any:
    """Runs a function that gives a vector of the same length along an axis. `original` shows the result's layout."""
    if array.ndim == 1:
        return run(tracer, function, array, *args)
    out = new_like(tracer, original(miniature(array), axis), array.layout.shape)
    run_along(tracer, function, array, axis, np.moveaxis(out, axis, -1), *args)
    return out


def _sorted(tracer: Tracer, array: Any, axis: int, gives_positions: bool, is_stable: bool) -> Any:
    is_long = array.ndim == 1 and array.dtype.kind != "c" and hint(array.layout.size) > _LONGEST_SORTED_WHOLE
    if is_long and (later := put_off(tracer, array, gives_positions, is_stable)):
        return later
    function = sorting.order_of if gives_positions else sorting.sorted_copy
    return _rearranged(tracer, np.argsort if gives_positions else np.sort, function, array, axis, is_stable)


@means_on_cpu(np.sort)
def _sort(tracer: Tracer, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    array, axis = flat_unless(axis, sortable(tracer, a, "biufc"))
    expect(not is_array(a) or a.dtype.isnative)  # its result would keep the byte order
    # Only zeros of two signs could show that a sort was not stable.
    is_stable = _is_stable(kind, stable) and array.dtype.kind in "fc"
    return _sorted(tracer, array, axis, False, is_stable)


@means_on_cpu(np.argsort, np.ndarray.argsort)
def _argsort(tracer: Tracer, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    array, axis = flat_unless(axis, sortable(tracer, a, "biufc"))
    return _sorted(tracer, array, axis, True, _is_stable(kind, stable))


@means_on_cpu(np.ndarray.sort)
def _sort_method(tracer: Tracer, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    expect(axis is not None)
    tracer.set_item(a, ..., _sort(tracer, array_of(tracer, a, "biufc"), axis, kind, stable=stable))


@means_on_cpu(np.lexsort)
def _lexsort(tracer: Tracer, keys: Any) -> Any:
    expect(type(keys) in (tuple, list) and keys)
    return run(tracer, sorting.order_by_keys, tuple(sortable(tracer, array_of(tracer, key, ndim=1)) for key in keys))


def _partitioned(tracer: Tracer, a: Any, kth: Any, axis: Any, gives_positions: bool) -> Any:
    array, axis = flat_unless(axis, sortable(tracer, a))
    original: Any = np.argsort if gives_positions else np.sort
    if kind_of(kth) or not (is_array(kth) or type(kth) in (list, tuple)):
        function = sorting.partition_order if gives_positions else sorting.partitioned
        return _rearranged(tracer, original, function, array, axis, number_of(kth, "iu"))
    # A sort puts any number of ranks in their places.
    run(tracer, sorting.check_ranks, array_of(tracer, kth, "i", 1), tracer.region.integer(array.layout.shape[axis]))
    return _rearranged(
        tracer, original, sorting.order_of if gives_positions else sorting.sorted_copy, array, axis, False
    )


@means_on_cpu(np.partition)
def _partition(tracer: Tracer, a: Any, kth: Any, axis: Any = -1) -> Any:
    expect(not is_array(a) or a.dtype.isnative)
    return _partitioned(tracer, a, kth, axis, gives_positions=False)


@means_on_cpu(np.argpartition, np.ndarray.argpartition)
def _argpartition(tracer: Tracer, a: Any, kth: Any, axis: Any = -1) -> Any:
    return _partitioned(tracer, a, kth, axis, gives_positions=True)


@means_on_cpu(np.ndarray.partition)
def _partition_method(tracer: Tracer, a: Any, kth: Any, axis: Any = -1) -> None:
    expect(axis is not None)
    tracer.set_item(a, ..., _partitioned(tracer, a, kth, axis, gives_positions=False))
