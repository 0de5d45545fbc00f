"""Decides who does a call: a rule that extends the graph, Python on constants, or the callee itself on real arrays."""

from __future__ import annotations

import operator
import signal
from collections.abc import Sequence
from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from ..codegen.graph.sizes import Size
from ..errors import Fault, UnsupportedError, Untraceable, ValuePending
from ..numpy_api import find_rule
from ..numpy_api.arguments import fit
from ..numpy_api.operands import as_array, is_array
from ..numpy_api.registry import Rule
from ..numpy_api.selection import is_selection
from ..trace import costs
from ..trace.array import Array
from ..trace.arrays import NEEDS_VALUE
from ..trace.events import RanNumpy
from ..trace.memory import Lost, is_supported
from ..trace.number import Number, is_scalar, pin_all, plain
from ..trace.trace import Trace
from ..tracebacks import entries_of
from . import taped
from .direct import DirectCall, NotRepeatable, is_direct, leaves, mapped
from .effects import Effect, effect_of, names_the_clock
from .foreign import DIRECT, LARGEST_CONSTANT, call_outside, kinds_within, run_foreign
from .labelled import Labelled, applied
from .provenance import module_of, name_of, owner_of, package_of
from .proxy import Proxy

if TYPE_CHECKING:
    from .membrane import Membrane

# A rule refuses bad arguments with one of these, and NumPy then raises its own. Any other error is a fault of ours.
_MISFITS = (TypeError, ValueError, IndexError, OverflowError, ZeroDivisionError)
_SCALAR_MODULES = ("math", "cmath")
_MOST_UNROLLED_CALLS = 24  # direct ones, before the loop that makes them is left to Python
_WHY_FOREIGN = {Effect.DRAWS: "it draws random numbers"}


def dispatch(membrane: Membrane, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    trace = membrane.trace
    trace.go_on_restarting()
    if not trace.is_recording:
        return call_outside(membrane, function, args, kwargs)
    if not trace.depth:
        trace.locate()
    kinds, rule = kinds_within((*args, *kwargs.values())), find_rule(function)
    if Labelled in kinds:
        if not (kwargs or trace.depth) and (result := applied(membrane, function, args)) is not None:
            return result
        problem: Exception = Untraceable("jitk compiles only element-wise work on arrays with the same labels")
        if trace.depth:
            raise problem
        return run_foreign(membrane, function, args, kwargs, problem, True, False)
    is_constant = kinds.isdisjoint((Array, Proxy)) and not (rule and rule.makes_arrays)
    has_numbers = not kinds.isdisjoint((Number, Size))
    try:
        is_borrowed = rule is None and isinstance(function, FunctionType) and _is_borrowed_helper(trace, function)
        if is_constant and has_numbers:
            is_constant = not (is_borrowed or _makes_array_of_a_size(trace, function, args, kwargs))
        if is_constant and _is_pure(trace, function, args, kwargs):
            return _on_constants(trace, function, args, kwargs, has_numbers)
        if rule is None and _is_seeding(function, args) and not (kwargs or trace.region):
            return _new_generator(trace, args)
        if is_borrowed:
            return membrane.borrow(function, args, kwargs)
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
    return _without_rule(membrane, function, args, kwargs, problem, Array in kinds)


def _overhead_of(function: Any, args: tuple[Any, ...]) -> float:
    if type(function) is not np.ufunc and module_of(function) != "_operator":
        return costs.OTHER_FUNCTION
    is_cheap = function in (operator.getitem, operator.setitem) or all(x.is_scalar for x in args if is_array(x))
    return costs.ON_ELEMENT if is_cheap else costs.UFUNC


def _without_rule(
    membrane: Membrane,
    function: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    problem: Exception,
    has_arrays: bool,
) -> Any:
    trace = membrane.trace
    selections = [x for x in leaves((*args, *kwargs.values())) if is_selection(x)]
    if selections and trace.takes_regions and not isinstance(problem, Fault) and find_rule(function):
        for selection in selections:
            selection.storage  # noqa: B018 - works it out, so that the rule meets a plain array
        return dispatch(membrane, function, args, kwargs)
    needs_values = isinstance(problem, ValuePending) and trace.can_stop
    if needs_values and (numbered := _with_late_integers(trace, args, kwargs)):
        return dispatch(membrane, function, *numbered)
    call = partial(_without_graph, membrane, function, args, kwargs, problem, has_arrays, needs_values)
    if trace.tape and not trace.region and not needs_values and taped.is_watched(trace.tape, args, kwargs):
        if (result := taped.by_formula(trace, function, args, kwargs)) is not None:
            return result
        is_refused = isinstance(problem, Untraceable) and trace.differentiates
        if is_refused and (indexed := taped.with_positions(trace, function, args)):
            return dispatch(membrane, function, indexed, kwargs)
        if taped.can_be_recorded(function, args, kwargs):
            return taped.recorded(trace, function, args, kwargs, call)
    return call()


def _without_graph(
    membrane: Membrane,
    function: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    problem: Exception,
    has_arrays: bool,
    needs_values: bool,
) -> Any:
    trace = membrane.trace
    is_own, has_raised = not isinstance(problem, Fault) and is_direct(membrane, function, args, kwargs), False
    if is_own and trace.script.is_replayable and not trace.arrays.has_specs:
        try:
            result = DirectCall(membrane, function, args, kwargs).run()
        except NotRepeatable as refusal:
            has_raised = refusal.has_raised
        else:
            if trace.policy.is_dry and (has_arrays or is_array(result)) and package_of(function) not in _SCALAR_MODULES:
                trace.runner.events.append(RanNumpy(name_of(function), trace.cause(*DIRECT)))
            if trace.ledger.direct_calls > _MOST_UNROLLED_CALLS:
                trace.splitter.leave_loop()
            return result
    if has_raised:
        trace.stop_replay("it raised an exception")
    if needs_values:
        trace.needs_python(*NEEDS_VALUE)
        trace.flush(*NEEDS_VALUE)
        return dispatch(membrane, function, args, kwargs)
    return run_foreign(membrane, function, args, kwargs, problem, has_arrays, is_own)


def _with_late_integers(
    trace: Trace, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
    """The arguments with numbers for their integer scalars, which can then be extents and the ends of slices."""
    found = []

    def as_number(value: Any) -> Any:
        if type(value) is not Array or not value.is_scalar or value.dtype.kind not in "iu":
            return value
        found.append(value)
        return trace.number_from(value, value.dtype.type)

    args, named = mapped(as_number, (args, tuple(kwargs.values())))
    return (args, dict(zip(kwargs, named, strict=True))) if found else None


def is_from_signal_handler(error: Exception) -> bool:
    """One may raise in the middle of any rule. A rule's own refusals are too common to look into."""
    if isinstance(error, Untraceable):
        return False
    handlers = (signal.getsignal(number) for number in signal.valid_signals())
    codes = {getattr(getattr(handler, "func", handler), "__code__", None) for handler in handlers if callable(handler)}
    return any(entry.tb_frame.f_code in codes for entry in entries_of(error))


def _is_borrowed_helper(trace: Trace, function: Any) -> bool:
    """Whether a function of NumPy's or ours that a rule traces is calling another. The rule vouches for both."""
    return trace.depth > 0 and package_of(function) in ("numpy", "jitk") and effect_of(function) is not Effect.DRAWS


def _is_pure(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    effect = effect_of(function)
    is_scalar_type = effect is Effect.TRANSPARENT and isinstance(function, type) and issubclass(function, np.generic)
    if effect is Effect.PURE or is_scalar_type:
        return not names_the_clock((args, tuple(kwargs.values())))
    return _is_borrowed_helper(trace, function) and owner_of(function) is None


def _makes_array_of_a_size(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """As in `np.hanning(len(x))`. A table would need a trace for each size."""
    given = (*args, tuple(kwargs.values()))
    has_size = any(type(x) is Number and x.follows_sizes for x in leaves(given))
    if not (has_size and trace.takes_regions and effect_of(function) is Effect.PURE) or type(function) is np.ufunc:
        return False
    *values, named = mapped(plain, given)
    try:
        return type(function(*values, **dict(zip(kwargs, named, strict=True)))) is np.ndarray
    except Exception:
        return False


def _could_notice_no_memory(membrane: Membrane) -> bool:
    """Fusion may yet do without an array that is too large. If not, what came before it must have happened."""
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


def _on_constants(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], has_numbers: bool) -> Any:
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
    is_maker = effect_of(function) is Effect.DRAWS and function is np.random.default_rng
    return is_maker and all(seed is None or is_scalar(seed) for seed in args)


def _new_generator(trace: Trace, args: tuple[Any, ...]) -> Any:
    """A replay makes its own."""
    made, script = np.random.default_rng(*map(plain, args)), trace.script
    seeds = [x.source if type(x) is Number else trace.sizes.source(x) for x in args]
    return trace.capture.enter(made, script.fresh(np.random.default_rng, *seeds) if script.is_replayable else None)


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
