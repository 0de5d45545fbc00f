"""Generates calls of SciPy's filters for signals, with random signals and settings."""

import numpy as np
from filter_calls import pick
from scipy import signal

NAMES = ["sosfilt", "lfilter", "sosfiltfilt", "filtfilt", "without_feedback"]


def _signals(rng, shortest):
    """Gives an array, and the axis of its samples."""
    shape = [pick(rng, 1, 3, 9, 37) for _ in range(rng.integers(3))]
    axis = int(rng.integers(len(shape) + 1))
    shape.insert(axis, shortest + pick(rng, 0, 1, 6, 70))
    x = (50 * rng.standard_normal(shape)).astype(pick(rng, "f8", "f8", "f4", "i2"))
    if x.dtype.kind == "f" and rng.random() < 0.3:
        x.flat[rng.integers(x.size)] = pick(rng, np.nan, np.inf)
    return pick(rng, x, x, np.asfortranarray(x), x[::-1]), axis - pick(rng, 0, len(shape))


def _coefficients(rng, name):
    order, band = int(rng.integers(1, 5)), pick(rng, (0.3, "low"), (0.1, "high"), ([0.2, 0.5], "band"))
    if name.startswith("sos"):
        return [signal.butter(order, *band, output="sos")]
    if name == "without_feedback":
        return [rng.random(pick(rng, 2, 5, 30)) / 30, np.array([pick(rng, 1.0, 2.0)])]
    b, a = signal.butter(order, *band)
    return [pick(rng, b, b, b[:1], np.append(b, 0.1)), pick(rng, a, 3 * a)]


def random_call(name, seed):
    """Gives a function that calls the filter, its arguments, and whether its result must have SciPy's very bits."""
    rng = np.random.default_rng([seed, NAMES.index(name)])
    function, is_padded = getattr(signal, name, signal.lfilter), name.endswith("filtfilt")
    (x, axis), dtype = _signals(rng, 31 if is_padded else 1), pick(rng, "f8", "f8", "f4")
    args, is_exact = [*(part.astype(dtype) for part in _coefficients(rng, name)), x], name != "without_feedback"
    if is_padded:
        pad = {"padtype": pick(rng, "odd", "odd", "even", "constant", None), "padlen": pick(rng, None, None, 0, 30)}
        return (lambda *given: function(*given, axis, **pad)), args, is_exact
    if rng.random() < 0.5:
        return (lambda *given: function(*given, axis)), args, is_exact
    shape = list(x.shape)
    shape[axis] = 2 if name == "sosfilt" else max(map(len, args[:2])) - 1
    states = rng.standard_normal([len(args[0]), *shape] if name == "sosfilt" else shape).astype(dtype)
    return (lambda *given: function(*given[:-1], axis, zi=given[-1])), [*args, states], is_exact
