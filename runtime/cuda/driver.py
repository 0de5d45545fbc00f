"""The CUDA driver, with the status of every call checked."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_MOST_KEPT_BYTES = 1 << 30
_SMALLEST_BLOCK = 512


class CudaError(RuntimeError):
    pass


@cache
def bindings() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise CudaError("running on a GPU needs NVIDIA's cuda-bindings; add the extra `jitk[cuda]`") from error
    return driver


def call(name: str, *args: Any) -> Any:
    status, *results = getattr(bindings(), name)(*args)
    if status == bindings().CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError(f"the GPU is out of memory, in {name}{args}")
    if status:
        raise CudaError(f"{name} failed with {status.name}")
    return results[0] if results else None


class Gpu:
    """Its primary context, which CuPy and PyTorch use too, is current within `with`."""

    def __init__(self, ordinal: int) -> None:
        device, attributes = call("cuDeviceGet", ordinal), bindings().CUdevice_attribute
        self.name = call("cuDeviceGetName", 256, device).partition(b"\0")[0].decode()
        major = call("cuDeviceGetAttribute", attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)
        minor = call("cuDeviceGetAttribute", attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)
        self.architecture = f"sm_{major}{minor}"
        self._context = call("cuDevicePrimaryCtxRetain", device)
        self._kept: list[tuple[int, int]] = []  # the sizes and addresses of free blocks, the oldest first
        self._lock = threading.Lock()

    def __enter__(self) -> Gpu:
        call("cuCtxPushCurrent", self._context)
        return self

    def __exit__(self, *error: object) -> None:
        call("cuCtxPopCurrent")

    def upload(self, address: int, host_address: int, size: int, stream: int) -> None:
        if size:
            call("cuMemcpyHtoDAsync", address, host_address, size, stream)

    def fetch(self, host_address: int, address: int, size: int, stream: int) -> None:
        if size:
            call("cuMemcpyDtoHAsync", host_address, address, size, stream)
        call("cuStreamSynchronize", stream)

    def download(self, into: Any, address: int, stream: int) -> Any:
        self.fetch(into.ctypes.data, address, into.nbytes, stream)
        return into

    @contextmanager
    def borrowed(self, size: int) -> Iterator[int]:
        """A block from a pool of plain allocations. It serves the default stream alone, so reuse is in order."""
        with self._lock:
            block = next((block for block in self._kept if size <= block[0] <= 2 * size + _SMALLEST_BLOCK), None)
            if block:
                self._kept.remove(block)
        block = block or self._new_block(max(size, _SMALLEST_BLOCK))
        try:
            yield block[1]
        finally:
            with self._lock:
                self._kept.append(block)
            self._trim(_MOST_KEPT_BYTES)

    def _new_block(self, size: int) -> tuple[int, int]:
        try:
            return size, int(call("cuMemAlloc", size))
        except MemoryError:
            self._trim(0)
            return size, int(call("cuMemAlloc", size))

    def _trim(self, limit: int) -> None:
        with self._lock:
            while sum(size for size, _ in self._kept) > limit:
                call("cuMemFree", self._kept.pop(0)[1])


@cache
def _start() -> None:
    driver = bindings()
    try:
        (status,) = driver.cuInit(0)
    except Exception as error:  # the type differs between releases of the bindings
        raise CudaError("no GPU can be used: NVIDIA's driver is not installed") from error
    if status:
        raise CudaError(f"no GPU can be used: the driver says {status.name}")


def current_ordinal() -> int:
    """The device that CuPy or PyTorch has made current, or else the first."""
    _start()
    return int(call("cuCtxGetDevice")) if int(call("cuCtxGetCurrent")) else 0


@cache
def gpu(ordinal: int) -> Gpu:
    _start()
    return Gpu(ordinal)
