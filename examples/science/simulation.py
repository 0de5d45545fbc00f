"""Monte Carlo, automata and ordinary differential equations."""

from typing import Any

import numpy as np
from numpy import exp, zeros
from numpy.random import default_rng

Array = Any


def asian_option(spot: float, strike: float, rate: float, volatility: float, paths: int, steps: int) -> tuple[Any, Any]:
    """The price of an option on the average, with its standard error, by Monte Carlo."""
    dt = 1 / steps
    shocks = default_rng(7).standard_normal((paths, steps))
    prices = spot * np.exp(np.cumsum((rate - 0.5 * volatility**2) * dt + volatility * np.sqrt(dt) * shocks, axis=1))
    payoff = np.exp(-rate) * np.maximum(prices.mean(axis=1) - strike, 0)
    return payoff.mean(), payoff.std(ddof=1) / np.sqrt(paths)


def ising(spins: Array, beta: float, draws: Array) -> Any:
    """Checkerboard Metropolis sweeps of the Ising model, which return the magnetisation."""
    colour = np.indices(spins.shape).sum(axis=0) % 2
    for sweep, draw in enumerate(draws):
        field = sum(np.roll(spins, shift, axis) for shift in (1, -1) for axis in (0, 1))
        flips = (colour == sweep % 2) & (draw < np.exp(-2 * beta * spins * field))
        spins[flips] *= -1
    return spins.mean()


def life(board: Array, generations: int) -> Array:
    """Conway's game of life."""
    for _ in range(generations):
        padded = np.pad(board, 1)
        rows, columns = board.shape
        neighbours = sum(padded[i : i + rows, j : j + columns] for i in range(3) for j in range(3)) - board
        board = ((neighbours == 3) | ((board == 1) & (neighbours == 2))).astype(np.uint8)
    return board


def epidemic(contact: Array, recovery: float, days: int) -> Array:
    """An ensemble of SIR models under the Runge-Kutta method."""

    def slope(state: Array) -> Array:
        susceptible, infected, _ = state
        return np.array(
            [-contact * susceptible * infected, (contact * susceptible - recovery) * infected, recovery * infected]
        )

    state = np.outer([0.99, 0.01, 0], np.ones_like(contact))
    history = []
    for _ in range(days):
        k1 = slope(state)
        k2 = slope(state + k1 / 2)
        k3 = slope(state + k2 / 2)
        k4 = slope(state + k3)
        state = state + (k1 + 2 * k2 + 2 * k3 + k4) / 6
        history.append(state[1])
    return np.max(history, axis=0)


def spiking(current: Array, steps: int, dt: float = 0.5) -> Array:
    """Spike counts of adapting integrate-and-fire neurons."""
    voltage = np.full(current.shape, -70.0)
    adaptation, spikes = zeros(current.shape), zeros(current.shape, dtype=int)
    for _ in range(steps):
        voltage += dt * (-(voltage + 70) + 2 * exp((voltage + 50) / 2) + current - adaptation) / 10
        adaptation -= dt * adaptation / 100
        fired = voltage > -45
        voltage[fired] = -65
        adaptation[fired] += 5
        spikes += fired
    return spikes


def kepler(mean_anomaly: Array, eccentricity: Array) -> Array:
    """True anomalies, by Newton's method on Kepler's equation."""
    anomaly = mean_anomaly.copy()
    while True:
        step = (anomaly - eccentricity * np.sin(anomaly) - mean_anomaly) / (1 - eccentricity * np.cos(anomaly))
        anomaly -= step
        if np.all(np.abs(step) < 1e-10):
            break
    return 2 * np.arctan2(
        np.sqrt(1 + eccentricity) * np.sin(anomaly / 2), np.sqrt(1 - eccentricity) * np.cos(anomaly / 2)
    )


PROGRAMS = {
    asian_option: lambda n: (100.0, 105.0, 0.03, 0.2, 40 * n, 50),
    ising: lambda n: (default_rng(0).choice([-1, 1], (n, n)), 0.44, default_rng(1).random((10, n, n))),
    life: lambda n: (default_rng(0).integers(2, size=(2 * n, 2 * n), dtype=np.uint8), 10),
    epidemic: lambda n: (np.linspace(0.1, 0.6, 40 * n), 0.1, 30),
    spiking: lambda n: (np.linspace(0, 60, 100 * n), 100),
    kepler: lambda n: (np.linspace(0, 6, n * n), default_rng(0).uniform(0, 0.7, n * n)),
}
