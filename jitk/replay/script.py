"""Collects the checks of a replay while a call is traced."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import Cause
from .records import Attribute, Bind, Check, Computed, Constant, Display, Guard, Item, Run, Save, Source, Test


class Script:
    """A source of None is a value that no replay needs to find. What is read from it has none either."""

    def __init__(self) -> None:
        self.obstacle: Cause | None = None  # the first reason why the call cannot be replayed
        self.checks: dict[Check, None] = {}  # in order, up to the obstacle
        self.harmless: set[Source] = set()  # they raise nothing
        self.needs_no_saving: set[Source] = set()  # the replay has made these objects, or has saved them already
        self._late: dict[Source, bool] = {}  # whether each waits for a stage
        self._constants: dict[Any, Constant] = {}
        self._bound: dict[tuple[Any, ...], Source] = {}

    @property
    def is_replayable(self) -> bool:
        return self.obstacle is None

    def constant(self, value: Any) -> Constant:
        kind = type(value)
        key = (kind, value) if kind in (int, str) else value.hex() if kind is float else id(value)
        if key not in self._constants:
            self._constants[key] = Constant(value)
        return self._constants[key]

    def item(self, container: Source | None, key: Any) -> Source | None:
        return container and self._bind(Item, container, self.constant(key))

    def attribute(self, owner: Source | None, name: str) -> Source | None:
        return owner and self._bind(Attribute, owner, name)

    def computed(self, function: Callable[..., Any], *args: Source) -> Source:
        return self._bind(Computed, function, *args)

    def fresh(self, function: Callable[..., Any], *args: Source) -> Source:
        """A new object, whether or not the same call has been made before."""
        self.needs_no_saving.add(source := self.bound(Computed(function, *args)))
        return source

    def bound(self, source: Source) -> Source:
        self._add(Bind(source))
        return source

    def display(self, kind: type, *items: Source) -> Source:
        return self._bind(Display, kind, *items)

    def _bind(self, kind: type[Source], *fields: Any) -> Source:
        key = kind, *fields
        if key not in self._bound:
            self._bound[key] = kind(*fields)
            self._add(Bind(self._bound[key]))
        return self._bound[key]

    def _add(self, check: Check) -> None:
        if self.obstacle is None:
            self.checks[check] = None

    def add_stage(self, checks: list[Check], results: list[Source]) -> None:
        self._late |= dict.fromkeys(results, True)
        self.checks |= dict.fromkeys(checks)

    def is_late(self, source: Source) -> bool:
        if source not in self._late:
            self._late[source] = any(map(self.is_late, source.operands))
        return self._late[source]

    def in_order(self, last: list[Check], ends_in_a_run: bool) -> list[Check]:
        """What needs no stage's results comes before them all, so that a miss seldom has anything to undo."""
        if not any(self._late.values()):
            return [*self.checks, *last]
        early: list[Check] = []
        late: list[Check] = []
        for check in [*self.checks, *last]:
            sources = (check.source, check.expected) if isinstance(check, Guard) else check[:1]
            (late if isinstance(check, Run | Save) or any(map(self.is_late, sources)) else early).append(check)
        kept: list[Check] = []
        may_miss, misses_after_run = ends_in_a_run, False
        for check in reversed(late):
            if isinstance(check, Run):
                misses_after_run = may_miss
            kept += [check] * (not isinstance(check, Save) or check.is_needed or misses_after_run)
            may_miss |= not (isinstance(check, Bind) and check.source in self.harmless)
        return [*early, *reversed(kept)]

    def require(self, test: Test, source: Source | None, expected: Any) -> None:
        if source:
            self._add(Guard(test, source, expected if issubclass(type(expected), Source) else self.constant(expected)))

    def require_type(self, source: Source | None, kind: type) -> None:
        if type(source) is not Constant:
            self.require(Test.TYPE, source, kind)

    def require_same(self, source: Source | None, value: Any) -> None:
        if source and type(source) is not Constant and self.is_replayable:
            self.checks.pop(Guard(Test.TYPE, source, self.constant(type(value))), None)
            self.require(Test.SAME, source, Constant(value) if type(value) is float else value)

    def require_alias(self, source: Source, first: Source) -> None:
        if source is not first:
            self.require(Test.SAME, source, first)

    def require_equal(self, source: Source | None, value: Any) -> None:
        """The type is guarded already. Where equal values can still be told apart, they must print alike too."""
        if source and not _is_told_by_equality(value):
            self.require(Test.EQUAL, self.computed(repr, source), repr(value))
        if type(value) in (list, frozenset) or value == value:
            self.require(Test.EQUAL, source, value)


def _is_told_by_equality(value: Any) -> bool:
    """Not so 0.0 and -0.0, NaN, `[1]` and `[1.0]`, or a day and its first second."""
    if isinstance(value, float | np.floating):
        return bool(value) and value == value
    if isinstance(value, np.dtype):
        return value.names is None
    if type(value) is list:
        return all(type(item) is str for item in value)
    return isinstance(value, int | str | bytes | np.bool_) or (
        isinstance(value, np.integer) and value.dtype.kind != "m"
    )
