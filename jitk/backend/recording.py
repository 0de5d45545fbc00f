"""Holds what is noted about real calls of a function, for a report on them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..codegen.graph.nodes import Origin

if TYPE_CHECKING:
    from ..codegen.pipeline import Compilation


class Recording:
    def __init__(self) -> None:
        self.compilations: list[Compilation] = []
        self.calls: list[Any] = []  # each `TracedCall` of the function, its pieces and its helpers


def labelled(function: Callable[..., Any], name: str, origin: Origin | None) -> Callable[..., Any]:
    """Wraps a function in a frame from which a stopwatch can read its name and the line that calls it."""

    def call(args: tuple[Any, ...], kwargs: dict[str, Any], label: tuple[str, Origin | None] = (name, origin)) -> Any:
        return function(*args, **kwargs)

    return lambda *args, **kwargs: call(args, kwargs)


LABELLED_CODE = next(x for x in labelled.__code__.co_consts if getattr(x, "co_name", "") == "call")
