"""Makes a few real calls of a copy of a function, and reports what ran and how long each step took."""

from __future__ import annotations

import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..backend.recording import Recording
from ..capture.foreign import DIRECT
from ..capture.provenance import Users
from ..codegen.c.source import KernelSource
from ..codegen.graph.nodes import Origin
from ..dispatch.dispatcher import Dispatcher
from ..dispatch.hindsight import report_skeleton
from ..errors import NO_REMEDY, Cause
from ..runtime.build.loader import key_of, load_cached
from ..runtime.native.executor import executor
from ..trace.events import CompiledLoop, Event, RanNumpy
from .explanation import Explanation, NumpyReport, Step, loop_reports, mode_of
from .isolation import Isolation
from .kernels import KernelReport, kernel_reports
from .stopwatch import Place, Stopwatch

_MOST_TRACED_CALLS = 3
_MOST_CALLS = 200
_MOST_KERNELS = 4096
_MOST_SECONDS_PER_EVENT = 1e-6  # of the stopwatch
OVERHEAD, TRACING = "jitk's guards and dispatch", "jitk's tracing"


class Measurement:
    def __init__(self, twin: Dispatcher, isolation: Isolation, seconds: float) -> None:
        """Calls the twin, which must be new, until it needs no trace, then for twice so many seconds."""
        self._twin, self._isolation, self._seconds = twin, isolation, seconds
        self._recording = twin._backend.recording = Recording()
        while twin.stats.calls <= min(twin.stats.traces, _MOST_TRACED_CALLS):
            times = [self._time(twin)]
        self._total = statistics.median(self._series(twin) if seconds else times)
        traces, counted = twin.stats.traces, np.zeros(1, np.int64)
        self._stopwatch = Stopwatch(Users.of(twin.__wrapped__), counted.data)
        with self._timing_launches(counted):
            watched = self._series(self._watched_call)
        self._runs, self._watched = len(watched), statistics.fmean(watched)
        self._keeps_tracing = twin.stats.traces > traces
        self._events: list[Event] = [x for call in self._recording.calls for x in call.trace.runner.events]

    def plain_seconds(self) -> float:
        return statistics.median(self._series(self._twin.__wrapped__))

    def _time(self, function: Callable[..., Any]) -> float:
        args, kwargs = self._isolation.fresh_arguments()
        with self._isolation.restoring_shared():
            start = time.perf_counter()
            function(*args, **kwargs)
            return time.perf_counter() - start

    def _series(self, function: Callable[..., Any]) -> list[float]:
        times, deadline = list[float](), time.perf_counter() + self._seconds
        while not times or (time.perf_counter() < deadline and len(times) < _MOST_CALLS):
            times.append(self._time(function))
        return times

    def _watched_call(self, /, *args: Any, **kwargs: Any) -> None:
        with self._stopwatch.watching():
            self._twin(*args, **kwargs)

    @contextmanager
    def _timing_launches(self, counted: Any) -> Iterator[None]:
        rows, loaded = np.zeros((_MOST_KERNELS, 3), np.int64), executor()
        try:
            if loaded:
                loaded.time_launches(rows.ctypes.data, len(rows), counted.ctypes.data)
            yield
        finally:
            if loaded:
                loaded.time_launches(0, 0, 0)
        self._timings = {address: (launches, nanoseconds) for address, launches, nanoseconds in rows.tolist()}

    def _launches_of(self, kernel: KernelSource, *flags: str) -> tuple[int, float]:
        """Gives the launches of this kernel in one call, and their seconds."""
        codes = load_cached([key_of(kernel, (*self._twin._backend.target.flags, *flags))])
        launches, nanoseconds = self._timings.get(codes[0].address, (0, 0)) if codes else (0, 0)
        return -(-launches // self._runs), 1e-9 * nanoseconds / self._runs

    def explanation(self, stage: Callable[[str], str]) -> Explanation:
        compilations, last = self._recording.compilations, self._last_whole_call()
        sources = {kernel.symbol: kernel for made in compilations for kernel in made.plan.kernels}
        kernels, steps = self._kernels(sources)
        regions = {x.region.plan.kernels[0].symbol: x for x in self._events if isinstance(x, CompiledLoop)}
        for name, (region, origin, _) in regions.items():
            sources[name] = region.plan.kernels[0]
            if (measured := self._launches_of(sources[name], *region.flags))[0]:
                steps.append(Step("loop", name, (origin,) if origin else (), *measured))
        ran = {step.name for step in steps}
        if skeleton := last.trace.splitter.skeleton:
            report_skeleton(last.trace, skeleton)
        mode, cause = mode_of(last.trace, last.is_worth_tracing)
        causes = dict.fromkeys(x for call in self._recording.calls for x in call.trace.splitter.callbacks)
        if last.trace.splitter.skeleton:
            mode, cause = ("replayed", None) if ran else ("numpy", last.trace.gave_up or next(iter(causes), None))
            causes = causes or dict.fromkeys(filter(None, [last.trace.gave_up]))
        steps = self._fitted([*steps, *self._python_steps()])
        events = [
            x
            for x in (*self._events, *last.trace.runner.events)
            if not isinstance(x, CompiledLoop) or x.region.plan.kernels[0].symbol in ran
        ]
        return Explanation(
            self._twin._backend.name,
            mode,
            cause,
            list(causes) if mode == "replayed" else [],
            kernels,
            loop_reports(events, kernels, with_compiled=bool(ran)),
            [self._library_report(step) for step in steps if step.kind == "numpy"],
            compilations,
            [source for name, source in sources.items() if name in ran],
            stage,
            steps,
        )

    def _last_whole_call(self) -> Any:
        return [call for call in self._recording.calls if not call.trace.policy.is_piece][-1]

    def _kernels(self, sources: dict[str, KernelSource]) -> tuple[list[KernelReport], list[Step]]:
        kernels, steps = [], []
        for planned in kernel_reports(self._recording.compilations):
            launches, seconds = self._launches_of(sources[planned.name])
            if launches:
                kernels.append(own := planned.launched(launches))
                totals = launches, seconds, own.bytes_moved, sum(own.operations.values())
                steps.append(Step("kernel", own.name, own.lines, *totals, own.lanes))
        return kernels, steps

    def _python_steps(self) -> Iterator[Step]:
        """Gives a step for each library call and each line, less the time that watching it took."""
        watch = self._stopwatch
        slowed = max(self._watched - self._total, 0) * self._runs / watch.events.total()
        per_event = min(slowed, _MOST_SECONDS_PER_EVENT)
        has_call = Counter(place.origin for place in watch.nanoseconds if place.callee)
        for place, nanoseconds in watch.nanoseconds.items():
            seconds = max(1e-9 * nanoseconds - per_event * watch.events[place], 1e-10 * nanoseconds) / self._runs
            lines, calls = (place.origin,) if place.origin else (), watch.calls[place] / self._runs
            if name := place.callee or (not has_call[place.origin] and self._callee_in_c(place)):
                yield Step("numpy", name, lines, calls, seconds)
            elif calls:
                yield Step("python", "Python", lines, calls, seconds)

    def _callee_in_c(self, place: Place) -> str:
        """Names what a trace has seen this line call. The stopwatch sees no call that has no frame."""
        return next((step.name for step in self._traced_calls(place.origin)), "")

    def _traced_calls(self, origin: Origin | None) -> list[RanNumpy]:
        return [x for x in self._events if isinstance(x, RanNumpy) and x.cause.origin == origin]

    def _fitted(self, steps: list[Step]) -> list[Step]:
        """Makes the steps add up to the time of a call that was not watched."""
        watched = sum(step.seconds for step in steps)
        scale = min(self._total / watched, 1) if watched else 1
        rest = Step("python", TRACING if self._keeps_tracing else OVERHEAD, (), 1, max(self._total - watched, 0))
        return sorted([*(x._replace(seconds=x.seconds * scale) for x in steps), rest], key=lambda step: -step.seconds)

    def _library_report(self, step: Step) -> NumpyReport:
        origin = step.lines[0] if step.lines else None
        traced = sorted(self._traced_calls(origin), key=lambda own: own.name != step.name)
        if Place(step.name, origin, is_direct=True) in self._stopwatch.calls:
            cause = Cause(*DIRECT, origin)
        else:
            cause = traced[0].cause if traced else Cause("Python runs this line", NO_REMEDY, origin)
        return NumpyReport(step.name, cause, round(step.calls), step.seconds)
