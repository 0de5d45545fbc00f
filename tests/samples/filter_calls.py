"""Generates calls of SciPy's image filters, with random images and settings."""

import numpy as np
from scipy import ndimage

MODES = ["reflect", "mirror", "nearest", "wrap", "constant", "grid-mirror"]
LINEAR = ["correlate1d", "convolve1d", "correlate", "convolve", "gaussian_filter1d", "gaussian_filter"]
LINEAR += [
    "gaussian_laplace",
    "gaussian_gradient_magnitude",
    "sobel",
    "prewitt",
    "laplace",
    "uniform_filter1d",
    "uniform_filter",
]
GREY = ["minimum_filter1d", "maximum_filter1d", "minimum_filter", "maximum_filter", "grey_erosion", "grey_dilation"]
GREY += ["grey_opening", "grey_closing", "white_tophat", "black_tophat", "morphological_gradient", "median_filter"]
BINARY = ["binary_erosion", "binary_dilation", "binary_opening", "binary_closing"]
NAMES = [*LINEAR, *GREY, *BINARY]


def pick(rng, *options):
    return options[rng.integers(len(options))]


def random_image(rng, shape, dtype, is_finite=True):
    """Gives values with flat stretches, where a sum's last bit decides how an integer is truncated."""
    values = np.where(rng.random(shape) < 0.5, 100, 110 * rng.random(shape))
    if not is_finite:
        values[rng.random(shape) < 0.01] = pick(rng, np.nan, np.inf, -np.inf)
    image = values < 90 if dtype == "?" else (values - 20 * (np.dtype(dtype).kind != "u")).astype(dtype)
    return pick(rng, image, image, np.asfortranarray(image), image[::-1])


def _weights(rng, shape):
    weights = rng.random(shape) * (rng.random(shape) < 0.8)
    mirrored = pick(rng, weights, weights + np.flip(weights), weights - np.flip(weights))
    return mirrored / max(abs(mirrored).sum(), 1)


def _footprint(rng, shape):
    footprint = rng.random(shape) < pick(rng, 0.6, 0.6, 1)
    footprint.flat[rng.integers(footprint.size)] = True
    return footprint


def _settings(rng, name, shape):
    """Gives the keywords of a call. The one array among them is under `weights`, `footprint` or `structure`."""
    ndim, found = len(shape), {"mode": pick(rng, *MODES), "cval": pick(rng, 0.0, 3)}
    is_line = name.endswith("1d")
    count = 1 if is_line else ndim
    if is_line or name in ("sobel", "prewitt"):
        found["axis"] = int(rng.integers(-ndim, ndim))
    elif ndim > 1 and rng.random() < 0.25 and name not in ("gaussian_laplace", "gaussian_gradient_magnitude"):
        count, found["axes"] = ndim - 1, tuple(sorted(rng.permutation(ndim)[1:].tolist()))
    longest = 3 if name == "median_filter" else pick(rng, 3, 5, 24 if count == 1 else 7)
    sizes = tuple(rng.integers(1, longest + 1, count).tolist())
    origins = tuple(int(rng.integers(size)) - size // 2 if rng.random() < 0.4 else 0 for size in sizes)
    if name.startswith("gaussian"):
        sigmas = tuple(pick(rng, 0.0, 0.7, 1, 3.3) for _ in sizes)
        found |= {"sigma": pick(rng, 0.5, 2.6) if is_line else pick(rng, 1.2, sigmas), "truncate": pick(rng, 4.0, 2)}
        return found | ({"order": int(rng.integers(4))} if "filter" in name else {})
    if name in ("sobel", "prewitt", "laplace"):
        return found
    found["origin"] = origins[0] if is_line else origins
    if name.startswith("co"):
        return found | {"weights": _weights(rng, sizes)}
    if name in BINARY:
        found = {key: found[key] for key in found.keys() - {"mode", "cval"}}
        found |= {"iterations": int(rng.integers(1, 4)), "border_value": int(rng.integers(2))}
        return found | {"structure": _footprint(rng, sizes)}
    if is_line or name.startswith("uniform") or rng.random() < 0.5:
        return found | {"size": sizes[0] if is_line else sizes}
    return found | {"footprint": _footprint(rng, sizes)}


def random_call(name, seed, shape=None):
    """Gives a function that calls the filter, its arguments, and whether its result must have SciPy's very bits."""
    rng, function = np.random.default_rng([seed, NAMES.index(name)]), getattr(ndimage, name)
    smallest = 3 if name == "median_filter" else 1
    shape = shape or tuple(rng.integers(smallest, pick(rng, 6, 30), rng.integers(1, 4)).tolist())
    takes_truths = name not in (*LINEAR, "morphological_gradient")
    dtype = pick(rng, "f8", "f8", "f4", "u1", "u2", "i2", "i8", *["?"] * (takes_truths + 7 * (name in BINARY)))
    settings = _settings(rng, name, shape)
    if dtype == "?" and "cval" in settings:
        settings["cval"] = 0
    if name in LINEAR and rng.random() < 0.2:
        settings["output"] = pick(rng, np.float32, float)
    has_floats = np.dtype(settings.get("output", dtype)).kind == "f"
    image = random_image(rng, shape, dtype, is_finite=name not in LINEAR or dtype[0] != "f" or rng.random() < 0.7)
    key = next((key for key, value in settings.items() if isinstance(value, np.ndarray)), None)
    if key is None:
        return (lambda x: function(x, **settings)), (image,), True
    window = settings.pop(key)
    if name == "median_filter" or rng.random() < 0.5:
        rows = _as_tuples(window.tolist())
        return (
            (lambda x: function(x, **{key: np.array(rows)}, **settings)),
            (image,),
            not has_floats or key != "weights",
        )
    is_exact = not (has_floats and key == "weights")
    return (lambda x, given: function(x, **{key: given}, **settings)), (image, window), is_exact


def _as_tuples(rows):
    return tuple(map(_as_tuples, rows)) if isinstance(rows, list) else rows
