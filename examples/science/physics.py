"""Fields on grids, and particles."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import default_rng

Array = Any

DIRECTIONS = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1], [1, 1], [-1, 1], [-1, -1], [1, -1]])
WEIGHTS = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)
OPPOSITE = [0, 3, 4, 1, 2, 7, 8, 5, 6]


def cavity_flow(u: Array, v: Array, p: Array, dt: float, dx: float, nu: float, steps: int) -> tuple[Array, ...]:
    """Navier-Stokes in a lid-driven cavity, with a pressure Poisson solve in each step."""
    b = np.zeros_like(p)
    for _ in range(steps):
        un, vn = u.copy(), v.copy()
        dudx, dudy = (u[1:-1, 2:] - u[1:-1, :-2]) / (2 * dx), (u[2:, 1:-1] - u[:-2, 1:-1]) / (2 * dx)
        dvdx, dvdy = (v[1:-1, 2:] - v[1:-1, :-2]) / (2 * dx), (v[2:, 1:-1] - v[:-2, 1:-1]) / (2 * dx)
        b[1:-1, 1:-1] = (dudx + dvdy) / dt - dudx**2 - 2 * dudy * dvdx - dvdy**2
        for _ in range(10):
            pn = p.copy()
            p[1:-1, 1:-1] = (pn[1:-1, 2:] + pn[1:-1, :-2] + pn[2:, 1:-1] + pn[:-2, 1:-1] - dx**2 * b[1:-1, 1:-1]) / 4
            p[:, -1] = p[:, -2]
            p[0, :] = p[1, :]
            p[:, 0] = p[:, 1]
            p[-1, :] = 0
        for new, old, slope in ((u, un, p[1:-1, 2:] - p[1:-1, :-2]), (v, vn, p[2:, 1:-1] - p[:-2, 1:-1])):
            centre = old[1:-1, 1:-1]
            carried = un[1:-1, 1:-1] * (centre - old[1:-1, :-2]) + vn[1:-1, 1:-1] * (centre - old[:-2, 1:-1])
            spread = old[1:-1, 2:] + old[1:-1, :-2] + old[2:, 1:-1] + old[:-2, 1:-1] - 4 * centre
            new[1:-1, 1:-1] = centre - dt / dx * (carried + slope / 2) + nu * dt / dx**2 * spread
            new[[0, -1], :] = 0
            new[:, [0, -1]] = 0
        u[-1, :] = 1
    return u, v, p


def lattice_boltzmann(f: Array, obstacle: Array, omega: float, steps: int) -> Array:
    """Flow past an obstacle on a D2Q9 lattice."""
    for _ in range(steps):
        for i, (cx, cy) in enumerate(DIRECTIONS):
            f[i] = np.roll(np.roll(f[i], cx, axis=1), cy, axis=0)
        rho = f.sum(axis=0)
        u = np.einsum("ia,iyx->ayx", DIRECTIONS, f) / rho
        cu = 3 * np.tensordot(DIRECTIONS, u, axes=1)
        equilibrium = rho * WEIGHTS[:, None, None] * (1 + cu + 0.5 * cu**2 - 1.5 * (u**2).sum(axis=0))
        bounced = f[OPPOSITE]
        f += omega * (equilibrium - f)
        f[:, obstacle] = bounced[:, obstacle]
    return f


@dataclass
class Bodies:
    position: Array
    velocity: Array
    mass: Array

    def acceleration(self) -> Array:
        separation = self.position[np.newaxis, :, :] - self.position[:, np.newaxis, :]
        distance = np.linalg.norm(separation, axis=2)
        np.fill_diagonal(distance, np.inf)
        return np.sum(separation * (self.mass / distance**3)[:, :, np.newaxis], axis=1)


def leapfrog(bodies: Bodies, dt: float, steps: int) -> Array:
    """An N-body integration, which returns the kinetic energy."""
    pull = bodies.acceleration()
    for _ in range(steps):
        bodies.velocity += 0.5 * dt * pull
        bodies.position += dt * bodies.velocity
        pull = bodies.acceleration()
        bodies.velocity += 0.5 * dt * pull
    return 0.5 * np.sum(bodies.mass * np.sum(bodies.velocity**2, axis=1))


def lennard_jones(position: Array, box: float, cutoff: float) -> tuple[Array, Array]:
    """The energy and forces of a periodic fluid, pair by pair."""
    i, j = np.triu_indices(len(position), k=1)
    delta = position[i] - position[j]
    delta -= box * np.round(delta / box)
    r2 = np.einsum("ij,ij->i", delta, delta)
    inverse6 = np.where(r2 < cutoff**2, 1 / r2**3, 0)
    pair_force = (24 * inverse6 * (2 * inverse6 - 1) / r2)[:, None] * delta
    force = np.zeros_like(position)
    np.add.at(force, i, pair_force)
    np.subtract.at(force, j, pair_force)
    return 4 * np.sum(inverse6 * (inverse6 - 1)), force


def thomas(lower: Array, diagonal: Array, upper: Array, right: Array) -> Array:
    """Solves one tridiagonal system for each column, by a sweep down and a sweep up."""
    n = len(diagonal)
    c, d = np.empty_like(right), np.empty_like(right)
    c[0], d[0] = upper[0] / diagonal[0], right[0] / diagonal[0]
    for i in range(1, n):
        pivot = diagonal[i] - lower[i] * c[i - 1]
        c[i] = upper[i] / pivot
        d[i] = (right[i] - lower[i] * d[i - 1]) / pivot
    for i in reversed(range(n - 1)):
        d[i] -= c[i] * d[i + 1]
    return d


def split_step(psi: Array, x: Array, dt: float, steps: int) -> Array:
    """The nonlinear Schroedinger equation by the split-step Fourier method."""
    k = 2 * np.pi * np.fft.fftfreq(x.size, d=x[1] - x[0])
    drift = np.exp(-0.5j * dt * k**2)
    for _ in range(steps):
        psi = psi * np.exp(-1j * dt * (0.5 * x**2 + np.abs(psi) ** 2))
        psi = np.fft.ifft(drift * np.fft.fft(psi))
    return psi / np.sqrt(np.trapezoid(np.abs(psi) ** 2, x))


def _grid(n: int) -> Array:
    side = np.arange(round(n ** (1 / 3)) + 1.0)
    return np.stack(np.meshgrid(side, side, side), -1).reshape(-1, 3) + default_rng(0).uniform(0, 0.1, 3)


PROGRAMS = {
    cavity_flow: lambda n: (*np.zeros((3, n, n)), 0.1 / n**2, 2 / n, 0.1, 3),
    lattice_boltzmann: lambda n: (1 + 0.01 * default_rng(0).random((9, n, n)), np.eye(n, dtype=bool), 1.2, 3),
    leapfrog: lambda n: (Bodies(*default_rng(0).standard_normal((2, 2 * n, 3)), np.full(2 * n, 1 / n)), 0.001, 3),
    lennard_jones: lambda n: (1.1 * _grid(n) + default_rng(1).uniform(0, 0.1, _grid(n).shape), 20.0, 2.5),
    thomas: lambda n: tuple(default_rng(0).random((4, n, 4 * n)) + np.array([0, 3, 0, 0])[:, None, None]),
    split_step: lambda n: (np.exp(-(np.linspace(-9, 9, 256 * n) ** 2)) + 0j, np.linspace(-9, 9, 256 * n), 1e-4, 3),
}
