"""A plan's launches as the words that launch.c reads."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from ..codegen.plan import Address, Plan

K = TypeVar("K")


def launch_rows(plan: Plan, inputs: int, kernels: Sequence[K]) -> Iterator[list[K | int]]:
    """A row for each launch, in which `kernels` stand for the addresses of the plan's kernels."""
    first = {"arena": 2, "scratch": 3, "input": 4, "result": 4 + inputs}

    def encode(argument: Address | int) -> tuple[int, int]:
        if isinstance(argument, int):
            return 0, argument
        if argument.base == "param":
            return 1, 8 * argument.number
        return first[argument.base] + argument.number, argument.offset

    for launch in plan.launches:
        check, witness = launch.check or (-1, 0)
        row: list[K | int] = [kernels[launch.kernel], len(launch.cuts), len(launch.arguments), len(launch.moves)]
        row += [launch.pieces, launch.followers, check, *encode(witness)]
        for entry in (*launch.cuts, *map(encode, launch.arguments), *launch.moves):
            row += entry
        yield row
