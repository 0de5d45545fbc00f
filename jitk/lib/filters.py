"""Convolves vectors whose lengths are known only at run time."""

from typing import Any

import numpy as np


def _margin(taps: int, mode: str) -> int:
    """Gives how many results of the full convolution a mode leaves out, at both ends together."""
    return 0 if mode == "full" else taps - 1 if mode == "same" else 2 * taps - 2


def convolve(a: Any, v: Any, mode: str, is_correlation: bool) -> Any:
    """Gives `np.convolve` of two dense vectors of one dtype; for a correlation, the second is reversed already."""
    signal, taps = (a, v) if len(a) >= len(v) else (v, a)
    if len(taps) == 0:
        raise
    margin = _margin(len(taps), mode)
    # NumPy turns a correlation around if the second vector is the longer.
    first = (margin + int(is_correlation and len(a) < len(v))) // 2
    out = np.zeros(len(signal) + len(taps) - 1 - margin, a.dtype)
    if len(out) >= len(taps):
        for tap in range(len(taps)):
            low, high = max(tap - first, 0), min(len(signal) + tap - first, len(out))
            for at in range(low, high):
                out[at] += signal[at + first - tap] * taps[tap]
    else:  # only the valid mode gives so few results
        for at in range(len(out)):
            out[at] = (signal[at : at + len(taps)] * taps[::-1]).sum()
    return out
