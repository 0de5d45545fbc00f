"""Holds the rules that pick or place elements by a mask."""

from typing import Any

import numpy as np

from ..codegen.graph.dtypes import BOOL
from ..errors import Untraceable
from ..trace.guesses import guessed
from ..trace.trace import Trace
from .operands import as_array, assign, is_array, take_unchecked, writable
from .registry import rule
from .selection import is_selection


@rule("extract")
def _extract(trace: Trace, condition: Any, arr: Any) -> Any:
    mask, values = np.ravel(as_array(trace, condition)), np.ravel(as_array(trace, arr))
    if mask.shape != values.shape:
        raise Untraceable("jitk compiles it for a condition with as many elements as the array")
    return values[mask.astype(BOOL)]


@rule("place")
def _place(trace: Trace, arr: Any, mask: Any, vals: Any) -> None:
    target, chosen = writable(arr), as_array(trace, mask).astype(BOOL)
    if is_array(vals) and not np.can_cast(vals.dtype, target.dtype):
        raise TypeError("the values do not fit")
    if is_selection(vals) and vals.ndim == 1 and vals.full.size == target.size and vals.has_mask(chosen.ravel(), 0):
        return assign(target, vals.full.reshape(target.shape), chosen.reshape(target.shape))
    values: Any = np.ravel(as_array(trace, vals, target.dtype))
    if not values.size or chosen.size != target.size or not target.size:
        raise Untraceable("jitk compiles it for arrays that are not empty")
    if values.size != 1 and not (values.size == target.size and guessed(trace, np.all(chosen))):
        values = take_unchecked(values, np.maximum(np.cumsum(chosen) - 1, 0) % values.size)
    return assign(target, values[0] if values.size == 1 else values.reshape(target.shape), chosen.reshape(target.shape))
