"""Finds what others can see of a region's work. A failed check before all of that is a miss, and any later one
leaves by its side exit.
"""

from collections.abc import Callable

from .ir import Block, Call, Check, Emit, Invoke, Loop, Routine, SideExit, Statement, blocks_of, walk, written_by


def is_effect(statement: Statement) -> bool:
    """Says whether others can see what the statement itself does."""
    if isinstance(statement, Invoke):
        return any(map(is_effect, statement.routine.statements()))
    is_write_seen = any(root.is_seen for memory in written_by(statement) for root in memory.pointees())
    return is_write_seen or (isinstance(statement, Call | Emit) and statement.is_seen)


def choose_exits(block: Block, choice: Callable[[Check | Loop | Invoke, bool], SideExit | None], is_late: bool) -> bool:
    """Gives each check and loop the exit of this choice, which is told whether an effect may have come before.

    The result says the same of what follows the block.
    """
    for position, statement in enumerate(block):
        if isinstance(statement, Routine):
            choose_exits(statement.body, choice, is_late or any(map(is_effect, walk(block))))
            continue
        if isinstance(statement, Loop):
            is_late = is_late or any(map(is_effect, walk(statement.body)))
            statement.exit = choice(statement, is_late)
        elif isinstance(statement, Check | Invoke):
            is_late = is_late or is_effect(statement)
            block[position] = statement._replace(exit=choice(statement, is_late))
        inner = [choose_exits(own, choice, is_late) for own in blocks_of(statement)]
        is_late = is_late or is_effect(statement) or any(inner)
    return is_late


def has_checks(block: Block) -> bool:
    """Says whether the block may fail. Any routine may, since it tests how deep it is."""
    return any(isinstance(s, Invoke) or (isinstance(s, Check) and not s.is_optional) for s in walk(block))
