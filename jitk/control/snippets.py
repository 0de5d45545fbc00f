"""Parses the short pieces of Python that jitk adds to a user's function, or runs in place of a builtin."""

import ast
from collections.abc import Collection
from typing import Any

from ..runtime import internals


def parsed(text: str, line: int, hidden: Collection[str] | None = (), /, **parts: Any) -> list[Any]:
    """Gives the statements of the text, all on this line of the user's.

    A name among `parts` gives way to that name, expression or list of statements. A `hidden` one, or with None each
    other one, is put in angle brackets, so that it hides none of the user's.
    """

    class Filler(ast.NodeTransformer):
        def visit_Expr(self, node: ast.Expr) -> Any:
            if type(block := parts.get(getattr(node.value, "id", ""))) is list:
                return block or ast.copy_location(ast.Pass(), node)
            return self.generic_visit(node)

        def visit_Name(self, node: ast.Name) -> Any:
            if isinstance(part := parts.get(node.id), ast.AST):
                return part
            node.id = part or (f"<{node.id}>" if hidden is None or node.id in hidden else node.id)
            return node

    module = internals.parse(text)
    for node in (node for node in ast.walk(module) if hasattr(node, "lineno")):
        vars(node).update(lineno=line, end_lineno=line, col_offset=-1, end_col_offset=-1)
    return Filler().visit(module).body  # type: ignore[no-any-return]
