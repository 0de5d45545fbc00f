"""Keeps the columns of a narrow array apart while it is filled in, so that each can stay in registers.

    before: out = empty((n, 2)); out[:, 0] = x; out[:, 1] = y
    after:  out = stack([x, y], axis 1)

`np.cross`, `concatenate` and `out[:, 0] = ...` on points, colours or quaternions then fuse into one kernel.
"""

from ..graph import ops
from ..graph.nodes import Graph, Node, is_tiny, viewed
from ..graph.sizes import is_same
from ..graph.strided import Strided


def stack_columns(graph: Graph) -> Graph:
    if not any(map(_is_narrow_update, graph.nodes)):
        return graph

    def build(new: Graph, node: Node, operands: tuple[Node, ...]) -> Node | None:
        return _restacked(new, node.params[0], *operands) if _is_narrow_update(node) else None

    return graph.rewritten(build)


def _is_narrow_update(node: Node) -> bool:
    is_plain = node.op is ops.UPDATE and len(node.operands) == 2 and len(node.shape) > 1
    return is_plain and type(node.shape[-1]) is int and is_tiny(node.shape[-1])


def _restacked(graph: Graph, written: Strided, base: Node, value: Node) -> Node | None:
    """Gives the array after the update, if that writes whole columns of one that is not in memory yet."""
    source, axis = base.operands[0] if base.op is ops.FRESH else base, len(base.shape) - 1
    is_stack = source.op is ops.STACK and source.params == (axis,)
    if not (is_stack or source.op is ops.EMPTY or not viewed(source)[0].shape):
        return None
    rows, width = Strided.dense(base.shape).take_axes(range(axis)), base.shape[-1]
    own = written.take_axes(range(min(axis, len(written.shape))))
    (count, *others), (step, *_) = written.shape[axis:] or (1,), written.strides[axis:] or (0,)
    if others or not all(type(x) is int for x in (count, step, written.offset)) or not is_same(own[:2], rows[:2]):
        return None
    source = graph.broadcast(graph.const(0, base.dtype), base.shape) if source.op is ops.EMPTY else source
    columns = [graph.view(source, rows._replace(offset=column)) for column in range(width)]
    given = Strided.dense(written.shape).take_axes(range(axis))
    for number in range(count):
        column = graph.view(graph.broadcast(value, written.shape), given._replace(offset=number))
        columns[written.offset + number * step] = column
    return graph.stack(columns, axis)
