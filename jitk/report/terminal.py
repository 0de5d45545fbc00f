"""An explanation on one screen."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence

from ..codegen.graph.nodes import Origin
from ..codegen.graph.primitive import primitive
from ..errors import NO_REMEDY, Cause
from .explanation import Explanation, KernelReport, LoopReport

_WIDTH = 110
_MOST_ENTRIES = 6
_MOST_LINES = 3
_MOST_OPERATIONS = 5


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


def how_it_loops(loop: LoopReport) -> str:
    if not loop.is_compiled:
        return f"{'left to Python' if loop.cause else 'unrolled'}: {loop.reason}"
    ways = ["threaded"] * loop.is_threaded + ["vectorised"] * loop.is_vectorised
    return f"compiled, {' and '.join(ways) or 'runs in order'}{f': {loop.reason}' * bool(loop.reason)}"


def what_it_moves(kernel: KernelReport) -> str:
    reads = f"reads {amount(kernel.bytes_read, 'B')} ({', '.join(kernel.reads)}), " if kernel.reads else ""
    return f"{reads}writes {amount(kernel.bytes_written, 'B')} ({', '.join(kernel.writes)})"


def what_it_computes(kernel: KernelReport) -> str:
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


def _cause(title: str, cause: Cause) -> Iterator[str]:
    yield from _wrapped(f"{title}: {cause.reason}.", 2)
    yield from quoted([cause.origin] if cause.origin else [])
    if cause.advice != NO_REMEDY:
        yield from _wrapped(f"To change that, {cause.advice}.", 4)


def as_text(explanation: Explanation) -> str:
    lines = _wrapped(explanation.summary, 0)
    if explanation.cause:
        lines += _cause("Why", explanation.cause)
    if kernels := explanation.kernels:
        launches = plural(sum(kernel.launches for kernel in kernels), "launch")
        lines += [
            "",
            f"{plural(len(kernels), 'kernel')}, {launches}, {amount(explanation.temporary_bytes, 'B')} of temporaries",
        ]
    largest = sorted(kernels, key=lambda kernel: -kernel.bytes_read - kernel.bytes_written)[:_MOST_ENTRIES]
    for kernel in (kernel for kernel in kernels if kernel in largest):
        lines += [f"  {kernel.name}: {how_it_runs(kernel)}", *quoted(kernel.lines)]
        lines += _wrapped(f"{what_it_moves(kernel)}; {what_it_computes(kernel)}", 4)
    if len(kernels) > _MOST_ENTRIES:
        lines.append(f"  and {plural(len(kernels) - _MOST_ENTRIES, 'smaller kernel')}")
    if explanation.loops:
        lines += ["", "Loops"]
    for loop in explanation.loops:
        lines += [*quoted([loop.line] if loop.line else []), *_wrapped(how_it_loops(loop), 11)]
        lines += quoted(
            [loop.cause.origin] if loop.cause and loop.cause.origin and loop.cause != explanation.cause else []
        )
    if explanation.rewrites:
        lines += ["", "Rewritten by algebra"]
    for rewrite in explanation.rewrites:
        lines += [
            *quoted([rewrite.line] if rewrite.line else []),
            *_wrapped(f"{rewrite.before}  ->  {rewrite.after}", 4),
        ]
    if explanation.callbacks:
        lines += ["", "Left to Python"]
    for cause in explanation.callbacks[:_MOST_ENTRIES]:
        lines += [*quoted([cause.origin] if cause.origin else []), *_wrapped(cause.reason, 11)]
    if explanation.numpy:
        lines += ["", "Left to NumPy"]
    for step in explanation.numpy[:_MOST_ENTRIES]:
        lines += _cause(f"{step.name}, {plural(step.calls, 'call')}", step.cause)
    if len(explanation.numpy) > _MOST_ENTRIES:
        lines.append(f"  and {len(explanation.numpy) - _MOST_ENTRIES} more")
    return "\n".join(lines)
