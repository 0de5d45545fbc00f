"""What is particular to the GPU: its compiler, its errors, and arrays that are on it already."""

import shutil
import subprocess
import sys

import gpu
import numpy as np
import pytest
from oracle import assert_same, noise
from processes import run

import jitk
from bench import workloads
from bench.small import shrunk
from jitk.cli.main import main

pytest.importorskip("cuda.bindings")


@pytest.mark.parametrize("half", [0, 1])
def test_every_workload_compiles_to_a_cubin(half):
    """In another process, since NVRTC calls into any driver that is loaded, and the emulator is no whole one."""
    script = """
import sys, jitk
from bench import gpu, workloads
from jitk.codegen.schedule.target import CUDA
from jitk.runtime.cuda.nvrtc import compile_source
for name, (function, make_args) in list(workloads.WORKLOADS.items())[int(sys.argv[1]) :: 2]:
    source = jitk.jit(function, strict=True, device="cuda").source(*gpu.SPECS.get(name) or make_args())
    print(compile_source(source, CUDA.flags, "sm_90")[1:4].decode())
"""
    assert run(half, script) == ["ELF"] * 10


def test_show_needs_no_gpu_and_nvcc_takes_its_file(tmp_path, capsys):
    assert (
        main(
            [
                "show",
                "bench.workloads:mlp",
                "f32[64,32]",
                "f32[32,99]",
                "f32[99]",
                "f32[99,40]",
                "f32[40]",
                "--target",
                "cuda",
            ]
        )
        == 0
    )
    (tmp_path / "mlp.cu").write_text(source := capsys.readouterr().out)
    assert "__global__" in source and "cuBLASLt multiplies 64x99 by 99x40: float32, bias" in source
    if shutil.which("nvcc"):
        subprocess.run(["nvcc", "--fmad=false", "-c", "mlp.cu"], cwd=tmp_path, check=True)


def test_no_gpu_is_a_clear_error():
    if not gpu.real_gpu_problem():
        pytest.skip("there is a GPU")
    script = (
        "import jitk, numpy\ntry: jitk.jit(numpy.exp, device='cuda')(numpy.ones(3))\nexcept RuntimeError as e: print(e)"
    )
    assert run(script=script)[:2] == ["no", "GPU"]


def test_what_a_gpu_cannot_do_is_named():
    with pytest.raises(jitk.UnsupportedError, match="no sqrt of complex numbers"):
        jitk.jit(np.sqrt, device="cuda").source(np.ones(3, complex))


@pytest.fixture(params=["emulated", "cupy", "torch"])
def library(request, monkeypatch):
    """Functions that move an array to the GPU and back."""
    if request.param == "emulated":
        request.getfixturevalue("emulated")
        from gpu import cupy

        monkeypatch.setitem(sys.modules, "cupy", cupy)
        return cupy.asarray, cupy.ndarray.get
    if problem := gpu.real_gpu_problem():
        pytest.skip(problem)
    module = pytest.importorskip(request.param)
    if request.param == "cupy":
        return module.asarray, module.asnumpy
    return lambda x: module.from_numpy(x).cuda(), lambda x: x.cpu().numpy()


def test_device_arrays_stay_where_they_are(library):
    def function(x, model):
        x[0] += 1
        y = np.maximum(x * model["w"], np.array([1.0, 2, 3]))
        return y, y.T[1:], x[2:, 1], x.sum(), x

    (there, back), jitted = library, jitk.jit(function, strict=True)
    for seed in range(3):
        x, w = noise(9, 3, seed=seed).round(), noise(3)
        got, want = jitted(given := there(x), {"w": there(w)}), function(x, {"w": w})
        assert {type(result) for result in got} == {type(given)} and got[-1] is given
        for ours, theirs in zip(got, want, strict=True):
            np.testing.assert_array_equal(back(ours), theirs, strict=True)
    assert jitted.stats.traces == 1


def test_stops_for_python_and_errors(library):
    def function(x, index):
        while x.max() > 1:
            x = x / 2
        return x[index] * float(x[1])

    (there, back), jitted, x = library, jitk.jit(function), np.arange(5.0)
    assert_same(back(jitted(there(x), there(np.array([4])))), function(x, np.array([4])))
    with pytest.raises(IndexError, match="index 7"):
        jitted(there(x), there(np.array([7])))


def test_mixed_devices(library):
    (there, back), x = library, noise(4)
    with pytest.raises(ValueError, match="mixed devices: b is not with"):
        jitk.jit(lambda a, b: a + b)(there(x), x)
    assert_same(back(jitk.jit(lambda a, b: a + b, device="cuda")(there(x), x)), x + x)


def test_the_stream_the_pool_and_the_cache(emulated, monkeypatch):
    from gpu import cupy

    monkeypatch.setitem(sys.modules, "cupy", cupy)
    function, x, uploaded = jitk.jit(lambda x: np.cos(x) * 7), cupy.asarray(noise(99)), gpu.recorded("uploaded_bytes")
    function(x)
    assert (gpu.recorded("last_stream"), gpu.recorded("uploaded_bytes"), function.stats.compiles) == (1234, uploaded, 1)
    other = cupy.asarray(noise(99))
    other.ordinal = 1
    with pytest.raises(ValueError, match="b is with cupy on GPU 1, and another with cupy on GPU 0"):
        jitk.jit(lambda a, b: a + b)(x, other)
    monkeypatch.setattr("jitk.runtime.cuda.nvrtc._functions", {})
    moving = jitk.jit(function.__wrapped__, device="cuda")
    counts = [(moving(noise(99)), gpu.recorded("allocations"))[1] for _ in range(3)]
    assert (len(set(counts)), moving.stats.compiles) == (1, 0)
    with pytest.raises(MemoryError, match="GPU is out of memory"):
        jitk.jit(lambda x: (x[:, None] * x).cumsum()[-1], device="cuda")(noise(20_000))


@pytest.mark.parametrize(
    ("activation", "fastmath", "epilogue"),
    [(None, False, 4), ("relu", False, 1), ("relu", True, 6), ("gelu", True, 36)],
)
def test_epilogues(emulated, activation, fastmath, epilogue):
    def layer(a, b, bias):
        y = a @ b + bias
        return {"relu": np.maximum(y, 0), "gelu": workloads.gelu(y), None: y}[activation]

    args = shrunk([noise(40, 30, dtype="f4"), noise(30, 20, dtype="f4"), noise(20, dtype="f4")])
    assert_same(jitk.jit(layer, device="cuda", fastmath=fastmath)(*args), layer(*args), ulp=32, scale=5)
    assert (gpu.recorded("last_epilogue"), gpu.recorded("last_compute_type")) == (epilogue, 77 if fastmath else 68)
    assert bool(gpu.recorded("last_bias")) == bool(epilogue & 4)


def test_the_sanitiser_finds_nothing():
    if problem := gpu.real_gpu_problem() or (not shutil.which("compute-sanitizer") and "compute-sanitizer is missing"):
        pytest.skip(problem)
    for tool in ("memcheck", "racecheck"):
        suite = [sys.executable, "-m", "pytest", "-q", "tests/test_devices.py", "-k", "cuda"]
        subprocess.run(["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1", *suite], check=True)
