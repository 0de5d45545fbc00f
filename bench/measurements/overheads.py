"""What jitk costs: start-up, memory, compile time, and calls that it cannot speed up."""

import compileall
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import jitk

from ..processes.worker import time_calls
from ..programs.catalogue import GROUPS
from ..programs.unfriendly import UNFRIENDLY, converge, long_chain, tangle
from .speed import PAUSE, installed


class StartUp(NamedTuple):
    name: str
    cold: float  # the seconds of the first call, with an empty cache
    warm: float  # of the import and the first call, less the time of the kernels themselves
    extra_bytes: int  # at the peak, beyond arguments and results
    numpys_extra_bytes: int


def in_new_process(name: str, cache: str, contender: str = "jitk") -> dict[str, Any]:
    command, environment = (
        [sys.executable, "-m", "bench.processes.fresh", name, contender],
        os.environ | {"JITK_CACHE_DIR": cache},
    )
    done = subprocess.run(command, env=environment, cwd=Path(__file__).parents[2], capture_output=True, check=True)
    facts: dict[str, Any] = json.loads(done.stdout)
    return facts


def measure_start_up(names: Iterable[str]) -> Iterator[StartUp]:
    for package in (jitk, jitk.codegen, jitk.runtime):  # as pip does when it installs
        compileall.compile_dir(package.__path__[0], quiet=1)
    for name in names:
        with tempfile.TemporaryDirectory() as cache:
            cold, warm, plain = (
                in_new_process(name, cache),
                [in_new_process(name, cache) for _ in range(3)],
                in_new_process(name, cache, "numpy"),
            )
        assert not any(run["compiles"] or run["sympy"] for run in warm), "a warm start compiled, or imported SymPy"
        added = statistics.median(run["import"] + run["first"] - run["second"] for run in warm)
        yield StartUp(name, cold["first"], added, warm[0]["extra_bytes"], plain["extra_bytes"])


def start_up() -> None:
    print("| program | first call, empty cache (s) | JAX's | import and first call, warm (ms) | extra MB | NumPy's |")
    print("|---|--:|--:|--:|--:|--:|")
    rows = []
    for name, cold, warm, ours, plain in measure_start_up(GROUPS["workloads"]):
        peer = in_new_process(name, "", "jax")["first"] if "jax" in installed() else math.nan
        rows.append((cold, peer, warm))
        print(
            f"| {name} | {cold:.2f} | {peer:.2f} | {warm * 1e3:.0f} | {ours / 1e6:.1f} | {plain / 1e6:.0f} |",
            flush=True,
        )
    cold, peer, warm = map(statistics.median, zip(*rows, strict=True))
    print(f"| median | {cold:.2f} | {peer:.2f} | {warm * 1e3:.0f} | | |")


def _compare(function: Callable[..., Any], args: Any) -> tuple[float, float, float]:
    """The seconds of jitk's first call, and then of a call with NumPy and with jitk."""
    jitted, start = jitk.jit(function), time.perf_counter()
    jitted(*args)
    first, plain, ours = time.perf_counter() - start, list[float](), list[float]()
    for _ in range(9):
        time.sleep(PAUSE)
        plain += time_calls(partial(function, *args), 0.04)
        time.sleep(PAUSE)
        ours += time_calls(partial(jitted, *args), 0.04)
    return first, statistics.median(plain), statistics.median(ours)


def never_slower() -> None:
    print("| program | first call (ms) | NumPy (us) | jitk (us) | within 5% + 2 us |\n|---|--:|--:|--:|---|")
    for name, (function, make_args) in UNFRIENDLY.items():
        first, plain, ours = _compare(function, make_args())
        verdict = "yes" if ours <= 1.05 * plain + 2e-6 else "NO"
        print(f"| {name:<24} | {first * 1e3:.0f} | {plain * 1e6:,.1f} | {ours * 1e6:,.1f} | {verdict} |", flush=True)
    _, plain, ours = _compare(converge, [np.random.default_rng(0).random((1000, 1000)), 0.02])
    print(
        f"\nA convergence loop on 1000x1000: NumPy {plain * 1e3:.0f} ms, jitk {ours * 1e3:.0f} ms, {plain / ours:.1f}x"
    )


def compile_time() -> None:
    print("| operations | a repeated step (s) | no two steps alike (s) |\n|--:|--:|--:|")
    for count in (1_000, 3_000, 10_000):
        seconds = []
        for function in (long_chain, tangle):
            with tempfile.TemporaryDirectory() as os.environ["JITK_CACHE_DIR"]:
                start = time.perf_counter()
                jitk.jit(function, strict=True)(np.linspace(0, 1, 1000), count)
                seconds.append(time.perf_counter() - start)
            del os.environ["JITK_CACHE_DIR"]
        print(f"| {count:,} | {seconds[0]:.2f} | {seconds[1]:.2f} |", flush=True)
