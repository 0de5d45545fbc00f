import logging

import numpy as np
import pytest
from oracle import assert_same, noise

import jitk
from bench.programs import awkward, workloads
from jitk import Buckets, Spec


def test_the_grid():
    assert list(Buckets(1, 32, 100)) == [1, 2, 4, 8, 16, 32, 64, 96, 100]
    assert (list(Buckets(3, 16, 32)), list(Buckets(40, 32, 96)), list(Buckets(5, 8, 5))) == (
        [3, 6, 12, 16, 32],
        [40, 64, 96],
        [5],
    )
    with pytest.raises(ValueError, match="min <= max"):
        Buckets(9, 1, 8)
    with pytest.raises(TypeError, match="only `warmup`"):
        jitk.jit(np.exp).source(Spec(Buckets(1, 2, 3)))


def test_no_size_compiles_afterwards_and_no_data_is_touched(empty_cache, caplog):
    def layer(batch, weight, total):
        total += batch["x"].sum(0)
        return workloads.softmax(batch["x"] @ weight) * batch["mask"][:, None]

    function, rows, weight, total = jitk.jit(layer, strict=True), Buckets(1, 16, 70), noise(24, 24), np.zeros(24)
    with caplog.at_level(logging.INFO, "jitk"):
        buckets = function.warmup({"x": Spec((rows, 24)), "mask": Spec(rows, bool)}, weight, total=total)
    assert [bucket.sizes for bucket in buckets] == [(size,) for size in rows] and len(caplog.records) == len(buckets)
    assert all(bucket.seconds > 0 and bucket.planned_bytes >= bucket.sizes[0] * 24 * 8 for bucket in buckets)
    compiles = function.stats.compiles
    assert compiles and not total.any()
    for size in range(1, 71):
        batch = {"x": noise(size, 24), "mask": noise(size, dtype="?")}
        assert_same(function(batch, weight, total), layer(batch, weight, total.copy()), ulp=64, scale=1)
    assert function.stats.compiles == compiles
    caplog.clear()
    for dtype in ("f4", "i4"):
        function({"x": noise(9, 24, dtype=dtype), "mask": np.ones(9)}, weight, total)
    assert [record.levelname for record in caplog.records] == ["WARNING"]


@pytest.mark.parametrize(
    ("function", "ranges", "shapes"),
    [
        (workloads.column_scores, [(1, 4096, 30_000)], lambda n: [(n, 20)]),
        (awkward.periodic_laplacian, [(1, 512, 5000)], lambda n: [(n, 33)]),
        (workloads.attention, [(1, 128, 700)], lambda n: [(2, n, 16)] * 3),
        (workloads.layer_norm, [(1, 8, 32), (1, 256, 3000)], lambda b, n: [(b, n), (n,), (n,)]),
        (lambda x, n: x[:n] * 2 if n > 100 else x[:n].sum(), [(1, 256, 3000)], lambda n: [(3000,), n]),
    ],
)
def test_long_ranges_are_covered_by_guards(function, ranges, shapes):
    def arguments(make, sizes):
        return [make(shape, "f4") if type(shape) is tuple else shape for shape in shapes(*sizes)]

    jitted = jitk.jit(function, strict=True)
    jitted.warmup(*arguments(Spec, [Buckets(*own) for own in ranges]))
    plans = jitted._backend.plans_made
    for exponents in np.random.default_rng(0).uniform(0.1, 1, (80, len(ranges))):
        jitted(*arguments(np.ones, [int(own[2] ** x) for own, x in zip(ranges, exponents, strict=True)]))
    assert jitted._backend.plans_made == plans < 120 and jitted.stats.traces < 8


def test_a_training_step_is_warmed_without_a_step():
    @jitk.jit(strict=True)
    def step(optimizer, x):
        optimizer.step(jitk.grad(lambda w: np.tanh(x * w[0]).sum())(optimizer.params))

    optimizer = jitk.optim.Adam([np.ones(8)])
    step.warmup(optimizer, Spec((Buckets(8, 8, 16), 8)))
    assert (optimizer.state_dict()["steps"].tolist(), optimizer.params[0].tolist()) == ([0], [1] * 8)


def test_another_process_starts_where_a_warm_up_ended(empty_cache):
    jitk.jit(workloads.softmax).warmup(Spec((Buckets(1, 16, 64), 32), "f4"))
    later = jitk.jit(workloads.softmax)
    for size in (16, 50, 7):
        assert_same(later(x := noise(size, 32, dtype="f4")), workloads.softmax(x), ulp=16)
    assert (later.stats.traces, later._backend.plans_made) == (1, 0)
