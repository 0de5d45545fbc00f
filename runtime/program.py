"""A plan, loaded and ready to run in one call."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..codegen.plan import Address, Plan
from .host import thread_count
from .loader import load

# What `run` returns, as in executor.c. 0 is success.
NO_MEMORY, UNSUITABLE_ARRAYS, FIRST_CHECK = 1, 2, 3

# The data pointer is the first field of NumPy's array struct. Reading it in C saves a buffer request for each array.
_DATA_OFFSET = object.__basicsize__
# A program of about a microsecond keeps the GIL, as NumPy's small operations do: getting it back could take far longer.
_BRIEF_WORK = 2000


class Input(NamedTuple):
    first_byte: int  # from the array's data pointer; negative strides put it below
    bytes: int
    alignment: int
    is_written: bool


class Program:
    """`run(table, parameters, *inputs, *results)` executes it. The parameters are bytes, eight for each."""

    def __init__(self, plan: Plan, flags: tuple[str, ...], inputs: Sequence[Input], results: int) -> None:
        addresses, (self.run, self.witness), self.compiler_runs = load(plan.kernels, flags)
        first = {"arena": 2, "scratch": 3, "input": 4, "result": 4 + len(inputs)}

        def encode(argument: Address | int) -> tuple[int, int]:
            if isinstance(argument, int):
                return 0, argument
            if argument.base == "param":
                return 1, 8 * argument.number
            return first[argument.base] + argument.number, argument.offset

        threads = thread_count() if any(launch.pieces > 1 for launch in plan.launches) else 1
        words = [_DATA_OFFSET, len(inputs), len(inputs) + results, len(plan.launches), threads, plan.arena_bytes]
        words += [plan.scratch_bytes, plan.work < _BRIEF_WORK]
        for array in [*inputs, *[Input(0, 0, 1, False)] * results]:
            words += array
        for launch in plan.launches:
            check, witness = launch.check or (-1, 0)
            words += [addresses[launch.kernel], len(launch.cuts), len(launch.arguments), len(launch.moves)]
            words += [launch.pieces, launch.followers, check, *encode(witness)]
            for entry in (*launch.cuts, *map(encode, launch.arguments), *launch.moves):
                words += entry
        self.table = np.array(words, np.int64).tobytes()
