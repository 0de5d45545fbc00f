"""Measures what this machine's memory and arithmetic allow, once, with two of our own kernels."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..backend.host import Backend, host_target
from ..backend.stats import Stats
from ..dispatch.dispatcher import Dispatcher

_REPEATS = 5


class Peaks(NamedTuple):
    bytes_per_second: float
    vectors_per_second: float  # of fused multiply-adds, on all threads


def _best(function: Callable[..., Any], *args: Any) -> float:
    jitted, times = Dispatcher(Backend("peak", Stats()), is_strict=True), []
    jitted.__wrapped__ = function
    for _ in range(1 + _REPEATS):
        start = time.perf_counter()
        jitted(*args)
        times.append(time.perf_counter() - start)
    return min(times)


@cache
def peaks() -> Peaks:
    """Measures the peak rates of memory and arithmetic, by an addition to 32 MB and by a matrix product."""
    x, a, lanes = np.ones(1 << 23, np.float32), np.ones((960, 960), np.float32), host_target().vector_bytes // 4
    return Peaks(2 * x.nbytes / _best(np.add, x, 1), len(a) ** 3 / lanes / _best(np.matmul, a, a))
