"""An emulated GPU. The CUDA C that jitk prints runs on the CPU, behind NVIDIA's own Python bindings.

It checks what the kernels compute and how they are launched. It says nothing of speed, or of what only hardware does.
"""

import ctypes
import functools
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from quick_flags import QUICK_LINKING

HERE = Path(__file__).parent


@functools.cache
def real_gpu_problem():
    """Asked in another process, since the bindings remember the first driver that they find."""
    script = "from jitk.runtime.cuda import driver\ntry: driver.gpu(0)\nexcept driver.CudaError as error: print(error)"
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.strip()


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory()


@functools.cache
def libraries():
    path = Path(_folder().name, "libcuda.so.1")
    subprocess.run(
        ["cc", "-O2", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", HERE / "libraries.c", "-o", path, "-lm"],
        check=True,
    )
    return ctypes.CDLL(str(path))


def variable(name):
    return ctypes.c_long.in_dll(libraries(), name)


def recorded(name):
    return variable(name).value


@functools.cache
def _compiler():
    """With device.h precompiled, since the standard headers take longer than most kernels."""
    command = [*shlex.split(os.environ.get("CXX", "c++")), "-std=c++17", "-w", "-fPIC", "-ffp-contract=off"]
    command += ["-fno-strict-aliasing", "-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]
    header = shutil.copy(HERE / "device.h", _folder().name)
    subprocess.run([*command, "-xc++-header", header, "-o", f"{header}.gch"], check=True)
    return [*command, "-include", header, "-shared", "-xc++", "-", *QUICK_LINKING]


def _compile(source, flags, architecture):
    path = Path(_folder().name, f"{hashlib.sha256(source.encode()).hexdigest()}.so")
    source += "".join(f"EMULATE({name})\n" for name in re.findall(r"__launch_bounds__\(.*?\) (\w+)", source))
    source = re.sub(
        r'asm\("(\S+) %0, %1;" : "=."\(y\) : "."\(x\)\)', lambda m: f"y = {m[1].replace('.', '_')}(x)", source
    )
    subprocess.run([*_compiler(), "-o", path], input=source.encode(), check=True)
    return bytes(path) + b"\0"


def emulate(monkeypatch):
    from jitk.runtime.cuda import cublas, nvrtc

    monkeypatch.setenv("JITK_CACHE_DIR", str(Path(_folder().name, "cache")))
    monkeypatch.setattr(nvrtc, "compile_source", _compile)
    monkeypatch.setattr(cublas, "library", lambda own=cublas.ffi.dlopen(libraries()._name): own)  # noqa: B008
