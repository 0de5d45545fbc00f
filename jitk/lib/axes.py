"""Applies a function of vectors along an axis of an array."""

from collections.abc import Callable
from typing import Any

import numpy as np


def for_each_row(function: Callable[..., Any], rows: Any, out: Any, *args: Any) -> None:
    """Calls the function on each vector along the last axis, and stores the result at the same leading indices."""
    for index in np.ndindex(rows.shape[:-1]):
        out[index] = function(rows[index], *args)
