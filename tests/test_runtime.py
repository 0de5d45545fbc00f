"""The cache, the pool, and what a new process does."""

import multiprocessing
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from oracle import assert_same, noise

import jitk
from bench import workloads

SCRIPT = """
import sys, numpy as np, jitk
f = jitk.jit(lambda x, a: np.sqrt(x) * a + 1, strict=True)
assert f(np.full(int(sys.argv[1]), 4.0), float(sys.argv[1]))[-1] == 2 * int(sys.argv[1]) + 1
print(f.stats.compiles, *sorted({"sympy", "scipy", "subprocess", "pygments", "opt_einsum"} & set(sys.modules)))
"""


def start(size=100, script=SCRIPT, **options):
    return subprocess.Popen([sys.executable, "-c", script, str(size)], stdout=subprocess.PIPE, text=True, **options)


def run(*args, **options):
    process = start(*args, **options)
    output = process.communicate(timeout=120)[0]
    assert process.returncode == 0
    return output.split()


def test_a_warm_start_runs_no_compiler_even_at_a_new_size(empty_cache):
    assert run(100)[0] == "1"
    assert run(300_001) == ["0"]


def test_processes_share_a_cold_cache(empty_cache):
    processes = [start() for _ in range(4)]
    assert [process.communicate(timeout=120) and process.returncode for process in processes] == [0] * 4
    assert {file.suffix for file in empty_cache.iterdir()} == {".so", ".entry"}


@pytest.mark.parametrize("pattern", ["*.so", "*.entry"])
def test_a_damaged_entry_is_a_miss(empty_cache, pattern):
    run()
    for file in empty_cache.glob(pattern):
        file.write_bytes(file.read_bytes()[:30])
    assert run()[0] == "1"


def test_without_a_compiler_numpy_answers(empty_cache, monkeypatch):
    monkeypatch.setenv("CC", "false")
    with pytest.warns(RuntimeWarning, match="plain NumPy, because the C compiler"):
        assert_same(jitk.jit(lambda x: x * 3 - 1)(np.ones(4)), np.full(4, 2.0))
    with pytest.raises(jitk.UnsupportedError, match="C compiler"):
        jitk.jit(lambda x: x * 3 - 1, strict=True)(np.ones(4))


def test_a_bare_checkout_can_be_imported():
    folders = [folder for folder in sys.path if "site-packages" in folder]
    script = f"import sys; sys.path += {folders}; import jitk.codegen, jitk.runtime; print(jitk.runtime.__file__)"
    root = Path(__file__).parents[1]
    done = subprocess.run([sys.executable, "-S", "-c", script], cwd=root, capture_output=True, text=True, check=True)
    assert Path(done.stdout.strip()) == root / "runtime" / "__init__.py"


def test_bits_do_not_depend_on_the_thread_count(monkeypatch):
    def function(x, q):
        return x.sum(), x.var(0), workloads.softmax(x), x.T @ x, workloads.attention(q, q, q), jitk.top_k(x.ravel(), 9)

    results = []
    for count in ("1", "2", "7"):
        monkeypatch.setenv("JITK_NUM_THREADS", count)
        results.append(jitk.jit(function, strict=True)(noise(1001, 333, dtype="f4"), noise(3, 400, 32, dtype="f4")))
    assert_same(results[1:], results[:1] * 2)


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads through /proc")
def test_threads_start_only_for_work_that_pays(monkeypatch):
    monkeypatch.setenv("JITK_NUM_THREADS", "3")
    script = """
import os, numpy as np, jitk
f = jitk.jit(lambda x: np.exp(x), strict=True)
f(np.ones(10))
for size in (1000, 1000, 10**6):
    f(np.ones(size))
    print(len(os.listdir("/proc/self/task")))
"""
    run(script=script)  # so that no compiler's thread is still winding down
    first, second, third = map(int, run(script=script))
    assert (second, third) == (first, first + 2)


def test_the_gil_is_released():
    function, u, seen = jitk.jit(workloads.heat, strict=True), noise(700, 700), []
    function(u, 300)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)  # the GIL now changes hands only when it is given up
    try:
        thread = threading.Thread(target=lambda: (function(u, 300), seen.append("kernel")))
        thread.start()
        seen.append("python")
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert seen == ["python", "kernel"]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_pool_works_after_a_fork():
    function, x = jitk.jit(workloads.softmax, strict=True), noise(500, 500)
    want = function(x)
    child = multiprocessing.get_context("fork").Process(target=lambda: assert_same(function(x), want))
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_more_than_two_to_the_31_elements():
    x = np.zeros(2**31 + 77, np.uint8)  # its pages are never written, so they take no memory
    x[-3] = 9
    function = jitk.jit(lambda x: (x.argmax(), (x + 1).sum(), x[np.array([-3])], x[2**31 :] * 2), strict=True)
    assert_same(function(x), (np.int64(2**31 + 74), np.uint64(2**31 + 86), x[-3:-2], x[2**31 :] * 2))


def test_large_results_are_ordinary_arrays():
    function = jitk.jit(lambda x: x + 1, strict=True)
    first, second = function(np.zeros(10**5)), function(np.ones(10**5))
    assert first.flags.owndata and first.base is None
    first.resize(3 * 10**5, refcheck=False)
    assert (first.sum(), second.sum()) == (10**5, 2 * 10**5)
