"""Algorithms as Numba's users write them: with heaps, dictionaries, sets, recursion, sorting and records."""

import heapq
import math
from collections import namedtuple
from typing import Any

import numpy as np
from numpy.random import Generator

from ..small import scaled
from . import Programs, by_name

# Containers


def dijkstra(starts: Any, targets: Any, weights: Any, source: int) -> Any:
    distance = np.full(len(starts) - 1, np.inf)
    distance[source] = 0.0
    heap = [(0.0, source)]
    while heap:
        d, node = heapq.heappop(heap)
        if d > distance[node]:
            continue
        for edge in range(starts[node], starts[node + 1]):
            other, through = targets[edge], d + weights[edge]
            if through < distance[other]:
                distance[other] = through
                heapq.heappush(heap, (through, other))
    return distance


def breadth_first(n: int, edges: Any) -> Any:
    neighbours = [[0 for _ in range(0)] for _ in range(n)]
    for k in range(len(edges)):
        a, b = edges[k]
        neighbours[a].append(b)
        neighbours[b].append(a)
    depth = np.full(n, -1)
    depth[0] = 0
    frontier = [0]
    while len(frontier) > 0:
        following = []
        for node in frontier:
            for other in neighbours[node]:
                if depth[other] < 0:
                    depth[other] = depth[node] + 1
                    following.append(other)
        frontier = following
    return depth


def _find(parent: Any, i: int) -> Any:
    while parent[i] != i:
        parent[i] = parent[parent[i]]
        i = parent[i]
    return i


def _union(parent: Any, size: Any, a: int, b: int) -> Any:
    a, b = _find(parent, a), _find(parent, b)
    if a == b:
        return False
    if size[a] < size[b]:
        a, b = b, a
    parent[b] = a
    size[a] += size[b]
    return True


def spanning_tree(n: int, edges: Any, weights: Any) -> Any:
    parent, size = np.arange(n), np.ones(n, np.int64)
    chosen, total = [], 0.0
    for k in np.argsort(weights):
        if _union(parent, size, edges[k, 0], edges[k, 1]):
            chosen.append(k)
            total += weights[k]
    return np.array(chosen), total


def group_means(shop: Any, item: Any, price: Any) -> Any:
    count, total = {}, {}
    for i in range(len(price)):
        key = (shop[i], item[i])
        if key in count:
            count[key] += 1
            total[key] += price[i]
        else:
            count[key] = 1
            total[key] = price[i]
    keys, means = np.empty((len(count), 2), np.int64), np.empty(len(count))
    for row, (key, n) in enumerate(count.items()):
        keys[row, 0], keys[row, 1] = key
        means[row] = total[key] / n
    return keys, means


def two_hops(starts: Any, targets: Any) -> Any:
    reach = np.zeros(len(starts) - 1, np.int64)
    for node in range(len(reach)):
        seen = set()
        for near in targets[starts[node] : starts[node + 1]]:
            seen.add(near)
            for far in targets[starts[near] : starts[near + 1]]:
                seen.add(far)
        seen.discard(node)
        reach[node] = len(seen)
    return reach


# Recursion and generators


def _merge_sort(a: Any, spare: Any, low: int, high: int) -> Any:
    if high - low < 2:
        return 0
    middle = (low + high) // 2
    swaps = _merge_sort(a, spare, low, middle) + _merge_sort(a, spare, middle, high)
    i, j = low, middle
    for k in range(low, high):
        if j >= high or (i < middle and a[i] <= a[j]):
            spare[k] = a[i]
            i += 1
        else:
            spare[k] = a[j]
            swaps += middle - i
            j += 1
    a[low:high] = spare[low:high]
    return swaps


def inversions(x: Any) -> Any:
    a = x.copy()
    return _merge_sort(a, np.empty_like(a), 0, len(a)), a


def _runs(x: Any, level: float) -> Any:
    start = -1
    for i in range(len(x)):
        if x[i] > level and start < 0:
            start = i
        elif x[i] <= level and start >= 0:
            yield start, i
            start = -1


def bursts(x: Any, level: float) -> Any:
    starts, peaks = [], []
    for start, stop in _runs(x, level):
        if stop - start >= 3:
            starts.append(start)
            peaks.append(x[start:stop].max())
    return np.array(starts), np.array(peaks)


# NumPy's functions inside a loop


def kd_tree(points: Any, leaf: int) -> Any:
    order = np.arange(len(points))
    stack, cuts = [(0, len(points))], []
    while stack:
        low, high = stack.pop()
        if high - low <= leaf:
            continue
        inside = points[order[low:high]]
        spread = np.array([inside[:, d].max() - inside[:, d].min() for d in range(points.shape[1])])
        axis = np.argmax(spread)
        order[low:high] = order[low:high][np.argsort(inside[:, axis])]
        middle = (low + high) // 2
        cuts.append(points[order[middle], axis])
        stack.append((low, middle))
        stack.append((middle, high))
    return order, np.array(cuts)


def despike(x: Any, reach: int) -> Any:
    out = x.copy()
    for i in range(reach, len(x) - reach):
        window = x[i - reach : i + reach + 1]
        centre = np.median(window)
        if abs(x[i] - centre) > 4.4 * np.median(np.abs(window - centre)):
            out[i] = centre
    return out


def mean_shift(x: Any, seeds: Any, width: float) -> Any:
    modes = np.empty(len(seeds))
    for s in range(len(seeds)):
        centre = seeds[s]
        for _ in range(50):
            near = x[np.abs(x - centre) < width]
            if near.size == 0 or abs(near.mean() - centre) < 1e-4:
                break
            centre = near.mean()
        modes[s] = centre
    return modes


def local_fits(design: Any, y: Any, window: int) -> Any:
    k = design.shape[1]
    slopes = np.zeros((len(y) - window, k))
    for t in range(len(slopes)):
        a = design[t : t + window]
        slopes[t] = np.linalg.solve(a.T @ a + 1e-3 * np.eye(k), a.T @ y[t : t + window])
    return slopes


# Functions, records and random draws

Fluid = namedtuple("Fluid", "attraction volume gas_constant")


def _pressure_gap(v: float, temperature: float, pressure: float, fluid: Any) -> Any:
    return fluid.gas_constant * temperature / (v - fluid.volume) - fluid.attraction / v**2 - pressure


def _bisect(f: Any, low: float, high: float, args: Any, tolerance: float = 1e-10) -> Any:
    at_low = f(low, *args)
    if at_low * f(high, *args) > 0:
        raise ValueError("the root is not bracketed")
    while high - low > tolerance:
        middle = 0.5 * (low + high)
        at_middle = f(middle, *args)
        if math.copysign(1.0, at_middle) == math.copysign(1.0, at_low):
            low, at_low = middle, at_middle
        else:
            high = middle
    return 0.5 * (low + high)


def molar_volumes(temperatures: Any, pressure: float, fluid: Any) -> Any:
    out = np.empty_like(temperatures)
    for i, t in enumerate(temperatures):
        out[i] = _bisect(_pressure_gap, 1.01 * fluid.volume, 50.0, (t, pressure, fluid))
    return out


TRADE = np.dtype([("account", np.int32), ("buy", np.bool_), ("size", np.int64), ("price", np.float64)])


def ledger(trades: Any, accounts: int) -> Any:
    held, cash = np.zeros(accounts, np.int64), np.zeros(accounts)
    for trade in trades:
        who = trade["account"]
        size = trade["size"] if trade["buy"] else -min(trade["size"], held[who])
        held[who] += size
        cash[who] -= size * trade["price"]
    return held, cash


def epidemic(people: int, days: int, seed: int) -> Any:
    np.random.seed(seed)
    state = np.zeros(people, np.int8)
    state[:50] = 1
    sick = np.zeros(days, np.int64)
    for day in range(days):
        for i in range(people):
            if state[i] == 1:
                sick[day] += 1
                other = np.random.randint(0, people)
                if state[other] == 0 and np.random.rand() < 0.3:
                    state[other] = 1
                if np.random.random() < 0.1:
                    state[i] = 2
    return sick


def _graph(rng: Generator, nodes: int) -> tuple[Any, Any, Any]:
    starts = np.concatenate([[0], np.cumsum(rng.integers(2, 10, nodes))])
    return starts, rng.integers(0, nodes, starts[-1]), rng.random(starts[-1])


def _edges(rng: Generator, nodes: int) -> tuple[int, Any, Any]:
    return nodes, rng.integers(0, nodes, (3 * nodes, 2)), rng.random(3 * nodes)


def _trades(rng: Generator, n: int) -> Any:
    trades = np.zeros(n, TRADE)
    trades["account"], trades["buy"] = rng.integers(0, 1000, n), rng.random(n) < 0.5
    trades["size"], trades["price"] = rng.integers(1, 100, n), 50 + rng.random(n)
    return trades


_CARBON_DIOXIDE = Fluid(3.64, 0.04267, 0.08314)

ALGORITHMS: Programs = by_name(
    (dijkstra, lambda rng: (*_graph(rng, scaled(30_000)), 0)),
    (breadth_first, lambda rng: _edges(rng, scaled(30_000))[:2]),
    (spanning_tree, lambda rng: _edges(rng, scaled(20_000))),
    (group_means, lambda rng: (*rng.integers(0, 80, (2, scaled(100_000))), rng.random(scaled(100_000)))),
    (two_hops, lambda rng: _graph(rng, scaled(10_000))[:2]),
    (inversions, lambda rng: (rng.random(scaled(30_000)),)),
    (bursts, lambda rng: (rng.standard_normal(scaled(400_000)), 0.3)),
    (kd_tree, lambda rng: (rng.random((scaled(15_000), 3)), 16)),
    (despike, lambda rng: (rng.standard_t(2, scaled(6000)), 10)),
    (mean_shift, lambda rng: (rng.standard_normal(2000), np.linspace(-3, 3, scaled(150)), 0.5)),
    (local_fits, lambda rng: (rng.standard_normal((scaled(4000), 6)), rng.random(scaled(4000)), 40)),
    (molar_volumes, lambda rng: (rng.uniform(320, 600, scaled(10_000)), 10.0, _CARBON_DIOXIDE)),
    (ledger, lambda rng: (_trades(rng, scaled(300_000)), 1000)),
    (epidemic, lambda rng: (scaled(15_000), 80, int(rng.integers(1, 17)))),
)
