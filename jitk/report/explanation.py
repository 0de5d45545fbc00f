"""Holds the facts of one call: how it is dispatched, which kernels it launches, and what is left to libraries."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ..codegen.algebra.regions import Rewrite
from ..codegen.c.source import KernelSource
from ..codegen.graph.nodes import Origin
from ..codegen.pipeline import Compilation
from ..codegen.raising.attempts import RaisedLoop
from ..errors import Cause
from ..trace.events import Compiled, CompiledLoop, Event, LeftLoop, RanNumpy
from ..trace.trace import Trace
from .kernels import KernelReport, kernel_reports
from .listings import listing, sources_in

_UNROLLED = "it goes over Python's objects, or its steps work on large arrays"
_IN_PIECES = "is replayed in pieces, and Python runs only the statements between them"
_SUMMARIES = {
    "replayed": "is replayed: a call checks its guards and runs compiled code, with none of the function's Python",
    "traced": "runs its Python on every call, with compiled code between the stops",
    "numpy": "runs as plain NumPy",
}


class LoopReport(NamedTuple):
    line: Origin | None
    is_compiled: bool  # as a loop; otherwise Python goes through it
    is_threaded: bool = False
    is_vectorised: bool = False
    reason: str = ""  # why it is not all of these
    cause: Cause | None = None  # the construct that could not be compiled


class NumpyReport(NamedTuple):
    name: str
    cause: Cause
    calls: int
    seconds: float | None = None  # if the call was timed


class Step(NamedTuple):
    """Holds the measured totals of one step of the work, in one call."""

    kind: str  # "kernel", "loop", "numpy" or "python"
    name: str
    lines: tuple[Origin, ...]
    calls: float
    seconds: float
    bytes: float = 0.0
    operations: float = 0.0  # on single elements
    lanes: int = 1


class RewriteReport(NamedTuple):
    line: Origin | None
    before: str
    after: str
    latex: str


@dataclass(repr=False)
class Explanation:
    """Holds what a dry run has shown, or else a few real calls."""

    function: str
    mode: str  # a key of _SUMMARIES
    cause: Cause | None
    callbacks: list[Cause]
    kernels: list[KernelReport]
    loops: list[LoopReport]
    numpy: list[NumpyReport]
    compilations: list[Compilation]
    sources: list[KernelSource]
    stage: Callable[[str], str]  # prints what that stage of the compiler makes of the call
    steps: list[Step] = field(default_factory=list)  # of real calls, the longest first
    unmeasured: str = ""  # why the function was not run, if only that would have given true counts

    @property
    def seconds(self) -> float:
        return sum(step.seconds for step in self.steps)

    @property
    def temporary_bytes(self) -> int:
        return max((c.plan.arena_bytes for c in self.compilations), default=0) if self.kernels else 0

    @cached_property
    def rewrites(self) -> list[RewriteReport]:
        found = dict.fromkeys(rewrite for c in self.compilations if self.kernels for rewrite in c.rewrites)
        return list(map(_rewrite, found))

    @property
    def summary(self) -> str:
        caveat = f" These counts are from a trace of it, since {self.unmeasured}." * bool(self.unmeasured)
        return f"{self.function} {_IN_PIECES if self.callbacks else _SUMMARIES[self.mode]}.{caveat}"


def mode_of(trace: Trace, is_worth_tracing: bool) -> tuple[str, Cause | None]:
    """Says how calls like this traced one run, and what prevents a replay."""
    if trace.splitter.skeleton:
        if trace.must_compile or trace.ledger.split_gain() > 0:
            return "replayed", None
        mode, cause = "numpy", trace.script.obstacle
    else:
        mode = "replayed" if trace.script.is_replayable else "traced" if is_worth_tracing else "numpy"
        cause = trace.gave_up or trace.script.obstacle
    if cause and mode == "numpy" and not trace.gave_up and math.isfinite(trace.ledger.balance):
        reason = f"{cause.reason}, and on arrays this small, running its Python through jitk would not pay"
        cause = cause._replace(reason=reason)
    return mode, cause


def from_dry_run(trace: Trace, is_worth_tracing: bool) -> Explanation:
    (mode, cause), events, backend = mode_of(trace, is_worth_tracing), trace.runner.events, trace.runner.backend
    compiled = [event for event in events if isinstance(event, Compiled) and mode != "numpy"]
    kernels = kernel_reports([event.compilation for event in compiled if event.is_worthwhile])
    steps = Counter(event for event in events if isinstance(event, RanNumpy))
    steps.update(_too_small(event.compilation) for event in compiled if not event.is_worthwhile)
    return Explanation(
        backend.name,
        mode,
        cause,
        list(trace.splitter.callbacks) if trace.splitter.skeleton and mode == "replayed" else [],
        kernels,
        loop_reports(events, kernels, with_compiled=mode != "numpy"),
        [NumpyReport(*step, calls) for step, calls in steps.items()],
        [event.compilation for event in compiled],
        sources_in(events),
        lambda stage: listing(events, stage, backend.target, cause),
    )


def _rewrite(rewrite: Rewrite) -> RewriteReport:
    from ..codegen.algebra.typeset import as_latex, as_text

    origin, before, after, names = rewrite
    latex = rf"{as_latex(before, names)} \quad\longrightarrow\quad {as_latex(after, names)}"
    return RewriteReport(origin, as_text(before, names), as_text(after, names), latex)


def loop_reports(events: list[Event], kernels: list[KernelReport], with_compiled: bool) -> list[LoopReport]:
    reports, raised = [], {event.origin for event in events if isinstance(event, RaisedLoop)}
    for event in events:
        if isinstance(event, LeftLoop):
            reason = event.cause.reason if event.cause else _UNROLLED
            reports.append(LoopReport(event.origin, False, reason=reason, cause=event.cause))
        if isinstance(event, RaisedLoop) and with_compiled:
            own = [kernel for kernel in kernels if not event.lines.isdisjoint(kernel.lines)]
            is_threaded, is_vectorised = any(k.is_threaded for k in own), any(k.lanes > 1 for k in own)
            reports.append(LoopReport(event.origin, True, is_threaded, is_vectorised, event.remark))
        for loop in event.region.loops if isinstance(event, CompiledLoop) and with_compiled else ():
            if loop.origin not in raised:
                reason = loop.obstacle or loop.remark
                reports.append(LoopReport(loop.origin, True, loop.is_threaded, loop.is_vectorised, reason))
    return list(dict.fromkeys(reports))


def _too_small(compilation: Compilation) -> RanNumpy:
    origin = next((node.origin for node in compilation.traced.live_nodes() if node.origin), None)
    return RanNumpy(
        "small operations", Cause("a compiled piece this small would not pay", "use strict=True to compile it", origin)
    )
