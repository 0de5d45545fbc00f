"""Compiles a recursive function anew, so that it finds itself in a free variable and not under its name."""

from __future__ import annotations

import ast
import copy
from functools import lru_cache
from types import CodeType

from .hoisting import SEES_FRAME
from .liveness import assigned_in, nodes_in
from .syntax import compiled_like, syntax_of

ITSELF = "jitk_itself"


@lru_cache(maxsize=256)
def calling_itself(code: CodeType, file: str) -> CodeType | None:
    """Gives the code with a free variable in place of its own name, if that name is only ever called."""
    if not (syntax := syntax_of(code)):
        return None
    tree = copy.deepcopy(syntax.tree)
    nodes = nodes_in(tree.body)
    names = [node for node in nodes if isinstance(node, ast.Name)]
    uses = [name for name in names if name.id == code.co_name]
    callees = {node.func for node in nodes if isinstance(node, ast.Call)}
    bound = assigned_in(nodes) | {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    if code.co_name in bound or not callees.issuperset(uses) or any(name.id in SEES_FRAME for name in names):
        return None
    for name in uses:
        name.id = ITSELF
    return compiled_like(tree, syntax.imports, code, [ITSELF]).replace(co_qualname=code.co_qualname)
