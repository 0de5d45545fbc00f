"""Lets a rule give a compiled loop a graph that the loop's own statements could not hold. It is started as kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..codegen.flow.ir import Kernels, Memory
from ..codegen.graph import ops
from ..codegen.graph.dtypes import DType
from ..codegen.graph.marks import Mark
from ..codegen.graph.nodes import Graph, Node
from ..codegen.graph.strided import Strided
from ..trace.array import Array
from ..trace.region import Region
from .operands import copy_of

_ELEMENTS_PER_UNIT = 4  # of a primitive's cost, in vectors


class KernelsInLoop:
    def __init__(self, region: Region) -> None:
        self._region, self.graph, self._inputs = region, Graph(), list[Memory]()
        self.graph.origin = region.graph.origin

    def _input(self, array: Array) -> Node:
        self._inputs.append(self._region.memory_of(storage := array.storage))
        return self.graph.add(ops.INPUT, (), (len(self._inputs) - 1, True), storage.dtype, storage.shape)

    def parts_of(self, array: Array, dtype: DType, order: Sequence[int]) -> Sequence[Node]:
        """Gives the array with its axes in this order, as one node, or as two for a complex dtype."""
        whole = self._input(copy_of(array, dtype, order))
        if dtype.kind != "c":
            return [whole]
        part = Strided.dense(whole.shape).take_axes(range(array.ndim))
        return [self.graph.view(whole, part._replace(offset=offset)) for offset in (0, 1)]

    def constant(self, values: Any) -> Node:
        return self._input(self._region.trace.arrays.constant(values))

    def finished(self, result: Node, mark: Mark | None) -> Node:
        """Adds the statement that runs the graph, and gives the result as a node of the loop's."""
        region, self.graph.results = self._region, [result]
        stored = region.allocated(result)
        arrays = [(memory, region.node_of(0)) for memory in (*self._inputs, stored.params[0])]
        work = sum(node.size * node.op.cost for node in self.graph.live_nodes()) // _ELEMENTS_PER_UNIT
        region.block.append(Kernels(self.graph, [], arrays, [stored.params[0]], [mark] if mark else [], work))
        return stored
