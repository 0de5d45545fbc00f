"""How much of each program more cores could share, for when there is no larger machine to measure on."""

import os
from collections.abc import Callable
from math import prod
from typing import Any
from unittest import mock

import jitk
from jitk.codegen.schedule.threads import work_of

from ..programs.catalogue import GROUPS, program

CORES = 64


def supersteps(function: Callable[..., Any], args: list[Any], cores: int) -> list[tuple[int, int]]:
    """The estimated work and the pieces of each superstep, in a plan for that many cores."""
    with mock.patch.dict(os.environ, JITK_NUM_THREADS=str(cores)):
        compilations = jitk.jit(function, strict=True).explain(*args).compilations
    return [
        (
            sum(work_of(tiled.launch.kernel, tiled.launch.schedule) for tiled in superstep.launches),
            prod(cut.pieces for cut in superstep.launches[0].cuts),
        )
        for compilation in compilations
        for superstep in compilation.supersteps
    ]


def modelled_speed_up(function: Callable[..., Any], args: list[Any], cores: int) -> float:
    """If equal pieces went round in turns, and neither memory nor the barriers took any time."""
    steps = supersteps(function, args, cores)
    return sum(work for work, _ in steps) / sum(work * -(-pieces // cores) / pieces for work, pieces in steps)


def report() -> None:
    print(f"| in a plan for {CORES} cores | barriers | serial fraction | modelled speed-up |\n|---|--:|--:|--:|")
    for name in [*GROUPS["workloads"], "gpt2"]:
        steps = supersteps(*program(name), CORES)
        serial = sum(work for work, pieces in steps if pieces == 1) / sum(work for work, _ in steps)
        barriers = sum(pieces > 1 for _, pieces in steps)
        print(f"| {name} | {barriers} | {serial:.2%} | {modelled_speed_up(*program(name), CORES):.0f} |", flush=True)
