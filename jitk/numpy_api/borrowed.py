"""Traces the source of functions that NumPy writes in Python on top of others, so that they round as NumPy does."""

import inspect
from contextlib import nullcontext
from typing import Any

import numpy as np

from ..trace.trace import Trace
from .operands import as_array, as_axes, is_array
from .registry import rule
from .smooth import as_length, with_slope_of_sinc


def trace_source(function: Any, trace: Trace, *args: Any, **kwargs: Any) -> Any:
    if inspect.ismethod(function):
        function, args = function.__func__, (function.__self__, *args)
    return trace.capture.borrow(inspect.unwrap(function), args, kwargs)


rule(
    "atleast_1d atleast_2d atleast_3d hstack vstack dstack column_stack unstack tile pad resize",
    "diff trapezoid cumulative_sum cumulative_prod ptp outer kron cross tensordot polyval vander",
    "isclose isposinf isneginf iscomplex isreal nan_to_num select angle tril triu",
    "take_along_axis put_along_axis",
    "linalg.vector_norm linalg.matrix_norm linalg.outer linalg.cross linalg.trace linalg.tensordot",
    "linalg.matrix_power linalg.multi_dot fft.fftfreq fft.rfftfreq fft.fftshift fft.ifftshift meshgrid cov corrcoef",
    takes_function=True,
)(trace_source)
rule("identity indices", np.mgrid.__getitem__, np.ogrid.__getitem__, makes_arrays=True, takes_function=True)(
    trace_source
)


@rule("gradient", is_atomic=False)
def _gradient(trace: Trace, f: Any, *spacings: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    """Lets the trace stop for NumPy's test of whether coordinates are evenly spaced, if it is given any."""
    may_stop = trace.can_stop and any(is_array(x) and x.ndim for x in spacings)
    with nullcontext() if may_stop else trace.within_rule():
        return trace_source(np.gradient, trace, f, *spacings, axis=axis, edge_order=edge_order)


@rule("linalg.norm")
def _norm(trace: Trace, x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    value = trace_source(np.linalg.norm, trace, x, ord, axis, keepdims)
    if not trace.differentiates or not (array := as_array(trace, x)).size or array.dtype.kind not in "fc":
        return value
    axes = as_axes(axis, array.ndim)
    is_euclidean = ord is None or ord in ("f", "fro") or (ord == 2 and len(axes) == 1)
    return as_length(value, array, axes) if is_euclidean else value


@rule("sinc")
def _sinc(trace: Trace, x: Any) -> Any:
    value = trace_source(np.sinc, trace, x)
    return with_slope_of_sinc(value, as_array(trace, x)) if trace.differentiates else value
