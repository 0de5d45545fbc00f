"""Holds a loop while it is being traced. NumPy's rules build nodes as ever, and a region turns them into statements.

An array stays a *pending* expression until a write or a branch needs it to lie in memory. It is then assigned whole;
whether that becomes a loop or a kernel is for the passes to choose.
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from ..codegen.flow.exits import is_effect
from ..codegen.flow.ir import (
    Access,
    Assign,
    Block,
    Check,
    Extract,
    If,
    Loop,
    Memory,
    Store,
    array_in,
    memory_in,
    reached,
    walk,
    written_in,
)
from ..codegen.flow.scalarise import scalarise
from ..codegen.flow.text import format_region
from ..codegen.flow.tidy import remove_dead_code, remove_unread_arrays
from ..codegen.flow.values import HIGHEST, LOWEST, Values
from ..codegen.graph import ops
from ..codegen.graph.dtypes import BOOL, INT64, DType
from ..codegen.graph.marks import Mark
from ..codegen.graph.nodes import Node, viewed
from ..codegen.graph.primitive import Primitive
from ..codegen.graph.sizes import Size, bounds, hint, symbols_in
from ..codegen.graph.strided import Strided
from ..codegen.passes import run_pass, show
from ..codegen.raising.outline import outline_kernels
from ..codegen.raising.raiser import Options
from ..errors import Uncapturable
from ..tracebacks import Line
from .array import Array, Weak
from .guesses import can_guess
from .memory import Real, Storage, Window
from .region_notes import RegionMarks
from .segment import Failure, Segment
from .splitter import Cut
from .values import new_array, parts, read

if TYPE_CHECKING:
    from .trace import Trace

T = TypeVar("T")

# The hint of every extent that changes within a region. Rules then take any two for equal, and a check sees to that.
_CHANGING_EXTENT = 1009
_LONGEST_PENDING = 60  # nodes
THROUGH_POINTER = -2  # the age of what such a write changes, which may be anything


class Region(Segment, Values):
    def __init__(self, trace: Trace) -> None:
        Segment.__init__(self)
        Values.__init__(self, self.graph, trace.sizes)
        self.trace = trace
        trace.scaffolding.add(self)
        self.outer: dict[Storage, Memory] = {}  # of the arrays that were there before it
        self.is_watched = False  # Python could notice an error, so it is left to raise them all itself
        self.only_if: Node | None = None  # checks hold only where this does
        self.stack: Callable[[], list[Line]] = list  # of the interpreted calls, innermost first
        self.changes: list[int] = []  # the ages of the memories that have been written, in turn
        self.is_in_tail = self.is_in_routine = False
        self.new_record: Callable[[int], Any] | None = None  # if its record must own a heap
        self.crossing: Any = None  # copies its containers from outside in and out
        self.containers: tuple[Any, ...] = ()  # the proxies of those
        self.is_trusting = False  # indices and sums of ints need no checks, as in `jitk.lib`
        self.ufunc_name = ""  # of a ufunc that is calling Python, and warns of what Python's floats meet
        self.has_read_elements = False  # at positions that change
        self.largest_array = 0  # the elements of the largest that it has worked on, at the present sizes
        self.largest_for_lapack = 0  # the same among the arrays that it gives to LAPACK
        self.may_guess = can_guess(trace)  # that its checks hold
        self.owners: dict[Memory, Window] = {}  # the array that each of its own memories holds
        self.cut: Cut | None = None  # the one that would leave its statement to Python
        self.fresh: list[Any] = []  # the iterators that it has made
        self.generators: dict[Any, Any] = {}  # that it draws from, with their sources
        self.marked = RegionMarks(self)
        self.heap: Any = None  # keeps track of its containers, while it is traced
        self.catch: Callable[[Node, Failure], bool] = lambda *_: False  # lets a `try` take a check, if one can
        self.writes_back = False  # to containers from outside, once it has ended
        self.may_meddle = False  # it calls Python code that might change what the call has read
        self._foreign: Memory | None = None
        self.copies: list[tuple[Storage, Storage]] = []  # in an export: a result, and an input that it may stand for
        self.listings: dict[str, str] = {}  # its text at each stage of `jitk show`
        self.put_off: WeakValueDictionary[int, Array] = WeakValueDictionary()  # by id: those with no storage yet
        # While NumPy's Python is traced for a function with no rule: its depth in rules, and who is offered its calls.
        self.source_depth = 0
        self.call_from_source: Callable[..., Any] = lambda *_: NotImplemented
        self._wholes: dict[int, tuple[Array, int]] = {}  # by id: arrays whose variable passes from path to path
        self._own: WeakKeyDictionary[Storage, None] = WeakKeyDictionary()
        self._pending: WeakKeyDictionary[Storage, None] = WeakKeyDictionary()
        self._extents: dict[Node, Size] = {}
        self._newest: dict[Node, int] = {}

    @property
    def has_effects(self) -> bool:
        """Says whether others can see what it does: its writes, its draws, or the attributes that it assigns."""
        return self.writes_back or any(map(is_effect, walk(self.body)))

    def newest_local(self, root: Node) -> int:
        """Gives the time of the last local that the value is computed from."""
        for node in reached([root], self._newest):
            own = node.time if node.op is ops.LOCAL else -1
            self._newest[node] = max([own, *(self._newest[operand] for operand in node.operands)])
        return self._newest[root]

    def blank_param(self) -> Node:
        """Gives a new parameter, whose value is filled in just before each run."""
        self.params.append((None, np.int64(0)))
        return self.graph.add(ops.PARAM, (), (len(self.params) - 1,), INT64, ())

    def foreign_memory(self) -> Memory:
        """Gives what stands for all the arrays in containers from outside. Any argument may be among them."""
        self._foreign = self._foreign or Memory("items", INT64, is_seen=True, is_heap=True, is_outside=True)
        return self._foreign

    def in_rule(self, function: Callable[..., T], *args: Any) -> T:
        with self.trace.within_rule():
            return function(*args)

    def is_fresh(self, iterator: Any) -> bool:
        return any(iterator is made for made in self.fresh)

    @property
    def can_start_kernels(self) -> bool:
        return self.trace.runner.is_on_cpu and not self.trace.policy.is_export

    @property
    def raising(self) -> Options:
        trace = self.trace
        return Options(
            may_guess=self.may_guess, is_differentiated=trace.differentiates, fastmath=trace.runner.backend.fastmath
        )

    @property
    def is_plain(self) -> bool:
        """Says whether it is just to run on the CPU: not for a transform, a GPU or an export."""
        return self.can_start_kernels and not self.trace.tape

    def take_arrays_apart(self, may_outline: bool) -> None:
        """Gives its large work to the kernel compiler, if it can start kernels, and makes loops of all the rest."""
        self.link_overlaps()
        show("tracing", self)
        self.list_as("graph")
        if may_outline and self.can_start_kernels:
            run_pass(remove_dead_code, self.body, changes=self)
            run_pass(remove_unread_arrays, self.body, changes=self)
            may_guess = self.may_guess and not (self.has_effects or self.trace.tape)
            raised = run_pass(outline_kernels, self, self.raising._replace(may_guess=may_guess), changes=self)
            self.trace.runner.note(*raised)
        self.list_as("simplified")
        run_pass(scalarise, self, self.marked, self.is_plain, changes=self)

    def list_as(self, stage: str) -> None:
        """Keeps its present text for a report, since the passes change it in place."""
        if self.trace.runner.is_reported:
            self.listings[stage] = format_region(self)

    # Checks

    def require(self, condition: Node, failure: Failure | None = None, witness: Node | None = None) -> None:
        """Adds a check. If the condition does not hold, the failure is raised; without one, Python takes over."""
        if self.only_if:
            condition = self.op(ops.BITWISE_OR, condition, self.op(ops.INVERT, self.only_if))
        is_repeated = any(isinstance(old, Check) and old.condition is condition for old in self.block[-40:])
        if is_repeated or (condition.op is ops.CONST and condition.value):
            return None
        if failure and self.catch(condition, failure):
            return None
        if failure is None or self.is_watched:
            return self.block.append(Check(condition, origin=self.graph.origin, exit=self.side_exit))
        self.failures.append(self.trace.located(failure, self.stack()))
        return self.block.append(Check(condition, len(self.failures) - 1, witness))

    def check(self, witness: Node, failure: Failure) -> None:
        found = self.element(witness)
        self.require(self.op(ops.EQUAL, found, 0), failure, found)

    def fit(self, number: Array, dtype: DType) -> None:
        """Checks that the dtype can hold a Python int, since NumPy refuses one that it cannot."""
        (node,), info = self.parts_of(number), np.iinfo(dtype)
        low, high = bounds(self.size_of(node))

        def failure(witness: int, _: object) -> Exception:
            return OverflowError(f"Python integer {witness} out of bounds for {dtype.name}")

        if low < info.min:
            self.require(self.op(ops.LESS_EQUAL, info.min, node), failure, node)
        if high > info.max:
            self.require(self.op(ops.LESS_EQUAL, node, info.max), failure, node)

    def assume(self, size: int, low: float, high: float) -> None:
        """Checks what a rule took for granted of a size that changes here."""
        node, (least, most) = self.node_of(size), bounds(size)
        if least < low != -inf:
            self.require(self.op(ops.LESS_EQUAL, max(int(low), LOWEST), node))
        if most > high != inf:
            self.require(self.op(ops.LESS_EQUAL, node, min(int(high), HIGHEST)))

    def assume_within(self, size: int, low: int, high: int) -> None:
        """Leaves the work to Python if the size is out of this range. A size of the call gets a guard instead."""
        if self.is_local(size) or not (self.is_natural(size - low) and self.is_natural(high - size)):
            self.assume(size, low, high)

    # Extents

    @property
    def has_changing_extents(self) -> bool:
        return bool(self._extents)

    def extent_of(self, size: int, likely: int | None = None) -> int:
        """Gives a size that is not negative as one that rules can take for an extent."""
        if not self.is_local(size):
            return size if size > 1 else int(size)
        is_likely = likely is not None and not self.is_local(likely) and hint(likely) > 1
        if (node := self.node_of(size)) not in self._extents:
            value = hint(likely) if likely is not None and is_likely else _CHANGING_EXTENT
            self._extents[node] = self.symbol(node, value, 0, min(bounds(size)[1], 2**62))
        return self._extents[node]

    def is_made_up(self, size: int) -> bool:
        """Says whether a size rests on an extent whose hint says nothing of its values."""
        return any(hint(symbol) == _CHANGING_EXTENT for symbol in symbols_in(size) & self.nodes.keys())

    def extent_from(self, number: Array) -> int:
        if number.ndim or number.dtype.kind not in "iu":
            raise TypeError("an extent is an integer")
        size = self.size_of(self.cast(self.parts_of(number)[0], INT64))
        self.assume_within(size, 0, 2**46)
        return self.extent_of(size)

    # Scalars

    def scalar(self, node: Node, is_python: bool) -> Array:
        array = new_array(self.trace, node, node.dtype, (), is_scalar=True)
        return Weak.of(array) if is_python else array

    def integer(self, size: int) -> Any:
        return self.scalar(self.node_of(size), True) if type(size) is Size else size

    def truth(self, node: Node) -> Any:
        assert node.dtype == BOOL
        return bool(node.value) if node.op is ops.CONST else self.scalar(node, True)

    def parts_of(self, scalar: Array) -> list[Node]:
        return [self.element(part) for part in parts(read(scalar))]

    def element(self, root: Node, position: int = 0) -> Node:
        """Gives the element at this flat position as a scalar. What it reads of any array is read now."""
        if root in self.scalars:
            return root
        made: dict[Node, Node] = {}

        def scalar(node: Node) -> Node:
            if node not in self.scalars and node not in made:
                if node.op.is_elementwise or node.op in ops.ONLY_IN_REGIONS:
                    operands = list(map(scalar, node.operands))
                    made[node] = operands[0] if node.op.only_moves else self.op(node.op, *operands, dtype=node.dtype)
                else:
                    made[node] = self._read_now(node)
                self.scalars.add(made[node])
            return made.get(node, node)

        return scalar(self.graph.view(root, Strided((), (), position)))

    def _read_now(self, node: Node) -> Node:
        source, view = viewed(node)
        if memory := memory_in(source):
            return self.load(self.access(memory, None if memory.is_pointer else source.size, view.offset))
        if source.op is ops.IOTA:
            return self.cast(self.node_of(view.offset), node.dtype)
        if source.op is ops.EMPTY:
            return self.graph.const(0, node.dtype)
        if not node.operands:
            return node
        self._look_over(node)
        self.block.append(
            Extract(target := self.local(node.dtype), node, self.locals_behind([node]), self.graph.origin)
        )
        return target

    def put(self, access: Access, value: Node) -> None:
        """Stores one element."""
        self.block.append(Store(access, value))
        self._note_write(access.memory)

    def _note_write(self, memory: Memory) -> None:
        self.note_change(THROUGH_POINTER if memory.is_pointer else -1 if memory.slot is not None else memory.age)

    def note_change(self, age: int = -1) -> None:
        """Notes that something of this age has changed. Python cannot go on from a point that saw it unchanged."""
        self.changes.append(age)
        if self.side_exit and age < self.side_exit.age:
            self.side_exit = None

    # What rules ask of a segment

    def add_local(self, storage: Storage, is_scalar: bool = False) -> None:
        self._own[storage] = None
        if not is_scalar:
            self._pending[storage] = None

    def add_mark(self, mark: Mark) -> None:
        self.marked.add(mark)

    def has_outgrown_memory(self) -> bool:
        return False

    def kept_or_repeated(self, node: Node) -> Node:
        """Gives the node for a new array. It works out now a scalar, and what consumers should not each repeat."""
        if all(type(n) is int for n in node.shape) and node.shape in ((), (2,)):
            items = [self.element(node, position) for position in range(node.size)]
            return self.graph.stack(items, 0) if node.shape else items[0]
        work = reached([node], self.scalars)
        is_folded = any(x.op.folds or x.op.is_routine for x in work)
        return self._stored(node) if is_folded or len(work) > _LONGEST_PENDING else node

    def contents(self, storage: Storage) -> Node:
        if storage.node and (storage in self._own or self._is_ours(storage.node)):
            return storage.node
        if storage not in self.outer:
            is_seen = not (storage.is_private or self.trace.tape)  # a transformed loop works on copies
            memory = Memory(storage.name, storage.dtype, len(self.inputs), shape=storage.shape, is_seen=is_seen)
            memory.is_dense = storage.is_dense
            self.outer[storage] = memory
            self.inputs.append(storage)
        return array_in(self.graph, self.outer[storage], storage.shape)

    def fold(self, node: Node, on_read: Callable[[Storage], None] | None, may_pin_sizes: bool) -> Real | None:
        return np.asarray(node.value) if self._is_ours(node) and node.op is ops.CONST else None

    def _is_ours(self, node: Node) -> bool:
        return node.time < len(self.graph.nodes) and self.graph.nodes[node.time] is node

    def store(
        self, storage: Storage, at: Strided, node: Node, offsets: Node | None, fold: Primitive | None, only: Node | None
    ) -> None:
        given, is_whole = node, not (offsets or only)
        while node.op is ops.COPY:
            node = node.operands[0]
        memory = self.before_write(storage, given if is_whole else None)
        self._assign(Assign(self.contents(storage), at, node, offsets, fold, only))
        for other in list(self._pending) if is_whole else ():
            if other.node is given and self._reads(given, memory):  # it now has those values where they were put
                other.node = self.graph.apply("copy", self.graph.view(self.contents(storage), at))

    # Arrays

    def is_own(self, storage: Storage) -> bool:
        return storage in self._own

    def is_pending(self, storage: Storage) -> bool:
        return storage in self._own and not memory_in(storage.node)

    def is_pointed_to(self, storage: Storage) -> bool:
        return bool((memory := memory_in(storage.node)) and memory.is_pointer)

    def wholeness(self, array: Array) -> int:
        """Gives a size that is 1 where the array is the very one that owns its memory, and 0 where it is a view."""
        return self._wholes[id(array)][1] if id(array) in self._wholes else int(array.is_owner)

    def note_wholeness(self, array: Array, wholeness: int) -> None:
        self._wholes[id(array)] = array, wholeness

    def memory_of(self, storage: Storage) -> Memory:
        """Gives the storage's memory. If it is pending, it is stored now."""
        if not memory_in(node := self.contents(storage)):
            node = storage.node = self._stored(node)
        self._pending.pop(storage, None)
        memory: Memory = node.params[0]
        self.owners.setdefault(memory, storage.owner)
        return memory

    def settle(self, reading: Memory | None = None, except_for: Node | None = None) -> None:
        """Stores the pending arrays; or only those that are computed from this memory."""
        for array in () if reading else list(self.put_off.values()):
            array.storage  # noqa: B018 - works it out
        for storage in list(self._pending):
            if storage.node and storage.node is not except_for and (not reading or self._reads(storage.node, reading)):
                self.memory_of(storage)

    def before_write(self, storage: Storage, except_for: Node | None = None) -> Memory:
        memory = self.memory_of(storage)
        self.settle(memory, except_for)
        return memory

    def _reads(self, root: Node, memory: Memory) -> bool:
        """Says whether an expression may read the memory. A pointer's targets are not all known yet."""
        for other in filter(None, map(memory_in, reached(list(root.operands), self.scalars))):
            if other is memory or other.is_pointer or memory.is_pointer or other in self._overlapping(memory):
                return True
        return False

    def _overlapping(self, memory: Memory) -> list[Memory]:
        """Gives the other inputs that share bytes with this one."""
        if memory.slot is None or (storage := self.inputs[memory.slot]).memory is None:
            return []
        return [self.outer[other] for other in self.trace.arrays.overlaps.others(storage) if other in self.outer]

    def link_overlaps(self) -> None:
        """Makes the inputs that share bytes one for the analysis."""
        for memory in self.outer.values():
            for other in self._overlapping(memory):
                old, new = other.overlaps or other, memory.overlaps or memory
                for each in self.outer.values():
                    each.overlaps = new if each in (memory, other) or each.overlaps is old else each.overlaps
        for memory in self.outer.values() if self._foreign else ():
            memory.overlaps = self._foreign if memory.is_seen else memory.overlaps

    def note_contention(self, block: Block) -> None:
        """Marks the arrays that the block may write only in part, while others write their other elements."""
        is_partial = (isinstance(x, If) or (isinstance(x, Loop) and self.is_local(x.extent)) for x in walk(block))
        written = written_in(block) if any(is_partial) else ()
        for storage, memory in self.outer.items():
            memory.is_contended = memory in written and self.trace.arrays.is_contended(storage)

    def note_written(self, memories: set[Memory]) -> None:
        for storage, memory in self.outer.items():
            if memory in memories:
                self.written[storage], storage.is_written = memory.slot or 0, True

    def _stored(self, node: Node) -> Node:
        array = self.allocated(node)
        if node.op is not ops.EMPTY:
            self.fill(array.params[0], node)
        return array

    def fill(self, memory: Memory, node: Node) -> None:
        """Fills new memory with the node's elements."""
        self._assign(Assign(array_in(self.graph, memory, node.shape), Strided.dense(node.shape), node, is_first=True))

    def _assign(self, statement: Assign) -> None:
        self._look_over(statement.value, statement.at.size)
        self.assign(statement)
        self._note_write(statement.array.params[0])

    def _look_over(self, root: Node, written: int = 0) -> None:
        """Notes the size of an array expression, and refuses one that sorts."""
        nodes = reached([root], self.scalars)
        sizes = [written, *(node.operands[0].size for node in nodes if node.op.folds)]
        self.largest_array = max([self.largest_array, *(hint(size) for size in sizes if not self.is_local(size))])
        if any(node.op is ops.TOPK for node in nodes):
            raise Uncapturable("jitk has no sort within a compiled loop")
