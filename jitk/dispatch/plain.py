"""The choice of plain NumPy or of a skeleton, for calls much like one that was not replayed.

A wrong match costs time, and nothing else.
"""

from __future__ import annotations

import enum
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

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
    Item,
    Replay,
    Step,
    Store,
    Test,
    is_argument,
)
from ..replay.script import Script
from ..trace.memory import is_supported
from ..trace.number import is_number
from .skeletons import Skeleton
from .traced import TracedCall

# A function that keeps needing new choices gets broader ones, which leave out strings and numbers, and then flags.
_EXACT_CHOICES, _FLAG_CHOICES = 8, 32
_MOST_SWITCHES = 64


def plain_choice(call: TracedCall, choices_so_far: int) -> Replay:
    count = Attribute(Constant(call.trace.runner.backend.stats), "numpy_calls")
    steps: list[Step] = [Store(count, Computed(operator.add, count, Constant(1))), Delegate(call.function)]
    return build_replay([*_no_larger(call), *_switches(call.trace.script, choices_so_far)], steps)


def skeleton_choices(call: TracedCall, skeleton: Skeleton, choices_so_far: int) -> list[Replay]:
    """One for calls of any size while all its pieces are on, and one for calls that are not much larger than this."""
    common = [*skeleton.guards(), *_switches(call.trace.script, choices_so_far)]
    is_all_on = Guard(Test.SAME, Attribute(Constant(skeleton), "is_all_on"), Constant(True))
    steps: list[Step] = [Bind(Computed(skeleton.count)), Delegate(skeleton.run)]
    return [build_replay([*guards, *common], steps) for guards in ([is_all_on], _no_larger(call))]


def _no_larger(call: TracedCall) -> list[Guard]:
    trace, guards = call.trace, list(_similar_arguments(call))
    size, largest = trace.arrays.largest
    if largest and not is_argument(largest) and not trace.script.is_late(largest):
        guards.append(Guard(Test.AT_MOST, Attribute(largest, "size"), Constant(2 * size)))
    if trace.ledger.until_call is not None:
        calls = Attribute(Constant(trace.runner.backend.stats), "calls")
        guards.append(Guard(Test.AT_MOST, calls, Constant(trace.ledger.until_call)))
    return guards


def _similar_arguments(call: TracedCall) -> Iterator[Guard]:
    yield Guard(Test.LENGTH, ARGS, Constant(len(call.args)))
    yield Guard(Test.LENGTH, KWARGS, Constant(len(call.kwargs)))
    given = [(Item(ARGS, Constant(position)), value) for position, value in enumerate(call.args)]
    given += [(Item(KWARGS, Constant(name)), value) for name, value in call.kwargs.items()]
    for source, value in given:
        yield Guard(Test.TYPE, source, Constant(type(value)))
        if type(value) is np.ndarray and is_supported(value.dtype):
            yield Guard(Test.AT_MOST, Attribute(source, "size"), Constant(2 * value.size))
            yield Guard(Test.EQUAL, Attribute(source, "ndim"), Constant(value.ndim))
        elif type(value) is np.ndarray:
            yield Guard(Test.TYPE, Attribute(source, "dtype"), Constant(type(value.dtype)))
        elif is_number(value) and isinstance(value, int | np.integer):
            yield Guard(Test.AT_MOST, source, Constant(max(2 * int(value), 16)))


def _switches(script: Script, choices_so_far: int) -> list[Check]:
    """The guards on what may have steered the call to its obstacle, each after the values that it needs."""
    if choices_so_far >= _FLAG_CHOICES:
        return []
    is_exact = choices_so_far < _EXACT_CHOICES
    guards = [check for check in script.checks if isinstance(check, Guard) and _is_switch(check, is_exact)]
    guards = [guard for guard in guards if not script.is_late(guard.source)]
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
