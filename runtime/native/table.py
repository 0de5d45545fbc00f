"""A plan's launches as the words that launch.c reads."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from ...codegen.plan.records import Address, Plan

K = TypeVar("K")


NUMBER, PARAMETER, ARENA, SCRATCH, FIRST_ARRAY = range(5)


def encode(argument: Address | int, inputs: int) -> tuple[int, int]:
    """A base and an offset."""
    if isinstance(argument, int):
        return NUMBER, argument
    if argument.base == "param":
        return PARAMETER, 8 * argument.number
    first = {"arena": ARENA, "scratch": SCRATCH, "input": FIRST_ARRAY, "result": FIRST_ARRAY + inputs}
    return first[argument.base] + argument.number, argument.offset


def launch_rows(plan: Plan, inputs: int, kernels: Sequence[K]) -> Iterator[list[K | int]]:
    """A row for each launch, in which `kernels` stand for the addresses of the plan's kernels."""
    for launch in plan.launches:
        check, witness = launch.check or (-1, 0)
        row: list[K | int] = [kernels[launch.kernel], len(launch.cuts), len(launch.arguments), len(launch.moves)]
        row += [launch.pieces, launch.followers, check, *encode(witness, inputs)]
        for entry in (*launch.cuts, *(encode(argument, inputs) for argument in launch.arguments), *launch.moves):
            row += entry
        yield row
