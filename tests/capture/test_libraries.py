"""Installed libraries are traced into, on trial."""

import importlib
import sys
import textwrap

import numpy as np
import pytest
from oracle import assert_same, noise, outcome
from scipy import constants, integrate, optimize, signal, stats
from scipy.spatial import distance

import jitk

SAMPLE = """stats.norm.cdf(x); stats.norm.logpdf(x, 0.5, 2.0); stats.gamma.logpdf(abs(x), 2.5); stats.t.pdf(x, 5)
    stats.expon.pdf(x); stats.beta.pdf(abs(x) / 9, 2, 3); stats.poisson.logpmf(abs(x) // 0.3, 3.5); stats.skew(x)
    stats.entropy(abs(x)); integrate.simpson(x); integrate.cumulative_trapezoid(x); signal.sawtooth(x)
    signal.gausspulse(x, 0.5); constants.convert_temperature(x, "C", "F"); optimize.rosen_der(x)
    distance.cosine(x, x + 1)"""


@pytest.mark.parametrize("call", [call.strip() for line in SAMPLE.splitlines() for call in line.split(";")])
def test_a_sample_of_scipy_is_replayed(call):
    scope = {"stats": stats, "integrate": integrate, "signal": signal, "constants": constants}
    function = eval(f"lambda x: {call} * 2", scope | {"optimize": optimize, "distance": distance})
    jitted = jitk.jit(function, strict=True)
    for seed in range(3):
        assert_same(jitted(x := noise(301, seed=seed)), function(x), ulp=64, scale=4)
    assert (jitted.stats.traces, jitted.stats.numpy_calls) == (1, 0)


def test_a_distribution_fuses_with_its_neighbours():
    report = jitk.jit(lambda x: stats.norm.cdf(x * 2) * x).explain(noise(1000))
    assert not report.numpy and sum(kernel.operations.get("ndtr", 0) for kernel in report.kernels) == 1000


def test_arguments_that_take_a_librarys_other_paths():
    def function(x, scale):
        x += 1
        return stats.norm.cdf(x, scale=scale) + stats.gamma.pdf(x, scale)

    jitted = jitk.jit(function)
    for special, scale in [(0, 1.0), (np.nan, 1.0), (np.inf, 2.0), (0, -1.0), (-5, 2.0), (0, 3.0), (0, "x"), (0, 1.0)]:
        ours = np.where(np.arange(50) == 7, special, abs(noise(50)))
        theirs = ours.copy()
        (got, raised), (want, expected) = outcome(jitted, ours, scale), outcome(function, theirs, scale)
        assert type(raised) is type(expected)
        assert_same([got, ours], [want, theirs], ulp=64)


LIBRARY = """
    import functools
    import numpy as np

    OPTIONS, REGISTRY, CALLS = {"scale": 2.0}, {}, []

    @functools.lru_cache
    def _table(size):
        return np.arange(size) / size

    def windowed(x):
        from . import lazy
        if not np.all(np.isfinite(x)):
            raise ValueError("not finite")
        return x * _table(len(x)) * OPTIONS["scale"] + lazy.OFFSET

    def registered(x):
        CALLS.append(len(CALLS))
        return x * REGISTRY.setdefault(x.dtype.name, len(REGISTRY) + 2)

    def by_bytes(x):
        return x + len(memoryview(x).tobytes())
"""


@pytest.fixture
def library(tmp_path, monkeypatch):
    (package := tmp_path / "site-packages" / "installed").mkdir(parents=True)
    (package / "__init__.py").write_text(textwrap.dedent(LIBRARY))
    (package / "lazy.py").write_text("OFFSET = 1.0")
    monkeypatch.syspath_prepend(package.parent)
    yield importlib.import_module("installed")
    for name in ("installed", "installed.lazy"):
        sys.modules.pop(name, None)


def test_a_cache_an_option_and_a_lazy_import(library):
    jitted, x = jitk.jit(lambda x: library.windowed(x * 2), strict=True), noise(9)
    changes = [
        lambda: None,
        lambda: library.OPTIONS.update(scale=3.0),
        lambda: library._table(9).fill(2),
        library._table.cache_clear,
        lambda: setattr(library.lazy, "OFFSET", -1.0),
    ]
    for change in changes:
        change()
        assert_same(jitted(x), library.windowed(x * 2))
    assert jitted.stats.traces == 1
    with pytest.raises(ValueError, match="not finite"):
        jitted(x * np.inf)


def test_what_cannot_be_traced_is_called_once_each_time(library):
    jitted, x = jitk.jit(lambda x: library.by_bytes(library.registered(x * 2) + 1) * 3), noise(100_000)
    for _ in range(3):
        assert_same(jitted(x), (x * 2 * 2 + 1 + x.nbytes) * 3)
    assert library.CALLS == [0, 1, 2] and jitted.stats.traces == 1


def test_a_guess_that_the_kernel_does_not_share(library, monkeypatch):
    monkeypatch.setattr("jitk.trace.segment.Segment.evaluated", lambda *_: True)
    jitted, x = jitk.jit(lambda x: library.windowed(x * 2), strict=True), noise(9)
    for _ in range(2):
        with pytest.raises(ValueError, match="not finite"):
            jitted(x * np.inf)
        assert_same(jitted(x), library.windowed(x * 2))


LARGE_TABLE = {key: key / 2 for key in range(5000)}


def test_a_large_dictionary_is_read_by_key(monkeypatch):
    jitted = jitk.jit(lambda x: x * LARGE_TABLE.get(7) + LARGE_TABLE[9] + LARGE_TABLE.get(-1, 0.5), strict=True)
    for key in (7, 9, -1):
        monkeypatch.setitem(LARGE_TABLE, key, 11.0)
        assert_same(jitted(np.ones(3)), jitted.__wrapped__(np.ones(3)))
    assert jitted.stats.traces == 2
