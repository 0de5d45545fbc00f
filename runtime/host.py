"""Facts about this machine."""

import os
import warnings

from numpy._core._multiarray_umath import __cpu_features__


def has_features(*names: str) -> bool:
    """NumPy has already asked the CPU and the operating system, and obeys NPY_DISABLE_CPU_FEATURES."""
    return all(__cpu_features__.get(name) for name in names)


def thread_count() -> int:
    for variable in ("JITK_NUM_THREADS", "OMP_NUM_THREADS"):
        # OpenMP's may list a count for each level of nesting.
        if text := os.environ.get(variable, "").partition(",")[0].strip():
            if text.isdecimal() and int(text) > 0:
                return int(text)
            warnings.warn(f"jitk ignores {variable}={text!r}, which is not a positive whole number", stacklevel=2)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
