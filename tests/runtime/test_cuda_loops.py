"""Loops on a GPU."""

import math

import numpy as np
import pytest
from oracle import assert_same, check, noise
from processes import run

import jitk
from bench.programs.loop_workloads import forces, fractal

pytest.importorskip("cuda.bindings")
on_a_gpu = pytest.mark.parametrize("device", ["emulated", "cuda"], indirect=True)


def loops_with_threads(function, *args):
    """For each region. A nest that is raised to kernels leaves none."""
    specs = [jitk.Spec(x.shape, x.dtype) if isinstance(x, np.ndarray) else x for x in args]
    regions = jitk.jit(function, strict=True, device="cuda").source(*specs).split("goto stop\n")[-1].split("stop:")
    return [text.count("+= width_of<") for text in regions[:-1]]


def triangle(x):
    out = np.zeros((len(x), len(x)))
    for i in range(len(x) - 1, 0, -2):
        scale = math.exp(x[i])
        for j in range(i):
            out[i, j] = scale * math.atan2(x[j], x[i]) if j % 3 else -1
    return out


def normalised(x):
    out = np.empty_like(x)
    for i in range(x.shape[0]):
        total = 0.0
        for j in range(x.shape[1]):
            out[i, j] = x[i, j] ** 2
            total += out[i, j]
        for j in range(x.shape[1]):
            out[i, j] /= total
    return out


def marked(x):
    for i in range(x.shape[0]):
        first = x[i, 0]
        for j in range(x.shape[1]):
            x[i, j] -= first


def hashes(keys):
    out = np.empty(len(keys), np.uint32)
    for i, key in enumerate(keys):
        for _ in range(9 + i % 3):
            key = (key * np.int32(1_103_515_245) + np.int32(12_345)) ^ (key >> 7)
        out[i] = abs(key) // 10 + np.bitwise_count(key) + key % -7
    return out


def smoothed(x, rate):
    level = 0.0
    for i in range(len(x)):
        level += rate * (x[i] - level)
        x[i] = level
    return level, x * 2


def relaxed(u, steps):
    for _ in range(steps):
        for parity in range(2):
            for i in range(1 + parity, len(u) - 1, 2):
                u[i] = (u[i - 1] + u[i + 1]) / 2
    return u


PROGRAMS = [
    (fractal, (np.linspace(-2, 0.6, 30), np.linspace(-1.2, 1.2, 20), 50), [2]),
    (forces, (noise(40, 3), noise(40) ** 2), [1]),
    (triangle, (noise(30),), [2]),
    (normalised, (noise(20, 30),), []),
    (marked, (noise(20, 30),), []),
    (hashes, (noise(300, dtype="i4"),), [1]),
    (smoothed, (noise(300), 0.25), [0]),
    (relaxed, (noise(50), 20), [0]),
]


@on_a_gpu
@pytest.mark.parametrize(("function", "args", "threaded"), PROGRAMS, ids=lambda x: getattr(x, "__name__", ""))
def test_independent_iterations_are_threads(function, args, threaded, device):
    with np.errstate(over="ignore"):
        jitted = check(function, *args, ulp=8, device=device)
    assert (jitted.stats.traces, jitted.stats.numpy_calls) == (1, 0)
    assert loops_with_threads(function, *args) == threaded


def test_they_compile_to_cubins():
    script = """
import sys, jitk, numpy as np
sys.path[:0] = ["tests/helpers", "tests/runtime"]
from test_cuda_loops import PROGRAMS
from jitk.codegen.schedule.target import CUDA
from jitk.runtime.cuda.nvrtc import compile_source
others = [
    (lambda x, at: (np.add.at(x, at, 1), x.reshape(100, -1).T.copy()), (np.ones(10_000), np.ones(9, int)), 0),
    (lambda x: (x.astype("f2"), x.astype("f2") * 2), (np.ones(9),), 0),
]
for function, args, _ in PROGRAMS + others:
    specs = [jitk.Spec(x.shape, x.dtype) if isinstance(x, np.ndarray) else x for x in args]
    source = jitk.jit(function, strict=True, device="cuda").source(*specs)
    print(compile_source(source, CUDA.flags, "sm_90")[1:4].decode())
"""
    assert run(script=script) == ["ELF"] * (len(PROGRAMS) + 2)


def test_on_device_arrays_of_any_size(gpu_library):
    (there, back), jitted = gpu_library, jitk.jit(fractal, strict=True)
    for width, height in [(12, 11), (13, 14), (40, 21), (17, 33)]:
        xs, ys = np.linspace(-2, 0.6, width), np.linspace(-1.2, 1.2, height)
        assert_same(back(jitted(there(xs), there(ys), 30)), fractal(xs, ys, 30))
    assert jitted.stats.traces == 2


def test_a_scalar_stays_on_the_device(gpu_library):
    (there, back), x = gpu_library, noise(99)
    assert back(jitk.jit(smoothed, strict=True)(there(x), 0.5)[0]) == smoothed(x, 0.5)[0]


def looked_up(table, index, out):
    for i in range(len(index)):
        out[i] += table[index[i]]


def test_an_error_in_a_thread_leaves_what_python_would(gpu_library):
    (there, back), jitted, table, index = gpu_library, jitk.jit(looked_up), noise(5), np.arange(12) % 5
    jitted(there(table), there(index), there(np.ones(12)))
    index[3], want = 7, np.ones(12)
    with pytest.raises(IndexError, match="index 7"):
        jitted(there(table), there(index), out := there(want))
    want[:3] += table[:3]
    assert_same(back(out), want)


@on_a_gpu
def test_an_error_in_a_sequential_loop(device):
    def function(x, steps):
        at = 0
        for _ in range(steps):
            x[at] += 1
            at += int(x[at])

    check(function, np.ones(30), 40, device=device)


@on_a_gpu
def test_steps_around_a_large_loop_are_launches(device):
    def function(u, new):
        for _ in range(12):
            for i in range(1, len(u) - 1):
                new[i] = math.sqrt(abs(u[i - 1] + u[i + 1]))
            u, new = new, u
        return u

    jitted = check(function, noise(5000), np.zeros(5000), device=device)
    assert (jitted.stats.traces, jitted.stats.numpy_calls) == (1, 0)


@on_a_gpu
def test_a_loop_on_arrays_that_overlap(device):
    def function(a, b):
        for i in range(len(a)):
            a[i] = b[i] + 1

    ours, theirs = noise(20), noise(20)
    jitk.jit(function, device=device)(ours[1:], ours[:-1]), function(theirs[1:], theirs[:-1])
    assert_same(ours, theirs)
