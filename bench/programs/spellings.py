"""Jobs that are each spelled twice, as `NAME_loops` and `NAME_arrays`. The spelling should not decide the speed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .workloads import Array


def product_loops(a: Array, b: Array) -> Array:
    c = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


def product_arrays(a: Array, b: Array) -> Array:
    return a @ b


def column_sums_loops(x: Array) -> Array:
    out = np.zeros(x.shape[1])
    for j in range(x.shape[1]):
        out[j] = (x[:, j] ** 2).sum()
    return out


def column_sums_arrays(x: Array) -> Array:
    return (x**2).sum(axis=0)


def sandwich_loops(x: Array) -> Any:
    y = x * 2 + 1
    z = np.empty_like(y)
    for i in range(len(y)):
        z[i] = y[i] if y[i] > 0 else 0.1 * y[i]
    return (z * x).sum()


def sandwich_arrays(x: Array) -> Any:
    y = x * 2 + 1
    return (np.where(y > 0, y, 0.1 * y) * x).sum()


def batches_loops(a: Array, b: Array) -> Array:
    out = np.empty((len(a), a.shape[1], b.shape[2]))
    for i in range(len(a)):
        out[i] = np.tanh(a[i] @ b[i])
    return out


def batches_arrays(a: Array, b: Array) -> Array:
    return np.tanh(a @ b)


def diffusion_loops(u: Array, steps: int) -> Array:
    u, v = u.copy(), u.copy()
    for _ in range(steps):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                v[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
        u, v = v, u
    return u


def diffusion_arrays(u: Array, steps: int) -> Array:
    u = u.copy()
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


def projections_loops(x: Array, w: Array) -> Array:
    out = np.empty((len(x), len(w)))
    for i, row in enumerate(x):
        out[i] = w @ row
    return out


def projections_arrays(x: Array, w: Array) -> Array:
    return x @ w.T


def turned_loops(x: Array) -> Array:
    out = np.empty_like(x)
    for i in range(len(x)):
        for j in range(len(x)):
            out[i, j] = x[i, j] - x[j, i]
    return out


def turned_arrays(x: Array) -> Array:
    return x - x.T


def distances_loops(a: Array, b: Array) -> Array:
    out = np.empty((len(a), len(b)))
    for i in range(len(a)):
        for j in range(len(b)):
            out[i, j] = np.sqrt(np.sum((a[i] - b[j]) ** 2))
    return out


def distances_arrays(a: Array, b: Array) -> Array:
    return np.sqrt(((a[:, None] - b) ** 2).sum(axis=-1))


def unit_rows_loops(x: Array) -> Array:
    out = np.empty_like(x)
    for i in range(x.shape[0]):
        squares = 0.0
        for j in range(x.shape[1]):
            squares += x[i, j] * x[i, j]
        length = np.sqrt(squares)
        for j in range(x.shape[1]):
            out[i, j] = x[i, j] / length
    return out


def unit_rows_arrays(x: Array) -> Array:
    return x / np.sqrt((x * x).sum(axis=1, keepdims=True))


def outer_loops(u: Array, v: Array) -> Array:
    out = np.zeros((len(u), len(v)))
    for i, left in enumerate(u):
        for j, right in enumerate(v):
            out[i, j] = left * right
    return out


def outer_arrays(u: Array, v: Array) -> Array:
    return np.outer(u, v)


def laplacian_loops(u: Array) -> Array:
    depth, height, width = u.shape
    out = np.zeros_like(u)
    for z in range(1, depth - 1):
        for y in range(1, height - 1):
            for x in range(1, width - 1):
                around = u[z - 1, y, x] + u[z + 1, y, x] + u[z, y - 1, x] + u[z, y + 1, x]
                out[z, y, x] = around + u[z, y, x - 1] + u[z, y, x + 1] - 6 * u[z, y, x]
    return out


def laplacian_arrays(u: Array) -> Array:
    out = np.zeros_like(u)
    around = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
    out[1:-1, 1:-1, 1:-1] = around + u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:] - 6 * u[1:-1, 1:-1, 1:-1]
    return out


def residual_loops(a: Array, x: Array, b: Array) -> Array:
    out = np.empty(len(b))
    for i in range(len(b)):
        total = 0.0
        for j in range(len(x)):
            total += a[i, j] * x[j]
        out[i] = b[i] - total
    return out


def residual_arrays(a: Array, x: Array, b: Array) -> Array:
    return b - a @ x


def peaks_loops(prices: Array) -> Array:
    out = np.empty_like(prices)
    for j in range(prices.shape[1]):
        highest = prices[0, j]
        for i in range(prices.shape[0]):
            highest = max(highest, prices[i, j])
            out[i, j] = highest
    return out


def peaks_arrays(prices: Array) -> Array:
    return np.maximum.accumulate(prices, axis=0)


def gram_loops(x: Array) -> Array:
    samples, features = x.shape
    out = np.empty((features, features))
    for i in range(features):
        for j in range(features):
            total = 0.0
            for k in range(samples):
                total += x[k, i] * x[k, j]
            out[i, j] = total / samples
    return out


def gram_arrays(x: Array) -> Array:
    return x.T @ x / len(x)


def polynomial_loops(grid: Array, coefficients: Array) -> Array:
    out = np.empty_like(grid)
    for i in range(grid.shape[0]):
        for j in range(grid.shape[1]):
            value = 0.0
            for coefficient in coefficients:
                value = value * grid[i, j] + coefficient
            out[i, j] = value
    return out


def polynomial_arrays(grid: Array, coefficients: Array) -> Array:
    return np.polyval(coefficients, grid)


def probabilities_loops(scores: Array) -> Array:
    out = np.empty_like(scores)
    for i in range(len(scores)):
        weights = np.exp(scores[i] - scores[i].max())
        out[i] = weights / weights.sum()
    return out


def probabilities_arrays(scores: Array) -> Array:
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def _normal(*shapes: Any, then: tuple[Any, ...] = ()) -> Callable[[], tuple[Any, ...]]:
    return lambda: (*(np.random.default_rng(i).standard_normal(shape) for i, shape in enumerate(shapes)), *then)


JOBS = {
    "product": _normal((500, 500), (500, 500)),
    "column_sums": _normal((3000, 2000)),
    "sandwich": _normal(4_000_000),
    "batches": _normal((200, 48, 48), (200, 48, 48)),
    "diffusion": _normal((1500, 1500), then=(32,)),
    "projections": _normal((2000, 400), (300, 400)),
    "turned": _normal((2048, 2048)),
    "distances": _normal((600, 64), (600, 64)),
    "unit_rows": _normal((8000, 300)),
    "outer": _normal(2000, 1500),
    "laplacian": _normal((150, 150, 150)),
    "residual": _normal((2000, 2000), 2000, 2000),
    "peaks": _normal((2500, 1000)),
    "gram": _normal((2000, 200)),
    "polynomial": _normal((1200, 1200), 9),
    "probabilities": _normal((4000, 500)),
}
SPELLINGS = {
    f"{job}_{spelling}": (globals()[f"{job}_{spelling}"], make_args)
    for job, make_args in JOBS.items()
    for spelling in ("loops", "arrays")
}
