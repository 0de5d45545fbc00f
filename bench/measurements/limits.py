"""How far each program is from what this machine's memory and arithmetic allow."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jitk
from jitk.codegen.graph.primitive import primitive
from jitk.report.peaks import Peaks, peaks

from ..processes.worker import time_calls
from ..programs.catalogue import GROUPS, program
from ..small import IS_SMALL


class Distance(NamedTuple):
    name: str
    seconds: float
    memory_floor: float  # to read the arguments and write the results once
    arithmetic_floor: float


def _best(function: Callable[..., Any], *args: Any) -> float:
    function(*args)
    time.sleep(0.05)
    return min(time_calls(partial(function, *args), 0.02 if IS_SMALL else 0.4))


def measure(names: Iterable[str], machine: Peaks) -> Iterator[Distance]:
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
    machine = peaks()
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
