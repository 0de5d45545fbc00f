"""A NumPy program as it is, under Numba or `torch.compile`. Neither takes all of NumPy, so many do not run."""

import types
from collections.abc import Callable
from functools import partial
from typing import Any


def prepare(contender: str, function: Any, args: tuple[Any, ...]) -> Callable[[], Any]:
    if contender == "torch.compile":
        import torch

        return partial(torch.compile(function, dynamic=False), *args)
    if contender != "numba":
        raise KeyError(contender)
    import numba

    scope = dict(function.__globals__)
    for name in function.__code__.co_names:
        if isinstance(scope.get(name), types.FunctionType):
            scope[name] = numba.njit(scope[name])
    return partial(numba.njit(types.FunctionType(function.__code__, scope)), *args)
