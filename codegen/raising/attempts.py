"""Decides which loops become axes and which are unrolled, by trying, and gives the graph that comes of it."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from ..flow.dependence import may_alias, pointer_moves
from ..flow.ir import (
    Assign,
    Block,
    Extract,
    Loop,
    Memory,
    Statement,
    blocks_of,
    definitions,
    operands_of,
    reached,
    walk,
)
from ..flow.values import Values
from ..fuse.group import Group
from ..fuse.partition import partition
from ..graph import ops
from ..graph.marks import Mark
from ..graph.nodes import Graph, Node, Origin
from ..graph.sizes import hint, larger, mapped
from ..machine import Machine
from .accesses import Bounds, Window
from .buffers import Buffer
from .lifted import Lifted, Refusal
from .raiser import Options, Raiser

# From this many elements on, kernels win back the cost of starting them. A term of a product counts as a quarter.
LARGE_WORK, _TERMS_PER_ELEMENT = 1 << 14, 4
ALWAYS_UNROLLED = 8
# So few steps on large arrays, or so few passes over them in all, are unrolled: then nothing is stored between them.
_FEW_STEPS, _MOST_UNROLLED_SWEEPS = 32, 400
# A temporary may be this much larger than the arrays that the loops touch.
_FREE_BYTES, _MOST_GROWTH = 32 << 20, 2
_MANY_TOTALS = 3
_IN_ORDER, _UNROLLED = "its sums keep their order", "its steps are unrolled, and fused or tiled as a whole"


class RaisedLoop(NamedTuple):
    """Holds what a report says of a loop of the user's whose work is done by kernels."""

    origin: Origin | None
    lines: frozenset[Origin | None]
    remark: str


def described(loop: Loop, remark: str) -> RaisedLoop:
    inside = list(walk([loop]))
    nodes = reached([node for statement in inside for node in operands_of(statement)])
    lines = {x.origin for x in (*nodes, *inside) if isinstance(x, Node | Loop | Assign | Extract)}
    return RaisedLoop(loop.origin, frozenset(lines), remark)


class Raised(NamedTuple):
    """Holds a graph that does the work of some statements. It has no results or commits yet."""

    graph: Graph
    inputs: dict[Window, Buffer]  # in the order of their slots
    params: list[Node]  # the region's scalars, in the order of their slots
    conditions: list[Node]  # they must hold before it runs
    failed: Node | None  # if this turns out true, a check has failed and the results are worthless
    marks: list[Mark]
    found: dict[Node | Memory, Node | Lifted | Memory | Buffer]  # what the wanted values and memories are afterwards
    loops: list[RaisedLoop]
    turns: int  # how many operations Python would have run

    def ends(self) -> list[Node]:
        """Gives the nodes that hold the arrays and the values afterwards."""
        things = [*self.inputs.values(), *self.found.values()]
        ends = [x.contents if isinstance(x, Buffer) else x.node for x in things if isinstance(x, Buffer | Lifted)]
        return [*ends, self.failed] if self.failed else ends


class Obstacle(NamedTuple):
    position: int | None  # of the statement that could not be raised, if one is to blame


def work_of(values: Values, statement: Statement) -> int:
    """Gives the elements of the statement's largest array or nest of loops, as far as the call's sizes tell them."""
    sizes = [work_of(values, own) for inner in blocks_of(statement) for own in inner]
    if isinstance(statement, Assign | Extract):
        nodes = reached(operands_of(statement), values.scalars)
        sizes += [statement.at.size] if isinstance(statement, Assign) else []
        sizes += [node.operands[0].size for node in nodes if node.op.folds]
        sizes += [
            x.size * x.operands[0].shape[-1] // _TERMS_PER_ELEMENT
            for x in nodes
            if x.op is ops.GEMM and not values.is_local((x.shape, x.operands[0].shape))
        ]
    most = larger(1, *(size for size in sizes if not values.is_local(size)))
    is_counted = isinstance(statement, Loop) and statement.counter and not values.is_local(statement.extent)
    return (
        most * larger(statement.extent // abs(statement.step), 1)
        if isinstance(statement, Loop) and is_counted
        else most
    )


def largest_array(values: Values, block: Block) -> int:
    """Gives the elements of the largest operation on whole arrays in the block, at the present sizes."""
    return max((hint(work_of(values, x)) for x in walk(block) if isinstance(x, Assign | Extract)), default=0)


def _sweeps_in(values: Values, block: Block) -> int:
    """Counts the passes over large arrays, were all the loops around them unrolled."""
    sweeps = 0
    for statement in block:
        is_counted = isinstance(statement, Loop) and statement.counter
        inner = hint(statement.extent) * _sweeps_in(values, statement.body) if is_counted else 0  # type: ignore[union-attr]
        sweeps += inner or hint(work_of(values, statement)) >= LARGE_WORK
    return sweeps


def _may_unroll(values: Values, loop: Loop, options: Options) -> bool:
    if values.is_local(loop.extent):
        return False
    count = -(-loop.extent // abs(loop.step))
    if type(count) is int and count <= ALWAYS_UNROLLED:
        return True
    sweeps = _sweeps_in(values, loop.body)
    is_few = hint(count) * sweeps <= _MOST_UNROLLED_SWEEPS or (hint(count) <= _FEW_STEPS and sweeps <= _FEW_STEPS)
    return bool(sweeps) and is_few and options.is_steady(count)


def raise_block(
    values: Values, block: Block, wanted: Sequence[Node | Memory], options: Options, steps: int | None = None
) -> Raised | Obstacle:
    """Raises a block, or gives the obstacle. With `steps`, it is one loop, of which so many iterations are raised."""
    unrolled: set[Loop] = set()
    while True:
        attempt = _Attempt(values, block, wanted, options, steps, unrolled)
        try:
            return attempt.raised()
        except Refusal as refusal:
            loop = refusal.loop
        if loop is None or loop in unrolled or not _may_unroll(values, loop, options):
            holders = (at for at, statement in enumerate(block) if any(x is loop for x in walk([statement])))
            return Obstacle(next(holders, attempt.position))
        unrolled.add(loop)


class _Attempt:
    def __init__(
        self,
        values: Values,
        block: Block,
        wanted: Sequence[Node | Memory],
        options: Options,
        steps: int | None,
        unrolled: set[Loop],
    ) -> None:
        self.values, self.block, self.wanted, self.options = values, block, wanted, options
        self.steps, self.unrolled = steps, unrolled
        self.position: int | None = None
        self._defined = {node for statement in walk(values.body + block) for node in definitions(statement)}

    def raised(self) -> Raised:
        """Raises the block. It tries at the hints first, so that what is refused leaves no guards on the sizes."""
        raiser, raised = self._run({}, is_at_hints=True)
        if raiser.has_met_symbols:
            raiser, raised = self._run({}, is_at_hints=False)
        return self._run(raiser.touched, is_at_hints=False)[1] if raiser.touched else raised

    def _run(self, bounds: Bounds, is_at_hints: bool) -> tuple[Raiser, Raised]:
        raiser = Raiser(self.values, self.options, self.unrolled, self._defined, bounds, is_at_hints)
        for position, statement in enumerate(self.block):
            self.position = position
            if self.steps and isinstance(statement, Loop):
                raiser.unroll(statement, self.steps)
            else:
                raiser.run([statement])
        self.position = None
        found = {x: raiser.value(x) if isinstance(x, Node) else raiser.places.get(x, x) for x in self.wanted}
        raiser.finish([value for value in found.values() if isinstance(value, Lifted)])
        self._require_no_aliases(raiser)
        params, conditions = list(raiser.params), list(dict.fromkeys(raiser.conditions))
        remarks = dict.fromkeys(raiser.ordered, _IN_ORDER) | dict.fromkeys(self.unrolled, _UNROLLED)
        loops = [described(x, remarks.get(x, "")) for x in walk(self.block) if isinstance(x, Loop) and x.is_users]
        raised = Raised(
            raiser.graph, raiser.inputs, params, conditions, raiser.failed, raiser.marks, found, loops, raiser.turns
        )
        if raiser.has_axes and (bounds or not raiser.touched):
            self._require_little_memory(raised)
        if len(raiser.ordered) + bool(raiser.failed) >= _MANY_TOTALS and not self.options.is_differentiated:
            _require_few_passes(raised, raiser.passes)
        return raiser, raised

    def _require_no_aliases(self, raiser: Raiser) -> None:
        buffers, moves = raiser.inputs.values(), pointer_moves(walk(self.values.body))
        for written in (buffer for buffer in buffers if buffer.is_written):
            if any(x is not written and may_alias(x.memory, written.memory, moves) for x in buffers):
                raise Refusal

    def _require_little_memory(self, raised: Raised) -> None:
        """Refuses if too much that one iteration held for a moment would be stored for all iterations at once."""
        ends = raised.ends()
        limit = _FREE_BYTES + _MOST_GROWTH * sum(map(_bytes_of, ends))
        rank = max((len(node.shape) for node in ends), default=0)
        nodes = [node for node in reached(ends) if node.op is not ops.VIEW and not node.op.is_given]
        # With more axes than any array has, a node may outgrow them all at other sizes.
        risky = [node for node in nodes if len(node.shape) > rank or hint(_bytes_of(node)) > hint(limit)]
        if risky and not self.options.is_differentiated:  # a derivative may need any of them stored
            groups, fixed = _fused_at_hints(ends)
            stored = {output.node for group in groups for output in group.outputs}
            risky = [node for node in risky if fixed[node] in stored]
        if any(_bytes_of(node) > limit for node in risky):
            raise Refusal


def _bytes_of(node: Node) -> int:
    return node.size * node.dtype.itemsize


def _require_few_passes(raised: Raised, written: int) -> None:
    """Refuses if fusing would cut a loop into several kernels, which would each repeat or store their common work."""
    points = [prod(group.extents) for group in _fused_at_hints(raised.ends())[0]]
    if sum(2 * own >= max(points) for own in points) > written + 1:
        raise Refusal


def _fused_at_hints(ends: list[Node]) -> tuple[list[Group], dict[Node, Node]]:
    """Gives the kernels for these results at the present sizes, and what stands for each node in them."""
    fixed, made = Graph(), dict[Node, Node]()
    for node in reached(ends):
        operands = tuple(made[operand] for operand in node.operands)
        made[node] = fixed.add(node.op, operands, mapped(hint, node.params), node.dtype, mapped(hint, node.shape))
    fixed.results = [made[node] for node in ends]
    return [task for task in partition(fixed, Machine()) if isinstance(task, Group)], made
