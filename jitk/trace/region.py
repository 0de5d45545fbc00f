"""A loop while it is being traced. Rules build nodes as ever; a region turns them into statements, in order."""

from __future__ import annotations

import operator
from collections.abc import Callable
from math import inf
from typing import TYPE_CHECKING, Any, TypeVar

from ..codegen.flow.dependence import is_always_natural
from ..codegen.flow.ir import Access, Block, Builder, Check, Loop, SideExit, Store, reached
from ..codegen.graph import ops
from ..codegen.graph.dtypes import BOOL, INT64, DType
from ..codegen.graph.nodes import Node
from ..codegen.graph.primitive import Primitive, primitive
from ..codegen.graph.sizes import Binding, Size, bounds, hint, symbols_in
from ..codegen.simplify.power import expand_power
from ..codegen.simplify.rules import simplify_node
from ..tracebacks import Line
from .array import Array, Weak
from .segment import Failure, Segment
from .values import new_array, parts, read

if TYPE_CHECKING:
    from .trace import Trace

T = TypeVar("T")

LOWEST, HIGHEST = -(2**63), 2**63 - 1
# The hint of every extent that changes within a region. Rules then take any two for equal, and a check sees to that.
_CHANGING_EXTENT = 1009
_ON_NODES: dict[Any, Primitive] = {
    operator.add: ops.ADD,
    operator.mul: ops.MULTIPLY,
    max: ops.MAXIMUM,
    min: ops.MINIMUM,
}
_ON_NODES[operator.floordiv] = ops.FLOOR_DIVIDE


class Values(Segment, Builder):
    """The scalar side of a region: its statements, and what is known of its integers."""

    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self.trace = trace
        trace.scaffolding.add(self)
        self.body: Block = []
        self.block = self.body
        self.loops: list[Loop] = []  # those that are open
        self.labels: dict[Node, str] = {}  # the user's names
        self.nodes: dict[Size, Node] = {}  # of the symbols that exist only here
        self.casts: dict[tuple[Node, DType], Node] = {}  # conversions whose results are at hand
        self.is_watched = False  # Python could notice an error, so it is left to raise them all itself
        self.only_if: Node | None = None  # checks hold only where this does
        self.stack: Callable[[], list[Line]] = list  # of the interpreted calls, innermost first
        self.exit: BaseException | None = None  # what last ended a path
        self.side_exit: SideExit | None = None  # the latest, for as long as nothing that it refers to is written
        self.changes: list[int] = []  # the ages of the memories that have been written, in turn
        self._sizes: dict[Node, int] = {}
        self._extents: dict[Node, Size] = {}
        self._newest: dict[Node, int] = {}
        self._node_of = Binding(self._symbol_node, self._applied)

    def newest_local(self, root: Node) -> int:
        """The time of the last local that it is computed from."""
        for node in reached([root], self._newest):  # type: ignore[arg-type]
            own = node.time if node.op is ops.LOCAL else -1
            self._newest[node] = max([own, *(self._newest[operand] for operand in node.operands)])
        return self._newest[root]

    def op(self, op: Primitive | str, *given: Any, dtype: DType | None = None) -> Node:
        """Plain numbers take the dtype of the last operand that is a node."""
        graph, op = self.graph, primitive(op)
        model = next(x for x in reversed(given) if type(x) is Node).dtype
        operands = tuple([x if type(x) is Node else graph.const(x, model) for x in given])
        for factor, other in (operands, operands[::-1]) if op is ops.MULTIPLY and model.kind == "f" else ():
            # A recurrence that picks one of two gains need not wait for the pick before it multiplies.
            if factor.op is ops.WHERE and all(x.op in (ops.PARAM, ops.CONST) for x in factor.operands[1:]):
                condition, *gains = factor.operands
                return self.op(ops.WHERE, condition, *(self.op(op, gain, other) for gain in gains))
        node = graph.apply(op, *operands, dtype=dtype)
        if op is ops.CAST and (known := self.casts.get((operands[0], node.dtype))):
            return known
        expanded = op is ops.POWER and expand_power(graph, operands[0], operands[1], False)
        return expanded or (simplify_node(graph, node, operands) if op.is_elementwise else node)

    def cast(self, node: Node, dtype: DType) -> Node:
        cast = self.graph.cast(node, dtype)
        return node if cast is node else self.op(cast.op, *cast.operands, dtype=dtype)

    def require(self, condition: Node, failure: Failure | None = None, witness: Node | None = None) -> None:
        """Without a failure, Python takes over if the condition does not hold."""
        if self.only_if:
            condition = self.op(ops.BITWISE_OR, condition, self.op(ops.INVERT, self.only_if))
        is_repeated = any(isinstance(old, Check) and old.condition is condition for old in self.block[-40:])
        if is_repeated or (condition.op is ops.CONST and condition.value):
            return
        if failure is None or self.is_watched:
            return self.block.append(Check(condition, origin=self.graph.origin, exit=self.side_exit))
        self.failures.append(self.trace.located(failure, self.stack()))
        return self.block.append(Check(condition, len(self.failures) - 1, witness))

    def put(self, access: Access, value: Node) -> None:
        """Stores one element."""
        self.block.append(Store(access, value))
        self.note_change(-1 if access.memory.is_pointer or access.memory.slot is not None else access.memory.age)

    def note_change(self, age: int = -1) -> None:
        """Notes that something of this age has changed. Python cannot go on from a point that saw it unchanged."""
        self.changes.append(age)
        if self.side_exit and age < self.side_exit.age:
            self.side_exit = None

    # Integers

    def _symbol_node(self, number: int) -> Node:
        symbol = self.trace.sizes.symbols[number]
        return self.nodes.get(symbol) or self.graph.add(ops.SIZE, (), (symbol,), INT64, ())

    def _applied(self, function: Any, a: Any, b: Any) -> Node:
        return self.op(_ON_NODES[function], a, b)

    def node_of(self, size: int) -> Node:
        node: Node = self._node_of(size) if type(size) is Size else self.graph.const(size, INT64)
        self._sizes.setdefault(node, size)
        return node

    def size_of(self, node: Node, low: float = LOWEST, high: float = HIGHEST, afresh: bool = False) -> int:
        """An int64 value as a size. If it is none yet, it becomes a symbol within these bounds."""
        if node.op is ops.CONST or node.op is ops.SIZE:
            return int(node.value) if node.op is ops.CONST else node.params[0]
        if afresh:
            return self._symbol(node, int(min(max(low, 11), high)), low, high)
        if node not in self._sizes:
            self._sizes[node] = self._symbol(node, int(min(max(low, 11), high)), max(low, LOWEST), min(high, HIGHEST))
        return self._sizes[node]

    def _symbol(self, node: Node, value: int, low: float, high: float) -> Size:
        symbol = self.trace.sizes.local_symbol(value, low, high)
        self.nodes[symbol] = node
        return symbol

    def is_local(self, size: int) -> bool:
        return not symbols_in(size).isdisjoint(self.nodes)

    @property
    def has_changing_extents(self) -> bool:
        return bool(self._extents)

    def extent_of(self, size: int, likely: int | None = None) -> int:
        """A size that is not negative, as one that rules can take for an extent."""
        if not self.is_local(size):
            return size if size > 1 else int(size)
        value = (
            hint(likely) if likely is not None and not self.is_local(likely) and hint(likely) > 1 else _CHANGING_EXTENT
        )
        if (node := self.node_of(size)) not in self._extents:
            self._extents[node] = self._symbol(node, value, 0, min(bounds(size)[1], 2**62))
        return self._extents[node]

    def is_natural(self, size: int) -> bool:
        """Whether it is sure to be at least 0. A size of the call gets a guard to make that so."""
        return bounds(size)[0] >= 0 or (not self.is_local(size) and hint(size) >= 0 and size >= 0)

    def is_always_natural(self, size: int) -> bool:
        """In every iteration of the open loops."""
        return is_always_natural(size, self.loops, self.is_natural)

    def assume(self, size: int, low: float, high: float) -> None:
        """What a rule took for granted of a size that changes here."""
        node, (least, most) = self.node_of(size), bounds(size)
        if least < low != -inf:
            self.require(self.op(ops.LESS_EQUAL, max(int(low), LOWEST), node))
        if most > high != inf:
            self.require(self.op(ops.LESS_EQUAL, node, min(int(high), HIGHEST)))

    def assume_within(self, size: int, low: int, high: int) -> None:
        """Python does the work if it is not. A size of the call gets a guard."""
        if self.is_local(size) or not (self.is_natural(size - low) and self.is_natural(high - size)):
            self.assume(size, low, high)

    def note_exit(self, error: BaseException) -> None:
        self.exit = error

    def in_rule(self, function: Callable[..., T], *args: Any) -> T:
        self.trace.depth += 1
        try:
            return function(*args)
        finally:
            self.trace.depth -= 1

    # Stand-ins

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

    def element(self, node: Node) -> Node:
        raise NotImplementedError
