"""A kernel that visits each row several times waits for memory in the first visit and the last, and never between.

So its last reduction, which reads from cache, asks for the next row and for the place of this row's results.
"""

from typing import NamedTuple

from ..kernel import Axes, Kernel


class Prefetch(NamedTuple):
    access: int  # a load or a store
    stage: int  # of the reductions in whose loop it happens
    axis: int
    steps: int  # ahead along that axis


def prefetches(kernel: Kernel, vector: Axes, parallel: tuple[int, ...]) -> tuple[Prefetch, ...]:
    result, stages = frozenset(kernel.axes) - kernel.unrolled, kernel.stages()
    row = tuple(result.difference(parallel))
    over_the_row = [stages[position] for position in kernel.positions("reduce") if kernel.values[position].axes == row]
    if not over_the_row or not parallel or len(row) != 1 or row[0] not in vector:
        return ()
    return tuple(
        Prefetch(position, max(over_the_row), parallel[-1], int(value.op == "load"))
        for position, value in enumerate(kernel.values)
        if value.op in ("load", "store") and len(value.args) == (value.op == "store")
        if value.stride(row[0]) == 1 and frozenset(dict(value.terms)) == result
    )
