"""Passes a small dictionary, list or instance on by its values, as a tuple is, where nobody could tell.

    for _ in range(n):                                      s, i = state["S"], state["I"]
        state = {"S": f(state), "I": g(state)}      =>      for _ in range(n): s, i = f(s, i), g(s, i)

The object and its copy must then never change, and must go to no second place. If the region turns out to do either,
it is traced again, and objects of that shape keep their identity: containers on the heap, and instances not at all.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..codegen.graph import ops
from ..instances import instance_with
from ..numpy_api.operands import is_array
from ..trace.region import Region
from .composites import Composite, Modelled, Recipe
from .fields import Fields
from .frames import VALUE
from .scalars import UNBOUND, Variant, options_of, refuse

if TYPE_CHECKING:
    from .knowledge import Knowledge

_MOST_VALUES = 32
_MOST_RETREATS = 3  # each costs an attempt


@dataclass(frozen=True)
class Shape(Recipe):
    """Names a class and its keys. In a variable, a last part says which object from before the region it is, if any."""

    keys: tuple[Any, ...]
    is_in_variable: bool = False

    def real(self, *parts: Any) -> Any:
        contents = dict(zip(self.keys, parts, strict=False))
        if self.kind in (dict, list):
            return contents if self.kind is dict else [*contents.values()]
        return instance_with(self.kind, {name: value for name, value in contents.items() if value is not UNBOUND})

    def traced(self, region: Region, parts: Iterable[Any]) -> Any:
        return region.heap.by_value.copy_from(self, list(parts))


class Original(Modelled):
    """Marks an object from before the region, which a variable holds until a loop first assigns to it."""

    kind = object

    def __init__(self, value: Any) -> None:
        self.value = value


@dataclass
class _Passed:
    value: Any
    shape: Shape
    destination: Hashable  # None while a copy is the result of an expression
    is_copy: bool = False
    origin: Any = None  # None, an `Original`, or a variant of those


class ByValue:
    def __init__(self, region: Region, fields: Fields, knowledge: Knowledge) -> None:
        region.trace.scaffolding.add(self)
        self.region, self.fields, self.knowledge = region, fields, knowledge
        self._passed: dict[int, _Passed] = {}

    def shape_of(self, value: Any) -> Shape | None:
        """Gives the shape of an object of the call's own, if that may be passed by value."""
        capture, knowledge = self.region.trace.capture, self.knowledge
        kind = type(target := capture.target_of(value)[0])
        is_instance = target is not value and not (capture.is_outside(value) or isinstance(target, tuple))
        if not (is_instance or type(value) in (dict, list)) or not self.region.heap.is_available:
            return None
        contents = self.fields.contents(value)
        suits = all(map(_holds_array, value)) if kind is list else all(type(key) is str for key in contents)
        shape, retreats = Shape(kind, tuple(contents)), [*knowledge.by_value.values()].count(False)
        is_allowed = knowledge.by_value.get(shape, retreats < _MOST_RETREATS)
        return shape if suits and is_allowed and 0 < len(contents) <= _MOST_VALUES else None

    # Going in

    def for_variable(self, value: Any, name: Hashable) -> Any:
        """Gives the composite that a variable holds in place of the object, or else the object."""
        heap, known = self.region.heap, self.knowledge.by_value
        if not (shape := self.shape_of(value)) or not (id(value) in heap.own or shape in known):
            return value
        if shape not in known:  # the variable may have begun with an older object of this shape
            known[shape] = True
            heap.learnt()
        origin = None if heap.has_made(value) or heap.is_only_name(name, value) else Original(value)
        passed = self._passed.setdefault(id(value), _Passed(value, shape, None, origin=origin))
        if self.fields.is_tracked(value) or passed.destination not in (None, name):
            self.retreat(shape)
        passed.destination = name
        parts = *self.fields.contents(value).values(), passed.origin
        return Composite(self.region, Shape(shape.kind, shape.keys, True), parts)

    def for_slot(self, value: Any, is_first: bool) -> Any:
        """Gives the composite that a container holds in place of a new object. A store asks more than once."""
        heap = self.region.heap
        if type(value) is list or not heap.has_made(value) or not (shape := self.shape_of(value)):
            return value
        if is_first and (id(value) in self._passed or self.fields.is_tracked(value) or not heap.is_of_this_path(value)):
            self.retreat(shape)
        self._passed.setdefault(id(value), _Passed(value, shape, object()))
        return Composite(self.region, shape, tuple(self.fields.contents(value).values()))

    # Coming out

    def copy_from(self, recipe: Shape, parts: list[Any]) -> Any:
        made, shape = recipe.real(*parts), Shape(recipe.kind, recipe.keys)
        made = made if recipe.kind in (dict, list) else self.region.trace.capture.adopt(made)
        self.region.heap.note_own(made, ("copy", shape), -1)
        origin = parts[-1] if recipe.is_in_variable else None
        self._passed[id(made)] = _Passed(made, shape, object(), recipe.is_in_variable, origin)
        return made

    def note_holder(self, value: Any, name: Hashable) -> None:
        """Notes which variable has this value, if it is a copy that has just come out of that variable's locals."""
        for option in options_of(value):
            if passed := self._passed.get(id(option)):
                passed.destination = passed.destination if not passed.is_copy else None if name == VALUE else name

    def origin_of(self, value: Any) -> Any:
        return self._passed[id(value)].origin if id(value) in self._passed else None

    # What would tell

    def retreat(self, shape: Shape) -> None:
        self.knowledge.by_value[Shape(shape.kind, shape.keys)] = False
        self.region.heap.learnt()

    def note_identity_matters(self, value: Any) -> None:
        """Notes that the object is about to be changed, compared by identity, or put on the heap."""
        if passed := self._passed.get(id(value)):
            if self.region.is_in_tail:  # which then stays out of the region, and gets the object itself
                raise refuse("this use of an object")
            self.retreat(passed.shape)

    def note_leaving(self, value: Any) -> None:
        """Notes that Python is about to get an object with these values, which must be the only one."""
        if not (passed := self._passed.get(id(value))):
            return
        if not passed.is_copy:
            self.retreat(passed.shape)
        elif type(passed.origin) is Variant and None in passed.origin.options:
            self.region.require(self.region.op(ops.EQUAL, passed.origin.tag, passed.origin.options.index(None)))
        elif passed.origin is not None:
            self.retreat(passed.shape)


def _holds_array(value: Any) -> bool:
    if type(value) in (tuple, dict):
        return any(map(_holds_array, value.values() if type(value) is dict else value))
    return is_array(value) and not value.is_scalar
