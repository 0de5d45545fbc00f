"""Twenty array programs that a model wrote without sight of the compiler."""

from collections.abc import Callable
from typing import Any

import numpy as np


def welch_psd(x: Any, fs: float, nperseg: int) -> Any:
    """Estimate the one-sided power spectral density of a vibration record with Welch's method."""
    window = np.hanning(nperseg)
    segments = np.lib.stride_tricks.sliding_window_view(x, nperseg)[:: nperseg // 2]
    segments = segments - segments.mean(axis=1, keepdims=True)
    spectra = np.fft.rfft(segments * window, axis=1)
    psd = np.mean(np.abs(spectra) ** 2, axis=0) / (fs * np.sum(window**2))
    psd[1:-1] *= 2
    return np.fft.rfftfreq(nperseg, 1 / fs), psd


def sobel_edges(rgb: Any, threshold: float) -> Any:
    """Return the Sobel edge strength of a colour photograph, with weak edges set to zero."""
    img = rgb.astype(np.float32) / 255
    gray = 0.299 * img[..., 0] + 0.587 * img[..., 1] + 0.114 * img[..., 2]
    p = np.pad(gray, 1, mode="edge")
    gx = (p[:-2, 2:] + 2 * p[1:-1, 2:] + p[2:, 2:]) - (p[:-2, :-2] + 2 * p[1:-1, :-2] + p[2:, :-2])
    gy = (p[2:, :-2] + 2 * p[2:, 1:-1] + p[2:, 2:]) - (p[:-2, :-2] + 2 * p[:-2, 1:-1] + p[:-2, 2:])
    magnitude = np.hypot(gx, gy)
    magnitude[magnitude < threshold] = 0
    return magnitude


def fund_risk_report(prices: Any, risk_free: float) -> Any:
    """Compute each fund's Sharpe ratio, maximum drawdown, value at risk and expected shortfall."""
    returns = np.diff(prices, axis=0) / prices[:-1]
    sharpe = np.sqrt(252) * (returns.mean(axis=0) - risk_free / 252) / returns.std(axis=0, ddof=1)
    drawdown = 1 - prices / np.maximum.accumulate(prices, axis=0)
    var95 = np.percentile(returns, 5, axis=0)
    tail = returns <= var95
    shortfall = (returns * tail).sum(axis=0) / tail.sum(axis=0)
    return np.column_stack([sharpe, drawdown.max(axis=0), -var95, -shortfall])


def hillshade(dem: Any, cell: float, azimuth_deg: float, altitude_deg: float) -> Any:
    """Shade a digital elevation model as the sun would light it from the given direction."""
    dz_dy, dz_dx = np.gradient(dem, cell)
    slope = np.arctan(np.sqrt(dz_dx**2 + dz_dy**2))
    aspect = np.arctan2(dz_dy, -dz_dx)
    zenith = np.radians(90.0 - altitude_deg)
    azimuth = np.radians(450.0 - azimuth_deg)
    shade = np.cos(zenith) * np.cos(slope) + np.sin(zenith) * np.sin(slope) * np.cos(azimuth - aspect)
    return 255 * np.clip(shade, 0, 1)


def sigma_clipped_stack(frames: Any, dark: Any, flat: Any) -> Any:
    """Calibrate CCD exposures and co-add them while rejecting cosmic-ray hits."""
    science = (frames - dark) / (flat / flat.mean())
    centre = np.median(science, axis=0)
    deviation = np.abs(science - centre)
    sigma = 1.4826 * np.median(deviation, axis=0)
    good = deviation <= 4 * sigma
    return np.where(good, science, 0).sum(axis=0) / good.sum(axis=0)


def masked_attention(x: Any, w_qkv: Any, w_out: Any, n_heads: int) -> Any:
    """Apply one pre-normalised causal self-attention block to a sequence of token embeddings."""
    t, d = x.shape
    h = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    q, k, v = (h @ w_qkv).reshape(t, 3, n_heads, d // n_heads).transpose(1, 2, 0, 3)
    scores = q @ k.transpose(0, 2, 1) / (d // n_heads) ** 0.5
    scores = np.where(np.tril(np.ones((t, t), dtype=bool)), scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    weights /= weights.sum(-1, keepdims=True)
    return x + (weights @ v).transpose(1, 0, 2).reshape(t, d) @ w_out


def train_softmax(features: Any, labels: Any, n_classes: int, lr: float) -> Any:
    """Fit a multinomial logistic regression with a few steps of full-batch gradient descent."""
    n, d = features.shape
    w = np.zeros((d, n_classes))
    b = np.zeros(n_classes)
    for _ in range(8):
        logits = features @ w + b
        p = np.exp(logits - logits.max(axis=1, keepdims=True))
        p /= p.sum(axis=1, keepdims=True)
        p[np.arange(n), labels] -= 1
        w -= lr * (features.T @ p / n + 1e-3 * w)
        b -= lr * p.mean(axis=0)
    return w, b


def kmer_spectrum(bases: Any, quality: Any, k: int) -> Any:
    """Count the k-mers in sequencing reads, skipping any that include a low-quality base."""
    n = bases.shape[1] - k + 1
    codes = np.zeros((bases.shape[0], n), dtype=np.int64)
    ok = np.ones(codes.shape, dtype=bool)
    for i in range(k):
        codes = (codes << 2) | bases[:, i : i + n]
        ok &= quality[:, i : i + n] >= 20
    return np.bincount(codes[ok], minlength=4**k)


def dimuon_mass(pt: Any, eta: Any, phi: Any, charge: Any, weight: Any) -> Any:
    """Histogram the invariant mass of opposite-sign muon pairs that pass the acceptance cuts."""
    sel = (pt > 20).all(axis=1) & (np.abs(eta) < 2.4).all(axis=1) & (charge[:, 0] != charge[:, 1])
    pt, eta, phi = pt[sel], eta[sel], phi[sel]
    m2 = 2 * pt[:, 0] * pt[:, 1] * (np.cosh(eta[:, 0] - eta[:, 1]) - np.cos(phi[:, 0] - phi[:, 1]))
    mass = np.sqrt(m2)
    counts, _ = np.histogram(mass, bins=120, range=(60, 120), weights=weight[sel])
    sumw2, _ = np.histogram(mass, bins=120, range=(60, 120), weights=weight[sel] ** 2)
    return counts, np.sqrt(sumw2)


def kaplan_meier(time: Any, event: Any, query: Any) -> Any:
    """Evaluate the Kaplan-Meier survival curve and its Greenwood standard error at the query times."""
    order = np.argsort(time, kind="stable")
    died = event[order]
    at_risk = np.arange(len(time), 0, -1)
    survival = np.cumprod(1 - died / at_risk)
    greenwood = np.cumsum(died / (at_risk * np.maximum(at_risk - died, 1)))
    idx = np.searchsorted(time[order], query, side="right") - 1
    return survival[idx], survival[idx] * np.sqrt(greenwood[idx])


def vertex_normals(vertices: Any, faces: Any) -> Any:
    """Compute area-weighted unit normals at the vertices of a triangle mesh."""
    tri = vertices[faces]
    face_normals = np.cross(tri[:, 1] - tri[:, 0], tri[:, 2] - tri[:, 0])
    normals = np.zeros_like(vertices)
    for corner in range(3):
        np.add.at(normals, faces[:, corner], face_normals)
    return normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)


def acoustic_wave(u0: Any, velocity: Any, dt: float, dx: float, steps: int) -> Any:
    """Advance a pressure pulse through a seismic velocity model with a leapfrog scheme."""
    c2 = (velocity[1:-1, 1:-1] * dt / dx) ** 2
    prev, u = u0.copy(), u0.copy()
    for _ in range(steps):
        lap = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        prev[1:-1, 1:-1] = 2 * u[1:-1, 1:-1] - prev[1:-1, 1:-1] + c2 * lap
        prev, u = u, prev
    return u


def equivalent_potential_temperature(temp: Any, rh: Any, pressure: Any) -> Any:
    """Compute Bolton's equivalent potential temperature on the pressure levels of a weather model."""
    p = pressure[:, None, None]
    celsius = temp - 273.15
    e = rh / 100 * 6.112 * np.exp(17.67 * celsius / (celsius + 243.5))
    r = 0.622 * e / (p - e)
    t_lcl = 55 + 2840 / (3.5 * np.log(temp) - np.log(e) - 4.805)
    theta = temp * (1000 / p) ** (0.2854 * (1 - 0.28 * r))
    return theta * np.exp((3376 / t_lcl - 2.54) * r * (1 + 0.81 * r))


def wind_farm_yield(speed: Any, temp: Any, month: Any, curve_speed: Any, curve_kw: Any) -> Any:
    """Total the monthly energy in megawatt-hours from ten-minute wind records and a turbine power curve."""
    valid = ~np.isnan(speed)
    density = 101_325 / (287.05 * (temp[valid] + 273.15))
    hub_speed = speed[valid] * (110 / 60) ** 0.14 * np.cbrt(density / 1.225)
    power = np.interp(hub_speed, curve_speed, curve_kw, left=0, right=0)
    power[temp[valid] < -10] *= 0.85
    return np.bincount(month[valid], weights=power / 6000, minlength=12)


def wiener_deblur(image: Any, sigma: float, noise_to_signal: float) -> Any:
    """Remove Gaussian blur from a fluorescence micrograph with a Wiener filter."""
    fy = np.fft.fftfreq(image.shape[0])[:, None]
    fx = np.fft.rfftfreq(image.shape[1])[None, :]
    otf = np.exp(-2 * (np.pi * sigma) ** 2 * (fx**2 + fy**2))
    background = image.mean()
    spectrum = np.fft.rfft2(image - background)
    restored = np.fft.irfft2(spectrum * otf / (otf**2 + noise_to_signal), s=image.shape)
    return np.maximum(restored + background, 0)


def pair_forces(pos: Any, box: float, cutoff: float) -> Any:
    """Return the Lennard-Jones energy and forces of atoms in a periodic cubic box."""
    dr = pos[:, None, :] - pos[None, :, :]
    dr -= box * np.round(dr / box)
    r2 = np.sum(dr**2, axis=-1)
    np.fill_diagonal(r2, np.inf)
    inv6 = np.where(r2 < cutoff**2, 1 / r2**3, 0.0)
    energy = 2 * np.sum(inv6 * (inv6 - 1))
    forces = np.einsum("ij,ijk->ik", 24 * inv6 * (2 * inv6 - 1) / r2, dr)
    return energy, forces


def customer_segments(table: Any, k: int) -> Any:
    """Group customers with a few rounds of k-means on their standardised attributes."""
    z = (table - table.mean(axis=0)) / table.std(axis=0)
    centres = z[:k]
    for _ in range(5):
        dist = (z**2).sum(axis=1)[:, None] - 2 * z @ centres.T + (centres**2).sum(axis=1)
        label = dist.argmin(axis=1)
        member = np.eye(k)[label]
        centres = member.T @ z / np.maximum(member.sum(axis=0), 1)[:, None]
    return label, centres


def undistort(image: Any, k1: float, focal: float) -> Any:
    """Correct the radial lens distortion of a camera frame by bilinear resampling."""
    h, w = image.shape
    x, y = np.meshgrid((np.arange(w) - w / 2) / focal, (np.arange(h) - h / 2) / focal)
    scale = focal * (1 + k1 * (x * x + y * y))
    u = np.clip(x * scale + w / 2, 0, w - 1.001)
    v = np.clip(y * scale + h / 2, 0, h - 1.001)
    j, i = u.astype(int), v.astype(int)
    a, b = u - j, v - i
    top = (1 - a) * image[i, j] + a * image[i, j + 1]
    bottom = (1 - a) * image[i + 1, j] + a * image[i + 1, j + 1]
    return (1 - b) * top + b * bottom


def track_splits(lat: Any, lon: Any, seconds: Any) -> Any:
    """Find the total length of a vehicle's GPS track and the time it took to cover each kilometre."""
    phi, lam = np.deg2rad(lat), np.deg2rad(lon)
    a = np.sin(np.diff(phi) / 2) ** 2 + np.cos(phi[:-1]) * np.cos(phi[1:]) * np.sin(np.diff(lam) / 2) ** 2
    step = 2 * 6371.0088 * np.arcsin(np.sqrt(a))
    distance = np.concatenate(([0.0], np.cumsum(step)))
    markers = np.arange(0, distance[-1], 1.0)
    return distance[-1], np.diff(np.interp(markers, distance, seconds))


def reinsurance_losses(loss: Any, year: Any, peril: Any, retention: Any, limit: Any, n_years: int) -> Any:
    """Price an excess-of-loss treaty and give its annual losses at the standard return periods."""
    ceded = np.minimum(np.maximum(loss - retention[peril], 0), limit[peril])
    annual = np.bincount(year, weights=ceded, minlength=n_years)
    ranked = np.sort(annual)[::-1]
    periods = np.array([10, 25, 50, 100, 200, 250, 1000])
    premium = annual.mean() + 0.15 * annual.std()
    return premium, ranked[n_years // periods - 1], ranked[: n_years // 100].mean()


def _welch_args() -> Any:
    rng = np.random.default_rng(1)
    t = np.arange(2_345_678) / 25_600
    return np.sin(2 * np.pi * 147 * t) + rng.normal(0, 0.5, t.size), 25_600.0, 4096


def _sobel_args() -> Any:
    return np.random.default_rng(2).integers(0, 256, (1080, 1917, 3), dtype=np.uint8), 0.2


def _fund_args() -> Any:
    rng = np.random.default_rng(3)
    return 100 * np.exp(np.cumsum(rng.normal(3e-4, 0.012, (2517, 503)), axis=0)), 0.03


def _hillshade_args() -> Any:
    rng = np.random.default_rng(4)
    s = np.linspace(0, 19, 1201)
    return 900 + 350 * np.outer(np.sin(s), np.cos(0.7 * s)) + rng.normal(0, 2, (1201, 1201)), 90.0, 315.0, 45.0


def _stack_args() -> Any:
    rng = np.random.default_rng(5)
    frames = rng.normal(1200, 30, (9, 383, 511))
    frames[rng.random(frames.shape) < 0.002] += 20_000
    dark, flat = rng.normal(100, 3, (383, 511)), rng.normal(30_000, 400, (383, 511))
    return frames.astype(np.uint16), dark, flat


def _attention_args() -> Any:
    rng = np.random.default_rng(6)
    x = rng.standard_normal((577, 384), dtype=np.float32)
    w_qkv = 0.04 * rng.standard_normal((384, 1152), dtype=np.float32)
    return x, w_qkv, 0.04 * rng.standard_normal((384, 384), dtype=np.float32), 6


def _softmax_args() -> Any:
    rng = np.random.default_rng(7)
    labels = rng.integers(0, 7, 30_011)
    return rng.normal(0, 0.4, (7, 37))[labels] + rng.normal(size=(30_011, 37)), labels, 7, 0.3


def _kmer_args() -> Any:
    rng = np.random.default_rng(8)
    shape = (15_013, 151)
    return rng.integers(0, 4, shape, dtype=np.uint8), rng.integers(19, 42, shape, dtype=np.uint8), 7


def _dimuon_args() -> Any:
    rng = np.random.default_rng(9)
    shape = (876_543, 2)
    pt, eta, phi = rng.gamma(6, 7, shape), rng.normal(0, 1.4, shape), rng.uniform(-np.pi, np.pi, shape)
    return pt, eta, phi, 2 * rng.integers(0, 2, shape, dtype=np.int32) - 1, rng.normal(1, 0.1, shape[0])


def _survival_args() -> Any:
    rng = np.random.default_rng(10)
    death, censor = 900 * rng.weibull(1.3, 412_339), rng.uniform(0, 2500, 412_339)
    return np.minimum(death, censor), (death <= censor).astype(np.int64), np.arange(7.0, 1826.0, 7.0)


def _mesh_args() -> Any:
    rng = np.random.default_rng(11)
    y, x = np.mgrid[:301, :347]
    z = 9 * np.sin(x / 23) * np.cos(y / 31) + rng.normal(0, 0.05, x.shape)
    a = (y * 347 + x)[:-1, :-1].ravel()
    faces = np.vstack([np.column_stack([a, a + 1, a + 347]), np.column_stack([a + 1, a + 348, a + 347])])
    return np.column_stack([x.ravel(), y.ravel(), z.ravel()]).astype(np.float32), faces.astype(np.int32)


def _wave_args() -> Any:
    rng = np.random.default_rng(12)
    z, x = np.mgrid[:351, :1701]
    pulse = 1 / (1 + ((z - 120) ** 2 + (x - 850) ** 2) / 40) ** 2
    velocity = 1500 + 7 * z + rng.normal(0, 30, z.shape)
    return pulse.astype(np.float32), velocity.astype(np.float32), 0.001, 10.0, 20


def _theta_args() -> Any:
    rng = np.random.default_rng(13)
    pressure = np.linspace(1000, 200, 23)
    temp = 290 * (pressure[:, None, None] / 1000) ** 0.19 + rng.normal(0, 4, (23, 181, 360))
    return temp, rng.uniform(5, 100, temp.shape), pressure


def _wind_args() -> Any:
    rng = np.random.default_rng(14)
    n = 1_234_567
    speed = 8 * rng.weibull(2, n)
    speed[rng.random(n) < 0.03] = np.nan
    curve = np.arange(3, 25.5, 0.5)
    return speed, rng.normal(7, 10, n), np.arange(n) // 4383 % 12, curve, np.minimum(2.1 * curve**3, 3450)


def _wiener_args() -> Any:
    return np.random.default_rng(15).poisson(140, (1040, 1392)).astype(np.float64), 1.8, 0.01


def _lj_args() -> Any:
    rng = np.random.default_rng(16)
    lattice = np.indices((10, 10, 10)).reshape(3, -1).T[:977] * 1.1
    return lattice + rng.normal(0, 0.04, lattice.shape), 11.0, 2.5


def _segment_args() -> Any:
    rng = np.random.default_rng(17)
    table = rng.normal(0, 2, (9, 23))[np.arange(61_283) % 9] + rng.normal(size=(61_283, 23))
    return 50 + table * rng.uniform(1, 10, 23), 9


def _undistort_args() -> Any:
    return np.random.default_rng(18).integers(0, 256, (964, 1292), dtype=np.uint8), -0.17, 1043.5


def _track_args() -> Any:
    rng = np.random.default_rng(19)
    n = 987_653
    heading, step = np.cumsum(rng.normal(0, 0.03, n)), rng.uniform(5e-5, 2e-4, n)
    lat, lon = 48.1 + np.cumsum(step * np.cos(heading)), 11.6 + np.cumsum(step * np.sin(heading))
    return lat, lon, np.cumsum(rng.uniform(0.9, 1.1, n))


def _reinsurance_args() -> Any:
    rng = np.random.default_rng(20)
    n = 2_718_403
    loss, year, peril = rng.lognormal(14, 1.5, n), np.sort(rng.integers(0, 250_000, n)), rng.integers(0, 11, n)
    return loss, year, peril, rng.uniform(1e6, 5e6, 11), rng.uniform(2e7, 8e7, 11), 250_000


FRESH: dict[str, tuple[Callable[..., Any], Callable[[], Any]]] = {
    "welch_psd": (welch_psd, _welch_args),
    "sobel_edges": (sobel_edges, _sobel_args),
    "fund_risk_report": (fund_risk_report, _fund_args),
    "hillshade": (hillshade, _hillshade_args),
    "sigma_clipped_stack": (sigma_clipped_stack, _stack_args),
    "masked_attention": (masked_attention, _attention_args),
    "train_softmax": (train_softmax, _softmax_args),
    "kmer_spectrum": (kmer_spectrum, _kmer_args),
    "dimuon_mass": (dimuon_mass, _dimuon_args),
    "kaplan_meier": (kaplan_meier, _survival_args),
    "vertex_normals": (vertex_normals, _mesh_args),
    "acoustic_wave": (acoustic_wave, _wave_args),
    "equivalent_potential_temperature": (equivalent_potential_temperature, _theta_args),
    "wind_farm_yield": (wind_farm_yield, _wind_args),
    "wiener_deblur": (wiener_deblur, _wiener_args),
    "pair_forces": (pair_forces, _lj_args),
    "customer_segments": (customer_segments, _segment_args),
    "undistort": (undistort, _undistort_args),
    "track_splits": (track_splits, _track_args),
    "reinsurance_losses": (reinsurance_losses, _reinsurance_args),
}
