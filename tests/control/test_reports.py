"""What `explain` and `source` say of loops, and what is left to Python."""

import runpy

import numpy as np
import pytest
from loop_programs import defined
from oracle import assert_same

import jitk


def squares(x):
    out = np.empty_like(x)
    for i in range(len(x)):
        out[i] = x[i] * x[i] if x[i] > 0 else 0.0
    return out


def running(x):
    for i in range(1, len(x)):
        x[i] += x[i - 1]


def counts(x):
    seen = []
    for value in x:
        import fractions

        seen.append(fractions.Fraction(value))
    return len(seen)


def labels(x):
    text = ""
    for value in x:
        text += f"{value:.0f}"
    return text


def test_an_independent_loop_is_threaded_and_vectorised():
    (loop,) = jitk.jit(squares).explain(jitk.Spec((10**6,), "float64")).to_dict()["loops"]
    assert (loop["is_compiled"], loop["is_threaded"], loop["is_vectorised"]) == (True, True, True)
    assert loop["line"]["text"] == "for i in range(len(x)):"


def test_a_dependence_is_named():
    x = np.ones(1000)
    report = jitk.jit(running).explain(x)
    (loop,) = report.loops
    assert loop.is_compiled and not loop.is_threaded and "`x`" in loop.reason
    assert loop.reason in " ".join(str(report).split()) and x.sum() == 1000


def test_the_c_has_the_users_names():
    source = jitk.jit(running).source(np.ones(100))
    assert "x_0[i_0]" in source and "// line" in source


@pytest.mark.parametrize(("function", "line"), [(counts, "import fractions"), (labels, "text +=")])
def test_what_does_not_compile_runs_as_python_from_its_start(function, line):
    x, jitted = np.arange(5000.0) % 7, jitk.jit(function)
    for _ in range(2):
        assert_same(jitted(x), function(x))
    assert (jitted.stats.traces, jitted.stats.compiles, jitted.stats.numpy_calls) == (1, 0, 2)
    report = jitted.explain(x)
    assert report.mode == "numpy" and line in report.cause.origin.text


SOURCE = "def f(x):\n    for i in range(1, len(x)):  # à pas comptés\n        x[i] += x[i - 1]\n    return x\n"


def is_compiled(function):
    jitted = jitk.jit(function)
    assert_same(jitted(np.ones(3000)), np.arange(1.0, 3001))
    return not jitted.stats.numpy_calls and [loop.is_compiled for loop in jitted.explain(np.ones(3000)).loops] == [True]


def test_a_function_from_a_notebook():
    assert is_compiled(defined(SOURCE))


@pytest.mark.parametrize(
    "content",
    [
        SOURCE.encode("utf-8-sig"),
        SOURCE.replace("\n", "\r\n").encode(),
        SOURCE.replace("    ", "\t").encode(),
        f"# coding: latin-1\n{SOURCE}".encode("latin-1"),
        f"\f\n{SOURCE.rstrip()}".encode(),
    ],
    ids=["BOM", "CRLF", "tabs", "latin-1", "form feed"],
)
def test_a_file_as_it_is_saved(tmp_path, content):
    (path := tmp_path / "mon modèle.py").write_bytes(content)
    assert is_compiled(runpy.run_path(str(path))["f"])


def test_a_file_that_has_changed_is_not_believed(tmp_path):
    (path := tmp_path / "model.py").write_text(SOURCE, "utf-8")
    function = runpy.run_path(str(path))["f"]
    path.write_text(SOURCE.replace("+=", "-="), "utf-8")
    assert not is_compiled(function)


def test_a_function_with_no_source_still_runs():
    exec(SOURCE, scope := {})
    assert not is_compiled(scope["f"])
