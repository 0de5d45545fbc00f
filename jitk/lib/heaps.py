"""Does what `heapq` does. It makes the same comparisons, so that the list ends up in the same order."""

from __future__ import annotations

from typing import Any

from . import merging
from .machine import refuse_nan, shorten

IS_BRIEF = True


def _rise(heap: Any, top: int, position: int, item: Any) -> None:
    """Puts the item at the position, or as far up towards `top` as it belongs."""
    while position > top:
        parent = heap[(position - 1) >> 1]
        if not item < parent:
            break
        heap[position] = parent
        position = (position - 1) >> 1
    heap[position] = item


def _sink(heap: Any, top: int, item: Any) -> None:
    """Moves the hole at `top` down to a leaf, from which the item rises. Most items belong near the leaves."""
    position, length = top, len(heap)
    while 2 * position + 2 < length:
        child = 2 * position + 2 - bool(heap[2 * position + 1] < heap[2 * position + 2])
        heap[position] = heap[child]
        position = child
    if 2 * position + 1 < length:
        heap[position] = heap[2 * position + 1]
        position = 2 * position + 1
    _rise(heap, top, position, item)


def _check(item: Any) -> None:
    refuse_nan(item if isinstance(item, tuple) else 0)  # a tuple takes a NaN to equal itself


def heappush(heap: Any, item: Any, /) -> None:
    _check(item)
    heap.append(item)
    _rise(heap, 0, len(heap) - 1, item)


def heappop(heap: Any, /) -> Any:
    length = len(heap)
    if not length:
        raise IndexError("index out of range")
    least, last = heap[0], heap[length - 1]
    shorten(heap, length - 1)
    if length > 1:
        _sink(heap, 0, last)
    return least


def heapreplace(heap: Any, item: Any, /) -> Any:
    if not heap:
        raise IndexError("index out of range")
    _check(item)
    least = heap[0]
    _sink(heap, 0, item)
    return least


def heappushpop(heap: Any, item: Any, /) -> Any:
    _check(item)
    return heapreplace(heap, item) if heap and heap[0] < item else item


def heapify(heap: Any, /) -> None:
    for item in heap:
        _check(item)
    for top in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, top, heap[top])


def nsmallest(n: Any, iterable: Any, key: Any = None) -> Any:
    return merging.sorted_list(iterable, key=key)[: max(n, 0)]


def nlargest(n: Any, iterable: Any, key: Any = None) -> Any:
    return merging.sorted_list(iterable, key=key, reverse=True)[: max(n, 0)]
