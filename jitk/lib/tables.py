"""Searches the few items of a container that never changes. The loops over them are unrolled into branches."""

from __future__ import annotations

from typing import Any

from .machine import same


def has(keys: tuple[Any, ...], wanted: Any, is_hashed: bool) -> bool:
    if is_hashed and isinstance(wanted, list | dict | set):
        raise
    for key in keys:  # noqa: SIM110 - `any` would take a frame more
        if same(key, wanted):
            return True
    return False


def looked_up(pairs: tuple[Any, ...], wanted: Any) -> Any:
    for key, value in pairs:
        if same(key, wanted):
            return value
    raise KeyError(wanted)
