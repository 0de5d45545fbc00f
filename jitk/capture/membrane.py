"""The boundary of a traced call. What comes in is guarded and replaced by a stand-in; what goes out is made real."""

from __future__ import annotations

import inspect
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from ..numpy_api import find_rule
from ..runtime.cuda.arrays import describe, is_on_device
from ..spec import Spec
from ..trace import costs
from ..trace.array import Array
from ..trace.memory import is_supported
from ..trace.number import Number, is_number
from . import provenance
from .namespace import Namespace
from .objects import Objects
from .proxy import Proxy, is_proxy, make_proxy, state_of
from .shadows import MUTABLE, SHADOWED, Shadow, are_same, items_of, refill

if TYPE_CHECKING:
    from ..trace.session import Trace

# A container longer or deeper than this is not copied, and each use of it is a foreign call.
_LONGEST_COPIED = 1024
_DEEPEST_COPIED = 32
# Our own code that is plain NumPy and Python, and is traced as if it were the user's.
_TRACED_MODULES = ("jitk.optim", "jitk.trees", "jitk.gradients.check")


class Membrane:
    def __init__(self, trace: Trace, root: Callable[..., Any]) -> None:
        self.trace = trace
        self.objects = Objects(self)
        self.shadows: dict[int, Shadow] = {}  # by the id of the copy
        self.namespaces: dict[int, Namespace] = {}
        self.distinct: list[str] = []  # the sources of objects that the call could tell apart
        self.array_sources: dict[int, tuple[Any, Array, str]] = {}
        self.may_catch = self.may_trap = self.compares_identity = False
        self._package = str(getattr(getattr(root, "func", root), "__module__", "")).partition(".")[0]
        self._entered: dict[int, tuple[Any, Any, str | None]] = {}  # by id: the object, its stand-in, its source
        self._unguarded: WeakValueDictionary[int, Proxy] = WeakValueDictionary()  # by the id of the target
        self._published: dict[int, Any] = {}  # containers and objects that the call made and then stored outside
        self._depth = 0

    # Coming in

    def enter(self, value: Any, source: str | None, name: str = "") -> Any:
        """What traced code sees for `value`. A replay finds it in `source`, and is guarded to find one like it."""
        trace, kind = self.trace, type(value)
        if issubclass(kind, (Array, Number, Proxy)):
            owner = state_of(value).membrane.trace if is_proxy(value) else value.tracer
            if owner is trace or trace.is_finished:
                return value
            trace.stop_replay("it was given a stand-in that escaped from another call")
            return self.enter(owner.membrane.leave(value), None, name)
        if trace.is_finished or id(value) in self.shadows or id(value) in self._published:
            return value
        trace.balance -= costs.TRACED_LOOKUP
        script = trace.script
        if is_number(value):
            if not source or not trace.is_recording or not script.is_replayable:
                return value
            script.require_type(source, kind)
            return Number(trace, value, source, name)
        if (kind in (np.ndarray, np.memmap) or (kind is Spec and trace.is_dry)) and is_supported(value.dtype):
            return self._enter_array(value, source, name) if trace.is_recording else value
        if is_on_device(value) and is_supported(describe(value).dtype):
            return self._enter_array(value, source, name) if trace.is_recording else value
        if kind is slice or (kind is tuple and self.is_small(value)):
            items = self.enter_items(value, source, name)
            return slice(*items) if kind is slice else items
        if provenance.is_immutable(value):
            if source:
                script.require_type(source, kind)
                script.require_equal(source, value)
            return value
        if value is None or kind in (bool, type(...), type(NotImplemented)) or self._is_transparent(value):
            if source:
                script.require_same(source, value)
            return value
        return self._enter_object(value, source, name)

    def enter_fixed(self, value: Any) -> Any:
        """Enters an object that is the same in every call."""
        return self.enter(value, None if self.trace.is_finished else self.trace.script.constant(value))

    def _is_transparent(self, value: Any) -> bool:
        if type(value) is types.FunctionType and type(value.__globals__) is Namespace:
            return value.__globals__.membrane is self
        if value is np.errstate or value is np.seterr:
            self.may_trap = True
        if not self.trace.is_recording and self.trace.gave_up and (value is np or isinstance(value, np.ufunc)):
            return True
        return provenance.is_transparent(value)

    def is_small(self, container: Any) -> bool:
        return self._depth < _DEEPEST_COPIED and (
            type(container) is types.CellType or len(container) <= _LONGEST_COPIED
        )

    def _enter_array(self, value: Any, source: str | None, name: str) -> Array:
        script = self.trace.script
        if source and id(value) in self.array_sources and type(value) is not Spec:
            _, stand_in, first = self.array_sources[id(value)]
            if source != first:
                script.miss_if(f"{source} is not {first}")
            return stand_in
        memory, found_in = value, source
        if not isinstance(value, np.ndarray | Spec):
            memory, found_in = describe(value), source and script.bind(f"{script.constant(describe)}({source})")
        stand_in = self.trace.adopt(memory, found_in, name or "in")
        if source and script.is_replayable and type(value) is not Spec:
            self.array_sources[id(value)] = value, stand_in, source
            script.require_type(source, type(value))
            script.miss_if(f"{found_in}.shape != {memory.shape} or {found_in}.strides != {memory.strides}")
            script.miss_if(f"{found_in}.dtype != {script.constant(memory.dtype)}")
            if memory is not value:
                script.require_same(f"{found_in}.home", memory.home)
        return stand_in

    def enter_items(self, value: Any, source: str | None, name: str) -> tuple[Any, ...]:
        script, is_slice = self.trace.script, type(value) is slice
        paths = [".start", ".stop", ".step"] if is_slice else [f"[{number}]" for number in range(len(value))]
        if source:
            script.require_type(source, type(value))
            if not is_slice:
                script.miss_if(f"len({source}) != {len(value)}")
        self._depth += 1
        try:
            pairs = zip((value.start, value.stop, value.step) if is_slice else value, paths, strict=True)
            return tuple([self.enter(item, source and script.bind(source + path), name) for item, path in pairs])
        finally:
            self._depth -= 1

    def _enter_object(self, value: Any, source: str | None, name: str) -> Any:
        script, kind = self.trace.script, type(value)
        if id(value) in self._entered:
            _, stand_in, first = self._entered[id(value)]
            if source and first and source != first:
                script.miss_if(f"{source} is not {first}")
            elif source and not first:
                script.require_same(source, value)
            return stand_in
        if source and isinstance(value, (types.ModuleType, type)):
            script.require_same(source, value)
        elif source:
            script.require_type(source, kind)
            if not callable(value) or not isinstance(value, (types.MethodType, types.BuiltinFunctionType, np.ufunc)):
                self.distinct.append(source)
        if kind in SHADOWED and self.is_small(value):
            return self._shadow(value, source, name)
        proxy = self._unguarded.get(id(value))
        if proxy is None:
            proxy = self._unguarded[id(value)] = make_proxy(self, value, source)
        if source:
            state_of(proxy).source = source
            self._entered[id(value)] = value, proxy, source
        return proxy

    def _shadow(self, value: Any, source: str | None, name: str) -> Any:
        script, shadow = self.trace.script, Shadow(value, source)
        self.shadows[id(shadow.copy)] = shadow
        self._entered[id(value)] = value, shadow.copy, source
        if source and isinstance(value, dict | set):
            keys = list(value)
            script.miss_if(f"list({source}) != {script.constant(keys)}")
            if not all(type(key) is str for key in keys):
                script.miss_if(f"list(map(type, {source})) != {script.constant(list(map(type, keys)))}")
            if not all(
                is_number(key)
                or provenance.is_immutable(key)
                or type(key) in (tuple, bool)
                or key is None
                or provenance.is_transparent(key)
                for key in keys
            ):
                self.trace.stop_replay("a container has objects as keys")
        elif source and type(value) is list:
            script.miss_if(f"len({source}) != {len(value)}")

        def enter_item(key: Any, item: Any) -> Any:
            if not source or type(value) is set:
                return self.enter(item, None, name)
            path = ".cell_contents" if type(value) is types.CellType else f"[{script.constant(key)}]"
            return self.enter(item, script.bind(source + path), key if type(key) is str else name)

        self._depth += 1
        try:
            shadow.pull(enter_item)
        finally:
            self._depth -= 1
        return shadow.copy

    # Going out

    def leave(self, value: Any, changed: dict[int, Any] | None = None) -> Any:
        """The real object for `value`. What the call made itself is changed in place, and noted in `changed`."""
        kind = type(value)
        if issubclass(kind, Array):
            return value.tracer.real(value)
        if kind is Number:
            return value.concrete
        if kind in (int, float, np.float64) or id(value) in self.namespaces:  # real globals hold no stand-ins
            return value
        if id(value) in self.shadows:
            return self.shadows[id(value)].real
        changed = {} if changed is None else changed
        if issubclass(kind, Proxy):
            state = state_of(value)
            if not state.is_local:
                return state.target
            if not isinstance(state.target, tuple):
                self._unguarded[id(state.target)] = value
            return self._leave_contents(state.target, changed, value)
        if kind is slice:
            return slice(*self.leave((value.start, value.stop, value.step), changed))
        if kind is tuple or kind in MUTABLE or kind is types.SimpleNamespace or issubclass(kind, BaseException):
            return self._leave_contents(value, changed, value)
        if kind is types.FunctionType and self.trace.is_finished and type(value.__globals__) is Namespace:
            self.leave(value.__closure__, changed)
        return value

    def _leave_contents(self, value: Any, changed: dict[int, Any], owner: Any) -> Any:
        if isinstance(value, tuple):
            items = [self.leave(item, changed) for item in value]
            return value if all(map(lambda a, b: a is b, items, value)) else tuple.__new__(type(value), items)
        if id(value) not in changed:
            changed[id(value)] = owner
            self._map_contents(value, lambda item: self.leave(item, changed))
        return value

    def _map_contents(self, value: Any, function: Callable[[Any], Any]) -> None:
        if type(value) in MUTABLE:
            old = items_of(value)
            new = [(key if type(key) in (str, int) else self.leave(key), function(item)) for key, item in old]
            if not are_same(old, new) or any(a is not b for (a, _), (b, _) in zip(old, new, strict=True)):
                refill(value, new)
            return
        if isinstance(value, BaseException):
            value.args = function(value.args)
        for name, item in attributes_of(value).items():
            object.__setattr__(value, name, function(item))

    def global_stores(self, real: dict[str, Any]) -> dict[str, Any]:
        return self.namespaces[id(real)].stores() if id(real) in self.namespaces else {}

    def has_changes(self) -> bool:
        if self.objects.stores or self._published or any(view.stores() for view in self.namespaces.values()):
            return True
        return any(shadow.is_changed() for shadow in self.shadows.values())

    def discard_changes(self) -> None:
        """Forgets the stores that NumPy would never have reached."""
        self.objects.stores.clear()
        for view in self.namespaces.values():
            for name in view.stores():
                del view[name]
        for shadow in self.shadows.values():
            refill(shadow.copy, shadow.copy_items)

    def synchronise(self) -> None:
        """Makes the outside agree with what the call has stored, and the call's copies with the outside."""
        changed: dict[int, Any] = {}
        for owner in self._published.values():
            self.leave(owner, changed)
        for (_, name), (proxy, value) in self.objects.stores.items():
            object.__setattr__(state_of(proxy).target, name, self.leave(value, changed))
        self.objects.stores.clear()
        for view in self.namespaces.values():
            for name in view.stores():
                view.real[name] = self.leave(view.pop(name), changed)
        for shadow in list(self.shadows.values()):
            if shadow.is_changed():
                shadow.push(lambda item: self.leave(item, changed))
            elif not are_same(items_of(shadow.real), shadow.real_items):
                shadow.pull(lambda _, item: self.enter(item, None))
        self._published |= changed

    def reclaim(self, changed: dict[int, Any] | None = None) -> None:
        """Puts stand-ins back into the call's own containers after the outside has seen them."""
        own, self._published = self._published, self._published | (changed or {})
        for owner in self._published.values():
            target = state_of(owner).target if is_proxy(owner) else owner
            self._map_contents(target, lambda item: self._published.get(id(item)) or self.enter(item, None))
        self._published = own

    # Calls

    def can_enter(self, function: Any) -> bool:
        """Whether this is Python code of the user's, which is traced, and not a library's, which is called."""
        if not isinstance(function, types.FunctionType) or type(function.__globals__) is Namespace:
            return False
        code, module = function.__code__, str(function.__globals__.get("__name__"))
        if module in _TRACED_MODULES:
            return True
        package = module.partition(".")[0]
        if package in ("jitk", "numpy") or provenance.facts_of(code).obstacle:
            return False
        return package == self._package or not provenance.is_library_file(code.co_filename)

    def is_users_class(self, kind: type) -> bool:
        package = kind.__module__.partition(".")[0]
        file = getattr(sys.modules.get(kind.__module__), "__file__", None)
        if package in ("jitk", "numpy") or not kind.__flags__ & (1 << 9):  # not a heap type, so written in C
            return False
        return package == self._package or not (
            provenance.is_library_file(file) if file else package in sys.stdlib_module_names
        )

    def call_inside(self, function: Any, source: str | None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Runs a Python function against a view of its globals, cells and defaults."""
        script, code, is_users = self.trace.script, function.__code__, not self.trace.depth
        facts = provenance.facts_of(code)
        if is_users:
            if facts.may_catch and not self.may_catch and self.trace.segment.failures:
                self.trace.flush("an operation that may raise comes before a `try`")
            self.may_catch |= facts.may_catch
            self.compares_identity |= facts.compares_identity
        if id(function.__globals__) not in self.namespaces:
            self.namespaces[id(function.__globals__)] = Namespace(self, function.__globals__, is_users)
        if source:
            script.require_same(f"{source}.__code__", code)
            if source not in script.constants:
                script.require_same(f"{source}.__globals__", function.__globals__)

        def part(path: str, value: Any, name: str = "") -> Any:
            return self.enter(value, source and script.bind(source + path), name)

        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        closure = tuple(part(f".__closure__[{n}]", cell, name) for n, (name, cell) in enumerate(cells))
        defaults = function.__defaults__ and part(".__defaults__", function.__defaults__, "default")
        traced = types.FunctionType(
            code, self.namespaces[id(function.__globals__)], function.__name__, defaults, closure
        )
        traced.__kwdefaults__ = function.__kwdefaults__ and part(".__kwdefaults__", function.__kwdefaults__)
        traced.__qualname__ = function.__qualname__
        return traced(*args, **kwargs)

    def call_outside(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Runs code that jitk cannot see into, on real objects. Nothing may be pending."""
        trace, changed = self.trace, dict[int, Any]()
        if trace.is_finished or (trace.gave_up and (find_rule(function) or provenance.is_pure(function))):
            return function(*[self.leave(arg) for arg in args], **{k: self.leave(v) for k, v in kwargs.items()})
        if provenance.starts_threads(function):
            trace.give_up("it starts or uses threads", "call the jitted function from the threads instead")
        self.may_trap = True
        self.synchronise()
        with trace.looking() as differentiated:
            args, named = self.leave((args, tuple(kwargs.values())), changed)
        was_recording, trace.is_recording = trace.is_recording, False  # a callback acts as plain NumPy
        try:
            result = function(*args, **dict(zip(kwargs, named, strict=True)))
        finally:
            trace.is_recording = was_recording
            self.synchronise()
            self.reclaim(changed)
        if trace.tape and differentiated:
            trace.tape.judge(provenance.name_of(function), result)
        return self._enter_result(result, changed)

    def _enter_result(self, result: Any, changed: dict[int, Any]) -> Any:
        if id(result) in changed:
            return changed[id(result)]
        # A list that nothing else refers to needs no shadow.
        if type(result) is list and sys.getrefcount(result) <= _references_to_a_new_result():
            return [self.enter(item, None) for item in result]
        return self.enter(result, None, "tmp")


def _references_to_a_new_result() -> int:
    def count(result: Any) -> int:
        return sys.getrefcount(result)

    result: list[Any] = []
    return count(result)


def attributes_of(value: Any) -> dict[str, Any]:
    slots = (
        name
        for base in type(value).__mro__
        for name, member in vars(base).items()
        if inspect.ismemberdescriptor(member)
    )
    return {
        name: getattr(value, name) for name in slots if not name.startswith("__") and hasattr(value, name)
    } | getattr(value, "__dict__", {})
