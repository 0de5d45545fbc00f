"""Models the named tuples that the functions of `np.linalg` return."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

from ...trace.region import Region
from ..composites import Composite, Parts, Recipe
from ..meanings import Tracer, means


class _Result(Recipe):
    def items(self, region: Region, parts: Parts) -> tuple[int, Callable[[int], Any]]:
        return len(parts), parts.__getitem__


def result_of(tracer: Tracer, kind: type, parts: Iterable[Any]) -> Any:
    """Gives a tuple of this kind, which may be a named one."""
    return _Result(kind).traced(tracer.region, parts)


def is_result(value: Any) -> bool:
    return type(value) is Composite and type(value.recipe) is _Result


@means(getattr)
def _field(tracer: Tracer, owner: Any, name: Any) -> Any:
    is_field = is_result(owner) and name in owner.kind._fields
    return owner.parts[owner.kind._fields.index(name)] if is_field else NotImplemented


@means(operator.getitem)
def _item(tracer: Tracer, owner: Any, key: Any) -> Any:
    return tracer.get_item(owner.parts, key) if is_result(owner) else NotImplemented
