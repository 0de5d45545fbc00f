"""What happens when traced code reads, writes or calls a proxied object."""

from __future__ import annotations

import functools
import inspect
import operator
import sys
import types
from typing import TYPE_CHECKING, Any

import numpy as np

from ..trace import costs
from . import provenance
from .namespace import as_callee, real_class
from .proxy import Proxy, is_proxy, make_proxy, state_of

if TYPE_CHECKING:
    from ..trace.session import Trace
    from .membrane import Membrane

_ABSENT = object()
# Reading through one of these runs no code of the object's own.
_PLAIN_DESCRIPTORS = (
    *(types.FunctionType, classmethod, staticmethod, types.MemberDescriptorType),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType),
)
_PLAIN_OBJECTS = (types.ModuleType, type, types.FunctionType, types.MethodType, types.BuiltinFunctionType, np.ufunc)


class Inlined:
    """A wrapper, such as a jitted function, that traced code sees through."""

    __wrapped__: Any


class KeptByDryRuns:
    """Its attributes go with its arrays, so a run that writes to no array leaves them alone too."""


class Intrinsic:
    """A callable that never changes, and that adds itself to a trace."""

    def traced(self, trace: Trace, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


def _class_attribute(kind: type, name: str) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), _ABSENT)


def _is_python(function: Any) -> bool:
    return isinstance(function, types.FunctionType)


class Objects:
    def __init__(self, membrane: Membrane) -> None:
        self.membrane = membrane
        self.trace = membrane.trace
        self.stores: dict[tuple[int, str], tuple[Proxy, Any]] = {}  # attributes that are yet to be set
        self._from_modules: dict[tuple[Any, ...], tuple[Any, Any]] = {}  # each as it was read, and as it entered

    def _member(self, kind: type, name: str) -> Any:
        """An attribute as the class holds it, guarded."""
        script = self.trace.script
        owner = next(base for base in kind.__mro__ if name in vars(base))
        for base in kind.__mro__[: kind.__mro__.index(owner)]:
            script.miss_if(f"{name!r} in {script.constant(base)}.__dict__")
        return self.membrane.enter(vars(owner)[name], script.bind(f"{script.constant(owner)}.__dict__[{name!r}]"), name)

    def _accessor(self, kind: type, name: str, which: str) -> Any:
        found = self._member(kind, name)
        return self._read(found, which)

    def get(self, proxy: Proxy, name: str) -> Any:
        state, trace = state_of(proxy), self.trace
        target, kind = state.target, type(state.target)
        if trace.is_finished:
            return getattr(target, name)
        trace.balance -= costs.TRACED_LOOKUP
        if (id(target), name) in self.stores:
            return self.stores[id(target), name][1]
        if name == "__dict__":
            trace.give_up("it reads an object's __dict__", "name the attributes directly")
        elif isinstance(target, _PLAIN_OBJECTS):
            if kind is types.ModuleType and name in (stores := self.membrane.global_stores(vars(target))):
                return stores[name]
            if kind is not types.ModuleType or name not in vars(target):
                return as_callee(self.membrane, self._read(proxy, name), 2)
            key, value = (id(target), name, state.source, trace.is_recording), vars(target)[name]
            if key not in self._from_modules or self._from_modules[key][0] is not value:
                self._from_modules[key] = value, self._read(proxy, name)
            return as_callee(self.membrane, self._from_modules[key][1], 2)
        elif not _is_python(kind.__getattribute__):
            found = _class_attribute(kind, name)
            if isinstance(found, property) and _is_python(found.fget):
                return self._accessor(kind, name, "fget")(proxy)
            is_own = name in getattr(target, "__dict__", ()) or isinstance(found, types.MemberDescriptorType)
            if state.is_local and is_own:
                return getattr(target, name)
            if (state.is_local and _is_python(found)) or (isinstance(found, Inlined) and not is_own):
                return functools.partial(self._member(kind, name), proxy)
            if not is_own and found is _ABSENT and _is_python(_class_attribute(kind, "__getattr__")):
                if state.source:
                    trace.script.miss_if(f"{name!r} in getattr({state.source}, '__dict__', ())")
                return self._member(kind, "__getattr__")(proxy, name)
            if is_own or isinstance(found, _PLAIN_DESCRIPTORS) or not hasattr(found, "__get__"):
                return self._read(self.membrane.enter_fixed(kind) if state.is_local else proxy, name)
            if issubclass(kind, tuple):  # a field of a named tuple
                return getattr(target, name) if state.is_local else self._read(proxy, name)
        return trace.call(getattr, (proxy, name), {})

    def _read(self, proxy: Proxy, name: str) -> Any:
        """A read that a replay can repeat."""
        state, script = state_of(proxy), self.trace.script
        try:
            value = getattr(state.target, name)
        except AttributeError:
            if state.source:
                script.miss_if(f"hasattr({state.source}, {name!r})")
            raise
        if (
            type(value) is float
            and isinstance(state.target, types.ModuleType)
            and state.target.__name__ in ("numpy", "math")
        ):
            return value
        is_simple = (name.isascii() and name.isidentifier() and name.startswith("_")) or hasattr(np, name)
        access = f"{state.source}.{name}" if is_simple else f"getattr({state.source}, {name!r})"
        return self.membrane.enter(value, state.source and script.bind(access), name)

    def set(self, proxy: Proxy, name: str, value: Any, setter: Any = None) -> None:
        state = state_of(proxy)
        target, kind = state.target, type(state.target)
        found = _class_attribute(kind, name)
        setter = setter or kind.__setattr__
        is_plain = setter in (object.__setattr__, types.SimpleNamespace.__setattr__) and not self.trace.is_finished
        is_slot = isinstance(found, types.MemberDescriptorType)
        if is_plain and isinstance(found, property) and _is_python(found.fset):
            self._accessor(kind, name, "fset")(proxy, value)
        elif not is_plain or not (is_slot or (hasattr(target, "__dict__") and not hasattr(found, "__set__"))):
            self.trace.call(setter, (proxy, name, value), {})
        elif state.is_local:
            setter(target, name, value)
        elif not (self.trace.is_dry and isinstance(target, KeptByDryRuns)):
            self.stores[id(target), name] = proxy, value

    def special(self, proxy: Proxy, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        state, trace = state_of(proxy), self.trace
        target, kind = state.target, type(state.target)
        found = _class_attribute(kind, name)
        if trace.is_finished:
            return trace.call(target if name == "__call__" else getattr(target, name), args, kwargs)
        if name in ("__instancecheck__", "__subclasscheck__"):
            return issubclass(args[0].__class__ if name == "__instancecheck__" else real_class(args[0]), target)
        if _is_python(found) and self.membrane.can_enter(found):
            return self._member(kind, name)(proxy, *args, **kwargs)
        if name == "__call__":
            return self._call(proxy, args, kwargs)
        if name in ("__eq__", "__ne__") and found in (object.__eq__, object.__ne__):
            return (proxy is args[0]) == (name == "__eq__") if is_proxy(args[0]) else NotImplemented
        if name == "__hash__" and found is object.__hash__:
            if state.source:
                trace.script.require_same(state.source, target)
            return hash(target)
        if issubclass(kind, tuple) and (state.is_local or self.membrane.is_small(target)):
            items = tuple(target) if state.is_local else self.membrane.enter_items(target, state.source, "")
            return getattr(items, name)(*args)
        if found is _ABSENT or found is None:
            return trace.call(operator.getitem if found else hash, (proxy, *args), {})
        return trace.call(found.__get__(target, kind), args, kwargs)

    def _call(self, proxy: Proxy, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        state = state_of(proxy)
        target = state.target
        if _is_python(target) and self.membrane.can_enter(target):
            return self.membrane.call_inside(target, state.source, args, kwargs)
        if target is object.__setattr__ and is_proxy(args[0]):  # how a frozen dataclass fills itself in
            return self.set(args[0], args[1], args[2], target)
        if isinstance(target, Inlined):
            return self._read(proxy, "__wrapped__")(*args, **kwargs)
        if isinstance(target, Intrinsic) and self.trace.is_recording:
            if state.source:
                self.trace.script.require_same(state.source, target)
            return target.traced(self.trace, args, kwargs)
        if type(target) is types.MethodType and self.membrane.can_enter(inspect.unwrap(target.__func__)):
            return self._read(proxy, "__func__")(self._read(proxy, "__self__"), *args, **kwargs)
        if type(target) is functools.partial:
            function, first, named = (self._read(proxy, name) for name in ("func", "args", "keywords"))
            return function(*first, *args, **{**named, **kwargs})
        if isinstance(target, type) and (instance := self._instantiate(target, args, kwargs)) is not None:
            return instance
        if state.source and provenance.is_pure(target):
            is_bound = isinstance(getattr(target, "__self__", None), np.ufunc)
            (self.trace.script.require_equal if is_bound else self.trace.script.require_same)(state.source, target)
        elif state.source:
            self.trace.script.require_equal(state.source, target)
        return self.trace.call(target, args, kwargs)

    def _instantiate(self, kind: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Proxy | None:
        """Makes an instance of a plain class of the user's, whose methods are then traced too."""
        if type(kind).__call__ is not type.__call__ or not self.membrane.is_users_class(kind):
            return None
        if issubclass(kind, tuple) and "_fields" in vars(
            next(base for base in kind.__mro__ if "__new__" in vars(base))
        ):
            return make_proxy(self.membrane, kind(*args, **kwargs), None, is_local=True)
        if kind.__new__ is not object.__new__ or hasattr(kind, "__del__"):
            return None
        instance = make_proxy(self.membrane, object.__new__(kind), None, is_local=True)
        if _is_python(kind.__init__):
            self._member(kind, "__init__")(instance, *args, **kwargs)
        elif args or kwargs:
            return None
        return instance

    def super(self, *args: Any) -> Any:
        if not args:
            frame = sys._getframe(1)
            args = frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]
        return _Super(self, real_class(args[0]), args[1])


class _Super:
    def __init__(self, objects: Objects, start: type, instance: Any) -> None:
        self._context = objects, start, instance

    def __getattribute__(self, name: str) -> Any:
        objects, start, instance = object.__getattribute__(self, "_context")
        target = real_class(instance)
        order = () if isinstance(target, type) else type(target).__mro__
        owner = next((base for base in order[order.index(start) + 1 :] if name in vars(base)), None) if order else None
        if owner and _is_python(vars(owner)[name]):
            return functools.partial(objects._member(owner, name), instance)
        if owner is object and name == "__init__":
            return lambda: None
        return objects.trace.call(lambda real: getattr(super(start, real), name), (instance,), {})
