"""Builds the executor once from the C of this folder, and binds it as Python builtins."""

import sys
import threading
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ...codegen.c.source import KernelSource
from ..build.loader import Loaded, load
from ..build.toolchain import CompilerError
from ..internals import DATA_OFFSET, ffi
from . import buffers, limits

# It finds Python's functions in the running interpreter, which macOS must be told. It is not worth -O2.
_FLAGS = ("-O1", "-pthread", *(("-undefined", "dynamic_lookup") if sys.platform == "darwin" else ()))


class Executor(NamedTuple):
    run: Any
    witness: Any
    has_plan: Any
    run_parts: Any
    normals: Any
    time_launches: Any
    watch: Any
    ask_if_changed: Any
    taken_flags: Any
    taken_notes: Any
    pinned: Any
    is_in_heap: Any
    drop_heap: Any


_bound: dict[int, Executor] = {}


@cache
def _source() -> KernelSource:
    files = (
        Path(__file__).with_name(f"{name}.c")
        for name in ("blocks", "flags", "pool", "heap", "launch", "formulas", "executor", "normals", "bindings")
    )
    text = "\n".join(file.read_text(encoding="utf-8") for file in files)
    return KernelSource("jitk_bind", text, (), text)


def load_with_executor(
    kernels: Sequence[KernelSource], flags: tuple[str, ...], on_progress: Callable[[int], Any] = int
) -> tuple[Loaded, Executor]:
    """Loads the kernels, and gives the executor too. The first call builds it side by side with them."""
    loaded = load(kernels, flags, on_progress, None if _bound else (_source(), _FLAGS))
    if loaded.resident:
        builtins: dict[str, Any] = {}
        bind = ffi.cast("void(*)(uintptr_t, uintptr_t, intptr_t)", loaded.resident.address)
        bind(id(builtins), threading.main_thread().ident, DATA_OFFSET)
        # Of two threads that get here, one's is used.
        if _bound.setdefault(0, made := Executor(*(builtins[name] for name in Executor._fields))) is made:
            buffers.install(builtins["use_blocks"], builtins["around_block"])
            limits.obey(builtins["limit_threads"])
    return loaded, _bound[0]


def executor() -> Executor | None:
    """Gives the executor, or None if there is no compiler to build it."""
    try:
        return _bound.get(0) or load_with_executor((), ())[1]
    except CompilerError:
        return None
