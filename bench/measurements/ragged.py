"""Calls whose sizes keep changing."""

import math
import statistics
import time
import tracemalloc
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import jitk
from examples.gpt2 import cached_step, generate_with_cache, random_model

from ..processes.worker import time_calls
from ..programs.catalogue import GROUPS, program
from ..programs.workloads import layer_norm, softmax
from ..small import IS_SMALL
from .speed import PAUSE

_CALLS, _TOKENS, _SHAPES, _ROUNDS = (50, 3, 100, 1) if IS_SMALL else (2000, 128, 100_000, 7)


def _in_turn(*calls: Callable[[], Any]) -> list[float]:
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(_ROUNDS):
        for call, own in zip(calls, times, strict=True):
            time.sleep(PAUSE)
            own += time_calls(call, 0.1)
    return list(map(statistics.median, times))


def _call_on_each(function: Callable[..., Any], batches: Sequence[Any]) -> None:
    for batch in batches:
        function(*batch)


def _with_symbols(function: Callable[..., Any], args: Sequence[Any]) -> Any:
    """The jitted function, after a call in which every extent over 4 was another."""
    jitted = jitk.jit(function, strict=True)
    shorter = (x[tuple(slice(n - 1 if n > 4 else n) for n in x.shape)].copy() if np.ndim(x) else x for x in args)
    jitted(*shorter)
    jitted(*args)
    return jitted


def new_shapes() -> None:
    print(
        "| us a call | NumPy | jitk | over NumPy | traces | compiles | more than at a fixed shape |\n|---|" + "--:|" * 6
    )
    rng = np.random.default_rng(0)
    pool = rng.standard_normal(300 * 300, np.float32)
    for function, vectors in ((softmax, 0), (layer_norm, 2)):
        shapes = np.divmod(rng.permutation(300 * 300)[: 2 * _CALLS], 300)
        batches = [
            (pool[: n * m].reshape(n, m), *[pool[:m]] * vectors) for n, m in zip(*np.add(shapes, 1), strict=True)
        ]
        _call_on_each(jitted := jitk.jit(function), batches[:_CALLS])
        plain, ours = (
            t / _CALLS for t in _in_turn(*(partial(_call_on_each, f, batches[_CALLS:]) for f in (function, jitted)))
        )
        small = pool[:400].reshape(20, 20), *[pool[:20]] * vectors
        fixed, symbolic = _in_turn(partial(jitk.jit(function), *small), partial(jitted, *small))
        counts = f"{jitted.stats.traces} | {jitted.stats.compiles}"
        times = f"{plain * 1e6:.1f} | {ours * 1e6:.1f} | {plain / ours:.1f}x"
        print(f"| {function.__name__} | {times} | {counts} | {(symbolic - fixed) * 1e6:.1f} |")


def symbols() -> None:
    print("| ms | fixed sizes | symbols | ratio |\n|---|--:|--:|--:|")
    ratios = []
    for name in GROUPS["workloads"]:
        function, args = program(name)
        (fixed := jitk.jit(function, strict=True))(*args)
        times = _in_turn(partial(fixed, *args), partial(_with_symbols(function, args), *args))
        ratios.append(times[1] / times[0])
        print(f"| {name} | {times[0] * 1e3:.3g} | {times[1] * 1e3:.3g} | {ratios[-1]:.2f} |", flush=True)
    print(f"| geometric mean | | | {math.prod(ratios) ** (1 / len(ratios)):.2f} |")


def generation() -> None:
    model = random_model(2, 48, 2, 301, 64) if IS_SMALL else random_model(6, 768, 12, 50_257, 1024)  # as distilgpt2
    step, times = jitk.jit(cached_step), []
    for function in (step, cached_step, step, cached_step, step):
        start = time.perf_counter()
        generate_with_cache(function, list(range(16)), model, _TOKENS)
        times.append((time.perf_counter() - start) / _TOKENS * 1e3)
        time.sleep(PAUSE)
    plain, ours = min(times[1::2]), min(times[2::2])
    print(f"GPT-2, ms a token: NumPy {plain:.1f}, jitk {ours:.1f} ({plain / ours:.2f}x)")
    print(f"The first run took {times[0]:.1f} with its compiles; {step.stats}")


def memory() -> None:
    jitted, pool, peaks = jitk.jit(softmax), np.zeros(400 * 400, np.float32), []
    tracemalloc.start()
    for count, shape in enumerate(np.random.default_rng(0).permutation(400 * 400)[:_SHAPES].tolist(), 1):
        rows, columns = shape // 400 + 1, shape % 400 + 1
        jitted(pool[: rows * columns].reshape(rows, columns))
        if count in (_SHAPES // 2, _SHAPES):
            peaks.append(f"{tracemalloc.get_traced_memory()[0] / 1e6:.2f} MB after {count:,}")
    tracemalloc.stop()
    print(f"Memory over different shapes: {', '.join(peaks)}")
