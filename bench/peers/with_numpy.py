"""NumPy as an expert writes it, where that is not how the workload is written. jitk always gets the workload."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

Array = Any


def gelu(x: Array) -> Array:
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * (x * x * x))))


def _normalised(scores: Array) -> Array:
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=-1, keepdims=True)
    return scores


def softmax(x: Array) -> Array:
    return _normalised(x - x.max(axis=-1, keepdims=True))


def attention(q: Array, k: Array, v: Array) -> Array:
    scores = (q * 0.125) @ k.mT
    scores -= scores.max(axis=-1, keepdims=True)
    return _normalised(scores) @ v


def layer_norm(x: Array, gain: Array, bias: Array) -> Array:
    y = x - x.mean(axis=-1, keepdims=True)
    y /= np.sqrt(np.vecdot(y, y)[..., None] / x.shape[-1] + 1e-5)
    y *= gain
    y += bias
    return y


def column_scores(x: Array) -> Array:
    y = x - x.mean(axis=0)
    return np.maximum(y.max(axis=0), -y.min(axis=0)) / np.sqrt(np.einsum("ij,ij->j", y, y) / len(x))


def _squared_distances(a: Array, b: Array) -> Array:
    """Not through a matrix product, which loses digits for points that are close."""
    d = a[:, None] - b
    return np.einsum("ijk,ijk->ij", d, d)


def gravity(pos: Array, mass: Array) -> Array:
    d = pos.T[:, None, :] - pos.T[:, :, None]
    squares = np.einsum("kij,kij->ij", d, d) + 1e-3
    return np.einsum("kij,ij->ik", d, mass / (squares * np.sqrt(squares)))


def escape_time(c: Array, steps: int) -> Array:
    """Points that have escaped are dropped."""
    count, places, c = np.zeros(c.shape, np.int32), np.arange(c.size), c.ravel()
    z = np.zeros_like(c)
    for _ in range(steps):
        live = z.real * z.real + z.imag * z.imag < 4
        z, c, places = z[live], c[live], places[live]
        z = z * z + c
        count.ravel()[places] += 1
    return count


def top_logits(x: Array) -> Array:
    best = np.argpartition(x, -50, axis=-1)[:, -50:]
    return np.take_along_axis(best, np.argsort(-np.take_along_axis(x, best, -1), axis=-1), -1)


SPELLINGS: dict[str, Callable[..., Any]] = {
    **{f.__name__: f for f in (gelu, softmax, attention, layer_norm, column_scores, gravity, escape_time, top_logits)},
    "pairwise": lambda a, b: np.sqrt(_squared_distances(a, b)),
    "nearest_centre": lambda points, centres: _squared_distances(points, centres).argmin(1),
    "knn": lambda queries, corpus: np.sort(np.partition(queries @ corpus.T, -10, axis=-1)[:, -10:], axis=-1),
    "unit_vectors": lambda v: v / np.sqrt(np.einsum("ij,ij->i", v, v))[:, None],
    "kernel_density": lambda points, samples: np.exp(-0.5 * _squared_distances(points, samples)).mean(axis=1),
    "look_up": lambda table, indices, weights: (weights[:, None] @ table[indices])[:, 0],
}


def prepare(name: str, function: Any, args: tuple[Any, ...]) -> Callable[[], Any]:
    return partial(SPELLINGS.get(name, function), *args)
