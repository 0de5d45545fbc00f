"""Makes a call of pandas or xarray that has no effect a stage of the replay, so that the function need not be split.

The replay puts the arguments together, calls the library, and takes the result apart under guards, as it does an
argument. If the call raises or warns, the replay misses, and Python makes it.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Container
from functools import partial
from typing import Any

import numpy as np

from ..capture.direct import add_call, has_error_handler
from ..capture.effects import Effect, effect_of, effect_on_arrays
from ..capture.entries import compounds_within, entry_for_object
from ..capture.foreign import DIRECT
from ..capture.invocation import Invocation
from ..capture.provenance import package_of
from ..capture.proxy import is_proxy, pinned_object, state_of
from ..capture.quiet import without_warnings
from ..capture.routing import MOST_UNROLLED_CALLS
from ..codegen.graph.names import UNNAMED, assigned_at
from ..errors import Untraceable
from ..trace.compound import Assembly, Compound, Structure, structure_of
from ..trace.events import RanNumpy
from ..trace.memory import is_supported
from ..trace.number import is_number
from ..trace.stages import Found, run_pending
from ..trace.trace import Trace
from .objects import Accessor, Changeable, entered, fixed, found, membrane_of, require

_LIBRARIES = ("pandas", "xarray")
_PURE_BUILTINS = (len, round, bool, int, float, divmod)
# These take the names of other methods.
_CALL_BY_NAME = ("agg", "aggregate", "apply", "transform", "pivot_table", "crosstab")
_MOST_RESULTS = 32
_OVERHEAD = 10.0  # microseconds, to put the arguments together and take the result apart


class Opaque(Structure):
    """Stands for an object of the library that is not taken apart, such as a `GroupBy` or an array of text."""

    def __init__(self, trace: Trace, given: Found, library_class: type) -> None:
        super().__init__(trace, type(given.value), given)
        self.library_class = library_class
        self.watched: list[Changeable] = []
        self._made_by: Invocation | None = None

    def refer_to(self, call: Invocation) -> None:
        """Notes that it may hold on to the arguments of the call that made it, and see later changes to them."""
        self._made_by, self.watched = call, _changeables_in(call.given)
        for structure in self.watched:
            structure.watchers.add(self)

    def whole(self) -> Found | Assembly:
        if not (self._made_by and self.watched):
            return super().whole()
        self._assembly = self._assembly or self.assemble()
        return self._assembly

    def assemble(self) -> Assembly:
        """Makes it anew, since the stage saw only equals of the objects that the caller gets."""
        assert self._made_by
        function, args, kwargs = self._made_by
        return Assembly(_call, fixed(self.trace, function), args, kwargs)


def _call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return function(*args, **kwargs)


def _changeables_in(value: Any) -> list[Changeable]:
    changeables: list[Changeable] = []
    for structure in map(structure_of, compounds_within(value)):
        if isinstance(structure, Accessor):
            structure = structure_of(structure.owner)
        changeables += [structure] if isinstance(structure, Changeable) else getattr(structure, "watched", [])
    return changeables


def _texts_in(value: Any) -> list[str]:
    items = value.values() if type(value) is dict else value if type(value) in (tuple, list) else None
    return [value] * (type(value) is str) if items is None else [text for item in items for text in _texts_in(item)]


def has_no_effect(call: Invocation, pure_names: Container[str]) -> bool:
    """Says whether the call changes nothing. Of the library's own functions and methods, those with these names do."""
    function, args, _ = call
    name = getattr(function, "__name__", "")
    if function is getattr:
        return not args[1].startswith("_")
    if any(function is builtin for builtin in _PURE_BUILTINS):
        return True
    if package_of(function) not in _LIBRARIES:
        if effect_on_arrays(function) is not Effect.PURE or function is operator.delitem:
            return False
    elif name not in pure_names:
        return False
    if name in _CALL_BY_NAME:
        owner = args[0].__class__ if args else None
        if any(text not in pure_names and hasattr(owner, text) for text in _texts_in(call.given)):
            return False
    if name in ("query", "eval") and any("@" in text for text in _texts_in(call.given)):
        return False  # it reads the caller's variables
    return not _writes(call)


def _writes(call: Invocation) -> bool:
    function, args, kwargs = call
    if type(function) is np.ufunc:
        return len(args) > function.nin or "out" in kwargs
    try:
        given = inspect.signature(function).bind(*args, **kwargs).arguments | kwargs
    except (TypeError, ValueError):
        given = kwargs
    switches = (given.get(name, False) for name in ("inplace", "overwrite_input"))
    # With `copy=False`, these write to an array, or give an object through which it can be written.
    is_in_place = (isinstance(function, type) or function is np.nan_to_num) and given.get("copy", True) is False
    return is_in_place or given.get("out") is not None or any(switch is not False for switch in switches)


def _with_real_functions(trace: Trace, value: Any) -> Any:
    """Replaces the proxy of each of NumPy's pure functions, as in `agg(np.mean)`, by that function."""
    if is_proxy(value) and effect_of(state_of(value).target) is Effect.PURE:
        return fixed(trace, pinned_object(value))
    return value


def staged(trace: Trace, call: Invocation, library_class: type, is_value: Callable[[Any], bool]) -> Any:
    """Makes the call, adds it to the replay, and gives its result's stand-in. Raises `Untraceable` if it cannot.

    `is_value` says whether an object of the library is sure not to refer to any other that may change.
    """
    require(trace.takes_regions and not (trace.tape or trace.arrays.has_specs or has_error_handler(trace)))
    membrane, call = membrane_of(trace), call.mapped(partial(_with_real_functions, trace))
    if trace.segment.written:  # an argument may be a view of what is written
        run_pending(trace)
    args, kwargs = found(trace, call.args), found(trace, call.kwargs)
    function = partial(without_warnings, call.function)
    try:
        result = membrane.caller()(function, args.value, kwargs.value)
    except Exception:
        raise Untraceable("it raises an exception or gives a warning") from None
    require(_can_be_guarded(result) and trace.script.is_replayable)
    name = call.name
    source = add_call(membrane, function, name, args.source, kwargs.source)
    trace.ledger.numpy_overhead -= _OVERHEAD
    if trace.policy.is_dry:
        trace.runner.note(RanNumpy(name, trace.cause(*DIRECT)))
    if trace.ledger.direct_calls > MOST_UNROLLED_CALLS:
        trace.splitter.leave_loop()
    for given, real in zip(call.given, (*args.value, *kwargs.value.values()), strict=True):
        if real is result and type(given) is Compound:
            return given
    return _Results(trace, call, library_class, is_value).stand_in(Found(result, source))


def _can_be_guarded(result: Any) -> bool:
    """Says whether the result has a stand-in. Text has none, since it would hardly be the same in the next call."""
    if type(result) is tuple:
        return len(result) <= _MOST_RESULTS and all(map(_can_be_guarded, result))
    if type(result) in (np.ndarray, bool, np.bool_) or isinstance(result, np.dtype) or is_number(result):
        return True
    return package_of(type(result)) in _LIBRARIES and not callable(result) and not isinstance(result, tuple)


class _Results:
    def __init__(self, trace: Trace, call: Invocation, library_class: type, is_value: Callable[[Any], bool]) -> None:
        self.trace, self.call, self.library_class, self.is_value = trace, call, library_class, is_value
        self.name = assigned_at(trace.graph.origin) or UNNAMED

    def stand_in(self, result: Found) -> Any:
        trace, script, (value, source) = self.trace, self.trace.script, result
        script.require_type(source, type(value))
        if type(value) is tuple:
            script.require_equal(script.computed(len, source), len(value))
            return tuple(self.stand_in(Found(x, script.item(source, at) or source)) for at, x in enumerate(value))
        if type(value) is np.ndarray and is_supported(value.dtype):
            # A view, since the library may give back an array that it was given, in some calls and not in others.
            return entered(trace, Assembly(np.ndarray.view, result), self.name)
        if type(value) in (bool, np.bool_):
            trace.note_decision()
        elif (entry := entry_for_object(value)) and (structure := entry.taken_apart(trace, result, self.name)):
            if isinstance(structure, Changeable):
                structure.become_own(_changeables_in(self.call.given))
            return Compound(structure)
        elif not (is_number(value) or isinstance(value, np.dtype)):
            opaque = Opaque(trace, result, self.library_class)
            if type(value) is not np.ndarray and not self.is_value(value):
                opaque.refer_to(self.call)
            return Compound(opaque)
        return entered(trace, result, self.name)
