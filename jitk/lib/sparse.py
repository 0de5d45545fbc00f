"""Multiplies by compressed sparse matrices. Each function does one part of the work, beside those of other threads.

A line is a row of a CSR matrix, or a column of a CSC one. Its entries are those from `starts[line]` up to the next
start. Entries and indices that are out of range are skipped, so a corrupt matrix never causes a stray access.
"""

from typing import Any

import numpy as np

IS_BRIEF = True  # the loop over the parts looks for Ctrl-C


def _lines(part: int, parts: int, count: int) -> range:
    return range(part * count // parts, (part + 1) * count // parts)


def _entries(values: Any, starts: Any, line: int) -> range:
    return range(max(int(starts[line]), 0), min(int(starts[line + 1]), len(values)))


def _is_within(index: Any, array: Any) -> Any:
    return np.uint64(index) < np.uint64(len(array))


def gather(part: int, parts: int, values: Any, indices: Any, starts: Any, x: Any, out: Any) -> None:
    """Fills some rows of the product of a CSR matrix and a vector or a matrix."""
    for row in _lines(part, parts, len(out)):
        total = np.zeros(x.shape[1:], x.dtype)[()]
        for at in _entries(values, starts, row):
            if _is_within(index := indices[at], x):
                total += values[at] * x[index]
        out[row] = total


def scatter(part: int, parts: int, values: Any, indices: Any, starts: Any, x: Any, out: Any) -> None:
    """Fills `out[part]` with the product of some columns of a CSC matrix and their rows of `x`."""
    total = out[part]
    total[...] = 0
    for column in _lines(part, parts, len(x)):
        factor = x[column]
        for at in _entries(values, starts, column):
            if _is_within(index := indices[at], total):
                total[index] += values[at] * factor


def diagonal(part: int, parts: int, values: Any, indices: Any, starts: Any, out: Any) -> None:
    for line in _lines(part, parts, len(out)):
        total = values.dtype.type(0)
        for at in _entries(values, starts, line):
            if indices[at] == line:
                total += values[at]
        out[line] = total
