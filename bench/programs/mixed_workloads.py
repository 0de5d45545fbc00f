"""Whole programs. They test for convergence, solve, transform, draw, filter and call SciPy."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats


def _laplacian(u: Any) -> Any:
    out = 4.0 * u
    out[1:] -= u[:-1]
    out[:-1] -= u[1:]
    out[:, 1:] -= u[:, :-1]
    out[:, :-1] -= u[:, 1:]
    return out


def conjugate_gradient(b: Any, tolerance: Any) -> Any:
    x, r = np.zeros_like(b), b.copy()
    p, size = r.copy(), np.vdot(r, r)
    while np.sqrt(size) > tolerance:
        ap = _laplacian(p)
        alpha = size / np.vdot(p, ap)
        x += alpha * p
        r -= alpha * ap
        size, last = np.vdot(r, r), size
        p = r + size / last * p
    return x


def logistic_fit(x: Any, y: Any) -> Any:
    w = np.zeros(x.shape[1])
    for _ in range(50):
        p = 1 / (1 + np.exp(-x @ w))
        step = np.linalg.solve((x.T * (p * (1 - p))) @ x, x.T @ (y - p))
        w += step
        if np.abs(step).max() < 1e-8:
            break
    return w


def k_means(points: Any, centres: Any) -> Any:
    for _ in range(25):
        nearest = ((points[:, None] - centres) ** 2).sum(-1).argmin(1)
        moved = np.array([points[nearest == k].mean(0) for k in range(len(centres))])
        if np.allclose(moved, centres):
            break
        centres = moved
    return centres


def split_step(psi: Any, potential: Any, dt: Any, steps: Any) -> Any:
    k = 2 * np.pi * np.fft.fftfreq(len(psi), 0.05)
    drift = np.exp(-0.5j * dt * k**2)
    for _ in range(steps):
        psi = psi * np.exp(-1j * dt * (potential + np.abs(psi) ** 2))
        psi = np.fft.ifft(drift * np.fft.fft(psi))
    return np.abs(psi) ** 2


def barrier_option(paths: Any, steps: Any, seed: Any) -> Any:
    rng = np.random.default_rng(seed)
    price, alive = np.full(paths, 100.0), np.ones(paths, bool)
    for _ in range(steps):
        price *= np.exp(-2e-4 + 0.02 * rng.standard_normal(paths))
        alive &= price > 80
    return np.where(alive, np.maximum(price - 100, 0), 0).mean()


def clipped_statistics(x: Any) -> Any:
    x = x[np.isfinite(x)]
    while True:
        keep = np.abs(x - x.mean()) < 3 * x.std()
        if keep.all():
            return x.mean(), np.median(x), np.histogram(x, 32, (-4, 4))[0]
        x = x[keep]


_MOVES = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1], [1, 1], [-1, 1], [-1, -1], [1, -1]])
_SHARES = np.array([16, 4, 4, 4, 4, 1, 1, 1, 1]) / 36


def lattice_flow(f: Any, wall: Any, steps: Any) -> Any:
    f = f.copy()
    for _ in range(steps):
        for i, move in enumerate(_MOVES):
            f[:, :, i] = np.roll(f[:, :, i], move, (1, 0))
        bounced = f[wall][:, [0, 3, 4, 1, 2, 7, 8, 5, 6]]
        density = f.sum(2, keepdims=True)
        velocity = f @ _MOVES / density
        along = velocity @ _MOVES.T
        rest = density * _SHARES * (1 + 3 * along + 4.5 * along**2 - 1.5 * (velocity**2).sum(2, keepdims=True))
        f += (rest - f) / 0.8
        f[wall] = bounced
    return f


def long_run(u: Any, dt: Any, steps: Any) -> Any:
    for _ in range(steps):
        left, right = np.roll(u, 1), np.roll(u, -1)
        u = u + dt * (0.5 * (left - 2 * u + right) - u * (right - left) / 2)
    return u


def option_prices(spot: Any, strike: Any, years: Any, rate: Any, vol: Any) -> Any:
    spread = vol * np.sqrt(years)
    d = (np.log(spot / strike) + (rate + vol**2 / 2) * years) / spread
    return spot * stats.norm.cdf(d) - strike * np.exp(-rate * years) * stats.norm.cdf(d - spread)


def count_likelihood(theta: Any, x: Any, counts: Any) -> Any:
    if not 0 < theta[-1] < 100:
        return -np.inf
    mean, r = np.exp(x @ theta[:-1]), theta[-1]
    ways = special.gammaln(counts + r) - special.gammaln(r) - special.gammaln(counts + 1)
    return np.sum(ways + r * np.log(r / (r + mean)) + special.xlogy(counts, mean / (r + mean)))


def mixture_step(x: Any, weights: Any, means: Any, covariances: Any) -> Any:
    roots = np.linalg.cholesky(covariances)
    whitened = np.einsum("kij,nkj->nki", np.linalg.inv(roots), x[:, None] - means)
    scores = np.log(weights) - 0.5 * (whitened**2).sum(-1) - np.log(np.einsum("kii->ki", roots)).sum(-1)
    shares = np.exp(scores - special.logsumexp(scores, axis=1, keepdims=True))
    return shares.mean(0), shares.T @ x / shares.sum(0)[:, None]


def turn_vectors(vectors: Any, frames: Any) -> Any:
    local = np.linalg.solve(frames, vectors[..., None])[..., 0]
    return local / np.linalg.norm(local, axis=-1, keepdims=True) * np.sign(np.linalg.det(frames))[:, None]


def _rng(seed: Any = 0) -> Any:
    return np.random.default_rng(seed)


def _regression(rows: Any, columns: Any) -> Any:
    x = _rng().standard_normal((rows, columns))
    return x, (x.sum(1) / 2 + _rng(1).logistic(size=rows) > 0).astype(float)


def _packet(n: Any) -> Any:
    x = 0.05 * (np.arange(n) - n / 2)
    return np.exp(-(x**2) + 2j * x), 0.01 * x**2


def _channel() -> Any:
    y, x = np.ogrid[:80, :240]
    return _SHARES * (1 + 0.01 * _rng().random((80, 240, 9))), (x - 60) ** 2 + (y - 40) ** 2 < 150


def _mixture(k: Any, d: Any) -> Any:
    return (
        _rng().standard_normal((50_000, d)),
        np.full(k, 1 / k),
        _rng(1).random((k, d)),
        np.tile(np.eye(d) + 0.3, (k, 1, 1)),
    )


MIXED: dict[str, tuple[Callable[..., Any], Callable[[], Any]]] = {
    fn.__name__: (fn, make_args)
    for fn, make_args in [
        (conjugate_gradient, lambda: (_rng().random((200, 200)), 1e-9)),
        (logistic_fit, lambda: _regression(50_000, 12)),
        (k_means, lambda: (_rng().random((20_000, 3)), _rng(1).random((8, 3)))),
        (split_step, lambda: (*_packet(1024), 1e-3, 1000)),
        (barrier_option, lambda: (20_000, 250, 7)),
        (clipped_statistics, lambda: (_rng().standard_t(5, 1_000_000),)),
        (lattice_flow, lambda: (*_channel(), 50)),
        (long_run, lambda: (np.sin(np.linspace(0, 2 * np.pi, 512, endpoint=False)), 0.05, 20_000)),
        (option_prices, lambda: (*_rng().uniform(10, 50, (2, 500_000)), _rng(1).uniform(0.5, 3, 500_000), 0.02, 0.3)),
        (
            count_likelihood,
            lambda: (np.array([0.3, 0.2, -0.1, 5.0]), _rng().random((2000, 3)), _rng().poisson(3, 2000)),
        ),
        (mixture_step, lambda: _mixture(6, 4)),
        (turn_vectors, lambda: (_rng().random((200_000, 3)), _rng(1).random((200_000, 3, 3)) + 2 * np.eye(3))),
    ]
}
