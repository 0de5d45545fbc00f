"""Checks a gradient against central differences."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .. import trees
from .transforms import grad

# A larger array is checked along this many random directions, and not element by element.
_MOST_DIRECTIONS = 32


def _is_float(leaf: Any) -> bool:
    return isinstance(leaf, float | np.floating) or (isinstance(leaf, np.ndarray) and leaf.dtype.kind == "f")


def _directions(x: Any, rng: np.random.Generator) -> Iterator[tuple[str, Any]]:
    for number in range(min(x.size, _MOST_DIRECTIONS)):
        if x.size <= _MOST_DIRECTIONS:
            index = tuple(map(int, np.unravel_index(number, x.shape)))
            yield f"at {index}", np.eye(x.size)[number].reshape(x.shape)
        else:
            yield "along a random direction", rng.standard_normal(x.shape) / np.sqrt(x.size)


def check_grad(f: Callable[..., Any], *args: Any) -> None:
    """Raises AssertionError unless the derivatives of `f` by every float in `args` agree with central differences.

    The arguments are copied, and widened to float64. Results that are not scalars are weighted at random and summed.
    """
    given = trees.leaves(args)
    point = {path: np.array(leaf, float) for path, leaf in given.items() if _is_float(leaf)}
    if not point:
        raise TypeError("check_grad needs an argument that holds floats")

    def arguments(floats: list[Any]) -> Any:
        new = dict(zip(point, floats, strict=True))
        ordered = (new.get(path, leaf) for path, leaf in given.items())
        return trees.mapped(lambda _: next(ordered), args)

    def floats_from(*arguments: Any) -> list[Any]:
        return [leaf for leaf in trees.leaves(f(*arguments)).values() if _is_float(leaf)]

    def copied(floats: list[Any]) -> Any:
        return trees.mapped(
            lambda x: (x.copy(order="K") if x.ndim else x[()]) if isinstance(x, np.ndarray) else x, arguments(floats)
        )

    rng, results = np.random.default_rng(0), floats_from(*copied(list(point.values())))
    is_scalar = sum(map(np.size, results)) == 1
    weights = [1.0 if is_scalar else rng.uniform(0.5, 1.5, np.shape(result)) for result in results]

    def total(floats: list[Any]) -> Any:
        return sum(
            np.sum(result * weight) for result, weight in zip(floats_from(*copied(floats)), weights, strict=True)
        )

    precision = float(max(np.finfo(np.asarray(result).dtype).eps for result in results))
    magnitude = sum(float(np.abs(result).sum()) for result in results)
    for (path, x), gradient in zip(point.items(), grad(total)(list(point.values())), strict=True):
        for where, direction in _directions(x, rng):
            ours, size = float(np.sum(gradient * direction)), float(np.abs(x[direction != 0]).mean())
            # The function may vary on the scale of 1, or on that of its argument.
            for step in (precision ** (1 / 3) * scale for scale in (max(size, 0.01), 1, size) if scale):
                with np.errstate(all="ignore"):  # a step may leave the function's domain
                    ahead, behind = (total(list((point | {path: x + s * direction}).values())) for s in (step, -step))
                measured = float(ahead - behind) / (2 * step)
                # A tiny step is all noise, which must excuse nothing.
                noise = 16 * precision * max(magnitude, step) / max(step, 0.01 * precision ** (1 / 3))
                if abs(ours - measured) <= max(1e-5, precision ** (1 / 3)) * abs(measured) + noise:
                    break
            else:
                place = f"args{trees.spelled(path)} {where}"
                raise AssertionError(f"the derivative by {place} is {ours}, but central differences give {measured}")
