"""Finds and compiles all the kernels that a range of sizes needs.

Kernels take sizes as arguments, so a range needs few. Which ones changes at tiny sizes, at the scheduler's thresholds,
and where a size happens to equal another number in the program. A short range is planned size by size. In a long one
those places are tried, and each gap between two sizes that differ in their kernels is bisected.
"""

from __future__ import annotations

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise, product
from math import prod
from typing import Any, NamedTuple

from . import trees
from .backend.host import Backend
from .codegen.c.source import KernelSource
from .codegen.graph import ops
from .codegen.graph.nodes import TINY_EXTENT
from .codegen.pipeline import Compilation
from .runtime.build.host import thread_count
from .spec import Buckets, Spec

_MOST_PLANNED_ONE_BY_ONE = 600
_MOST_BUCKETS = 10_000
_SMALL_SIZES = 70

Sizes = tuple[int, ...]
logger = logging.getLogger("jitk")


class Bucket(NamedTuple):
    sizes: Sizes  # one for each Buckets object, in the order of their first use
    seconds: float  # to plan and compile it, and the sizes between it and the bucket below
    planned_bytes: int  # results, temporaries and scratch memory


def warm_up(
    backend: Backend, plan: Callable[..., list[Compilation]], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> list[Bucket]:
    from tqdm.auto import tqdm

    with tqdm(desc=f"planning {backend.name}", unit="size", leave=False, disable=None) as bar:
        search = _Search(plan, args, kwargs, bar)
        search.run()
    with tqdm(
        desc=f"compiling {backend.name}", total=len(search.kernels), unit="kernel", leave=False, disable=None
    ) as bar:
        start = time.perf_counter()
        backend.prepare([kernel for kernel, _ in search.kernels.values()], bar.update)
        compiling = time.perf_counter() - start
    # Kernels are compiled together, so each is charged by its length.
    length = sum(map(len, search.kernels))
    for identity, (_, bucket) in search.kernels.items():
        search.seconds[bucket] += compiling * len(identity) / length
    buckets = [Bucket(sizes, search.seconds[sizes], search.bytes[sizes]) for sizes in product(*search.grids)]
    for sizes, seconds, planned in buckets:
        logger.info("warmed %s at %s in %.3f s; it plans %s bytes", backend.name, sizes, seconds, f"{planned:,}")
    backend.is_warm = True
    return buckets


def _varying(tree: Any) -> Iterator[Buckets]:
    for leaf in trees.leaves(tree).values():
        yield from (n for n in (leaf.shape if isinstance(leaf, Spec) else [leaf]) if isinstance(n, Buckets))


class _Search:
    def __init__(
        self, plan: Callable[..., list[Compilation]], args: tuple[Any, ...], kwargs: dict[str, Any], bar: Any
    ) -> None:
        self.plan, self.args, self.kwargs, self.bar = plan, args, kwargs, bar
        self.ranges = list(dict.fromkeys(_varying((args, kwargs))))
        if prod((r.max - r.min) // r.step + 1 for r in self.ranges) > _MOST_BUCKETS:
            raise ValueError(f"{self.ranges} make over {_MOST_BUCKETS:,} buckets; a larger step warms the same sizes")
        self.grids = list(map(list, self.ranges))
        self.kernels: dict[str, tuple[KernelSource, Sizes]] = {}  # by identity, with the bucket that first needs it
        self.seconds: defaultdict[Sizes, float] = defaultdict(float)
        self.bytes: dict[Sizes, int] = {}
        self.needs: dict[Sizes, frozenset[str]] = {}
        self.numbers: dict[Sizes, set[int]] = {}  # the extents, strides and constants in each program

    def run(self) -> None:
        spans = [range(r.min, r.max + 1) for r in self.ranges]
        if prod(map(len, spans)) <= _MOST_PLANNED_ONE_BY_ONE:
            return self._visit_all(list(product(*spans)))
        self._visit_all(list(product(*self.grids)))
        fixed = set.intersection(*self.numbers.values())
        samples = [
            sorted(size for size in _sizes_to_try(span, fixed, len(spans) == 1) if size in span) for span in spans
        ]
        self._visit_all(list(product(*samples)))
        bisected = set()
        for axis, own in enumerate(samples):
            for others in product(*samples[:axis], [0], *samples[axis + 1 :]):
                for low, high in pairwise((*others[:axis], size, *others[axis + 1 :]) for size in own):
                    if (change := (axis, self.needs[low], self.needs[high])) not in bisected:
                        bisected.add(change)
                        self._bisect(axis, low, high)

    def _bisect(self, axis: int, low: Sizes, high: Sizes) -> None:
        if high[axis] - low[axis] > 1 and self.needs[low] != self.needs[high]:
            middle = (*low[:axis], (low[axis] + high[axis]) // 2, *low[axis + 1 :])
            self._visit_all([middle])
            self._bisect(axis, low, middle)
            self._bisect(axis, middle, high)

    def _visit_all(self, points: list[Sizes]) -> None:
        new = [sizes for sizes in points if sizes not in self.needs]
        self.bar.total = self.bar.n + len(new)
        for sizes in new:
            bucket = tuple(
                next(top for top in grid if top >= size) for grid, size in zip(self.grids, sizes, strict=True)
            )
            start = time.perf_counter()
            self._visit(sizes, bucket)
            self.seconds[bucket] += time.perf_counter() - start
            self.bar.update()

    def _visit(self, sizes: Sizes, bucket: Sizes) -> None:
        chosen = dict(zip(self.ranges, sizes, strict=True))

        def fixed(leaf: Any) -> Any:
            if isinstance(leaf, Spec):
                return Spec([chosen.get(extent, extent) for extent in leaf.shape], leaf.dtype)
            return chosen[leaf] if isinstance(leaf, Buckets) else leaf

        def sized(arg: Any) -> Any:
            return trees.mapped(fixed, arg) if any(_varying(arg)) else arg

        compilations = self.plan(*map(sized, self.args), **{name: sized(arg) for name, arg in self.kwargs.items()})
        kernels = [kernel for compilation in compilations for kernel in compilation.plan.kernels]
        self.needs[sizes] = frozenset(self.kernels.setdefault(k.identity, (k, bucket))[0].identity for k in kernels)
        if sizes == bucket:
            self.bytes[sizes] = max(map(_planned_bytes, compilations), default=0)
            self.numbers[sizes] = {number for compilation in compilations for number in _numbers(compilation)}


def _planned_bytes(compilation: Compilation) -> int:
    results = sum(node.size * node.dtype.itemsize for node in compilation.traced.results)
    return results + compilation.plan.arena_bytes + thread_count() * compilation.plan.scratch_bytes


def _numbers(compilation: Compilation) -> Iterator[int]:
    for node in compilation.simplified.live_nodes():
        yield from (*node.shape, node.size)
        if node.op is ops.CONST and abs(node.value.item()) < 2**62:
            yield abs(int(node.value))


def _sizes_to_try(span: range, fixed: set[int], is_alone: bool) -> set[int]:
    """With several varying sizes each is tried with each, so there are fewer of them."""
    powers = [1 << exponent for exponent in range(span.stop.bit_length())]
    sizes = {*range(_SMALL_SIZES if is_alone else TINY_EXTENT + 3), span[0], span[-1], span[-1] - 1}
    for size in (*powers, *fixed):
        sizes.update(range(size - 2, size + 3) if is_alone else (size, size + 1))
    return sizes | {power * eighths // 8 + 3 for power in powers for eighths in range(9, 16) if is_alone}
