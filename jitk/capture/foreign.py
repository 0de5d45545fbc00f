"""Runs code that jitk cannot see into, on real objects. That ends the replay, or splits the function."""

from __future__ import annotations

from types import FunctionType
from typing import Any

import numpy as np

from ..codegen.graph.names import UNNAMED, assigned_at
from ..codegen.graph.sizes import at_hints
from ..errors import NO_REMEDY, Fault, Uncapturable, UnsupportedError, Untraceable
from ..numpy_api import find_rule
from ..runtime import internals
from ..scoped import temporarily
from ..trace import costs
from ..trace.array import Array
from ..trace.compound import Compound
from ..trace.events import RanNumpy
from ..trace.number import pin_all
from ..trace.trace import Phase
from .effects import Effect, effect_of, effect_on_arrays
from .hosted import where_it_can_run
from .invocation import Invocation, kinds_within
from .membrane import Membrane
from .outside import Changed
from .provenance import is_standard, name_of
from .tape_calls import judged

DIRECT = "the replay calls its own code", NO_REMEDY


def _zeros_for(value: Any) -> Any:
    return np.zeros(at_hints(value.layout.shape), value.dtype) if issubclass(type(value), Array) else pin_all(value)


def run_foreign(membrane: Membrane, call: Invocation, problem: Exception, is_own: bool) -> Any:
    """Stops for a call that no rule took. One that `is_own` would have been a direct call, so it counts as compiled."""
    trace, function, name, kinds = membrane.trace, call.function, call.name, kinds_within(call.given)
    has_arrays, is_on_compound = not kinds.isdisjoint((Array, Compound)), Compound in kinds and function is not print
    is_array_library = find_rule(function) is not None or not is_standard(function) or is_on_compound
    hands_over = trace.capture.hands_over(function, call.given)
    is_array_library &= not hands_over  # the work is in the functions that it is given
    is_refused, fault = isinstance(problem, Untraceable), problem if isinstance(problem, Fault) else None
    remedy = getattr(problem, "remedy", "") or ("leave out strict=True" if trace.policy.is_strict else NO_REMEDY)
    reason = str(problem) if is_refused or fault else f"jitk cannot compile it with these arguments ({problem})"
    verb = "uses" if " " in name or name == "indexing" else "calls"
    if trace.region:
        raise Uncapturable(f"it {verb} {name}, and {reason}", getattr(problem, "remedy", ""), trace.graph.origin)
    cause = trace.cause(f"{name} is left to NumPy: {reason}", remedy)
    if trace.policy.is_strict and has_arrays and is_array_library and is_refused and not is_own:
        raise UnsupportedError(str(cause))
    if trace.arrays.has_specs and not is_refused:
        call.mapped(_zeros_for).run()  # so that a mistake is named even if a Spec has no values
    del problem
    step = RanNumpy(name, trace.cause(*DIRECT) if is_own else cause._replace(reason=reason))
    if trace.runner.backend.recording and (is_array_library or hands_over):  # before a split begins the call again
        trace.runner.note(step)
    stop = f"it {verb} {name}, which jitk cannot see into", "call it outside the function"
    if not fault and (trace.script.is_replayable or not is_own):
        trace.needs_python(*stop, uses_numpy=is_array_library and has_arrays and not is_own, hands_over=hands_over)
    trace.flush(*stop)
    trace.ledger.balance -= costs.TRACED_OPERATION
    if is_own and effect_of(function) is Effect.DRAWS:
        call = call._replace(args=(trace.drawn_from(membrane.leave(call.args[0])), *call.args[1:]))
    # If the arguments were bad, NumPy's own error is to come out, and no complaint of ours before it.
    with temporarily(trace, "policy", trace.policy._replace(is_strict=False)):
        result = call_outside(membrane, call)
    if fault:
        trace.runner.report(fault)
    if is_array_library and (has_arrays or Array in kinds_within([result])):
        if trace.policy.is_strict and not is_own:
            raise UnsupportedError(str(cause))
        trace.runner.used_numpy |= not is_own
        if trace.policy.is_dry:
            trace.runner.note(step)
    return result


def _at_users_line(membrane: Membrane, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Makes the call with no frame of ours in between, since a warning names the frame above the one that gives it."""
    if home := membrane.trace.runner.home:
        function = where_it_can_run(function, home)
    elif type(function) is FunctionType and function.__module__ == "numpy.ndarray":
        own = getattr(type(args[0]), function.__name__, None)
        function = own if callable(own) else function
    return membrane.caller()(function, args, kwargs)


def call_outside(membrane: Membrane, call: Invocation) -> Any:
    """Runs code that jitk cannot see into, on real objects. All pending work must have been run."""
    trace, outside, function, effect = membrane.trace, membrane.stores, call.function, effect_of(call.function)
    if trace.is_finished or (trace.gave_up and (effect in (Effect.PURE, Effect.WRITES) or find_rule(function))):
        return _at_users_line(membrane, *call.with_given(tuple(map(membrane.leave, call.given))))
    if effect is Effect.THREADS:
        trace.give_up("it starts or uses threads", "call the jitted function from the threads instead")
    if trace.tape and effect_on_arrays(function) is not Effect.PURE:
        trace.tape.note_effect(name_of(function))
    outside.synchronise({})
    lent: Changed = {}
    with trace.looking() as differentiated:
        call = call.with_given(outside.leave(call.given, lent))
    holders = outside.holders_of(lent)
    phase, trace.phase = trace.phase, Phase.EAGER  # a callback acts as plain NumPy
    try:
        result = _at_users_line(membrane, *call)
    finally:
        trace.phase = phase
        outside.synchronise({})
        outside.note_kept(lent, holders)
        outside.reclaim(lent)
    if trace.tape and differentiated:
        judged(trace.tape, name_of(function), result)
    if id(result) in lent:
        return lent[id(result)]
    if type(result) is list and internals.references(result) == internals.SOLE_REFERENCE:
        return [membrane.enter(item, None) for item in result]  # nothing else can change it, so it needs no shadow
    return membrane.enter(result, None, assigned_at(trace.graph.origin) or UNNAMED)
