"""NumPy's and SciPy's own code, called from within a replay."""

import warnings

import numpy as np
import pytest
from oracle import assert_same, check, noise, outcome
from scipy import fft, special

import jitk


def agrees(function, *makers, ulp=0, scale=0.0):
    """Calls it on what each maker gives."""
    jitted = jitk.jit(function, strict=True)
    for make in makers:
        ours, theirs = make(), make()
        (got, raised), (want, expected) = outcome(jitted, *ours), outcome(function, *theirs)
        assert type(raised) is type(expected) and str(raised) == str(expected)
        assert_same([got, list(ours)], [want, list(theirs)], ulp, scale)
    return jitted


CALLS = """np.linalg.solve(y, y[0]); np.linalg.eigh(y); np.linalg.svd(y).S; np.linalg.qr(y)[1]; np.linalg.slogdet(y)
    np.linalg.lstsq(y, y[0])[0]; np.linalg.pinv(y); np.linalg.matrix_rank(y); np.fft.fft(y[0]); np.fft.ifft(y + 0j)
    np.fft.irfft2(np.fft.rfft2(y, norm="ortho")); fft.dct(y); special.j0(y); special.sici(y)
    special.betainc(2, 3, y)
    y[y > 0]; y[y[:, 0] > 0][:, [1, 0]]; y[:, y[0] > 0]; np.nonzero(y > 0); np.where(y > 0); np.unique(y // 1)
    np.unique_counts(y // 1); np.bincount(abs(y[0]).astype(int)); np.repeat(y[0], abs(y[1]).astype(int)); np.sort(y)
    np.argsort(y, 0); np.median(y); np.median(y, 0); np.median(y[1:], 1); np.quantile(y, [0.1, 0.6]); np.histogram(y)
    np.histogram(y, 5, (-3, 2)); np.histogram(y, np.sort(y[0])); np.digitize(y, [-1, 1]); np.allclose(y, y + 1e-12)
    y[:1, :1].item() * y; float(y.max()) * y; y[0].tolist(); y.ravel()[: y.argmax() + 2]; np.extract(y > 0, y)"""


@pytest.mark.parametrize("call", [call.strip() for line in CALLS.splitlines() for call in line.split(";")])
def test_it_is_replayed_on_other_data(call):
    function = eval(f"lambda x: (lambda y: {call})(x * 2 - 0.25)", {"np": np, "fft": fft, "special": special})
    jitted = agrees(function, *(lambda seed=seed: [noise(20, 20, seed=seed)] for seed in range(4)))
    assert (jitted.stats.traces, jitted.stats.numpy_calls) == (1, 0)


@pytest.mark.parametrize("size", [40, 70_000])
def test_selections_of_any_length(size):
    def function(x, limit):
        x += 1
        kept = x[x > limit]
        return kept[1:] - kept[:-1], len(kept), x[x < 9][x[x < 9] > limit]

    x = noise(size)
    limits = [0.5, 1.0, 99.0, np.sort(x + 1)[-2], -99.0, 0.0, 0.2]
    assert agrees(function, *(lambda limit=limit: [x.copy(), limit] for limit in limits)).stats.traces <= 5


@pytest.mark.parametrize("same", ["np.real(v)", "v.real", "v.astype(float, copy=False)", "np.asarray(v)", "v.conj()"])
def test_what_returns_its_argument_does_so_for_a_selection(same):
    alias = eval(f"lambda v: {same}", {"np": np})

    def function(x):
        kept = x[x > 0]
        other = alias(kept)
        other += 1
        return kept, other is kept

    assert agrees(function, *[lambda: [noise(40)]] * 2).stats.traces == 1


def test_an_error_arrives_with_earlier_writes_and_draws_made():
    def function(a, out, rng):
        out += rng.random(5)
        inverse = np.linalg.inv(a * 2)
        out += inverse[0]
        return inverse

    makers = [lambda a=a: [a, np.ones(5), np.random.default_rng(1)] for a in (np.eye(5), np.ones((5, 5)), noise(5, 5))]
    agrees(function, *makers)


def test_an_error_can_be_caught():
    def function(a):
        try:
            return np.linalg.cholesky(a + 0.0)
        except np.linalg.LinAlgError:
            return -a

    for size in (3, 6):
        agrees(function, *(lambda sign=sign, size=size: [sign * np.eye(size)] for sign in (1, -1, 1, -1)))


def test_a_result_of_another_dtype():
    matrices = np.diag([1.0, 2]), np.array([[0.0, 1], [-1, 0]])
    jitted = agrees(lambda a: np.linalg.eigvals(a * 2) + 1, *(lambda a=a: [a] for a in matrices * 2))
    assert jitted.stats.traces <= 2


def test_writes_by_numpy():
    def function(x, y):
        before = x * 2
        x.sort()
        np.cumsum(x, 0, None, y)
        special.j0(x, out=x)
        x[x > 0.9] = np.arange((x > 0.9).sum())
        return before + x

    agrees(function, *(lambda seed=seed: [noise(30, seed=seed), np.zeros(30)] for seed in range(3)))


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937, np.random.Philox])
@pytest.mark.parametrize("size", [7, 50_000])
def test_draws_keep_the_stream(bits, size):
    def function(x, rng):
        order = rng.permutation(len(x))
        return x[order] + rng.normal(0.5, 2, len(x)) * rng.random() + rng.standard_normal(size=(2, len(x)))

    ours, theirs, jitted = np.random.Generator(bits(1)), np.random.Generator(bits(1)), jitk.jit(function, strict=True)
    for _ in range(3):
        jitted.explain(noise(size), ours)
        assert_same(jitted(noise(size), ours), function(noise(size), theirs))
    assert jitted.stats.traces == 1 and ours.random() == theirs.random()


def test_generators_made_inside_and_the_global_one():
    def function(x, seed):
        return x + np.random.default_rng(seed).standard_normal(len(x)) + np.random.randn(len(x))

    jitted = jitk.jit(function, strict=True)
    results = []
    for run in (jitted, function):
        np.random.seed(0)
        results.append([run(np.ones(5), seed) for seed in range(3)])
    assert_same(*results)
    assert jitted.stats.traces == 1


def test_a_loop_of_any_count_is_traced_once():
    def function(x, steps):
        for _ in range(steps):
            x = fft.irfft(fft.rfft(x) * 0.5) + 1
        return x

    assert agrees(function, *(lambda n=n: [noise(64), n] for n in (300, 1000, 7))).stats.traces == 1
    agrees(function, lambda: [noise(64), 0])


def test_errstate_and_warnings_are_as_in_numpy():
    def quiet(x):
        with np.errstate(all="ignore"):
            return np.geomspace(x[0], x[1], 3) * np.unwrap(x)[0]

    def loud(x):
        return np.nanmedian(x * 2)

    quiet, loud = jitk.jit(quiet, strict=True), jitk.jit(loud, strict=True)
    for _ in range(2):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            quiet(np.array([1.0, np.inf]))
            loud(np.full(3, np.nan))
        assert [str(warning.message) for warning in caught] == ["All-NaN slice encountered"]


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: special.iv(1.5, abs(x)), (30_000,)),
        (lambda x: special.sici(x), (300, 100)),
        (lambda x: special.beta(abs(x), abs(x[0])), (300, 100)),
        (lambda x: np.linalg.eigh(x), (900, 6, 6)),
        (lambda x: np.linalg.solve(x, x[:1]), (900, 6, 6)),
        (lambda x: np.linalg.inv(x * (np.arange(900) != 700)[:, None, None]), (900, 6, 6)),
        (lambda x: np.fft.rfft(x, n=301), (400, 256)),
    ],
)
def test_large_calls_are_shared_out(function, shape, monkeypatch):
    monkeypatch.setenv("JITK_NUM_THREADS", "3")
    agrees(function, *[lambda: [noise(*shape)]] * 3)


@pytest.mark.parametrize("row", [[-0.0], [-0.0, -0.0], [1, np.nan, 2], [np.inf, -np.inf], [1e308, 1e308], [3, 1, 2, 7]])
def test_medians_of_special_values(row):
    check(lambda x: (np.median(x), np.median(x[None], 1), np.median(x.astype("f4"))), np.array(row, float))


def test_a_write_to_an_array_that_has_become_read_only():
    def function(x):
        try:
            x.sort()
        except ValueError:
            return -x
        return x * 2

    jitted = jitk.jit(function)
    for is_writeable in (True, False, True):
        (x := np.array([2.0, 1])).flags.writeable = is_writeable
        assert_same(jitted(x), np.array([2.0, 4] if is_writeable else [-2.0, -1]))


def test_the_length_of_a_selection_is_a_run_time_number():
    def function(x):
        kept = x[x > 0]
        return kept.max(), len(kept), len(x[x < 0]) * x

    assert agrees(function, *(lambda seed=seed: [noise(300, seed=seed)] for seed in range(9))).stats.traces == 1


def test_a_report_leaves_a_generator_as_it_was():
    def function(x, rng):
        print(end="")
        return x + rng.random(x.shape)

    jitted, rng = jitk.jit(function), np.random.default_rng(0)
    jitted.explain(np.ones(9), rng)
    jitted.warmup(jitk.Spec((9,), "f8"), rng)
    assert_same(rng, np.random.default_rng(0))


def test_tables_of_a_size_that_changes():
    def function(x):
        return np.fft.rfft(x * np.hanning(len(x))), np.fft.rfftfreq(len(x), 0.5)

    assert agrees(function, *(lambda n=n: [noise(n)] for n in range(50, 60))).stats.traces <= 3
