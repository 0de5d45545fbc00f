"""Keeps track of arrays that are one and the same for some examples of a `vmap`, and apart for others.

After `if x.sum() > 0: y = y * 2`, the trace holds a copy for `y`, which may stand for the array from before the branch.
That only shows if one of the two is written and the other is then used. Such a use guesses that they are apart. If the
guess is wrong, the call begins again, and takes its examples one by one.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial
from operator import and_, or_
from typing import TYPE_CHECKING, Any

from ..codegen.graph.dtypes import UINT64
from ..errors import UnsupportedError
from .guesses import can_guess
from .memory import Storage
from .segment import WrongGuess
from .values import parts, read

if TYPE_CHECKING:
    from .trace import Trace

Test = Callable[[], Any]  # gives, for the present example, whether two arrays are one


def _joined(function: Callable[[Any, Any], Any], first: Test, second: Test) -> Test:
    return lambda: function(first(), second())


class Twins:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._others: dict[Storage, dict[Storage, Test]] = {}  # that each storage may be

    def add(self, copy: Storage, original: Storage, is_it: Test) -> None:
        further = {other: _joined(and_, is_it, test) for other, test in self._others.get(original, {}).items()}
        for other, test in {**further, original: is_it}.items():
            if earlier := self._others.setdefault(copy, {}).get(other):
                test = _joined(or_, earlier, test)
            self._others[copy][other] = self._others.setdefault(other, {})[copy] = test

    def note_write(self, storage: Storage, used_meanwhile: Collection[Storage] = ()) -> None:
        for other, is_it in self._others.pop(storage, {}).items():
            self._others[other].pop(storage)
            if other.is_private and other not in used_meanwhile:
                other.before_use = partial(self._guess_apart, is_it, other.before_use)
            else:
                self._guess_apart(is_it, None)

    def _guess_apart(self, is_it: Test, earlier_check: Callable[[], None] | None) -> None:
        if earlier_check:
            earlier_check()
        trace = self.trace
        if can_guess(trace):
            with trace.within_rule():
                trace.segment.check(parts(read(is_it().astype(UINT64)))[0], WrongGuess)
        elif is_it():
            if trace.can_restart():
                trace.guess_no_more()
            reason = "under vmap, a loop or a branch leaves two names for one array, and one of them is written"
            raise UnsupportedError(str(trace.cause(reason, "make a copy before the loop or the branch")))
