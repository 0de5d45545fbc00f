"""Lets a parallel loop that may fail write to the caller's arrays, and never take anything back.

Iterations that run side by side have no common point to leave from. So such a loop leaves from before its start, and
must not have written anything by then. It takes the cheaper of two ways.

    checks first                                drafts
    for i in parallel:                          for i in parallel:
        check 0 <= at[i] < n                        check x[i] > 0
    for i in parallel:                              draft[i] = log(x[i])
        check 0 <= at[i] < n                    for i in parallel:
        out[i] = x[at[i]]                           out[i] = draft[i]

The second loop on the left keeps its checks, in case another thread changes `at`. A draft has the layout of its array,
and only the pages that hold written elements are touched.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ..graph.dtypes import INT64
from ..graph.nodes import Graph
from ..graph.sizes import hint
from .dependence import Dependences
from .exits import choose_exits, has_checks
from .ir import (
    Access,
    Allocate,
    Block,
    Check,
    Load,
    Loop,
    Memory,
    Statement,
    Store,
    Traced,
    blocks_of,
    copied,
    definitions,
    jumps_out,
    new_local,
    rewrite,
    walk,
)
from .mentions import Mentions
from .tidy import live_values, remove_dead_code

_DRAFT_COST = 3.0  # of a pass that only copies, over what its operations suggest


def _lasting_stores(dependences: Dependences) -> list[Store]:
    return [s for s in dependences.inside if isinstance(s, Store) and not dependences.is_private(s.access.memory)]


def _twin(loop: Loop, replacement: Callable[[Statement], Block]) -> Loop:
    twin = replace(loop, body=copied(loop.body, replacement))
    for inner in walk([twin]):
        if isinstance(inner, Loop):
            inner.is_users = False
    return twin


def _checks_alone(dependences: Dependences) -> Loop | None:
    """Gives the loop without its lasting stores; None if a check depends on one of those."""
    stores = _lasting_stores(dependences)
    lasting = set(map(id, stores))
    twin = _twin(dependences.loop, lambda statement: [] if id(statement) in lasting else [statement])
    remove_dead_code([twin])
    needed, order = live_values(twin.body), {id(statement): at for at, statement in enumerate(dependences.inside)}
    repeated = [set(map(id, walk(inner.body))) for inner in dependences.inner_loops if inner.obstacle]
    for load in (s for s in dependences.inside if isinstance(s, Load) and s.target in needed):
        for store in (s for s in stores if dependences.may_alias(s.access.memory, load.access.memory)):
            if order[id(store)] < order[id(load)] or any({id(load), id(store)} <= own for own in repeated):
                return None
    return twin


def _without_idle(block: Block) -> None:
    """Takes out the branches and loops that neither store nor skip a store."""
    for inner in (inner for statement in block for inner in blocks_of(statement)):
        _without_idle(inner)
    block[:] = [
        statement
        for statement in block
        if not blocks_of(statement) or jumps_out([statement]) or any(isinstance(s, Store) for s in walk([statement]))
    ]


class _Drafts:
    """Holds the arrays that a loop writes, with a private copy of each."""

    def __init__(self, graph: Graph, dependences: Dependences) -> None:
        self.graph, self.dependences, self.loop = graph, dependences, dependences.loop
        written = dict.fromkeys(store.access.memory for store in _lasting_stores(dependences))
        self.of = {memory: Memory(f"{memory.name}_draft", memory.dtype) for memory in written}

    def redirected(self, statement: Statement) -> Block:
        if isinstance(statement, Load | Store) and statement.access.memory in self.of:
            return [statement._replace(access=statement.access._replace(memory=self.of[statement.access.memory]))]
        return [statement]

    def passes(self) -> tuple[Block, Loop] | None:
        """Gives what fills the drafts before the loop, and what copies them after it; None if nothing can."""
        accesses = [s.access for s in self.dependences.inside if isinstance(s, Load | Store)]
        if any(memory.slot is None or memory.overlaps for memory in self.of) or any(
            not access.is_proven if access.memory in self.of else not self.of.keys().isdisjoint(access.memory.roots())
            for access in accesses
        ):
            return None
        is_read = any(isinstance(s, Load) and s.access.memory in self.of for s in self.dependences.inside)
        before, after = self._copying(Load) if is_read else None, self._copying(Store)
        return ([before] if before else [], after) if after and (before or not is_read) else None

    def _copying(self, kind: type[Load | Store]) -> Loop | None:
        """Gives a loop that copies each element which the statements of this kind touch: to the draft, for loads."""

        def copy(access: Access) -> Block:
            draft, value = access._replace(memory=self.of[access.memory]), new_local(self.graph, access.memory.dtype)
            source, target = (access, draft) if kind is Load else (draft, access)
            return [Load(value, source), Store(target, value)]

        def replacement(statement: Statement) -> Block:
            if not isinstance(statement, Load | Store):
                return []
            if statement.access.memory in self.of:
                return copy(statement.access) if isinstance(statement, kind) else []
            is_safe = statement.access.is_proven and statement.access.memory.slot is not None
            return [statement] if isinstance(statement, Load) and is_safe else []

        twin = replace(_twin(self.loop, replacement), exit=None, fold=None, totals={})
        _without_idle(twin.body)
        remove_dead_code([twin])
        missing = self.dependences.changing.difference(*map(definitions, walk(twin.body)))
        is_counted = all(inner.counter for inner in walk(twin.body) if isinstance(inner, Loop))
        return twin if is_counted and missing.isdisjoint(live_values(twin.body)) else None


def obstacle_to_speculation(graph: Graph, dependences: Dependences) -> str:
    """Says why an independent loop must run in order to be able to leave by the side; nothing if it need not."""
    loop = dependences.loop
    if not loop.exit or not has_checks(loop.body):
        return ""
    if loop.exit.obstacle:
        return "it may fail after a write that others can see"
    if not (_checks_alone(dependences) or _Drafts(graph, dependences).passes()):
        return "a check in it depends on what it writes to an array that others can see"
    return ""


def make_speculation_safe(traced: Traced, cost_of: Callable[[Block], int]) -> None:
    """Rewrites each parallel loop that has an exit. Other loops lose theirs, since their checks have their own."""
    whole = Mentions(traced.body)

    def visit(block: Block) -> None:
        statements, block[:] = list(block), []
        for statement in statements:
            if isinstance(statement, Loop) and (statement.is_threaded or statement.is_vectorised):
                choose_exits(statement.body, lambda *_: None, False)
                statement.exit = statement.exit if has_checks(statement.body) else None
                dependences = Dependences(statement, whole, traced)
                is_risky = statement.exit and _lasting_stores(dependences)
                block += _safe(traced, dependences, cost_of) if is_risky else [statement]
                continue
            if isinstance(statement, Loop):
                statement.exit = None
            for inner in blocks_of(statement):
                visit(inner)
            block.append(statement)

    visit(traced.body)
    rewrite(traced.body, lambda s: [] if isinstance(s, Check) and s.is_optional and not s.exit else [s])
    remove_dead_code(traced.body)


def _safe(traced: Traced, dependences: Dependences, cost_of: Callable[[Block], int]) -> Block:
    graph, loop = traced.graph, dependences.loop
    checks, drafts = _checks_alone(dependences), _Drafts(graph, dependences)
    passes = drafts.passes()
    if checks and (not passes or hint(cost_of([checks])) <= _DRAFT_COST * hint(cost_of([*passes[0], passes[1]]))):
        return [checks, loop]
    assert passes
    for twin in (x for x in walk([*passes[0], passes[1]]) if isinstance(x, Loop)):
        # The lanes were chosen for other work, and the C compiler vectorises a plain copy.
        twin.is_vectorised, twin.cost = False, twin.cost and traced.node_of(cost_of(twin.body))
    rewrite(loop.body, drafts.redirected)
    # In a loop of one iteration, so that Python takes over if there is no room.
    rooms: Block = [Allocate(draft, traced.node_of(memory.size)) for memory, draft in drafts.of.items()]
    once = Loop(rooms, None, new_local(graph, INT64), graph.const(0, INT64), graph.const(1, INT64), exit=loop.exit)
    return [once, *passes[0], loop, passes[1]]
