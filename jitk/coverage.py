"""Finds the plans that a range of sizes needs: one is made, its guards say which sizes it serves, and so on."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import trees
from .codegen.graph.sizes import Binding, Size, SizeGuard
from .spec import Buckets, Spec
from .trace.events import Compiled
from .trace.trace import Trace

_MOST_POINTS = 1 << 19
_ON_ARRAYS: dict[Any, Any] = {max: np.maximum, min: np.minimum, operator.floordiv: np.floor_divide}

Points = NDArray[np.int64]  # a row for each size, and a column for each combination


def ranges_within(tree: Any) -> list[Buckets]:
    leaves = trees.leaves(tree).values()
    sizes = (size for leaf in leaves for size in (leaf.shape if isinstance(leaf, Spec) else [leaf]))
    return list(dict.fromkeys(size for size in sizes if isinstance(size, Buckets)))


def combinations(axes: Sequence[Any]) -> Points:
    return np.array(np.meshgrid(*axes, indexing="ij"), np.int64).reshape(len(axes), -1 if axes else 1)


def points_of(spans: Sequence[range]) -> Points:
    """Gives all combinations of sizes. If they are too many, a long span keeps its start, and thins out from there."""
    axes: dict[int, Any] = {}
    room = _MOST_POINTS
    for number in sorted(range(len(spans)), key=lambda number: len(spans[number])):
        span, share = spans[number], max(int(room ** (1 / (len(spans) - len(axes)))), 4)
        if len(span) > share:
            thinned = np.geomspace(span[share // 2], span[-1], share // 2).round().astype(np.int64)
            span = np.unique([*span[: share // 2], *thinned])  # type: ignore[assignment]
        axes[number], room = span, room // len(span)
    return combinations([axes[number] for number in range(len(spans))])


def binding_of(trace: Trace, given: Mapping[Buckets, Any], apply: Any) -> Binding:
    """Works out a trace's sizes from what stands for those that it was given by name."""
    by_symbol = {size: given[named] for named, size in trace.sizes.named.items() if type(size) is Size}
    return Binding(lambda number: by_symbol.get(symbol := trace.sizes.symbols[number], symbol.hint), apply)


def plan_binding(event: Compiled, of_trace: Binding, apply: Any) -> Binding:
    symbols = [number.as_size for number, _ in event.segment.params[event.work.first_symbol :] if number is not None]
    return Binding(lambda number: of_trace(symbols[number]), apply)


def on_arrays(function: Any, a: Any, b: Any) -> Any:
    return _ON_ARRAYS.get(function, function)(a, b)


def served(trace: Trace, points: Points) -> NDArray[np.bool_]:
    """Says which of the points would give this trace and its plans."""
    point, sizes = trace.policy.point, trace.sizes
    given = dict(zip(point, points, strict=True))
    of_trace, passes = binding_of(trace, given, on_arrays), np.ones(points.shape[1], bool)
    for named, size in sizes.named.items():
        if sizes.has_other_guards or type(size) is not Size:
            passes &= given[named] == point[named]
    with np.errstate(all="ignore"):
        passes &= _hold(sizes.guards.values(), of_trace)
        for event in (event for event in trace.runner.events if isinstance(event, Compiled)):
            passes &= _hold(event.planned.sizes.guards.values(), plan_binding(event, of_trace, on_arrays))
    return passes


def _hold(guards: Iterable[SizeGuard], value_of: Binding) -> Any:
    holds = True
    for size, low, high, excluded in guards:
        values = value_of(size)
        holds = holds & (low <= values) & (values <= high) & ~np.isin(values, list(excluded))
    return holds
