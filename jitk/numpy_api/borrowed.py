"""Functions that NumPy writes in Python on top of others. Their own source is traced, so they round as NumPy does."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

import numpy as np

from .registry import rule

if TYPE_CHECKING:
    from ..trace.trace import Trace


def trace_source(function: Any, trace: Trace, *args: Any, **kwargs: Any) -> Any:
    if inspect.ismethod(function):
        function, args = function.__func__, (function.__self__, *args)
    return trace.capture.borrow(inspect.unwrap(function), args, kwargs)


rule(
    "atleast_1d atleast_2d atleast_3d hstack vstack dstack column_stack append unstack tile pad resize",
    "diff gradient trapezoid cumulative_sum cumulative_prod ptp outer kron cross tensordot polyval vander",
    "isclose isposinf isneginf iscomplex isreal nan_to_num select sinc angle tril triu",
    "take_along_axis put_along_axis",
    "linalg.norm linalg.vector_norm linalg.matrix_norm linalg.outer linalg.cross linalg.trace linalg.tensordot",
    "linalg.matrix_power linalg.multi_dot fft.fftfreq fft.rfftfreq fft.fftshift fft.ifftshift meshgrid cov corrcoef",
    takes_function=True,
)(trace_source)
rule("identity indices", np.mgrid.__getitem__, np.ogrid.__getitem__, makes_arrays=True, takes_function=True)(
    trace_source
)
