"""Traces direct calls: those of NumPy's and SciPy's own code that a replay makes too, between two of its programs.

A pure function changes nothing, so a replay may make the call, find a result of another shape, a warning or an error,
and leave the whole to a new trace. A draw or a write that others can see is never taken back. Python makes it between
two pieces of the function, and only a function that cannot be split makes it in its replay, which then cannot miss.
"""

from __future__ import annotations

from functools import partial
from itertools import chain
from types import FunctionType
from typing import Any

import numpy as np

from ..backend.recording import labelled
from ..codegen.graph.names import UNNAMED, assigned_at
from ..codegen.graph.sizes import Size, hint
from ..codegen.graph.sizes import mapped as mapped_sizes
from ..conditions.settings import current_modes
from ..numpy_api.operands import is_array
from ..numpy_api.registry import LEFT_TO_NUMPY
from ..replay.records import Attribute, Bind, Computed, Constant, Display, Source, Test
from ..trace.array import Array
from ..trace.finding import source_of
from ..trace.memory import has_stand_in
from ..trace.number import Number, is_number, is_stand_in, pinned, plain
from ..trace.stages import Found, run_pending
from ..trace.trace import Trace
from .effects import Effect, effect_on_arrays, is_random_source, names_the_clock
from .guardable import is_constant
from .invocation import Invocation, leaves
from .membrane import Membrane
from .provenance import module_of, name_of
from .proxy import is_proxy, state_of
from .quicker import draws_many_normals, quicker
from .quiet import without_warnings

REFUSED = object()  # nothing has changed, and the call is to be made as a foreign one
_MOST_RESULTS = 32
# These only move elements. They are quick, so that the filter of warnings would show in their time.
_ONLY_MOVE = {"getitem", "item", "tolist", "sort", "argsort", "nonzero", "flatnonzero", "argwhere", "searchsorted"}
_SAVED_PER_ELEMENT = 0.005  # microseconds, by a quicker way
_THREADED_ELEMENTS = 1 << 15  # a kernel on so many has the pool
# The length of what these return depends on the data, so it is a symbol from the first call on.
_SIZED_BY_DATA = """argwhere bincount compress delete extract flatnonzero getitem intersect1d nonzero repeat setdiff1d
    setxor1d union1d unique unique_all unique_counts unique_inverse unique_values where""".split()  # noqa: SIM905


def has_plain_arguments(given: tuple[Any, ...]) -> bool:
    is_plain = all(is_array(x) or is_stand_in(x) or (type(x) is not tuple and is_constant(x)) for x in leaves(given))
    return is_plain and not names_the_clock(given)


def _targets(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """Gives the arguments that the call changes."""
    may_overwrite = any(name.startswith("overwrite") and kwargs[name] for name in kwargs)
    changes_first = may_overwrite or effect_on_arrays(function) is Effect.WRITES
    shuffled = (*args[1:2], kwargs.get("x")) if function.__name__ == "shuffle" else ()
    return kwargs.get("out"), *args[:changes_first], *shuffled


def written_by(call: Invocation) -> list[Array]:
    return [x for x in leaves(_targets(*call)) if is_array(x) and not x.is_scalar]


def _never_warns(function: Any) -> bool:
    return module_of(function) in ("math", "cmath") or function.__name__ in _ONLY_MOVE


def free_axis_of(function: Any) -> int | None:
    """Gives the axis of the function's result whose extent depends on the data, if there is one."""
    if type(function) is FunctionType and function in LEFT_TO_NUMPY:
        return LEFT_TO_NUMPY[function]
    return 0 if function.__name__ in _SIZED_BY_DATA else None


def is_direct(trace: Trace, call: Invocation) -> bool:
    effect, args, given = effect_on_arrays(call.function), call.args, call.given
    if effect is Effect.DRAWS and args and is_proxy(args[0]) and is_random_source(state_of(args[0]).target):
        given = given[1:]
    elif effect not in (Effect.PURE, Effect.WRITES):
        return False
    if list in map(type, _targets(*call)):
        return False  # the call would be given a copy
    return has_plain_arguments(given) and trace.takes_stages and not (trace.tape and written_by(call))


def has_error_handler(trace: Trace) -> bool:
    """Says whether a floating-point condition has an effect here, which a miss after a pure call would have twice."""
    return bool(trace.runner.marker.trapped() and current_modes().kinds_with("call", "log", "print"))


def add_call(membrane: Membrane, function: Any, name: str, args: Source, kwargs: Source) -> Source:
    """Adds a call to the replay as a stage, which a profile shows under this name. Gives the source of its result."""
    trace = membrane.trace
    if modes := trace.runner.marker.own_modes():
        function = np.errstate(**modes._asdict())(function)
    if trace.runner.backend.recording:
        function = labelled(function, name, trace.graph.origin)
    call = Computed(membrane.caller(), Constant(function), args, kwargs)
    trace.sizes.add_guards()
    trace.script.add_stage([Bind(call)], [call])
    trace.ledger.direct_calls += 1
    return call


class DirectCall:
    def __init__(self, membrane: Membrane, call: Invocation) -> None:
        self.membrane, self.trace, self.call, self.function = membrane, membrane.trace, call, call.function
        self.arrays: list[Any] = list(filter(is_array, call.leaves()))
        self.written: list[Any] = written_by(call)
        self.generators = list(filter(is_proxy, call.args[:1]))
        self._passed: dict[int, tuple[Array, Found]] = {}  # by the id of the stand-in

    def run(self) -> Any:
        """Makes the call and adds it to the replay. Gives its result's stand-ins, or `REFUSED`."""
        trace = self.trace
        for array in self.arrays:
            array.storage  # noqa: B018 - works out a selection or a sorted array
        has_effect = self._has_effect()
        if has_effect:
            self._leave_to_python()
        follows_kernels = any(hint(node.size) >= _THREADED_ELEMENTS for node in trace.graph.nodes)
        run_pending(trace)
        if not self._can_repeat():
            return REFUSED
        if has_effect:
            self._prepare_effect()
        if trace.tape and self.generators:
            trace.tape.note_effect(name_of(self.function))
        sources = self._source(self.call.args), Display(dict, *map(self._source, chain(*self.call.kwargs.items())))
        _, args, kwargs = self.call.mapped(self._real)
        if (result := self._result(args, kwargs)) is REFUSED:
            return REFUSED
        function = quicker(self.function, args, kwargs, self.membrane.factors, follows_kernels)
        if function is not self.function:
            trace.ledger.saved += _SAVED_PER_ELEMENT * np.size(result[0] if isinstance(result, tuple) else result)
        if self._is_pure and not _never_warns(self.function):
            function = partial(without_warnings, function)
        call = add_call(self.membrane, function, name_of(self.function), *sources)
        if has_effect and not (self.membrane.may_catch or self.membrane.stores.has_changes()):
            trace.script.harmless.add(call)
        if not self._is_new(result):
            trace.stop_replay(f"no guard can cover what {name_of(self.function)} returns")
            return self.membrane.enter(result, None)
        if has_effect and self._is_foregone(result):
            with trace.script.taken_for_granted():
                return self._entered(result, call)
        return self._entered(result, call)

    @property
    def _is_pure(self) -> bool:
        return not (self.generators or self.written)

    def _has_effect(self) -> bool:
        """Says whether others can see the call: it draws from their generator, or writes to their array."""
        is_drawn = any(state_of(x).source not in self.trace.script.private for x in self.generators)
        return is_drawn or any(not array.storage.is_private for array in self.written)

    def _leave_to_python(self) -> None:
        """Starts the call again in a skeleton that makes this call itself, if the function can be split."""
        trace = self.trace
        self.membrane.leave_library()
        if (cut := trace.splitter.here()) and not trace.splitter.is_in_comprehension():
            _, args, kwargs = self.call.mapped(plain)
            is_large = draws_many_normals(self.function, args[1:], kwargs)
            reason = "it draws random numbers" if self.generators else "it writes to an array from outside"
            trace.splitter.cut(trace.cause(reason), cut._replace(is_draw=is_large))

    def _prepare_effect(self) -> None:
        """Guards all that the call's success and the shape of its result depend on, since a miss is too late then."""
        script = self.trace.script
        for array in (x for x in self.written if not x.storage.is_private):
            script.require_same(Attribute(Attribute(array.storage.source, "flags"), "writeable"), True)
        for value in self.call.leaves() if self.generators else ():
            if is_array(value):
                mapped_sizes(int, value.layout.shape)
            elif is_stand_in(value) and isinstance(plain(value), int | np.integer):
                pinned(value)
        self.trace.splitter.note_effect(self.trace.splitter.here())

    def _is_foregone(self, result: Any) -> bool:
        """Says whether the result's type and shape follow from what `_prepare_effect` has guarded."""
        may_be_a_size = any(
            x.dtype.kind in "iu" and x.ndim < 2 and x.layout.size <= np.ndim(result) + 1 for x in self.arrays
        )
        return result is None or bool(self._argument(result)) or (bool(self.generators) and not may_be_a_size)

    def _can_repeat(self) -> bool:
        trace = self.trace
        is_found = all(x.storage.source for x in self.arrays) and all(state_of(x).source for x in self.generators)
        may_be_written = all(x.is_writeable and not trace.arrays.is_shared(x.storage) for x in self.written)
        if self._is_pure and has_error_handler(trace):
            return False
        return trace.script.is_replayable and is_found and may_be_written

    def _source(self, value: Any) -> Source:
        trace, kind = self.trace, type(value)
        if kind is slice:
            return Computed(slice, *map(self._source, (value.start, value.stop, value.step)))
        if kind in (tuple, list):
            return Display(kind, *map(self._source, value))
        if is_array(value):
            if id(value) not in self._passed:
                real, memory = self._lent(value), value.storage.source
                self._passed[id(value)] = value, Found(real, source_of(value, memory, trace.script.bound))
            return self._passed[id(value)][1].source
        if is_proxy(value):
            return state_of(value).source or Constant(None)
        return value.source if kind is Number else trace.sizes.source(value) if kind is Size else Constant(value)

    def _lent(self, array: Array) -> Any:
        """Gives the real array, read-only unless it is a target, so that a write which nobody expected raises."""
        real = self.trace.arrays.real(array)
        if isinstance(real, np.ndarray) and not any(array is target for target in self.written):
            real = real.view()
            real.flags.writeable = False
        return real

    def _real(self, value: Any) -> Any:
        if is_array(value):
            return self._passed[id(value)][1].value
        if is_proxy(value):
            return self.trace.drawn_from(state_of(value).target)
        return plain(value)

    def _result(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        function = partial(without_warnings, self.function) if self._is_pure else self.function
        try:
            result = self.membrane.caller()(function, args, kwargs)
        except Exception as error:
            if "read-only" in str(error) or (self._is_pure and isinstance(error, Warning)):
                return REFUSED
            self.trace.stop_replay("it raised an exception")
            if self._is_pure:
                return REFUSED
            raise
        if self._is_pure and not self._is_new(result):
            return REFUSED
        for array in self.written:
            array.storage.is_written = True
        return result

    def _argument(self, result: Any) -> tuple[Array, Found] | None:
        is_whole = isinstance(result, np.ndarray)
        return next((entry for entry in self._passed.values() if is_whole and entry[1].value is result), None)

    def _is_new(self, result: Any) -> bool:
        """Says whether guards can cover the result, and it is no view of an argument."""
        if isinstance(result, tuple | list):
            return len(result) <= _MOST_RESULTS and all(map(self._is_new, result))
        if self._argument(result):
            return True
        if type(result) is not np.ndarray:
            return result is None or type(result) in (bool, np.bool_) or is_number(result)
        given = (found.value for _, found in self._passed.values() if isinstance(found.value, np.ndarray))
        is_view = not result.flags.writeable or any(np.may_share_memory(result, array) for array in given)
        return has_stand_in(result.dtype) and not is_view

    def _entered(self, result: Any, source: Source) -> Any:
        trace, script, name = self.trace, self.trace.script, assigned_at(self.trace.graph.origin) or UNNAMED
        if argument := self._argument(result):
            script.require(Test.SAME, source, argument[1].source)
            return argument[0]
        if isinstance(result, tuple | list):
            script.require_type(source, type(result))
            script.require(Test.LENGTH, source, len(result))
            items = [self._entered(item, script.item(source, at) or source) for at, item in enumerate(result)]
            kind: Any = type(result)
            return kind(items) if kind in (tuple, list) else self.membrane.adopt(tuple.__new__(kind, items))
        if type(result) is not np.ndarray:
            if type(result) in (bool, np.bool_):
                trace.note_decision()
            if type(entered := self.membrane.enter(result, source, name)) is Number:
                entered.follows_sizes = True  # it will differ from call to call
            return entered
        with trace.sizes.fixing() if script.is_trusting else trace.sizes.freeing(free_axis_of(self.function)):
            array = trace.arrays.adopt(result, source, name)
        array.storage.is_private = True
        self.membrane.require_layout(array, result, source)
        return array
