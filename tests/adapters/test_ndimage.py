"""Holds the rules for `scipy.ndimage` against SciPy."""

import filter_calls
import numpy as np
import pytest
from oracle import assert_same, check, noise
from scipy import ndimage

import jitk


@pytest.mark.parametrize("name", filter_calls.NAMES)
def test_generated_calls_give_what_scipy_gives(name, is_thorough):
    for seed in range(12 if is_thorough else 1):
        function, args, is_exact = filter_calls.random_call(name, seed)
        assert check(function, lambda args=args: args, ulp=0 if is_exact else 8, scale=100).stats.traces == 1


@pytest.mark.parametrize("mode", filter_calls.MODES)
def test_a_window_may_be_larger_than_the_image(mode):
    def filtered(x):
        settings = {"mode": mode, "cval": 2.0}
        blurred, mean = ndimage.gaussian_filter(x, 3, **settings), ndimage.uniform_filter(x, 11, **settings)
        return blurred, mean, ndimage.maximum_filter(x, (2, 9), **settings)

    assert check(filtered, noise(2, 3)).stats.traces == 1


def edges(image, sigma):
    smooth = ndimage.gaussian_filter(image, sigma) - ndimage.uniform_filter(image, 9)
    return smooth, ndimage.binary_opening(ndimage.sobel(smooth, 0) > 0)


def test_new_sizes_and_sigmas_do_not_keep_tracing():
    jitted = jitk.jit(edges, strict=True)
    for step in range(6):
        image, sigma = noise(300 + 7 * step, 200 + step, seed=step), 1.3 + 0.4 * step
        assert_same(jitted(image, sigma), edges(image, sigma))
    assert jitted.stats.traces == 2


def diffused(u, steps):
    for _ in range(steps):
        u += 0.1 * ndimage.laplace(u, mode="wrap")
        ndimage.gaussian_filter(u, 0.6, output=u)
        if u.max() < 0.1:
            break
    return u


def test_filters_compile_in_a_loop_and_in_place():
    assert check(diffused, noise(20, 30), 50).stats.traces == 1


def test_weights_that_change_between_calls_are_seen():
    weights, image = noise(3, 3), noise(20, 30, dtype=np.int16)
    jitted = jitk.jit(lambda x: (ndimage.convolve(x, weights), ndimage.minimum_filter(x, footprint=weights > 0)))
    for _ in range(4):
        assert_same(jitted(image), jitted.__wrapped__(image))
        weights[...] = np.roll(weights, 1)


@pytest.mark.parametrize("function", [ndimage.maximum_filter, ndimage.median_filter])
def test_scipy_picks_beside_a_nan(function):
    def twice(x):
        x += 1
        return function(function(x, 3), 3)

    jitted = jitk.jit(twice)
    for has_nan in (False, False, True, True, False):
        ours = np.where(has_nan & (noise(200, 200, seed=1) > 2), np.nan, noise(200, 200))
        theirs = ours.copy()
        assert_same((jitted(ours), ours), (twice(theirs), theirs))


def test_a_filter_gives_no_floating_point_warning_since_scipys_gives_none():
    image = np.where(noise(30, 30) > 0, np.inf, -1e308)
    jitted = jitk.jit(lambda x: (ndimage.gaussian_filter(x, 1), ndimage.sobel(x, output=np.float32)), strict=True)
    for _ in range(2):
        with np.errstate(all="raise"):
            assert_same(jitted(image), jitted.__wrapped__(image))


LEFT_TO_SCIPY = [
    lambda x: ndimage.gaussian_filter(x + 1j, 1),
    lambda x: ndimage.gaussian_filter(x.astype(np.float16), 1),
    lambda x: ndimage.gaussian_filter(x[:0], 1),
    lambda x: ndimage.gaussian_filter(x, (1, 2, 3)),
    lambda x: ndimage.gaussian_filter1d(x, 0),
    lambda x: ndimage.gaussian_filter(x, 1, order=-1),
    lambda x: ndimage.uniform_filter(x, 3, mode="grid-wrap"),
    lambda x: ndimage.uniform_filter(x, 3, mode="unknown"),
    lambda x: ndimage.uniform_filter(x, 3, origin=2),
    lambda x: ndimage.uniform_filter(x, 2.5),
    lambda x: ndimage.correlate(x, np.ones(3)),
    lambda x: ndimage.correlate1d(x, [1, 2, 3], output=x[::-1]),
    lambda x: ndimage.sobel(x, 2),
    lambda x: ndimage.median_filter(x, 7),
    lambda x: ndimage.median_filter(x, 0),
    lambda x: ndimage.median_filter(x, -1),
    lambda x: ndimage.maximum_filter(x, footprint=np.zeros((3, 3))),
    lambda x: ndimage.grey_dilation(x, structure=np.eye(3)),
    lambda x: ndimage.binary_dilation(x > 2, iterations=0, mask=x > 0),
    lambda x: ndimage.label(x > 1),
]


@pytest.mark.parametrize("function", LEFT_TO_SCIPY)
def test_what_no_rule_takes_scipy_does_or_reports(function):
    check(function, noise(150, 150), strict=False)


def measured(image):
    labels, count = ndimage.label(ndimage.gaussian_filter(image, 2) > 0.2)
    return np.bincount(labels.ravel(), minlength=count + 1)[1:]


def test_a_new_count_of_labels_needs_no_trace():
    jitted = jitk.jit(measured, strict=True)
    for seed in range(5):
        assert_same(jitted(noise(90, 90, seed=seed)), measured(noise(90, 90, seed=seed)))
    assert jitted.stats.traces == 1


@pytest.mark.parametrize("function", [ndimage.gaussian_filter, ndimage.uniform_filter, ndimage.maximum_filter])
def test_a_filter_has_a_derivative(function):
    jitk.check_grad(lambda x: (function(x, 3) ** 2).sum(), noise(14, 5))
