"""Makes variables of the attributes and the items that a region assigns in objects of the call's own.

    for _ in range(n):                      u = self.u
        self.u = self.u + f(self.u)    =>   for _ in range(n): u = u + f(u)
                                            self.u = u

The objects stay Python's, with stand-ins in them, so that any code can read them. Each path has a `State` of them,
which is put back in them when the tracer turns to that path.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..instances import attributes_of
from ..trace.region import Region
from .scalars import UNBOUND

Contents = dict[Any, Any]


class Field(NamedTuple):
    owner: int  # its id
    key: str | int

    @property
    def label(self) -> str:
        return self.key if type(self.key) is str and self.key.isidentifier() else "item"


class State(NamedTuple):
    made: frozenset[int] = frozenset()  # the ids of the objects that the path has made
    values: dict[Field, Any] = {}  # noqa: RUF012 - it is never changed


def store(target: Any, key: Any, value: Any) -> None:
    """Assigns an item or an attribute, with none of the object's own code."""
    if type(target) in (dict, list):
        target[key] = value
    elif value is not UNBOUND:
        object.__setattr__(target, key, value)
    elif key in attributes_of(target):
        object.__delattr__(target, key)


class Fields:
    def __init__(self, region: Region) -> None:
        region.trace.scaffolding.add(self)
        self.region, self._made = region, frozenset[int]()
        self._all_made: dict[int, Any] = {}
        self._tracked: dict[int, tuple[Any, Contents]] = {}  # each with what it held until its paths differed

    def _target(self, owner: Any) -> Any:
        return self.region.trace.capture.target_of(owner)[0]

    def contents(self, owner: Any) -> Contents:
        if type(owner) in (dict, list):
            return dict(owner if type(owner) is dict else enumerate(owner))
        return attributes_of(self._target(owner))

    def note_made(self, owner: Any) -> None:
        self._all_made[id(owner)] = owner
        self._made |= {id(owner)}

    def is_tracked(self, owner: Any) -> bool:
        return id(owner) in self._tracked

    @property
    def has_any(self) -> bool:
        return bool(self._tracked)

    def assign(self, owner: Any, key: Any, value: Any) -> None:
        """Assigns a field on the present path alone."""
        self._tracked.setdefault(id(owner), (owner, self.contents(owner)))
        store(self._target(owner), key, value)

    # States

    def now(self) -> State:
        pairs = ((key, self.contents(owner)) for key, (owner, _) in self._tracked.items())
        return State(self._made, {Field(key, name): value for key, own in pairs for name, value in own.items()})

    def value_in(self, state: State, field: Field) -> Any:
        return state.values.get(field, self._tracked[field.owner][1].get(field.key, UNBOUND))

    def restore(self, state: State) -> None:
        self._made, present = state.made, self.now().values
        for field in {**present, **state.values}:
            if self._exists(field.owner, state):
                store(self._target(self._tracked[field.owner][0]), field.key, self.value_in(state, field))

    def _exists(self, owner: int, state: State) -> bool:
        return owner in state.made or owner not in self._all_made

    def shared_by(self, states: Sequence[State]) -> Iterator[Field]:
        """Yields the fields of the objects that exist on all these paths."""
        for field in dict.fromkeys(field for state in states for field in state.values):
            if all(self._exists(field.owner, state) for state in states):
                yield field

    def changes_to_older(self) -> list[tuple[Any, Any, Any]]:
        """Lists the owner, the key and the value of each field that has changed in an object from before the region."""
        values, older = self.now().values, self._tracked.keys() - self._all_made.keys()
        return [
            (self._tracked[field.owner][0], field.key, value)
            for field, value in values.items()
            if field.owner in older and value is not self.value_in(State(), field)
        ]

    @property
    def has_older(self) -> bool:
        return not self._tracked.keys() <= self._all_made.keys()
