"""Gives the frames in which `np.vectorize` and its kin call a function. Python never goes on from within one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np


def once(step: Callable[[], Any]) -> Any:
    return step()


def for_each_index(shape: tuple[int, ...], step: Callable[..., Any]) -> None:
    for index in np.ndindex(shape):
        step(*index)
