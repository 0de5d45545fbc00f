from collections.abc import Callable
from types import FunctionType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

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


def prepare(name: str, function: Any, args: tuple[Any, ...]) -> Callable[[], Any]:
    if name == "next_logits":
        raise KeyError(name)  # its target is set against PyTorch
    compiled = jax.jit(OWN_SPELLINGS.get(name) or with_jnp(function))
    placed = [jnp.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
    return lambda: jax.block_until_ready(compiled(*placed))
