"""Holds the registry of other people's objects: which entry takes a library's objects apart, and traces calls on them.

An entry is a module in `jitk/adapters/`. It is imported when a trace first meets its library, so it may import that.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from functools import cache
from typing import Any, Protocol

from ..trace.compound import Compound, Structure, structure_of
from ..trace.stages import Found
from ..trace.trace import Trace
from .invocation import Invocation
from .provenance import module_of

# The module of each entry, by the package that its classes and functions are defined in.
ENTRIES = {
    "pandas": "jitk.adapters.pandas.entry",
    "scipy.sparse": "jitk.adapters.sparse",
    "xarray": "jitk.adapters.xarray.entry",
}
_DEEPEST = 4  # containers around a compound


class Entry(Protocol):
    """Declares the functions that the module of an entry has."""

    def accepts(self, value: Any) -> bool:
        """Says whether this object can be taken apart. Any other gets a proxy."""

    def taken_apart(self, trace: Trace, given: Found, name: str) -> Structure | None:
        """Guards the object's static data and enters its arrays. Its class is guarded already. None refuses it."""

    def claims(self, function: Any) -> bool:
        """Says whether `traced` is to get calls of this function or class of the library, whatever their arguments."""

    def traced(self, trace: Trace, call: Invocation) -> Any:
        """Traces a call, or gives `NotImplemented` for the library to make it between two pieces of the function.

        A method comes as the class's function, an operator as that of `operator`, and an attribute as `getattr`.
        """


def _entry_of(defined: Any) -> Entry | None:
    """Gives the entry of the library in which this class or function is defined."""
    module = f"{module_of(defined)}."
    name = next((name for package, name in ENTRIES.items() if module.startswith(f"{package}.")), None)
    return _imported(name) if name else None


@cache
def _imported(name: str) -> Entry | None:
    """Imports an entry. One that does not fit the installed release of its library raises `ImportError`."""
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def entry_for_object(value: Any) -> Entry | None:
    entry = _entry_of(type(value))
    return entry if entry and entry.accepts(value) else None


def entry_for_function(function: Any) -> Entry | None:
    entry = _entry_of(function)
    return entry if entry and entry.claims(function) else None


def compounds_within(value: Any, depth: int = 0) -> Iterator[Compound]:
    kind = type(value)
    if kind is Compound:
        yield value
    elif kind in (tuple, list, dict, slice) and depth < _DEEPEST:
        items = (value.start, value.stop, value.step) if kind is slice else value.values() if kind is dict else value
        for item in items:
            yield from compounds_within(item, depth + 1)


def by_entry(trace: Trace, call: Invocation) -> Any:
    """Has the entry of the function, or else of the first compound in the call, trace it. May give `NotImplemented`."""
    structures = [structure_of(compound) for compound in compounds_within(call.given)]
    if trace.depth or not all(structure.trace is trace and structure.is_traced for structure in structures):
        return NotImplemented
    entry = entry_for_function(call.function) or (_entry_of(structures[0].library_class) if structures else None)
    return entry.traced(trace, call) if entry and trace.script.is_replayable else NotImplemented
