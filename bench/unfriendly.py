"""Programs that give a compiler little to gain, or much to do."""

from collections.abc import Callable
from typing import Any

import numpy as np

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
    for step in range(operations // 2):
        y = y * x + 1 / (step + 2)
    return y


def tangle(x: Any, operations: int) -> Any:
    values, state = [x, x + 1, x * 0.5], 1
    for _ in range(operations):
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
    "masked array": (lambda x: (x * 2).sum(), lambda: [np.ma.masked_less(np.arange(100.0), 5)]),
}
