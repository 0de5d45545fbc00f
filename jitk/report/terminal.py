"""Prints an explanation on one screen."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..codegen.graph.nodes import Origin
from ..codegen.graph.primitive import primitive
from ..errors import NO_REMEDY
from .explanation import Explanation, LoopReport, NumpyReport
from .kernels import KernelReport
from .limits import limits_of

_WIDTH = 110
_MOST_ENTRIES = 6
_MOST_LINES = 3
_MOST_OPERATIONS = 5


class Entry(NamedTuple):
    head: str
    lines: Sequence[Origin | None]
    notes: list[str]
    latex: str = ""  # what a notebook shows in place of the notes

    @property
    def origins(self) -> list[Origin]:
        return list(dict.fromkeys(filter(None, self.lines)))


def amount(count: float, unit: str = "") -> str:
    for prefix in ("", "k", "M", "G", "T"):
        if count < 999.5:
            return f"{count:.3g} {prefix}{unit}" if unit else f"{count:.3g}{prefix}"
        count /= 1000
    return f"{count:.3g} P{unit}"


def duration(seconds: float) -> str:
    if seconds < 9.995e-4:
        return f"{seconds * 1e6:.3g} us"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('ch') else 's'}"


def how_it_runs(kernel: KernelReport) -> str:
    threads = "threaded" if kernel.is_threaded else "one thread"
    strips = ", in strips that stay in cache" * kernel.in_strips
    return f"{plural(kernel.launches, 'launch')}, {kernel.lanes} lanes, {threads}{strips}"


def _how_it_loops(loop: LoopReport) -> str:
    if not loop.is_compiled:
        return f"{'left to Python' if loop.cause else 'unrolled'}: {loop.reason}"
    ways = ["threaded"] * loop.is_threaded + ["vectorised"] * loop.is_vectorised
    return f"compiled, {' and '.join(ways) or 'runs in order'}{f': {loop.reason}' * bool(loop.reason)}"


def _what_it_moves(kernel: KernelReport) -> str:
    reads = f"reads {amount(kernel.bytes_read, 'B')} ({', '.join(kernel.reads)}), " if kernel.reads else ""
    return f"{reads}writes {amount(kernel.bytes_written, 'B')} ({', '.join(kernel.writes)})"


def _what_it_computes(kernel: KernelReport) -> str:
    heaviest = sorted(kernel.operations.items(), key=lambda entry: -entry[1] * primitive(entry[0]).cost)
    listed = ", ".join(f"{amount(count)} {op}" for op, count in heaviest[:_MOST_OPERATIONS])
    return f"computes {listed}{', ...' * (len(heaviest) > _MOST_OPERATIONS)}" if listed else "only copies"


def quoted(origins: Sequence[Origin]) -> Iterator[str]:
    for origin in origins[:_MOST_LINES]:
        text = "".join(char if char.isprintable() else " " for char in f"    {origin.line:>4} | {origin.text}")
        yield text if len(text) <= _WIDTH else f"{text[: _WIDTH - 3]}..."
    if len(origins) > _MOST_LINES:
        yield from _wrapped(f"and lines {', '.join(str(origin.line) for origin in origins[_MOST_LINES:])}", 9)


def _wrapped(text: str, indent: int) -> list[str]:
    return textwrap.wrap(text, _WIDTH, initial_indent=" " * indent, subsequent_indent=" " * (indent + 2))


def _advice(remedy: str) -> list[str]:
    return [f"To change that, {remedy}."] * (remedy != NO_REMEDY)


def _library_call(step: NumpyReport) -> Entry:
    time = "" if step.seconds is None else f", {duration(step.seconds)}"
    head = f"{step.name}, {plural(step.calls, 'call')}{time}: {step.cause.reason}."
    return Entry(head, [step.cause.origin], _advice(step.cause.advice))


def opening(explanation: Explanation) -> list[Entry]:
    """Gives the lines that limit the speed, with which every report begins."""
    return [
        Entry(f"{'Limit' if share is None else f'{share:.0%} of the time'}: {reason}.", lines, _advice(remedy))
        for lines, reason, remedy, share in limits_of(explanation)
    ]


def printed(entries: list[Entry]) -> Iterator[str]:
    for entry in entries:
        yield from (*_wrapped(entry.head, 2), *quoted(entry.origins))
        yield from (line for note in entry.notes for line in _wrapped(note, 4 if entry.head else 11))


def sections(explanation: Explanation, kernels: list[KernelReport]) -> dict[str, list[Entry]]:
    """Gives what a terminal and a notebook both show, by title. It lists the kernels in the order given."""
    launches = plural(sum(kernel.launches for kernel in explanation.kernels), "launch")
    temporaries = amount(explanation.temporary_bytes, "B")
    found = {
        f"{plural(len(explanation.kernels), 'kernel')}, {launches}, {temporaries} of temporaries": [
            Entry(f"{own.name}: {how_it_runs(own)}", own.lines, [f"{_what_it_moves(own)}; {_what_it_computes(own)}"])
            for own in kernels
        ],
        "Loops": [
            Entry("", [own.line, own.cause and own.cause.origin], [_how_it_loops(own)]) for own in explanation.loops
        ],
        "Rewritten by algebra": [
            Entry("", [own.line], [f"{own.before}  ->  {own.after}"], own.latex) for own in explanation.rewrites
        ],
        "Left to Python": [Entry("", [cause.origin], [cause.reason]) for cause in explanation.callbacks],
        "Left to libraries": list(map(_library_call, explanation.numpy)),
    }
    return {title: entries for title, entries in found.items() if entries}


def as_text(explanation: Explanation) -> str:
    lines = [*_wrapped(explanation.summary, 0), *printed(opening(explanation))]
    kernels = explanation.kernels
    largest = sorted(kernels, key=lambda kernel: -kernel.bytes_moved)[:_MOST_ENTRIES]
    smaller = [kernel for kernel in kernels if kernel not in largest]
    for title, entries in sections(explanation, [kernel for kernel in kernels if kernel in largest] + smaller).items():
        shown = entries if title in ("Loops", "Left to libraries") else entries[:_MOST_ENTRIES]
        lines += ["", title, *printed(shown)]
        lines += [f"  and {len(entries) - len(shown)} more"] * (len(entries) > len(shown))
    return "\n".join(lines)
