"""One call of a jitted function. It is replayed, runs as plain NumPy, or is traced, whichever its guards say."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ..backend.host import Backend
from ..capture.objects import Inlined
from ..replay.printer import build_replay
from ..replay.records import MISS, Replay
from ..runtime.build import cache as disk
from ..runtime.cuda.arrays import library_of
from ..trace import costs
from ..trace.sizes import History
from ..trace.trace import Policy
from ..tracebacks import hide_our_frames
from .budget import Budget
from .plain import plain_choice, skeleton_choices
from .skeletons import Skeleton, Skeletons
from .steps import Steppers
from .traced import TracedCall

_MOST_SIGNATURES = 512
_MOST_REPLAYS = 64  # for one signature, which has the shapes of arrays unless they are symbols
_MOST_PLAIN_CHOICES = 16
_REPLAYS_TRIED_IN_VAIN = 4  # once the budget is spent, since each takes time from a call that NumPy then runs

Signature = tuple[Any, ...]


def is_disabled() -> bool:
    return os.environ.get("JITK_DISABLE", "0") not in ("", "0")


def _never(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return MISS


def _signatures(given: tuple[Any, ...]) -> tuple[Signature, Signature]:
    """That of a replay for fixed sizes, and that of one with symbols."""
    shapes, kinds = [], []
    for value in given:
        is_array = type(value) is np.ndarray or library_of(type(value))
        shapes.append(value.shape if is_array else ())
        kinds.append((len(shapes[-1]), value.dtype) if is_array else type(value))
    return (*shapes, *kinds), tuple(kinds)


class Dispatcher(Inlined):
    _is_whole = True

    def __init__(self, backend: Backend, is_strict: bool) -> None:
        self.stats = backend.stats
        self._backend = backend
        self._is_strict = is_strict
        self._latest: Replay = _never
        # New lists take the place of old ones, since other threads may be walking those.
        self._replays: dict[Signature, list[Replay]] = {}
        self._plain_choices: list[Replay] = []
        self._choices_made = 0
        self._budget = Budget(self.stats)
        self._steppers = Steppers(self)
        self._skeletons = Skeletons(self)
        self._policy = Policy(is_strict, repeat=self._steppers.repeat, split=lambda cut: self._skeletons.at(cut))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self.stats.calls += 1
        try:
            result = self._latest(args, kwargs)
            return self._find_or_trace(args, kwargs) if result is MISS else result
        except BaseException as error:
            hide_our_frames(error)
            raise

    def _find_or_trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = (*args, *kwargs.values())
        signatures = _signatures(given)
        for signature in signatures:
            for replay in self._replays.get(signature, ()):
                if replay is not self._latest and (result := replay(args, kwargs)) is not MISS:
                    self._latest = replay
                    return result
        for choice in self._plain_choices:
            if (result := choice(args, kwargs)) is not MISS:
                self._prefer_plain(choice)
                return result
        elements = sum([x.size for x in given if type(x) is np.ndarray])
        if is_disabled() or not self._may_trace(signatures, elements):
            self.stats.note_numpy()
            return self.__wrapped__(*args, **kwargs)
        self.stats.note_trace()
        call = TracedCall(self.__wrapped__, args, kwargs, self._backend, self._policy._replace(history=self._history))
        try:
            result = call.run()
        finally:
            if call.trace.runner.used_numpy and (self._is_whole or call.trace.ledger.saved > costs.FLUSH):
                self.stats.note_numpy()
        self._remember(call, signatures[bool(call.trace.sizes.symbols)], elements)
        if result is not MISS:
            return result
        skeleton = call.trace.splitter.skeleton
        del call
        try:
            return skeleton.run(*args, **kwargs)
        finally:
            skeleton.count()

    @cached_property
    def _history(self) -> History:
        """It begins with what a warm-up left in the cache, so that a call finds the plans that were made for it."""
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

    def _may_trace(self, signatures: tuple[Signature, Signature], elements: int) -> bool:
        if self._budget.allows_trace(elements):
            return True
        self._budget.note_refusal()
        for signature in signatures:
            if len(replays := self._replays.get(signature, [])) > _REPLAYS_TRIED_IN_VAIN:
                self._replays[signature] = replays[:_REPLAYS_TRIED_IN_VAIN]
        return False

    def _remember(self, call: TracedCall, signature: Signature, elements: int) -> None:
        if call.records:
            if not call.trace.must_compile:
                self._budget.charge(call.trace.ledger, elements)
            self._latest = replay = build_replay(*call.records)
            self._replays[signature] = [replay, *self._replays.get(signature, [])[: _MOST_REPLAYS - 1]]
            if len(self._replays) > _MOST_SIGNATURES:
                self._replays = dict(list(self._replays.copy().items())[_MOST_SIGNATURES // 2 :])
        elif skeleton := call.trace.splitter.skeleton:
            skeleton.switch_on()
            self._choose(*skeleton_choices(call, skeleton, self._choices_made))
        elif not call.is_worth_tracing:
            self._choose_plain(call)

    def _choose_plain(self, call: TracedCall) -> None:
        self._choose(plain_choice(call, self._choices_made))

    def _choose(self, *choices: Replay) -> None:
        self._choices_made += 1
        self._plain_choices = [*choices, *self._plain_choices][:_MOST_PLAIN_CHOICES]
        self._prefer_plain(choices[0])

    def _piece(self, function: Callable[..., Any], skeleton: Skeleton | None = None) -> Piece:
        return Piece(function, self, skeleton)

    def _note_piece_off(self, are_all_off: bool, is_loss: bool) -> None:
        """The skeleton of a whole function stays, since it then costs next to nothing."""

    def _prefer_plain(self, choice: Replay) -> None:
        if not self._replays:  # its guards are loose, and would take calls that have a replay
            self._latest = choice

    def _dry_run(self, args: tuple[Any, ...], kwargs: dict[str, Any], **options: Any) -> TracedCall:
        policy = self._policy._replace(is_dry=True, **options)
        call = TracedCall(self.__wrapped__, args, kwargs, self._backend, policy)
        try:
            call.run()
        except BaseException as error:
            hide_our_frames(error)
            raise
        if not self._budget.allows_trace(call.trace.arrays.largest[0]):
            call.trace.stop_replay("its calls differ so often that tracing each would not pay", "use strict=True")
            call.trace.ledger.write_off()
        is_split = call.trace.splitter.skeleton is not None
        if self._plain_choices and not is_split and (call.trace.script.is_replayable or call.is_worth_tracing):
            self._forget_plain_choices()  # one of them might make the report untrue
        return call

    def _forget_plain_choices(self) -> None:
        self._latest, self._plain_choices = _never, []


class Piece(Dispatcher):
    """Statements of a split function, a helper that it calls, or a batch of time steps.

    While a piece of a skeleton is off, the skeleton runs its statements itself.
    """

    _is_whole = False

    def __init__(self, function: Callable[..., Any], whole: Dispatcher, skeleton: Skeleton | None) -> None:
        self.__wrapped__, self.is_on, self._skeleton = function, True, skeleton
        super().__init__(whole._backend.for_piece(), whole._is_strict)
        self._skeletons = Skeletons(self, whole._skeletons)
        self._policy = self._policy._replace(is_piece=True)

    def switch_on(self) -> None:
        if not self.is_on or not all(skeleton.is_all_on for skeleton in self._skeletons.all()):
            self.is_on = True
            self._forget_plain_choices()

    def _switch_off(self, is_loss: bool) -> None:
        if self._skeleton and not self._replays:
            self.is_on = False
            self._skeleton.note_off(is_loss)

    def _remember(self, call: TracedCall, signature: Signature, elements: int) -> None:
        if call.trace.splitter.skeleton and self._history.has_restless_number:
            self._replays = {}  # each is for one value of it, and would be tried before the skeleton
        super()._remember(call, signature, elements)

    def _choose_plain(self, call: TracedCall) -> None:
        super()._choose_plain(call)
        if call.trace.ledger.until_call is None:
            self._switch_off(call.trace.ledger.saved > costs.FLUSH)

    def _note_piece_off(self, are_all_off: bool, is_loss: bool) -> None:
        if self._skeleton:
            self._skeleton.note_off(False)
        if are_all_off:
            self._switch_off(is_loss)
