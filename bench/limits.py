"""How far each program is from what this machine's memory and arithmetic allow."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import jitk
from jitk.codegen.graph.primitive import primitive

from .programs import GROUPS, program
from .small import IS_SMALL
from .worker import time_calls


class Machine(NamedTuple):
    bytes_per_second: float
    vectors_per_second: float  # of simple instructions, on all threads


class Distance(NamedTuple):
    name: str
    seconds: float
    memory_floor: float  # to read the arguments and write the results once
    arithmetic_floor: float


def _best(function: Callable[..., Any], *args: Any) -> float:
    function(*args)
    time.sleep(0.05)
    return min(time_calls(partial(function, *args), 0.02 if IS_SMALL else 0.4))


def measure_machine() -> Machine:
    """The rates of an addition to 32 MB, and of a matrix product, which does a fused multiply-add a vector."""
    x, a = np.ones(1 << 23, np.float32), np.ones((960, 960), np.float32)
    add, product = jitk.jit(lambda x: x + 1), jitk.jit(np.matmul)
    return Machine(
        2 * x.nbytes / _best(add, x), len(a) ** 3 / product.explain(a, a).kernels[0].lanes / _best(product, a, a)
    )


def measure(names: Iterable[str], machine: Machine) -> Iterator[Distance]:
    for name in names:
        function, args = program(name)
        jitted, vectors = jitk.jit(function, strict=True), 0.0
        for kernel in jitted.explain(*args).kernels:
            fused = min(kernel.operations.get("add", 0), kernel.operations.get("multiply", 0))
            vectors += (
                sum(primitive(op).cost * count for op, count in kernel.operations.items()) - fused
            ) / kernel.lanes
        result = jitted(*args)
        moved = sum(getattr(x, "nbytes", 0) for x in (*args, *(result if isinstance(result, tuple) else [result])))
        yield Distance(
            name, _best(jitted, *args), moved / machine.bytes_per_second, vectors / machine.vectors_per_second
        )


def report() -> None:
    machine = measure_machine()
    print(
        f"Memory: {machine.bytes_per_second / 1e9:.1f} GB/s.",
        f"Arithmetic: {machine.vectors_per_second / 1e9:.1f} G vectors/s.\n",
    )
    print("| ms | jitk | memory floor | arithmetic floor | times the higher floor |\n|---|--:|--:|--:|--:|")
    for name, *seconds in measure(GROUPS["workloads"][:-1], machine):
        print(
            f"| {name} | {' | '.join(f'{s * 1e3:.2f}' for s in seconds)} | {seconds[0] / max(seconds[1:]):.1f} |",
            flush=True,
        )
