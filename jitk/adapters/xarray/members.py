"""Traces the reading and assigning of variables and attributes, and the calls that only rearrange them."""

from __future__ import annotations

import operator
from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ...capture.invocation import Invocation
from ...numpy_api.operands import is_array
from ...replay.printer import ARITHMETIC
from ...trace.compound import Compound
from ...trace.number import is_scalar
from ...trace.stages import Found
from ...trace.trace import Trace
from ..conversions import add_conversions
from ..objects import Accessor, entered, require, structure_as, structure_if
from ..rules import users_own_errors
from .formulas import operated, rule
from .labelled import Labelled
from .miniatures import rehearsed
from .parts import DATA
from .selection import selected

_REARRANGING = "assign assign_attrs drop_attrs drop_vars rename rename_vars reset_coords to_dataset transpose"
_ARRAY, _DATASET = xr.DataArray(0), xr.Dataset()


def _rearranged(function: Any, trace: Trace, /, *args: Any, **kwargs: Any) -> Compound:
    return rehearsed(trace, Invocation(function, args, kwargs))


def _array_of(labelled: Any) -> Any:
    own = structure_as(Labelled, labelled)
    require(not own.is_dataset)
    return own.variables[DATA].array


def _variable_of(own: Labelled, name: Hashable) -> Compound:
    """Gives a variable as a `DataArray`, with the coordinates that lie along its dimensions."""
    require(type(name) is str and name in own.variables)
    variable = own.variables[name]
    coordinates = {
        key: x for key, x in own.variables.items() if key in own.coordinates and set(x.dims) <= set(variable.dims)
    }
    return Compound(Labelled(own.trace, {DATA: variable} | coordinates, set(coordinates), name))


@rule(getattr)
def _attribute(trace: Trace, labelled: Any, name: str) -> Any:
    own = structure_as(Labelled, labelled)
    match name:
        case "attrs":
            require(not own.watchers)
            return own.attrs.exposed()
        case "coords" | "sizes" | "data_vars" if hasattr(own.kind, name):
            return Compound(Accessor(labelled, name, type(getattr(_DATASET if own.is_dataset else _ARRAY, name))))
        case _ if own.is_dataset:
            pass
        case "values" | "data":
            return _array_of(labelled)
        case "shape" | "size" | "dtype":
            return getattr(_array_of(labelled), name)
        case "dims":
            return own.variables[DATA].dims
        case "ndim":
            return len(own.variables[DATA].dims)
        case "name":
            return own.name
        case "T":
            return _rearranged(xr.DataArray.transpose, trace, labelled)
    require(not hasattr(own.kind, name))
    if name in own.variables or name in own.dims or name not in own.attrs.items:
        return _variable_of(own, name)
    value = own.attrs.items[name]
    return entered(trace, value, name) if type(value) is Found else value


def _names_in(owner: Any) -> list[Hashable]:
    """Gives the keys of a dataset, or of its `coords`, `sizes` or `data_vars`."""
    accessor = structure_if(Accessor, owner)
    own = structure_as(Labelled, accessor.owner if accessor else owner)
    require(accessor or own.is_dataset)
    if accessor and accessor.name == "sizes":
        require(not own.is_dataset)
        return list(own.variables[DATA].dims)
    return [x for x in own.variables if (x in own.coordinates) == bool(accessor and accessor.name == "coords")]


@rule(operator.getitem)
def _getitem(trace: Trace, owner: Any, key: Any) -> Any:
    if accessor := structure_if(Accessor, owner):
        own = structure_as(Labelled, accessor.owner)
        require(type(key) is str and key in (own.dims if accessor.name == "sizes" else _names_in(owner)))
        return own.extent(key) if accessor.name == "sizes" else _variable_of(own, key)
    own = structure_as(Labelled, owner)
    if type(key) is str:
        return _variable_of(own, key)
    if own.is_dataset:
        require(type(key) is list)
        return _rearranged(operator.getitem, trace, owner, key)
    keys, dims = key if type(key) is tuple else (key,), own.variables[DATA].dims
    require(len(keys) <= len(dims) and all(type(x) is slice or is_scalar(x) for x in keys))
    return selected("isel", trace, owner, dict(zip(dims, keys, strict=False)))


@rule(operator.contains)
def _contains(trace: Trace, owner: Any, key: Any) -> bool:
    require(type(key) is str)
    names, dataset = _names_in(owner), structure_if(Labelled, owner)
    return key in (dataset.variables if dataset else names)


def _with_item(dataset: Any, key: str, value: Any) -> Any:
    dataset[key] = value
    return dataset


@rule(operator.setitem)
def _setitem(trace: Trace, dataset: Any, key: Any, value: Any) -> None:
    own, given = structure_as(Labelled, dataset), structure_as(Labelled, value)
    own.require_changeable()
    require(own.is_dataset and not given.is_dataset and type(key) is str and key not in own.coordinates)
    after = structure_as(Labelled, rehearsed(trace, Invocation(_with_item, (dataset, key, value), {})))
    require(after.coordinates >= own.coordinates and key in after.data)
    # The variables that stay may have other names in the function, through which their attributes can change.
    kept = {name: variable for name, variable in own.data.items() if name != key}
    require(not (own.is_outside and any(own.variables[name].attrs.is_exposed for name in own.coordinates)))
    own.variables, own.coordinates = after.variables | kept, after.coordinates
    coordinates = {name: given.variables[name] for name in given.variables if name in given.coordinates}
    own.store(key, Compound(Labelled(trace, {DATA: own.variables[key]} | coordinates, set(coordinates), key)))


@rule(setattr)
def _setattr(trace: Trace, labelled: Any, name: str, value: Any) -> None:
    own = structure_as(Labelled, labelled)
    own.require_changeable()
    require(not own.is_outside)
    if name == "name" and type(value) is str and not own.is_dataset:
        own.name = value
    else:
        require(name == "attrs" and type(value) is dict and not (own.attrs.is_outside or own.attrs.is_exposed))
        require(all(type(key) is str for key in value))
        own.attrs.replace(value)
    own.is_changed = True


def _in_place(function: Any, trace: Trace, labelled: Any, other: Any) -> Any:
    own, given = structure_as(Labelled, labelled), structure_if(Labelled, other)
    require(not (own.is_dataset or own.variables[DATA].index or (given and given.is_dataset)))
    array, dims = _array_of(labelled), own.variables[DATA].dims
    require(array.is_writeable and (given or is_scalar(other) or (is_array(other) and not other.ndim)))
    after = structure_as(Labelled, operated(function, trace, labelled, other))
    result = after.variables[DATA]
    require(result.dims == dims and result.array.dtype == array.dtype and after.coordinates == own.coordinates)
    require(
        not given
        or all(x.attrs.items.keys() == own.variables[key].attrs.items.keys() for key, x in after.variables.items())
    )
    array[...] = result.array
    return labelled


def _as_number(kind: type, trace: Trace, labelled: Any) -> Any:
    require(not (array := _array_of(labelled)).ndim)
    return bool(array[()]) if kind is bool else trace.number_from(array[()], kind)


@rule("pipe")
def _pipe(trace: Trace, labelled: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    require(type(function) is not tuple)
    with users_own_errors(trace):
        return function(labelled, *args, **kwargs)


@rule(len)
def _length(trace: Trace, owner: Any) -> Any:
    own = structure_if(Labelled, owner)
    if not own or own.is_dataset:
        return len(_names_in(owner))
    require(own.variables[DATA].dims)
    return own.extent(own.variables[DATA].dims[0])


def _add_rules() -> None:
    for function in rule.functions([_REARRANGING, xr.Dataset, xr.merge]):
        rule.add(function, partial(_rearranged, function))
    for name in ARITHMETIC:
        rule.add(getattr(operator, f"__i{name}__"), partial(_in_place, getattr(operator, f"__{name}__")))
    for kind in (bool, int, float):
        rule.add(kind, partial(_as_number, kind))
    rule(iter)(lambda trace, owner: iter(_names_in(owner)))
    rule("to_numpy", np.asarray)(lambda trace, labelled: _array_of(labelled))
    add_conversions(rule, _array_of)


_add_rules()
