"""Arrays within a region. One stays a pending expression until a write or a branch needs it to lie in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ..codegen.flow.exits import is_effect
from ..codegen.flow.ir import Access, Allocate, Load, Loop, Memory, Move, Note, Store, reached, walk
from ..codegen.graph import ops
from ..codegen.graph.dtypes import FLOAT32, FLOAT64, INT64, DType
from ..codegen.graph.nodes import Node
from ..codegen.graph.primitive import Primitive
from ..codegen.graph.sizes import bounds, hint, is_same
from ..codegen.graph.strided import Shape, Strided, dense_strides
from ..conditions.kinds import Mark
from ..errors import Uncapturable
from .array import Array
from .memory import Real, Storage
from .region import Values
from .region_notes import RegionMarks
from .segment import Failure
from .splitter import Cut

if TYPE_CHECKING:
    from .trace import Trace

# An array of this many elements or fewer gets straight-line code, and so stays in registers.
_MOST_UNROLLED = 16
_LARGEST_ON_STACK = 256
_LONGEST_PENDING = 60  # nodes

Point = tuple[int, ...]
Memo = dict[tuple[Node, Point], Node]


def _is_small(shape: Shape) -> bool:
    size = Strided.dense(shape).size
    return type(size) is int and size <= _MOST_UNROLLED


def _position(view: Strided, point: Point) -> int:
    return view.offset + sum(index * stride for index, stride in zip(point, view.strides, strict=True))


class TimeSteps(NamedTuple):
    first: int
    stride: int
    most: int


class Region(Values):
    def __init__(self, trace: Trace) -> None:
        super().__init__(trace)
        self.outer: dict[Storage, Memory] = {}
        self.largest = self.largest_product = 0  # the hints of the work of one array operation
        self.has_branches = False  # between statements
        self.has_scalar_logic = False  # within expressions; the tracer might need values for it
        self.has_state = False  # besides variables and arrays: lists, attributes or generators
        self.loop_count = 0  # of the user's that are not unrolled
        self.wants_unrolling = self.is_in_tail = False
        self.time_steps: TimeSteps | None = None  # if it is to run as batches of kernels
        self.cut: Cut | None = None  # the one that would leave its statement to Python
        self.fresh: list[Any] = []  # the iterators that it has made
        self.generators: dict[Any, Any] = {}  # that it draws from, with their sources
        self._wholes: dict[int, tuple[Array, int]] = {}  # by id: arrays whose variable passes from path to path
        self._own: WeakKeyDictionary[Storage, None] = WeakKeyDictionary()
        self._pending: WeakKeyDictionary[Storage, None] = WeakKeyDictionary()
        self._memories: dict[Node, Memory] = {}
        self._leaves: dict[Storage, Node] = {}  # of the storages from outside
        self._scalars: set[Node] = set()
        self.notes: dict[Node, Note] = {}
        self.marked = RegionMarks(self)

    # What rules ask of a segment

    def add_local(self, storage: Storage, is_scalar: bool = False) -> None:
        self._own[storage] = None
        if not is_scalar:
            self._pending[storage] = None

    def add_mark(self, mark: Mark) -> None:
        self.marked.add(mark)

    def is_own(self, storage: Storage) -> bool:
        return storage in self._own

    def is_pending(self, storage: Storage) -> bool:
        return storage in self._own and storage.node not in self._memories

    def is_pointed_to(self, storage: Storage) -> bool:
        return storage.node in self._memories and self._memories[storage.node].is_pointer

    @property
    def has_effects(self) -> bool:
        """Says whether others can see what it does: its writes, its draws, or the attributes that it assigns."""
        return any(map(is_effect, walk(self.body)))

    def wholeness(self, array: Array) -> int:
        """Gives a size that is 1 where the array is the very one that owns its memory, and 0 where it is a view."""
        return self._wholes[id(array)][1] if id(array) in self._wholes else int(array.is_owner)

    def note_wholeness(self, array: Array, wholeness: int) -> None:
        self._wholes[id(array)] = array, wholeness

    def is_fresh(self, iterator: Any) -> bool:
        return any(iterator is made for made in self.fresh)

    def fit(self, number: Array, dtype: DType) -> None:
        """NumPy refuses a Python int that the dtype cannot hold."""
        (node,), info = self.parts_of(number), np.iinfo(dtype)
        low, high = bounds(self.size_of(node))

        def failure(witness: int, _: object) -> Exception:
            return OverflowError(f"Python integer {witness} out of bounds for {dtype.name}")

        if low < info.min:
            self.require(self.op(ops.LESS_EQUAL, info.min, node), failure, node)
        if high > info.max:
            self.require(self.op(ops.LESS_EQUAL, node, info.max), failure, node)

    def extent_from(self, number: Array) -> int:
        if number.ndim or number.dtype.kind not in "iu":
            raise TypeError("an extent is an integer")
        size = self.size_of(self.cast(self.parts_of(number)[0], INT64))
        self.assume_within(size, 0, 2**46)
        return self.extent_of(size)

    def link_overlaps(self) -> None:
        """Inputs that share bytes are one for the analysis. Their memory must exist."""
        for storage, memory in self.outer.items():
            others = self.trace.arrays.overlaps.others(storage) if storage.memory is not None else []
            for other in (self.outer[other] for other in others if other in self.outer):
                old, new = other.overlaps or other, memory.overlaps or memory
                for each in self.outer.values():
                    each.overlaps = new if each in (memory, other) or each.overlaps is old else each.overlaps

    def note_written(self, memories: set[Memory]) -> None:
        for storage, memory in self.outer.items():
            if memory in memories:
                self.written[storage], storage.is_written = memory.slot or 0, True

    def kept_or_repeated(self, node: Node) -> Node:
        """A scalar is worked out at once, and so is what its consumers should not each work out again."""
        node = self._with_scans_stored(node)
        if all(type(n) is int for n in node.shape) and node.shape in ((), (2,)):
            items = [self.element(node, point) for point in product(*map(range, node.shape))]
            return self.graph.stack(items, 0) if node.shape else items[0]
        work = reached([node], self._scalars)
        is_folded = any(x.op.folds or x.op.is_routine for x in work)
        return self._stored(node) if is_folded or len(work) > _LONGEST_PENDING else node

    def contents(self, storage: Storage) -> Node:
        if storage.node and (
            storage in self._own
            or (storage.node.time < len(self.graph.nodes) and self.graph.nodes[storage.node.time] is storage.node)
        ):
            return storage.node
        if storage not in self._leaves:
            is_seen = not (storage.is_private or self.trace.tape)  # a transformed loop works on copies
            self.outer[storage] = Memory(
                storage.name, storage.dtype, len(self.inputs), size=storage.size, is_seen=is_seen
            )
            self.inputs.append(storage)
            self._leaves[storage] = self.leaf(self.outer[storage], storage.shape)
        return self._leaves[storage]

    def fold(self, node: Node, on_read: Callable[[Storage], None] | None, may_pin_sizes: bool) -> Real | None:
        is_ours = node.time < len(self.graph.nodes) and self.graph.nodes[node.time] is node
        return np.asarray(node.value) if is_ours and node.op is ops.CONST else None

    def check(self, witness: Node, failure: Failure) -> None:
        found = self.element(witness)
        self.require(self.op(ops.EQUAL, found, 0), failure, found)

    def has_outgrown_memory(self) -> bool:
        return False

    # Memory

    def leaf(self, memory: Memory, shape: Shape) -> Node:
        node = self.graph.add(ops.INPUT, (), (len(self.graph.nodes), True), memory.dtype, shape)
        self._memories[node] = memory
        return node

    def memory_of(self, storage: Storage) -> Memory:
        if (node := self.contents(storage)) not in self._memories:
            node = storage.node = self._stored(node)
        self._pending.pop(storage, None)
        return self._memories[node]

    def settle(self, reading: Memory | None = None, except_for: Node | None = None) -> None:
        """Stores the pending arrays; or only those that are computed from this memory."""
        for storage in list(self._pending):
            if storage.node and storage.node is not except_for and (not reading or self._reads(storage.node, reading)):
                self.memory_of(storage)

    def _reads(self, root: Node, memory: Memory) -> list[Node]:
        """The nodes through which it does. A pointer's targets are not all known yet, so it may point anywhere."""

        def may_be(other: Memory | None) -> bool:
            is_given = other and other.slot is not None and memory.slot is not None and self._overlap(other, memory)
            return bool(other and (other is memory or other.is_pointer or memory.is_pointer or is_given))

        nodes = reached([root], self._scalars)
        if root in self._memories:
            return []
        return [node for node in nodes if any(may_be(self._memories.get(x)) for x in node.operands)]

    def _overlap(self, first: Memory, second: Memory) -> bool:
        a, b = (self.inputs[memory.slot or 0] for memory in (first, second))
        return a.memory is not None and b in self.trace.arrays.overlaps.others(a)

    def _stored(self, node: Node) -> Node:
        size = node.size
        is_fixed = type(size) is int and size <= _LARGEST_ON_STACK
        memory = Memory("tmp", node.dtype, fixed_size=max(size, 1) if is_fixed else None)
        self.block.append(Allocate(memory, self.node_of(size)))
        if node.op is not ops.EMPTY:
            self.fill(memory, node)
        return self.leaf(memory, node.shape)

    def fill(self, memory: Memory, node: Node) -> None:
        """All of the memory, with the node's elements."""
        self._fill(memory, node.size, Strided.dense(node.shape), node)

    def _with_scans_stored(self, root: Node) -> Node:
        made: dict[Node, Node] = {}
        for node in reached([root], self._scalars):
            if not made.keys().isdisjoint(node.operands):
                made[node] = self.graph.rebuild(node, tuple(made.get(x, x) for x in node.operands))
            if node.op is ops.SCAN:
                made[node] = self._scanned(made.get(node, node))
        return made.get(root, root)

    def _scanned(self, node: Node) -> Node:
        (source,), (fold, axis), shape = node.operands, node.params, node.shape
        leaf, total = self._stored(self.graph.empty(shape, node.dtype)), self.local(node.dtype, "total")
        with self._over(shape, [a for a in range(len(shape)) if a != axis]) as outer:
            self.block.append(Move([(total, self.graph.const(0, node.dtype))], []))
            with self.counting(shape[axis]) as loop:
                point = (*outer[:axis], loop.symbol, *outer[axis + 1 :])
                item, is_first = self.element(source, point), self.op(ops.EQUAL, self.node_of(loop.symbol), 0)
                value = self.op(ops.WHERE, is_first, item, self.marked.step_of(node, self.op(fold, total, item)))
                place = self.access(self._memories[leaf], node.size, _position(Strided.dense(shape), point))
                self.block += [Store(place, value), Move([(total, value)], [])]
        return leaf

    def access(self, memory: Memory, size: int | None, flat: int) -> Access:
        is_proven = size is not None and self.is_always_natural(flat) and self.is_always_natural(size - 1 - flat)
        return Access(memory, self.node_of(flat), flat, is_proven)

    def load(self, access: Access) -> Node:
        self.block.append(Load(target := self.local(access.memory.dtype), access))
        self._scalars.add(target)
        return target

    def before_write(self, storage: Storage, except_for: Node | None = None) -> Memory:
        memory = self.memory_of(storage)
        self.settle(memory, except_for)
        return memory

    def store(self, storage: Storage, at: Strided, node: Node, offsets: Node | None, combine: Primitive | None) -> None:
        given = node
        while node.op is ops.COPY:
            node = node.operands[0]
        memory = self.before_write(storage, given if offsets is None else None)
        if offsets is not None:
            node, offsets = (self._stored(x) if x.shape else self.element(x) for x in (node, offsets))
        elif not _is_small(at.shape) and not self._is_in_step(node, memory, at):
            node = self._stored(node)
        self._fill(memory, None if memory.is_pointer else storage.size, at, node, offsets, combine)
        for other in list(self._pending) if offsets is None else ():
            if other.node is given and self._reads(given, memory):  # it now has those values where they were put
                other.node = self.graph.apply("copy", self.graph.view(self.contents(storage), at))

    def _is_in_step(self, node: Node, memory: Memory, at: Strided) -> bool:
        """Whether each element depends on no other of the memory than the one that it replaces."""
        readers = self._reads(node, memory)
        if not readers or any(
            x.op is not ops.VIEW and not x.op.is_elementwise for x in reached([node], self._scalars) if x.operands
        ):
            return not readers
        views = [x for x in reached([node], self._scalars) if x.op is ops.VIEW]
        if any(x.operands[0] not in self._memories and self._reads(x.operands[0], memory) for x in views):
            return False
        for reader in readers:
            for source in (x for x in reader.operands if x in self._memories):
                view = reader.params[0] if reader.op is ops.VIEW else Strided.dense(source.shape)
                other = self._memories[source]
                if (other is memory and not is_same(view, at)) or (
                    other is not memory and self._reads_too(source, memory)
                ):
                    return False
        return True

    def _reads_too(self, leaf: Node, memory: Memory) -> bool:
        return bool(self._reads(self.graph.apply("copy", leaf), memory))

    def _fill(
        self,
        memory: Memory,
        size: int | None,
        at: Strided,
        node: Node,
        offsets: Node | None = None,
        combine: Primitive | None = None,
    ) -> None:
        def store(point: Point, value: Node) -> None:
            flat = _position(at, point) + (self.size_of(self.element(offsets, point)) if offsets else 0)
            access = self.access(memory, size, flat)
            if type(at.offset) is int and not offsets and len(point) > 1:
                access = access._replace(layout=at, subscripts=point)
            self.put(access, self.op(combine, self.load(access), value) if combine else value)

        if _is_small(at.shape):  # all is read before anything is written
            memo: Memo = {}
            for point, value in [(p, self.element(node, p, memo)) for p in product(*map(range, at.shape))]:
                store(point, value)
        else:
            with self._over(
                at.shape,
                range(len(at.shape)) if offsets else Strided(at.shape, tuple(map(hint, at.strides))).memory_order(),
            ) as point:
                store(point, self.element(node, point))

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
        loop.exit = self.side_exit
        self.loops.append(loop)
        try:
            with self.inside(loop.body):
                yield loop
        finally:
            self.loops.pop()
        self.block.append(loop)

    @contextmanager
    def _over(self, shape: Shape, order: Sequence[int]) -> Iterator[Point]:
        self._note_work(Strided.dense(shape).size)
        if not order:
            yield (0,) * len(shape)
        elif is_same(shape[order[0]], 1):
            with self._over(shape, order[1:]) as point:
                yield point
        else:
            with self.counting(shape[order[0]]) as loop, self._over(shape, order[1:]) as point:
                yield (*point[: order[0]], loop.symbol, *point[order[0] + 1 :])

    def _note_work(self, size: int) -> None:
        self.largest = max(self.largest, 0 if self.is_local(size) else hint(size))

    # Elements

    def element(self, node: Node, point: Point = (), memo: Memo | None = None) -> Node:
        """The scalar at this point of an array; what it loads is loaded now."""
        if node in self._scalars:
            return node
        memo, point = {} if memo is None else memo, point if node.shape else ()
        if (node, point) not in memo:
            self._scalars.add(found := self._element(node, point, memo))
            memo[node, point] = found
            self.marked.add_element(node, lambda other: self.element(other, point, memo))
        return memo[node, point]

    def _element(self, node: Node, point: Point, memo: Memo) -> Node:
        op = node.op
        if node in self._memories:
            return self._at(node, _position(Strided.dense(node.shape), point), memo)
        if op is ops.EMPTY:
            return self.graph.const(0, node.dtype)
        if op is ops.IOTA:
            return self.cast(self.node_of(point[0]), node.dtype)
        if not node.operands:
            return node
        if op is ops.VIEW:
            return self._viewed(node.operands[0], node.params[0], point, memo)
        if op is ops.GATHER:
            offset = self.size_of(self.element(node.operands[1], point, memo))
            return self._at(node.operands[0], _position(node.params[0], point) + offset, memo)
        if op is ops.STACK:
            (axis,) = node.params
            return self._picked(point[axis], list(node.operands), (*point[:axis], *point[axis + 1 :]), memo)
        if op is ops.REDUCE:
            return self._reduced(node, point, memo)
        if op is ops.GEMM:
            return self._multiplied(node, point, memo)
        if op in ops.ONLY_IN_REGIONS or op.is_elementwise:
            operands = [self.element(operand, point, memo) for operand in node.operands]
            return operands[0] if op.only_moves else self.op(op, *operands, dtype=node.dtype)
        raise Uncapturable(f"jitk has no {'running total' if op is ops.SCAN else 'sort'} within a compiled loop")

    def _picked(self, which: int, options: list[Node], point: Point, memo: Memo) -> Node:
        if type(which) is int:
            return self.element(options[which], point, memo)
        chosen = self.element(options[0], point, memo)
        for number, option in enumerate(options[1:], 1):
            is_it = self.op(ops.EQUAL, self.node_of(which), number)
            chosen = self.op(ops.WHERE, is_it, self.element(option, point, memo), chosen)
        return chosen

    def _viewed(self, source: Node, view: Strided, point: Point, memo: Memo) -> Node:
        """A view that only moves and repeats axes leaves no division in its place."""
        steps = dense_strides(source.shape)
        indices: list[int] = [0] * len(source.shape)
        for index, extent, stride in zip(point, view.shape, view.strides, strict=True):
            if is_same(stride, 0) or is_same(index, 0):
                continue
            axes = [
                a
                for a, n in enumerate(source.shape)
                if is_same((steps[a], n), (stride, extent)) and is_same(indices[a], 0)
            ]
            if source in self._memories or not axes or not is_same(view.offset, 0):
                return self._at(source, _position(view, point), memo)
            indices[axes[0]] = index
        is_plain = source not in self._memories and is_same(view.offset, 0)
        return self.element(source, tuple(indices), memo) if is_plain else self._at(source, view.offset, memo)

    def _at(self, source: Node, flat: int, memo: Memo) -> Node:
        if memory := self._memories.get(source):
            if (source, key := (flat, -1)) not in memo:
                memo[source, key] = self.load(self.access(memory, None if memory.is_pointer else source.size, flat))
            return memo[source, key]
        point = []
        for stride in dense_strides(source.shape):
            is_plain = is_same(stride, 1) or type(flat) is type(stride) is int
            index = (
                flat // stride
                if is_plain
                else self.size_of(self.op(ops.FLOOR_DIVIDE, *map(self.node_of, (flat, stride))), 0)
            )
            point.append(index)
            flat -= index * stride
        return self.element(source, tuple(point), memo)

    def _reduced(self, node: Node, point: Point, memo: Memo) -> Node:
        (source,), (fold, axes) = node.operands, node.params

        def term(inner: Point, memo: Memo) -> Node:
            kept, folded = iter(point), iter(inner)
            return self.element(
                source, tuple(next(folded if a in axes else kept) for a in range(len(source.shape))), memo
            )

        self._note_work(source.size)
        return self._total(fold, node, tuple(source.shape[axis] for axis in axes), term, memo)

    def _multiplied(self, node: Node, point: Point, memo: Memo) -> Node:
        left, right = node.operands
        self.largest_product = max(
            self.largest_product, hint(node.size) * hint(left.shape[-1]) * (not self.is_local(node.size))
        )

        def term(inner: Point, memo: Memo) -> Node:
            factors = (
                self.element(left, (*point[:-1], *inner), memo),
                self.element(right, (*point[:-2], *inner, point[-1]), memo),
            )
            return self.marked.step_of(node, self.op(ops.MULTIPLY, *factors))

        return self._total(ops.ADD, node, left.shape[-1:], term, memo)

    def _total(
        self, fold: Primitive, node: Node, shape: Shape, term: Callable[[Point, Memo], Node], memo: Memo
    ) -> Node:
        if _is_small(shape):
            total = self.graph.const(fold.identity(node.dtype), node.dtype)
            for inner in product(*map(range, shape)):
                total = self.marked.step_of(node, self.op(fold, total, term(inner, memo)))
            return total
        # With no pairwise order, a float32 sum needs the wider total to be as accurate as NumPy's.
        dtype = FLOAT64 if node.dtype == FLOAT32 and fold is ops.ADD else node.dtype
        total = self.local(dtype, "total")
        self.block.append(Move([(total, self.graph.const(fold.identity(dtype), dtype))], []))
        with self.counting(shape[0]) as loop:

            def rest(inner: Point, memo: Memo) -> Node:
                return term((loop.symbol, *inner), memo)

            value = self._total(fold, node, shape[1:], rest, {}) if shape[1:] else rest((), {})
            self.block.append(
                Move([(total, self.marked.step_of(node, self.op(fold, total, self.cast(value, dtype))))], [])
            )
            loop.fold = total, fold
        return self.marked.step_of(node, self.cast(total, node.dtype))
