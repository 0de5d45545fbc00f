"""Traces a region's assignments of numbers to attributes.

Each lives in a list of one item. Each assignment also goes into the record, where Python finds it while the region
runs, and however it ends.
"""

from __future__ import annotations

import dataclasses
import inspect
from typing import Any, NamedTuple

from ..codegen.flow.ir import Emit
from ..lib.lists import List
from ..trace.region import Region
from ..trace.supervisor import Assignments
from .containers import LocalList
from .forms import are_numbers
from .knowledge import Retry
from .layouts import Class
from .outputs import Outputs
from .scalars import refuse
from .syntax import syntax_of


class Published(NamedTuple):
    """Describes an attribute whose values the region writes into its record."""

    owner: Any
    first_value: Any
    assignments: Assignments
    is_live: bool = False  # a loop assigns to it, and others can see that


Key = tuple[int, str]  # the id of an object, and the name of an attribute


def is_plain_attribute(target: Any, name: str) -> bool:
    """Says whether an assignment to the attribute only stores its value."""
    declared = inspect.getattr_static(type(target), name, None)
    has_room = inspect.ismemberdescriptor(declared) or (
        hasattr(target, "__dict__") and not inspect.isdatadescriptor(declared)
    )
    return has_room and inspect.getattr_static(type(target), "__setattr__") is object.__setattr__


def fields_of_dataclass(kind: Any, args: list[Any], kwargs: dict[str, Any]) -> dict[str, Any] | None:
    """Gives what the `__init__` that `dataclass` has written would assign. It has no source to trace."""
    code = getattr(kind.__init__, "__code__", None)
    if not (hasattr(kind, "__dataclass_fields__") and code) or syntax_of(code):
        return None
    given = dict(list(inspect.signature(kind.__init__).bind(None, *args, **kwargs).arguments.items())[1:])
    fields = dataclasses.fields(kind)
    defaults = {x.name: x.default for x in fields if x.init and type(x.default) in (int, float, bool, str, type(None))}
    is_plain = kind.__dataclass_params__.frozen or all(is_plain_attribute(object.__new__(kind), x.name) for x in fields)
    has_each = (given | defaults).keys() == {x.name for x in fields}
    if not (is_plain and has_each and "__dataclass_fields__" in vars(kind)):
        raise refuse(f"making this {kind.__name__}", "give each field a value")
    return {x.name: (defaults | given)[x.name] for x in fields}


class Attributes:
    def __init__(self, region: Region, assigned: dict[Key, tuple[Any, Class]]) -> None:
        self.region, self._assigned = region, assigned
        self.published: dict[Key, Published] = {}
        self._outputs: Outputs | None = None
        self._cells: dict[Key, LocalList] = {}

    def open(self, outputs: Outputs | None) -> None:
        """Gives each attribute its list. Without `outputs`, they are stored only once the region has ended."""
        self._outputs = outputs
        self.region.is_watched |= bool(self._assigned)  # an error must find the earlier stores made
        for key, (owner, cls) in self._assigned.items():
            first = getattr(owner, key[1])
            self._cells[key] = LocalList(self.region, cls, key[1], fixed_size=1)
            self._cells[key].append(first)
            if outputs:
                self.published[key] = Published(owner, first, Assignments(key[1], outputs.reserve(), [], True))

    def values(self, with_live: bool) -> list[tuple[Any, str, Any]]:
        keys = [key for key in self._cells if with_live or not (key in self.published and self.published[key].is_live)]
        return [(self._assigned[key][0], key[1], self._cells[key].at(0)) for key in keys]

    def _publish(self, key: Key, value: Any, is_sum: bool, is_live: bool) -> None:
        assert self._outputs
        owner, first, assignments, was_live = self.published[key]
        assignments.readers.append(self._outputs.reader(value))
        self.region.block.append(Emit(assignments.word, self.region.node_of(len(assignments.readers)), is_seen=is_live))
        assignments = assignments._replace(is_sum=assignments.is_sum and is_sum)
        self.published[key] = Published(owner, first, assignments, was_live or is_live)

    def get(self, owner: Any, name: str) -> Any:
        cell = self._cells.get((id(self.region.trace.capture.target_of(owner)[0]), name))
        if cell and self.region.is_in_routine:
            raise refuse("recursion that uses an attribute which it assigns", "keep it in a list of one item")
        return cell.at(0) if cell else getattr(owner, name)

    def set(self, owner: Any, name: str, value: Any, is_in_loop: bool, is_sum: bool = False) -> None:
        target, _ = self.region.trace.capture.target_of(owner)
        is_plain = is_plain_attribute(target, name)
        is_plain &= not self.region.trace.capture.has_copy_of(getattr(target, "__dict__", None))
        if target is owner or not is_plain or not are_numbers(value) or self.region.is_in_routine:
            raise refuse("this assignment to an attribute", "keep it in a variable during the loop")
        if cell := self._cells.get((id(target), name)):
            cell.put(0, value)
            if self._outputs:
                is_live = is_in_loop and self.region.trace.capture.is_outside(owner)
                self._publish((id(target), name), value, is_sum, is_live)
            return
        if not hasattr(owner, name):
            raise refuse("the first assignment to an attribute", "give it a value before the loop")
        self._assigned[id(target), name] = owner, Class(List, name)
        raise Retry
