"""Steps in where traced code calls `len`, `float` or their kin, whose C could only return a real number."""

from collections import deque
from typing import Any

import numpy as np

from ..numpy_api.selection import is_selection
from ..runtime import internals
from ..trace.array import Array
from ..trace.compound import Compound
from ..trace.number import is_stand_in
from ..trace.trace import Trace
from .effects import Effect
from .proxy import is_proxy, state_of, unproxied

_SIZED = (str, bytes, list, dict, set, deque)


def _length_of(value: Any, /) -> Any:
    if type(value) is Compound:
        return value.__len__()
    if is_selection(value) and value.ndim == 1 and value.tracer.can_stop:
        return value.tracer.number_from(value.selector.sum(), int)
    if is_proxy(value) and type((state := state_of(value)).target) in _SIZED and state.source:
        trace = state.trace
        if (
            trace.is_recording
            and trace.script.is_replayable
            and not (trace.has_effect or trace.capture.stores.has_changes())
        ):
            length = trace.capture.enter(len(state.target), trace.script.computed(len, state.source), "length")
            length.follows_sizes = True  # it will differ from call to call
            return length
    return value.shape[0] if issubclass(type(value), Array) and value.ndim else len(value)


def as_callee(trace: Trace, value: Any, frames_up: int) -> Any:
    """Gives what the frame so many levels above the caller gets for a value that it loads, perhaps to call it."""
    if is_proxy(value) and not trace.is_finished and state_of(value).effect is Effect.DEBUGS:
        stop = trace.flush if trace.must_compile else trace.give_up
        stop("it starts a debugger", "remove the breakpoint")
        return unproxied(value)  # it stops in the frame that calls it
    if value is len and not trace.is_finished and internals.is_loading_callee(internals.frame_above(frames_up + 1)):
        return _length_of
    # Types such as `float` must stay themselves, to serve as dtypes. The tracer steps in only where one is called.
    if type(value) is not type or not (value in (float, int, complex, np.ndarray) or issubclass(value, np.generic)):
        return value
    if trace.is_finished or not internals.is_loading_callee(internals.frame_above(frames_up + 1)):
        return value

    def call(*args: Any, **kwargs: Any) -> Any:
        if value is not np.ndarray and len(args) == 1 and is_stand_in(args[0]) and not kwargs:
            return trace.numbers.derive(value, *args)
        if value in (int, float) and len(args) == 1 and type(args[0]) is Compound and not kwargs:
            return trace.call(value, args, {})
        if value in (int, float) and len(args) == 1 and type(args[0]) is Array and not kwargs:
            return trace.number_from(args[0], value)
        return trace.call(value, args, kwargs) if issubclass(value, np.generic | np.ndarray) else value(*args, **kwargs)

    return call
