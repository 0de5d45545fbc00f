"""Finds the storages whose memory overlaps an array's."""

from __future__ import annotations

import weakref
from bisect import bisect_left
from typing import Any

from numpy.lib.array_utils import byte_bounds

from ..runtime.cuda.device_arrays import DeviceArray, may_overlap
from .memory import Storage


def _bounds(memory: Any) -> tuple[int, int]:
    return memory.bounds() if type(memory) is DeviceArray else byte_bounds(memory) if memory.size else (0, 0)


class Overlaps:
    """Finds storages by address, and keeps none alive. Addresses are looked up only once something is written."""

    def __init__(self) -> None:
        self.is_in_use = False
        self._unsorted: list[weakref.ref[Storage]] = []
        self._starts: list[int] = []
        self._sorted: list[weakref.ref[Storage]] = []
        self._longest = 0

    def add(self, storage: Storage) -> None:
        self._unsorted.append(weakref.ref(storage))

    def others(self, storage: Storage) -> list[Storage]:
        self.is_in_use = True
        while self._unsorted:
            self._insert(self._unsorted.pop())
        low, high = _bounds(storage.memory)
        near = slice(bisect_left(self._starts, low - self._longest + 1), bisect_left(self._starts, high))
        alive = [
            (start, ref, other)
            for start, ref in zip(self._starts[near], self._sorted[near], strict=True)
            if (other := ref())
        ]
        self._starts[near], self._sorted[near] = [start for start, _, _ in alive], [ref for _, ref, _ in alive]
        return [other for _, _, other in alive if other is not storage and may_overlap(storage.memory, other.memory)]

    def _insert(self, ref: weakref.ref[Storage]) -> None:
        if storage := ref():
            low, high = _bounds(storage.memory)
            position = bisect_left(self._starts, low)
            self._starts.insert(position, low)
            self._sorted.insert(position, ref)
            self._longest = max(self._longest, high - low)
