"""Statistics and learning."""

from typing import Any

import numpy as np
from numpy.random import default_rng

Array = Any


def k_means(points: Array, centres: Array, iterations: int) -> tuple[Array, Array]:
    """Lloyd's algorithm."""
    for _ in range(iterations):
        labels = np.linalg.norm(points[:, None] - centres[None], axis=2).argmin(axis=1)
        centres = np.array([points[labels == k].mean(axis=0) for k in range(len(centres))])
    return centres, labels


def gaussian_mixture(x: Array, means: Array, iterations: int) -> dict[str, Array]:
    """Expectation-maximisation for a mixture of normal distributions."""
    weights, variances = np.ones(len(means)) / len(means), np.full(len(means), x.var())
    for _ in range(iterations):
        log_density = np.log(weights) - 0.5 * (np.log(2 * np.pi * variances) + (x[:, None] - means) ** 2 / variances)
        share = np.exp(log_density - np.logaddexp.reduce(log_density, axis=1, keepdims=True))
        total = share.sum(axis=0)
        weights, means = total / len(x), share.T @ x / total
        variances = (share * (x[:, None] - means) ** 2).sum(axis=0) / total
    return {"weights": weights, "means": means, "variances": variances}


def logistic_regression(features: Array, labels: Array, rate: float, epochs: int) -> tuple[Array, list[Any]]:
    """Gradient descent on standardised features, which returns the weights and each epoch's loss."""
    x = np.c_[np.ones(len(features)), (features - features.mean(axis=0)) / features.std(axis=0)]
    weights, losses = np.zeros(x.shape[1]), []
    for _ in range(epochs):
        p = 1 / (1 + np.exp(-x.dot(weights)))
        losses.append(-np.mean(labels * np.log(p) + (1 - labels) * np.log(1 - p)))
        weights -= rate * x.T.dot(p - labels) / len(x)
    return weights, losses


def viterbi(start: Array, transition: Array, emission: Array, observed: Array) -> Array:
    """The likeliest states of a hidden Markov model."""
    score = np.log(start) + np.log(emission[:, observed[0]])
    came_from = np.zeros((len(observed), len(start)), dtype=int)
    for t in range(1, len(observed)):
        candidates = score[:, None] + np.log(transition)
        came_from[t] = candidates.argmax(axis=0)
        score = candidates.max(axis=0) + np.log(emission[:, observed[t]])
    path = np.empty(len(observed), dtype=int)
    path[-1] = score.argmax()
    for t in range(len(observed) - 1, 0, -1):
        path[t - 1] = came_from[t, path[t]]
    return path


PROGRAMS = {
    k_means: lambda n: (default_rng(0).random((100 * n, 3)), default_rng(1).random((5, 3)), 4),
    gaussian_mixture: lambda n: (default_rng(0).standard_normal(200 * n), np.array([-1.0, 0.2, 1.5]), 5),
    logistic_regression: lambda n: (
        default_rng(0).random((100 * n, 20)),
        default_rng(1).integers(2, size=100 * n),
        0.1,
        10,
    ),
    viterbi: lambda n: (
        np.full(40, 1 / 40),
        *default_rng(0).random((2, 40, 40)),
        default_rng(1).integers(40, size=n // 2),
    ),
}
