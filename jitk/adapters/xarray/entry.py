"""Is the registry's entry for xarray.

labelled.py     what a traced `DataArray` or `Dataset` consists of
parts.py        how replays take real ones apart and put them together
miniatures.py   has xarray work out the labels of a result
the others      the rules
"""

from __future__ import annotations

from typing import Any

import xarray as xr

from ...capture.invocation import Invocation
from ...replay.records import Test
from ...trace.compound import Structure
from ...trace.stages import Found
from ...trace.trace import Trace
from ..objects import takes_objects
from . import labelled, members, parts  # noqa: F401 - `members` adds its rules, and imports the others
from .formulas import rule
from .selection import is_value

# The functions, classes and methods of xarray that have no effect.
_PURE = frozenset(
    """
    all any argmax argmin argsort assign assign_attrs assign_coords astype bfill broadcast_like clip coarsen
    combine_first construct copy count cumprod cumsum cumulative cumulative_integrate diff differentiate dot drop_attrs
    drop_dims drop_duplicates drop_isel drop_sel drop_vars dropna equals expand_dims ffill fillna first groupby
    groupby_bins head identical idxmax idxmin integrate interp interp_like interpolate_na isel isin isnull last max mean
    median min notnull pad polyfit prod quantile rank reindex reindex_like rename rename_dims rename_vars resample
    reset_coords roll rolling round sel set_coords shift sortby squeeze stack std sum sum_of_squares sum_of_weights
    swap_dims tail thin to_array to_dataarray to_dataframe to_dataset to_index to_numpy to_pandas to_series transpose
    unstack var weighted where
    DataArray Dataset align broadcast concat corr cov cross full_like merge ones_like polyval zeros_like
    """.split()  # noqa: SIM905
)


def accepts(value: Any) -> bool:
    return type(value) in (xr.DataArray, xr.Dataset) and parts.is_plain(value) and labelled.has_constant_names(value)


def taken_apart(trace: Trace, given: Found, name: str) -> Structure | None:
    return labelled.taken_apart(trace, given, name) if takes_objects(trace) else None


def claims(function: Any) -> bool:
    name = getattr(function, "__name__", "")
    return name in _PURE and getattr(xr, name, None) is function


def traced(trace: Trace, call: Invocation) -> Any:
    trace.script.require(Test.EQUAL, trace.script.constant(parts.options), _frozen(parts.options))
    return rule.traced(trace, call, _PURE, is_value)


_OPTIONS_SEEN: list[dict[str, Any]] = []


def _frozen(options: dict[str, Any]) -> dict[str, Any]:
    """Gives a copy of the options, and the same one while they stay the same, so that a trace guards them once."""
    if options not in _OPTIONS_SEEN:
        _OPTIONS_SEEN.append(dict(options))
    return _OPTIONS_SEEN[_OPTIONS_SEEN.index(options)]
