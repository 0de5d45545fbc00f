import numpy as np
import pytest
from derivatives import assert_close, check_batch, replayed
from oracle import assert_same, noise
from smooth_programs import PROGRAMS, Layer, inside_the_unit

import jitk


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("name", [name for name in PROGRAMS if name != "masks"])
def test_programs(name):
    check_batch(PROGRAMS[name], inside_the_unit(3, 4, 5))


def test_axes_and_structures():
    def function(layer, x, scale=1.0):
        return {"y": np.tanh(layer.weight @ x + layer.bias) * scale, "fixed": layer.weight.sum(), "none": None}

    layer, x = Layer(noise(30, 20), noise(30, 40)), noise(40, 20)
    mapped = jitk.vmap(function, (Layer(None, -1), 0), {"y": 1, "fixed": None, "none": 0})
    got = replayed(lambda layer, x: mapped(layer, x, scale=2.0), layer, x)
    assert_close(got["y"], 2 * np.tanh(layer.weight @ x.T + layer.bias))
    assert (got["fixed"], got["none"]) == (pytest.approx(layer.weight.sum()), None)
    assert "gemm" in mapped.explain(layer, x).stage("simplified")


def test_it_nests():
    a, b = noise(7, 3), noise(5, 3, seed=1)
    distance = jitk.vmap(jitk.vmap(lambda p, q: np.linalg.norm(p - q), (None, 0)), (0, None))
    assert_close(replayed(distance, a, b), np.linalg.norm(a[:, None] - b, axis=-1))


def test_gradients_for_each_example():
    w, x, y = noise(20, 6), noise(50, 20), noise(50, 6)
    got = replayed(jitk.vmap(jitk.grad(lambda w, x, y: ((x @ w - y) ** 2).sum()), (None, 0, 0)), w, x, y)
    assert_close(got, 2 * x[:, :, None] * (x @ w - y)[:, None])


def collatz(n):
    steps = 0
    while n != 1:
        n, steps = n // 2 if n % 2 == 0 else 3 * n + 1, steps + 1
    return steps


def first_few(x, count):
    return x[:count].sum() + float(x[0]) + int(count)


def test_integers_that_steer():
    check_batch(collatz, np.arange(1, 100))
    check_batch(first_few, noise(40, 9), np.arange(40) % 9)
    check_batch(lambda x, at: (x[at], x.argmax(), np.median(x), 3), noise(40, 9), np.arange(40) % 9)


def test_an_error_in_any_example_is_raised():
    mapped = jitk.vmap(lambda x, at: x[at])
    for _ in range(2):
        with pytest.raises(IndexError, match="index 5"):
            mapped(noise(3, 4), np.array([0, 1, 5]))
    with pytest.raises(np.linalg.LinAlgError):
        jitk.vmap(np.linalg.inv)(np.stack([np.eye(2), np.ones((2, 2))]))


def test_new_lengths_do_not_keep_tracing():
    mapped = jitk.vmap(lambda x: np.cumsum(x) * x.max())
    for count in (5, 0, 1, *range(6, 30)):
        x = noise(count, 4)
        assert_same(mapped(x), np.cumsum(x, 1) * x.max(1, keepdims=True), ulp=4, scale=1)
    assert mapped.stats.traces <= 4


def test_writes_to_a_mapped_argument_land():
    def centre(x):
        x -= x[0].copy()

    x = noise(3, 5)
    want = x - x[0]
    assert jitk.vmap(centre, 1)(x) is None
    assert_same(x, want)


@pytest.mark.parametrize("count", [3, 100])
def test_effects_happen_once_for_each_example(count, capsys):
    seen, total = [], np.zeros(2)

    def printing(x):
        print("a line")
        return x * 2

    def adding(x):
        total[:] += x
        return total.copy()

    x = noise(count, 2)
    for _ in range(2):
        total[:], seen[:] = 0, []
        assert_same(jitk.vmap(printing)(x), x * 2)
        assert capsys.readouterr().out.count("\n") == count
        assert_close(jitk.vmap(adding)(x), x.cumsum(0))
        assert_same(jitk.vmap(lambda x: seen.append(x[0]) or len(seen))(x), np.arange(1, count + 1))
        drawn = jitk.vmap(lambda x, rng: x + rng.random(2), (0, None))(x, np.random.default_rng(0))
        assert_same(drawn, x + np.random.default_rng(0).random((count, 2)))
        assert_close(jitk.vmap(lambda x: np.unique(np.sign(x)).sum())(x), np.sign(np.sign(x).sum(1)))


def overwrite(x, shared):
    shared[0] = x[0]
    return x


def overwrite_in_a_loop(x, shared):
    for i in range(20):
        shared[i % 2] += x[0]
    return x


@pytest.mark.parametrize("disable", ["0", "1"])
@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (
            lambda x: jitk.vmap(lambda a, b: a + b)(x, x[1:]),
            "unequal lengths: 2 for argument 1, b, but 3 for argument 0, a",
        ),
        (lambda x: jitk.vmap(lambda p: p["a"])({"a": x, "b": x.T}), r"argument 0, p\['b'\]"),
        (lambda x: jitk.vmap(overwrite, (0, None))(x, x[0].copy()), "writes to argument 1, shared"),
        (lambda x: jitk.vmap(overwrite_in_a_loop, (0, None))(x, x[0].copy()), "writes to argument 1, shared"),
        (lambda x: jitk.vmap(overwrite)(x, 2.0), "cannot map argument 1, shared"),
        (lambda x: jitk.vmap(overwrite, (0,))(x, x), "1 entries, for 2"),
        (lambda x: jitk.vmap(np.sin, None)(x), "names none"),
    ],
)
def test_misuse_is_named(call, complaint, disable, monkeypatch):
    monkeypatch.setenv("JITK_DISABLE", disable)
    with pytest.raises(ValueError, match=complaint):
        call(noise(3, 2))


def doubled_then_written(x):
    first = x * 1
    second = first
    if x.sum() > 0:
        second = second * 2
    second[0] = 5
    return first * 1


def doubled_in_place(x):
    y = x * 1
    if x.sum() > 0:
        y = y * 2
    y += 1
    return y


@pytest.mark.parametrize("function", [doubled_then_written, doubled_in_place])
def test_two_names_for_an_array_in_some_examples(function):
    mapped = jitk.vmap(function)
    for signs in [1, 1, 1], [1, -1, 1], [-1, 1, 1], [1, -1, 1]:
        x = abs(noise(3, 4)) * np.array(signs)[:, None]
        assert np.array_equal(mapped(x), [function(row) for row in x])
    assert function is doubled_then_written or mapped.stats.traces == 1
