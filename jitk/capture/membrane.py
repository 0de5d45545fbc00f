"""The boundary of a traced call. What comes in is guarded, and replaced by a stand-in."""

from __future__ import annotations

import functools
import operator
import threading
import types
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any, cast
from weakref import WeakValueDictionary

import numpy as np

from ..codegen.graph.sizes import has_sizes
from ..errors import Fault, Uncapturable
from ..replay.records import Attribute, Computed, Constant, Display, Source, Test, is_static
from ..runtime import internals
from ..runtime.cuda.arrays import describe
from ..spec import Buckets, Spec
from ..trace import costs
from ..trace.array import Array
from ..trace.number import Number, is_named_nan, pin_all
from ..trace.trace import Trace
from ..trace.unmodelled import start_again, stop_tracing
from ..tracebacks import entries_of, relay
from . import labelled
from .bytecode import CodeFacts
from .calls import dispatch, is_from_signal_handler
from .effects import is_random_source
from .functions import Functions
from .guardable import By, guarded_by, has_state, is_constant
from .identity import Identity
from .inspection import Inspection
from .labels import labels_of
from .libraries import Libraries
from .namespace import Author, Namespace
from .objects import Inlined, Objects
from .outside import Outside
from .provenance import Users
from .proxy import Proxy, is_proxy, make_proxy, state_of, unproxied
from .shadows import Shadow, items_of

# A container longer or deeper than this is not copied, and each use of it is a foreign call.
_LONGEST_COPIED = 1024
_DEEPEST_COPIED = 32
# Code loads one of these when it is handling an event that the next call may not meet.
_ACCIDENTS = (BaseException, KeyboardInterrupt, MemoryError, RecursionError, TimeoutError)


def is_our_slip(error: Exception) -> bool:
    """Says whether jitk's own code asked one of its own objects, other than a stand-in, for what that lacks."""
    owner = getattr(error, "obj", None)
    return type(owner) is owner.__class__ and type(owner).__module__.startswith("jitk.") and not callable(owner)


class Membrane:
    def __init__(self, trace: Trace, root: Callable[..., Any]) -> None:
        self.trace, self.root = trace, root
        self.users = Users.of(root)
        self.objects = Objects(self)
        self.inspection = Inspection(self)
        self.identity = Identity(self)
        self.functions = Functions(self)
        self.libraries = Libraries(self)
        self.stores = Outside(self)
        self.generators: list[Any] = []  # of random numbers
        self.shadows: dict[int, Shadow] = {}  # by the id of the copy
        self.namespaces: dict[int, Namespace] = {}  # by the id of the real globals
        self.unguarded: WeakValueDictionary[int, Proxy] = WeakValueDictionary()  # by the id of the target
        self.distinct: dict[Source, None] = {}  # of the objects that the call could tell apart
        self.fixed: set[int] = set()  # the ids of more such objects, which are the same in each replay
        # What the code that has been entered so far may do.
        self.may_catch = self.catches_memory_errors = self.catches_everything = False
        self.compares_identity = False
        self._takes_from: set[str] = set()
        self._entered: dict[int, tuple[Any, Any, Source | None]] = {}  # by id: the object, its stand-in, its source
        self._owners: dict[int, Source] = {}  # of the instances from outside, by the id of their `__dict__`
        self._depth = 0

    def watched(self, outermost: Callable[[], Any]) -> Any:
        """Runs the outermost function. The plain one takes over if a stand-in may have shown, or is about to."""
        trace = self.trace
        try:
            result = outermost()
        except (TypeError, AttributeError, ValueError) as error:
            last = entries_of(error)[-1]
            is_meant = type(last.tb_frame.f_globals) is Namespace and internals.is_at_raise_statement(last)
            if is_our_slip(error):
                trace.runner.warn_of(Fault(error))
            if not (is_meant or error is trace.raised or is_from_signal_handler(error)):
                start_again(trace, "it raised an exception, perhaps because it met a stand-in", is_rare=True)
            raise
        if not trace.restarting and self.stores.lets_iterator_out(result):
            start_again(trace, "it returns or stores an iterator", "make a list of it")
            self.stores.has_lazy_results = True
        return result

    # What a trace asks of it

    def call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return dispatch(self, function, args, kwargs)

    def borrow(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.functions.borrow(function, args, kwargs)

    def enter_fixed(self, value: Any) -> Any:
        """Enters an object that is the same in every call."""
        return self.enter(value, None if self.trace.is_finished else self.trace.script.constant(value))

    def adopt(self, made: Any) -> Proxy:
        """The proxy for a new object of a user's class, which holds stand-ins."""
        return make_proxy(self, made, None, is_local=True)

    def target_of(self, value: Any) -> tuple[Any, Source | None]:
        """The object behind a proxy, and its source."""
        return (state_of(value).target, state_of(value).source) if is_proxy(value) else (value, None)

    def is_outside(self, value: Any) -> bool:
        """Says whether it is the proxy of an object that was there before the call."""
        return is_proxy(value) and not state_of(value).is_local

    def enter_closure(self) -> tuple[Any, ...]:
        """Gives the copies of the jitted function's own cells."""
        return tuple(self._entered[id(cell)][1] for cell in self.root.__closure__ or ())

    def enters(self, target: Any) -> bool:
        """Whether calling its proxy runs code of the user's, on the arguments as they are."""
        inner = target.__func__ if type(target) is types.MethodType else target
        return isinstance(inner, Inlined | functools.partial) or self.functions.can_enter(inner)

    def is_traced(self, function: Any) -> bool:
        return type(function.__globals__) is Namespace and function.__globals__.membrane is self

    @property
    def is_in_library(self) -> bool:
        return self.libraries.entry is not None

    def leave_library(self) -> None:
        self.libraries.leave()

    def note_branch(self) -> None:
        self.functions.note_branch()

    def leave(self, value: Any) -> Any:
        return self.stores.leave(value, {})

    def pinned(self, value: Any) -> Any:
        """The object or the number itself, which a replay is then guarded to have too."""
        if is_proxy(value):
            self.trace.script.require_same(state_of(value).source, state_of(value).target)
        return pin_all(unproxied(value))

    def user_frames(self) -> Iterator[FrameType]:
        """The running frames of the user's code in this call, innermost first."""
        frame: FrameType | None = internals.frame_above(1)
        while frame:
            view = frame.f_globals
            if type(view) is Namespace and view.author is Author.USER and view.membrane is self:
                yield frame
            frame = frame.f_back

    def caller(self) -> Callable[[Any, Sequence[Any], dict[str, Any]], Any]:
        """Calls from the user's line, which a warning or a log record then names."""
        for frame in self.user_frames():
            return relay((frame.f_code, frame.f_lineno), cast(Namespace, frame.f_globals).real)
        return lambda function, args, kwargs: function(*args, **kwargs)

    def close(self) -> None:
        """The parts of a trace refer to each other, and must not keep the caller's objects until a collection."""
        for view in self.namespaces.values():
            view.close()
        if not self.stores.has_lazy_results:
            self.shadows.clear()
            self._entered.clear()
        self.objects.close()
        self.identity.close()
        self.stores.close()

    # Coming in

    def expect(self, facts: CodeFacts) -> None:
        """Prepares for code of the user's that is about to run."""
        if facts.may_catch and not self.may_catch and self.trace.segment.may_raise():
            self.trace.settle("an operation that may raise comes before a `try`")
        self.may_catch |= facts.may_catch
        self.catches_memory_errors |= facts.catches_memory_errors
        self.catches_everything |= facts.catches_everything
        backend = self.trace.runner.backend
        backend.makes_transforms |= facts.makes_transforms and not backend.fastmath
        self._takes_from |= facts.takes_from

    def enter(self, value: Any, source: Source | None, name: str = "") -> Any:
        """What traced code sees for `value`. A replay finds it in `source`, and is guarded to find one like it."""
        trace, script, kind = self.trace, self.trace.script, type(value)
        if issubclass(kind, (Array, Number, Proxy)):
            owner = state_of(value).membrane.trace if is_proxy(value) else value.tracer
            if owner is trace or trace.is_finished:
                return value
            trace.stop_replay("it was given a stand-in that escaped from another call")
            return self.enter(owner.capture.leave(value), None, name)
        if kind is labelled.Labelled:
            return value if value._membrane is self else self.enter(labelled.real_of(value), None, name)
        if trace.is_finished or id(value) in self.shadows or id(value) in self.stores.published:
            return value
        if kind is Buckets and trace.policy.is_dry:
            return trace.sizes.number_for(value, name)
        if issubclass(kind, BaseException) and source:  # `raise` would take no stand-in
            stop_tracing(trace, f"it uses a {kind.__name__} from outside")
            return value
        trace.ledger.balance -= costs.TRACED_LOOKUP
        match by := By.IDENTITY if self._needs_no_proxy(value) else guarded_by(value):
            case By.TYPE:
                if not source or not trace.is_recording or not script.is_replayable:
                    return value
                script.require_type(source, kind)
                return Number(trace, value, source, name)
            case By.LAYOUT if kind is not Spec or trace.policy.is_dry:
                return self._enter_array(value, source, name) if trace.is_recording else value
            case By.ITEMS if self.is_small(value):
                items = self.enter_items(value, source, name)
                self.identity.note_copy(copy := slice(*items) if kind is slice else items, value, source)
                return copy
            case By.VALUE:
                script.require_type(source, kind)
                script.require_equal(source, value)
                self.identity.note_equal(value, source)
                return value
            case By.IDENTITY:
                self._note(value)
                script.require_same(source, value)
                return value
        return self._enter_object(value, source, name, by is By.SHADOW and self._may_copy(value, name))

    def _needs_no_proxy(self, value: Any) -> bool:
        if type(value) is types.FunctionType and type(value.__globals__) is Namespace:
            return value.__globals__.membrane is self
        is_given_up = self.trace.gave_up is not None and not self.trace.is_recording
        return is_named_nan(value) or (is_given_up and type(value) is np.ufunc)

    def _note(self, value: Any) -> None:
        """What traced code may do with an object that it holds as it is."""
        is_exception = issubclass(type(value), type) and issubclass(value, BaseException)
        if is_exception and (value in _ACCIDENTS or has_state(value)):
            self.trace.stop_replay(
                f"it uses {value.__name__}, which no guard can cover", "pass what it needs of that as arrays or numbers"
            )

    def has_copy_of(self, container: Any) -> bool:
        return id(container) in self._entered and id(self._entered[id(container)][1]) in self.shadows

    def copy_of(self, value: Any) -> Any:
        """Gives the call's copy of a container from outside, or else the value itself."""
        return self._entered[id(value)][1] if self.has_copy_of(value) else value

    def require_distinct(self) -> None:
        """Guards that the objects from outside stay distinct. After a store, so must the dictionaries behind them."""
        script, distinct, fixed = self.trace.script, list(self.distinct), set(self.fixed)
        if self.stores.has_changes():
            fixed |= {key for key, view in self.namespaces.items() if view.stores() and key not in self._entered}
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
        is_taken_from = name in self._takes_from and type(container) is not types.CellType
        if type(container) is set and self.is_small(container) and (items := [*container]) != [*{*items}]:
            return False  # a copy would give its items in another order
        if type(container) is dict and "__builtins__" in container:
            return False  # it holds a module's globals, which a view stands for
        return self.is_small(container) and not (is_taken_from and threading.active_count() > 1)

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
            self.distinct[source] = None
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
        self._depth += 1
        try:
            return tuple([self.enter(item, found_in, name) for item, found_in in items])
        finally:
            self._depth -= 1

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
        self.generators += [value] * (self.trace.policy.is_dry and is_random_source(value))
        labels = labels_of(value) if self.trace.takes_regions and script.is_replayable else None
        if source and labels and (stand_in := labelled.entered(self, labels, value, source, name)) is not None:
            self._entered[id(value)], self.distinct[source] = (value, stand_in, source), None
            return stand_in
        if issubclass(kind, (types.ModuleType, type)):
            script.require_same(source, value)
        elif source:
            script.require_type(source, kind)
            if issubclass(kind, (types.MethodType, types.BuiltinFunctionType, np.ufunc)):
                pass
            elif self.is_in_library and is_static(source):
                script.require_same(source, value)  # a library keeps its objects, and this is the quicker guard
                self.fixed.add(id(value))
            else:
                self.distinct[source] = None
        if is_copied:
            return self._shadow(value, source, name)
        proxy = self.unguarded.get(id(value))
        if proxy is None:
            proxy = self.unguarded[id(value)] = make_proxy(self, value, source)
        if source:
            state_of(proxy).source = source
            self._entered[id(value)] = value, proxy, source
            self._note_owner(value, source)
        return proxy

    def _note_owner(self, value: Any, source: Source) -> None:
        """Two instances that share one `__dict__` get one copy of it, so that each sees the other's stores."""
        is_instance = source in self.distinct and type(value).__dictoffset__ and type(value) is not types.FunctionType
        own = getattr(value, "__dict__", None) if is_instance else None
        if type(own) is dict and self._owners.setdefault(id(own), source) is not source:
            self.enter(own, self.trace.script.attribute(source, "__dict__"))

    def _shadow(self, value: Any, source: Source | None, name: str) -> Any:
        script, kind, shadow = self.trace.script, type(value), Shadow(value, source, name)
        self.shadows[id(shadow.copy)] = shadow
        self._entered[id(value)] = value, shadow.copy, source

        def enter_item(key: Any, item: Any) -> Any:
            if kind is types.CellType:
                return self.enter(item, script.attribute(source, "cell_contents"), name)
            return (
                None if kind is set else self.enter(item, script.item(source, key), key if type(key) is str else name)
            )

        self._depth += 1
        try:
            shadow.pull(enter_item, lambda keys: self._require_keys(source, kind, keys))
        except Uncapturable:  # the trace goes on, and must not find a copy that is half made
            del self.shadows[id(shadow.copy)], self._entered[id(value)]
            raise
        finally:
            self._depth -= 1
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
