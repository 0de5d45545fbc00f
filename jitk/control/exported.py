"""Leaves all that a region gives back in arrays while a function is exported, since no Python will read its record."""

from __future__ import annotations

from typing import Any

from ..codegen.flow.ir import Check, Loop, Memory, SideExit, walk
from ..codegen.flow.record import FIRST_FREE_WORD
from ..errors import Uncapturable
from ..trace.array import Array
from ..trace.memory import Storage
from ..trace.region import Region
from ..trace.region_runs import run_region
from ..trace.stages import allocation
from .taped import Reader, TapedOutputs


class ExportedOutputs(TapedOutputs):
    def __init__(self, region: Region) -> None:
        super().__init__(region)
        self._is_mapped = True  # as under `vmap`, what follows the loop cannot depend on how it went

    def _new(self, model: Storage) -> Memory:
        """Gives memory for a result, which is one more input of the region."""
        region, storage = self.region, Storage(model.shape, model.dtype, model.owner, "result")
        storage.source, storage.is_private = allocation(self.trace, storage), False
        region.results.append(storage)
        self._storages[memory := region.memory_of(storage)] = storage
        memory.is_seen = False
        return memory

    def _array(self, array: Array) -> Reader:
        """Gives the reader of a copy of the array, though on some paths it may be one from before the loop."""
        region = self.region
        slots = [root.slot for root in region.memory_of(array.storage).pointees() if root.slot is not None]
        read: Any = super()._array(array)
        region.copies += [(region.results[-1], region.inputs[slot]) for slot in slots]
        return read  # type: ignore[no-any-return]

    def close(self) -> None:
        if self.region.generators:
            raise Uncapturable("it draws random numbers", "pass them in an array")
        if not self._endings:
            raise Uncapturable("it raises on every path")
        if len(self._endings) > 1:
            raise Uncapturable("it may return from the function, or go on", "use `break`, and return after the loop")
        # Iterations in lanes could not tell which error came first. An exit with an obstacle keeps a loop in order.
        for loop in (statement for statement in walk(self.region.body) if isinstance(statement, Loop)):
            if any(isinstance(statement, Check) and statement.failure is not None for statement in walk(loop.body)):
                loop.exit = SideExit([], "an export has no Python to go on")

    def run(self) -> int:
        run_region(self.trace, self.region, FIRST_FREE_WORD, [True, False], False)
        return self._endings[0]
