"""Reports on functions that need Python or a library come from real calls, which change nothing of the user's."""

import json
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest
from oracle import assert_same, noise
from scipy import optimize, sparse
from scipy.sparse.linalg import splu

import jitk

TABLE, LOG, RNG = np.zeros(50_000), [], np.random.default_rng(0)


def rows_of(report):
    return {(step["name"], step["line"]["text"]): step for step in json.loads(json.dumps(report.to_dict()))["numpy"]}


def implicit_steps(matrix, x, steps):
    solver = splu(matrix)
    for _ in range(steps):
        x = solver.solve(np.tanh(x) * 0.5 + x)
        matrix = matrix + matrix
    return x


@pytest.mark.parametrize("kind", ["explain", "profile"])
def test_each_call_of_a_library_has_a_row_with_its_count_and_time(kind):
    matrix = sparse.diags_array([1.0, 4.0, 1.0], offsets=[-1, 0, 1], shape=(30_000, 30_000)).tocsc()
    report = getattr(jitk.jit(implicit_steps), kind)(matrix, noise(30_000), 250 if kind == "explain" else 20)
    steps, rows = 250 if kind == "explain" else 20, rows_of(report)
    assert {key: row["calls"] for key, row in rows.items()} == {
        ("scipy.sparse.linalg.splu", "solver = splu(matrix)"): 1,
        ("SuperLU.solve", "x = solver.solve(np.tanh(x) * 0.5 + x)"): steps,
        ("the operator + of scipy.sparse.csc_array", "matrix = matrix + matrix"): steps,
    }
    assert all(row["seconds"] > 0 for row in rows.values())
    assert [kernel["launches"] for kernel in report.to_dict()["kernels"]] == [steps]


def waits(x):
    y = np.exp(x) + 1
    time.sleep(0.1)
    return np.log(y) * 2


@pytest.mark.parametrize("kind", ["explain", "profile"])
def test_a_report_opens_with_the_line_that_limits_it(kind):
    report = getattr(jitk.jit(waits), kind)(noise(50_000))
    first = report.to_dict()["limits"][0]
    assert [line["text"] for line in first["lines"]] == ["time.sleep(0.1)"] and first["share"] > 0.5 and first["remedy"]
    assert "time.sleep(0.1)" in "".join(str(report).splitlines()[:5])
    assert report._repr_html_().index("time.sleep") < report._repr_html_().index("np.exp")


def test_compiled_code_is_named_as_the_limit_without_a_run():
    def running(x):
        total = 0.0
        for value in x:
            total = 0.5 * total + value
        return total

    jitted = jitk.jit(running)
    (limit,) = jitted.explain(jitk.Spec(100_000)).to_dict()["limits"]
    assert limit["lines"][0]["text"] == "for value in x:" and "one thread" in limit["reason"] and limit["share"] is None
    assert jitted.stats.compiles == 0


def test_a_call_back_is_not_counted_in_its_loop():
    def ticking(x):
        for i in range(1, len(x)):
            x[i] += x[i - 1] * 0.5
            if i % 50_000 == 0:
                time.sleep(0.05)

    steps = jitk.jit(ticking).profile(noise(120_000)).steps
    (loop,) = (step for step in steps if step.kind == "loop")
    assert steps[0].lines[0].text == "time.sleep(0.05)" and loop.seconds < steps[0].seconds / 2


def test_what_a_solver_calls_is_counted_apart_from_the_solver():
    def fit(x, counts):
        def gap(level):
            return np.mean(np.tanh(x - level))

        root, result = optimize.brentq(gap, -5, 5, full_output=True)
        counts(result.function_calls)
        return root

    counts = []
    report = jitk.jit(fit).explain(noise(100_000), counts.append)
    assert {kernel.launches for kernel in report.kernels} == {counts[-1]}
    assert [row["calls"] for (name, _), row in rows_of(report).items() if name == "scipy.optimize.brentq"] == [1]


def test_operators_and_methods_are_named_as_users_write_them():
    def function(table, matrix):
        table["a"] = table["a"].rolling(3).sum() * 2
        matrix *= matrix
        return table, matrix

    text = str(jitk.jit(function).explain(pd.DataFrame({"a": noise(100_000)}), sparse.eye_array(99).tocsr()))
    assert "pandas.Series.rolling," in text and "the operator *= of scipy.sparse.csr_array" in text
    assert "imul" not in text and "core.generic" not in text


def add_to_table(x):
    TABLE[:] += np.sqrt(abs(x)) + RNG.random() + np.random.rand()


@pytest.mark.parametrize("kind", ["explain", "profile"])
def test_real_calls_change_no_array_container_or_generator(kind):
    kept = np.ones(50_000)

    def function(x):
        x += np.exp(x)
        LOG.append(str(x[0]))
        add_to_table(x)
        kept[:] = np.tanh(x)

    x, states = noise(50_000), (RNG.bit_generator.state, np.random.get_state())
    assert getattr(jitk.jit(function), kind)(x).steps
    assert_same([x, kept, TABLE, LOG], [noise(50_000), np.ones(50_000), np.zeros(50_000), []])
    assert_same((RNG.bit_generator.state, np.random.get_state()), states)


class Shares:
    def add(self, x):
        TABLE[:] += np.exp(x)
        print(end="")


def test_an_array_that_a_class_can_reach_is_not_written_by_explain():
    jitted = jitk.jit(lambda x, shares: shares.add(x))
    report = jitted.explain(noise(50_000), Shares())
    assert not report.steps and "shares an array" in report.summary and report.kernels
    assert jitted.profile(noise(50_000), Shares()).steps and not TABLE.any()


def test_data_that_cannot_be_copied_gets_a_dry_run():
    def function(x, lock):
        y = np.exp(x) + 1
        lock.locked()
        return y * 2

    report = jitk.jit(function).explain(noise(50_000), threading.Lock())
    assert "cannot be copied" in report.summary and report.kernels


def test_a_debuggers_hooks_are_put_back():
    before, hook = sys.gettrace(), lambda *_: None
    sys.settrace(hook)
    try:
        jitk.jit(waits).explain(noise(50_000))
        assert sys.gettrace() is hook and sys.getprofile() is None
    finally:
        sys.settrace(before)


def test_a_lock_that_the_function_names_is_shared():
    lock = threading.Lock()

    def function(x):
        y = np.exp(x) + 1
        lock.locked()
        return y * 2

    assert any(step.kind == "kernel" for step in jitk.jit(function).profile(noise(50_000)).steps)
