"""Derivatives at ties, at zeros, at kinks and at singular matrices."""

import itertools
import math

import numpy as np
import pytest
import scipy.linalg
from derivatives import assert_close, replayed
from numpy import linalg
from oracle import assert_same, noise
from scipy import special
from slope_cases import forward, reverse

import jitk


def summed_in_a_loop(function):
    def total(stack):
        found = 0.0
        for i in range(len(stack)):
            found += function(stack[i])
        return found

    return total


def hessians_in_a_loop(function, x):
    """The loop is long enough to be compiled."""
    stack, total = np.stack([x] * 300), summed_in_a_loop(function)

    def first(x):
        return total(np.concatenate([x[None], stack[1:]]))

    return replayed(jitk.hessian(first), x)


def lengths(x):
    return [
        linalg.norm(x),
        np.sqrt(x @ x),
        np.hypot(np.hypot(x[0], x[1]), x[2]),
        np.hypot(abs(x[0] + 1j * x[1]), abs(x[2])),
    ]


# Each is smooth at the origin, where it is a constant plus half of this number times `r**2`.
OF_LENGTHS = [
    (lambda r: r**2, 2),
    (lambda r: 0.5 * r * r, 1),
    (lambda r: np.exp(-((r / 2) ** 2)), -0.5),
    (lambda r: (1 + 3 * r) * np.exp(-3 * r), -9),
    (lambda r: np.sinc(r) + np.cos(r), -(np.pi**2) / 3 - 1),
    (lambda r: r**4 + r**3, 0),
]


def test_a_smooth_function_of_a_length_at_the_origin():
    def function(x):
        return np.array([[f(r) for r in lengths(x)] for f, _ in OF_LENGTHS])

    want = np.array([[curvature * np.eye(3)] * 4 for _, curvature in OF_LENGTHS])
    assert_close(replayed(jitk.hessian(function), np.zeros(3)), want, 1e-15)


@pytest.mark.parametrize(("inner", "outer"), list(itertools.product([forward, reverse], repeat=2)))
def test_rows_of_zeros_in_each_mode(inner, outer):
    def function(x):
        return np.cos(abs(x)) + linalg.norm(x[:, None] * [3, 4], axis=1) ** 2 + np.std(x[:, None] * [1, -1], 1) ** 2

    x = np.array([0.0, 1e-300, 2])
    assert_same(replayed(outer(inner(function, 0), 0), x), 52 - np.cos(x), ulp=16)


def test_the_origin_in_a_loop():
    def function(x):
        r = math.sqrt(x[0] * x[0] + x[1] * x[1] + x[2] * x[2])
        return linalg.norm(x) ** 2 + math.cos(3 * r) + abs(x[0]) ** 2

    assert_close(hessians_in_a_loop(function, np.zeros(3)), np.diag([-5.0, -7, -7]), 1e-15)


@pytest.mark.parametrize(("dtype", "scales"), [("f4", [1e-42, 1e-25, 1, 1e25]), ("f8", [1e-310, 1e-170, 1, 1e300])])
@pytest.mark.filterwarnings("ignore:overflow")
def test_a_norm_whose_squares_leave_the_range(dtype, scales):
    x = np.array(scales, dtype)[:, None] * np.array([3, -4], dtype)
    large = np.full_like(x, np.finfo(dtype).max / 4)

    def function(x):
        def norms(x):
            return linalg.vector_norm(x, axis=1)

        in_a_loop = jitk.grad(summed_in_a_loop(linalg.norm))(np.tile(x, (100, 1)))[:4]
        return reverse(norms, 0)(x), in_a_loop, jitk.jvp(norms, (x,), (large * (x > 0),))[1]

    direction = np.array([[0.6, -0.8]] * 4, dtype)
    assert_same(replayed(function, x), (direction, direction, large[:, 0] * direction[:, 0]), ulp=4)


def exact_softmax_jacobian(x, weights=1):
    shares = weights * np.exp(x) / np.sum(weights * np.exp(x))
    others = np.array([np.delete(shares, i).sum() for i in range(len(x))])
    return np.where(np.eye(len(x)), shares * others, -np.outer(shares, shares))


def test_softmax_and_logsumexp_with_ties_and_with_one_leader():
    weights = np.array([1.0, 2, 3])

    def function(x):
        by_rows = jitk.vmap(jitk.grad(lambda x, row: special.softmax(x) @ row), (None, 0))(x, np.eye(3))
        weighted = jitk.hessian(lambda x: special.logsumexp(x, b=weights, return_sign=True)[0])(x)
        of_log = jitk.jacobian(special.log_softmax)(x) * special.softmax(x)[:, None]
        return by_rows, jitk.jacobian(special.softmax)(x), jitk.hessian(special.logsumexp)(x), of_log, weighted

    jitted = jitk.jit(function, strict=True)
    for x in np.array([[1.0, 1, 0], [0, 0, 0], [0, -40, -70], [-3, 30, -np.inf]]):
        want = np.array([*[exact_softmax_jacobian(x)] * 4, exact_softmax_jacobian(x, weights)])
        assert_same(np.array(jitted(x)) + 0, want + 0, ulp=16)
    assert jitted.stats.traces == 1


def test_a_library_function_that_is_differentiated_directly():
    x, weights = np.array([1.0, 1, 0]), np.array([1.0, 2, 3])
    assert_same(jitk.grad(special.logsumexp)(x, b=weights), weights * np.exp(x) / (weights @ np.exp(x)), ulp=4)
    assert_same(jitk.hessian(special.logsumexp)(x), exact_softmax_jacobian(x), ulp=8)
    assert_close(jitk.grad(scipy.linalg.det)(np.array([[1.0, 2], [2, 4]])), np.array([[4.0, -2], [-2, 1]]))


def test_three_maxima_in_a_loop_share_evenly():
    stack = np.tile([1.0, 1, 0, 1], (300, 1))
    assert_close(replayed(jitk.grad(summed_in_a_loop(np.max)), stack), stack / 3)


def test_products_at_places_with_zeros():
    places = np.array([0, 0, 0, 1, 1, 2, 2, 2])

    def scattered(factors):
        y = np.array([2.0, 3, 5])
        np.multiply.at(y, places, factors)
        return y

    def written_out(factors):
        return np.array([2 * factors[:3].prod(), 3 * factors[3:5].prod(), 5 * factors[5:].prod()])

    factors = np.array([0.0, 5, 7, 0, 0, 0, 0, 0])
    for transform in (jitk.jacobian, jitk.hessian):
        assert_close(replayed(transform(scattered), factors), transform(written_out)(factors), 1e-15)


def test_medians():
    def function(x):
        return np.median(x[0]), np.median(x[1, :3]), np.median(x, axis=(0,), keepdims=True).sum(), np.median(x, 1)[2]

    x = np.array([[4.0, 1, 3, 2], [7, 7, 7, 0], [5, 9, 8, 1]])
    want = np.zeros((4, 3, 4))
    want[0, 0, 2:], want[1, 1, :3], want[2, [2, 1, 1, 2], range(4)], want[3, 2, ::2] = 0.5, 1 / 3, 1, 0.5
    assert_close(np.array(replayed(jitk.jacobian(function), x)), want, 1e-15)


def test_weighted_counts():
    gradient = replayed(jitk.grad(lambda w: np.bincount([0, 2, 2], w) @ np.array([3.0, 5, 7])), np.ones(3))
    assert_same(gradient, np.array([3.0, 7, 7]))


def test_a_list_of_values_keeps_its_derivative_without_a_compiler(monkeypatch):
    monkeypatch.setenv("JITK_DISABLE", "1")
    gradient = jitk.grad(lambda x: np.median([x[0], x[1]]) + np.frexp(x[1])[0])(np.array([1.0, 2]))
    assert_same(gradient, np.array([0.5, 0.75]))


def test_functions_that_take_floats_apart():
    def function(x):
        return np.modf(x)[0], np.frexp(x[1:])[0], np.nextafter(x, 9), np.spacing(x), np.ldexp(*np.frexp(x[1:]))

    _, found = jitk.jvp(function, (np.array([0.0, 2, -5.5]),), (np.ones(3),))
    assert_same(found, (np.ones(3), np.array([0.25, 0.125]), np.ones(3), np.zeros(3), np.ones(2)))


def test_a_long_series_under_fastmath():
    def function(x):
        return np.sinc(x).sum()

    x = np.array([1e-9, 0.3, 2])
    assert_close(jitk.grad(jitk.jit(function, fastmath=True))(x), jitk.grad(function)(x))


def test_complex_powers_at_zero():
    def function(x):
        z = x[0] + 1j * x[1]
        return (z**1 + z**2.0 + np.power(z, 3) + z**0).real

    assert_same(replayed(jitk.grad(function), np.zeros(2)), np.array([1.0, 0]))
    assert_close(replayed(jitk.hessian(function), np.zeros(2)), np.diag([2.0, -2]))


def cofactors_of_cofactors(a):
    size, found = len(a), np.zeros(a.shape * 2)
    for i, j, k, m in np.ndindex(found.shape):
        if i != k and j != m:
            rest = a[np.ix_(np.setdiff1d(range(size), [i, k]), np.setdiff1d(range(size), [j, m]))]
            found[i, j, k, m] = (-1) ** (i + j + k + m) * np.sign(k - i) * np.sign(m - j) * linalg.det(rest)
    return found


@pytest.mark.parametrize("size", [2, 4, 5])
def test_the_hessian_of_a_singular_determinant(size):
    hessian = jitk.jit(jitk.hessian(linalg.det), strict=True)
    for rank in (size, size - 1, size - 2):
        a = np.rint(3 * noise(size, rank)) @ np.rint(3 * noise(rank, size, seed=1))
        assert_close(hessian(a), cofactors_of_cofactors(a), 1e-13)


def test_a_singular_determinant_in_a_loop():
    a = np.array([[0.0, 1, 2], [0, 2, 5], [0, 3, 1]])
    gradient = replayed(jitk.grad(summed_in_a_loop(linalg.det)), np.stack([a] * 300))
    assert_close(gradient[7], np.array([[-13.0, 0, 0], [5, 0, 0], [1, 0, 0]]))
    assert_close(hessians_in_a_loop(linalg.det, a), cofactors_of_cofactors(a), 1e-15)


def logarithm(a):
    values, vectors = linalg.eigh(a)
    return ((vectors * np.log(values)) @ vectors.T)[2, 0]


def polar_factor(a):
    u, _, vh = linalg.svd(a)
    return (u @ vh)[2, 0]


@pytest.mark.parametrize(
    "derivative",
    [
        jitk.grad(logarithm),
        jitk.grad(polar_factor),
        lambda a: jitk.jvp(logarithm, (a,), (a + 1,)),
        jitk.hessian(lambda a: (linalg.eigvalsh(a) ** 2).sum()),
    ],
)
def test_the_vectors_of_equal_values_are_refused(derivative):
    regular = np.diag([1.0, 2, 4]) + 0.1
    derivative(regular), derivative(regular)
    with pytest.raises(jitk.UnsupportedError, match=r"(?s)test_edges.py:.*vectors of equal values"):
        derivative(np.eye(3))
    assert np.isfinite(derivative(regular)).all()


def test_equal_values_spare_the_vectors_of_the_others():
    def leading(x):
        a = np.outer(x, x)
        return linalg.eigh(a)[1][0, -1] ** 2 + linalg.svd(a)[0][0, 0] ** 2

    x = np.array([1.0, 2, 2])
    assert_close(replayed(jitk.grad(leading), x), jitk.grad(lambda x: 2 * x[0] ** 2 / (x @ x))(x))


def test_a_rising_factorial_at_its_zeros():
    slope = jitk.grad(lambda z: special.poch(z, 3.0))
    assert_same(slope(0.0), np.float64(2), ulp=4)
    with pytest.raises(jitk.UnsupportedError, match="pole of the gamma function"):
        slope(-1.0)


def factor_or_zeros(a):
    try:
        return linalg.cholesky(a)
    except linalg.LinAlgError:
        return np.zeros(a.shape)


def entry_or_zeros(a):
    try:
        return a[(a[0, 0] * 2).astype(int) - 2] * 2
    except IndexError:
        return np.zeros(len(a))


@pytest.mark.parametrize("size", [2, 6])
@pytest.mark.parametrize("function", [factor_or_zeros, entry_or_zeros])
def test_a_handler_under_vmap_serves_its_own_example(function, size):
    mapped = jitk.vmap(function)
    for scales in ([1, 1, 1], [1, -9, 1], [-9, 1, 1], [1, 1, 1], [1, 1, -9]):
        stack = np.multiply.outer(scales, np.eye(size))
        assert_same(mapped(stack), np.stack([function(a) for a in stack]))
