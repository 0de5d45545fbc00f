"""Runs a segment: compiled if that pays, and otherwise with NumPy."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..backend.host import Backend
from ..backend.plans import FREE_COMPILE_SECONDS
from ..backend.watched import Examined, Watched
from ..backend.work import Work
from ..codegen.fuse.zeros import LAZY_BYTES
from ..codegen.graph.sizes import hint
from ..errors import Fault, TooCostly, UnsupportedError
from ..runtime.build import cache as disk
from ..runtime.build.notices import warn_once
from ..runtime.build.toolchain import CompilerError, requested_words
from ..runtime.cuda.device_arrays import Home
from ..runtime.native.program import Runnable
from . import costs
from .events import Compiled, Event
from .marker import TRAPS, Marker
from .memory import Storage
from .segment import Segment, Trapped, WrongGuess

if TYPE_CHECKING:
    from ..codegen.flow.region import CompiledRegion
    from ..codegen.plan.records import Plan
    from .region import Region
    from .trace import Trace

# The first few plans are made once; more suggest that each step needs its own.
_FREE_PLANS = 16


class Runner:
    def __init__(self, trace: Trace, backend: Backend) -> None:
        self.trace = trace
        self.backend = backend
        self.home: Home | None = None  # of the arrays that are on a GPU, and so of the results
        self.events: list[Event] = []  # for a report
        self.used_numpy = False
        self.marker = Marker(trace)
        self._plans_before = backend.plans_made

    @property
    def is_on_cpu(self) -> bool:
        return self.backend.target.name == "cpu"

    @property
    def is_reported(self) -> bool:
        return self.trace.policy.is_dry or self.backend.recording is not None

    def note(self, *events: Event) -> None:
        if self.is_reported:
            self.events += events

    def move_to(self, home: Home, name: str) -> None:
        if self.home not in (None, home):
            raise ValueError(f"the arrays are on mixed devices: {name} is with {home}, and another with {self.home}")
        if self.home is None:
            from ..backend.cuda import on_gpu  # which loads the passes, and a warm start on the CPU needs none

            self.home, self.backend = home, on_gpu(self.backend, home.ordinal)
            self._plans_before = self.backend.plans_made

    def run(self, results: list[Storage], must_run: bool = True) -> Runnable | None:
        """Ends the trace's segment, with memory for these of its storages, and begins the next."""
        trace, segment = self.trace, self.trace.segment
        trace.go_on_restarting()
        segment.close(results)
        if trace.tape:
            trace.tape.record(segment)
        trace.begin(Segment())
        try:
            is_unwatched = segment.is_empty() and segment.marks  # no program would test them
            if is_unwatched and self.marker.trapped() and self.marker.may_refuse(segment.precedes_effects):
                raise Trapped
            program = self._run(segment, must_run) if not segment.is_empty() else None
        except Trapped:
            segment.release()
            trace.ledger.write_off(until_call=2 * self.backend.stats.calls)
            trace.gave_up = trace.script.obstacle = trace.cause(TRAPS)
            trace.restart()
        except WrongGuess:
            segment.release()
            trace.guess_no_more()
        except BaseException as error:
            trace.raised = error
            trace.stop_replay("it raised an exception")
            if not isinstance(error, Exception) and not segment.has_begun_writing and not trace.tape:
                trace.begin(segment)  # a handler of the interrupt may still ask for these arrays
            else:
                segment.release()
                trace.capture.stores.roll_back()
            raise
        finally:
            if not (trace.script.is_replayable or trace.restarting):
                self.marker.release()
        if must_run:
            segment.release()
        return program

    def _run(self, segment: Segment, must_run: bool) -> Runnable | None:
        trace, saving = self.trace, costs.saving(segment.graph)
        must_compile = trace.policy.is_strict or not self.is_on_cpu
        is_replayed = trace.script.is_replayable or (trace.policy.is_dry and trace.splitter.skeleton is not None)
        is_worthwhile = must_compile or is_replayed or (saving > costs.FLUSH and not trace.gave_up)
        # NumPy would copy all of a huge result, however little of it is written.
        is_worthwhile |= any(hint(storage.bytes) >= LAZY_BYTES for storage in segment.results)
        work = segment.work(trace.sizes)
        trace.ledger.saved += saving
        trace.ledger.balance += saving * is_worthwhile - costs.FLUSH
        if trace.policy.is_dry:
            with self._or_numpy(segment) as most_seconds:
                self.backend.check_cost(self.report_plan(segment, work, is_worthwhile), most_seconds)
            if not must_run:
                return None
        self._check_devices(segment)
        for storage in segment.inputs:
            trace.arrays.memory_of(storage)
        program = self._program(segment, work) if is_worthwhile else None
        self.used_numpy |= program is None
        trace.ledger.launches += 1
        runnable = program or segment.interpreter()
        if work.marks and not trace.policy.is_dry:
            turn = self.marker.next_turn()._replace(may_refuse=self.marker.may_refuse(segment.precedes_effects))
            runnable = Watched(program, work, self.backend, turn) if program else Examined(runnable, work, None, turn)
        with self.marker.as_for_caller():
            segment.run(runnable, self.home)
        for storage in segment.results:
            trace.arrays.overlaps.add(storage)
        return program and runnable

    def report_plan(self, segment: Segment, work: Work, is_worthwhile: bool) -> Plan:
        """Plans the work for a dry run, and keeps all that the passes made of it."""
        planned = work.at([symbol.hint for symbol in work.sizes.symbols])
        compilation = self.backend.compile(planned.graph)
        self.events.append(Compiled(compilation, is_worthwhile, segment, work, planned))
        return compilation.plan

    def region_program(self, region: Region) -> tuple[CompiledRegion, Runnable | None]:
        """Compiles and loads the region. A dry run on Specs loads nothing, unless it is a warm-up."""
        trace = self.trace
        region.link_overlaps()
        self._check_devices(region)
        with trace.recording_into(region):
            compiled = self.backend.compile_region(region)
        region.note_written(compiled.written)
        region.overlapping.update(storage for storage, memory in region.outer.items() if memory.overlaps)
        if trace.arrays.has_specs and not trace.policy.warmed:
            return compiled, None
        work = region.work(trace.sizes, tuple(compiled.plan.launches))
        return compiled, self.backend.load_region(compiled, work)

    def _check_devices(self, segment: Segment) -> None:
        for storage in segment.inputs if self.home and not self.backend.moves_arrays else ():
            is_at_hand = storage.is_on_device or storage.is_private or storage.is_constant
            if storage.source and storage.shape and not is_at_hand:
                remedy = 'move it there, or use jit(device="cuda")'
                raise ValueError(f"the arrays are on mixed devices: {storage.name} is not with {self.home}; {remedy}")

    def _program(self, segment: Segment, work: Work) -> Runnable | None:
        plans, program = self.backend.plans_made, None
        with self._or_numpy(segment) as most_seconds:
            program = self.backend.program(work, most_seconds)
        self.trace.ledger.balance -= costs.PLAN * (
            self.backend.plans_made > max(plans, self._plans_before + _FREE_PLANS)
        )
        return program

    @contextmanager
    def _or_numpy(self, segment: Segment) -> Iterator[float]:
        """Gives the seconds that compiling the segment may take. If it cannot be compiled, NumPy takes over."""
        trace, calls = self.trace, self.backend.stats.calls
        saved_per_call = costs.seconds_saved_by_replay(segment.graph)
        try:
            yield math.inf if trace.must_compile else max(FREE_COMPILE_SECONDS, calls * saved_per_call)
        except Fault as fault:
            self.report(fault)
        except TooCostly as refusal:
            (seconds,) = refusal.args
            trace.stop_replay(f"its kernels would take some {seconds:.0f} s to compile", "call `warmup` first")
            trace.ledger.write_off(until_call=math.ceil(seconds / saved_per_call))
        except CompilerError as error:
            self.lack_compiler(error)

    def lack_compiler(self, error: CompilerError) -> None:
        if self.trace.policy.is_strict:
            raise UnsupportedError(str(error)) from error
        warn_once((disk.folder(), *requested_words()), f"jitk runs functions as plain NumPy, because {error}")
        self.trace.stop_replay(str(error))
        self.trace.ledger.write_off(until_call=2 * self.backend.stats.calls)

    def report(self, fault: Fault) -> None:
        """Warns of a fault, and leaves to NumPy the work that jitk failed at, where NumPy may do it."""
        self.warn_of(fault)
        self.trace.stop_replay(str(fault), fault.remedy)
        self.trace.ledger.write_off()

    def warn_of(self, fault: Fault) -> None:
        """Tells the user of a fault, once; where NumPy may not step in, that is an error."""
        cause = self.trace.cause(str(fault), fault.remedy)
        if self.trace.policy.is_strict or not self.is_on_cpu:
            raise UnsupportedError(str(cause)) from fault.args[0]
        if not self.backend.has_reported_fault:
            self.backend.has_reported_fault = True
            warnings.warn(f"NumPy runs {self.backend.name}. {cause}", RuntimeWarning, stacklevel=1)
