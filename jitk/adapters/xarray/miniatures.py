"""Has xarray work out the labels of a result, by making the call on miniatures of the operands.

Each dimension of a miniature has two positions. Its attributes and its encoding hold tokens, so the result shows whose
coordinates, attributes and encoding it has. A rule then needs only a formula on arrays, and even that is first checked
against xarray's values. So jitk knows none of the ways in which releases and options differ in these things.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ...capture.guardable import is_constant
from ...capture.invocation import Invocation
from ...capture.quiet import without_warnings
from ...errors import Untraceable
from ...numpy_api.operands import is_array
from ...trace.compound import Compound
from ...trace.number import plain
from ...trace.trace import Trace
from ..objects import holds, require, structure_as, structure_if
from . import parts
from .labelled import Attributes, Labelled, Variable, has_constant_names
from .parts import DATA

EXTENT = 2
_MOST_DIMENSIONS = 8
_SOURCE = "jitk's token"


class Goal(NamedTuple):
    """Tells a formula what it is to make of its operands, which all have an axis for each of these dimensions."""

    dims: tuple[Hashable, ...]
    reduced: tuple[int, ...]  # the axes that the result lacks
    dtype: Any


Formula = Callable[..., Any]  # takes a goal and the operands


class _Token(str):
    """Stands for the value of an attribute. Two are equal if their values are."""

    __slots__ = ("value",)
    value: Any


def _spread_over(dims: tuple[Hashable, ...], own: tuple[Hashable, ...], array: Any) -> Any:
    """Gives a view of the array with an axis for each of these dimensions."""
    if own == dims:
        return array
    ordered = array.transpose([own.index(dim) for dim in dims if dim in own])
    return ordered[(*(slice(None) if dim in own else None for dim in dims), ...)]


class Rehearsal:
    """Makes one call on miniatures, and reads from its result what the real call would give."""

    def __init__(self, trace: Trace, call: Invocation, has_formula: bool, has_gaps: bool) -> None:
        self.trace, self._has_formula, self._has_gaps = trace, has_formula, has_gaps
        self._operands: list[Labelled] = []
        self._small: dict[Variable, Any] = {}  # the miniature of each
        self._originals: list[tuple[Any, dict[str, _Token], Variable]] = []  # each miniature, its attributes, and whose
        self._classes: dict[tuple[Any, ...], list[Any]] = {}  # one of each set of equal coordinates or attributes
        self._random = np.random.default_rng(0)
        self._plain: dict[int, Any] = {}  # the miniatures of arrays without labels, by the id of their stand-ins
        args, kwargs = self._miniature(call.args), self._miniature(call.kwargs)
        self._require_same_extents()
        try:
            with np.errstate(all="ignore"):
                self.result = without_warnings(call.function, *args, **kwargs)
        except Exception:
            raise Untraceable("xarray raises an exception or gives a warning") from None
        require(type(self.result) in (xr.DataArray, xr.Dataset))
        require(parts.is_plain(self.result) and has_constant_names(self.result))

    # Making miniatures

    def _miniature(self, value: Any) -> Any:
        if labelled := structure_if(Labelled, value):
            self._operands.append(labelled)
            return self._of_labelled(labelled)
        if type(value) in (tuple, list):
            return type(value)(map(self._miniature, value))
        if type(value) is dict:
            return {key: self._miniature(item) for key, item in value.items()}
        if is_array(value):
            require(self._has_formula)
            small = value.__class__(2) if value.is_scalar else self._numbers(value.ndim, value.dtype)
            return self._plain.setdefault(id(value), small)
        require(is_constant(plain(value)) and (self._has_formula or value is plain(value)))
        return plain(value)

    def _numbers(self, ndim: int, dtype: Any) -> Any:
        require(ndim <= _MOST_DIMENSIONS)
        return self._random.integers(0, 2 if dtype.kind == "b" else 5, (EXTENT,) * ndim).astype(dtype)

    def _class_of(self, kind: tuple[Any, ...], member: Any, are_equal: Callable[[Any, Any], bool]) -> int:
        """Numbers the members of one kind so that equal ones get one number."""
        known = self._classes.setdefault(kind, [])
        for number, other in enumerate(known):
            if other is member or holds(self.trace, are_equal, other, member):
                return number
        known.append(member)
        return len(known) - 1

    def _tokens(self, owner: Hashable, attrs: Attributes) -> dict[str, _Token]:
        tokens = {}
        for key, value in attrs.items.items():
            tokens[key] = _Token(self._class_of(("attribute", owner, key), value, parts.are_equal_attributes))
            tokens[key].value = value
        return tokens

    def _of_coordinate(self, name: Hashable, variable: Variable) -> tuple[Any, Any]:
        """Gives the miniature of a coordinate and that of its index, if it has one."""
        require(variable.real)
        assert variable.real
        if variable.index:
            require(not self._class_of(("index", name), variable.index, parts.are_equal_indexes))  # or it would align
            index, small = parts.new_index(name, np.arange(EXTENT))
            return small, index
        require(self._classes.setdefault(("dimensions", name), [variable.dims]) == [variable.dims])
        number = self._class_of(("coordinate", name), variable.real.variable, parts.are_equal_variables)
        return xr.Variable(variable.dims, np.full((EXTENT,) * len(variable.dims), EXTENT + number)), None

    def _of_data(self, variable: Variable) -> Any:
        if variable in self._small:
            return xr.Variable(variable.dims, self._small[variable].data)
        numbers = self._numbers(len(variable.dims), variable.array.dtype if self._has_formula else np.dtype(float))
        if self._has_gaps and numbers.dtype.kind == "f" and numbers.ndim > 1:
            numbers.flat[0] = np.nan
        return xr.Variable(variable.dims, numbers)

    def _of_labelled(self, labelled: Labelled) -> Any:
        variables, indexes = {}, dict[Any, Any]()
        for name, variable in labelled.variables.items():
            is_coordinate = name in labelled.coordinates
            small, index = self._of_coordinate(name, variable) if is_coordinate else (self._of_data(variable), None)
            small.attrs = self._tokens(name if is_coordinate else DATA, variable.attrs)
            small.encoding = {_SOURCE: id(variable)}
            variables[name] = small
            self._originals.append((small, dict(small.attrs), variable))
            indexes |= {name: index} if index else {}
            self._small |= {} if is_coordinate else {variable: small}
        if not labelled.is_dataset:
            return parts.new_array(variables, indexes, labelled.name)
        notes = self._tokens(DATA, labelled.attrs), {_SOURCE: id(labelled)}
        return parts.new_dataset(variables, indexes, labelled.coordinates, *notes)

    def _require_same_extents(self) -> None:
        """Compares the extents that no index has vouched for."""
        first: dict[Hashable, Labelled] = {}
        for labelled in self._operands:
            for dim in labelled.dims:
                pair = first.setdefault(dim, labelled), labelled
                if pair[0] is not labelled and not all(dim in x.coordinates and x.variables[dim].index for x in pair):
                    require(pair[0].extent(dim) == labelled.extent(dim))

    # Reading the result

    def _attributes(self, attrs: dict[Any, Any]) -> Attributes:
        require(all(type(x) is _Token or is_constant(x) for x in attrs.values()))
        return Attributes(self.trace, {key: x.value if type(x) is _Token else x for key, x in attrs.items()})

    def _source_of(self, small: Any) -> Any:
        """Gives the variable or the dataset whose encoding a part of the result has, if it has any."""
        require(small.encoding.keys() <= {_SOURCE})
        everything = [*self._operands, *(x for operand in self._operands for x in operand.variables.values())]
        return next((x for x in everything if id(x) == small.encoding.get(_SOURCE)), None)

    def _variable(self, small: Any) -> Variable:
        require(set(small.shape) <= {EXTENT})
        source = self._source_of(small)
        return Variable(self.trace, small.dims, self._attributes(small.attrs), source and source.encoding)

    def _shared(self, small: Any) -> Variable | None:
        """Gives an operand's variable if the result has that very object, so that each sees changes to the other."""
        return next((own for x, attrs, own in self._originals if x is small and attrs == small.attrs), None)

    def _coordinate(self, name: Hashable, small: Any) -> Variable:
        candidates = [x.variables[name] for x in self._operands if name in x.coordinates]
        has_index, source = name in parts.indexes_of(self.result), self._source_of(small)
        fitting = [x for x in candidates if x.dims == small.dims and bool(x.index) == has_index]
        require(fitting and (source is None or source in fitting))
        model = source or fitting[0]
        require(self._of_coordinate(name, model)[0].equals(small))
        made = self._variable(small)
        made.real = model.real
        return made

    def _passed_on(self, small: Any) -> Variable | None:
        """Gives the result's variable if its array is an operand's, or a transposed view of that."""
        model = next((x for x, own in self._small.items() if np.shares_memory(own.data, small.data)), None)
        if model is None:
            return None
        require(set(model.dims) == set(small.dims))
        require(np.array_equal(_spread_over(small.dims, model.dims, self._small[model].data), small.data, True))
        made = self._variable(small)
        if model.dims == small.dims:
            made.real, made.made = model.real, model.made
            require(not made.index)
        else:
            made.made = _spread_over(small.dims, model.dims, model.array)
        return made

    def _computed(self, name: Hashable, small: Any, formula: Formula, operands: tuple[Any, ...]) -> Variable:
        given = [self._operand_for(name, operand) for operand in operands]
        variables = [x for x in given if type(x) is Variable]
        union = tuple({dim: None for variable in variables for dim in variable.dims})
        require(set(small.dims) <= set(union))
        dims = small.dims if len(small.dims) == len(union) else union
        goal = Goal(dims, tuple(at for at, dim in enumerate(dims) if dim not in small.dims), small.dtype)
        for x in given:
            if is_array(x) and x.ndim:  # it goes along the last dimensions
                require(len(variables) == 1 and x.ndim <= len(dims) and x.shape == variables[0].array.shape[-x.ndim :])
        require(all(extent > 0 for variable in variables for extent in variable.array.shape))

        def result(array_of: Callable[[Variable], Any], other: Callable[[Any], Any]) -> Any:
            arrays = [_spread_over(dims, x.dims, array_of(x)) if type(x) is Variable else other(x) for x in given]
            kept = tuple(dim for dim in dims if dim in small.dims)
            array = formula(goal, *arrays)
            return _spread_over(small.dims, kept, array) if kept else array[...]

        try:
            with np.errstate(all="ignore"):
                trial = result(lambda x: self._small[x].data, lambda x: self._plain.get(id(x), plain(x)))
                is_right = trial.dtype == small.dtype and np.allclose(trial, small.data, equal_nan=True)
        except (TypeError, ValueError, OverflowError):
            is_right = False
        require(is_right and trial.shape == small.shape)
        made = self._variable(small)
        made.made = result(lambda x: x.array, lambda x: x)
        return made

    def _operand_for(self, name: Hashable, operand: Any) -> Any:
        if type(operand) is not Compound:
            require(type(operand) not in (tuple, list, dict))
            return operand
        variable = (data := structure_as(Labelled, operand).data).get(DATA) or data.get(name)
        require(variable)
        return variable

    def labelled(self, formula: Formula | None, operands: tuple[Any, ...]) -> Labelled:
        coordinates, variables = set(parts.coordinate_names(self.result)), {}
        for name, small in parts.variables_of(self.result).items():
            if shared := self._shared(small):
                require(bool(shared.index) == (name in parts.indexes_of(self.result)) or name not in coordinates)
                variables[name] = shared
            elif name in coordinates:
                variables[name] = self._coordinate(name, small)
            elif passed_on := self._passed_on(small):
                variables[name] = passed_on
            else:
                require(formula)
                assert formula
                variables[name] = self._computed(name, small, formula, operands)
        made = Labelled(self.trace, variables, coordinates, self.result.name if DATA in variables else None)
        if made.is_dataset:
            source = self._source_of(self.result)
            made.dataset_attrs, made.dataset_encoding = (
                self._attributes(self.result.attrs),
                source and source.dataset_encoding,
            )
        return made


def rehearsed(
    trace: Trace, call: Invocation, formula: Formula | None = None, *operands: Any, has_gaps: bool = True
) -> Compound:
    """Gives the call's result, with the labels that xarray gives it.

    Each of its arrays is an operand's if xarray passes that on, and otherwise what the formula makes of the operands.
    `has_gaps` says whether the miniatures may hold NaN.
    """
    return Compound(Rehearsal(trace, call, formula is not None, has_gaps).labelled(formula, operands))
