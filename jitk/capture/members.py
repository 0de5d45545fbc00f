"""Traces reads and writes of a proxy's attributes, and guards where Python's look-up finds each."""

from __future__ import annotations

import enum
import functools
import math
import types
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..errors import Uncapturable
from ..replay.records import Source, Test
from ..runtime import internals
from ..trace import costs
from ..trace.unmodelled import BoundMethod, stop_tracing
from .callees import as_callee
from .effects import is_draw
from .membrane import Membrane
from .proxy import Proxy, state_of, unproxied
from .wrappers import Inlined, KeptByDryRuns

ABSENT = object()
# Reading through one of these runs no code of the object's own.
_PLAIN_DESCRIPTORS = (
    *(types.FunctionType, classmethod, staticmethod, types.MemberDescriptorType),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType),
)
_PLAIN_OBJECTS = (types.ModuleType, type, types.FunctionType, types.MethodType, types.BuiltinFunctionType, np.ufunc)


@functools.lru_cache(maxsize=1024)
def _members_of(kind: type) -> Mapping[str, Any]:
    """Gives one live view of each class's members, so that its guards are made once."""
    return vars(kind)


def class_attribute(kind: type, name: str) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), ABSENT)


def is_python(function: Any) -> bool:
    return isinstance(function, types.FunctionType)


class Members:
    def __init__(self, membrane: Membrane) -> None:
        self.membrane, self.trace = membrane, membrane.trace
        self._from_modules: dict[tuple[Any, ...], tuple[Any, Any]] = {}  # each as it was read, and as it entered

    def close(self) -> None:
        self._from_modules.clear()

    def require_lookup(self, kind: type, name: str) -> Source | None:
        """Guards which class in the order of `kind` has the attribute, and gives its source."""
        script = self.trace.script
        for base in kind.__mro__:
            members, can_change = script.constant(_members_of(base)), internals.is_python_class(base)
            if name in members.value:
                return script.item(members, name) if can_change else script.constant(members.value[name])
            if can_change:
                script.require(Test.LACKS_KEY, members, name)
        return None

    def _require_no_own(self, proxy: Proxy, name: str) -> None:
        state, script = state_of(proxy), self.trace.script
        if hasattr(state.target, "__dict__"):
            script.require(Test.LACKS_KEY, script.attribute(state.source, "__dict__"), name)

    def member(self, kind: type, name: str) -> Any:
        """Gives an attribute as the class holds it, with guards."""
        return self.membrane.enter(class_attribute(kind, name), self.require_lookup(kind, name), name)

    def _accessor(self, kind: type, name: str, which: str) -> Any:
        return self.read(self.member(kind, name), which)

    def get(self, proxy: Proxy, name: str) -> Any:
        state, trace = state_of(proxy), self.trace
        target, kind = state.target, type(state.target)
        if trace.is_finished:
            return getattr(target, name)
        trace.ledger.balance -= costs.TRACED_LOOKUP
        if (id(target), name) in self.membrane.stores.attributes:
            return self.membrane.stores.attributes[id(target), name][1]
        if is_draw(target, name):
            draw = functools.partial(self.membrane.enter_fixed(getattr(kind, name)), proxy)
            return BoundMethod(trace, proxy, name, type(getattr(target, name)), draw)
        if name == "__dict__" and hasattr(target, name):
            return self._dictionary(proxy)
        if (copy := self._copied_attributes(proxy, name)) is not None and name in copy.keys() | vars(target).keys():
            return copy[name] if name in copy else trace.call(getattr, (proxy, name), {})
        if isinstance(target, _PLAIN_OBJECTS):
            view = self.membrane.stores.namespaces.get(id(vars(target))) if kind is types.ModuleType else None
            if view is not None and name in view.stores():
                return view[name]
            if kind is not types.ModuleType or name not in vars(target):
                return as_callee(trace, self.read(proxy, name), 2)
            key, value = (id(target), name, state.source, trace.is_recording), vars(target)[name]
            if key not in self._from_modules or self._from_modules[key][0] is not value:
                self._from_modules[key] = value, self.read(proxy, name)
            return as_callee(trace, self._from_modules[key][1], 2)
        elif not is_python(kind.__getattribute__):
            found = class_attribute(kind, name)
            if isinstance(found, property) and is_python(found.fget):
                return self._accessor(kind, name, "fget")(proxy)
            is_own = name in getattr(target, "__dict__", ()) or isinstance(found, types.MemberDescriptorType)
            if state.is_local and is_own:
                return getattr(target, name)
            if (state.is_local and is_python(found)) or (isinstance(found, Inlined) and not is_own):
                self._require_no_own(proxy, name)
                return self.bound(self.member(kind, name), proxy, name)
            if state.is_local and isinstance(found, types.MethodDescriptorType | types.WrapperDescriptorType):
                run = functools.partial(self.member(kind, name), proxy)
                return BoundMethod(trace, proxy, name, type(getattr(target, name)), run)
            if state.is_local and found is ABSENT and not hasattr(kind, "__getattr__"):
                self.require_lookup(kind, name)
                return getattr(target, name)  # raises; the class itself may have this from its metaclass
            if not is_own and found is ABSENT and is_python(class_attribute(kind, "__getattr__")):
                self._require_no_own(proxy, name)
                self.require_lookup(kind, name)
                return self.member(kind, "__getattr__")(proxy, name)
            if is_own or isinstance(found, _PLAIN_DESCRIPTORS) or not hasattr(found, "__get__"):
                return self.read(self.membrane.enter_fixed(kind) if state.is_local else proxy, name)
            if name in ("name", "value") and found is vars(enum.Enum)[name]:
                return self.read(proxy, f"_{name}_")
            if issubclass(kind, tuple):  # a field of a named tuple
                return getattr(target, name) if state.is_local else self.read(proxy, name)
        return trace.call(getattr, (proxy, name), {})

    def _dictionary(self, proxy: Proxy) -> Any:
        """Copies an instance's `__dict__` like any dictionary. Its attributes are then those of the copy."""
        state, membrane = state_of(proxy), self.membrane
        target, own = state.target, vars(state.target)
        is_instance = type(own) is dict and not (state.is_local or isinstance(target, _PLAIN_OBJECTS))
        if is_instance and membrane.is_small(own) and not self.trace.region:
            return self.read(proxy, "__dict__")
        stop_tracing(self.trace, "it reads an object's __dict__", "name the attributes directly")
        return own if state.is_local else membrane.proxy_for(own, None)

    def _copied_attributes(self, proxy: Proxy, name: str) -> dict[str, Any] | None:
        """Gives the copy of the object's `__dict__`, if the call has one and this attribute would be kept there."""
        target = state_of(proxy).target
        if not self.membrane.has_copy_of(getattr(target, "__dict__", None)) or isinstance(target, _PLAIN_OBJECTS):
            return None
        self.require_lookup(type(target), name)
        return None if hasattr(class_attribute(type(target), name), "__set__") else self.read(proxy, "__dict__")

    def bound(self, function: Any, owner: Any, find: str | Callable[[Any], Any]) -> BoundMethod:
        return BoundMethod(self.trace, owner, find, types.MethodType, functools.partial(function, owner))

    def read(self, proxy: Proxy, name: str) -> Any:
        """Reads an attribute in a way that a replay can repeat."""
        state, script = state_of(proxy), self.trace.script
        try:
            value = getattr(state.target, name)
        except AttributeError:
            script.require(Test.LACKS_ATTRIBUTE, state.source, name)
            raise
        source = script.attribute(state.source, name)
        if type(value) is float and (state.target is np or state.target is math):
            script.require_same(source, value)
            return value  # `pi` is a constant of the kernel, and no parameter
        return self.membrane.enter(value, source, name)

    def set(self, proxy: Proxy, name: str, value: Any, setter: Any = None) -> None:
        state = state_of(proxy)
        if self.trace.region:
            raise Uncapturable("it makes or changes an object within a loop", "keep the values in variables")
        target, kind = state.target, type(state.target)
        found = class_attribute(kind, name)
        setter = setter or kind.__setattr__
        is_plain = setter in (object.__setattr__, types.SimpleNamespace.__setattr__) and not self.trace.is_finished
        is_slot = isinstance(found, types.MemberDescriptorType)
        if is_plain and isinstance(found, property) and is_python(found.fset):
            self._accessor(kind, name, "fset")(proxy, value)
        elif not is_plain or not (is_slot or (hasattr(target, "__dict__") and not hasattr(found, "__set__"))):
            self.trace.call(setter, (proxy, name, value), {})
        elif state.is_local:
            setter(target, name, value)
        elif not (self.trace.policy.is_dry and isinstance(target, KeptByDryRuns)):
            self.require_lookup(kind, name)
            self.require_lookup(kind, "__setattr__")
            if (copy := self._copied_attributes(proxy, name)) is not None:
                copy[name] = value
            else:
                self.membrane.stores.attributes[id(target), name] = proxy, value

    def super(self, *args: Any) -> Any:
        if not args:
            frame = internals.frame_above(1)
            args = frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]
        return _Super(self, unproxied(args[0]), args[1])


class _Super:
    def __init__(self, members: Members, start: type, instance: Any) -> None:
        self._context = members, start, instance

    def __getattribute__(self, name: str) -> Any:
        members, start, instance = object.__getattribute__(self, "_context")
        target = unproxied(instance)
        order = () if isinstance(target, type) else type(target).__mro__
        owner = next((base for base in order[order.index(start) + 1 :] if name in vars(base)), None) if order else None

        def find(real: Any) -> Any:
            return getattr(super(start, real), name)

        if owner and is_python(vars(owner)[name]):
            return members.bound(members.member(owner, name), instance, find)
        if owner is object and name == "__init__":
            return lambda: None
        return members.trace.call(find, (instance,), {})
