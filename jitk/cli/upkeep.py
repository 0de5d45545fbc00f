"""Implements `jitk cache` and `jitk doctor`."""

import os
import platform
import shlex
from typing import Any

import numpy as np

from .. import __version__
from ..backend.host import host_target
from ..errors import UnsupportedError
from ..function import jit
from ..report.terminal import amount, plural
from ..runtime.build import cache as disk
from ..runtime.build.processor import thread_count
from ..runtime.build.toolchain import CompilerError, find_compiler
from ..runtime.cuda.driver import CudaError, current_ordinal, gpu
from .command_line import UsageError

_PROBE: Any = np.sqrt


def cache_summary() -> str:
    root = disk.folder()
    files, exposed = disk.own_files(root), disk.exposed_folder(root)
    summary = (
        f"{root}: {plural(len(files), 'file')}, {amount(sum(files.values()), 'B')} of {amount(disk.size_limit(), 'B')}"
    )
    if exposed:
        return f"{summary}; not used, because other users can write to {exposed}"
    return summary + "; read-only" * (root.exists() and not os.access(root, os.W_OK))


def clear_cache() -> str:
    files = disk.own_files(disk.folder())
    try:
        for path in files:
            path.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"cannot remove {error.filename}: {error.strerror}") from error
    return f"Removed {plural(len(files), 'file')}, {amount(sum(files.values()), 'B')}, from {disk.folder()}"


def _compiler() -> str:
    import subprocess

    try:
        command = find_compiler().command
        version = subprocess.run([*command, "--version"], capture_output=True, text=True, timeout=10).stdout
    except (CompilerError, OSError, subprocess.TimeoutExpired) as error:
        return f"none: {error}"
    return f"{shlex.join(command)} ({(version.splitlines() or ['of unknown version'])[0]})"


def _gpu() -> str:
    try:
        device, x = gpu(current_ordinal()), np.arange(1e6)
        is_right = np.array_equal(jit(_PROBE, device="cuda")(x), np.sqrt(x))
    except CudaError as error:
        return f"none: {error}"
    return f"{device.name} ({device.architecture}); a kernel {'agrees with' if is_right else 'DIFFERS from'} NumPy"


def doctor() -> bool:
    """Prints the facts of this machine, and says whether a kernel ran and was right."""
    target, x = host_target(), np.arange(1e6)
    print(f"jitk      {__version__}, on Python {platform.python_version()} and NumPy {np.__version__}")
    print(f"compiler  {_compiler()}")
    print(f"vectors   {8 * target.vector_bytes} bits ({target.overrides or 'baseline'}, {platform.machine()})")
    print(f"threads   {thread_count()}")
    print(f"cache     {cache_summary()}")
    print(f"GPU       {_gpu()}")
    try:
        function = jit(_PROBE, strict=True)
        is_right = np.array_equal(function(x), function.__wrapped__(x)) and not function.stats.numpy_calls
        outcome = "not run: JITK_DISABLE is set" if function.stats.numpy_calls else "DIFFERS from NumPy"
        print(f"kernel    {'ran, and agrees with NumPy' if is_right else outcome}")
    except UnsupportedError as error:
        print(f"kernel    did not run: {error}")
        return False
    return is_right
