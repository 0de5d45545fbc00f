"""Dispatches a call of a jitted function. It is replayed, runs as plain NumPy, or is traced, as its guards say."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ..backend.host import Backend
from ..capture.wrappers import Inlined
from ..replay.records import MISS, Replay
from ..runtime.build import cache as disk
from ..runtime.cuda.device_arrays import library_of
from ..trace import costs
from ..trace.sizes import History
from ..trace.trace import Policy
from ..tracebacks import hide_our_frames
from .budget import Account, Budget
from .hindsight import report_skeleton, report_spent_budget
from .plain import plain_choice, skeleton_choices, waiting_choice
from .priced import PricedReplay, is_for_one_input
from .recursion import plain_version
from .replay_writer import expressed_midway
from .skeletons import Skeleton, Skeletons
from .traced import TracedCall

_MOST_SIGNATURES = 512
_MOST_REPLAYS = 64  # for one signature, which has the shapes of arrays unless they are symbols
_MOST_PLAIN_CHOICES = 24
_REPLAYS_TRIED_IN_VAIN = 4  # once the budget is spent, since each takes time from a call that NumPy then runs

Signature = tuple[Any, ...]


def is_disabled() -> bool:
    return os.environ.get("JITK_DISABLE", "0") not in ("", "0")


def _never(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return MISS


def _signatures(given: tuple[Any, ...]) -> tuple[Signature, Signature]:
    """Gives the key under which a replay for fixed sizes is filed, and the key for one with symbols."""
    shapes, kinds = [], []
    for value in given:
        is_array = type(value) is np.ndarray or library_of(type(value))
        shapes.append(value.shape if is_array else ())
        kinds.append((len(shapes[-1]), value.dtype) if is_array else type(value))
    return (*shapes, *kinds), tuple(kinds)


class Dispatcher(Inlined):
    _is_whole = True

    def __init__(self, backend: Backend, is_strict: bool, budget: Budget | None = None) -> None:
        self.stats = backend.stats
        self._backend = backend
        self._is_strict = is_strict
        self._latest: Replay = _never
        self._latest_replay: PricedReplay | None = None  # unless the latest is a choice
        # New lists take the place of old ones, since other threads may be walking those.
        self._replays: dict[Signature, list[PricedReplay]] = {}
        self._plain_choices: list[Replay] = []
        self._choices_made = 0
        self._account = Account(budget or Budget(self.stats), self.stats)
        self._skeletons = Skeletons(self)
        self._policy = Policy(is_strict, split=lambda cut: self._skeletons.at(cut), express=expressed_midway)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self.stats.calls += 1
        try:
            result = self._latest(args, kwargs)
            return self._find_or_trace(args, kwargs) if result is MISS else result
        except BaseException as error:
            hide_our_frames(error)
            raise

    def _find_or_trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        account, tried, missed_late = self._account, self._latest_replay, []
        if account.note_search(tried):
            self._review()
        if tried and tried.may_miss_late and self._has_wasted_work(tried, args, kwargs):
            missed_late.append(tried)
        for signature in _signatures((*args, *kwargs.values())) if self._replays else ():
            for replay in self._replays.get(signature, ()):
                if replay is tried:
                    continue
                if (result := replay.run(args, kwargs)) is not MISS:
                    self._latest, self._latest_replay = replay.run, replay
                    account.counted_calls -= 1  # so that this call counts among the replay's hits
                    return result
                if replay.may_miss_late and self._has_wasted_work(replay, args, kwargs):
                    missed_late.append(replay)
        for choice in self._plain_choices:
            if (result := choice(args, kwargs)) is not MISS:
                self._prefer_plain(choice)
                return result
        if self._backend.ration.has_refused:
            self._backend.ration.has_refused = False
        elif not is_disabled():
            if self._may_trace(args, kwargs):
                return self._trace(args, kwargs, missed_late)
            self._wait(args, kwargs)
        self.stats.note_numpy()
        return plain_version(self.__wrapped__)(*args, **kwargs)

    def _review(self) -> None:
        """Drops the replays that are not worth looking for."""
        self._account.settle(self._latest_replay)
        if debt := self._account.debt:
            self._account.write_off_losses(self._drop_replays(lambda replay: not replay.survives(debt)))

    def _has_wasted_work(self, replay: PricedReplay, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Charges for a replay that has missed this call, if it did so after doing work."""
        if is_late := replay.would_begin(args, kwargs):
            self._account.note_late_miss(replay)
        return is_late

    def _trace(self, args: tuple[Any, ...], kwargs: dict[str, Any], missed_late: list[PricedReplay]) -> Any:
        account, given, compiles = self._account, (*args, *kwargs.values()), self.stats.compiles
        signatures = _signatures(given)
        account.budget.splits_branches |= any(replay.has_decisions for replay in missed_late)
        self.stats.note_trace()
        policy = self._current_policy(history=self._history, arguments=(args, kwargs))
        call, guessed = TracedCall(self.__wrapped__, args, kwargs, self._backend, policy), self._backend.guesses
        if self._backend.recording:
            self._backend.recording.calls.append(call)
        try:
            result = call.run()
        finally:
            if guessed and not self._backend.guesses:  # each would miss, and be traced again, whenever it is wrong
                self._drop_replays(lambda _: True)
            if call.trace.runner.used_numpy and (self._is_whole or call.trace.ledger.saved > costs.FLUSH):
                self.stats.note_numpy()
            if call.trace.must_compile:
                account.note_needed_trace()
            else:
                account.charge(call.trace.ledger, given, signatures[1], self.stats.compiles - compiles)
        if missed_late and not call.records:
            self._drop_replays(missed_late.__contains__)  # they would go on being tried first, in vain
        self._remember(call, signatures[bool(call.trace.sizes.symbols)])
        if result is not MISS:
            return result
        skeleton = call.trace.splitter.skeleton
        del call
        try:
            return skeleton.run(*args, **kwargs)
        finally:
            skeleton.count()

    def _current_policy(self, **options: Any) -> Policy:
        return self._policy._replace(splits_branches=self._account.budget.splits_branches, **options)

    @cached_property
    def _history(self) -> History:
        """Starts the history of sizes from what a warm-up left in the cache, so that a call finds its plans."""
        history = History()
        for key, first in json.loads(disk.recall(self._history_key()) or "{}").items():
            history.expect(key, -1 - first)
        return history

    def _history_key(self) -> str:
        function = getattr(self.__wrapped__, "func", self.__wrapped__)
        names = getattr(getattr(function, "__code__", None), "co_varnames", ())
        return disk.key_of("sizes", getattr(function, "__qualname__", ""), *names)

    def _keep_history(self) -> None:
        history = self._history
        warmed = {key: first for key, first in history.first.copy().items() if first < 0 and key in history.varying}
        if warmed:
            disk.keep(self._history_key(), json.dumps(warmed))

    def _may_trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        self._account.settle(self._latest_replay)
        if any(skeleton.won() > costs.WORTH_A_SEARCH for skeleton in self._skeletons.all()):
            self._account.clear_strikes()
        given = (*args, *kwargs.values())
        return self._account.allows_trace(given, _signatures(given)[1])

    def _wait(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Makes calls like this one run as plain Python until the function's next chance, as the budget is spent."""
        unproven = [replay for replay in self._all_replays() if replay.won <= 0 and not replay.is_needed]
        surplus = unproven[_REPLAYS_TRIED_IN_VAIN:]
        self._drop_replays(lambda replay: replay in surplus or not replay.survives(0.0))
        until_call = self._account.put_off_tracing()
        self._choose(waiting_choice(self.__wrapped__, self.stats, args, kwargs, until_call, self._choices_made))

    def _all_replays(self) -> list[PricedReplay]:
        return [replay for replays in list(self._replays.values()) for replay in replays]

    def _would_replay(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        return any(replay.would_begin(args, kwargs) for replay in self._all_replays())

    def _give_up_on(self, replay: PricedReplay) -> None:
        self._account.write_off_losses(self._drop_replays(lambda other: other is replay))

    def _drop_replays(self, is_dropped: Callable[[PricedReplay], bool]) -> bool:
        """Forgets these replays, and says whether there were any."""
        if not (dropped := set(filter(is_dropped, self._all_replays()))):
            return False
        kept = {key: [x for x in replays if x not in dropped] for key, replays in self._replays.copy().items()}
        self._replays = {key: replays for key, replays in kept.items() if replays}
        if self._latest_replay in dropped:
            self._prefer(_never)
        return True

    def _remember(self, call: TracedCall, signature: Signature) -> None:
        if call.trace.gave_up:
            call.trace.splitter.keep_helpers()
        if call.records:
            replay = PricedReplay(call, self._account.add, self._give_up_on)
            self._prefer(replay.run, replay)
            self._account.won += max(call.trace.ledger.replay_gain(), 0)  # as it would have, had it taken this call
            self._replays[signature] = [replay, *self._replays.get(signature, [])[: _MOST_REPLAYS - 1]]
            if len(self._replays) > _MOST_SIGNATURES:
                self._replays = dict(list(self._replays.copy().items())[_MOST_SIGNATURES // 2 :])
        elif skeleton := call.trace.splitter.skeleton:
            skeleton.switch_on()
            self._choose(*skeleton_choices(call, skeleton, self._choices_made))
            self._prefer_plain(_never)  # which of them suits is known only after the skeleton has run
        elif call.is_worth_tracing:
            self._account.note_paying_trace(call.trace.ledger.balance)
            return
        else:
            self._choose_plain(call)
        if call.trace.ledger.until_call is None:  # what passes, such as an error, says little about other calls
            self._account.add_strike(is_for_one_input(call))

    def _choose_plain(self, call: TracedCall) -> None:
        self._choose(plain_choice(call, self._choices_made))

    def _choose(self, *choices: Replay) -> None:
        self._choices_made += 1
        self._plain_choices = [*choices, *self._plain_choices][:_MOST_PLAIN_CHOICES]
        self._prefer_plain(choices[0])

    def _piece(self, function: Callable[..., Any], skeleton: Skeleton) -> Piece:
        return Piece(function, self, skeleton)

    def _note_piece_off(self, are_all_off: bool, is_loss: bool) -> None:
        """Does nothing, since a whole function has nobody to tell that one of its pieces is off."""

    def _note_idle_skeleton(self) -> None:
        self._prefer(_never)

    def _prefer_plain(self, choice: Replay) -> None:
        if not self._replays:  # its guards are loose, and would take calls that have a replay
            self._prefer(choice)

    def _prefer(self, latest: Replay, replay: PricedReplay | None = None) -> None:
        """Makes the next call try this first."""
        if replay or self._latest_replay:
            self._account.settle(self._latest_replay)
        self._latest, self._latest_replay = latest, replay

    def _dry_run(self, args: tuple[Any, ...], kwargs: dict[str, Any], **options: Any) -> TracedCall:
        policy = self._current_policy(is_dry=True, arguments=(args, kwargs), **options)
        call = TracedCall(self.__wrapped__, args, kwargs, self._backend, policy)
        try:
            call.run()
        except BaseException as error:
            hide_our_frames(error)
            raise
        if policy.warmed:
            self._account.forgive()
        skeleton, given = call.trace.splitter.skeleton, (*args, *kwargs.values())
        if skeleton and not self._account.is_much_larger(given):
            report_skeleton(call.trace, skeleton)
        elif not (skeleton or self._may_trace(args, kwargs) or self._would_replay(args, kwargs)):
            report_spent_budget(call.trace)
        if self._plain_choices and not skeleton and (call.trace.script.is_replayable or call.is_worth_tracing):
            self._forget_plain_choices()  # one of them might make the report untrue
        return call

    def _forget_plain_choices(self) -> None:
        self._prefer(_never)
        self._plain_choices = []


class Piece(Dispatcher):
    """Dispatches some statements of a split function, or a helper that it calls.

    While a piece is off, its skeleton runs its statements itself.
    """

    _is_whole = False

    def __init__(self, function: Callable[..., Any], whole: Dispatcher, skeleton: Skeleton) -> None:
        self.__wrapped__, self.is_on, self._skeleton = function, True, skeleton
        super().__init__(whole._backend.for_piece(), whole._is_strict, whole._account.budget)
        self._skeletons = Skeletons(self, whole._skeletons)
        self._policy = self._policy._replace(is_piece=True)

    def won(self) -> float:
        """Gives what it has saved so far, with the pieces that it is split into, if it is still on."""
        self._account.settle(self._latest_replay)
        inner = sum(skeleton.won_by_pieces() - costs.PIECE_CALL * skeleton.runs for skeleton in self._skeletons.all())
        return self._account.won + inner if self.is_on else 0.0

    def switch_on(self) -> None:
        if not self.is_on or not all(skeleton.is_all_on for skeleton in self._skeletons.all()):
            self.is_on = True
            self._forget_plain_choices()

    def _switch_off(self, is_loss: bool) -> None:
        # Each level tells the one above it twice, so passing on what is no news would take exponential time.
        if not self._replays and (self.is_on or (is_loss and not self._skeleton.has_loss)):
            self.is_on = False
            self._skeleton.note_off(is_loss)

    def _remember(self, call: TracedCall, signature: Signature) -> None:
        if call.trace.splitter.skeleton and self._history.has_restless_number:
            self._replays = {}  # each is for one value of it, and would be tried before the skeleton
        super()._remember(call, signature)

    def _choose_plain(self, call: TracedCall) -> None:
        super()._choose_plain(call)
        if call.trace.ledger.until_call is None:
            self._switch_off(call.trace.ledger.saved > costs.FLUSH)

    def _wait(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        super()._wait(args, kwargs)
        if not any(skeleton.won() > 0 for skeleton in self._skeletons.all()):
            self._switch_off(False)

    def _note_idle_skeleton(self) -> None:
        super()._note_idle_skeleton()
        if all(skeleton.has_lost() for skeleton in self._skeletons.all()):
            self._switch_off(False)

    def _note_piece_off(self, are_all_off: bool, is_loss: bool) -> None:
        self._skeleton.note_off(False)
        if are_all_off:
            self._switch_off(is_loss)
