"""Models what a loop may go over: anything with a length, and an item at each position."""

from __future__ import annotations

import ast
import itertools
import sys
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..codegen.graph import ops
from ..codegen.graph.sizes import bounds, hint, larger, smaller
from ..codegen.raising.attempts import ALWAYS_UNROLLED
from ..lib import lists
from ..numpy_api.operands import is_array
from ..trace.region import Region
from .composites import SPLITTERS, Container, Items, Parts, Recipe, is_modelled
from .scalars import Exit, is_integer, kind_of, refuse, size_of
from .subscripts import get_item

LIKELY_WHILE_COUNT = 201
_MOST_UNROLLED_STEPS = 256
_FARTHEST = 2**62


class Counted(NamedTuple):
    count: int  # type: ignore[assignment]
    item: Callable[[int], Any]
    span: tuple[int, int, int] | None = None  # of a range with a fixed step, whose items can then be the loop's counter
    stamps: tuple[tuple[Container, int], ...] = ()  # of the containers that are taken to stay as they were
    is_iterator: bool = False
    made_by: tuple[Any, ...] = ()  # a function, its arguments and its keywords, from which Python makes it again
    factors: tuple[Counted, ...] = ()  # of a product, over which a loop is a nest


class Remaining(NamedTuple):
    """Names the items that a loop has yet to go through: those from number `(counter - start) // step` on."""

    iterable: Any
    counter: int
    start: int = 0
    step: int = 1


class Head(NamedTuple):
    """Holds what is known of a statement's loop before its body is traced."""

    likely_count: int
    is_short: bool  # it has a few items, which no call changes
    suits_unrolling: bool  # Python can run it under the tracer, since its count is small and has not changed


def head_of(region: Region, statement: ast.stmt, sequence: Counted | None) -> Head:
    if isinstance(statement, ast.While):
        return Head(LIKELY_WHILE_COUNT, False, True)
    if not sequence:
        return Head(0, True, True)
    count = sequence.count
    is_fixed = not region.trace.sizes.has_varied(count) and hint(count) <= _MOST_UNROLLED_STEPS
    return Head(hint(count), type(count) is int and count <= ALWAYS_UNROLLED, is_fixed)


def counted(region: Region, value: Any) -> Counted | None:
    """Gives the value as a sequence. Gives None for Python's own containers, over which a loop is unrolled."""
    if type(value) is Counted:
        return value
    if type(value) is range:
        return _range(region, value.start, value.stop, value.step)
    if is_modelled(value):
        return _of_modelled(region, value)
    if is_array(value) and value.ndim:
        return Counted(value.layout.shape[0], lambda position: get_item(region, value, region.integer(position)))
    return None


def _of_modelled(region: Region, value: Any) -> Counted | None:
    if not (found := value.items()) or type(found) is Counted:
        return found or None
    count, item, stamps = Items(*found)
    if not stamps or value.kind is list:
        return Counted(count, item, stamps=stamps)
    return Counted(
        count, item, stamps=stamps, made_by=(_unless_resized, (value, stamps[0][0].kind, region.integer(count)), {})
    )


def _unless_resized(container: Any, kind: type, length: int) -> Iterator[Any]:
    """Goes over a real container, and raises as Python would if its length has changed since the loop began."""
    if len(container) != length:
        names: dict[type, str] = {set: "Set changed size", deque: "deque mutated", OrderedDict: "OrderedDict mutated"}
        raise RuntimeError(f"{names.get(kind, 'dictionary changed size')} during iteration")
    yield from container


class _Range(Recipe):
    def real(self, *parts: Any) -> Any:
        return range(*parts)

    def items(self, region: Region, parts: Parts) -> Counted:
        return _range(region, *parts)


def _range_apart(value: Counted) -> tuple[Recipe, Parts] | None:
    if not value.made_by or value.made_by[0] is not range:
        return None
    args = value.made_by[1]
    return _Range(range), (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]


SPLITTERS[Counted] = _range_apart
SPLITTERS[range] = lambda value: (_Range(range), (value.start, value.stop, value.step))


def _range(region: Region, *args: Any) -> Counted:
    if not 1 <= len(args) <= 3 or not all(is_integer(arg) or kind_of(arg) is bool for arg in args):
        raise Exit
    sizes = [size_of(region, arg) for arg in args]
    for size in () if region.is_trusting else sizes:
        region.assume_within(size, -_FARTHEST + 1, _FARTHEST + 2**17)
    start, stop, step = (0, sizes[0], 1) if len(args) == 1 else (*sizes, 1)[:3]
    if type(step) is int:
        if not step or abs(step) > 2**32:
            raise Exit
        count = larger(-((start - stop) // step), 0)
        return Counted(count, lambda position: region.integer(start + position * step), (start, stop, step))
    by = region.node_of(step)
    region.require(region.op(ops.NOT_EQUAL, by, 0))
    steps = region.op(ops.NEGATIVE, region.op(ops.FLOOR_DIVIDE, region.node_of(start - stop), by))
    low, high = min(bounds(start)[0], bounds(stop)[0]), max(bounds(start)[1], bounds(stop)[1])

    def item(position: int) -> Any:
        return region.integer(region.size_of(region.node_of(start + position * step), low, high, afresh=True))

    return Counted(region.size_of(region.op(ops.MAXIMUM, steps, 0), 0, _FARTHEST), item)


def _as_list(region: Region, value: Any) -> Any:
    """Gives a container of Python's in a form that a loop can go over by position."""
    if type(value) is tuple:
        return region.heap.call(lists.repeated, value, 1)
    return region.heap.promoted(value)


def _all_counted(region: Region, values: Any) -> list[Counted]:
    found = [counted(region, _as_list(region, value)) for value in values]
    if None in found:
        raise refuse("this mix of iterables", "make lists of them")
    return list(filter(None, found))


def _stamps(sequences: list[Counted]) -> tuple[tuple[Container, int], ...]:
    return tuple(entry for sequence in sequences for entry in sequence.stamps)


def enumerated(region: Region, iterable: Any, start: Any = 0) -> Counted:
    (inner,), first = _all_counted(region, [iterable]), size_of(region, start)
    return Counted(inner.count, lambda at: (region.integer(first + at), inner.item(at)), None, inner.stamps, True)


def _zip(region: Region, *iterables: Any, strict: bool = False) -> Counted:
    inner = _all_counted(region, iterables)
    count = inner[0].count
    for other in inner[1:]:
        if strict:
            region.assume_within(other.count - count, 0, 0)
        count = count if region.is_natural(other.count - count) else smaller(count, other.count)
    return Counted(count, lambda at: tuple(own.item(at) for own in inner), None, _stamps(inner), True)


def _reversed(region: Region, iterable: Any) -> Counted:
    (inner,) = _all_counted(region, [iterable])
    if inner.is_iterator:
        raise Exit
    last = inner.span[1] - 1 if inner.span and inner.span[2] == 1 else None
    span = (last, inner.span[0] - 1, -1) if inner.span and last is not None else None
    return Counted(inner.count, lambda at: inner.item(inner.count - 1 - at), span, inner.stamps, True)


def _product(region: Region, *iterables: Any, repeat: int = 1) -> Counted:
    if any(type(iterable) is not range and not (type(iterable) is Counted and iterable.span) for iterable in iterables):
        raise refuse("a product of anything but ranges", "write nested loops")  # it copies its arguments first
    inner = _all_counted(region, iterables) * repeat

    def item(position: int) -> tuple[Any, ...]:
        items, rest = [], region.node_of(position)
        for own in reversed(inner):
            count = region.node_of(own.count)
            last = max(bounds(own.count)[1] - 1, 0)
            items.append(own.item(region.size_of(region.op(ops.REMAINDER, rest, count), 0, last)))
            rest = region.op(ops.FLOOR_DIVIDE, rest, count)
        return tuple(reversed(items))

    for own in inner:
        region.assume_within(own.count, 0, int(_FARTHEST ** (1 / len(inner))))
    return Counted(prod(own.count for own in inner), item, is_iterator=True, factors=tuple(inner))


def _ndindex(region: Region, *shape: Any) -> Counted:
    extents = shape[0] if len(shape) == 1 and type(shape[0]) is tuple else shape
    for extent in extents:
        region.assume_within(size_of(region, extent), 0, _FARTHEST)
    return _product(region, *(_range(region, extent) for extent in extents))


_MAKERS: dict[Any, Callable[..., Counted]] = {range: _range, enumerate: enumerated, zip: _zip, reversed: _reversed}
_MAKERS |= {itertools.product: _product, np.ndindex: _ndindex}


def maker_of(function: Any) -> Callable[..., Counted] | None:
    is_prange = "numba" in sys.modules and function is getattr(sys.modules["numba"], "prange", range)
    maker = _range if is_prange else _MAKERS.get(function) if isinstance(function, type) else None
    return maker and partial(_made, maker, range if is_prange else function)


def _made(maker: Callable[..., Counted], function: Any, region: Region, /, *args: Any, **kwargs: Any) -> Counted:
    made = maker(region, *args, **kwargs)
    given = tuple(region.integer(size_of(region, arg)) for arg in args) if function is range else args
    return made._replace(made_by=(function, given, kwargs))
