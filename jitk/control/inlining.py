"""Makes a loop that can be raised as a whole a part of the graph around it, so that no region is left.

Its work then fuses with what comes before and after it. It needs no side exits, since it has no checks, and it is
differentiated, mapped, exported and run on a GPU as its array spelling would be.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from ..codegen.flow.ir import Emit, Memory, copied, reached
from ..codegen.flow.tidy import remove_dead_code
from ..codegen.graph import ops
from ..codegen.graph.dtypes import INT64, UINT64
from ..codegen.graph.nodes import Node
from ..codegen.graph.strided import Strided
from ..codegen.raising.attempts import Raised, raise_block
from ..codegen.raising.buffers import Buffer
from ..codegen.raising.lifted import Lifted
from ..trace.array import Array, Weak
from ..trace.events import InlinedLoop
from ..trace.memory import Storage
from ..trace.region import Region
from ..trace.segment import FailedCheck
from ..trace.values import Complex, new_array, parts, scalar, write_units
from .composites import is_modelled
from .forms import is_visible, numbers_of
from .scalars import UNBOUND, Variant, nodes_of


class Inliner:
    """Holds the variables after a traced statement, and gives them again in terms of the graph around its region."""

    def __init__(
        self, region: Region, variables: dict[str, Any], before: dict[str, Any], since: int, only_returns: bool
    ) -> None:
        self.region, self.trace, self.variables, self._since = region, region.trace, variables, since
        self._only_returns = only_returns  # the rest of the function is one `return`
        self._before = [value for value in before.values() if type(value) is Array]
        self._options: dict[Node, int] = {}  # by the tag of a variant
        self._made: dict[Node, Node] = {}
        self._storages: dict[Buffer, Storage] = {}
        self._arrays: dict[tuple[Storage, Strided], Array] = {}

    # While the region is being traced

    def can_inline(self) -> bool:
        """Raises the statements. A variable whose type depends on the path must turn out to have just one."""
        region = self.region
        region.link_overlaps()
        region.note_contention(region.body + region.block)
        while tags := [value.tag for value in self._leaves(self.variables.values()) if type(value) is Variant]:
            if not self._raise(tags) or not all(self._is_known(tag) for tag in tags):
                return False
            self._options |= {tag: self._size_of(tag) for tag in tags}
        values = list(self._leaves(self.variables.values()))
        if not all(type(value) in (Array, Weak) for value in values):
            return False
        if not self._raise([part for value in values for part in self._parts_of(value)]):
            return False
        written = [region.inputs[x.memory.slot or 0] for x in self.raised.inputs.values() if x.is_written]
        outside = reached([*self.raised.params, *(x for x in self.raised.found.values() if isinstance(x, Node))])
        return (
            all(map(self._can_make, values))
            and not any(node.op in ops.ONLY_IN_REGIONS or region.marks_on.get(node) for node in outside)
            and not any(buffer.is_window for buffer in self.raised.inputs.values())
            and not any(map(self.trace.arrays.is_shared, written))
            and not self._checks_what_others_see()
        )

    def _checks_what_others_see(self) -> bool:
        """Says whether a check reads a write to an array from outside. Such writes must wait until it has held."""
        raised = self.raised
        seen = {buffer.given for buffer in raised.inputs.values() if not self._storage_of(buffer.memory).is_private}
        return any(
            x.op is ops.UPDATE and x.operands[0] in seen for x in reached([raised.failed] if raised.failed else [])
        )

    def _raise(self, wanted: list[Any]) -> bool:
        block = self.region.body + self.region.block  # only now, since asking for a pending array adds its statements
        statements = [*copied(block, lambda statement: [statement]), *(Emit(0, thing) for thing in wanted)]
        remove_dead_code(statements)
        options = self.region.raising._replace(is_steady=self.trace.sizes.is_steady)
        raised = raise_block(self.region, statements[: len(statements) - len(wanted)], wanted, options)
        if isinstance(raised, Raised):
            self.raised = raised
        return isinstance(raised, Raised)

    def _chosen(self, value: Any) -> Any:
        is_settled = type(value) is Variant and value.tag in self._options
        return self._chosen(value.options[self._options[value.tag]]) if is_settled else value

    def _is_ours(self, value: Any) -> bool:
        """Says whether the value is made of anything that exists only within the region."""
        is_own = isinstance(value, Weak) or (type(value) is Array and self.region.is_own(value.storage))
        is_own |= self.region.heap.has_made(value)
        return type(value) is list or is_modelled(value) or is_own or not is_visible(self.region, value, self._since)

    def _leaves(self, values: Any) -> Iterator[Any]:
        for value in map(self._chosen, values):
            if type(value) is tuple:
                yield from self._leaves(value)
            elif self._is_ours(value):
                yield value

    def _parts_of(self, value: Array) -> list[Node | Memory]:
        region = self.region
        if value.is_scalar:
            return [*nodes_of(region, value)]
        sizes = [size for size in (*numbers_of(value), region.wholeness(value)) if region.is_local(size)]
        return [region.memory_of(value.storage), *map(region.node_of, sizes)]

    def _is_known(self, node: Node) -> bool:
        """Says whether an integer is, after the statement, one that the call's sizes tell."""
        found = self.raised.found[node]
        return isinstance(found, Node) and not self.region.is_local(self.region.size_of(found))

    def _size_of(self, node: Node) -> int:
        return self.region.size_of(self.raised.found[node])  # type: ignore[arg-type]

    def _can_make(self, value: Array) -> bool:
        first, *others = self._parts_of(value)
        found = self.raised.found[first]
        if not value.is_scalar:
            return not (isinstance(found, Memory) and found.is_pointer) and all(map(self._is_known, others))  # type: ignore[arg-type]
        # A Python number that only a kernel knows stops the call, and each branch on it would need a guard.
        is_counted = value.__class__ is int and (self._is_known(first) or self._only_returns)
        return type(value) is Array or is_counted or (not others and isinstance(found, Node) and found.op is ops.CONST)

    def describe(self) -> None:
        """Notes what the variables are made of, since a region's values can be read only while it is being traced."""
        self.region.list_as("graph")
        self._described = {name: self._description(value) for name, value in self.variables.items()}

    def _description(self, value: Any) -> Any:
        if type(value := self._chosen(value)) is tuple:
            return tuple(map(self._description, value))
        if not self._is_ours(value):
            return lambda: value
        region, found = self.region, [self.raised.found[part] for part in self._parts_of(value)]
        if value.__class__ is int and self._is_known(*nodes_of(region, value)):
            size = self._size_of(*nodes_of(region, value))
            return lambda: self.trace.sizes.shown(size)
        if value.is_scalar:
            return lambda: self._scalar(value, found)
        sizes = (*numbers_of(value), region.wholeness(value))
        *axes, offset, is_whole = (self._size_of(region.node_of(x)) if region.is_local(x) else x for x in sizes)
        layout = Strided(tuple(axes[: value.ndim]), tuple(axes[value.ndim :]), offset)
        return lambda: self._array(value, self._storage_of(found[0]), layout, bool(is_whole))

    # Afterwards

    def inline(self) -> dict[str, Any]:
        """Adds the statement's work to the trace's graph, and gives the variables after it."""
        trace, raised, origin = self.trace, self.raised, self.trace.graph.origin
        self._versions = {buffer.given: buffer for buffer in raised.inputs.values()}  # and later ones, as they come
        found = [x for x in raised.found.values() if isinstance(x, Buffer | Lifted)]
        made = [x.contents if isinstance(x, Buffer) else x.node for x in found]
        written = [buffer.updatable(raised.graph) for buffer in raised.inputs.values() if buffer.is_written]
        roots = [*made, *written, *(node for mark in raised.marks for node in mark.nodes())]
        if raised.failed:
            is_seen = any(
                buffer.is_written and not self._storage_of(buffer.memory).is_private
                for buffer in raised.inputs.values()
            )
            self._copy([raised.failed] if is_seen else [raised.failed, *roots])
            trace.segment.check(trace.graph.cast(self._made[raised.failed], UINT64), FailedCheck)
        self._copy(roots)
        trace.graph.origin = origin
        if self.region.marked.has_marks:
            trace.runner.marker.trapped()  # under a trap it is traced anew, and then has checks
        for mark in raised.marks:
            site = mark.site._replace(checks_before=len(trace.segment.failures))
            trace.segment.add_mark(mark.moved(self._made.__getitem__)._replace(site=site))
        trace.ledger.add_raised_loop(raised.turns)
        if trace.runner.is_reported:
            trace.runner.events += [InlinedLoop(self.region.listings["graph"]), *raised.loops]
        values = {name: _each(lambda build: build(), own) for name, own in self._described.items()}
        # Reading a Python int runs the graph, so all the other variables must have been made by then.
        return {name: _each(self._as_python, value) for name, value in values.items() if value is not UNBOUND}

    def _as_python(self, value: Any) -> Any:
        return self.trace.number_from(value, int) if type(value) is Weak else value

    def _copy(self, roots: list[Node]) -> None:
        trace, graph, made = self.trace, self.trace.graph, self._made
        buffers = self._versions
        for node in reached(roots, made):
            graph.origin, operands = node.origin, tuple(made[operand] for operand in node.operands)
            if node.op is ops.PARAM:
                made[node] = self._outside(self.raised.params[node.params[0]])
            elif node.op is ops.INPUT:
                made[node] = graph.reshape(trace.segment.contents(self._storage_of(buffers[node].memory)), node.shape)
            elif node.op is ops.UPDATE and node.operands[0] in buffers:
                buffer = buffers[node] = buffers[node.operands[0]]
                storage, (at, combine), (_, value, *offsets) = self._storage_of(buffer.memory), node.params, operands
                only, value = value.operands[:2] if node in buffer.masked else (None, value)
                write_units(trace, storage, at, graph.settled(value), next(iter(offsets), None), combine, only)
                made[node] = graph.reshape(trace.segment.contents(storage), node.shape)
            else:
                made[node] = (
                    graph.view(operands[0], *node.params) if node.op is ops.VIEW else graph.rebuild(node, operands)
                )

    def _outside(self, root: Node) -> Node:
        """Gives a scalar of the region's in the trace's graph. A local that nothing has set may have any value."""
        trace, made = self.trace, self._made
        for node in reached([root], made):
            if node.op is ops.PARAM:
                made[node] = trace.segment.param(*self.region.params[node.params[0]])
            elif node.op is ops.SIZE:
                (made[node],) = parts(scalar(trace, node.params[0], INT64))
            elif node.op is ops.LOCAL:
                made[node] = trace.graph.const(0, node.dtype)
            else:
                made[node] = trace.graph.rebuild(node, tuple(made[operand] for operand in node.operands))
        return made[root]

    def _storage_of(self, found: Any) -> Storage:
        if isinstance(found, Memory):
            assert found.slot is not None
            return self.region.inputs[found.slot]
        if found not in self._storages:
            node = self._made[found.contents]
            storage = self._storages[found] = Storage(node.shape, node.dtype, self.region.owners[found.memory])
            storage.node, storage.version = node, node if found.version is found.contents else None
            self.trace.segment.add_local(storage)
        return self._storages[found]

    def _array(self, like: Array, storage: Storage, layout: Strided, is_whole: bool) -> Array:
        """Gives a stand-in in the trace. An array that owns its memory is one object, however many names hold it."""
        new = Array(self.trace, storage, layout, like.dtype, is_owner=is_whole, is_writeable=like.is_writeable)
        if not is_whole:
            return new
        if old := [array for array in self._before if array.storage is storage and array.is_owner]:
            return old[0]
        is_outside = storage.memory is not None and not storage.is_private
        return self._arrays.setdefault((storage, layout), self.trace.arrays.whole_of(storage) if is_outside else new)

    def _scalar(self, like: Array, found: list[Any]) -> Any:
        if type(like) is Weak and isinstance(found[0], Node) and found[0].op is ops.CONST:
            return found[0].value.item()
        nodes = [self._made[x.node] if isinstance(x, Lifted) else self._outside(x) for x in found]
        made = new_array(self.trace, Complex(*nodes) if nodes[1:] else nodes[0], like.dtype, (), is_scalar=True)
        return Weak.of(made) if type(like) is Weak else made


def _each(function: Callable[[Any], Any], value: Any) -> Any:
    return tuple(_each(function, item) for item in value) if type(value) is tuple else function(value)
