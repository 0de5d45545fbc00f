"""Traces NumPy's functions that see nothing of a labelled object but its array, such as `np.where`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from ..capture.invocation import Invocation
from ..trace.compound import Compound
from ..trace.trace import Trace
from .objects import require
from .rules import Rules

_NAMES = """array average bincount column_stack concatenate convolve corrcoef count_nonzero cov diff digitize dot einsum
    empty_like full_like histogram hstack interp isclose linalg.lstsq linalg.norm linalg.solve median nanmax nanmean
    nanmin nanstd nansum nanvar ones_like outer percentile polyfit quantile select sort stack vstack where zeros_like"""


def add_conversions(rules: Rules, array_of: Callable[[Compound], Any]) -> None:
    """Adds a rule for each such function. `array_of` gives the stand-in for a compound's array."""

    def on_arrays(function: Any, trace: Trace, /, *args: Any, **kwargs: Any) -> Any:
        call = Invocation(function, args, kwargs)
        makes_text = function in (np.where, np.select) and str in map(type, call.leaves())
        require(not makes_text and kwargs.get("copy", True) is True and "out" not in kwargs)
        return trace.call(*call.mapped(lambda x: array_of(x) if type(x) is Compound else x))

    for name in _NAMES.split():
        function = attrgetter(name)(np)
        rules.add(function, partial(on_arrays, function))
