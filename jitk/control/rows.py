"""Models a row of a structured array within a region. It is a view, and so is made of an array without axes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..trace.array import Array
from ..trace.records import Row, record_in
from ..trace.region import Region
from .composites import Composite, Recipe


@dataclass(frozen=True)
class RowRecipe(Recipe):
    def real(self, *parts: Any) -> Any:
        return parts[0][()]


def row_of(region: Region, record: Array) -> Composite:
    return Composite(region, RowRecipe(record.dtype.type), (record,))


def record_of(value: Any) -> Array | None:
    """Gives the array without axes that a row is made of, and None for any other value."""
    if type(value) is Composite and type(value.recipe) is RowRecipe:
        return value.parts[0]  # type: ignore[no-any-return]
    return record_in(value) if type(value) is Row else None
