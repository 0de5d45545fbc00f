"""Sorts and selects Python's items as `sorted`, `min` and `max` do, and searches them as `bisect` does."""

from __future__ import annotations

import operator
from typing import Any

from .machine import refuse_nan

_RUN = 8  # items that are sorted by insertion before any are merged
ABSENT = object()


def _is_before(first: Any, second: Any, has_keys: bool) -> Any:
    return first[0] < second[0] if has_keys else first < second


def _sort_runs(rows: Any, has_keys: bool) -> None:
    for end in range(len(rows)):
        row, position, start = rows[end], end, end - end % _RUN
        while position > start and _is_before(row, rows[position - 1], has_keys):
            rows[position] = rows[position - 1]
            position -= 1
        rows[position] = row


def _merge_runs(source: Any, target: Any, width: int, has_keys: bool) -> None:
    start = 0
    while start < len(source):
        middle, stop = min(start + width, len(source)), min(start + 2 * width, len(source))
        left, right = start, middle
        while left < middle and right < stop:
            takes_right = bool(_is_before(source[right], source[left], has_keys))
            target[start] = source[right if takes_right else left]
            start, left, right = start + 1, left + 1 - takes_right, right + takes_right
        rest = left if left < middle else right
        for position in range(start, stop):
            target[position] = source[rest + position - start]
        start = stop


def _reverse(rows: Any) -> None:
    for position in range(len(rows) // 2):
        rows[position], rows[len(rows) - 1 - position] = rows[len(rows) - 1 - position], rows[position]


def sorted_list(items: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    rows = list(items) if key is None else [(key(item), item) for item in list(items)]
    for row in rows:
        refuse_nan(row if key is None else row[0])
    if reverse:  # so that equal items keep their order
        _reverse(rows)
    _sort_runs(rows, key is not None)
    if len(rows) > _RUN:
        spare, width = list(rows), _RUN
        while width < len(rows):
            _merge_runs(rows, spare, width, key is not None)
            rows, spare, width = spare, rows, 2 * width
    if reverse:
        _reverse(rows)
    return rows if key is None else [row[1] for row in rows]


def best(beats: Any, items: Any, key: Any = None, default: Any = ABSENT) -> Any:
    """Does `min` with `operator.lt` for `beats`, and `max` with `operator.gt`."""
    leader: Any = []
    for item in items:
        score = item if key is None else key(item)
        if not leader:
            leader.append((score, item))
        elif beats(score, leader[0][0]):
            leader[0] = score, item
    if leader:
        return leader[0][1]
    if default is ABSENT:
        raise ValueError(items)
    return default


def _bisect(items: Any, wanted: Any, lo: Any, hi: Any, key: Any, goes_right: bool) -> int:
    low, high = operator.index(lo), len(items) if hi is None else operator.index(hi)
    if low < 0 or high < 0 or high > len(items):
        raise
    while low < high:
        middle = (low + high) >> 1
        probe = items[middle] if key is None else key(items[middle])
        if not wanted < probe if goes_right else probe < wanted:
            low = middle + 1
        else:
            high = middle
        if high > len(items):  # the key has shortened it
            raise
    return low


def bisect_left(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> int:
    refuse_nan(x if isinstance(x, tuple) else 0)
    return _bisect(a, x, lo, hi, key, False)


def bisect_right(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> int:
    refuse_nan(x if isinstance(x, tuple) else 0)
    return _bisect(a, x, lo, hi, key, True)


def insort_left(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(bisect_left(a, x if key is None else key(x), lo, hi, key=key), x)


def insort_right(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(bisect_right(a, x if key is None else key(x), lo, hi, key=key), x)
