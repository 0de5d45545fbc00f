"""Gets machine code for kernels: from this process, from the disk cache, or from the compiler."""

import os
import sys
import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

# cffi's own front end parses declarations with pycparser, whose import alone would use up a warm start's budget.
import _cffi_backend

from ..codegen.plan import KernelSource, translation_unit
from . import buffers
from . import cache as disk
from .host import thread_count
from .toolchain import FLAGS, Compiler, CompilerError, find_compiler

ffi: Any = _cffi_backend.FFI()
# A compiler takes about as long to start as to compile this much text.
_WORTH_A_PROCESS = 4000
# The executor finds Python's functions in the running interpreter, which macOS must be told. It is not worth -O2.
_EXECUTOR_FLAGS = ("-O1", "-pthread", *(("-undefined", "dynamic_lookup") if sys.platform == "darwin" else ()))
# cffi closes its libraries when the interpreter exits, while the pool's threads may still be running in one.
_LOAD_FLAGS = os.RTLD_NOW | os.RTLD_NODELETE


class Executor(NamedTuple):
    run: Any
    witness: Any


class Loaded(NamedTuple):
    addresses: list[int]
    executor: Executor
    compiler_runs: int  # for kernels; the executor is built once for all functions


_libraries: dict[Path, Any] = {}  # never closed: programs point into them
_addresses: dict[tuple[Path, str], int] = {}
_executor: list[Executor] = []


def load(kernels: Sequence[KernelSource], flags: tuple[str, ...]) -> Loaded:
    root, compiler = disk.folder(), find_compiler()
    keys = [_key(kernel, flags, compiler) for kernel in kernels]
    missing = {key: kernel for key, kernel in zip(keys, kernels, strict=True) if not _resolve(root, key)}
    jobs = [(batch, flags) for batch in _batches(missing)]
    compiler_runs = len(jobs)
    executor_key = _key(_executor_source(), (), compiler)
    if not _executor and not disk.find(root, executor_key):
        jobs.append(({executor_key: _executor_source()}, _EXECUTOR_FLAGS))
    _build_all(root, compiler, jobs)
    if not _executor:
        _executor.append(_load_executor(root, executor_key))
    addresses = [_resolve(root, key) for key in keys]
    if 0 in addresses:
        raise CompilerError(f"a kernel vanished from the cache in {root} as soon as it was compiled")
    return Loaded(addresses, _executor[0], compiler_runs)


def _key(kernel: KernelSource, flags: tuple[str, ...], compiler: Compiler) -> str:
    return disk.key_of(kernel.identity, *kernel.helpers, *FLAGS, *flags, compiler.fingerprint, os.uname().machine)


@cache
def _executor_source() -> KernelSource:
    files = (Path(__file__).with_name(f"{name}.c") for name in ("blocks", "pool", "executor", "bindings"))
    text = "\n".join(file.read_text(encoding="utf-8") for file in files)
    return KernelSource("jitk_bind", text, (), text)


def _open(path: Path) -> Any:
    if path not in _libraries:
        try:
            _libraries[path] = _cffi_backend.load_library(str(path), _LOAD_FLAGS)
        except OSError as error:
            raise CompilerError(f"{error}; set JITK_CACHE_DIR to a folder from which code may run") from error
    return _libraries[path]


def _resolve(root: Path, key: str) -> int:
    """The kernel's address, or 0."""
    if (root, key) not in _addresses and (found := disk.find(root, key)):
        function = _open(found[0]).load_function(ffi.typeof("void(*)(void)"), found[1])
        _addresses[root, key] = int(ffi.cast("uintptr_t", function))
    return _addresses.get((root, key), 0)


def _load_executor(root: Path, key: str) -> Executor:
    found = disk.find(root, key)
    if found is None:
        raise CompilerError(f"the executor vanished from the cache in {root} as soon as it was compiled")
    builtins: dict[str, Any] = {}
    _open(found[0]).load_function(ffi.typeof("void(*)(uintptr_t)"), found[1])(id(builtins))
    buffers.install(builtins["use_blocks"])
    return Executor(builtins["run"], builtins["witness"])


def _batches(kernels: dict[str, KernelSource]) -> list[dict[str, KernelSource]]:
    """About equal shares of the text, one for each core that is worth starting."""
    worthwhile = 1 + sum(len(kernel.identity) for kernel in kernels.values()) // _WORTH_A_PROCESS
    batches: list[dict[str, KernelSource]] = [{} for _ in range(min(len(kernels), thread_count(), worthwhile))]
    sizes = [0] * len(batches)
    for key in sorted(kernels, key=lambda key: -len(kernels[key].identity)):
        smallest = sizes.index(min(sizes))
        batches[smallest][key] = kernels[key]
        sizes[smallest] += len(kernels[key].identity)
    return batches


def _build_all(root: Path, compiler: Compiler, jobs: list[tuple[dict[str, KernelSource], tuple[str, ...]]]) -> None:
    errors: list[CompilerError] = []

    def build(kernels: dict[str, KernelSource], flags: tuple[str, ...]) -> None:
        try:
            with disk.workspace(root) as workspace:
                compiler.shared_library(translation_unit(list(kernels.values())), flags, workspace / "built.so")
                disk.publish(root, workspace / "built.so", {key: kernel.symbol for key, kernel in kernels.items()})
        except CompilerError as error:
            errors.append(error)
        except OSError as error:
            errors.append(CompilerError(f"cannot write to the cache ({error}); set JITK_CACHE_DIR to another folder"))

    threads = [threading.Thread(target=build, args=job) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]
