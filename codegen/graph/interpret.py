"""Runs a graph with NumPy. That checks the passes, folds constants, and runs what is too small to compile."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import ops
from .meanings import Array
from .nodes import Graph, Node


class CheckFailed(Exception):
    def __init__(self, number: int, witness: int) -> None:
        self.number = number
        self.witness = witness


def interpret(graph: Graph, inputs: Sequence[Array], params: Sequence[Any] = ()) -> list[Array]:
    """Runs the graph and gives its results. Each input is the flat memory of its slot, and is updated in place."""
    nodes = graph.live_nodes()
    last_use = {operand: node for node in nodes for operand in node.operands} | dict.fromkeys(graph.results)
    values: dict[Node, Array] = {}
    for node in nodes:
        operands = [values[operand] for operand in node.operands]
        if node.op is ops.INPUT:
            values[node] = inputs[node.params[0]].reshape(node.shape)
        elif node.op is ops.PARAM:
            values[node] = np.asarray(params[node.params[0]], node.dtype)
        elif node.op is ops.CHECK:
            if operands[0]:
                raise CheckFailed(node.params[0], int(operands[0].astype(np.int64)))
        else:
            if node.op.overwrites and last_use[node.operands[0]] is not node:
                values[node.operands[0]] = operands[0].copy()
            values[node] = evaluate(node, operands)
        for operand in node.operands:
            if last_use[operand] is node:
                values.pop(operand, None)
    return [values[node] for node in graph.results]


def evaluate(node: Node, operands: Sequence[Array]) -> Array:
    """Gives the node's value, in C order. An update overwrites its first operand."""
    with np.errstate(all="ignore"):
        result = node.op.compute(node, *operands)
        return np.asarray(result, node.dtype, order="C")
