"""What a call of Python costs from a compiled loop, beside what it costs from Python's own."""

import ctypes
import ctypes.util
import statistics
import time
from collections.abc import Callable
from typing import Any

import jitk

from ..small import scaled
from .speed import installed


def calling(function: Any, count: int) -> Any:
    total = 0.0
    for step in range(count):
        total += function(0.5 * step)
    return total


def idling(function: Any, count: int) -> Any:
    total = 0.0
    for step in range(count):
        total += 0.5 * step
    return total


def _callees() -> dict[str, Any]:
    cbrt = ctypes.CDLL(ctypes.util.find_library("m")).cbrt
    cbrt.restype, cbrt.argtypes = ctypes.c_double, [ctypes.c_double]
    found = {"a ctypes function": cbrt}
    if "numba" in installed():
        import numba

        found["a helper under `@njit`"] = numba.njit(lambda x: x + 1.0)
    return found


def _nanoseconds(loop: Callable[..., Any], callee: Any) -> float:
    count, start = scaled(100_000), time.perf_counter()
    loop(callee, count)
    return 1e9 * (time.perf_counter() - start) / count


def report() -> None:
    print("| ns for each call | from Python | from a compiled loop | more |\n|---|--:|--:|--:|")
    for name, callee in _callees().items():
        loops = [calling, idling, jitk.jit(calling, strict=True), jitk.jit(idling, strict=True)]
        turns = [[_nanoseconds(loop, callee) for loop in loops] for _ in range(9)]
        plain, plain_loop, ours, our_loop = map(statistics.median, zip(*turns, strict=True))
        theirs, ours = plain - plain_loop, ours - our_loop
        print(f"| {name} | {theirs:.0f} | {ours:.0f} | {ours - theirs:.0f} |", flush=True)
