"""Defines the decorator, and what a jitted function offers besides being called."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, ParamSpec, TypeVar, overload

from .backend.host import Backend
from .backend.stats import Stats
from .control import texts
from .dispatch.dispatcher import Dispatcher, is_disabled
from .errors import UnsupportedError
from .numba_options import refuse_options, refuse_signature
from .runtime.build.toolchain import CompilerError

if TYPE_CHECKING:
    from .report.profile import Profile
    from .report.shown import ShownExplanation
    from .spec import Buckets
    from .trace.trace import Trace
    from .warmup import Bucket

P = ParamSpec("P")
R = TypeVar("R")


class Options(NamedTuple):
    strict: bool = False
    fastmath: bool = False
    device: str | None = None


def _backend_class(device: str | None) -> type[Backend]:
    if device != "cuda":
        return Backend
    from .backend.cuda import CudaBackend

    return CudaBackend


class Jitted(Dispatcher, Generic[P, R]):
    """Stands for a function under `@jit`."""

    def __init__(self, function: Callable[P, R], options: Options = Options()) -> None:  # noqa: B008
        if not callable(function):
            raise TypeError(f"jit takes a function, not {type(function).__name__}; options go by keyword")
        functools.update_wrapper(self, function, updated=())
        texts.note_file_of(function)  # the file may be edited before the first call
        self.options = options
        name = getattr(function, "__name__", "kernel")
        super().__init__(_backend_class(options.device)(name, Stats(), options.fastmath), options.strict)

    if TYPE_CHECKING:

        def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R: ...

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
        function = self._renamed if found is self else self.__wrapped__
        return _unpickled, (function, self.options, texts.cells_of(self.__wrapped__))

    @functools.cached_property
    def _renamed(self) -> Any:
        """Gives the function under a name that leads to it, so pickle refers to it and cloudpickle sends its code."""
        old = self.__wrapped__
        new = types.FunctionType(old.__code__, old.__globals__, old.__name__, old.__defaults__, old.__closure__)
        new.__kwdefaults__, new.__qualname__ = old.__kwdefaults__, f"{old.__qualname__}._renamed"
        return new

    def explain(self, /, *args: Any, **kwargs: Any) -> ShownExplanation:
        """Explains what a call with these arguments does. It runs the function's Python, and writes to no array."""
        from .report.reporting import explain

        return explain(self, functools.partial(Jitted, options=self.options), args, kwargs)

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """Measures where such a call's time goes. It runs the function many times, on copies of what that writes."""
        from .report.reporting import profile

        return profile(self.__wrapped__, functools.partial(Jitted, options=self.options), args, kwargs)

    def warmup(self, /, *args: Any, **kwargs: Any) -> list[Bucket]:
        """Compiles all that calls with these arguments need. A `Spec` stands for an array, `Buckets` for a size."""
        from .warmup import warm_up

        def trace_at(point: dict[Buckets, int]) -> Trace:
            return self._dry_run(args, kwargs, point=point, warmed=self._history).trace

        if is_disabled():
            return []
        self._forget_plain_choices()
        try:
            buckets = warm_up(self._backend, trace_at, (args, kwargs))
        except CompilerError as error:
            raise UnsupportedError(str(error)) from error
        self._keep_history()
        return buckets

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """Gives the C for a call with these arguments. A `Spec` may stand for any array."""
        from .report.reporting import dry_report

        return dry_report(self, args, kwargs).stage("c")


def _unpickled(function: Callable[P, R], options: Options, cells: list[str]) -> Jitted[P, R]:
    texts.receive(cells)
    return Jitted(function, options)


class _BoundJitted(functools.partial[Any]):
    """Stands for a jitted method of one object."""

    func: Jitted[..., Any]

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.func, name)
        return functools.partial(found, *self.args) if name in ("source", "explain", "profile", "warmup") else found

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
def jit(
    function: Any = None, /, *, strict: bool = False, fastmath: bool = False, device: str | None = None, **others: Any
) -> Any:
    """Compiles a NumPy function to fused C kernels.

    With `strict`, it always compiles, and array work or a loop over elements that only Python could do raises
    `UnsupportedError`. `fastmath` allows real-number algebra on finite values, and sums in any order. With
    `device="cuda"`, NumPy arrays are moved to the GPU and results back. Arrays on a GPU are used there in any case.
    """
    refuse_signature(function)
    refuse_options(others)
    if device not in (None, "cpu", "cuda"):
        raise ValueError(f"device must be None, 'cpu' or 'cuda', not {device!r}")
    if function is None:
        return lambda function: Jitted(function, Options(strict, fastmath, device))
    return Jitted(function, Options(strict, fastmath, device))
