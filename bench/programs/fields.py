"""Twenty array programs from as many fields, written without a look at what jitk does well.

None writes to an array, so that JAX and `torch.compile` can take the same source.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .workloads import F32, F64, normal, uniform

Array = Any


def vegetation_index(bands: Array) -> Array:
    """Remote sensing: the mean index of each day, over the pixels with no cloud."""
    red, infrared, blue = (bands[:, band].astype(np.float32) / 10_000 for band in (2, 3, 0))
    index = (infrared - red) / (infrared + red + 1e-6)
    clear = blue < 0.3
    return np.where(clear, index, 0).sum(axis=(1, 2)) / clear.sum(axis=(1, 2)).astype(np.float32)


def lennard_jones(positions: Array, box: float) -> Array:
    """Chemistry: each atom's energy in a periodic box."""
    d = positions[:, None] - positions[None]
    d = d - box * np.round(d / box)
    r2 = (d * d).sum(-1) + np.eye(len(positions)) * 1e6
    inverse6 = 1 / (r2 + 0.5) ** 3
    return np.where(r2 < 6.25, 4 * inverse6 * (inverse6 - 1), 0).sum(1)


def box_overlaps(a: Array, b: Array) -> Array:
    """Vision: the best intersection over union of each box."""
    low, high = np.maximum(a[:, None, :2], b[:, :2]), np.minimum(a[:, None, :2] + a[:, None, 2:], b[:, :2] + b[:, 2:])
    shared = np.clip(high - low, 0, None).prod(-1)
    return (shared / (a[:, 2:].prod(-1)[:, None] + b[:, 2:].prod(-1) - shared)).max(1)


def drawdowns(returns: Array) -> Array:
    """Finance: the deepest fall of each path from its peak."""
    wealth = np.cumsum(np.log1p(0.01 * returns), axis=1)
    return (1 - np.exp(wealth - np.maximum.accumulate(wealth, axis=1))).max(axis=1)


def allele_association(genotypes: Array, trait: Array) -> Array:
    """Genetics: the t statistic of each variant."""
    g, y = genotypes.astype(np.float32), trait - trait.mean()
    g = g - g.mean(0)
    r = (y @ g) / np.sqrt((g * g).sum(0) * (y @ y))
    return r * np.sqrt((len(y) - 2) / (1 - r * r))


def beam_pattern(weights: Array, places: Array, angles: Array) -> Array:
    """Radio: the gain of an array of antennas in each direction."""
    phases = np.exp(2j * np.pi * np.sin(angles)[:, None] * places)
    return 10 * np.log10(np.abs(phases @ weights) ** 2 + 1)


def bilinear_warp(image: Array, x: Array, y: Array) -> Array:
    """Graphics: an image sampled between its pixels."""
    left, top = np.floor(x), np.floor(y)
    u, v, j, i = (x - left)[..., None], (y - top)[..., None], left.astype(np.int32), top.astype(np.int32)
    upper, lower = image[i, j] * (1 - u) + image[i, j + 1] * u, image[i + 1, j] * (1 - u) + image[i + 1, j + 1] * u
    return upper * (1 - v) + lower * v


def vorticity(u: Array, v: Array, latitude: Array) -> Array:
    """Weather: the zonal mean of squared absolute vorticity on each level."""
    dv = (np.roll(v, -1, 2) - np.roll(v, 1, 2))[:, 1:-1] / np.cos(latitude[1:-1, None])
    du = u[:, 2:] - u[:, :-2]
    return ((0.5 * (dv - du) + 2 * np.sin(latitude[1:-1, None])) ** 2).mean(2)


def max_pool(x: Array) -> Array:
    """Deep learning: a leaky rectifier and 2x2 pooling."""
    n, c, h, w = x.shape
    return np.where(x > 0, x, 0.1 * x).reshape(n, c, h // 2, 2, w // 2, 2).max(axis=(3, 5))


def term_weights(counts: Array) -> Array:
    """Text: rows of tf-idf with unit length."""
    counts = np.maximum(counts - 6, 0).astype(np.float32)
    rarity = np.log((1 + len(counts)) / (1 + (counts > 0).sum(0).astype(np.float32))) + 1
    weights = np.log1p(counts) * rarity
    return weights / np.sqrt((weights**2).sum(1, keepdims=True))


def game_of_life(cells: Array) -> Array:
    """Automata: one generation on a torus."""
    near = sum(np.roll(np.roll(cells, i, 0), j, 1) for i in (-1, 0, 1) for j in (-1, 0, 1)) - cells
    return ((near == 3) | ((cells == 1) & (near == 2))).astype(np.uint8)


def quaternion_product(p: Array, q: Array) -> Array:
    """Robotics: rotations composed, and made unit again."""
    w = p[:, :1] * q[:, :1] - (p[:, 1:] * q[:, 1:]).sum(1, keepdims=True)
    xyz = p[:, :1] * q[:, 1:] + q[:, :1] * p[:, 1:] + np.cross(p[:, 1:], q[:, 1:])
    product = np.concatenate([w, xyz], 1)
    return product / np.linalg.norm(product, axis=1, keepdims=True)


def von_mises(strain: Array) -> Array:
    """Engineering: the equivalent stress in each element."""
    symmetric = 0.5 * (strain + strain.transpose(0, 2, 1))
    stress = 160 * symmetric + 120 * np.einsum("nii->n", symmetric)[:, None, None] * np.eye(3)
    deviator = stress - np.einsum("nii->n", stress)[:, None, None] * np.eye(3) / 3
    return np.sqrt(1.5 * np.einsum("nij,nij->n", deviator, deviator))


def spectral_lines(wavelengths: Array, centres: Array, widths: Array, depths: Array) -> Array:
    """Astronomy: light through many absorption lines."""
    z = (wavelengths[:, None] - centres) / widths
    return np.exp(-(depths * (0.3 / (1 + z**2) + 0.7 * np.exp(-0.69 * z**2))).sum(1))


def bellman_step(value: Array, capital: Array, shocks: Array, transition: Array) -> Array:
    """Economics: one step of value iteration."""
    spent = shocks[:, None, None] * capital[:, None] ** 0.36 + 0.9 * capital[:, None] - capital
    utility = np.where(spent > 0, np.log(np.maximum(spent, 1e-12)), -1e10)
    return (utility + 0.96 * (transition @ value)[:, None, :]).max(2)


def frame_energy(sound: Array, window: Array) -> Array:
    """Audio: the loudness and the zero crossings of each frame."""
    frames = (sound[1:] - 0.97 * sound[:-1]).reshape(-1, len(window))
    crossings = (np.sign(frames[:, 1:]) != np.sign(frames[:, :-1])).sum(1)
    return 10 * np.log10(((frames * window) ** 2).mean(1)), crossings


def mix_keys(keys: Array) -> Array:
    """Databases: a hash of each row, and its bucket."""
    h = keys[:, 0] * 40_503 + keys[:, 1]
    for factor in (73_244_475, 69_069):
        h = ((h ^ (h >> 16)) * factor) & 0x7FFFFFFF
    return h % 1009


def predicted_ratings(users: Array, items: Array, who: Array, what: Array, ratings: Array) -> Array:
    """Recommenders: the error of a factorisation on known ratings."""
    return np.sqrt((((users[who] * items[what]).sum(1) - ratings) ** 2).mean())


def transport_step(cost: Array, f: Array, g: Array) -> Array:
    """Optimisation: one Sinkhorn step in the log domain."""

    def soft_minimum(x: Array, axis: int) -> Array:
        least = x.min(axis=axis, keepdims=True)
        return (least - 0.1 * np.log(np.exp((least - x) / 0.1).sum(axis=axis, keepdims=True))).squeeze(axis)

    f = 0.5 * (f + soft_minimum(cost - g, 1))
    return f, soft_minimum(cost - f[:, None], 0)


def connectivity(signals: Array) -> Array:
    """Neuroscience: the strength of each region's positive correlations, in each subject."""
    z = (signals - signals.mean(2, keepdims=True)) / signals.std(2, keepdims=True)
    correlation = z @ z.transpose(0, 2, 1) / signals.shape[2]
    return np.maximum(correlation, 0).sum(2)


def _integers(dtype: Any, high: int, *shapes: Any) -> Array:
    rng = np.random.default_rng(3)
    return tuple(rng.integers(high, size=shape, dtype=dtype) for shape in shapes)


FIELDS: dict[str, tuple[Callable[..., Any], Callable[[], Any]]] = {
    function.__name__: (function, make_args)
    for function, make_args in list[tuple[Callable[..., Any], Callable[[], Any]]](
        [
            (vegetation_index, lambda: _integers(np.int16, 5000, (12, 4, 500, 600))),
            (lennard_jones, lambda: (*uniform(F64, 0, 12, (1200, 3)), 12.0)),
            (box_overlaps, lambda: uniform(F32, 1, 100, (3000, 4), (1000, 4))),
            (drawdowns, lambda: normal(F64, (5000, 756))),
            (allele_association, lambda: (*_integers(np.int8, 3, (2500, 6000)), *normal(F32, 2500))),
            (beam_pattern, lambda: (np.exp(1j * np.arange(250.0)), np.arange(250) * 0.5, np.linspace(-1.5, 1.5, 5000))),
            (bilinear_warp, lambda: (*normal(F32, (720, 720, 3)), *uniform(F32, 0, 718, (900, 900), (900, 900)))),
            (vorticity, lambda: (*normal(F32, *[(20, 361, 720)] * 2), np.linspace(-1.5, 1.5, 361, dtype=F32))),
            (max_pool, lambda: normal(F32, (32, 64, 56, 56))),
            (term_weights, lambda: _integers(np.int32, 10, (2000, 3000))),
            (game_of_life, lambda: _integers(np.uint8, 2, (3000, 3000))),
            (quaternion_product, lambda: normal(F64, (500_000, 4), (500_000, 4))),
            (von_mises, lambda: normal(F64, (300_000, 3, 3))),
            (
                spectral_lines,
                lambda: (np.linspace(0, 90, 20_000), *uniform(F64, 0, 90, 150), *uniform(F64, 0.1, 1, 150, 150)),
            ),
            (
                bellman_step,
                lambda: (*normal(F64, (7, 700)), np.linspace(0.1, 9, 700), *uniform(F64, 0.1, 1, 7, (7, 7))),
            ),
            (frame_energy, lambda: (*normal(F32, 400 * 12_000 + 1), np.hanning(400).astype(F32))),
            (mix_keys, lambda: _integers(np.int64, 50_000, (2_000_000, 2))),
            (
                predicted_ratings,
                lambda: (
                    *normal(F32, (9000, 50), (9000, 50)),
                    *_integers(np.int64, 9000, 200_000, 200_000),
                    *normal(F32, 200_000),
                ),
            ),
            (transport_step, lambda: uniform(F32, 0, 1, (2000, 2500), 2000, 2500)),
            (connectivity, lambda: normal(F32, (24, 200, 600))),
        ]
    )
}
