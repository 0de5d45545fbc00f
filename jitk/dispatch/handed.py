"""Stands in for a function that is handed to a library, so that the library's calls of it are compiled."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any


def _itself(value: Any) -> Any:
    return value


class Handed(functools.partial[Any]):
    """Calls a dispatcher, and has the name, the signature and the attributes of the user's own function."""

    __wrapped__: Callable[..., Any]

    @classmethod
    def of(cls, function: Callable[..., Any], dispatcher: Callable[..., Any]) -> Handed:
        handed = cls(dispatcher)
        functools.update_wrapper(handed, function)
        return handed

    def __reduce__(self) -> tuple[Any, ...]:
        """Gives another process the function itself."""
        return _itself, (self.__wrapped__,)
