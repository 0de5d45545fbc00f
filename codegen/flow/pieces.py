"""Finds the numbers that are loaded or stored in pieces, as a field of a packed record is, so that C moves each whole.

    before: low = x[i]; high = x[i + 1]; y = u16(low) | u16(high) << 8
    after:  y = UNALIGNED(u16, x[i])

The other passes keep to the pieces, so that all the accesses to one memory have one size for them.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ..graph import ops
from ..graph.nodes import Node
from ..graph.sizes import is_same
from .ir import Block, Load, Statement, Store, reached, uses, walk


class Whole(NamedTuple):
    """Takes the place of the loads or stores of one number's pieces."""

    first: Load | Store
    value: Node  # an unsigned integer


class Pieces:
    def __init__(self, body: Block) -> None:
        self._joined: dict[tuple[Node, ...], Node] = {}  # by the pieces, the least significant first
        nodes = reached([node for statement in walk(body) for node in uses(statement)])
        for node in nodes:
            if node.op is ops.BITWISE_OR and node.dtype.kind == "u" and (pieces := _pieces_of(node)):
                self._joined[pieces] = node
        wholes = set(self._joined.values())
        roots = [node for statement in walk(body) for node in uses(statement)]
        self._needed = set(reached(roots, wholes))  # by themselves

    def made_whole(self, block: Block) -> Iterator[Statement | Whole]:
        at = 0
        while at < len(block):
            runs = (block[at : at + count] for count in (8, 4, 2) if at + count <= len(block))
            run, whole = next(((run, whole) for run in runs if (whole := self._whole(run))), (block[at : at + 1], None))
            yield from [whole] if whole else run
            yield from (x for x in run if whole and isinstance(x, Load) and x.target in self._needed)
            at += len(run)

    def _whole(self, run: Block) -> Whole | None:
        first = run[0]
        if not isinstance(first, Load | Store) or first.access.memory.is_heap:
            return None
        for count, other in enumerate(run):
            if not isinstance(other, type(first)) or other.access.memory is not first.access.memory:
                return None
            if not is_same(other.access.flat, first.access.flat + count):
                return None
        loaded = tuple(x.target for x in run if isinstance(x, Load))
        value = self._joined.get(loaded) if loaded else _cut_from([x.value for x in run if isinstance(x, Store)])
        return Whole(first, value) if value else None


def _shifted(node: Node, shift: object) -> tuple[Node, int]:
    """Gives a value, and the constant by which the node shifts it."""
    if node.op is shift and node.operands[1].op is ops.CONST:
        return node.operands[0], int(node.operands[1].value)
    return node, 0


def _pieces_of(root: Node) -> tuple[Node, ...]:
    """Gives the locals that the node puts side by side, if they fill it."""
    terms, found = [root], list[tuple[int, Node]]()
    while terms and len(found) + len(terms) <= root.dtype.itemsize:
        if (term := terms.pop()).op is ops.BITWISE_OR:
            terms += term.operands
            continue
        wide, bits = _shifted(term, ops.LEFT_SHIFT)
        if wide.op is not ops.CAST or wide.operands[0].dtype.kind != "u":
            return ()
        found.append((bits, wide.operands[0]))
    found.sort(key=lambda entry: entry[0])
    fits = not terms and _fill([bits for bits, _ in found], found[0][1], root)
    return tuple(piece for _, piece in found) if fits else ()


def _cut_from(pieces: list[Node]) -> Node | None:
    """Gives the value of which these are the pieces."""
    if not all(piece.op is ops.CAST and piece.dtype.kind == "u" for piece in pieces):
        return None
    found = [_shifted(piece.operands[0], ops.RIGHT_SHIFT) for piece in pieces]
    whole = found[0][0]
    is_one = whole.dtype.kind in "iu" and all(value is whole for value, _ in found)
    return whole if is_one and _fill([bits for _, bits in found], pieces[0], whole) else None


def _fill(shifts: list[int], piece: Node, whole: Node) -> bool:
    return shifts == list(range(0, 8 * whole.dtype.itemsize, 8 * piece.dtype.itemsize))
