"""Runs recursive filters over signals, each of which is a row. The arithmetic is SciPy's, in its order.

A filter is a function that takes one sample and gives one, and changes its state. Each row has a state of its own.
"""

from collections.abc import Callable
from typing import Any


def through_sections(sections: Any, state: Any, value: Any) -> Any:
    """Takes a sample through second-order sections, with two numbers of state for each."""
    for at in range(len(sections)):
        b0, b1, b2, _, a1, a2 = sections[at]
        result = b0 * value + state[2 * at]
        state[2 * at] = b1 * value - a1 * result + state[2 * at + 1]
        state[2 * at + 1] = b2 * value - a2 * result
        value = result
    return value


def through_polynomials(polynomials: Any, state: Any, value: Any) -> Any:
    """Takes a sample through a numerator and a denominator of one length, in the transposed direct form II."""
    b, a = polynomials
    result = state[0] + b[0] * value
    for at in range(1, len(state)):
        state[at - 1] = state[at] + value * b[at] - result * a[at]
    state[len(state) - 1] = value * b[len(state)] - result * a[len(state)]
    return result


def filter_rows(
    part: int, rows: int, step: Callable[..., Any], coefficients: Any, signals: Any, first: Any, out: Any, last: Any
) -> None:
    """Filters one part's rows. `first` has their states before that, and `last` gets those after it."""
    own = coefficients.copy()  # which no store can change
    for row in range(part * rows, min((part + 1) * rows, len(signals))):
        state = first[row].copy()
        for at in range(signals.shape[1]):
            out[row, at] = step(own, state, signals[row, at])
        last[row] = state
