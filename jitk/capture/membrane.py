"""Guards each value that comes into a traced call, and replaces it by a stand-in, a proxy or a shadow."""

from __future__ import annotations

import operator
import threading
import types
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any, cast

import numpy as np

from ..codegen.graph.sizes import has_sizes
from ..errors import Uncapturable
from ..replay.records import Attribute, Computed, Constant, Display, Source, Test, is_static
from ..runtime import internals
from ..runtime.cuda.device_arrays import describe
from ..scoped import temporarily
from ..spec import Buckets, Spec
from ..trace import costs
from ..trace.array import Array
from ..trace.compound import Compound, structure_of
from ..trace.memory import is_record
from ..trace.number import Number, is_named_nan, is_number
from ..trace.records import ROWS, Row
from ..trace.stages import Found
from ..trace.trace import Trace
from ..trace.unmodelled import stop_tracing
from ..tracebacks import relay
from .bytecode import CodeFacts
from .entries import entry_for_object
from .factors import SharedFactors
from .guardable import By, guarded_by, has_state, is_constant
from .libraries import Libraries
from .namespace import Author, Namespace
from .outside import Original, Outside
from .provenance import Users
from .proxy import Handlers, Proxied, Proxy, is_proxy, make_proxy, state_of
from .shadows import Shadow, items_of

# A container longer or deeper than this is not copied, and each use of it is a foreign call.
_LONGEST_COPIED, _FEWEST_VARYING = 1024, 12
_DEEPEST_COPIED = 32
# Code loads one of these when it is handling an event that the next call may not meet.
_ACCIDENTS = (BaseException, KeyboardInterrupt, MemoryError, RecursionError, TimeoutError)


class Membrane:
    handlers: Handlers

    def __init__(self, trace: Trace, root: Callable[..., Any]) -> None:
        self.trace, self.root = trace, root
        self.users = Users.of(root)
        self.stores = Outside(trace)
        self.libraries = Libraries(trace, self.stores.shadows)
        self.factors = SharedFactors()
        self.equals: dict[int, list[Original]] = {}  # by id: the objects that are guarded only to be equal
        self._distinct: dict[Source, None] = {}  # of the objects that the call could tell apart
        self._fixed: set[int] = set()  # the ids of more such objects, which are the same in each replay
        # What the code that has been entered so far may do.
        self.may_catch = self.catches_memory_errors = self.catches_everything = False
        self.compares_identity = False
        self._takes_from: set[str] = set()
        self._entered: dict[int, tuple[Any, Any, Source | None]] = {}  # by id: the object, its stand-in, its source
        self._owners: dict[int, Source] = {}  # of the instances from outside, by the id of their `__dict__`
        self._texts: dict[int, str] = {}  # by id: the names of those that differ from call to call
        self._depth = 0

    # What a trace asks of it

    def enter_fixed(self, value: Any) -> Any:
        """Enters an object that is the same in every call."""
        return self.enter(value, None if self.trace.is_finished else self.trace.script.constant(value))

    def proxy_for(self, target: Any, source: Source | None, is_local: bool = False) -> Proxy:
        return make_proxy(Proxied(self.trace, self.handlers, target, source, is_local))

    def adopt(self, made: Any) -> Proxy:
        """Gives the proxy for a new object of a user's class, which holds stand-ins."""
        return self.proxy_for(made, None, is_local=True)

    def target_of(self, value: Any) -> tuple[Any, Source | None]:
        """Gives the object behind a proxy, and its source."""
        return (state_of(value).target, state_of(value).source) if is_proxy(value) else (value, None)

    def is_outside(self, value: Any) -> bool:
        """Says whether it is the proxy of an object that was there before the call."""
        return is_proxy(value) and not state_of(value).is_local

    def enter_closure(self) -> tuple[Any, ...]:
        """Gives the copies of the jitted function's own cells."""
        return tuple(self._entered[id(cell)][1] for cell in self.root.__closure__ or ())

    def is_traced(self, function: Any) -> bool:
        return isinstance(function.__globals__, Namespace) and function.__globals__.trace is self.trace

    @property
    def is_in_library(self) -> bool:
        return self.libraries.entry is not None

    def leave_library(self) -> None:
        self.libraries.leave()

    def leave(self, value: Any) -> Any:
        return self.stores.leave(value, {})

    def user_frames(self) -> Iterator[FrameType]:
        """Yields the running frames of the user's code in this call, innermost first."""
        frame: FrameType | None = internals.frame_above(1)
        while frame:
            view = frame.f_globals
            if isinstance(view, Namespace) and view.author is Author.USER and view.trace is self.trace:
                yield frame
            frame = frame.f_back

    def caller(self) -> Callable[[Any, Sequence[Any], dict[str, Any]], Any]:
        """Gives a function that makes a call as if from the user's line, which a warning or a log record then names."""
        for frame in self.user_frames():
            return relay((frame.f_code, frame.f_lineno), cast(Namespace, frame.f_globals).real)
        return lambda function, args, kwargs: function(*args, **kwargs)

    def close(self) -> None:
        """Lets go of the caller's objects, which the cycles in a trace would keep until a garbage collection."""
        self._entered.clear()
        self.equals.clear()
        self.stores.close()

    # Coming in

    def expect(self, facts: CodeFacts) -> None:
        """Prepares for code of the user's that is about to run."""
        if facts.may_catch and not (self.may_catch or self.trace.region) and self.trace.segment.may_raise():
            self.trace.settle("an operation that may raise comes before a `try`")
        self.may_catch |= facts.may_catch
        self.catches_memory_errors |= facts.catches_memory_errors
        self.catches_everything |= facts.catches_everything
        self._takes_from |= facts.takes_from

    def enter(self, value: Any, source: Source | None, name: str = "") -> Any:
        """Gives what traced code sees for `value`. A replay is guarded to find one like it in `source`."""
        trace, script, kind = self.trace, self.trace.script, type(value)
        if issubclass(kind, (Array, Number, Proxy)):
            owner = state_of(value).trace if is_proxy(value) else value.tracer
            if owner is trace or trace.is_finished:
                return value
            trace.stop_replay("it was given a stand-in that escaped from another call")
            return self.enter(owner.capture.leave(value), None, name)
        if kind is Compound:
            owner = structure_of(value).trace
            return value if owner is trace else self.enter(owner.capture.leave(value), None, name)
        if trace.is_finished or id(value) in self.stores.shadows or id(value) in self.stores.published:
            return value
        if issubclass(kind, Buckets) and trace.policy.is_dry:
            return trace.sizes.number_for(value, name)
        if issubclass(kind, BaseException) and source:  # `raise` would take no stand-in
            stop_tracing(trace, f"it uses a {kind.__name__} from outside")
            return value
        trace.ledger.balance -= costs.TRACED_LOOKUP
        if kind in ROWS and is_record(value.dtype) and trace.is_recording:
            script.require_type(source, kind)
            return Row(self.enter(np.asarray(value), source and script.computed(np.asarray, source), name))
        by = By.IDENTITY if self._needs_no_proxy(value) else guarded_by(value)
        if kind in (str, bytes) and source and not is_static(source):
            self._texts[id(value)] = name
            by = None if name in trace.runner.backend.uncopied else by
        match by:
            case By.TYPE:
                if not source or not trace.is_recording or not script.is_replayable:
                    return value
                script.require_type(source, kind)
                return Number(trace, value, source, name)
            case By.LAYOUT if kind is not Spec or trace.policy.is_dry:
                return self._enter_array(value, source, name) if trace.is_recording else value
            case By.ITEMS if self.is_small(value):
                items = self.enter_items(value, source, name)
                if (copy := slice(*items) if kind is slice else items) is not value:  # there is only one empty tuple
                    self.stores.originals[id(copy)] = copy, Original(value, source)
                return copy
            case By.VALUE:
                script.require_type(source, kind)
                script.require_equal(source, value)
                self.equals.setdefault(id(value), []).append(Original(value, source))
                return value
            case By.IDENTITY:
                self._refuse_unguardable(value)
                script.require_same(source, value)
                return value
        return self._enter_object(value, source, name, by is By.SHADOW and self._may_copy(value, name))

    def _needs_no_proxy(self, value: Any) -> bool:
        if type(value) is types.FunctionType and isinstance(value.__globals__, Namespace):
            return self.is_traced(value)
        is_given_up = self.trace.gave_up is not None and not self.trace.is_recording
        return is_named_nan(value) or (is_given_up and type(value) is np.ufunc)

    def _refuse_unguardable(self, value: Any) -> None:
        """Prevents a replay if the value is a class of exception whose use no guard can cover."""
        is_exception = issubclass(type(value), type) and issubclass(value, BaseException)
        if is_exception and (value in _ACCIDENTS or has_state(value)):
            self.trace.stop_replay(
                f"it uses {value.__name__}, which no guard can cover", "pass what it needs of that as arrays or numbers"
            )

    def has_copy_of(self, container: Any) -> bool:
        return id(container) in self.stores.copies

    def stop_copying(self, value: Any) -> bool:
        """Has later traces take a proxy in place of this shadow or text, and says whether that is news."""
        shadow, names = self.stores.shadows.get(id(value)), self.trace.runner.backend.uncopied
        name = shadow.name if shadow and shadow.source else self._texts.get(id(value))
        is_new = name is not None and name not in names
        names.update([name] if name is not None else ())
        return is_new

    def real_of_copy(self, value: Any) -> Any:
        """Gives the object from outside if the value is a shadow of it, or a text that is guarded to equal it."""
        shadow = self.stores.shadows.get(id(value))
        return shadow.real if shadow else value if id(value) in self._texts else None

    def copied_containers(self) -> list[tuple[Any, Source]]:
        shadows = self.stores.shadows.values()
        return [(x.real, x.source) for x in shadows if x.source and type(x.real) is not types.CellType]

    def require_distinct(self) -> None:
        """Guards that the objects from outside stay distinct. After a store, so must the dictionaries behind them."""
        script, distinct, fixed = self.trace.script, list(self._distinct), set(self._fixed)
        if self.stores.has_changes():
            fixed |= {key for key, view in self.stores.namespaces.items() if view.stores() and key not in self._entered}
            for key, owner in self._owners.items():
                own = Attribute(owner, "__dict__")
                if first := key in self._entered and self._entered[key][2]:
                    script.require_alias(own, first)
                else:
                    distinct.append(own)
        if len(distinct) + bool(fixed) > 1:
            ids: Source = Display(set, *(Computed(id, source) for source in distinct))
            script.require(Test.LENGTH, Computed(operator.sub, ids, Constant(fixed)) if fixed else ids, len(distinct))

    def is_small(self, container: Any) -> bool:
        is_short = type(container) in (types.CellType, slice) or len(container) <= _LONGEST_COPIED
        return is_short and self._depth < _DEEPEST_COPIED

    def _may_copy(self, container: Any, name: str) -> bool:
        if name in self.trace.runner.backend.uncopied and type(container) is not types.CellType:
            return False
        if self._has_varying_length(container, name):
            return False
        is_taken_from = name in self._takes_from and type(container) is not types.CellType
        if type(container) is set and self.is_small(container) and (items := [*container]) != [*{*items}]:
            return False  # a copy would give its items in another order
        if type(container) is dict and "__builtins__" in container:
            return False  # it holds a module's globals, which a view stands for
        return self.is_small(container) and not (is_taken_from and threading.active_count() > 1)

    def _has_varying_length(self, container: Any, name: str) -> bool:
        """Says whether it is a list of numbers that has had another length, so that a copy would suit few calls."""
        history = self.trace.policy.history
        if not history or self.trace.must_compile or type(container) is not list or len(container) < _FEWEST_VARYING:
            return False
        return all(map(is_number, container)) and history.varies(f"the length of {name}", len(container))

    def _enter_array(self, value: Any, source: Source | None, name: str) -> Any:
        script = self.trace.script
        if type(value) is Spec:
            return self.trace.arrays.adopt(value, source, name or "in")
        if source and id(value) in self._entered:
            return self._enter_again(value, source)
        memory, found_in = value, source
        if not isinstance(value, np.ndarray):
            memory, found_in = describe(value), source and script.computed(describe, source)
        stand_in = self.trace.arrays.adopt(memory, found_in, name or "in")
        if source and found_in and script.is_replayable:
            self._entered[id(value)] = value, stand_in, source
            self._distinct[source] = None
            self.require_layout(stand_in, value, source, found_in)
            if memory is not value:
                script.require_same(Attribute(found_in, "home"), memory.home)
        return stand_in

    def require_layout(self, stand_in: Array, value: Any, source: Source, described: Source | None = None) -> None:
        script, found_in = self.trace.script, described or source
        script.require_type(source, type(value))
        for field in ("shape", "strides", "dtype"):
            expected = getattr(stand_in.storage.owner, field)
            found = script.attribute(found_in, field) if has_sizes(expected) else Attribute(found_in, field)
            script.require(Test.EQUAL, found, self.trace.sizes.source(expected))

    def enter_items(self, value: Any, source: Source | None, name: str) -> tuple[Any, ...]:
        script = self.trace.script
        script.require_type(source, type(value))
        if type(value) is slice:
            fields = ("start", "stop", "step")
            items = [(getattr(value, field), script.attribute(source, field)) for field in fields]
        else:
            script.require(Test.LENGTH, source, len(value))
            items = [(item, script.item(source, position)) for position, item in enumerate(value)]
        with temporarily(self, "_depth", self._depth + 1):
            return tuple([self.enter(item, found_in, name) for item, found_in in items])

    def _enter_again(self, value: Any, source: Source | None) -> Any:
        _, stand_in, first = self._entered[id(value)]
        if source and first:
            self.trace.script.require_alias(source, first)
        else:
            self.trace.script.require_same(source, value)
        return stand_in

    def _enter_object(self, value: Any, source: Source | None, name: str, is_copied: bool) -> Any:
        if id(value) in self._entered:
            return self._enter_again(value, source)
        script, kind = self.trace.script, type(value)
        if source and (compound := self._taken_apart(Found(value, source), name)) is not None:
            self._entered[id(value)], self._distinct[source] = (value, compound, source), None
            return compound
        if issubclass(kind, (types.ModuleType, type)):
            script.require_same(source, value)
        elif source:
            script.require_type(source, kind)
            has_identity = not issubclass(kind, (types.MethodType, types.BuiltinFunctionType, np.ufunc))
            if has_identity and self.is_in_library and is_static(source):
                script.require_same(source, value)  # a library keeps its objects, and this is the quicker guard
                self._fixed.add(id(value))
            elif has_identity:
                self._distinct[source] = None
        if is_copied:
            return self._shadow(value, source, name)
        if (proxy := self.stores.proxies.get(id(value))) is None:
            proxy = self.stores.proxies[id(value)] = self.proxy_for(value, source)
        if source:
            state_of(proxy).source = source
            self._entered[id(value)] = value, proxy, source
            self._note_owner(value, source)
        return proxy

    def _taken_apart(self, given: Found, name: str) -> Compound | None:
        """Gives the stand-in for an object that is in the registry, if its entry takes it."""
        trace = self.trace
        if not (trace.is_recording and trace.script.is_replayable and (entry := entry_for_object(given.value))):
            return None
        trace.script.require_type(given.source, type(given.value))
        structure = entry.taken_apart(trace, given, name)
        return Compound(structure) if structure else None

    def _note_owner(self, value: Any, source: Source) -> None:
        """Gives two instances that share one `__dict__` one copy of it, so that each sees the other's stores."""
        is_instance = source in self._distinct and type(value).__dictoffset__ and type(value) is not types.FunctionType
        own = getattr(value, "__dict__", None) if is_instance else None
        if type(own) is dict and self._owners.setdefault(id(own), source) is not source:
            self.enter(own, self.trace.script.attribute(source, "__dict__"))

    def _shadow(self, value: Any, source: Source | None, name: str) -> Any:
        script, kind, shadow = self.trace.script, type(value), Shadow(value, source, name)
        self.stores.shadows[id(shadow.copy)], self.stores.copies[id(value)] = shadow, shadow.copy
        self._entered[id(value)] = value, shadow.copy, source

        def enter_item(key: Any, item: Any) -> Any:
            if kind is set:
                return None
            found_in = script.attribute(source, "cell_contents") if kind is types.CellType else script.item(source, key)
            return self.enter(item, found_in, key if type(key) is str else name)

        try:
            with temporarily(self, "_depth", self._depth + 1):
                shadow.pull(enter_item, lambda keys: self._require_keys(source, kind, keys))
        except Uncapturable:  # the trace goes on, and must not find a copy that is half made
            del self.stores.shadows[id(shadow.copy)], self.stores.copies[id(value)], self._entered[id(value)]
            raise
        if kind is dict and self.stores.attributes:
            self.stores.move_attributes_to(shadow)
        return shadow.copy

    def _require_keys(self, source: Source | None, kind: type, keys: list[Any]) -> None:
        script = self.trace.script
        if not source or (kind is types.CellType and keys):
            return
        if kind in (list, types.CellType):
            script.require(Test.LENGTH, source if kind is list else Computed(items_of, source), len(keys))
        elif all(map(is_constant, keys)):
            script.require_equal(Computed(list, source), keys)
        else:
            self.trace.stop_replay("a container has objects as keys", "use strings, numbers or tuples of them as keys")
