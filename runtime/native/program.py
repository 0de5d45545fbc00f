"""Holds plans, loaded and ready to run in one call."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from ...codegen.graph.sizes import SizeGuard, hint, is_same
from ..build.loader import Code, key_of
from ..build.processor import thread_count
from ..internals import DATA_OFFSET

if TYPE_CHECKING:
    from ...codegen.plan.records import Plan


# What `run` returns, as in executor.c. 0 is success.
NO_MEMORY, UNSUITABLE_ARRAYS, NO_PLAN, FIRST_CHECK = 1, 2, 3, 4
MOST_NOTES = 1024  # of floating-point conditions in one region, as in executor.c


class Input(NamedTuple):
    first_byte: int  # from the array's data pointer; negative strides put it below
    bytes: int
    alignment: int
    is_written: bool


class Runnable(Protocol):
    """Stands for a loaded plan. `run(table, parameters, *inputs, *results)` runs it; each parameter is eight bytes."""

    @property
    def table(self) -> Any: ...
    @property
    def run(self) -> Callable[..., int]: ...
    @property
    def witness(self) -> Callable[[], int]: ...

    def has_plan(self, parameters: bytes) -> bool:
        """Says whether it can run at the sizes among these parameters, and makes a plan for them if it must."""


class Program(NamedTuple):
    table: bytes
    run: Callable[..., int]
    witness: Callable[[], int]
    codes: Sequence[Code]  # they stay loaded for as long as this lives

    def has_plan(self, parameters: bytes) -> bool:
        return True


class Variant(NamedTuple):
    """Holds a plan as plain data, for the sizes that pass its guards."""

    kernels: list[str]  # their keys in the cache
    words: list[int]
    calls: list[int]  # the words that hold the number of a kernel, and are to hold its address

    def linked(self, codes: Sequence[Code]) -> bytes:
        words = array("q", self.words)
        for position in self.calls:
            words[position] = codes[words[position]].address
        return words.tobytes()


END_OF_TABLE = bytes(16)


def variant_of(
    plan: Plan,
    flags: tuple[str, ...],
    inputs: Sequence[Input],
    results: int,
    guards: Iterable[SizeGuard],
    first_symbol: int,
) -> Variant:
    """Turns a plan into plain data. The symbols of its sizes are the last parameters."""
    from .table import filling_steps, launch_rows

    threads = 1 if plan.scratch_bytes and all(is_same(x.pieces, 1) for x in plan.launches) else thread_count()
    words = [DATA_OFFSET, len(inputs), len(inputs) + results, len(plan.launches), threads]
    words += [plan.arena_bytes, plan.scratch_bytes, plan.work, *chain(*inputs, *[Input(0, 0, 1, False)] * results)]
    calls = []
    for row in launch_rows(plan, len(inputs), range(len(plan.kernels))):
        calls.append(len(words))
        words += row
    steps = filling_steps(guards, words, first_symbol)
    head = [len(steps), len(words), *chain(*steps)]
    kernels = [key_of(kernel, flags) for kernel in plan.kernels]
    return Variant(
        kernels, [*head, *(min(hint(word), 2**63 - 1) for word in words)], [len(head) + position for position in calls]
    )
