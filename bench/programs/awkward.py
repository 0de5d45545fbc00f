"""Programs of the same kinds as the workloads, at awkward sizes. The scheduler has been tuned on them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .workloads import F32, F64, normal, uniform

Array = Any


def log_sum_exp(x: Array) -> Array:
    top = x.max(axis=-1, keepdims=True)
    return np.log(np.exp(x - top).sum(axis=-1)) + top[:, 0]


def unit_vectors(v: Array) -> Array:
    return v / np.sqrt((v * v).sum(axis=-1, keepdims=True))


def middle_moments(x: Array) -> Array:
    return x.mean(axis=1) + x.max(axis=1) - x.min(axis=1)


def column_argmax(x: Array) -> Array:
    return np.argmax(np.abs(x), axis=0)


def manhattan(a: Array, b: Array) -> Array:
    return np.abs(a[:, None, :] - b[None, :, :]).sum(axis=-1)


def kernel_density(points: Array, samples: Array) -> Array:
    return np.exp(-0.5 * ((points[:, None, :] - samples) ** 2).sum(axis=-1)).mean(axis=1)


def symmetrise(a: Array) -> Array:
    return 0.5 * (a + a.T)


def luminance(rgb: Array) -> Array:
    wide = rgb.astype(np.uint16)
    return ((77 * wide[..., 0] + 150 * wide[..., 1] + 29 * wide[..., 2]) // 255).astype(np.uint8)


def periodic_laplacian(u: Array) -> Array:
    return np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u


def blur_then_edges(image: Array) -> Array:
    x = np.pad(image, 2, mode="edge")
    x = (x[:, :-2] + 2 * x[:, 1:-1] + x[:, 2:]) / 4
    x = (x[:-2] + 2 * x[1:-1] + x[2:]) / 4
    return np.sqrt((x[2:, 1:-1] - x[:-2, 1:-1]) ** 2 + (x[1:-1, 2:] - x[1:-1, :-2]) ** 2)


def rotary(x: Array, cos: Array, sin: Array) -> Array:
    return x * cos + np.concatenate([-x[..., 37:], x[..., :37]], axis=-1) * sin


def look_up(table: Array, indices: Array, weights: Array) -> Array:
    return (table[indices] * weights[..., None]).sum(axis=1)


def digit_sums(n: Array) -> Array:
    return n % 10 + n // 10 % 10 + n // 100 % 10 + n // 1000


def log_likelihood(scores: Array, labels: Array) -> Array:
    shifted = scores - scores.max(axis=1, keepdims=True)
    logarithms = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return logarithms[np.arange(len(labels)), labels].mean()


def mutual_weights(a: Array) -> Array:
    return (a * a.T).sum(axis=1)


def _integers(dtype: Any, high: int, *shape: int) -> Array:
    return np.random.default_rng(2).integers(high, size=shape, dtype=dtype)


AWKWARD: dict[str, tuple[Callable[..., Any], Callable[[], Any]]] = {
    function.__name__: (function, make_args)
    for function, make_args in list[tuple[Callable[..., Any], Callable[[], Any]]](
        [
            (log_sum_exp, lambda: normal(F32, (100_003, 37))),
            (unit_vectors, lambda: normal(F64, (1_000_003, 3))),
            (middle_moments, lambda: normal(F32, (101, 650, 37))),
            (column_argmax, lambda: normal(F32, (2047, 2047))),
            (manhattan, lambda: normal(F32, (1021, 37), (650, 37))),
            (kernel_density, lambda: normal(F64, (1021, 3), (2047, 3))),
            (symmetrise, lambda: normal(F32, (2047, 2047))),
            (luminance, lambda: (_integers(np.uint8, 256, 2047, 2047, 3),)),
            (periodic_laplacian, lambda: normal(F64, (1021, 650))),
            (blur_then_edges, lambda: uniform(F32, 0, 1, (2047, 2047))),
            (rotary, lambda: normal(F32, (37, 1021, 74), (1021, 74), (1021, 74))),
            (
                look_up,
                lambda: (*normal(F32, (5003, 37)), _integers(np.int64, 5003, 20_011, 9), *normal(F32, (20_011, 9))),
            ),
            (digit_sums, lambda: (_integers(np.int32, 10_000, 2047 * 2047),)),
            (log_likelihood, lambda: (*normal(F32, (4099, 1021)), _integers(np.int64, 37, 4099))),
            (mutual_weights, lambda: normal(F32, (2047, 2047))),
        ]
    )
}
