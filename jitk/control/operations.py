"""Traces operators and calls within a region. What has no meaning of its own there goes to the usual rules."""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..codegen.graph import ops
from ..codegen.graph.nodes import Node
from ..codegen.graph.sizes import Size
from ..numpy_api.operands import is_array
from ..numpy_api.sorting import Sorted
from ..replay.records import Test
from ..trace.array import Array, Weak
from ..trace.number import Number, is_scalar
from ..trace.region import Region
from ..trace.unmodelled import BoundMethod
from . import numbers, subscripts
from .attributes import Attributes
from .composites import class_of, is_modelled
from .forms import are_numbers, selected
from .lists import Listed
from .meanings import by_meaning, is_library
from .scalars import (
    EXITS,
    Exit,
    Variant,
    is_integer,
    is_run_time,
    kind_of,
    options_of,
    refuse,
)
from .sequences import Counted, counted, maker_of
from .stacking import Rows
from .templates import has_formula
from .words import as_word

_HARMLESS: tuple[Any, ...] = (
    tuple,
    list,
    slice,
    range,
    enumerate,
    zip,
    reversed,
    int,
    float,
    complex,
    bool,
    round,
    len,
)
_HARMLESS += (operator.index, min, max, sum, abs, pow)
# A region's own values are no stand-ins that these could ask about.
_INSPECTORS = (type, getattr, hasattr, setattr, delattr, operator.attrgetter, operator.is_, operator.is_not)
_SEQUENCE_METHODS = ("count", "index", "get", "keys", "values", "items", "copy")
_MOST_SELECTED = 16
_METHODS = (types.MethodType, types.BuiltinMethodType)


class Method(NamedTuple):
    owner: Any
    name: str


def collapsed(value: Any) -> Any:
    """Merges `float` with `float64` and `int` with `int64` in a variant, for a use that cannot tell them apart."""
    if type(value) in (tuple, list):
        items = list(map(collapsed, value))
        return value if all(map(operator.is_, items, value)) else type(value)(items)
    if type(value) is slice:
        return slice(*collapsed((value.start, value.stop, value.step)))
    if type(value) is not Variant or not all(type(option) in (Array, Weak) for option in value.options):
        return value
    is_one = all(map(is_run_time, value.options)) and len({option.storage.node for option in value.options}) == 1
    return min(value.options, key=lambda option: type(option) is Weak) if is_one else value


def _collapsed_among(args: list[Any]) -> list[Any]:
    """Collapses the arguments, except where a Python number would take on the dtype of another argument."""
    merged = collapsed(args)
    dtypes = [x.dtype for arg in merged for x in options_of(arg) if issubclass(x.__class__, np.ndarray | np.generic)]
    return [
        new if type(old) is not Variant or not is_array(new) or _always_wins(new.dtype, dtypes) else old
        for old, new in zip(args, merged, strict=True)
    ]


def _always_wins(dtype: Any, others: list[Any]) -> bool:
    return all(np.result_type(other, dtype) == np.result_type(other, dtype.type().item()) for other in others)


def _is_bound(function: Any) -> bool:
    """Says whether each look-up of it gives a new object, as that of a method does."""
    owner = getattr(function, "__self__", None) if isinstance(function, _METHODS) else None
    return owner is not None and not isinstance(owner, types.ModuleType)


class Statements(Protocol):
    """Traces what takes a branch, a loop or a frame of its own."""

    region: Region

    def choose(self, condition: Node | bool, chosen: Callable[[], Any], other: Callable[[], Any]) -> Any: ...
    def call(self, function: types.FunctionType, args: list[Any], kwargs: dict[str, Any]) -> Any: ...
    def gather(self, function: Any, items: Any, start: list[Any]) -> Any: ...
    def by_formula(self, function: Any, *args: Any) -> Any: ...
    def make_changeable(self, items: list[Any]) -> None: ...
    def before_change(self, items: list[Any], is_at_run_time: bool) -> None: ...


class Operations:
    def __init__(self, interpreter: Statements, attributes: Attributes) -> None:
        self.interpreter, self.region, self.trace = interpreter, interpreter.region, interpreter.region.trace
        self.attributes = attributes

    def choose(self, condition: Node | bool, chosen: Callable[[], Any], other: Callable[[], Any]) -> Any:
        return self.interpreter.choose(condition, chosen, other)

    def from_library(self, value: Any) -> Any:
        """Gives a global of `jitk.lib` as traced code is to see it. It never changes."""
        return value if is_library(value) or is_scalar(value) else self.trace.capture.enter_fixed(value)

    def _meant(self, target: Any, *args: Any) -> Any:
        return by_meaning(self, target, args, {})

    def truth(self, value: Any) -> Node | bool:
        if is_modelled(value):
            found = self._meant(bool, value)
            return self.truth(self.call(len, [value], {}) if found is NotImplemented else found)
        if type(value) is Listed:
            return self.region.op(ops.LESS, 0, self.region.node_of(value.length()))
        if type(value) is Variant:
            return self.truth(self.for_each_option(lambda x: self.as_bool(self.truth(x)), [value], is_pure=True))
        if type(value) is Counted or not is_array(value):
            return bool(value) if type(value) is not Counted else self.truth(self.region.integer(value.count))
        if value.layout.size != 1:
            raise Exit
        node = numbers.truth_of(self.region, value if not value.ndim else value.reshape(()))
        return bool(node.value) if node.op is ops.CONST else node

    def as_bool(self, truth: Node | bool) -> Any:
        return self.region.truth(truth) if isinstance(truth, Node) else truth

    def for_each_option(self, function: Callable[..., Any], args: Sequence[Any], is_pure: bool) -> Any:
        """Applies the function to each option of a variant. A pure one needs no branch: its results are selected."""
        at = next(at for at, arg in enumerate(args) if type(arg) is Variant)
        region, (tag, options) = self.region, args[at]

        def on(number: int) -> Any:
            return function(*(options[number] if arg is args[at] else arg for arg in args))

        if not is_pure:
            return self._switch(tag, range(len(options)), on)
        outer, results = region.only_if, []
        for number in range(len(options)):
            is_it = region.op(ops.EQUAL, tag, number)
            region.only_if = region.op(ops.BITWISE_AND, outer, is_it) if outer else is_it
            try:
                results.append((is_it, on(number)))
            except EXITS:
                region.require(region.graph.const(False, is_it.dtype))
            finally:
                region.only_if = outer
        if not results:
            raise Exit
        found = results.pop()[1]
        for is_it, result in reversed(results):
            found = selected(region, is_it, result, found)
        return found

    def operate(self, function: Any, *args: Any) -> Any:
        if any(type(arg) is Variant for arg in args):
            arrays = [arg for arg in args if is_array(arg) and not arg.is_scalar]
            merged = collapsed(args)
            has_one_dtype = arrays and all(x.dtype == arrays[0].dtype for x in merged if is_array(x))
            if has_one_dtype and Variant not in map(type, merged):
                return self.operate(function, *merged)
            is_pure = not arrays and all(are_numbers(x) or x is None for arg in args for x in options_of(arg))
            return self.for_each_option(functools.partial(self.operate, function), args, is_pure)
        if function in (operator.is_, operator.is_not):
            return self._is_identical(*args) == (function is operator.is_)
        if (found := self._meant(function, *args)) is not NotImplemented:
            return found
        changes_container = function in _IN_PLACE and type(args[0]) in (list, set, dict)
        if changes_container or any(type(arg) in (Listed, Counted, Sorted) or is_modelled(arg) for arg in args):
            raise refuse("this operator on a container")
        function = _IN_PLACE.get(function, function) if kind_of(args[0]) else function
        if not any(map(is_run_time, args)) and not any(type(arg) is tuple for arg in args):
            return function(*args)
        if any(arg is None for arg in args) and function not in (operator.eq, operator.ne):
            raise Exit
        if not all(map(kind_of, args)):
            return self._on_mixed(function, args)
        if all(map(numbers.is_python, args)):
            return numbers.operate(self.region, function, *args)
        if np.uint64 in map(kind_of, args):
            args = tuple(as_word(self.region, arg) for arg in args)
        if np.int64 in map(kind_of, args):  # an extent stays the size that indices are checked against
            sizes: list[Any] = [x.as_size if type(x) is Number and x.__class__ is int else None for x in args]
            args = tuple(self.region.integer(n) if type(n) is Size else x for x, n in zip(args, sizes, strict=True))
        return self.trace.call(function, args, {})

    def _on_mixed(self, function: Any, args: tuple[Any, ...]) -> Any:
        if function in (operator.eq, operator.ne) and all(type(arg) is tuple for arg in args):
            holds = len(args[0]) == len(args[1])
            for a, b in zip(*args, strict=False):
                holds = self.operate(operator.and_, holds, self.as_bool(self.truth(self.operate(operator.eq, a, b))))
            return holds if function is operator.eq else self.operate(operator.xor, holds, True)
        if function in (operator.eq, operator.ne) and any(arg is None for arg in args):
            return function is operator.ne
        return function(*args)

    def _is_identical(self, a: Any, b: Any) -> bool:
        if a is None or b is None or (a is b and is_array(a)):
            return a is b
        if any(is_run_time(x) or (is_array(x) and self.region.is_pointed_to(x.storage)) for x in (a, b)):
            raise refuse("`is` on values that change")
        if type(a) is type(b) is tuple:  # a region takes them apart, and builds them anew
            raise refuse("`is` on tuples")
        return bool(self.trace.capture.enter_fixed(operator.is_)(a, b))

    def contains(self, container: Any, item: Any) -> Any:
        if (found := self._meant(operator.contains, container, item)) is not NotImplemented:
            return found
        if is_modelled(container) or is_modelled(item):
            raise refuse("`in` on this container")
        if type(container) in (tuple, list, set, frozenset) and (is_run_time(item) or any(map(is_run_time, container))):
            found = (self.as_bool(self.truth(self.operate(operator.eq, item, other))) for other in container)
            return functools.reduce(functools.partial(self.operate, operator.or_), found, False)
        if type(container) in (Listed, Counted, Variant) or is_run_time(item) or is_array(container):
            raise refuse("`in` on this container")
        return item in container

    def get_item(self, container: Any, key: Any) -> Any:
        key = collapsed(key)
        if type(container) is Variant or Variant in map(type, key if type(key) is tuple else [key]):
            return self._with_one_type(self.get_item, container, key)
        if (found := self._meant(operator.getitem, container, key)) is not NotImplemented:
            return found
        if is_modelled(container) or is_modelled(key):
            raise refuse(f"this index of a {class_of(container).__name__}")
        is_whole = type(key) is slice and key.start is key.stop is None
        if type(container) is Listed and is_whole and key.step in (None, -1):
            return self.interpreter.gather(list, self.call(reversed, [container], {}) if key.step else container, [])
        if type(container) is Listed:
            return container.at(container.position(key))
        if type(container) is Sorted or type(container) is Counted:
            raise refuse("indexing a sorted array or a range")
        if type(container) is Array and not container.is_scalar and subscripts.is_basic(key):
            return subscripts.get_item(self.region, container, key)
        if type(container) in (tuple, list) and is_run_time(key) and is_integer(key):
            return self._selected_item(container, key)
        if type(container) is dict and is_run_time(key):
            raise refuse("a dictionary whose key changes", "use an array")
        return container[key]

    def _with_one_type(self, function: Callable[..., Any], container: Any, key: Any, *rest: Any) -> Any:
        if type(key) is not tuple:
            return self.for_each_option(function, [container, key, *rest], False)
        return self.for_each_option(lambda owner, *items: function(owner, items, *rest), [container, *key], False)

    def _selected_item(self, items: Sequence[Any], index: Any) -> Any:
        if type(items) is list and len(items) > _MOST_SELECTED:
            self.interpreter.make_changeable(items)
        if not items or len(items) > _MOST_SELECTED or not all(are_numbers(x) or type(x) is tuple for x in items):
            raise refuse(f"a {type(items).__name__} of objects at an index that changes", "use an array")
        region, name = self.region, type(items).__name__
        position, _ = subscripts.position_of(region, index, len(items), lambda *_: f"{name} index out of range")
        return self._switch(region.node_of(position), range(len(items)), items.__getitem__)

    def _switch(self, number: Node, cases: range, on: Callable[[int], Any]) -> Any:
        if len(cases) == 1:
            return on(cases[0])
        is_first = self.region.op(ops.EQUAL, number, cases[0])
        return self.interpreter.choose(is_first, lambda: on(cases[0]), lambda: self._switch(number, cases[1:], on))

    def set_item(self, container: Any, key: Any, value: Any) -> None:
        if self._meant(operator.setitem, container, key, value) is not NotImplemented:
            return None
        key = collapsed(key)
        if type(container) is Listed:
            return container.put(container.position(key, "list assignment index"), value)
        if type(container) is Rows:
            return container.put(key, collapsed(value))
        if type(container) is list:
            self.interpreter.before_change(container, is_run_time(key))
            return container.__setitem__(key, value)
        if is_array(container) and not (container.dtype.kind == "u" and type(value) is Variant):
            value = collapsed(value)  # an unsigned array refuses a negative number only if it is Python's
        if type(container) is Variant or Variant in map(type, key if type(key) is tuple else [key]):
            self._with_one_type(self.set_item, container, key, value)
        elif not is_array(container) or type(container) is Sorted or is_modelled(key) or is_modelled(value):
            raise refuse(f"this store in a {class_of(container).__name__}", "use an array")
        elif type(value) is Variant:
            self.for_each_option(self.set_item, [container, key, value], False)
        elif type(container) is Array and not container.is_scalar and subscripts.is_basic(key):
            subscripts.set_item(self.region, container, key, value)
        else:
            container[key] = value
        return None

    def get_attribute(self, owner: Any, name: str) -> Any:
        if type(owner) is Variant:
            is_pure = are_numbers(owner) and name in ("real", "imag")
            return self.for_each_option(self.get_attribute, [owner, name], is_pure)
        if name == "__class__":
            raise refuse("`__class__`", "use isinstance")
        if is_library(owner):
            return self.from_library(getattr(owner, name))
        if (found := self._meant(getattr, owner, name)) is not NotImplemented:
            return found
        is_container = type(owner) in (Listed, list, dict, set, tuple, Counted) or is_modelled(owner)
        if is_container:
            return Method(owner, name)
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

    def set_attribute(self, owner: Any, name: str, value: Any, is_in_loop: bool, is_sum: bool = False) -> None:
        if self._meant(setattr, owner, name, value) is NotImplemented:
            self.attributes.set(owner, name, value, is_in_loop, is_sum)

    def _call_method(self, owner: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        unbound = getattr(list if type(owner) is Listed else class_of(owner), name, None)
        if (found := by_meaning(self, unbound, [owner, *args], kwargs)) is not NotImplemented:
            return found
        if any(map(is_modelled, [owner, *args, *kwargs.values()])) and type(owner) not in (list, Listed):
            raise refuse(f"this call of `{class_of(owner).__name__}.{name}`")
        if type(owner) is list and name in ("append", "pop", "clear", "extend", "reverse"):
            self.interpreter.before_change(owner, name == "pop" and any(map(is_run_time, args)))
        elif type(owner) is Listed and name == "extend" and type(args[0]) in (tuple, list):
            return next(filter(None, [owner.append(item) for item in args[0]]), None)  # type: ignore[func-returns-value]
        elif type(owner) is Listed and name in ("append", "pop", "clear"):
            return getattr(owner, name)(*(collapsed(args) if name == "pop" else args))
        elif type(owner) in (Listed, Weak) and not args and has_formula(unbound, 1):
            return self.interpreter.by_formula(unbound, owner)
        elif not (is_array(owner) or type(owner) is Number) and (
            name not in _SEQUENCE_METHODS or type(owner) in (Listed, Counted) or any(map(is_run_time, args))
        ):
            raise refuse(f"`.{name}` of a {'list' if type(owner) is Listed else type(owner).__name__}", "use arrays")
        if name == "item" and not args and is_run_time(owner):
            return self.call(type(owner.dtype.type().item()), [owner], {})
        if is_array(owner) and Variant in map(type, args := _collapsed_among([owner, *args])[1:]):
            return self.for_each_option(lambda *given: self._call_method(owner, name, list(given), kwargs), args, False)
        return getattr(owner, name)(*args, **kwargs)

    def call(self, callee: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if type(callee) is Method:
            return self._call_method(*callee, args, kwargs)
        if type(callee) is BoundMethod:
            return self.call(callee._run, args, kwargs)
        if type(callee) is functools.partial:
            return self.call(callee.func, [*callee.args, *args], callee.keywords | kwargs)
        target, source = self.trace.capture.target_of(callee)
        if (found := by_meaning(self, target, args, kwargs)) is not NotImplemented:
            self.trace.script.require(Test.EQUAL if _is_bound(target) else Test.SAME, source, target)
            return found
        if type(callee) is types.FunctionType and (is_library(callee) or self.trace.capture.is_traced(callee)):
            return self.interpreter.call(callee, args, kwargs)
        if self.trace.capture.enters(target):
            return callee(*args, **kwargs)
        if own := self._own_meaning(target, args, kwargs):
            self.trace.script.require_same(source, target)
            return own()
        if any(target is inspector for inspector in _INSPECTORS):
            raise refuse(target.__name__)
        is_integer_type = isinstance(target, type) and issubclass(target, np.integer)
        if not is_integer_type and not any(target is known for known in (isinstance, tuple, list)):
            args = _collapsed_among(args)
        if Variant in map(type, args):
            is_pure = are_numbers(*args) and isinstance(target, np.ufunc) and target.nout == 1
            return self.for_each_option(lambda *given: self.call(callee, list(given), kwargs), args, is_pure)
        if args and type(args[0]) is Listed and isinstance(target, np.ufunc | type(np.sum)):
            args = [args[0].as_array(), *args[1:]]
        if modelled := next(filter(is_modelled, [*args, *kwargs.values()]), None):
            raise refuse(f"{getattr(target, '__name__', 'this call')} of a {modelled.kind.__name__}")
        if any(type(arg) in (Listed, Counted, Sorted) for arg in args):
            raise refuse(f"{getattr(target, '__name__', 'a call')} of a changing list, a range or a sorted array")
        if target is np.ndarray or (isinstance(target, type) and issubclass(target, np.generic)):
            args = [as_word(self.region, x) if target is np.uint64 else x for x in args]
            return self.trace.call(target, tuple(args), kwargs)
        if target is callee and not any(target is harmless for harmless in _HARMLESS):
            raise refuse(getattr(target, "__name__", "this call"))
        if len(args) == 1 and type(args[0]) is Number and target in (int, float, complex):
            return self.trace.numbers.derive(target, *args)
        return callee(*args, **kwargs)

    def _own_meaning(self, target: Any, args: list[Any], kwargs: dict[str, Any]) -> Callable[[], Any] | None:
        """Gives what traces this call, if a region has a way of its own to do so."""
        region, first = self.region, args[0] if args else None
        is_sequence = any(
            type(x) in (Counted, Listed, range) or is_modelled(x) or (is_array(x) and x.ndim) for x in args
        )
        if (maker := maker_of(target)) and (is_sequence or target not in (enumerate, zip, reversed)):
            return lambda: maker(region, *collapsed(args), **kwargs)
        if not isinstance(target, type | types.BuiltinFunctionType | type(np.sum)):
            return None
        if target is len and (sequence := counted(region, first)):
            return lambda: self.trace.sizes.shown(sequence.count)
        if target in (np.array, np.asarray) and type(first) is Listed and kwargs.keys() <= {"dtype"}:
            return lambda: first.as_array(*args[1:], **kwargs)
        if target in (sum, min, max, any, all, list) and not kwargs and (len(args) == 1 or target is sum) and args:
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
        build, counts = numbers.FUNCTIONS.get(target, (None, ()))
        return functools.partial(self._on_numbers, build, *args) if build and len(args) in counts else None

    def _on_numbers(self, build: Callable[..., Any], *args: Any) -> Any:
        if Variant in map(type, args):
            return self.for_each_option(functools.partial(self._on_numbers, build), args, True)
        return build(self.region, *args)

    def _better(self, beats: Any, best: Any, other: Any) -> Any:
        truth = self.truth(self.operate(beats, other, best))
        return selected(self.region, truth, other, best) if isinstance(truth, Node) else other if truth else best


_IN_PLACE = {getattr(operator, f"i{f.__name__.rstrip('_')}", None): f for f in numbers.OPERATORS}
