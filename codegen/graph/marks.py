"""Defines marks, which say which nodes stand for a user's operation that can meet a floating-point condition."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from .nodes import Node


class Mark(NamedTuple):
    """Holds one operation of the user's as nodes. A complex value has two, one after the other."""

    # A ufunc's name, "cast", "fold" for a sum or a running product, "product" of matrices, a Fourier "transform",
    # "scatter" for `ufunc.at`, or "statistic". For the last two, later results only say whether the mark is live.
    formula: str
    operands: tuple[Node, ...]
    results: tuple[Node, ...]
    mask: Node | None  # NumPy computes only the elements where it is true
    is_complex: bool
    kinds: int  # those that it can meet
    site: Any  # where and how to report them

    def nodes(self) -> tuple[Node, ...]:
        return (*self.operands, *self.results, *([self.mask] if self.mask else []))

    def moved(self, new: Callable[[Node], Node]) -> Mark:
        operands, results = (tuple(map(new, nodes)) for nodes in (self.operands, self.results))
        return self._replace(operands=operands, results=results, mask=self.mask and new(self.mask))
