"""Renders an explanation as HTML, with a picture of the fused graph. Every piece of text goes through `escape`."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.c_cpp import CLexer

from ..codegen.graph.nodes import Origin
from .explanation import Explanation
from .picture import fused_graph
from .terminal import Entry, opening, sections

_CELL = 'style="text-align:left;vertical-align:top;padding:4px 10px;border-top:1px solid #8884"'


def source_lines(origins: Iterable[Origin]) -> str:
    text = "\n".join(f"{origin.line:>4} | {origin.text}" for origin in origins)
    return f'<pre style="margin:0;white-space:pre-wrap">{escape(text)}</pre>'


def table(rows: Iterable[list[str]]) -> str:
    body = "".join(f"<tr>{''.join(f'<td {_CELL}>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f'<table style="border-collapse:collapse">{body}</table>'


def cells_of(entry: Entry) -> list[str]:
    notes = rf"\({escape(entry.latex)}\)" if entry.latex else "<br>".join(map(escape, entry.notes))
    return [*[escape(entry.head)] * bool(entry.head), source_lines(entry.origins), notes]


def as_html(explanation: Explanation) -> str:
    parts = [f"<p><b>{escape(explanation.summary)}</b></p>"]
    parts.append(table(map(cells_of, opening(explanation))))
    if explanation.kernels:
        parts.append(fused_graph(explanation.kernels))
    for title, entries in sections(explanation, explanation.kernels).items():
        parts += [f"<h4>{escape(title)}</h4>", table(map(cells_of, entries))]
    source = "\n\n".join(kernel.text for kernel in explanation.sources)
    if source and explanation.mode != "numpy":
        formatter = HtmlFormatter(noclasses=True, prestyles="color:#222;padding:8px;overflow:auto")
        code = highlight(source, CLexer(), formatter)
        parts.append(f"<details open><summary>The C, without its helpers</summary>{code}</details>")
    return f"<div>{''.join(parts)}</div>"
