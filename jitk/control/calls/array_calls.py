"""Holds what the meanings of NumPy's functions share: when they apply, and how they call `jitk.lib`."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from ...codegen.flow.exits import choose_exits
from ...codegen.flow.ir import Loop, walk
from ...codegen.graph.strided import Shape
from ...errors import Untraceable
from ...lib.axes import for_each_row
from ...numpy_api.creation import empty
from ...numpy_api.operands import copy_of, is_array
from ...numpy_api.order import kept_order, order_of
from ...numpy_api.packing import plain_region
from ...numpy_api.selection import worked_out
from ..meanings import Meaning, Tracer, means
from ..scalars import Variant, is_run_time, kind_of
from ..variants import collapsed


class Unsuited(Exception):
    """Signals that a meaning does not take these arguments, and leaves the call to the usual rule."""


def means_on_cpu(*targets: Any) -> Callable[[Meaning], Meaning]:
    """Does what `means` does, for a loop that is just to run. Transforms, GPUs and exports keep to the rules."""

    def register(meaning: Meaning) -> Meaning:
        @wraps(meaning)
        def apply(tracer: Tracer, *args: Any, **kwargs: Any) -> Any:
            if not plain_region(tracer.region.trace):
                return NotImplemented
            try:
                return meaning(tracer, *args, **kwargs)
            except (Unsuited, Untraceable):
                return NotImplemented

        means(*targets)(apply)
        return meaning

    return register


def expect(holds: Any) -> None:
    if not holds:
        raise Unsuited


def array_of(tracer: Tracer, value: Any, kinds: str = "biuf", ndim: int | None = None) -> Any:
    """Gives `np.asarray(value)` in the machine's byte order. It must have a dtype of one of these kinds."""
    value = collapsed(value)
    expect(type(value) is not Variant)
    if not is_array(value) or value.is_scalar:
        value = tracer.call(tracer.region.trace.capture.enter_fixed(np.asarray), [value], {})
    expect(is_array(value) and value.dtype.kind in kinds and ndim in (None, value.ndim))
    return worked_out(value) if value.dtype.isnative else value.astype(value.dtype.newbyteorder())


def number_of(value: Any, kinds: str = "iuf") -> Any:
    """Gives a number as it is. Its type must be of one of these kinds."""
    kind = kind_of(value := collapsed(value))
    expect(kind and np.dtype(kind).kind in kinds)
    return value


def flag_of(value: Any) -> bool:
    expect(kind_of(value) in (bool, np.bool_, int) and not is_run_time(value))
    return bool(value)


def axis_of(axis: Any, ndim: int) -> int:
    expect(not is_run_time(number_of(axis, "iu")))
    return np.lib.array_utils.normalize_axis_index(int(axis), ndim)


def flat_unless(axis: Any, array: Any) -> tuple[Any, int]:
    """Gives the array and its axis; where that is None, the flattened array."""
    return (array.ravel(), 0) if axis is None else (array, axis_of(axis, array.ndim))


def new_like(tracer: Tracer, probe: Any, shape: Shape) -> Any:
    """Makes an array with the dtype and the memory order of what NumPy gave for miniatures."""
    region = tracer.region
    return region.in_rule(empty, region.trace, shape, probe.dtype, order_of(probe))


def laid_out_like(tracer: Tracer, probe: Any, array: Any) -> Any:
    """Gives a new array of a result's values, with the dtype and the memory order of what NumPy gave for miniatures."""
    if array.ndim and array.is_owner and array.dtype == probe.dtype and kept_order(array) == order_of(probe):
        return array
    return tracer.region.in_rule(copy_of, array, probe.dtype, order_of(probe), not array.ndim)


def run(tracer: Tracer, function: Callable[..., Any], *args: Any, warns_as: str | None = None) -> Any:
    """Traces a function of `jitk.lib` that changes none of the user's arrays, as one operation.

    If it leaves a case to Python, that goes on from before the call. Its arithmetic gives warnings only under a name.
    """
    region = tracer.region
    before, first_change, first_statement = region.side_exit, len(region.changes), len(region.block)
    with region.trace.runner.marker.named(warns_as):
        result = tracer.call(function, list(args), {})
    added = region.block[first_statement:]
    for loop in (statement for statement in walk(added) if isinstance(statement, Loop)):
        loop.is_users = False
    if before and all(age > before.age for age in region.changes[first_change:]):
        choose_exits(added, lambda *_: before, False)
        region.block[first_statement:], region.side_exit = added, before
    return result


def run_along(
    tracer: Tracer, function: Callable[..., Any], array: Any, axis: int, out: Any, *args: Any, **options: Any
) -> None:
    """Runs a function of vectors along an axis. The other axes lead in `out`, which is new."""
    run(tracer, for_each_row, function, np.moveaxis(array, axis, -1), out, *args, **options)
