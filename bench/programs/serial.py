"""Scalar programs on arrays, as people write them for Numba. Threads and vector lanes can do little for them."""

from typing import Any

import numpy as np

from .workloads import Array


def knapsack(weights: Array, values: Array, capacity: int) -> Any:
    best = np.zeros((len(weights) + 1, capacity + 1), np.int64)
    for item in range(1, len(weights) + 1):
        for room in range(capacity + 1):
            best[item, room] = best[item - 1, room]
            if weights[item - 1] <= room:
                taken = best[item - 1, room - weights[item - 1]] + values[item - 1]
                if taken > best[item, room]:
                    best[item, room] = taken
    return best[len(weights), capacity]


def flood_fill(is_open: Array, row: int, column: int) -> Array:
    height, width = is_open.shape
    is_wet = np.zeros((height, width), np.bool_)
    stack = np.empty((height * width, 2), np.int64)
    stack[0, 0], stack[0, 1] = row, column
    is_wet[row, column] = True
    top = 1
    while top > 0:
        top -= 1
        y, x = stack[top, 0], stack[top, 1]
        for dy, dx in ((-1, 0), (1, 0), (0, -1), (0, 1)):
            r, c = y + dy, x + dx
            if 0 <= r < height and 0 <= c < width and is_open[r, c] and not is_wet[r, c]:
                is_wet[r, c] = True
                stack[top, 0], stack[top, 1] = r, c
                top += 1
    return is_wet


def _sift_down(heap: Array, parent: int, size: int) -> None:
    while 2 * parent + 1 < size:
        child = 2 * parent + 1
        if child + 1 < size and heap[child + 1] > heap[child]:
            child += 1
        if heap[parent] >= heap[child]:
            break
        heap[parent], heap[child] = heap[child], heap[parent]
        parent = child


def heap_sort(values: Array) -> Array:
    heap = values.copy()
    for parent in range(len(heap) // 2 - 1, -1, -1):
        _sift_down(heap, parent, len(heap))
    for end in range(len(heap) - 1, 0, -1):
        heap[0], heap[end] = heap[end], heap[0]
        _sift_down(heap, 0, end)
    return heap


def group_sums(groups: Array, values: Array, count: int) -> tuple[Array, Array]:
    totals, sizes = np.zeros(count), np.zeros(count, np.int64)
    for i in range(len(values)):
        totals[groups[i]] += values[i]
        sizes[groups[i]] += 1
    return totals, sizes


def merge_sorted(a: Array, b: Array) -> Array:
    out = np.empty(len(a) + len(b))
    i = j = k = 0
    while i < len(a) and j < len(b):
        if a[i] <= b[j]:
            out[k] = a[i]
            i += 1
        else:
            out[k] = b[j]
            j += 1
        k += 1
    while i < len(a):
        out[k] = a[i]
        i += 1
        k += 1
    while j < len(b):
        out[k] = b[j]
        j += 1
        k += 1
    return out


def linear_system(a: Array, start: Array, steps: int) -> Array:
    n = len(start)
    x = np.zeros((n, steps + 1))
    x[:, 0] = start
    for t in range(steps):
        for i in range(n):
            for j in range(n):
                x[i, t + 1] += a[i, j] * x[j, t]
    return x


def _root(parent: Array, node: Any) -> Any:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


def union_find(edges: Array, nodes: int) -> int:
    parent, size = np.arange(nodes), np.ones(nodes, np.int64)
    components = nodes
    for edge in range(len(edges)):
        a, b = _root(parent, edges[edge, 0]), _root(parent, edges[edge, 1])
        if a != b:
            if size[a] < size[b]:
                a, b = b, a
            parent[b] = a
            size[a] += size[b]
            components -= 1
    return components


def longest_rise(values: Array) -> int:
    tails = np.empty_like(values)
    length = 0
    for value in values:
        low, high = 0, length
        while low < high:
            middle = (low + high) // 2
            if tails[middle] < value:
                low = middle + 1
            else:
                high = middle
        tails[low] = value
        if low == length:
            length += 1
    return length


def count_matches(text: Array, pattern: Array) -> int:
    border = np.zeros(len(pattern), np.int64)
    matched = 0
    for i in range(1, len(pattern)):
        while matched > 0 and pattern[i] != pattern[matched]:
            matched = border[matched - 1]
        if pattern[i] == pattern[matched]:
            matched += 1
        border[i] = matched
    count = matched = 0
    for i in range(len(text)):
        while matched > 0 and text[i] != pattern[matched]:
            matched = border[matched - 1]
        if text[i] == pattern[matched]:
            matched += 1
        if matched == len(pattern):
            count += 1
            matched = border[matched - 1]
    return count


def insertion_sort(values: Array) -> Array:
    out = values.copy()
    for i in range(1, len(out)):
        value = out[i]
        j = i - 1
        while j >= 0 and out[j] > value:
            out[j + 1] = out[j]
            j -= 1
        out[j + 1] = value
    return out


def _rng() -> np.random.Generator:
    return np.random.default_rng(0)


SERIAL = {
    fn.__name__: (fn, make_args)
    for fn, make_args in [
        (knapsack, lambda: (*_rng().integers(1, 100, (2, 200)), 3000)),
        (flood_fill, lambda: (_rng().random((500, 500)) < 0.8, 20, 20)),
        (heap_sort, lambda: (_rng().random(30_000),)),
        (group_sums, lambda: (_rng().integers(0, 1000, 1_000_000), _rng().random(1_000_000), 1000)),
        (merge_sorted, lambda: tuple(np.sort(_rng().random((2, 250_000))))),
        (linear_system, lambda: (_rng().dirichlet(np.ones(5), 5), _rng().random(5), 30_000)),
        (union_find, lambda: (_rng().integers(0, 100_000, (150_000, 2)), 100_000)),
        (longest_rise, lambda: (_rng().random(100_000),)),
        (count_matches, lambda: (_rng().integers(0, 4, 500_000, np.uint8), np.array([0, 1, 0, 1, 2], np.uint8))),
        (insertion_sort, lambda: (_rng().random(2500),)),
    ]
}
