"""Times jitk beside NumPy and the installed peers. Contenders take turns, so that all meet the same noise."""

import importlib.metadata
import importlib.util
import math
import multiprocessing
import platform
import statistics
import time
from collections.abc import Iterable, Iterator

from jitk.backend.host import host_target
from jitk.runtime.build.processor import thread_count

from ..processes.worker import CONTENDERS, serve
from ..small import IS_SMALL

_ROUNDS = 1 if IS_SMALL else 5
_SECONDS_PER_TURN = 0.01 if IS_SMALL else 0.08
PAUSE = 0 if IS_SMALL else 0.12  # until the threads of the one before have stopped spinning

Row = dict[str, float | str]  # by contender: the median seconds, or why there are none
SPREAD = "spread"  # a row's last entry


def installed() -> list[str]:
    return [name for name, module in CONTENDERS.items() if importlib.util.find_spec(module)]


def machine() -> str:
    """What a reader needs to know to compare runs."""
    modules = dict.fromkeys(CONTENDERS[contender] for contender in installed())
    versions = ", ".join(f"{module} {importlib.metadata.version(module)}" for module in modules)
    vector_bits = 8 * host_target().vector_bytes
    return f"{thread_count()} threads on {platform.machine()} with {vector_bits}-bit vectors; {versions}"


def measure(names: Iterable[str], contenders: list[str]) -> Iterator[tuple[str, Row]]:
    context, workers, processes = multiprocessing.get_context("spawn"), {}, []
    for contender in contenders:
        workers[contender], far_end = context.Pipe()
        processes.append(context.Process(target=serve, args=(contender, far_end), daemon=True))
        processes[-1].start()
    for name in names:
        for connection in workers.values():
            connection.send(name)
        row: Row = {contender: connection.recv() for contender, connection in workers.items()}
        times: dict[str, list[float]] = {contender: [] for contender, state in row.items() if state == "ok"}  # by turn
        for _ in range(_ROUNDS):
            for contender in times:
                time.sleep(PAUSE)
                workers[contender].send(_SECONDS_PER_TURN)
                times[contender].append(statistics.median(workers[contender].recv()))
        yield (
            name,
            row
            | {contender: statistics.median(seconds) for contender, seconds in times.items()}
            | {SPREAD: _spread(times)},
        )
    for connection, process in zip(workers.values(), processes, strict=True):
        connection.send(None)
        process.join()


def _spread(times: dict[str, list[float]]) -> str:
    """Of jitk's lead over the best peer from turn to turn: half the distance between its quartiles."""
    peers = [own for contender, own in times.items() if contender != "jitk"]
    if "jitk" not in times or not peers or _ROUNDS < 2:
        return "-"
    leads = [theirs / ours for theirs, ours in zip(min(peers, key=statistics.median), times["jitk"], strict=True)]
    low, middle, high = statistics.quantiles(leads, method="inclusive")
    return f"±{(high - low) / middle / 2:.0%}"


def ratios(row: Row) -> tuple[float, float] | None:
    """jitk's speed over NumPy's, and over that of the fastest other contender."""
    times = {contender: seconds for contender, seconds in row.items() if isinstance(seconds, float)}
    if ours := times.pop("jitk", None):
        return times.get("numpy", math.nan) / ours, min(times.values(), default=math.nan) / ours
    return None


def _factor(ratio: float) -> str:
    return "-" if math.isnan(ratio) else f"{ratio:.2f}x"


def report(names: Iterable[str], contenders: list[str]) -> dict[str, Row]:
    """Prints the table as it is measured."""
    print(
        f"| {'ms':<19}|" + "".join(f"{title:>14} |" for title in [*contenders, "over NumPy", "over the best", SPREAD])
    )
    print(f"|{'-' * 20}|" + f"{'-' * 14}:|" * (len(contenders) + 3))
    rows = {}
    for name, row in measure(names, contenders):
        rows[name], found = row, ratios(row)
        cells = [
            f"{value * 1e3:.3g}" if isinstance(value, float) else value for value in map(row.__getitem__, contenders)
        ]
        cells += list(map(_factor, found)) if found else ["", ""]
        cells.append(str(row[SPREAD]))
        print(f"| {name:<19}|" + "".join(f"{cell:>14} |" for cell in cells), flush=True)
    columns = zip(*filter(None, map(ratios, rows.values())), strict=True)
    means = [_factor(math.prod(column) ** (1 / len(column))) for column in columns]
    print(f"| {'geometric mean':<19}|" + "".join(f"{cell:>14} |" for cell in [""] * len(contenders) + means + [""]))
    return rows
