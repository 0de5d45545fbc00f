"""Gives tuples, named tuples and ranges their items and comparisons, and all modelled values their classes."""

from __future__ import annotations

import inspect
import operator
from functools import partial
from typing import Any, cast

from ...codegen.graph import ops
from ...codegen.graph.nodes import Node
from ...lib import machine
from ...numpy_api.operands import is_array
from ..composites import Composite, Held, Recipe, apart, class_of, is_modelled, is_named_tuple, parts_of_tuple
from ..meanings import Tracer, means, means_any
from ..scalars import Exit, Variant, dtype_of, is_integer, kind_of, nodes_of, options_of, refuse
from ..sequences import Counted, counted
from ..subscripts import position_of

_ORDERS = (operator.lt, operator.le, operator.gt, operator.ge)


def _is_tuple(value: Any) -> bool:
    return type(value) is tuple or is_named_tuple(value)


def _as_bool(tracer: Tracer, value: Any) -> Any:
    return tracer.region.truth(truth) if isinstance(truth := tracer.truth(value), Node) else truth


def _is_nan(tracer: Tracer, value: Any) -> Node:
    region = tracer.region
    found = region.graph.const(False, dtype_of(bool))
    for node in nodes_of(region, value) if dtype_of(value.__class__).kind in "fc" else ():
        found = region.op(ops.BITWISE_OR, found, region.op(ops.NOT_EQUAL, node, node))
    return found


@means(machine.same)
def same(tracer: Tracer, a: Any, b: Any, has_no_nan: bool = False) -> Any:
    if Variant in (type(a), type(b)):
        is_pure = all(kind_of(option) for value in (a, b) for option in options_of(value))
        return tracer.for_each_option(partial(same, tracer, has_no_nan=has_no_nan), [a, b], is_pure)
    if _is_tuple(a) and _is_tuple(b):
        return _are_equal(tracer, parts_of_tuple(a), parts_of_tuple(b), has_no_nan)
    if kind_of(a) and kind_of(b):
        region = tracer.region
        if not has_no_nan:
            region.require(region.op(ops.INVERT, region.op(ops.BITWISE_AND, _is_nan(tracer, a), _is_nan(tracer, b))))
    elif Held in (type(a), type(b)):
        raise refuse("comparing an object of Python's")
    elif a is b:
        return True
    elif any(is_array(x) and not x.is_scalar for x in (a, b)):
        raise Exit
    elif kind_of(a) or kind_of(b) or _is_tuple(a) or _is_tuple(b):
        return False
    return _as_bool(tracer, tracer.operate(operator.eq, a, b))


def _are_equal(tracer: Tracer, ours: Any, theirs: Any, has_no_nan: bool) -> Any:
    if len(ours) != len(theirs) or not ours:
        return len(ours) == len(theirs)
    first = same(tracer, ours[0], theirs[0], has_no_nan)
    return tracer.choose(
        tracer.truth(first), partial(_are_equal, tracer, ours[1:], theirs[1:], has_no_nan), lambda: False
    )


def _in_order(tracer: Tracer, test: Any, ours: Any, theirs: Any) -> Any:
    """Compares the first items that differ. The library has seen to it that its own tuples have no NaN."""
    if not (ours and theirs):
        return test(len(ours), len(theirs))
    is_tie = tracer.truth(same(tracer, ours[0], theirs[0], tracer.region.is_trusting))

    def by_first() -> Any:
        found = tracer.operate(test, ours[0], theirs[0])
        return _as_bool(tracer, found) if tracer.region.is_trusting else found

    return tracer.choose(is_tie, partial(_in_order, tracer, test, ours[1:], theirs[1:]), by_first)


def _compare(test: Any, tracer: Tracer, a: Any, b: Any) -> Any:
    if not (_is_tuple(a) and _is_tuple(b)) or any(_overrides(class_of(x), f"__{test.__name__}__") for x in (a, b)):
        return NotImplemented
    if test in _ORDERS:
        return _in_order(tracer, test, parts_of_tuple(a), parts_of_tuple(b))
    return tracer.operate(operator.xor, same(tracer, a, b), test is operator.ne)


def _overrides(kind: type, name: str) -> bool:
    return getattr(kind, name) is not getattr(tuple, name)


for _test in (*_ORDERS, operator.eq, operator.ne):
    means(_test)(partial(_compare, _test))


@means(machine.refuse_nan)
def _refuse_nan(tracer: Tracer, key: Any) -> None:
    if type(key) is Variant:
        tracer.for_each_option(partial(_refuse_nan, tracer), [key], False)
    elif _is_tuple(key):
        for item in parts_of_tuple(key):
            _refuse_nan(tracer, item)
    elif kind_of(key):
        tracer.region.require(tracer.region.op(ops.INVERT, _is_nan(tracer, key)))
    elif class_of(key) is set:  # sets are only partly ordered
        raise Exit


# Named tuples


def _is_plain_named_tuple(kind: Any) -> bool:
    is_named = type(kind) is type and issubclass(kind, tuple) and hasattr(kind, "_fields")
    return (
        is_named
        and "_fields" in vars(next(x for x in kind.__mro__ if "__new__" in vars(x)))
        and not kind.__dictoffset__
    )


@means_any(_is_plain_named_tuple)
def _named_tuple(tracer: Tracer, kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    defaults = {name: value for name, value in kind._field_defaults.items() if name not in kwargs}
    given = kind(*args, **kwargs)
    parts = [tracer.region.trace.capture.enter_fixed(x) if any(x is d for d in defaults.values()) else x for x in given]
    return Composite(tracer.region, Recipe(kind), tuple(parts))


@means(getattr)
def _member(tracer: Tracer, owner: Any, name: str) -> Any:
    if type(owner) is not Composite or not is_named_tuple(owner):
        return NotImplemented
    if name in (fields := cast(Any, owner.kind)._fields):
        return owner.parts[fields.index(name)]
    if name == "_replace":
        return partial(_replacing, owner)
    found, kind = inspect.getattr_static(owner.kind, name, None), tracer.region.trace.capture.enter_fixed(owner.kind)
    if isinstance(found, property):
        return tracer.call(getattr(kind, name).fget, [owner], {})
    return partial(getattr(kind, name), owner) if inspect.isfunction(found) else NotImplemented


def _replacing(owner: Any) -> None:
    """Stands for the method `_replace`."""


@means(_replacing)
def _replace(tracer: Tracer, owner: Any, /, **changes: Any) -> Any:
    return Composite(tracer.region, owner.recipe, tuple(owner.kind(*owner.parts)._replace(**changes)))


@means(operator.getitem)
def _item(tracer: Tracer, owner: Any, key: Any) -> Any:
    if type(owner) is Composite and is_named_tuple(owner):
        return tracer.get_item(owner.parts, key)
    is_range = class_of(owner) is range or (type(owner) is Counted and not owner.is_iterator)
    if not is_range or not is_integer(key) or not (sequence := counted(tracer.region, owner)):
        return NotImplemented
    return sequence.item(
        position_of(tracer.region, key, sequence.count, lambda *_: "range object index out of range")[0]
    )


@means(len)
def _length_of(tracer: Tracer, value: Any, /) -> Any:
    return len(value.parts) if type(value) is Composite and is_named_tuple(value) else NotImplemented


@means(tuple)
def _as_tuple(tracer: Tracer, value: Any, /) -> Any:
    if is_named_tuple(value):
        return parts_of_tuple(value)
    sequence = counted(tracer.region, value) if type(value) is Counted or is_modelled(value) else None
    if not sequence or tracer.region.is_local(sequence.count):
        return NotImplemented
    return tuple(map(sequence.item, range(int(sequence.count))))


@means(operator.contains)
def _is_in_range(tracer: Tracer, values: Any, item: Any) -> Any:
    if (
        not (split := apart(values))
        or split[0].kind is not range
        or not is_integer(item)
        or type(split[1][2]) is not int
    ):
        return NotImplemented
    (start, stop, step), number = split[1], tracer.call(int, [item], {})
    tests: list[Any] = (
        [(operator.le, start, number), (operator.lt, number, stop)]
        if step > 0
        else [(operator.ge, start, number), (operator.gt, number, stop)]
    )
    tests += [(operator.eq, *(tracer.operate(operator.mod, x, step) for x in (start, number)))]
    first, second, third = (_as_bool(tracer, tracer.operate(*test)) for test in tests)
    return tracer.operate(operator.and_, tracer.operate(operator.and_, first, second), third)


@means(getattr)
def _end_of(tracer: Tracer, owner: Any, name: str) -> Any:
    names = ("start", "stop", "step")
    if name in names and (split := apart(owner)) and split[0].kind in (range, slice):
        return split[1][names.index(name)]
    return NotImplemented


# Classes


@means(isinstance)
def _is_instance(tracer: Tracer, value: Any, classes: Any, /) -> Any:
    if not is_modelled(value) and type(value) is not Counted:
        return NotImplemented
    kind = class_of(value) if is_modelled(value) else value.made_by[0] if value.made_by else zip
    return tracer.region.trace.capture.enter_fixed(issubclass)(kind, classes)


@means(type)
def _type_of(tracer: Tracer, value: Any, /) -> Any:
    if type(value) is Variant or type(value) is Counted:
        return NotImplemented
    kind = class_of(value)
    return (
        tracer.region.trace.capture.enter_fixed(kind)
        if is_modelled(value) or tracer.region.is_trusting
        else NotImplemented
    )
