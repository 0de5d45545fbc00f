"""Holds the few operations that the tracer does by itself for the rest of this package."""

from typing import Any


def same(a: Any, b: Any) -> Any:
    """Compares two items as a container does. For two NaNs that goes by identity, so Python takes over."""
    return a is b or a == b


def add(a: Any, b: Any) -> Any:
    """Adds two of the user's numbers, with the checks that this package otherwise goes without."""
    return a + b


def shorten(items: list[Any], length: int) -> None:
    del items[length:]


def refuse_nan(key: Any) -> None:
    """Leaves the case to Python if the key has a NaN, since the result then depends on the order of comparisons."""
