"""Holds the rules for `scipy.signal` against SciPy."""

import numpy as np
import pytest
import signal_calls
from oracle import assert_same, check, noise
from scipy import signal

import jitk

SECTIONS = signal.butter(4, 0.2, output="sos")


@pytest.mark.parametrize("name", signal_calls.NAMES)
def test_generated_calls_give_what_scipy_gives(name, is_thorough):
    for seed in range(40 if is_thorough else 2):
        function, args, is_exact = signal_calls.random_call(name, seed)
        assert check(function, lambda args=args: args, ulp=0 if is_exact else 8, scale=100).stats.traces == 1


def band(x, low, high):
    return signal.sosfiltfilt(signal.butter(3, [low, high], "band", fs=250, output="sos"), x)


def test_new_cut_offs_and_sizes_do_not_keep_tracing():
    jitted = jitk.jit(band, strict=True)
    for step in range(6):
        args = noise(33 + step, 2000 + 9 * step, seed=step), 1.0 + step, 30.0 - step
        assert_same(jitted(*args), band(*args))
    assert jitted.stats.traces == 2
    with pytest.raises(ValueError, match="Wn"):
        jitted(noise(40, 2000), 20.0, 10.0)


def test_coefficients_that_change_between_calls_are_seen():
    sections, x = SECTIONS.copy(), noise(5, 300)
    jitted = jitk.jit(lambda x: signal.sosfiltfilt(sections, x), strict=True)
    for cut_off in (0.1, 0.2, 0.3):
        sections[...] = signal.butter(4, cut_off, output="sos")
        assert_same(jitted(x), signal.sosfiltfilt(sections, x))
    assert jitted.stats.traces == 1
    sections[0, 3] = 2
    with pytest.raises(ValueError, match="all ones"):
        jitted(x)


def test_a_design_that_the_caller_changes_is_not_the_next_calls():
    def designed(x):
        b, a = signal.butter(2, 0.2)
        b *= 2
        return b, a, signal.lfilter(b, a, x)

    jitted, x = jitk.jit(designed, strict=True), noise(300)
    for _ in range(3):
        assert_same(got := jitted(x), designed(x))
        got[0][:] = got[1][:] = 0


def in_blocks(x, sections):
    state, out = np.zeros((len(sections), len(x), 2)), np.empty_like(x)
    for start in range(0, x.shape[1], 16):
        out[:, start : start + 16], state = signal.sosfilt(sections, x[:, start : start + 16], zi=state)
    return out, state


def with_drifting_coefficients(x, sections):
    for _ in range(20):
        sections[0, 0] *= 1.01
        x = signal.sosfiltfilt(sections, x)
    return x


def with_drifting_cut_off(x, sections):
    for step in range(1, 20):
        x = signal.filtfilt(*signal.butter(2, step / 25), x)
    return x


def test_a_stream_compiles_as_one_loop():
    assert check(in_blocks, noise(5, 1000), SECTIONS).stats.traces == 1


@pytest.mark.parametrize("function", [with_drifting_coefficients, with_drifting_cut_off])
def test_a_loop_may_change_its_filter(function):
    check(function, noise(8, 4000), SECTIONS, strict=False)


def test_an_unstable_filter_gives_no_warning_since_scipys_gives_none():
    jitted, x = jitk.jit(lambda x: signal.lfilter([1.0], [1.0, -9.0, 2.0], x), strict=True), noise(3, 1000)
    for _ in range(2):
        with np.errstate(all="raise"):
            assert_same(jitted(x), jitted.__wrapped__(x))


LEFT_TO_SCIPY = [
    lambda x: signal.sosfilt(SECTIONS, x + 1j),
    lambda x: signal.sosfilt(SECTIONS[:, :5], x),
    lambda x: signal.sosfilt(SECTIONS, x, zi=np.zeros((2, 2))),
    lambda x: signal.sosfiltfilt(SECTIONS, x[:, :10]),
    lambda x: signal.sosfiltfilt(SECTIONS, x, padtype="unknown"),
    lambda x: signal.lfilter([1, 2], [1, 1], x.astype(int)),
    lambda x: signal.lfilter([1.0], [0.0, 1.0], x),
    lambda x: signal.lfilter([1.0], [1.0, 0.5], x, zi=np.ones((1, 1))),
    lambda x: signal.lfilter([1.0], [1.0, 0.5], x[:, :0]),
    lambda x: signal.filtfilt([0.5, 0.5], 1, x),
    lambda x: signal.filtfilt([0.5], [1, -0.5], x, method="gust"),
    lambda x: signal.welch(x),
]


@pytest.mark.parametrize("function", LEFT_TO_SCIPY)
def test_what_no_rule_takes_scipy_does_or_reports(function):
    check(function, noise(8, 4000), strict=False)


def test_a_filter_has_a_derivative():
    jitk.check_grad(lambda x, a: (signal.lfilter([0.5], a, x) ** 2).sum(), noise(2, 20), np.array([1.0, -0.4]))
