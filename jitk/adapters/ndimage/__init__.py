"""Holds the rules for `scipy.ndimage`. They give SciPy's bits, since they do its arithmetic in its order."""

from . import linear, morphology  # noqa: F401
