"""Whole programs beside Numba and `torch.compile`, and calls of other people's libraries."""

import statistics
import tempfile
import time
from collections.abc import Iterable
from functools import partial

import jitk

from ..processes.worker import agrees, time_calls
from ..programs.catalogue import program
from ..programs.derivatives import DERIVATIVES, residuals
from ..programs.mixed_workloads import MIXED
from .overheads import in_new_process
from .speed import installed
from .speed import report as report_speed


def report() -> None:
    report_speed(MIXED, [name for name in installed() if name in ("numpy", "jitk", "numba", "torch.compile")])


def first_calls(names: Iterable[str] = MIXED) -> None:
    print("| first call, empty cache | s |\n|---|--:|")
    for name in names:
        with tempfile.TemporaryDirectory() as cache:
            print(f"| {name} | {in_new_process(name, cache)['first']:.2f} |", flush=True)


def derivative_costs() -> None:
    first_calls(DERIVATIVES)
    function, args = program("residual_jacobian")
    calls = [partial(jitk.jit(f, strict=True), *args) for f in (function, residuals)]
    jacobian, value = (statistics.median(time_calls(call, 0.5)) for call in calls if call() is not None)
    print(f"\nThe Jacobian costs {jacobian / value:.1f} evaluations of the compiled residuals.")


def libraries() -> None:
    """Run it with an empty `JITK_CACHE_DIR` for the first calls to include the C compiler."""
    from ..programs.library_calls import CALLS

    print("| function | replayed | first call (s) | over the library |\n|---|---|--:|--:|")
    firsts, leads = [], []
    for name, (function, args) in CALLS.items():
        jitted, start = jitk.jit(function), time.perf_counter()
        jitted(*args)
        firsts.append(time.perf_counter() - start)
        is_right = agrees(jitted(*args), function(*args))
        is_replayed = (jitted.stats.traces, jitted.stats.numpy_calls) == (1, 0)
        plain, ours = (statistics.median(time_calls(partial(f, *args), 0.1)) for f in (function, jitted))
        leads += [plain / ours] * is_replayed
        verdict = "WRONG" if not is_right else "yes" if is_replayed else "no"
        print(f"| {name} | {verdict} | {firsts[-1]:.2f} | {plain / ours:.2f}x |", flush=True)
    print(f"\n{len(leads)} of {len(CALLS)} are replayed, {statistics.geometric_mean(leads):.1f}x as fast in the mean.")
    print(f"The longest first call took {max(firsts):.1f} s.")
