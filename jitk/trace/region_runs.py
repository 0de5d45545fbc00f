"""Runs a compiled region as a stage, in the trace and in its replay."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from ..backend.launcher import Launcher
from ..codegen.flow.record import ENDING_WORD, EXIT_WORD, FIRST_ERROR, NO_ROOM, STATUS_WORD, TURNS_WORD, WITNESS_WORD
from ..codegen.graph.sizes import Binding
from ..replay.records import ARGS, KWARGS, MISS, Bind, Check, Computed, Constant, Display, Item, Run, Source, Test
from ..runtime.cuda.device_arrays import DeviceArray
from ..runtime.lapack import THREADED_IN_VAIN, on_one_thread
from ..runtime.native.program import FIRST_CHECK
from .events import CompiledLoop
from .memory import Real
from .region_kernels import add_launchers
from .segment import Failure
from .stages import Escaped, Finished, arguments_of, run_pending, symbols_of
from .supervisor import Left, Supervisor
from .trace import Restart

if TYPE_CHECKING:
    from .region import Region
    from .trace import Trace


class Supervision(NamedTuple):
    """Holds a supervisor, with the stand-ins for what it needs in each call."""

    supervisor: Supervisor
    owners: tuple[Any, ...]  # of the attributes that it stores while the region runs
    first_values: tuple[Any, ...]  # of those attributes
    at_exits: tuple[Any, Any]  # what each side exit needs, and the owners of the other attributes
    watches: bool  # for changes by other threads
    callees: tuple[Any, ...]  # what each call back needs


def _locked(run: Callable[..., int], generators: Sequence[Any], *args: Any) -> int:
    with ExitStack() as locks:
        for lock in {id(lock := generator.bit_generator.lock): lock for generator in generators}.values():
            locks.enter_context(lock)
        return run(*args)


def _on_trial(
    run: Callable[..., int], written: list[int], is_on_gpu: bool, table: Any, parameters: bytes, *arrays: Any
) -> int:
    """Runs a region, and puts back the arrays at these positions if Python has to begin anew.

    That is for arrays which nobody else can see, and for those of a GPU, which has no side exits.
    """
    given, record = [arrays[position] for position in written], arrays[-1]
    restorers = [x.saved() if type(x) is DeviceArray else partial(np.copyto, x, x.copy("K")) for x in given]
    status = run(table, parameters, *arrays)
    has_left = not is_on_gpu and record[EXIT_WORD]
    for restore in restorers if status and record[STATUS_WORD] < FIRST_ERROR and not has_left else ():
        restore()
    return status


@dataclass(eq=False)
class _Stop:
    """Turns a region's stop before its end into an error, a miss, or Python's result after a side exit."""

    failures: list[Failure]
    supervisor: Supervisor | None
    has_effect: bool
    is_committed: bool  # an earlier stage has had an effect
    launchers: list[Launcher]  # the region has only their addresses, so they must live as long as its replay

    def __call__(self, status: int | Left, record: Real, at_exits: Any, *symbols: Any) -> Any:
        if isinstance(status, Left):
            assert self.supervisor
            outer, owners = at_exits
            return self.supervisor.finish(status, outer, owners, with_tail=True)[1]
        if status >= FIRST_CHECK and record[STATUS_WORD] >= FIRST_ERROR:
            failure = self.failures[record[STATUS_WORD] - FIRST_ERROR]
            raise failure(int(record[WITNESS_WORD]), Binding(symbols.__getitem__))
        if self.is_committed or (self.has_effect and status >= FIRST_CHECK and record[STATUS_WORD] == NO_ROOM):
            raise MemoryError("unable to allocate the arrays or lists of a compiled loop")
        return MISS


def run_region(
    trace: Trace, region: Region, words: int, endings: list[bool], is_last: bool, supervision: Supervision | None = None
) -> Finished:
    """Runs it as a stage. `endings` says if it may go on, and if it may return; with `is_last` that ends the call."""
    script, runner, origin = trace.script, trace.runner, trace.graph.origin
    with trace.recording_into(region):
        region.take_arrays_apart(may_outline=not trace.tape)  # a procedure has its kernels already
        runner.backend.check_region(region)
    has_effect = region.has_effects
    run_pending(trace)
    region.marked.choose_tests()
    launchers = add_launchers(region)
    compiled, program = runner.region_program(region)
    region.list_as("loops")
    if runner.is_reported:  # the region itself is cleared with the trace's scaffolding
        runner.events.append(CompiledLoop(compiled, origin, copy(region)))
    new_record, shape = (region.new_record, [words]) if region.new_record else (np.zeros, [words, np.int64])
    source = Computed(new_record, *map(Constant, shape))
    trace.ledger.add_region(compiled, source)
    if script.is_committed and (compiled.may_miss or region.crossing):
        script.may_miss_late = True
    if trace.policy.is_dry and not any(endings):
        raise Escaped
    if trace.policy.is_dry and (trace.arrays.has_specs or (is_last and not endings[0])):
        return Finished(trace, region.inputs, None, source, int(not endings[0]))
    assert program
    program = region.marked.watched(program, ends_call=is_last and not endings[0])
    record: Any = new_record(*shape)
    inputs = [trace.arrays.memory_of(storage) for storage in region.inputs]
    parameters = region.frame().pack(*[value.item() for _, value in region.params])
    written = [(at, x) for at, x in enumerate(region.inputs) if x in region.written and compiled.may_miss]
    replayed = run = partial(_on_trial, program.run, [at for at, _ in written], True) if written else program.run
    if runner.is_on_cpu:
        needs_copies = not (trace.tape or (trace.can_restart() and not trace.is_transformed))
        private = [at for at, storage in written if storage.is_private and needs_copies]
        replayed, run = program.run, partial(_on_trial, program.run, private, False)
    if launchers and region.largest_for_lapack in THREADED_IN_VAIN and not (supervision and supervision.callees):
        replayed, run = partial(on_one_thread, replayed), partial(on_one_thread, run)
    outside: list[Source] = []
    if supervision:
        run, outside = _supervised(trace, region, supervision, run)
    crossing = region.crossing and region.crossing(len(inputs) + 1)
    others = trace.capture.copied_containers() if crossing else []
    if crossing:
        containers = tuple(trace.capture.target_of(proxy)[0] for proxy in region.containers)
        given = deepcopy(containers) if trace.policy.is_dry else containers
        run = partial(crossing.run, run, given, tuple(real for real, _ in others))
    stop = _Stop(region.failures, supervision and supervision.supervisor, has_effect, False, launchers)
    try:
        status = _locked(run, list(region.generators), program.table, parameters, *inputs, record)
        left = status if isinstance(status, Left) else None
        if status and not left and stop(status, record, None, *(x.hint for x in trace.sizes.symbols)) is MISS:
            if region.marked.untested and runner.backend.tests_every_result and trace.can_restart():
                trace.restart()
            raise Escaped
    except (Escaped, Restart):
        raise
    except BaseException:
        trace.has_effect |= has_effect
        trace.stop_replay("it raised an exception")
        raise
    if region.new_record:
        trace.ledger.add_heap(record.image.copying, record.item(TURNS_WORD))
    if script.is_replayable and not trace.policy.is_dry:
        binds, at_exits = expressed(trace, supervision.at_exits) if supervision else ([], Constant(None))
        trace.sizes.add_guards()
        checks, arguments = arguments_of(trace, region, program, [source])
        if supervision:
            replayed, arguments = partial(supervision.supervisor.run, replayed), [*outside, *arguments]
        if crossing:
            sources = [trace.capture.target_of(proxy)[1] for proxy in region.containers], [own for _, own in others]
            replayed, arguments = partial(crossing.run, replayed), [*(Display(tuple, *x) for x in sources), *arguments]
        if drawn := [cast(Source, own) for own in region.generators.values()]:
            replayed, arguments = partial(_locked, replayed), [Display(tuple, *drawn), *arguments]
        on_failure = replace(stop, is_committed=script.is_committed)
        step = Run(Computed(replayed, *arguments), on_failure, (source, at_exits, *symbols_of(trace)))
        script.add_stage([*binds, *checks, step], [source])
    if has_effect:
        trace.splitter.note_effect(region.cut)
    if all(endings):
        script.require(Test.EQUAL, Item(source, Constant(ENDING_WORD)), int(record[ENDING_WORD]))
    return Finished(trace, region.inputs, record, source, int(record[ENDING_WORD]), left)


def expressed(trace: Trace, value: Any) -> tuple[list[Check], Source]:
    """Gives what a replay binds to get this value, and its source. Without one, the call is not replayed."""
    assert trace.policy.express
    if not (found := trace.policy.express(trace, value)):
        trace.stop_replay("its loop may leave to Python with a variable that jitk cannot make again")
    binds: list[Bind] = found[0] if found else []
    trace.script.harmless.update(bind.source for bind in binds)
    return [*binds], found[1] if found else Constant(None)


def _supervised(
    trace: Trace, region: Region, supervision: Supervision, run: Callable[..., int]
) -> tuple[Callable[..., int], list[Source]]:
    """Gives the run under its supervisor, and where a replay finds the argument that this binds."""
    script, (supervisor, owners, first_values, _, watches, callees) = trace.script, supervision
    sources = [trace.capture.target_of(owner)[1] for owner in owners]
    attributes = [script.attribute(owner, own.name) for owner, own in zip(sources, supervisor.live, strict=True)]
    numbers = []
    if watches and script.is_replayable:
        supervisor.guards, stale = script.early_checks(without=set(filter(None, attributes)))
        parameters = (number for number, _ in region.params if number is not None)
        numbers = [x for x in parameters if x.source not in stale and not script.is_late(x.source)]
        supervisor.numbers = [number.source for number in numbers]
    real = *trace.capture.leave((owners, first_values, tuple(numbers))), *trace.policy.arguments
    real, given = (*real, trace.capture.leave(callees)), cast(Source, Constant(()))
    if callees and script.is_replayable:
        binds, given = expressed(trace, callees)
        script.add_stage(binds, [given])
    parts = (Display(tuple, *(x or Constant(None) for x in own)) for own in (sources, attributes, supervisor.numbers))
    return partial(supervisor.run, run, real), [Display(tuple, *parts, ARGS, KWARGS, given)]
