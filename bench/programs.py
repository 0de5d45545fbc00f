"""All the programs that the benchmark times, by group."""

from collections.abc import Callable
from typing import Any

import numpy as np

from examples.gpt2 import next_logits, random_model

from .awkward import AWKWARD
from .loop_workloads import LOOPS, TIME_STEPS
from .mixed_workloads import MIXED
from .small import IS_SMALL, shrunk
from .training import STEPS
from .workloads import F32, F64, WORKLOADS, matmul, normal

Program = tuple[Callable[..., Any], Callable[[], Any]]


def _gpt2_arguments() -> tuple[Any, ...]:
    return np.arange(128) * 389, random_model(6, 768, 12, 50_257, 1024)  # the sizes of distilgpt2


PRODUCTS: dict[str, Program] = {
    "matmul_f64": (matmul, lambda: normal(F64, (1024, 1024), (1024, 1024))),
    "matmul_transposed": (matmul, lambda: [x.T for x in normal(F32, (1024, 1024), (1024, 1024))]),
    "matmul_odd": (matmul, lambda: normal(F32, (1021, 650), (650, 2047))),
    "matmul_small": (matmul, lambda: normal(F32, (100, 100), (100, 100))),
    "matmul_skinny": (matmul, lambda: normal(F32, (16, 2048), (2048, 2048))),
    "matmul_narrow": (matmul, lambda: normal(F32, (20_000, 784), (784, 10))),
    "matrix_vector": (matmul, lambda: normal(F32, (4096, 4096), 4096)),
    "vector_matrix": (matmul, lambda: normal(F32, 4096, (4096, 4096))),
    "gpt2": (next_logits, _gpt2_arguments),
}

PROGRAMS: dict[str, Program] = {**WORKLOADS, **PRODUCTS, **AWKWARD, **STEPS, **LOOPS, **TIME_STEPS, **MIXED}

GROUPS = {
    "fusion": ["black_scholes", "gelu", "haversine", "adamw", "srgb_decode", "softmax", "layer_norm", "lorenz_step"],
    "workloads": list(WORKLOADS),
    "products": list(PRODUCTS),
    "awkward": list(AWKWARD),
    "training": list(STEPS),
}
NOTEBOOK = ["gelu", "softmax", "lorenz_step"] if IS_SMALL else GROUPS["workloads"]


def program(name: str) -> tuple[Callable[..., Any], list[Any]]:
    """The function, and fresh arguments for it."""
    function, make_args = PROGRAMS[name]
    return function, shrunk(make_args())
