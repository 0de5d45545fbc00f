"""Gathers the facts of one call: how it is dispatched, which kernels it launches, and what is left to NumPy."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from ..codegen.algebra.regions import Rewrite
from ..codegen.c.source import KernelSource, translation_unit
from ..codegen.flow.ir import Kernels, walk
from ..codegen.graph import ops
from ..codegen.graph.nodes import Origin
from ..codegen.graph.primitive import Primitive
from ..codegen.graph.sizes import hint
from ..codegen.graph.text import format_graph
from ..codegen.loops.lowered import Lowered
from ..codegen.loops.text import format_loops
from ..codegen.pipeline import Compilation
from ..codegen.raising.attempts import RaisedLoop
from ..codegen.tile.supersteps import Superstep
from ..errors import Cause
from ..runtime.build.toolchain import find_compiler
from ..trace.events import Compiled, CompiledLoop, Event, InlinedLoop, LeftLoop, RanNumpy

if TYPE_CHECKING:
    from ..dispatch.traced import TracedCall

STAGES = ("graph", "simplified", "loops", "c", "asm")

_UNROLLED = "it goes over Python's objects, or its steps work on large arrays"
_IN_PIECES = "is replayed in pieces, and Python runs only the statements between them"
_SUMMARIES = {
    "replayed": "is replayed: a call checks its guards and runs compiled code, with none of the function's Python",
    "traced": "runs its Python on every call, with compiled code between the stops",
    "numpy": "runs as plain NumPy",
}


class KernelReport(NamedTuple):
    """Describes one kernel, with the totals of all its launches."""

    name: str
    lines: tuple[Origin, ...] = ()
    launches: int = 0
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    bytes_read: int = 0
    bytes_written: int = 0
    operations: Mapping[str, int] = MappingProxyType({})  # on single elements
    lanes: int = 1
    is_threaded: bool = False
    in_strips: bool = False  # it takes turns with its neighbours, on pieces that stay in cache
    after: tuple[str, ...] = ()  # the kernels whose results it reads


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


class RewriteReport(NamedTuple):
    line: Origin | None
    before: str
    after: str
    latex: str


class Explanation:
    """Holds the facts of a dry run. `to_dict` gives them as plain data."""

    def __init__(self, call: TracedCall) -> None:
        trace = call.trace
        self.function = trace.runner.backend.name
        self.mode = "replayed" if trace.script.is_replayable else "traced" if call.is_worth_tracing else "numpy"
        self.cause = trace.gave_up or trace.script.obstacle
        self.callbacks: list[Cause] = []
        if trace.splitter.skeleton and (trace.must_compile or trace.ledger.split_gain() > 0):
            self.mode, self.cause, self.callbacks = "replayed", None, list(trace.splitter.callbacks)
        elif trace.splitter.skeleton:
            self.mode, self.cause = "numpy", trace.script.obstacle
        if self.cause and self.mode == "numpy" and not trace.gave_up and math.isfinite(trace.ledger.balance):
            reason = f"{self.cause.reason}, and on arrays this small, running its Python through jitk would not pay"
            self.cause = self.cause._replace(reason=reason)
        events = trace.runner.events
        compiled = [event for event in events if isinstance(event, Compiled)]
        self._compilations = [event.compilation for event in compiled]
        self._events = events
        self._target = trace.runner.backend.target
        self.kernels = (
            [] if self.mode == "numpy" else kernel_reports([e.compilation for e in compiled if e.is_worthwhile])
        )
        self.loops = _loops(events, self.kernels, with_compiled=self.mode != "numpy")
        self.temporary_bytes = max((c.plan.arena_bytes for c in self._compilations), default=0) if self.kernels else 0
        steps = Counter(event for event in trace.runner.events if isinstance(event, RanNumpy))
        steps.update(
            _too_small(event.compilation) for event in compiled if not event.is_worthwhile and self.mode != "numpy"
        )
        self.numpy = [NumpyReport(*step, calls) for step, calls in steps.items()]

    @cached_property
    def rewrites(self) -> list[RewriteReport]:
        found = dict.fromkeys(rewrite for c in self._compilations if self.kernels for rewrite in c.rewrites)
        return list(map(_rewrite, found))

    @property
    def summary(self) -> str:
        return f"{self.function} {_IN_PIECES if self.callbacks else _SUMMARIES[self.mode]}."

    def sources(self) -> list[KernelSource]:
        programs = [event for event in self._events if isinstance(event, Compiled | CompiledLoop)]
        plans = [event.compilation.plan if isinstance(event, Compiled) else event.region.plan for event in programs]
        kernels = [kernel for plan in plans for kernel in plan.kernels]
        return list({kernel.identity: kernel for kernel in reversed(kernels)}.values())[::-1]

    def stage(self, stage: str) -> str:
        if not self.sources():
            reason = self.cause.reason if self.cause else "it has no array work to do"
            return f"{'//' if stage == 'c' else '#'} No kernels: {' '.join(reason.split())}.\n"
        if stage not in ("c", "asm"):
            events = _as_traced(self._events) if stage == "graph" else self._events
            return "\n".join(dict.fromkeys(text for event in events for text in _listings(event, stage)))
        source = translation_unit(self.sources())
        if stage == "asm" and self._target.name == "cuda":
            from ..runtime.cuda.nvrtc import compile_source

            return compile_source(source, self._target.flags, "compute_80", "PTX").rstrip(b"\0").decode()
        return source if stage == "c" else find_compiler().assembly(source, self._target.flags)

    def to_dict(self) -> dict[str, Any]:
        def line(origin: Origin | None) -> dict[str, Any] | None:
            return origin._asdict() if origin else None

        def why(cause: Cause) -> dict[str, Any]:
            return {"reason": cause.reason, "remedy": cause.advice, "line": line(cause.origin)}

        return {
            "function": self.function,
            "mode": self.mode,
            "why": self.cause and why(self.cause),
            "kernels": [kernel._asdict() | {"lines": list(map(line, kernel.lines))} for kernel in self.kernels],
            "loops": [x._asdict() | {"line": line(x.line), "cause": x.cause and why(x.cause)} for x in self.loops],
            "rewrites": [{"line": line(r.line), "before": r.before, "after": r.after} for r in self.rewrites],
            "temporary_bytes": self.temporary_bytes,
            "callbacks": list(map(why, self.callbacks)),
            "numpy": [{"name": step.name, "calls": step.calls, **why(step.cause)} for step in self.numpy],
        }


def _as_traced(events: list[Event]) -> list[Event]:
    """Leaves out the graphs that a pass has made of a loop's work."""
    bodies = [event.traced.body for event in events if isinstance(event, CompiledLoop)]
    made = {statement.graph for body in bodies for statement in walk(body) if isinstance(statement, Kernels)}
    return [event for event in events if not (isinstance(event, Compiled) and event.segment.graph in made)]


def _listings(event: Event, stage: str) -> list[str]:
    if isinstance(event, InlinedLoop) and stage == "graph":
        return [f"# The next graph has taken this loop in.\n{event.listing}"]
    if isinstance(event, CompiledLoop):
        return [event.traced.listings[stage]]
    if not isinstance(event, Compiled):
        return []
    if stage == "loops":
        functions = {name: lowered.function for name, lowered, _, _ in _launches([event.compilation])}
        return [format_loops(name, function) for name, function in functions.items()]
    return [format_graph(event.compilation.traced if stage == "graph" else event.compilation.simplified)]


def _rewrite(rewrite: Rewrite) -> RewriteReport:
    from ..codegen.algebra.typeset import as_latex, as_text

    origin, before, after, names = rewrite
    latex = rf"{as_latex(before, names)} \quad\longrightarrow\quad {as_latex(after, names)}"
    return RewriteReport(origin, as_text(before, names), as_text(after, names), latex)


def _loops(events: list[Event], kernels: list[KernelReport], with_compiled: bool) -> list[LoopReport]:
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


def _launches(compilations: list[Compilation]) -> Iterator[tuple[str, Lowered, Superstep, bool]]:
    """Gives each launch with the name of its kernel and its superstep, and says whether it is threaded."""
    for compilation in compilations:
        plan, steps = compilation.plan, [(t.launch, s) for s in compilation.supersteps for t in s.launches]
        for launch, (lowered, superstep) in zip(plan.launches, steps, strict=True):
            is_threaded = launch.pieces > 1 or launch.team > 1 or bool(launch.library)
            if not superstep.is_sequel:
                yield plan.kernels[launch.kernel].symbol, lowered, superstep, is_threaded


def kernel_reports(compilations: list[Compilation]) -> list[KernelReport]:
    reports: dict[str, KernelReport] = {}
    writers: dict[Any, str] = {}
    for name, lowered, superstep, is_threaded in _launches(compilations):
        kernel, operations = lowered.kernel, Counter[str]()
        moved: dict[Primitive, dict[Any, int]] = {ops.LOAD: {}, ops.STORE: {}}
        for value, free in zip(kernel.values, kernel.free_axes(), strict=True):
            count = hint(kernel.points(free.union(value.axes)))
            if value.op in moved:
                buffer = lowered.place(value).buffer
                total = min(hint(buffer.size), moved[value.op].get(buffer, 0) + count * value.dtype.itemsize)
                moved[value.op][buffer] = 0 if buffer in superstep.tiles else total
            elif value.fold or value.op.is_elementwise or value.op.is_routine:
                operations[(value.fold or value.op).name] += count
        old = reports.get(name) or KernelReport(name, lanes=lowered.schedule.routine_lanes or lowered.schedule.lanes)
        reports[name] = old._replace(
            lines=tuple(sorted({*old.lines, *lowered.origins})),
            launches=old.launches + 1,
            reads=_merged(old.reads, (buffer.name for buffer in moved[ops.LOAD])),
            writes=_merged(old.writes, (buffer.name for buffer in moved[ops.STORE])),
            bytes_read=old.bytes_read + sum(moved[ops.LOAD].values()),
            bytes_written=old.bytes_written + sum(moved[ops.STORE].values()),
            operations=dict(operations + Counter(old.operations)),
            in_strips=old.in_strips or len(superstep.launches) > 1,
            is_threaded=old.is_threaded or is_threaded,
            after=_merged(old.after, (writers[buffer] for buffer in moved[ops.LOAD] if buffer in writers)),
        )
        writers |= dict.fromkeys(moved[ops.STORE], name)
    return list(reports.values())


def _merged(old: tuple[str, ...], new: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*old, *new]))
