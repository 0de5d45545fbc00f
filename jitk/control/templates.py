"""Comprehensions, and the builtins that go over one, as the statements that they stand for."""

from __future__ import annotations

import ast
import math
from functools import lru_cache
from typing import Any

from .liveness import Liveness

ITEMS, START = "<items>", "<start>"
BUILTINS = {"<abs>": abs, "<isinstance>": isinstance, "<int>": int}
# From 3.12 on, Python's `sum` keeps the rounding errors of floats, by Neumaier's method. It does so for no int.
_COMPENSATED = """
if isinstance(item, int): raise item
total = result + item
error += (result - total) + item if abs(result) >= abs(item) else (item - total) + result
result = total
"""
_BEST = "if result is None: result = item\nelif item {} result: result = item"
# What comes before the loops, what they do with each item, and what comes after.
_TEMPLATES: dict[Any, tuple[str, str, str]] = {
    list: ("result = []", "result.append(item)", "return result"),
    sum: ("result = start", "result = result + item", "return result"),
    math.fsum: ("result, error = 0, 0.0", _COMPENSATED, "return result + error if 0 < abs(error) < 1e999 else result"),
    any: ("", "if item: return True", "return False"),
    all: ("", "if not item: return False", "return True"),
    min: ("result = None", _BEST.format("<"), "return +result if result is None else result"),
    max: ("result = None", _BEST.format(">"), "return +result if result is None else result"),
}


def _parsed(text: str, line: int) -> list[ast.stmt]:
    body = ast.parse(text).body
    for node in (node for statement in body for node in ast.walk(statement)):
        node.lineno = line  # type: ignore[attr-defined]
        if isinstance(node, ast.Name):
            node.id = f"<{node.id}>"  # so that none of the user's names is hidden
    return body


@lru_cache(maxsize=1024)
def statements_of(
    function: Any, clauses: ast.ListComp | ast.GeneratorExp | None, line: int
) -> tuple[list[ast.stmt], Liveness]:
    """Without clauses, they go over `ITEMS`. That also holds the value of the first clause's iterable."""
    before, each, after = (_parsed(text, line) for text in _TEMPLATES[function])
    item = ast.Name("<item>", ast.Store())
    body: list[ast.stmt] = [ast.Assign([item], clauses.elt, lineno=line), *each] if clauses else each
    for number, clause in reversed(
        list(enumerate(clauses.generators if clauses else [ast.comprehension(item, item, [], 0)]))
    ):
        for test in reversed(clause.ifs):
            body = [ast.If(test, body, [], lineno=line)]
        body = [ast.For(clause.target, clause.iter if number else ast.Name(ITEMS, ast.Load()), body, [], lineno=line)]
    statements = [*before, *body, *after]
    return statements, Liveness(statements, ())
