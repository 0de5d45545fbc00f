"""Decides who does a call: a rule that extends the graph, Python on constants, or the callee itself on real arrays."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from ..codegen.graph.sizes import Size
from ..errors import Fault, UnsupportedError, Untraceable, ValuePending
from ..numpy_api import find_rule
from ..numpy_api.arguments import fit
from ..numpy_api.operands import as_array, is_array
from ..numpy_api.packing import plain_region
from ..numpy_api.records import rule_making_records, rule_on_records
from ..numpy_api.registry import Rule
from ..numpy_api.selection import is_selection
from ..trace import costs
from ..trace.array import Array
from ..trace.arrays import NEEDS_VALUE
from ..trace.compound import Compound
from ..trace.events import RanNumpy
from ..trace.memory import Lost, is_supported
from ..trace.number import Number, is_scalar, pin_all, plain
from ..trace.records import Row
from ..trace.trace import Trace
from ..tracebacks import is_from_signal_handler
from . import tape_calls
from .direct import REFUSED, DirectCall, is_direct
from .effects import Effect, effect_of, names_the_clock
from .entries import by_entry, entry_for_function
from .foreign import DIRECT, call_outside, run_foreign
from .invocation import LARGEST_CONSTANT, Invocation, kinds_within
from .membrane import Membrane
from .provenance import module_of, name_of, owner_of, package_of
from .proxy import Proxy

# A rule refuses bad arguments with one of these, and NumPy then raises its own. Any other error is a fault of ours.
_MISFITS = (TypeError, ValueError, IndexError, OverflowError, ZeroDivisionError)
_SCALAR_MODULES = ("math", "cmath")
MOST_UNROLLED_CALLS = 24  # direct ones, before the loop that makes them is left to Python
_WHY_FOREIGN = {Effect.DRAWS: "it draws random numbers"}


def route(membrane: Membrane, call: Invocation) -> Any:
    trace, (function, args, kwargs) = membrane.trace, call
    trace.go_on_restarting()
    if not trace.is_recording:
        return call_outside(membrane, call)
    if not trace.depth:
        trace.locate()
    kinds = kinds_within(call.given)
    rule = rule_on_records(function) if Row in kinds else rule_making_records(*call) or find_rule(function)
    if (Compound in kinds or entry_for_function(function)) and (result := by_entry(trace, call)) is not NotImplemented:
        return result
    if Compound in kinds:
        refusal = Untraceable("jitk does not compile it")
        if trace.depth:
            raise refusal
        return run_foreign(membrane, call, refusal, is_own=False)
    is_constant = kinds.isdisjoint((Array, Proxy)) and not (rule and rule.makes_arrays)
    has_numbers = not kinds.isdisjoint((Number, Size))
    try:
        is_borrowed = rule is None and isinstance(function, FunctionType) and _is_borrowed_helper(trace, function)
        if is_constant and has_numbers:
            is_constant = not (is_borrowed or _makes_array_of_a_size(trace, call))
        if is_constant and _is_pure(trace, call):
            return _on_constants(trace, call, has_numbers)
        if rule is None and _is_seeding(function, args) and not (kwargs or trace.region):
            return _new_generator(trace, function, args)
        is_from_source = trace.region and trace.region.source_depth == trace.depth > 0
        if trace.region and is_from_source and (meant := trace.region.call_from_source(*call)) is not NotImplemented:
            return meant
        if is_borrowed:
            return trace.capture.borrow(*call)
        if rule is None:
            raise Untraceable(_WHY_FOREIGN.get(effect_of(function), "jitk does not compile it"))
        fitted = fit(function, rule, args, kwargs)
        result = _apply(trace, rule, *fitted, may_flush=not trace.can_stop)
        if not trace.depth and trace.segment.has_outgrown_memory() and _could_notice_no_memory(membrane):
            del result
            _run_out_of_memory(membrane)
            result = _apply(trace, rule, *fitted)
            trace.segment.is_oversized = True
    except (UnsupportedError, Lost, Warning):
        raise
    except Exception as error:
        if trace.depth or error is trace.raised or is_from_signal_handler(error):
            raise
        problem = error.with_traceback(None) if isinstance(error, (Untraceable, *_MISFITS)) else Fault(error)
    else:
        if not trace.depth:
            trace.ledger.numpy_overhead += _overhead_of(function, args)
            trace.count_operation(result)
            membrane.libraries.check_size()
        return trace.sizes.shown(result)
    return _without_rule(membrane, call, problem)


def _overhead_of(function: Any, args: tuple[Any, ...]) -> float:
    if type(function) is not np.ufunc and module_of(function) != "_operator":
        return costs.OTHER_FUNCTION
    is_cheap = function in (operator.getitem, operator.setitem) or all(x.is_scalar for x in args if is_array(x))
    return costs.ON_ELEMENT if is_cheap else costs.UFUNC


def _without_rule(membrane: Membrane, call: Invocation, problem: Exception) -> Any:
    """Tries the rule again on simpler arguments if there are any, and otherwise has the callee itself do the work."""
    trace = membrane.trace
    selections = list(filter(is_selection, call.leaves()))
    can_select = trace.takes_regions or plain_region(trace)
    if selections and can_select and not isinstance(problem, Fault) and find_rule(call.function):
        for selection in selections:
            selection.storage  # noqa: B018 - works it out, so that the rule meets a plain array
        return route(membrane, call)
    needs_values = isinstance(problem, ValuePending) and trace.can_stop
    if needs_values and any(map(_is_integer_scalar, call.leaves())):  # as numbers, they can be extents and indices
        return route(
            membrane, call.mapped(lambda x: trace.number_from(x, x.dtype.type) if _is_integer_scalar(x) else x)
        )
    run = partial(_without_graph, membrane, call, problem, needs_values)
    if trace.tape and not trace.region and not needs_values and tape_calls.is_watched(trace.tape, call):
        if (result := tape_calls.by_formula(trace, call)) is not None:
            return result
        is_refused = isinstance(problem, Untraceable) and trace.differentiates
        if is_refused and (indexed := tape_calls.with_positions(call)):
            return route(membrane, indexed)
        if tape_calls.can_be_recorded(call):
            return tape_calls.recorded(trace, call, run)
    return run()


def _is_integer_scalar(value: Any) -> bool:
    return type(value) is Array and value.is_scalar and value.dtype.kind in "iu"


def _without_graph(membrane: Membrane, call: Invocation, problem: Exception, needs_values: bool) -> Any:
    """Makes a direct call if a replay could repeat it, and otherwise a foreign one."""
    trace, function = membrane.trace, call.function
    is_own = not isinstance(problem, Fault) and is_direct(trace, call)
    may_repeat = is_own and trace.script.is_replayable and not trace.arrays.has_specs
    if may_repeat and (result := DirectCall(membrane, call).run()) is not REFUSED:
        is_reported = trace.policy.is_dry and package_of(function) not in _SCALAR_MODULES
        if is_reported and (Array in kinds_within(call.given) or is_array(result)):
            trace.runner.events.append(RanNumpy(name_of(function), trace.cause(*DIRECT)))
        if trace.ledger.direct_calls > MOST_UNROLLED_CALLS:
            trace.splitter.leave_loop()
        return result
    if needs_values:
        trace.needs_python(*NEEDS_VALUE)
        trace.flush(*NEEDS_VALUE)
        return route(membrane, call)
    return run_foreign(membrane, call, problem, is_own)


def _is_borrowed_helper(trace: Trace, function: Any) -> bool:
    """Says whether a function of NumPy's or ours that a rule traces is calling another. The rule vouches for both."""
    return trace.depth > 0 and package_of(function) in ("numpy", "jitk") and effect_of(function) is not Effect.DRAWS


def _is_pure(trace: Trace, call: Invocation) -> bool:
    function, effect = call.function, effect_of(call.function)
    is_scalar_type = effect is Effect.TRANSPARENT and isinstance(function, type) and issubclass(function, np.generic)
    if effect is Effect.PURE or is_scalar_type:
        return not names_the_clock(call.given)
    return _is_borrowed_helper(trace, function) and owner_of(function) is None


def _makes_array_of_a_size(trace: Trace, call: Invocation) -> bool:
    """Says whether the call is like `np.hanning(len(x))`, whose result as a constant would need a trace per size."""
    has_size = any(type(x) is Number and x.follows_sizes for x in call.leaves())
    is_pure = effect_of(call.function) is Effect.PURE and type(call.function) is not np.ufunc
    try:
        return has_size and is_pure and trace.takes_regions and type(call.mapped(plain).run()) is np.ndarray
    except Exception:
        return False


def _could_notice_no_memory(membrane: Membrane) -> bool:
    """Says whether the function could tell if an array that is too large failed later, or was fused away."""
    segment = membrane.trace.segment
    was_oversized, segment.is_oversized = segment.is_oversized, True
    has_effects = bool(segment.written or segment.failures) or membrane.stores.has_changes()
    return membrane.catches_memory_errors or (has_effects and not was_oversized)


def _run_out_of_memory(membrane: Membrane) -> None:
    trace = membrane.trace
    trace.flush("it makes an array that there is no memory for")
    if membrane.catches_memory_errors:
        trace.raised = MemoryError("unable to allocate an array of a jitted function")
        raise trace.raised


def _apply(trace: Trace, rule: Rule, args: Sequence[Any], kwargs: dict[str, Any], may_flush: bool = True) -> Any:
    """Runs the rule. If it needs a value that is not computed yet, this computes that and runs it again."""
    trace.depth += rule.is_atomic
    try:
        with trace.runner.marker.named(rule.warns_as):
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


def _on_constants(trace: Trace, call: Invocation, has_numbers: bool) -> Any:
    function, args, kwargs = call
    try:
        items = (item for arg in args for item in (arg if type(arg) in (tuple, list) else [arg]))
        if has_numbers and not kwargs and all(map(is_scalar, items)):
            result = trace.numbers.derive(function, *args)
        else:
            result = trace.runner.marker.on_constants(function, pin_all(args), pin_all(kwargs))
    except Exception as error:
        trace.raised = None if trace.depth else error
        raise
    return result if trace.depth else _as_stand_ins(trace, result)


def _is_seeding(function: Any, args: tuple[Any, ...]) -> bool:
    is_maker = effect_of(function) is Effect.DRAWS and function in (np.random.default_rng, np.random.RandomState)
    return is_maker and all(seed is None or is_scalar(seed) for seed in args)


def _new_generator(trace: Trace, make: Any, args: tuple[Any, ...]) -> Any:
    """Makes a random generator, as each replay will for itself."""
    made, script = make(*map(plain, args)), trace.script
    seeds = [x.source if type(x) is Number else trace.sizes.source(x) for x in args]
    return trace.capture.enter(made, script.fresh(make, *seeds) if script.is_replayable else None)


def _as_stand_ins(trace: Trace, result: Any) -> Any:
    if type(result) in (tuple, list):
        return type(result)(_as_stand_ins(trace, item) for item in result)
    if type(result) is not np.ndarray or not is_supported(result.dtype):
        return result
    if result.size <= LARGEST_CONSTANT:
        table = as_array(trace, result).copy(order="K")
        return table if result.flags.writeable else table.viewed(table.layout, is_writeable=False)
    trace.stop_replay("NumPy makes a large table for it", "make the table once, outside the function")
    return trace.arrays.adopt(result, None, "table")
