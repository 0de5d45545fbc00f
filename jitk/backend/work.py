"""A segment's graph, apart from the trace that made it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..codegen.graph.nodes import Graph
from ..codegen.graph.sizes import Binding, Sizes, mapped
from ..conditions.kinds import Mark
from ..runtime.native.program import Input


class Work(NamedTuple):
    graph: Graph
    inputs: tuple[Input, ...]
    sizes: Sizes
    first_symbol: int  # among the parameters
    words: tuple[Any, ...] = ()  # of a region: its launches
    constants: tuple[int, ...] = ()  # the numbers of the inputs that are tables of the trace
    marks: tuple[Mark, ...] = ()  # the operations that can meet a floating-point condition

    def identity(self) -> str:
        premises = [symbol.low for symbol in self.sizes.symbols]
        inputs = [tuple(entry) for entry in self.inputs]
        return f"{self.graph.structure()}\n{inputs} {self.constants} {premises} {self.first_symbol}"

    def at(self, values: Sequence[int]) -> Work:
        """With these as its hints, and no guards yet."""
        if not values:
            return self
        sizes = Sizes(self.sizes.trusts_hints)
        symbols = [sizes.symbol(value, old.low) for value, old in zip(values, self.sizes.symbols, strict=True)]
        binding = Binding(symbols.__getitem__)
        return Work(self.graph.bound(binding), mapped(binding, self.inputs), sizes, self.first_symbol)
