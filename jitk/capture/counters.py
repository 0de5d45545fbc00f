"""Keeps what other threads add to a shared counter, as in `self.calls += 1`.

A call reads the counter when it begins and stores it when it ends, and other threads run in between. So a sum that is
stored where its first term came from is worked out anew as it is stored, from what is there by then.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from ..replay.records import Attribute, Computed, Constant, Item, Source
from ..trace.number import Number, plain

_Step = tuple[Callable[[Any, Any], Any], Any]  # `operator.add` or `operator.sub`, and its second operand


def _is_same_place(first: Source, second: Source) -> bool:
    if isinstance(first, Constant) and isinstance(second, Constant):
        return first.value is second.value or (type(first.value) in (int, str) and first.value == second.value)
    if first is second or type(first) is not type(second) or type(first) not in (Item, Attribute):
        return first is second
    has_same_name = getattr(first, "name", "") == getattr(second, "name", "")
    return has_same_name and all(map(_is_same_place, first.operands, second.operands))


def _steps(value: Any, place: Source) -> list[_Step]:
    """Gives what has been added to the place's own number to get this value; nothing if it is no such sum."""
    steps = []
    while type(value) is Number and value.made_by[:1] in ((operator.add,), (operator.sub,)):
        function, value, term = value.made_by
        steps.append((function, term))
    return steps[::-1] if type(value) is Number and _is_same_place(value.source, place) else []


def summed_anew(value: Any, place: Source, express: Callable[[Any], Source]) -> Source | None:
    """Gives the source with which a replay stores a counter; None if the value is no counter."""
    steps = _steps(value, place)
    return reduce(lambda total, step: Computed(step[0], total, express(step[1])), steps, place) if steps else None


def caught_up(value: Any, place: Source, present: Any) -> Any:
    """Gives what a traced call stores in a place that now holds `present`."""
    steps = _steps(value, place) if type(present) is type(plain(value)) else []
    return reduce(lambda total, step: step[0](total, plain(step[1])), steps, present) if steps else value
