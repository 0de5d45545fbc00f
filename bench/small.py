"""With BENCH_SMALL=1 every measurement shrinks to a quick check that it runs. Its figures then mean nothing."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

IS_SMALL = os.environ.get("BENCH_SMALL") == "1"


def shrunk(args: Sequence[Any], is_wanted: bool = IS_SMALL) -> list[Any]:
    def smaller(arg: Any) -> Any:
        return arg[tuple(slice(37 if extent > 64 else extent) for extent in arg.shape)].copy()

    return [smaller(arg) if is_wanted and isinstance(arg, np.ndarray) else arg for arg in args]


def scaled(count: int) -> int:
    """A size or a number of steps, for arguments whose structure `shrunk` would break."""
    return count // 20 if IS_SMALL else count
