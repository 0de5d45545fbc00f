"""Holds what one attempt at tracing a region has learnt for the next."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from .layouts import Class, Slot


class Retry(BaseException):
    """Asks for the region to be traced again at once, with what this attempt has learnt."""


class StartsEarlier(BaseException):
    """Says that the region needs to make these objects, or to assign these variables, that its function has made."""

    def __init__(self, things: list[Any], names: frozenset[str] = frozenset()) -> None:
        self.things, self.names = things, names


@dataclass
class Knowledge:
    is_stale: bool = False  # this attempt has learnt something that makes its own statements wrong
    is_stuck: bool = False  # it cannot start earlier
    classes: dict[Hashable, Class] = field(default_factory=dict)  # of the containers that change, by where each is made
    imports: dict[int, tuple[Any, Class]] = field(default_factory=dict)  # containers from outside, by their ids
    outside: dict[int, tuple[Any, Class]] = field(default_factory=dict)  # those and all that are within them
    texts: dict[int, Any] = field(default_factory=dict)  # the codes of each text from outside, by its id
    growing: set[Hashable] = field(default_factory=set)  # the loops whose lists may change length under them
    # The functions that are invoked and not inlined, each with whether it must be; and those that could not be.
    routines: dict[CodeType, bool] = field(default_factory=dict)
    inlined: set[CodeType] = field(default_factory=set)
    signatures: dict[Hashable, dict[str, Slot]] = field(default_factory=dict)  # of those, and of calls of Python
    kinds: dict[tuple[Hashable, str], dict[Any, Any]] = field(default_factory=dict)  # of each loop's variables
    attributes: dict[tuple[int, str], tuple[Any, Class]] = field(default_factory=dict)  # assigned, with their owners
    by_value: dict[Any, bool] = field(default_factory=dict)  # whether objects of each shape are passed so
    float_sums: set[Hashable] = field(default_factory=set)
    irregular: set[ast.ListComp] = field(default_factory=set)  # the comprehensions that cannot fill an array
    settles: bool = False  # arrays are stored at each side exit, so that they can be handed over
    keeps_results: bool = False  # the arrays that it passes on are on the heap
    catches: bool = False  # it has a `try`
    called_back: dict[ast.expr, Any] = field(default_factory=dict)  # the expressions left to Python, each with why
    guesses: bool = True  # that a call of Python gives a float, until a run has shown what it gives
    library_statements: int = 0  # that all attempts have traced
    head: Any = None  # of a statement with a comprehension

    @property
    def has_heap(self) -> bool:
        return bool(self.imports or self.routines or any(cls.found().is_on_heap for cls in self.classes.values()))
