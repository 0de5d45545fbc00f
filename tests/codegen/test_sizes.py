"""Programs at random sizes that are large enough for blocks, strips and bands, and end just past their edges.
Each is planned for a machine at random.

The data is small whole numbers, so that every sum is exact in any order and there are many ties.
"""

import os
import random
from math import prod

import numpy as np
import pytest
from oracle import check

import jitk
from jitk.backend import host

ROUNDS = int(os.environ.get("FUZZ_PROGRAMS", "0")) // 500 or 1  # `make fuzz` asks for more
BLOCKS = [6, 16, 48, 64, 96, 256, 384, 960, 1024, 16_384, 65_536]


def nearest(q, c, k):
    return np.argsort(q @ c.T, kind="stable")[:, -k:].copy()


def best_of_rows(x, k):
    return jitk.top_k(x, k), jitk.top_k(x, k, mode="smallest", sorted=False)


def two_layers(x, w, bias, v):
    return np.clip(x @ w + bias, 0, 3) @ v


def hard_attention(q, c, v):
    scores = q @ c.swapaxes(1, 2)
    return (scores == scores.max(-1, keepdims=True)) @ v


def transposed_products(a, b):
    return a.T @ b, b[:, 0] @ a, a.T.copy()


def reductions(x):
    return x.sum(), x.sum(0), x.argmax(0), x.argmin(1), x.argmax(), x - x.max(1, keepdims=True)


def middle_axis(x):
    return x.sum(1), x.max((0, 2)), x.cumsum(1)


def distances(a, b):
    squares = ((a[:, None] - b) ** 2).sum(-1)
    return squares.argmin(1), squares.sum(0)


def time_steps(u):
    for _ in range(4):
        u[1:-1, 1:-1] = u[2:, 1:-1] - u[:-2, 1:-1] + u[1:-1, 2:] - u[1:-1, :-2]
    return u


def filters(u):
    x = np.pad(np.roll(u, 1, 0) - np.roll(u, -3, 1), 2, mode="edge")
    x = x[:, :-4] + x[:, 4:]
    return x[:-4] * x[4:]


def column_sums_of_a_gather(x):
    return x[x.argmax(1) % len(x)].sum(0), x.ravel().cumsum()


def masked_products(q, c, v):
    scores = np.where(np.tri(len(q), len(c), 3, bool), q @ c.T + 1, 0)
    return scores @ v, np.triu(c @ q.T, -2)


def symmetric_products(a):
    shifted = a + 1
    return a.T @ a, shifted.T @ shifted


def few_rows(x, w):
    return x @ (w * 2), x @ (w.T.copy() + 1).T, x.astype("i4") @ w.astype("i4"), (x + 1j * x[::-1]) @ (w - 2j)


def across(a):
    a = a[: a.shape[1], : len(a)]
    return (a * a.T).sum(), (a - a.T).max(0), (a * a.T).sum(1), a + a.T


# The axes of each argument, and the largest extent of each axis. A lone "k" is a number of results.
PROGRAMS = {
    nearest: ("qd cd k", {"q": 260, "d": 40, "c": 20_000}),
    best_of_rows: ("rn k", {"r": 3, "n": 400_000}),
    two_layers: ("md dh h hn", {"m": 700, "d": 800, "h": 1500, "n": 300}),
    hard_attention: ("bqd bcd bcn", {"b": 4, "q": 600, "d": 70, "c": 1100, "n": 70}),
    transposed_products: ("dm dn", {"d": 1200, "m": 1100, "n": 300}),
    reductions: ("rn", {"r": 70_000, "n": 70_000}),
    middle_axis: ("amn", {"a": 300, "m": 20_000, "n": 300}),
    distances: ("ad bd", {"a": 1100, "b": 400, "d": 20}),
    time_steps: ("rn", {"r": 3000, "n": 3000}),
    filters: ("rn", {"r": 3000, "n": 3000}),
    masked_products: ("qd cd cn", {"q": 700, "d": 70, "c": 900, "n": 70}),
    symmetric_products: ("dn", {"d": 9000, "n": 500}),
    few_rows: ("md dn", {"m": 40, "d": 1100, "n": 1400}),
    across: ("rn", {"r": 1100, "n": 1100}),
    column_sums_of_a_gather: ("rn", {"r": 20_000, "n": 1000}),
}


def extent(rng, most):
    block = rng.choice([block for block in BLOCKS if block <= most][-2:] or [1])
    return block * rng.randint(1, most // block) + rng.choice([-1, 0, 1, 2, 5, 9, 17, 33]) * (block > 1)


@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
def test_large_and_awkward_sizes(function, seed, monkeypatch):
    rng, (signature, limits) = random.Random(f"{function.__name__} {seed}"), PROGRAMS[function]
    extents = {axis: extent(rng, most) for axis, most in limits.items()}
    for axes in filter(set(extents).issuperset, signature.split()):
        while prod(extents[axis] for axis in axes) > 1_500_000:
            axis = rng.choice(axes)
            extents[axis] = extent(rng, max(extents[axis] // 4, 3))
    k, dtype, values = min(rng.choice([1, 10, 20, 50]), max(extents.values())), rng.choice("fd"), rng.choice([2, 9])
    source, args = np.random.default_rng(seed), []
    for axes in signature.split():
        if axes == "k":
            args.append(k)
        else:
            args.append(source.integers(-values, values + 1, [extents[axis] for axis in axes]).astype(dtype))
            args[-1].reshape(-1)[-200:] *= 2  # so that the ends win
    caches = {
        "l1": rng.choice([16, 32, 48]) << 10,
        "l2": rng.choice([128, 512, 2048]) << 10,
        "l3": rng.choice([1, 32]) << 20,
    }
    monkeypatch.setattr(host, "cache_sizes", lambda: caches)
    monkeypatch.setenv("JITK_NUM_THREADS", rng.choice(["1", "2", "3", "64"]))
    check(function, *args, scale=1)
