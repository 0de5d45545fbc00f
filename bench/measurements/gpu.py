"""Ten of the workloads at sizes that fill a data-centre GPU, beside CuPy, torch.compile and JAX.

All run in one process, on inputs that are on the device, and each batch of calls ends with a wait for the GPU.
"""

import importlib.util
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import jitk

from ..processes.worker import agrees
from ..programs.workloads import WORKLOADS

_M = 1 << 20


def _specs(dtype: str, *shapes: Any) -> list[Any]:
    return [jitk.Spec(shape, dtype) for shape in shapes]


SPECS = {
    "black_scholes": [*_specs("f8", *[32 * _M] * 3), 0.02, 0.3],
    "gelu": _specs("f4", 128 * _M),
    "adamw": [*_specs("f4", *[32 * _M] * 4), 7.0, 1e-3],
    "softmax": _specs("f4", (32768, 4096)),
    "layer_norm": _specs("f4", (32768, 4096), 4096, 4096),
    "batch_norm": _specs("f4", (256, 128, 56, 56), 128, 128),
    "pairwise": _specs("f4", (4096, 64), (4096, 64)),
    "gravity": _specs("f8", (8192, 3), 8192),
    "mlp": _specs("f4", (8192, 768), (768, 3072), 3072, (3072, 768), 768),
    "top_logits": _specs("f4", (1024, 50_257)),
}


def _arguments(name: str) -> list[Any]:
    """Values drawn from those of the CPU's workload, so that each lies in its proper range."""
    rng, pairs = np.random.default_rng(0), zip(SPECS[name], WORKLOADS[name][1](), strict=True)
    return [rng.choice(small.ravel(), spec.shape) if isinstance(spec, jitk.Spec) else spec for spec, small in pairs]


def _calls(name: str, args: list[Any]) -> dict[str, Callable[[], Any]]:
    import cupy

    def placed(move: Callable[[Any], Any]) -> list[Any]:
        return [move(arg) if isinstance(arg, np.ndarray) else arg for arg in args]

    function, arrays = WORKLOADS[name][0], placed(cupy.asarray)
    calls = {"jitk": partial(jitk.jit(function, strict=True), *arrays), "cupy": partial(function, *arrays)}
    if importlib.util.find_spec("torch"):
        import torch

        from ..peers.with_torch import SPELLINGS

        calls["torch.compile"] = partial(torch.compile(SPELLINGS[name]), *placed(lambda x: torch.from_numpy(x).cuda()))
    if importlib.util.find_spec("jax"):
        import jax

        from ..peers.with_jax import OWN_SPELLINGS, with_jnp

        jax.config.update("jax_default_matmul_precision", "highest")  # no TF32, as for the others
        calls["jax"] = partial(jax.jit(OWN_SPELLINGS.get(name) or with_jnp(function)), *placed(jax.numpy.asarray))
    return dict(calls)


def _seconds(call: Callable[[], Any], batch: int = 10) -> float:
    import cupy

    times = []
    for _ in range(6):
        start = time.perf_counter()
        for _ in range(batch):
            result = call()
        getattr(result[0] if isinstance(result, tuple) else result, "block_until_ready", int)()
        cupy.cuda.runtime.deviceSynchronize()
        times.append((time.perf_counter() - start) / batch)
    return statistics.median(times[1:])


def report() -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import cupy

    block, ratios = cupy.ones(1 << 30, "u1"), []
    copying = 2 * block.nbytes / _seconds(block.copy)
    print(f"A copy moves {copying / 1e12:.2f} TB/s.\n")
    print("| program | ms | over the best | share of that bandwidth | first call (s) |\n|---|---|--:|--:|--:|")
    for name in SPECS:
        calls, start = _calls(name, args := _arguments(name)), time.perf_counter()
        results, first = calls["jitk"](), time.perf_counter() - start
        pairs = [(x if isinstance(x, tuple) else (x,)) for x in (results, calls["cupy"]())]
        if not agrees(*(tuple(x.get() for x in pair) for pair in pairs)):
            print(f"| {name} | differs from CuPy, and is left out | | | |", flush=True)
            continue
        times = {contender: _seconds(call) for contender, call in calls.items()}
        ratios.append(min(seconds for contender, seconds in times.items() if contender != "jitk") / times["jitk"])
        share = sum(getattr(x, "nbytes", 0) for x in (*args, *pairs[0])) / times["jitk"] / copying
        listed = ", ".join(f"{contender} {seconds * 1e3:.3g}" for contender, seconds in times.items())
        print(f"| {name} | {listed} | {ratios[-1]:.2f}x | {share:.0%} | {first:.2f} |", flush=True)
    if ratios:
        print(f"| geometric mean of {len(ratios)} | | {statistics.geometric_mean(ratios):.2f}x | | |")
