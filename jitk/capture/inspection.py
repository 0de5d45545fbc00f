"""Answers Python's questions about an object, such as `type`, `isinstance` and `hasattr`, as the real one would."""

from __future__ import annotations

import operator
import types
import typing
from abc import ABCMeta
from collections.abc import Callable
from typing import Any

import numpy as np

from ..numpy_api.selection import Selection
from ..numpy_api.sorting import Sorted
from ..replay.printer import ARITHMETIC, COMPARISONS
from ..trace.array import Array, Flags, is_memory_mapped, specimen
from ..trace.compound import Compound
from ..trace.number import Number, plain
from ..trace.unmodelled import BoundMethod, real_for, stop_tracing
from .identity import STAND_INS, are_same, class_behind
from .membrane import Membrane
from .provenance import is_library_class, module_of, owner_of
from .proxy import SPECIAL_METHODS, is_proxy, pinned_object, unproxied

# The names that stand-ins have for their own use, which traced code must not find there.
_HIDDEN = {name for kind in (*STAND_INS, Sorted, Selection, BoundMethod, Flags) for name in vars(kind)}
_HIDDEN -= {*dir(np.ndarray)}
# The special methods of a stand-in that take and give what an array's do.
_TRACED_METHODS = {f"__{prefix}{name}__" for name in (*ARITHMETIC, "matmul") for prefix in ("", "r", "i")}
_TRACED_METHODS |= {f"__{name}__" for name in (*COMPARISONS, "len", "getitem", "setitem", "copy", "deepcopy")}
_TRACED_METHODS |= {"__neg__", "__abs__", "__invert__", "__array_namespace__", "__array_wrap__"}
_OF_A_MEMORY_MAP = ("filename", "offset", "mode", "flush")
_UNIONS = (typing.Union, types.UnionType)
_PLAIN_CHECKS = (type.__instancecheck__, ABCMeta.__instancecheck__)
_ABSENT = object()


def is_screened(name: str) -> bool:
    """Says whether reading this attribute of a stand-in could find the stand-in's own."""
    return name in _HIDDEN or name.startswith("__")


def is_screened_for_stores(name: str) -> bool:
    return is_screened(name) or name == "dtype"


def is_type_expression(value: Any) -> bool:
    """Says whether it is a part of `typing`, such as `Optional` or `Union[int, str]`, or a union of classes."""
    return module_of(value) == "typing" or type(value) is types.UnionType


def _is_told_by_class(classes: Any) -> bool:
    """Says whether `isinstance` with these looks at nothing but the class. A `Protocol` looks at the instance."""
    origin = typing.get_origin(classes)
    if type(classes) is tuple or origin in _UNIONS:
        return all(map(_is_told_by_class, typing.get_args(classes) if origin else classes))
    return getattr(type(origin or classes), "__instancecheck__", None) in _PLAIN_CHECKS


class Inspection:
    def __init__(self, membrane: Membrane) -> None:
        self.membrane, self.trace = membrane, membrane.trace

    def answer(self, builtin: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Stands in for a call of a function whose effect is `Effect.INSPECTS`."""
        method, counts = _ANSWERS[builtin]
        if kwargs or len(args) not in counts:
            return self.trace.call(builtin, args, kwargs)
        return method(self, *args)

    def type_of(self, value: Any) -> Any:
        if is_memory_mapped(value):
            return self.membrane.enter_fixed(type(real_for(self.trace, value, "__class__")))
        return self.membrane.enter_fixed(class_behind(value))

    def _real_classes(self, classes: Any) -> Any:
        if type(classes) is tuple:
            return tuple(map(self._real_classes, classes))
        if type(classes) is types.UnionType and any(map(is_proxy, classes.__args__)):  # from 3.14, `|` takes anything
            return self._real_classes(classes.__args__)
        return pinned_object(classes) if is_proxy(classes) else classes

    def is_instance(self, value: Any, classes: Any) -> Any:
        classes = self._real_classes(classes)
        if not _is_told_by_class(classes):
            return self.trace.call(isinstance, (value, classes), {})
        if is_memory_mapped(value) and issubclass(np.memmap, classes) != issubclass(np.ndarray, classes):
            return isinstance(real_for(self.trace, value, "__class__"), classes)
        if issubclass(type(value), STAND_INS):
            return self._is_subclass(class_behind(value), classes)
        return self._is_subclass(unproxied(value).__class__, classes) or isinstance(unproxied(value), classes)

    def is_callable(self, value: Any) -> bool:
        if type(value) is Compound:  # which passes on a call, whatever its class
            return any("__call__" in vars(base) for base in value.__class__.__mro__)
        return callable(value)

    def is_subclass(self, kind: Any, classes: Any) -> Any:
        kind, classes = self._real_classes((kind, classes))
        if not _is_told_by_class(classes):
            return self.trace.call(issubclass, (kind, classes), {})
        return self._is_subclass(kind, classes)

    def _is_subclass(self, kind: type, classes: Any) -> bool:
        """Answers `issubclass`. A "no" for a user's abstract class is guarded, as the kind may be registered later."""
        script, answer = self.trace.script, issubclass(kind, classes)
        listed = classes if type(classes) is tuple else typing.get_args(classes) or (classes,)
        if not answer and any(isinstance(x, ABCMeta) and not is_library_class(x) for x in listed):
            script.require_same(script.computed(issubclass, script.constant(kind), script.constant(classes)), False)
        return answer

    def has(self, owner: Any, name: Any) -> bool:
        if issubclass(type(owner), (Array, Number)):
            is_mapped_only = is_memory_mapped(owner) and name in _OF_A_MEMORY_MAP
            return is_mapped_only or hasattr(self._specimen(owner), name)
        if issubclass(type(owner), STAND_INS) and name in SPECIAL_METHODS:
            return any(name in vars(base) for base in owner.__class__.__mro__)
        return self.get(owner, name, _ABSENT) is not _ABSENT

    def get(self, owner: Any, name: Any, *default: Any) -> Any:
        try:
            return self._read(owner, unproxied(name))
        except AttributeError:
            if not default:
                raise
            return default[0]

    def _read(self, owner: Any, name: Any) -> Any:
        kind = type(owner)
        if name == "__class__" and (is_proxy(owner) or issubclass(kind, STAND_INS)):
            return self.type_of(owner)
        if not (issubclass(kind, STAND_INS) and isinstance(name, str)):
            return getattr(owner, name)
        if not issubclass(kind, (Array, Number)):
            return kind.__getattr__(owner, name) if is_screened(name) else getattr(owner, name)
        if not is_screened(name):
            is_known = is_memory_mapped(owner) or hasattr(self._specimen(owner), name)
            return getattr(owner if is_known else self._specimen(owner), name)
        like = getattr(model := self._specimen(owner), name)
        if like is None or type(like) in (str, float):  # such as `__doc__`, which is the same for all of its class
            return like

        def of_the_real() -> Any:
            return self.membrane.enter(getattr(real_for(self.trace, owner, name), name), None)

        if owner_of(like) is not model:
            return of_the_real()
        is_traced = issubclass(kind, Array) and name in _TRACED_METHODS
        run = getattr(owner, name) if is_traced else lambda *args, **kwargs: of_the_real()(*args, **kwargs)
        return BoundMethod(self.trace, owner, name, type(like), run)

    def _specimen(self, owner: Any) -> Any:
        return specimen(owner) if issubclass(type(owner), Array) else plain(owner)

    def set(self, owner: Any, name: Any, value: Any) -> None:
        if issubclass(type(owner), STAND_INS) and isinstance(name, str) and is_screened_for_stores(name):
            self._change(setattr, owner, name, value)
        else:
            setattr(owner, name, value)

    def delete(self, owner: Any, name: Any) -> None:
        if issubclass(type(owner), STAND_INS):
            self._change(delattr, owner, name)
        else:
            delattr(owner, name)

    def _change(self, builtin: Callable[..., None], owner: Any, name: str, *value: Any) -> None:
        stop_tracing(self.trace, f"it changes `.{name}` of a {owner.__class__.__name__}", "make a new one instead")
        self.trace.call(builtin, (owner, name, *value), {})
        if issubclass(type(owner), Array):
            self.trace.arrays.follow(owner)

    def getter(self, *paths: Any) -> Any:
        """Stands in for `operator.attrgetter`, whose C would find a stand-in's own attributes."""
        real = operator.attrgetter(*paths)
        if not any(is_screened(name) for path in paths for name in path.split(".")):
            return real

        def read(value: Any, path: str) -> Any:
            for name in path.split("."):
                value = self.get(value, name)
            return value

        def run(value: Any) -> Any:
            return tuple(read(value, path) for path in paths) if paths[1:] else read(value, paths[0])

        return BoundMethod(self.trace, None, lambda _: real, operator.attrgetter, run)


# Each with the numbers of arguments that it takes.
_ANSWERS: dict[Any, tuple[Callable[..., Any], typing.Container[int]]] = {
    type: (Inspection.type_of, [1]),
    isinstance: (Inspection.is_instance, [2]),
    issubclass: (Inspection.is_subclass, [2]),
    callable: (Inspection.is_callable, [1]),
    hasattr: (Inspection.has, [2]),
    getattr: (Inspection.get, [2, 3]),
    setattr: (Inspection.set, [3]),
    delattr: (Inspection.delete, [2]),
    operator.attrgetter: (Inspection.getter, range(1, 256)),
    operator.is_: (lambda self, a, b: are_same(self.membrane, a, b), [2]),
    operator.is_not: (lambda self, a, b: not are_same(self.membrane, a, b), [2]),
}
