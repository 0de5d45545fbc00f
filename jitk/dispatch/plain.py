"""Chooses plain NumPy or a skeleton for calls much like one that was not replayed.

A wrong match costs time, and nothing else.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..backend.stats import Stats
from ..replay.printer import build_replay
from ..replay.records import (
    ARGS,
    KWARGS,
    Attribute,
    Bind,
    Check,
    Computed,
    Constant,
    Delegate,
    Guard,
    Increment,
    Item,
    Replay,
    Source,
    Step,
    Test,
    is_argument,
)
from ..replay.script import Script
from ..trace.costs import FEW_ELEMENTS
from ..trace.memory import has_stand_in
from ..trace.number import is_number
from .recursion import plain_version
from .skeletons import Skeleton
from .traced import TracedCall

# A function that keeps needing new choices gets broader ones, which leave out strings and numbers, then flags,
# and at last all else.
_EXACT_CHOICES, _FLAG_CHOICES, _BROADEST_CHOICES = 8, 32, 64
_MOST_SWITCHES = 64
_MOST_COMPARISONS = 8  # of numbers; more are the steps of a computation, which the next call will not repeat


def plain_choice(call: TracedCall, choices_so_far: int) -> Replay:
    guards = [*_no_larger(call, choices_so_far), *_switches(call.trace.script, choices_so_far)]
    return _plain(guards, call.function, call.trace.runner.backend.stats)


def waiting_choice(
    function: Callable[..., Any],
    stats: Stats,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    until_call: int,
    choices_so_far: int,
) -> Replay:
    """Chooses plain Python while the budget is spent. Only a much larger call, or one of other types, looks further."""
    guards = [_until(stats, Constant(until_call))]
    if choices_so_far < _BROADEST_CHOICES:
        guards += _similar_arguments(args, kwargs, choices_so_far)
        guards += [Guard(Test.SAME, x, Constant(value)) for x, value in _given(args, kwargs) if type(value) is bool]
    return _plain(guards, function, stats)


def skeleton_choices(call: TracedCall, skeleton: Skeleton, choices_so_far: int) -> list[Replay]:
    """Gives the skeleton calls of any size while all its pieces are on, and else those not much larger than this.

    While it is idle, the plain function takes the latter.
    """
    stats, switches = call.trace.runner.backend.stats, _switches(call.trace.script, choices_so_far)
    no_larger = _no_larger(call, choices_so_far)
    is_idle = _until(stats, Attribute(Constant(skeleton), "idle_until"))
    is_all_on = Guard(Test.SAME, Attribute(Constant(skeleton), "is_all_on"), Constant(True))
    steps: list[Step] = [Bind(Computed(skeleton.count)), Delegate(skeleton.run)]
    in_pieces = [build_replay([*own, *skeleton.guards(), *switches], steps) for own in ([is_all_on], no_larger)]
    return [_plain([is_idle, *no_larger, *switches], call.function, stats), *in_pieces]


def _plain(guards: Sequence[Check], function: Callable[..., Any], stats: Stats) -> Replay:
    count = Increment(Attribute(Constant(stats), "numpy_calls"))
    return build_replay(guards, [count, Delegate(plain_version(function))])


def _until(stats: Stats, last_call: Source) -> Guard:
    return Guard(Test.AT_MOST, Attribute(Constant(stats), "calls"), last_call)


def _no_larger(call: TracedCall, choices_so_far: int) -> list[Guard]:
    trace, guards = call.trace, list(_similar_arguments(call.args, call.kwargs, choices_so_far))
    size, largest = trace.arrays.largest
    if largest and not is_argument(largest) and not trace.script.is_late(largest):
        guards.append(Guard(Test.AT_MOST, Attribute(largest, "size"), Constant(2 * max(size, FEW_ELEMENTS))))
    if trace.ledger.until_call is not None:
        guards.append(_until(trace.runner.backend.stats, Constant(trace.ledger.until_call)))
    return guards


def _given(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[tuple[Source, Any]]:
    given: list[tuple[Source, Any]] = [(Item(ARGS, Constant(at)), value) for at, value in enumerate(args)]
    return given + [(Item(KWARGS, Constant(name)), value) for name, value in kwargs.items()]


def _similar_arguments(args: tuple[Any, ...], kwargs: dict[str, Any], choices_so_far: int) -> Iterator[Guard]:
    yield Guard(Test.LENGTH, ARGS, Constant(len(args)))
    yield Guard(Test.LENGTH, KWARGS, Constant(len(kwargs)))
    for source, value in _given(args, kwargs):
        yield Guard(Test.TYPE, source, Constant(type(value)))
        if type(value) in (np.ndarray, np.recarray) and has_stand_in(value.dtype):
            yield Guard(Test.AT_MOST, Attribute(source, "size"), Constant(2 * max(value.size, FEW_ELEMENTS)))
            yield Guard(Test.EQUAL, Attribute(source, "ndim"), Constant(value.ndim))
        elif type(value) is np.ndarray:
            yield Guard(Test.TYPE, Attribute(source, "dtype"), Constant(type(value.dtype)))
        elif is_number(value) and isinstance(value, int | np.integer):
            # It may be a size. But one that keeps growing is more likely to count the calls.
            yield Guard(Test.AT_MOST, source, Constant(max(int(value), 16) * 2 * 8 ** min(choices_so_far, 8)))


def _switches(script: Script, choices_so_far: int) -> list[Check]:
    """Gives the guards on what may have steered the call to its obstacle, each after the values that it needs."""
    if choices_so_far >= _FLAG_CHOICES:
        return []
    is_exact = choices_so_far < _EXACT_CHOICES
    guards = [check for check in script.checks if isinstance(check, Guard) and _is_switch(check, is_exact)]
    guards = [guard for guard in guards if not script.is_late(guard.source)]
    if sum(isinstance(guard.source, Computed) for guard in guards) > _MOST_COMPARISONS:
        guards = [guard for guard in guards if not isinstance(guard.source, Computed)]
    wanted: set[Check] = set(guards[:_MOST_SWITCHES])
    pending = [guard.source for guard in guards[:_MOST_SWITCHES]]
    while pending:
        if (binding := Bind(pending.pop())) not in wanted:
            wanted.add(binding)
            pending += binding.source.operands
    return [check for check in script.checks if check in wanted]


def _is_switch(guard: Guard, is_exact: bool) -> bool:
    if guard.test not in (Test.SAME, Test.EQUAL) or not isinstance(guard.expected, Constant):
        return False
    value: Any = guard.expected.value
    if isinstance(guard.source, Computed):
        return is_exact and type(value) in (bool, np.bool_)
    return value is None or isinstance(value, bool | np.bool_ | enum.Enum) or (is_exact and type(value) is str)
