"""Runs a time-step loop of any count as batches of steps, each of which is traced once and then replayed.

The loop has been traced as a region first. That proved that it changes nothing but its variables and some arrays, and
guarded all that it reads.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from ..capture.guardable import is_constant
from ..capture.membrane import Membrane
from ..capture.proxy import is_proxy, state_of
from ..codegen.graph.sizes import at_hints, hint
from ..errors import UnsupportedError
from ..replay.records import Bind, Computed, Constant, Run
from ..spec import Spec
from ..trace.array import Array
from ..trace.events import Compiled, Event, LeftLoop, RepeatedLoop
from ..trace.memory import Real, Storage
from ..trace.number import Number
from ..trace.sizes import History
from ..trace.stages import FIRST_STEP, Ending, Finished, run_pending, writes_outside
from ..trace.trace import Trace
from .writer import ReplayWriter, Unrepeatable

if TYPE_CHECKING:
    from ..control.steps import Steps
    from ..trace.region import Region
    from .dispatcher import Dispatcher

_SAVED_PER_ELEMENT = 0.001  # microseconds in a step
_LIKELY_STEPS = 100


class Stepper:
    """Holds a dispatcher for each length of batch, which traces, replays and splits it like any other function."""

    def __init__(self, steps: Steps, names: dict[str, Any], whole: Dispatcher) -> None:
        self.steps = steps
        self._is_new = True
        self._pieces = {length: whole._piece(FunctionType(steps.code(length), names)) for length in steps.lengths}
        for piece in self._pieces.values():
            piece._history.expect(f"{FIRST_STEP} 1", 0)

    def _batches(self, count: int) -> Iterator[int]:
        """The first step goes alone, since it may change types. A first run tries each length, for later counts."""
        is_new, self._is_new = self._is_new, self._is_new and count < 1 + sum(self.steps.lengths)
        for length in (1, *reversed(self.steps.lengths)) if is_new else (1,):
            if length <= count:
                count -= length
                yield length
        for length in self.steps.lengths:
            batches, count = divmod(count, length)
            yield from (length for _ in range(batches))

    def run(self, record: Real, first: int, most: int, values: Any) -> None:
        """Records whether it returned, and the variables or that result."""
        ending = Ending.GOES_ON
        for length in self._batches(most):
            ending, values = self._pieces[length](first, *values)
            first += length * self.steps.stride
            if ending != Ending.GOES_ON:
                break
        record[0], record[1] = ending == Ending.RETURNED, values

    def dry_run(self, first: int, values: tuple[Any, ...], is_warm_up: bool) -> list[Event]:
        """The work of the longest batch. A warm-up compiles that of the others too."""
        events = []
        for length in self.steps.lengths if is_warm_up else self.steps.lengths[:1]:
            piece = self._pieces[length]
            call = piece._dry_run(
                (first, *values), {}, history=piece._history, warmed=History() if is_warm_up else None
            )
            events += call.trace.runner.events
            for event in call.trace.runner.events:
                if is_warm_up and isinstance(event, Compiled):
                    piece._backend.program(event.work, math.inf)
        return [event for event in events if not isinstance(event, LeftLoop) or event.cause]


class Steppers:
    """Those of one jitted function."""

    def __init__(self, owner: Dispatcher) -> None:
        self._owner = owner
        self._known: dict[tuple[Steps, int], Stepper] = {}

    def repeat(self, region: Region, steps: Steps, names: dict[str, Any], values: tuple[Any, ...]) -> Finished | None:
        """None, with nothing done, if the batches cannot be given the variables. A dry run only reports on them."""
        trace = region.trace
        if (key := (steps, id(names))) not in self._known:
            self._known[key] = Stepper(steps, names, self._owner)
        if not _can_be_passed(trace, values):
            return None
        run_pending(trace)
        try:
            return (_report if trace.policy.is_dry else _run)(region, self._known[key], values)
        except Unrepeatable:
            return None


def _can_be_passed(trace: Trace, value: Any) -> bool:
    """Not so what the call has made and filled with stand-ins."""
    assert isinstance(trace.capture, Membrane)
    if type(value) is tuple:
        return all(_can_be_passed(trace, item) for item in value)
    if is_proxy(value):
        return not state_of(value).is_local
    return issubclass(type(value), Array | Number) or id(value) in trace.capture.stores.shadows or is_constant(value)


def _storages_in(value: Any) -> list[Storage]:
    if type(value) is tuple:
        return [storage for item in value for storage in _storages_in(item)]
    return [value.storage] if issubclass(type(value), Array) else []


def _described(trace: Trace, value: Any) -> Any:
    if type(value) is tuple:
        return tuple(_described(trace, item) for item in value)
    if issubclass(type(value), Array) and value.storage.memory is None:
        return value.dtype.type() if value.is_scalar else Spec(at_hints(value.layout.shape), value.dtype)
    return trace.capture.leave(value)


def _report(region: Region, stepper: Stepper, values: tuple[Any, ...]) -> Finished:
    assert region.time_steps
    trace, first = region.trace, region.time_steps.first
    try:
        batches = stepper.dry_run(hint(first), _described(trace, values), bool(trace.policy.warmed))
    except UnsupportedError:
        raise Unrepeatable from None
    trace.runner.events.append(RepeatedLoop(trace.graph.origin, stepper.steps.lengths[0], batches))
    return Finished(trace, [], None, Constant(None), 0)


def _run(region: Region, stepper: Stepper, values: tuple[Any, ...]) -> Finished:
    trace, script = region.trace, region.trace.script
    assert isinstance(trace.capture, Membrane) and region.time_steps
    first, _, most = region.time_steps
    binds, given = ReplayWriter(trace.capture, values).as_value() if script.is_replayable else ([], Constant(None))
    record = np.empty(2, object)
    if writes_outside(region):
        trace.splitter.note_effect(region.cut)
    try:
        stepper.run(record, hint(first), hint(most), trace.capture.leave(values))
    except BaseException:
        trace.stop_replay("it raised an exception")
        raise
    source = Computed(np.empty, Constant(len(record)), Constant(object))
    trace.ledger.balance += (saving := _SAVED_PER_ELEMENT * region.largest * min(hint(most), _LIKELY_STEPS))
    trace.ledger.saved += saving
    if script.is_replayable:
        trace.sizes.add_guards()
        run = Computed(stepper.run, source, trace.sizes.source(first), trace.sizes.source(most), given)
        script.harmless.update([source, *(bind.source for bind in binds)])
        script.add_stage([*binds, Bind(source), Run(run, bool, ())], [source])
    return Finished(
        trace, list(dict.fromkeys([*region.inputs, *_storages_in(values)])), record, source, int(bool(record[0]))
    )
