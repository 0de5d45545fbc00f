"""The notebook's charts, from the measurements that `python -m bench` prints."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from .measurements import loops
from .measurements.limits import Distance
from .measurements.new_data import Comparison
from .measurements.overheads import StartUp
from .measurements.speed import Row, ratios

OURS, THEIRS = "#0b62a4", "#a9b1b8"
_MARKS = {"numpy": "o", "jax": "s", "torch": "^", "torch.compile": "v", "numba": "D"}


def _chart(names: Sequence[str], title: str, label: str) -> Any:
    """Axes with a row for each name."""
    _, axes = plt.subplots(figsize=(8, 1.3 + 0.26 * len(names)), dpi=90, layout="constrained")
    axes.set(title=title, xlabel=label, yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.4, -0.6))
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _in_factors(axis: Any, subs: Sequence[int] = (1, 2, 5)) -> None:
    axis.set_major_locator(LogLocator(subs=subs))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}x"))
    axis.set_minor_formatter(NullFormatter())


def against_the_best(rows: Mapping[str, Row]) -> Any:
    found = dict(
        sorted(((name, pair[1]) for name, row in rows.items() if (pair := ratios(row))), key=lambda entry: -entry[1])
    )
    mean = statistics.geometric_mean(found.values())
    title = f"jitk against the fastest peer of each program: geometric mean {mean:.2f}x"
    axes = _chart(list(found), title, "jitk's speed over the peer's; below 1x, jitk loses")
    for place, (name, ratio) in enumerate(found.items()):
        times = {peer: seconds for peer, seconds in rows[name].items() if peer != "jitk" and isinstance(seconds, float)}
        axes.barh(place, ratio - 1, left=1, color=OURS if ratio >= 1 else "#c8452d")
        axes.text(max(ratio, 1) * 1.02, place, f"{ratio:.2f}x {min(times, key=times.__getitem__)}", va="center", size=9)
    axes.set(xscale="log", xlim=(min(0.8, min(found.values()) * 0.9), max(found.values()) * 1.7))
    axes.axvline(1, color="black", linewidth=0.8)
    _in_factors(axes.xaxis, (1, 1.5, 2, 3, 5, 7))
    return axes.figure


def against_each(rows: Mapping[str, Row]) -> Any:
    axes = _chart(list(rows), "Every peer", "the peer's time over jitk's")
    for peer, mark in _MARKS.items():
        times = [(row.get(peer), row["jitk"], place) for place, row in enumerate(rows.values())]
        if points := [
            (theirs / ours, at) for theirs, ours, at in times if isinstance(theirs, float) and isinstance(ours, float)
        ]:
            axes.scatter(*zip(*points, strict=True), marker=mark, label=peer, s=26, alpha=0.85)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    axes.grid(axis="y", alpha=0.25)
    _in_factors(axes.xaxis)
    axes.figure.legend(loc="outside lower center", ncols=len(_MARKS), frameon=False)
    return axes.figure


def against_numba(rows: Mapping[str, Row], what: str = "Loops") -> Any:
    title = f"{what} against serial Numba: geometric mean {loops.mean_lead(rows, 'numba'):.2f}x"
    axes = _chart(list(rows), title, "jitk's speed over Numba's; below 1x, jitk loses")
    labels = {"numba": "serial", "prange": "with prange"}
    _pairs(axes, {label: [loops.lead(row, peer) for row in rows.values()] for peer, label in labels.items()})
    axes.axvline(1, color="black", linewidth=0.8)
    return axes.figure


def against_plain(rows: Mapping[str, Comparison], what: str) -> Any:
    leads = [1 / row.ratio for row in rows.values()]
    title = f"{what}, with one decorator: geometric mean {statistics.geometric_mean(leads):.1f}x"
    axes = _chart(list(rows), title, "jitk's speed over plain Python's")
    bars = axes.barh(range(len(leads)), [lead - 1 for lead in leads], left=1, color=OURS)
    axes.bar_label(bars, [f"{lead:.1f}x" for lead in leads], size=9, padding=2)
    axes.set(xscale="log", xlim=(min(0.8, *leads), max(leads) * 1.7))
    axes.axvline(1, color="black", linewidth=0.8)
    _in_factors(axes.xaxis)
    return axes.figure


def against_size(points: Sequence[tuple[str, int, float, float]]) -> Any:
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), dpi=90, layout="constrained")
    for name in dict.fromkeys(point[0] for point in points):
        sizes, plain, ours = np.array([point[1:] for point in points if point[0] == name]).T
        left.loglog(sizes, ours / sizes * 1e9, marker=".", label=name)
        right.loglog(sizes, plain / ours, marker=".")
    left.set(title="jitk's time", xlabel="elements", ylabel="ns for each element")
    right.set(title="Speed over NumPy's", xlabel="elements")
    right.axhline(1, color="black", linewidth=0.8)
    _in_factors(right.yaxis)
    left.legend(frameon=False)
    return figure


def near_powers_of_two(points: Sequence[tuple[str, int, float]]) -> Any:
    figure, axes = plt.subplots(figsize=(9, 3.8), dpi=90, layout="constrained")
    for name in dict.fromkeys(point[0] for point in points):
        sides, seconds = zip(*(point[1:] for point in points if point[0] == name), strict=True)
        axes.semilogy(np.array(seconds) * 1e9, marker=".", label=name)
    axes.set_xticks(range(len(sides)), map(str, sides), rotation=90)
    axes.set(title="Squares of float32", xlabel="side", ylabel="ns for each element")
    figure.legend(frameon=False, loc="outside right center")
    return figure


def against_limits(distances: Sequence[Distance]) -> Any:
    axes = _chart(
        [d.name for d in distances], "Distance from the machine's limits", "the floor's share of jitk's time (%)"
    )
    _pairs(
        axes,
        {
            "memory": [100 * d.memory_floor / d.seconds for d in distances],
            "arithmetic": [100 * d.arithmetic_floor / d.seconds for d in distances],
        },
    )
    axes.axvline(100, color="black", linewidth=0.8)
    return axes.figure


def first_calls(starts: Sequence[StartUp]) -> Any:
    axes = _chart([start.name for start in starts], "The first call in a new process", "seconds")
    _pairs(
        axes,
        {
            "empty cache": [start.cold for start in starts],
            "warm cache, with the import": [start.warm for start in starts],
        },
    )
    return axes.figure


def peak_memory(starts: Sequence[StartUp]) -> Any:
    axes = _chart([start.name for start in starts], "Peak memory beyond arguments and results", "MB")
    _pairs(
        axes,
        {
            "jitk": [start.extra_bytes / 1e6 for start in starts],
            "NumPy": [start.numpys_extra_bytes / 1e6 for start in starts],
        },
    )
    return axes.figure


def errors(found: Iterable[tuple[str, str, float, float]]) -> Any:
    names, dtypes, plain, ours = zip(*found, strict=True)
    axes = _chart(
        [f"{name}, {dtype}" for name, dtype in zip(names, dtypes, strict=True)],
        "The largest error; jitk promises 4 ULP",
        "ULP",
    )
    _pairs(axes, {"jitk": ours, "NumPy": plain})
    axes.axvline(4, color="black", linewidth=0.8)
    return axes.figure


def _pairs(axes: Any, series: Mapping[str, Sequence[float]]) -> None:
    for (label, values), shift, colour in zip(series.items(), (-0.2, 0.2), (OURS, THEIRS), strict=True):
        bars = axes.barh(np.arange(len(values)) + shift, values, 0.4, color=colour, label=label)
        axes.bar_label(bars, [f"{value:.0f}" if value >= 10 else f"{value:.2g}" for value in values], size=7, padding=2)
    axes.figure.legend(loc="outside lower center", ncols=2, frameon=False)
