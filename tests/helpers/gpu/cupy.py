"""As much of CuPy as jitk touches, over the emulated GPU's memory."""

import contextlib
from types import SimpleNamespace

import numpy as np

STREAM = SimpleNamespace(ptr=1234)
cuda = SimpleNamespace(Device=lambda ordinal: contextlib.nullcontext(), get_current_stream=lambda: STREAM)


class MemoryPointer:
    def __init__(self, block, offset):
        self.block, self.offset = block, offset

    def __add__(self, distance):
        return MemoryPointer(self.block, self.offset + distance)


class ndarray:
    __module__ = "cupy"
    __array_ufunc__ = None  # so that NumPy can do none of the work
    ordinal = 0

    def __init__(self, shape, dtype, memptr, strides):
        self.data, self._array = memptr, np.ndarray(shape, dtype, memptr.block, memptr.offset, strides)
        self.shape, self.dtype = self._array.shape, self._array.dtype

    @property
    def __cuda_array_interface__(self):
        return self._array.__array_interface__

    def __dlpack_device__(self):
        return 2, self.ordinal

    def get(self):
        return self._array.copy()


def empty(size, dtype):
    room = np.full(size + 256, 255, dtype)
    return ndarray((size,), dtype, MemoryPointer(room, -room.ctypes.data % 256), None)


def asarray(array):
    result = ndarray(array.shape, array.dtype, empty(array.nbytes, np.uint8).data, None)
    result._array[...] = array
    return result


__name__ = "cupy"
