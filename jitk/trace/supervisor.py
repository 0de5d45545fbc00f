"""Does Python's part in a region that others can watch, or that may take a side exit.

The region calls a visitor every few milliseconds. That stores the attributes which the loop has assigned, and tells the
loop to leave if another thread has changed what the call has read. The region calls it once more at a side exit.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, NoReturn, Protocol

from ..backend.stats import Stats
from ..codegen.flow.record import EXIT_WORD, LEAVE_WORD, VISITOR_WORD
from ..replay.printer import build_replay
from ..replay.records import Check, Display, Replay, Return, Source
from .memory import Real


class Resumable(Protocol):
    """Stands for a point from which Python can go on."""

    def copy_memory(self, record: Real, inputs: Sequence[Real]) -> Any: ...
    def finish(self, given: Any, outer: Sequence[Any], with_tail: bool, inner: Any) -> tuple[bool, Any]: ...


class Assignments(NamedTuple):
    """Describes a region's assignments to one attribute. A word of the record says which was last, counting from 1."""

    name: str
    word: int
    readers: list[Callable[[Real, Sequence[Real]], Any]]
    is_sum: bool  # each of them adds to it

    def take(self, record: Real) -> list[Any]:
        """Gives the value in a list, unless nothing has been assigned since it was last taken."""
        number, record[self.word] = record.item(self.word), 0
        return [self.readers[number - 1](record, ())] if number else []


class Left(NamedTuple):
    """Takes the place of a run's status if the region took a side exit."""

    number: int
    record: Real
    given: Any
    inner: Left | Callable[[], Any] | None  # the routine that left before it, or the outcome of a call back


def _raise(error: BaseException) -> NoReturn:
    raise error


def _outcome_of(call: Callable[[], Any]) -> Callable[[], Any]:
    """Makes the call now, and gives a function that returns or raises as that did."""
    try:
        result = call()
    except BaseException as error:
        return partial(_raise, error)
    return lambda: result


class Supervisor:
    def __init__(self, exits: list[Resumable], live: list[Assignments], late: list[Assignments], stats: Stats) -> None:
        """Takes the `live` attributes, stored as the region runs, and the `late`, stored here only at a side exit."""
        self.exits, self.live, self.late, self.stats = exits, live, late, stats
        self.answers: list[Any] = []  # to its calls back
        self.guards: list[Check] | None = None  # on all that the call has read, if the region watches for changes
        self.numbers: list[Source] = []  # those that it has been given

    @cached_property
    def look(self) -> Replay:
        """Gives the region's numbers as they would be now, or a miss."""
        return build_replay(self.guards or [], [Return(Display(tuple, *self.numbers))])

    def run(
        self, run: Callable[..., int], outside: tuple[Any, ...], table: Any, parameters: bytes, *arrays: Any
    ) -> Any:
        visitor = _Visitor(self, arrays, outside)
        arrays[-1][VISITOR_WORD] = id(visitor)
        calls = self._calls_for(visitor) if self.answers else ()
        try:
            status = run(table, parameters, *arrays)
        finally:
            if self.live:
                visitor.store()
            del calls
        return visitor.left or status

    def _calls_for(self, visitor: _Visitor) -> list[Any]:
        """Gives the functions that this run calls back. The region has only their addresses."""
        (*inputs, record), outer = visitor.arrays, visitor.outside[5]
        calls = [answer.prepared(visitor, record, inputs, own) for answer, own in zip(self.answers, outer, strict=True)]
        record[[answer.callable_word for answer in self.answers]] = list(map(id, calls))
        return calls

    def finish(self, left: Left, outer: Sequence[Any], owners: Sequence[Any], with_tail: bool) -> tuple[bool, Any]:
        """Lets Python go on from the side exit. `outer` has the objects that each of the exits needs."""
        self.stats.note_numpy()
        for assignments, owner in zip(self.late, owners, strict=True):
            for value in assignments.take(left.record):
                object.__setattr__(owner, assignments.name, value)
        chain, inner = [left], left.inner
        while isinstance(inner, Left):
            chain.append(inner)
            inner = inner.inner
        for own in reversed(chain[1:]):  # one at a time, since there may be as many as Python's limit allows
            finish = partial(self.exits[own.number].finish, own.given, outer[own.number], True, inner)
            inner = _outcome_of(lambda: finish()[1])  # noqa: B023
        return self.exits[left.number].finish(left.given, outer[left.number], with_tail, inner)


class _Visitor:
    """Answers the calls of one run of the region. Most runs make none, so it is made with as little work as can be."""

    is_disturbed = False  # another thread has assigned to one of the attributes
    left: Left | None = None
    outcome: Callable[[], Any] | None = None  # of the call back at which the region is leaving

    def __init__(self, supervisor: Supervisor, arrays: Sequence[Real], outside: tuple[Any, ...]) -> None:
        """Takes in `outside` the attributes' owners and values, its numbers, the call's arguments, and callees."""
        self.supervisor, self.arrays, self.outside = supervisor, arrays, outside
        self.ours = outside[1]  # each attribute as the region last had it

    def __call__(self) -> None:
        supervisor, (*inputs, record) = self.supervisor, self.arrays
        self.store()
        if not supervisor.exits:
            record[EXIT_WORD] = 0  # the call begins again
        if number := int(record[EXIT_WORD]):
            self.left = Left(
                number - 1, record, supervisor.exits[number - 1].copy_memory(record, inputs), self.left or self.outcome
            )
        elif supervisor.guards is not None:
            record[LEAVE_WORD] = self.has_changed()

    def has_changed(self) -> bool:
        """Says whether something that the call has read is no longer as it was."""
        numbers, now = self.outside[2], self.supervisor.look(*self.outside[3:5])
        # Two NaNs are unequal, but print alike.
        return self.is_disturbed or (now != numbers and repr(now) != repr(numbers))

    def note_outcome(self, result: Any, error: BaseException | None) -> None:
        self.outcome = partial(_raise, error) if error else lambda: result

    def store(self) -> None:
        ours = list(self.ours)
        for at, assignments in enumerate(self.supervisor.live):
            owner, before = self.outside[0][at], ours[at]
            present = getattr(owner, assignments.name, before)
            for value in assignments.take(self.arrays[-1]):
                # What another thread has added to a counter stays.
                is_shared = assignments.is_sum and present is not before
                object.__setattr__(owner, assignments.name, present + (value - before) if is_shared else value)
                ours[at] = value
            self.is_disturbed |= present is not before
        self.ours = ours
