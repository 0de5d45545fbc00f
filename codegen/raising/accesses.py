"""Turns the reads and writes of statements that are being raised into views and updates, for all iterations at once.

for i in 0..n:                          %1 = view(a, shape=(n, m), strides=(1, n))
    for j in 0..m:                      update(out, %1, strides=(m, 1))
        out[i * m + j] = a[j * n + i]
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from ..flow.dependence import linear_in
from ..flow.ir import Assign, Memory
from ..flow.values import Values
from ..graph import ops
from ..graph.nodes import Graph, Node
from ..graph.sizes import Binding, Size, has_sizes, is_same, larger, mapped, smaller
from ..graph.strided import Shape, Strided
from .buffers import Buffer, Place, Touch, Write
from .lifted import Axes, Lifted, Path, Refusal, axes_of, merged, on_path, spread, truth_of, within_triangle
from .totals import Totals

_ENDLESS = 2**62

Window = tuple[Memory, int]  # a memory, and the part of a position in it that is known only in the region
Bounds = dict[Window, tuple[int, int]]
Value = Node | Lifted  # a node is a scalar that stays outside


class Accesses(ABC):
    """Raises reads and writes. It learns the bounds of its windows as it goes, and the next attempt is given them."""

    def __init__(self, values: Values, bounds: Bounds, is_at_hints: bool, takes_extremes: bool, fastmath: bool) -> None:
        self.values, self.bounds, self.graph = values, bounds, Graph()
        self.is_at_hints = is_at_hints  # then it leaves no guards, and only shows whether raising would work
        self.has_met_symbols = False
        self.inputs: dict[Window, Buffer] = {}
        self.touched: Bounds = {}
        self.places: dict[Memory, Memory | Buffer] = {}  # of the pointers that have moved, and of what was allocated
        self._axes: Axes = ()
        self._path: Path = ()
        self._counters: dict[int, int] = {}  # of the unrolled loops, by their symbols
        self._totals = Totals(self.graph, takes_extremes, fastmath)
        self._touches: list[Touch] = []
        self._used: list[Lifted] = []

    @abstractmethod
    def value(self, root: Node) -> Value:
        """Gives what one of the region's values is at this point."""

    # Sizes

    def _substituted(self, size: Any) -> Any:
        """Gives sizes in terms of the open axes, and of the values that the region has before these statements."""
        values = self.values

        def of_symbol(number: int) -> int:
            symbol = values.sizes.symbols[number]
            if symbol not in values.nodes or any(symbol is axis.loop.symbol for axis in self._axes):
                return symbol
            if symbol in self._counters:
                return self._counters[symbol]
            if isinstance(found := self.value(values.nodes[symbol]), Lifted):
                raise self._refusal()
            return symbol if found is values.nodes[symbol] else values.size_of(found)

        return mapped(Binding(of_symbol), size) if values.is_local(size) else size

    def _known(self, size: Any) -> Any:
        """Gives sizes that must not change while the region runs."""
        if self.values.is_local(size):
            raise self._refusal()
        self.has_met_symbols |= has_sizes(size)
        return mapped(lambda own: own.hint, size) if self.is_at_hints else size

    def _place(self, at: Strided) -> tuple[Place, int]:
        """Gives the place of these positions, and the part of the offset that is known only in the region."""
        offset, steps = self._substituted(at.offset), {}
        for axis in reversed(self._axes):
            if (parts := linear_in(offset, axis.loop.symbol)) is None:
                raise Refusal(axis.loop)
            slope, rest = parts
            steps[axis], offset = self._known(slope * axis.loop.step), rest + slope * axis.first
        shift = 0
        for monomial, factor in offset.terms.items() if type(offset) is Size else ():
            term = self.values.sizes.of_terms({monomial: factor})
            shift += term if self.values.is_local(term) else 0
        fixed = Strided(self._known(at.shape), self._known(self._substituted(at.strides)), self._known(offset - shift))
        return Place(fixed, {axis: steps[axis] for axis in self._axes}), shift

    def _refusal(self) -> Refusal:
        return Refusal(self._axes[-1].loop if self._axes else None)

    # Memory

    def _located(self, memory: Memory, at: Strided) -> tuple[Buffer, Place]:
        place, shift = self._place(at)
        if isinstance(found := self.places.get(memory, memory), Buffer):
            if not is_same(shift, 0):
                raise Refusal
            buffer, own = found, found.steps_for(self._axes)
            place = place._replace(steps={axis: step + own[axis] for axis, step in place.steps.items()})
        else:
            buffer = self.inputs.get((found, shift)) or self._new_input(found, shift)
        if not (buffer.is_window or within_triangle(self._axes)):
            return buffer, place
        low, high = place.along(self._axes).bounds()
        if within_triangle(self._axes):
            if buffer.is_window or low < 0 or high >= buffer.contents.size:
                raise Refusal
            return buffer, place
        lowest, highest = self.touched.get((buffer.memory, shift), (low, high))
        self.touched[buffer.memory, shift] = smaller(low, lowest), larger(high, highest)
        return buffer, place._replace(at=place.at._replace(offset=place.at.offset - buffer.start))

    def _shape_of(self, memory: Memory) -> Shape | None:
        """Gives the shape of all that a memory or a pointer may be, if they have one that the call's sizes tell."""
        first, *others = [pointee.shape for pointee in memory.pointees()]
        return first if not self.values.is_local(first) and all(is_same(first, x) for x in others) else None

    def _new_input(self, memory: Memory, shift: int) -> Buffer:
        first = self._shape_of(memory)
        is_whole = first is not None and is_same(shift, 0)
        low, high = (0, 0) if is_whole else self.bounds.get((memory, shift), (-_ENDLESS, _ENDLESS))
        shape = self._known(first) if is_whole else (high - low + 1,)
        is_dense = is_whole and all(pointee.is_dense for pointee in memory.pointees())
        node = self.graph.add(ops.INPUT, (), (len(self.inputs), is_dense), memory.dtype, shape)
        self.graph.names[ops.INPUT, len(self.inputs)] = memory.name
        buffer = self.inputs[memory, shift] = Buffer(memory, node, node, (), not is_whole, low, node)
        return buffer

    def _read(self, memory: Memory, at: Strided) -> Lifted:
        buffer, place = self._located(memory, at)
        self._touches.append(touch := Touch(buffer, place, False))
        last, whole = self._last_write(buffer), place.along(place.axes)
        if last and is_same(last.place.along(last.place.axes), whole):
            stored = on_path(last.value, self._path) if last.place.is_like(place) else last.value
            node = spread(self.graph, stored, last.place.axes, last.place.at.shape)
            return Lifted(node, place.axes, touch=touch)
        buffer.reads.append(read := Lifted(self.graph.view(buffer.contents, whole), place.axes, touch=touch))
        return read

    def _last_write(self, buffer: Buffer) -> Write | None:
        """Gives the last write, but only within the nest that made it: elsewhere it would be worked out twice."""
        is_near = buffer.last and self._axes and self._axes[0] in buffer.last.place.steps
        return buffer.last if is_near else None

    def _write(self, memory: Memory, at: Strided, value: Lifted, only: Lifted | None = None) -> None:
        graph, (buffer, place) = self.graph, self._located(memory, at)
        path, last = self._path + (((only, True),) if only else ()), self._last_write(buffer)
        last = last if last and last.place.is_like(place) else None
        if folded := tuple(axis for axis in self._axes if axis not in place.axes):
            value, path = self._total_in(buffer, place, folded, value, path), ()
        whole, mask, path = place.along(place.axes), None, within_triangle(self._axes) + path
        if path and (only or any(pointee.is_contended for pointee in memory.pointees())):
            mask, last = truth_of(graph, path), None
        elif path:
            value = merged(
                graph, value, last.value if last else Lifted(graph.view(buffer.contents, whole), place.axes), path
            )
        if any(axis not in place.axes for axis in axes_of([value, mask or value])):
            raise self._refusal()
        self._touches.append(touch := Touch(buffer, place, True, folded))
        self._used += [value, mask or value]
        if last and not buffer.reads:  # nothing has seen what this one replaces
            buffer.contents, buffer.version = last.before
        buffer.before_write(graph)
        value.node, before = graph.settled(value.node), (buffer.contents, buffer.version)
        nodes = [x and spread(graph, x, place.axes, place.at.shape) for x in (value, mask)]
        buffer.write(graph, whole, *nodes)  # type: ignore[arg-type]
        buffer.last = None if mask else Write(touch, value, before)

    def _total_in(self, buffer: Buffer, place: Place, folded: Axes, value: Lifted, path: Path) -> Lifted:
        """Gives what is left in a place to which all the iterations along some axes write."""

        def is_start(part: Lifted) -> bool:
            touch: Touch | None = part.touch
            is_inside = touch and touch.buffer is buffer and folded[-1] in touch.place.steps
            return bool(touch and is_inside and touch.place.is_like(place))

        total = self._totals.found_in(value, is_start)
        if total and path:
            total = self._totals.found_in(merged(self.graph, value, total.start, path), is_start)
        if not (total and total.fold):
            raise Refusal(folded[-1].loop)
        last = self._last_write(buffer)
        is_again = last and last.place.is_like(place) and last.touch.folded == folded
        if last and is_again and (both := self._totals.continued(last.value, total, folded)):
            self._touches.remove(last.touch)  # each iteration adds its terms in several statements
            self._used = [used for used in self._used if used is not last.value]
            return both
        return self._totals.folded(total, Lifted(self.graph.settled(total.start.node), place.axes), folded)

    def _scatter(self, statement: Assign, value: Lifted, offsets: Lifted) -> None:
        buffer, place = self._located(statement.array.params[0], statement.at)
        if self._axes or buffer.is_window:
            raise self._refusal()
        buffer.before_write(self.graph)
        self._used += [value, offsets]
        base = buffer.updatable(self.graph)
        buffer.contents = self.graph.scatter(base, place.at, value.node, offsets.node, statement.combine)
        buffer.version, buffer.last = buffer.contents, None
