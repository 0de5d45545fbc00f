"""Spells out comprehensions, builtins such as `sum`, and some functions of `math`, as plain statements."""

from __future__ import annotations

import ast
import math
import operator
from functools import lru_cache
from typing import Any

from .liveness import Liveness
from .snippets import parsed

ITEMS, START = "<items>", "<start>"
BUILTINS = {"<abs>": abs, "<isinstance>": isinstance, "<int>": int}
BUILTINS |= {
    f"<{f.__name__}>": f for f in (range, len, min, max, float, operator.index, math.gcd, math.hypot, math.isinf)
}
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
    iter: ("", "yield item", ""),
    list: ("result = []", "result.append(item)", "return result"),
    dict: ("", "start[item[0]] = item[1]", "return start"),
    enumerate: ("", "start[position] = item", ""),  # `start` stands for rows, and the items are numbered
    sum: ("result = start", "result = result + item", "return result"),
    math.fsum: ("result, error = 0, 0.0", _COMPENSATED, "return result + error if 0 < abs(error) < 1e999 else result"),
    any: ("", "if item: return True", "return False"),
    all: ("", "if not item: return False", "return True"),
    min: ("result = None", _BEST.format("<"), "return +result if result is None else result"),
    max: ("result = None", _BEST.format(">"), "return +result if result is None else result"),
}


# By the function and its count of arguments, which are `a`, `b` and `c`. `raise a` leaves the case to Python.
_FORMULAS = {
    (math.factorial, 1): """
result, n = 1, index(a)
if n < 0: raise a
for k in range(2, n + 1): result *= k
return result
""",
    (math.comb, 2): """
result, n, chosen = 1, index(a), index(b)
if n < 0 or chosen < 0: raise a
if chosen > n: return 0
for k in range(min(chosen, n - chosen)): result = result * (n - k) // (k + 1)
return result
""",
    (math.lcm, 2): "return abs(index(a) // gcd(a, b) * index(b)) if a and b else 0",
    (math.hypot, 3): "return hypot(hypot(a, b), c)",
    (math.isclose, 2): """
x, y = float(a), float(b)
return x == y or not (isinf(x) or isinf(y)) and abs(x - y) <= 1e-9 * max(abs(x), abs(y))
""",
    (pow, 3): """
if not (isinstance(a, int) and isinstance(b, int) and isinstance(c, int)) or b < 0 or c < 1: raise a
result, base, rest = 1 % c, a % c, b
while rest:
    if rest & 1: result = result * base % c
    base, rest = base * base % c, rest >> 1
return result
""",
    (int.bit_length, 1): """
result, rest = 0, abs(a)
while rest: result, rest = result + 1, rest >> 1
return result
""",
    (int.bit_count, 1): """
result, rest = 0, abs(a)
while rest: result, rest = result + 1, rest & (rest - 1)
return result
""",
}


def has_formula(function: Any, count: int) -> bool:
    return (function, count) in _FORMULAS


@lru_cache(maxsize=1024)
def formula_of(function: Any, count: int, line: int) -> tuple[list[ast.stmt], Liveness]:
    statements = parsed(_FORMULAS[function, count], line, None)
    return statements, Liveness(statements, ())


@lru_cache(maxsize=1024)
def statements_of(
    function: Any, clauses: ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp | None, line: int
) -> tuple[list[ast.stmt], Liveness]:
    """Gives the statements of a builtin. They go over `ITEMS`, which is its argument or the first iterable."""
    before, body, after = (parsed(text, line, None) for text in _TEMPLATES[function])
    item = ast.Name("<item>", ast.Store())
    if isinstance(clauses, ast.DictComp):
        body = parsed("item = key, value\neach", line, None, key=clauses.key, value=clauses.value, each=body)
    elif clauses:
        body = parsed("item = element\neach", line, None, element=clauses.elt, each=body)
    generators = clauses.generators if clauses else [ast.comprehension(item, item, [], 0)]
    for clause in reversed(generators):
        for test in reversed(clause.ifs):
            body = parsed("if test: body", line, test=test, body=body)
        items = ast.Name(ITEMS, ast.Load()) if clause is generators[0] else clause.iter
        head = "for position, target" if function is enumerate else "for target"
        body = parsed(f"{head} in items: body", line, ["position"], target=clause.target, items=items, body=body)
    statements = [*before, *body, *after]
    return statements, Liveness(statements, ())
