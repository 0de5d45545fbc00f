"""Memory for results. They are ordinary arrays that own their data; large ones take it from blocks.c."""

import contextvars
from collections.abc import Callable
from typing import Any

from ..internals import ARRAY_API

# From this size on, malloc hands freed memory back to the system.
POOLED_BYTES = 1 << 17

_context = contextvars.Context()


def install(use_blocks: Callable[[Any], Any]) -> None:
    _context.run(use_blocks, ARRAY_API)


def pooled(allocate: Callable[..., Any], *args: Any) -> Any:
    return _context.copy().run(allocate, *args)


def pooled_if_large(size: int, allocate: Callable[..., Any], *args: Any) -> Any:
    return _context.copy().run(allocate, *args) if size >= POOLED_BYTES else allocate(*args)
