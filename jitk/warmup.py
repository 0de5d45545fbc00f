"""Plans and compiles all that a range of sizes needs."""

from __future__ import annotations

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .backend.host import Backend
from .codegen.c.source import KernelSource
from .coverage import Points, binding_of, combinations, on_arrays, plan_binding, points_of, ranges_within, served
from .runtime.build.processor import thread_count
from .spec import Buckets
from .trace.events import Compiled
from .trace.trace import Trace

_MOST_BUCKETS = 10_000
# Beyond those of the buckets. Only a function that pins its sizes needs so many.
_MOST_PLANS = 600

Point = tuple[int, ...]
logger = logging.getLogger("jitk")


class Bucket(NamedTuple):
    sizes: Point  # one for each Buckets object, in the order of their first use
    seconds: float  # to plan and compile it, and the sizes between it and the bucket below
    planned_bytes: int  # results, temporaries and scratch memory


def warm_up(backend: Backend, trace_at: Callable[[dict[Buckets, int]], Trace], arguments: Any) -> list[Bucket]:
    from tqdm.auto import tqdm

    ranges = ranges_within(arguments)
    if prod((r.max - r.min) // r.step + 1 for r in ranges) > _MOST_BUCKETS:
        raise ValueError(f"{ranges} make over {_MOST_BUCKETS:,} buckets; a larger step warms the same sizes")
    cover = _Cover(ranges)
    for _ in tqdm(cover.plan(trace_at), f"planning {backend.name}", unit="plan", leave=False, disable=None):
        pass
    kernels, start = [kernel for kernel, _ in cover.kernels.values()], time.perf_counter()
    with tqdm(desc=f"compiling {backend.name}", total=len(kernels), unit="kernel", leave=False, disable=None) as bar:
        backend.prepare(kernels, bar.update)
    for event in cover.events:
        backend.adopt(event.work, event.planned, event.compilation.plan)
    # Kernels are compiled together, so each is charged by its length.
    per_character = (time.perf_counter() - start) / max(sum(map(len, cover.kernels)), 1)
    for identity, (_, bucket) in cover.kernels.items():
        cover.seconds[bucket] += per_character * len(identity)
    buckets = [Bucket(sizes, cover.seconds[sizes], cover.bytes[sizes]) for sizes in product(*cover.grids)]
    for sizes, seconds, planned in buckets:
        logger.info("warmed %s at %s in %.3f s; it plans %s bytes", backend.name, sizes, seconds, f"{planned:,}")
    backend.is_warm = True
    return buckets


class _Cover:
    def __init__(self, ranges: list[Buckets]) -> None:
        self.ranges, self.grids = ranges, list(map(list, ranges))
        self.events: list[Compiled] = []
        self.kernels: dict[str, tuple[KernelSource, Point]] = {}  # by identity, with the bucket that first needs it
        self.seconds: defaultdict[Point, float] = defaultdict(float)
        self.bytes: dict[Point, int] = {}

    def plan(self, trace_at: Callable[[dict[Buckets, int]], Trace]) -> Iterator[None]:
        """Plans the buckets, and then the smallest sizes that no plan serves yet. It yields after each trace."""
        buckets, others = combinations(self.grids), points_of([range(r.min, r.max + 1) for r in self.ranges])
        spare = _MOST_PLANS
        while buckets.shape[1] or (others.shape[1] and (spare := spare - 1) >= 0):
            start, point = time.perf_counter(), (buckets if buckets.shape[1] else others)[:, 0].tolist()
            trace = trace_at(dict(zip(self.ranges, point, strict=True)))
            events = [event for event in trace.runner.events if isinstance(event, Compiled) and event.is_worthwhile]
            top = tuple(next(n for n in grid if n >= size) for grid, size in zip(self.grids, point, strict=True))
            self.events += events
            for kernel in (kernel for event in events for kernel in event.compilation.plan.kernels):
                self.kernels.setdefault(kernel.identity, (kernel, top))
            is_served = served(trace, buckets)
            is_served[:1] = True
            charged = self._measure(trace, events, buckets[:, is_served]) or [top]
            buckets, others = buckets[:, ~is_served], others[:, ~served(trace, others)]
            for bucket in charged:
                self.seconds[bucket] += (time.perf_counter() - start) / len(charged)
            yield

    def _measure(self, trace: Trace, events: list[Compiled], buckets: Points) -> list[Point]:
        of_trace = binding_of(trace, dict(zip(self.ranges, buckets, strict=True)), on_arrays)
        most = np.zeros(buckets.shape[1], np.int64)
        for event in events:
            plan, results = event.compilation.plan, event.planned.graph.results
            size = sum(node.size * node.dtype.itemsize for node in results) + plan.arena_bytes
            most = np.maximum(
                most, plan_binding(event, of_trace, on_arrays)(size + thread_count() * plan.scratch_bytes)
            )
        measured = dict(zip(map(tuple, buckets.T.tolist()), most.tolist(), strict=True))
        self.bytes |= measured
        return list(measured)
