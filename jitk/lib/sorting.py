"""Sorts and partitions vectors of real numbers. NaN comes last.

A compiled loop calls NumPy's C for the sorting itself, which uses vector instructions and takes O(n log n) at worst.
"""

import math
from typing import Any

import numpy as np

_LONGEST_SORTED = 192  # on fewer elements, a sort is quicker than one more split
_SAMPLE, _MARGIN = 31, 3
_MOST_PASSES = 6  # over the whole vector, before poor pivots are given up on
_SMALLEST_SHARE = 16  # keys for each that is wanted, for a sample to pay
_SHORTEST_RUNS = 16  # on average, for NumPy's merge of runs to pay


def sort_in_place(work: Any, is_stable: bool = False) -> None:
    """Sorts a dense vector that nobody else can see."""
    work.sort(stable=is_stable)


def order_by_numpy(work: Any, is_stable: bool = False) -> Any:
    """Gives the positions that would sort a dense vector that nobody else can see."""
    return work.argsort(stable=is_stable)


def precedes(a: Any, b: Any) -> Any:
    """Says whether one number comes before another when they are sorted."""
    return (a < b) | ((b != b) & (a == a)) if a.dtype.kind == "f" else a < b


def sorted_copy(values: Any, is_stable: bool) -> Any:
    work = values.copy()
    sort_in_place(work, is_stable)
    return work


def order_of(values: Any, is_stable: bool) -> Any:
    """Gives `np.argsort(values)`. For a stable one, the quick sort's ties are put in order afterwards."""
    work = values.copy()
    if not is_stable or work.dtype.kind == "c" or work.itemsize <= 2:
        return order_by_numpy(work, is_stable)
    if np.count_nonzero(work[1:] < work[:-1]) * _SHORTEST_RUNS <= len(work):
        return order_by_numpy(work, True)
    order = order_by_numpy(work)
    start = 0
    while start < len(order):
        stop = start + 1
        while stop < len(order) and not precedes(work[order[start]], work[order[stop]]):
            stop += 1
        if stop - start > 1:
            sort_in_place(order[start:stop])
        start = stop
    return order


def put_in_place(work: Any, rank: int) -> None:
    """Moves the element of this rank to its place, with no larger one before it and no smaller one after it.

    Each pivot comes from a sorted sample, a little past the rank towards the middle, so that the part to go on with is
    short. What is left at the end is sorted, which also bounds the time for any data.
    """
    low, high, budget = 0, len(work), _MOST_PASSES * len(work)
    while high - low > _LONGEST_SORTED and budget > 0:
        spacing = (high - low) // _SAMPLE
        sample = np.empty(_SAMPLE, work.dtype)
        for at in range(_SAMPLE):
            sample[at] = work[low + at * spacing]
        sort_in_place(sample)
        estimate = (rank - low) // (spacing + 1)
        pivot = sample[estimate + _MARGIN if estimate <= _SAMPLE // 2 else estimate - _MARGIN]
        split = low
        for at in range(low, high):
            item = work[at]
            work[at] = work[split]
            work[split] = item
            split += int(item < pivot)
        budget = budget - (high - low) if split > low else 0
        if rank < split:
            high = split
        else:
            low = split
    sort_in_place(work[low:high])


def _rank_within(values: Any, kth: Any) -> Any:
    rank = int(kth)
    if not -len(values) <= rank < len(values):
        raise
    return rank + len(values) if rank < 0 else rank


def check_ranks(ranks: Any, length: int) -> None:
    if ((ranks < -length) | (ranks >= length)).any():
        raise


def partitioned(values: Any, kth: Any) -> Any:
    work = values.copy()
    put_in_place(work, _rank_within(work, kth))
    return work


def partition_order(values: Any, kth: Any) -> Any:
    """Gives `np.argpartition(values, kth)`: the positions of smaller, of equal and of larger elements, in turn."""
    keys, rank = values.copy(), _rank_within(values, kth)
    pivot = partitioned(keys, rank)[rank]
    order = np.empty(len(keys), np.int64)
    smaller, equal, larger = 0, int(np.count_nonzero(precedes(keys, pivot))), len(keys) - 1
    for at in range(len(keys)):
        is_smaller, is_larger = int(precedes(keys[at], pivot)), int(precedes(pivot, keys[at]))
        order[equal + is_smaller * (smaller - equal) + is_larger * (larger - equal)] = at
        smaller, equal, larger = smaller + is_smaller, equal + 1 - is_smaller - is_larger, larger - is_larger
    return order


def order_by_keys(keys: Any) -> Any:
    """Gives `np.lexsort` of a tuple of vectors, of which the last counts most."""
    order = order_of(keys[0], True)
    for key in keys[1:]:
        if len(key) != len(order):
            raise
        order = order[order_of(key[order], True)]
    return order


def sorted_end(keys: Any, low: int, high: int, gives_positions: bool, is_stable: bool) -> tuple[Any, int]:
    """Gives a stretch of the sorted vector or of its order that has these ranks right, with the rank that it starts at.

    If the ranks lie near one end, those in a sample give a bound on them, and only the keys within that are sorted.
    """
    is_last = low > len(keys) - high
    count = len(keys) - low if is_last else high
    is_chosen = np.ones(len(keys), np.bool_)
    if 0 < count * _SMALLEST_SHARE <= len(keys):
        sample = sorted_copy(keys[:: int(math.sqrt(len(keys) / count))], False)
        if is_last:
            is_chosen[...] = ~(keys < sample[len(sample) - count])
        else:
            is_chosen[...] = ~(sample[count - 1] < keys)
    chosen = np.flatnonzero(is_chosen)
    end = chosen[order_of(keys[chosen], is_stable)] if gives_positions else sorted_copy(keys[chosen], is_stable)
    return end, len(keys) - len(chosen) if is_last else 0
