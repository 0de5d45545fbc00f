"""Programs that give a compiler little to gain, or much to do."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np

_log = logging.getLogger(__name__)
_rng = np.random.default_rng(0)


def converge(u: Any, tolerance: float) -> Any:
    error = np.inf
    while error > tolerance:
        new = u.copy()
        new[1:-1, 1:-1] = 0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] + u[1:-1, 1:-1])
        error = np.abs(new - u).max()
        u = new
    return u


def long_chain(x: Any, operations: int) -> Any:
    y = x
    for step in [*range(operations // 2)]:
        y = y * x + 1 / (step + 2)
    return y


def tangle(x: Any, operations: int) -> Any:
    values, state = [x, x + 1, x * 0.5], 1
    for _ in [None] * operations:
        state = state * 48271 % 2147483647
        a, b = values[-1], values[-2 - state % 2]
        values.append((np.add, np.subtract, np.multiply, np.maximum)[state // 7 % 4](a, b))
    return values[-1]


def branch(x: Any) -> Any:
    return x * 2 if x.sum() > 0 else -x


def scalar_loop(x: Any) -> Any:
    total = 0.0
    for i in range(len(x)):
        total += x[i] * x[i]
    return total


def solve(a: Any, b: Any) -> Any:
    return np.linalg.solve(a + a.T, b) * 2


def draw(x: Any) -> Any:
    return x + _rng.standard_normal(x.shape)


def power_iteration(a: Any) -> Any:
    v, change = np.ones(len(a)), 1.0
    while change > 1e-12:
        w = a @ v
        w /= np.linalg.norm(w)
        change, v = np.abs(w - v).max(), w
    return v


def newton(a: Any, b: Any) -> Any:
    x = np.zeros_like(b)
    while np.linalg.norm(residual := a @ x + 20 * x + np.tanh(x) - b) > 1e-12:
        x = x - np.linalg.solve(a + np.diag(21 - np.tanh(x) ** 2), residual)
    return x


def denoise(image: Any) -> Any:
    """By total variation, with Chambolle's projection."""
    px, py, last = np.zeros_like(image), np.zeros_like(image), np.inf
    for _ in range(60):
        out = image + np.diff(px, axis=0, prepend=0) + np.diff(py, axis=1, prepend=0)
        gx, gy = np.diff(out, axis=0, append=out[-1:]), np.diff(out, axis=1, append=out[:, -1:])
        size = np.sqrt(gx**2 + gy**2)
        px, py = (px + gx / 4) / (1 + size * 2.5), (py + gy / 4) / (1 + size * 2.5)
        energy = float(((out - image) ** 2).sum() + 0.1 * size.sum())
        if abs(last - energy) < 1e-4 * energy:
            break
        last = energy
    return out


def hill_shade(heights: Any) -> Any:
    dy, dx = np.gradient(heights, 0.1)
    normal = np.empty((*heights.shape, 3))
    normal[..., 0], normal[..., 1], normal[..., 2] = -dx, -dy, 1
    normal /= np.sqrt((normal**2).sum(-1, keepdims=True))
    light = normal.dot([0.5, 0.5, 0.5**0.5])
    low, high = light.min(), light.max()
    if high - low > 1e-6:
        light = (light - low) / (high - low)
    return np.clip(light, 0, 1)


def radial_basis(points: Any, centres: Any, values: Any) -> Any:
    def kernel(a: Any) -> Any:
        return np.exp(-50 * ((a[:, None] - centres) ** 2).sum(-1))

    total = np.zeros(len(points))
    for centre, weight in zip(centres, np.linalg.solve(kernel(centres) + np.eye(len(centres)), values), strict=True):
        total += weight * np.exp(-50 * np.linalg.norm(points - centre, axis=1) ** 2)
    return total


def logged(x: Any) -> Any:
    for step in range(50):
        x = x * 0.5 + 1
        _log.debug("step %d", step)
    return x


def _random(*shapes: Any) -> Callable[[], list[Any]]:
    return lambda: [np.random.default_rng(1).random(shape) for shape in shapes]


UNFRIENDLY: dict[str, tuple[Callable[..., Any], Callable[[], list[Any]]]] = {
    "one addition, 3": (lambda x: x + 1, _random(3)),
    "one addition, 10^4": (lambda x: x + 1, _random(10**4)),
    "one addition, 10^7": (lambda x: x + 1, _random(10**7)),
    "a view": (lambda x: x[1:].T, _random((5, 5))),
    "argmax, 10^6": (lambda x: x.argmax(), _random(10**6)),
    "cumsum, 10^6": (lambda x: x.cumsum(), _random(10**6)),
    "branch, 100": (branch, _random(100)),
    "branch, 10^5": (branch, _random(10**5)),
    "branch, 10^6": (branch, _random(10**6)),
    "scalar loop, 10^5": (scalar_loop, _random(10**5)),
    "solve, 100": (solve, _random((100, 100), 100)),
    "matrix product, 500": (lambda a, b: a @ b + 1, _random((500, 500), (500, 500))),
    "sort, 10^5": (lambda x: np.sort(x * 2) + 1, _random(10**5)),
    "random draw, 10^5": (draw, _random(10**5)),
    "mask, 10^6": (lambda x: x[x > 0.5], _random(10**6)),
    "random draw, 10": (draw, _random(10)),
    "mask, 100": (lambda x: x[x > 0.5] * 2, _random(100)),
    "FFT, 64": (lambda x: np.fft.rfft(x * x).real + 1, _random(64)),
    "while loop, 8": (power_iteration, _random((8, 8))),
    "while with solve, 8": (newton, _random((8, 8), 8)),
    "logging loop, 10": (logged, _random(10)),
    "total variation, 128^2": (denoise, _random((128, 128))),
    "hill shading, 300^2": (hill_shade, _random((300, 300))),
    "radial basis, 2000x60": (radial_basis, _random((2000, 2), (60, 2), 60)),
    "masked array": (lambda x: (x * 2).sum(), lambda: [np.ma.masked_less(np.arange(100.0), 5)]),
}
