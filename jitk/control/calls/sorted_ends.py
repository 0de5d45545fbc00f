"""Sorts only one end of a long vector where the source shows that no more is used, as in `np.argsort(d)[:k]`.

The sort then gives a value that stands for the sorted vector, and the work is done when that is indexed.
"""

from __future__ import annotations

import ast
import operator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...codegen.graph.sizes import larger, smaller
from ...codegen.graph.strided import Strided
from ...lib import sorting
from ...numpy_api.views import window_on
from .. import subscripts
from ..composites import Composite, Recipe
from ..meanings import Tracer, means
from ..scalars import is_integer, size_of
from ..syntax import syntax_of
from .array_calls import run

_REVERSAL = ast.dump(ast.parse("x[::-1]", mode="eval").body.slice)  # type: ignore[attr-defined]
_REPEATED = (ast.Lambda, ast.comprehension, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(frozen=True)
class _PutOff(Recipe):
    """Makes a sorted vector of its one part, which is a copy of the keys."""

    gives_positions: bool
    is_stable: bool
    awaits_reversal: bool  # its next index is `[::-1]`, and another comes after that
    is_reversed: bool = False

    def real(self, *parts: Any) -> Any:
        found = (np.argsort if self.gives_positions else np.sort)(parts[0], stable=self.is_stable)
        return found[::-1] if self.is_reversed else found


def _only_use(expression: ast.expr, body: list[ast.stmt], parents: dict[ast.AST, ast.AST]) -> ast.AST | None:
    """Gives the expression; or if it is assigned to a variable that the next statement alone reads, and once, that."""
    if not isinstance(statement := parents.get(expression), ast.Assign):
        return expression
    if len(statement.targets) != 1 or not isinstance(target := statement.targets[0], ast.Name):
        return None
    others = [node for node in parents if isinstance(node, ast.Name) and node.id == target.id and node is not target]
    block = getattr(parents[statement], "body", []) if statement in parents else body
    following = block[block.index(statement) + 1 :] if statement in block else []
    if len(others) != 1 or not following or not isinstance(following[0], ast.Assign | ast.AugAssign | ast.Return):
        return None
    inside = list(ast.walk(following[0]))
    return others[0] if others[0] in inside and not any(isinstance(node, _REPEATED) for node in inside) else None


def _indices_of_result(tracer: Any) -> list[ast.expr]:
    """Gives the indices that the source applies in turn to the result of the present call, if that is its only use."""
    frame = tracer.interpreter.frame
    callee = getattr(frame.calling, "func", None)
    if getattr(callee, "attr", getattr(callee, "id", None)) not in ("sort", "argsort"):
        return []  # the sort is a step of another function
    body = syntax.body if (syntax := syntax_of(frame.code)) else []
    parents = {child: node for root in body for node in ast.walk(root) for child in ast.iter_child_nodes(node)}
    node, indices = _only_use(frame.calling, body, parents), []
    if isinstance(node, ast.Name) and node.id not in frame.code.co_varnames:
        return []  # another function may read it
    while node and isinstance(parent := parents.get(node), ast.Subscript) and parent.value is node:
        if not isinstance(parent.ctx, ast.Load):
            break
        indices.append(parent.slice)
        node = parent
    return indices


def put_off(tracer: Tracer, vector: Any, gives_positions: bool, is_stable: bool) -> Any:
    """Gives what stands for the sorted vector or its order if that is only to be indexed, and otherwise None."""
    indices = _indices_of_result(tracer)
    is_reversal = bool(indices) and ast.dump(indices[0]) == _REVERSAL
    if len(indices) <= is_reversal:
        return None
    return _PutOff(np.ndarray, gives_positions, is_stable, is_reversal).traced(tracer.region, [vector.copy()])


@means(operator.getitem)
def _get_item(tracer: Tracer, container: Any, key: Any) -> Any:
    if type(container) is not Composite or type(recipe := container.recipe) is not _PutOff:
        return NotImplemented
    region, (keys,) = tracer.region, container.parts
    if recipe.awaits_reversal:
        return replace(recipe, awaits_reversal=False, is_reversed=True).traced(region, [keys])
    length, sign = keys.layout.size, -1 if recipe.is_reversed else 1
    is_part = is_integer(key) or (
        type(key) is slice and type(key.step) in (int, type(None)) and subscripts.is_basic(key)
    )
    if not is_part:
        whole = run(tracer, sorting.order_of if recipe.gives_positions else sorting.sorted_copy, keys, recipe.is_stable)
        return tracer.get_item(tracer.get_item(whole, slice(None, None, sign)), key)
    if type(key) is slice:
        start, count, step = subscripts.sliced(region, key, length)
    else:
        start, count, step = subscripts.on_axis(region, key, length, 0)[0], 1, 1
    start, step = length - 1 - start if recipe.is_reversed else start, sign * step
    last = start + (count - 1) * step
    ranks = [region.integer(rank) for rank in (smaller(start, last), larger(start, last) + 1)]
    end, first_rank = run(tracer, sorting.sorted_end, keys, *ranks, recipe.gives_positions, recipe.is_stable)
    (stride,), offset = end.layout.strides, start - size_of(region, first_rank)
    part = window_on(end, Strided((count,), (step * stride,), end.layout.offset + offset * stride))
    return part if type(key) is slice else tracer.get_item(part, 0)
