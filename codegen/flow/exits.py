"""Makes sure that a region never has to take back what others may have seen.

A failed check that comes before the first such effect is a plain miss. A later one leaves by its side exit. Iterations
that run side by side have no common point to leave from, so a loop of them that both checks and writes goes through its
checks first:

    for i in parallel:                  for i in parallel:        # on failure, leave from before the loop
        check 0 <= at[i] < n      =>        check 0 <= at[i] < n
        out[i] = x[at[i]]               for i in parallel:
                                            check 0 <= at[i] < n  # in case another thread changes `at`
                                            out[i] = x[at[i]]
"""

from collections.abc import Callable
from dataclasses import replace

from .dependence import Dependences
from .ir import (
    Allocate,
    Block,
    Call,
    Check,
    Emit,
    Load,
    Loop,
    Memory,
    SideExit,
    Statement,
    Store,
    blocks_of,
    copied,
    rewrite,
    walk,
)
from .tidy import live_values, remove_dead_code


def is_effect(statement: Statement) -> bool:
    """Says whether others can see what the statement itself does."""
    if isinstance(statement, Store):
        return any(memory.is_seen for memory in statement.access.memory.pointees())
    return isinstance(statement, Call | Emit) and statement.is_seen


def choose_exits(block: Block, choice: Callable[[Check | Loop, bool], SideExit | None], is_late: bool) -> bool:
    """Gives each check and loop the exit of this choice, which is told whether an effect may have come before.

    The result says the same of what follows the block.
    """
    for position, statement in enumerate(block):
        if isinstance(statement, Loop):
            is_late = is_late or any(map(is_effect, walk(statement.body)))
            statement.exit = choice(statement, is_late)
        elif isinstance(statement, Check):
            block[position] = statement._replace(exit=choice(statement, is_late))
        inner = [choose_exits(own, choice, is_late) for own in blocks_of(statement)]
        is_late = is_late or is_effect(statement) or any(inner)
    return is_late


def has_checks(block: Block) -> bool:
    return any(isinstance(statement, Check) and not statement.is_optional for statement in walk(block))


def _private_to(loop: Loop) -> set[Memory]:
    return {statement.memory for statement in walk(loop.body) if isinstance(statement, Allocate)}


def _lasting_stores(loop: Loop) -> list[Store]:
    private = _private_to(loop)
    return [s for s in walk(loop.body) if isinstance(s, Store) and s.access.memory not in private]


def _checks_alone(loop: Loop) -> Loop:
    lasting = set(map(id, _lasting_stores(loop)))
    probe = replace(loop, body=copied(loop.body, lambda statement: [] if id(statement) in lasting else [statement]))
    for inner in walk([probe]):
        if isinstance(inner, Loop):
            inner.is_users = False
    return probe


def obstacle_to_checking_first(dependences: Dependences) -> str:
    """Says why an independent loop must run in order to be able to leave by the side; nothing if it need not."""
    loop = dependences.loop
    if not loop.exit or not has_checks(loop.body):
        return ""
    if loop.exit.obstacle:
        return "it may fail after a write that others can see"
    needed = live_values(_checks_alone(loop).body)
    order = {id(statement): position for position, statement in enumerate(dependences.inside)}
    repeated = [set(map(id, walk(inner.body))) for inner in dependences.inner_loops if inner.obstacle]
    for load in (s for s in dependences.inside if isinstance(s, Load) and s.target in needed):
        for store in (s for s in _lasting_stores(loop) if dependences.may_alias(s.access.memory, load.access.memory)):
            if order[id(store)] < order[id(load)] or any({id(load), id(store)} <= own for own in repeated):
                return f"a check in it depends on what it writes to `{store.access.memory.name}`"
    return ""


def check_first(body: Block) -> None:
    """Puts the checks of each parallel loop before its writes. Only such loops keep an exit of their own."""
    _check_first(body)
    rewrite(body, lambda s: [] if isinstance(s, Check) and s.is_optional and not s.exit else [s])
    remove_dead_code(body)


def _check_first(block: Block) -> None:
    statements, block[:] = list(block), []
    for statement in statements:
        if isinstance(statement, Loop) and (statement.is_threaded or statement.is_vectorised):
            choose_exits(statement.body, lambda *_: None, False)
            statement.exit = statement.exit if has_checks(statement.body) else None
            block += [_checks_alone(statement)] if statement.exit and _lasting_stores(statement) else []
        else:
            if isinstance(statement, Loop):
                statement.exit = None
            for inner in blocks_of(statement):
                _check_first(inner)
        block.append(statement)
