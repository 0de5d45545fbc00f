"""Defines `top_k` and `gemm`. Each is written in NumPy, which is also what runs if nothing can be compiled."""

from __future__ import annotations

from typing import Any

import numpy as np

from .function import jit
from .numpy_api.borrowed import trace_source
from .numpy_api.operands import as_array
from .numpy_api.ranking import checked_ranking, ranked
from .numpy_api.registry import rule
from .trace.trace import Trace


@jit
def top_k(a: Any, k: int, /, *, axis: int = -1, mode: str = "largest", sorted: bool = True) -> tuple[Any, Any]:
    """Gives the `k` largest or smallest elements along an axis, and their int64 indices.

    Ties go to the lower index, and NaN comes last in both modes. Unless `sorted`, they keep the order they had.
    """
    a = np.asarray(a)
    axis, ranking = checked_ranking(a, k, axis, mode, sorted)
    keys = a if ranking.smallest_first else -a if a.dtype.kind == "f" else ~a
    first = np.argsort(keys, axis, kind="stable").take(range(ranking.k), axis).astype(np.int64)
    indices = first if sorted else np.sort(first, axis)
    return np.ascontiguousarray(np.take_along_axis(a, indices, axis)), indices


@rule(top_k.__wrapped__, "top_k")
def _top_k(trace: Trace, a: Any, k: Any, /, *, axis: Any = -1, mode: str = "largest", sorted: bool = True) -> Any:
    array = as_array(trace, a)
    axis, ranking = checked_ranking(array, k, axis, mode, sorted)
    return tuple(part.copy() for part in ranked(array, axis, ranking))


@jit
def gemm(a: Any, b: Any, bias: Any = None, *, alpha: Any = 1.0, beta: Any = 1.0, activation: str | None = None) -> Any:
    """Computes `activation(alpha * a @ b + beta * bias)` in one kernel. With no bias or `beta=0`, no bias is read.

    `activation` is None, "relu" or "gelu", which is the tanh form.
    """
    if activation not in (None, "relu", "gelu"):
        raise ValueError(f"activation must be None, 'relu' or 'gelu', not {activation!r}")
    result = alpha * np.matmul(a, b)
    if bias is not None and beta != 0:
        result = result + beta * np.asarray(bias)
    if activation == "gelu":
        return 0.5 * result * (1 + np.tanh(0.7978845608028654 * (result + 0.044715 * (result * result * result))))
    return np.maximum(result, 0) if activation == "relu" else result


rule(gemm.__wrapped__, takes_function=True)(trace_source)
