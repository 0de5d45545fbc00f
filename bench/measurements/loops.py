"""Programs written as loops, beside Numba (serial, and with `prange` where that is legal) and beside array code."""

import math
import statistics
import tempfile
from collections.abc import Collection, Iterable, Mapping

from ..programs.algorithms import ALGORITHMS
from ..programs.loop_workloads import LOOPS, TIME_STEPS
from ..programs.serial import SERIAL
from ..programs.spellings import JOBS
from ..small import IS_SMALL
from .overheads import in_new_process
from .speed import SPREAD, Row, installed, measure

NAMES = ["fractal", "envelope"] if IS_SMALL else list(LOOPS)
PEERS = ["numba", "prange"]


def lead(row: Row, peer: str) -> float:
    ours, theirs = row["jitk"], row.get(peer)
    return theirs / ours if isinstance(ours, float) and isinstance(theirs, float) else math.nan


def mean_lead(rows: Mapping[str, Row], peer: str) -> float:
    leads = [found for row in rows.values() if not math.isnan(found := lead(row, peer))]
    return statistics.geometric_mean(leads or [math.nan])


def _print(title: str, cells: Iterable[float | str]) -> None:
    texts = (cell if isinstance(cell, str) else "-" if math.isnan(cell) else f"{cell:.3g}" for cell in cells)
    print(f"| {title} | {' | '.join(texts)} |", flush=True)


def report(names: Iterable[str] = NAMES) -> dict[str, Row]:
    print("| ms | jitk | Numba | with prange | over Numba | over prange | spread |\n|---|" + "--:|" * 6)
    rows = {}
    for name, row in measure(names, ["jitk", *(PEERS if "numba" in installed() else [])]):
        rows[name], times = row, [row.get(contender, "-") for contender in ("jitk", *PEERS)]
        _print(
            name,
            [*(x if isinstance(x, str) else 1e3 * x for x in times), *(lead(row, peer) for peer in PEERS), row[SPREAD]],
        )
    _print("geometric mean", ["", "", "", *(mean_lead(rows, peer) for peer in PEERS), ""])
    return rows


def serial() -> None:
    report(SERIAL)


def algorithms() -> dict[str, Row]:
    return report(["dijkstra", "inversions"] if IS_SMALL else ALGORITHMS)


def spellings(jobs: Collection[str] = JOBS) -> None:
    """Prints how much longer jitk takes over each job's loop spelling than over its array spelling."""
    print("| ms | with loops | with arrays | loops / arrays |\n|---|--:|--:|--:|")
    rows = dict(measure([f"{job}_{spelling}" for job in jobs for spelling in ("loops", "arrays")], ["jitk"]))
    ratios = []
    for job in jobs:
        looped, whole = rows[f"{job}_loops"]["jitk"], rows[f"{job}_arrays"]["jitk"]
        ratios.append(looped / whole if isinstance(looped, float) and isinstance(whole, float) else math.nan)
        _print(job, [*(x if isinstance(x, str) else 1e3 * x for x in (looped, whole)), ratios[-1]])
    _print("geometric mean", ["", "", statistics.geometric_mean(ratios)])
    _print("worst", ["", "", math.nan if any(map(math.isnan, ratios)) else max(ratios)])


def time_steps() -> None:
    for name, row in measure(TIME_STEPS, ["numpy", "jitk"]):
        print(f"{name}: {lead(row, 'numpy'):.1f}x NumPy")


def first_calls(names: Iterable[str] = NAMES) -> None:
    print("| first call, empty cache (s) | jitk | Numba | share |\n|---|--:|--:|--:|")
    shares = []
    for name in names:
        with tempfile.TemporaryDirectory() as cache:
            ours = in_new_process(name, cache)["first"]
        theirs = in_new_process(name, "", "numba")["first"] if "numba" in installed() else math.nan
        shares.append(ours / theirs)
        _print(name, [ours, theirs, shares[-1]])
    _print("median", ["", "", statistics.median(shares)])
