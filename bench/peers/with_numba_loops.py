"""Programs of loops under `njit`, helpers too, with Numba's defaults: it checks neither bounds nor overflow."""

import inspect
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

import numba

# Where `prange` is legal: the head of the loop, and what takes its place.
_PARALLEL = {
    "fractal": ("for row, im in enumerate(ys):", "for row in prange(len(ys)):\n        im = ys[row]"),
    "forces": ("for i in range(", "for i in prange("),
    "filter_image": ("for y in range(", "for y in prange("),
    "triple_loop": ("for i in range(", "for i in prange("),
    "sparse_rows": ("for row in range(", "for row in prange("),
    "water_columns": ("for column in range(", "for column in prange("),
    "rolling_score": ("for end in range(", "for end in prange("),
}


def prepare(function: Callable[..., Any], args: tuple[Any, ...], is_parallel: bool) -> Callable[[], Any]:
    name, source = function.__name__, inspect.getsource(function)
    scope = function.__globals__ | {"prange": numba.prange}
    for key, helper in function.__globals__.items():
        if inspect.isfunction(helper) and helper.__module__ == function.__module__:
            scope[key] = numba.njit(FunctionType(helper.__code__, scope, key, helper.__defaults__))
    exec(source.replace(*_PARALLEL[name]) if is_parallel else source, scope)
    return partial(numba.njit(parallel=is_parallel)(scope[name]), *args)
