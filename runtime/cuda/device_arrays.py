"""Describes CuPy arrays and PyTorch tensors on a GPU in one way."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, lru_cache
from math import prod
from types import SimpleNamespace
from typing import Any

import numpy as np

from .driver import Gpu, Rows, gpu

Shape = tuple[int, ...]
_DLPACK_CUDA = (2, 13)  # plain and managed memory


class DeviceArray:
    """Stands for a GPU array, with `shape`, `strides`, `dtype` and `flags`. Its memory cannot be read from here."""

    __slots__ = ("address", "dtype", "flags", "handle", "home", "shape", "strides")

    def __init__(self, handle: Any, home: Home) -> None:
        facts = handle.__cuda_array_interface__
        self.handle, self.home = handle, home
        self.shape, self.dtype = tuple(facts["shape"]), np.dtype(facts["typestr"])
        self.address, is_read_only = facts["data"]
        dense = (self.dtype.itemsize * prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))
        self.strides = tuple(facts.get("strides") or dense)
        self.flags = SimpleNamespace(writeable=not is_read_only)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def bounds(self) -> tuple[int, int]:
        """Gives the addresses of its first byte and of the one after its last."""
        spans = [(extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True)]
        low = self.address + sum(min(span, 0) for span in spans)
        return low, low if 0 in self.shape else low + sum(map(abs, spans)) + self.dtype.itemsize

    def viewed(self, shape: Shape, dtype: np.dtype[Any], offset: int, strides: Shape) -> DeviceArray:
        """Gives another view of its memory. `offset` counts bytes from its first byte."""
        distance = self.bounds()[0] + offset - self.address
        return DeviceArray(self.home.view(self.handle, shape, dtype, distance, strides), self.home)

    def downloaded(self) -> Any:
        """Gives a copy of all its bytes on the host, gaps included."""
        low, high = self.bounds()
        with self.home.gpu() as device, self.home.opened(self, False) as start:
            return device.download(np.empty(high - low, np.uint8), start, self.home.stream())

    def overwrite(self, contents: Any) -> None:
        """Overwrites its memory with bytes like those that `downloaded` gives."""
        with self.home.gpu() as device, self.home.opened(self, True) as start:
            device.upload(start, contents.ctypes.data, Rows(contents.nbytes), self.home.stream())
            device.wait(self.home.stream())

    def over(self, contents: Any) -> Any:
        """Gives an ndarray that lies in these downloaded bytes as this array does in its own."""
        array = np.ndarray(self.shape, self.dtype, contents, self.address - self.bounds()[0], self.strides)
        array.flags.writeable = self.flags.writeable
        return array

    def saved(self) -> Callable[[], None]:
        """Gives a function that puts its bytes back as they are now."""
        (low, high), home = self.bounds(), self.home
        copy = DeviceArray(home.empty(high - low), home)

        def move(is_back: bool) -> None:
            with home.gpu() as device, home.opened(self, is_back) as start:
                target, source = (start, copy.address) if is_back else (copy.address, start)
                device.copy(target, source, high - low, home.stream())

        move(False)
        return lambda: move(True)


class Home:
    """Stands for a library and one of its devices. Results come from its own pool, on its current stream."""

    def __init__(self, library: Any, ordinal: int) -> None:
        self.library, self.ordinal = library, ordinal

    def __str__(self) -> str:
        return f"{self.library.__name__} on GPU {self.ordinal}"

    def gpu(self) -> Gpu:
        return gpu(self.ordinal)

    def opened(self, array: DeviceArray, is_written: bool) -> AbstractContextManager[int]:
        """Gives the lowest address of the array's values, for work on the stream."""
        return nullcontext(array.bounds()[0])

    def stream(self) -> int:
        raise NotImplementedError

    def empty(self, size: int) -> Any:
        raise NotImplementedError

    def view(self, handle: Any, shape: Shape, dtype: np.dtype[Any], distance: int, strides: Shape) -> Any:
        raise NotImplementedError

    def placed(self, array: Any) -> Any:
        """Gives a copy of an ndarray, as one of the library's arrays."""
        dense = np.array(array, array.dtype.newbyteorder("="), order="K")
        made = self.allocate(dense.shape, dense.dtype, dense.strides)
        made.overwrite(dense)
        return made.handle

    def allocate(self, shape: Shape, dtype: np.dtype[Any], strides: Shape) -> DeviceArray:
        return DeviceArray(self.view(self.empty(prod(shape) * dtype.itemsize), shape, dtype, 0, strides), self)


class _CuPy(Home):
    def stream(self) -> int:
        with self.library.cuda.Device(self.ordinal):
            return int(self.library.cuda.get_current_stream().ptr)

    def empty(self, size: int) -> Any:
        with self.library.cuda.Device(self.ordinal):
            return self.library.empty(size, np.uint8)

    def view(self, handle: Any, shape: Shape, dtype: np.dtype[Any], distance: int, strides: Shape) -> Any:
        return self.library.ndarray(shape, dtype, handle.data + distance if distance else handle.data, strides)


class _Torch(Home):
    @contextmanager
    def opened(self, array: DeviceArray, is_written: bool) -> Iterator[int]:
        """Gives the values' address. A tensor may be its memory's conjugate or negative, which its interface hides."""
        tensor, (low, high) = array.handle, array.bounds()
        if tensor.is_conj() or tensor.is_neg():
            span = tensor.as_strided([(high - low) // array.dtype.itemsize], [1])
            yield (plain := span.resolve_conj().resolve_neg()).data_ptr()
            if is_written:
                span.copy_(plain)
        else:
            yield low
            if is_written:
                self.library.autograd.graph.increment_version(tensor)

    def stream(self) -> int:
        return int(self.library.cuda.current_stream(self.ordinal).cuda_stream)

    def empty(self, size: int) -> Any:
        return self.library.empty(size, dtype=self.library.uint8, device=f"cuda:{self.ordinal}")

    def view(self, handle: Any, shape: Shape, dtype: np.dtype[Any], distance: int, strides: Shape) -> Any:
        # A tensor cannot step backwards, so a reversed view is a copy.
        backwards = [axis for axis, stride in enumerate(strides) if stride < 0]
        first = (
            handle.storage_offset() * handle.element_size()
            + distance
            + sum((shape[a] - 1) * strides[a] for a in backwards)
        )
        steps, own = [abs(stride) // dtype.itemsize for stride in strides], getattr(self.library, dtype.name)
        if own == handle.dtype:  # then it shares the tensor's signs and its version counter
            view = handle.as_strided(shape, steps, first // dtype.itemsize)
        else:
            whole = handle.as_strided([handle.untyped_storage().nbytes() // handle.element_size()], [1], 0)
            memory = whole.resolve_conj().resolve_neg().untyped_storage()
            view = handle.new_empty(0, dtype=own).set_(memory, first // dtype.itemsize, shape, steps)
        return view.flip(backwards) if backwards else view


def _library_of(kind: Any) -> str | None:
    names = (base.__module__.partition(".")[0] for base in kind.__mro__ if "__dlpack_device__" in vars(base))
    return next((name for name in names if name in ("cupy", "torch")), None)


library_of: Callable[[type], str | None] = lru_cache(maxsize=1024)(_library_of)


@cache
def _home(library: str, ordinal: int) -> Home:
    return (_CuPy if library == "cupy" else _Torch)(sys.modules[library], ordinal)


def is_on_device(value: Any) -> bool:
    return library_of(type(value)) is not None and value.__dlpack_device__()[0] in _DLPACK_CUDA


def describe(value: Any) -> DeviceArray:
    return DeviceArray(value, _home(str(library_of(type(value))), value.__dlpack_device__()[1]))


def may_overlap(first: Any, second: Any) -> bool:
    if DeviceArray not in (type(first), type(second)):
        return np.may_share_memory(first, second)
    return type(first) is type(second) and max(first.bounds()[0], second.bounds()[0]) < min(
        first.bounds()[1], second.bounds()[1]
    )
