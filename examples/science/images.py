"""Filters and resampling."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import default_rng

Array = Any

SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], dtype=np.float32)


def edges(photo: Array, threshold: float) -> Array:
    """Sobel edges of a colour photograph, after a Gaussian blur."""
    grey = (photo[..., :3] @ np.array([0.299, 0.587, 0.114])).astype(np.float32)
    bell = np.exp(-0.5 * np.arange(-2, 3, dtype=np.float32) ** 2)
    bell /= bell.sum()
    for axis in (0, 1):
        grey = sliding_window_view(grey, 5, axis) @ bell
    windows = sliding_window_view(np.pad(grey, 1, mode="edge"), (3, 3))
    strength = np.hypot((windows * SOBEL).sum(axis=(2, 3)), (windows * SOBEL.T).sum(axis=(2, 3)))
    strength[strength < threshold] = 0
    return strength / strength.max()


def rotate(image: Array, degrees: float) -> Array:
    """Rotates an image about its centre, with bilinear interpolation."""
    height, width = image.shape
    y, x = np.mgrid[:height, :width]
    angle = np.deg2rad(degrees)
    xs = np.cos(angle) * (x - width / 2) - np.sin(angle) * (y - height / 2) + width / 2
    ys = np.sin(angle) * (x - width / 2) + np.cos(angle) * (y - height / 2) + height / 2
    x0, y0 = np.clip(np.floor(xs).astype(int), 0, width - 2), np.clip(np.floor(ys).astype(int), 0, height - 2)
    dx, dy = np.clip(xs - x0, 0, 1), np.clip(ys - y0, 0, 1)
    top = image[y0, x0] * (1 - dx) + image[y0, x0 + 1] * dx
    bottom = image[y0 + 1, x0] * (1 - dx) + image[y0 + 1, x0 + 1] * dx
    return top * (1 - dy) + bottom * dy


def equalise(image: Array) -> Array:
    """Histogram equalisation of an 8-bit image."""
    counts = np.bincount(image.ravel(), minlength=256)
    cumulative = counts.cumsum()
    table = np.round(255 * (cumulative - cumulative[0]) / (cumulative[-1] - cumulative[0])).astype(np.uint8)
    return table[image]


def hillshade(elevation: Array, azimuth: float = 315.0, altitude: float = 45.0) -> Array:
    """Shaded relief from an elevation model with gaps."""
    filled = np.where(np.isnan(elevation), np.nanmean(elevation), elevation)
    north, east = np.gradient(filled, 30.0)
    slope = np.pi / 2 - np.arctan(np.sqrt(east**2 + north**2))
    aspect = np.arctan2(-east, north)
    sun, height = np.radians(azimuth), np.radians(altitude)
    return 127.5 * (1 + np.sin(height) * np.sin(slope) + np.cos(height) * np.cos(slope) * np.cos(sun - aspect))


PROGRAMS = {
    edges: lambda n: (default_rng(0).integers(256, size=(2 * n, 2 * n, 3), dtype=np.uint8), 0.001),
    rotate: lambda n: (default_rng(0).random((2 * n, 2 * n)), 17.0),
    equalise: lambda n: (default_rng(0).binomial(255, 0.4, (2 * n, 2 * n)).astype(np.uint8),),
    hillshade: lambda n: (np.where(np.eye(2 * n), np.nan, 100 * default_rng(0).random((2 * n, 2 * n))),),
}
