"""Finds and runs the C compiler."""

import importlib.util
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

# Contraction would change NumPy's rounding. Kernels are vectorised already, and errno is never read.
FLAGS = ("-std=gnu11", "-O2", "-fPIC", "-pipe", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing")
FLAGS += ("-fno-tree-vectorize", "-w")  # type: ignore[assignment]

_LONGEST_COMPILE_SECONDS = 120


class CompilerError(RuntimeError):
    pass


class Compiler(NamedTuple):
    command: tuple[str, ...]
    fingerprint: str  # changes when the compiler is replaced, and is known without running it

    def run(self, source: str, arguments: Sequence[str]) -> bytes:
        import subprocess

        command = [*self.command, "-x", "c", "-", *FLAGS, *arguments]
        try:
            done = subprocess.run(command, input=source.encode(), capture_output=True, timeout=_LONGEST_COMPILE_SECONDS)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise CompilerError(f"the C compiler {shlex.join(self.command)} did not run: {error}") from error
        if done.returncode:
            details = done.stderr.decode(errors="replace").strip()[:2000] or f"exit status {done.returncode}"
            raise CompilerError(f"the C compiler {shlex.join(self.command)} failed: {details}")
        return done.stdout

    def shared_library(self, source: str, flags: Sequence[str], path: Path) -> None:
        self.run(source, [*flags, "-shared", "-o", str(path), "-lm"])

    def assembly(self, source: str, flags: Sequence[str]) -> str:
        return self.run(source, [*flags, "-S", "-o", "-"]).decode()


def find_compiler() -> Compiler:
    return _find(os.environ.get("CC", ""), os.environ.get("PATH"))


@cache
def _find(requested: str, path: str | None) -> Compiler:
    for program, *arguments in [shlex.split(requested)] if requested.strip() else [["cc"], ["gcc"], ["clang"]]:
        if found := shutil.which(program, path=path):
            return _compiler((found, *arguments), found)
    if requested.strip():
        raise CompilerError(f"CC={requested} names no program; set it to a C compiler, or unset it")
    if (zig := importlib.util.find_spec("ziglang")) and zig.origin:
        return _compiler((sys.executable, "-m", "ziglang", "cc"), zig.origin)
    raise CompilerError("no C compiler was found; install gcc or clang, set CC, or run `pip install ziglang`")


def _compiler(command: tuple[str, ...], file: str) -> Compiler:
    status = os.stat(file)
    return Compiler(command, repr((command[1:], os.path.realpath(file), status.st_size, status.st_mtime_ns)))
