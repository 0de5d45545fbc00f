"""Models a value that never changes and is made of others, such as a named tuple or a row of records.

Where paths meet, in a container and on the way back to Python, such a value is taken apart as a tuple is.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from ..codegen.graph.nodes import Node
from ..trace.region import Region

Parts = tuple[Any, ...]


class Modelled:
    """Marks the values that exist only within a region. No rule of NumPy's and no code of Python's may get one."""

    kind: type  # of the object that it stands for
    model: Any = None  # a class of `jitk.lib` whose functions are its methods

    def items(self) -> tuple[Any, ...] | None:
        """Gives the fields of `Items`, if a loop can go over it by position."""
        return None


class Held(Modelled):
    """Stands for an object that Python keeps for the region, which can only pass it to another call back."""

    kind = object

    def __init__(self, region: Region, number: int) -> None:
        self.number, self.made_at, self.invocations = number, len(region.graph.nodes), region.heap.resizes[None]


class Method(NamedTuple):
    owner: Any
    name: str


class Items(NamedTuple):
    count: int  # type: ignore[assignment]
    item: Callable[[int], Any]
    stamps: tuple[tuple[Container, int], ...] = ()  # the containers that must stay as they are, with their stamps


class Container(Modelled):
    """Stands for a list, a dictionary, a set or a deque that changes at run time."""

    address: Node  # on the heap

    def __init__(self, region: Region, cls: Any) -> None:
        self.region, self._cls, self.made_at = region, cls, len(region.graph.nodes)
        self.model, self.kind = cls.model, cls.model.stands_for

    @property
    def cls(self) -> Any:
        """Gives its `Class`."""
        return self._cls.found()

    def stamp(self) -> int:
        """Gives a number that changes when it gets an item or loses one."""
        raise NotImplementedError


@dataclass(frozen=True)
class Recipe:
    """Says how parts make a value. It outlives the trace, so it holds no stand-in. This one is for plain tuples."""

    kind: type
    model: ClassVar[Any] = None

    @property
    def can_be_real(self) -> bool:
        return True

    def traced(self, region: Region, parts: Iterable[Any]) -> Any:
        return tuple(parts) if self.kind is tuple else Composite(region, self, tuple(parts))

    def real(self, *parts: Any) -> Any:
        return tuple.__new__(self.kind, parts)

    def items(self, region: Region, parts: Parts) -> tuple[Any, ...] | None:
        return None


class _Slice(Recipe):
    def traced(self, region: Region, parts: Iterable[Any]) -> Any:
        return slice(*parts)

    def real(self, *parts: Any) -> Any:
        return slice(*parts)


TUPLE = Recipe(tuple)
# What takes apart the values of each other type that has parts.
SPLITTERS: dict[type, Callable[[Any], tuple[Recipe, Parts] | None]] = {
    tuple: lambda value: (TUPLE, value),
    slice: lambda value: (_Slice(slice), (value.start, value.stop, value.step)),
}
REAL_SPLITTERS: dict[type, Callable[[Any], tuple[Recipe, Parts]]] = {}  # where that differs for a real value


class Composite(Modelled):
    def __init__(self, region: Region, recipe: Recipe, parts: Parts) -> None:
        self.region, self.recipe, self.parts, self.kind = region, recipe, parts, recipe.kind
        self.model = recipe.model

    def items(self) -> tuple[Any, ...] | None:
        return self.recipe.items(self.region, self.parts)


def apart(value: Any) -> tuple[Recipe, Parts] | None:
    """Gives the recipe and the parts of a tuple or a composite, and None for any other value."""
    if type(value) is Composite:
        return value.recipe, value.parts
    return SPLITTERS[type(value)](value) if type(value) in SPLITTERS else None


def is_named_tuple(value: Any) -> bool:
    """Says whether it is one of the user's named tuples, as opposed to the tracer's own."""
    kind = class_of(value)
    return issubclass(kind, tuple) and hasattr(kind, "_fields") and not kind.__module__.startswith("jitk.control.")


def parts_of_tuple(value: Any) -> Parts:
    """Gives the items of any tuple, or of the proxy for one."""
    return value.parts if type(value) is Composite else tuple(value)


def real_apart(value: Any) -> tuple[Recipe, Parts] | None:
    """Takes a real value apart as its stand-in would be."""
    if isinstance(value, tuple) and is_named_tuple(value) and not type(value).__dictoffset__:
        return Recipe(type(value)), tuple(value)
    return REAL_SPLITTERS[type(value)](value) if type(value) in REAL_SPLITTERS else apart(value)


def is_modelled(value: Any) -> bool:
    return issubclass(type(value), Modelled)


def class_of(value: Any) -> type:
    """Gives the class of the object that a value stands for."""
    return value.kind if is_modelled(value) else value.__class__  # type: ignore[no-any-return]
