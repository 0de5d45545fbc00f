"""Calls of installed libraries, as a user's function would make them. `CALLS` maps a name to a function and its inputs.

The list holds what jitk cannot trace too, such as filters written in C, so that the share that it replays is fair.
"""

import numpy as np
from astropy import stats as astrostats
from astropy.modeling import functional_models as models
from matplotlib import colors, mlab
from scipy import constants, integrate, linalg, signal, special, stats
from scipy.spatial import distance
from skimage import color, exposure, metrics, transform, util
from sklearn import metrics as scores
from sklearn import preprocessing
from sklearn.utils import extmath

_rng = np.random.default_rng(0)
X, Y, P = _rng.standard_normal(20_000), _rng.standard_normal(20_000), _rng.uniform(0.05, 0.95, 20_000)
Q, TABLE = P[::-1].copy(), _rng.standard_normal((400, 50))
RGB, GREY = _rng.random((120, 160, 3)), _rng.random((120, 160))
COUNTS = _rng.poisson(4, 20_000)

_BY_INPUTS = [
    (
        (X,),
        {
            "stats.norm.cdf": lambda x: stats.norm.cdf(x),
            "stats.norm.pdf": lambda x: stats.norm.pdf(x, 1.0, 2.0),
            "stats.norm.logpdf": lambda x: stats.norm.logpdf(x, loc=0.5, scale=1.5),
            "stats.norm.sf": lambda x: stats.norm.sf(x),
            "stats.t.pdf": lambda x: stats.t.pdf(x, 5),
            "stats.t.cdf": lambda x: stats.t.cdf(x, 5),
            "stats.laplace.cdf": lambda x: stats.laplace.cdf(x),
            "stats.logistic.pdf": lambda x: stats.logistic.pdf(x),
            "stats.cauchy.pdf": lambda x: stats.cauchy.pdf(x),
            "stats.expon.pdf": lambda x: stats.expon.pdf(x, scale=2.0),
            "stats.uniform.pdf": lambda x: stats.uniform.pdf(x, -1, 2),
            "stats.zscore": lambda x: stats.zscore(x),
            "stats.skew": lambda x: stats.skew(x),
            "stats.kurtosis": lambda x: stats.kurtosis(x),
            "stats.sem": lambda x: stats.sem(x),
            "stats.iqr": lambda x: stats.iqr(x),
            "stats.trim_mean": lambda x: stats.trim_mean(x, 0.1),
            "stats.median_abs_deviation": lambda x: stats.median_abs_deviation(x),
            "integrate.trapezoid": lambda x: integrate.trapezoid(x, dx=0.1),
            "integrate.simpson": lambda x: integrate.simpson(x, dx=0.1),
            "integrate.cumulative_trapezoid": lambda x: integrate.cumulative_trapezoid(x, initial=0),
            "signal.sawtooth": lambda x: signal.sawtooth(x),
            "signal.square": lambda x: signal.square(x),
            "signal.gausspulse": lambda x: signal.gausspulse(x, fc=0.5),
            "signal.chirp": lambda x: signal.chirp(x, 1.0, 2.0, 3.0),
            "signal.hilbert": lambda x: signal.hilbert(x),
            "signal.savgol_filter": lambda x: signal.savgol_filter(x, 7, 2),
            "constants.convert_temperature": lambda x: constants.convert_temperature(x, "C", "F"),
            "special.diric": lambda x: special.diric(x, 5),
            "mlab.detrend_mean": lambda x: mlab.detrend_mean(x),
            "mlab.detrend_linear": lambda x: mlab.detrend_linear(x),
            "colors.Normalize": lambda x: np.asarray(colors.Normalize(-2, 2)(x)),
            "astropy.mad_std": lambda x: astrostats.mad_std(x),
            "astropy.biweight_location": lambda x: astrostats.biweight_location(x),
            "astropy.circmean": lambda x: astrostats.circmean(x),
            "astropy.circvar": lambda x: astrostats.circvar(x),
            "astropy.Gaussian1D.evaluate": lambda x: models.Gaussian1D.evaluate(x, 2.0, 0.1, 0.7),
            "astropy.Lorentz1D.evaluate": lambda x: models.Lorentz1D.evaluate(x, 2.0, 0.1, 0.7),
            "astropy.Moffat1D.evaluate": lambda x: models.Moffat1D.evaluate(x, 2.0, 0.1, 0.7, 1.5),
        },
    ),
    (
        (P,),
        {
            "stats.norm.ppf": lambda p: stats.norm.ppf(p),
            "stats.gamma.logpdf": lambda p: stats.gamma.logpdf(p, 2.5),
            "stats.beta.logpdf": lambda p: stats.beta.logpdf(p, 2.0, 3.0),
            "stats.lognorm.pdf": lambda p: stats.lognorm.pdf(p, 0.5),
            "stats.chi2.sf": lambda p: stats.chi2.sf(p, 3),
            "stats.entropy": lambda p: stats.entropy(p),
            "stats.gmean": lambda p: stats.gmean(p),
            "constants.lambda2nu": lambda p: constants.lambda2nu(p),
        },
    ),
    ((COUNTS,), {"stats.poisson.logpmf": lambda k: stats.poisson.logpmf(k, 3.5)}),
    (
        (P, Q),
        {
            "distance.euclidean": lambda a, b: distance.euclidean(a, b),
            "distance.cosine": lambda a, b: distance.cosine(a, b),
            "distance.cityblock": lambda a, b: distance.cityblock(a, b),
            "distance.canberra": lambda a, b: distance.canberra(a, b),
            "distance.jensenshannon": lambda a, b: distance.jensenshannon(a, b),
            "sklearn.mean_squared_error": lambda a, b: scores.mean_squared_error(a, b),
        },
    ),
    (
        (TABLE,),
        {
            "linalg.khatri_rao": lambda a: linalg.khatri_rao(a[:20], a[20:40]),
            "linalg.svdvals": lambda a: linalg.svdvals(a),
            "sklearn.softmax": lambda a: extmath.softmax(a),
            "sklearn.row_norms": lambda a: extmath.row_norms(a),
            "sklearn.normalize": lambda a: preprocessing.normalize(a),
        },
    ),
    (
        (RGB,),
        {
            "color.rgb2gray": lambda image: color.rgb2gray(image),
            "color.rgb2hsv": lambda image: color.rgb2hsv(image),
            "color.hsv2rgb": lambda image: color.hsv2rgb(image),
            "color.rgb2xyz": lambda image: color.rgb2xyz(image),
            "color.rgb2lab": lambda image: color.rgb2lab(image),
            "color.rgb2yuv": lambda image: color.rgb2yuv(image),
            "color.rgb2hed": lambda image: color.rgb2hed(image),
            "color.lab2lch": lambda image: color.lab2lch(image),
            "color.deltaE_cie76": lambda image: color.deltaE_cie76(image, image[::-1]),
            "color.deltaE_ciede2000": lambda image: color.deltaE_ciede2000(image, image[::-1]),
            "colors.rgb_to_hsv": lambda image: colors.rgb_to_hsv(image),
            "colors.hsv_to_rgb": lambda image: colors.hsv_to_rgb(image),
        },
    ),
    (
        (GREY,),
        {
            "color.gray2rgb": lambda image: color.gray2rgb(image),
            "exposure.adjust_gamma": lambda image: exposure.adjust_gamma(image, 0.7),
            "exposure.adjust_sigmoid": lambda image: exposure.adjust_sigmoid(image),
            "exposure.rescale_intensity": lambda image: exposure.rescale_intensity(image),
            "util.img_as_ubyte": lambda image: util.img_as_ubyte(image),
            "util.invert": lambda image: util.invert(image),
            "metrics.peak_signal_noise_ratio": lambda image: metrics.peak_signal_noise_ratio(image, image[::-1]),
            "transform.integral_image": lambda image: transform.integral_image(image),
            "transform.downscale_local_mean": lambda image: transform.downscale_local_mean(image, 2),
            "colors.LightSource.hillshade": lambda image: colors.LightSource(315, 45).hillshade(image),
        },
    ),
]
CALLS = {name: (function, inputs) for inputs, functions in _BY_INPUTS for name, function in functions.items()}
