"""Is the registry's entry for pandas.

tables.py      what a traced `Series` or `DataFrame` consists of
storage.py     how replays take real ones apart and put them together
alignment.py   applies a formula to tables with the same labels
the others     the rules
"""

from __future__ import annotations

from typing import Any

import pandas as pd

from ...capture.invocation import Invocation
from ...replay.records import Test
from ...trace.compound import Structure
from ...trace.stages import Found
from ...trace.trace import Trace
from ..library_calls import Opaque
from ..objects import takes_objects
from . import attributes, storage, tables  # noqa: F401 - `attributes` adds its rules, and imports the others
from .alignment import is_value, rule

# The functions, classes and methods of pandas that have no effect, unless they are told to work in place.
_PURE = frozenset(
    """
    abs add add_prefix add_suffix agg aggregate align all any apply argmax argmin argsort asfreq asof astype at_time
    autocorr between between_time bfill capitalize ceil clip combine_first contains convert_dtypes copy corr corrwith
    count cov cumcount cummax cummin cumprod cumsum day_name describe diff difference div divide dot drop
    drop_duplicates droplevel dropna duplicated endswith eq equals eval ewm expanding explode extract ffill fillna
    filter first floor floordiv ge get get_group get_indexer get_level_values get_loc groupby gt head idxmax idxmin
    infer_objects interpolate intersection isin isna isnull isocalendar item join kurt kurtosis last le len lower lstrip
    lt map mask match max mean median melt merge min mod mode month_name mul multiply ne ngroup nlargest normalize notna
    notnull nsmallest nunique ohlc pct_change pivot pivot_table pow prod product quantile query radd rank rdiv reindex
    reindex_like rename rename_axis repeat replace resample reset_index rmul rolling round rpow rstrip rsub rtruediv
    searchsorted select_dtypes sem set_axis set_index shift size skew slice sort_index sort_values split squeeze stack
    startswith std strftime strip sub subtract sum swaplevel tail take title to_frame to_numpy to_period to_series
    to_timestamp to_xarray total_seconds transform transpose truediv truncate tz_convert tz_localize union unique
    unstack upper value_counts var where xs zfill
    Categorical DataFrame DateOffset DatetimeIndex Grouper Index RangeIndex Series Timedelta Timestamp concat crosstab
    cut date_range factorize get_dummies merge_asof qcut to_datetime to_numeric to_timedelta
    """.split()  # noqa: SIM905
)


def accepts(value: Any) -> bool:
    if type(value) in (pd.DataFrame, pd.Series):
        return storage.is_plain(value) and not (storage.IS_VERSION_2 and storage.modes() not in _KNOWN_MODES)
    return isinstance(value, pd.Index | pd.Timestamp | pd.Timedelta)


_KNOWN_MODES = ((False, False), (True, False))


def _guard_modes(trace: Trace) -> None:
    if storage.IS_VERSION_2:
        trace.script.require(Test.EQUAL, trace.script.computed(storage.modes), storage.modes())


def taken_apart(trace: Trace, given: Found, name: str) -> Structure | None:
    if not takes_objects(trace):
        return None
    _guard_modes(trace)
    if type(given.value) in (pd.DataFrame, pd.Series):
        return tables.taken_apart(trace, given, name)
    return Opaque(trace, given, pd.DataFrame)


def claims(function: Any) -> bool:
    name = getattr(function, "__name__", "")
    return name in _PURE and getattr(pd, name, None) is function


def traced(trace: Trace, call: Invocation) -> Any:
    if storage.IS_VERSION_2 and storage.modes() not in _KNOWN_MODES:
        return NotImplemented
    _guard_modes(trace)
    return rule.traced(trace, call, _PURE, is_value)
