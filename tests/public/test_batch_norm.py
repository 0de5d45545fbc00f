import numpy as np
import pytest
from oracle import assert_same, noise

import jitk
from jitk.nn import batch_norm


def reference(x, mean, var, weight, bias, training, momentum=0.1, eps=1e-5):
    """PyTorch's definition in extended precision: the result, and the running statistics afterwards."""
    rows = np.moveaxis(x, 1, -1).astype(np.longdouble)
    flat = rows.reshape(-1, x.shape[1])
    centre, spread = (flat.mean(0), flat.var(0)) if training else (mean, var)
    y = np.moveaxis((rows - centre) / np.sqrt(spread + np.longdouble(eps)) * weight + bias, -1, 1)
    if training:
        mean, var = mean + momentum * (centre - mean), var + momentum * (flat.var(0, ddof=1) - var)
    return [np.ascontiguousarray(array, x.dtype) for array in (y, mean, var)]


def parameters(dtype):
    return (
        noise(5, dtype=dtype),
        abs(noise(5, dtype=dtype, seed=1)),
        noise(5, dtype=dtype, seed=2),
        noise(5, dtype=dtype, seed=3),
    )


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("shape", "dtype"), [((33, 5), "f8"), ((4, 5, 19), "f2"), ((6, 5, 9, 7), "f4")], ids=str)
def test_pytorchs_semantics(shape, dtype, training):
    x = noise(*shape, dtype=dtype)
    for function in (batch_norm, batch_norm.__wrapped__, jitk.jit(lambda *a, **k: batch_norm(*a, **k), strict=True)):
        mean, var, weight, bias = parameters(dtype)
        for momentum in (0.1, 0.25):
            want = reference(x, mean, var, weight, bias, training, momentum)
            got = function(x, mean, var, weight, bias, training=training, momentum=momentum)
            assert_same([got, mean, var], want, ulp=8, scale=2)
    assert not batch_norm.stats.numpy_calls


def test_values_that_pytorch_gives():
    mean, var = np.zeros(2), np.ones(2)
    y = batch_norm(np.array([[1.0, 10], [3, 30], [8, 20]]), mean, var, training=True, relu=True)
    np.testing.assert_allclose(y, [[0, 0], [0, 1.2247448], [1.3587317, 0]], rtol=1e-6)
    np.testing.assert_allclose([mean, var], [[0.4, 2], [2.2, 10.9]])


def test_a_mean_that_dwarfs_the_spread():
    x = (1e6 + noise(64, 5, 300)).astype("f4")
    mean, var = np.zeros(5, "f4"), np.ones(5, "f4")
    want = reference(x, mean, var, 1, 0, True)
    assert_same([batch_norm(x, mean, var, training=True), mean, var], want, ulp=8, scale=1)
    assert_same(batch_norm(x, None, None, training=True), want[0], ulp=8, scale=1)
    precise = np.full(5, 1e6 + 0.01), np.ones(5)
    assert_same(batch_norm(x, *precise), reference(x, *precise, 1, 0, False)[0], ulp=8, scale=1)


@pytest.mark.parametrize(
    ("shape", "changes", "message"),
    [
        ((5,), {}, "axis 1"),
        ((1, 5), {"training": True}, "more than one value"),
        ((3, 5), {"weight": np.ones(4)}, r"weight must have shape \(5,\)"),
        ((3, 5), {"running_mean": None, "running_var": None}, "running_mean and running_var"),
        ((3, 5), {"running_var": np.ones(5, int), "training": True}, "in place"),
    ],
)
def test_bad_arguments_are_named_and_change_nothing(shape, changes, message):
    mean = np.zeros(5)
    with pytest.raises(ValueError, match=message):
        batch_norm(np.ones(shape), **{"running_mean": mean, "running_var": np.ones(5), **changes})
    assert not mean.any()
