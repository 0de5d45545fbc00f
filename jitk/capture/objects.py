"""Traces the special methods of a proxy: its operators, its indexing, and calls of it."""

from __future__ import annotations

import enum
import functools
import inspect
import operator
import types
from collections.abc import Callable
from typing import Any

from ..replay.records import Test
from ..trace.number import pin_all
from . import tape_calls
from .effects import Effect, is_draw
from .functions import Functions
from .guardable import guarded_by, is_constant
from .inspection import Inspection, is_type_expression
from .invocation import Invocation, leaves, mapped
from .libraries import is_key
from .mappers import Mappers, is_mapper
from .members import ABSENT, Members, class_attribute, is_python
from .membrane import Membrane
from .provenance import owner_of
from .proxy import Proxy, is_proxy, pinned_object, state_of, unproxied
from .wrappers import Inlined, Intrinsic, Transform

_MAPPINGS = (dict, types.MappingProxyType)
_READS_ALL = ("keys", "values", "items", "__iter__", "__len__")
_TYPE_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "__getitem__": operator.getitem,
    "__or__": operator.or_,
    "__ror__": lambda right, left: left | right,
}


def _is_entered(owner: Any) -> bool:
    return (guarded_by(owner) is not None or type(owner) in _MAPPINGS) and not isinstance(owner, type)


def _builds_type(target: Any, name: str) -> bool:
    """Says whether this operator makes a union or a generic alias, as an annotation or `isinstance` takes."""
    is_union_of_class = isinstance(target, type) and class_attribute(type(target), name) is vars(type).get(name)
    return is_union_of_class or is_type_expression(target)


class Objects:
    def __init__(self, membrane: Membrane, members: Members, functions: Functions) -> None:
        self.membrane, self.trace = membrane, membrane.trace
        self._members, self._functions, self._inspection = members, functions, Inspection(membrane)
        self._mappers = Mappers(members, functions)

    def special(self, proxy: Proxy, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        state, trace = state_of(proxy), self.trace
        target, kind = state.target, type(state.target)
        found = class_attribute(kind, name)
        if trace.is_finished and found is not ABSENT:
            return trace.call(target if name == "__call__" else getattr(target, name), args, kwargs)
        if name == "__call__" and (substitute := tape_calls.substitute_for(trace, Invocation(proxy, args, kwargs))):
            trace.script.require(Test.EQUAL, state.source, target)
            return substitute(*args, **kwargs)
        if name in ("__instancecheck__", "__subclasscheck__"):
            builtin = isinstance if name == "__instancecheck__" else issubclass
            return self._inspection.answer(builtin, (*args, proxy), kwargs)
        if name in _TYPE_OPERATORS and _builds_type(target, name) and all(map(is_key, leaves(args))):
            real, (other,) = pinned_object(proxy), mapped(pinned_object, args)
            return self.membrane.enter_fixed(_TYPE_OPERATORS[name](real, other))
        if is_python(found) and self._functions.can_enter(found):
            return self._members.member(kind, name)(proxy, *args, **kwargs)
        if name == "__call__":
            return self._call(proxy, args, kwargs)
        if name == "__delattr__" and state.is_local and found is object.__delattr__ and not trace.region:
            return delattr(target, *args)
        if name in ("__eq__", "__ne__") and found in (object.__eq__, object.__ne__):
            self.membrane.compares_identity = True
            self._members.require_lookup(kind, name)
            return name == "__eq__" if unproxied(args[0]) is target else NotImplemented
        if name == "__hash__" and found in (object.__hash__, enum.Enum.__hash__):
            trace.script.require_same(state.source, target)
            return hash(target)
        if issubclass(kind, enum.IntEnum) and found is vars(int).get(name) and all(map(is_key, args)):
            return getattr(int, name)(pinned_object(proxy), *map(pinned_object, args))
        if issubclass(kind, tuple) and (state.is_local or self.membrane.is_small(target)):
            items = tuple(target) if state.is_local else self.membrane.enter_items(target, state.source, "")
            args = tuple(
                tuple(x) if is_proxy(x) and isinstance(x, tuple) and name != "__contains__" else x for x in args
            )
            return args[0] + items if name == "__radd__" else getattr(items, name)(*args)
        if name == "__radd__" and found is ABSENT:
            return trace.call(operator.add, (*args, proxy), {})
        if (mapping := self._items(proxy, name, args)) is not None:
            return getattr(mapping, name)(*args, **kwargs)
        if found is ABSENT or found is None:
            return trace.call(operator.getitem if found else hash, (proxy, *args), {})
        return trace.call(found.__get__(target, kind), args, kwargs)

    def _items(self, proxy: Proxy, name: str, args: tuple[Any, ...]) -> dict[Any, Any] | None:
        """Guards and gives just the items that this method reads from a mapping which has no shadow."""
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
        target, read = state.target, functools.partial(self._members.read, proxy)
        if is_python(target) and self._functions.can_enter(target):
            return self._functions.call(target, state.source, args, kwargs)
        if is_mapper(target) and self.trace.is_recording and not self.trace.depth:
            return self._mappers.call(proxy, args, kwargs)
        if state.effect is Effect.INSPECTS:
            script.require_same(state.source, target)
            return self._inspection.answer(target, args, kwargs)
        if target is object.__setattr__ and len(args) == 3 and is_proxy(args[0]):  # as in a frozen dataclass
            return self._members.set(args[0], args[1], args[2], target)
        if isinstance(target, Inlined):
            return read("__wrapped__")(*args, **kwargs)
        if isinstance(target, Transform) and self.trace.is_recording:
            function, settings = read("__wrapped__"), pin_all(read("settings"))
            return type(target)(function, settings, self.trace)(*args, **kwargs)
        if isinstance(target, Intrinsic) and self.trace.is_recording:
            script.require_same(state.source, target)
            return target.traced(self.trace, args, kwargs)
        if type(target) is types.MethodType and self._functions.can_enter(inspect.unwrap(target.__func__)):
            return read("__func__")(read("__self__"), *args, **kwargs)
        if type(target) is functools.partial:
            function, first, named = (read(name) for name in ("func", "args", "keywords"))
            return function(*first, *args, **{**named, **kwargs})
        if self.membrane.libraries.is_settled(call := Invocation(target, args, kwargs)):
            script.require_same(state.source, target)
            return self.membrane.libraries.settled(call)
        if isinstance(target, type) and (instance := self._instantiate(target, args, kwargs)) is not None:
            return instance
        if (owner := owner_of(target)) is None:
            script.require_same(state.source, target)
        elif is_draw(owner, target.__name__) or (
            state.source and type(target) is not types.MethodType and _is_entered(owner)
        ):
            entered, name = read("__self__"), read("__name__")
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
        maker = next(base for base in kind.__mro__ if "__new__" in vars(base))
        if issubclass(kind, tuple) and "_fields" in vars(maker):
            return self.membrane.adopt(kind(*args, **kwargs))
        if kind.__new__ is not object.__new__ or hasattr(kind, "__del__"):
            return None
        instance = self.membrane.adopt(object.__new__(kind))
        if is_python(kind.__init__):
            self._members.member(kind, "__init__")(instance, *args, **kwargs)
        elif args or kwargs:
            return None
        return instance
