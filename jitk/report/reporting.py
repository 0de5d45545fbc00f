"""Makes the reports of `explain` and `profile`, from a dry run where that tells all, and otherwise from real calls."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from ..dispatch.dispatcher import Dispatcher, is_disabled
from ..spec import Spec
from ..trace.events import CompiledLoop
from ..trees import leaves
from .explanation import Explanation, from_dry_run
from .isolation import Isolation
from .measuring import Measurement
from .peaks import peaks
from .profile import Profile
from .shown import ShownExplanation

_PROFILED_SECONDS = 0.25  # for each of three series of calls

MakeTwin = Callable[[Any], Dispatcher]  # gives a new dispatcher with the same options, for another function


def dry_report(jitted: Dispatcher, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Explanation:
    call = jitted._dry_run(args, kwargs)
    return from_dry_run(call.trace, call.is_worth_tracing)


def _has_specs(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return any(isinstance(leaf, Spec) for leaf in leaves((args, kwargs)).values())


def explain(jitted: Dispatcher, make_twin: MakeTwin, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ShownExplanation:
    may_run = not (_has_specs(args, kwargs) or is_disabled())
    call = jitted._dry_run(args, kwargs, ends_at_split=may_run)
    trace, report = call.trace, from_dry_run(call.trace, call.is_worth_tracing)
    calls_back = any(isinstance(x, CompiledLoop) for x in trace.runner.events) and trace.ledger.calls_back
    is_mixed = trace.splitter.skeleton or (report.mode == "replayed" and (report.numpy or calls_back))
    if may_run and is_mixed:
        whole = cache(lambda: dry_report(jitted, args, kwargs) if trace.splitter.skeleton else report)
        isolation = _isolated(jitted.__wrapped__, args, kwargs) if trace.runner.is_on_cpu else "it runs on a GPU"
        if isinstance(isolation, str):
            report = whole()
            report.unmeasured = isolation if trace.splitter.skeleton else ""
        else:
            twin = make_twin(isolation.function)
            twin._account.budget.splits_branches = jitted._account.budget.splits_branches
            measured = Measurement(twin, isolation, seconds=0)
            return ShownExplanation(**vars(measured.explanation(lambda stage: whole().stage(stage))))
    return ShownExplanation(**vars(report))


def _isolated(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Isolation | str:
    """Gives a copy of the call that can write to no array of the user's, or the reason why there is none."""
    try:
        isolation = Isolation(function, args, kwargs)
    except Exception as error:
        return f"its data cannot be copied ({error})"
    return "code that cannot be copied shares an array with it" if isolation.shared_arrays else isolation


def profile(function: Any, make_twin: MakeTwin, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Profile:
    if _has_specs(args, kwargs):
        raise TypeError("profile runs the function, so it needs arrays, and a Spec has no values")
    isolation = Isolation(function, args, kwargs)
    measured = Measurement(twin := make_twin(isolation.function), isolation, _PROFILED_SECONDS)
    report = measured.explanation(lambda stage: dry_report(twin, args, kwargs).stage(stage))
    return Profile(ShownExplanation(**vars(report)), measured.plain_seconds(), peaks() if report.kernels else None)
