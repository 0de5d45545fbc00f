"""Traces a function that has neither a rule nor a meaning through NumPy's own Python, whose calls get their meanings.

So `np.union1d` becomes a join and a `unique`, and `np.linalg.matrix_rank` an `svd` and a count. A test on an extent
that changes is answered for a long array, and becomes a check. A function that branches on its data, or needs such an
extent as a plain int, is left to the usual way.
"""

from __future__ import annotations

import inspect
import operator
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from ...codegen.flow.ir import AGES
from ...errors import Uncapturable, Untraceable, ValuePending
from ...numpy_api import find_rule
from ...numpy_api.borrowed import trace_source
from ...numpy_api.operands import as_array, is_array
from ...numpy_api.packing import plain_region
from ...numpy_api.selection import worked_out
from ...scoped import temporarily
from ..composites import Composite, Recipe, is_named_tuple
from ..meanings import Tracer, by_meaning, means_any
from ..scalars import Variant, is_run_time, kind_of, refuse
from ..variants import collapsed

# Their rules trace their sources too, but these call functions that only a meaning can take.
_NEEDING_MEANINGS = (np.linalg.norm, np.linalg.matrix_norm, np.linalg.matrix_power, np.fft.fftshift, np.fft.ifftshift)
_FAILURES = (Untraceable, ValuePending, Uncapturable, TypeError, ValueError, LookupError, AttributeError)


def _has_source(target: Any) -> bool:
    is_numpys = type(target) in (FunctionType, type(np.sum)) and str(target.__module__).partition(".")[0] == "numpy"
    is_wanted = is_numpys and (not find_rule(target) or target in _NEEDING_MEANINGS)
    return is_wanted and type(inspect.unwrap(target)) is FunctionType


def _leaves(value: Any) -> list[Any]:
    return [leaf for item in value for leaf in _leaves(item)] if type(value) in (tuple, list) else [value]


def _is_plain(value: Any) -> bool:
    return is_array(value) or bool(kind_of(value)) or value is None or type(value) is str


def _shown(tracer: Tracer, value: Any) -> Any:
    """Gives the value with each size in it as the code outside the rules gets it."""
    if type(value) in (tuple, list):
        return type(value)(_shown(tracer, item) for item in value)
    return tracer.region.trace.sizes.shown(value)


def _call_from_source(tracer: Tracer, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Traces a call that NumPy's Python makes by its meaning, or gives `NotImplemented`."""
    trace = tracer.region.trace
    is_method = getattr(function, "__module__", None) == "numpy.ndarray"
    target = getattr(np.ndarray, function.__name__, None) if is_method else function
    is_masking = function is operator.getitem and is_array(args[1]) and args[1].dtype.kind == "b"
    if not (is_masking or is_method or str(getattr(function, "__module__", "")).startswith("numpy")):
        return NotImplemented
    with temporarily(trace, "depth", 0), temporarily(tracer.region, "source_depth", 0):
        if is_masking:
            return worked_out(args[0][args[1]])
        given, named = _shown(tracer, (args, tuple(kwargs.items())))
        found = by_meaning(tracer, target, given, dict(named))
    found = tuple.__new__(found.kind, found.parts) if type(found) is Composite and is_named_tuple(found) else found
    if Variant in map(type, found if isinstance(found, tuple) else [found]):
        raise Untraceable("the type of a result depends on the data")
    return found


def _as_result(tracer: Tracer, value: Any) -> Any:
    """Gives what NumPy's Python has returned as a value of the loop."""
    if isinstance(value, tuple | list):
        items = [_as_result(tracer, item) for item in value]
        return items if type(value) is list else Recipe(type(value)).traced(tracer.region, items)
    if type(value) is np.ndarray:
        return as_array(tracer.region.trace, value).copy(order="K")
    if not _is_plain(value := tracer.region.integer(value)):
        raise Untraceable("it gives an object")
    return value


@means_any(_has_source)
def _by_source(tracer: Tracer, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    region, trace = tracer.region, tracer.region.trace
    leaves = _leaves([args := collapsed(args), *kwargs.values()])
    is_traced = any(is_array(x) or is_run_time(x) for x in leaves) and all(map(_is_plain, leaves))
    if not (is_traced and plain_region(trace) and trace.capture.is_pure(function)):
        return NotImplemented
    given, age, first_change = [worked_out(arg) for arg in args], next(AGES), len(region.changes)
    try:
        with (
            trace.within_rule(),
            temporarily(region, "source_depth", trace.depth),
            temporarily(region, "call_from_source", partial(_call_from_source, tracer)),
        ):
            return _as_result(tracer, trace_source(function, trace, *given, **kwargs))
    except _FAILURES:
        if any(changed < age for changed in region.changes[first_change:]):
            raise refuse(function.__name__) from None
        return NotImplemented
