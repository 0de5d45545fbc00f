"""Holds all that jitk assumes of xarray beyond its documentation: how an object keeps its variables and indexes.

The documented constructors check and align, which takes longer than most arithmetic. Replays call these functions.
Importing this module tests them, and raises `ImportError` if they do not fit this release.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr
from xarray.core.options import OPTIONS
from xarray.core.utils import equivalent
from xarray.indexes import PandasIndex

DATA = "<the array itself>"  # the name of a DataArray's own variable
options = OPTIONS


def variables_of(labelled: Any) -> dict[Hashable, Any]:
    if type(labelled) is xr.DataArray:
        return {DATA: labelled._variable, **labelled._coords}
    return dict(labelled._variables)


def indexes_of(labelled: Any) -> dict[Hashable, Any]:
    return dict(labelled._indexes)


def coordinate_names(labelled: Any) -> Any:
    return labelled._coords.keys() if type(labelled) is xr.DataArray else labelled._coord_names


def is_plain(labelled: Any) -> bool:
    """Says whether each index is an ordinary one along its own dimension, and no array is Dask's or of another kind."""
    for name, index in labelled._indexes.items():
        if type(index) is not PandasIndex or index.dim != name:
            return False
    for variable in variables_of(labelled).values():
        kind = type(variable._data)
        if kind is not np.ndarray and not kind.__module__.startswith("xarray."):
            return False
    return True


def outline(labelled: Any) -> Any:
    """Gives the names and dimensions of all that it consists of, or None if it is not plain."""
    if not is_plain(labelled):
        return None
    name = labelled._name if type(labelled) is xr.DataArray else None
    dimensions = [(key, variable._dims) for key, variable in variables_of(labelled).items()]
    return name, type(name), dimensions, list(labelled._indexes), set(coordinate_names(labelled))


def numbers_of(variable: Any) -> Any:
    """Gives a new view of its array. One that lies in a file is read, and kept, as by any arithmetic."""
    return variable.data.view()


def are_equal_variables(first: Any, second: Any) -> bool:
    return first._data is second._data or bool(first.equals(second))


def are_equal_indexes(first: Any, second: Any) -> bool:
    return first is second or bool(first.equals(second))


def are_equal_attributes(first: Any, second: Any) -> bool:
    return first is second or (
        first == second if type(first) is type(second) is str else bool(equivalent(first, second))
    )


def new_variable(dims: tuple[Hashable, ...], data: Any, attrs: dict[Any, Any], encoding: Any) -> Any:
    variable = xr.Variable(dims, data, None, encoding, fastpath=True)
    variable._attrs = attrs
    return variable


def variable_like(model: Any, attrs: dict[Any, Any], encoding: Any) -> Any:
    variable = model._replace(attrs=None, encoding=encoding)
    variable._attrs = attrs
    return variable


def new_array(variables: dict[Hashable, Any], indexes: dict[Hashable, Any], name: Hashable) -> Any:
    coordinates = dict(variables)
    return xr.DataArray(coordinates.pop(DATA), coordinates, name=name, indexes=indexes, fastpath=True)


def new_dataset(variables: dict[Hashable, Any], indexes: dict[Hashable, Any], coordinates: Any, *notes: Any) -> Any:
    attrs, encoding = notes
    return xr.Dataset._construct_direct(variables, set(coordinates), None, attrs, indexes, encoding and dict(encoding))


def new_index(name: Hashable, labels: Any) -> tuple[Any, Any]:
    """Gives an index along a dimension, and its variable."""
    index = PandasIndex(labels, name)
    return index, index.create_variables()[name]


def _fits() -> bool:
    array = xr.DataArray([1.0, 2.0], {"x": [5, 7]}, name="a", attrs={"units": "m"})
    index, labels = new_index("x", np.array([5, 7]))
    own = new_variable(("x",), numbers_of(array.variable), {"units": "m"}, None)
    twin = new_array({DATA: own, "x": variable_like(labels, {}, None)}, {"x": index}, "a")
    dataset = new_dataset({"a": own, "x": labels}, indexes_of(array), ["x"], {}, None)
    is_alike = twin.identical(array) and dataset.identical(array.to_dataset())
    return bool(is_alike and outline(twin) == outline(array) and outline(dataset) and "keep_attrs" in options)


try:
    _is_known = _fits()
except Exception:
    _is_known = False
if not _is_known:
    raise ImportError(f"jitk does not know how xarray {xr.__version__} keeps its variables")
