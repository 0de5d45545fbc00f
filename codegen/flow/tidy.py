"""Passes that make a region smaller: dead code goes, and an element that a loop keeps updating stays in a register."""

from collections import defaultdict

from ..graph import ops
from ..graph.dtypes import INT64
from ..graph.nodes import Graph, Node
from ..graph.sizes import Size
from .ir import (
    Access,
    Allocate,
    Block,
    Check,
    If,
    Jump,
    Load,
    Loop,
    Memory,
    Move,
    Scope,
    Statement,
    Store,
    blocks_of,
    definitions,
    reached,
    uses,
    walk,
)


def remove_dead_code(body: Block) -> None:
    """That includes the tag of a variable whose types all compute alike."""
    while _sweep(body, _live_values(body), {s.scope for s in walk(body) if isinstance(s, Jump)}):
        pass


def _live_values(body: Block) -> set[Node]:
    sources: defaultdict[Node, list[Node]] = defaultdict(list)
    pending: list[Node] = []
    for statement in walk(body):
        if isinstance(statement, Move):
            for target, value in statement.values:
                sources[target].append(value)
        elif isinstance(statement, Load):
            sources[statement.target].append(statement.access.position)
        else:
            pending += uses(statement)
    live: set[Node] = set()
    while new := reached(pending, live):
        live.update(new)
        pending = [source for node in new for source in sources.get(node, ())]
    return live


def _sweep(block: Block, live: set[Node], targets: set[Scope]) -> bool:
    kept: Block = []
    has_changed = False
    for statement in block:
        if isinstance(statement, Scope):
            has_changed |= _drop_last_jump(statement.body, statement)
        has_changed |= any([_sweep(inner, live, targets) for inner in blocks_of(statement)])  # noqa: C419
        if isinstance(statement, Move):
            statement.values[:] = [(a, b) for a, b in statement.values if a in live and a is not b]
            statement.pointers[:] = [(a, b) for a, b in statement.pointers if a is not b]
        if isinstance(statement, Scope) and statement not in targets:
            kept += statement.body
        elif _has_effect(statement, live):
            kept.append(statement)
        else:
            has_changed = True
    block[:] = kept
    return has_changed


def _drop_last_jump(block: Block, scope: Scope) -> bool:
    if block and isinstance(block[-1], If):
        return any([_drop_last_jump(arm, scope) for arm in blocks_of(block[-1])])  # noqa: C419
    return bool(block and isinstance(last := block[-1], Jump) and last.scope is scope and block.pop())


def _has_effect(statement: Statement, live: set[Node]) -> bool:
    match statement:
        case Load(target, _):
            return target in live
        case Move(first, second) | If(_, first, second):
            return bool(first or second)
        case Loop(counter=Node()):
            return bool(statement.body)
    return True


def promote_elements(graph: Graph, body: Block, may_raise: bool = True) -> None:
    """Within a threaded or vectorised loop no check raises at once, so nothing sees the element's memory lag."""
    for statement in list(body):
        for inner in blocks_of(statement):
            is_parallel = isinstance(statement, Loop) and (statement.is_threaded or statement.is_vectorised)
            promote_elements(graph, inner, may_raise and not is_parallel)
        if isinstance(statement, Loop) and not statement.is_threaded and not statement.is_vectorised:
            at = next(position for position, other in enumerate(body) if other is statement)
            body[at : at + 1] = _promoted(graph, statement, may_raise)


def _promoted(graph: Graph, loop: Loop, may_raise: bool) -> Block:
    inside = list(walk(loop.body))
    own = {statement for statement in inside if isinstance(statement, Scope)}
    for statement in inside:
        is_exit = isinstance(statement, Jump) and statement.scope not in own
        is_shared = isinstance(statement, Loop) and (statement.is_threaded or statement.is_vectorised)
        if is_exit or is_shared or (may_raise and isinstance(statement, Check) and statement.failure is not None):
            return [loop]
    changing = {node for statement in [loop, *inside] for node in definitions(statement)}
    allocated = {statement.memory for statement in inside if isinstance(statement, Allocate)}
    accesses = [statement.access for statement in inside if isinstance(statement, Load | Store)]
    before: Block = []
    after: Block = []
    for memory in dict.fromkeys(s.access.memory for s in inside if isinstance(s, Store)):
        group = [access for access in accesses if access.memory.roots() & memory.roots()]
        is_still = all(a.memory is memory and a.is_proven and changing.isdisjoint(reached([a.position])) for a in group)
        if not is_still or memory.is_pointer or memory.fixed_size or memory in allocated:
            continue
        if any(type(access.flat - group[0].flat) is Size for access in group):
            continue
        for access in {access.flat: access for access in group}.values():
            cell = Access(Memory(memory.name, memory.dtype, fixed_size=1), graph.const(0, INT64), 0, True)
            old, new = (graph.add(ops.LOCAL, (), (len(graph.nodes),), memory.dtype, ()) for _ in range(2))
            before += [Allocate(cell.memory, graph.const(1, INT64)), Load(old, access), Store(cell, old)]
            after += [Load(new, cell), Store(access, new)]
            _redirect(loop.body, access, cell)
    return [*before, loop, *after]


def _redirect(block: Block, old: Access, new: Access) -> None:
    for position, statement in enumerate(block):
        if isinstance(statement, Load | Store) and statement.access.memory is old.memory:
            block[position] = statement if statement.access.flat - old.flat else statement._replace(access=new)
        for inner in blocks_of(statement):
            _redirect(inner, old, new)
