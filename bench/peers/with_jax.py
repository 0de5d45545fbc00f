from collections.abc import Callable
from types import FunctionType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..programs import derivatives
from ..programs.training import LEARNING_RATE, STEPS

jax.config.update("jax_enable_x64", True)


def heat(u: Any, steps: int) -> Any:
    def step(_: int, u: Any) -> Any:
        change = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        return u + jnp.pad(0.2 * change, 1)

    return jax.lax.fori_loop(0, steps, step, u)


def escape_time(c: Any, steps: int) -> Any:
    def step(_: int, state: Any) -> Any:
        z, count = state
        live = z.real**2 + z.imag**2 < 4
        return jnp.where(live, z * z + c, z), count + live

    return jax.lax.fori_loop(0, steps, step, (jnp.zeros_like(c), jnp.zeros(c.shape, jnp.int32)))[1]


OWN_SPELLINGS: dict[str, Callable[..., Any]] = {
    "heat": heat,
    "escape_time": escape_time,
    "top_logits": lambda x: jax.lax.top_k(x, 50)[1],
    "knn": lambda queries, corpus: jax.lax.top_k(queries @ corpus.T, 10)[0][:, ::-1],
}


def with_jnp(function: Any) -> Any:
    """The same code, and the helpers in its module, with `np` meaning `jax.numpy`."""
    scope = {**function.__globals__, "np": jnp}
    scope |= {name: FunctionType(f.__code__, scope) for name, f in scope.items() if isinstance(f, FunctionType)}
    return scope[function.__name__]


def _process_likelihood(p: Any, x: Any, y: Any) -> Any:
    lower = jnp.linalg.cholesky(with_jnp(derivatives.covariance)(p, x))
    return 0.5 * jnp.sum(jax.scipy.linalg.solve_triangular(lower, y, lower=True) ** 2) + jnp.log(jnp.diag(lower)).sum()


def _trajectory_misfit(p: Any, state: Any, observed: Any) -> Any:
    def step(state: Any, seen: Any) -> Any:
        state = with_jnp(derivatives.runge_kutta_step)(state, p)
        return state, jnp.sum((state - seen) ** 2)

    return jax.lax.scan(step, state, observed)[1].sum()


_for_each_example = jax.vmap(jax.grad(with_jnp(derivatives.example_loss)), (None, 0, 0))
OWN_SPELLINGS |= {
    "residual_jacobian": jax.jacfwd(with_jnp(derivatives.residuals)),
    "mixture_hessian": jax.hessian(with_jnp(derivatives.mixture_likelihood)),
    "logistic_hessian": jax.hessian(with_jnp(derivatives.logistic_likelihood)),
    "process_gradient": jax.grad(_process_likelihood),
    "example_gradients": lambda first, second, x, y: _for_each_example((first, second), x, y),
    "trajectory_gradient": jax.grad(_trajectory_misfit),
}


def _adamw(params: Any, grads: Any, moments: Any, steps: Any) -> Any:
    means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, moments[0], grads)
    squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, moments[1], grads)
    rate, scale = LEARNING_RATE / (1 - 0.9**steps), (1 - 0.999**steps) ** -0.5

    def moved(p: Any, m: Any, v: Any) -> Any:
        return p * (1 - LEARNING_RATE * 0.01) - rate * m / (jnp.sqrt(v) * scale + 1e-8)

    return jax.tree.map(moved, params, means, squares), (means, squares), steps + 1


def _loss(layers: Any, running: Any, x: Any, labels: Any) -> Any:
    moved = []
    for layer, moments in zip(layers[:-1], running, strict=True):
        x = x @ layer["weight"]
        mean, variance = x.mean(0), x.var(0)
        moved.append(moments + 0.1 * (jnp.stack([mean, variance]) - moments))
        x = jax.nn.relu((x - mean) * (layer["gain"] * jax.lax.rsqrt(variance + 1e-5)) + layer["bias"])
    scores = jax.nn.log_softmax(x @ layers[-1]["weight"] + layers[-1]["bias"])
    return -(scores * jax.nn.one_hot(labels, 10, dtype=scores.dtype)).sum(1).mean(), moved


def _stepper(name: str, params: Any, *rest: Any) -> Callable[[], Any]:
    """One compiled step, which reuses the memory of its state."""

    def train(params: Any, moments: Any, steps: Any, running: Any, *batch: Any) -> Any:
        (loss, running), grads = jax.value_and_grad(_loss, has_aux=True)(params, running, *batch)
        return (*_adamw(params, grads, moments, steps), running), loss

    def update(params: Any, moments: Any, steps: Any, grads: Any) -> Any:
        return _adamw(params, grads, moments, steps), None

    kept = int(name == "training_step")
    state = [params, tuple(jax.tree.map(jnp.zeros_like, params) for _ in range(2)), jnp.float32(1), *rest[:kept]]
    compiled = jax.jit(train if kept else update, donate_argnums=range(len(state)))

    def step() -> Any:
        state[:], loss = compiled(*state, *rest[kept:])
        return (loss if kept else state[0]).block_until_ready()

    return step


def prepare(name: str, function: Any, args: tuple[Any, ...]) -> Callable[[], Any]:
    if name in STEPS:
        return _stepper(name, *jax.tree.map(jnp.array, args))
    if name == "next_logits":
        raise KeyError(name)  # its target is set against PyTorch
    compiled = jax.jit(OWN_SPELLINGS.get(name) or with_jnp(function))
    placed = [jnp.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
    return lambda: jax.block_until_ready(compiled(*placed))
