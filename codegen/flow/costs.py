"""Estimates what statements cost. This one estimate decides which loops get threads, lanes and second versions.

The unit is that of a primitive's `cost`: about one simple instruction.
"""

import math
from collections.abc import Callable
from typing import Any

from ..graph import ops
from ..graph.dtypes import INT64
from ..graph.nodes import Node
from ..graph.sizes import hint
from .ir import (
    Allocate,
    Block,
    Call,
    Check,
    If,
    Invoke,
    Kernels,
    Load,
    Loop,
    Move,
    New,
    Statement,
    Store,
    blocks_of,
    is_opaque,
    memories,
    operands_of,
    reached,
)
from .variation import Variation

WORTH_SHARING = 40_000  # a loop that costs less is over before the pool's threads have joined in
_MASKING = 1.4  # both arms of a branch run, and their results are blended
_RAGGED = 2.5  # lanes wait for the longest of their inner loops
_LANE_BY_LANE, _GATHERING = 1.5, 3  # for each lane: with a known step between elements, and without
_WIDE_PRODUCT = 8  # for each lane
_CALLS: dict[type, int] = {Invoke: 10_000, New: 20}  # a routine may go on for long
# No CPU has these for vectors.
_SCALAR_ONLY = (ops.FLOOR_DIVIDE, ops.REMAINDER, ops.GCD, ops.OVERFLOWS[ops.MULTIPLY], *ops.FROM_C_LIBRARY)


def cost_of(block: Block, of_loop: Callable[[Loop], Any], with_calls: bool = True) -> Any:
    """Gives the cost of running a block once. `of_loop` gives that of each loop in it, as a number or as a size."""
    total = sum(node.op.cost for node in _computed_in(block))
    for statement in block:
        if isinstance(statement, Loop):
            total += 1 + of_loop(statement)
        else:
            own = 1 + statement.work if isinstance(statement, Kernels) else _CALLS.get(type(statement), 1)
            own = statement.cost if isinstance(statement, Call) and with_calls else own
            total += own + sum(cost_of(inner, of_loop, with_calls) for inner in blocks_of(statement))
    return total


def size_of(block: Block) -> int:
    """Gives the cost of a block whose loops all run once, which is a measure of its C."""
    return hint(cost_of(block, lambda loop: size_of(loop.body)))


def suits_lanes(statement: Statement) -> bool:
    """Says whether each lane can do the statement for itself."""
    has_one_pointer = isinstance(statement, Move) and statement.pointers
    is_list = isinstance(statement, Allocate) and statement.keeps_contents
    is_scattered = any(memory.is_heap or memory.has_pieces for memory in memories(statement))
    return not (has_one_pointer or is_list or is_scattered or is_opaque(statement) or isinstance(statement, Call))


def cost_in_lanes(block: Block, variation: Variation, lanes: int, count_of: Callable[[Loop], int]) -> float:
    """Gives the cost of running a block once for a whole vector of iterations."""

    def of_value(node: Node) -> float:
        if variation.varies(node) and node.op in _SCALAR_ONLY and node.dtype.kind != "f":
            return node.op.cost * lanes * _LANE_BY_LANE
        is_wide_product = node.op is ops.MULTIPLY and node.dtype == INT64 and not variation.step(node)
        if is_wide_product and all(operand.op is not ops.CONST for operand in node.operands):
            return _WIDE_PRODUCT * lanes  # with its test for an overflow
        return node.op.cost * (4 if node.op.cost in range(10, 20) else 1)  # a divider takes longer over a vector

    def of_statement(statement: Statement) -> float:
        cost = 1 + sum(cost_in_lanes(inner, variation, lanes, count_of) for inner in blocks_of(statement))
        varies = any(map(variation.varies, operands_of(statement)))
        if isinstance(statement, Load | Store) and variation.varies(statement.access.position):
            step = variation.step_in_memory(statement)
            return 1 if step and step.value == 1 else lanes * (_LANE_BY_LANE if step else _GATHERING)
        if isinstance(statement, Loop):
            is_ragged = statement.count and variation.varies(statement.count)
            return cost * count_of(statement) * (_RAGGED if is_ragged else 1)
        if isinstance(statement, Allocate) and varies:
            return math.inf
        return cost * (_MASKING if varies and isinstance(statement, If | Check) else 1)

    return sum(map(of_value, _computed_in(block))) + sum(map(of_statement, block))


def _computed_in(block: Block) -> list[Node]:
    return [node for node in reached([x for statement in block for x in operands_of(statement)]) if node.operands]
