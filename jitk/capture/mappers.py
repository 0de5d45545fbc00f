"""Finds the calls of `np.apply_along_axis`, and of what `np.vectorize` and `np.frompyfunc` make.

`control/mapping.py` traces each into the running region, or into one of its own. NumPy makes any call that it refuses.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import Untraceable
from ..numpy_api.selection import is_selection
from ..runtime import internals
from ..trace.boxed import Boxed
from ..trace.number import pin_all
from ..trace.unmodelled import BoundMethod
from .foreign import run_foreign
from .functions import Functions
from .invocation import Invocation, mapped
from .members import Members
from .proxy import Proxy, pinned_object, state_of, unproxied
from .wrappers import Inlined

if TYPE_CHECKING:
    from ..control.mapping import Call

_SETTINGS = ("otypes", "excluded", "cache", "signature")


def is_mapper(target: Any) -> bool:
    if type(target) is np.vectorize:
        return target.pyfunc is not internals.NO_VALUE
    is_named = any(target is known for known in (np.vectorize, np.frompyfunc, np.apply_along_axis))
    return is_named or (type(target) is np.ufunc and internals.function_in(target) is not None)


def _positional(function: Any, *rest: Any, **named: Any) -> Call:
    return lambda tracer, *items: tracer.call(function, [*items, *rest], dict(named))


class _Run(Inlined):
    """Wraps a function of ours that a region may call on its values as they are."""

    def __init__(self, function: Any) -> None:
        self.__wrapped__ = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)


class Mappers:
    def __init__(self, members: Members, functions: Functions) -> None:
        self.membrane, self.trace, self._members, self._functions = members.membrane, members.trace, members, functions

    def call(self, proxy: Proxy, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        state, trace = state_of(proxy), self.trace
        target = state.target
        whole = Invocation(target, args, kwargs)
        if type(target) is np.vectorize:
            read = partial(self._members.read, proxy)
            settings = {name: read(name) for name in _SETTINGS}
            return self._vectorized(read("pyfunc"), settings, whole, *args, **kwargs)
        trace.script.require_same(state.source, target)
        if type(target) is np.ufunc:
            return self._as_ufunc(self.membrane.enter_fixed(internals.function_in(target)), target, whole, args)
        if target is np.apply_along_axis and len(args) > 2:
            return self._along_axis(whole, *args, **kwargs)
        if target is np.apply_along_axis:
            names = ("func1d", "axis", "arr")[len(args) :]
            rest = {key: value for key, value in kwargs.items() if key not in names}
            is_whole = len(rest) + len(names) == len(kwargs)
            return self._along_axis(whole, *args, *map(kwargs.get, names), **rest) if is_whole else trace.call(*whole)
        return self._made(target, args, kwargs) if args and callable(args[0]) else trace.call(*whole)

    def _made(self, maker: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Stands for what `np.vectorize` or `np.frompyfunc` makes of a function. A model of it checks the settings."""
        function, *rest = args
        rest, named = mapped(pinned_object, (rest, kwargs))

        def make(real: Any) -> Any:
            return maker(real, *rest, **named)

        def run(*given: Any, **options: Any) -> Any:
            whole = Invocation(type(model).__call__, (made, *given), options)
            if maker is np.frompyfunc:
                return self._as_ufunc(function, model, whole, given)
            return self._vectorized(function, {x: getattr(model, x) for x in _SETTINGS}, whole, *given, **options)

        model = make(len)
        made = BoundMethod(self.trace, function, make, type(model), _Run(run))
        return made

    def _along_axis(self, whole: Invocation, function: Any, axis: Any, array: Any, /, *rest: Any, **named: Any) -> Any:
        return self._mapped(whole, function, _positional(function, *rest, **named), "along_axis", axis, array)

    def _as_ufunc(self, function: Any, ufunc: np.ufunc, whole: Invocation, args: tuple[Any, ...]) -> Any:
        if whole.kwargs or len(args) != ufunc.nin or self.trace.region:
            return self.trace.call(*whole)
        found = self._mapped(whole, function, _positional(function), "frompyfunc", args, ufunc.nout)
        if not (type(found) is tuple and type(found[0]) is tuple):
            return found  # NumPy has made the objects
        return tuple(Boxed(*output) for output in found) if found[1:] else Boxed(*found[0])

    def _vectorized(self, function: Any, settings: Any, whole: Invocation, /, *args: Any, **kwargs: Any) -> Any:
        otypes, excluded, is_cached, signature = mapped(pinned_object, tuple(settings.values()))
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        keys = [key for key in given if key not in excluded]
        if not keys or (is_cached and otypes is None):
            return self.trace.call(*whole)

        def call(tracer: Any, *items: Any) -> Any:
            own = given | dict(zip(keys, items, strict=True))
            return tracer.call(function, [own[at] for at in range(len(args))], {key: own[key] for key in kwargs})

        operands, dtypes = [given[key] for key in keys], otypes and list(map(np.dtype, pin_all(otypes)))
        if signature is not None:
            return self._mapped(whole, function, call, "by_signature", operands, dtypes, signature)
        return self._mapped(whole, function, call, "vectorize", operands, dtypes)

    def _mapped(self, whole: Invocation, function: Any, call: Call, way: str, *args: Any) -> Any:
        """Traces the call by this method of `Mapping`."""
        from ..control.mapping import Mapping, Step

        trace = self.trace
        if not (trace.takes_loops or (trace.region and not trace.depth)):
            return trace.call(*whole)
        for selection in filter(is_selection, whole.leaves() if trace.takes_regions else ()):
            selection.storage  # noqa: B018 - works it out
        name = str(getattr(unproxied(function), "__name__", "?"))
        step = Step(lambda tracer: Mapping(tracer, call, name).traced(getattr(Mapping, way), *args))
        try:
            return self._functions.loops.within_region(step, unproxied(function))
        except Untraceable as error:
            if trace.region:
                raise
            problem = error.with_traceback(None)
        return run_foreign(self.membrane, whole, problem, is_own=False)
