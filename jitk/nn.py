"""Defines layers of neural networks that NumPy has no function for."""

from __future__ import annotations

from typing import Any

import numpy as np

from .function import jit
from .numpy_api.borrowed import trace_source
from .numpy_api.registry import rule

__all__ = ["batch_norm"]


@jit
def batch_norm(
    x: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    *,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    relu: bool = False,
) -> Any:
    """Normalises a batch as PyTorch does. Channels lie along axis 1, and the result has the dtype of `x`.

    In training, the batch's own mean and biased variance normalise it. The running statistics, which may then be None,
    move in place towards that mean and the unbiased variance.
    """
    x = np.asarray(x)
    _check(x, training, running_mean=running_mean, running_var=running_var, weight=weight, bias=bias)
    dtype = x.dtype.newbyteorder("=") if x.dtype.kind == "f" else np.dtype(float)
    wide, others = np.promote_types(dtype, np.float32), (0, *range(2, x.ndim))
    per_channel = (x.shape[1], *[1] * (x.ndim - 2))
    if not x.size:
        return x.astype(dtype)
    if training:
        # Measured from one of its own elements, a channel keeps its digits even if its mean dwarfs its spread.
        origin = x[(0, slice(None), *[0] * (x.ndim - 2))].astype(wide)
        shifted = x - origin.reshape(per_channel)
        offset = shifted.mean(others)
        centred = shifted - offset.reshape(per_channel)
        variance = (centred * centred).mean(others)
    else:
        mean = np.asarray(running_mean)
        rounded = mean.astype(wide)
        centred = x - rounded.reshape(per_channel)
        if mean.itemsize > wide.itemsize:
            centred = centred - (mean - rounded).astype(wide).reshape(per_channel)
        variance = np.asarray(running_var, wide)
    scale = (1 if weight is None else np.asarray(weight, wide)) / np.sqrt(variance + eps)
    result = centred * scale.reshape(per_channel)
    if bias is not None:
        result = result + np.asarray(bias, wide).reshape(per_channel)
    if training and running_mean is not None:
        count = x.size // x.shape[1]
        mean = origin.astype(np.promote_types(wide, running_mean.dtype)) + offset
        running_mean[...] = (1 - momentum) * running_mean + momentum * mean
        running_var[...] = (1 - momentum) * running_var + momentum * (variance * (count / (count - 1)))
    return (np.maximum(result, 0) if relu else result).astype(dtype, copy=False)


def _check(x: Any, training: bool, **given: Any) -> None:
    if x.ndim < 2 or x.dtype.kind == "c":
        raise ValueError(f"x must be real, with channels along axis 1, but it is {x.dtype} of shape {x.shape}")
    for name, array in given.items():
        if array is not None and np.shape(array) != (x.shape[1],):
            raise ValueError(f"{name} must have shape ({x.shape[1]},), one for each channel, not {np.shape(array)}")
    running = [given[name] for name in ("running_mean", "running_var") if given[name] is not None]
    if len(running) == 1 or not (running or training):
        raise ValueError("running_mean and running_var must both be given; only in training may both be None")
    if training and x.size and x.size == x.shape[1]:
        raise ValueError(f"training needs more than one value for each channel, but x has shape {x.shape}")
    if training and not all(isinstance(array, np.ndarray) and array.dtype.kind == "f" for array in running):
        raise ValueError("running_mean and running_var must be float arrays, since training updates them in place")


rule(batch_norm.__wrapped__, takes_function=True)(trace_source)
