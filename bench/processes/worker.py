"""One contender in a process of its own, which prepares, checks and times workloads on request."""

import signal
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

import jitk

from ..peers import with_numpy
from ..programs.algorithms import ALGORITHMS
from ..programs.catalogue import program
from ..programs.derivatives import DERIVATIVES
from ..programs.fields import FIELDS
from ..programs.fresh import FRESH
from ..programs.irregular import IRREGULAR
from ..programs.loop_workloads import LOOPS, TIME_STEPS
from ..programs.mixed_workloads import MIXED
from ..programs.serial import SERIAL
from ..programs.spellings import SPELLINGS
from ..programs.training import FIRST_RESULTS

# The module that each contender needs.
CONTENDERS = {
    "numpy": "numpy",
    "jitk": "jitk",
    "jax": "jax",
    "torch": "torch",
    "torch.compile": "torch",
    "numba": "numba",
}
_AS_WRITTEN = FIELDS | IRREGULAR | FRESH  # the peers get no spelling of their own
_SHORTEST_TIMED = 2e-4  # quicker calls are timed in batches
_PATIENCE = 45  # seconds for the first call of an unmodified program, whose loops a peer may unroll


class _TooSlow(BaseException):
    """A compiler would take an `Exception` for a failure of its own."""


def _give_up(*_: object) -> None:
    raise _TooSlow


def prepare(contender: str, name: str) -> Callable[[], Any]:
    function, given = program(name)
    args, name = tuple(given), function.__name__
    if name in FIRST_RESULTS and contender == "jitk":
        return function(*args)
    if (name in FIRST_RESULTS and contender == "numpy") or (name in DERIVATIVES and contender not in ("jitk", "jax")):
        raise KeyError(name)
    if contender == "numpy":
        return with_numpy.prepare(name, function, args)
    if contender == "jitk":
        return partial(jitk.jit(function, strict=name not in FRESH), *args)
    if name in MIXED or (name in _AS_WRITTEN and contender != "jax"):
        from ..peers import unmodified

        return unmodified.prepare(contender, function, args)
    if contender in ("numba", "prange") and name in {*LOOPS, *TIME_STEPS, *SERIAL, *ALGORITHMS}:
        from ..peers import with_numba_loops

        return with_numba_loops.prepare(function, args, is_parallel=contender == "prange")
    if contender == "jax":
        from ..peers import with_jax

        return with_jax.prepare(name, function, args)
    if contender == "numba":
        from ..peers import with_numba

        return with_numba.prepare(name, function, args)
    from ..peers import with_torch

    return with_torch.prepare(name, function, args, is_compiled=contender == "torch.compile")


def agrees(got: Any, want: Any) -> bool:
    if isinstance(want, tuple):
        return all(map(agrees, got, want))
    got, want = np.asarray(got), np.asarray(want)
    if want.dtype.kind not in "fc":
        return got.shape == want.shape and np.count_nonzero(got != want) <= 1e-4 * want.size  # a near tie may flip
    tolerance = 2e-4 if want.real.itemsize == 4 else 1e-9
    is_alike = (got.dtype, got.shape) == (want.dtype, want.shape)
    typical = np.abs(want[np.isfinite(want)]).sum() / max(want.size, 1)
    return is_alike and np.allclose(got, want, tolerance, tolerance * typical, equal_nan=True)


def time_calls(call: Callable[[], Any], seconds: float) -> list[float]:
    times, batch, deadline = list[float](), 1, time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(batch):
            call()
        elapsed = time.perf_counter() - start
        if elapsed < _SHORTEST_TIMED:
            batch *= 2
        else:
            times.append(elapsed / batch)
    return times


def serve(contender: str, connection: Connection) -> None:
    """Answers a workload's name with "ok" or a complaint, and a number of seconds with the times of calls."""
    signal.signal(signal.SIGALRM, _give_up)
    while (request := connection.recv()) is not None:
        if isinstance(request, str):
            try:
                signal.alarm(_PATIENCE if request in MIXED | _AS_WRITTEN else 0)
                call = prepare(contender, request)
                # Python would take minutes over a job's loops, so its array spelling gives the answer.
                function, args = program(request.replace("_loops", "_arrays") if request in SPELLINGS else request)
                connection.send("ok" if agrees(call(), FIRST_RESULTS.get(request, function)(*args)) else "wrong")
            except KeyError:
                connection.send("-")  # it has no spelling of this workload
            except Exception as error:
                connection.send(type(error).__name__)
            except _TooSlow:
                connection.send(f"over {_PATIENCE} s")
            finally:
                signal.alarm(0)
        else:
            call()
            connection.send(time_calls(call, request))
