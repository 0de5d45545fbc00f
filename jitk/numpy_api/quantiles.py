"""Holds the rules for medians and quantiles outside a loop. NumPy's own keep clear of its vectorised sorts."""

from typing import Any

import numpy as np

from ..codegen.graph.sizes import hint
from ..errors import Untraceable
from ..trace.trace import Trace
from .networks import element_of_rank
from .operands import as_axis, is_array
from .registry import left_to_numpy, rule

_LONGEST_NETWORK, _FEWEST_NETWORKS = 16, 1024
_FEWEST_SORTED, _LONGEST_SORTED_ROW = 1 << 16, 1 << 15  # elements


def median_by_halves(array: Any, axis: Any) -> Any:
    """Gives the median by one partition. NumPy's asks for several places, which keeps it from the vectorised one."""
    rows = np.ravel(array) if axis is None else np.moveaxis(array, axis, -1)
    half = rows.shape[-1] // 2
    parted = np.partition(rows, half)
    middle = parted[..., half]
    median = middle + 0.0 if rows.shape[-1] % 2 else (parted[..., :half].max(-1) + middle + 0.0) / 2
    return np.where(np.isnan(parted[..., half:].max(-1)), np.nan, median)[()]


left_to_numpy(median_by_halves, "median")


def _is_real(a: Any) -> bool:
    return bool(is_array(a) and a.dtype.isnative and a.dtype.char in "fd" and a.ndim and a.size)


@rule("median", is_atomic=False)
def _median(trace: Trace, a: Any, axis: Any = None) -> Any:
    if not (trace.takes_regions and _is_real(a) and type(axis) in (int, type(None))):
        raise Untraceable("jitk does not compile it")
    axis = axis if axis is None else as_axis(axis, a.ndim)
    if axis is not None and _suits_network(trace, a, axis):
        with trace.within_rule():
            layers = list(np.moveaxis(a, axis, 0))
            ranks = range((len(layers) - 1) // 2, len(layers) // 2 + 1)
            with trace.runner.marker.as_numpys():
                return np.mean(np.stack([element_of_rank(layers, rank) for rank in ranks]), 0)
    if axis is not None and a.ndim > 2:
        raise Untraceable("jitk does not compile it")
    return trace.call(median_by_halves, (a, axis), {})


def _suits_network(trace: Trace, a: Any, axis: int) -> bool:
    count = a.layout.shape[axis]
    is_short = type(count) is int and count <= _LONGEST_NETWORK and hint(a.layout.size) >= _FEWEST_NETWORKS * count
    return is_short and a.layout.is_dense() and not trace.tape


def _of_sorted_rows(function: Any) -> Any:
    def call(rows: Any, q: Any) -> Any:
        return function(rows, q, -1)

    return left_to_numpy(call, function.__name__)


_OF_SORTED_ROWS = {function: _of_sorted_rows(function) for function in (np.quantile, np.percentile)}


@rule("quantile percentile", takes_function=True, is_atomic=False)
def _quantile(function: Any, trace: Trace, a: Any, q: Any, axis: Any = None) -> Any:
    """Has the threads sort many rows, which makes NumPy's search among them several times as quick."""
    is_plain = trace.can_stop_for_values and _is_real(a) and type(axis) is int
    if not (is_plain and a.ndim == 2 and hint(a.layout.size) >= _FEWEST_SORTED):
        raise Untraceable("jitk does not compile it")
    rows = a if as_axis(axis, 2) else a.T
    if hint(rows.layout.shape[1]) > _LONGEST_SORTED_ROW:
        raise Untraceable("jitk does not compile it")
    return trace.call(_OF_SORTED_ROWS[function], (np.sort(rows.copy()), q), {})
