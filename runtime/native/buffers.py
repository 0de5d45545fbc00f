"""Memory for results. They are ordinary arrays that own their data; large ones take it from blocks.c."""

import contextvars
from collections.abc import Callable
from typing import Any

from numpy._core._multiarray_umath import _ARRAY_API

# From this size on, malloc hands freed memory back to the system.
POOLED_BYTES = 1 << 17

_context = contextvars.Context()


def install(use_blocks: Callable[[Any], Any]) -> None:
    _context.run(use_blocks, _ARRAY_API)


def pooled(allocate: Callable[..., Any], *args: Any) -> Any:
    return _context.copy().run(allocate, *args)
