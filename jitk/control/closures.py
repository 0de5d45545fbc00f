"""Turns an inner function into one that is given its closure, so that one dispatcher serves each that is made.

    def step(i):                  def step(x, rate, /, i):
        x[i] *= rate       =>         x.cell_contents[i] *= rate.cell_contents

It takes the cells and not their values, so that it still sees, and makes, assignments to the shared variables.
"""

from __future__ import annotations

import ast
import copy
from types import FunctionType
from typing import Any

from .liveness import SCOPES, assigned_in, nodes_in
from .syntax import compiled_with_syntax, syntax_of


class _ThroughCells(ast.NodeTransformer):
    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id not in self.names:
            return node
        cell = ast.copy_location(ast.Name(node.id, ast.Load()), node)
        return ast.copy_location(ast.Attribute(cell, "cell_contents", node.ctx), node)

    def visit_Nonlocal(self, node: ast.Nonlocal) -> ast.stmt:
        return ast.copy_location(ast.Pass(), node)


def lifted(function: FunctionType) -> FunctionType | None:
    """Gives the function with the cells of its closure as its first parameters; None if its source forbids that."""
    names = function.__code__.co_freevars
    if not (syntax := syntax_of(function.__code__)) or "__class__" in names:
        return None
    scopes = [x for x in nodes_in(syntax.body) if isinstance(x, (*SCOPES, ast.comprehension, ast.NamedExpr))]
    inside = nodes_in(scopes)
    bound = assigned_in(scopes).union(getattr(x, "arg", None) or getattr(x, "name", "") for x in inside)
    if not bound.isdisjoint(names) or any(isinstance(node, ast.Nonlocal) for node in inside):
        return None  # an inner scope has a variable of the same name
    tree: Any = copy.deepcopy(syntax.tree)
    tree.body = [_ThroughCells(names).visit(statement) for statement in tree.body]
    tree.args.posonlyargs[:0] = [ast.copy_location(ast.arg(name), tree) for name in names]
    made = FunctionType(compiled_with_syntax(tree, syntax), function.__globals__, None, function.__defaults__)
    made.__kwdefaults__ = function.__kwdefaults__
    return made


def is_twin(first: FunctionType, second: FunctionType) -> bool:
    """Says whether two functions of the same code differ in nothing but their closures."""
    ours, theirs = ([*(x.__defaults__ or ()), *(x.__kwdefaults__ or {}).values()] for x in (first, second))
    has_same_defaults = len(ours) == len(theirs) and all(a is b for a, b in zip(ours, theirs, strict=True))
    return first.__globals__ is second.__globals__ and has_same_defaults
