"""Provides memory for results. They are ordinary arrays that own their data; large ones take it from blocks.c."""

import contextvars
from collections.abc import Callable
from typing import Any

import numpy as np

from ..internals import ARRAY_API, taken_over

# From this size on, malloc hands freed memory back to the system.
POOLED_BYTES = 1 << 17

_context = contextvars.Context()
_builtins: dict[str, Callable[..., Any]] = {}


def install(use_blocks: Callable[[Any], Any], around_block: Callable[..., Any]) -> None:
    _builtins["around_block"] = around_block
    _context.run(use_blocks, ARRAY_API)


def pooled(allocate: Callable[..., Any], *args: Any) -> Any:
    return _context.copy().run(allocate, *args)


def pooled_if_large(size: int, allocate: Callable[..., Any], *args: Any) -> Any:
    return _context.copy().run(allocate, *args) if size >= POOLED_BYTES else allocate(*args)


def handed_over(address: int, shape: Any, dtype: Any) -> Any:
    """Gives an array that a region has made. An odd address marks a block to keep, and any other a copy to free."""
    if address % 2:
        return _builtins["around_block"](address - 1, _context.copy().run, np.empty, shape, dtype)
    return taken_over(address, np.empty(shape, dtype))
