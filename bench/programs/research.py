"""Programs as researchers and analysts write them: with classes, dictionaries, SciPy, pandas and xarray."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr
from numpy.random import Generator
from scipy import ndimage, optimize

from ..small import IS_SMALL, scaled
from . import Programs, by_name

log = logging.getLogger(__name__)


@dataclass
class TissueParams:
    diffusion: float = 0.2
    growth: float = 0.8
    uptake: float = 0.3
    half_saturation: float = 0.4
    dt: float = 0.1
    record_every: int = 10


class Tissue:
    """Cells that grow on a diffusing nutrient."""

    def __init__(self, cells: Any, params: Any) -> None:
        self.p = params
        self.cells = cells.copy()
        self.nutrient = np.ones_like(cells)
        self.t = 0.0
        self.history = []

    @staticmethod
    def laplacian(f: Any) -> Any:
        return np.roll(f, 1, 0) + np.roll(f, -1, 0) + np.roll(f, 1, 1) + np.roll(f, -1, 1) - 4 * f

    @property
    def feeding(self) -> Any:
        return self.cells * self.nutrient / (self.p.half_saturation + self.nutrient)

    def step(self) -> None:
        p, eaten = self.p, self.feeding
        self.cells += p.dt * (p.diffusion * self.laplacian(self.cells) + p.growth * eaten * (1 - self.cells))
        self.nutrient += p.dt * (self.laplacian(self.nutrient) - p.uptake * eaten + 0.05 * (1 - self.nutrient))
        np.clip(self.nutrient, 0, None, out=self.nutrient)
        self.t += p.dt

    def run(self, steps: int) -> Any:
        for i in range(steps):
            self.step()
            if i % self.p.record_every == 0:
                self.history.append({"t": self.t, "mass": self.cells.sum(), "lowest": self.nutrient.min()})
        return self


def tissue_growth(cells: Any, params: Any, steps: int) -> Any:
    sim = Tissue(cells, params).run(steps)
    return sim.cells, np.array([h["mass"] for h in sim.history]), np.array([h["lowest"] for h in sim.history])


def _seir_rates(state: Any, params: Any) -> Any:
    alive = sum(state.values())
    force = params["beta"] * (state["I"] / alive) @ params["contacts"].T
    infected, ill, recovered = force * state["S"], params["sigma"] * state["E"], params["gamma"] * state["I"]
    return {"S": -infected, "E": infected - ill, "I": ill - recovered, "R": recovered}


def regional_epidemic(initial: Any, params: Any, days: int) -> Any:
    """SEIR by region and age group, with a lockdown when hospitals fill."""
    state = {name: value.copy() for name, value in initial.items()}
    params = dict(params)
    dt, prevalence, locked = 0.25, [], False
    for _day in range(days):
        for _ in range(4):
            k1 = _seir_rates(state, params)
            k2 = _seir_rates({name: state[name] + dt * k1[name] for name in state}, params)
            state = {name: value + 0.5 * dt * (k1[name] + k2[name]) for name, value in state.items()}
        prevalence.append(state["I"].sum())
        if not locked and prevalence[-1] > params["capacity"]:
            params["beta"] *= 0.6
            locked = True
    return np.array(prevalence), state["R"].sum(axis=0), int(np.argmax(prevalence))


def finite_elements(nodes: Any, triangles: Any, boundary: Any, conductivity: Any) -> Any:
    """Assembles Poisson's equation on linear triangles and solves it by preconditioned conjugate gradients."""
    n, corners = len(nodes), nodes[triangles]
    edges = corners[:, [2, 0, 1]] - corners[:, [1, 2, 0]]
    area = 0.5 * np.abs(edges[:, 0, 0] * edges[:, 1, 1] - edges[:, 0, 1] * edges[:, 1, 0])
    local = np.einsum("eik,ejk->eij", edges, edges) * (conductivity / (4 * area))[:, None, None]
    rows, cols = np.repeat(triangles, 3, axis=1), np.tile(triangles, (1, 3))
    stiffness = sp.coo_matrix((local.ravel(), (rows.ravel(), cols.ravel())), shape=(n, n)).tocsr()
    load = np.zeros(n)
    np.add.at(load, triangles, area[:, None] / 3)

    free = np.setdiff1d(np.arange(n), boundary)
    A, b = stiffness[free][:, free], load[free]
    inverse_diagonal = 1 / A.diagonal()
    x, r = np.zeros_like(b), b.copy()
    p = inverse_diagonal * r
    rz = r @ p
    for _ in range(5000):
        Ap = A @ p
        alpha = rz / (p @ Ap)
        x += alpha * p
        r -= alpha * Ap
        if np.linalg.norm(r) < 1e-13 * np.linalg.norm(b):
            break
        z = inverse_diagonal * r
        rz, previous = r @ z, rz
        p = z + rz / previous * p
    else:
        raise RuntimeError("conjugate gradients did not converge")
    u = np.zeros(n)
    u[free] = x
    return u


def count_nuclei(frames: Any, dark: Any, flat: Any) -> Any:
    """Corrects, denoises and segments microscope frames."""
    counts, brightness, sharpness = [], [], []
    for frame in frames:
        image = (frame.astype(float) - dark) / (flat - dark) * (flat - dark).mean()
        image = 2 * np.sqrt(np.maximum(image, 0) + 3 / 8)
        spots = ndimage.gaussian_filter(image, 1.5) - ndimage.uniform_filter(image, 25)
        gradient = np.hypot(ndimage.sobel(spots, axis=0), ndimage.sobel(spots, axis=1))
        mask = ndimage.binary_opening(spots > spots.mean() + 1.5 * spots.std())
        labels, found = ndimage.label(mask)
        sizes = np.bincount(labels.ravel(), minlength=found + 1)[1:]
        totals = np.bincount(labels.ravel(), weights=image.ravel(), minlength=found + 1)[1:]
        keep = sizes >= 8
        counts.append(keep.sum())
        brightness.append(np.median(totals[keep] / sizes[keep]))
        sharpness.append(gradient[mask].mean())
    return np.array(counts), np.array(brightness), np.array(sharpness)


def quantile_mapping(observed: Any, modelled: Any, future: Any, month: Any) -> Any:
    """Corrects a climate model's rain against stations, month by month."""
    levels = np.linspace(1, 99, 50)
    bins = np.linspace(0, 60, 31)
    corrected = np.empty_like(future)
    counts = np.zeros((len(future), len(bins) - 1), dtype=int)
    extremes = np.zeros(len(future))
    for station in range(len(future)):
        for m in np.unique(month):
            days = month == m
            source = np.percentile(modelled[station, days], levels)
            target = np.percentile(observed[station, days], levels)
            corrected[station, days] = np.interp(future[station, days], source, target)
        counts[station], _ = np.histogram(corrected[station], bins=bins)
        ranked = np.sort(observed[station])
        extremes[station] = np.mean(np.searchsorted(ranked, corrected[station]) > 0.95 * len(ranked))
    return corrected, counts, extremes


def _bogacki_shampine(rhs: Any, y0: Any, t_end: float, args: Any = (), rtol: float = 1e-6, atol: float = 1e-9) -> Any:
    t, h, y = 0.0, 1e-3, np.asarray(y0, dtype=float)
    k1 = rhs(t, y, *args)
    times, states = [t], [y]
    while t < t_end:
        h = min(h, t_end - t)
        k2 = rhs(t + h / 2, y + h / 2 * k1, *args)
        k3 = rhs(t + 3 * h / 4, y + 3 * h / 4 * k2, *args)
        new = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
        k4 = rhs(t + h, new, *args)
        scale = atol + rtol * np.maximum(np.abs(y), np.abs(new))
        error = np.sqrt(np.mean((h * (-5 * k1 / 72 + k2 / 12 + k3 / 9 - k4 / 8) / scale) ** 2))
        if error <= 1:
            t, y, k1 = t + h, new, k4
            times.append(t)
            states.append(y)
        h *= min(5.0, max(0.2, 0.9 * (error + 1e-12) ** (-1 / 3)))
    return np.array(times), np.array(states)


def _food_chain(t: float, y: Any, growth: float, attack: float) -> Any:
    plants, grazers, hunters = y
    season = 1 + 0.3 * np.sin(t)
    return np.array(
        [
            growth * season * plants * (1 - plants) - attack * plants * grazers,
            attack * plants * grazers - 0.3 * grazers - 0.5 * grazers * hunters,
            0.5 * grazers * hunters - 0.1 * hunters - 0.1 * hunters**2,
        ]
    )


def adaptive_ode(y0: Any, growth: float, attack: float, t_end: float) -> Any:
    times, states = _bogacki_shampine(_food_chain, y0, t_end, args=(growth, attack))
    return states[-1], np.trapezoid(states, times, axis=0) / t_end


def particle_filter(
    returns: Any, particles: int, seed: int, mu: float = -1.0, phi: float = 0.95, sigma: float = 0.25
) -> Any:
    """The likelihood of a stochastic volatility model."""
    rng = np.random.default_rng(seed)
    x = rng.normal(mu, sigma / np.sqrt(1 - phi**2), particles)
    logw = np.full(particles, -np.log(particles))
    volatility, loglik = np.zeros(len(returns)), 0.0
    for t, y in enumerate(returns):
        x = mu + phi * (x - mu) + sigma * rng.standard_normal(particles)
        logw += -0.5 * (np.log(2 * np.pi) + x + y**2 * np.exp(-x))
        top = logw.max()
        w = np.exp(logw - top)
        loglik += top + np.log(w.sum())
        w /= w.sum()
        volatility[t] = np.average(np.exp(x / 2), weights=w)
        if 1 / np.sum(w**2) < particles / 2:
            positions = (rng.random() + np.arange(particles)) / particles
            x = x[np.searchsorted(np.cumsum(w), positions).clip(max=particles - 1)]
            w = np.full(particles, 1 / particles)
        logw = np.log(w)
    return loglik, volatility


def _lennard_jones(positions: Any, i: Any, j: Any, box: float, cutoff: float) -> Any:
    d = positions[i] - positions[j]
    d -= box * np.round(d / box)
    r2 = np.sum(d * d, axis=1)
    near = r2 < cutoff**2
    inv6 = 1 / r2[near] ** 3
    pair = (24 * inv6 * (2 * inv6 - 1) / r2[near])[:, None] * d[near]
    forces = np.zeros_like(positions)
    np.add.at(forces, i[near], pair)
    np.add.at(forces, j[near], -pair)
    return forces, np.sum(4 * inv6 * (inv6 - 1))


def molecular_dynamics(
    positions: Any, velocities: Any, box: float, steps: int, dt: float = 0.004, cutoff: float = 2.5, skin: float = 0.4
) -> Any:
    """Velocity Verlet with a neighbour list that is rebuilt every ten steps."""
    x, v, energies = positions.copy(), velocities.copy(), []
    for step in range(steps):
        if step % 10 == 0:
            d = x[:, None, :] - x[None, :, :]
            d -= box * np.round(d / box)
            i, j = np.nonzero(np.triu(np.linalg.norm(d, axis=-1) < cutoff + skin, k=1))
        if step == 0:
            forces, _ = _lennard_jones(x, i, j, box, cutoff)
        v += 0.5 * dt * forces
        x = (x + dt * v) % box
        forces, potential = _lennard_jones(x, i, j, box, cutoff)
        v += 0.5 * dt * forces
        energies.append((potential, 0.5 * np.sum(v**2)))
    return v, np.array(energies)


def trading_features(bars: Any) -> Any:
    df = bars.copy()
    df["ret"] = np.log(df["close"] / df["close"].shift(1))
    df["range"] = (df["high"] - df["low"]) / df["close"]
    df["typical"] = (df.high + df.low + df.close) / 3
    df["vol"] = df["ret"].rolling(30).std() * np.sqrt(390)
    df["vwap"] = (df.typical * df.volume).rolling(30).sum() / df.volume.rolling(30).sum()
    df = df.assign(
        parkinson=lambda d: np.sqrt(np.log(d.high / d.low) ** 2 / (4 * np.log(2))),
        stretch=lambda d: ((d.close - d.vwap) / (d.close * d.vol)).clip(-3, 3),
        pressure=lambda d: np.where(d.close > d.open, 1.0, -1.0) * np.log1p(d.volume),
    )
    df["signal"] = np.select([df.stretch > 0.2, df.stretch < -0.2], [-1.0, 1.0], default=0.0)
    df.loc[df["range"] > 0.003, "signal"] = 0.0
    df["pnl"] = df.signal.shift(1) * df.ret - 1e-5 * df.signal.diff().abs()
    df = df.dropna()
    features = df[["ret", "range", "parkinson", "stretch", "pressure"]]
    scores = (features - features.mean()) / features.std()
    return scores.to_numpy(), df.pnl.cumsum().to_numpy(), df.pnl.mean() / df.pnl.std()


def heat_stress(temperature: Any, dewpoint: Any, pressure: Any) -> Any:
    """Area-weighted anomalies of humid heat, from fields over (time, lat, lon)."""
    celsius, dew = temperature - 273.15, dewpoint - 273.15
    saturated = 6.112 * np.exp(17.67 * celsius / (celsius + 243.5))
    vapour = 6.112 * np.exp(17.67 * dew / (dew + 243.5))
    humidity = (100 * vapour / saturated).clip(0, 100)
    mixing = 0.622 * vapour / (pressure - vapour)
    theta_e = (temperature + 2490 * mixing) * (1000 / pressure) ** 0.286
    humidex = xr.where(celsius > 20, celsius + 5 / 9 * (vapour - 10), celsius)
    anomaly = (humidex - humidex.mean("time")) / humidex.std("time")
    weights = np.cos(np.deg2rad(temperature.lat))
    series = anomaly.weighted(weights).mean(("lat", "lon"))
    muggy = theta_e.where(humidity > 70).sel(lat=slice(-30, 30)).mean(("time", "lon"))
    return series.values, muggy.values, (humidex > 35).sum("time").values


class Dense:
    def __init__(self, rng: Any, inputs: int, outputs: int, activation: Any = None) -> None:
        self.params = {"W": rng.normal(0, inputs**-0.5, (inputs, outputs)), "b": np.zeros(outputs)}
        self.moments = {name: (np.zeros_like(p), np.zeros_like(p)) for name, p in self.params.items()}
        self.activation = activation

    def forward(self, x: Any) -> Any:
        self.x, self.out = x, x @ self.params["W"] + self.params["b"]
        if self.activation == "tanh":
            self.out = np.tanh(self.out)
        return self.out

    def backward(self, grad: Any) -> Any:
        if self.activation == "tanh":
            grad = grad * (1 - self.out**2)
        self.grads = {"W": self.x.T @ grad, "b": grad.sum(axis=0)}
        return grad @ self.params["W"].T

    def adam(self, t: int, rate: float = 3e-3) -> None:
        for name, g in self.grads.items():
            m, v = self.moments[name]
            m, v = self.moments[name] = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
            self.params[name] -= rate * (m / (1 - 0.9**t)) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)


def train_network(x: Any, labels: Any, epochs: int, batch: int = 64) -> Any:
    rng = np.random.default_rng(0)
    layers = [Dense(rng, x.shape[1], 32, "tanh"), Dense(rng, 32, 32, "tanh"), Dense(rng, 32, labels.max() + 1)]
    losses, t = [], 0
    for epoch in range(epochs):
        order = rng.permutation(len(x))
        for start in range(0, len(x), batch):
            rows = order[start : start + batch]
            h, y = x[rows], labels[rows]
            for layer in layers:
                h = layer.forward(h)
            p = np.exp(h - h.max(axis=1, keepdims=True))
            p /= p.sum(axis=1, keepdims=True)
            losses.append(-np.log(p[np.arange(len(y)), y]).mean())
            p[np.arange(len(y)), y] -= 1
            grad, t = p / len(y), t + 1
            for layer in reversed(layers):
                grad = layer.backward(grad)
                layer.adam(t)
        log.debug("epoch %d: loss %.4f", epoch, losses[-1])
    return np.array(losses), layers[0].params["W"]


def fit_survival(time: Any, event: Any, covariates: Any) -> Any:
    """Weibull regression with censoring, by maximum likelihood."""
    design = np.column_stack([np.ones(len(time)), covariates])

    def terms(theta: Any) -> Any:
        shape = np.exp(theta[0])
        z = shape * (np.log(time) - design @ theta[1:])
        return shape, z, np.exp(z)

    def objective(theta: Any) -> Any:
        shape, z, hazard = terms(theta)
        return -np.mean(event * (np.log(shape) + z - np.log(time)) - hazard)

    def gradient(theta: Any) -> Any:
        shape, z, hazard = terms(theta)
        return -np.concatenate([[np.mean(event + z * (event - hazard))], shape * (hazard - event) @ design / len(time)])

    rough = optimize.minimize(objective, np.zeros(design.shape[1] + 1), jac=gradient, method="BFGS")
    best = optimize.root(gradient, rough.x, tol=1e-13)
    return best.x, objective(best.x)


def _regions(rng: Generator) -> tuple[Any, ...]:
    people = rng.uniform(1e3, 1e4, (scaled(400), 16))
    state = {"S": people, "E": 1e-4 * people * rng.random(people.shape), "I": 0 * people, "R": 0 * people}
    rates = {"beta": 0.06, "sigma": 0.25, "gamma": 0.15, "capacity": 5e5, "contacts": rng.random((16, 16))}
    return state, rates, scaled(150)


def _mesh(rng: Generator, n: int) -> tuple[Any, ...]:
    x, y = np.meshgrid(np.linspace(0, 1, n), np.linspace(0, 1, n))
    index = np.arange(n * n).reshape(n, n)
    a, b, c, d = (part.ravel() for part in (index[:-1, :-1], index[:-1, 1:], index[1:, :-1], index[1:, 1:]))
    triangles = np.vstack([np.column_stack([a, b, d]), np.column_stack([a, d, c])])
    boundary = index[(x == 0) | (x == 1) | (y == 0) | (y == 1)]
    return np.column_stack([x.ravel(), y.ravel()]), triangles, boundary, rng.uniform(1, 2, len(triangles))


def _frames(rng: Generator, count: int, n: int) -> tuple[Any, ...]:
    light = 50 + 8000 * ndimage.gaussian_filter((rng.random((count, n, n)) < 0.002) * 1.0, (0, 2, 2))
    return (100 + rng.poisson(light)).astype(np.uint16), rng.normal(100, 1, (n, n)), rng.normal(1000, 10, (n, n))


def _rain(rng: Generator, stations: int, days: int) -> tuple[Any, ...]:
    shape = stations, days
    return rng.gamma(2, 4, shape), rng.gamma(3, 2, shape), rng.gamma(3, 2.2, shape), np.arange(days) // 30 % 12 + 1


def _crystal(rng: Generator, side: int) -> tuple[Any, ...]:
    grid = np.stack(np.meshgrid(*[np.arange(side)] * 3), axis=-1).reshape(-1, 3)
    return 1.1 * (grid + 0.5) + rng.normal(0, 0.01, grid.shape), rng.normal(0, 0.3, grid.shape), 1.1 * side


def _bars(rng: Generator, n: int) -> tuple[Any, ...]:
    close = 100 * np.exp(np.cumsum(rng.normal(0, 5e-4, n)))
    start = np.concatenate([[100], close[:-1]])
    up, down = 1 + rng.exponential(4e-4, (2, n))
    high, low = np.maximum(start, close) * up, np.minimum(start, close) / down
    columns = {"open": start, "high": high, "low": low, "close": close, "volume": rng.integers(100, 10_000, n)}
    return (pd.DataFrame(columns, pd.date_range("2020-01-01", periods=n, freq="min")),)


def _weather(rng: Generator, days: int) -> tuple[Any, ...]:
    times = pd.date_range("2020-01-01", periods=days)
    coords = {"time": times, "lat": np.linspace(-88, 88, 72), "lon": np.arange(144) * 2.5}
    noise = [xr.DataArray(rng.standard_normal((days, 72, 144)), coords, list(coords)) for _ in range(3)]
    temperature = 4 * noise[0] + 260 + 42 * np.cos(np.deg2rad(noise[0].lat))
    return temperature, temperature - 6 * abs(noise[1]), 1005 + 8 * noise[2]


def _classes(rng: Generator, n: int) -> tuple[Any, ...]:
    x = rng.standard_normal((n, 20))
    return x, np.argmax(np.sin(x[:, :5]) + x[:, 5:10] * x[:, 10:15], axis=1), 10


def _patients(rng: Generator, n: int) -> tuple[Any, ...]:
    covariates = rng.standard_normal((n, 4))
    death = np.exp(0.5 + covariates @ [0.3, -0.2, 0.1, 0.0]) * rng.weibull(1.5, n)
    lost = rng.exponential(4, n)
    return np.minimum(death, lost), death < lost, covariates


RESEARCH: Programs = by_name(
    (tissue_growth, lambda rng: (0.1 * rng.random((128, 128)), TissueParams(), scaled(200))),
    (regional_epidemic, _regions),
    (finite_elements, lambda rng: _mesh(rng, scaled(120))),
    (count_nuclei, lambda rng: _frames(rng, 6, 96 if IS_SMALL else 384)),
    (quantile_mapping, lambda rng: _rain(rng, scaled(20), 7200)),
    (adaptive_ode, lambda rng: (rng.uniform(0.2, 0.5, 3), 1.2, 1.0, 100.0)),
    (particle_filter, lambda rng: (0.6 * rng.standard_t(6, scaled(500)), 3000, 1)),
    (molecular_dynamics, lambda rng: (*_crystal(rng, 5 if IS_SMALL else 7), 30)),
    (trading_features, lambda rng: _bars(rng, scaled(300_000))),
    (heat_stress, lambda rng: _weather(rng, scaled(120))),
    (train_network, lambda rng: _classes(rng, scaled(2048))),
    (fit_survival, lambda rng: _patients(rng, scaled(50_000))),
)
