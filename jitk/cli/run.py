"""Implements `jitk run`, which runs a function both ways, compares the answers and times them."""

import copy
import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..function import Jitted
from ..report.terminal import duration
from ..spec import Spec

# For whole programs, whose rounding errors add up; by the bytes of a real element.
_TOLERANCES = {2: 4e-3, 4: 2e-4, 8: 1e-10}


def sample(value: Any, rng: np.random.Generator) -> Any:
    """Makes data for a Spec: floats between 0 and 1, integers from 0 to 9."""
    if not isinstance(value, Spec):
        return value
    if value.dtype.kind in "biu":
        return rng.integers(2 if value.dtype.kind == "b" else 10, size=value.shape).astype(value.dtype)
    return np.asarray(
        rng.random(value.shape) + (1j * rng.random(value.shape) if value.dtype.kind == "c" else 0), value.dtype
    )


def differences(got: Any, want: Any, name: str) -> Iterator[str]:
    if type(got) is not type(want):
        yield f"{name} is a {type(got).__name__}, not a {type(want).__name__}"
    elif isinstance(want, dict | tuple | list):
        keys, other_keys = (list(x) if isinstance(x, dict) else list(range(len(x))) for x in (want, got))
        if keys != other_keys:
            yield f"{name} has other items"
        else:
            for key in keys:
                yield from differences(got[key], want[key], f"{name}[{key!r}]")
    elif isinstance(want, np.ndarray | np.generic | float | complex):
        yield from _array_differences(np.asarray(got), np.asarray(want), name)
    elif hasattr(want, "__dict__"):
        yield from differences(vars(got), vars(want), name)
    elif got != want:
        yield f"{name} is {got!r}, not {want!r}"


def _array_differences(got: Any, want: Any, name: str) -> Iterator[str]:
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        yield f"{name} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
        return
    if want.dtype.kind in "fc":
        tolerance, sizes = _TOLERANCES.get(want.real.itemsize, 0), np.abs(want[np.isfinite(want) & (want != 0)])
        is_close = np.isclose(
            got, want, tolerance, tolerance * float(np.mean(sizes, dtype=float)) if sizes.size else 0, equal_nan=True
        )
    else:
        is_close = got == want
    if wrong := want.size - np.count_nonzero(is_close):
        yield f"{name} differs in {wrong:,} of {want.size:,} elements"


def run(jitted: Jitted[..., Any], args: list[Any], kwargs: dict[str, Any]) -> bool:
    """Runs the function with jitk and with NumPy, prints the outcome, and says whether the two agree."""
    rng = np.random.default_rng(0)
    given = [sample(arg, rng) for arg in args], {name: sample(arg, rng) for name, arg in kwargs.items()}
    ours, theirs = copy.deepcopy(given), copy.deepcopy(given)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* encountered in ")
        want = jitted.__wrapped__(*theirs[0], **theirs[1])
        start = time.perf_counter()
        got = jitted(*ours[0], **ours[1])
        first = time.perf_counter() - start
        problems = [*differences(got, want, "the result"), *differences(ours[0], theirs[0], "argument")]
        problems += differences(ours[1], theirs[1], "argument")
        profile = jitted.profile(*given[0], **given[1])
    plain, compiled = profile.plain_seconds, profile.seconds
    print(f"DIFFERS from NumPy: {'; '.join(problems)}" if problems else "agrees with NumPy")
    print(f"NumPy  {duration(plain):>9}")
    print(f"jitk   {duration(compiled):>9}   {plain / compiled:.2f}x, after a first call of {duration(first)}")
    if jitted.stats.numpy_calls:
        print("NumPy did some or all of jitk's work; `jitk explain` says why.")
    print(f"\n{profile.breakdown()}")
    return not problems
