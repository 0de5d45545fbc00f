"""Has Python work out small tables, such as a filter's weights, before the programs that read them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from ..errors import Untraceable
from ..trace.number import Number, is_scalar, plain
from ..trace.trace import Trace
from .operands import as_array

_MOST_REMEMBERED = 256  # tables of one function


@cache
def _remembering(function: Callable[..., Any]) -> Callable[..., Any]:
    remembered = lru_cache(_MOST_REMEMBERED, typed=True)(function)
    return lambda *args: remembered(*args).copy()


def tabulated(trace: Trace, function: Callable[..., Any], *args: Any) -> Any:
    """Gives the stand-in for the array that a pure function makes of numbers. New numbers need no new trace."""
    if not all(is_scalar(arg) or arg is None for arg in args):
        raise Untraceable("jitk compiles it for settings that are numbers from outside the loop")
    given, script, function = trace.sizes.shown(args), trace.script, _remembering(function)
    table = function(*map(plain, given))
    if not script.is_replayable or Number not in map(type, given):
        return as_array(trace, table)
    sources = [arg.source if type(arg) is Number else script.constant(arg) for arg in given]
    return trace.capture.enter(table, script.fresh(function, *sources), "table")
