"""Finds and runs the C compiler."""

import importlib.util
import os
import shlex
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

T = TypeVar("T")

# Contraction would change NumPy's rounding. Kernels are vectorised already, and errno is never read.
FLAGS: tuple[str, ...] = ("-std=gnu11", "-O2", "-fPIC", "-pipe", "-ffp-contract=off", "-fno-math-errno")
FLAGS += ("-fno-strict-aliasing", "-fno-tree-vectorize", "-w")

# A compiler that takes longer than this hangs. Zig builds its own libraries on first use.
PATIENCE_SECONDS, _ZIG_PATIENCE, _CHARACTERS_PER_SECOND = 30, 10, 2000
_REMEDY = "install gcc or clang, set CC to one that works, or add the extra `jitk[cc]`"

# A process that is forked while another is being started would hold on to that one's pipes.
_starting = threading.Lock()
os.register_at_fork(before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_starting.release)


class CompilerError(RuntimeError):
    pass


class CompilerHung(CompilerError):
    pass


class Compiler(NamedTuple):
    command: tuple[str, ...]
    fingerprint: str  # changes when the compiler is replaced, and is known without running it

    def run_all(self, jobs: Sequence[tuple[Path, Sequence[str]]]) -> Generator[bytes, None, None]:
        """Compiles source files side by side, and gives what each prints. No process outlives this."""
        import subprocess

        name, processes = shlex.join(self.command), []
        patience = PATIENCE_SECONDS * (_ZIG_PATIENCE if "ziglang" in self.command else 1)
        with ExitStack() as stack:
            try:
                for source, arguments in jobs:
                    command, pipe = [*self.command, str(source), *FLAGS, *arguments], subprocess.PIPE
                    with _starting:
                        process = subprocess.Popen(
                            command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, process_group=0
                        )
                    processes.append(stack.enter_context(process))
                for process, (source, _) in zip(processes, jobs, strict=True):
                    seconds = patience + source.stat().st_size // _CHARACTERS_PER_SECOND
                    # Counted one by one, so that the time for which this process is suspended is a single one.
                    for _ in range(seconds):
                        with suppress(subprocess.TimeoutExpired):
                            output, errors = process.communicate(timeout=1)
                            break
                    else:
                        raise CompilerHung(f"the C compiler {name} hung for {seconds} s; {_REMEDY}")
                    if process.returncode:
                        details = errors.decode(errors="replace").strip()[:1000] or f"exit status {process.returncode}"
                        raise CompilerError(f"the C compiler {name} failed ({details}); {_REMEDY}")
                    yield output
            except OSError as error:
                raise CompilerError(f"the C compiler {name} did not run ({error}); {_REMEDY}") from error
            finally:
                for process in (process for process in processes if process.returncode is None):
                    with suppress(OSError):
                        os.killpg(process.pid, signal.SIGKILL)

    def assembly(self, source: str, flags: Sequence[str]) -> str:
        import tempfile

        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "kernels.c")).write_text(source, encoding="utf-8")
            (text,) = self.run_all([(file, [*flags, "-S", "-o", "-"])])
        return text.decode()


_passed_over: set[Compiler] = set()  # they have failed, so they are tried last


def requested_words() -> list[str]:
    try:
        return shlex.split(os.environ.get("CC", ""))
    except ValueError:  # a quote is left open, so it can only be a name
        return [os.environ["CC"]]


def compilers() -> tuple[Compiler, ...]:
    """Gives the compilers to try, in order: the one that CC names, or else all that are installed. None is run."""
    return _installed(tuple(requested_words()), os.environ.get("PATH"))


@cache
def _installed(requested: tuple[str, ...], path: str | None) -> tuple[Compiler, ...]:
    found = [
        _compiler((file, *arguments), file)
        for program, *arguments in ([requested] if requested else [("cc",), ("gcc",), ("clang",)])
        if (file := shutil.which(program, path=path))
    ]
    if not requested and (zig := importlib.util.find_spec("ziglang")) and zig.origin:
        # Without a CPU named, Zig builds for the one that it runs on.
        found.append(_compiler((sys.executable, "-m", "ziglang", "cc", "-mcpu=baseline"), zig.origin))
    distinct: dict[str, Compiler] = {}  # `cc` is usually a link to one of the others
    for compiler in found:
        distinct.setdefault(compiler.fingerprint, compiler)
    return tuple(distinct.values())


def _compiler(command: tuple[str, ...], file: str) -> Compiler:
    status = os.stat(file)
    return Compiler(command, repr((os.path.realpath(file), status.st_size, status.st_mtime_ns)))


def with_working_compiler(use: Callable[[Compiler], T]) -> T:
    """Calls `use` with each compiler in turn until one does not fail. If all do, it raises the first one's error."""
    errors = []
    for compiler in sorted(compilers(), key=_passed_over.__contains__):
        try:
            return use(compiler)
        except CompilerError as error:
            errors.append(error.args)
            _passed_over.add(compiler)
    if errors:
        raise CompilerError(*errors[0])
    if requested := requested_words():
        raise CompilerError(f"CC={shlex.join(requested)} names no program; set it to a C compiler, or unset it")
    raise CompilerError(f"no C compiler was found; {_REMEDY}")


def find_compiler() -> Compiler:
    """Gives the first compiler that gets through a trivial program."""

    def tried(compiler: Compiler) -> Compiler:
        compiler.assembly("#include <stdint.h>\nint64_t one(void) { return 1; }\n", ())
        return compiler

    return with_working_compiler(tried)
