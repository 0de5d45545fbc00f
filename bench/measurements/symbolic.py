"""`jitk.lambdify` beside SymPy's own, on the Jacobian of a triple pendulum; and what algebra adds to a compile."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from typing import Any

import numpy as np

import jitk

from ..processes.worker import time_calls

_ALGEBRA = """
import sys, time, numpy as np, jitk
def f(x, y):
    return [(np.sin(x + n) ** 2 + np.cos(x + n) ** 2) * (x**n - y**n) / (n * x - y) for n in range(2, 40)]
start = time.perf_counter()
jitk.jit(f, fastmath=sys.argv[1] == "fast").source(*[np.ones(9)] * 2)
print(time.perf_counter() - start)
"""


def pendulum() -> tuple[Any, Any, Any]:
    """The state, its rate of change, and the Jacobian of that, for three unit masses on unit rods."""
    import sympy as sp

    angles, speeds = sp.symbols("q:3"), sp.symbols("u:3")
    inertia = sp.Matrix(3, 3, lambda i, j: (3 - max(i, j)) * sp.cos(angles[i] - angles[j]))
    pulls = [[(3 - max(i, j)) * sp.sin(angles[i] - angles[j]) * speeds[j] ** 2 for j in range(3)] for i in range(3)]
    forces = sp.Matrix([-sum(pulls[i]) - sp.Rational(981, 100) * (3 - i) * sp.sin(angles[i]) for i in range(3)])
    rates = sp.Matrix([*speeds, *inertia.LUsolve(forces)])
    return [*angles, *speeds], rates, rates.jacobian([*angles, *speeds])


def _median(function: Any, *args: Any) -> float:
    return statistics.median(time_calls(partial(function, *args), 1))


def _inside_a_solver(rates: Any, jacobian: Any) -> float:
    """The median call of the Jacobian, while SciPy integrates."""
    from scipy.integrate import solve_ivp

    times = []

    def timed(t: float, y: Any) -> Any:
        start = time.perf_counter()
        result = jacobian(t, y)
        times.append(time.perf_counter() - start)
        return result

    solve_ivp(rates, (0, 30), [2, 1.5, 1, 0, 0, 0], "Radau", jac=timed)
    return statistics.median(times)


def report() -> None:
    import sympy as sp

    (state, rates, jacobian), t = pendulum(), sp.Symbol("t")
    ours, theirs = jitk.lambdify([t, state], jacobian), sp.lambdify([t, state], jacobian, cse=True)
    # SymPy cannot put constant entries and arrays in one matrix, so for many points it gives a list.
    listed, points = sp.lambdify([t, state], list(jacobian), cse=True), np.random.default_rng(0).normal(size=(6, 10**6))
    want = np.reshape(np.broadcast_arrays(*listed(0, points[:, :99])), (6, 6, -1))
    np.testing.assert_allclose(ours(0.0, points)[..., :99], want, 1e-9, 1e-9)
    np.testing.assert_allclose(ours(0.0, points[:, 0].copy()), theirs(0, points[:, 0]), 1e-9, 1e-9)
    compiled_rates = jitk.lambdify([t, state], sp.Array(list(rates)))
    rows = {
        "10^6 points (ms)": [1e3 * _median(function, 0.0, points) for function in (listed, ours)],
        "one point, inside solve_ivp (us)": [1e6 * _inside_a_solver(compiled_rates, f) for f in (theirs, ours)],
    }
    print("| Jacobian of a triple pendulum | sympy.lambdify | jitk.lambdify | ratio |\n|---|--:|--:|--:|")
    for title, (plain, compiled) in rows.items():
        print(f"| {title} | {plain:.3g} | {compiled:.3g} | {plain / compiled:.1f}x |")
    with tempfile.TemporaryDirectory() as cache:
        run = partial(subprocess.check_output, env=os.environ | {"JITK_CACHE_DIR": cache})
        exact, cold, warm = (float(run([sys.executable, "-c", _ALGEBRA, mode])) for mode in ("exact", "fast", "fast"))
    print(f"\nAlgebra at its budget adds {cold - exact:.2f} s to a cold compile, {warm - exact:.2f} s to a warm one.")
