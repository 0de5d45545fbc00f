"""Run in a new process by `overheads`: the cost of importing jitk and calling one program for the first time."""

import json
import resource
import sys
import time

import numpy as np

from ..programs.loop_workloads import LOOPS
from ..programs.mixed_workloads import MIXED
from ..programs.workloads import WORKLOADS
from ..small import shrunk


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _first_of_a_peer(name: str, contender: str) -> float:
    from .worker import prepare

    call = prepare(contender, name)
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def main(name: str, contender: str) -> None:
    if contender not in ("jitk", "numpy"):
        return print(json.dumps({"first": _first_of_a_peer(name, contender)}))
    if name in (programs := WORKLOADS | LOOPS | MIXED):
        function, args = programs[name][0], shrunk(programs[name][1]())
    else:
        from ..programs.catalogue import program  # which imports jitk too soon for that to be timed

        function, args = program(name)
    start = time.perf_counter()
    import jitk

    imported, jitted = time.perf_counter(), jitk.jit(function, strict=True)
    call = jitted if contender == "jitk" else function
    # Making the arguments may have left a peak above the present use. This brings the two level.
    ballast, before = [], _peak_bytes()
    while _peak_bytes() == before:
        ballast.append(np.ones(1 << 15))
    before, called = _peak_bytes(), time.perf_counter()
    result = call(*args)
    first, grown = time.perf_counter() - called, _peak_bytes() - before
    called = time.perf_counter()
    kept = call(*args)
    second = time.perf_counter() - called
    results = [x for x in (result if isinstance(kept, tuple) else [result]) if not any(x is arg for arg in args)]
    extra = max(grown - sum(x.nbytes for x in results if isinstance(x, np.ndarray)), 0)
    facts = {"import": imported - start, "first": first, "second": second, "extra_bytes": extra}
    print(json.dumps(facts | {"compiles": jitted.stats.compiles, "sympy": "sympy" in sys.modules}))


if __name__ == "__main__":
    main(*sys.argv[1:])
