"""Models a `str` or a `bytes` that is known only at run time, as a read-only array of codes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..lib import machine, strings
from ..numpy_api.operands import is_array
from ..trace.region import Region
from .composites import REAL_SPLITTERS, Composite, Items, Parts, Recipe, class_of
from .knowledge import StartsEarlier
from .numbers import to_int
from .scalars import refuse
from .subscripts import get_item

_LONGEST_OPTION, _LONGEST_UNROLLED = 8, 32  # characters


class _Text(Recipe):
    model = strings.Text

    def traced(self, region: Region, parts: Iterable[Any]) -> Any:
        (codes,) = parts
        return Composite(region, self, (codes.viewed(codes.layout, is_writeable=False),))

    def real(self, *parts: Any) -> Any:
        return machine.text_like(self.kind(), parts[0])

    def items(self, region: Region, parts: Parts) -> Items:
        return Items(parts[0].layout.size, lambda position: character_at(region, self.traced(region, parts), position))


REAL_SPLITTERS.update({kind: lambda text: (_Text(type(text)), (machine.codes_of(text),)) for kind in (str, bytes)})


def is_text(value: Any) -> bool:
    return class_of(value) is str or class_of(value) is bytes


def text_of(region: Region, kind: type, codes: Any) -> Any:
    return _Text(kind).traced(region, [codes])


def character_at(region: Region, text: Composite, position: int) -> Any:
    """Gives an item at a position that is known to be in range."""
    (codes,) = text.parts
    view = codes.viewed(
        codes.layout._replace(shape=(1,), offset=codes.layout.offset + position * codes.layout.strides[0])
    )
    return text_of(region, str, view) if text.kind is str else to_int(region, get_item(region, view, 0))


def as_text(region: Region, value: Any) -> Composite:
    """Gives any text in that form. One from an argument is read anew in each call, and any other is a constant."""
    if type(value) is Composite:
        return value
    trace, knowledge = region.trace, region.heap.knowledge
    target, source = trace.capture.target_of(value)
    if not region.heap.is_available:
        raise refuse("text on a GPU, in an export or under a transform")
    if trace.capture.real_of_copy(value) is not None and region.heap.can_promote:
        raise StartsEarlier([value])
    if not source:
        return text_of(region, type(target), trace.arrays.constant(machine.codes_of(target)))  # type: ignore[no-any-return]
    if id(target) not in knowledge.texts:
        codes = trace.capture.enter(machine.codes_of(target), trace.script.computed(machine.codes_of, source), "text")
        knowledge.texts[id(target)] = codes
    assert is_array(knowledge.texts[id(target)])
    return text_of(region, type(target), knowledge.texts[id(target)])  # type: ignore[no-any-return]


def is_long_argument(region: Region, text: Any) -> bool:
    """Says whether it is a text that is likely to be data, and to differ in the next call."""
    is_given = type(text) in (str, bytes) and region.trace.capture.real_of_copy(text) is not None
    return is_given and len(text) > _LONGEST_OPTION and region.heap.can_promote


def unless_short(region: Region, text: Any) -> Any:
    """Gives a text for a loop to go over. Over a short constant, that is unrolled."""
    is_fixed = type(text) in (str, bytes) and not is_long_argument(region, text)
    return (
        text if is_fixed and (len(text) <= _LONGEST_UNROLLED or not region.heap.is_available) else as_text(region, text)
    )
