"""All the programs that the benchmark times, by group."""

from collections.abc import Callable
from typing import Any

from .workloads import WORKLOADS

PROGRAMS: dict[str, tuple[Callable[..., Any], Callable[[], Any]]] = {**WORKLOADS}

GROUPS = {
    "fusion": ["black_scholes", "gelu", "haversine", "adamw", "srgb_decode", "softmax", "layer_norm", "lorenz_step"],
    "workloads": list(WORKLOADS),
}
