"""Draws the fused graph as SVG: arguments on the left, then kernels in the order in which data reaches them."""

from __future__ import annotations

from collections import defaultdict
from html import escape
from typing import NamedTuple

from ..codegen.graph.names import UNNAMED
from ..codegen.graph.primitive import primitive
from .kernels import KernelReport

_MOST_KERNELS = 24
_CHARACTER, _LINE, _PADDING, _GAP = 7.3, 16, 8, 44
_LONGEST_LABEL = 34


class _Box(NamedTuple):
    labels: list[str]
    is_kernel: bool
    sources: list[str]

    @property
    def size(self) -> tuple[float, float]:
        return max(map(len, self.labels)) * _CHARACTER + 2 * _PADDING, len(self.labels) * _LINE + _PADDING


def _boxes(kernels: list[KernelReport]) -> dict[str, _Box]:
    boxes: dict[str, _Box] = {}
    written: set[str] = set()
    for kernel in kernels:
        arguments = {f"read {name}": name for name in kernel.reads if name not in written}
        boxes |= {key: _Box([name[:_LONGEST_LABEL]], False, []) for key, name in arguments.items()}
        operations = " ".join(sorted(kernel.operations, key=lambda op: -primitive(op).cost)) or "copy"
        lines = f"lines {', '.join(str(origin.line) for origin in kernel.lines)}"
        title = kernel.name + (f" \N{MULTIPLICATION SIGN}{kernel.launches}" if kernel.launches > 1 else "")
        labels = [
            text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"
            for text in (title, lines, operations)
        ]
        boxes[kernel.name] = _Box(labels, True, [*arguments, *(name for name in kernel.after if name in boxes)])
        written.update(kernel.writes)
    read = {name for kernel in kernels for name in kernel.reads if name not in kernel.writes}
    for name in sorted(name for name in written - read if name != UNNAMED and not name.endswith("_next")):
        boxes[f"write {name}"] = _Box([name[:_LONGEST_LABEL]], False, [k.name for k in kernels if name in k.writes])
    return boxes


def fused_graph(kernels: list[KernelReport]) -> str:
    boxes, depth, columns = _boxes(kernels[:_MOST_KERNELS]), dict[str, int](), defaultdict(list)
    for key, box in boxes.items():
        depth[key] = 1 + max((depth[source] for source in box.sources), default=-1)
        columns[depth[key]].append(key)
    heights = {number: sum(boxes[key].size[1] + _PADDING for key in keys) for number, keys in columns.items()}
    height, x, corners = max(heights.values()) + _PADDING, float(_PADDING), {}
    for number in sorted(columns):
        y = (height - heights[number] + _PADDING) / 2
        for key in columns[number]:
            corners[key] = x, y
            y += boxes[key].size[1] + _PADDING
        x += max(boxes[key].size[0] for key in columns[number]) + _GAP
    edges = [_edge(corners[s], boxes[s], corners[key], box) for key, box in boxes.items() for s in box.sources]
    shapes = [_shape(corners[key], box) for key, box in boxes.items()]
    size = f'viewBox="0 0 {x:.0f} {height:.0f}" width="{x:.0f}" style="max-width:100%"'
    font = 'font-family="monospace" font-size="12"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>{"".join(edges + shapes)}</svg>'


def _edge(start: tuple[float, float], source: _Box, end: tuple[float, float], target: _Box) -> str:
    x0, y0, x1, y1 = start[0] + source.size[0], start[1] + source.size[1] / 2, end[0], end[1] + target.size[1] / 2
    curve = f"M{x0:.0f} {y0:.0f}C{x0 + 24:.0f} {y0:.0f} {x1 - 28:.0f} {y1:.0f} {x1:.0f} {y1:.0f}m-6 -4l6 4l-6 4"
    return f'<path d="{curve}" fill="none" stroke="#888"/>'


def _shape(corner: tuple[float, float], box: _Box) -> str:
    (x, y), (width, height) = corner, box.size
    look = 'rx="4" fill="#e3efff" stroke="#3572b0"' if box.is_kernel else 'rx="12" fill="#f2f2f2" stroke="#888"'
    texts = (
        f'<text x="{x + _PADDING:.0f}" y="{y + (row + 1) * _LINE:.0f}" fill="#222">{escape(label)}</text>'
        for row, label in enumerate(box.labels)
    )
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}" {look}/>{"".join(texts)}'
