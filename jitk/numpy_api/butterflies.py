"""Builds a Fourier transform as passes of element-wise nodes, which the compiler fuses and vectorises like any others.

A signal has the shape `(batch, points, columns)`, and is transformed along its points. A pass is Stockham's: it cuts
the points into `radix` blocks, combines those, and stores the outcomes side by side as more columns. So every load
and store is contiguous along the columns, and the last pass leaves the points in order.

    (batch, radix * m, columns)  =>  (batch, m, radix * columns)

A single column would fill no vector. Its points are laid out as a matrix, whose columns are transformed, multiplied
by roots of unity, transposed, and transformed again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..codegen.graph import ops
from ..codegen.graph.dtypes import DType
from ..codegen.graph.nodes import Graph, Node
from ..codegen.graph.sizes import is_same
from ..codegen.graph.strided import Shape, Strided
from .complex_formulas import Pair
from .terms import Term

FEWEST_COLUMNS = 8
_POINTS_IN_CACHE, _FEWEST_BLOCKS = 4096, 4
_LONG_RUN, _MANY_BLOCKS = 32, 16  # so many columns fill enough lines for the hardware to prefetch them
_PADDING_BYTES = 320  # after a plane, so that the two do not compete for the same sets of a cache
_QUARTER_TURNS = np.array([1, -1j, -1, 1j])

Constant = Callable[[Any], Node]  # puts a real array into the graph


def radices_of(points: int) -> list[int] | None:
    """Gives the radix of each pass, or None if the number has a prime factor above 5."""
    radices = []
    for radix in (8, 4, 2, 3, 5):
        while points % radix == 0:
            radices.append(radix)
            points //= radix
    if 8 in radices and 2 in radices:
        radices.remove(8)
        radices = [4, 4, *(radix for radix in radices if radix != 2)]
    return sorted(radices) if points == 1 else None


def roots_of_unity(powers: Any, points: int) -> Any:
    """Gives `exp(-2j * pi * powers / points)`. Whole quarter turns go first, to keep the angle accurate."""
    quarters = (8 * powers + points) // (2 * points)
    angles = (4 * powers - quarters * points) * (-np.pi / (2 * points))
    return (np.cos(angles) + 1j * np.sin(angles)) * _QUARTER_TURNS[quarters % 4]


def plus(a: Pair, b: Pair) -> Pair:
    return Pair(a.re + b.re, a.im + b.im)


def minus(a: Pair, b: Pair) -> Pair:
    return Pair(a.re - b.re, a.im - b.im)


def _with_quarter_turns(a: Pair, b: Pair) -> tuple[Pair, Pair]:
    """Gives `a - 1j * b` and `a + 1j * b`."""
    return Pair(a.re + b.im, a.im - b.re), Pair(a.re - b.im, a.im + b.re)


def _butterfly(terms: Sequence[Pair]) -> list[Pair]:
    """Writes out the transform of a few terms."""
    count, half = len(terms), len(terms) // 2
    if count % 2:
        return _odd_butterfly(terms)
    pairs = []
    for k, (even, odd) in enumerate(zip(_butterfly(terms[::2]), _butterfly(terms[1::2]), strict=True)):
        if 4 * k % count:  # an eighth of a turn, or three
            odd = Pair(odd.re + odd.im, odd.im - odd.re).scaled(0.5**0.5)
        pairs.append(_with_quarter_turns(even, odd) if 2 * k >= half > 1 else (plus(even, odd), minus(even, odd)))
    return [pair[side] for side in (0, 1) for pair in pairs]


def _odd_butterfly(terms: Sequence[Pair]) -> list[Pair]:
    count, steps = len(terms), range(1, len(terms) // 2 + 1)
    sums, differences = ([combine(terms[j], terms[-j]) for j in steps] for combine in (plus, minus))
    outcomes = [terms[0]] * count
    for total in sums:
        outcomes[0] = plus(outcomes[0], total)
    for k in steps:
        roots = roots_of_unity(k * np.array(steps), count)
        even, odd = terms[0], None
        for total, difference, root in zip(sums, differences, roots, strict=True):
            even, term = plus(even, total.scaled(root.real)), difference.scaled(-root.imag)
            odd = plus(odd, term) if odd else term
        assert odd
        outcomes[k], outcomes[-k] = _with_quarter_turns(even, odd)
    return outcomes


def viewed(z: Pair, view: Strided) -> Pair:
    return Pair(*(Term(part.graph, part.graph.view(part.node, view)) for part in z))


def table_of(constant: Constant, values: Any, model: Pair) -> Pair:
    """Gives these complex constants at the precision of the model."""
    return Pair(*(Term(model.re.graph, constant(np.asarray(x, model.re.dtype))) for x in (values.real, values.imag)))


def multiply(a: Pair, b: Pair) -> Pair:
    return Pair(a.re.fma(b.re, -(a.im * b.im)), a.re.fma(b.im, a.im * b.re))


class Pieces(NamedTuple):
    """Holds a signal that is not stored yet. A map with a first stride goes over blocks of one item."""

    shape: Shape
    pieces: list[tuple[Strided, Pair]]

    def each(self, function: Callable[[Pair], Pair]) -> Pieces:
        return self._replace(pieces=[(where, function(piece)) for where, piece in self.pieces])

    def stored(self) -> Pair:
        """Stores it as a plane of real parts and one of imaginary parts."""
        return self._planes(self._in_planes(), self.shape)

    def transposed(self) -> Pair:
        """Stores it in planes, with its points and its columns exchanged."""
        (batch, points, columns), (graph, _), memory = self.shape, self._home(), self._in_planes()
        turned = graph.view(memory, Strided((2 * batch, columns, points), (memory.shape[-1], 1, columns)))
        return self._planes(graph.apply(ops.KEPT, turned), (batch, columns, points))

    def _in_planes(self) -> Node:
        (batch, points, columns), (graph, dtype) = self.shape, self._home()
        plane = points * columns + _PADDING_BYTES // dtype.itemsize
        memory = graph.empty((2 * batch, plane), dtype)
        for where, piece in self.pieces:
            for start, part in zip((0, plane), piece, strict=True):
                view = Strided(where.shape, (where.strides[0] or 2 * plane, *where.strides[1:]), start + where.offset)
                memory = graph.update(memory, view, graph.broadcast(part.node, view.shape))
        return memory

    def _planes(self, memory: Node, shape: Shape) -> Pair:
        (graph, _), plane = self._home(), prod(memory.shape[1:])
        views = (Strided(shape, (2 * plane, shape[2], 1), start) for start in (0, plane))
        return Pair(*(Term(graph, graph.view(memory, view)) for view in views))

    def interleaved(self, shape: Shape) -> Node:
        """Stores it in memory of this shape, with the two parts of each number side by side."""
        (_, points, columns), (graph, dtype) = self.shape, self._home()
        values = [graph.stack([graph.broadcast(x.node, at.shape) for x in piece], 3) for at, piece in self.pieces]
        memory = graph.empty(shape, dtype)
        for (where, _), value in zip(self.pieces, values, strict=True):
            strides = (2 * stride for stride in (where.strides[0] or points * columns, *where.strides[1:]))
            memory = graph.update(memory, Strided(value.shape, (*strides, 1), 2 * where.offset), value)
        return memory

    def _home(self) -> tuple[Graph, DType]:
        return self.pieces[0][1].re.graph, self.pieces[0][1].re.dtype


def _combined(z: Pair, radix: int, rows: int) -> list[Pair]:
    """Cuts the points into so many blocks, and gives their butterflies, each laid out in this number of rows."""
    batch, points, columns = z.re.node.shape
    size = points * columns // radix
    block = Strided((batch, rows, size // rows), (points * columns, size // rows, 1))
    return _butterfly([viewed(z, block._replace(offset=j * size)) for j in range(radix)])


def _pass(constant: Constant, z: Pair, radix: int) -> Pair:
    """Makes a pass that is not the last."""
    batch, points, columns = z.re.node.shape
    shape = batch, (rows := points // radix), columns
    outcomes = _combined(z, radix, rows)
    table = table_of(constant, roots_of_unity(np.outer(np.arange(radix), np.arange(rows)), points), z)
    for k in range(1, radix):
        outcomes[k] = multiply(outcomes[k], viewed(table, Strided(shape, (0, 1, 0), k * rows)))
    places = (Strided(shape, (0, radix * columns, 1), k * columns) for k in range(radix))
    return Pieces((batch, rows, radix * columns), list(zip(places, outcomes, strict=True))).stored()


def _blocks_of(shape: Shape) -> list[Strided]:
    """Cuts one large signal into a batch of narrow ones, which stay in one core's cache, and the columns left over."""
    batch, points, columns = shape
    narrowest = _LONG_RUN if type(columns) is int and columns >= _MANY_BLOCKS * _LONG_RUN else FEWEST_COLUMNS
    width = max(1 << (_POINTS_IN_CACHE // points // 2).bit_length(), narrowest)
    if not (is_same(batch, 1) and type(columns) is int and columns >= _FEWEST_BLOCKS * width):
        return [Strided(shape, (0, columns, 1))]
    count = columns // width - bool(columns % width)
    rest = Strided((1, points, columns - count * width), (0, columns, 1), count * width)
    return [*[rest] * bool(rest.size), Strided((count, points, width), (width, columns, 1))]


def _down_columns(constant: Constant, z: Pair, radices: Sequence[int], factors: Any = None) -> Pieces:
    """Transforms each column, and multiplies the outcome by a matrix of `factors` if there is one."""
    (_, points, columns), pieces = z.re.node.shape, list[tuple[Strided, Pair]]()
    table, rows = factors is not None and table_of(constant, factors, z), points // radices[-1]
    for block in _blocks_of(z.re.node.shape):
        own = viewed(z, block._replace(strides=(block.strides[0] or points * columns, columns, 1)))
        for radix in radices[:-1]:
            own = _pass(constant, own, radix)
        for k, outcome in enumerate(_combined(own, radices[-1], rows)):
            where = Strided(outcome.re.node.shape, block.strides, block.offset + k * rows * columns)
            pieces.insert(k, (where, multiply(outcome, viewed(table, where)) if table else outcome))
    return Pieces(z.re.node.shape, pieces)


def transform(constant: Constant, z: Pair) -> Pieces:
    """Gives the forward transform of a signal that has one column, or at least `FEWEST_COLUMNS`."""
    batch, points, columns = shape = z.re.node.shape
    radices = radices_of(points)
    assert radices
    if columns != 1:
        return _down_columns(constant, z, radices)
    # Alternate radices give two sides of about one length.
    first, second = radices[-2::-2][::-1], radices[::-2][::-1]
    height, width = prod(first), prod(second)
    factors = roots_of_unity(np.outer(np.arange(height), np.arange(width)), points)
    z = _down_columns(constant, viewed(z, Strided.dense((batch, height, width))), first, factors).transposed()
    return _down_columns(constant, z, second)._replace(shape=shape)
