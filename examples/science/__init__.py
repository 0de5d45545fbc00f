"""Twenty programs from different fields, written as plain NumPy with no thought of jitk.

Each module's `PROGRAMS` maps a function to a callable that makes its arguments at a given scale.
`python -m examples.science` runs them all with and without `jit`.
"""

from collections.abc import Callable
from typing import Any

from . import data, images, physics, simulation

PROGRAMS: dict[Callable[..., Any], Callable[[int], tuple[Any, ...]]] = {
    **physics.PROGRAMS,
    **simulation.PROGRAMS,
    **images.PROGRAMS,
    **data.PROGRAMS,
}
