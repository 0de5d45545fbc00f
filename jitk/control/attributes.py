"""Numbers in attributes that a region assigns to. Each lives in a list of one item, and is stored when that ends."""

from __future__ import annotations

import inspect
from typing import Any

from ..trace.region_arrays import Region
from .forms import are_numbers
from .lists import Kinds, Listed, Retry
from .scalars import refuse

# By the id of the object and the name: the object's proxy, and the types that the attribute takes.
Assigned = dict[tuple[int, str], tuple[Any, Kinds]]


class Attributes:
    def __init__(self, region: Region, assigned: Assigned) -> None:
        self.region, self._assigned = region, assigned
        self._cells: dict[tuple[int, str], Listed] = {}

    def open(self) -> None:
        self.region.is_watched |= bool(self._assigned)  # an error must find the earlier stores made
        for (number, name), (owner, kinds) in self._assigned.items():
            self._cells[number, name] = Listed(self.region, name, kinds, [getattr(owner, name)], is_fixed=True)

    def values(self) -> list[tuple[Any, str, Any]]:
        return [(self._assigned[key][0], key[1], cell.at(0)) for key, cell in self._cells.items()]

    def get(self, owner: Any, name: str) -> Any:
        cell = self._cells.get((id(self.region.trace.capture.target_of(owner)[0]), name))
        return cell.at(0) if cell else getattr(owner, name)

    def set(self, owner: Any, name: str, value: Any) -> None:
        target, _ = self.region.trace.capture.target_of(owner)
        declared = inspect.getattr_static(type(target), name, None)
        is_plain = inspect.getattr_static(type(target), "__setattr__") is object.__setattr__ and not isinstance(
            target, type
        )
        is_plain &= inspect.ismemberdescriptor(declared) or not inspect.isdatadescriptor(declared)
        if target is owner or not is_plain or not are_numbers(value):
            raise refuse("this assignment to an attribute", "keep it in a variable during the loop")
        if cell := self._cells.get((id(target), name)):
            return cell.put(0, value)
        if not hasattr(owner, name):
            raise refuse("the first assignment to an attribute", "give it a value before the loop")
        self._assigned[id(target), name] = owner, []
        raise Retry
