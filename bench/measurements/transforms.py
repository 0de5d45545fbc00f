"""Fourier transforms alone, beside `scipy.fft` with as many workers as jitk has threads."""

import statistics
import time
from functools import partial
from typing import Any

import numpy as np

import jitk
from jitk.runtime.build.processor import thread_count

from ..processes.worker import agrees, time_calls

_ROUNDS, _SECONDS_PER_TURN = 5, 0.04
CASES = [
    *(("fft", (1 << power,), np.complex128) for power in range(6, 23, 2)),
    ("fft", (45_000,), np.complex128),
    ("fft", (1000, 1024), np.complex64),
    ("rfft", (1 << 20,), np.float64),
    ("rfft", (2000, 1024), np.float64),
    ("irfft", (64, 4097), np.complex128),
    ("fft2", (512, 512), np.complex128),
    ("rfft2", (768, 1000), np.float64),
]


def report() -> None:
    import scipy.fft

    print("| µs | `scipy.fft` | jitk | over SciPy | first call (s) |")
    print("|---|--:|--:|--:|--:|")
    for name, shape, dtype in CASES:
        real, imaginary = np.random.default_rng(0).standard_normal((2, *shape))
        x = (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)
        theirs, ours = partial(getattr(scipy.fft, name), x, workers=thread_count()), partial(_jitted(name), x)
        start = time.perf_counter()
        result, first = ours(), time.perf_counter() - start
        assert agrees(result, theirs())
        turns = [[statistics.median(time_calls(f, _SECONDS_PER_TURN)) for f in (theirs, ours)] for _ in range(_ROUNDS)]
        slow, quick = map(statistics.median, zip(*turns, strict=True))
        title = f"`{name}`, {np.dtype(dtype)}, {' x '.join(f'{extent:,}' for extent in shape)}"
        print(f"| {title} | {slow * 1e6:,.1f} | {quick * 1e6:,.1f} | {slow / quick:.2f}x | {first:.2f} |", flush=True)


def _jitted(name: str) -> Any:
    function = getattr(np.fft, name)
    return jitk.jit(lambda x: function(x))
