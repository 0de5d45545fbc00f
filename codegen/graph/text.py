"""Prints a graph, one node a line."""

from . import ops
from .dtypes import short_name
from .nodes import Graph, Node
from .strided import Strided


def format_graph(graph: Graph) -> str:
    names: dict[Node, str] = {}
    lines: list[str] = []
    origin = None
    for node in graph.live_nodes():
        if node.op is ops.CONST:
            names[node] = str(node.value)
            continue
        given = graph.names.get((node.op, node.params[0])) if node.op in (ops.INPUT, ops.PARAM) else None
        if not given and node.origin not in (None, origin) and (origin := node.origin):
            lines.append(f"# line {origin.line}: {origin.text}")
        names[node] = given or f"%{len(names)}"
        params = (
            () if node.op.is_unique or node.op is ops.VARIABLE else node.params[: 1 if node.op is ops.INPUT else None]
        )
        arguments = [names[operand] for operand in node.operands] + [_param(p) for p in params if p is not None]
        kind = f"{short_name(node.dtype)}[{','.join(map(str, node.shape))}]"
        lines.append(f"{names[node]}: {kind} = {node.op}({', '.join(arguments)})")
    return "\n".join([*lines, f"return {', '.join(names[node] for node in graph.results)}".rstrip(), ""])


def _param(param: object) -> str:
    return f"strides={param.strides}, offset={param.offset}" if isinstance(param, Strided) else str(param)
