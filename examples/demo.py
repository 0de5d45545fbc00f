"""Compiles an unmodified NumPy function, runs it on a photograph, and holds it against NumPy."""

import sys
from typing import Any

import numpy as np

import jitk


def develop(photo: Any, exposure: float) -> Any:
    """Brightens an sRGB photograph in linear light, and rolls its highlights off."""
    colour = photo.astype(np.float32) / 255
    light = np.where(colour <= 0.04045, colour / 12.92, ((colour + 0.055) / 1.055) ** 2.4) * 2**exposure
    light = light / (1 + light.max(axis=-1, keepdims=True))
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def main() -> int:
    from matplotlib import cbook, image

    from jitk.cli.run import run

    # The US Navy's portrait of Grace Hopper, which is in the public domain and ships with Matplotlib.
    photo = image.imread(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    jitted = jitk.jit(develop, strict=True)
    source = jitted.source(photo, 1.5)
    kernel = source[source.index("// line ") :]
    print(f"The kernel, which follows {source.removesuffix(kernel).count(chr(10))} lines of vector math:\n\n{kernel}")
    print(f"{jitted.explain(photo, 1.5)}\n\nOn a photograph of shape {photo.shape}:")
    return not run(jitted, [photo, 1.5], {})


if __name__ == "__main__":
    sys.exit(main())
