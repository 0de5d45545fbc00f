"""Shuffles and chooses with the streams of a `Generator` or a `RandomState`."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import distributions, legacy_distributions
from .streams import WORDS, Stream, by_rejection, mask_for, native, random, tempered, up_to


def shuffle(stream: Stream, items: Any) -> None:
    last, state = len(items) - 1, stream.twister
    while last > 0:
        other = by_rejection(stream, last)
        items[last], items[other] = items[other], items[last]
        last -= 1
        if state is not None and last < 2**32:
            at, mask = int(state[WORDS]), mask_for(last)
            while at < WORDS and last > mask >> 1:
                drawn = tempered(state[at]) & mask
                other = min(drawn, last)  # a rejected word swaps nothing, and so needs no branch
                items[last], items[other] = items[other], items[last]
                at, last = at + 1, last - int(drawn <= last)
            state[WORDS] = at


def many_up_to(stream: Stream, top: int, count: int) -> Any:
    """Draws so many integers from 0 to `top` with a `RandomState` that has a twister."""
    drawn, done, state = np.empty(count, np.int64), 0, stream.twister
    while done < count:
        drawn[done] = by_rejection(stream, top)
        done += 1
        if 0 < top < 2**32:
            at, mask = int(state[WORDS]), mask_for(top)
            while at < WORDS and done < count:
                drawn[done] = value = tempered(state[at]) & mask  # the next takes the place of a rejected one
                at, done = at + 1, done + int(value <= top)
            state[WORDS] = at
    return drawn


def shuffle_rows(stream: Stream, rows: Any) -> None:
    for last in range(len(rows) - 1, 0, -1):
        other = by_rejection(stream, last)
        held = rows[other].copy()
        rows[other] = rows[last]
        rows[last] = held


def permutation(stream: Stream, count: int) -> Any:
    order = np.arange(count)
    shuffle(stream, order)
    return order


def distinct(stream: Stream, population: int, count: int) -> Any:
    """Chooses so many positions without replacement."""
    if stream.is_legacy:
        return permutation(stream, population)[:count]
    chosen = np.empty(count, np.int64)
    if population > 10_000 and count > population // 50:
        everyone = np.arange(population)
        _shuffle_tail(stream, everyone, max(population - count, 1))
        for at in range(count):
            chosen[at] = everyone[population - count + at]
    else:
        _choose_as_floyd(stream, population, chosen)
        _shuffle_tail(stream, chosen, 1)
    return chosen


def _shuffle_tail(stream: Stream, items: Any, first: int) -> None:
    for last in range(len(items) - 1, first - 1, -1):
        other = up_to(stream, last)
        items[last], items[other] = items[other], items[last]


def _choose_as_floyd(stream: Stream, population: int, chosen: Any) -> None:
    taken = np.full(2 * len(chosen) + 2, -1)
    for at in range(len(chosen)):
        top = population - len(chosen) + at
        drawn = up_to(stream, top)
        slot = _slot_for(taken, drawn)
        if taken[slot] == drawn:
            drawn, slot = top, _slot_for(taken, top)
        chosen[at] = taken[slot] = drawn


def _slot_for(table: Any, key: int) -> int:
    """Finds the key in a hash table, or else the free slot where it belongs."""
    slot = ((key & 0x7FFFFFFF) * 0x9E3779B1 & 0xFFFFFFFF) % len(table)
    while table[slot] != key and table[slot] >= 0:
        slot = slot + 1 if slot + 1 < len(table) else 0
    return slot


def are_chances(chances: Any, tolerance: float) -> bool:
    """Says whether none of them is negative, and they add up to about 1."""
    total, least = 0.0, 0.0
    for at in range(len(chances)):
        total, least = total + float(chances[at]), min(least, float(chances[at]))
    return least >= 0.0 and abs(total - 1.0) < tolerance


def thresholds(chances: Any) -> Any:
    """Gives the running totals of the chances, scaled so that the last is 1."""
    totals, total = np.empty(len(chances)), 0.0
    for at in range(len(chances)):
        totals[at] = total = total + float(chances[at])
    for at in range(len(chances)):
        totals[at] = float(totals[at]) / total
    return totals


def weighted(stream: Stream, limits: Any) -> int:
    """Chooses a position, by where a uniform number falls among these thresholds."""
    drawn, low, count = random(stream), 0, len(limits)
    while count > 1:
        half = count >> 1
        low += half * int(limits[low + half - 1] <= drawn)
        count -= half
    return low


def are_shares(chances: Any) -> bool:
    """Says whether each is between 0 and 1, and all but the last add up to about 1 or less."""
    total, is_within = 0.0, True
    for at in range(len(chances)):
        is_within = is_within and 0.0 <= chances[at] <= 1.0
        total += float(chances[at]) if at < len(chances) - 1 else 0.0
    return bool(is_within) and total < 1.0 + 5e-13  # NumPy adds them up in another way


def multinomial(stream: Stream, n: int, chances: Any) -> Any:
    counts, rest, at = np.zeros(len(chances), np.int64), 1.0, 0
    while n > 0 and at < len(chances) - 1:
        counts[at] = count = distributions.binomial(stream, n, float(chances[at]) / rest)
        n, rest, at = n - count, rest - float(chances[at]), at + 1
    counts[len(chances) - 1] = n
    return counts


def dirichlet(stream: Stream, alpha: Any) -> Any:
    shares, total = np.empty(len(alpha)), 0.0
    for at in range(len(alpha)):
        if stream.is_legacy:
            share = legacy_distributions.standard_gamma(stream, float(alpha[at]))
        else:
            share = native(stream, "random_standard_gamma", float(alpha[at]))
        shares[at], total = share, total + share
    for at in range(len(alpha)):
        shares[at] = float(shares[at]) * (1.0 / total)
    return shares
