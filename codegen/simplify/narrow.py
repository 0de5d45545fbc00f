"""Does integer work in 32 bits where that must give the same, since a kernel's widest value sets its lanes.

    before                                  after
    r: i64 = cast(pixels)                   r: i32 = cast(pixels)
    gray: u8 = cast((77 * r) >> 8)          gray: u8 = cast((77 * r) >> 8)

Two things are worked out for each 64-bit integer: its range, and its low 32 bits if those need no wider array.
"""

from collections.abc import Callable
from math import prod

import numpy as np

from ..graph import ops
from ..graph.dtypes import INT32, INT64, UINT64
from ..graph.nodes import Graph, Node
from ..graph.primitive import Primitive
from ..graph.sizes import is_below

Range = tuple[int, int]  # both ends are included

_LIMIT = 1 << 31
_MOVES = (ops.CAST, ops.VIEW, ops.COPY)
_BITWISE = (ops.BITWISE_AND, ops.BITWISE_OR, ops.BITWISE_XOR)
# The low bits of their results depend only on the low bits of their operands.
_KEEP_LOW_BITS = (*_MOVES, *_BITWISE, ops.WHERE, ops.ADD, ops.SUBTRACT, ops.MULTIPLY, ops.NEGATIVE)
_DIVISIONS = (ops.FLOOR_DIVIDE, ops.REMAINDER)
# Their extremes lie at the ends of their operands' ranges.
_MONOTONIC: dict[Primitive, Callable[[int, int], int]] = {
    ops.ADD: lambda a, b: a + b,
    ops.SUBTRACT: lambda a, b: a - b,
    ops.MULTIPLY: lambda a, b: a * b,
    ops.MINIMUM: min,
    ops.MAXIMUM: max,
    ops.LEFT_SHIFT: lambda a, b: a << b,
    ops.RIGHT_SHIFT: lambda a, b: a >> b,
}


def narrow_integers(graph: Graph) -> Graph:
    if not any(_is_wide(node) for node in graph.nodes):
        return graph
    return graph.rewritten(_Narrower().build)


def _is_wide(node: Node) -> bool:
    return node.dtype in (INT64, UINT64) and bool(node.shape)


class _Narrower:
    def __init__(self) -> None:
        self.ranges: dict[Node, Range] = {}
        self.low_bits: dict[Node, Node] = {}  # in the new graph, by the node of the old one

    def build(self, new: Graph, node: Node, operands: tuple[Node, ...]) -> Node | None:
        if node.dtype.kind in "iu":
            self.ranges[node] = _range_of(node, [self.ranges[x] for x in node.operands if x in self.ranges])
        if not (_is_wide(node) or (any(map(_is_wide, node.operands)) and (node.shape or node.op is ops.REDUCE))):
            return None
        lows = [self._low_bits_of(new, *pair) for pair in zip(node.operands, operands, strict=True)]
        if node.op is ops.GATHER:
            is_narrow = node.operands[1] in self.low_bits and is_below(operands[0].size, _LIMIT)
            return new.rebuild(node, (operands[0], self.low_bits[node.operands[1]])) if is_narrow else None
        if node.op is ops.REDUCE:
            return self._narrow_sum(new, node)
        if not (narrow := self._narrow_operands(new, node, operands, lows)):
            return None
        if not _is_wide(node):
            return new.cast(narrow[0], node.dtype) if node.op is ops.CAST else new.apply(node.op, *narrow)
        if node.op in _MOVES:
            self.low_bits[node] = new.view(narrow[0], node.params[0]) if node.op is ops.VIEW else narrow[0]
            return None
        self.low_bits[node] = new.apply(node.op, *narrow)
        return new.cast(self.low_bits[node], node.dtype) if self._fits(node) else None

    def _fits(self, node: Node) -> bool:
        return node not in self.ranges or (self.ranges[node][0] >= -_LIMIT and self.ranges[node][1] < _LIMIT)

    def _low_bits_of(self, new: Graph, old: Node, made: Node) -> Node | None:
        """Gives the low 32 bits of an integer, if they are at hand; a mask as it is, and nothing for a float."""
        if old.dtype.kind not in "iu":
            return made if old.dtype.kind == "b" else None
        if old.op is ops.CONST:
            return new.const(np.asarray(old.value).astype(INT32), INT32)
        return self.low_bits.get(old) if _is_wide(old) else new.cast(made, INT32)

    def _narrow_operands(
        self, new: Graph, node: Node, operands: tuple[Node, ...], lows: list[Node | None]
    ) -> list[Node] | None:
        """Gives 32-bit operands on which the operation gives the same, or at least the same low bits."""
        op, all_fit = node.op, all(map(self._fits, (node, *node.operands)))
        if op in _DIVISIONS and all_fit and node.dtype.kind != "f":  # these are slow enough to be worth a cast
            lows = [low or new.cast(operand, INT32) for low, operand in zip(lows, operands, strict=True)]
        elif op is ops.BITWISE_AND and self._fits(node):  # as in a hash
            lows = [low or _low_product(new, operand) for low, operand in zip(lows, operands, strict=True)]
        is_shift = op in (ops.LEFT_SHIFT, ops.RIGHT_SHIFT)
        is_exact = op.compares or op in (*_MONOTONIC, *_DIVISIONS, ops.ABSOLUTE, ops.CAST)
        if is_shift and not _is_short_count(self.ranges[node.operands[1]]):
            return None
        is_same = (op in _KEEP_LOW_BITS and node.dtype.kind in "iu") or (is_exact and all_fit)
        return list(filter(None, lows)) if is_same and all(lows) else None

    def _narrow_sum(self, new: Graph, node: Node) -> Node | None:
        (terms,), (fold, axes) = node.operands, node.params
        if fold is not ops.ADD or terms not in self.low_bits or not self._fits(terms):
            return None
        test = terms.operands[0] if terms.op is ops.WHERE else terms
        if test.op.compares and test.operands[0].dtype.itemsize == 8:
            return None  # the comparison has set the lanes already
        if not is_below(max(map(abs, self.ranges[terms])) * prod(terms.shape[axis] for axis in axes), _LIMIT):
            return None
        return new.cast(new.reduce(ops.ADD, self.low_bits[terms], axes), node.dtype)


def _low_product(graph: Graph, node: Node) -> Node | None:
    if node.op is not ops.MULTIPLY:
        return None
    return graph.apply(ops.MULTIPLY, *(graph.cast(factor, INT32) for factor in node.operands))


def _is_short_count(count: Range) -> bool:
    return count[0] >= 0 and count[1] < 32


def _range_of(node: Node, operands: list[Range]) -> Range:
    """Gives bounds on an integer, from those of its integer operands. If it may wrap around, it may be anything."""
    limits = np.iinfo(node.dtype)
    low, high = _unwrapped_range(node, operands) or (limits.min, limits.max)
    return (low, high) if limits.min <= low and high <= limits.max else (limits.min, limits.max)


def _unwrapped_range(node: Node, operands: list[Range]) -> Range | None:
    op = node.op
    if op is ops.CONST:
        return int(node.value), int(node.value)
    if not operands or (op in (ops.LEFT_SHIFT, ops.RIGHT_SHIFT) and not _is_short_count(operands[1])):
        return None
    if op in _MONOTONIC:
        ends = [_MONOTONIC[op](a, b) for a in operands[0] for b in operands[1]]
        return min(ends), max(ends)
    if op in (*_MOVES, ops.WHERE):
        return min(low for low, _ in operands), max(high for _, high in operands)
    (low, high), naturals = operands[0], [high for low, high in operands if low >= 0]
    if op is ops.BITWISE_AND and naturals:
        return 0, min(naturals)
    if op in _BITWISE and len(naturals) == 2:
        return 0, (1 << max(naturals).bit_length()) - 1
    if op in _DIVISIONS and operands[1][0] >= 0:
        return (0, operands[1][1]) if op is ops.REMAINDER else (min(low, 0), max(high, 0))
    if op is ops.ABSOLUTE:
        return 0, max(-low, high)
    return (-high, -low) if op is ops.NEGATIVE else None
