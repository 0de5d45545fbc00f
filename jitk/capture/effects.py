"""Says what a callable may do. The table lists callables one by one, and any other may do anything."""

from __future__ import annotations

import enum
import operator
import sys
from types import FunctionType
from typing import Any

import numpy as np

from ..numpy_api.registry import LEFT_TO_NUMPY
from . import pure
from .provenance import module_of, owner_of


class Effect(enum.Enum):
    TRANSPARENT = enum.auto()  # it only calls its arguments' methods, so stand-ins may go straight in
    INSPECTS = enum.auto()  # it would see a stand-in for what it is, so `inspection.py` answers in its place
    PURE = enum.auto()  # its result follows from its arguments
    WRITES = enum.auto()  # to its first argument, and is otherwise pure
    DRAWS = enum.auto()  # from a random generator
    READS_FRAME = enum.auto()  # of its caller
    DEBUGS = enum.auto()  # its caller
    THREADS = enum.auto()
    UNKNOWN = enum.auto()


_ALL = "*"  # of a module's public names
_TABLE: dict[Effect, dict[str, str]] = {
    Effect.TRANSPARENT: {
        "builtins": """abs all any ascii bin bool bytes chr complex dict divmod enumerate filter float format
            frozenset hash hex int iter len list map max min next oct ord pow range repr reversed round set slice sorted
            str sum tuple zip""",
        "operator": _ALL,
        "itertools": _ALL,
        "numbers": "Number Complex Real Rational Integral",
        "collections.abc": _ALL,
        "typing": "Any cast",
        "functools": "partial reduce",
        "collections": "OrderedDict",
        "types": "SimpleNamespace",
        "numpy": """ndarray dtype finfo iinfo errstate ufunc generic number integer signedinteger unsignedinteger
            inexact floating complexfloating flexible character bool_ byte ubyte short ushort intc uintc long ulong
            longlong ulonglong half single double longdouble csingle cdouble clongdouble str_ bytes_ void object_
            timedelta64""",
    },
    Effect.INSPECTS: {
        "builtins": "callable delattr getattr hasattr isinstance issubclass setattr type",
        "operator": "attrgetter is_ is_not",
    },
    Effect.PURE: pure.NAMES | {"math": _ALL, "cmath": _ALL},
    Effect.WRITES: {"numpy": "copyto fill_diagonal place put put_along_axis putmask"},
    Effect.READS_FRAME: {"builtins": "dir eval exec globals locals vars"},
    Effect.DEBUGS: {"builtins": "breakpoint", "pdb": "set_trace", "ipdb": "set_trace"},
}
# Where a callable comes from may show a danger. It never shows that there is none.
_BY_PACKAGE = {
    Effect.DRAWS: ("numpy.random", "random", "_random"),
    Effect.THREADS: ("threading", "_thread", "concurrent", "multiprocessing", "asyncio"),
}
_UFUNC_METHODS = ("__call__", "reduce", "accumulate", "reduceat", "outer")
_WRITING_METHODS = ("fill", "partition", "put", "sort")
_PURE_METHODS = {*pure.NAMES["numpy"].split(), "conj", "conjugate", "flatten", "item", "tolist"} - {"resize"}
# These only call the functions that they are given, and do not look at which object each is.
_SOLVERS = ("scipy.optimize.", "scipy.integrate.", "scipy.differentiate.", "scipy.sparse.linalg.")
# NumPy reads these as dates.
_CLOCK_WORDS = ("now", "today")

_listed: dict[int, tuple[Any, Effect]] = {}
_unread = {module for modules in _TABLE.values() for module in modules}


def _read_imported_modules() -> None:
    for name in [name for name in tuple(_unread) if name in sys.modules]:
        members = vars(sys.modules[name]).copy()
        for effect, names in ((effect, modules[name]) for effect, modules in _TABLE.items() if name in modules):
            found = [members[key] for key in names.split() if key in members]
            if names == _ALL:
                found = [value for key, value in members.items() if key[0] != "_" and callable(value)]
            if effect is Effect.PURE:
                found += [value for value in members.values() if type(value) is np.ufunc]
            _listed.update({id(value): (value, effect) for value in found})
        _unread.discard(name)


def effect_of(function: Any) -> Effect:
    if id(function) not in _listed:
        _read_imported_modules()
    if id(function) in _listed:
        return _listed[id(function)][1]
    if type(function) is FunctionType and function in LEFT_TO_NUMPY:
        return Effect.PURE
    if (owner := owner_of(function)) is not None and effect_of(owner) is Effect.PURE:
        if type(owner) is np.ufunc:
            return Effect.PURE if function.__name__ in _UFUNC_METHODS else Effect.WRITES
        return Effect.PURE if function.__name__ == "__getitem__" else Effect.UNKNOWN
    module = f"{module_of(function)}."
    dangers = (effect for effect, names in _BY_PACKAGE.items() if module.startswith(tuple(f"{n}." for n in names)))
    return next(dangers, Effect.UNKNOWN)


def is_solver(function: Any) -> bool:
    """Says whether it belongs to a library that may be given a compiled function in place of the user's own."""
    return f"{module_of(function)}.".startswith(_SOLVERS)


def names_the_clock(value: Any) -> bool:
    if type(value) in (tuple, list):
        return any(map(names_the_clock, value))
    if type(value) is np.ndarray and value.dtype.kind in "USO":
        return names_the_clock(value.tolist())
    text = value.decode("latin-1") if isinstance(value, bytes) else value
    return isinstance(text, str) and text.strip().lower() in _CLOCK_WORDS


def effect_on_arrays(function: Any) -> Effect:
    """Gives the effect of a call on arrays and constants alone, where methods and operators are NumPy's own."""
    if module_of(function) == "numpy.ndarray":
        name = function.__name__
        return Effect.WRITES if name in _WRITING_METHODS else Effect.PURE if name in _PURE_METHODS else Effect.UNKNOWN
    if module_of(function) == "_operator" and effect_of(function) is Effect.TRANSPARENT:
        is_in_place = function.__name__[0] == "i" and hasattr(np.ndarray, f"__{function.__name__[1:]}__")
        return Effect.WRITES if is_in_place or function is operator.setitem else Effect.PURE
    return effect_of(function)


def is_random_source(value: Any) -> bool:
    return "numpy.random" in sys.modules and type(value) in (np.random.Generator, np.random.RandomState)


def is_draw(owner: Any, name: str) -> bool:
    is_method = is_random_source(owner) and name[0] != "_" and callable(getattr(type(owner), name, None))
    return is_method and name not in ("spawn", "seed", "get_state", "set_state", "bytes")
