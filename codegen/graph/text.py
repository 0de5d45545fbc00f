"""Prints a graph, one node a line."""

from collections.abc import Callable

from . import ops
from .dtypes import short_name
from .nodes import Graph, Node
from .sizes import Size, mapped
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
        lines.append(format_node(names[node], node, [names[operand] for operand in node.operands]))
    return "\n".join([*lines, f"return {', '.join(names[node] for node in graph.results)}".rstrip(), ""])


def format_node(name: str, node: Node, operands: list[str], spell: Callable[[Size], object] = lambda size: size) -> str:
    """Gives the node's line. `spell` gives what is printed in the place of a size."""
    is_identity = node.op.is_unique or node.op is ops.VARIABLE
    params = () if is_identity else node.params[:1] if node.op is ops.INPUT else node.params
    arguments = operands + [format_param(param) for param in mapped(spell, params) if param is not None]
    kind = f"{short_name(node.dtype)}[{','.join(map(str, mapped(spell, node.shape)))}]"
    return f"{name}: {kind} = {node.op}({', '.join(arguments)})"


def format_param(param: object) -> str:
    return f"strides={param.strides}, offset={param.offset}" if isinstance(param, Strided) else str(param)
