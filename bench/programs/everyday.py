"""Everyday code that is hard on a tracer: tiny arrays, dictionaries, recursion, and calls that all differ."""

import collections
from typing import Any

import numpy as np
from numpy.random import Generator

from ..small import scaled
from . import Programs, by_name

# Python loops around small work


def _log_likelihood(mean: float, data: Any) -> Any:
    return -0.5 * np.sum((data - mean) ** 2)


def metropolis_step(mean: float, data: Any) -> float:
    proposal = mean + np.random.rand() - 0.5
    if np.random.rand() < np.exp(_log_likelihood(proposal, data) - _log_likelihood(mean, data)):
        return proposal
    return mean


def metropolis(data: Any, steps: int) -> Any:
    mean, chain = 0.0, []
    for step in range(steps):
        mean = metropolis_step(mean, data)
        chain.append({"step": step, "mean": mean})
    return chain


def q_learning(rewards: Any, episodes: int) -> Any:
    table, rng = collections.defaultdict(lambda: np.zeros(2)), np.random.default_rng(0)
    for _ in range(episodes):
        state = 0
        for _ in range(20):
            action = rng.integers(2) if rng.random() < 0.2 else int(np.argmax(table[state]))
            after = min(max(state + 2 * action - 1, 0), len(rewards) - 1)
            table[state][action] += 0.1 * (rewards[after] + 0.9 * table[after].max() - table[state][action])
            state = after
    return dict(table)


def _turn(origin: Any, a: Any, b: Any) -> Any:
    return (a[0] - origin[0]) * (b[1] - origin[1]) - (a[1] - origin[1]) * (b[0] - origin[0])


def lower_hull(points: Any) -> Any:
    hull = []
    for point in sorted(map(tuple, points)):
        while len(hull) > 1 and _turn(hull[-2], hull[-1], point) <= 0:
            hull.pop()
        hull.append(point)
    return np.array(hull)


def _escape_time(a: float, b: float) -> int:
    x, y, count = 0.0, 0.0, 0
    while count < 400 and x * x + y * y <= 4:
        x, y, count = x * x - y * y + a, 2 * x * y + b, count + 1
    return count


def escape_times(points: Any) -> Any:
    """Unlike the others, its helper is worth calling from Python."""
    seen = {}
    for a, b in points.tolist():
        count = _escape_time(a, b)
        seen[count] = seen.get(count, 0) + 1
    return seen


# Values that steer the call


def cell_list(positions: Any) -> Any:
    cells = {}
    for i, cell in enumerate(positions.astype(int)):
        cells.setdefault(tuple(cell), []).append(i)
    out = np.zeros_like(positions)
    for members in cells.values():
        d = positions[members][:, None] - positions[members]
        out[members] += (d / (1 + (d**2).sum(-1, keepdims=True))).sum(1)
    return out


def four_branches(x: Any) -> Any:
    y = np.exp(x) * 2
    if x[0] > 0.5:
        y = y * 2
    if x[1] > 0.5:
        y = y + 1
    if x[2] > 0.5:
        y = np.sqrt(y)
    if x[3] > 0.5:
        y = y - 1
    return y


def means_by_label(labels: Any, values: Any) -> Any:
    return {int(label): values[labels == label].mean() for label in np.unique(labels)}


def run_lengths(x: Any) -> Any:
    runs, last, length = [], x[0], 0
    for value in x:
        if value != last:
            runs.append((int(last), length))
            last, length = value, 0
        length += 1
    return dict(runs)


def largest_doubled(x: Any, count: int) -> Any:
    return [x[i] * 2 for i in np.argsort(x)[-count:].tolist()]


# Arguments that are never the same


def word_counts(words: list[str]) -> Any:
    counts = collections.Counter()
    for word in words:
        counts[word] += 1
    return np.array(sorted(counts.values())).cumsum()


def convert(rates: dict[str, float], currency: str, prices: Any) -> Any:
    return np.round(rates[currency] * prices, 2)


def standardise_each(series: list[Any]) -> Any:
    return [(x - x.mean()) / (x.std() + 1e-9) for x in series]


def horner(coefficients: list[float], x: Any) -> Any:
    y = np.zeros_like(x)
    for coefficient in coefficients:
        y = y * x + coefficient
    return y


# Recursion


def quicksort(x: Any) -> Any:
    if len(x) <= 1:
        return x
    pivot = x[0]
    return np.concatenate([quicksort(x[x < pivot]), x[x == pivot], quicksort(x[x > pivot])])


def regression_tree(x: Any, y: Any, depth: int = 0) -> Any:
    if depth == 6 or len(y) < 8 or y.var() < 1e-3:
        return float(y.mean())
    feature = x[:, depth % x.shape[1]]
    is_left = feature < np.median(feature)
    return [regression_tree(x[side], y[side], depth + 1) for side in (is_left, ~is_left)]


def cofactors(a: Any) -> Any:
    if len(a) == 1:
        return a[0, 0]
    return sum((-1) ** j * a[0, j] * cofactors(np.delete(a[1:], j, axis=1)) for j in range(len(a)))


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def _simpson(f: Any, low: float, high: float, tolerance: float) -> Any:
    a, b, c, d, e = (f(low + (high - low) * k / 4) for k in range(5))
    whole, halves = (high - low) / 6 * (a + 4 * c + e), (high - low) / 12 * (a + 4 * b + 2 * c + 4 * d + e)
    if abs(whole - halves) < tolerance:
        return halves
    middle = (low + high) / 2
    return _simpson(f, low, middle, tolerance / 2) + _simpson(f, middle, high, tolerance / 2)


def adaptive_integral(frequencies: Any) -> Any:
    return _simpson(lambda t: np.sum(np.sin(frequencies * t)), 0.0, 3.0, 1e-6)


def _series(rng: Generator) -> list[Any]:
    return [rng.random(length) for length in rng.integers(2, 50, rng.integers(10, 40))]


_RATES = {f"currency {number}": 1 + number / 7 for number in range(200)}

EVERYDAY: Programs = by_name(
    (metropolis_step, lambda rng: (rng.random(), rng.standard_normal(50))),
    (metropolis, lambda rng: (rng.standard_normal(50), scaled(1000))),
    (q_learning, lambda rng: (rng.random(8), scaled(40))),
    (lower_hull, lambda rng: (rng.random((150, 2)),)),
    (escape_times, lambda rng: (rng.uniform(-1, 0.5, (scaled(2000), 2)),)),
    (cell_list, lambda rng: (5 * rng.random((scaled(500), 3)),)),
    (four_branches, lambda rng: (rng.random(scaled(200_000)),)),
    (means_by_label, lambda rng: (rng.integers(0, 1000, 100), rng.random(100))),
    (run_lengths, lambda rng: (rng.integers(0, 3, 150),)),
    (largest_doubled, lambda rng: (rng.random(100), int(rng.integers(1, 20)))),
    (word_counts, lambda rng: (list(map(str, rng.integers(0, 100, 800))),)),
    (convert, lambda rng: (_RATES, f"currency {rng.integers(200)}", rng.random(5))),
    (standardise_each, lambda rng: (_series(rng),)),
    (horner, lambda rng: (rng.random(rng.integers(2, 30)).tolist(), rng.random(10))),
    (quicksort, lambda rng: (rng.random(scaled(20_000)),)),
    (regression_tree, lambda rng: (rng.random((1000, 3)), rng.random(1000))),
    (cofactors, lambda rng: (rng.random((6, 6)),)),
    (fibonacci, lambda rng: (int(rng.integers(16, 21)),)),
    (adaptive_integral, lambda rng: (3 * rng.random(4),)),
)
