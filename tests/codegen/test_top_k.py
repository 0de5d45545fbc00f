"""The TopK primitive, under its own name and in NumPy's spellings."""

import itertools

import numpy as np
import pytest
from oracle import assert_same, check, noise, special_values

import jitk

MODES = ["largest", "smallest"]
top_k = jitk.jit(lambda a, k, **options: jitk.top_k(a, k, **options), strict=True)


def expected(row, k, mode):
    """By Python's own sort, independently of NumPy's."""
    items, sign = row.tolist(), 1 if mode == "smallest" else -1
    return sorted(range(len(items)), key=lambda i: (1, 0) if items[i] != items[i] else (0, sign * items[i]))[:k]


def assert_top_k(a, k, mode, axis=-1, top_k=top_k):
    indices = np.apply_along_axis(lambda row: np.array(expected(row, k, mode), np.int64), axis, a).copy()
    assert_same(top_k(a, k, axis=axis, mode=mode), (np.take_along_axis(a, indices, axis).copy(), indices))


def with_ties(dtype, *shape):
    rng = np.random.default_rng(0)
    return np.where(rng.random(shape) < 0.3, rng.choice(special_values(dtype), shape), noise(*shape, dtype=dtype))


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_dtypes_ties_and_nan(dtype):
    for mode, k in itertools.product(MODES, [5, 190, 200]):
        assert_top_k(with_ties(dtype, 6, 200), k, mode)


@pytest.mark.usefixtures("target")
@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_lengths_and_awkward_data(dtype):
    for_this_target = jitk.jit(top_k.__wrapped__, strict=True)
    for length in [5, 16, 17, 63, 257, 3001]:
        ramp = np.arange(length)
        rows = np.array([ramp, -ramp, ramp * 0, ramp % 16, ramp // 40, ramp % 2, noise(length) * 9], dtype)
        rows[2, 1:] = np.nan if dtype == "f4" else np.iinfo(dtype).min
        for mode, k in itertools.product(MODES, {1, 5, length // 3, length}):
            assert_top_k(rows, k, mode, top_k=for_this_target)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_any_axis_and_layout(axis):
    a = with_ties("f4", 9, 20, 11)
    for layout in (a, a.T, a[::-1, ::2], np.broadcast_to(a[:1], a.shape)):
        assert_top_k(layout, 5, "largest", axis)


@pytest.mark.parametrize("length", [140_000, 196_610])
def test_one_long_row_is_shared_out(length):
    row = with_ties("f4", length)
    for mode in MODES:
        assert_top_k(row, 7, mode)
    assert_same(jitk.jit(lambda x: x.argsort()[-7:], strict=True)(row), row.argsort(kind="stable")[-7:])
    assert len(top_k.explain(row, 7).kernels) >= 3


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_last_stretch_of_a_row_may_have_any_length(dtype, target):
    jitted = jitk.jit(lambda row: jitk.top_k(row, 40), strict=True)
    for last in (1, 3, 9, 17, 39, 40, 41, 150, 1300):
        row = noise(2 * 65_536 + last, dtype=dtype)
        row[-last:] += 10
        order = np.argsort(-row, kind="stable")[:40].copy()
        assert_same(jitted(row), (row[order], order))


def test_unsorted_results_keep_their_order_in_the_row():
    a = with_ties("f8", 4, 300)
    values, indices = top_k(a, 40, sorted=False)
    assert_same((values, indices), (np.take_along_axis(a, indices, 1), np.sort(top_k(a, 40)[1])))


def test_outside_a_jitted_function_and_in_plain_numpy(monkeypatch):
    monkeypatch.setattr(jitk, "top_k", jitk.jit(jitk.top_k.__wrapped__))  # whose budget no other test has spent
    a = with_ties("f4", 5, 40)
    for options in [{}, {"axis": 0, "mode": "smallest"}, {"sorted": False}]:
        for k in (0, 1, 4):
            assert_same(jitk.top_k(a, k, **options), jitk.top_k.__wrapped__(a, k, **options))
    assert not jitk.top_k.stats.numpy_calls
    assert_same(jitk.top_k([3, 9, 9, 1], 2), (np.array([9, 9]), np.array([1, 2])))
    assert jitk.top_k(np.ones((0, 5)), 2)[1].shape == (0, 2)


@pytest.mark.parametrize(
    ("a", "k", "options", "message"),
    [
        (np.ones(3), 4, {}, "k=4"),
        (np.ones(3), -1, {}, "k=-1"),
        (np.ones(3), 1.5, {}, "k must.*1.5"),
        (np.ones(3), 1, {"axis": 1}, "axis 1"),
        (np.ones(3), 1, {"mode": "top"}, "'top'"),
        (np.array(1.0), 0, {}, "0-d"),
        (np.ones(3, complex), 1, {}, "complex"),
    ],
)
def test_bad_arguments_are_named(a, k, options, message):
    for function in (top_k, jitk.top_k):
        with pytest.raises(ValueError, match=message):
            function(a, k, **options)


@pytest.mark.parametrize(
    "expression",
    [
        "np.argsort(x, kind='stable')[:, :7], np.argsort(x, kind='stable')[:, -7:], np.argsort(-x, stable=True)[:, :7]",
        "x.argsort(kind='stable')[:, ::-1][:, :7], np.flip(np.argsort(x, 1, 'stable'), 1)[1:, 2:9:3]",
        "np.argsort(x, None, 'stable')[:5]",
        "np.sort(x, kind='stable')[:, :7], np.sort(x.T, 0, kind='stable')[-7:]",
        "np.sort(x[0], kind='stable')[-2], np.sort(x + 0)[:, 0]",
        "np.sort(np.partition(x + 0, 7)[:, :7])[:, :3], np.partition(x + 0, -7)[:, -7]",
        "np.sort(np.argpartition(y, -7)[:, -7:])[:, :3]",
    ],
)
@pytest.mark.parametrize("strict", [True, False])
def test_numpys_spellings(expression, strict):
    function = eval(f"lambda x, y: ({expression})")
    assert not check(function, with_ties("f4", 6, 300), noise(6, 300), strict=strict).stats.numpy_calls


@pytest.mark.parametrize(
    "body",
    [
        "return np.sort(x)",
        "return np.sort(x, 0) + 1, np.argsort(x).T, np.sort(x)[:, 100]",
        "s = np.sort(x); low = s[:, :3]; s -= 1; return low + 0, s + 0",
        "s = np.sort(x); low = s[:, :3]; low[:] = 7; return s[:, :5] + 0, s[:, 1] + 0, s.max(0)",
        "s = np.sort(x); a, b = s[:, 0], s[:, :2]; b *= 2; c = s[:, -1]; return a + c",
        "i = np.argsort(x[0]); few = i[:4]; random.Random(0).shuffle(few); return i + 0",
        "s = np.sort(x); x[:] = 0; return s[:, :2], s[:, :0], s.shape, s.strides",
        "p = np.argpartition(x[0].round(), 5); return np.sort(np.concatenate([p[:5], p[5:]])), x[0, p[5]].round()",
    ],
)
@pytest.mark.parametrize("strict", [True, False])
def test_slices_of_a_sort_are_views_of_it(body, strict):
    scope = {}
    exec(f"import random, numpy as np\ndef function(x):\n {body}", scope)
    check(scope["function"], np.asfortranarray(noise(6, 300)), strict=strict)


@pytest.mark.parametrize(("queries", "corpus"), [(40, 9001), (230, 4805)])
def test_nearest_neighbours_store_no_similarities(queries, corpus):
    def function(queries, corpus):
        return np.argsort(queries @ corpus.T * 2, kind="stable")[:, -10:]

    args = (noise(queries, 12) * 2).round() + 0.5, (noise(corpus, 12) * 2).round() + 0.5
    assert check(function, *args).explain(*args).temporary_bytes < queries * corpus * 8 / 10
