"""The time for each element at sizes near powers of two, from within the first cache to beyond the last."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import jitk

from ..processes.worker import time_calls
from ..programs import awkward, workloads
from ..small import IS_SMALL

POWERS = [64] if IS_SMALL else [64, 128, 256, 512, 1024, 2048, 4096]
_SECONDS = 0.005 if IS_SMALL else 0.04

# Each takes a square of float32.
KINDS: dict[str, Callable[[Any], Any]] = {
    "a + a": lambda a: a + a,
    "a + a.T": lambda a: a + a.T,
    "a.sum(0)": lambda a: a.sum(0),
    "a @ a[0]": lambda a: a @ a[0],
    "a.cumsum(0)": lambda a: a.cumsum(0),
    "softmax": workloads.softmax,
    "laplacian": awkward.periodic_laplacian,
}


def sides_near(power: int) -> list[int]:
    return [power * 1000 // 1024, power - 1, power, power + 1]


def measure() -> Iterator[tuple[str, int, float]]:
    """A kind of kernel, the side of its square, and the seconds for each element."""
    for name, function in KINDS.items():
        for side in (side for power in POWERS for side in sides_near(power)):
            call = partial(jitk.jit(function, strict=True), np.random.default_rng(0).random((side, side), np.float32))
            call()
            yield name, side, statistics.median(time_calls(call, _SECONDS)) / side**2


def report() -> None:
    times = {(name, side): seconds * 1e9 for name, side, seconds in measure()}
    print(f"| ns for each element | {' | '.join(map(str, POWERS))} |")
    print(f"|---|{'--:|' * len(POWERS)}")
    for name in KINDS:
        groups = ([times[name, side] for side in sides_near(power)] for power in POWERS)
        print(f"| `{name}` | {' | '.join(f'{min(own):.2f} to {max(own):.2f}' for own in groups)} |")
