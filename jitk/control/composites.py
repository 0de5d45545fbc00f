"""Models a value that never changes and is made of others, such as a named tuple or a row of records.

Where paths meet, in a container and on the way back to Python, such a value is taken apart as a tuple is.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ..trace.region import Region

Parts = tuple[Any, ...]


class Modelled:
    """Marks the values that exist only within a region. No rule of NumPy's and no code of Python's may get one."""

    kind: type  # of the object that it stands for

    def items(self) -> tuple[int, Callable[[int], Any]] | None:
        """Gives its length, and a function for its item at each position, if a loop can go over it that way."""
        return None


@dataclass(frozen=True)
class Recipe:
    """Says how parts make a value. It outlives the trace, so it holds no stand-in. This one is for plain tuples."""

    kind: type

    def traced(self, region: Region, parts: Iterable[Any]) -> Any:
        return tuple(parts) if self.kind is tuple else Composite(region, self, tuple(parts))

    def real(self, *parts: Any) -> Any:
        return tuple.__new__(self.kind, parts)

    def items(self, region: Region, parts: Parts) -> tuple[int, Callable[[int], Any]] | None:
        return None


TUPLE = Recipe(tuple)


class Composite(Modelled):
    def __init__(self, region: Region, recipe: Recipe, parts: Parts) -> None:
        self.region, self.recipe, self.parts, self.kind = region, recipe, parts, recipe.kind

    def items(self) -> tuple[int, Callable[[int], Any]] | None:
        return self.recipe.items(self.region, self.parts)


def apart(value: Any) -> tuple[Recipe, Parts] | None:
    """Gives the recipe and the parts of a tuple or a composite, and None for any other value."""
    if type(value) is tuple:
        return TUPLE, value
    return (value.recipe, value.parts) if type(value) is Composite else None


def is_modelled(value: Any) -> bool:
    return issubclass(type(value), Modelled)


def class_of(value: Any) -> type:
    """Gives the class of the object that a value stands for."""
    return value.kind if is_modelled(value) else value.__class__  # type: ignore[no-any-return]
