"""Programs written as loops, as people write for Numba or port from C and Fortran. None knows about jitk."""

import math
from typing import Any

import numpy as np

from .workloads import Array

# Iterations that do not depend on each other


def _escape(re: float, im: float, limit: int) -> int:
    x = y = 0.0
    for n in range(limit):
        if x * x + y * y > 4.0:
            return n
        x, y = x * x - y * y + re, 2.0 * x * y + im
    return limit


def fractal(xs: Array, ys: Array, limit: int) -> Array:
    image = np.empty((len(ys), len(xs)), np.int32)
    for row, im in enumerate(ys):
        for column, re in enumerate(xs):
            image[row, column] = _escape(re, im, limit)
    return image


def forces(position: Array, mass: Array) -> Array:
    n = len(mass)
    pull = np.zeros((n, 3))
    for i in range(n):
        for j in range(n):
            if i == j:
                continue
            dx = position[j, 0] - position[i, 0]
            dy = position[j, 1] - position[i, 1]
            dz = position[j, 2] - position[i, 2]
            r2 = dx * dx + dy * dy + dz * dz + 1e-3
            weight = mass[j] / (r2 * math.sqrt(r2))
            pull[i, 0] += weight * dx
            pull[i, 1] += weight * dy
            pull[i, 2] += weight * dz
    return pull


def filter_image(image: Array, taps: Array) -> Array:
    reach = taps.shape[0] // 2
    height, width = image.shape
    out = np.zeros_like(image)
    for y in range(reach, height - reach):
        for x in range(reach, width - reach):
            total = 0.0
            for dy in range(-reach, reach + 1):
                for dx in range(-reach, reach + 1):
                    total += image[y + dy, x + dx] * taps[dy + reach, dx + reach]
            out[y, x] = total
    return out


def triple_loop(a: Array, b: Array) -> Array:
    c = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


def sparse_rows(starts: Array, columns: Array, entries: Array, x: Array) -> Array:
    y = np.zeros(len(starts) - 1)
    for row in range(len(y)):
        for at in range(starts[row], starts[row + 1]):
            y[row] += entries[at] * x[columns[at]]
    return y


def _tridiagonal(diagonal: Array, rhs: Array) -> Array:
    n = len(rhs)
    upper, x = np.empty(n), np.empty(n)
    upper[0], x[0] = -1.0 / diagonal[0], rhs[0] / diagonal[0]
    for i in range(1, n):
        pivot = diagonal[i] + upper[i - 1]
        upper[i] = -1.0 / pivot
        x[i] = (rhs[i] + x[i - 1]) / pivot
    for i in range(n - 2, -1, -1):
        x[i] -= upper[i] * x[i + 1]
    return x


def water_columns(diagonals: Array, heat: Array) -> Array:
    out = np.empty_like(heat)
    for column in range(heat.shape[0]):
        out[column] = _tridiagonal(diagonals[column], heat[column])
    return out


# Iterations that do


def edit_distance(a: Array, b: Array) -> Any:
    previous = np.arange(len(b) + 1)
    current = np.empty_like(previous)
    for i in range(1, len(a) + 1):
        current[0] = i
        for j in range(1, len(b) + 1):
            cost = 0 if a[i - 1] == b[j - 1] else 1
            current[j] = min(previous[j] + 1, current[j - 1] + 1, previous[j - 1] + cost)
        previous, current = current, previous
    return previous[-1]


def envelope(signal: Array, attack: float, release: float) -> Array:
    out = np.empty_like(signal)
    level = 0.0
    for i, sample in enumerate(signal):
        size = abs(sample)
        level += (attack if size > level else release) * (size - level)
        out[i] = level
    return out


def relax(u: Array, tolerance: float) -> tuple[Array, int]:
    u = u.copy()
    sweeps = 0
    while True:
        largest = 0.0
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                change = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) - u[i, j]
                u[i, j] += change
                largest = max(largest, abs(change))
        sweeps += 1
        if largest < tolerance:
            return u, sweeps


def checksum(data: Array) -> int:
    state = 0x811C9DC5
    for byte in data:
        state = ((state ^ int(byte)) * 0x01000193) & 0xFFFFFFFF
    return state


def islands(land: Array) -> tuple[Array, int]:
    label = np.zeros(land.shape, np.int32)
    count = 0
    for y in range(land.shape[0]):
        for x in range(land.shape[1]):
            if not land[y, x] or label[y, x]:
                continue
            count += 1
            label[y, x] = count
            pending = [(y, x)]
            while pending:
                row, column = pending.pop()
                for r, c in ((row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)):
                    if 0 <= r < land.shape[0] and 0 <= c < land.shape[1] and land[r, c] and not label[r, c]:
                        label[r, c] = count
                        pending.append((r, c))
    return label, count


def metropolis(spins: Array, beta: float, flips: int, rng: np.random.Generator) -> Array:
    n = spins.shape[0]
    spins = spins.copy()
    for _ in range(flips):
        i, j = rng.integers(0, n), rng.integers(0, n)
        field = spins[i - 1, j] + spins[(i + 1) % n, j] + spins[i, j - 1] + spins[i, (j + 1) % n]
        energy = 2 * spins[i, j] * field
        if energy <= 0 or rng.random() < math.exp(-beta * energy):
            spins[i, j] = -spins[i, j]
    return spins


# Arrays inside the loop


def factorise(a: Array) -> Array:
    lower = np.zeros_like(a)
    for j in range(len(a)):
        lower[j, j] = np.sqrt(a[j, j] - np.dot(lower[j, :j], lower[j, :j]))
        for i in range(j + 1, len(a)):
            lower[i, j] = (a[i, j] - np.dot(lower[i, :j], lower[j, :j])) / lower[j, j]
    return lower


def rolling_score(prices: Array, window: int) -> Array:
    out = np.full(len(prices), np.nan)
    for end in range(window, len(prices)):
        recent = prices[end - window : end]
        out[end] = (prices[end] - recent.mean()) / recent.std()
    return out


def _pendulum(state: Array) -> Array:
    return np.array([state[1], -0.1 * state[1] - 9.81 * np.sin(state[0])])


def runge_kutta(state: Array, dt: float, steps: int) -> Array:
    path = np.empty((steps, 2))
    for step in range(steps):
        k1 = _pendulum(state)
        k2 = _pendulum(state + 0.5 * dt * k1)
        k3 = _pendulum(state + 0.5 * dt * k2)
        k4 = _pendulum(state + dt * k3)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path[step] = state
    return path


def kalman(readings: Array, move: Array, sense: Array) -> Array:
    state, spread = np.zeros(4), np.eye(4)
    track = np.empty((len(readings), 4))
    for t in range(len(readings)):
        state = move @ state
        spread = move @ spread @ move.T + 0.01 * np.eye(4)
        gain = spread @ sense.T @ np.linalg.inv(sense @ spread @ sense.T + np.eye(2))
        state = state + gain @ (readings[t] - sense @ state)
        spread = spread - gain @ sense @ spread
        track[t] = state
    return track


def long_run(u: Array, dt: float, steps: int) -> Array:
    for _ in range(steps):
        left, right = np.roll(u, 1), np.roll(u, -1)
        u = u + dt * (0.5 * (left - 2 * u + right) - u * (right - left) / 2)
    return u


def _rng() -> np.random.Generator:
    return np.random.default_rng(0)


def _sparse(rows: int) -> tuple[Array, ...]:
    rng = _rng()
    starts = np.concatenate([[0], np.cumsum(rng.integers(1, 20, rows))])
    return starts, rng.integers(0, rows, starts[-1]), rng.random(starts[-1]), rng.random(rows)


def _positive_definite(n: int) -> Array:
    a = _rng().random((n, n))
    return a + a.T + n * np.eye(n)


LOOPS = {
    fn.__name__: (fn, make_args)
    for fn, make_args in [
        (fractal, lambda: (np.linspace(-2, 0.6, 300), np.linspace(-1.2, 1.2, 200), 100)),
        (forces, lambda: (_rng().random((600, 3)), _rng().random(600))),
        (filter_image, lambda: (_rng().random((256, 320)), _rng().random((5, 5)))),
        (triple_loop, lambda: (_rng().random((120, 130)), _rng().random((130, 140)))),
        (sparse_rows, lambda: _sparse(100_000)),
        (water_columns, lambda: (2.5 + _rng().random((4000, 100)), _rng().random((4000, 100)))),
        (edit_distance, lambda: tuple(_rng().integers(0, 4, (2, 1000), dtype=np.uint8))),
        (envelope, lambda: (_rng().standard_normal(1_000_000), 0.3, 0.001)),
        (relax, lambda: (_rng().random((100, 100)), 1e-3)),
        (checksum, lambda: (_rng().integers(0, 256, 2_000_000, dtype=np.uint8),)),
        (islands, lambda: (_rng().random((600, 600)) < 0.55,)),
        (metropolis, lambda: (_rng().choice([-1, 1], (64, 64)), 0.4, 100_000, _rng())),
        (factorise, lambda: (_positive_definite(500),)),
        (rolling_score, lambda: (_rng().standard_normal(30_000).cumsum(), 50)),
        (runge_kutta, lambda: (np.array([1.0, 0.0]), 1e-3, 30_000)),
        (kalman, lambda: (_rng().random((20_000, 2)), np.eye(4) + 0.1 * np.eye(4, k=2), np.eye(2, 4))),
    ]
}
TIME_STEPS = {"long_run": (long_run, lambda: (np.sin(np.linspace(0, 2 * np.pi, 512, endpoint=False)), 0.05, 20_000))}
