"""All the programs that the benchmark times, by group."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from examples.gpt2 import next_logits, random_model

from ..small import IS_SMALL, shrunk
from . import MakeArguments
from .algorithms import ALGORITHMS
from .awkward import AWKWARD
from .derivatives import DERIVATIVES
from .fields import FIELDS
from .fresh import FRESH
from .irregular import IRREGULAR
from .loop_workloads import LOOPS, TIME_STEPS
from .mixed_workloads import MIXED
from .serial import SERIAL
from .spellings import SPELLINGS
from .training import STEPS
from .workloads import F32, F64, WORKLOADS, attention, matmul, normal, softmax

Program = tuple[Callable[..., Any], Callable[[], Any]]


def _gpt2_arguments() -> tuple[Any, ...]:
    return np.arange(128) * 389, random_model(6, 768, 12, 50_257, 1024)  # the sizes of distilgpt2


def _seeded(make: MakeArguments) -> Any:
    return make(np.random.default_rng(0))


def gram(a: Any) -> Any:
    return a.T @ a


def dequantised(x: Any, weights: Any) -> Any:
    return x @ weights.astype(F32).T


def causal_attention(q: Any, k: Any, v: Any) -> Any:
    return softmax(np.where(np.tri(q.shape[-2], dtype=bool), q @ np.swapaxes(k, -1, -2) * 0.125, -np.inf)) @ v


def _whole(dtype: Any, *shapes: Any) -> list[Any]:
    return [(9 * x).astype(dtype) for x in normal(F32, *shapes)]


PRODUCTS: dict[str, Program] = {
    "matmul_f64": (matmul, lambda: normal(F64, (1024, 1024), (1024, 1024))),
    "matmul_transposed": (matmul, lambda: [x.T for x in normal(F32, (1024, 1024), (1024, 1024))]),
    "matmul_odd": (matmul, lambda: normal(F32, (1021, 650), (650, 2047))),
    "matmul_small": (matmul, lambda: normal(F32, (100, 100), (100, 100))),
    "matmul_skinny": (matmul, lambda: normal(F32, (16, 2048), (2048, 2048))),
    "matmul_narrow": (matmul, lambda: normal(F32, (20_000, 784), (784, 10))),
    "matmul_batched": (matmul, lambda: normal(F32, (2000, 24, 24), (2000, 24, 24))),
    "matmul_complex": (matmul, lambda: [x.view(complex) for x in normal(F64, (512, 1024), (512, 1024))]),
    "matmul_integer": (matmul, lambda: _whole(np.int32, (400, 400), (400, 400))),
    "matrix_vector": (matmul, lambda: normal(F32, (4096, 4096), 4096)),
    "vector_matrix": (matmul, lambda: normal(F32, 4096, (4096, 4096))),
    "gram": (gram, lambda: normal(F32, (2000, 1000))),
    "gram_deep": (gram, lambda: normal(F64, (50_000, 12))),
    "dequantised": (dequantised, lambda: (*normal(F32, (8, 4096)), *_whole(np.int8, (4096, 4096)))),
}
TRANSFORMERS: dict[str, Program] = {
    "causal_attention": (causal_attention, lambda: normal(F32, *[(12, 1024, 64)] * 3)),
    "long_attention": (attention, lambda: normal(F32, (1, 512, 64), *[(1, 32_768, 64)] * 2)),
    "gpt2": (next_logits, _gpt2_arguments),
}

PROGRAMS: dict[str, Program] = WORKLOADS | PRODUCTS | TRANSFORMERS | AWKWARD | FIELDS | STEPS | MIXED | DERIVATIVES
PROGRAMS |= LOOPS | TIME_STEPS | SERIAL | SPELLINGS | IRREGULAR | FRESH
PROGRAMS |= {name: (function, partial(_seeded, make)) for name, (function, make) in ALGORITHMS.items()}


GROUPS = {
    "fusion": ["black_scholes", "gelu", "haversine", "adamw", "srgb_decode", "softmax", "layer_norm", "lorenz_step"],
    "workloads": list(WORKLOADS),
    "products": list(PRODUCTS),
    "transformers": list(TRANSFORMERS),
    "awkward": list(AWKWARD),
    "fields": list(FIELDS),
    "fresh": list(FRESH),
    "irregular": list(IRREGULAR),
    "training": list(STEPS),
    "derivatives": list(DERIVATIVES),
}
NOTEBOOK = ["gelu", "softmax", "lorenz_step"] if IS_SMALL else GROUPS["workloads"]


def program(name: str) -> tuple[Callable[..., Any], list[Any]]:
    """The function, and fresh arguments for it."""
    function, make_args = PROGRAMS[name]
    return function, list(make_args()) if name in ALGORITHMS else shrunk(make_args())
