"""Picks the one or two lines that limit a call's speed, and says what to do about them."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from ..codegen.graph.nodes import Origin
from ..errors import NO_REMEDY, Cause
from .explanation import Explanation, LoopReport, Step
from .kernels import KernelReport

_MOST_LIMITS = 2
_LEAST_SHARE = 0.15  # of the second
_ADDITIONS_PER_BYTE = 0.5  # below this, a kernel waits for memory
_QUICK_CALL = 50e-6  # seconds


class Limit(NamedTuple):
    lines: tuple[Origin, ...]
    reason: str
    remedy: str
    share: float | None = None  # of the call's time, if that was measured


def limits_of(report: Explanation) -> list[Limit]:
    if report.steps:
        return _measured(report)
    if causes := [report.cause] if report.cause else report.callbacks[:_MOST_LIMITS]:
        return list(map(_from_cause, causes))
    if serial := [loop for loop in report.loops if loop.is_compiled and not (loop.is_threaded or report.kernels)]:
        return [_of_loop(serial[-1])]
    heaviest = max(report.kernels, key=lambda x: x.arithmetic + _ADDITIONS_PER_BYTE * x.bytes_moved, default=None)
    return [_of_kernel(heaviest)] if heaviest else []


def _from_cause(cause: Cause) -> Limit:
    return Limit((cause.origin,) if cause.origin else (), cause.reason, cause.advice)


def _measured(report: Explanation) -> list[Limit]:
    """Adds up the steps of each line, and describes a line by its longest step."""
    seconds, longest = Counter[tuple[Origin, ...]](), dict[tuple[Origin, ...], Step]()
    for step in report.steps:
        seconds[step.lines] += step.seconds  # type: ignore[assignment]
        longest.setdefault(step.lines, step)
    shares = [(lines, own / report.seconds) for lines, own in seconds.most_common() if lines][:_MOST_LIMITS]
    limits = [_of_step(report, longest[lines])._replace(share=share) for lines, share in shares]
    limits = limits[:1] + [limit for limit in limits[1:] if (limit.share or 0) >= _LEAST_SHARE]
    return [_from_cause(report.cause), *limits[:1]] if report.cause else limits


def _of_step(report: Explanation, step: Step) -> Limit:
    if step.kind == "kernel":
        return _of_kernel(next(kernel for kernel in report.kernels if kernel.name == step.name))
    (line,) = step.lines
    if step.kind == "loop":
        return _of_loop(next((x for x in report.loops if x.line == line and x.is_compiled), LoopReport(line, True)))
    if step.kind == "python":
        causes = [*(loop.cause for loop in report.loops if loop.cause), *report.callbacks]
        above = [x for x in causes if x.origin and x.origin.file == line.file and x.origin.line <= line.line]
        cause = max(above, key=lambda x: x.origin.line if x.origin else 0, default=report.cause)
        if cause and cause.origin and cause.advice != NO_REMEDY:
            return Limit(step.lines, f"Python runs it, since at line {cause.origin.line} {cause.reason}", cause.advice)
        return Limit(
            step.lines, "Python runs it, on arrays too small to gain from a compiled piece", "use larger arrays"
        )
    cause = next(own.cause for own in report.numpy if (own.name, own.cause.origin) == (step.name, line))
    is_quick = step.calls > 1 and step.seconds / step.calls < _QUICK_CALL
    remedy = "call it once on whole arrays" if is_quick else "call it less often, or on less data"
    reason = f"{step.name} runs its own code, which jitk does not speed up"
    return Limit(step.lines, reason, remedy if cause.advice == NO_REMEDY else cause.advice)


def _of_kernel(kernel: KernelReport) -> Limit:
    if kernel.arithmetic < _ADDITIONS_PER_BYTE * kernel.bytes_moved:
        return Limit(kernel.lines, "it is compiled, and mostly moves data", "use smaller dtypes, or keep fewer arrays")
    return Limit(kernel.lines, "it is compiled, and mostly computes", "use float32, or try fastmath=True")


def _of_loop(loop: LoopReport) -> Limit:
    lines = (loop.line,) if loop.line else ()
    if loop.is_threaded:
        return Limit(lines, "the loop is compiled and threaded", "use more cores, or do less in it")
    reason = f"the loop is compiled, and runs on one thread{f': {loop.reason}' * bool(loop.reason)}"
    return Limit(lines, reason, "make its iterations independent, or work on many cases at once")
