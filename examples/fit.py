"""Fits a predator-prey model to noisy counts with SciPy, on a Jacobian that goes through the solver's loop."""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import least_squares

import jitk

NAMES = ["prey growth", "predation", "predator growth", "predator decay", "first prey", "first predators"]
TRUTH = np.array([0.55, 0.028, 0.024, 0.8, 33.0, 6.0])
YEARS, STEPS_IN_YEAR, NOISE = 20, 100, 0.12


def rates(state: Any, p: Any) -> Any:
    prey, predators = state
    return np.array([prey * (p[0] - p[1] * predators), predators * (p[2] * prey - p[3])])


@jitk.jit(strict=True)
def simulate(p: Any) -> Any:
    """By Runge-Kutta steps."""
    path, state, h = np.empty((YEARS * STEPS_IN_YEAR + 1, 2)), p[4:].copy(), 1 / STEPS_IN_YEAR
    path[0] = state
    for step in range(1, len(path)):
        k1 = rates(state, p)
        k2 = rates(state + h / 2 * k1, p)
        k3 = rates(state + h / 2 * k2, p)
        k4 = rates(state + h * k3, p)
        state = state + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path[step] = state
    return path


@jitk.jit(strict=True)
def residuals(p: Any, counts: Any) -> Any:
    return (np.log(simulate(p)[::STEPS_IN_YEAR] / counts) / NOISE).ravel()


def made_up_counts() -> Any:
    yearly = simulate(TRUTH)[::STEPS_IN_YEAR]
    return yearly * np.random.default_rng(0).lognormal(0, NOISE, yearly.shape)


def fit(counts: Any) -> tuple[Any, Any]:
    """The parameters, and their covariance."""
    guess = np.array([0.5, 0.025, 0.025, 0.9, *counts[0]])
    found = least_squares(residuals, guess, jac=jitk.jacobian(residuals), bounds=(0, np.inf), args=(counts,))
    return found.x, np.linalg.inv(found.jac.T @ found.jac)


def main() -> int:
    from matplotlib.figure import Figure

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, default=Path("build", "fit.png"))
    options = parser.parse_args()
    p, covariance = fit(counts := made_up_counts())
    for name, value, error, truth in zip(NAMES, p, np.sqrt(np.diag(covariance)), TRUTH, strict=True):
        print(f"{name:<16} {value:8.4f} ± {error:.4f}   (made with {truth})")
    path, slopes = simulate(p), jitk.jacobian(simulate)(p)
    bands = 2 * np.sqrt(np.einsum("tsi,ij,tsj->ts", slopes, covariance, slopes))
    figure, years = Figure(figsize=(8, 4), layout="constrained"), np.linspace(0, YEARS, len(path))
    axes = figure.add_subplot(title="Counts ± 1 standard error, and the fit ± 2", xlabel="year", ylabel="population")
    for column, label in enumerate(["prey", "predators"]):
        line, band, seen, colour = path[:, column], bands[:, column], counts[:, column], f"C{column}"
        axes.plot(years, line, colour, label=label)
        axes.fill_between(years, line - band, line + band, color=colour, alpha=0.2, linewidth=0)
        axes.errorbar(years[::STEPS_IN_YEAR], seen, NOISE * seen, fmt="o", color=colour, markersize=3, capsize=2)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    options.plot.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.plot)
    print(f"The fit is plotted in {options.plot}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
