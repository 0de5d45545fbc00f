"""Defines the dictionary that traced code has for its globals. `lookups.py` guards the names that are read from it."""

import enum
from typing import Any

from ..trace.trace import Trace

_OWN_KEYS = ("__builtins__", "__name__")


class Author(enum.Enum):
    USER = enum.auto()
    LIBRARY = enum.auto()
    NUMPY = enum.auto()  # its source never changes, and needs no guards


class Namespace(dict[str, Any]):
    """Stands for a module's globals. Python writes straight into it, so its own items are the pending stores."""

    def __init__(self, trace: Trace, real: dict[str, Any], author: Author, builtins: dict[str, Any]) -> None:
        super().__init__(__builtins__=builtins, __name__=real.get("__name__"))
        self.trace, self.real, self.author = trace, real, author
        self.seen: dict[Any, tuple[Any, Any]] = {}  # each global that was read, as it was and as it entered

    def stores(self) -> dict[str, Any]:
        return {} if len(self) == len(_OWN_KEYS) else {k: v for k, v in self.items() if k not in _OWN_KEYS}
