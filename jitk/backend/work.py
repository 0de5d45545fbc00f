"""Holds a segment's graph, apart from the trace that made it."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from ..codegen.graph import ops
from ..codegen.graph.interpret import interpret
from ..codegen.graph.marks import Mark
from ..codegen.graph.nodes import Graph
from ..codegen.graph.sizes import Binding, Sizes, mapped
from ..runtime import internals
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

    def symbols_in(self, parameters: bytes) -> list[int]:
        return array("q", parameters)[self.first_symbol :].tolist()

    def interpreted(self, graph: Graph, parameters: bytes, arrays: Sequence[Any]) -> list[Any]:
        """Has NumPy run a graph that has this work's inputs, on the arguments of a program."""
        binding = Binding(self.symbols_in(parameters).__getitem__)
        graph, flat, numbers = graph.bound(binding), cast(Any, {}), cast(Any, {})
        for node in graph.nodes:
            if node.op is ops.INPUT:
                entry = mapped(binding, self.inputs[slot := node.params[0]])
                flat[slot] = internals.bytes_of(arrays[slot], entry.first_byte, entry.bytes).view(node.dtype)
            elif node.op is ops.PARAM:
                numbers[node.params[0]] = np.frombuffer(parameters, node.dtype, 1, 8 * node.params[0])[0]
        return interpret(graph, flat, numbers)

    def at(self, values: Sequence[int]) -> Work:
        """Gives the same work with these values as its hints, and no guards yet."""
        if not values:
            return self
        sizes = Sizes(self.sizes.trusts_hints)
        symbols = [sizes.symbol(value, old.low) for value, old in zip(values, self.sizes.symbols, strict=True)]
        binding = Binding(symbols.__getitem__)
        return Work(self.graph.bound(binding), mapped(binding, self.inputs), sizes, self.first_symbol)
