"""Holds the few rules that take or make structured arrays. NumPy itself does all else that is done to one."""

import operator
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..codegen.graph.dtypes import DType
from ..codegen.graph.strided import Strided
from ..errors import Untraceable
from ..trace.array import Array, method
from ..trace.memory import component, is_record, is_supported
from ..trace.number import is_scalar, pin_all
from ..trace.records import Recarray, Row, field_of, has_fields, record_in, units_of
from ..trace.trace import Trace
from .creation import empty
from .operands import as_shape, assign, copy_of, is_array
from .registry import RULES, Rule


def field_name(dtype: DType, key: Any, is_row: bool) -> str | None:
    """Gives the name of the field that the key picks, if it picks one. Only a row takes a field's number."""
    names = dtype.names or ()
    if is_row and type(key) is int:
        return names[key]
    return key if type(key) is str and key in names else None


def usable_field(records: Array, name: str) -> Array:
    field = field_of(records, name)
    if not (is_supported(field.dtype) or is_record(field.dtype)):
        raise Untraceable(f"the field `{name}` holds {field.dtype}, and jitk has no arrays of that", "use numbers")
    return field


def stores_for(target: Array, value: Any) -> Iterator[tuple[Array, Any]]:
    """Takes `target[...] = value` apart into assignments to arrays of numbers, in NumPy's order."""
    names, value = target.dtype.names, record_in(value) if type(value) is Row else value
    if names is None:
        yield target, value
    elif has_fields(value) and value.dtype == target.dtype and value.storage.dtype == target.storage.dtype:
        for name in names:  # any gaps between them may be another view's fields
            yield units_of(field_of(target, name)), units_of(field_of(value, name))
    elif type(value) is tuple and len(value) == len(names):
        for name, item in zip(names, value, strict=True):
            yield from stores_for(usable_field(target, name), item)
    elif is_scalar(value) or (is_array(value) and value.is_scalar):
        for name in names:
            yield from stores_for(usable_field(target, name), value)
    else:
        raise Untraceable("jitk assigns to records only a tuple, a number, or records of the same dtype")


def _view(trace: Trace, records: Any, key: Any) -> tuple[Array, bool]:
    """Gives the view that the key picks, and whether NumPy would give its one element instead."""
    is_row, key = type(records) is Row, key if type(records) is not Row else pin_all(key)
    array = record_in(records) if is_row else records
    if not has_fields(array):
        raise Untraceable("an operand is a structured array")
    if name := field_name(array.dtype, key, is_row):
        field = usable_field(array, name)
        return field, is_row and not field.ndim
    entries = key if type(key) is tuple else (key,)
    is_integer = [is_scalar(entry) and np.dtype(entry.__class__).kind in "iu" for entry in entries]
    if is_row or not all(
        x or type(y) is slice or y is None or y is ... for x, y in zip(is_integer, entries, strict=True)
    ):
        raise Untraceable("jitk indexes records only by a field's name, by integers and by slices")
    has_dots = any(entry is ... for entry in entries)
    view = RULES[operator.getitem].build(trace, array, entries if has_dots else (*entries, ...))
    return view, all(is_integer) and not view.ndim


def _getitem(trace: Trace, records: Any, key: Any) -> Any:
    view, is_element = _view(trace, records, key)
    return view if not is_element else Row(view) if has_fields(view) else copy_of(view, is_scalar=True)


def _setitem(trace: Trace, records: Any, key: Any, value: Any) -> None:
    target, is_element = _view(trace, records, key)
    if is_element and is_array(value) and value.ndim:
        raise ValueError("NumPy may refuse this, or warn")
    stores = [(field, _as_it_is_now(item)) for field, item in stores_for(target, value)]
    for field, item in stores:
        RULES[operator.setitem].build(trace, field, ... if field.ndim else (), item)


def _as_it_is_now(value: Any) -> Any:
    return copy_of(value) if is_array(value) and not value.is_scalar else value


def _allocated(trace: Trace, shape: Any, dtype: DType, kind: type[Array] = Array) -> Array:
    if trace.tape or not trace.runner.is_on_cpu or kind is Recarray:
        raise Untraceable("jitk makes only plain structured arrays, on the CPU and outside transforms")
    unit = component(dtype)
    units = empty(trace, (*shape, dtype.itemsize // unit.itemsize), unit)
    storage = units.storage
    storage.owner = storage.owner._replace(shape=shape, dtype=dtype, strides=storage.owner.strides[:-1])
    return Array(trace, storage, Strided(shape, units.layout.strides[:-1]), dtype, is_owner=True)


def _blank(is_cleared: bool, trace: Trace, shape: Any, dtype: Any) -> Array:
    records = _allocated(trace, as_shape(shape), np.dtype(pin_all(dtype)))
    if is_cleared:
        assign(units_of(records), records.storage.dtype.type(0))
    return records


def _like(model: Any, trace: Trace) -> Array:
    if not has_fields(model) or not (model.ndim < 2 or model.is_contiguous("C")):
        raise Untraceable("jitk makes structured arrays only in C order")
    return _allocated(trace, model.layout.shape, model.dtype, type(model))


def _blank_like(is_cleared: bool, trace: Trace, model: Any) -> Array:
    records = _like(model, trace)
    if is_cleared:
        assign(units_of(records), records.storage.dtype.type(0))
    return records


def _copy(trace: Trace, model: Any) -> Array:
    copy = _like(model, trace)
    if copy.storage.dtype != model.storage.dtype:
        raise Untraceable("the array is not aligned")
    assign(units_of(copy), units_of(model))
    return copy


def _itself(trace: Trace, records: Any) -> Array:
    if type(records) is not Array:
        raise Untraceable("jitk does not compile it")
    return records


_MAKERS = {np.zeros: Rule(partial(_blank, True), True), np.empty: Rule(partial(_blank, False), True)}
_RULES: dict[Any, Rule] = {
    operator.getitem: Rule(_getitem),
    operator.setitem: Rule(_setitem),
    np.zeros_like: Rule(partial(_blank_like, True)),
    np.empty_like: Rule(partial(_blank_like, False)),
    np.copy: Rule(_copy),
    method("copy"): Rule(_copy),
    np.asarray: Rule(_itself),
}


def rule_on_records(function: Any) -> Rule | None:
    """Gives the rule for a call that has a structured array or a row among its arguments."""
    return next((rule for known, rule in _RULES.items() if known is function), None)


def rule_making_records(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Rule | None:
    """Gives the rule for `np.zeros` or `np.empty`, if the call asks for a structured dtype."""
    if function is not np.zeros and function is not np.empty:
        return None
    dtype = args[1] if args[1:] else kwargs.get("dtype")
    try:
        return _MAKERS[function] if isinstance(dtype, np.dtype | list | str) and is_record(np.dtype(dtype)) else None
    except (TypeError, ValueError):
        return None
