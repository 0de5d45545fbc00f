"""An explanation as HTML, with a picture of the fused graph. Every piece of text goes through `escape`."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.c_cpp import CLexer

from ..codegen.graph.nodes import Origin
from ..errors import NO_REMEDY, Cause
from .explanation import Explanation
from .picture import fused_graph
from .terminal import how_it_loops, how_it_runs, plural, what_it_computes, what_it_moves

_CELL = 'style="text-align:left;vertical-align:top;padding:4px 10px;border-top:1px solid #8884"'


def _lines(origins: Iterable[Origin]) -> str:
    text = "\n".join(f"{origin.line:>4} | {origin.text}" for origin in origins)
    return f'<pre style="margin:0;white-space:pre-wrap">{escape(text)}</pre>'


def _cause(cause: Cause) -> str:
    line = _lines([cause.origin] if cause.origin else [])
    advice = "" if cause.advice == NO_REMEDY else f"To change that, {escape(cause.advice)}."
    return f"{escape(cause.reason)}.{line}{advice}"


def _table(title: str, rows: list[list[str]]) -> str:
    body = "".join(f"<tr>{''.join(f'<td {_CELL}>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f'<h4>{title}</h4><table style="border-collapse:collapse">{body}</table>' if rows else ""


def as_html(explanation: Explanation) -> str:
    source = "\n\n".join(kernel.text for kernel in explanation.sources())
    kernels = [
        [
            f"<code>{escape(kernel.name)}</code><br>{escape(how_it_runs(kernel))}",
            _lines(kernel.lines),
            f"{escape(what_it_moves(kernel))}<br>{escape(what_it_computes(kernel))}",
        ]
        for kernel in explanation.kernels
    ]
    steps = [
        [f"<code>{escape(s.name)}</code><br>{plural(s.calls, 'call')}", _cause(s.cause)] for s in explanation.numpy
    ]
    parts = [f"<p><b>{escape(explanation.summary)}</b></p>"]
    if explanation.cause:
        parts.append(f"<div>Why: {_cause(explanation.cause)}</div>")
    if kernels:
        parts += [fused_graph(explanation.kernels), _table("Kernels", kernels)]
    loops = [
        [_lines([loop.line] if loop.line else []), _cause(loop.cause) if loop.cause else escape(how_it_loops(loop))]
        for loop in explanation.loops
    ]
    parts.append(_table("Loops", loops))
    rewrites = [[_lines([r.line] if r.line else []), rf"\({escape(r.latex)}\)"] for r in explanation.rewrites]
    parts.append(_table("Rewritten by algebra", rewrites))
    parts.append(_table("Left to Python", [[_cause(cause)] for cause in explanation.callbacks]))
    parts.append(_table("Left to NumPy", steps))
    if source and explanation.mode != "numpy":
        code = highlight(
            source, CLexer(), HtmlFormatter(noclasses=True, prestyles="color:#222;padding:8px;overflow:auto")
        )
        parts.append(f"<details open><summary>The C, without its helpers</summary>{code}</details>")
    return f"<div>{''.join(parts)}</div>"
