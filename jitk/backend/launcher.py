"""Lets a region start a program of kernels.

The executor runs the program by itself, from a table whose address is in the launcher's `cell`. It calls the launcher
only for the first run, for sizes that have no plan yet, and when a floating-point flag has gone up.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..codegen.graph.sizes import Binding
from ..runtime import internals
from ..runtime.native.program import NO_MEMORY, NO_PLAN, Runnable
from .watched import Watched
from .work import Work

_REQUEST_WORDS = 4  # a cell and a request are laid out as in executor.c


def _memory_at(address: int, count: int, dtype: Any) -> Any:
    size = count * np.dtype(dtype).itemsize
    return np.frombuffer(internals.ffi.buffer(internals.ffi.cast("char *", address), size), dtype)


class Launcher:
    def __init__(self, program: Runnable, work: Work, watched: Watched | None, parameter_count: int) -> None:
        self._program, self._work, self._watched, self._parameter_count = program, work, watched, parameter_count
        self._tables: dict[bytes, bytes] = {}  # another thread may still be running an old one
        self.cell = np.array([0, id(self), watched is not None], np.int64)

    def __call__(self, request: int) -> None:
        """Makes the run that the executor could not, or reports the conditions of one that it has made."""
        status, flags, parameters_at, arrays_at = _memory_at(request, _REQUEST_WORDS, np.int64).tolist()
        work, parameters = self._work, _memory_at(parameters_at, 8 * self._parameter_count, np.uint8).tobytes()
        value_of = Binding(work.symbols_in(parameters).__getitem__)
        sizes = [entry.bytes for entry in work.inputs] + [x.size * x.dtype.itemsize for x in work.graph.results]
        addresses = _memory_at(arrays_at, len(sizes), np.int64).tolist()
        arrays = [_memory_at(at, value_of(size), np.uint8) for at, size in zip(addresses, sizes, strict=True)]
        if status == NO_PLAN:
            status = (self._watched or self._program).run(self._program.table, parameters, *arrays)
        elif self._watched and not status:
            self._watched.after_flags(status, flags, (self._program.table, parameters, *arrays))
        if status == NO_MEMORY:
            raise MemoryError("unable to allocate the temporary arrays of a compiled loop")
        if status:
            results = work.interpreted(work.graph, parameters, arrays)
            for memory, result in zip(arrays[len(work.inputs) :], results, strict=True):
                memory.view(result.dtype)[:] = result.reshape(-1)
        table = np.frombuffer(self._tables.setdefault(self._program.table, self._program.table), np.uint8)
        self.cell[0] = 0 if self._watched and self._watched.needs_care else table.ctypes.data
