"""A view of a module's globals. Code that runs against it shows each name that it reads."""

from __future__ import annotations

import builtins
import enum
import sys
from importlib.util import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np

from ..control import HOOK
from ..numpy_api.selection import is_selection
from ..replay.records import Test
from ..runtime import internals
from ..trace.array import Array
from ..trace.number import is_stand_in
from ..trace.trace import Phase
from ..trace.unmodelled import stop_tracing
from .effects import Effect, effect_of
from .proxy import is_proxy, state_of, unproxied

if TYPE_CHECKING:
    from .membrane import Membrane

_OWN_KEYS = ("__builtins__", "__name__")
_BUILTINS = vars(builtins)
_ABSENT = object()


class Author(enum.Enum):
    USER = enum.auto()
    LIBRARY = enum.auto()
    NUMPY = enum.auto()  # its source never changes, and needs no guards


class _Builtins(dict[str, Any]):
    """A debugger's `eval` passes over the view of the globals, and asks here instead."""

    real: dict[str, Any]

    def __missing__(self, name: str) -> Any:
        return self.real[name]


class Namespace(dict[str, Any]):
    """Python writes globals straight into the dictionary, so its own items are the stores that are pending."""

    def __init__(self, membrane: Membrane, real: dict[str, Any], author: Author) -> None:
        hooks = _Builtins(_BUILTINS, __import__=self._import)
        hooks.real = real
        super().__init__(__builtins__=hooks, __name__=real.get("__name__"))
        self.membrane = membrane
        self.real = real
        self.author = author
        self._seen: dict[tuple[str, Phase], tuple[Any, Any]] = {}

    def stores(self) -> dict[str, Any]:
        return {} if len(self) == len(_OWN_KEYS) else {k: v for k, v in self.items() if k not in _OWN_KEYS}

    def close(self) -> None:
        self._seen.clear()

    def __getitem__(self, name: str) -> Any:
        if name in self:
            return super().__getitem__(name)
        if name == HOOK:
            return self.membrane.functions.offer
        value = self.real[name] if name in self.real else _BUILTINS.get(name, _ABSENT)
        seen = self._seen.get(key := (name, self.membrane.trace.phase))
        if seen is None or seen[0] is not value:
            seen = self._seen[key] = value, self._enter(name, value)
        return as_callee(self.membrane, seen[1], 1)

    def _enter(self, name: str, value: Any) -> Any:
        membrane, script = self.membrane, self.membrane.trace.script
        is_guarded = self.author is not Author.NUMPY and not membrane.trace.is_finished
        if is_guarded and name not in self.real:
            script.require(Test.LACKS_KEY, script.constant(self.real), name)
        table = script.constant(self.real if name in self.real else _BUILTINS) if is_guarded else None
        if value is _ABSENT:
            script.require(Test.LACKS_KEY, table, name)
            raise KeyError(name)
        if value is super and not membrane.trace.is_finished:
            script.require_same(script.item(table, name), value)
            return membrane.objects.super
        if effect_of(value) is Effect.READS_FRAME:
            return self._with_frame(value)
        return membrane.enter(value, script.item(table, name), name)

    def _with_frame(self, function: Any) -> Any:
        """A builtin that looks at the calling frame."""
        trace = self.membrane.trace

        def inspect(*args: Any, **kwargs: Any) -> Any:
            frame = internals.frame_above(1)
            if function is vars and len(args) == 1 and self.membrane.inspection.has(args[0], "__dict__"):
                return self.membrane.inspection.get(args[0], "__dict__")
            stop_tracing(trace, f"it calls {function.__name__}()", "name the variables directly")
            if function in (eval, exec) and len(args) == 1:
                args = (*args, self.real, frame.f_locals)
            if args:
                return trace.call(function, args, kwargs)
            return self.real if function is globals else sorted(frame.f_locals) if function is dir else frame.f_locals

        return inspect

    def _import(self, name: str, _globals: Any = None, _locals: Any = None, names: Any = (), level: int = 0) -> Any:
        """A module's code runs only once, so a trace that begins again does not repeat it."""
        trace, script = self.membrane.trace, self.membrane.trace.script
        whole = resolve_name("." * level + name, self.real.get("__package__")) if level else name
        if whole not in sys.modules and self.author is Author.USER:
            return trace.call(lambda: __import__(name, self.real, None, names, level), (), {})
        module = __import__(name, self.real, None, names, level)
        if self.author is not Author.NUMPY and not trace.is_finished:
            script.require_same(script.item(script.constant(sys.modules), whole), sys.modules[whole])
        return self.membrane.enter_fixed(module)


def length_of(value: Any, /) -> Any:
    """`len` itself can give only a real int."""
    if is_selection(value) and value.ndim == 1 and value.tracer.can_stop:
        return value.tracer.number_from(value.selector.sum(), int)
    return value.shape[0] if issubclass(type(value), Array) and value.ndim else len(value)


def as_callee(membrane: Membrane, value: Any, frames_up: int) -> Any:
    """What the frame gets for a value that it loads, perhaps to call it."""
    trace = membrane.trace
    if is_proxy(value) and not trace.is_finished and state_of(value).effect is Effect.DEBUGS:
        stop = trace.flush if trace.must_compile else trace.give_up
        stop("it starts a debugger", "remove the breakpoint")
        return unproxied(value)  # it stops in the frame that calls it
    if value is len and not trace.is_finished and internals.is_loading_callee(internals.frame_above(frames_up + 1)):
        return length_of
    # Types such as `float` must stay themselves, to serve as dtypes. The tracer steps in only where one is called.
    if type(value) is not type or not (value in (float, int, complex, np.ndarray) or issubclass(value, np.generic)):
        return value
    if trace.is_finished or not internals.is_loading_callee(internals.frame_above(frames_up + 1)):
        return value

    def call(*args: Any, **kwargs: Any) -> Any:
        if value is np.ndarray:
            return trace.call(value, args, kwargs)
        if len(args) == 1 and is_stand_in(args[0]) and not kwargs:
            return trace.numbers.derive(value, *args)
        if value in (int, float) and len(args) == 1 and type(args[0]) is Array and not kwargs:
            return trace.number_from(args[0], value)
        if issubclass(value, np.generic):
            return trace.call(value, args, kwargs)
        return value(*args, **kwargs)

    return call
