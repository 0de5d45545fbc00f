"""Verifies graphs. Sizes are taken at their hints, so that verifying leaves no guard."""

from jitk.codegen.graph import ops
from jitk.codegen.graph.dtypes import BOOL, INT64
from jitk.codegen.graph.sizes import at_hints
from jitk.codegen.graph.strided import Strided


class Malformed(Exception):
    """The IR breaks one of its rules."""


def require(holds, rule):
    if not holds:
        raise Malformed(rule)


def verify_graph(graph, fixed=at_hints):
    overwritten = set()
    require(all(is_in(graph, node) for node in graph.results + graph.effects), "results and effects are its own nodes")
    for node in graph.live_nodes():
        require(not node.op.is_access and node.op not in (ops.LOCAL, ops.MEMORY, ops.SIZE), f"no {node.op} in a graph")
        verify_node(graph, node, fixed)
        if node.op.overwrites:
            require(node.operands[0] not in overwritten, f"the operand of node {node.time} is overwritten only once")
            overwritten.add(node.operands[0])


def is_in(graph, node):
    return node.time < len(graph.nodes) and graph.nodes[node.time] is node


def verify_node(graph, node, fixed):
    """`fixed` gives numbers for a tuple of sizes; None for those that change within a call."""
    try:
        require(is_in(graph, node), "it belongs to the graph")
        for operand in node.operands:
            require(operand.time < node.time and is_in(graph, operand), "its operands come before it in the graph")
        require(node.op.arity in (None, len(node.operands)), "it has as many operands as its primitive takes")
        if node.operands:
            _verify_dtypes(node)
            _verify_shapes(node, fixed)
    except Malformed as error:
        operands = ", ".join(f"{x.dtype}{list(x.shape)}" for x in node.operands)
        raise Malformed(f"{node.dtype}{list(node.shape)} = {node.op}({operands}; {node.params}): {error}") from None


def _verify_dtypes(node):
    op, dtypes = node.op, [operand.dtype for operand in node.operands]
    if op is ops.WHERE:
        require(dtypes.pop(0) == BOOL, "its condition is a truth")
    elif op is ops.GATHER or (op in (ops.UPDATE, ops.GEMM) and len(dtypes) == 3):
        require(dtypes.pop().kind in "iu", "its positions are integers")
    elif op is ops.SLOPED:
        del dtypes[1:]
    require(dtypes.count(dtypes[0]) == len(dtypes), "its operands have one dtype")
    require(
        dtypes[0].kind in op.kinds,
        "its primitive takes that kind of dtype",
    )
    if op is ops.BITCAST:
        require(node.dtype.itemsize == dtypes[0].itemsize, "it keeps the size of an element")
    elif op is not ops.CAST:
        require(node.dtype == (BOOL if op.compares else INT64 if op is ops.TOPK else dtypes[0]), "its dtype follows")


def _verify_shapes(node, fixed):
    if node.op.is_elementwise and all(operand.shape is node.shape for operand in node.operands):
        return
    if (found := fixed((node.shape, node.params, *(operand.shape for operand in node.operands)))) is None:
        return
    op, (shape, params, first, *others) = node.op, found
    if op.is_elementwise or op in ops.ONLY_IN_REGIONS:
        require({first, *others} - {()} == {shape} - {()}, "its operands have its shape, or none")
    elif op is ops.VIEW or op is ops.GATHER:
        require(shape == params[0].shape, "it has the shape of its map")
        require(others[0] in (shape, ()) if others else is_within(params[0], first), "its positions fit")
    elif op is ops.UPDATE:
        require(shape == first and set(others) <= {params[0].shape, ()}, "its shapes agree")
        require(len(others) == 2 or is_within(params[0], first), "it writes within its base")
    elif op is ops.STACK:
        (axis,) = params
        require(set(others) <= {first} and shape == (*first[:axis], 1 + len(others), *first[axis:]), "its shapes agree")
    elif op is ops.REDUCE or op is ops.ORDERED_SUM:
        require(set(others) <= {shape}, "it has a start for each total")
        require(all(0 <= axis < len(first) for axis in params[1]), "its operand has those axes")
        require(shape == tuple(n for axis, n in enumerate(first) if axis not in params[1]), "it keeps the other axes")
    elif op is ops.GEMM:
        second = others[0]
        require(first[:-2] == second[:-2] and first[-1] == second[-2], "its factors fit together")
        require(shape == (*first[:-1], second[-1]), "it has the shape of their product")
    elif op is ops.TOPK:
        require(shape == (*first[:-1], params[0].k, 2) and params[0].k <= first[-1], "it has k pairs for each row")
    else:
        require(shape == first, "it has the shape of its operand")


def is_within(view, shape):
    low, high = view.bounds()
    return not view.size or (low >= 0 and high < Strided.dense(shape).size)
