"""Does element-wise work and sums in the order in which their operands lie in memory.

    before: reduce(exp(transpose(x)), axis 1)           after: reduce(exp(x), axis 0)

A loop over columns is raised to the form on the left. Its temporaries would be stored transposed, and the passes that
look for rows and columns would not find them.
"""

from ..graph import ops
from ..graph.nodes import Graph, Node
from ..graph.sizes import hint
from ..graph.strided import Strided


def _order_of(operands: tuple[Node, ...]) -> tuple[int, ...] | None:
    """Gives the order of axes in memory that all operands without repeats share, unless that is the usual one."""
    orders = set()
    for operand in (operand for operand in operands if operand.shape):
        view: Strided = operand.params[0] if operand.op is ops.VIEW else Strided.dense(operand.shape)
        strides = tuple(map(hint, view.strides))
        if 0 not in strides:
            orders.add(view._replace(strides=strides).memory_order())
    order = orders.pop() if len(orders) == 1 else None
    return order if order and list(order) != sorted(order) else None


def follow_memory_order(graph: Graph) -> Graph:
    if not any(node.op is ops.VIEW and _order_of((node,)) for node in graph.nodes):
        return graph

    def build(new: Graph, node: Node, operands: tuple[Node, ...]) -> Node:
        is_movable = node.op is ops.REDUCE or (node.op.is_elementwise and not node.op.only_moves)
        if not (is_movable and (order := _order_of(operands))):
            return new.view(operands[0], *node.params) if node.op is ops.VIEW else new.rebuild(node, operands)
        turned = [new.transpose(operand, order) if operand.shape else operand for operand in operands]
        if node.op is ops.REDUCE:
            fold, axes = node.params
            made, order = (
                new.reduce(fold, turned[0], [order.index(x) for x in axes]),
                tuple(x for x in order if x not in axes),
            )
        else:
            made = new.apply(node.op, *turned, dtype=node.dtype)
        return new.transpose(made, [order.index(axis) for axis in sorted(order)])

    return graph.rewritten(build)
