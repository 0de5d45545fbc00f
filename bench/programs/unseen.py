"""Twelve more research programs, which a model wrote without sight of the compiler."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import integrate, ndimage, optimize, signal, sparse
from scipy.sparse.linalg import splu

from . import Programs, by_name


@dataclass
class HBVParameters:
    melt_threshold: float = 0.0
    degree_day: float = 3.2
    field_capacity: float = 220.0
    beta: float = 2.1
    percolation: float = 1.4
    k_fast: float = 0.18
    k_slow: float = 0.02


class Catchment:
    def __init__(self, params: HBVParameters, elevations: Any) -> None:
        self.p = params
        self.lapse = -0.0065 * (elevations - elevations.mean())
        self.snow = np.zeros(len(elevations))
        self.soil = np.full(len(elevations), 0.5 * params.field_capacity)
        self.upper, self.lower = 0.0, 30.0

    def step(self, precip: float, temp: float, pet: float) -> float:
        p = self.p
        warmth = temp + self.lapse - p.melt_threshold
        snowfall = np.where(warmth < 0, precip, 0.0)
        melt = np.minimum(self.snow, p.degree_day * np.maximum(warmth, 0.0))
        self.snow += snowfall - melt
        water = precip - snowfall + melt
        wetness = np.clip(self.soil / p.field_capacity, 0.0, 1.0)
        recharge = water * wetness**p.beta
        self.soil += water - recharge - pet * wetness
        self.upper += recharge.mean()
        seepage = min(p.percolation, self.upper)
        fast, slow = p.k_fast * (self.upper - seepage), p.k_slow * self.lower
        self.upper -= seepage + fast
        self.lower += seepage - slow
        return fast + slow


def catchment_runoff(forcing: dict, elevations: Any, observed: Any, params: HBVParameters) -> dict:
    """Hydrology: simulate daily discharge with an HBV model and score it against the gauge record."""
    basin = Catchment(params, elevations)
    runoff, snowpack = [], []
    for precip, temp, pet in zip(forcing["precip"], forcing["temp"], forcing["pet"]):
        runoff.append(basin.step(precip, temp, pet))
        snowpack.append(basin.snow.mean())
    discharge = np.convolve(runoff, [0.25, 0.5, 0.25])[: len(runoff)]
    sim, obs = discharge[365:], observed[365:]
    nse = 1 - np.sum((sim - obs) ** 2) / np.sum((obs - obs.mean()) ** 2)
    return {"discharge": discharge, "snowpack": np.array(snowpack), "nse": nse}


def _catchment(rng: Any) -> tuple:
    days = 15 * 365
    season = -np.cos(2 * np.pi * np.arange(days) / 365.25)
    forcing = {
        "precip": rng.gamma(0.8, 9.0, days) * (rng.random(days) < 0.42),
        "temp": 6 + 11 * season + rng.normal(0, 3, days),
        "pet": 1.7 + 1.5 * season,
    }
    observed = signal.lfilter([0.04], [1, -0.93], forcing["precip"]) * rng.lognormal(0, 0.1, days)
    return forcing, np.linspace(600, 2100, 12), observed, HBVParameters()


class Motorway:
    def __init__(self, lanes: Any, ramps: Any, config: dict) -> None:
        self.config = config
        self.lanes = lanes
        self.ramps = ramps
        self.capacity = config["lane_capacity"] * lanes
        self.density = 10.0 * lanes
        self.queue = np.zeros(len(ramps))
        self.meter_rate = np.full(len(ramps), 900.0)

    def update_meters(self) -> None:
        error = self.config["target_density"] - (self.density / self.lanes)[self.ramps]
        self.meter_rate = np.clip(self.meter_rate + self.config["gain"] * error, 240.0, 1200.0)

    def advance(self, inflow: float, ramp_demand: Any, dt: float) -> Any:
        c = self.config
        sending = np.minimum(c["free_speed"] * self.density, self.capacity)
        receiving = np.minimum(c["wave_speed"] * (c["jam_density"] * self.lanes - self.density), self.capacity)
        merging = np.minimum(np.minimum(ramp_demand + self.queue / dt, self.meter_rate), receiving[self.ramps])
        receiving[self.ramps] -= merging
        flow = np.minimum(np.concatenate([[inflow], sending]), np.append(receiving, np.inf))
        speed = flow[1:] / np.maximum(self.density, 1e-6)
        net = flow[:-1] - flow[1:]
        net[self.ramps] += merging
        self.density = self.density + dt / c["cell_km"] * net
        self.queue = np.maximum(self.queue + dt * (ramp_demand - merging), 0.0)
        return speed


def ramp_metering(lanes: Any, ramps: Any, mainline: Any, ramp_demand: Any, config: dict) -> tuple:
    """Traffic engineering: run a cell transmission model of a motorway under feedback ramp metering."""
    road = Motorway(lanes, ramps, config)
    dt = config["step_seconds"] / 3600
    history = {"speed": [], "queue": []}
    vehicle_hours = 0.0
    for k, inflow in enumerate(mainline):
        speed = road.advance(inflow, ramp_demand[k], dt)
        vehicle_hours += dt * (road.density.sum() * config["cell_km"] + road.queue.sum())
        if k % config["control_every"] == 0:
            road.update_meters()
            history["speed"].append(speed)
            history["queue"].append(road.queue.copy())
    speeds = np.array(history["speed"])
    travel_minutes = 60 * (config["cell_km"] / np.maximum(speeds, 5.0)).sum(axis=1)
    return speeds, np.array(history["queue"]), travel_minutes, vehicle_hours


def _motorway(rng: Any) -> tuple:
    lanes = np.full(160, 3.0)
    lanes[125:135] = 2.0
    hours = np.arange(4320) * 5 / 3600
    peak = np.exp(-(((hours - 2.5) / 1.0) ** 2))
    mainline = (1800 + 1700 * peak) * rng.uniform(0.95, 1.05, hours.size)
    ramp_demand = (120 + 260 * peak)[:, None] * rng.uniform(0.7, 1.3, (hours.size, 5))
    config = {
        "lane_capacity": 2000.0,
        "free_speed": 105.0,
        "wave_speed": 20.0,
        "jam_density": 125.0,
        "cell_km": 0.2,
        "target_density": 19.0,
        "gain": 12.0,
        "step_seconds": 5.0,
        "control_every": 12,
    }
    return lanes, np.array([18, 42, 65, 90, 112]), mainline, ramp_demand, config


def dispersal_matrix(coords: Any, mean_distance: float, emigration: float) -> Any:
    distance = np.linalg.norm(coords[:, None, :] - coords[None, :, :], axis=-1)
    kernel = np.exp(-distance / mean_distance)
    np.fill_diagonal(kernel, 0.0)
    kernel /= kernel.sum(axis=1, keepdims=True)
    return (1 - emigration) * np.eye(len(coords)) + emigration * kernel


def project_year(state: dict, rates: dict, capacity: Any, movement: Any, weather: Any) -> dict:
    eggs = rates["fecundity"] * state["adults"] * np.exp(weather)
    recruits = rates["larval_survival"] * eggs / (1 + eggs / capacity)
    survivors = rates["juvenile_survival"] * state["juveniles"]
    maturing = rates["maturation"] * survivors
    return {
        "juveniles": recruits @ movement + survivors - maturing,
        "adults": rates["adult_survival"] * state["adults"] + maturing,
    }


def population_viability(coords: Any, area: Any, rates: dict, years: int, replicates: int, seed: int) -> dict:
    """Ecology: estimate the quasi-extinction risk of a pond-breeding frog under variable weather and drought."""
    rng = np.random.default_rng(seed)
    movement = dispersal_matrix(coords, rates["dispersal_km"], rates["emigration"])
    capacity = rates["eggs_per_hectare"] * area
    state = {"juveniles": np.tile(40 * area, (replicates, 1)), "adults": np.tile(15 * area, (replicates, 1))}
    regional = np.zeros((replicates, 1))
    totals = [state["adults"].sum(axis=1)]
    for year in range(years):
        regional = 0.5 * regional + rng.normal(0, rates["weather_sd"], (replicates, 1))
        weather = regional + rng.normal(0, 0.25, state["adults"].shape)
        state = project_year(state, rates, capacity, movement, weather)
        drought = rng.random(replicates) < rates["drought_risk"] * (1 + year / years)
        state["juveniles"][drought] *= 0.15
        totals.append(state["adults"].sum(axis=1))
    totals = np.array(totals)
    lowest = np.minimum.accumulate(totals, axis=0)
    return {
        "risk": (lowest < rates["threshold"]).mean(axis=1),
        "envelope": np.percentile(totals, [5, 50, 95], axis=1),
        "occupancy": (state["adults"] > 2).mean(axis=0),
        "expected_minimum": lowest[-1].mean(),
    }


def _ponds(rng: Any) -> tuple:
    rates = {
        "fecundity": 90.0,
        "larval_survival": 0.03,
        "juvenile_survival": 0.4,
        "maturation": 0.6,
        "adult_survival": 0.55,
        "dispersal_km": 1.5,
        "emigration": 0.15,
        "eggs_per_hectare": 2500.0,
        "weather_sd": 0.4,
        "drought_risk": 0.1,
        "threshold": 150.0,
    }
    return rng.uniform(0, 12, (45, 2)), rng.lognormal(-0.2, 0.6, 45), rates, 100, 600, int(rng.integers(2**31))


class ShearWaveField:
    def __init__(self, vs: Any, rho: Any, dx: float, dt: float, sponge: int = 20) -> None:
        self.stiffness = rho * vs**2 * dt / dx
        self.buoyancy = dt / (rho * dx)
        self.v = np.zeros_like(vs)
        self.sxy = np.zeros_like(vs)
        self.szy = np.zeros_like(vs)
        taper = np.exp(-((0.015 * np.arange(1, sponge + 1)) ** 2))
        self.damping = np.ones_like(vs)
        self.damping[-sponge:, :] *= taper[:, None]
        self.damping[:, -sponge:] *= taper
        self.damping[:, :sponge] *= taper[::-1]

    def step(self) -> None:
        self.sxy[:, :-1] += self.stiffness[:, :-1] * np.diff(self.v, axis=1)
        self.szy[:-1, :] += self.stiffness[:-1, :] * np.diff(self.v, axis=0)
        force = np.diff(self.sxy, axis=1, prepend=0.0) + np.diff(self.szy, axis=0, prepend=0.0)
        self.v += self.buoyancy * force
        for component in (self.v, self.sxy, self.szy):
            component *= self.damping


def ricker(t: Any, frequency: float) -> Any:
    arg = (np.pi * frequency * (t - 1.2 / frequency)) ** 2
    return (1 - 2 * arg) * np.exp(-arg)


def basin_response(vs: Any, rho: Any, source: dict, stations: Any, dx: float, duration: float) -> tuple:
    """Seismology: compute SH-wave seismograms across a sedimentary basin and the amplification at each station."""
    dt = 0.6 * dx / vs.max()
    time = np.arange(int(duration / dt)) * dt
    wavelet = source["amplitude"] * ricker(time, source["frequency"])
    field = ShearWaveField(vs, rho, dx, dt)
    seismograms = np.zeros((len(time), len(stations)))
    peak_velocity = np.zeros(vs.shape[1])
    for it in range(len(time)):
        field.v[source["iz"], source["ix"]] += dt * wavelet[it]
        field.step()
        seismograms[it] = field.v[0, stations]
        peak_velocity = np.maximum(peak_velocity, np.abs(field.v[0]))
    energy = np.trapezoid(seismograms**2, dx=dt, axis=0)
    return seismograms, peak_velocity, np.sqrt(energy / energy[0])


def _basin(rng: Any) -> tuple:
    z, x = np.mgrid[0:100, 0:200]
    sediment = ((x - 110) / 45) ** 2 + (z / 18) ** 2 < 1
    vs = np.where(sediment, 900.0 + 15 * z, 2200.0 + 7 * z) * (1 + 0.02 * rng.standard_normal(z.shape))
    source = {"iz": 62, "ix": 70, "frequency": 1.2, "amplitude": 100.0}
    return vs, np.where(sediment, 1900.0, 2600.0), source, np.arange(30, 175, 8), 40.0, 6.5


def oral_concentration(t: Any, dose: float, ka: float, clearance: float, volume: float) -> Any:
    ke = clearance / volume
    return dose * ka / (volume * (ka - ke)) * (np.exp(-ke * t) - np.exp(-ka * t))


def fit_subject(times: Any, conc: Any, dose: float, typical: Any, omega: Any, sigma: float) -> Any:
    def residuals(eta: Any) -> Any:
        predicted = oral_concentration(times, dose, *(typical * np.exp(eta)))
        return np.concatenate([(np.log(conc) - np.log(predicted)) / sigma, eta / omega])

    return optimize.least_squares(residuals, np.zeros(3), xtol=1e-12, ftol=1e-12, gtol=1e-12).x


def individual_exposure(times: Any, concentrations: Any, doses: Any, weights: Any, model: dict) -> dict:
    """Pharmacokinetics: estimate each subject's parameters by Bayesian fitting and derive their drug exposure."""
    estimates = []
    for conc, dose, weight in zip(concentrations, doses, weights):
        size = weight / 70
        typical = np.array([model["ka"], model["clearance"] * size**0.75, model["volume"] * size])
        measured = conc > model["lloq"]
        eta = fit_subject(times[measured], conc[measured], dose, typical, model["omega"], model["sigma"])
        estimates.append(typical * np.exp(eta))
    ka, clearance, volume = np.array(estimates).T
    ke = clearance / volume
    tmax = np.log(ka / ke) / (ka - ke)
    return {
        "clearance": clearance,
        "half_life": np.log(2) / ke,
        "auc": doses / clearance,
        "cmax": oral_concentration(tmax, doses, ka, clearance, volume),
        "clearance_cv": np.sqrt(np.expm1(np.log(clearance).var(ddof=1))),
    }


def _subjects(rng: Any) -> tuple:
    n = 60
    model = {
        "ka": 1.4,
        "clearance": 4.0,
        "volume": 38.0,
        "omega": np.array([0.35, 0.3, 0.2]),
        "sigma": 0.12,
        "lloq": 0.05,
    }
    times = np.array([0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 24, 36, 48])
    doses, weights = rng.choice([100.0, 200.0, 400.0], n), rng.uniform(50, 105, n)
    typical = np.column_stack([np.full(n, 1.4), 4.0 * (weights / 70) ** 0.75, 38.0 * weights / 70])
    truth = typical * np.exp(rng.normal(0, model["omega"], (n, 3)))
    clean = np.array([oral_concentration(times, dose, *row) for dose, row in zip(doses, truth)])
    return times, clean * rng.lognormal(0, 0.12, clean.shape), doses, weights, model


SPEED_OF_LIGHT = 299792.458


def inverse_hubble(z: float, omega_m: float, w: float) -> float:
    return 1.0 / np.sqrt(omega_m * (1 + z) ** 3 + (1 - omega_m) * (1 + z) ** (3 * (1 + w)))


def distance_modulus(redshifts: Any, omega_m: float, w: float, h0: float = 70.0) -> Any:
    comoving = np.array([integrate.quad(inverse_hubble, 0, z, args=(omega_m, w))[0] for z in redshifts])
    return 5 * np.log10((1 + redshifts) * comoving * SPEED_OF_LIGHT / h0) + 25


def hubble_diagram(redshifts: Any, moduli: Any, errors: Any, w: float, scatter: float) -> dict:
    """Cosmology: fit the matter density to supernova distances and find its one-sigma likelihood interval."""
    velocity_error = 5 / np.log(10) * 300.0 / (SPEED_OF_LIGHT * redshifts)
    weights = 1 / (errors**2 + scatter**2 + velocity_error**2)

    def residuals(omega_m: float) -> Any:
        delta = moduli - distance_modulus(redshifts, omega_m, w)
        return delta - np.average(delta, weights=weights)

    def chi2(omega_m: float) -> float:
        return np.sum(weights * residuals(omega_m) ** 2)

    best = optimize.minimize_scalar(chi2, bounds=(0.05, 0.8), method="bounded")
    lower = optimize.brentq(lambda om: chi2(om) - best.fun - 1, 0.01, best.x)
    upper = optimize.brentq(lambda om: chi2(om) - best.fun - 1, best.x, 0.99)
    return {
        "omega_m": best.x,
        "interval": np.array([lower, upper]),
        "reduced_chi2": best.fun / (len(redshifts) - 2),
        "residuals": residuals(best.x),
    }


def _supernovae(rng: Any) -> tuple:
    redshifts = np.sort(0.015 + 1.4 * rng.beta(1.1, 2.6, 300))
    errors = 0.07 + 0.1 * redshifts
    moduli = distance_modulus(redshifts, 0.31, -1.0) + rng.normal(0, np.hypot(errors, 0.1))
    return redshifts, moduli, errors, -1.0, 0.1


def incidence_matrix(from_bus: Any, to_bus: Any, n_bus: int) -> Any:
    n_line = len(from_bus)
    rows = np.tile(np.arange(n_line), 2)
    cols = np.concatenate([from_bus, to_bus])
    signs = np.repeat([1.0, -1.0], n_line)
    return sparse.coo_array((signs, (rows, cols)), shape=(n_line, n_bus)).tocsr()


def contingency_screen(lines: dict, injections: Any, n_outages: int) -> dict:
    """Power systems: solve a DC load flow and rate the overloads caused by losing each heavily loaded line."""
    # Bus zero is the slack bus, so its column is dropped.
    incidence = incidence_matrix(lines["from"], lines["to"], len(injections))[:, 1:]
    branch = sparse.diags_array(1 / lines["reactance"]) @ incidence
    solver = splu((incidence.T @ branch).tocsc())
    base_flow = branch @ solver.solve(injections[1:])
    candidates = np.argsort(-np.abs(base_flow) / lines["rating"])[:n_outages]
    severity = np.zeros(n_outages)
    overloads = np.zeros(n_outages, dtype=int)
    worst_loading = np.abs(base_flow) / lines["rating"]
    for i, line in enumerate(candidates):
        transfer = branch @ solver.solve(incidence[[line], :].toarray().ravel())
        if abs(1 - transfer[line]) < 1e-6:
            # The loss of this line would split the network into islands.
            continue
        flow = base_flow + transfer * base_flow[line] / (1 - transfer[line])
        flow[line] = 0.0
        loading = np.abs(flow) / lines["rating"]
        severity[i] = np.sum(np.maximum(loading - 1, 0) ** 2)
        overloads[i] = np.count_nonzero(loading > 1)
        worst_loading = np.maximum(worst_loading, loading)
    return {
        "base_flow": base_flow,
        "outages": candidates,
        "severity": severity,
        "overloads": overloads,
        "worst_loading": worst_loading,
    }


def _grid(rng: Any) -> tuple:
    bus = np.arange(2500).reshape(50, 50)
    ties = rng.random((49, 50)) < 0.45
    ties[:, 0] = True
    from_bus = np.concatenate([bus[:, :-1].ravel(), bus[:-1][ties]])
    to_bus = np.concatenate([bus[:, 1:].ravel(), bus[1:][ties]])
    lines = {
        "from": from_bus,
        "to": to_bus,
        "reactance": rng.uniform(0.02, 0.2, from_bus.size),
        "rating": rng.choice([2.0, 3.0, 4.5], from_bus.size),
    }
    load = rng.gamma(2.0, 0.15, bus.size)
    generation = rng.uniform(0.5, 1.5, bus.size) * (rng.random(bus.size) < 0.12)
    return lines, generation * load.sum() / generation.sum() - load, 400


def structure_tensor(image: Any, inner: float, outer: float) -> tuple:
    gy = ndimage.gaussian_filter(image, inner, order=(1, 0))
    gx = ndimage.gaussian_filter(image, inner, order=(0, 1))
    return tuple(ndimage.gaussian_filter(product, outer) for product in (gx * gx, gx * gy, gy * gy))


def fibre_alignment(micrograph: Any, fibre_width: float, min_coherence: float) -> dict:
    """Materials science: map the local fibre direction in a micrograph and summarise how well the fibres align."""
    image = ndimage.median_filter(micrograph, size=3).astype(float)
    image /= ndimage.uniform_filter(image, size=61)
    jxx, jxy, jyy = structure_tensor(image, fibre_width / 3, 2 * fibre_width)
    angle = 0.5 * np.arctan2(-2 * jxy, jyy - jxx)
    coherence = np.hypot(jxx - jyy, 2 * jxy) / (jxx + jyy + 1e-12)
    voids = ndimage.binary_opening(image < 0.45, iterations=2)
    valid = (coherence > min_coherence) & ~ndimage.binary_dilation(voids, iterations=6)
    theta, weight = angle[valid], coherence[valid]
    resultant = np.average(np.exp(2j * theta), weights=weight)
    histogram, _ = np.histogram(np.degrees(theta), bins=36, range=(-90, 90), weights=weight, density=True)
    return {
        "coherence": coherence,
        "distribution": histogram,
        "mean_angle": np.degrees(np.angle(resultant) / 2),
        "order_parameter": abs(resultant),
        "porosity": voids.mean(),
    }


def _micrograph(rng: Any) -> tuple:
    y, x = np.mgrid[0:640, 0:640]
    phase = 0.94 * y - 0.34 * x + 500 * ndimage.gaussian_filter(rng.standard_normal(x.shape), 28)
    image = (130 + 45 * np.sin(2 * np.pi * phase / 9)) * (0.8 + 0.4 * x / 640)
    for cy, cx, radius in zip(rng.uniform(0, 640, 30), rng.uniform(0, 640, 30), rng.uniform(4, 11, 30)):
        image[np.hypot(y - cy, x - cx) < radius] = 22
    return np.clip(image + rng.normal(0, 10, x.shape), 1, 255).astype(np.uint8), 4.5, 0.3


def preprocess_eeg(raw: Any, fs: float, mains: float = 50.0) -> Any:
    b, a = signal.iirnotch(mains, 30.0, fs=fs)
    data = signal.filtfilt(b, a, signal.detrend(raw, axis=1), axis=1)
    return data - data.mean(axis=0)


def band_envelope(data: Any, band: tuple, fs: float) -> Any:
    sos = signal.butter(4, band, btype="bandpass", fs=fs, output="sos")
    return np.abs(signal.hilbert(signal.sosfiltfilt(sos, data, axis=1), axis=1))


def motor_desynchronisation(raw: Any, cues: Any, fs: float, bands: dict, reject_uv: float) -> dict:
    """Neuroscience: measure the change in EEG band power after a movement cue, leaving out trials with artefacts."""
    data = preprocess_eeg(raw, fs)
    before, after = int(fs), int(2 * fs)
    clean = [cue for cue in cues if np.ptp(data[:, cue - before : cue + after], axis=1).max() < reject_uv]
    freqs, psd = signal.welch(data, fs=fs, nperseg=int(2 * fs), axis=1)
    result = {"n_trials": len(clean)}
    for name, (low, high) in bands.items():
        power = band_envelope(data, (low, high), fs) ** 2
        evoked = np.stack([power[:, cue - before : cue + after] for cue in clean]).mean(axis=0)
        baseline = evoked[:, :before].mean(axis=1, keepdims=True)
        result[f"{name}_change"] = signal.savgol_filter(100 * (evoked / baseline - 1), 31, 2, axis=1)
        in_band = (freqs >= low) & (freqs <= high)
        result[f"{name}_share"] = psd[:, in_band].sum(axis=1) / psd.sum(axis=1)
    return result


def _eeg(rng: Any) -> tuple:
    fs, channels, samples = 250.0, 16, 45000
    t = np.arange(samples) / fs
    cues = np.arange(750, samples - 1000, 1100)
    gain = np.ones(samples)
    for cue in cues:
        gain[cue + 50 : cue + 350] = 0.4
    raw = signal.lfilter([1.0], [1, -0.95], rng.normal(0, 2.5, (channels, samples)), axis=1)
    raw += 12 * gain * np.sin(2 * np.pi * 10.5 * t + rng.uniform(0, 2 * np.pi, (channels, 1)))
    raw += rng.uniform(2, 9, (channels, 1)) * np.sin(2 * np.pi * 50 * t)
    for blink in rng.integers(0, samples - 80, 8):
        raw[:2, blink : blink + 80] += 220 * np.hanning(80)
    return raw, cues, fs, {"theta": (4.0, 7.0), "mu": (8.0, 13.0), "beta": (15.0, 30.0)}, 150.0


def rake(frame: pd.DataFrame, margins: dict, max_rounds: int = 30, tolerance: float = 1e-8) -> pd.Series:
    weight = frame["design_weight"] / frame["design_weight"].mean()
    for _ in range(max_rounds):
        largest_gap = 0.0
        for column, target in margins.items():
            share = weight.groupby(frame[column]).sum() / weight.sum()
            factor = pd.Series(target) / share
            weight = weight * frame[column].map(factor)
            largest_gap = max(largest_gap, (factor - 1).abs().max())
        if largest_gap < tolerance:
            break
    return weight.clip(upper=5 * weight.median())


def poverty_table(responses: pd.DataFrame, margins: dict) -> tuple:
    """Survey statistics: rake a household sample to census margins and tabulate income and poverty by region."""
    df = responses.loc[responses["age"] >= 18].copy()
    df["age_group"] = pd.cut(df["age"], [17, 34, 49, 64, 120], labels=["18-34", "35-49", "50-64", "65+"]).astype(str)
    df["income"] = df["income"].fillna(df.groupby(["region", "education"])["income"].transform("median"))
    df["equivalised"] = df["income"] / np.sqrt(df["household_size"])
    df["weight"] = rake(df, margins)
    ranked = df.sort_values("equivalised")
    median = ranked.loc[ranked["weight"].cumsum() >= ranked["weight"].sum() / 2, "equivalised"].iloc[0]
    df = df.assign(
        poor=df["weight"] * (df["equivalised"] < 0.6 * median),
        mass=df["weight"] * df["equivalised"],
        squared=df["weight"] ** 2,
    )
    sums = df.groupby("region")[["weight", "poor", "mass", "squared"]].sum()
    table = pd.DataFrame(
        {
            "mean_income": sums["mass"] / sums["weight"],
            "poverty_rate": sums["poor"] / sums["weight"],
            "effective_n": sums["weight"] ** 2 / sums["squared"],
        }
    )
    table["standard_error"] = np.sqrt(table["poverty_rate"] * (1 - table["poverty_rate"]) / table["effective_n"])
    return table.sort_values("poverty_rate", ascending=False), 0.6 * median


def _survey(rng: Any) -> tuple:
    n = 50000
    margins = {
        "region": {"north": 0.18, "south": 0.24, "east": 0.2, "west": 0.16, "capital": 0.22},
        "education": {"primary": 0.22, "secondary": 0.48, "tertiary": 0.3},
        "age_group": {"18-34": 0.28, "35-49": 0.26, "50-64": 0.25, "65+": 0.21},
    }
    level = rng.choice(3, n, p=[0.14, 0.44, 0.42])
    income = rng.lognormal(10.1 + 0.28 * level, 0.6)
    responses = pd.DataFrame(
        {
            "region": rng.choice(list(margins["region"]), n),
            "education": np.array(list(margins["education"]))[level],
            "age": rng.integers(16, 90, n),
            "household_size": 1 + rng.poisson(1.4, n),
            "income": np.where(rng.random(n) < 0.08, np.nan, income),
            "design_weight": rng.lognormal(0, 0.35, n),
        }
    )
    return responses, margins


def savings_policy(assets: Any, income: Any, transition: Any, beta: float, gamma: float, r: float) -> Any:
    cash = (1 + r) * assets + income[:, None]
    consumption = 0.1 * cash
    for _ in range(2000):
        today = (beta * (1 + r) * transition @ consumption ** (-gamma)) ** (-1 / gamma)
        saving = np.array([np.interp(cash[s], today[s] + assets, assets) for s in range(len(income))])
        change = np.max(np.abs(cash - saving - consumption))
        consumption = cash - saving
        if change < 1e-9:
            break
    return saving


def stationary_distribution(assets: Any, saving: Any, transition: Any) -> Any:
    below = np.clip(np.searchsorted(assets, saving) - 1, 0, len(assets) - 2)
    share = (assets[below + 1] - saving) / (assets[below + 1] - assets[below])
    states = np.arange(len(transition))[:, None]
    mass = np.full(saving.shape, 1 / saving.size)
    for _ in range(5000):
        moved = np.zeros_like(mass)
        np.add.at(moved, (states, below), share * mass)
        np.add.at(moved, (states, below + 1), (1 - share) * mass)
        previous, mass = mass, transition.T @ moved
        if np.abs(mass - previous).max() < 1e-11:
            break
    return mass


def wealth_inequality(assets: Any, income: Any, transition: Any, rates: Any, beta: float, gamma: float) -> tuple:
    """Economics: trace aggregate saving and the wealth Gini coefficient over interest rates in a Bewley model."""
    supply, gini, constrained = [], [], []
    for r in rates:
        saving = savings_policy(assets, income, transition, beta, gamma, r)
        density = stationary_distribution(assets, saving, transition).sum(axis=0)
        wealth = density @ assets
        lorenz = np.cumsum(density * assets) / wealth
        supply.append(wealth)
        gini.append(1 - np.sum(density * (lorenz + np.r_[0.0, lorenz[:-1]])))
        constrained.append(density[0])
    return np.array(supply), np.array(gini), np.array(constrained)


def _households(rng: Any) -> tuple:
    log_income = np.linspace(-0.9, 0.9, 7)
    transition = np.exp(-0.5 * ((log_income - rng.uniform(0.88, 0.92) * log_income[:, None]) / 0.2) ** 2)
    transition /= transition.sum(axis=1, keepdims=True)
    return 60 * np.linspace(0, 1, 300) ** 2.5, np.exp(log_income), transition, np.linspace(0.005, 0.03, 4), 0.96, 2.0


def seawater_density(temp: xr.DataArray, salt: xr.DataArray) -> xr.DataArray:
    warm = temp - 10.0
    return 1027.0 * (1 - 1.7e-4 * warm - 5e-6 * warm**2 + 7.6e-4 * (salt - 35.0))


def upper_ocean_budget(ocean: xr.Dataset, threshold: float, heat_depth: float) -> xr.Dataset:
    """Oceanography: derive mixed layer depth, stratification and heat content anomalies from monthly profiles."""
    rho = seawater_density(ocean["temp"], ocean["salt"])
    excess = rho - rho.sel(depth=10.0, method="nearest", drop=True)
    mixed_layer = ocean["depth"].where(excess > threshold).min("depth").fillna(float(ocean["depth"].max()))
    buoyancy_frequency = 9.81 / 1027.0 * rho.differentiate("depth")
    heat = (3990.0 * rho * ocean["temp"]).sel(depth=slice(0, heat_depth)).integrate("depth") / 1e9
    anomaly = heat.groupby("time.month") - heat.groupby("time.month").mean("time")
    area = np.cos(np.deg2rad(ocean["lat"]))
    basin_mean = anomaly.weighted(area).mean(["lat", "lon"]).drop_vars("month")
    years = (ocean["time"] - ocean["time"][0]) / np.timedelta64(1, "D") / 365.25
    return xr.Dataset(
        {
            "mixed_layer": mixed_layer.groupby("time.season").mean("time"),
            "stratification": buoyancy_frequency.max("depth").mean(["time", "lon"]),
            "heat_anomaly": basin_mean.rolling(time=12, center=True, min_periods=1).mean(),
            "heat_trend": xr.cov(anomaly, years, dim="time") / years.var(ddof=1),
        }
    )


def _ocean(rng: Any) -> tuple:
    coords = {
        "time": pd.date_range("2012-01-01", periods=96, freq="MS"),
        "depth": np.array([0, 10, 20, 30, 40, 50, 75, 100, 125, 150, 200, 250, 300, 400, 500, 700, 1000.0]),
        "lat": np.linspace(15, 55, 32),
        "lon": np.linspace(-65, -20, 40),
    }
    month, depth, lat, _ = np.meshgrid(np.arange(96), coords["depth"], coords["lat"], coords["lon"], indexing="ij")
    seasonal = -3 * np.cos(2 * np.pi * (month - 1) / 12) * np.exp(-depth / 60)
    temp = 4 + (28 - 0.35 * lat + 0.003 * month) * np.exp(-depth / 400) + seasonal + rng.normal(0, 0.05, lat.shape)
    salt = 35 + (1.6 - 0.03 * lat) * np.exp(-depth / 500) + rng.normal(0, 0.01, lat.shape)
    dims = tuple(coords)
    return xr.Dataset({"temp": (dims, temp), "salt": (dims, salt)}, coords=coords), 0.125, 700.0


UNSEEN: Programs = by_name(
    (catchment_runoff, _catchment),
    (ramp_metering, _motorway),
    (population_viability, _ponds),
    (basin_response, _basin),
    (individual_exposure, _subjects),
    (hubble_diagram, _supernovae),
    (contingency_screen, _grid),
    (fibre_alignment, _micrograph),
    (motor_desynchronisation, _eeg),
    (poverty_table, _survey),
    (wealth_inequality, _households),
    (upper_ocean_budget, _ocean),
)
