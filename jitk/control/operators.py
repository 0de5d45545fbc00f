"""Traces operators, truth and indexing within a region. What has no meaning there goes to the usual rules."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, cast

import numpy as np

from ..codegen.graph import ops
from ..codegen.graph.nodes import Node
from ..codegen.graph.sizes import Size
from ..conditions.kinds import FLAGGED
from ..conditions.settings import met_by
from ..lib import iterators, tables
from ..numpy_api.operands import is_array
from ..numpy_api.sorting import Sorted, unless_put_off
from ..scoped import temporarily
from ..trace.array import Array
from ..trace.number import Number
from . import numbers, subscripts
from .composites import Container, Held, class_of, is_modelled, is_named_tuple, parts_of_tuple
from .containers import Listed
from .forms import are_numbers
from .meanings import Tracer, by_meaning
from .scalars import Exit, Variant, is_integer, is_run_time, kind_of, options_of, refuse
from .sequences import Counted
from .stacking import Rows
from .strings import is_text, unless_short
from .variants import Variants, collapsed
from .words import as_word

MOST_SELECTED = 16  # items of a container of Python's, among which branches choose
_IN_PLACE = {getattr(operator, f"i{f.__name__.rstrip('_')}", None): f for f in numbers.OPERATORS}


def varies(value: Any) -> bool:
    """Says whether a value, or an item in it, is known only at run time."""
    if type(value) in (tuple, list, slice):
        return any(map(varies, (value.start, value.stop, value.step) if type(value) is slice else value))
    return is_run_time(value) or is_modelled(value) or type(value) is Counted


class Operators(Variants):
    def meant(self, target: Any, /, *args: Any, **kwargs: Any) -> Any:
        return by_meaning(cast(Tracer, self), target, args, kwargs)

    def made(self, container: Any) -> Any:
        return self.interpreter.made(container) if type(container) in (list, dict) else container

    def by_model(self, owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Traces the function of `jitk.lib` that stands for a method."""
        if type(method := getattr(getattr(owner, "model", None), name, None)) is not FunctionType:
            raise refuse(f"`{class_of(owner).__name__}.{name}`")
        return self.interpreter.call(method, [owner, *args], kwargs)

    def to_change(self, container: Any, *keys: Any) -> Any:
        """Gives a container that is about to change: one of Python's only if Python itself can do that now."""
        is_simple = self.interpreter.may_change_now(container) and not varies(keys)
        return container if is_simple else self.heap.promoted(container)

    def as_iterable(self, value: Any) -> Any:
        if is_text(value):
            return unless_short(self.region, value)
        return parts_of_tuple(value) if is_named_tuple(value) else self.heap.unless_copied(value)

    # Truth

    def length(self, value: Any) -> Any:
        return self.region.integer(value.length()) if isinstance(value, Listed) else self.by_model(value, "__len__")

    def truth(self, value: Any) -> Node | bool:
        value = self.as_iterable(value) if is_text(value) and type(value) not in (str, bytes) else value
        if is_modelled(value := self.heap.unless_copied(value)):
            if (found := self.meant(bool, value)) is not NotImplemented:
                return self.truth(found)
            if type(value) is Held:
                raise refuse("the truth of an object of Python's", "use bool()")
            has_length = hasattr(value.kind, "__len__")
            return self.truth(cast(Tracer, self).call(len, [value], {})) if has_length else True
        if type(value) is Variant:
            is_pure = not any(map(is_modelled, value.options))
            return self.truth(self.for_each_option(lambda x: self.as_bool(self.truth(x)), [value], is_pure))
        if type(value) is Counted:
            return value.is_iterator or self.truth(self.region.integer(value.count))
        if not is_array(value):
            return bool(value)
        if value.layout.size != 1:
            raise Exit
        node = numbers.truth_of(self.region, value if not value.ndim else value.reshape(()))
        return bool(node.value) if node.op is ops.CONST else node

    def as_bool(self, truth: Node | bool) -> Any:
        return self.region.truth(truth) if isinstance(truth, Node) else truth

    def _negated(self, value: Any, is_negated: bool = True) -> Any:
        return self.operate(operator.xor, self.as_bool(self.truth(value)), is_negated)

    # Operators

    def checked(self, function: Any, *args: Any) -> Any:
        """Traces an operator as in the user's own code, where nothing is trusted."""
        with temporarily(self.region, "is_trusting", False):
            return self.operate(function, *args)

    def operate(self, function: Any, *args: Any) -> Any:
        if any(type(arg) is Variant for arg in args):
            return self._on_variants(function, args)
        if function in (operator.is_, operator.is_not):
            return self._negated(self._is_identical(*args), function is operator.is_not)
        args = tuple(map(self.heap.unless_copied, args))
        if (found := self.meant(function, *args)) is not NotImplemented:
            return found
        if any(is_modelled(arg) or self.heap.is_static(arg) for arg in args):
            return self._on_containers(function, args)
        if any(type(arg) is Sorted and unless_put_off(arg, True) is not arg for arg in args):
            plain = [unless_put_off(arg, is_brief=True) for arg in args]
            return args[0] if (found := self.operate(function, *plain)) is plain[0] else found
        if any(type(arg) in (Counted, Sorted) for arg in args):
            raise refuse("this operator on a range or a sorted array")
        function = _IN_PLACE.get(function, function) if kind_of(args[0]) else function
        if not any(map(is_run_time, args)):
            return self._on_constants(function, args)
        if any(arg is None for arg in args) and function not in (operator.eq, operator.ne):
            raise Exit
        if not all(map(kind_of, args)):
            is_unlike = any(arg is None or type(arg) in (str, bytes) for arg in args)
            return function is operator.ne if is_unlike and function in (operator.eq, operator.ne) else function(*args)
        if all(map(numbers.is_python, args)):
            return numbers.operate(self.region, function, *args)
        if np.uint64 in map(kind_of, args):
            args = tuple(as_word(self.region, arg) for arg in args)
        if np.int64 in map(kind_of, args):  # an extent stays the size that indices are checked against
            sizes: list[Any] = [x.as_size if type(x) is Number and x.__class__ is int else None for x in args]
            args = tuple(self.region.integer(n) if type(n) is Size else x for x, n in zip(args, sizes, strict=True))
        return self.trace.call(function, args, {})

    def _on_constants(self, function: Any, args: tuple[Any, ...]) -> Any:
        """Works it out now. If that meets a condition, Python is to do it, since the loop may never get there."""
        if any(type(arg) is Number for arg in args) or not any(isinstance(arg, np.generic) for arg in args):
            return function(*args)
        result, met = met_by(function, *args)
        if any(kind & FLAGGED for _, kind in met) and self.trace.runner.marker.is_on and not self.trace.tape:
            raise Exit
        return result

    def _on_variants(self, function: Any, args: tuple[Any, ...]) -> Any:
        arrays, merged = [arg for arg in args if is_array(arg) and not arg.is_scalar], collapsed(args)
        has_one_dtype = arrays and all(x.dtype == arrays[0].dtype for x in merged if is_array(x))
        if has_one_dtype and Variant not in map(type, merged):
            return self.operate(function, *merged)
        is_pure = not arrays and all(are_numbers(x) or x is None for arg in args for x in options_of(arg))
        is_pure |= function in (operator.is_, operator.is_not) and any(arg is None for arg in args)
        return self.for_each_option(functools.partial(self.operate, function), args, is_pure)

    def _on_containers(self, function: Any, args: tuple[Any, ...]) -> Any:
        first, is_equality = args[0], function in (operator.eq, operator.ne)
        if any(is_array(arg) and not arg.is_scalar for arg in args):
            as_array = functools.partial(cast(Tracer, self).call, self.trace.capture.enter_fixed(np.array))
            return function(*(as_array([x], {}) if isinstance(x, Listed) else self._plain(x) for x in args))
        if Held in map(type, args):
            raise refuse("this operator on an object of Python's")
        if any(arg is None for arg in args):
            if not is_equality:
                raise Exit
            return function is operator.ne
        if function in _IN_PLACE and self.heap.is_static(first):
            is_simple = type(first) is list and type(args[1]) in (list, tuple)
            first = self.to_change(first) if is_simple else self.heap.promoted(first)
        is_joining = function in (operator.add, operator.iadd) and type(first) is list and not is_modelled(args[1])
        if is_joining or not any(map(varies, (first, *args[1:]))):
            made = function(first, *args[1:])
            return made if made is first else self.made(made)
        first = self.heap.promoted(first)
        name = "__eq__" if is_equality else f"__{function.__name__.rstrip('_')}__"
        if function in _IN_PLACE and not hasattr(class_of(first), name):
            return self.operate(_IN_PLACE[function], first, *args[1:])
        if not is_modelled(first):
            raise refuse(f"this operator on a {class_of(args[-1]).__name__}")
        found = self.by_model(first, name, *args[1:])
        return self._negated(found) if function is operator.ne else found

    def _plain(self, value: Any) -> Any:
        if is_modelled(value):
            raise refuse(f"this operator on a {value.kind.__name__}")
        return value

    def _is_identical(self, a: Any, b: Any) -> Any:
        if Held in (type(a), type(b)):
            raise refuse("`is` on an object of Python's")
        for value in (a, b) if a is not None and b is not None else ():
            self.heap.by_value.note_identity_matters(value)
        if a is None or b is None or (a is b and (is_array(a) or isinstance(a, Container))):
            return a is b
        if isinstance(a, Container) and isinstance(b, Container) and a.cls is b.cls and a.cls.is_on_heap:
            return self.region.truth(self.region.op(ops.EQUAL, a.address, b.address))
        if isinstance(a, Container) or isinstance(b, Container) or object in (type(a), type(b)):
            return a is b  # containers that may meet have one class
        if any(varies(x) or (is_array(x) and self.region.is_pointed_to(x.storage)) for x in (a, b)):
            raise refuse("`is` on values that change")
        if type(a) is type(b) is tuple:  # a region takes them apart, and builds them anew
            raise refuse("`is` on tuples")
        return bool(self.trace.capture.enter_fixed(operator.is_)(a, b))

    def contains(self, container: Any, item: Any) -> Any:
        if type(container) is Variant:
            return self.for_each_option(self.contains, [container, item], False)
        container = container if is_text(container) else self.as_iterable(container)
        if (found := self.meant(operator.contains, container, item)) is not NotImplemented:
            return found
        if type(container) in (tuple, list, set, frozenset, dict) and (varies(item) or varies(tuple(container))):
            if type(container) in (tuple, frozenset) or len(container) <= MOST_SELECTED or not self.heap.can_promote:
                return self.interpreter.call(
                    tables.has, [tuple(container), item, type(container) not in (tuple, list)], {}
                )
            container = self.heap.promoted(container)
        if hasattr(getattr(container, "model", None) if is_modelled(container) else None, "__contains__"):
            return self.by_model(container, "__contains__", item)
        if (
            is_modelled(container)
            or type(container) in (Counted, range)
            or (is_array(container) and container.ndim == 1)
        ):
            return self.interpreter.call(iterators.has, [container, item], {})
        if varies(item) or is_array(container):
            raise refuse("`in` on this container")
        return item in container

    # Items

    def get_item(self, container: Any, key: Any) -> Any:
        if type(container) is Variant:
            return self.for_each_option(self.get_item, [container, key], False)
        if issubclass(class_of(container := self.heap.unless_copied(container)), dict):
            return self._value_at(container, key)
        key = collapsed(key)
        if Variant in map(type, key if type(key) is tuple else [key]):
            return self._with_one_type(self.get_item, container, key)
        if (found := self.meant(operator.getitem, container, key)) is not NotImplemented:
            return found
        if type(container) in (tuple, list) and varies(key):
            if (is_integer(key) or kind_of(key) is bool) and self._suits_branches(container):
                return self._selected_item(container, key)
            container = self.heap.table(container) if type(container) is tuple else self.heap.promoted(container)
        if isinstance(container, Listed) and type(key) is not slice:
            return container.at(self._position(container, key, "list index"))
        if is_modelled(container):
            return self.by_model(container, "__getitem__", key)
        if type(container) is Sorted:
            keys = key if type(key) is tuple else (key,)
            container = unless_put_off(container, is_brief=len(keys) == container.ndim and all(map(is_integer, keys)))
        if is_modelled(key) or type(container) is Sorted or type(container) is Counted:
            return self._by_array_of(container, key)
        if type(container) is Array and not container.is_scalar and subscripts.is_basic(key):
            return subscripts.get_item(self.region, container, key)
        return self.made(container[key]) if type(container) is list and type(key) is slice else container[key]

    def _by_array_of(self, array: Any, positions: Any) -> Any:
        if type(array) is not Array or not isinstance(positions, Listed):
            raise refuse(f"this index of a {class_of(array).__name__}")
        return self.get_item(array, self.meant(np.array, positions))

    def _value_at(self, mapping: Any, key: Any) -> Any:
        if not is_modelled(mapping) and not varies(key):
            return mapping[key]
        if type(mapping) is dict and self._suits_branches([*mapping.values()]):
            return self.interpreter.call(tables.looked_up, [tuple(mapping.items()), key], {})
        return self.by_model(self.heap.promoted(mapping), "__getitem__", key)

    def _suits_branches(self, items: Sequence[Any]) -> bool:
        """Says whether a few branches can choose among the items, with no container in memory."""
        is_plain = not any(self.heap.is_static(item) or is_text(item) for item in items)
        return 0 < len(items) <= MOST_SELECTED and is_plain

    def _position(self, items: Listed, index: Any, what: str) -> int:
        if not is_integer(index) and kind_of(index) is not bool:
            raise Exit
        length = 0 if self.region.is_trusting else items.length()
        return subscripts.position_of(self.region, index, length, lambda *_: f"{what} out of range")[0]

    def _with_one_type(self, function: Callable[..., Any], container: Any, key: Any, *rest: Any) -> Any:
        if type(key) is not tuple:
            return self.for_each_option(function, [container, key, *rest], False)
        return self.for_each_option(lambda owner, *items: function(owner, items, *rest), [container, *key], False)

    def _selected_item(self, items: Sequence[Any], index: Any) -> Any:
        region, name = self.region, type(items).__name__
        position, _ = subscripts.position_of(region, index, len(items), lambda *_: f"{name} index out of range")
        return self.switch(region.node_of(position), range(len(items)), items.__getitem__)

    def set_item(self, container: Any, key: Any, value: Any) -> None:
        if type(container) is Variant:
            return self.for_each_option(self.set_item, [container, key, value], False)  # type: ignore[no-any-return]
        if self.meant(operator.setitem, container, key, value) is not NotImplemented:
            return None
        if type(container) is Rows:
            return container.put(collapsed(key), collapsed(value))
        if self._is_field(container, key, value):
            self.heap.fields.assign(container, key % len(container) if type(key) is int else key, value)
            return None
        is_plain = type(key) is not slice or type(value) in (tuple, list)
        container = self.to_change(container, key) if is_plain else self.heap.promoted(container)
        if type(container) in (list, dict):
            return container.__setitem__(key, value)  # type: ignore[no-any-return]
        key = key if issubclass(class_of(container), dict) else collapsed(key)
        if is_array(container) and not (container.dtype.kind == "u" and type(value) is Variant):
            value = collapsed(value)  # an unsigned array refuses a negative number only if it is Python's
        if is_modelled(container) and not isinstance(container, Listed):
            self.by_model(container, "__setitem__", key, value)
        elif Variant in map(type, key if type(key) is tuple else [key]):
            self._with_one_type(self.set_item, container, key, value)
        elif isinstance(container, Listed):
            if type(key) is slice:
                return self.by_model(container, "__setitem__", key, value)  # type: ignore[no-any-return]
            container.put(self._position(container, key, "list assignment index"), value)
        else:
            self._set_elements(container, key, value)
        return None

    def _is_field(self, container: Any, key: Any, value: Any) -> bool:
        """Says whether a store replaces one known item on some paths only, so that the item can be a variable."""
        is_named = type(container) is dict and type(key) is str and key in container
        is_placed = type(container) is list and type(key) is int and -len(container) <= key < len(container)
        if not (is_named or (is_placed and is_array(value) and not value.is_scalar)):
            return False
        return not self.interpreter.may_change_now(container) and self.interpreter.may_assign_field(container)

    def _set_elements(self, array: Any, key: Any, value: Any) -> None:
        if is_array(array) and is_named_tuple(value):
            value = parts_of_tuple(value)
        key, value = (self.meant(np.array, x) if isinstance(x, Listed) else x for x in (key, value))
        array = unless_put_off(array, is_brief=True)
        if not is_array(array) or type(array) is Sorted or is_modelled(key) or is_modelled(value):
            raise refuse(f"this store in a {class_of(array).__name__}", "use an array")
        if type(value) is Variant:
            self.for_each_option(self.set_item, [array, key, value], False)
        elif type(array) is Array and not array.is_scalar and subscripts.is_basic(key):
            subscripts.set_item(self.region, array, key, value)
        else:
            array[key] = value

    def delete_item(self, container: Any, key: Any) -> None:
        if type(container) is Variant:
            self.for_each_option(self.delete_item, [container, key], False)
        elif type(container := self.to_change(container, key)) in (list, dict):
            del container[key]
        else:
            self.by_model(container, "__delitem__", key)
