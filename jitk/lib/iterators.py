"""Holds the builtins and the parts of `itertools` that take or give iterators, as generators."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

from .machine import add
from .merging import ABSENT


def each(items: Any, /) -> Iterator[Any]:
    yield from items


def numbered(iterable: Any, start: Any = 0) -> Iterator[Any]:
    first, count = operator.index(start), 0
    for item in iterable:
        count += 1  # noqa: SIM113 - this is `enumerate`
        yield add(first, count - 1), item


def zipped_after(sequence: Any, iterator: Any, /) -> Iterator[Any]:
    """Does `zip(sequence, iterator)`, which asks the iterator for nothing once the sequence has ended."""
    position = 0
    if len(sequence):
        for item in iterator:
            position += 1
            yield sequence[position - 1], item
            if position >= len(sequence):
                return


def zipped_before(iterator: Any, sequence: Any, /) -> Iterator[Any]:
    position = 0
    for item in iterator:
        if position >= len(sequence):
            return
        position += 1  # noqa: SIM113
        yield item, sequence[position - 1]


def mapped(function: Any, items: Any, /) -> Iterator[Any]:
    for item in items:
        yield function(item)


def starmap(function: Any, items: Any, /) -> Iterator[Any]:
    for item in items:
        yield function(*item)


def filtered(function: Any, items: Any, /) -> Iterator[Any]:
    for item in items:
        if item if function is None else function(item):
            yield item


def takewhile(function: Any, items: Any, /) -> Iterator[Any]:
    for item in items:
        if not function(item):
            return
        yield item


def count(start: Any = 0, step: Any = 1) -> Iterator[Any]:
    while True:
        yield start
        start = add(start, step)


def islice(items: Any, stop: Any, /) -> Iterator[Any]:
    left = operator.index(stop)
    if left < 0:
        raise
    if left:
        for item in items:
            yield item
            left -= 1
            if not left:
                return


def chain(*iterables: Any) -> Iterator[Any]:
    for items in iterables:
        yield from items


def pairwise(items: Any, /) -> Iterator[Any]:
    latest: Any = []
    for item in items:
        if not latest:
            latest.append(item)
            continue
        earlier, latest[0] = latest[0], item
        yield earlier, item


def accumulate(items: Any, function: Any = add, /) -> Iterator[Any]:
    total: Any = []
    for item in items:
        if total:
            total[0] = function(total[0], item)
        else:
            total.append(item)
        yield total[0]


def pairs(items: Any) -> Iterator[Any]:
    """Does `itertools.combinations(items, 2)` for a list that nothing else holds."""
    for first in range(len(items)):
        for second in range(first + 1, len(items)):
            yield items[first], items[second]


def first_of(iterator: Any, default: Any = ABSENT, /) -> Any:
    for item in iterator:
        return item
    if default is ABSENT:
        raise
    return default


def reduce(function: Any, items: Any, initial: Any = ABSENT, /) -> Any:
    total = [] if initial is ABSENT else [initial]
    for item in items:
        if total:
            total[0] = function(total[0], item)
        else:
            total.append(item)
    if not total:
        raise
    return total[0]


def has(items: Any, wanted: Any, /) -> bool:
    return any(item == wanted for item in items)
