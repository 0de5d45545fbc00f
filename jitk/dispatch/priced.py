"""Pairs a replay with what it wins when it serves a call, and what it wastes when it misses after doing work."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import takewhile
from typing import Any

from ..codegen.flow.record import TURNS_WORD
from ..replay.printer import build_replay
from ..replay.records import MISS, Bind, Check, Computed, Constant, Guard, Replay, Return, Source, Step, Test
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
        self.won = 0.0
        self._credit, self._give_up = credit, give_up
        if not self.is_needed:
            steps = [*self._meter(trace.ledger, trace.policy.is_piece), *steps]
        self.run = build_replay(checks, steps)

        def is_early(check: Check) -> bool:
            return isinstance(check, Bind | Guard) and not trace.script.is_late(check.source)

        self._early_checks = list(takewhile(is_early, checks))
        # A program can miss too, on a wrong guess. That is worth asking about only if it does much work.
        has_late_checks = len(self._early_checks) < len(checks) or self.waste > costs.FLUSH
        self.may_miss_late = has_late_checks and (self.has_decisions or not self.is_needed)

    def _meter(self, ledger: costs.Ledger, is_piece: bool) -> list[Step]:
        """Gives a step that works out what a run has won, if that depends on how many turns its loops make.

        A piece may be called for one turn or a million, and a loop with a heap may copy a large container for a few.
        """
        sure = ledger.replay_gain() - costs.PIECE_CALL * is_piece
        sure += sum(run.copying.cost - run.saved for run in ledger.heaps)
        rates = [(run.saved / max(run.turns, 1), run.record) for run in ledger.heaps]
        loops = _with_operations_per_turn(ledger.regions) if is_piece else []
        if (rest := sure - sum(costs.region_saving(region) + costs.METERED_REGION for region, _, _ in loops)) <= 0:
            sure, rates = rest, rates + [(costs.PYTHON_OPERATION * n, record) for _, record, n in loops]
        if not rates:
            return []
        self.gain, heaps, per_turn = 0.0, len(ledger.heaps), [rate for rate, _ in rates]
        uncredited = lately = 0.0

        def meter(*records: Any) -> None:
            nonlocal uncredited, lately
            uncredited += sure
            for at, record in enumerate(records):
                uncredited += per_turn[at] * record.item(TURNS_WORD) - (record.image.copying.cost if at < heaps else 0)
            if not -_CREDITED_AT_ONCE < uncredited < _CREDITED_AT_ONCE:
                gain, uncredited = uncredited, 0.0
                self._credit(gain, self)
                lately = min(lately + gain, max(gain, _MOST_LOST_ON_SHORT_LOOPS) * _LOSSES_AFTER_A_WIN)
                if (lately if heaps else self.won) < -_MOST_LOST_ON_SHORT_LOOPS:
                    self._give_up(self)

        return [Bind(Computed(meter, *(record for _, record in rates)))]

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


def _with_operations_per_turn(regions: list[tuple[Any, Source]]) -> list[tuple[Any, Source, float]]:
    if not regions:
        return []
    from ..codegen.flow.turns import operations_per_turn

    return [(region, record, n) for region, record in regions if (n := operations_per_turn(region.loops))]


def is_for_one_input(call: TracedCall) -> bool:
    """Says whether the trace relies on the very values of so many numbers and strings that few calls will match."""
    guards = (x for x in call.trace.script.checks if isinstance(x, Guard) and x.test is Test.EQUAL)
    return sum(type(getattr(guard.expected, "value", None)) in (int, float, str) for guard in guards) > _MOST_VALUES
