"""Has a library work out small tables, such as a filter's coefficients, before the programs that read them.

A replay makes the call with its own numbers, so new ones need no new trace. It remembers the last few results.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ..capture.guardable import is_constant
from ..capture.invocation import Invocation, leaves, mapped
from ..capture.quiet import without_warnings
from ..codegen.graph.dtypes import DType
from ..codegen.graph.strided import Shape
from ..errors import Untraceable
from ..numpy_api.checks import assume_none
from ..numpy_api.operands import is_array
from ..replay.records import Source
from ..trace.array import Array
from ..trace.finding import source_of
from ..trace.memory import Storage
from ..trace.number import Number
from ..trace.stages import run_pending
from ..trace.trace import Trace

_MOST_REMEMBERED = 64  # results of one call
_LARGEST_ARGUMENT = 1024  # elements
# A loop gets a copy of a table in each iteration, since it may write to that. This has the table behind each copy.
_originals: WeakKeyDictionary[Storage, Array] = WeakKeyDictionary()


class _Gap(NamedTuple):
    """Stands for an argument that a replay fills in: a number, or the bytes of an array of this dtype and shape."""

    dtype: DType | None = None
    shape: Shape = ()

    def filled(self, value: Any) -> Any:
        return value if self.dtype is None else np.frombuffer(value, self.dtype).reshape(self.shape).copy()[()]


def _copied(result: Any) -> Any:
    return tuple(map(_copied, result)) if type(result) is tuple else result.copy("K") if np.ndim(result) else result


def _remembering(pattern: Invocation) -> Callable[..., Any]:
    """Gives a function of the values for the gaps in this call. It raises where the call would warn."""

    @lru_cache(_MOST_REMEMBERED, typed=True)
    def result_of(*values: Any) -> Any:
        given = iter(values)
        with np.errstate(all="warn", under="ignore"):
            return without_warnings(pattern.mapped(lambda x: x.filled(next(given)) if type(x) is _Gap else x).run)

    return lambda *values: _copied(result_of(*values))


def _bytes_of(trace: Trace, array: Any) -> tuple[bytes, Source]:
    """Gives the present contents of a small array, and where a replay finds them before it starts a loop."""
    original = _originals.get(array.storage)
    found = array if original is None else original.viewed(array.layout)
    if found.storage.memory is None and trace.can_stop:
        run_pending(trace)
    storage = found.storage
    is_at_hand = type(storage.memory) is np.ndarray and not (storage.is_written or trace.tape)
    if not (storage.source and is_at_hand) or found.dtype != array.dtype or found.layout.size > _LARGEST_ARGUMENT:
        raise Untraceable("jitk compiles it for a few coefficients that are settled before the loop")
    source = source_of(found, storage.source, trace.script.bound)
    return trace.arrays.real(found).tobytes(), trace.script.computed(bytes, trace.script.computed(np.ravel, source))


def _private_copy(trace: Trace, table: Any) -> Any:
    if is_array(table):
        table.storage.is_private = True
    if not (is_array(table) and trace.region):
        return table
    copy = table.copy("K")
    _originals[copy.storage] = table
    return copy


def _entered(trace: Trace, call: Invocation) -> Any:
    gaps: list[tuple[Any, Source]] = []

    def gap_for(value: Any) -> Any:
        if is_array(value):
            gaps.append(_bytes_of(trace, value))
            return _Gap(value.dtype, tuple(map(int, value.layout.shape)))
        if type(value := trace.sizes.shown(value)) is Number:
            gaps.append((value.concrete, value.source))
            return _Gap()
        if not is_constant(value):
            raise Untraceable("jitk compiles it for settings that are numbers from outside the loop")
        return value

    function = _remembering(call.mapped(gap_for))
    try:
        result = function(*(value for value, _ in gaps))
    except Exception as error:
        raise Untraceable(f"it raises or warns: {error}") from None
    source = trace.script.fresh(function, *(source for _, source in gaps)) if trace.script.is_replayable else None
    return mapped(partial(_private_copy, trace), trace.capture.enter(result, source, "table"))


def tabulated(trace: Trace, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Gives the stand-ins for the arrays and numbers that a pure function makes of numbers and small arrays."""
    call = Invocation(function, args, kwargs)
    for array in filter(is_array, leaves(call.given)) if trace.region else ():
        snapshot = _entered(trace, Invocation(np.copy, (array,), {}))
        with trace.within_rule():
            assume_none(trace, array != snapshot, "the loop does not change the coefficients")
    return _entered(trace, call)
