"""New sizes stop running the C compiler, and those that matter still get their kernels."""

import numpy as np
import pytest
from oracle import assert_same, noise

import jitk
from jitk.backend import ration


def layer(a, b):
    return np.maximum(a @ b, 0)


def distances(a, b):
    return ((a[:, None] - b.T[None]) ** 2).sum(-1)


@pytest.mark.parametrize("function", [layer, distances])
def test_varying_sizes_stop_compiling(function, empty_cache):
    jitted, rng, compiles = jitk.jit(function), np.random.default_rng(0), []
    for calls in (300, 600):
        for _ in range(calls):
            m, k, n = np.exp(rng.uniform(0, 5, 3)).astype(int)
            a, b = np.ones((m, k)), np.full((k, n), 2.0)
            assert_same(jitted(a, b), function(a, b))
        compiles.append(jitted.stats.compiles)
    assert compiles[1] - compiles[0] <= 5


def row_sums(monkeypatch, strict=False):
    """A function whose sizes are symbols, and that has no free compiles left."""
    monkeypatch.setattr(ration, "_FREE_COMPILES", 0)
    jitted = jitk.jit(lambda x: (x * x).sum(1), strict=strict)
    jitted(noise(300, 200)), jitted(noise(301, 201))
    return jitted


def test_a_rare_size_runs_in_numpy_until_it_keeps_coming(monkeypatch):
    jitted, x = row_sums(monkeypatch), noise(50, 3)
    for _ in range(30):
        assert_same(jitted(x), jitted.__wrapped__(x), ulp=4)
    assert (jitted.stats.numpy_calls, jitted.stats.traces) == (ration._MOST_REFUSALS, 2)


def test_a_call_with_much_work_is_compiled_at_once(monkeypatch):
    jitted = row_sums(monkeypatch)
    monkeypatch.setattr(ration, "_WORTH_A_COMPILE", 10**6)
    jitted(noise(500_000, 3))
    assert jitted.stats.numpy_calls == 0


def test_strict_compiles_every_size(monkeypatch):
    jitted = row_sums(monkeypatch, strict=True)
    jitted(noise(50, 3))
    assert (jitted.stats.numpy_calls, jitted.stats.traces) == (0, 2)
