"""Errors name the user's line, and a fault of ours costs the user no answer."""

import traceback
import warnings

import numpy as np
import pytest
from oracle import assert_same, check, noise
from processes import run

import jitk
from jitk.backend import host
from jitk.codegen import pipeline
from jitk.numpy_api import ufuncs

LARGE = noise(200_000)


def lines_of(function, *args):
    with pytest.raises(Exception) as caught:
        function(*args)
    frames = traceback.extract_tb(caught.tb)[1:]
    return caught.type, [frame.line for frame in frames if "jitk" not in frame.filename.split("/")[-3:-1]], len(frames)


def pick(x, at):
    return x[at] * 2


def outer(x, at):
    return pick(x + 1, at) - 1


@pytest.mark.parametrize("is_replayed", [False, True])
@pytest.mark.parametrize("at", [np.arange(1, 10), np.ones(9), 99], ids=["in the data", "a dtype", "a number"])
def test_a_traceback_is_the_users(at, is_replayed):
    jitted = jitk.jit(outer, strict=True)
    if is_replayed:
        jitted(noise(9), np.arange(9))
    (kind, lines, count), (plain_kind, plain_lines, plain_count) = (lines_of(f, noise(9), at) for f in (jitted, outer))
    assert (kind, lines) == (plain_kind, plain_lines) and count <= plain_count + 1


def test_breakpoint_stops_in_the_users_frame():
    script = """
import io, sys, numpy as np, jitk
@jitk.jit
def f(x):
    y = x * 2
    breakpoint()
    return y + 1
sys.stdin = io.StringIO("p y.sum().item()\\nc\\n")
print(f(np.ones(3)).sum())
"""
    output = run(script=script)
    assert output[1].endswith("f()") and "6.0" in output and output[-1] == "9.0"


@pytest.mark.parametrize("error", [AttributeError, KeyError, AssertionError])
@pytest.mark.parametrize(
    "place", [(pipeline, "compile_graph"), (ufuncs, "new_array")], ids=["code generation", "a rule"]
)
def test_a_fault_warns_once_and_numpy_answers(place, error, monkeypatch, empty_cache):
    def fail(*args, **kwargs):
        raise error("broken")

    def function(x):
        x += 1
        return np.sqrt(x * x) + 1

    monkeypatch.setattr(*place, fail)
    jitted = jitk.jit(function)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(3):
            assert_same(jitted(LARGE.copy()), function(LARGE.copy()))
    assert len(caught) == 1 and "report it" in str(caught[0].message)
    with pytest.raises(jitk.UnsupportedError, match="fault"):
        jitk.jit(function, strict=True)(LARGE.copy())


@pytest.mark.parametrize(("loud", "quiet"), [(True, False), ("debug", "fast"), (None, False)])
def test_plain_numpy_for_one_mode_does_not_stick_to_another(loud, quiet, capsys):
    @jitk.jit
    def work(x, mode):
        if mode == loud:
            print(len(x.data))
            return x
        return np.sqrt(x * x) + 1

    for mode in [loud] * 3 + [quiet] * 3:
        work(LARGE, mode)
    assert (work.stats.traces, work.stats.numpy_calls) == (2, 3) and len(capsys.readouterr().out.split()) == 3


@pytest.mark.parametrize(("bad", "dtype"), [(np.nan, "i4"), (np.inf, "i8"), (300.0, "i1")])
def test_a_scalar_that_an_array_cannot_hold(bad, dtype):
    def store(x, out):
        out[0], out[1], out[2] = x[0], x[1], x[2]

    check(store, np.array([1, bad, 2]), np.full(3, 7, dtype))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: [0.5] * (x[:3] > 0).sum(),
        lambda x: 1j * x[0],
        lambda x: x[(x[0] * 0).astype(np.uint64) - 1],
        lambda x: np.asfortranarray(x.reshape(400, -1))[x.max() > 0] * 2,
    ],
)
def test_a_scalar_is_no_array(function):
    check(function, LARGE, strict=False)


def test_a_long_compile_waits_until_it_would_be_repaid(empty_cache, monkeypatch):
    monkeypatch.setattr(host, "_CHARACTERS_COMPILED_PER_SECOND", 1)
    jitted = jitk.jit(lambda x: x * 3 + 1)
    assert "to compile" in str(jitted.explain(noise(9)))
    for _ in range(3):
        assert_same(jitted(noise(9)), noise(9) * 3 + 1)
    assert (jitted.stats.compiles, jitted.stats.numpy_calls) == (0, 3)
    jitted.warmup(noise(9))
    jitted(noise(9))
    assert (jitted.stats.compiles, jitted.stats.numpy_calls) == (1, 3)
