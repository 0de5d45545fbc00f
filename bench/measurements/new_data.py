"""Times programs with and without `@jit`, on new data at each call, from the fourth call on."""

import statistics
import time
from typing import NamedTuple

import numpy as np

import jitk

from ..programs import Function, MakeArguments, Programs
from ..small import IS_SMALL
from .speed import PAUSE

_FIRST_CALLS = 3
_ROUNDS = 1 if IS_SMALL else 15
_SECONDS_PER_TURN, _MOST_CALLS_PER_TURN = 0.02, 2 if IS_SMALL else 200


class Comparison(NamedTuple):
    first: float  # the seconds of the first jitted call
    plain: float  # of a later call
    jitted: float
    ratio: float  # of the jitted time to the plain one
    late_traces: int  # after the third call


def _mean_seconds(function: Function, make_args: MakeArguments, seeds: range) -> float:
    calls = [make_args(np.random.default_rng(seed)) for seed in seeds]
    np.random.seed(seeds[0])
    start = time.perf_counter()
    for args in calls:
        function(*args)
    return (time.perf_counter() - start) / len(calls)


def compare(function: Function, make_args: MakeArguments) -> Comparison:
    jitted = jitk.jit(function)
    first, *_ = [_mean_seconds(jitted, make_args, range(seed, seed + 1)) for seed in range(_FIRST_CALLS)]
    traces = jitted.stats.traces
    count = int(np.clip(_SECONDS_PER_TURN / _mean_seconds(function, make_args, range(1)), 1, _MOST_CALLS_PER_TURN))
    plain, ours = list[float](), list[float]()
    for turn in range(_ROUNDS):
        seeds = range(_FIRST_CALLS + turn * count, _FIRST_CALLS + (turn + 1) * count)
        for contender, times in [(function, plain), (jitted, ours)][:: (-1) ** turn]:
            time.sleep(PAUSE)
            times.append(_mean_seconds(contender, make_args, seeds))
    ratio = statistics.median(own / other for own, other in zip(ours, plain, strict=True))
    return Comparison(first, statistics.median(plain), statistics.median(ours), ratio, jitted.stats.traces - traces)


def report(programs: Programs) -> dict[str, Comparison]:
    rows = {}
    print("| program | first call (ms) | plain (us) | jitk (us) | ratio | later traces | within 5% + 1 us |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for name, (function, make_args) in programs.items():
        first, plain, ours, ratio, late_traces = rows[name] = compare(function, make_args)
        verdict = "yes" if ratio <= 1.05 + 1e-6 / plain else "NO"
        times = f"{first * 1e3:,.0f} | {plain * 1e6:,.1f} | {ours * 1e6:,.1f}"
        print(f"| {name} | {times} | {ratio:.2f} | {late_traces} | {verdict} |", flush=True)
    leads = [1 / row.ratio for row in rows.values()]
    mean, median = statistics.geometric_mean(leads), statistics.median(leads)
    print(f"\nThe geometric mean is {mean:.1f}x, and the median {median:.1f}x.")
    return rows
