"""Runs a function under a trace, from entering its arguments to handing back real results."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from ..backend.host import MOST_LESSONS, Backend, Interpreter
from ..capture.bytecode import facts_of
from ..capture.capturer import Capturer
from ..capture.entries import entry_for_object
from ..capture.functions import is_from_raise_statement
from ..capture.outside import Changed
from ..errors import Cause, UnsupportedError
from ..replay.records import ARGS, KWARGS, MISS, Bind, Check, Computed, Step, Test, is_item_of_container
from ..runtime import internals
from ..runtime.build.notices import warn_once
from ..runtime.cuda.device_arrays import is_on_device
from ..trace import costs
from ..trace.array import Array
from ..trace.memory import has_stand_in
from ..trace.number import Number
from ..trace.splitter import Cut
from ..trace.trace import Abandoned, Policy, Restart, Trace, origin_of
from .recursion import plain_version
from .replay_writer import RESIZES_CONTAINER, ReplayWriter, Unrepeatable

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class TracedCall:
    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        backend: Backend,
        policy: Policy,
    ) -> None:
        self.function = function
        self.args = args
        self.kwargs = kwargs
        self.records: tuple[list[Check], list[Step]] | None = None  # of its replay
        self.has_stores = False
        inner = inspect.unwrap(getattr(function, "func", function))
        self._code = getattr(inner, "__code__", None)
        self._first_name = int(inspect.ismethod(inner)) + len(getattr(function, "args", ()))
        self._begin(backend, policy)

    def _begin(self, backend: Backend, policy: Policy) -> None:
        self.trace = Trace(backend, policy, lambda trace: Capturer(trace, self.function))
        self.membrane = cast(Capturer, self.trace.capture)
        self.trace.graph.origin = self._code and origin_of(self._code, self._code.co_firstlineno)

    @property
    def is_worth_tracing(self) -> bool:
        return self.trace.must_compile or (self.trace.ledger.balance > 0 and not self.trace.gave_up)

    def run(self) -> Any:
        """Makes the call and gives its result, or `MISS` if the function's skeleton is to take it from its start."""
        trace = self.trace
        if cause := self._obstacle():
            if trace.policy.is_strict or isinstance(trace.runner.backend, Interpreter):
                raise UnsupportedError(str(cause))
            trace.gave_up = trace.script.obstacle = cause
            if not internals.problem() and trace.splitter.keep_helpers():
                return MISS
            trace.runner.used_numpy = True
            return None if trace.policy.is_dry else self.function(*self.args, **self.kwargs)
        try:
            return self._trace()
        except Restart:
            trace.runner.used_numpy = trace.gave_up is not None and not trace.splitter.skeleton
        finally:
            trace.finish()
            self.membrane.close()
        if trace.splitter.skeleton or (trace.gave_up and trace.splitter.keep_helpers()):
            return MISS
        if not trace.gave_up:
            self._begin(trace.runner.backend, trace.policy)
            return self.run()
        result = None if trace.policy.is_dry else plain_version(self.function)(*self.args, **self.kwargs)
        if doubted := self.membrane.libraries.doubted:
            trace.runner.backend.opaque.add(doubted)
        return result

    def _trace(self) -> Any:
        trace = self.trace
        try:
            if self._code:
                self.membrane.expect(facts_of(self._code))
            result = self.membrane.enter_fixed(self.function)(*self._entered_args(), **self._entered_kwargs())
        except Restart:
            raise
        except Abandoned:
            trace.script.obstacle = trace.script.obstacle or trace.gave_up
            return None
        except BaseException as error:
            trace.go_on_restarting()
            trace.stop_replay("it raised an exception")
            is_interrupt = isinstance(error, KeyboardInterrupt) and not is_from_raise_statement(error)
            try:
                self._finish(error, runs_pending=not is_interrupt)
            except UnsupportedError:
                raise error from None
            except Exception as earlier:
                raise earlier from None
            raise
        trace.go_on_restarting()
        self._before_finish()
        return self._finish(result)

    def _before_finish(self) -> None:
        trace, ledger = self.trace, self.trace.ledger
        if grown := frozenset(
            shadow.name for shadow in self.membrane.stores.shadows.values() if shadow.has_other_keys()
        ):
            trace.splitter.cut(trace.cause(RESIZES_CONTAINER), Cut(grown=grown))
        if trace.must_compile or not trace.script.is_replayable:
            return
        ledger.guarded_items = sum(isinstance(x, Bind) and is_item_of_container(x.source) for x in trace.script.checks)
        least = costs.PIECE_CALL if trace.policy.is_piece else -costs.BEARABLE_LOSS
        if ledger.replay_gain(trace.segment.as_if_closed()) < least:
            trace.stop_replay("compiling saves less than a replay's guards and calls would cost", "use strict=True")
            ledger.write_off()
            if ledger.calls_back:  # Python's own loop around pieces may yet pay
                trace.runner.backend.lessons, ledger.until_call = MOST_LESSONS, trace.runner.backend.stats.calls

    def _obstacle(self) -> Cause | None:
        """Gives the reason, if there is one, why tracing the call is not even begun."""
        origin = self.trace.graph.origin
        if problem := internals.problem():
            warn_once(problem, f"jitk runs functions as plain NumPy, because {problem}")
            return Cause(problem, "upgrade jitk", origin)
        if self._code and self._code.co_flags & _RESUMABLE:
            return Cause(
                "it is a generator or a coroutine", "jit the function that does each step's array work", origin
            )
        if self._code and (obstacle := facts_of(self._code).obstacle):
            return Cause(obstacle, "move that out of the function", origin)
        for value in (*self.args, *self.kwargs.values()):
            kind = type(value)
            if kind in (np.ndarray, np.memmap, np.recarray):
                if not has_stand_in(value.dtype):
                    return Cause(f"it is given an array of {value.dtype}", "pass arrays of numbers", origin)
            elif hasattr(kind, "__array_ufunc__") and not issubclass(kind, (Array, Number)):
                if kind is np.matrix and self.trace.policy.is_piece:
                    continue  # such as a sparse matrix's sums, which the piece's other statements do not touch
                if is_on_device(value) or entry_for_object(value):
                    continue
                return Cause(f"it is given a {kind.__name__}, which has rules of its own", "pass plain arrays", origin)
        return None

    def _entered_args(self) -> list[Any]:
        script = self.trace.script
        names = self._code.co_varnames[self._first_name : self._code.co_argcount] if self._code else ()
        script.require(Test.LENGTH, ARGS, len(self.args))
        sources = [script.item(ARGS, position) for position in range(len(self.args))]
        rest = (self._code and inspect.getargs(self._code).varargs) or "arg"
        return list(map(self.membrane.enter, self.args, sources, (*names, *[rest] * len(self.args))))

    def _entered_kwargs(self) -> dict[str, Any]:
        script = self.trace.script
        if len(self.kwargs) > 1:
            script.require_equal(Computed(list, KWARGS), list(self.kwargs))
        else:
            script.require(Test.LENGTH, KWARGS, len(self.kwargs))
        return {key: self.membrane.enter(value, script.item(KWARGS, key), key) for key, value in self.kwargs.items()}

    def _finish(self, result: Any, runs_pending: bool = True) -> Any:
        """Ends the call. Whatever happens, the outside gets the stores whose arrays are whole, and no others."""
        outside, is_whole, changed = self.membrane.stores, False, Changed()
        try:
            if runs_pending:
                self._run_pending(result)
            is_whole = runs_pending or not self.trace.is_recording
        finally:
            if not self.trace.restarting:
                self.trace.finish()
                if not is_whole:
                    outside.roll_back()
                outside.synchronise(changed)
        return None if self.trace.policy.is_dry else outside.leave(result, changed)

    def _run_pending(self, result: Any) -> None:
        trace = self.trace
        segment, writer = trace.segment, self._writer(result) if trace.script.is_replayable else None
        if trace.segment is not segment and trace.script.is_replayable:
            writer = self._writer(result)  # the first had NumPy work out a result, and all that was pending has run
        if writer and trace.has_effect:
            trace.sizes.add_guards()
            trace.splitter.refuse_late_checks()
        writer, segment = writer if trace.script.is_replayable else None, trace.segment
        self.has_stores = self.membrane.stores.has_changes()
        must_run = not trace.policy.is_dry or (self.has_stores and not trace.arrays.has_specs)
        (marker := trace.runner.marker).is_at_end = True
        program = trace.runner.run(list(writer.storages) if writer else segment.live_locals(), must_run)
        if writer and trace.script.is_replayable and not trace.policy.is_dry:
            records = writer.records(segment, program)
            if marker.has_held_turns:
                records[1].insert(-1, Bind(Computed(marker.held.release)))
            trace.splitter.refuse_late_checks()
            self.records = records if trace.script.is_replayable else None
        marker.release()

    def _writer(self, result: Any) -> ReplayWriter | None:
        try:
            return ReplayWriter(self.membrane, result)
        except Unrepeatable as reason:
            self.trace.stop_replay(str(reason))
        except RecursionError:
            self.trace.stop_replay("it returns or stores a structure that is nested too deeply")
        return None
