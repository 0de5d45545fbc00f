"""Keeps a function whose calls are all different from being traced without end. Times are those of `trace/costs.py`."""

from ..backend.host import Stats
from ..trace.costs import Ledger

_FREE_TRACES = 24
# What NumPy's calls may be slowed by, so that a function whose calls settle down gets another chance.
_SHARE_OF_NUMPY = 0.03


class Budget:
    def __init__(self, stats: Stats) -> None:
        self._stats = stats
        self._balance = 0.0
        self._traces = self._refusals = self._replays_counted = 0
        # From the last trace.
        self._cost = self._saving = self._numpy_time = 0.0
        self._elements = 1

    def charge(self, ledger: Ledger, elements: int) -> None:
        """For a trace that left a replay, of a call with this many elements in its arguments."""
        self._traces += 1
        self._cost, self._saving, self._elements = ledger.planning_cost(), ledger.saved, max(elements, 1)
        self._numpy_time = ledger.numpy_time()
        self._balance += self._saving - self._cost * (self._traces > _FREE_TRACES)

    def allows_trace(self, elements: int) -> bool:
        replays = max(self._stats.calls - self._stats.traces - self._refusals, self._replays_counted)
        self._balance += (replays - self._replays_counted) * self._numpy_time / 2
        self._replays_counted = replays
        return self._balance >= 0 or self._saving * elements / self._elements > self._cost

    def note_refusal(self) -> None:
        self._refusals += 1
        self._balance += _SHARE_OF_NUMPY * self._numpy_time
