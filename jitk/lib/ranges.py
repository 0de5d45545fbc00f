"""Makes evenly spaced numbers, where their count is known only at run time."""

import math
from typing import Any

import numpy as np


def positions(count: Any) -> Any:
    """Gives the integers from 0 up to a count that is not negative."""
    return np.arange(count)


def integer_range(start: int, stop: int, step: int, limit: int) -> Any:
    """Gives `np.arange` of integers. Within the limit, they are exact in the dtype that the caller wants."""
    if not (-limit < start < limit and -limit < stop < limit and -limit < step < limit):
        raise
    return positions(len(range(start, stop, step))) * step + start


def float_range(start: float, stop: float, step: float) -> Any:
    """Gives `np.arange` of floats. As in NumPy, the step is the difference of the first two elements."""
    if step == 0 or ((stop - start) / step == 0 and stop != start):
        raise
    counted, second = positions(max(math.ceil((stop - start) / step), 0)), start + step
    return np.where(counted == 0, start, np.where(counted == 1, second, start + counted * (second - start)))


def linspace(start: float, stop: float, count: int, has_endpoint: bool) -> Any:
    intervals = max(count - 1 if has_endpoint else count, 1)
    step = (stop - start) / intervals
    if count < 0 or not abs(step) < np.inf or (step == 0 and stop != start):
        raise
    values = positions(count) * step + start
    if has_endpoint and count > 1:
        values[count - 1] = stop
    return values


def frequencies(count: Any, spacing: Any, is_real: bool) -> Any:
    """Gives `np.fft.rfftfreq` if the transform is real, and otherwise `np.fft.fftfreq`."""
    span = int(count) * float(spacing)
    if count < 1 or not 1e-280 < abs(span) < 1e280:
        raise
    turns = positions(int(count) // 2 + 1 if is_real else int(count))
    return (turns if is_real else np.where(2 * turns < count, turns, turns - int(count))) * (1.0 / span)
