"""Limits the compiles that new sizes may cause in one function.

Each short axis gets kernels of its own, so a function of several sizes has a long tail of rare kernels. After the first
few, NumPy runs such calls until they have done enough work to pay for a compile, or until the same sizes keep coming.
"""

from collections import Counter
from collections.abc import Hashable

_FREE_COMPILES = 12
_MOST_REFUSALS = 8  # of the very same sizes
_MOST_REMEMBERED = 1024
# Work is counted in elements that an operation goes over. Compiled code saves about half a nanosecond on each.
_WORTH_A_COMPILE = 60_000_000
_WORK_OF_A_CALL = 4000


class Ration:
    def __init__(self) -> None:
        self.compiles = 0
        self.has_refused = False  # the call at hand, which the dispatcher is to run as plain NumPy
        self._forgone = 0
        self._refusals = Counter[Hashable]()

    @property
    def is_spent(self) -> bool:
        return self.compiles >= _FREE_COMPILES

    def grants(self, sizes: Hashable, work: int) -> bool:
        """Says whether a call with these sizes and this much work gets a plan, now that the free compiles are spent."""
        if len(self._refusals) > _MOST_REMEMBERED:
            self._refusals.clear()
        self._refusals[sizes] += 1
        self._forgone += work + _WORK_OF_A_CALL
        if self._forgone >= _WORTH_A_COMPILE:
            self._forgone = 0
        elif self._refusals[sizes] <= _MOST_REFUSALS:
            self.has_refused = True
            return False
        return True
