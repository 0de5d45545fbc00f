"""Decides whether a function may be traced again, from counts of traces, misses and compiles and the work it saved.

Amounts are the modelled microseconds of `trace/costs.py`. No clock is read, so the same calls get the same choices.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..backend.stats import Stats
from ..trace import costs
from .priced import PricedReplay

_FREE_TRACES, _FREE_TRACES_PER_PIECE = 24, 4
_FIRST_CALLS = 3  # which may be slower than plain Python
# A strike is a trace, or a late miss, since a replay last paid.
_MOST_STRIKES, _MOST_STRIKES_AT_FIRST, _MOST_STRIKES_IN_A_LOOP = 2, 3, 8
_SHARE_TO_SPEND = 0.5  # of what replays have saved
_SHARE_OF_PLAIN_TIME = 0.04  # that goes to second chances
_BEARABLE_DEBT = 100.0
_SEARCHES_AT_ONCE = 32


class Budget:
    """Holds what one jitted function, with all its pieces and helpers, has left to spend on tracing."""

    def __init__(self, stats: Stats) -> None:
        self.stats = stats
        self.balance = 0.0
        self.free_traces = _FREE_TRACES
        self.splits_branches = False  # once a replay has done work in vain because a branch went the other way


class Account:
    """Records what the function itself, or one piece, has taken from the budget and won for it."""

    def __init__(self, budget: Budget, stats: Stats) -> None:
        self.budget, self._stats = budget, stats
        budget.free_traces += _FREE_TRACES_PER_PIECE * (stats is not budget.stats)
        self.won = 0.0  # by replays, less what misses have wasted
        self.next_chance = 0  # the call after which it is traced again, although that has not paid so far
        self._recent = 0.0  # like `won`, but old gains do not hide new losses
        self.counted_calls = 0
        self._hits: defaultdict[PricedReplay, int] = defaultdict(int)
        self._searches = self._strikes = self._chances = 0
        self._traits: set[tuple[Any, ...]] = set()
        self._first_measures: dict[tuple[Any, ...], int] = {}
        self._largest = costs.FEW_ELEMENTS
        # From the last trace.
        self._cost = self._saving_per_element = self._plain_time = 0.0

    # Calls that were not traced

    def note_search(self, latest: PricedReplay | None) -> bool:
        """Counts a call that the latest replay missed, and its hits before that. Says whether it is time to settle."""
        calls = self._stats.calls
        if latest:
            self._hits[latest] += calls - 1 - self.counted_calls
        self.counted_calls = calls
        self._searches += 1
        return self._searches >= _SEARCHES_AT_ONCE

    def settle(self, latest: PricedReplay | None) -> None:
        """Turns the counts into amounts. Calls that the latest replay serves count nothing but themselves."""
        hits, self._hits = self._hits, defaultdict(int)
        if latest:
            hits[latest] += self._stats.calls - self.counted_calls
        self.add(-costs.SEARCH * self._searches)
        self.counted_calls, self._searches = self._stats.calls, 0
        for replay, count in hits.copy().items():
            self.add(count * replay.gain, replay)
            if count > 0 and replay.won > costs.WORTH_A_SEARCH:
                self.clear_strikes()

    def note_late_miss(self, replay: PricedReplay) -> None:
        self._strikes += 1
        self.add(-replay.waste, replay)

    def add(self, amount: float, replay: PricedReplay | None = None) -> None:
        if replay:
            replay.won += amount
        self.won += amount
        self._recent = min(self._recent + amount, costs.LARGEST_LOSS + max(amount, 0))
        self.budget.balance += amount * _SHARE_TO_SPEND

    @property
    def debt(self) -> float:
        """Gives what looking for replays has lately cost beyond what they have won, once that is too much to bear."""
        return -self._recent if self._recent < -_BEARABLE_DEBT - 2 * self._plain_time else 0.0

    def write_off_losses(self, has_dropped_replays: bool) -> None:
        self._recent = 0.0
        if has_dropped_replays:
            self._strikes = max(self._strikes, self._most_strikes())

    # Traces

    def allows_trace(self, given: tuple[Any, ...], kinds: tuple[Any, ...]) -> bool:
        """Says whether a call with these arguments, which no replay has served, may be traced."""
        budget, elements = self.budget, _elements(given)
        if not self._cost or self._saving_per_element * elements > self._cost:
            return True
        if 0 < self.next_chance < self._stats.calls:
            return True
        excess = self._strikes - self._most_strikes()
        is_novel = self.is_much_larger(given) or not self._traits.issuperset(self._traits_of(given, kinds))
        if excess < 0 or is_novel:
            return budget.free_traces > 0 or budget.balance > self._cost
        return budget.balance > math.ldexp(self._cost, min(excess + 1, 64))

    def _most_strikes(self) -> int:
        calls_of_whole = self.budget.stats.calls
        if calls_of_whole > _FIRST_CALLS:
            return _MOST_STRIKES
        return _MOST_STRIKES_IN_A_LOOP if self._stats.calls > calls_of_whole else _MOST_STRIKES_AT_FIRST

    def is_much_larger(self, given: tuple[Any, ...]) -> bool:
        """Says whether arrays or counts are so much larger than those of any trace that its verdict says little."""
        return _magnitude(given) > 2 * self._largest

    def charge(self, ledger: costs.Ledger, given: tuple[Any, ...], kinds: tuple[Any, ...], compiles: int) -> None:
        """Pays for a trace that has ended, in whatever way."""
        budget, elements = self.budget, _elements(given)
        self._cost = ledger.planning_cost() + costs.COMPILE * compiles
        self._saving_per_element, self._plain_time = ledger.saved / max(elements, 1), ledger.numpy_time()
        self._largest, self.next_chance = max(self._largest, _magnitude(given)), 0
        if kinds not in self._traits:
            self._strikes = 0
        self._traits.update(self._traits_of(given, kinds))
        if budget.free_traces > 0:
            budget.free_traces -= 1
        else:
            budget.balance = max(budget.balance + ledger.saved - self._cost, 0)

    def note_paying_trace(self, gain: float) -> None:
        """Notes that the last trace has won more than it cost, although it left no replay."""
        self.forgive()
        self.add(gain)

    def note_needed_trace(self) -> None:
        """Notes that the last trace had to be made whatever it cost, as under `strict=True`."""
        self.forgive()
        self.won = math.inf

    def add_strike(self, is_for_one_input: bool) -> None:
        """Counts a strike against tracing again, or two for a trace that suits little but the very same input."""
        self._strikes += 1 + is_for_one_input

    def clear_strikes(self) -> None:
        self._strikes = 0

    def put_off_tracing(self) -> int:
        """Gives the last call that is to run as plain Python. Each wait is twice as long as the one before."""
        if not self.next_chance:
            wait = 2**self._chances * self._cost / (_SHARE_OF_PLAIN_TIME * self._plain_time)
            self.next_chance, self._chances = self._stats.calls + math.ceil(wait), self._chances + 1
        return self.next_chance

    def forgive(self) -> None:
        """Lets the next call be traced."""
        self._strikes, self._cost = 0, 0.0

    def _traits_of(self, given: tuple[Any, ...], kinds: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
        """Yields the traits that justify a trace when first seen: a type, a flag, a size that starts to vary."""
        yield kinds
        for position, value in enumerate(given):
            if type(value) is bool:
                yield kinds, position, value
            elif type(value) is np.ndarray:
                yield kinds, position, "order", value.flags.c_contiguous, value.flags.f_contiguous
            for axis, size in enumerate(value.shape if type(value) is np.ndarray else [value] * (type(value) is int)):
                first = self._first_measures.get(key := (kinds, position, axis))
                if first is None:
                    first = self._first_measures[key] = size
                yield *key, size if size in (0, 1, first) else "varies"


def _elements(given: tuple[Any, ...]) -> int:
    return sum([value.size for value in given if type(value) is np.ndarray])


def _magnitude(given: tuple[Any, ...]) -> int:
    return _elements(given) + sum([value for value in given if type(value) is int and value > 0])
