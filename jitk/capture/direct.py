"""Calls of NumPy's and SciPy's own code that a replay makes too, between two of its programs.

Such a function's result follows from its arguments, and it changes nothing that cannot be put back. So a replay may
make the call, find a result of another shape or an error, and leave the whole to a new trace.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from ..codegen.graph.names import UNNAMED, assigned_at
from ..codegen.graph.sizes import Size
from ..numpy_api.operands import is_array
from ..numpy_api.registry import LEFT_TO_NUMPY
from ..replay.records import Attribute, Bind, Computed, Constant, Display, Save, Source, Test
from ..trace.array import Array
from ..trace.finding import source_of
from ..trace.memory import is_supported
from ..trace.number import Number, is_number, is_stand_in, plain
from ..trace.stages import Found, run_pending, saved
from .effects import Effect, effect_on_arrays, is_random_source, names_the_clock
from .guardable import is_constant
from .provenance import name_of
from .proxy import is_proxy, state_of
from .quicker import quicker

if TYPE_CHECKING:
    from .membrane import Membrane

_MOST_RESULTS = 32
_DEEPEST = 8
_SAVED_PER_ELEMENT = 0.005  # microseconds, by a quicker way
# The length of what these return depends on the data, so it is a symbol from the first call on.
_SIZED_BY_DATA = """argwhere bincount compress delete extract flatnonzero getitem intersect1d nonzero repeat setdiff1d
    setxor1d union1d unique unique_all unique_counts unique_inverse unique_values where""".split()  # noqa: SIM905


class NotRepeatable(Exception):
    """Nothing has changed, and the call is to be made as a foreign one."""

    def __init__(self, has_raised: bool = False) -> None:
        self.has_raised = has_raised


def leaves(value: Any, depth: int = 0) -> Iterator[Any]:
    kind = type(value)
    if kind in (tuple, list, slice) and depth < _DEEPEST:
        for item in (value.start, value.stop, value.step) if kind is slice else value:
            yield from leaves(item, depth + 1)
    else:
        yield value


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is slice:
        return slice(*mapped(function, (value.start, value.stop, value.step)))
    return type(value)([mapped(function, item) for item in value]) if type(value) in (tuple, list) else function(value)


def has_plain_arguments(given: tuple[Any, ...]) -> bool:
    is_plain = all(is_array(x) or is_stand_in(x) or (type(x) is not tuple and is_constant(x)) for x in leaves(given))
    return is_plain and not names_the_clock(given)


def written_by(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Array]:
    changes_first = effect_on_arrays(function) is Effect.WRITES or any(
        name.startswith("overwrite") and kwargs[name] for name in kwargs
    )
    targets = kwargs.get("out"), args[:changes_first], args[1:2] * (function.__name__ == "shuffle")
    return [x for x in leaves(targets) if is_array(x) and not x.is_scalar]


def free_axis_of(function: Any) -> int | None:
    """That of its result whose extent depends on the data."""
    if type(function) is FunctionType and function in LEFT_TO_NUMPY:
        return LEFT_TO_NUMPY[function]
    return 0 if function.__name__ in _SIZED_BY_DATA else None


def is_direct(membrane: Membrane, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    trace, effect, given = membrane.trace, effect_on_arrays(function), (*args, *kwargs.values())
    if effect is Effect.DRAWS and args and is_proxy(args[0]) and is_random_source(state_of(args[0]).target):
        given = given[1:]
    elif effect not in (Effect.PURE, Effect.WRITES):
        return False
    if membrane.may_trap and {"call", "log", "print"} & {*np.geterr().values()}:
        return False
    return has_plain_arguments(given) and trace.takes_stages and not (trace.tape and written_by(function, args, kwargs))


class DirectCall:
    def __init__(self, membrane: Membrane, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.membrane, self.trace = membrane, membrane.trace
        self.function, self.args, self.kwargs = function, args, kwargs
        self.arrays: list[Any] = [x for x in leaves((*args, *kwargs.values())) if is_array(x)]
        self.written: list[Any] = written_by(function, args, kwargs)
        self.generators = list(filter(is_proxy, args[:1]))
        self._passed: dict[int, tuple[Array, Found]] = {}  # by the id of the stand-in

    def run(self) -> Any:
        trace = self.trace
        for array in self.arrays:
            array.storage  # noqa: B018 - works out a selection or a sorted array
        run_pending(trace)
        self._check()
        if trace.tape and self.generators:
            trace.tape.note_effect(name_of(self.function))
        sources = self._source(self.args), Display(dict, *map(self._source, chain(*self.kwargs.items())))
        args, named = mapped(self._real, (self.args, tuple(self.kwargs.values())))
        kwargs = dict(zip(self.kwargs, named, strict=True))
        result = self._result(args, kwargs)
        function = quicker(self.function, args, kwargs)
        is_quicker = function is not self.function
        if self.membrane.may_trap:
            function = np.errstate(**np.geterr())(function)
        if recording := trace.runner.backend.recording:
            function = recording.timed(function, (name_of(self.function), trace.graph.origin))
        call = Computed(self.membrane.caller(), Constant(function), *sources)
        trace.sizes.add_guards()
        trace.script.add_stage([*self._saves(), Bind(call)], [call])
        trace.has_written |= any(not array.storage.is_private for array in self.written)
        trace.ledger.direct_calls += 1
        trace.ledger.saved += (
            _SAVED_PER_ELEMENT * np.size(result[0] if isinstance(result, tuple) else result) * is_quicker
        )
        return self._entered(result, call)

    def _check(self) -> None:
        trace = self.trace
        is_found = all(x.storage.source for x in self.arrays) and all(state_of(x).source for x in self.generators)
        may_be_written = all(x.is_writeable and not trace.arrays.is_shared(x.storage) for x in self.written)
        if not (trace.script.is_replayable and is_found and may_be_written):
            raise NotRepeatable

    def _source(self, value: Any) -> Source:
        trace, kind = self.trace, type(value)
        if kind is slice:
            return Computed(slice, *map(self._source, (value.start, value.stop, value.step)))
        if kind in (tuple, list):
            return Display(kind, *map(self._source, value))
        if is_array(value):
            if id(value) not in self._passed:
                self._passed[id(value)] = value, Found(self._lent(value), self._find(value))
            return self._passed[id(value)][1].source
        if is_proxy(value):
            return state_of(value).source or Constant(None)
        return value.source if kind is Number else trace.sizes.source(value) if kind is Size else Constant(value)

    def _find(self, array: Array) -> Source:
        assert array.storage.source
        return source_of(array, array.storage.source, self.trace.script.bound)

    def _lent(self, array: Array) -> Any:
        """A write that nobody expected, through an `out` given by position for one, then shows as an error."""
        real = self.trace.arrays.real(array)
        if isinstance(real, np.ndarray) and not any(array is target for target in self.written):
            real = real.view()
            real.flags.writeable = False
        return real

    def _real(self, value: Any) -> Any:
        if is_array(value):
            return self._passed[id(value)][1].value
        return state_of(value).target if is_proxy(value) else plain(value) if is_stand_in(value) else value

    def _result(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        rewind, put_back = saved(*map(self._real, self.generators)), saved(*map(self._real, self.written))
        try:
            result = self.membrane.caller()(self.function, args, kwargs)
        except Exception as error:
            rewind()
            put_back()
            raise NotRepeatable(has_raised="read-only" not in str(error)) from None
        if not self._is_new(result):
            rewind()
            put_back()
            raise NotRepeatable
        self.trace.undo += [rewind] * len(self.generators)
        for array in self.written:
            array.storage.is_written = True
        return result

    def _saves(self) -> list[Save]:
        script = self.trace.script
        visible = [*self.generators, *(array for array in self.written if not array.storage.is_private)]
        for array in (x for x in visible if is_array(x)):
            script.require_same(Attribute(Attribute(array.storage.source, "flags"), "writeable"), True)
        sources = [source for source in map(self._source, visible) if source not in script.needs_no_saving]
        script.needs_no_saving.update(sources)
        self.trace.ledger.saves += len(sources)
        return [Save(Computed(saved, *sources), True)] if sources else []

    def _argument(self, result: Any) -> tuple[Array, Found] | None:
        is_whole = isinstance(result, np.ndarray)
        return next((entry for entry in self._passed.values() if is_whole and entry[1].value is result), None)

    def _is_new(self, result: Any) -> bool:
        """Whether guards can cover it, and it is no view of an argument."""
        if isinstance(result, tuple | list):
            return len(result) <= _MOST_RESULTS and all(map(self._is_new, result))
        if type(result) is not np.ndarray or self._argument(result):
            return (
                result is None or type(result) in (bool, np.bool_) or is_number(result) or bool(self._argument(result))
            )
        given = (found.value for _, found in self._passed.values() if isinstance(found.value, np.ndarray))
        is_view = not result.flags.writeable or any(np.may_share_memory(result, array) for array in given)
        return is_supported(result.dtype) and not is_view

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
        with trace.sizes.freeing(free_axis_of(self.function)):
            array = trace.arrays.adopt(result, source, name)
        array.storage.is_private = True
        self.membrane.require_layout(array, result, source)
        return array
