"""The choice of plain NumPy, for calls much like one that did not pay. A wrong match costs time, and nothing else."""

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
from .traced import TracedCall

# A function that keeps needing new choices gets broader ones, which leave out strings and numbers, and then flags.
_EXACT_CHOICES, _FLAG_CHOICES = 8, 32
_MOST_SWITCHES = 64


def plain_choice(call: TracedCall, choices_so_far: int) -> Replay:
    trace, stats = call.trace, Constant(call.trace.runner.backend.stats)
    guards = list(_similar_arguments(call))
    size, largest = trace.arrays.largest
    if largest and not is_argument(largest):
        guards.append(Guard(Test.AT_MOST, Attribute(largest, "size"), Constant(2 * size)))
    if trace.ledger.until_call is not None:
        guards.append(Guard(Test.AT_MOST, Attribute(stats, "calls"), Constant(trace.ledger.until_call)))
    switches = _switches(trace.script, choices_so_far < _EXACT_CHOICES) if choices_so_far < _FLAG_CHOICES else []
    count = Attribute(stats, "numpy_calls")
    steps: list[Step] = [Store(count, Computed(operator.add, count, Constant(1))), Delegate(call.function)]
    return build_replay([*guards, *switches], steps)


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


def _switches(script: Script, is_exact: bool) -> list[Check]:
    """The guards on what may have steered the call to its obstacle, each after the values that it needs."""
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
