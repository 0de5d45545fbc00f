"""Copies a function with the data that it can reach, so that a report can run it and change nothing of the user's."""

from __future__ import annotations

import copy
import gc
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ..capture.effects import is_random_source
from ..capture.provenance import Users
from ..capture.wrappers import Inlined
from ..control.texts import codes_in


class Isolation:
    """Holds a copy of a call: the user's functions, the globals and cells that they name, and the arguments.

    Classes, modules, jitted functions and functions within other objects are not copied, so all that they can reach
    stays *shared* with the user.
    """

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._users, self._given = Users.of(function), (args, kwargs)
        reached = self._reached([function, *args, *kwargs.values()], enters_shared=False)
        named = (x for function in filter(self._users.has_function, reached.values()) for x in _named_by(function))
        roots = [*filter(self._is_shared, reached.values()), *filter(_resists_copying, named)]
        shared = self._reached(roots, enters_shared=True)
        self.shared_arrays = [x for x in shared.values() if isinstance(x, np.ndarray) and x.flags.writeable]
        self._shared_generators = [np.random, *filter(is_random_source, shared.values())]
        own = [x for key, x in reached.items() if key not in shared]
        # What `deepcopy` is to put in the place of each of these objects, by its id.
        self._fixed: dict[int, Any] = dict(shared)
        self._fixed |= {id(x): x for x in own if isinstance(x, np.ndarray) and not x.flags.writeable}
        self._globals: dict[int, dict[str, Any]] = {}
        self._functions = list(filter(self._users.has_function, own))
        self._fixed |= {id(original): self._twin_of(original) for original in self._functions}
        self.function: Any = _copied(function, dict(self._fixed))
        self.fresh_arguments()

    def _is_shared(self, value: Any) -> bool:
        return isinstance(value, type | ModuleType | Inlined)

    def _parts(self, value: Any) -> Iterable[Any]:
        """Gives what the user's code can reach through this value."""
        if isinstance(value, FunctionType):
            if not self._users.has_function(value):
                return ()
            named = [value.__globals__[name] for name in _global_names(value)]
            return [*named, *(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__]
        if isinstance(value, type):
            return [*vars(value).values(), *value.__bases__] if self._users.has_class(value) else ()
        if isinstance(value, ModuleType):
            return [x for name, x in vars(value).items() if name[:2] != "__"] if self._users.has_module(value) else ()
        if isinstance(value, Inlined):
            return [value.__wrapped__]
        held = gc.get_referents(value)
        # `deepcopy` keeps each function that it finds within an object.
        return held if type(value) is CellType else [Shared(x) if type(x) is FunctionType else x for x in held]

    def _reached(self, roots: Iterable[Any], enters_shared: bool) -> dict[int, Any]:
        found, pending = dict[int, Any](), list(roots)
        while pending:
            if id(value := pending.pop()) not in found and type(value) not in (int, float, str):
                found[id(value)] = value
                pending += self._parts(value) if enters_shared or not self._is_shared(value) else ()
        return found

    def _twin_of(self, original: FunctionType) -> FunctionType:
        names = self._globals.setdefault(id(original.__globals__), dict(original.__globals__))
        cells = tuple(self._fixed.setdefault(id(cell), CellType()) for cell in original.__closure__ or ())
        twin = FunctionType(original.__code__, names, original.__name__, None, cells)
        twin.__qualname__, twin.__module__, twin.__dict__ = original.__qualname__, original.__module__, vars(original)
        return twin

    def fresh_arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Gives new copies of the arguments, and puts the copy of the function back as it began."""
        (args, kwargs), copied = self._given, partial(_copied, memo=dict(self._fixed))
        for original in self._functions:
            twin = self._fixed[id(original)]
            twin.__globals__.update({name: copied(original.__globals__[name]) for name in _global_names(original)})
            twin.__defaults__ = _renewed(twin.__defaults__, copied(original.__defaults__))
            twin.__kwdefaults__ = _renewed(twin.__kwdefaults__, copied(original.__kwdefaults__))
            for cell, own in zip(original.__closure__ or (), twin.__closure__ or (), strict=True):
                with suppress(ValueError):  # the cell is empty
                    own.cell_contents = copied(cell.cell_contents)
        return tuple(map(copied, args)), {name: copied(value) for name, value in kwargs.items()}

    @contextmanager
    def restoring_shared(self) -> Iterator[None]:
        """Puts back the shared arrays and random generators, unless their changes may be another thread's."""
        had_company = self._has_company()
        if self.shared_arrays and (had_company or any(isinstance(x, np.memmap) for x in self.shared_arrays)):
            raise RuntimeError(
                "the function reaches an array that cannot be copied, and that another thread or process may write: "
                "pass that array as an argument"
            )
        contents, states = [x.copy() for x in self.shared_arrays], list(map(_state_of, self._shared_generators))
        try:
            yield
        finally:
            if not (had_company or self._has_company()):
                self._put_back(contents, states)

    def _has_company(self) -> bool:
        """Says whether another thread is within the user's code."""
        others = [top for thread, top in sys._current_frames().items() if thread != threading.get_ident()]
        frames = (frame for top in others for frame, _ in traceback.walk_stack(top))
        return any(self._users.has_code(x.f_code, str(x.f_globals.get("__name__"))) for x in frames)

    def _put_back(self, contents: list[Any], states: list[Any]) -> None:
        for array, old in zip(self.shared_arrays, contents, strict=True):
            if array.tobytes() != old.tobytes():
                array[...] = old
        for generator, state in zip(self._shared_generators, states, strict=True):
            if hasattr(generator, "set_state"):
                generator.set_state(state)
            else:
                generator.bit_generator.state = state


class Shared(Inlined):
    """Marks a function that cannot be replaced by a copy."""

    def __init__(self, function: Any) -> None:
        self.__wrapped__ = function


def _copied(value: Any, memo: dict[int, Any]) -> Any:
    if id(value) in memo or isinstance(value, ModuleType):
        return memo.get(id(value), value)
    return copy.deepcopy(value, memo)


def _named_by(function: FunctionType) -> list[Any]:
    """Gives the values of the globals and the cells that the function names."""
    return [*map(function.__globals__.get, _global_names(function)), *gc.get_referents(*(function.__closure__ or ()))]


def _resists_copying(value: Any) -> bool:
    try:
        _copied(value, {})
    except Exception:
        return True
    return False


def _global_names(function: FunctionType) -> set[str]:
    return {name for code in codes_in(function.__code__) for name in code.co_names if name in function.__globals__}


def _renewed(old: Any, new: Any) -> Any:
    """Keeps the first copy of a function's defaults, since other ones would make it be traced again."""
    return new if old is None else old


def _state_of(generator: Any) -> Any:
    return generator.get_state(legacy=False) if hasattr(generator, "get_state") else generator.bit_generator.state
