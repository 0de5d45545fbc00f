"""Gets kernels for a GPU: from this process, from the disk cache, or from NVRTC."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from ...codegen.c.source import KernelSource, translation_unit
from ..build import cache as disk
from .driver import CudaError, Gpu, call


def _call(name: str, *args: Any) -> Any:
    try:
        from cuda.bindings import nvrtc

        status, *results = getattr(nvrtc, name)(*args)
    except Exception as error:  # for a missing library, the type differs between releases of the bindings
        raise CudaError(f"NVRTC cannot be used ({type(error).__name__}); add the extra `jitk[cuda]`") from error
    if status and name != "nvrtcCompileProgram":
        raise CudaError(f"{name} failed with {status.name}")
    return results[0] if len(results) == 1 else results or status


def _read(what: str, program: Any) -> bytes:
    buffer = bytearray(_call(f"nvrtcGet{what}Size", program))
    _call(f"nvrtcGet{what}", program, buffer)
    return bytes(buffer)


def compile_source(source: str, flags: Sequence[str], architecture: str, output: str = "CUBIN") -> bytes:
    """Compiles the source with NVRTC, and gives its `output`, which is "CUBIN", "PTX" or "ProgramLog"."""
    program = _call("nvrtcCreateProgram", source.encode(), b"kernels.cu", 0, [], [])
    try:
        options = [option.encode() for option in (*flags, f"--gpu-architecture={architecture}")]
        if _call("nvrtcCompileProgram", program, len(options), options):
            log = _read("ProgramLog", program).rstrip(b"\0").decode(errors="replace")
            raise CudaError(f"NVRTC failed for {architecture}: {log[:2000]}")
        return _read(output, program)
    finally:
        _call("nvrtcDestroyProgram", program)


class Module:
    """Holds a cubin on a device. It stays loaded, since launches of it may be pending on any stream."""

    def __init__(self, cubin: bytes) -> None:
        self.handle = call("cuModuleLoadData", cubin)

    def function(self, symbol: str) -> Any:
        return call("cuModuleGetFunction", self.handle, symbol.encode())


_functions: dict[tuple[Gpu, Path, str], Any] = {}


@lru_cache(maxsize=256)
def _module(device: Gpu, path: Path) -> Module:
    return Module(path.read_bytes())


def load(device: Gpu, kernels: Sequence[KernelSource], flags: tuple[str, ...]) -> tuple[list[Any], int]:
    """Gives the device's function for each kernel, and how often NVRTC ran."""
    root, machine = disk.folder(), (device.architecture, str(_call("nvrtcVersion")))
    keys = [disk.key_of(kernel.identity, *kernel.helpers, *flags, *machine) for kernel in kernels]
    missing = {}
    with device:
        for key, kernel in zip(keys, kernels, strict=True):
            if (device, root, key) not in _functions:
                name, _, symbol = (disk.read_note(root, key) or "").partition(" ")
                if name and (path := disk.find_library(root, name)):
                    _functions[device, root, key] = _module(device, path).function(symbol)
                else:
                    missing[key] = kernel
        if missing:
            module = Module(
                cubin := compile_source(translation_unit(list(missing.values())), flags, device.architecture)
            )
            _functions.update({(device, root, key): module.function(kernel.symbol) for key, kernel in missing.items()})
            disk.add_library(root, cubin, {key: kernel.symbol for key, kernel in missing.items()})
    return [_functions[device, root, key] for key in keys], int(bool(missing))
