"""Array programs that can be differentiated."""

import dataclasses

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import jitk
from bench.programs import workloads

INDICES = np.array([2, 0, 2, 3])


def inside_the_unit(*shape, seed=0):
    return np.random.default_rng(seed).uniform(0.1, 0.9, shape)


@dataclasses.dataclass(frozen=True)
class Layer:
    weight: np.ndarray
    bias: np.ndarray | None


def overwrite(x):
    y = np.sin(x)
    y[1:, ::2] *= y[:-1, ::2]
    y[0] = x[2] ** 2
    view = y.T[1]
    view += np.exp(view)
    return y


def through_masks(x):
    y = x - 0.5
    y[y > 0] = np.log(y[y > 0]) * x[0, 0]
    return y, np.sqrt(y[y > -0.2] + 0.2).sum(), np.where(x > 0.5, np.sqrt(x - 0.5), 0)


def scatters(x):
    results = [x.copy() for _ in range(6)]
    results[0][INDICES] = x**2
    for ufunc, y in zip((np.add, np.subtract, np.multiply, np.divide, np.maximum), results[1:], strict=True):
        ufunc.at(y, INDICES, np.cos(x))
    return results


def normalise(x):
    mean, variance = np.zeros(5), np.ones(5)
    trained = jitk.nn.batch_norm(x, mean, variance, x[0], x[1], training=True, relu=True)
    return trained, jitk.nn.batch_norm(x, mean, variance)


PROGRAMS = {
    "views": lambda x: (x.T[::-1, 1:] * x[0, :3], x.reshape(2, 10).diagonal(), sliding_window_view(x, 3, 1) ** 2),
    "joins": lambda x: (np.stack([x, x * x], 1), np.roll(x, 2, 1) * np.pad(x, 1, "edge")[2:, :-2]),
    "split": lambda x: np.multiply(*np.split(x, 2)),
    "reductions": lambda x: (x.max(0), x.min(), x.prod(1), x.std(0), x.prod(), workloads.softmax(x)),
    "scans": lambda x: (x.cumsum(0), x.cumprod(1), np.maximum.accumulate(x, 1)),
    "zeros in products": lambda x: ((y := x - np.where(x > 0.8, x.max(), 0)).prod(1), y.cumprod()),
    "gathers": lambda x: (x[INDICES, 1:] ** 2, x[INDICES, INDICES], np.interp(x[0], [0, 0.5, 1], x[1, :3])),
    "top_k": lambda x: (jitk.top_k(x, 2, axis=0)[0], np.sort(x)[:, -2:], np.sort(x, 0)),
    "powers": lambda x: ((-x) ** 3, (-x) ** -2, (-x) ** 7, x**0.5, x**-1.5, 2**x),
    "writes": overwrite,
    "time steps": lambda x: workloads.heat(x * x, 3),
    "masks": through_masks,
    "scatters": scatters,
    "batch_norm": normalise,
    "ties in logaddexp": lambda x: np.logaddexp(x, x.T.T * 1) + np.logaddexp2(0, x - x[0, 0]),
}
