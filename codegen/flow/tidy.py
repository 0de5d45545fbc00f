"""Makes a region smaller: dead code goes, and elements that are needed again stay in registers.

    before: t = x[i] * 2; y[i] = x[i]
    after:  y[i] = x[i]

The other passes show their own examples.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable

from ..graph import ops
from ..graph.dtypes import INT64
from ..graph.nodes import Graph, Node
from ..graph.sizes import Size, is_same
from .dependence import Dependences, linear_in
from .ir import (
    Access,
    Address,
    Allocate,
    Assign,
    Block,
    Call,
    Check,
    Emit,
    Extract,
    If,
    Jump,
    Load,
    Loop,
    Memory,
    Move,
    Scope,
    Statement,
    Store,
    Traced,
    blocks_of,
    definitions,
    is_innermost,
    is_opaque,
    jumps_out,
    memories,
    new_local,
    reached,
    rewrite,
    uses,
    walk,
)
from .mentions import Mentions


def remove_dead_code(body: Block, kept: Iterable[Node] = ()) -> None:
    """Removes what nothing needs, which includes the tag of a variable whose types all compute alike."""
    while _sweep(body, live_values(body, kept), {s.scope for s in walk(body) if isinstance(s, Jump)}):
        pass


def remove_unread_arrays(body: Block) -> None:
    """Removes each array that is filled and never looked at, such as one that only a dead dictionary holds."""
    mentions = Counter(memory for statement in walk(body) for memory in set(memories(statement)))
    allocated = {statement.memory for statement in walk(body) if isinstance(statement, Allocate)}
    unread: set[Memory] = set()
    for fill in reversed([x for x in walk(body) if isinstance(x, Assign) and x.is_first]):
        if mentions[memory := fill.array.params[0]] == 2 and memory in allocated:  # its allocation, and this
            unread.add(memory)
            mentions.subtract(set(memories(fill)))
    rewrite(body, lambda statement: [statement] if unread.isdisjoint(memories(statement)) else [])


def live_values(body: Block, kept: Iterable[Node] = ()) -> set[Node]:
    """Gives the values on which some store, check, branch or result depends."""
    sources: defaultdict[Node, list[Node]] = defaultdict(list)
    pending = list(kept)
    for statement in walk(body):
        if isinstance(statement, Move):
            for target, value in statement.values:
                sources[target].append(value)
        elif isinstance(statement, Load | Extract):
            sources[statement.target] += uses(statement)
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
        case Load(target, _) | Extract(target) | Address(target):
            return target in live
        case Move(first, second) | If(_, first, second):
            return bool(first or second)
        case Loop(counter=Node()):
            return bool(statement.body)
    return True


def promote_elements(graph: Graph, body: Block, may_raise: bool = True) -> None:
    """Keeps an element that a loop updates in a cell of its own, which the C compiler puts in a register.

        for k in range(n):                  cell = c[i, j]
            c[i, j] += a[i, k] * x[k]       for k in range(n): cell += a[i, k] * x[k]
                                            c[i, j] = cell

    The array lags behind meanwhile, so no check may raise in the loop. Within a threaded or vectorised one, none does.
    """
    for statement in list(body):
        for inner in blocks_of(statement):
            is_parallel = isinstance(statement, Loop) and (statement.is_threaded or statement.is_vectorised)
            promote_elements(graph, inner, may_raise and not is_parallel)
        if isinstance(statement, Loop) and not statement.is_threaded and not statement.is_vectorised:
            at = next(position for position, other in enumerate(body) if other is statement)
            body[at : at + 1] = _promoted(graph, statement, may_raise)


def _promoted(graph: Graph, loop: Loop, may_raise: bool) -> Block:
    inside = list(walk(loop.body))
    if jumps_out(loop.body) or any(map(is_opaque, inside)):
        return [loop]
    for statement in inside:
        is_shared = isinstance(statement, Loop) and (statement.is_threaded or statement.is_vectorised)
        if is_shared or (
            may_raise and isinstance(statement, Check) and (statement.failure is not None or statement.exit)
        ):
            return [loop]
    changing = {node for statement in [loop, *inside] for node in definitions(statement)}
    allocated = {statement.memory for statement in inside if isinstance(statement, Allocate)}
    accesses = [statement.access for statement in inside if isinstance(statement, Load | Store)]
    # An element that others can see may lag behind only while the loop does nothing else that they can see.
    written = {
        s.access.memory for s in inside if isinstance(s, Store) and any(m.is_seen for m in s.access.memory.pointees())
    }
    is_alone = loop.counter and len(written) == 1 and not any(isinstance(s, Call | Emit) for s in inside)
    before: Block = []
    after: Block = []
    for memory in dict.fromkeys(s.access.memory for s in inside if isinstance(s, Store)):
        stores = [s.access for s in inside if isinstance(s, Store) and s.access.memory is memory]
        group = [x for x in accesses if x.memory.roots() & memory.roots() and not all(_are_apart(x, y) for y in stores)]
        is_still = all(a.memory is memory and a.is_proven and changing.isdisjoint(reached([a.position])) for a in group)
        if not is_still or memory.is_pointer or memory.fixed_size or memory in allocated:
            continue
        if may_raise and memory.is_seen and not (is_alone and all(is_same(a.flat, group[0].flat) for a in group)):
            continue
        if any(type(access.flat - group[0].flat) is Size for access in group):
            continue
        for access in {access.flat: access for access in group}.values():
            cell = Access(Memory(memory.name, memory.dtype, fixed_size=1), graph.const(0, INT64), 0, True)
            old, new = (new_local(graph, memory.dtype) for _ in range(2))
            before += [Allocate(cell.memory, graph.const(1, INT64)), Load(old, access), Store(cell, old)]
            after += [Load(new, cell), Store(access, new)]
            _redirect(loop.body, access, cell)
    return [*before, loop, *after]


def hoist_loads(body: Block) -> None:
    """Loads before an inner loop of a vectorised one what stays the same in it. Under a mask, the C compiler cannot.

    before: for j in range(n): d = x[j] - x[3 * i]
    after:  own = x[3 * i]; for j in range(n): d = x[j] - own
    """
    for outer in (statement for statement in walk(body) if isinstance(statement, Loop) and statement.is_vectorised):
        rewrite(outer.body, _with_loads_before)


def _with_loads_before(loop: Statement) -> Block:
    if not isinstance(loop, Loop):
        return [loop]
    inside, hoisted = list(walk(loop.body)), Block()
    changing = {node for statement in [loop, *inside] for node in definitions(statement)}
    written = {root for s in inside if isinstance(s, Store) for root in s.access.memory.roots()}

    def without_still_load(statement: Statement) -> Block:
        if not isinstance(statement, Load) or not (access := statement.access).is_proven:
            return [statement]
        is_input = access.memory.slot is not None and written.isdisjoint(access.memory.roots())
        is_still = is_input and changing.isdisjoint(reached([access.position]))
        hoisted.extend([statement] * is_still)
        return [statement] * (not is_still)

    rewrite(loop.body, without_still_load)
    return [*hoisted, loop]


def _are_apart(first: Access, second: Access) -> bool:
    """Says whether two elements of one array always differ, as `x[i, t + 1]` and `x[j, t]` do."""
    if first.memory is not second.memory or first.layout is None or not is_same(first.layout, second.layout):
        return False
    gaps = (a - b for a, b in zip(first.subscripts, second.subscripts, strict=True))
    return any(type(gap) is int and gap for gap in gaps)


def _redirect(block: Block, old: Access, new: Access) -> None:
    def redirected(s: Statement) -> Block:
        return [s._replace(access=new) if isinstance(s, Load | Store) and _is_at(s.access, old.memory, old.flat) else s]

    rewrite(block, redirected)


def forward_stores(traced: Traced) -> None:
    """Keeps in a variable what one iteration stores and the next loads, which saves the trip through memory.

        for i in range(1, n):               latest = a[0]
            a[i] = a[i - 1] + x[i]          for i in range(1, n): a[i] = latest = latest + x[i]

    A store may be skipped by a branch, so each iteration begins with the element's old value as the latest.
    """
    whole = Mentions(traced.body)

    def forwarded(statement: Statement) -> Block:
        if not (isinstance(statement, Loop) and statement.counter and statement.obstacle and is_innermost(statement)):
            return [statement]
        if any(map(is_opaque, walk(statement.body))):
            return [statement]
        dependences = Dependences(statement, whole, traced)
        stores = [s.access for s in dependences.inside if isinstance(s, Store)]
        pairs = [_recurrence(store, dependences) for store in {store.memory: store for store in stores}.values()]
        return [*(_carry(traced.graph, statement, *pair) for pair in pairs if pair), statement]

    rewrite(traced.body, forwarded)


def _recurrence(store: Access, dependences: Dependences) -> tuple[Access, Access] | None:
    """Gives the store, and a load of the element that it wrote an iteration earlier, if the loop has one."""
    loop, inside = dependences.loop, dependences.inside
    slope, _ = linear_in(store.flat, loop.symbol) or (0, 0)
    rivals = [s.access for s in inside if isinstance(s, Store) and dependences.may_alias(s.access.memory, store.memory)]
    if is_same(slope, 0) or not all(_is_at(rival, store.memory, store.flat) for rival in rivals):
        return None
    if dependences.reseated() or any(isinstance(s, Allocate) and s.memory is store.memory for s in inside):
        return None
    loads = [s.access for s in inside if isinstance(s, Load)]
    load = next((x for x in loads if _is_at(x, store.memory, store.flat - slope * loop.step)), None)
    is_regular = load and dependences.changing.isdisjoint(reached([store.position, load.position]))
    return (
        (store, load)
        if load and is_regular and dependences.is_still((slope, store.flat - slope * loop.symbol))
        else None
    )


def _is_at(access: Access, memory: Memory, flat: int) -> bool:
    return access.memory is memory and access.is_proven and is_same(access.flat, flat)


def _carry(graph: Graph, loop: Loop, store: Access, load: Access) -> Loop:
    """Changes the loop, and gives what must run before it: the load of its first iteration, if it has one."""
    first, present, earlier, latest = (new_local(graph, store.memory.dtype) for _ in range(4))

    def replaced(statement: Statement) -> Block:
        if isinstance(statement, Load) and _is_at(statement.access, load.memory, load.flat):
            return [Move([(statement.target, earlier)], [])]
        if isinstance(statement, Store) and statement.access.memory is store.memory:
            return [statement, Move([(latest, statement.value)], [])]
        return [statement]

    rewrite(loop.body, replaced)
    loop.body[:0] = [Load(present, store), Move([(earlier, latest), (latest, present)], [])]
    assert loop.count
    once = graph.apply(ops.MINIMUM, loop.count, graph.const(1, INT64))
    return Loop([Load(first, load), Move([(latest, first)], [])], None, loop.counter, loop.start, once, loop.step)
