"""What jitk costs: start-up, memory, compile time, and calls that it cannot speed up."""

import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import jitk

from .programs import GROUPS
from .speed import PAUSE
from .unfriendly import UNFRIENDLY, converge, long_chain, tangle
from .worker import time_calls


def _fresh(name: str, cache: str) -> dict[str, Any]:
    command = [sys.executable, "-m", "bench.fresh", name]
    done = subprocess.run(command, env=os.environ | {"JITK_CACHE_DIR": cache}, capture_output=True, text=True, check=True)
    facts: dict[str, Any] = json.loads(done.stdout)
    return facts


def start_up() -> None:
    for package in (jitk, jitk.codegen, jitk.runtime):  # as pip does when it installs
        compileall.compile_dir(package.__path__[0], quiet=1)
    print("| program          | first call, empty cache (s) | import and first call, warm cache (ms) | memory beyond results (MB) |")
    print("|---|--:|--:|--:|")
    for name in [*GROUPS["fusion"], "heat", "escape_time"]:
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = _fresh(name, cache), [_fresh(name, cache) for _ in range(3)]
        assert not any(run["compiles"] or run["sympy"] for run in warm), "a warm start ran the compiler or imported SymPy"
        # The time of the kernels themselves is no cost of starting.
        added = statistics.median(run["import"] + run["first"] - run["second"] for run in warm)
        print(f"| {name:<16} | {cold['first']:.2f} | {added * 1e3:.0f} | {warm[0]['extra_bytes'] / 1e6:.1f} |", flush=True)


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
    print(f"\nA convergence loop on 1000x1000: NumPy {plain * 1e3:.0f} ms, jitk {ours * 1e3:.0f} ms, {plain / ours:.1f}x")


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


SECTIONS = {"start-up": start_up, "never-slower": never_slower, "compile-time": compile_time}
