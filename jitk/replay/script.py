"""Collects the checks of a replay while a call is traced."""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextlib import AbstractContextManager
from itertools import dropwhile
from typing import Any

import numpy as np

from ..errors import Cause
from ..scoped import temporarily
from .records import Attribute, Bind, Check, Commit, Computed, Constant, Display, Guard, Item, Run, Source, Test

_NEVER_RAISE = (float, complex, operator.add, operator.sub, operator.mul, operator.neg)  # on numbers of 64 bits


class Script:
    """Collects a replay's checks. A value that no replay needs to find has the source None, as has all read from it."""

    def __init__(self) -> None:
        self.obstacle: Cause | None = None  # the first reason why the call cannot be replayed
        self.checks: dict[Check, None] = {}  # in order, up to the obstacle
        self.harmless: set[Source] = set()  # they raise nothing, or only what the plain function would raise there
        self.private: set[Source] = set()  # objects that each replay makes for itself
        self.is_trusting = False
        self.may_miss_late = False  # a run after the first effect has a check that can only miss
        self.makes_functions = False  # for a side exit, as the call made them before its loop
        self.is_committed = False  # a stage has had an effect that others can see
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
        """Gives a new object, whether or not the same call has been made before."""
        self.private.add(source := self.bound(Computed(function, *args)))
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
        if self.obstacle is None and not (self.is_trusting and isinstance(check, Guard)):
            self.checks[check] = None

    def add_stage(self, checks: list[Check], results: list[Source]) -> None:
        self._late |= dict.fromkeys(results, True)
        self.checks |= dict.fromkeys(checks)

    def commit(self) -> None:
        """Notes that the next stage has an effect that others can see."""
        if not self.is_committed:
            self.is_committed = True
            self._add(Commit())

    def taken_for_granted(self) -> AbstractContextManager[Any]:
        """Leaves out the guards that are asked for meanwhile, which are sure to hold."""
        return temporarily(self, "is_trusting", True)

    def is_late(self, source: Source) -> bool:
        waiting = [source]  # a chain of sources may be longer than Python's stack
        while source not in self._late:
            if unknown := [operand for operand in waiting[-1].operands if operand not in self._late]:
                waiting += unknown
            else:
                known = waiting.pop()
                self._late.setdefault(known, any(self._late[operand] for operand in known.operands))
        return self._late[source]

    def _must_wait(self, check: Check) -> bool:
        if isinstance(check, Run | Commit):
            return True
        return self.is_late(check.source) or (isinstance(check, Guard) and self.is_late(check.expected))

    def in_order(self, last: list[Check]) -> list[Check]:
        """Puts the checks that need no stage's results before all stages, so that a miss seldom wastes any work."""
        checks = [*self.checks, *last]
        return sorted(checks, key=self._must_wait) if any(self._late.values()) else checks

    def may_miss_after_commit(self) -> bool:
        """Says whether a check could fail after an effect. Such a script is never replayed, since nothing is undone."""
        if not self.is_committed:
            return False
        after = dropwhile(lambda check: not isinstance(check, Commit), self.in_order([]))
        return self.may_miss_late or any(map(self._may_miss, after))

    def _may_miss(self, check: Check) -> bool:
        if not isinstance(check, Bind):
            return isinstance(check, Guard)
        source = check.source
        return source not in self.harmless and not (isinstance(source, Computed) and source.function in _NEVER_RAISE)

    def early_checks(self, without: set[Source]) -> tuple[list[Check], set[Source]]:
        """Gives the checks that need no stage and none of these sources, and the sources that follow from these."""
        left_out, kept = set(without), []

        def is_left_out(source: Source) -> bool:
            return source in left_out or (Bind(source) not in self.checks and any(map(is_left_out, source.operands)))

        for check in (x for x in self.checks if isinstance(x, Bind | Guard) and not self._must_wait(x)):
            sources = [check.source, *(check.source.operands if isinstance(check, Bind) else [check.expected])]
            if not any(map(is_left_out, sources)):
                kept.append(check)
            elif isinstance(check, Bind):
                left_out.add(check.source)
        return [*kept], left_out

    def require(self, test: Test, source: Source | None, expected: Any) -> None:
        if source:
            self._add(Guard(test, source, expected if issubclass(type(expected), Source) else self.constant(expected)))

    def require_type(self, source: Source | None, kind: type) -> None:
        is_converted = isinstance(source, Computed) and source.function is kind and kind in (int, float, complex)
        if type(source) is not Constant and not is_converted:
            self.require(Test.TYPE, source, kind)

    def require_same(self, source: Source | None, value: Any) -> None:
        if source and type(source) is not Constant and self.is_replayable:
            self.checks.pop(Guard(Test.TYPE, source, self.constant(type(value))), None)
            self.require(Test.SAME, source, Constant(value) if type(value) is float else value)

    def require_alias(self, source: Source, first: Source) -> None:
        if source is not first:
            self.require(Test.SAME, source, first)

    def require_equal(self, source: Source | None, value: Any) -> None:
        """Guards a value whose type is guarded already. Equal values that can be told apart must print alike too."""
        if source and not _is_told_by_equality(value):
            self.require(Test.EQUAL, self.computed(repr, source), repr(value))
        if type(value) in (list, frozenset) or value == value:
            self.require(Test.EQUAL, source, value)


def _is_told_by_equality(value: Any) -> bool:
    """Says whether equal values are alike. That fails for 0.0 and -0.0, NaN, `[1]` and `[1.0]`, and dates."""
    if isinstance(value, float | np.floating):
        return bool(value) and value == value
    if isinstance(value, np.dtype):
        return value.names is None
    if type(value) is list:
        return all(type(item) is str for item in value)
    return isinstance(value, int | str | bytes | np.bool_) or (
        isinstance(value, np.integer) and value.dtype.kind != "m"
    )
