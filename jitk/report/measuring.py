"""Times a function for `f.profile`, through a new dispatcher that notes all it compiles."""

from __future__ import annotations

import copy
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..backend.host import Backend
from ..backend.recording import Recording
from ..codegen.c.source import KernelSource
from ..dispatch.dispatcher import Dispatcher
from ..runtime.build.loader import key_of, load_cached
from ..runtime.native.executor import executor
from ..spec import Spec
from ..trees import leaves
from .explanation import Explanation, kernel_reports
from .peaks import peaks
from .profile import Profile, Step

_SECONDS = 0.25  # for each of three series of calls
_MOST_CALLS = 200
_MOST_KERNELS = 4096

Timings = dict[int, tuple[int, float]]  # launches and seconds, by the address of a kernel


@contextmanager
def _timing_launches() -> Iterator[Timings]:
    rows, loaded, timings = np.zeros((_MOST_KERNELS, 3), np.int64), executor(), Timings()
    try:
        if loaded:
            loaded.time_launches(rows.ctypes.data, len(rows))
        yield timings
    finally:
        if loaded:
            loaded.time_launches(0, 0)
    timings |= {kernel: (launches, 1e-9 * nanoseconds) for kernel, launches, nanoseconds in rows.tolist() if kernel}


def _steps(backend: Backend, timings: Timings, calls: int) -> Iterator[Step]:
    recording = backend.recording
    assert recording

    def measured(kernel: KernelSource, *flags: str) -> tuple[float, float]:
        codes = load_cached([key_of(kernel, (*backend.target.flags, *flags))])
        launches, seconds = timings.pop(codes[0].address, (0, 0.0)) if codes else (0, 0.0)
        return launches / calls, seconds / calls

    sources = {kernel.symbol: kernel for made in recording.compilations for kernel in made.plan.kernels}
    for kernel in kernel_reports(recording.compilations):
        launches, seconds = measured(sources[kernel.name])
        share = launches / kernel.launches
        moved, operations = kernel.bytes_read + kernel.bytes_written, sum(kernel.operations.values())
        yield Step(
            "kernel", kernel.name, kernel.lines, launches, seconds, share * moved, share * operations, kernel.lanes
        )
    for region, origin in recording.regions:
        (source,) = region.plan.kernels
        yield Step("loop", source.symbol, (origin,) if origin else (), *measured(source, *region.flags))
    for (name, origin), seconds in recording.seconds.items():
        yield Step("numpy", name, (origin,) if origin else (), recording.calls[name, origin] / calls, seconds / calls)


def _saved(arrays: list[Any], generators: list[Any]) -> Callable[[], None]:
    """Gives a function that puts these arrays and random generators back as they are now."""
    contents, twins = [array.copy() for array in arrays], copy.deepcopy(generators)

    def restore() -> None:
        for array, old in zip(arrays, contents, strict=True):
            array[...] = old
        for generator, twin in zip(generators, twins, strict=True):
            if hasattr(twin, "get_state"):
                generator.set_state(twin.get_state(legacy=False))
            else:
                generator.bit_generator.state = twin.bit_generator.state

    return restore


def measure(twin: Dispatcher, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Profile:
    if any(isinstance(leaf, Spec) for leaf in leaves((args, kwargs)).values()):
        raise TypeError("profile runs the function, so it needs arrays, and a Spec has no values")
    recording = twin._backend.recording = Recording()
    dry = twin._dry_run(*copy.deepcopy((args, kwargs)))
    written = [array for storage, array in dry.trace.arrays.given if storage.is_written]
    restore, explanation = _saved(written, dry.membrane.generators), Explanation(dry)

    def series(function: Callable[..., Any], seconds: float = _SECONDS) -> list[float]:
        times, deadline = list[float](), time.perf_counter() + seconds
        while not times or (time.perf_counter() < deadline and len(times) < _MOST_CALLS):
            given, named = copy.deepcopy((args, kwargs))
            start = time.perf_counter()
            try:
                function(*given, **named)
                times.append(time.perf_counter() - start)
            finally:
                restore()
        return times

    series(twin, 0)
    total = statistics.median(series(twin))
    recording.seconds.clear()
    recording.calls.clear()
    with _timing_launches() as timings:
        watched = series(twin)
    steps = [step for step in _steps(twin._backend, timings, len(watched)) if step.calls]
    # Watching takes time, so the steps share out the time of a call that was not watched.
    scale = min(total / statistics.fmean(watched), 1)
    steps = [step._replace(seconds=step.seconds * scale) for step in steps]
    plain = statistics.median(series(twin.__wrapped__))
    return Profile(explanation, steps, total, plain, peaks() if any(step.bytes for step in steps) else None)
