"""A plan, loaded and ready to run in one call."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...codegen.plan.records import Plan
from ..build.host import thread_count
from ..internals import DATA_OFFSET
from .executor import load_with_executor
from .table import launch_rows

# What `run` returns, as in executor.c. 0 is success.
NO_MEMORY, UNSUITABLE_ARRAYS, FIRST_CHECK = 1, 2, 3

# A program of about a microsecond keeps the GIL, as NumPy's small operations do: getting it back could take far longer.
_BRIEF_WORK = 2000


class Input(NamedTuple):
    first_byte: int  # from the array's data pointer; negative strides put it below
    bytes: int
    alignment: int
    is_written: bool


class Runnable(Protocol):
    """What each target gives for a plan."""

    compiler_runs: int

    @property
    def table(self) -> Any: ...
    @property
    def run(self) -> Callable[..., int]: ...
    @property
    def witness(self) -> Callable[[], int]: ...


class Program:
    """`run(table, parameters, *inputs, *results)` executes it. The parameters are bytes, eight for each."""

    def __init__(self, plan: Plan, flags: tuple[str, ...], inputs: Sequence[Input], results: int) -> None:
        (self._codes, _, self.compiler_runs), (self.run, self.witness) = load_with_executor(plan.kernels, flags)
        threads = thread_count() if any(launch.pieces > 1 for launch in plan.launches) else 1
        words = [DATA_OFFSET, len(inputs), len(inputs) + results, len(plan.launches), threads, plan.arena_bytes]
        words += [plan.scratch_bytes, plan.work < _BRIEF_WORK, plan.work > _BRIEF_WORK * len(plan.launches)]
        for array in [*inputs, *[Input(0, 0, 1, False)] * results]:
            words += array
        for row in launch_rows(plan, len(inputs), [code.address for code in self._codes]):
            words += row
        self.table = np.array(words, np.int64).tobytes()
