"""Steps that change their own state: training the example's MLP, and AdamW alone."""

from collections.abc import Callable
from typing import Any

import numpy as np

import jitk
from examples import digits

from .workloads import F32, normal

LEARNING_RATE = 0.01


def training_step(layers: Any, running: Any, x: Any, labels: Any) -> Callable[[], Any]:
    """Gives the step. Its first call returns the first loss."""
    optimizer = jitk.optim.AdamW(layers, LEARNING_RATE)
    return lambda: digits.training_step(optimizer, running, x, labels)


def adamw_step(param: Any, grad: Any) -> Callable[[], Any]:
    optimizer = jitk.optim.AdamW([param], LEARNING_RATE)
    return lambda: optimizer.step([grad]) or param


def _first_adamw_step(param: Any, grad: Any) -> Any:
    return param * (1 - LEARNING_RATE * 0.01) - LEARNING_RATE * grad / (np.abs(grad) + 1e-8)


STEPS: dict[str, tuple[Callable[..., Any], Callable[[], Any]]] = {
    "training_step": (
        training_step,
        lambda: (*digits.new_model(), *normal(F32, (digits.BATCH, 64)), np.arange(digits.BATCH) % 10),
    ),
    "adamw_step": (adamw_step, lambda: normal(F32, 1 << 22, 1 << 22)),
}
# What the first call must give, in NumPy.
FIRST_RESULTS: dict[str, Callable[..., Any]] = {"training_step": digits.cross_entropy, "adamw_step": _first_adamw_step}
