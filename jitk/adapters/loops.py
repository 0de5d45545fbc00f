"""Lets a library's rule use a function of `jitk.lib`, within a compiled loop or outside one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..codegen.graph.dtypes import DType
from ..codegen.graph.strided import Shape
from ..control.calls.array_calls import run
from ..control.mapping import Step
from ..control.meanings import Tracer
from ..errors import Untraceable
from ..numpy_api.creation import empty
from ..trace.trace import Trace


def filled_in_parts(
    trace: Trace, function: Callable[..., None], parts: int, args: Sequence[Any], dtype: DType, *shapes: Shape
) -> list[Any]:
    """Gives new arrays of these shapes, which the calls `function(part, parts, *args, *arrays)` fill between them.

    The calls must be independent, since threads share them. They go into the running region, or into one of their own.
    """
    if not (trace.takes_loops or (trace.region and not trace.depth)):
        raise Untraceable("jitk cannot start a loop here")
    with trace.within_rule():
        arrays = [empty(trace, shape, dtype) for shape in shapes]

    def fill(tracer: Tracer) -> None:
        region = tracer.region
        region.settle()
        with region.counting(parts) as loop:
            loop.is_independent = True
            run(tracer, function, *trace.sizes.shown((loop.symbol, parts, *args)), *arrays)

    trace.capture.within_region(Step(fill), function)
    return arrays
