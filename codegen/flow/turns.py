"""Says which loops of a region count their turns into its record, and how much work one turn is."""

import math

from ..graph import ops
from .ir import Block, Call, Loop, Statement, blocks_of, has_kernels, reached, uses, walk

_PER_CALL = 40  # of NumPy, for an array operation or a draw
_UNPOLLED_COUNT = 64
COST_OF_TURN = 50


def most_iterations(loop: Loop) -> float:
    count = loop.count
    if count and count.op is ops.MINIMUM:
        count = count.operands[1]
    return count.value if count and count.op is ops.CONST else math.inf


def is_polled(loop: Loop) -> bool:
    """Says whether a loop's turns are counted, so that it can look for an interrupt now and then."""
    return most_iterations(loop) > _UNPOLLED_COUNT or has_kernels(loop.body) or any(map(is_slow_call, walk(loop.body)))


def is_slow_call(statement: Statement) -> bool:
    """Says whether the statement is a call that takes as long as many turns, and so is counted as that many."""
    return isinstance(statement, Call) and statement.cost >= _UNPOLLED_COUNT * COST_OF_TURN


def operations_per_turn(loops: list[Loop]) -> int | None:
    """Counts Python's operations in the longest turn of these loops. Gives None if the record counts no turns."""
    if any(loop.is_threaded or loop.is_vectorised or has_kernels(loop.body) for loop in loops):
        return None
    return max((_operations(loop.body) for loop in loops if is_polled(loop)), default=None)


def _operations(block: Block) -> int:
    total = len(block) + sum(bool(node.operands) for node in reached([x for step in block for x in uses(step)]))
    for statement in block:
        if isinstance(statement, Call) or (isinstance(statement, Loop) and not statement.is_users):
            total += _PER_CALL
        elif not isinstance(statement, Loop):
            total += sum(map(_operations, blocks_of(statement)))
        elif not is_polled(statement):
            total += statement.extent * _operations(statement.body)
    return total
