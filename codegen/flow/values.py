"""Builds the scalar values and statements of a region, and keeps what is known of its integers.

An int64 value has two forms. As a node it is computed; as a `Size` it is a polynomial with bounds, on which indices
are proved to be in range and iterations to be independent. A value that no polynomial describes becomes a *local
symbol*, which exists only within the region.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..graph import ops
from ..graph.dtypes import INT64, DType
from ..graph.marks import Mark
from ..graph.nodes import Graph, Node
from ..graph.primitive import Primitive, primitive
from ..graph.sizes import Binding, Size, Sizes, bounds, hint, symbols_in
from ..simplify.power import expand_power
from ..simplify.rules import simplify_node
from .dependence import is_always_natural
from .ir import (
    Access,
    Address,
    Allocate,
    Assign,
    Block,
    Builder,
    Load,
    Loop,
    Memory,
    Note,
    SideExit,
    array_in,
    operands_of,
    reached,
)

LOWEST, HIGHEST = -(2**63), 2**63 - 1
_LARGEST_ON_STACK = 256  # elements
_USUAL_HINT = 11
_ON_NODES: dict[Any, Primitive] = {
    operator.add: ops.ADD,
    operator.mul: ops.MULTIPLY,
    operator.floordiv: ops.FLOOR_DIVIDE,
    max: ops.MAXIMUM,
    min: ops.MINIMUM,
}


class Values(Builder):
    """Holds a region's statements, with all that the tracer and the passes need to add to them."""

    def __init__(self, graph: Graph, sizes: Sizes) -> None:
        self.graph, self.sizes = graph, sizes
        self.body: Block = []
        self.block = self.body
        self.loops: list[Loop] = []  # those that are open
        self.labels: dict[Node, str] = {}  # the user's names
        self.references: set[Node] = set()  # the locals that may hold an address on the heap
        self.nodes: dict[Size, Node] = {}  # of the local symbols
        self.casts: dict[tuple[Node, DType], Node] = {}  # conversions whose results are at hand
        self.scalars: set[Node] = set()  # the values that are known to read no array
        self.marks_on: defaultdict[Node, list[Mark]] = defaultdict(list)  # by each of their results
        self.notes: dict[Node, Note] = {}
        self.ranges: dict[Node, tuple[float, float]] = {}
        self.side_exit: SideExit | None = None  # the latest, for as long as nothing that it refers to is written
        self._sizes: dict[Node, int] = {}
        self._node_of = Binding(self._symbol_node, lambda function, a, b: self.op(_ON_NODES[function], a, b))

    def op(self, op: Primitive | str, *given: Any, dtype: DType | None = None) -> Node:
        """Gives a simplified operation on scalars. Plain numbers take the dtype of the last operand that is a node."""
        graph, op = self.graph, primitive(op)
        model = next(x for x in reversed(given) if type(x) is Node).dtype
        operands = tuple([x if type(x) is Node else graph.const(x, model) for x in given])
        node = graph.apply(op, *operands, dtype=dtype)
        if op is ops.CAST and (known := self.casts.get((operands[0], node.dtype))):
            return known
        if op is ops.WHERE and self._repeats_choice(*operands):
            return operands[1]
        if op is ops.EQUAL and operands[0].op is ops.WHERE and (chosen := self._test_of_tag(*operands)):
            return chosen
        expanded = op is ops.POWER and expand_power(graph, operands[0], operands[1], False)
        return expanded or (simplify_node(graph, node, operands) if op.is_elementwise else node)

    def _test_of_tag(self, tag: Node, number: Node) -> Node | None:
        """Turns `where(c, 0, 1) == 0` into `c`."""
        condition, first, second = tag.operands
        if not all(node.op is ops.CONST for node in (first, second, number)) or first.value == second.value:
            return None
        if number.value == second.value:
            return self.op(ops.INVERT, condition)
        return condition if number.value == first.value else None

    def _repeats_choice(self, test: Node, chosen: Node, other: Node) -> bool:
        """Recognises `where(where(c, k, tag) == k, where(c, a, b), b)`, which is just `where(c, a, b)`."""
        if chosen.op is not ops.WHERE or chosen.operands[2] is not other or test.op is not ops.EQUAL:
            return False
        tag, number = test.operands
        return tag.op is ops.WHERE and tag.dtype == INT64 and tag.operands[:2] == (chosen.operands[0], number)

    def cast(self, node: Node, dtype: DType) -> Node:
        cast = self.graph.cast(node, dtype)
        return node if cast is node else self.op(cast.op, *cast.operands, dtype=dtype)

    def replaced(self, new: dict[Node, Node], root: Node) -> Node:
        """Gives the formula with these of its values replaced."""
        made = dict(new)
        for node in reached([root], made):
            made[node] = self.graph.rebuild(node, tuple(made[x] for x in node.operands)) if node.operands else node
        return made[root]

    def name_of(self, node: Node) -> str:
        """Gives the user's name for a scalar, or else a general one."""
        given = self.graph.names.get((node.op, node.params[0])) if node.op is ops.PARAM else None
        return given or self.labels.get(node, "number")

    # Integers

    def _symbol_node(self, number: int) -> Node:
        symbol = self.sizes.symbols[number]
        return self.nodes.get(symbol) or self.graph.add(ops.SIZE, (), (symbol,), INT64, ())

    def node_of(self, size: int) -> Node:
        node: Node = self._node_of(size) if type(size) is Size else self.graph.const(size, INT64)
        self._sizes.setdefault(node, size)
        return node

    def size_of(self, node: Node, low: float = LOWEST, high: float = HIGHEST, afresh: bool = False) -> int:
        """Gives an int64 value as a size. If it is none yet, it becomes a local symbol within these bounds."""
        if node.op is ops.CONST or node.op is ops.SIZE:
            return int(node.value) if node.op is ops.CONST else node.params[0]
        likely = int(min(max(low, _USUAL_HINT), high))
        if afresh:
            return self.symbol(node, likely, low, high)
        if node not in self._sizes:
            self._sizes[node] = self.symbol(node, likely, max(low, LOWEST), min(high, HIGHEST))
        return self._sizes[node]

    def symbol(self, node: Node, likely: int, low: float, high: float) -> Size:
        symbol = self.sizes.local_symbol(likely, low, high)
        self.nodes[symbol] = node
        return symbol

    def is_local(self, size: Any) -> bool:
        """Says whether a size, or any in a tuple of them, is known only while the region runs."""
        return not symbols_in(size).isdisjoint(self.nodes)

    def is_natural(self, size: int) -> bool:
        """Says whether the size is sure to be at least 0. A size of the call gets a guard to make that so."""
        return bounds(size)[0] >= 0 or (not self.is_local(size) and hint(size) >= 0 and size >= 0)

    def is_always_natural(self, size: int) -> bool:
        """Says whether the size is at least 0 in every iteration of the open loops."""
        return is_always_natural(size, self.loops, self.is_natural)

    def locals_behind(self, roots: list[Node], *sizes: Any) -> tuple[Node, ...]:
        """Gives the values of the local symbols in these sizes, and in the shapes and views of these arrays."""
        arrays = [(node.shape, node.params) for node in reached(roots, self.scalars)]
        found = symbols_in((*sizes, *arrays)) & self.nodes.keys()
        return tuple(sorted((self.nodes[symbol] for symbol in found), key=lambda node: node.time))

    # Statements

    def access(self, memory: Memory, size: int | None, flat: int) -> Access:
        """Gives the element at this position, proved to be in range if the memory has this size and that can be."""
        is_proven = size is not None and self.is_always_natural(flat) and self.is_always_natural(size - 1 - flat)
        return Access(memory, self.node_of(flat), flat, is_proven)

    def load(self, access: Access) -> Node:
        self.block.append(Load(target := self.local(access.memory.dtype), access))
        self.scalars.add(target)
        return target

    def address_of(self, memory: Memory, keeps: bool = False) -> Node:
        self.block.append(Address(target := self.local(INT64, "address"), memory, keeps))
        self.references.add(target)
        return target

    def allocated(self, like: Node) -> Node:
        """Allocates memory for an array of this shape and dtype, and gives the node that stands for its contents."""
        is_fixed = type(like.size) is int and like.size <= _LARGEST_ON_STACK
        memory = Memory("tmp", like.dtype, fixed_size=max(like.size, 1) if is_fixed else None, shape=like.shape)
        self.block.append(Allocate(memory, self.node_of(like.size)))
        return array_in(self.graph, memory, like.shape)

    def assign(self, statement: Assign) -> None:
        sizes = self.locals_behind(operands_of(statement), statement.at)
        self.block.append(statement._replace(sizes=sizes, origin=self.graph.origin))

    @contextmanager
    def counting(
        self, count: int, name: str = "k", start: int = 0, step: int = 1, stop: int | None = None
    ) -> Iterator[Loop]:
        """Opens a loop. With a step other than 1, `stop` bounds its counter."""
        if stop is None:  # an extent's symbol would hide what it is made of
            stop = start + (self.size_of(self.node_of(count)) if self.is_local(count) else count)
        span = (start, stop - 1) if step > 0 else (stop + 1, start)
        counter = self.local(INT64, name)
        symbol = self.size_of(counter, bounds(span[0])[0], max(bounds(span[1])[1], bounds(span[0])[0]))
        loop = Loop([], self.graph.origin, counter, self.node_of(start), self.node_of(count), step, symbol, span)
        loop.exit, self.ranges[counter] = self.side_exit, bounds(symbol)
        self.loops.append(loop)
        try:
            with self.inside(loop.body):
                yield loop
        finally:
            self.loops.pop()
        self.block.append(loop)
