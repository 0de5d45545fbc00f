"""Traces one call: it records operations, runs what is pending when a value is needed, and hands the rest to NumPy."""

from __future__ import annotations

import copy
import linecache
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from enum import Enum, auto
from types import CodeType, FrameType, MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Protocol
from weakref import WeakSet

import numpy as np

from ..backend.host import Backend
from ..codegen.graph.nodes import Origin
from ..errors import LEFT_TO_PYTHON, Cause, Uncapturable, UnsupportedError, Untraceable
from ..replay.records import Bind, Source
from ..replay.script import Script
from ..scoped import temporarily
from ..spec import Buckets
from ..tracebacks import Line, traceback_at
from . import costs
from .array import Array
from .arrays import Arrays
from .costs import Ledger
from .guesses import guessed
from .number import Numbers
from .runner import Runner
from .segment import Failure, Segment, WrongGuess
from .sizes import History, TracedSizes
from .splitter import Cut, Splitter
from .stages import as_number, decided, run_pending
from .tape import Tape
from .values import parts, read

if TYPE_CHECKING:
    from .region import Region


# Each doubles the paths that may need a replay of their own.
_MOST_DECISIONS = 6
_MOST_PINNED_VALUES = 16
_MOST_UNROLLED_ON_ELEMENTS = 20_000  # operations
_NO_LOOP_FOUND = "jitk has no source for it, or it goes over Python objects", "define it in a file, over an array"
_MOST_REPORTED_STOPS = 200  # by then, a report has seen all the pieces of a loop


class Phase(Enum):
    RECORDING = auto()  # operations go into the graph
    EAGER = auto()  # stand-ins act as their arrays: in foreign code, and once the trace is given up
    FINISHED = auto()  # the call has returned, and only stand-ins that escaped it are left


class Policy(NamedTuple):
    is_strict: bool = False
    is_dry: bool = False  # for a report: the caller's arrays are not written
    ends_at_split: bool = False  # a dry run that is only to find out whether the function needs a skeleton
    is_export: bool = False  # no Python runs between its stages, and one plan is to serve all sizes
    history: History | None = None  # without it, no array's size is a symbol
    point: Mapping[Buckets, int] = MappingProxyType({})  # the hints of the sizes that a dry run was given by name
    warmed: History | None = None  # it learns where those are
    split: Callable[[Cut], Any] | None = None  # gives the function's skeleton, if it has one
    express: Callable[[Trace, Any], tuple[list[Bind], Source] | None] | None = None  # says how a replay gets a value
    arguments: tuple[Any, ...] = ()  # the call's own `args` and `kwargs`, until it is over
    is_piece: bool = False  # of a split function
    splits_branches: bool = False  # Python takes each branch on a run-time value, between two pieces


class Stores(Protocol):
    """Stands for what the user's code has stored in objects from outside."""

    def has_changes(self) -> bool: ...
    def publish(self) -> bool: ...
    def checkpoint(self) -> None: ...
    def roll_back(self) -> None: ...


class Capture(Protocol):
    """Declares what a trace needs of whoever runs the user's Python."""

    may_catch: bool
    catches_everything: bool

    @property
    def is_in_library(self) -> bool: ...
    def leave_library(self) -> None: ...
    @property
    def stores(self) -> Stores: ...
    def call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...
    def borrow(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...
    def within_region(self, step: Any, function: Any) -> Any: ...
    def enter_fixed(self, value: Any) -> Any: ...
    def enter(self, value: Any, source: Source | None, name: str = "") -> Any: ...
    def target_of(self, value: Any) -> tuple[Any, Source | None]: ...
    def is_outside(self, value: Any) -> bool: ...
    def has_copy_of(self, container: Any) -> bool: ...
    def stop_copying(self, container: Any) -> bool: ...
    def real_of_copy(self, container: Any) -> Any: ...
    def copied_containers(self) -> list[tuple[Any, Source]]: ...
    def enter_closure(self) -> tuple[Any, ...]: ...
    def enters(self, target: Any) -> bool: ...
    def compiles_outside_regions(self, target: Any) -> bool: ...
    def hands_over(self, target: Any, given: Iterable[Any], has_unknown: bool = False) -> bool: ...
    def rehearsed(self, target: Any, args: list[Any], kwargs: dict[str, Any]) -> Any: ...
    def has_rules_for(self, value: Any) -> bool: ...
    def is_traced(self, function: Any) -> bool: ...
    def is_pure(self, target: Any) -> bool: ...
    def note_branch(self) -> None: ...
    def blank(self, kind: type) -> list[Any]: ...
    def member_of(self, kind: type, name: str) -> Any: ...
    def setter_of(self, owner: Any, name: str) -> Any: ...
    def adopt(self, made: Any) -> Any: ...
    def leave(self, value: Any) -> Any: ...
    def user_frames(self) -> Iterator[FrameType]: ...


class Abandoned(BaseException):
    """Ends a dry run that could go on only by letting NumPy write to the user's arrays, or that has seen enough."""


class Restart(BaseException):
    """Begins the call again, before any effect: in its skeleton, as plain Python if it gave up, or in a new trace."""


class Trace:
    def __init__(self, backend: Backend, policy: Policy, capture: Callable[[Trace], Capture]) -> None:
        self.policy = policy
        self.phase = Phase.RECORDING
        self.script = Script()
        self.numbers = Numbers(self)
        self.sizes = TracedSizes(self, policy.history)
        self.arrays = Arrays(self)
        self.runner = Runner(self, backend)
        self.ledger = Ledger()
        self.splitter = Splitter(self)
        self.restarting: BaseException | None = None
        self.segment = Segment()
        self.graph = self.segment.graph
        self.tape: Tape | None = None  # while a function is being transformed
        self.region: Region | None = None  # while a loop is being traced
        self.scaffolding: WeakSet[Any] = WeakSet()  # regions and their interpreters
        self.is_transformed = False  # so that plain NumPy could not do the same
        self.has_effect = False  # that others can see: a draw, or a write to an array from outside
        self.unrolled_because: Cause | None = None  # the last loop that could not be compiled
        self.gave_up: Cause | None = None
        self.decisions = 0  # on run-time values, which a replay is guarded to make alike
        self._twins: dict[Any, Any] = {}
        self._decided_at: set[Origin | None] = set()
        self._pinned_values: set[Source] = set()
        self.depth = 0  # of rules within rules
        self.raised: BaseException | None = None  # by compiled code; no rule may take it for its own failure
        self.capture = capture(self)

    @property
    def is_recording(self) -> bool:
        return self.phase is Phase.RECORDING

    @property
    def is_finished(self) -> bool:
        return self.phase is Phase.FINISHED

    @property
    def differentiates(self) -> bool:
        return self.tape is not None and self.tape.differentiates

    @property
    def must_compile(self) -> bool:
        """Says whether the call must be compiled, however little there is to gain, as plain NumPy is no way out."""
        return self.policy.is_strict or self.is_transformed or not self.runner.is_on_cpu

    @property
    def takes_stages(self) -> bool:
        """Says whether Python may go on from work that runs in the middle of a replay. A GPU or an export may not."""
        is_compiled = self.runner.is_on_cpu and self.runner.backend.takes_regions and not self.policy.is_export
        return self.is_recording and is_compiled and not self.region

    @property
    def takes_regions(self) -> bool:
        return self.takes_stages and not self.depth

    @property
    def takes_loops(self) -> bool:
        """Says whether a loop may become a region. A GPU or an export takes any that is not being transformed."""
        is_free = self.is_recording and not (self.region or self.depth) and self.runner.backend.takes_regions
        return self.takes_regions or (is_free and not self.tape)

    @property
    def can_stop(self) -> bool:
        """Says whether a replay could run what is pending here, and go on."""
        return self.takes_regions and self.script.is_replayable

    @property
    def can_stop_for_values(self) -> bool:
        """Says whether it could also use what it finds there: there are values, and no transform must follow them."""
        return self.can_stop and not (self.tape or self.arrays.has_specs)

    def can_restart(self) -> bool:
        return self.script.is_replayable and not (self.has_effect or self.capture.catches_everything)

    def restart(self) -> NoReturn:
        self.restarting = Restart()
        raise self.restarting

    def go_on_restarting(self) -> None:
        """Raises a restart that is under way again, since a `finally` on the way out must have no effect either."""
        if self.restarting:
            raise self.restarting

    def guess_no_more(self) -> NoReturn:
        self.runner.backend.guesses, self.splitter.skeleton, self.gave_up = False, None, None
        self.restart()

    def drawn_from(self, generator: Any) -> Any:
        """Gives the random generator itself, or in a dry run a copy of it."""
        if self.policy.is_dry and generator not in self._twins:
            self._twins[generator] = copy.deepcopy(generator)
        return self._twins.get(generator, generator)

    def within_rule(self) -> AbstractContextManager[Any]:
        return temporarily(self, "depth", self.depth + 1)

    @contextmanager
    def recording_into(self, region: Region) -> Iterator[None]:
        outer, origin = self.segment, self.graph.origin
        region.is_watched = self.capture.may_catch or self.capture.stores.has_changes()
        self.begin(region)
        self.region = region
        try:
            yield
        finally:
            self.segment, self.graph, self.region, self.depth, self.raised = outer, outer.graph, None, 0, None
            self.graph.origin = origin

    def located(self, failure: Failure, inner: Sequence[Line] = ()) -> Failure:
        """Adds the user's traceback to the failure. `inner` are a region's lines, the last in the running frame."""
        if failure is WrongGuess:
            return failure
        frames = [(frame.f_code, frame.f_lineno) for frame in self.capture.user_frames()]
        stack = [*inner, *frames[bool(inner) :]]
        return lambda *found: failure(*found).with_traceback(traceback_at(stack))

    def call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Traces a call. Every NumPy function, operator and method on a stand-in comes through here."""
        return self.capture.call(function, args, kwargs)

    def locate(self) -> Origin | None:
        """Notes and gives the line of the user's code that is running."""
        if not (self.depth or self.region) and (frame := next(self.capture.user_frames(), None)):
            self.graph.origin = origin_of(frame.f_code, frame.f_lineno)
        return self.graph.origin

    def cause(self, reason: str, remedy: str = "") -> Cause:
        return Cause(reason, remedy, self.locate())

    def stop_replay(self, reason: str, remedy: str = "") -> None:
        if self.region:
            raise Uncapturable(reason, remedy, self.graph.origin)
        self.capture.leave_library()
        self.splitter.check_for_forbidden()
        if self.script.is_replayable:
            self.script.obstacle = self.cause(reason, remedy)

    def needs_python(self, reason: str, remedy: str = "", uses_numpy: bool = False, hands_over: bool = False) -> None:
        """Notes that what is running cannot be replayed, although what comes before and after it may be."""
        self.capture.leave_library()
        if not self.region and (self.script.is_replayable or self.policy.is_dry):
            self.splitter.cut_here(self.cause(reason, remedy), uses_numpy, hands_over)
        self.stop_replay(reason, remedy)

    def note_decision(self) -> None:
        """Notes that the call is about to go one way or another by a value that a replay has to work out first."""
        self.decisions += 1
        self._decided_at.add(self.locate())
        self.splitter.leave_branch()

    def note_pinned_value(self, source: Source) -> None:
        """Notes that the call is about to rely on the very value of a number that a replay has to work out first."""
        self._pinned_values.add(source)
        if len(self._pinned_values) > _MOST_PINNED_VALUES and not (self.depth or self.region or self.must_compile):
            self.needs_python("it goes by so many values from its arrays that another call would hardly have the same")

    def count_operation(self, result: Any) -> None:
        if self.region:
            return
        self.ledger.add_operation(type(result) is Array and not result.layout.shape)
        if self.must_compile:
            on_elements, all_of_them = self.ledger.scalar_operations, self.ledger.operations
            if self.policy.is_strict and on_elements > max(_MOST_UNROLLED_ON_ELEMENTS, 0.9 * all_of_them):
                cause = self.unrolled_because or self.cause(*_NO_LOOP_FOUND)
                raise UnsupportedError(str(cause._replace(reason=f"{LEFT_TO_PYTHON}: {cause.reason}")))
            if not self.ledger.operations % costs.MOST_OPERATIONS:
                self.flush("its trace is too long to keep in one piece")
        elif excess := self.ledger.excess():
            self.leave_to_python(self.unrolled_because or self.cause(*excess))
        else:
            self._stop_if_futile()

    def count_helper_call(self) -> None:
        self.ledger.helper_calls += 1
        self._stop_if_futile()

    def _stop_if_futile(self) -> None:
        """Hands the running statement to Python, or else the whole call, once tracing it is seen not to pay."""
        if not (reason := self.ledger.futility()) or self.must_compile or not self.can_stop or self.tape:
            return
        cause = self.cause(reason, "work on whole arrays")
        if self.ledger.saved > costs.LARGEST_LOSS or not self.splitter.is_in_recursion():
            self.splitter.leave_loop()
            self.splitter.cut_here(cause)
        if self.script.is_replayable:
            self.leave_to_python(cause)

    def leave_to_python(self, cause: Cause, until_call: int | None = None) -> None:
        """Leaves calls like this one to the plain function, and this one too if nothing has happened yet."""
        self.ledger.write_off(until_call)
        if self.can_restart() and not self.is_transformed:
            self.gave_up = self.script.obstacle = cause
            self.restart()
        self.policy = self.policy._replace(is_strict=False)
        self.give_up(cause.reason, cause.remedy)

    def looking(self) -> AbstractContextManager[list[Any]]:
        """Gives a context for a use of real values that passes on no gradient."""
        return self.tape.looking() if self.tape else nullcontext([])

    def truth_of(self, array: Array) -> bool:
        if self.capture.is_in_library and self._may_stop_for(array) and (truth := guessed(self, array)) is not None:
            return truth
        if self._may_stop_for(array) and self.decisions < _MOST_DECISIONS:
            self.splitter.leave_loop()
            self.capture.note_branch()
            self.note_decision()
            if self.script.is_replayable:
                return decided(self, array)
        with self.looking():
            return bool(self.arrays.value_of(array))

    def number_from(self, array: Array, kind: type) -> Any:
        """Converts a NumPy scalar to `kind`, which is `int`, `float` or its own type."""
        if array.is_scalar and array.dtype.kind in "iuf" and not self.arrays.has_specs and self._may_stop_for(array):
            with self.looking() if not issubclass(kind, float | np.floating) else nullcontext():
                return as_number(self, array, kind)
        return kind(array)

    def _may_stop_for(self, array: Array) -> bool:
        """Says whether a replay may stop to look at this value."""
        return self.can_stop and array.layout.size == 1 and self.arrays.known(array) is None

    def settle(self, reason: str) -> None:
        """Runs what is pending, so that its errors come now."""
        if self.takes_stages and self.script.is_replayable and not self.arrays.has_specs:
            run_pending(self)
        else:
            self.flush(reason)

    def check(self, witness: Array, failure: Failure) -> None:
        """Raises `failure` unless the witness is zero: at once if the function could notice a delay."""
        if self.region:
            return self.region.check(parts(read(witness))[0], failure)
        stores, is_watched = self.capture.stores, self.capture.may_catch
        if is_watched or stores.has_changes():
            if guessed(self, witness, usual=False) is False:
                return None
            self.flush(
                "an operation that may raise follows a store, or stands near a `try`",
                "put the `try` or the store in the caller",
            )
            is_watched |= stores.publish()
        self.segment.check(parts(read(witness))[0], self.located(failure))
        if is_watched:
            self.flush("an operation that may raise stands near a `try`", "put the `try` or the store in the caller")
        return None

    def give_up(self, reason: str, remedy: str = "") -> None:
        """Stops tracing, and lets NumPy finish the call."""
        if not self.is_recording:
            return
        if self.region:
            raise Uncapturable(reason, remedy, self.graph.origin)
        if self.depth:
            raise Untraceable(reason, remedy)
        if self.tape and self.tape.differentiates:
            raise self.tape.error(reason, remedy)
        self.capture.leave_library()
        cause = self.cause(reason, remedy)
        if self.policy.is_strict:
            raise UnsupportedError(str(cause))
        self.gave_up, self.runner.used_numpy = cause, True
        if self.policy.is_dry:
            raise Abandoned
        self.flush(reason, remedy)
        self.phase = Phase.EAGER

    def flush(self, reason: str, remedy: str = "") -> None:
        """Makes a graph break: runs all that is pending, so that every stand-in has real memory."""
        if self.script.is_replayable and self.takes_stages and not (self.must_compile or self.gave_up):
            self._avoid_stopping_at_each_turn(reason, remedy)
        self.stop_replay(reason, remedy)
        if self.tape:
            self.tape.protect(stops_for_python=True)
        self.runner.run(self.segment.live_locals())
        if self.tape:
            self.tape.forget_results()
        self.capture.stores.checkpoint()
        self.ledger.flushes += 1
        if self.policy.is_dry and self.splitter.skeleton and self.ledger.flushes > _MOST_REPORTED_STOPS:
            raise Abandoned
        if (
            self.ledger.is_far_behind
            and not (self.policy.is_dry and self.splitter.skeleton)
            and not (self.must_compile or self.depth or self.gave_up)
        ):
            self.give_up("it stops for Python too often to gain from compiling arrays this small", remedy)

    def _avoid_stopping_at_each_turn(self, reason: str, remedy: str) -> None:
        """Leaves a loop that keeps stopping to run at Python's own speed. After this the call cannot begin again."""
        self.capture.leave_library()
        self.splitter.leave_loop()
        keeps_stopping = self.decisions >= _MOST_DECISIONS and len(self._decided_at) <= self.decisions // 2
        if keeps_stopping and self.can_restart() and self.ledger.saved < costs.FLUSH * self.decisions:
            self.leave_to_python(self.cause(reason, remedy))

    def begin(self, segment: Segment) -> None:
        segment.graph.origin = self.graph.origin
        self.segment, self.graph = segment, segment.graph

    def take_down_scaffolding(self) -> None:
        """Clears the scaffolding, whose cycles would hold on to arrays until the next garbage collection."""
        while self.scaffolding:
            vars(self.scaffolding.pop()).clear()

    def finish(self) -> None:
        """Drops what is still pending, and lets go of the caller's arrays."""
        self.segment.release()
        self.begin(Segment())
        self.arrays.close()
        if not self.restarting or self.gave_up or self.splitter.skeleton:  # or the next trace takes over the policy
            self.policy = self.policy._replace(arguments=())
        self.take_down_scaffolding()
        self.phase, self.raised, self.restarting = Phase.FINISHED, None, None


def origin_of(code: CodeType, line: int) -> Origin:
    return Origin(code.co_filename, line, linecache.getline(code.co_filename, line).strip())
