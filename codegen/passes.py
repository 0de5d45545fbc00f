"""Runs one pass, and shows its outcome to the observers. Tests use that to verify the IR after every pass."""

from collections.abc import Callable
from copy import copy
from typing import Any, TypeVar

T = TypeVar("T")

# Each is called with the name of a pass, and with the graph or the region as that pass has left it.
OBSERVERS: list[Callable[[str, Any], None]] = []


def show(name: str, ir: Any, body: Any = None) -> None:
    """Shows the IR to the observers. With a `body`, they see a copy of the region that has these statements."""
    if body is not None and OBSERVERS:
        ir = copy(ir)
        ir.body = body
    for observer in OBSERVERS:
        observer(name, ir)


def run_pass(function: Callable[..., T], *arguments: Any, changes: Any = None) -> T:
    """Gives what the pass returns. A pass on graphs returns a new one; a pass on regions `changes` one in place."""
    result = function(*arguments)
    show(function.__name__, result if changes is None else changes)
    return result
