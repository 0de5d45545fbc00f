"""Changes an attribute for the length of a `with` block."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def temporarily(owner: Any, name: str, value: Any) -> Iterator[Any]:
    """Gives the attribute this value within the block, and puts back the old one however the block ends."""
    old = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield value
    finally:
        setattr(owner, name, old)
