"""Derivatives as scientists ask for them. `bench/peers/with_jax.py` has each in JAX's own style."""

from collections.abc import Callable
from typing import Any

import numpy as np

import jitk

from .workloads import F32, F64, normal

STEP = 1e-3


def residuals(p: Any, t: Any, y: Any) -> Any:
    return p[0] * np.exp(-p[1] * t) * np.cos(p[2] * t + p[3]) - y


def mixture_likelihood(p: Any, x: Any) -> Any:
    """Of three normal peaks on an exponential background."""
    density = p[9] * np.exp(-p[9] * np.abs(x)) * (1 - p[0] - p[3] - p[6]) / 2
    for peak in range(3):
        share, centre, width = p[3 * peak], p[3 * peak + 1], p[3 * peak + 2]
        density = density + share / (2.5066282746310002 * width) * np.exp(-0.5 * ((x - centre) / width) ** 2)
    return -np.sum(np.log(density))


def logistic_likelihood(w: Any, x: Any, y: Any) -> Any:
    scores = x @ w
    return np.sum(np.logaddexp(0, scores) - y * scores)


def covariance(p: Any, x: Any) -> Any:
    return np.exp(p[0] - 0.5 * (x[:, None] - x) ** 2 * np.exp(-2 * p[1])) + np.exp(p[2]) * np.eye(len(x))


def process_likelihood(p: Any, x: Any, y: Any) -> Any:
    lower = np.linalg.cholesky(covariance(p, x))
    return 0.5 * np.sum(np.linalg.solve(lower, y) ** 2) + np.sum(np.log(np.diagonal(lower)))


def example_loss(weights: Any, x: Any, y: Any) -> Any:
    return np.sum((np.tanh(x @ weights[0]) @ weights[1] - y) ** 2)


def populations(state: Any, p: Any) -> Any:
    prey, predators = state
    return np.array([p[0] * prey - p[1] * prey * predators, p[2] * prey * predators - p[3] * predators])


def runge_kutta_step(state: Any, p: Any) -> Any:
    k1 = populations(state, p)
    k2 = populations(state + STEP / 2 * k1, p)
    k3 = populations(state + STEP / 2 * k2, p)
    k4 = populations(state + STEP * k3, p)
    return state + STEP / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


def trajectory_misfit(p: Any, state: Any, observed: Any) -> Any:
    misfit = 0.0
    for seen in observed:
        state = runge_kutta_step(state, p)
        misfit += np.sum((state - seen) ** 2)
    return misfit


def residual_jacobian(p: Any, t: Any, y: Any) -> Any:
    return jitk.jacobian(residuals)(p, t, y)


def mixture_hessian(p: Any, x: Any) -> Any:
    return jitk.hessian(mixture_likelihood)(p, x)


def logistic_hessian(w: Any, x: Any, y: Any) -> Any:
    return jitk.hessian(logistic_likelihood)(w, x, y)


def process_gradient(p: Any, x: Any, y: Any) -> Any:
    return jitk.grad(process_likelihood)(p, x, y)


def example_gradients(first: Any, second: Any, x: Any, y: Any) -> Any:
    return jitk.vmap(jitk.grad(example_loss), (None, 0, 0))((first, second), x, y)


def trajectory_gradient(p: Any, state: Any, observed: Any) -> Any:
    return jitk.grad(trajectory_misfit)(p, state, observed)


_PEAKS = [0.2, -1.0, 0.5, 0.3, 0.0, 0.7, 0.2, 1.5, 0.4, 0.8]
DERIVATIVES: dict[str, tuple[Callable[..., Any], Callable[[], Any]]] = {
    function.__name__: (function, arguments)
    for function, arguments in [
        (residual_jacobian, lambda: (np.array([2, 0.3, 5, 0.1]), np.linspace(0, 9, 10_000), *normal(F64, 10_000))),
        (mixture_hessian, lambda: (np.array(_PEAKS), *normal(F64, 100_000))),
        (logistic_hessian, lambda: normal(F64, 10, (100_000, 10), 100_000)),
        (process_gradient, lambda: (np.array([0.0, -1, -2]), *normal(F64, 500, 500))),
        (example_gradients, lambda: [x / 8 for x in normal(F32, (64, 128), (128, 10), (256, 64), (256, 10))]),
        (trajectory_gradient, lambda: (np.array([1.1, 0.4, 0.1, 0.4]), np.array([9.0, 5]), *normal(F64, (10_000, 2)))),
    ]
}
