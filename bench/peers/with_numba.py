"""Explicit parallel loops. They may reorder sums and fuse multiplies, without which Numba vectorises no reduction."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import prange

F32 = np.float32
kernel: Any = numba.njit(parallel=True, fastmath={"reassoc", "contract"}, error_model="numpy")
helper: Any = numba.njit(inline="always", error_model="numpy")


@helper
def _cdf(d: float) -> float:
    k = 1.0 / (1.0 + 0.2316419 * abs(d))
    poly = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = 0.3989422804014327 * math.exp(-0.5 * d * d) * poly
    return 1.0 - tail if d > 0 else tail


@kernel
def black_scholes(spot: Any, strike: Any, years: Any, rate: float, vol: float) -> Any:
    out = np.empty_like(spot)
    for i in prange(len(spot)):
        spread = vol * math.sqrt(years[i])
        d1 = (math.log(spot[i] / strike[i]) + (rate + 0.5 * vol**2) * years[i]) / spread
        out[i] = spot[i] * _cdf(d1) - strike[i] * math.exp(-rate * years[i]) * _cdf(d1 - spread)
    return out


@kernel
def gelu(x: Any) -> Any:
    return F32(0.5) * x * (F32(1) + np.tanh(F32(0.7978845608) * (x + F32(0.044715) * x * x * x)))


@kernel
def haversine(lat1: Any, lon1: Any, lat2: Any, lon2: Any) -> Any:
    h = np.sin((lat2 - lat1) / 2) ** 2 + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    return 12742.0 * np.arcsin(np.sqrt(h))


@kernel
def adamw(p: Any, g: Any, m: Any, v: Any, step: float, lr: float) -> Any:
    new_p, new_m, new_v = np.empty_like(p), np.empty_like(p), np.empty_like(p)
    first, second = F32(1 - 0.9**step), F32(1 - 0.999**step)
    for i in prange(len(p)):
        mean, square = F32(0.9) * m[i] + F32(0.1) * g[i], F32(0.999) * v[i] + F32(0.001) * g[i] * g[i]
        update = (mean / first) / (np.sqrt(square / second) + F32(1e-8))
        new_p[i], new_m[i], new_v[i] = p[i] - F32(lr) * (update + F32(0.01) * p[i]), mean, square
    return new_p, new_m, new_v


@kernel
def srgb_decode(image: Any) -> Any:
    flat, out = image.reshape(-1), np.empty(image.size, F32)
    for i in prange(len(flat)):
        c = flat[i]
        out[i] = c / F32(12.92) if c <= F32(0.04045) else ((c + F32(0.055)) / F32(1.055)) ** F32(2.4)
    return out.reshape(image.shape)


@kernel
def softmax(x: Any) -> Any:
    out = np.empty_like(x)
    for i in prange(len(x)):
        top, total = x[i, 0], F32(0)
        for j in range(x.shape[1]):
            top = max(top, x[i, j])
        for j in range(x.shape[1]):
            out[i, j] = np.exp(x[i, j] - top)
            total += out[i, j]
        for j in range(x.shape[1]):
            out[i, j] /= total
    return out


@helper
def _moments(block: Any) -> Any:
    total = spread = F32(0)
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            total += block[i, j]
    mean = total / F32(block.size)
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            spread += (block[i, j] - mean) ** 2
    return mean, F32(1) / np.sqrt(spread / F32(block.size) + F32(1e-5))


@kernel
def layer_norm(x: Any, gain: Any, bias: Any) -> Any:
    out = np.empty_like(x)
    for i in prange(len(x)):
        mean, scale = _moments(x[i : i + 1])
        for j in range(x.shape[1]):
            out[i, j] = gain[j] * (x[i, j] - mean) * scale + bias[j]
    return out


@kernel
def batch_norm(x: Any, gain: Any, bias: Any) -> Any:
    planes = x.reshape(x.shape[0], x.shape[1], -1)
    out = np.empty_like(planes)
    for c in prange(x.shape[1]):
        mean, scale = _moments(planes[:, c])
        for i in range(len(planes)):
            for j in range(planes.shape[2]):
                out[i, c, j] = max((planes[i, c, j] - mean) * scale * gain[c] + bias[c], F32(0))
    return out.reshape(x.shape)


@kernel
def column_scores(x: Any) -> Any:
    rows, columns = x.shape
    mean, spread, peak = np.zeros(columns), np.zeros(columns), np.zeros(columns)
    for i in range(rows):
        for j in range(columns):
            mean[j] += x[i, j] / rows
    for i in range(rows):
        for j in range(columns):
            spread[j] += (x[i, j] - mean[j]) ** 2
            peak[j] = max(peak[j], abs(x[i, j] - mean[j]))
    return peak / np.sqrt(spread / rows)


@helper
def _squared_distance(a: Any, i: int, b: Any, j: int) -> Any:
    total = a.dtype.type(0)
    for k in range(a.shape[1]):
        total += (a[i, k] - b[j, k]) * (a[i, k] - b[j, k])
    return total


@kernel
def pairwise(a: Any, b: Any) -> Any:
    out = np.empty((len(a), len(b)), a.dtype)
    for i in prange(len(a)):
        for j in range(len(b)):
            out[i, j] = np.sqrt(_squared_distance(a, i, b, j))
    return out


@kernel
def nearest_centre(points: Any, centres: Any) -> Any:
    out = np.empty(len(points), np.int64)
    for i in prange(len(points)):
        best, where = np.inf, 0
        for j in range(len(centres)):
            distance = _squared_distance(points, i, centres, j)
            if distance < best:
                best, where = distance, j
        out[i] = where
    return out


@kernel
def gravity(pos: Any, mass: Any) -> Any:
    out, (xs, ys, zs) = np.empty_like(pos), np.ascontiguousarray(pos.T)
    for i in prange(len(pos)):
        ax = ay = az = 0.0
        for j in range(len(pos)):
            dx, dy, dz = xs[j] - xs[i], ys[j] - ys[i], zs[j] - zs[i]
            square = dx * dx + dy * dy + dz * dz + 1e-3
            pull = mass[j] / (square * math.sqrt(square))
            ax, ay, az = ax + dx * pull, ay + dy * pull, az + dz * pull
        out[i, 0], out[i, 1], out[i, 2] = ax, ay, az
    return out


@kernel
def heat(u: Any, steps: int) -> Any:
    other = u.copy()
    for _ in range(steps):
        for i in prange(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                other[i, j] = u[i, j] + 0.2 * (u[i + 1, j] + u[i - 1, j] + u[i, j + 1] + u[i, j - 1] - 4 * u[i, j])
        u, other = other, u
    return u


@kernel
def escape_time(c: Any, steps: int) -> Any:
    count = np.empty(c.shape, np.int32)
    for i in prange(c.shape[0]):
        for j in range(c.shape[1]):
            z, n = 0j, 0
            while n < steps and z.real**2 + z.imag**2 < 4:
                z, n = z * z + c[i, j], n + 1
            count[i, j] = n
    return count


@helper
def lorenz_step(s: Any, dt: float) -> Any:
    out, (x, y, z) = np.empty(3), s
    out[0], out[1], out[2] = x + dt * (10 * (y - x)), y + dt * (x * (28 - z) - y), z + dt * (x * y - 8 / 3 * z)
    return out


@kernel
def log_sum_exp(x: Any) -> Any:
    out = np.empty(len(x), F32)
    for i in prange(len(x)):
        top, total = x[i].max(), F32(0)
        for j in range(x.shape[1]):
            total += np.exp(x[i, j] - top)
        out[i] = np.log(total) + top
    return out


@kernel
def unit_vectors(v: Any) -> Any:
    out = np.empty_like(v)
    for i in prange(len(v)):
        length = math.sqrt(v[i, 0] ** 2 + v[i, 1] ** 2 + v[i, 2] ** 2)
        out[i, 0], out[i, 1], out[i, 2] = v[i, 0] / length, v[i, 1] / length, v[i, 2] / length
    return out


@kernel
def middle_moments(x: Any) -> Any:
    out = np.empty((len(x), x.shape[2]), F32)
    for i in prange(len(x)):
        total, high, low = x[i, 0].copy(), x[i, 0].copy(), x[i, 0].copy()
        for j in range(1, x.shape[1]):
            for k in range(x.shape[2]):
                total[k], high[k], low[k] = total[k] + x[i, j, k], max(high[k], x[i, j, k]), min(low[k], x[i, j, k])
        for k in range(x.shape[2]):
            out[i, k] = total[k] / F32(x.shape[1]) + high[k] - low[k]
    return out


@kernel
def manhattan(a: Any, b: Any) -> Any:
    out, columns = np.zeros((len(a), len(b)), a.dtype), np.ascontiguousarray(b.T)
    for i in prange(len(a)):
        for k in range(a.shape[1]):
            for j in range(len(b)):
                out[i, j] += abs(a[i, k] - columns[k, j])
    return out


@kernel
def luminance(rgb: Any) -> Any:
    flat, out = rgb.reshape(-1), np.empty(rgb.size // 3, np.uint8)
    for i in prange(len(out)):
        out[i] = np.uint16(77 * flat[3 * i] + 150 * flat[3 * i + 1] + 29 * flat[3 * i + 2]) // np.uint16(255)
    return out.reshape(rgb.shape[:2])


@kernel
def periodic_laplacian(u: Any) -> Any:
    out, (rows, columns) = np.empty_like(u), u.shape
    for i in prange(rows):
        above, own, below = u[(i + rows - 1) % rows], u[i], u[(i + 1) % rows]
        for j in range(1, columns - 1):
            out[i, j] = above[j] + below[j] + own[j - 1] + own[j + 1] - 4 * own[j]
        for j in (0, columns - 1):
            out[i, j] = above[j] + below[j] + own[j - 1] + own[(j + 1) % columns] - 4 * own[j]
    return out


@kernel
def look_up(table: Any, indices: Any, weights: Any) -> Any:
    out = np.zeros((len(indices), table.shape[1]), F32)
    for i in prange(len(indices)):
        for j in range(indices.shape[1]):
            row = table[indices[i, j]]
            for k in range(len(row)):
                out[i, k] += row[k] * weights[i, j]
    return out


@kernel
def digit_sums(n: Any) -> Any:
    out = np.empty_like(n)
    for i in prange(len(n)):
        out[i] = n[i] % 10 + n[i] // 10 % 10 + n[i] // 100 % 10 + n[i] // 1000
    return out


def prepare(name: str, function: Any, args: tuple[Any, ...]) -> Callable[[], Any]:
    spelled = globals()[name]
    return lambda: spelled(*args)
