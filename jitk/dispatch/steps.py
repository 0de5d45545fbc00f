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

from ..backend.host import Backend
from ..capture.guardable import is_constant
from ..capture.membrane import Membrane
from ..capture.proxy import is_proxy, state_of
from ..codegen.graph.sizes import at_hints, hint
from ..errors import UnsupportedError
from ..replay.printer import build_replay
from ..replay.records import MISS, Attribute, Bind, Computed, Constant, Replay, Run
from ..spec import Spec
from ..trace.array import Array
from ..trace.events import Compiled, Event, LeftLoop, RepeatedLoop
from ..trace.memory import Real, Storage
from ..trace.number import Number
from ..trace.sizes import History
from ..trace.stages import FIRST_STEP, Ending, Finished, run_pending, save_of, saved
from ..trace.trace import Policy, Trace
from .traced import TracedCall
from .writer import ReplayWriter, Unrepeatable

if TYPE_CHECKING:
    from ..control.steps import Steps
    from ..trace.region_arrays import Region

# In one run of the loop. More mean that something is pinned which changes from step to step.
_MOST_TRACES = 10
_MOST_REPLAYS = 32  # for one length of batch
_SAVED_PER_ELEMENT = 0.001  # microseconds in a step
_LIKELY_STEPS = 100


class Stepper:
    def __init__(self, steps: Steps, names: dict[str, Any], backend: Backend, policy: Policy) -> None:
        self.steps = steps
        self.is_replayed = True
        (history := History()).expect(f"{FIRST_STEP} 1", 0)
        self._backend, self._policy = backend, policy._replace(history=history)
        self._functions = {length: FunctionType(steps.code(length), names) for length in steps.lengths}
        self._replays: dict[int, list[Replay]] = {length: [] for length in steps.lengths}

    def _batches(self, count: int) -> Iterator[int]:
        """The first step goes alone, since it may change types. A first run tries each length, for later counts."""
        is_new = not self._replays[self.steps.lengths[0]]
        for length in (1, *reversed(self.steps.lengths)) if is_new else (1,):
            if length <= count:
                count -= length
                yield length
        for length in self.steps.lengths:
            batches, count = divmod(count, length)
            yield from (length for _ in range(batches))

    def run(self, record: Real, first: int, most: int, values: Any, is_on_trial: bool = False) -> None:
        """Records whether it returned, and the variables or that result. A trial stops if it is not replayed."""
        ending, traces, used_numpy = Ending.GOES_ON, 0, False
        for length in self._batches(most):
            args = (first, *values)
            first += length * self.steps.stride
            for replay in self._replays[length]:
                if (outcome := replay(args, {})) is not MISS:
                    break
            else:
                if self.is_replayed or self._policy.is_strict:
                    outcome, traces = self._trace(length, args), traces + 1
                    self.is_replayed &= traces <= _MOST_TRACES
                else:
                    outcome, used_numpy = self._functions[length](*args), True
            ending, values = outcome
            if ending != Ending.GOES_ON or (is_on_trial and not self.is_replayed):
                break
        if traces and not is_on_trial:
            self._backend.stats.note_trace()
        if used_numpy and not is_on_trial:
            self._backend.stats.note_numpy()
        record[0], record[1] = ending == Ending.RETURNED, values

    def _trace(self, length: int, args: tuple[Any, ...]) -> Any:
        call = TracedCall(self._functions[length], args, {}, self._backend, self._policy)
        outcome = call.run()
        if call.records:
            # That of the last step is the least likely to serve.
            old, new = self._replays[length][: _MOST_REPLAYS - 1], build_replay(*call.records)
            self._replays[length] = [new, *old] if outcome[0] == Ending.GOES_ON else [*old, new]
        else:
            self.is_replayed = False
        return outcome

    def dry_run(self, first: int, values: tuple[Any, ...], is_warm_up: bool) -> list[Event]:
        """The work of the longest batch. A warm-up compiles that of the others too."""
        events = []
        for length in self.steps.lengths if is_warm_up else self.steps.lengths[:1]:
            policy = self._policy._replace(is_dry=True, warmed=History() if is_warm_up else None)
            (call := TracedCall(self._functions[length], (first, *values), {}, self._backend, policy)).run()
            self.is_replayed &= call.trace.script.is_replayable
            events += call.trace.runner.events
        for event in events:
            if is_warm_up and isinstance(event, Compiled):
                self._backend.program(event.work, math.inf)
        return [event for event in events if not isinstance(event, LeftLoop) or event.cause]


class Steppers:
    """Those of one jitted function."""

    def __init__(self, backend: Backend, is_strict: bool) -> None:
        self._backend, self._is_strict = backend, is_strict
        self._known: dict[tuple[Steps, int], Stepper] = {}

    def repeat(self, region: Region, steps: Steps, names: dict[str, Any], values: tuple[Any, ...]) -> Finished | None:
        """None, with nothing done, if the batches cannot be replayed. A dry run only reports on them."""
        trace = region.trace
        if (key := (steps, id(names))) not in self._known:
            self._known[key] = Stepper(steps, names, self._backend, Policy(self._is_strict, repeat=self.repeat))
        stepper = self._known[key]
        if not stepper.is_replayed or not _can_be_passed(trace, values):
            return None
        run_pending(trace)
        try:
            finished = (_report if trace.policy.is_dry else _run)(region, stepper, values)
        except Unrepeatable:
            return None
        return finished if stepper.is_replayed else None


def _can_be_passed(trace: Trace, value: Any) -> bool:
    """Not so what the call has made and filled with stand-ins."""
    assert isinstance(trace.capture, Membrane)
    if type(value) is tuple:
        return all(_can_be_passed(trace, item) for item in value)
    if is_proxy(value):
        return not state_of(value).is_local
    return issubclass(type(value), Array | Number) or id(value) in trace.capture.shadows or is_constant(value)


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
    trace.runner.events += [RepeatedLoop(trace.graph.origin, stepper.steps.lengths[0], batches)] * stepper.is_replayed
    return Finished(trace, [], None, Constant(None), 0)


def _run(region: Region, stepper: Stepper, values: tuple[Any, ...]) -> Finished:
    trace, script = region.trace, region.trace.script
    assert isinstance(trace.capture, Membrane) and region.time_steps
    first, _, most = region.time_steps
    binds, given = ReplayWriter(trace.capture, values).as_value() if script.is_replayable else ([], Constant(None))
    record = np.empty(2, object)
    restore = saved(*(storage.memory for storage in region.written))
    try:
        stepper.run(record, hint(first), hint(most), trace.capture.leave(values), is_on_trial=True)
    except UnsupportedError:
        stepper.is_replayed = False
    except BaseException:
        trace.stop_replay("it raised an exception")
        raise
    source = Computed(np.empty, Constant(len(record)), Constant(object))
    if not stepper.is_replayed:
        restore()
    else:
        trace.has_written |= any(not storage.is_private for storage in region.written)
        trace.ledger.balance += (saving := _SAVED_PER_ELEMENT * region.largest * min(hint(most), _LIKELY_STEPS))
        trace.ledger.saved += saving
    if stepper.is_replayed and script.is_replayable:
        trace.sizes.add_guards()
        script.require_same(Attribute(Constant(stepper), "is_replayed"), True)
        run = Computed(stepper.run, source, trace.sizes.source(first), trace.sizes.source(most), given)
        script.add_stage([*binds, Bind(source), *save_of(region, (), False), Run(run, bool, ())], [source])
    return Finished(
        trace, list(dict.fromkeys([*region.inputs, *_storages_in(values)])), record, source, int(bool(record[0]))
    )
