"""What happens when traced code reads, writes or calls a proxied object."""

from __future__ import annotations

import enum
import functools
import inspect
import math
import operator
import types
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import Uncapturable
from ..replay.records import Source, Test
from ..runtime import internals
from ..trace import costs
from ..trace.number import pin_all
from ..trace.unmodelled import BoundMethod, stop_tracing
from . import taped
from .direct import leaves, mapped
from .effects import Effect, is_draw
from .guardable import guarded_by, is_constant
from .inspection import is_type_expression
from .libraries import is_key
from .namespace import as_callee
from .provenance import owner_of
from .proxy import Proxy, is_proxy, make_proxy, state_of, unproxied

if TYPE_CHECKING:
    from ..trace.trace import Trace
    from .membrane import Membrane

_ABSENT = object()
# Reading through one of these runs no code of the object's own.
_PLAIN_DESCRIPTORS = (
    *(types.FunctionType, classmethod, staticmethod, types.MemberDescriptorType),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType),
)
_MAPPINGS = (dict, types.MappingProxyType)
_READS_ALL = ("keys", "values", "items", "__iter__", "__len__")
_TYPE_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "__getitem__": operator.getitem,
    "__or__": operator.or_,
    "__ror__": lambda right, left: left | right,
}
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


class Transform(Intrinsic):
    """A function that is made from another. Two are alike if those are, and their settings."""

    def __init__(self, function: Any, settings: tuple[Any, ...], owner: Trace | None = None) -> None:
        if owner is None:
            functools.update_wrapper(self, function, updated=())
        self.__wrapped__, self.settings = function, settings
        self.owner = owner  # the trace within which it was made, whose stand-in the function then is

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.owner and self.owner.is_recording:
            return self.traced(self.owner, args, kwargs)
        if self.owner:
            args, named, function = self.owner.capture.leave((args, tuple(kwargs.values()), self.__wrapped__))
            return type(self)(function, self.settings)(*args, **dict(zip(kwargs, named, strict=True)))
        return self.untraced(args, kwargs)

    def untraced(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


@functools.lru_cache(maxsize=1024)
def _members_of(kind: type) -> Mapping[str, Any]:
    """One live view for each class, so that its guards are made once."""
    return vars(kind)


def _class_attribute(kind: type, name: str) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), _ABSENT)


def _is_entered(owner: Any) -> bool:
    return (guarded_by(owner) is not None or type(owner) in _MAPPINGS) and not isinstance(owner, type)


def _is_python(function: Any) -> bool:
    return isinstance(function, types.FunctionType)


def _builds_type(target: Any, name: str) -> bool:
    """Whether this operator makes a union or a generic alias, as an annotation or `isinstance` takes."""
    is_union_of_class = isinstance(target, type) and _class_attribute(type(target), name) is vars(type).get(name)
    return is_union_of_class or is_type_expression(target)


class Objects:
    def __init__(self, membrane: Membrane) -> None:
        self.membrane = membrane
        self.trace = membrane.trace
        self._from_modules: dict[tuple[Any, ...], tuple[Any, Any]] = {}  # each as it was read, and as it entered

    def close(self) -> None:
        self._from_modules.clear()

    def _require_lookup(self, kind: type, name: str) -> Source | None:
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

    def _member(self, kind: type, name: str) -> Any:
        """An attribute as the class holds it, guarded."""
        return self.membrane.enter(_class_attribute(kind, name), self._require_lookup(kind, name), name)

    def _accessor(self, kind: type, name: str, which: str) -> Any:
        found = self._member(kind, name)
        return self._read(found, which)

    def get(self, proxy: Proxy, name: str) -> Any:
        state, trace = state_of(proxy), self.trace
        target, kind = state.target, type(state.target)
        if trace.is_finished:
            return getattr(target, name)
        trace.ledger.balance -= costs.TRACED_LOOKUP
        if (id(target), name) in self.membrane.stores.attributes:
            return self.membrane.stores.attributes[id(target), name][1]
        if is_draw(target, name):
            draw = functools.partial(self._draw, proxy, name)
            return BoundMethod(trace, proxy, name, type(getattr(target, name)), draw)
        if name == "__dict__" and hasattr(target, name):
            return self._dictionary(proxy)
        if (copy := self._copied_attributes(proxy, name)) is not None and name in copy.keys() | vars(target).keys():
            return copy[name] if name in copy else trace.call(getattr, (proxy, name), {})
        if isinstance(target, _PLAIN_OBJECTS):
            view = self.membrane.namespaces.get(id(vars(target))) if kind is types.ModuleType else None
            if view is not None and name in view.stores():
                return view[name]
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
                self._require_no_own(proxy, name)
                return self.bound(self._member(kind, name), proxy, name)
            if state.is_local and isinstance(found, types.MethodDescriptorType | types.WrapperDescriptorType):
                run = functools.partial(self._member(kind, name), proxy)
                return BoundMethod(trace, proxy, name, type(getattr(target, name)), run)
            if state.is_local and found is _ABSENT and not hasattr(kind, "__getattr__"):
                self._require_lookup(kind, name)
                return getattr(target, name)  # raises; the class itself may have this from its metaclass
            if not is_own and found is _ABSENT and _is_python(_class_attribute(kind, "__getattr__")):
                self._require_no_own(proxy, name)
                self._require_lookup(kind, name)
                return self._member(kind, "__getattr__")(proxy, name)
            if is_own or isinstance(found, _PLAIN_DESCRIPTORS) or not hasattr(found, "__get__"):
                return self._read(self.membrane.enter_fixed(kind) if state.is_local else proxy, name)
            if name in ("name", "value") and found is vars(enum.Enum)[name]:
                return self._read(proxy, f"_{name}_")
            if issubclass(kind, tuple):  # a field of a named tuple
                return getattr(target, name) if state.is_local else self._read(proxy, name)
        return trace.call(getattr, (proxy, name), {})

    def _dictionary(self, proxy: Proxy) -> Any:
        """An instance's `__dict__` is copied like any other, and its attributes are then those of the copy."""
        state, membrane = state_of(proxy), self.membrane
        target, own = state.target, vars(state.target)
        is_instance = type(own) is dict and not (state.is_local or isinstance(target, _PLAIN_OBJECTS))
        if is_instance and membrane.is_small(own) and not self.trace.region:
            return self._read(proxy, "__dict__")
        stop_tracing(self.trace, "it reads an object's __dict__", "name the attributes directly")
        return own if state.is_local else make_proxy(membrane, own, None)

    def _copied_attributes(self, proxy: Proxy, name: str) -> dict[str, Any] | None:
        """The copy of the object's `__dict__`, if the call has one and this attribute would be kept there."""
        target = state_of(proxy).target
        if not self.membrane.has_copy_of(getattr(target, "__dict__", None)) or isinstance(target, _PLAIN_OBJECTS):
            return None
        self._require_lookup(type(target), name)
        return None if hasattr(_class_attribute(type(target), name), "__set__") else self._read(proxy, "__dict__")

    def bound(self, function: Any, owner: Any, find: str | Callable[[Any], Any]) -> BoundMethod:
        return BoundMethod(self.trace, owner, find, types.MethodType, functools.partial(function, owner))

    def _draw(self, generator: Proxy, name: str, /, *args: Any, **kwargs: Any) -> Any:
        return self.trace.call(getattr(generator.__class__, name), (generator, *args), kwargs)

    def _read(self, proxy: Proxy, name: str) -> Any:
        """A read that a replay can repeat."""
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
        elif not (self.trace.policy.is_dry and isinstance(target, KeptByDryRuns)):
            self._require_lookup(kind, name)
            self._require_lookup(kind, "__setattr__")
            if (copy := self._copied_attributes(proxy, name)) is not None:
                copy[name] = value
            else:
                self.membrane.stores.attributes[id(target), name] = proxy, value

    def special(self, proxy: Proxy, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        state, trace = state_of(proxy), self.trace
        target, kind = state.target, type(state.target)
        found = _class_attribute(kind, name)
        if trace.is_finished and found is not _ABSENT:
            return trace.call(target if name == "__call__" else getattr(target, name), args, kwargs)
        if name == "__call__" and (substitute := taped.substitute_for(trace, proxy, args, kwargs)):
            trace.script.require(Test.EQUAL, state.source, target)
            return substitute(*args, **kwargs)
        if name in ("__instancecheck__", "__subclasscheck__"):
            builtin = isinstance if name == "__instancecheck__" else issubclass
            return self.membrane.inspection.answer(builtin, (*args, proxy), kwargs)
        if name in _TYPE_OPERATORS and _builds_type(target, name) and all(map(is_key, leaves(args))):
            real, (other,) = self.membrane.pinned(proxy), mapped(self.membrane.pinned, args)
            return self.membrane.enter_fixed(_TYPE_OPERATORS[name](real, other))
        if _is_python(found) and self.membrane.functions.can_enter(found):
            return self._member(kind, name)(proxy, *args, **kwargs)
        if name == "__call__":
            return self._call(proxy, args, kwargs)
        if name == "__delattr__" and state.is_local and found is object.__delattr__ and not trace.region:
            return delattr(target, *args)
        if name in ("__eq__", "__ne__") and found in (object.__eq__, object.__ne__):
            self.membrane.compares_identity = True
            self._require_lookup(kind, name)
            return name == "__eq__" if unproxied(args[0]) is target else NotImplemented
        if name == "__hash__" and found in (object.__hash__, enum.Enum.__hash__):
            trace.script.require_same(state.source, target)
            return hash(target)
        if issubclass(kind, enum.IntEnum) and found is vars(int).get(name) and all(map(is_key, args)):
            return getattr(int, name)(self.membrane.pinned(proxy), *map(self.membrane.pinned, args))
        if issubclass(kind, tuple) and (state.is_local or self.membrane.is_small(target)):
            items = tuple(target) if state.is_local else self.membrane.enter_items(target, state.source, "")
            return args[0] + items if name == "__radd__" else getattr(items, name)(*args)
        if name == "__radd__" and found is _ABSENT:
            return trace.call(operator.add, (*args, proxy), {})
        if (mapping := self._items(proxy, name, args)) is not None:
            return getattr(mapping, name)(*args, **kwargs)
        if found is _ABSENT or found is None:
            return trace.call(operator.getitem if found else hash, (proxy, *args), {})
        return trace.call(found.__get__(target, kind), args, kwargs)

    def _items(self, proxy: Proxy, name: str, args: tuple[Any, ...]) -> dict[Any, Any] | None:
        """For a method that reads a mapping which has no shadow: a dictionary of the items that it needs, guarded."""
        state, script = state_of(proxy), self.trace.script
        if type(state.target) not in _MAPPINGS or not state.source or not script.is_replayable:
            return None
        if self.membrane.stores.waits_to_store_in(state.target):
            return None
        if name in ("get", "__getitem__", "__contains__") and args and is_constant(key := pin_all(args[0])):
            if key in state.target:
                return {key: self.membrane.enter(state.target[key], script.item(state.source, key))}
            script.require(Test.LACKS_KEY, state.source, key)
            return {}
        if type(state.target) is not dict and name in _READS_ALL and self.membrane.is_small(state.target):
            return self.membrane.enter(dict(state.target), script.computed(dict, state.source))  # type: ignore[no-any-return]
        return None

    def _call(self, proxy: Proxy, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        state, script = state_of(proxy), self.trace.script
        target = state.target
        if _is_python(target) and self.membrane.functions.can_enter(target):
            return self.membrane.functions.call(target, state.source, args, kwargs)
        if state.effect is Effect.INSPECTS:
            script.require_same(state.source, target)
            return self.membrane.inspection.answer(target, args, kwargs)
        if (
            target is object.__setattr__ and len(args) == 3 and is_proxy(args[0])
        ):  # how a frozen dataclass fills itself in
            return self.set(args[0], args[1], args[2], target)
        if isinstance(target, Inlined):
            return self._read(proxy, "__wrapped__")(*args, **kwargs)
        if isinstance(target, Transform) and self.trace.is_recording:
            function, settings = self._read(proxy, "__wrapped__"), pin_all(self._read(proxy, "settings"))
            return type(target)(function, settings, self.trace)(*args, **kwargs)
        if isinstance(target, Intrinsic) and self.trace.is_recording:
            script.require_same(state.source, target)
            return target.traced(self.trace, args, kwargs)
        if type(target) is types.MethodType and self.membrane.functions.can_enter(inspect.unwrap(target.__func__)):
            return self._read(proxy, "__func__")(self._read(proxy, "__self__"), *args, **kwargs)
        if type(target) is functools.partial:
            function, first, named = (self._read(proxy, name) for name in ("func", "args", "keywords"))
            return function(*first, *args, **{**named, **kwargs})
        if self.membrane.libraries.is_settled(target, args, kwargs):
            script.require_same(state.source, target)
            return self.membrane.libraries.settled(target, args, kwargs)
        if isinstance(target, type) and (instance := self._instantiate(target, args, kwargs)) is not None:
            return instance
        if (owner := owner_of(target)) is None:
            script.require_same(state.source, target)
        elif is_draw(owner, target.__name__) or (
            state.source and type(target) is not types.MethodType and _is_entered(owner)
        ):
            entered, name = self._read(proxy, "__self__"), self._read(proxy, "__name__")
            items = self._items(entered, name, args) if is_proxy(entered) else entered
            if items is not None or is_draw(owner, name):
                return getattr(entered if items is None else items, name)(*args, **kwargs)
        else:
            script.require(Test.EQUAL, state.source, target)  # each look-up binds a method anew
        return self.trace.call(target, args, kwargs)

    def _instantiate(self, kind: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Proxy | None:
        """Makes an instance of a plain class of the user's, whose methods are then traced too."""
        is_traced = self.membrane.users.has_class(kind) or self.membrane.libraries.may_instantiate(kind)
        if type(kind).__call__ is not type.__call__ or not is_traced:
            return None
        if issubclass(kind, tuple) and "_fields" in vars(
            next(base for base in kind.__mro__ if "__new__" in vars(base))
        ):
            return self.membrane.adopt(kind(*args, **kwargs))
        if kind.__new__ is not object.__new__ or hasattr(kind, "__del__"):
            return None
        instance = self.membrane.adopt(object.__new__(kind))
        if _is_python(kind.__init__):
            self._member(kind, "__init__")(instance, *args, **kwargs)
        elif args or kwargs:
            return None
        return instance

    def super(self, *args: Any) -> Any:
        if not args:
            frame = internals.frame_above(1)
            args = frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]
        return _Super(self, unproxied(args[0]), args[1])


class _Super:
    def __init__(self, objects: Objects, start: type, instance: Any) -> None:
        self._context = objects, start, instance

    def __getattribute__(self, name: str) -> Any:
        objects, start, instance = object.__getattribute__(self, "_context")
        target = unproxied(instance)
        order = () if isinstance(target, type) else type(target).__mro__
        owner = next((base for base in order[order.index(start) + 1 :] if name in vars(base)), None) if order else None

        def find(real: Any) -> Any:
            return getattr(super(start, real), name)

        if owner and _is_python(vars(owner)[name]):
            return objects.bound(objects._member(owner, name), instance, find)
        if owner is object and name == "__init__":
            return lambda: None
        return objects.trace.call(find, (instance,), {})
