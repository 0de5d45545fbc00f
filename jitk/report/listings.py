"""Prints what a stage of the compiler has made of a dry run, for `source` and `jitk show`."""

from __future__ import annotations

from ..codegen.c.source import KernelSource, translation_unit
from ..codegen.flow.ir import Kernels, walk
from ..codegen.graph.text import format_graph
from ..codegen.loops.text import format_loops
from ..codegen.schedule.target import Target
from ..errors import Cause
from ..runtime.build.toolchain import find_compiler
from ..trace.events import Compiled, CompiledLoop, Event, InlinedLoop
from .kernels import launches_of

STAGES = ("graph", "simplified", "loops", "c", "asm")


def sources_in(events: list[Event]) -> list[KernelSource]:
    programs = [event for event in events if isinstance(event, Compiled | CompiledLoop)]
    plans = [event.compilation.plan if isinstance(event, Compiled) else event.region.plan for event in programs]
    kernels = [kernel for plan in plans for kernel in plan.kernels]
    return list({kernel.identity: kernel for kernel in reversed(kernels)}.values())[::-1]


def listing(events: list[Event], stage: str, target: Target, cause: Cause | None) -> str:
    if not (sources := sources_in(events)):
        reason = cause.reason if cause else "it has no array work to do"
        return f"{'//' if stage == 'c' else '#'} No kernels: {' '.join(reason.split())}.\n"
    if stage not in ("c", "asm"):
        events = _as_traced(events) if stage == "graph" else events
        return "\n".join(dict.fromkeys(text for event in events for text in _listings(event, stage)))
    source = translation_unit(sources)
    if stage == "asm" and target.name == "cuda":
        from ..runtime.cuda.nvrtc import compile_source

        return compile_source(source, target.flags, "compute_80", "PTX").rstrip(b"\0").decode()
    return source if stage == "c" else find_compiler().assembly(source, target.flags)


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
        functions = {name: lowered.function for name, lowered, _, _ in launches_of([event.compilation])}
        return [format_loops(name, function) for name, function in functions.items()]
    return [format_graph(event.compilation.traced if stage == "graph" else event.compilation.simplified)]
