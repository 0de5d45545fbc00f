"""Finds, from a function's source, what else can see the variables and the containers that a region is given."""

from __future__ import annotations

import ast

from .liveness import Names, read_later, statements_in
from .syntax import Site

_NEW = (ast.List, ast.ListComp, ast.BinOp, ast.Dict, ast.DictComp)


def _given_new(target: ast.expr, value: ast.expr) -> list[ast.expr]:
    """Gives the parts of an assignment's target that get a value which nothing else refers to."""
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and len(target.elts) == len(value.elts):
        return [name for pair in zip(target.elts, value.elts, strict=True) for name in _given_new(*pair)]
    return [target] if isinstance(value, _NEW) else []


def is_private(site: Site, name: str) -> bool:
    """Says whether the variable is the only way to its container: it gets only new ones, and passes none on."""
    arguments = site.function.tree.args
    if name in site.function.captured or any(name == x.arg for x in ast.walk(arguments) if isinstance(x, ast.arg)):
        return False
    last = site.parts[0].lineno if site.tail is not None else site.function.tree.end_lineno or 0
    inside = set(ast.walk(site.statement))
    nodes = [node for statement in site.function.body for node in ast.walk(statement)]
    assignments = (node for node in nodes if isinstance(node, ast.Assign) and len(node.targets) == 1)
    made = {name for node in assignments for name in _given_new(node.targets[0], node.value)}
    for parent in nodes:
        for child in ast.iter_child_nodes(parent):
            if not isinstance(child, ast.Name) or child.id != name or child in inside or child.lineno > last:
                continue
            if child not in made and not isinstance(parent, ast.Attribute | ast.Subscript | ast.Return):
                return False
    return True


def seen_by_others(site: Site) -> Names:
    """Gives the variables that are shared with the inner functions which may be made before the region."""
    body = site.function.body
    if not site.function.captured:
        return Names()
    last = next(at for at, statement in enumerate(body) if site.parts[0] in statements_in([statement]))
    return read_later(body[: last + (site.tail is None)]) & site.function.captured
