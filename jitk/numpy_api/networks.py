"""Picks the element of a given rank among a few arrays, place by place, with minima and maxima alone."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np


def _merging(first: int, count: int, step: int) -> Iterator[tuple[int, int]]:
    """Yields the exchanges of Batcher's odd-even merge of two sorted halves, of every `step`th element."""
    if 2 * step >= count:
        yield first, first + step
        return
    yield from _merging(first, count, 2 * step)
    yield from _merging(first + step, count, 2 * step)
    yield from ((at, at + step) for at in range(first + step, first + count - step, 2 * step))


def _sorting(first: int, count: int) -> Iterator[tuple[int, int]]:
    if count > 1:
        yield from _sorting(first, count // 2)
        yield from _sorting(first + count // 2, count // 2)
        yield from _merging(first, count, 1)


def element_of_rank(arrays: Sequence[Any], rank: int) -> Any:
    """Gives `np.sort(arrays, 0)[rank]` for arrays without NaN, and NaN where there is one.

    The exchanges that it does not need are dead code.
    """
    items = list(arrays)
    for low, high in _sorting(0, 1 << (len(items) - 1).bit_length()):
        if high < len(items):  # the missing ones count as the largest, and so never move
            items[low], items[high] = np.minimum(items[low], items[high]), np.maximum(items[low], items[high])
    return items[rank]
