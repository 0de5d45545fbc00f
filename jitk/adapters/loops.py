"""Lets a library's rule use a function of `jitk.lib`, within a compiled loop or outside one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..control.calls.array_calls import run
from ..control.mapping import Step
from ..control.meanings import Tracer
from ..errors import Untraceable
from ..trace.trace import Trace


def run_in_parts(trace: Trace, function: Callable[..., None], parts: int, *args: Any) -> None:
    """Traces `function(part, *args)` for each part, into the running region or else into one of its own.

    The calls must be independent, since threads share them, and may write only to arrays that the rule has made.
    """
    if not (trace.takes_loops or (trace.region and not trace.depth)):
        raise Untraceable("jitk cannot start a loop here")

    def run_all(tracer: Tracer) -> None:
        region = tracer.region
        region.settle()
        with region.counting(parts) as loop:
            loop.is_independent = True
            run(tracer, function, *map(trace.sizes.shown, (loop.symbol, *args)))

    trace.capture.within_region(Step(run_all), function)
