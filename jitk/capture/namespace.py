"""A view of a module's globals. Code that runs against it shows each name that it reads."""

from __future__ import annotations

import builtins
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from ..trace.number import Number
from . import provenance
from .proxy import is_proxy, state_of

if TYPE_CHECKING:
    from .membrane import Membrane

_OWN_KEYS = ("__builtins__", "__name__")
_LOOK_AT_FRAMES = tuple(map(id, (globals, locals, vars, dir, eval, exec, id)))


class Namespace(dict[str, Any]):
    """Python writes globals straight into the dictionary, so its own items are the stores that are pending."""

    def __init__(self, membrane: Membrane, real: dict[str, Any], is_users: bool) -> None:
        hooks = {**vars(builtins), "__import__": self._import}
        super().__init__(__builtins__=hooks, __name__=real.get("__name__"))
        self.membrane = membrane
        self.real = real
        self.is_users = is_users  # NumPy's own source is traced too, and needs no guards
        self._seen: dict[tuple[str, bool, bool], tuple[Any, Any]] = {}

    def stores(self) -> dict[str, Any]:
        return {} if len(self) == len(_OWN_KEYS) else {k: v for k, v in self.items() if k not in _OWN_KEYS}

    def __getitem__(self, name: str) -> Any:
        if name in self:
            return super().__getitem__(name)
        value = self.real[name] if name in self.real else vars(builtins).get(name, _OWN_KEYS)
        seen = self._seen.get(key := (name, self.membrane.trace.is_recording, self.membrane.trace.is_finished))
        if seen is None or seen[0] is not value:
            seen = self._seen[key] = value, self._enter(name, value)
        if id(value) in _LOOK_AT_FRAMES:
            return self._inspector(value)
        return as_callee(self.membrane, seen[1], 1)

    def _enter(self, name: str, value: Any) -> Any:
        membrane, script = self.membrane, self.membrane.trace.script
        is_guarded = self.is_users and script.is_replayable
        if is_guarded and name not in self.real:
            script.miss_if(f"{name!r} in {script.constant(self.real)}")
        if value is _OWN_KEYS:
            raise KeyError(name)
        if value is super and not membrane.trace.is_finished:
            return membrane.objects.super
        is_guarded = self.is_users and name in self.real and not membrane.trace.is_finished
        return membrane.enter(
            value, script.bind(f"{script.constant(self.real)}[{name!r}]") if is_guarded else None, name
        )

    def _inspector(self, function: Any) -> Any:
        """A builtin that looks at the calling frame, or at an object's identity."""
        trace = self.membrane.trace

        def inspect(*args: Any, **kwargs: Any) -> Any:
            frame = sys._getframe(1)
            if function is not id:
                trace.give_up(f"it calls {function.__name__}()", "name the variables directly")
            if function in (eval, exec) and len(args) == 1:
                args = (*args, self.real, frame.f_locals)
            if not args and function is not id:
                return (
                    self.real if function is globals else sorted(frame.f_locals) if function is dir else frame.f_locals
                )
            return trace.call(function, args, kwargs)

        return inspect

    def _import(self, name: str, _globals: Any = None, _locals: Any = None, names: Any = (), level: int = 0) -> Any:
        if level or name not in sys.modules:
            return self.membrane.trace.call(lambda: __import__(name, self.real, None, names, level), (), {})
        return self.membrane.enter_fixed(__import__(name, self.real, None, names, level))


def as_callee(membrane: Membrane, value: Any, frames_up: int) -> Any:
    """Types such as `float` must stay themselves, to serve as dtypes. The tracer steps in only where one is called."""
    if type(value) is not type or not (value in (float, int, complex, type) or issubclass(value, np.generic)):
        return value
    frame, trace = sys._getframe(frames_up + 1), membrane.trace
    if trace.is_finished or frame.f_lasti not in provenance.callee_offsets(frame.f_code):
        return value

    def call(*args: Any, **kwargs: Any) -> Any:
        if value is type and len(args) == 1:
            return membrane.enter_fixed(args[0].__class__)
        if len(args) == 1 and type(args[0]) is Number and not kwargs:
            return trace.numbers.derive(value, *args)
        if issubclass(value, np.generic):
            return trace.call(value, args, kwargs)
        return value(*args, **kwargs)

    return call


def real_class(value: Any) -> Any:
    return state_of(value).target if is_proxy(value) else value
