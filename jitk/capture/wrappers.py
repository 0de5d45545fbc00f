"""Defines the base classes by which jitk's own callables and objects tell a trace how to treat them."""

import functools
from typing import Any

from ..trace.trace import Trace


class Inlined:
    """Marks a wrapper, such as a jitted function, that traced code sees through."""

    __wrapped__: Any


class KeptByDryRuns:
    """Marks an object whose attributes must agree with its arrays, so that a dry run changes neither."""


class Intrinsic:
    """Marks a callable that never changes, and that adds itself to a trace."""

    def traced(self, trace: Trace, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


class Transform(Intrinsic):
    """Wraps a function, as `grad` does. Two transforms are alike if their functions and settings are."""

    def __init__(self, function: Any, settings: tuple[Any, ...], owner: Trace | None = None) -> None:
        if owner is None:
            functools.update_wrapper(self, function, updated=())
        self.__wrapped__, self.settings = function, settings
        self.owner = owner  # the trace within which it was made, whose stand-in the function then is

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.owner and self.owner.is_recording:
            return self.traced(self.owner, args, kwargs)
        if self.owner:
            args, named, function = self.owner.capture.leave((args, tuple(kwargs.values()), self.__wrapped__))
            return type(self)(function, self.settings)(*args, **dict(zip(kwargs, named, strict=True)))
        return self.untraced(args, kwargs)

    def untraced(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError
