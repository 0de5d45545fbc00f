"""Defines what a traced `DataArray` or `Dataset` consists of: variables with names, some of which are coordinates.

Names and dimensions are constants of a trace. Each replay finds the values of coordinates and attributes anew.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from ...capture.guardable import is_constant
from ...numpy_api.operands import is_array
from ...replay.records import Test
from ...trace.compound import Assembly
from ...trace.memory import is_supported
from ...trace.stages import Found
from ...trace.trace import Trace
from ..objects import Changeable, asked, entered, item_of, read, require
from . import parts
from .parts import DATA


class Attributes:
    """Holds the `attrs` of a variable or a dataset. Those of a real object are guarded only once they are needed."""

    def __init__(self, trace: Trace, items: dict[Any, Any] | None = None, real: Found | None = None) -> None:
        self.trace, self._items, self._real = trace, items, real
        self.is_outside = real is not None
        self.is_exposed = False  # the function has the dictionary, and may change it

    @property
    def items(self) -> dict[Any, Any]:
        """Gives the dictionary, in which a value is a `Found` or a stand-in."""
        if self._items is None:
            assert self._real
            real = asked(self.trace, dict, self._real)
            require(all(type(key) is str for key in real.value))
            self.trace.script.require_equal(self.trace.script.computed(list, real.source), list(real.value))
            self._items = {key: item_of(real, key) for key in real.value}
        return self._items

    def exposed(self) -> dict[Any, Any]:
        """Gives the dictionary that the function sees."""
        require(not self.trace.region)
        if not self.is_exposed:
            if self.is_outside:
                self._items = entered(self.trace, self._real, "attrs")
            else:
                self._items = {
                    key: entered(self.trace, x, key) if type(x) is Found else x for key, x in self.items.items()
                }
            self.is_exposed = True
        return self.items

    def replace(self, items: dict[Any, Any]) -> None:
        self._items, self.is_exposed = dict(items), True

    def assembled(self) -> Any:
        if self._items is None:
            return Assembly(dict, self._real)
        return self._items if self.is_exposed else dict(self._items)


class Variable:
    """Holds an array with the names of its dimensions. It is `array` if the call made it, and else that of `real`."""

    def __init__(self, trace: Trace, dims: tuple[Hashable, ...], attrs: Attributes, encoding: Found | None) -> None:
        self.trace, self.dims, self.attrs, self.encoding = trace, dims, attrs, encoding
        self.made: Any = None
        self.real: Real | None = None
        self._whole: Found | Assembly | None = None  # one object for all that share it, while its attributes stay

    @classmethod
    def given(cls, trace: Trace, variable: Found, index: Found | None, name: str) -> Variable:
        own = cls(
            trace, variable.value.dims, Attributes(trace, real=read(variable, "attrs")), read(variable, "encoding")
        )
        own.real, own._whole = Real(trace, variable, index, name), variable
        return own

    @property
    def index(self) -> Found | None:
        return self.real.index if self.real else None

    @property
    def is_numeric(self) -> bool:
        dtype = self.real.variable.value.dtype if self.real else self.made.dtype
        return isinstance(dtype, np.dtype) and is_supported(dtype) and dtype.kind != "c" and dtype.char != "e"

    @property
    def array(self) -> Any:
        require(self.is_numeric)
        return self.real.array if self.real else self.made

    @property
    def is_pending(self) -> bool:
        return is_array(self.made) and self.made.storage.memory is None

    def extent(self, dim: Hashable) -> Any:
        if self.real and "array" not in vars(self.real):
            return entered(self.trace, asked(self.trace, _extent_of, self.real.variable, dim), str(dim))
        return self.array.shape[self.dims.index(dim)]

    def with_array(self, dims: tuple[Hashable, ...], array: Any) -> Variable:
        """Gives a variable with the same attributes and encoding."""
        made = Variable(self.trace, dims, Attributes(self.trace, dict(self.attrs.items)), self.encoding)
        made.made = array
        return made

    def assembled(self) -> Found | Assembly:
        if self.attrs.is_exposed or not self._whole:
            self._whole = self._assemble()
        return self._whole

    def _assemble(self) -> Assembly:
        if self.real:
            return Assembly(parts.variable_like, self.real.variable, self.attrs.assembled(), self.encoding)
        return Assembly(parts.new_variable, self.dims, self.made, self.attrs.assembled(), self.encoding)


def _extent_of(variable: Any, dim: Hashable) -> int:
    return int(variable.shape[variable.dims.index(dim)])


class Real:
    """Holds a real variable. Its array is entered, and guarded, only once it is used."""

    def __init__(self, trace: Trace, variable: Found, index: Found | None, name: str) -> None:
        self.trace, self.variable, self.index, self.name = trace, variable, index, name

    @cached_property
    def array(self) -> Any:
        return entered(self.trace, asked(self.trace, parts.numbers_of, self.variable), self.name)


class Labelled(Changeable):
    """Is the structure of a `Dataset`, or of a `DataArray`, whose one variable of data has the name `DATA`."""

    def __init__(
        self,
        trace: Trace,
        variables: dict[Hashable, Variable],
        coordinates: set[Hashable],
        name: Hashable = None,
        given: Found | None = None,
    ) -> None:
        super().__init__(trace, xr.DataArray if DATA in variables else xr.Dataset, given)
        self.variables, self.coordinates, self.name = variables, coordinates, name
        self.dataset_attrs = Attributes(trace, {})
        self.dataset_encoding: Found | None = None

    @property
    def is_dataset(self) -> bool:
        return DATA not in self.variables

    @property
    def data(self) -> dict[Hashable, Variable]:
        return {name: variable for name, variable in self.variables.items() if name not in self.coordinates}

    @property
    def attrs(self) -> Attributes:
        return self.dataset_attrs if self.is_dataset else self.variables[DATA].attrs

    @property
    def dims(self) -> tuple[Hashable, ...]:
        return tuple({dim: None for variable in self.variables.values() for dim in variable.dims})

    def extent(self, dim: Hashable) -> Any:
        having = [variable for variable in self.variables.values() if dim in variable.dims]
        return min(having, key=lambda variable: variable.made is None).extent(dim)

    def _all_attributes(self) -> list[Attributes]:
        return [self.dataset_attrs, *(variable.attrs for variable in self.variables.values())]

    def has_changed(self) -> bool:
        return super().has_changed() or any(attrs.is_exposed for attrs in self._all_attributes())

    def become_own(self, arguments: list[Changeable]) -> None:
        super().become_own(arguments)
        for attrs in self._all_attributes():
            attrs.is_outside = False

    def assemble(self) -> Assembly:
        variables = {name: variable.assembled() for name, variable in self.variables.items()}
        indexes = {
            name: variable.index
            for name in self.variables
            if name in self.coordinates and (variable := self.variables[name]).index
        }
        if not self.is_dataset:
            return Assembly(parts.new_array, variables, indexes, self.name)
        notes = self.dataset_attrs.assembled(), self.dataset_encoding
        return Assembly(parts.new_dataset, variables, indexes, tuple(self.coordinates), *notes)


def has_constant_names(labelled: Any) -> bool:
    name = labelled.name if type(labelled) is xr.DataArray else None
    return is_constant(name) and all(type(key) is str for key in (*parts.variables_of(labelled), *labelled.dims))


def taken_apart(trace: Trace, given: Found, name: str) -> Labelled:
    outline, labelled = asked(trace, parts.outline, given), given.value
    trace.script.require(Test.EQUAL, outline.source, outline.value)
    reals, indexes = asked(trace, parts.variables_of, given), asked(trace, parts.indexes_of, given)
    variables = {}
    for key in reals.value:
        index = item_of(indexes, key) if key in indexes.value else None
        variables[key] = Variable.given(trace, item_of(reals, key), index, name if key == DATA else key)
    own = Labelled(trace, variables, set(parts.coordinate_names(labelled)), outline.value[0], given)
    if own.is_dataset:
        own.dataset_attrs, own.dataset_encoding = Attributes(trace, real=read(given, "attrs")), read(given, "encoding")
    return own
