"""Runs a function under a trace, from entering its arguments to handing back real results."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ..backend.host import Interpreter
from ..capture import provenance
from ..capture.replay import ReplayWriter, Unrepeatable
from ..capture.script import Replay
from ..errors import Cause, UnsupportedError
from ..runtime.cuda.arrays import is_on_device
from ..trace.memory import is_supported
from ..trace.number import is_number
from ..trace.session import Abandoned, Trace, origin_of


class TracedCall:
    def __init__(
        self, trace: Trace, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self.trace = trace
        self.function = function
        self.args = args
        self.kwargs = kwargs
        self.replay: Replay | None = None
        inner = inspect.unwrap(getattr(function, "func", function))
        self._code = getattr(inner, "__code__", None)
        self._first_name = int(inspect.ismethod(inner)) + len(getattr(function, "args", ()))
        trace.graph.origin = self._code and origin_of(self._code, self._code.co_firstlineno)

    @property
    def is_worth_tracing(self) -> bool:
        return self.trace.must_compile or (self.trace.balance > 0 and not self.trace.gave_up)

    def run(self) -> Any:
        trace = self.trace
        if cause := self._obstacle():
            if trace.is_strict or isinstance(trace.backend, Interpreter):
                raise UnsupportedError(str(cause))
            trace.gave_up = trace.script.obstacle = cause
            trace.used_numpy = True
            return None if trace.is_dry else self.function(*self.args, **self.kwargs)
        try:
            result = trace.membrane.enter_fixed(self.function)(*self._entered_args(), **self._entered_kwargs())
        except Abandoned:
            trace.script.obstacle = trace.script.obstacle or trace.gave_up
            return None
        except BaseException as error:
            trace.stop_replay("it raised an exception")
            try:
                self._finish(error)
            except Exception as earlier:
                if isinstance(earlier, UnsupportedError):
                    raise error from None
                raise earlier from None
            raise
        return self._finish(result)

    def _obstacle(self) -> Cause | None:
        """Why the call is not even begun."""
        origin = self.trace.graph.origin
        if self._code and self._code.co_flags & (
            inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
        ):
            return Cause(
                "it is a generator or a coroutine", "jit the function that does each step's array work", origin
            )
        if self._code and (obstacle := provenance.facts_of(self._code).obstacle):
            return Cause(obstacle, "move that out of the function", origin)
        for value in (*self.args, *self.kwargs.values()):
            kind = type(value)
            if kind in (np.ndarray, np.memmap) and not is_supported(value.dtype):
                return Cause(f"it is given an array of {value.dtype}", "pass arrays of numbers", origin)
            if (
                kind not in (np.ndarray, np.memmap)
                and hasattr(kind, "__array_ufunc__")
                and not kind.__module__.startswith("jitk.")
                and not is_on_device(value)
            ):
                return Cause(f"it is given a {kind.__name__}, which has rules of its own", "pass plain arrays", origin)
        return None

    def _entered_args(self) -> list[Any]:
        script = self.trace.script
        names = self._code.co_varnames[self._first_name : self._code.co_argcount] if self._code else ()
        script.miss_if(f"len(args) != {len(self.args)}")
        sources = [script.bind(f"args[{number}]") for number in range(len(self.args))]
        names = (*names, *["arg"] * len(self.args))
        return list(map(self.trace.membrane.enter, self.args, sources, names))

    def _entered_kwargs(self) -> dict[str, Any]:
        script = self.trace.script
        script.miss_if(f"list(kwargs) != {list(self.kwargs)}" if self.kwargs else "kwargs")
        return {k: self.trace.membrane.enter(v, script.bind(f"kwargs[{k!r}]"), k) for k, v in self.kwargs.items()}

    def _finish(self, result: Any) -> Any:
        trace, membrane = self.trace, self.trace.membrane
        writer = None
        try:
            if trace.script.is_replayable:
                try:
                    writer = ReplayWriter(trace, result)
                except Unrepeatable as reason:
                    trace.stop_replay(str(reason))
            # Asking for a result's storage may have had NumPy work it out, and that ends the replay.
            writer, segment = writer if trace.script.is_replayable else None, trace.segment
            trace.has_stores = membrane.has_changes()
            must_run = not trace.is_dry or (trace.has_stores and not trace.has_specs)
            program = trace.run_segment(list(writer.storages) if writer else segment.live_locals(), must_run)
            if writer and trace.script.is_replayable and not trace.is_dry:
                self.replay = writer.build(segment, program)
        finally:
            trace.is_recording, trace.is_finished = False, True
        membrane.synchronise()
        return None if trace.is_dry else membrane.leave(result)

    def plain_guard(self) -> Replay:
        """Runs plain NumPy for calls much like this one, which would not pay either. It must be quick, not exact."""
        script, lines = self.trace.script, [f"if len(args) != {len(self.args)}: return MISS"]
        given = {f"args[{n}]": v for n, v in enumerate(self.args)} | {
            f"kwargs[{k!r}]": v for k, v in self.kwargs.items()
        }
        size, largest = self.trace.largest
        conditions = (
            [f"{script.path(largest)}.size > {2 * size}"] if largest and script.path(largest) not in given else []
        )
        for path, value in given.items():
            conditions.append(f"type({path}) is not {script.constant(type(value))}")
            if type(value) is np.ndarray:
                is_numeric = is_supported(value.dtype)
                conditions.append(
                    f"{path}.size > {2 * value.size}" if is_numeric else f"{path}.dtype.kind != {value.dtype.kind!r}"
                )
            elif is_number(value) and isinstance(value, int | np.integer):
                conditions.append(f"{path} > {max(2 * int(value), 16)}")
        stats, function = script.constant(self.trace.backend.stats), script.constant(self.function)
        body = [f"{stats}.numpy_calls += 1", f"return {function}(*args, **kwargs)"]
        return script.build(lines + [f"if {condition}: return MISS" for condition in conditions], body)
