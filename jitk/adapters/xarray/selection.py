"""Traces `sel`, `isel` and indexing by position, on arrays that are not computed yet.

In each replay xarray makes the selection on a probe, which has the real coordinates and holds positions in place of
data. The arrays are then indexed by the positions that are left.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ...capture.invocation import Invocation
from ...trace.compound import Assembly, Compound
from ...trace.trace import Trace
from .. import library_calls
from ..objects import asked, entered, require, structure_as
from .formulas import rule
from .labelled import Attributes, Labelled, Variable

_OPTIONS = ("drop", "method", "tolerance", "missing_dims")


def is_value(result: Any) -> bool:
    """Says whether it is sure to refer to no array or dataset, as pandas' objects are."""
    return not type(result).__module__.startswith("xarray")


def _key_for(selected: Any, positions: Any) -> Any:
    """Gives the index that selects the same: an int, the three ints of a slice, or an array."""
    chosen = selected.data
    if not chosen.ndim:
        return int(chosen)
    if not np.shares_memory(chosen, positions):
        return chosen.view()
    step = chosen.strides[0] // chosen.itemsize if len(chosen) > 1 else 1
    stop = int(chosen[-1]) + (1 if step > 0 else -1)
    return int(chosen[0]), stop if stop >= 0 else -len(positions) - 1, step


def _indexed(variable: Variable, keys: dict[Hashable, Any]) -> Variable:
    array, dims = variable.array, variable.dims
    for dim in (dim for dim in variable.dims if dim in keys):
        key, axis = keys[dim], dims.index(dim)
        array = array[(*[slice(None)] * axis, slice(*key) if type(key) is tuple else key, ...)]
        dims = dims if array.ndim == len(dims) else (*dims[:axis], *dims[axis + 1 :])
    return variable.with_array(dims, array)


def selected(name: str, trace: Trace, labelled: Any, indexers: Any = None, **named: Any) -> Compound:
    own, options = structure_as(Labelled, labelled), {key: named.pop(key) for key in _OPTIONS if key in named}
    require(any(variable.is_pending for variable in own.data.values()))  # otherwise xarray's own views cost no more
    require(type(indexers := indexers or named) is dict and (indexers is named or not named))
    require(all(dim in own.dims for dim in indexers) and all(x.is_numeric for x in own.data.values()))
    positions = {dim: Assembly(np.arange, own.extent(dim)) for dim in indexers}
    probes = {f"<positions along {dim}>": Variable(trace, (dim,), Attributes(trace, {}), None) for dim in indexers}
    for probe in probes.values():
        probe.made = positions[probe.dims[0]]
    coordinates = {key: variable for key, variable in own.variables.items() if key in own.coordinates}
    call = Invocation(
        getattr(xr.Dataset, name), (Compound(Labelled(trace, probes | coordinates, own.coordinates)), indexers), options
    )
    result = structure_as(Labelled, library_calls.staged(trace, call, xr.Dataset, is_value))
    keys = {}
    for key, probe in probes.items():
        (dim,), left = probe.dims, result.variables.pop(key)
        require(left.real and left.dims in ((), (dim,)))
        assert left.real
        keys[dim] = entered(trace, asked(trace, _key_for, left.real.variable, positions[dim]), str(dim))
    data = {key: _indexed(variable, keys) for key, variable in own.data.items()}
    unordered = result.variables | data
    variables = {key: unordered[key] for key in (*own.variables, *unordered) if key in unordered}
    made = Labelled(trace, variables, result.coordinates, own.name)
    made.dataset_attrs, made.dataset_encoding = Attributes(trace, dict(own.dataset_attrs.items)), own.dataset_encoding
    return Compound(made)


rule("sel")(partial(selected, "sel"))
rule("isel")(partial(selected, "isel"))
