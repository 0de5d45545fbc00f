"""Speed against size, from ten elements to a hundred million."""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import jitk

from ..processes.worker import time_calls
from ..programs import awkward, workloads
from ..small import IS_SMALL

SIZES = [10**power for power in range(1, 4 if IS_SMALL else 9)]


def _rows(size: int, width: int) -> Any:
    width = min(width, size)
    return np.random.default_rng(0).random((size // width, width), np.float32)


def _square(size: int) -> Any:
    return _rows(size, max(int(size**0.5), 3))


# Each makes arguments for which the function does about `size` elements of work.
SWEEPS: dict[str, tuple[Callable[..., Any], Callable[[int], tuple[Any, ...]]]] = {
    "gelu": (workloads.gelu, lambda size: (_rows(size, size),)),
    "softmax": (workloads.softmax, lambda size: (_rows(size, 650),)),
    "column_scores": (workloads.column_scores, lambda size: (_rows(size, min(37, size // 5)),)),
    "pairwise": (workloads.pairwise, lambda size: (_rows(3 * int((size / 3) ** 0.5 + 1), 3),) * 2),
    "periodic_laplacian": (awkward.periodic_laplacian, lambda size: (_square(size),)),
}


def measure() -> Iterator[tuple[str, int, float, float]]:
    """A program, a size, and the seconds of NumPy and of jitk."""
    for name, (function, make_args) in list(SWEEPS.items())[: 1 if IS_SMALL else None]:
        jitted = jitk.jit(function)
        for size in SIZES:
            args = make_args(size)
            jitted(*args)
            seconds = []
            for contender in (function, jitted):
                time.sleep(0.01)
                seconds.append(statistics.median(time_calls(partial(contender, *args), 0.15)))
            yield name, size, seconds[0], seconds[1]


def report() -> None:
    print(f"| ns for each element (speed over NumPy's) | {' | '.join(f'{size:.0e}' for size in SIZES)} |")
    print(f"|---|{'--:|' * len(SIZES)}")
    for name, size, plain, ours in measure():
        start, end = f"| {name} |" * (size == SIZES[0]), "\n" * (size == SIZES[-1])
        print(f"{start} {ours / size * 1e9:.3g} ({plain / ours:.1f}x) |", end=end, flush=True)
