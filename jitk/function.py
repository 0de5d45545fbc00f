"""The decorator. A call is replayed, runs as plain NumPy, or is traced, whichever its guards say."""

from __future__ import annotations

import functools
import os
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, ParamSpec, TypeVar, overload

import numpy as np

from .backend.host import Backend, Stats
from .capture.objects import Inlined
from .capture.script import MISS, Replay
from .dispatch.traced import TracedCall
from .errors import UnsupportedError
from .runtime.build.toolchain import CompilerError
from .runtime.cuda.arrays import library_of
from .trace.events import Compiled
from .trace.session import Trace

if TYPE_CHECKING:
    from .codegen.pipeline import Compilation
    from .report.explanation import Explanation
    from .warmup import Bucket

P = ParamSpec("P")
R = TypeVar("R")

_MOST_SIGNATURES = 512
_MOST_REPLAYS = 64  # for one signature
_MOST_PLAIN_GUARDS = 8
# If a signature has been traced this often, and most calls still need a trace, a pinned value keeps changing.
_RESTLESS_TRACES = 64


class Options(NamedTuple):
    strict: bool = False
    fastmath: bool = False
    device: str | None = None


def _backend_class(device: str | None) -> type[Backend]:
    if device != "cuda":
        return Backend
    from .backend.cuda import CudaBackend

    return CudaBackend


def _is_disabled() -> bool:
    return os.environ.get("JITK_DISABLE", "0") not in ("", "0")


def _never(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return MISS


class Jitted(Inlined, Generic[P, R]):
    """A function under `@jit`."""

    def __init__(self, function: Callable[P, R], options: Options = Options()) -> None:  # noqa: B008
        if not callable(function):
            raise TypeError(f"jit takes a function, not {type(function).__name__}; options go by keyword")
        functools.update_wrapper(self, function, updated=())
        self.stats = Stats()
        self.options = options
        self._backend = _backend_class(options.device)(
            getattr(function, "__name__", "kernel"), self.stats, options.fastmath
        )
        self._latest: Replay = _never
        self._replays: dict[tuple[Any, ...], list[Replay]] = {}
        self._plain_guards: list[Replay] = []

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        self.stats.calls += 1
        result: R = self._latest(args, kwargs)
        return self._find_or_trace(args, kwargs) if result is MISS else result

    def _find_or_trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        signature = tuple(
            [
                (x.shape, x.dtype) if type(x) is np.ndarray or library_of(type(x)) else type(x)
                for x in (*args, *kwargs.values())
            ]
        )
        replays = self._replays.get(signature, [])
        for replay in (*replays, *self._plain_guards):
            if replay is not self._latest and (result := replay(args, kwargs)) is not MISS:
                self._latest = replay
                return result
        if _is_disabled():
            self.stats.numpy_calls += 1
            return self.__wrapped__(*args, **kwargs)
        self.stats.traces += 1
        call = TracedCall(Trace(self.__wrapped__, self._backend, self.options.strict), self.__wrapped__, args, kwargs)
        try:
            result = call.run()
        finally:
            self.stats.numpy_calls += call.trace.used_numpy
        is_restless = len(replays) >= _RESTLESS_TRACES and 8 * self.stats.traces > self.stats.calls
        # New lists take the place of old ones, since other threads may be walking those.
        if call.replay and (call.is_worth_tracing or not is_restless):
            self._latest = call.replay
            self._replays[signature] = [call.replay, *replays[: _MOST_REPLAYS - 1]]
            if len(self._replays) > _MOST_SIGNATURES:
                self._replays = dict(list(self._replays.items())[_MOST_SIGNATURES // 2 :])
        elif not call.is_worth_tracing:
            self._latest = call.plain_guard()
            self._plain_guards = [self._latest, *self._plain_guards[: _MOST_PLAIN_GUARDS - 1]]
        return result

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else _BoundJitted(self, instance)

    def __repr__(self) -> str:
        return f"<jitted {self.__wrapped__!r}>"

    def __reduce__(self) -> Any:
        found: Any = sys.modules.get(self.__module__)
        name = getattr(self, "__qualname__", "<unnamed>")
        for part in name.split("."):
            found = getattr(found, part, None)
        if found is self and (self.__module__ != "__main__" or not isinstance(self.__wrapped__, types.FunctionType)):
            return name
        return Jitted, (self._renamed if found is self else self.__wrapped__, self.options)

    @functools.cached_property
    def _renamed(self) -> Any:
        """The function under a name that leads to it. Pickle then refers to it, and cloudpickle sends its code."""
        old = self.__wrapped__
        new = types.FunctionType(old.__code__, old.__globals__, old.__name__, old.__defaults__, old.__closure__)
        new.__kwdefaults__, new.__qualname__ = old.__kwdefaults__, f"{old.__qualname__}._renamed"
        return new

    def _dry_run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> TracedCall:
        trace = Trace(self.__wrapped__, self._backend, self.options.strict, is_dry=True)
        call = TracedCall(trace, self.__wrapped__, args, kwargs)
        call.run()
        return call

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """What a call with these arguments does. It runs the function's Python, and writes to no array."""
        from .report.explanation import Explanation

        return Explanation(self._dry_run(args, kwargs))

    def warmup(self, /, *args: Any, **kwargs: Any) -> list[Bucket]:
        """Compiles all that calls with these arguments need. A `Spec` stands for an array, `Buckets` for a size."""
        from .warmup import warm_up

        def plan(*args: Any, **kwargs: Any) -> list[Compilation]:
            events = self._dry_run(args, kwargs).trace.events
            return [event.compilation for event in events if isinstance(event, Compiled) and event.is_worthwhile]

        try:
            return [] if _is_disabled() else warm_up(self._backend, plan, args, kwargs)
        except CompilerError as error:
            raise UnsupportedError(str(error)) from error

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """The C for a call with these arguments. A `Spec` may stand for any array."""
        return self.explain(*args, **kwargs).stage("c")


class _BoundJitted(functools.partial[Any]):
    """A jitted method of one object."""

    func: Jitted[..., Any]

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.func, name)
        return functools.partial(found, *self.args) if name in ("source", "explain", "warmup") else found

    @property
    def __wrapped__(self) -> Any:
        return types.MethodType(self.func.__wrapped__, self.args[0])


@overload
def jit(
    function: Callable[P, R], /, *, strict: bool = ..., fastmath: bool = ..., device: str | None = ...
) -> Jitted[P, R]: ...
@overload
def jit(
    *, strict: bool = ..., fastmath: bool = ..., device: str | None = ...
) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...
def jit(function: Any = None, /, *, strict: bool = False, fastmath: bool = False, device: str | None = None) -> Any:
    """Compiles a NumPy function to fused C kernels.

    With `strict`, it always compiles, and array work that only NumPy could do raises `UnsupportedError`.
    `fastmath` allows real-number algebra on finite values. With `device="cuda"`, NumPy arrays are moved to the GPU
    and results back. Arrays that are on a GPU already are used there in any case.
    """
    if device not in (None, "cpu", "cuda"):
        raise ValueError(f"device must be None, 'cpu' or 'cuda', not {device!r}")
    if function is None:
        return lambda function: Jitted(function, Options(strict, fastmath, device))
    return Jitted(function, Options(strict, fastmath, device))
