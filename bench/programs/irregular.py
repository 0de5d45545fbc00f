"""Twelve array programs that count, select, search, transform, or read one large matrix twice."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import default_rng

from .workloads import F32, F64, normal


def mass_spectrum(energy: Any, momentum: Any, weight: Any) -> Any:
    mass = np.sqrt(np.maximum(energy**2 - (momentum**2).sum(axis=1), 0))
    counts, _ = np.histogram(mass, 200, (0, 10))
    return counts, np.histogram(mass, 200, (0, 10), weights=weight)[0]


def occupancy(x: Any, y: Any) -> Any:
    return np.histogram2d(x * np.cos(y), x * np.sin(y), 128, [(-4, 4), (-4, 4)])[0]


def class_moments(labels: Any, values: Any) -> Any:
    count = np.bincount(labels)
    mean = np.bincount(labels, values) / count
    return mean, np.bincount(labels, (values - mean[labels]) ** 2) / count


def select_events(pt: Any, eta: Any, charge: Any) -> Any:
    keep = (pt > 0.5) & (np.abs(eta) < 1.2) & (charge != 0)
    return pt[keep] * np.cosh(eta[keep]), np.flatnonzero(keep)


def active_roots(c: Any) -> Any:
    """Newton's method on the points that have not yet converged."""
    out, at, x = np.empty_like(c), np.arange(len(c)), np.ones_like(c)
    while len(at):
        step = (x**3 + x - c) / (3 * x**2 + 1)
        x = x - step
        done = np.abs(step) < 1e-9
        out[at[done]] = x[done]
        at, x, c = at[~done], x[~done], c[~done]
    return out


def tariff(use: Any, limits: Any, rates: Any) -> Any:
    band = np.searchsorted(limits, use)
    return use * rates[band] + np.interp(use, limits, rates[1:])


def normal_equations(a: Any, x: Any) -> Any:
    return a.T @ (a @ x)


def both_marginals(kernel: Any, u: Any, v: Any) -> Any:
    return u * (kernel @ v), v * (u @ kernel)


def antisymmetric(a: Any) -> Any:
    return np.tanh(a - a.T)


def power_spectra(x: Any) -> Any:
    spectrum = np.fft.rfft(x * np.hanning(x.shape[1]))
    return (spectrum.real**2 + spectrum.imag**2).mean(axis=0)


def poisson(source: Any) -> Any:
    ky, kx = np.fft.fftfreq(len(source))[:, None], np.fft.rfftfreq(source.shape[1])
    return np.fft.irfft2(np.fft.rfft2(source) / (1e-3 + kx**2 + ky**2), source.shape)


def matched_filter(signal: Any, template: Any) -> Any:
    return np.abs(np.fft.ifft(np.fft.fft(signal) * np.conj(np.fft.fft(template, len(signal)))))


_EVENTS = 2_000_000
IRREGULAR: dict[str, tuple[Callable[..., Any], Callable[[], Any]]] = {
    function.__name__: (function, make_args)
    for function, make_args in [
        (mass_spectrum, lambda: (default_rng(5).uniform(2, 10, _EVENTS), *normal(F64, (_EVENTS, 3), _EVENTS))),
        (occupancy, lambda: normal(F64, _EVENTS // 2, _EVENTS // 2)),
        (class_moments, lambda: (default_rng(0).integers(0, 1000, _EVENTS), *normal(F64, _EVENTS))),
        (select_events, lambda: (*normal(F64, _EVENTS, _EVENTS), default_rng(5).integers(-1, 2, _EVENTS))),
        (active_roots, lambda: (default_rng(0).lognormal(0, 3, _EVENTS // 8),)),
        (
            tariff,
            lambda: (
                default_rng(0).uniform(0, 100, _EVENTS),
                np.linspace(1, 99, 40) ** 2 / 99,
                default_rng(1).random(41),
            ),
        ),
        (normal_equations, lambda: normal(F64, (5000, 4500), 4500)),
        (both_marginals, lambda: normal(F64, (5200, 5200), 5200, 5200)),
        (antisymmetric, lambda: normal(F32, (3071, 3071))),
        (power_spectra, lambda: normal(F64, (2000, 1024))),
        (poisson, lambda: normal(F64, (768, 1024))),
        (matched_filter, lambda: normal(F64, 2**19, 4096)),
    ]
}
