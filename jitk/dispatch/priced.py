"""Pairs a replay with what it wins when it serves a call, and what it wastes when it misses after doing work."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import takewhile
from typing import Any

from ..codegen.flow.record import TURNS_WORD
from ..replay.printer import build_replay
from ..replay.records import MISS, Bind, Check, Computed, Constant, Guard, Replay, Return, Step, Test
from ..trace import costs
from .traced import TracedCall

_MOST_LOST_ON_SHORT_LOOPS = 3000.0  # the first inputs of a helper are often its easiest
_LOSSES_AFTER_A_WIN = 2
_CREDITED_AT_ONCE = 100.0
_MOST_VALUES = 256

Credit = Callable[[float, "PricedReplay"], None]


class PricedReplay:
    def __init__(self, call: TracedCall, credit: Credit, give_up: Callable[[PricedReplay], None]) -> None:
        """Builds the replay. One whose gain is known only as it runs reports that through `credit` and `give_up`."""
        assert call.records
        trace, (checks, steps) = call.trace, call.records
        self.is_needed = trace.must_compile  # plain Python is no way out
        self.has_decisions = trace.decisions > 0
        self.gain = max(trace.ledger.replay_gain(), 0) - costs.PIECE_CALL * trace.policy.is_piece
        self.waste = trace.ledger.replay_time(trace.arrays.largest[0])
        self.won = self._lately = 0.0
        self._credit, self._give_up = credit, give_up
        if trace.policy.is_piece and not self.is_needed:
            steps = [*self._meters(trace.ledger), *steps]
        if trace.ledger.heaps and not self.is_needed:
            meters = (Computed(self._weigh_copying, Constant(n), record) for _, n, record in trace.ledger.heaps)
            self.gain, steps = 0.0, [*map(Bind, meters), *steps]
        self.run = build_replay(checks, steps)

        def is_early(check: Check) -> bool:
            return isinstance(check, Bind | Guard) and not trace.script.is_late(check.source)

        self._early_checks = list(takewhile(is_early, checks))
        # A program can miss too, on a wrong guess. That is worth asking about only if it does much work.
        has_late_checks = len(self._early_checks) < len(checks) or self.waste > costs.FLUSH
        self.may_miss_late = has_late_checks and (self.has_decisions or not self.is_needed)

    def _meters(self, ledger: costs.Ledger) -> list[Step]:
        """Gives steps that count the turns of a piece's loops, since it may be called for one turn or a million."""
        if not ledger.regions:
            return []
        from ..codegen.flow.turns import operations_per_turn

        metered = [(region, record, n) for region, record in ledger.regions if (n := operations_per_turn(region.loops))]
        sure = self.gain - sum(costs.region_saving(region) + costs.METERED_REGION for region, _, _ in metered)
        if sure > 0 or not metered:
            return []
        self.gain, fixed, uncredited = 0.0, sure / len(metered), 0.0

        def meter(per_turn: float, record: Any) -> None:
            nonlocal uncredited
            uncredited += fixed + per_turn * record.item(TURNS_WORD)
            if not -_CREDITED_AT_ONCE < uncredited < _CREDITED_AT_ONCE:
                self._credit(uncredited, self)
                uncredited = 0.0
                if self.won < -_MOST_LOST_ON_SHORT_LOOPS:
                    self._give_up(self)

        return [Bind(Computed(meter, Constant(costs.PYTHON_OPERATION * n), record)) for _, record, n in metered]

    def _weigh_copying(self, per_turn: float, record: Any) -> None:
        """Credits a run of a loop with a heap. Copying a large container for a few turns can lose much."""
        gain = per_turn * record.item(TURNS_WORD) - record.image.copying.cost
        self._credit(gain, self)
        self._lately = min(self._lately + gain, max(gain, _MOST_LOST_ON_SHORT_LOOPS) * _LOSSES_AFTER_A_WIN)
        if self._lately < -_MOST_LOST_ON_SHORT_LOOPS:
            self._give_up(self)

    @cached_property
    def _test_early_checks(self) -> Replay:
        return build_replay(self._early_checks, [Return(Constant(None))])

    def would_begin(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Says whether the call passes the guards that come before any work."""
        return self._test_early_checks(args, kwargs) is not MISS

    def survives(self, debt: float) -> bool:
        """Makes it bear what looking for replays has cost, and says whether it is still worth trying.

        One that wins much on a hit bears nothing, since a function with that much work hardly feels the looking.
        """
        worth_trying = costs.WORTH_A_SEARCH + costs.WORTH_A_GUARD * len(self._early_checks)
        self.won -= debt * (self.gain <= worth_trying)
        return self.is_needed or self.won + self.gain > worth_trying


def is_for_one_input(call: TracedCall) -> bool:
    """Says whether the trace relies on the very values of so many numbers and strings that few calls will match."""
    guards = (x for x in call.trace.script.checks if isinstance(x, Guard) and x.test is Test.EQUAL)
    return sum(type(getattr(guard.expected, "value", None)) in (int, float, str) for guard in guards) > _MOST_VALUES
