"""Answers `is` for the objects that stand-ins and copies stand for, and guards the answer."""

from __future__ import annotations

import itertools
import operator
from typing import Any

import numpy as np

from ..codegen.graph.sizes import Size
from ..replay.records import Constant, Item, Source
from ..trace.array import Array
from ..trace.compound import Compound, structure_of
from ..trace.number import Number
from ..trace.unmodelled import Part
from .guardable import is_constant
from .membrane import Membrane
from .outside import Original
from .proxy import is_proxy, state_of

STAND_INS = (Array, Number, Compound, Part)


def class_behind(value: Any) -> type:
    """Gives the type of the object that `value` stands for, or its own."""
    if is_proxy(value):
        return type(state_of(value).target)
    return value.__class__ if issubclass(type(value), (*STAND_INS, Size)) else type(value)


def are_same(membrane: Membrane, a: Any, b: Any) -> bool:
    script, kind = membrane.trace.script, class_behind(a)
    if kind is not class_behind(b):
        return False  # types are always guarded
    if kind in (bool, np.bool_):
        return a is b or bool(a) == bool(b)  # each has only two objects
    if id(a) in membrane.equals or id(b) in membrane.equals:
        if a != b:
            return False  # as in each replay, since their values are guarded
        # One such object may have come in by several ways, and any of them may be the one that is asked about.
        firsts, seconds = ([Original(x, Constant(x)), *membrane.equals.get(id(x), ())] for x in (a, b))
        pairs = itertools.product(firsts[:1] if a is b else firsts, seconds)
    elif a is b:
        return True
    else:
        pairs = itertools.product([_behind(membrane, a)], [_behind(membrane, b)])
    for first, second in pairs:
        answer = first.real is second.real
        if first.source and second.source and {type(first.source), type(second.source)} != {Constant}:
            script.require_same(script.computed(operator.is_, _held(first.source), _held(second.source)), answer)
    return answer


def _behind(membrane: Membrane, value: Any) -> Original:
    """Gives the object that the value stands for. What the call made has no source, as it is new in each replay."""
    if type(value) is Number:
        return Original(value.concrete, value.source)
    if is_proxy(value):
        return Original(state_of(value).target, state_of(value).source)
    if issubclass(type(value), Array):
        membrane.compares_identity = True  # which guards that the arrays from outside stay distinct
        real = value.storage.memory if value.is_owner and not value.is_scalar else value.actual
        return Original(value if real is None else real, None)
    if type(value) is Compound:
        membrane.compares_identity = True
        return Original(given.value if (given := structure_of(value).given) else value, None)
    if original := membrane.stores.original_of(value):
        return original
    return Original(value, Constant(value) if is_constant(value) or isinstance(value, type) else None)


def _held(source: Source) -> Source:
    """Keeps a constant in a list, since a replay would print a number or string as a literal, another object."""
    return Item(Constant([source.value]), Constant(0)) if type(source) is Constant else source
