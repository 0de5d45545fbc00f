"""Traces attributes and calls within a region. What has no meaning of its own there goes to the usual rules."""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from ..codegen.graph.nodes import Node
from ..lib.models import MODELS
from ..numpy_api.operands import is_array
from ..numpy_api.sorting import Sorted, unless_put_off
from ..replay.records import Test
from ..trace.array import Weak
from ..trace.compound import Compound
from ..trace.number import Number, is_scalar
from ..trace.unmodelled import BoundMethod
from . import numbers
from .attributes import Attributes, fields_of_dataclass, is_plain_attribute
from .composites import Container, Method, class_of, is_modelled
from .containers import Instance, Listed
from .fields import store
from .forms import are_numbers, selected
from .functions import Closure
from .meanings import is_library
from .operators import Operators, varies
from .scalars import Exit, Variant, is_run_time, refuse
from .sequences import Counted, counted, maker_of
from .strings import is_text
from .templates import has_formula
from .variants import Statements, collapsed, collapsed_among
from .words import as_word

_HARMLESS: tuple[Any, ...] = (tuple, list, slice, range, enumerate, zip, reversed, int, float, complex, bool, round)
_HARMLESS += (len, operator.index, min, max, sum, abs, pow)
# A region's own values are no stand-ins that these could ask about.
_INSPECTORS = (type, getattr, hasattr, setattr, delattr, operator.attrgetter, operator.is_, operator.is_not)
# The methods of Python's containers that only read, and those that Python can run on a list of stand-ins.
_READERS = ("count", "index", "get", "keys", "values", "items", "copy")
_LIST_CHANGERS = ("append", "pop", "clear", "extend", "reverse", "insert")
_METHODS = (types.MethodType, types.BuiltinMethodType)


def _is_bound(function: Any) -> bool:
    """Says whether each look-up of it gives a new object, as that of a method does."""
    owner = getattr(function, "__self__", None) if isinstance(function, _METHODS) else None
    return owner is not None and not isinstance(owner, types.ModuleType)


class Operations(Operators):
    def __init__(self, interpreter: Statements, attributes: Attributes) -> None:
        super().__init__(interpreter)
        self.attributes = attributes

    def from_library(self, value: Any) -> Any:
        """Gives a global of `jitk.lib` as traced code is to see it. It never changes."""
        is_plain = is_library(value) or is_scalar(value) or type(value) is object
        return value if is_plain else self.trace.capture.enter_fixed(value)

    # Attributes

    def get_attribute(self, owner: Any, name: str) -> Any:
        if type(owner) is Variant:
            if any(is_modelled(option) or self.heap.is_static(option) for option in owner.options) and all(
                callable(getattr(class_of(option), name, None)) for option in owner.options if option is not None
            ):
                return Method(owner, name)
            is_pure = are_numbers(owner) and name in ("real", "imag")
            return self.for_each_option(self.get_attribute, [owner, name], is_pure)
        if name == "__class__":
            raise refuse("`__class__`", "use isinstance")
        if is_library(owner):
            return self.from_library(getattr(owner, name))
        if (found := self.meant(getattr, owner, name)) is not NotImplemented:
            return found
        if is_modelled(owner) or self.heap.is_static(owner) or type(owner) in (tuple, Counted) or is_text(owner):
            return self._member_of(owner, name)
        is_numeric = is_array(owner) or type(owner) is Number
        if is_numeric and not hasattr(owner.__class__, name):
            raise Exit
        if is_numeric and callable(getattr(owner.__class__, name, None)):
            return Method(owner, name)
        try:
            return getattr(owner, name) if is_numeric else self.attributes.get(owner, name)
        except AttributeError as error:
            if error.name != name:
                raise
            raise Exit from None

    def _member_of(self, container: Any, name: str) -> Any:
        kind = range if type(container) is Counted else class_of(container)
        if callable(getattr(kind, name, None)):
            return Method(container, name)
        if not (self.region.is_trusting or hasattr(kind, name)):
            raise Exit
        container = self.heap.promoted(container)
        if callable(getattr(getattr(container, "model", None), name, None)):
            return Method(container, name)
        if type(container) is not Instance:
            raise refuse(f"`{kind.__name__}.{name}`")
        return container.get(name)

    def set_attribute(self, owner: Any, name: str, value: Any, is_in_loop: bool, is_sum: bool = False) -> None:
        if type(owner) is Instance and self.region.is_trusting:
            owner.set(name, value)
        elif type(owner) is Variant:
            self.for_each_option(self.set_attribute, [owner, name, value, is_in_loop, is_sum], False)
        elif setter := self.trace.capture.setter_of(owner, name):
            self.interpreter.calling(None, setter, owner, value)
        elif self._is_own_attribute(owner, name):
            self.assign_attribute(owner, name, value)
        elif self.meant(setattr, owner, name, value) is NotImplemented:
            self.attributes.set(owner, name, value, is_in_loop, is_sum)

    def _is_own_attribute(self, owner: Any, name: str) -> bool:
        target = self.trace.capture.target_of(owner)[0]
        is_plain = target is not owner and is_plain_attribute(target, name)
        return is_plain and (self.interpreter.may_change_now(owner) or self.interpreter.may_assign_field(owner))

    def assign_attribute(self, owner: Any, name: str, value: Any) -> None:
        if self.interpreter.may_change_now(owner):
            store(self.trace.capture.target_of(owner)[0], name, value)
        else:
            self.heap.fields.assign(owner, name, value)

    def _initialised(self, made: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """Traces the `__init__` of a new instance of a class of the user's."""
        interpreter, kind = self.interpreter, made.__class__
        self.heap.note_own(made, (kind,), interpreter.forks)
        initialise = self.trace.capture.member_of(kind, "__init__")
        if (values := fields_of_dataclass(kind, args, kwargs)) is not None:
            for name, value in values.items():
                self.assign_attribute(made, name, value)
            if hasattr(kind, "__post_init__"):
                interpreter.calling(None, self.trace.capture.member_of(kind, "__post_init__"), made)
        elif kind.__init__ is not object.__init__ or args or kwargs:
            interpreter.calling(None, self.call, initialise, [made, *args], kwargs)
        return made

    # Methods

    def _call_method(self, owner: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if type(owner) is Variant:
            call = lambda own: self.call(self.get_attribute(own, name), args, kwargs)  # noqa: E731
            return self.for_each_option(call, [owner], False)
        unbound = getattr(class_of(owner), name, None)
        if (found := self.meant(unbound, owner, *args, **kwargs)) is not NotImplemented:
            return found
        if is_modelled(owner) or self.heap.is_static(owner):
            return self._container_method(self.heap.unless_copied(owner), name, args, kwargs)
        if type(owner) is Weak and not args and has_formula(unbound, 1):
            return self.interpreter.by_formula(unbound, owner)
        if not (is_array(owner) or type(owner) is Number) and (type(owner) is Counted or varies((owner, *args))):
            raise refuse(f"`.{name}` of a {class_of(owner).__name__}", "use arrays")
        if any(map(is_modelled, [*args, *kwargs.values()])):
            raise refuse(f"this call of `{class_of(owner).__name__}.{name}`")
        if name == "item" and not args and is_run_time(owner):
            return self.call(type(owner.dtype.type().item()), [owner], {})
        if is_array(owner) and Variant in map(type, args := collapsed_among([owner, *args])[1:]):
            return self.for_each_option(lambda *given: self._call_method(owner, name, list(given), kwargs), args, False)
        found = getattr(owner, name)(*args, **kwargs)
        return self.made(found) if is_text(owner) else found

    def _container_method(self, owner: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if not is_modelled(owner) and self._is_for_python(owner, name, args):
            found = getattr(owner, name)(*args, **kwargs)
            return self.made(found) if name == "copy" else found
        if isinstance(owner := self.heap.promoted(owner), Listed) and name == "append" and len(args) == 1:
            return owner.append(args[0])
        return self.by_model(owner, name, *args, **kwargs)

    def _is_for_python(self, container: Any, name: str, args: list[Any]) -> bool:
        """Says whether Python can run a method of one of its own containers now."""
        if name in _READERS and type(container) is not set:
            return not varies(args[:1]) and not (name in ("count", "index") and varies([container, *args]))
        if type(container) is not list or name not in _LIST_CHANGERS or not self.interpreter.may_change_now(container):
            return False
        return name == "append" or (type(args[0]) in (tuple, list) if name == "extend" else not varies(args[:1]))

    # Functions

    def call(self, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if type(callee) is Variant:
            return self.for_each_option(lambda own: self.call(own, args, kwargs), [callee], False)
        if type(callee) is Method:
            return self._call_method(*callee, args, kwargs)
        if type(callee) is BoundMethod and type(callee._owner) is Compound:
            return callee(*args, **kwargs)
        if type(callee) is BoundMethod:
            return self.call(callee._run, args, kwargs)
        if type(callee) is functools.partial:
            return self.call(callee.func, [*callee.args, *args], callee.keywords | kwargs)
        target, source = self.trace.capture.target_of(callee)
        if (found := self.meant(target, *args, **kwargs)) is not NotImplemented:
            self.trace.script.require(Test.EQUAL if _is_bound(target) else Test.SAME, source, target)
            return found
        is_function = type(callee) is types.FunctionType
        if type(callee) is Closure or (is_function and (is_library(callee) or self.trace.capture.is_traced(callee))):
            return self.interpreter.call(callee, args, kwargs)
        if any(callee is model for model in MODELS.values()):
            return self.interpreter.instantiate(callee, args)
        if isinstance(target, type) and self.heap.is_available and (made := self.trace.capture.blank(target)):
            return self._initialised(made[0], args, kwargs)
        if self.trace.capture.enters(target):
            return callee(*args, **kwargs)
        if own := self._own_meaning(target, args, kwargs):
            self.trace.script.require_same(source, target)
            return own()
        return self._by_usual_rule(callee, target, args, kwargs)

    def _by_usual_rule(self, callee: Any, target: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if any(target is inspector for inspector in _INSPECTORS):
            raise refuse(target.__name__)
        is_integer_type = isinstance(target, type) and issubclass(target, np.integer)
        if not is_integer_type and not any(target is known for known in (isinstance, tuple, list)):
            args = collapsed_among(args)
        if Variant in map(type, args):
            is_pure = are_numbers(*args) and isinstance(target, np.ufunc) and target.nout == 1
            return self.for_each_option(lambda *given: self.call(callee, list(given), kwargs), args, is_pure)
        if isinstance(target, np.ufunc | type(np.sum)) and any(isinstance(arg, Listed) for arg in args):
            return self.call(callee, [self.meant(np.array, x) if isinstance(x, Listed) else x for x in args], kwargs)
        if modelled := next(filter(is_modelled, [callee, *args, *kwargs.values()]), None):
            raise refuse(f"{getattr(target, '__name__', 'this call')} of a {modelled.kind.__name__}")
        args = list(map(unless_put_off, args))
        if any(type(arg) in (Counted, Sorted) for arg in args):
            raise refuse(f"{getattr(target, '__name__', 'a call')} of a range or a sorted array")
        if target is np.ndarray or (isinstance(target, type) and issubclass(target, np.generic)):
            args = [as_word(self.region, x) if target is np.uint64 else x for x in args]
            return self.trace.call(target, tuple(args), kwargs)
        if target is callee and not any(target is harmless for harmless in _HARMLESS):
            raise refuse(getattr(target, "__name__", "this call"))
        if len(args) == 1 and type(args[0]) is Number and target in (int, float, complex):
            return self.trace.numbers.derive(target, *args)
        return self.made(callee(*args, **kwargs)) if target is list else callee(*args, **kwargs)

    def _own_meaning(self, target: Any, args: list[Any], kwargs: dict[str, Any]) -> Callable[[], Any] | None:
        """Gives what traces this call, if a region has a way of its own to do so."""
        maker, is_gatherer = maker_of(target), any(target is known for known in (sum, min, max, any, all, list))
        if maker or is_gatherer or target is len:
            args = [
                self.as_iterable(x) if target is not len and is_text(x) else self.heap.unless_copied(x) for x in args
            ]
        region, first = self.region, args[0] if args else None
        is_sequence = any(type(x) in (Counted, range) or is_modelled(x) or (is_array(x) and x.ndim) for x in args)
        if maker and (is_sequence or target not in (enumerate, zip, reversed)):
            return lambda: maker(region, *collapsed(args), **kwargs)
        if not isinstance(target, type | types.BuiltinFunctionType | type(np.sum)):
            return None
        if target is len and isinstance(first, Container):
            return lambda: self.length(first)
        if target is len and (sequence := counted(region, first)):
            return lambda: self.trace.sizes.shown(sequence.count)
        if target is bool and len(args) == 1 and is_modelled(first):
            return lambda: self.as_bool(self.truth(first))
        if is_gatherer and not kwargs and (len(args) == 1 or target is sum) and args:
            is_copy = target is list and not is_sequence
            return None if is_copy else lambda: self.interpreter.gather(target, first, args[1:])
        if kwargs or not any(map(is_run_time, args)) or not are_numbers(*args):
            return None
        if has_formula(target, len(args)):
            return lambda: self.interpreter.by_formula(target, *args)
        if target in (min, max):
            better = functools.partial(self._better, operator.lt if target is min else operator.gt)
            return lambda: functools.reduce(better, args)
        if target in (abs, pow) and len(args) == 1 + (target is pow):
            return lambda: self.operate(operator.abs if target is abs else operator.pow, *args)
        if target is divmod:
            return lambda: (self.operate(operator.floordiv, *args), self.operate(operator.mod, *args))
        if target in numbers.OPERATORS:
            return lambda: self.operate(target, *args)
        build, counts = numbers.FUNCTIONS.get(target, (None, ()))
        return functools.partial(self._on_numbers, build, *args) if build and len(args) in counts else None

    def _on_numbers(self, build: Callable[..., Any], *args: Any) -> Any:
        if Variant in map(type, args):
            return self.for_each_option(functools.partial(self._on_numbers, build), args, True)
        return build(self.region, *args)

    def _better(self, beats: Any, best: Any, other: Any) -> Any:
        truth = self.truth(self.operate(beats, other, best))
        return selected(self.region, truth, other, best) if isinstance(truth, Node) else other if truth else best
