"""Trains an MLP with batch normalisation, in plain NumPy, on scikit-learn's handwritten digits.

    python -m examples.digits [--epochs 20] [--plot loss.png]

The digits are by E. Alpaydin and C. Kaynak, from the UCI Machine Learning Repository.
"""

import argparse
import sys
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

import jitk

Array = Any
BATCH = 128


def new_model(widths: tuple[int, ...] = (64, 128, 128, 10)) -> tuple[list[dict[str, Array]], list[Array]]:
    """The parameters of each layer, and the running mean and variance of each hidden one."""
    rng, layers = np.random.default_rng(0), []
    for inputs, outputs in pairwise(widths):
        weight = rng.standard_normal((inputs, outputs), np.float32) * (2 / inputs) ** 0.5
        layers.append({"weight": weight, "gain": np.ones(outputs, np.float32), "bias": np.zeros(outputs, np.float32)})
    del layers[-1]["gain"]
    return layers, [np.stack([layer["bias"], layer["gain"]]) for layer in layers[:-1]]


def logits(layers: Any, running: Any, x: Array, is_training: bool) -> Array:
    for layer, moments in zip(layers[:-1], running, strict=True):
        x = x @ layer["weight"]
        mean, variance = (x.mean(axis=0), x.var(axis=0)) if is_training else moments
        if is_training:
            moments += 0.1 * (np.stack([mean, variance]) - moments)
        x = np.maximum((x - mean) * (layer["gain"] / np.sqrt(variance + 1e-5)) + layer["bias"], 0)
    return x @ layers[-1]["weight"] + layers[-1]["bias"]


def cross_entropy(layers: Any, running: Any, x: Array, labels: Array) -> Array:
    scores = logits(layers, running, x, is_training=True)
    scores = scores - scores.max(axis=1, keepdims=True)
    is_label = labels[:, None] == np.arange(scores.shape[1])
    return np.mean(np.log(np.exp(scores).sum(axis=1)) - (scores * is_label).sum(axis=1))


@jitk.jit(strict=True)
def training_step(optimizer: Any, running: Any, x: Array, labels: Array) -> Array:
    loss, grads = jitk.value_and_grad(cross_entropy)(optimizer.params, running, x, labels)
    optimizer.step(grads)
    return loss


def train(epochs: Iterable[int], count: int) -> tuple[list[float], float]:
    """The loss of each step, and the accuracy on a fifth of the digits that training never sees."""
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    images, rng, (layers, running) = (images / 16).astype(np.float32), np.random.default_rng(0), new_model()
    held_out, rest = np.split(rng.permutation(len(labels)), [len(labels) // 5])
    optimizer, losses = jitk.optim.AdamW(layers), []
    for epoch in epochs:
        optimizer.lr = 0.01 * (1 - epoch / count)
        for batch in rng.permutation(rest)[: len(rest) // BATCH * BATCH].reshape(-1, BATCH):
            losses.append(float(training_step(optimizer, running, images[batch], labels[batch])))
    guesses = logits(layers, running, images[held_out], is_training=False).argmax(axis=1)
    return losses, float(np.mean(guesses == labels[held_out]))


def main() -> int:
    from matplotlib.figure import Figure
    from tqdm import trange

    parser = argparse.ArgumentParser(description="Trains an MLP on handwritten digits.")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--plot", type=Path, default=Path("build", "loss.png"))
    options = parser.parse_args()
    losses, accuracy = train(trange(options.epochs, unit="epoch"), options.epochs)
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    figure.add_subplot(title=f"Held-out accuracy: {accuracy:.1%}", xlabel="step", ylabel="training loss").semilogy(
        losses
    )
    options.plot.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.plot)
    print(f"{accuracy:.1%} of the held-out digits are right. The loss is plotted in {options.plot}.")
    return accuracy < 0.95


if __name__ == "__main__":
    sys.exit(main())
