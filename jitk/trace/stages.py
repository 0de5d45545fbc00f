"""Runs work in the middle of a trace, and in the middle of its replay, because Python goes on from its results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from ..codegen.graph.dtypes import FLOAT64
from ..codegen.graph.sizes import Binding
from ..replay.records import MISS, Attribute, Bind, Check, Computed, Constant, Display, Run, Source, Test
from ..runtime.native.program import FIRST_CHECK, Runnable
from .array import Array
from .arrays import NEEDS_VALUE
from .memory import Real, Storage
from .number import Number
from .segment import FailedCheck, Failure, Segment, WrongGuess, error_for

if TYPE_CHECKING:
    from .supervisor import Left
    from .trace import Trace


class Escaped(Exception):
    """Signals that the region met a case that it leaves to Python, before it did anything that others could see."""

    def __str__(self) -> str:
        return "its loop met a case that only Python can do, such as an int beyond 64 bits"


class Found(NamedTuple):
    """Holds what the jitted function returns straight from a region. Nothing looks at it, so it needs no guards."""

    value: Any
    source: Source


def allocation(trace: Trace, storage: Storage) -> Source:
    allocate, *args = storage.owner.allocation(trace.runner.home)
    return Computed(allocate, *map(trace.sizes.source, args))


def arguments_of(
    trace: Trace, segment: Segment, program: Runnable, results: Sequence[Source]
) -> tuple[list[Check], list[Source]]:
    """Gives what a replay binds before it runs the program, and the arguments of that run."""
    script = trace.script
    for storage in (storage for storage in segment.written if not storage.is_private):
        script.require_same(Attribute(Attribute(cast(Source, storage.source), "flags"), "writeable"), True)
    # With no memory for a result, or a number that its dtype cannot hold, a new trace does as NumPy does.
    checks: list[Check] = list(map(Bind, results))
    script.harmless.update(results)
    parameters: Source = Constant(b"")
    if segment.params:
        numbers = [Constant(value.item()) if number is None else number.source for number, value in segment.params]
        parameters = Computed(segment.frame().pack, *numbers)
        late = [value for source, (_, value) in zip(numbers, segment.params, strict=True) if script.is_late(source)]
        if all(value.dtype == FLOAT64 for value in late):
            script.harmless.add(parameters)
        script.bound(parameters)
    if script.is_committed:
        _require_suitable(trace, segment, program)
    arrays = [*(cast(Source, storage.source) for storage in segment.inputs), *results]
    return checks, [Constant(program.table), parameters, *arrays]


def _require_suitable(trace: Trace, segment: Segment, program: Runnable) -> None:
    """Guards what the executor would otherwise test, since it is too late to miss when this program runs."""
    script = trace.script
    outside = {x: x.source for x in segment.inputs if x.source and not (x.is_private or x.is_constant)}
    if trace.sizes.symbols:
        sizes = [
            number.source if number is not None and number.as_size is not None else Constant(value.item())
            for number, value in segment.params
        ]
        script.require_same(Computed(program.has_plan, Computed(segment.frame().pack, *sizes)), True)
    for storage, source in outside.items() if trace.runner.is_on_cpu else ():
        script.require_same(Attribute(Attribute(source, "flags"), "aligned"), storage.memory.flags.aligned)
        for other in (x for x in segment.written if x in outside and x is not storage and x not in segment.overlapping):
            script.require_same(Computed(np.may_share_memory, source, outside[other]), False)


def launch(trace: Trace, segment: Segment, program: Runnable, results: Sequence[Source]) -> tuple[list[Check], Run]:
    """Gives what a replay binds before it runs the program, and the run."""
    checks, arguments = arguments_of(trace, segment, program, results)
    on_failure = partial(_failed, program, segment.failures, not trace.script.is_committed)
    return checks, Run(Computed(program.run, *arguments), on_failure, symbols_of(trace))


def symbols_of(trace: Trace) -> tuple[Source, ...]:
    return tuple(source or Constant(None) for source in trace.sizes.sources)


def _failed(program: Runnable, failures: list[Failure], may_miss: bool, status: int, *symbols: Any) -> Any:
    # Nothing has been written in these cases; a guess comes before any write.
    if may_miss and (status < FIRST_CHECK or failures[status - FIRST_CHECK] in (WrongGuess, FailedCheck)):
        return MISS
    raise error_for(status, program, failures, Binding(symbols.__getitem__))


def writes_outside(segment: Segment) -> bool:
    return any(not storage.is_private for storage in segment.written)


def run_pending(trace: Trace) -> None:
    """Runs the pending work as a stage, which is like a graph break that a replay can repeat."""
    if trace.segment.may_raise() and trace.capture.stores.has_changes():
        return trace.flush("an operation that may raise comes before a store")
    if has_effect := writes_outside(trace.segment):
        trace.capture.leave_library()
        trace.splitter.split_after_writes()
    if trace.tape:
        trace.tape.protect(stops_for_python=False)
    segment, results = trace.segment, trace.segment.live_locals()
    program = trace.runner.run(results, must_run=not trace.arrays.has_specs)
    trace.capture.stores.checkpoint()
    segment.release()
    sources = [allocation(trace, storage) for storage in results]
    if program and trace.script.is_replayable:
        trace.sizes.add_guards()
        checks, run = launch(trace, segment, program, sources)
        trace.script.add_stage([*checks, run], sources)
    if has_effect:
        trace.splitter.note_effect()
    for storage, source in zip(results, sources, strict=True):
        storage.source, storage.is_private = source, storage.memory is not None  # one made of Specs is like a Spec
    return None


def decided(trace: Trace, array: Array) -> bool:
    """Gives the truth of an array of one element. A replay that finds the opposite misses."""
    truth = trace.call(np.not_equal, (array, 0), {})
    trace.locate()
    run_pending(trace)
    found, source = bool(trace.arrays.real(truth)), truth.storage.source
    if source and truth.is_owner:
        trace.script.require_same(trace.script.computed(bool, source), found)
    else:
        trace.stop_replay(*NEEDS_VALUE)
    return found


def as_number(trace: Trace, array: Array, kind: type) -> Any:
    """Converts an array of one element to `kind`, as a number that a replay works out anew."""
    trace.locate()
    element = trace.call(np.copy, (array,), {})
    run_pending(trace)
    value, source = kind(trace.arrays.real(element).item()), element.storage.source
    if not (source and element.is_owner and trace.script.is_replayable):
        trace.stop_replay(*NEEDS_VALUE)
        return value
    item = trace.script.computed(np.ndarray.item, source)
    number = Number(trace, value, trace.script.computed(kind, item))
    if kind is not int or array.dtype.kind != "f":  # a NaN is no int
        trace.script.harmless.update([item, number.source])
    number.follows_sizes = True  # it will differ from call to call
    return number


class Finished(NamedTuple):
    trace: Trace
    inputs: list[Storage]
    record: Real | None  # None if a dry run did not need to run the region
    source: Source
    ending: int
    left: Left | None = None  # if it took a side exit

    def read(self, reader: Callable[[Real, Sequence[Real]], Any]) -> Found:
        script = self.trace.script
        inputs = Display(tuple, *(storage.source or Constant(None) for storage in self.inputs))
        source = script.computed(reader, self.source, inputs)
        script.harmless.add(source)
        return Found(None if self.record is None else reader(self.record, [x.memory for x in self.inputs]), source)

    def entered(self, found: Found, name: str, unbound: object) -> Any:
        """Gives the stand-in with which Python goes on. A replay is guarded to find a value like it."""
        trace, script, (value, source) = self.trace, self.trace.script, found
        if self.record is None:
            raise trace.arrays.lacks_values()
        if value is unbound:
            script.require_same(source, value)
            return value
        if type(value) is tuple:
            script.require_type(source, tuple)
            script.require(Test.LENGTH, source, len(value))
            items = [Found(item, script.item(source, at) or source) for at, item in enumerate(value)]
            return tuple(self.entered(item, name, unbound) for item in items)
        for storage in self.inputs if type(value) is np.ndarray else ():
            if value is storage.memory:
                script.require(Test.SAME, source, storage.source)
                return trace.arrays.whole_of(storage)
        entered = trace.capture.enter(value, source if script.is_replayable else None, name)
        if type(entered) is Number:
            entered.follows_sizes = True  # it will differ from call to call
        elif type(entered) is Array:
            for storage in self.inputs:
                script.require_same(
                    script.computed(np.may_share_memory, source, storage.source or Constant(None)),
                    bool(np.may_share_memory(value, storage.memory)),
                )
        return entered
