"""Defines the stand-ins for what NumPy gives a class of its own among structured arrays: rows, and a `recarray`.

Any other structured array is an `Array` with that dtype. No rule reads its elements, and its fields are views of it.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..codegen.graph.dtypes import DType
from ..codegen.graph.strided import Strided, dense_strides
from .array import Array
from .unmodelled import Part, real_for

ROWS = (np.void, np.record)


def has_fields(value: Any) -> bool:
    """Says whether it stands for a structured array."""
    return issubclass(type(value), Array) and value.dtype.names is not None


def field_of(records: Array, name: str) -> Array:
    """Gives a view of one field. That of a sub-array has more axes."""
    assert records.dtype.fields
    (dtype, offset, *_), unit, at = records.dtype.fields[name], records.storage.dtype.itemsize, records.layout
    steps = tuple(step * dtype.base.itemsize // unit for step in dense_strides(dtype.shape))
    return records.viewed(Strided(at.shape + dtype.shape, at.strides + steps, at.offset + offset // unit), dtype.base)


def units_of(array: Array) -> Array:
    """Gives a view of the array's memory as it is, with one more axis for the units of an element."""
    unit, at = array.storage.dtype, array.layout
    return array.viewed(Strided((*at.shape, array.dtype.itemsize // unit.itemsize), (*at.strides, 1), at.offset), unit)


def is_field_attribute(kind: type, dtype: DType, name: str) -> bool:
    """Says whether an object of this class gives a field for this attribute. Those of the class itself come first."""
    return kind in (np.recarray, np.record) and name in (dtype.names or ()) and not hasattr(kind, name)


class Recarray(Array):
    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.recarray

    def viewed(self, layout: Strided, dtype: DType | None = None, is_writeable: bool = True) -> Array:
        view = super().viewed(layout, dtype, is_writeable)
        if view.dtype.names is None:
            return view
        return Recarray(
            self.tracer, self.storage, layout, np.dtype((np.record, view.dtype)), False, False, view.is_writeable
        )

    def __getattr__(self, name: str) -> Any:
        return self[name] if is_field_attribute(np.recarray, self.dtype, name) else super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if hasattr(Array, name):
            object.__setattr__(self, name, value)
        elif is_field_attribute(np.recarray, self.dtype, name):
            self[name] = value
        else:
            setattr(real_for(self.tracer, self, name), name, self.tracer.capture.leave(value))


class Row(Part):
    """Stands for one row outside a loop. It is a view, as the array without axes that it holds is."""

    __slots__ = ()

    def __init__(self, record: Array) -> None:
        super().__init__(record.tracer, record, operator.itemgetter(()), record.dtype.type)

    def __getitem__(self, key: Any) -> Any:
        return self._trace.call(operator.getitem, (self, key), {})

    def __setitem__(self, key: Any, value: Any) -> None:
        self._trace.call(operator.setitem, (self, key, value), {})

    def __getattr__(self, name: str) -> Any:
        if name == "dtype":
            return self._owner.dtype
        return self[name] if is_field_attribute(self._kind, self._owner.dtype, name) else super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in Part.__slots__:
            object.__setattr__(self, name, value)
        elif is_field_attribute(self._kind, self._owner.dtype, name):
            self[name] = value
        else:
            setattr(real_for(self._trace, self, name), name, self._trace.capture.leave(value))

    def __len__(self) -> int:
        return len(self._owner.dtype.names)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, self._owner.dtype.names)

    def __bool__(self) -> bool:
        return bool(real_for(self._trace, self, "__bool__"))

    def __eq__(self, other: object) -> Any:
        return self._trace.call(operator.eq, (self, other), {})

    def __ne__(self, other: object) -> Any:
        return self._trace.call(operator.ne, (self, other), {})

    __hash__ = Part.__hash__


def record_in(row: Row) -> Array:
    return row._owner  # type: ignore[no-any-return]
