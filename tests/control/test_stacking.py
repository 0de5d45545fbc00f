"""A comprehension that NumPy makes an array of fills that array, and a loop over a product of ranges is a nest."""

import io
import itertools

import numpy as np
import pytest
from oracle import assert_same, check, noise

import jitk


def halved(u):
    u *= 0.5
    return u


def rows_of_one_array(x, y):
    for _ in range(len(y)):
        u = x[0] + 1
        y = np.array([halved(u) for _ in range(len(x))])
    return y


def table(x, y):
    out = np.array([[np.abs(p - q).max() for q in y] for p in x])
    return out * 2


REGULAR = [
    table,
    lambda x, y: np.stack([p[:, None] * y[0] for p in x]),
    lambda x, y: np.vstack([(i, p[0]) for i, p in enumerate(x)]),
    lambda x, y: np.asarray([(i, p[0] > q[0]) for i, (p, q) in enumerate(zip(x, y, strict=False))]),
    lambda x, y: np.max([p[::-1] for p in x], axis=0),
]


@pytest.mark.parametrize("function", REGULAR)
def test_a_joined_comprehension_is_one_compiled_loop(function):
    x, y = noise(300, 6), noise(20, 6, seed=1)
    jitted = check(function, x, y)
    assert jitted.stats.traces == 1 and all(loop.is_compiled for loop in jitted.explain(x, y).loops)
    for count in (17, 9, 1):
        assert_same(jitted(x[:count], y), function(x[:count], y))


@pytest.mark.parametrize(
    "function",
    [
        rows_of_one_array,
        lambda x, y: np.array([halved(y) for _ in x]),
        lambda x, y: np.array([p[0] if p[0] > 0 else 0 for p in x.astype("f4")]),
        lambda x, y: np.stack([(y * p).T for p in x]),
        lambda x, y: np.vstack([y * p for p in x]),
        lambda x, y: np.array([p[:i] for i, p in enumerate(x)]),
        lambda x, y: np.array([[q[0] for q in y[:0]] for p in x]),
        lambda x, y: np.array([p for p in x.astype(">f8")]),  # noqa: C416
        lambda x, y: np.array([2 ** (3 * i) for i in range(len(x))]).astype(float),
    ],
)
def test_a_comprehension_that_needs_its_list_keeps_it(function):
    check(function, noise(30, 6), noise(3, 6, seed=1), strict=False)


def test_an_empty_comprehension_gives_a_flat_array():
    jitted = jitk.jit(table)
    for count in (20, 30, 0):
        assert_same(jitted(noise(count, 6), noise(9, 6)), table(noise(count, 6), noise(9, 6)))


def channels_first(images):
    out = np.empty(images.shape[::-1])
    for y, x, k in np.ndindex(images.shape):
        out[k, x, y] = images[y, x, k] - k
    return out


def test_a_loop_over_indices_is_raised():
    images = noise(20, 30, 7)
    assert "services" not in check(channels_first, images).source(images)


def growing(out, limit):
    n = 1
    for i, j in itertools.product(range(1, len(out), 2), range(out.shape[1] - 1, -1, -1)):
        n *= 3
        out[i, j] += n % 11
        if n > limit * 1e30:
            break
    return n, i, j


@pytest.mark.parametrize("limit", [1e-25, 1.0, 1e30])
def test_a_nest_of_a_product_is_left_as_one_loop(limit):
    check(growing, np.zeros((19, 7)), limit)


def last_doubled(x):
    y = -1.0
    doubled = np.array([(y := row[0] * 2) for row in x])
    return doubled, y


def first_large(x):
    for k in range(len(x)):
        is_found = any((y := value) > 0.5 for value in x[k])
        x[k, 0] = y + is_found


def split_by_a_callback(x, log):
    doubled = np.array([(y := row[0] * 2) for row in x])
    print(end="", file=log)
    return doubled, y


def test_a_comprehension_assigns_to_its_functions_variable():
    check(last_doubled, noise(300, 4), strict=False)
    check(first_large, noise(300, 6), strict=False)
    jitted, x = jitk.jit(split_by_a_callback), noise(300, 4)
    for _ in range(4):
        assert_same(jitted(x, io.StringIO()), split_by_a_callback(x, io.StringIO()))


def test_a_comprehension_compiles_with_a_variable_of_its_own():
    def positive(x):
        return sum(y for row in x if (y := row[0] * 2) > 0)

    x = noise(300, 4)
    assert check(positive, x).explain(x).loops[0].is_compiled


@pytest.mark.parametrize("count", [1, 2, 30])
def test_an_array_of_transposed_items_is_in_c_order(count):
    check(lambda x: np.array([m.T * 2 for m in x]), noise(count, 4, 3))


def test_a_report_survives_a_list_that_only_python_can_join():
    def column(x):
        joined = np.array([x[i, 0] for i in range(len(x))], ndmin=2)
        return joined * 2

    x = noise(40, 3)
    assert "column" in str(check(column, x, strict=False).explain(x))
