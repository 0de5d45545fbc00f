"""Reads facts about this machine."""

import math
import os
import warnings
from contextlib import suppress
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import numpy as np

from ..internals import CPU_FEATURES


@cache
def installation() -> tuple[str, ...]:
    """Gives what any cache entry may depend on: the system, its C library, Python's ABI and NumPy's version."""
    c_library = None
    with suppress(ValueError, OSError):  # only glibc answers
        c_library = os.confstr("CS_GNU_LIBC_VERSION")
    # The suffix names Python's version, its free-threaded and debug builds, and the architecture that it is built for.
    return os.uname().sysname, os.uname().machine, c_library or "", EXTENSION_SUFFIXES[0], np.__version__


def cpu_features() -> list[str]:
    """Gives the CPU's features from NumPy, which has asked the CPU and the OS, and obeys NPY_DISABLE_CPU_FEATURES."""
    return [name for name, is_present in CPU_FEATURES.items() if is_present]


def has_cpu_features(*names: str, group: str) -> bool:
    """Says whether the CPU has these features. From NumPy 2.4 on they stay listed when their `group` is turned off."""
    return all(map(CPU_FEATURES.get, names)) and CPU_FEATURES.get(group, True)


def positive_setting(variable: str) -> int | None:
    # OpenMP's may list a count for each level of nesting.
    text = os.environ.get(variable, "").partition(",")[0].strip()
    if text.isdecimal() and int(text) > 0:
        return int(text)
    if text:
        warnings.warn(f"jitk ignores {variable}={text!r}, which is not a positive whole number", stacklevel=2)
    return None


def thread_count() -> int:
    if chosen := positive_setting("JITK_NUM_THREADS") or positive_setting("OMP_NUM_THREADS"):
        return chosen
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *cpu_quotas()])


@cache
def cpu_quotas(groups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> list[int]:
    """Gives how many CPUs each control group around this process may keep busy, in either version of cgroups."""
    quotas = []
    for line in membership.read_text(errors="replace").splitlines() if membership.exists() else ():
        _, controllers, name = line.split(":", 2)
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        for group in (Path(name), *Path(name).parents) if "cpu" in (controllers or "cpu").split(",") else ():
            with suppress(OSError, ValueError):  # no such group in this container, or its quota is "max"
                words = " ".join((groups / controllers / group.relative_to("/") / file).read_text() for file in files)
                quota, period = map(int, words.split())
                quotas += [math.ceil(quota / period)] * (quota > 0)
    return quotas


@cache
def cache_sizes(folder: Path = Path("/sys/devices/system/cpu/cpu0/cache")) -> dict[str, int]:
    """Gives the cache sizes, always the first CPU's, so that cores of two kinds give the same bits in each run."""
    sizes = {}
    for index in folder.glob("index*"):
        with suppress(OSError, ValueError):  # a virtual machine may leave any of these out
            kind, level, size, sharers = (
                (index / name).read_text().strip() for name in ("type", "level", "size", "shared_cpu_map")
            )
            threads = int(sharers.replace(",", ""), 16).bit_count() if level == "2" else 1
            if (
                kind != "Instruction"
                and level in ("1", "2", "3")
                and threads
                and (kilobytes := int(size.removesuffix("K")))
            ):
                sizes[f"l{level}"] = (kilobytes << 10) // threads
    return sizes
