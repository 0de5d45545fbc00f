"""Traces the fields and rows of structured arrays within a region."""

from __future__ import annotations

import operator
from typing import Any

from ...numpy_api.operands import is_array
from ...numpy_api.records import field_name, stores_for, usable_field
from ...trace.array import Array
from ...trace.number import pin_all
from ...trace.records import has_fields, is_field_attribute
from .. import subscripts
from ..composites import class_of
from ..meanings import Tracer, means
from ..rows import record_of
from ..scalars import Variant, is_run_time, refuse
from ..variants import collapsed


def _records_in(value: Any) -> Array | None:
    return value if has_fields(value) else record_of(value)


def _field(owner: Any, key: Any) -> Array | None:
    """Gives the view of the field that the key picks from a structured array or a row, if it picks one."""
    if (records := _records_in(owner)) is None or is_run_time(key):
        return None
    name = field_name(records.dtype, key if records is owner else pin_all(key), records is not owner)
    return None if name is None else usable_field(records, name)


@means(operator.getitem)
def _get(tracer: Tracer, owner: Any, key: Any) -> Any:
    if (field := _field(owner, key)) is not None:
        return field if has_fields(owner) or field.ndim else subscripts.get_item(tracer.region, field, ())
    if has_fields(owner) and subscripts.is_basic(key):
        return subscripts.get_item(tracer.region, owner, key)
    return NotImplemented


@means(operator.setitem)
def _set(tracer: Tracer, owner: Any, key: Any, value: Any) -> Any:
    key = collapsed(key)
    if _records_in(owner) is None:
        return NotImplemented
    if type(value) is Variant and any(_records_in(x) is not None or type(x) is tuple for x in value.options):
        return tracer.for_each_option(tracer.set_item, [owner, key, value], False)
    if (target := _field(owner, key)) is None:
        if not (has_fields(owner) and subscripts.is_basic(key)):
            raise refuse("this store in a structured array", "index it by a field's name, integers or slices")
        target = _records_in(subscripts.get_item(tracer.region, owner, key))
    assert target is not None
    stores = list(stores_for(target, _with_records(value)))
    if len(stores) > 1:  # all is read before anything is written
        stores = [(field, item.copy() if is_array(item) and item.ndim else item) for field, item in stores]
    for field, item in stores:
        tracer.set_item(field, ... if field.ndim else (), item)
    return None


def _with_records(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_with_records, value))
    return value if (record := record_of(value)) is None else record


def _is_field(owner: Any, name: str) -> bool:
    records = _records_in(owner)
    return records is not None and is_field_attribute(class_of(owner), records.dtype, name)


@means(getattr)
def _get_attribute(tracer: Tracer, owner: Any, name: str) -> Any:
    if _is_field(owner, name):
        return _get(tracer, owner, name)
    if (record := record_of(owner)) is None or callable(getattr(class_of(owner), name, None)):
        return NotImplemented
    if name not in ("dtype", "itemsize", "ndim", "shape", "size"):
        raise refuse(f"`.{name}` of a row", "index it by the field's name")
    return getattr(record, name)


@means(setattr)
def _set_attribute(tracer: Tracer, owner: Any, name: str, value: Any) -> Any:
    if type(owner) is Variant and all(_is_field(option, name) for option in owner.options):
        return tracer.for_each_option(tracer.set_item, [owner, name, value], False)
    return _set(tracer, owner, name, value) if _is_field(owner, name) else NotImplemented


@means(len)
def _count_fields(tracer: Tracer, row: Any) -> Any:
    return NotImplemented if (record := record_of(row)) is None else len(record.dtype.names or ())
