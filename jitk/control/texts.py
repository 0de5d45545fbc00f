"""Gathers the texts that a function may have been compiled from. `syntax.py` finds out which of them it was."""

import linecache
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec
from types import CodeType, FunctionType
from typing import Any

from ..runtime import internals

_MOST_VERSIONS, _MOST_RECEIVED = 8, 256

# The lines that each file has had, the newest first. A function outlives an edit or a reload of its file.
_versions: dict[str, list[list[str]]] = {}
_specs: dict[str, ModuleSpec] = {}
_received: list[str] = []  # cells that came in pickles, in which code may have lost the name of its file


def note_file_of(function: Any) -> None:
    """Keeps the present text of the function's file, and brings `linecache` up to date for reports."""
    if type(function) is not FunctionType:
        return
    file, names = function.__code__.co_filename, function.__globals__
    if type(spec := dict.get(names, "__spec__")) is ModuleSpec:
        _specs[file] = spec
    linecache.checkcache(file)
    lines, known = linecache.getlines(file, names), _versions.get(file, [])
    if lines and lines not in known:
        _versions[file] = [lines, *known][:_MOST_VERSIONS]


def texts_for(code: CodeType) -> Iterator[str]:
    """Yields the texts that the code may have been compiled from, the likeliest first."""
    file = code.co_filename
    for lines in (linecache.getlines(file), internals.typed_lines(code), *_versions.get(file, ())):
        yield "".join(lines)
    yield from [text for text in _received if code.co_name.strip("<>") in text]
    if file == "<string>":  # as under `python -c`
        yield from sys.orig_argv
    if file == "<timed exec>" and (shell := "IPython" in sys.modules and sys.modules["IPython"].get_ipython()):
        # IPython files no text for the body of a `%%time` cell.
        cells = reversed(shell.history_manager.input_hist_raw)
        yield from [cell.lstrip().partition("\n")[2] for cell in cells if "%%time" in cell and code.co_name in cell]
    if spec := _specs.get(file):  # `linecache` never asks a loader twice, though a zip file may have been replaced
        with suppress(Exception):  # a loader is anyone's code, and need not have this method
            yield spec.loader.get_source(spec.name) or ""  # type: ignore[union-attr]


def cells_of(function: Any) -> list[str]:
    """Gives the notebook cells that define the function and its helpers, which other processes cannot read."""
    found, seen, waiting = set(), set(), [function]
    while waiting:
        function = waiting.pop()
        if type(function) is FunctionType and function.__module__ == "__main__" and function not in seen:
            seen.add(function)
            code = function.__code__
            if not os.path.exists(code.co_filename):
                found.add("".join(linecache.getlines(code.co_filename) or internals.typed_lines(code)))
            waiting += [function.__globals__.get(name) for inner in codes_in(code) for name in inner.co_names]
    return sorted(found)


def receive(cells: list[str]) -> None:
    _received[:] = list(dict.fromkeys([*cells, *_received]))[:_MOST_RECEIVED]


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """Yields the code itself, and that of all the functions within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)
