"""Gives the arrays of one run their addresses on the device, and moves those that are on the host."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

from .device_arrays import DeviceArray, Home
from .driver import Gpu, Rows

_LARGEST_PITCH = 2**31 - 1


class Placement(ExitStack):
    """Places a run's arrays. On leaving, what was written is back where it came from, and no host memory is in use."""

    def __init__(self, device: Gpu, home: Home | None) -> None:
        super().__init__()
        self._device, self._home = device, home
        self.stream = home.stream() if home else 0
        self._has_moved = False

    def memory(self, size: int) -> int:
        if self._home is None:
            return self.enter_context(self._device.borrowed(size))
        self.callback(id, block := DeviceArray(self._home.empty(size), self._home))  # only to keep it until then
        return int(block.address)

    def of(self, array: Any, start: int, size: int, is_read: bool, is_written: bool) -> int:
        """Gives the address on the device of the `size` bytes that the array has from `start` on."""
        if type(array) is DeviceArray:
            return self.enter_context(array.home.opened(array, is_written)) if is_read else start
        if not self._has_moved:
            self._has_moved = True
            self.callback(self._device.wait, self.stream)
        address = self.memory(size)

        def move(copy: Callable[[int, int, Rows, int], None]) -> None:
            for offset, rows in _without_gaps(array):
                copy(address + offset, start + offset, rows, self.stream)

        if is_read:
            move(self._device.upload)
        if is_written:
            self.push(lambda failure, *_: None if failure else move(self._device.fetch))
        return address


def _without_gaps(array: Any) -> Iterator[tuple[int, Rows]]:
    """Yields the array's runs of bytes, counted from its lowest. Other threads and arrays may own the gaps."""
    axes = sorted((abs(stride), extent) for extent, stride in zip(array.shape, array.strides, strict=True))
    width, apart = array.itemsize if array.size else 0, []
    for stride, extent in (axis for axis in axes if axis[1] > 1 and array.size):
        if stride <= width:
            width += (extent - 1) * stride
        else:
            apart.append((extent, stride))
    count, pitch = longest = max((axis for axis in apart if axis[1] <= _LARGEST_PITCH), default=(1, 0))
    if pitch:
        apart.remove(longest)
    for steps in itertools.product(*(range(0, extent * stride, stride) for extent, stride in apart)):
        yield sum(steps), Rows(width, count, pitch)
