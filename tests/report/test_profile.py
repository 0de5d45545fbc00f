import json
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from oracle import assert_same, noise

import jitk

TOTALS, SHARED_RNG = np.zeros(8), np.random.default_rng(0)


def mixed(x, a):
    y = np.tanh(x) * 2
    for i in range(1, 2000):
        y[i] += y[i - 1] * 0.5
    print(end="")
    return np.linalg.inv(a * 2) + np.exp(y[:8] < 1)  # <b>


def test_each_step_stands_beside_its_line():
    jitted = jitk.jit(mixed, strict=True)
    profile = jitted.profile(noise(200_000), noise(8, 8))
    report = json.loads(json.dumps(profile.to_dict()))
    lines = {
        kind: " ".join(x["text"] for s in report["steps"] if s["kind"] == kind for x in s["lines"])
        for kind in ("kernel", "loop", "numpy")
    }
    assert "np.tanh" in lines["kernel"] and "for i" in lines["loop"] and "inv" in lines["numpy"]
    assert all(step["seconds"] > 0 and step["calls"] == 1 for step in report["steps"] if step["kind"] != "python")
    assert sum(step["seconds"] for step in report["steps"]) == pytest.approx(report["seconds"])
    assert max(step["bytes"] for step in report["steps"]) == 2 * 8 * 200_000
    assert "GB/s" in str(profile) and "<svg" in profile._repr_html_() and "# &lt;b&gt;" in profile._repr_html_()
    assert jitted.stats.calls == 0


def test_it_leaves_arrays_and_generators_as_they_were():
    def function(x, rng):
        x += rng.random(8) + SHARED_RNG.random(8)
        TOTALS[:] += x

    x, rng, state = np.ones(8), np.random.default_rng(1), SHARED_RNG.bit_generator.state
    jitk.jit(function, strict=True).profile(x, rng)
    assert_same(
        [x, rng, TOTALS, SHARED_RNG.bit_generator.state], [np.ones(8), np.random.default_rng(1), np.zeros(8), state]
    )


@contextmanager
def beside(step):
    is_over = threading.Event()

    def repeat():
        while not is_over.wait(0.001):
            step()

    (thread := threading.Thread(target=repeat)).start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


def test_it_undoes_no_draw_of_another_thread():
    drawn = []
    with beside(lambda: drawn.append(np.random.rand())):
        jitk.jit(lambda a: np.linalg.inv(a * 2), strict=True).profile(noise(300, 300))
    assert len(set(drawn)) == len(drawn) > 10


class Tally:
    counts = np.zeros(2)


def test_it_refuses_an_array_that_it_could_not_put_back():
    with beside(lambda: None), pytest.raises(RuntimeError, match="another thread"):
        jitk.jit(lambda x: Tally.counts.fill(x[0])).profile(np.ones(3))
    assert not Tally.counts.any()


class Counter:
    def __init__(self):
        self.total = np.zeros(3)

    @jitk.jit
    def add(self, x):
        self.total = self.total + x


def test_a_method_runs_on_a_copy_of_its_object():
    (counter := Counter()).add.profile(np.ones(3))
    assert not counter.total.any()


def test_plain_numpy_is_all_python():
    report = jitk.jit(lambda x: x + x).profile(np.array(["a"])).to_dict()
    assert report["mode"] == "numpy" and {step["kind"] for step in report["steps"]} == {"python"}


def test_a_spec_is_refused():
    with pytest.raises(TypeError, match="Spec"):
        jitk.jit(np.exp).profile(jitk.Spec((3,), "f8"))
