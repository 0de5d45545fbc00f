"""Holds the few operations that the tracer does by itself for the rest of this package."""

import sys
from typing import Any

import numpy as np

_CODEC = "utf-32-le" if sys.byteorder == "little" else "utf-32-be"


def same(a: Any, b: Any) -> Any:
    """Compares two items as a container does. For two NaNs that goes by identity, so Python takes over."""
    return a is b or a == b


def add(a: Any, b: Any) -> Any:
    """Adds two of the user's numbers, with the checks that this package otherwise goes without."""
    return a + b


def shorten(items: list[Any], length: int) -> None:
    del items[length:]


def lengthen(items: list[int], length: int) -> None:
    """Makes a list of integers this long in one step. Each new item must be written before it is read."""
    items += [0] * (length - len(items))


def refuse_nan(key: Any) -> None:
    """Leaves the case to Python if the key has a NaN, since the result then depends on the order of comparisons."""


def codes_of(text: str | bytes) -> Any:
    """Gives the characters of a text as a read-only array."""
    if isinstance(text, bytes):
        return np.frombuffer(text, np.uint8)
    return np.frombuffer(text.encode(_CODEC, "surrogatepass"), np.uint32)


def text_like(other: str | bytes, codes: Any) -> Any:
    """Gives the text that has these codes, and the other's type. Nothing may change them afterwards."""
    return codes.tobytes() if isinstance(other, bytes) else codes.tobytes().decode(_CODEC, "surrogatepass")


def hash_of_bytes(array: Any) -> int:
    return hash(array.tobytes())
