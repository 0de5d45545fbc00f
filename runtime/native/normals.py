"""Fills arrays with normal draws through `normals.c`, if a trial shows that it yields the numbers of a `Generator`."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from .. import internals
from .executor import executor

FEWEST_NORMALS = 1024  # for which it is worth using

_preparing = threading.Lock()


class Filler(NamedTuple):
    fill: Callable[[int, int, int], Any]  # takes the address of the result, a count, and that of the bit generator
    address: int  # of the C function, which takes the bit generator, the result, the count and `numpys_draw`
    numpys_draw: int

    def standard_normal(self, generator: Any, size: Any) -> Any:
        draws = np.empty(size)
        with generator.bit_generator.lock:
            self.fill(draws.__array_interface__["data"][0], draws.size, internals.bits_address(generator.bit_generator))
        return draws

    def normal(self, generator: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        if not 0 < scale < 1e150 or not abs(loc) < 1e150:
            return generator.normal(loc, scale, size)
        draws = self.standard_normal(generator, size)
        draws *= scale
        draws += loc
        return draws


def normal_filler() -> Filler | None:
    with _preparing:
        return _tried_filler()


@cache
def _tried_filler() -> Filler | None:
    loaded, numpys_draw = executor(), internals.distribution("random_standard_normal")
    if not (loaded and numpys_draw):
        return None
    filler = Filler(partial(loaded.normals, numpys_draw), loaded.normals(numpys_draw), numpys_draw)
    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    is_same = np.array_equal(filler.normal(ours, 0.3, 1.7, 30_000), theirs.normal(0.3, 1.7, 30_000))
    return filler if is_same and ours.bit_generator.state == theirs.bit_generator.state else None
