"""Lets a recursive function that runs as plain Python call itself directly, and not through `@jit` at each level."""

from __future__ import annotations

from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

from ..capture.wrappers import Inlined
from ..control.texts import codes_in


def _named_after(function: FunctionType) -> Any:
    """Gives what the function finds under its own name, if it reads that name."""
    code = function.__code__
    if code.co_name not in code.co_freevars:
        return function.__globals__.get(code.co_name)
    try:
        return (function.__closure__ or ())[code.co_freevars.index(code.co_name)].cell_contents
    except ValueError:
        return None


def plain_version(function: Callable[..., Any]) -> Callable[..., Any]:
    """Gives what to call in place of the plain function."""
    if type(function) is not FunctionType:
        return function
    code, jitted = function.__code__, _named_after(function)
    is_own_wrapper = isinstance(jitted, Inlined) and jitted.__wrapped__ is function
    if not (is_own_wrapper and any(code.co_name in (*x.co_names, *x.co_freevars) for x in codes_in(code))):
        return function
    from ..control.self_calls import ITSELF, calling_itself

    if not (direct_code := calling_itself(code, code.co_filename)):
        return function
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True)) | {ITSELF: CellType()}
    closure = tuple(cells[name] for name in direct_code.co_freevars)
    direct = cells[ITSELF].cell_contents = FunctionType(direct_code, function.__globals__, None, None, closure)

    def run(*args: Any, **kwargs: Any) -> Any:
        if _named_after(function) is not jitted or function.__code__ is not code:
            return function(*args, **kwargs)
        direct.__defaults__, direct.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        return direct(*args, **kwargs)

    return run
