"""The programs that are timed, with their arguments. `catalogue` finds them by name."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Function = Callable[..., Any]
MakeArguments = Callable[[np.random.Generator], Sequence[Any]]
Programs = dict[str, tuple[Function, MakeArguments]]


def by_name(*programs: tuple[Function, MakeArguments]) -> Programs:
    return {function.__name__: (function, make_args) for function, make_args in programs}
