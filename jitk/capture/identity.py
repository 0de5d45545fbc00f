"""Answers `is` for the objects that stand-ins and copies stand for, and guards the answer."""

from __future__ import annotations

import itertools
import operator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..replay.records import Constant, Item, Source
from ..trace.array import Array
from ..trace.number import Number
from .guardable import is_constant
from .inspection import class_behind
from .labelled import Labelled
from .proxy import is_proxy, state_of

if TYPE_CHECKING:
    from .membrane import Membrane


class Original(NamedTuple):
    real: Any
    source: Source | None


class Identity:
    def __init__(self, membrane: Membrane) -> None:
        self.membrane = membrane
        self._copies: dict[int, tuple[Any, Original]] = {}  # of tuples and slices, by the id of the copy
        self._equals: dict[int, list[Original]] = {}  # by id: the objects that are guarded only to be equal

    def close(self) -> None:
        self._copies.clear()
        self._equals.clear()

    def note_copy(self, copy: Any, real: Any, source: Source | None) -> None:
        if copy is not real:  # there is only one empty tuple
            self._copies[id(copy)] = copy, Original(real, source)

    def note_equal(self, value: Any, source: Source | None) -> None:
        self._equals.setdefault(id(value), []).append(Original(value, source))

    def original_of(self, copy: Any) -> Original | None:
        """The tuple or the slice from outside that this is a copy of."""
        return self._copies[id(copy)][1] if id(copy) in self._copies else None

    def are_same(self, a: Any, b: Any) -> bool:
        script, kind = self.membrane.trace.script, class_behind(a)
        if kind is not class_behind(b):
            return False  # types are always guarded
        if kind in (bool, np.bool_):
            return a is b or bool(a) == bool(b)  # each has only two objects
        if id(a) in self._equals or id(b) in self._equals:
            if a != b:
                return False  # as in each replay, since their values are guarded
            # One such object may have come in by several ways, and any of them may be the one that is asked about.
            firsts, seconds = ([Original(x, Constant(x)), *self._equals.get(id(x), ())] for x in (a, b))
            pairs = itertools.product(firsts[:1] if a is b else firsts, seconds)
        elif a is b:
            return True
        else:
            pairs = itertools.product([self._behind(a)], [self._behind(b)])
        for first, second in pairs:
            answer = first.real is second.real
            if first.source and second.source and {type(first.source), type(second.source)} != {Constant}:
                script.require_same(script.computed(operator.is_, _held(first.source), _held(second.source)), answer)
        return answer

    def _behind(self, value: Any) -> Original:
        """What the call made itself has no source: in no replay is it the same as anything else."""
        if type(value) is Number:
            return Original(value.concrete, value.source)
        if is_proxy(value):
            return Original(state_of(value).target, state_of(value).source)
        if issubclass(type(value), Array):
            self.membrane.compares_identity = True  # which guards that the arrays from outside stay distinct
            real = value.storage.memory if value.is_owner and not value.is_scalar else value.actual
            return Original(value if real is None else real, None)
        if type(value) is Labelled:
            self.membrane.compares_identity = True
            return Original(value if value._real is None else value._real, None)
        if shadow := self.membrane.shadows.get(id(value)):
            return Original(shadow.real, shadow.source)
        if original := self.original_of(value):
            return original
        return Original(value, Constant(value) if is_constant(value) or isinstance(value, type) else None)


def _held(source: Source) -> Source:
    """A replay would print a constant number or string as a literal, which is another object."""
    return Item(Constant([source.value]), Constant(0)) if type(source) is Constant else source
