"""Loads a plan on a GPU. It is run as a `Program` is, on arrays that may be on the device or here."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...codegen.plan.records import Launch, Plan
from ...codegen.schedule.target import BLOCK_THREADS, BUSY_BLOCKS, WARP
from ..native.program import FIRST_CHECK, UNSUITABLE_ARRAYS, Input
from ..native.table import ARENA, FIRST_ARRAY, PARAMETER, encode
from . import cublas, nvrtc
from .device_arrays import DeviceArray
from .driver import Gpu, call
from .placement import Placement

_WORKSPACE_ALIGNMENT = 256


class _BoundLaunch(NamedTuple):
    words: slice  # its arguments, among those of all steps
    kernel: Any
    dimensions: tuple[int, ...]  # of the grid and of a block
    check: int | None  # then its last word is the address of the witness


class CudaProgram:
    table = None

    def __init__(
        self, device: Gpu, plan: Plan, flags: tuple[str, ...], inputs: Sequence[Input], constants: Sequence[int]
    ) -> None:
        """Loads the plan's kernels. `constants` are the numbers of the inputs that are tables of the trace."""
        self._device, self._inputs, self._constants, self._last = device, inputs, constants, threading.local()
        own = dict.fromkeys(launch.kernel for launch in plan.launches if not launch.library)
        functions, self.compiler_runs = nvrtc.load(device, [plan.kernels[number] for number in own], flags)
        own.update(zip(own, functions, strict=True))
        words: list[tuple[int, int]] = []
        self._launches = []
        for launch in plan.launches:
            start, (check, witness) = len(words), launch.check or (None, 0)
            cuts = [number for cut in launch.cuts for number in (cut.extent, cut.grain, cut.pieces)]
            words += [
                encode(word, len(inputs)) for word in (*launch.arguments, *cuts, *[witness] * (check is not None))
            ]
            with device:
                kernel = cublas.Product(device, launch.library) if launch.library else own[launch.kernel]
            self._launches.append(_BoundLaunch(slice(start, len(words)), kernel, dimensions_of(launch), check))
        self._bases, self._offsets = np.array(words, np.int64).reshape(-1, 2).T
        self._parameters = np.flatnonzero(self._bases == PARAMETER)
        self._workspace = plan.arena_bytes + -plan.arena_bytes % _WORKSPACE_ALIGNMENT
        self._bytes = self._workspace + cublas.workspace_bytes(device) * any(x.library for x in plan.launches)

    def witness(self) -> int:
        return int(self._last.witness)

    def run(self, table: None, parameters: bytes, *arrays: Any) -> int:
        homes = (array.home for array in arrays if type(array) is DeviceArray)
        extents = [*self._inputs, *(Input(0, getattr(x, "nbytes", 0), 1, True) for x in arrays[len(self._inputs) :])]
        starts = [
            (x.address if type(x) is DeviceArray else x.ctypes.data) + e.first_byte
            for x, e in zip(arrays, extents, strict=True)
        ]
        if not self._are_suitable(starts):
            return UNSUITABLE_ARRAYS
        with self._device, Placement(self._device, next(homes, None)) as placement:
            bases = [0] * FIRST_ARRAY
            bases[ARENA] = self._bytes and placement.memory(self._bytes)
            for number, (array, start, extent) in enumerate(zip(arrays, starts, extents, strict=True)):
                if number in self._constants:
                    bases.append(self._device.resident(array))
                else:
                    is_read = number < len(self._inputs)
                    bases.append(placement.of(array, start, extent.bytes, is_read, extent.is_written))
            return self._launch(bases, parameters, placement.stream)

    def _are_suitable(self, starts: list[int]) -> bool:
        """Tests the inputs' alignment and overlap, as executor.c does. GPU and host addresses never meet."""
        spans = [(start, start + array.bytes) for start, array in zip(starts, self._inputs, strict=False)]
        for number, (array, (start, stop)) in enumerate(zip(self._inputs, spans, strict=True)):
            others = spans[:number] + spans[number + 1 :] if array.is_written else []
            if start % array.alignment or any(low < stop and start < high for low, high in others):
                return False
        return True

    def _launch(self, bases: list[int], parameters: bytes, stream: int) -> int:
        words = np.array(bases, np.int64)[self._bases] + self._offsets
        words[self._parameters] = np.frombuffer(parameters, np.int64)[self._offsets[self._parameters] // 8]
        # A kernel has one parameter, a structure of words, and the driver wants a pointer to a pointer to it.
        pointers = words.ctypes.data + 8 * np.array([step.words.start for step in self._launches], np.int64)
        first = pointers.ctypes.data
        for number, (own, kernel, dimensions, check) in enumerate(self._launches):
            if isinstance(kernel, cublas.Product):
                kernel.run(words[own].tolist(), bases[ARENA] + self._workspace, stream)
            else:
                call("cuLaunchKernel", kernel, *dimensions, 0, stream, first + 8 * number, 0)
            if check is not None:
                (self._last.witness,) = self._device.download(np.zeros(1, np.int64), int(words[own][-1]), stream)
                if self._last.witness:
                    return FIRST_CHECK + check
        return 0


def dimensions_of(launch: Launch) -> tuple[int, ...]:
    """Gives a launch's grid and block sizes. Few teams go into small blocks, which reach more multiprocessors."""
    in_warp = -(-WARP // launch.team)
    teams = max(min(BLOCK_THREADS // launch.team, launch.pieces // BUSY_BLOCKS // in_warp * in_warp), in_warp)
    return -(-launch.pieces // teams), 1, 1, launch.team, teams, 1
