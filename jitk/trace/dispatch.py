"""Decides who does a call: a rule that extends the graph, Python on constants, or the callee itself on real arrays."""

from __future__ import annotations

from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from ..capture import provenance
from ..capture.proxy import Proxy
from ..errors import UnsupportedError, Untraceable, ValuePending
from ..numpy_api import find_rule
from ..numpy_api.operands import as_array
from ..numpy_api.registry import Rule
from . import costs
from .array import Array
from .events import RanNumpy
from .memory import is_supported
from .number import Number, is_scalar

if TYPE_CHECKING:
    from .session import Trace

# A rule need not validate its arguments. If it trips over them, NumPy gets the call and raises its own error.
_MISFITS = (TypeError, ValueError, IndexError, OverflowError, AttributeError, KeyError, ZeroDivisionError)
_LARGEST_CONSTANT = 1 << 20

NEEDS_VALUE = "it needs the value of an array in Python", "use np.where, or move that step out of the function"


def dispatch(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not trace.is_recording:
        return trace.membrane.call_outside(function, args, kwargs)
    if not trace.depth:
        trace.locate()
    kinds = _kinds_within((*args, *kwargs.values()))
    rule = find_rule(function)
    try:
        if kinds.isdisjoint((Array, Proxy)) and not (rule and rule.makes_arrays) and provenance.is_pure(function):
            return _on_constants(trace, function, args, kwargs, Number in kinds)
        if rule is None and trace.depth and isinstance(function, FunctionType):
            return trace.membrane.call_inside(function, None, args, kwargs)  # one of NumPy's private helpers
        if rule is None:
            raise Untraceable("jitk does not compile it")
        if trace.membrane.may_trap and {"raise", "call"} & {*np.geterr().values()}:
            raise Untraceable("np.errstate asks for floating-point errors to be raised", "test the results instead")
        result = _apply(trace, rule, args, kwargs)
    except (Untraceable, *_MISFITS) as error:
        if trace.depth or error is trace.raised:
            raise
        problem = error.with_traceback(None)
    else:
        if not trace.depth:
            trace.count_operation(result)
        return result
    return _run_foreign(trace, function, args, kwargs, problem, Array in kinds)


def _apply(trace: Trace, rule: Rule, args: tuple[Any, ...], kwargs: dict[str, Any], may_flush: bool = True) -> Any:
    trace.depth += rule.is_atomic
    try:
        return rule.build(trace, *args, **kwargs)
    except ValuePending as pending:
        obtain = pending.obtain
        if trace.depth > 1 or not (obtain or may_flush):
            raise
    finally:
        trace.depth -= rule.is_atomic
    if obtain:
        obtain()
    else:
        trace.flush(*NEEDS_VALUE)
    if not trace.is_recording:
        raise Untraceable("the trace was given up")
    return _apply(trace, rule, args, kwargs, may_flush=may_flush and bool(obtain))


def _kinds_within(values: Any, depth: int = 0) -> set[type]:
    kinds: set[type] = set()
    for value in values:
        kind = type(value)
        if kind in (tuple, list) and depth < 32:
            kinds |= _kinds_within(value, depth + 1)
        elif kind is dict and depth < 32:
            kinds |= _kinds_within(value.values(), depth + 1)
        elif issubclass(kind, Array) or (kind is np.ndarray and not depth and value.size > _LARGEST_CONSTANT):
            kinds.add(Array)
        else:
            kinds.add(Proxy if issubclass(kind, Proxy) or kind is FunctionType else kind)
    return kinds


def _on_constants(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], has_numbers: bool) -> Any:
    try:
        if has_numbers and not kwargs and all(map(is_scalar, args)):
            result = trace.numbers.derive(function, *args)
        else:
            result = function(*provenance.pin_all(args), **provenance.pin_all(kwargs))
    except Exception as error:
        trace.raised = None if trace.depth else error
        raise
    return result if trace.depth else _as_stand_ins(trace, result)


def _as_stand_ins(trace: Trace, result: Any) -> Any:
    if type(result) in (tuple, list):
        return type(result)(_as_stand_ins(trace, item) for item in result)
    if type(result) is not np.ndarray or not is_supported(result.dtype):
        return result
    if result.size <= _LARGEST_CONSTANT:
        return as_array(trace, result).copy(order="K")
    trace.stop_replay("NumPy makes a large table for it", "make the table once, outside the function")
    return trace.adopt(result, None, "table")


def _zeros_for(value: Any) -> Any:
    if type(value) in (tuple, list, dict):
        return (
            {k: _zeros_for(v) for k, v in value.items()} if type(value) is dict else type(value)(map(_zeros_for, value))
        )
    return np.zeros(value.shape, value.dtype) if issubclass(type(value), Array) else provenance.pin_all(value)


def _run_foreign(
    trace: Trace, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], problem: Exception, has_arrays: bool
) -> Any:
    name = provenance.name_of(function)
    is_array_library = find_rule(function) is not None or not provenance.is_standard(function)
    remedy = getattr(problem, "remedy", "") or "call it outside the function, or leave out strict=True"
    reason = (
        str(problem) if isinstance(problem, Untraceable) else f"jitk cannot compile it with these arguments ({problem})"
    )
    cause = trace.cause(f"{name} is left to NumPy: {reason}", remedy)
    if trace.is_strict and has_arrays and is_array_library and isinstance(problem, Untraceable):
        raise UnsupportedError(str(cause))
    if trace.has_specs and not isinstance(problem, Untraceable):
        function(*_zeros_for(args), **_zeros_for(kwargs))  # so that a mistake is named even if a Spec has no values
    del problem
    trace.flush(f"it calls {name}, which jitk cannot see into", "call it outside the function")
    trace.balance -= costs.TRACED_OPERATION
    # If the arguments were bad, NumPy's own error is to come out, and no complaint of strictness before it.
    is_strict, trace.is_strict = trace.is_strict, False
    try:
        result = trace.membrane.call_outside(function, args, kwargs)
    finally:
        trace.is_strict = is_strict
    if is_array_library and (has_arrays or Array in _kinds_within([result])):
        if trace.is_strict:
            raise UnsupportedError(str(cause))
        trace.used_numpy = True
        if trace.is_dry:
            trace.events.append(RanNumpy(name, cause._replace(reason=reason)))
    return result
