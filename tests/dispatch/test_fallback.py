"""Never stuck, never slower: NumPy does what jitk cannot, or what would not pay."""

import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.ndimage
import scipy.optimize
from oracle import assert_same, check, noise

import jitk

LARGE = noise(1000, 1000)


@pytest.mark.parametrize(
    "middle",
    [
        lambda y: y / float(f"{y[0, 0]:.3}"),
        lambda y: y + len(np.nonzero(y > 1)[0]),
        lambda y: y + np.unique(y.round()).size,
        lambda y: y + np.linalg.solve(y[:5, :5], y[:5, 0])[0],
        lambda y: np.fft.rfft(y, 1001).real,
        lambda y: y + np.random.default_rng(1).random(y.shape),
        lambda y: scipy.ndimage.uniform_filter(y, 3),
        lambda y: y[y > 0][1:],
        lambda y: y + pd.Series(y[0]).rolling(2).max().sum(),
        lambda y: y + scipy.optimize.brentq(lambda t: (y[0] - t).min(), -9, 9),
        lambda y: y * len(json.dumps({"first": y[0, 0], "size": y.size})),
    ],
)
def test_compiled_code_on_both_sides(middle):
    def function(x):
        return np.sqrt(abs(middle(x * x - x + 0.5)) + 1) * 3 - 1

    jitted = check(function, LARGE, strict=False)
    explanation = jitted.explain(LARGE).to_dict()
    assert explanation["mode"] == "replayed" and len(explanation["kernels"]) >= 2 and jitted.stats.traces == 1


def test_a_convergence_loop_stops_compiling(empty_cache):
    def function(u, tolerance):
        error, step = np.inf, 0
        while error > tolerance:
            step += 1
            new = (u + np.roll(u, 1)) / 2 + 1e-9 / step
            error, u = abs(new - u).max(), new
        return u, step

    jitted = check(function, noise(500), 0.02)
    assert jitted(noise(500), 0.02)[1] > 30 and jitted.stats.compiles <= 4 and not jitted.stats.numpy_calls


def test_foreign_code_sees_writes_and_its_writes_are_seen():
    def function(x, items):
        before = x * 2
        x += 1
        x[0].sort()
        items.append(3)
        random.Random(0).shuffle(items)
        own = [x[0, 0], x[0, 1], 5]
        random.Random(1).shuffle(own)
        return before + x * items[0] + own[0]

    check(function, lambda: [LARGE.copy(), [1, 2]], strict=False)


def test_random_draws_happen_once_a_call():
    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    function = jitk.jit(lambda x, rng: x * 2 + rng.random(x.shape))
    for _ in range(3):
        assert_same(function(LARGE, ours), function.__wrapped__(LARGE, theirs))


@pytest.mark.parametrize(
    "value",
    [
        np.ma.masked_less([1.0, -2.0], 0),
        np.arange(4.0).reshape(2, 2).view(type("Subclass", (np.ndarray,), {})),
        pd.Series([1, None], dtype="Int64"),
        np.array(["a", "b"]),
        np.array([1, 2], "m8[s]"),
        np.array([1, "b"], object),
        np.ones(3, np.longdouble),
    ],
    ids=lambda value: f"{type(value).__name__}-{value.dtype}",
)
def test_other_kinds_of_array(value):
    for function, arg in [
        (lambda x: x + x, value),
        (lambda x: x[0] + x[0], [value]),
        (lambda _: np.add(value, value), 0),
    ]:
        jitted = jitk.jit(function)
        for _ in range(2):
            got, want = jitted(arg), function(arg)
            assert type(got) is type(want) and repr(got) == repr(want)
    if not isinstance(value, pd.Series):  # a replay calls pandas for that
        with pytest.raises(jitk.UnsupportedError):
            jitk.jit(lambda x: x + x, strict=True)(value)


def test_a_memory_mapped_file(tmp_path):
    mapped = np.lib.format.open_memmap(tmp_path / "data.npy", "w+", "f8", (4, 9))

    @jitk.jit(strict=True)
    def function(x):
        x[1:] += 2
        return x * 3

    assert_same(function(mapped), np.load(tmp_path / "data.npy") * 3)
    assert mapped.sum() == 54


def test_small_arrays_that_cannot_replay_run_as_plain_numpy(empty_cache):
    function = jitk.jit(lambda x: np.exp(x) / len(str(x[0])))
    for _ in range(5):
        function(np.ones(10))
    assert (function.stats.traces, function.stats.compiles, function.stats.numpy_calls) == (1, 0, 5)
    assert function.explain(np.ones(10)).mode == "numpy"
    function(np.ones(10**6))
    assert function.stats.compiles and function.stats.numpy_calls == 5


def test_a_scalar_loop_that_needs_python_is_given_up_and_finishes(empty_cache):
    log = []

    def function(x, scale):
        log.append("once")
        y = np.zeros_like(x)
        for i in range(1, len(x)):
            y[i] = y[i - 1] * scale + np.sqrt(abs(x[i]))
            match i % 3:
                case 0:
                    x[i - 1] = i
        return y

    jitted = check(function, noise(4000), 0.5, strict=False)
    assert (jitted.stats.traces, jitted.stats.compiles, len(log)) == (1, 0, 4)
    assert "match" in str(jitted.explain(noise(4000), 0.5))


def test_strict_names_the_line_and_a_remedy():
    def function(x):
        y = x * 2
        return scipy.linalg.expm(y)

    line = function.__code__.co_firstlineno + 2
    with pytest.raises(
        jitk.UnsupportedError,
        match=rf"(?s)test_fallback.py:{line}: scipy.linalg.expm.*expm\(y\).*To fix",
    ):
        jitk.jit(function, strict=True)(np.eye(3))


@pytest.mark.parametrize(
    "source",
    [
        "return [v + 1 for v in x.flat]",
        "y = x * 2; y.shape = (3, 3); y += 1; return y",
        "y = x + 1; y.flags.writeable = False; y[0] = 1",
        "return eval('x * 2') + locals()['x']",
        "class Local: scale = np.pi\n return x * Local.scale",
        "match {'a': x}:\n  case {'a': y}: return y * 2",
        "convert = np.float32; y = convert(x); x += 1; return y + x",
        "y = x * 2; t = threading.Thread(target=lambda: y.fill(1)); t.start(); t.join(); return y + x",
        "with np.errstate(all='ignore'): return x / 0",
        "with np.errstate(invalid='raise'): return np.sqrt(x)",
        "return np.vectorize(lambda v: v * x[0])(x), np.apply_along_axis(np.sum, 0, x[None])",
        "s = x[x > 0]; t = s[:]; len(s); t += 1; return s",
    ],
)
def test_unusual_python(source):
    scope = {"np": np, "threading": threading}
    exec(f"def function(x):\n {source}", scope)
    check(scope["function"], noise(9), strict=False)


def test_a_generator_function():
    @jitk.jit
    def doubles(x):
        yield x * 2

    assert_same(list(doubles(LARGE)), [LARGE * 2])


def test_many_threads_call_one_function():
    function = jitk.jit(lambda x: np.sqrt(abs(x)) - x.max(axis=0), strict=True)
    inputs = [LARGE[: 300 + n % 3] * n for n in range(24)]
    with ThreadPoolExecutor(6) as pool:
        assert_same(list(pool.map(function, inputs)), list(map(function.__wrapped__, inputs)))


def test_the_switch(monkeypatch):
    monkeypatch.setenv("JITK_DISABLE", "1")
    function = jitk.jit(lambda x: np.sort(x), strict=True)
    assert_same(function(np.array([2, 1])), np.array([1, 2]))
    assert (function.stats.traces, function.stats.numpy_calls) == (0, 1)
