"""Tells a loop that goes over elements from one whose steps work on whole arrays, though it could not be traced."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator
from math import prod

from ..codegen.graph.sizes import at_hints
from ..numpy_api.operands import is_array
from .frames import Variables
from .liveness import assigned_in, read_in
from .scalars import kind_of

FEW_ELEMENTS = 16
_NO_WORK = ("dtype", "ndim", "shape", "size")
_FOR_NUMBERS = ("cmath", "math", "random")
_ITERATORS = ("enumerate", "reversed", "zip")


def is_over_elements(statement: ast.stmt, variables: Variables, has_read_elements: bool, refused_at: int) -> bool:
    """Judges a loop whose trace met no large array before it was refused at this line. The rest goes by its text."""
    uses = list(_uses(statement, variables))
    if any(size > FEW_ELEMENTS and line >= refused_at for line, size, _ in uses):
        return False
    is_indexed = has_read_elements or any(is_picked and size <= FEW_ELEMENTS for _, size, is_picked in uses)
    return is_indexed or _has_only_numbers(statement, variables)


def _has_only_numbers(statement: ast.stmt, variables: Variables) -> bool:
    """Says whether it does arithmetic, and names nothing that could hold or make an array."""
    read = read_in([statement]) - {*_FOR_NUMBERS, *vars(builtins)}
    known = {name for name in read if kind_of(variables.get(name))} | (assigned_in([statement]) - variables.keys())
    return read <= known and any(isinstance(node, ast.BinOp) for node in ast.walk(statement))


def _uses(statement: ast.stmt, variables: Variables) -> Iterator[tuple[int, int, bool]]:
    """Yields the line of each use of an array, the most elements that it takes, and whether it reads them by index."""
    parents = {child: node for node in ast.walk(statement) for child in ast.iter_child_nodes(node)}
    for node, parent in parents.items():
        if isinstance(node, ast.Name) and is_array(array := variables.get(node.id, 0)) and array.ndim:
            if getattr(parent, "attr", "") in _NO_WORK or _callee(parent) == "len":
                continue
            axes = _axes_taken(node, parents)
            is_read = isinstance(getattr(parent, "ctx", ast.Load()), ast.Load)
            yield node.lineno, prod(at_hints(array.layout.shape)[axes:]), bool(axes) and is_read


def _axes_taken(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> int:
    """Counts the leading axes that indices, or a loop over the value, take away from it."""
    parent = parents.get(node)
    if isinstance(parent, ast.Subscript) and parent.value is node:
        entries = parent.slice.elts if isinstance(parent.slice, ast.Tuple) else [parent.slice]
        count = next((at for at, x in enumerate(entries) if isinstance(x, ast.Slice)), len(entries))
        return count + (_axes_taken(parent, parents) if count == len(entries) else 0)
    if parent and _callee(parent) in _ITERATORS:
        return _axes_taken(parent, parents)
    return int(isinstance(parent, ast.For | ast.comprehension) and parent.iter is node)


def _callee(node: ast.AST) -> str:
    return getattr(getattr(node, "func", None), "id", "")
